"""Folds: what a key or a window keeps of its tuples, and how that becomes result rows."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from operator import attrgetter, call
from typing import Any

from ..components.containers.long_list import paged
from ..core import checks, nans
from ..core.errors import TopologyError
from ..core.rows import in_order
from ..core.times import Duration
from ..core.tuples import Tuple, derive, slot_name, tuple_type
from . import layouts
from .adders import MERGE_SHORTCUTS, SHORTCUTS, Adder, AggregateColumn, Feed, Merger
from .agg import Aggregate, Collect, Count, CountDistinct, First
from .keys import key_reader
from .results import finished

Converter = Callable[[Any], Any]

NAN = nans.NAN  # checkpoints of format 1 look for it here
_FOUND = frozenset(
    [str, int, bool, datetime, type(None)]
)  # the usual types of key, which hold no NaN


def slots(fields: Sequence[str], names: Iterable[str]) -> list[str]:
    return [slot_name(fields.index(name)) for name in names]


def key_values(key: Any, count: int) -> Sequence[Any]:
    if count == 1:
        return (key if type(key) in _FOUND else nans.plain(key),)
    if _FOUND.issuperset(map(type, key)):
        return key  # type: ignore[no-any-return]
    return [part if type(part) in _FOUND else nans.plain(part) for part in key]


def has_method(aggregate: Aggregate, method: str) -> bool:
    return getattr(type(aggregate), method) is not getattr(Aggregate, method)


class Accumulators:
    """The fold behind `aggregate`. It keeps a list with an accumulator for each aggregate."""

    def __init__(self, fields: Sequence[str], aggregates: Mapping[str, Aggregate]) -> None:
        check_aggregates(fields, aggregates)
        self.aggregates, self.outputs = dict(aggregates), tuple(aggregates)
        self.unmergeable = [
            name for name, one in aggregates.items() if not has_method(one, "merge")
        ]
        self._all = list(aggregates.values())
        self.layout = {"aggregates": [layouts.of_aggregate(*pair) for pair in aggregates.items()]}
        self.reads_time = any(isinstance(one, First) for one in self._all)
        shapes = [(type(one), one.fields, one._condition) for one in self._all]
        self.counts_rows = shapes == [(Count, (), None)]
        growing = (n for n, one in aggregates.items() if isinstance(one, Collect | CountDistinct))
        self.grows = next((f"the values of {name}=" for name in growing), None)
        self.numeric = all(type(one) in SHORTCUTS for one in self._all)
        self.merges_quickly = all(type(one) in MERGE_SHORTCUTS for one in self._all)
        self._has_sets = any(isinstance(one, CountDistinct) for one in self._all)
        self.keeps_lists = any(type(one) is Collect for one in self._all)
        self._fields = fields
        self._starts = [one.start for one in self._all]
        self._merges = [one.merge for one in self._all]
        # The place and the `result` of each aggregate whose accumulator is not its result.
        self.finishers = [
            (place, one.result) for place, one in enumerate(self._all) if has_method(one, "result")
        ]

    @cached_property
    def adder(self) -> Adder:
        """The compiled adder. It is made in the task, since it does not pickle."""
        columns: dict[bool, list[AggregateColumn]] = {False: [], True: []}
        for index, one in enumerate(self._all):
            shortcut, field = SHORTCUTS.get(type(one), 0), -1
            read: Any = one._reader(slots(self._fields, one.fields))
            if one._condition:
                read = _reader_where(read, one._condition)
            elif type(one) is CountDistinct:
                shortcut, field = MERGE_SHORTCUTS[CountDistinct], self._fields.index(one.fields[0])
            elif shortcut and one.fields:
                field = self._fields.index(one.fields[0])
            elif shortcut:
                read = None  # it counts every row
            column = AggregateColumn(index, field, shortcut, read, one.add, one.check)
            columns[has_method(one, "check")].append(column)
        return Adder(columns[False], columns[True])

    def merger(self, first: int) -> Merger:
        """Returns what merges the accumulators from field `first` on, if it `merges_quickly`."""
        columns = []
        for index, one in enumerate(self._all):
            shortcut = MERGE_SHORTCUTS[type(one)]
            columns.append(AggregateColumn(index, first + index, shortcut, None, one.merge, None))
        return Merger(Adder(columns, []), self.start(), first)

    def feed(self, state: Any, keys: Sequence[str], grid: Any, otherwise: Any) -> Feed:
        field = self._fields.index(keys[0]) if len(keys) == 1 else -1
        return Feed(state, key_reader(self._fields, keys), field, grid, self.adder, otherwise)

    def start(self) -> list[Any]:
        return list(map(call, self._starts))

    def add(self, acc: list[Any], tup: Tuple) -> list[Any]:
        return self.adder.add(acc, tup)

    def merge(self, acc: list[Any], later: Sequence[Any]) -> list[Any]:
        return list(map(call, self._merges, acc, later))

    def adopted(self, partial: Sequence[Any]) -> list[Any]:
        """Returns the accumulators that begin with a partial result."""
        return self.merge(self.start(), partial) if self._has_sets else list(partial)

    def paged(self, acc: list[Any]) -> list[Any]:
        """Puts each long list of collected values in pages."""
        pairs = zip(self._all, acc, strict=True)
        return [paged(kept) if type(one) is Collect else kept for one, kept in pairs]

    def converter(self, saved: layouts.Layout, warn: Callable[[str], None]) -> Converter | None:
        """Returns what turns saved accumulators into today's, if the aggregates differ."""
        places = layouts.match_aggregates(saved["aggregates"], self.layout["aggregates"], warn)
        if places == list(range(len(saved["aggregates"]))):
            return None
        sources = list(zip(places, self._starts, strict=True))
        return lambda acc: [start() if place is None else acc[place] for place, start in sources]

    def rows(self, acc: list[Any], key: Any, start: Any, end: Any) -> Iterable[Sequence[Any]]:
        return [finished(acc, self.finishers)]


