"""The plan of a query: a tree of relations, each of which knows what its rows are like.

Every column of a query has a name of its own. A relation has:

- `types`: each column's Arrow type, or None if that is not known.
- `times`: the columns that tell its rows' event time.
- `key`: the columns that identify a row if rows can change, and None if they cannot.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from ..core.times import PER_SECOND
from ..fluent.facts import Timed, in_common, renamed
from ..fluent.windows import WindowKind
from .binding.aggregates import AggregateCall
from .binding.terms import INTEGER, TEXT, Term

Key = tuple[str, ...] | None
Order = tuple[tuple[str, bool], ...]  # each column, and whether the least comes first


@dataclass(frozen=True, eq=False)
class Relation:
    """`text` is its part of the query. By default its rows are like those of its first input."""

    inputs: "tuple[Relation, ...]"
    text: str

    @cached_property
    def types(self) -> dict[str, Any]:
        return self.inputs[0].types

    @cached_property
    def times(self) -> dict[str, Timed]:
        return self.inputs[0].times

    @cached_property
    def key(self) -> Key:
        return self.inputs[0].key

    def reads(self, wanted: set[str]) -> Iterable[str]:
        """Returns the columns of its inputs that it needs, besides those that it passes on."""
        return ()

    def time_of(self, term: Term) -> Timed | None:
        """Returns how a term stands to the event time of these rows, if that is known."""
        shift = term.shift
        if shift is None or (fact := self.times.get(shift.column)) is None:
            return None
        more = shift.counts * 1e6 / PER_SECOND[fact.unit]
        if shift.unit not in (None, fact.unit) or not float(more).is_integer():
            return None
        low, high = (int(more) + sum(ends) for ends in zip(fact[:2], shift[1:3], strict=True))
        return Timed(low, high, "s" if term.family is datetime else fact.unit, fact.final)

    def closing(self, columns: Iterable[str]) -> str | None:
        """Returns one of the columns by which a group is complete once its moment has passed."""
        facts = ((name, self.times.get(name)) for name in columns if self.key is None)
        return next((name for name, fact in facts if fact and fact.final and fact.is_exact), None)


@dataclass(frozen=True, eq=False)
class Scan(Relation):
    """Reads a stream. `fields` maps each column to the field that it is."""

    stream: Any
    fields: Mapping[str, str]
    field_types: Mapping[str, Any]
    field_times: Mapping[str, Timed]

    @cached_property
    def types(self) -> dict[str, Any]:
        return {name: self.field_types.get(field) for name, field in self.fields.items()}

    @cached_property
    def times(self) -> dict[str, Timed]:
        return renamed(self.field_times, self.fields)

    @cached_property
    def key(self) -> Key:
        return _renamed_key(getattr(self.stream, "key", None), self.fields)


@dataclass(frozen=True, eq=False)
class Renamed(Relation):
    """Has just the columns in `names`, which maps each to the column of its input."""

    names: Mapping[str, str]

    @cached_property
    def types(self) -> dict[str, Any]:
        return renamed(self.inputs[0].types, self.names)

    @cached_property
    def times(self) -> dict[str, Timed]:
        return renamed(self.inputs[0].times, self.names)

    @cached_property
    def key(self) -> Key:
        return _renamed_key(self.inputs[0].key, self.names)

    def reads(self, wanted: set[str]) -> Iterable[str]:
        return [self.names[name] for name in wanted]


@dataclass(frozen=True, eq=False)
class Filtered(Relation):
    condition: Term

    def reads(self, wanted: set[str]) -> Iterable[str]:
        return self.condition.reads


@dataclass(frozen=True, eq=False)
class Projected(Relation):
    """Adds a column for each term. With `extends_key`, those are constants that join the key."""

    terms: Mapping[str, Term]
    extends_key: bool = False

    @cached_property
    def types(self) -> dict[str, Any]:
        return self.inputs[0].types | {name: term.type for name, term in self.terms.items()}

    @cached_property
    def times(self) -> dict[str, Timed]:
        found = {name: self.inputs[0].time_of(term) for name, term in self.terms.items()}
        return self.inputs[0].times | {name: fact for name, fact in found.items() if fact}

    @cached_property
    def key(self) -> Key:
        key = self.inputs[0].key
        return (*self.terms, *(key or ())) if self.extends_key else key

    def reads(self, wanted: set[str]) -> Iterable[str]:
        return [read for name in wanted & self.terms.keys() for read in self.terms[name].reads]


@dataclass(frozen=True, eq=False)
class Repeated(Relation):
    """Has `count` copies of each row, which `column` numbers from 0."""

    column: str
    count: int

    @cached_property
    def types(self) -> dict[str, Any]:
        return self.inputs[0].types | {self.column: INTEGER}

    @cached_property
    def key(self) -> Key:
        return None if (key := self.inputs[0].key) is None else (self.column, *key)


@dataclass(frozen=True, eq=False)
class Identified(Relation):
    """Is a table whose key is one column of text: its input's key spelled out, or a new id."""

    column: str

    @cached_property
    def types(self) -> dict[str, Any]:
        return self.inputs[0].types | {self.column: TEXT}

    @cached_property
    def key(self) -> Key:
        return (self.column,)


