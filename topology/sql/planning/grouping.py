"""Plans GROUP BY: a window operator where the groups close, and otherwise a table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from sqlglot import exp

from rainband.topology.arrow.compute.chunks import TIMESTAMP
from rainband.topology.arrow.compute.operations import NOW
from rainband.topology.fluent.facts import Timed
from rainband.topology.fluent.windows import WindowKind, bound_times
from rainband.topology.operators.windows.grids import grid_of
from rainband.topology.operators.windows.kinds import Calendar, Session, Sliding, Tumbling

from ..binding import terms
from ..binding.aggregates import AggregateCall, bind_aggregate, is_aggregate
from ..binding.binder import Binder
from ..binding.operations import arithmetic
from ..binding.terms import Term
from ..relations import Aggregated, Projected, Relation
from ..syntax import Node, Refused, shown
from .context import Context
from .sources import From
from .windowing import Windowing

_MOMENT = Tumbling(timedelta(microseconds=1))


class Calls:
    """The aggregates of one GROUP BY or one OVER. Equal ones share a column."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._found: dict[Any, tuple[str, Term | None, AggregateCall]] = {}

    def collect(self, kind: str, value: Term | None, type: Any, extra: tuple[Any, ...]) -> Term:
        identity = kind, value and value.text, extra
        if identity not in self._found:
            call = AggregateCall(kind, None, type, extra)
            self._found[identity] = self._context.name(kind), value, call
        return terms.column(self._found[identity][0], type)

    def arguments(self) -> list[Term]:
        return [value for _, value, _ in self._found.values() if value]

    def over(self, columns: Sequence[str]) -> dict[str, AggregateCall]:
        """Returns the calls by their results' names, given the column of each of `arguments`."""
        names = iter(columns)
        return {
            name: call._replace(column=next(names) if value else None)
            for name, value, call in self._found.values()
        }


def aggregates_in(node: Node, binder: Binder) -> Iterator[Node]:
    """Yields the aggregates in an expression, apart from the functions that have OVER."""
    if alias := binder.alias_in(node):
        yield from aggregates_in(*alias)
    elif is_aggregate(node, binder.functions) and not _has_over(node):
        yield node
    elif not isinstance(node, exp.Query):
        for child in node.iter_expressions():
            yield from aggregates_in(child, binder)


def _has_over(node: Node) -> bool:
    return node.arg_key == "this" and (
        isinstance(node.parent, exp.Window)
        or (isinstance(node.parent, exp.Filter) and _has_over(node.parent))
    )


def _is_simple(node: Node, binder: Binder) -> bool:
    """Whether an expression has no aggregate and no OVER, and so may be a key."""
    if alias := binder.alias_in(node):
        return _is_simple(*alias)
    if isinstance(node, exp.Window) or is_aggregate(node, binder.functions):
        return False
    return all(_is_simple(child, binder) for child in node.iter_expressions())


