"""Tumbling and sliding windows."""

import heapq
import math
from collections.abc import Callable, Sequence
from typing import Any

from rainband.topology.core.errors import RECORD_ERRORS
from rainband.topology.core.times import (
    END_OF_TIME,
    NO_TIME,
    check_range,
    micros,
    span,
    to_datetime,
)
from rainband.topology.core.tuples import Tuple

from ..adders import pane_of
from ..base import Grouped
from ..folds import Converter, Fold
from ..layouts import Layout
from .kinds import Sliding, Tumbling
from .panes import PaneIndexes


class GridWindows(Grouped):
    """Computes tumbling or sliding windows.

    Its state maps a key to {a pane's start: that pane's accumulators}. A key has one timer,
    which is due at the end of its next window.
    """

    def __init__(
        self,
        fields: Sequence[str],
        keys: Sequence[str],
        fold: Fold,
        timed: bool,
        window: Tumbling | Sliding,
    ) -> None:
        self.grid = Grid(window)
        super().__init__(fields, keys, fold, timed, ("grid", self.grid.size, self.grid.every))

    def open(self) -> None:
        super().open()
        self._feed = None if self.make_merger else self.fast_path(self.grid.pane)
        self._indexes = PaneIndexes(self.grid.pane, self.merged)
        self._emitted = NO_TIME  # the end of the latest window that was emitted
        self.on_watermark(self.current_watermark())

    def convert(self, kept: Any, converter: Converter) -> Any:
        return {pane: converter(acc) for pane, acc in kept.items()}

    def adapt(self, saved: Layout) -> None:
        super().adapt(saved)
        for key, panes in self.state.items():
            if not self.get_timer(key):
                self._keep_first_timer(key, panes)

    def _keep_first_timer(self, key: Any, panes: dict[int, Any]) -> None:
        """Converts the timers of format 1: one for each open window, named by its end."""
        ends = {end for pane in panes for end in self.grid.ends(pane)}
        self.wake(key, min(end for end in ends if self.get_timer(key, name=str(end))))
        for end in ends:
            self.cancel_timer(key, name=str(end))

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        if self.make_merger:
            return self.make_merger()
        return self._feed.process if self._feed else self.process

    def on_watermark(self, time: float) -> None:
        super().on_watermark(time)
        self._closed = self.grid.closed(self.watermark)
        if self._feed:
            self._feed.closed = self._closed

    def process(self, tup: Tuple) -> None:
        time = self.time_of(tup)
        if not self.timed:
            time = max(time, self._emitted)  # the clock may have been set back
        elif tup._late or time < self._closed:
            return self.turn_away(tup)
        key, pane = self.key_of(tup), pane_of(time, self.grid.pane)
        panes = self.state.get(key)
        if panes is not None and pane in panes:
            panes[pane] = self.fold.add(panes[pane], tup)
        else:
            self._begin(key, pane, self.fold.add(self.fold.start(), tup))
        return None

    def merge(self, key: Any, pane: int, partial: Sequence[Any]) -> None:
        panes = self.state.get(key)
        if panes is not None and pane in panes:
            panes[pane] = self.fold.merge(panes[pane], partial)
        else:
            self._begin(key, pane, list(partial))

    def _begin(self, key: Any, pane: int, acc: Any) -> None:
        if ends := self.grid.ends(pane):
            check_range(ends[0] - self.grid.size, ends[-1])
            panes = self.state.setdefault(key, {})
            # An earlier pane has a window that ends no later, so the timer is right as it is.
            if not panes or (pane < next(iter(panes)) and ends[0] < self._next_end(key)):
                self.wake(key, ends[0])
            self._indexes.add(key, panes, pane, acc)

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        if (end := self._close(key, micros(at))) is not None:
            self.wake(key, end)

    def finish(self) -> None:
        """Closes the windows that are left, in order of time."""
        due = sorted((self._next_end(key), number, key) for number, key in enumerate(self.state))
        while due:
            end, number, key = heapq.heappop(due)
            if (later := self._close(key, end)) is not None:
                heapq.heappush(due, (later, number, key))

    def _next_end(self, key: Any) -> int:
        at: Any = self.get_timer(key)
        return micros(at)

    def _close(self, key: Any, end: int) -> int | None:
        """Emits a key's window. Returns the end of its next one, if it has one."""
        grid = self.grid
        panes: dict[int, Any] = self.state[key]
        start, self._emitted = end - grid.size, end
        if grid.size == grid.every and len(panes) <= 2 and key not in self._indexes.kept:
            self.emit_window(key, panes.pop(start), start, end, end - 1)  # the usual case
            if panes:
                return min(panes) + grid.size
        else:
            index = self._indexes.of(key, panes)
            try:
                acc = index.merged(start, end)
            except RECORD_ERRORS as error:
                self.reject_window(key, [to_datetime(start), to_datetime(end)], error)
            else:
                self.emit_window(key, acc, start, end, end - 1)
            index.drop_before(start + grid.every)  # no later window covers those panes
            if panes:
                return max(end + grid.every, grid.ends(index.starts[0])[0])
        del self.state[key]
        self._indexes.forget(key)
        return None


class Grid:
    """Tumbling or sliding windows, cut into panes so that no window covers part of a pane.

    A tuple is added to one pane, however many windows it is in. Times are in microseconds.
    """

    def __init__(self, window: Tumbling | Sliding) -> None:
        self.size = span("size", window.size)
        self.every = span("every", window.every) if isinstance(window, Sliding) else self.size
        self.pane = math.gcd(self.size, self.every)

    def ends(self, pane: int) -> range:
        """Returns the end of each window that covers a pane."""
        first = ((pane - self.size) // self.every + 1) * self.every
        return range(first + self.size, pane + self.size + 1, self.every)

    def closed(self, watermark: int) -> int:
        """Returns the end of the last window that a watermark closes."""
        if watermark in (NO_TIME, END_OF_TIME):
            return watermark
        return (watermark - self.size) // self.every * self.every + self.size
