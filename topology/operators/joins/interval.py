"""The interval join."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, Literal

from rainband.topology.components.batch import Block
from rainband.topology.components.containers.long_list import paged
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.times import END_OF_TIME, Duration, offset, span
from rainband.topology.core.tuples import Tuple

from ..base import LATE, Operator
from ..layouts import Layout
from .intervals import Intervals
from .recent import RecentRows
from .sides import Sides

How = Literal["inner", "left", "right", "outer"]
Within = Duration | tuple[Duration, Duration]


def _interval(within: Within) -> tuple[int, int]:
    if not isinstance(within, (tuple, list)):
        return -span("within", within, zero=True), span("within", within, zero=True)
    bounds = [offset("within", bound) for bound in within]
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise TopologyError(f"within must be (low, high), with low first, not {within!r}.")
    return bounds[0], bounds[1]


class Join(Operator):
    """Joins the tuples of two streams that have equal keys and are near in time.

    Its state maps a key to [the left rows, the right rows, when its first row can go]. A row is
    [time, values, whether it has matched]. Rows are kept in order of time, until no tuple that
    could match them can still arrive.
    """

    paces_sources = True

    def __init__(self, sides: Sides, within: Within, how: How, timed: bool) -> None:
        low, high = _interval(within)
        settings = {"kind": "a join", "within": (low, high), "how": how, "timed": timed}
        super().__init__(timed, sides.layout | settings)
        self._sides = sides
        self._bounds = low, high
        self.takes_blocks = timed and how == "inner"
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
        value[:] = map(paged, value)
        return value

    def open(self) -> None:
        super().open()
        self._intervals = Intervals(self, self._sides, *self._bounds, self._keeps)
        self._intervals.watermark = self.watermark
        self._recent = RecentRows(self, self._sides, self._intervals, *self._bounds)
        for key, kept in self.state.items() if self.timed else ():
            self._intervals.expiry.add(kept[2], key)

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        return self._recent.process if self.takes_blocks else self._intervals.process

    def make_block_handler(self, input: str | int | None) -> Callable[[Block, int], int]:
        self.flush_by(self._recent.spill)
        return (self._recent.left if input == "left" else self._recent.right).take

    def on_watermark(self, time: float) -> None:
        super().on_watermark(time)
        self._intervals.watermark = self.watermark
        self._recent.expire()
        if self.timed and self.watermark != END_OF_TIME:
            self._intervals.expire_due()

    def awaits_watermark(self) -> bool:
        return self.timed and bool(self.state)

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        if not self.timed:  # format 1 has timers in event time too
            self._intervals.expire(key, self.state[key], self.reached(at))

    def finish(self) -> None:
        for key in self.state:
            self._intervals.expire(key, self.state[key], END_OF_TIME)
