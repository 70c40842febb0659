"""What the windows on a grid share: the partial results that wait outside their state."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from rainband.topology.components.batch import Block

from ..base import Grouped
from ..keys import key_reader
from .grids import Grid
from .panes import FEW
from .recent import RecentPanes


class Gridded(Grouped):
    """A subclass calls `close_recent` when it has emitted its state's windows for a watermark."""

    grid: Grid
    recent: RecentPanes | None = None

    def may_keep_recent(self) -> bool:
        """Whether `merge` can take a pane of which some windows have been emitted."""
        raise NotImplementedError

    def as_datetime(self, micros: int) -> datetime:
        return self.grid.as_datetime(micros)

    def make_block_handler(self, input: str | int | None) -> Callable[[Block, int], int] | None:
        is_quick = self.fold.merges_quickly and self.grid.size <= FEW * self.grid.pane
        if input is None and self.timed and is_quick and self.may_keep_recent():
            self.recent = RecentPanes(self, key_reader(self.keys, self.keys))
            self.flush_by(self.recent.spill)
            return self.recent.take
        return None

    def has_recent(self) -> bool:
        return self.recent is not None and not self.recent.is_empty()

    def close_recent(self) -> None:
        if self.recent:
            self.recent.close(self.watermark)

    def emit_window(self, key: Any, acc: Any, start: int, end: int, time: int) -> None:
        if self.recent and (more := self.recent.claim(key, end)) is not None:
            acc = self.merged([acc, more])
        super().emit_window(key, acc, start, end, time)
