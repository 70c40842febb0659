"""Keeps a window's partial results by pane until the next checkpoint, and not in the state.

A key in the state costs a timer, and calls of Python to begin it and to close it. When a backlog
is read, most windows open and close between two checkpoints, and so need none of that.
"""

import heapq
from typing import Any

from rainband.topology.components.batch import Block
from rainband.topology.core import times
from rainband.topology.core.errors import RECORD_ERRORS

from ..adders import Merger
from ..keys import KeyReader
from ..results import Results

MAX_KEYS = 100_000  # in all the panes, since a checkpoint waits for them to be moved
NO_TIME = times.NO_TIME


class RecentPanes:
    """Holds rows for a bolt with a `grid`, each of whose windows is emitted once, in event time.

    The bolt must `claim` each key's share of a window that it emits from its state, `close` the
    windows that a watermark has passed, and `spill` before a checkpoint.
    """

    def __init__(self, bolt: Any, key: KeyReader) -> None:
        self._bolt, self._grid, self._key, self._place = bolt, bolt.grid, key, len(bolt.keys)
        self._merger: Merger = bolt.fold.merger(self._place + 1)
        self._results = Results(bolt, has_window=True)
        self._panes: dict[int, dict[Any, Any]] = {}  # by its start, each key's accumulators
        self._starts: list[int] = []  # of the same panes, as a heap
        self._size = 0
        self._end = NO_TIME  # of the last window that has begun to close
        self._closing: dict[Any, Any] = {}  # that window's keys that are yet to be emitted

    def take(self, block: Block, start: int) -> int:
        """Merges partial results, as a block's handler."""
        columns, merger = block.columns, self._merger
        panes, last, accs = columns[self._place], None, {}
        for row in range(start, len(block)):
            try:
                pane = panes.value(row)
                if pane != last:
                    last, accs = pane, self._pane(pane)
                key = self._key.read_at(columns, row)
                acc = accs.get(key)
                if acc is None:
                    accs[key] = merger.merge_row(None, columns, row)
                    self._size += 1
                else:
                    merger.merge_row(acc, columns, row)
            except RECORD_ERRORS:
                return row
        if self._size > MAX_KEYS:
            self.spill()
        return len(block)

    def _pane(self, start: int) -> dict[Any, Any]:
        if start not in self._panes:
            ends = self._grid.ends(start)
            if not ends or ends[0] <= self._bolt.watermark:
                raise ValueError("the state has its own rules for such a pane")
            times.check_range(self._grid.start_of(ends[0]), ends[-1])
            self._panes[start] = {}
            heapq.heappush(self._starts, start)
        return self._panes[start]

    def is_empty(self) -> bool:
        return not self._panes and not self._closing

    def claim(self, key: Any, end: int) -> list[Any] | None:
        """Emits the windows before this one. Returns the key's accumulators in it, to emit."""
        if end > self._end:
            self.close(end - 1)
            if self._starts and self._next_end() == end:
                self._begin_closing(end)
        found: list[Any] | None = self._closing.pop(key, None) if end == self._end else None
        return found

    def close(self, until: int) -> None:
        """Emits each window that ends by a time."""
        self._emit_closing()
        while self._starts and (end := self._next_end()) <= until:
            self._begin_closing(end)
            self._emit_closing()
        self._results.send()

    def _next_end(self) -> int:
        end: int = self._grid.end_after(self._starts[0], self._end)
        return end

    def _begin_closing(self, end: int) -> None:
        grid, panes = self._grid, self._panes
        parts = [panes[at] for at in range(grid.start_of(end), end, grid.pane) if at in panes]
        is_alone = len(parts) == 1 and grid.size <= grid.every
        self._end, self._closing = end, parts[0] if is_alone else self._merged(parts)
        while self._starts and self._starts[0] < grid.next_start(end):
            self._size -= len(panes.pop(heapq.heappop(self._starts)))

    def _merged(self, parts: list[dict[Any, Any]]) -> dict[Any, Any]:
        """Returns each key's accumulators in some panes, which stay unchanged."""
        found: dict[Any, Any] = {}
        copies: dict[Any, Any] = {}
        for part in parts:
            for key, acc in part.items():
                first = found.setdefault(key, acc)
                if first is not acc:
                    own = copies.get(key)
                    if own is None:
                        own = found[key] = copies[key] = self._merger.merge_other(None, first)
                    self._merger.merge_other(own, acc)
        return found

    def _emit_closing(self) -> None:
        if self._closing:
            closing, self._closing = self._closing, {}
            self._results.add_window(closing, self._grid.start_of(self._end), self._end)

    def spill(self) -> None:
        """Moves all the panes into the bolt's state."""
        for start in sorted(self._starts):
            for key, acc in self._panes.pop(start).items():
                self._bolt.merge(key, start, acc)
        self._starts, self._size = [], 0