class Grouping:
    """The groups of one SELECT. Bind its results with `special`, and then ask for `relation`."""

    def __init__(
        self, keys: Sequence[Term], tables: From, binder: Binder, context: Context
    ) -> None:
        self._tables, self._binder, self._context = tables, binder, context
        self.calls = Calls(context)
        texts = {key.text for key in keys}
        grouped = (one for one in tables.windowings if texts & {one.start.text, one.end.text})
        self._windowing: Windowing | None = next(grouped, None)
        bounds = [self._windowing.start, self._windowing.end] if self._windowing else []
        self._keys = {key.text: terms.storable(key) for key in [*keys, *bounds]}
        self._bounds, self._used = [bound.text for bound in bounds], set[str]()
        self._names = {text: key.column or context.name("key") for text, key in self._keys.items()}

    def special(self, node: Node, binder: Binder) -> Term | None:
        rows = replace(self._binder, aliases=binder.aliases)
        if is_aggregate(node, binder.functions):
            return bind_aggregate(node, rows, self.calls.collect)
        if not _is_simple(node, rows):
            return None
        term = rows.bind(node)
        if found := self.key_for(term):
            return found
        if not term.reads.keys() - {NOW}:
            return term
        if isinstance(node, exp.Column) and not rows.alias_in(node):
            raise ungrouped(node, shown(node))
        return None

    def key_for(self, term: Term) -> Term | None:
        if term.text not in self._keys:
            return None
        self._used.add(term.text)
        return terms.column(self._names[term.text], self._keys[term.text].type)

    def relation(self, where: Sequence[Term], where_text: str, text: str) -> Relation:
        windowing, tables = self._windowing, self._tables
        others = {text: key for text, key in self._keys.items() if text not in self._bounds}
        if windowing and (tables.is_single or not windowing.private):
            used = [*where, *others.values(), *self.calls.arguments()]
            rows = tables.relation(where, where_text, spreads=not tables.is_single)
            time = rows.time_of(windowing.time) if windowing.time else None
            is_timely = windowing.time is None or (time and time.is_exact and rows.key is None)
            is_shifted = time and time.low and isinstance(windowing.window, Calendar)
            is_free = not any(windowing.private.intersection(one.reads) for one in used)
            if is_timely and is_free and not is_shifted:
                return self._windowed(self._grouped(rows, others, text), windowing, time)
        rows = tables.relation(where, where_text)
        if not windowing:
            return closed(self._grouped(rows, self._keys, text))
        # One bound is enough for the table's key, and gives the other.
        kept, other = self._bounds if self._bounds[0] in self._used else self._bounds[::-1]
        groups = closed(self._grouped(rows, others | {kept: self._keys[kept]}, text))
        bound = terms.column(self._names[kept], self._keys[kept].type)
        derived = arithmetic("+" if kept == self._bounds[0] else "-", bound, windowing.length)
        return Projected((groups,), "", {self._names[other]: derived})

    def _grouped(self, rows: Relation, keys: dict[str, Term], text: str) -> Aggregated:
        computed = {self._names[one]: key for one, key in keys.items() if key.column is None}
        rows, columns = self._context.projected(rows, self.calls.arguments(), text)
        if computed and isinstance(rows, Projected) and rows.text is text:
            rows = replace(rows, terms={**computed, **rows.terms})  # so both take one call
        elif computed:
            rows = Projected((rows,), text, computed)
        names = tuple(self._names[one] for one in keys)
        return Aggregated((rows,), text, names, self.calls.over(columns))

    def _windowed(self, groups: Aggregated, windowing: Windowing, time: Timed | None) -> Relation:
        """Has an operator give the bounds. It goes by the event time, which `time` may be after."""
        shift, window = time.low if time else 0, windowing.window
        names = [self._names[text] for text in self._bounds]
        inner = [self._context.name(name) for name in names] if shift else names
        if shift and isinstance(window, Tumbling | Sliding):
            window = replace(window, offset=timedelta(microseconds=-shift))
        facts = bound_times(_size(window)) if time else {}
        kinds = TIMESTAMP if shift else windowing.start.type
        groups = replace(
            groups,
            text=f"{shown(windowing.node)} {groups.text}",
            window=window,
            by_clock=time is None,
            bounds=dict.fromkeys(inner, kinds),
            bound_times={
                name: facts[bound]
                for name, bound in zip(inner, ("window_start", "window_end"), strict=True)
                if bound in facts
            },
        )
        if not shift:
            return groups
        kind = windowing.start.type
        moved = {n: _moved(bound, shift, kind) for n, bound in zip(names, inner, strict=True)}
        return Projected((groups,), "", moved)


def closed(groups: Aggregated) -> Aggregated:
    """Has each group end with its moment, if a key is the bound of a window that has closed."""
    rows = groups.inputs[0]
    if not rows.closing(groups.keys):
        return groups
    facts = {key: fact for key in groups.keys if (fact := rows.times.get(key))}
    return replace(groups, window=_MOMENT, bound_times=facts)


def ungrouped(node: Node, name: str) -> Refused:
    return Refused(
        node,
        f"{name} has many values in a group. Add it to GROUP BY, or put it in an aggregate such as "
        "max().",
    )


def _size(window: WindowKind) -> int | None:
    if isinstance(window, Tumbling | Sliding):
        return grid_of(window, forgives=False).size
    assert isinstance(window, Session | Calendar)
    return None


def _moved(name: str, micros: int, kind: Any) -> Term:
    bound = terms.cast(terms.column(name, TIMESTAMP), terms.INTEGER)
    moved = terms.cast(terms.composed(f"({{}} + {micros})", terms.INTEGER, [bound]), kind)
    return replace(moved, shift=terms.Shift(name, micros, micros))
