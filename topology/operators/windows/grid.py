"""Tumbling, sliding and calendar windows that emit each result once."""

from collections.abc import Callable, Sequence
from typing import Any

from rainband.topology.core.errors import RECORD_ERRORS
from rainband.topology.core.times import NO_TIME, check_range
from rainband.topology.core.tuples import Tuple

from ..base import utc_micros
from ..folds import Converter, Fold
from ..layouts import Layout
from .gridded import Gridded
from .grids import Grid
from .panes import PaneIndexes


class GridWindows(Gridded):
    """Computes the windows of a grid. If that forgives late tuples, they must not overlap.

    Its state maps a key to {a pane's start: that pane's accumulators}. A key has one timer,
    which is due at the end of its next window.
    """

    def __init__(
        self,
        fields: Sequence[str],
        keys: Sequence[str],
        fold: Fold,
        timed: bool,
        grid: Grid,
    ) -> None:
        super().__init__(fields, keys, fold, timed, grid.layout)
        self.grid = grid
        self.tolerates = grid.size if grid.forgives else 0

    def may_keep_recent(self) -> bool:
        return self.grid.size <= self.grid.every

    def open(self) -> None:
        super().open()
        self._feed = self.fast_path(self.grid, self.state)
        self._indexes = PaneIndexes(self.grid.pane, self.merged, self.make_cache())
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

    def merged_panes(self) -> tuple[int, int, bool] | None:
        return self.grid.panes() if self.timed else (0, 0, False)

    def make_row_handler(self) -> Callable[[Tuple], object]:
        return self._feed.process if self._feed else self.process

    def on_watermark(self, time: float) -> None:
        super().on_watermark(time)
        self._closed = self.grid.closed(self.watermark)
        if self._feed:
            self._feed.closed = self._closed
        self.close_recent()

    def process(self, tup: Tuple) -> None:
        time = self.time_of(tup)
        if not self.timed:
            time = max(time, self._emitted)  # the clock may have been set back
        elif time < self._closed or (tup._lateness and self.grid.misses(tup)):
            return self.turn_away(tup)
        key, pane = self.key_of(tup), self.grid.pane_of(time)
        panes = self.state.get(key)
        if panes is not None and pane in panes:
            panes[pane] = self.fold.add(panes[pane], tup)
        else:
            self._begin(key, pane, self.fold.add(self.fold.start(), tup))
        return None

    def pane_now(self) -> int:
        """Returns the pane of a partial result that comes now, in a window by the clock."""
        return self.grid.pane_of(max(round(self.now() * 1e6), self._emitted))

    def merge(self, key: Any, pane: Any, partial: Sequence[Any]) -> None:
        pane, panes = pane if self.timed else self.pane_now(), self.state.get(key)
        if panes is not None and pane in panes:
            panes[pane] = self.fold.merge(panes[pane], partial)
        else:
            self._begin(key, pane, self.fold.adopted(partial))

    def _begin(self, key: Any, pane: int, acc: Any) -> None:
        if ends := self.grid.ends(pane):
            check_range(self.grid.start_of(ends[0]), ends[-1])
            panes = self.state.setdefault(key, {})
            # An earlier pane has a window that ends no later, so the timer is right as it is.
            if not panes or (pane < next(iter(panes)) and ends[0] < self._next_end(key)):
                self.wake(key, ends[0])
            self._indexes.add(key, panes, pane, acc)

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        if (end := self._close(key, utc_micros(at))) is not None:
            self.wake(key, end)

    def finish(self) -> None:
        """Closes the windows that are left, in order of time."""
        self.run_down(((self._next_end(key), key) for key in self.state), self._close)

    def _next_end(self, key: Any) -> int:
        at: Any = self.get_timer(key)
        return utc_micros(at)

    def _close(self, key: Any, end: int) -> int | None:
        """Emits a key's window. Returns the end of its next one, if it has one."""
        grid = self.grid
        panes: dict[int, Any] = self.state[key]
        start, self._emitted = grid.start_of(end), end
        if grid.size == grid.every and len(panes) <= 2 and key not in self._indexes.kept:
            self.emit_window(key, panes.pop(start), start, end, end - 1)  # the usual case
            if panes:
                return grid.ends(min(panes))[0]
        else:
            index = self._indexes.of(key, panes)
            try:
                acc = index.merged(start, end)
            except RECORD_ERRORS as error:
                self.reject_window(key, [self.as_datetime(start), self.as_datetime(end)], error)
            else:
                self.emit_window(key, acc, start, end, end - 1)
            index.drop_before(grid.next_start(end))  # no later window covers those panes
            if panes:
                return grid.end_after(index.starts[0], end)
        del self.state[key]
        self._indexes.forget(key)
        return None
