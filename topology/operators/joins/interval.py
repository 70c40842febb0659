"""The interval join."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from datetime import timedelta
from operator import itemgetter
from typing import Any, Literal

from rainband.topology.components.containers.long_list import paged
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.times import END_OF_TIME, Duration, offset, span, to_datetime
from rainband.topology.core.tuples import Tuple

from ..base import LATE, Operator
from ..layouts import Layout
from .sides import SIDES, Sides

How = Literal["inner", "left", "right", "outer"]
Within = Duration | tuple[Duration, Duration]

RECENT = 256  # rows
_time = itemgetter(0)


def _interval(within: Within) -> tuple[int, int]:
    if not isinstance(within, (tuple, list)):
        return -span("within", within, zero=True), span("within", within, zero=True)
    bounds = [offset("within", bound) for bound in within]
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise TopologyError(f"within must be (low, high), with low first, not {within!r}.")
    return bounds[0], bounds[1]


class Join(Operator):
    """Joins the tuples of two streams that have equal keys and are near in time.

    Its state maps a key to [the left rows, the right rows, when the key's timer is due]. A row is
    [time, values, whether it has matched]. Rows are kept in order of time, until no tuple that
    could match them can still arrive.
    """

    paces_sources = True

    def __init__(self, sides: Sides, within: Within, how: How, timed: bool) -> None:
        low, high = _interval(within)
        settings = {"kind": "a join", "within": (low, high), "how": how, "timed": timed}
        super().__init__(timed, sides.layout | settings)
        self._sides = sides
        self._reach = (low, high), (-high, -low)  # for each side, the offsets that it matches
        self._keeps = how in ("left", "outer"), how in ("right", "outer")
        # An unmatched row is emitted with its own time, but only once no match can arrive.
        waits = [wait for wait, keeps in zip((high, -low), self._keeps, strict=True) if keeps]
        self.watermark_delay = timedelta(microseconds=max([0, *waits]))
        self.outputs = {DEFAULT: sides.outputs, LATE: ["side", "record"]}

    def adapt(self, saved: Layout) -> None:
        for side, rearranged in enumerate(self._sides.converters(saved)):
            for kept in self.state.values():
                for row in kept[side]:
                    row[1] = rearranged(row[1])

    def split_large_value(self, value: Any) -> Any:
        return [*map(paged, value)]

    def process(self, tup: Tuple) -> None:
        side, micros = SIDES.index(tup._input), self.time_of(tup)
        if self.timed and (tup._late or micros < self.watermark):
            return self.turn_away([tup._input, tup._asdict()])
        key, values = self._sides.key_readers[side](tup), tuple(tup)
        if self._sides.is_null(key):
            return self._emit_alone(side, values, micros)
        low, high = self._reach[side]
        due = micros + high + 1
        kept = self.state.get(key) or [[], [], END_OF_TIME]
        if due < kept[2]:
            self.wake(key, due)
            kept[2], self.state[key] = due, kept
        others = kept[1 - side]
        first = bisect_left(others, micros + low, key=_time)
        matches = others[first : bisect_right(others, micros + high, key=_time)]
        for other in matches:
            other[2] = True
            left, right = (other[1], values) if side else (values, other[1])
            self._emit(left, right, max(micros, other[0]))
        rows = kept[side]
        recent = max(len(rows) - RECENT, 0)  # a search of them all would load many pages
        start = recent if recent and rows[recent][0] <= micros else 0
        return insort(rows, [micros, values, bool(matches)], start, key=_time)

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        self._expire(key, self.reached(at))

    def finish(self) -> None:
        for key in self.state:
            self._expire(key, END_OF_TIME)

    def _expire(self, key: Any, reached: int) -> None:
        kept = self.state[key]
        kept[2] = END_OF_TIME
        for side, (_, high) in enumerate(self._reach):
            rows = kept[side]
            over = bisect_left(rows, reached - high, key=_time)
            for micros, values, matched in rows[:over]:
                if not matched:
                    self._emit_alone(side, values, micros)
            del rows[:over]
            if rows:
                kept[2] = min(kept[2], rows[0][0] + high + 1)
        if kept[2] == END_OF_TIME:
            del self.state[key]
        else:
            self.wake(key, kept[2])

    def _emit_alone(self, side: int, values: tuple[Any, ...], micros: int) -> None:
        if self._keeps[side]:
            self._emit(None if side else values, values if side else None, micros)

    def _emit(self, left: Sequence[Any] | None, right: Sequence[Any] | None, micros: int) -> None:
        time = to_datetime(micros) if self.timed else None
        self.emit_or_reject(self._sides.joined(left, right), time)
