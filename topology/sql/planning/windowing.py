"""The windows in FROM: `tumble`, `hop` and `session`.

Each gives its table two more columns. For `tumble` and `hop` those are plain expressions, so that
they mean the same anywhere in a query. GROUP BY uses a window operator in their place if it can.
"""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Any

from rainband.topology.arrow.compute.chunks import TIMESTAMP
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import PER_SECOND
from rainband.topology.fluent.windows import WindowKind
from rainband.topology.operators.windows.kinds import Calendar, Session, Sliding, Tumbling

from ..binding import operations, terms
from ..binding.binder import Binder
from ..binding.terms import INTEGER, Term, applied, cast, composed
from ..relations import Filtered, Relation, Repeated
from ..syntax import Node, Refused, function_name, shown
from .context import Context

SIGNATURES = {
    "tumble": "tumble(table, time, size)",
    "hop": "hop(table, time, slide, size)",
    "session": "session(table, time, gap)",
}
_QUARTER_HOUR = 900_000_000  # every zone's offset is a multiple of this
_UNITS: dict[tuple[int, int, int], Any] = {
    (0, 0, 3600): "hour",
    (0, 1, 0): "day",
    (0, 7, 0): "week",
    (1, 0, 0): "month",
    (3, 0, 0): "quarter",
    (12, 0, 0): "year",
}


@dataclass(frozen=True)
class Windowing:
    """A window in FROM. `time` is None if it goes by the clock.

    `private` are the columns that exist only to give the bounds. A window operator has none.
    """

    node: Node
    time: Term | None
    window: WindowKind
    length: Term
    start: Term
    end: Term
    private: frozenset[str] = frozenset()
    copies: tuple[str, int, Term] | None = None  # for a hop: its column, count and condition

    @property
    def needs_operator(self) -> bool:
        return self.time is None or isinstance(self.window, Session)

    def spread(self, relation: Relation) -> Relation:
        """Returns the relation with what its bounds need, where no operator gives them."""
        if self.needs_operator:
            raise Refused(
                self.node,
                "A session, or a window by the clock, must be the only table in its FROM, and its "
                "SELECT must GROUP BY window_start. Only the results can then use its bounds. Do "
                "the rest in a subquery, before or after.",
            )
        if self.copies is None:
            return relation
        name, count, is_inside = self.copies
        return Filtered((Repeated((relation,), shown(self.node), name, count),), "", is_inside)


def windowing(node: Node, relation: Relation, binder: Binder, context: Context) -> Windowing:
    kind = function_name(node) or ""
    if len(node.expressions) != 3 + (kind == "hop"):
        raise Refused(node, f"Write it as {SIGNATURES[kind]}.")
    time, *lengths = map(binder.typed, node.expressions[1:])
    try:
        if time is operations.NOW_TERM or kind == "session":
            window = _window(kind, *_micros(node, lengths))
            return _by_operator(node, time, window, lengths[-1], relation, context)
        instant = _instant(node, time, relation)
        if kind == "tumble" and (calendar := _calendar(node, instant, lengths[0])):
            start = applied("date_trunc({}, {})", terms.string(calendar.unit), instant)
            end = operations.arithmetic("+", start, lengths[0])
            return Windowing(node, time, calendar, lengths[0], replace(start, shift=None), end)
        sizes = _micros(node, lengths)
        if instant.type != TIMESTAMP and _QUARTER_HOUR % sizes[0]:
            raise Refused(node, "Only tumble() can go by the clocks of a zone.")
        return _on_grid(node, time, instant, _window(kind, *sizes), sizes, context)
    except TopologyError as error:
        raise Refused(node, str(error)) from None


def _micros(node: Node, lengths: list[Term]) -> list[int]:
    found = [operations.micros_of(length) or 0 for length in lengths]
    for place, length in zip(node.expressions[2:], found, strict=True):
        if length <= 0:
            raise Refused(place, "Give a fixed length above zero, such as INTERVAL '5 minutes'.")
    return found


def _window(kind: str, *sizes: int) -> WindowKind:
    lengths = [timedelta(microseconds=size) for size in sizes]
    if kind == "hop":
        return Sliding(lengths[1], lengths[0])
    return Session(lengths[0]) if kind == "session" else Tumbling(lengths[0])


def _calendar(node: Node, instant: Term, length: Term) -> Calendar | None:
    """Returns the window for a length in months, or one that a zone's clocks would change."""
    value: Any = length.value() if length.is_constant and length.family is timedelta else None
    if not hasattr(value, "months"):
        return None
    size = operations.micros_of(length)
    if size is not None and (instant.type == TIMESTAMP or not _QUARTER_HOUR % (size or 1)):
        return None
    unit = _UNITS.get((value.months, value.days, value.nanoseconds / 10**9))
    if unit is None:
        raise Refused(
            node.expressions[2],
            "A window by the calendar is one hour, day, week, month or year, or 3 months.",
        )
    return Calendar(unit, tz=instant.type.tz)


def _instant(node: Node, time: Term, relation: Relation) -> Term:
    """Returns a window's time as a timestamp."""
    if time.family in (date, datetime):
        return time if time.family is datetime else cast(time, TIMESTAMP)
    fact = relation.time_of(time)
    if fact is None or time.shift is None or time.family not in (int, float):
        raise Refused(
            node.expressions[1],
            f"A window needs a timestamp, or a number that is the event time, and this is "
            f"{time.described}. Use to_timestamp(), or give the spout event_time=.",
        )
    per_second = PER_SECOND[fact.unit]
    if time.family is float:
        template = f"CAST(round({{}} / {per_second}.0 * 1000000.0) AS BIGINT)"
    elif per_second > 10**6:
        template = f"({{}} / {per_second // 10**6})"
    else:
        template = f"({{}} * {10**6 // per_second})"
    return replace(cast(composed(template, INTEGER, [time]), TIMESTAMP), shift=time.shift)


def _by_operator(
    node: Node, time: Term, window: WindowKind, length: Term, relation: Relation, context: Context
) -> Windowing:
    by_clock = time is operations.NOW_TERM
    if relation.key is not None:
        raise Refused(node, "This window needs a plain stream, and its table's rows can change.")
    if not by_clock and not ((fact := relation.time_of(time)) and fact.is_exact):
        raise context.untimely(node.expressions[1], "A session", time)
    names = context.name("start"), context.name("end")
    start, end = (terms.column(name, TIMESTAMP) for name in names)
    return Windowing(node, None if by_clock else time, window, length, start, end, frozenset(names))


def _on_grid(
    node: Node, time: Term, instant: Term, window: WindowKind, sizes: list[int], context: Context
) -> Windowing:
    slide, size = sizes[0], sizes[-1]
    micros = cast(instant, INTEGER)
    first = composed(f"({{0}} - ({{0}} % {slide} + {slide}) % {slide})", INTEGER, [micros])
    copies = None
    if len(sizes) > 1:
        number = terms.column(name := context.name("hop"), INTEGER)
        first = composed(f"({{}} - {{}} * {slide})", INTEGER, [first, number])
        is_inside = composed(f"({{}} + {size} > {{}})", terms.BOOLEAN, [first, micros])
        copies = name, -(-size // slide), is_inside
    last = composed(f"({{}} + {size})", INTEGER, [first])
    shift, length = instant.shift, applied(f"(INTERVAL '{size} microseconds')")
    start = replace(cast(first, instant.type), shift=shift and shift.plus(1 - size, 0))
    end = replace(cast(last, instant.type), shift=shift and shift.plus(1, size))
    return Windowing(
        node, time, window, length, start, end, frozenset(copies[:1] if copies else ()), copies
    )
