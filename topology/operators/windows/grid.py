"""Tumbling and sliding windows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from rainband.topology.core.times import END_OF_TIME, NO_TIME, check_range, span
from rainband.topology.core.tuples import Tuple

from ..adders import pane_of
from ..base import Grouped
from ..folds import Fold
from .kinds import Sliding, Tumbling


class GridWindows(Grouped):
    """Computes tumbling or sliding windows.

    Its state maps a key to {a pane's start: that pane's accumulators}. Each open window has a
    timer, whose name is the window's end.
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
        self.on_watermark(self.current_watermark())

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
        micros = self.time_of(tup)
        if self.timed and (tup._late or micros < self._closed):
            return self.turn_away(tup)
        key, pane = self.key_of(tup), pane_of(micros, self.grid.pane)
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
            panes[pane] = acc
            if pane - self.grid.pane in panes:  # only the last window is not that pane's too
                ends = ends[-1:]
            for end in ends:
                self.wake(key, end, str(end))

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        grid, panes, end = self.grid, self.state[key], int(name)
        start = end - grid.size
        found = [start]
        if grid.size != grid.pane:
            covered = range(start, end, grid.pane)
            fewer = covered if len(covered) <= len(panes) else sorted(panes)
            found = [pane for pane in fewer if pane in panes and start <= pane < end]
        self.emit_window(key, [panes[pane] for pane in found], start, end, end - 1)
        for pane in found:
            if pane < start + grid.every:  # no later window covers this pane
                del panes[pane]
        if not panes:
            del self.state[key]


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