@dataclass(frozen=True, eq=False)
class United(Relation):
    """Has the rows of all its inputs, whose columns are named alike."""

    @cached_property
    def times(self) -> dict[str, Timed]:
        return in_common(*(one.times for one in self.inputs))


@dataclass(frozen=True, eq=False)
class Deduplicated(Relation):
    """Has the first of each set of equal rows of a plain stream."""

    def reads(self, wanted: set[str]) -> Iterable[str]:
        return self.inputs[0].types


@dataclass(frozen=True, eq=False)
class Aggregated(Relation):
    """Groups by `keys`. With a `window`, also by that, whose `bounds` are two more columns."""

    keys: tuple[str, ...]
    calls: Mapping[str, AggregateCall]
    window: WindowKind | None = None
    by_clock: bool = False
    bounds: Mapping[str, Any] = field(default_factory=dict)  # their types
    bound_times: Mapping[str, Timed] = field(default_factory=dict)

    @cached_property
    def types(self) -> dict[str, Any]:
        keys = {name: self.inputs[0].types[name] for name in self.keys}
        return keys | dict(self.bounds) | {name: call.type for name, call in self.calls.items()}

    @cached_property
    def times(self) -> dict[str, Timed]:
        return dict(self.bound_times)

    @cached_property
    def key(self) -> Key:
        return None if self.window else self.keys

    def reads(self, wanted: set[str]) -> Iterable[str]:
        return [*self.keys, *_arguments(self.calls, wanted)]


@dataclass(frozen=True, eq=False)
class Rolled(Relation):
    """Adds aggregates over each row's frame, as `rolling` does."""

    keys: tuple[str, ...]
    frame: tuple[float | None, int | None]
    calls: Mapping[str, AggregateCall]

    @cached_property
    def types(self) -> dict[str, Any]:
        return self.inputs[0].types | {name: call.type for name, call in self.calls.items()}

    def reads(self, wanted: set[str]) -> Iterable[str]:
        return [*self.keys, *_arguments(self.calls, wanted)]


@dataclass(frozen=True, eq=False)
class Ranked(Relation):
    """Adds each row's place in its group as `column`, and with a `limit` has only the first.

    Without a limit it can run only in order of event time. Otherwise `refusal` is raised.
    """

    keys: tuple[str, ...]
    order: Order
    column: str
    limit: int | None
    refusal: Exception | None

    @cached_property
    def types(self) -> dict[str, Any]:
        return self.inputs[0].types | {self.column: INTEGER}

    @cached_property
    def times(self) -> dict[str, Timed]:
        return {} if self.limit else self.inputs[0].times

    @cached_property
    def key(self) -> Key:
        if not self.limit:
            return self.inputs[0].key
        if self.inputs[0].closing(self.keys):
            return None
        return (*self.keys, self.column) if self.limit > 1 else self.keys

    def reads(self, wanted: set[str]) -> Iterable[str]:
        return [*self.keys, *(name for name, _ in self.order)]


@dataclass(frozen=True, eq=False)
class Joined(Relation):
    """Joins two inputs by `on`. `within` bounds the right's event time minus the left's."""

    on: Mapping[str, str]
    how: str
    kind: Literal["join", "asof", "lookup"] = "join"
    within: tuple[int, int] | None = None
    table_key: Key = None

    @cached_property
    def types(self) -> dict[str, Any]:
        return self.inputs[0].types | self.inputs[1].types

    @cached_property
    def times(self) -> dict[str, Timed]:
        left, right = (one.times for one in self.inputs)
        if self.kind != "join" or not self.within:
            return left if self.kind != "join" else {}
        (low, high), found = self.within, {}
        is_final = all(any(fact.final for fact in side.values()) for side in (left, right))
        # A pair has the later of its times, and a row with no match has its own.
        sides = ((left, low, high, "left"), (right, -high, -low, "right"))
        for times, least, most, side in (one for one in sides if self.how in ("inner", one[3])):
            least = 0 if self.how == side else max(least, 0)
            for name, fact in times.items():
                ends = {"low": fact.low - max(most, 0), "high": fact.high - least}
                found[name] = fact._replace(**ends, final=is_final)  # type: ignore[arg-type]
        return found

    @cached_property
    def key(self) -> Key:
        return self.table_key

    def reads(self, wanted: set[str]) -> Iterable[str]:
        return [*self.on, *self.on.values()]


def with_limit(relation: Relation, column: str, limit: int) -> Relation | None:
    """Returns the relation with only the rows whose rank `column` is within a limit.

    It returns None unless the column is a `row_number()` that no step with state has seen.
    """
    if isinstance(relation, Ranked) and relation.column == column:
        return replace(relation, limit=min(limit, relation.limit or limit))
    if isinstance(relation, Renamed):
        column = relation.names[column]
    elif not isinstance(relation, Filtered | Projected) or column not in relation.inputs[0].types:
        return None
    below = with_limit(relation.inputs[0], column, limit)
    return below and replace(relation, inputs=(below,))


def _arguments(calls: Mapping[str, AggregateCall], wanted: set[str]) -> list[str]:
    return [call.column for name, call in calls.items() if name in wanted and call.column]


def _renamed_key(key: Key, names: Mapping[str, str]) -> Key:
    new = {old: name for name, old in reversed(list(names.items()))}
    return None if key is None else tuple(new[name] for name in key)