def _reader_where(read: Converter, condition: Converter) -> Callable[[Tuple], Any]:
    return lambda tup: read(tup) if condition(tup) else None


def check_aggregates(fields: Sequence[str], aggregates: Mapping[str, Aggregate]) -> None:
    if not aggregates:
        raise TopologyError("Name at least one aggregate, as in aggregate(n=agg.count()).")
    for name, aggregate in aggregates.items():
        _check(name, aggregate, fields)


def check_unique(outputs: list[str]) -> list[str]:
    if twice := next((name for name in outputs if outputs.count(name) > 1), None):
        raise TopologyError(f"The result would have two fields {twice!r}; rename one.")
    return outputs


def with_fields(tup: Tuple, fields: tuple[str, ...]) -> Tuple:
    """Gives a saved tuple today's fields, or raises `Changed`."""
    values = layouts.match_fields("its input", tup._fields, fields)(tup)
    return derive(tuple_type(fields, tup._component, tup._stream, tup._input), values, tup)


def _check(name: str, aggregate: Any, fields: Sequence[str]) -> None:
    if not isinstance(aggregate, Aggregate) or not has_method(aggregate, "add"):
        meant = checks.nearest(name, ["tasks", "name", "every", "cpus", "gpus"])
        if meant and isinstance(aggregate, str | int | Duration):
            if meant == name:
                raise TopologyError(f"This aggregate() has no setting {name}=. Leave it out.")
            raise TopologyError(f"aggregate() has no setting {name}=. Did you mean {meant}=?")
        raise TopologyError(
            f"{name}= must be an aggregate, such as agg.count() or an agg.Aggregate with an add() "
            f"method, not {aggregate!r}."
        )
    for field in aggregate.fields:
        if field not in fields:
            hint = checks.choices(field, fields)
            raise TopologyError(f"{name}= reads {field!r}, which the stream lacks. {hint}")


class Window(list[Tuple]):
    """A window's tuples in order of time, with its `key`, `start` and `end`, for `apply`."""

    def __init__(self, tuples: Iterable[Tuple], key: Any, start: datetime, end: datetime) -> None:
        super().__init__(sorted(tuples, key=attrgetter("_micros")))
        self.key: Any = key
        self.start: datetime = start
        self.end: datetime = end


class Applied:
    """The fold behind `apply`. It keeps the tuples themselves."""

    unmergeable: Sequence[str] = ()
    merges_quickly = False
    reads_time = False
    keeps_lists = True
    paged = staticmethod(paged)

    def __init__(
        self, fields: Sequence[str], function: Callable[[Window], Any], outputs: Any
    ) -> None:
        checks.function("apply", function)
        self._fields = tuple(fields)
        self.layout = {"fields": self._fields}
        self._function = function
        self._bare = isinstance(outputs, str)
        self.declared, self.outputs = outputs, checks.outputs(outputs)
        self.gives_one_row = False  # each window's result is a row of a table

    def start(self) -> list[Tuple]:
        return []

    def add(self, acc: list[Tuple], tup: Tuple) -> list[Tuple]:
        acc.append(tup)
        return acc

    def merge(self, acc: list[Tuple], later: Sequence[Tuple]) -> list[Tuple]:
        acc += later
        return acc

    def adopted(self, partial: Sequence[Tuple]) -> list[Tuple]:
        return list(partial)

    def converter(self, saved: layouts.Layout, warn: Callable[[str], None]) -> Converter | None:
        """Returns what gives the saved tuples today's fields, if those may differ."""
        if saved.get("fields") == self._fields:
            return None
        return lambda acc: [with_fields(tup, self._fields) for tup in acc]

    def rows(self, acc: list[Tuple], key: Any, start: Any, end: Any) -> Iterable[Sequence[Any]]:
        made = self._function(Window(acc, nans.plain(key), start, end))
        if type(made) is list and not self._bare and all(type(v) in (list, tuple) for v in made):
            raise TypeError(
                "apply's function returned a list that may be several rows. To give several, yield "
                "them; to give one, return a tuple."
            )
        if self.gives_one_row and inspect.isgenerator(made):
            raise TypeError(
                "a table has one row for each window, so apply's function cannot yield."
            )
        rows = made if inspect.isgenerator(made) else [made]
        return [(row,) if self._bare else in_order(row, self.outputs, "outputs") for row in rows]


Fold = Accumulators | Applied
