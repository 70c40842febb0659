"""The first half of an aggregate, which runs in the task before the shuffle."""

from collections.abc import Callable
from typing import Any

from rainband.topology.core.errors import blame
from rainband.topology.core.times import END_OF_TIME, NO_TIME
from rainband.topology.core.tuples import Tuple

from ..adders import pane_of
from ..base import untimed
from ..folds import Accumulators, key_values
from ..totals import Totals
from ..windows.grid import GridWindows
from .counting import Tallies

MAX_PARTIALS = 100_000

Splittable = Totals | GridWindows


class Partials:
    """It sends rows of the key, the pane and the accumulators, and keeps nothing past a barrier."""

    def __init__(self, name: str, whole: Splittable) -> None:
        assert isinstance(whole.fold, Accumulators)
        self.name, self.keys, self._fold, self._key_of = name, whole.keys, whole.fold, whole.key_of
        self._grid = whole.grid if isinstance(whole, GridWindows) else None
        self.only_counts = not self._grid and self._fold.counts_rows and len(self.keys) == 1
        self.keeps_values = not self._fold.numeric
        pane = "_" + max([*self.keys, *self._fold.outputs], key=len)  # unlike any of those
        self.fields = (*self.keys, pane, *self._fold.outputs)

    def open(self, send: Callable[[Any], None], send_late: Callable[[Tuple], None]) -> None:
        self._send, self._send_late = send, send_late
        self.tallies = Tallies()
        self._kept: dict[Any, Any] = {}  # laid out as the whole's state is
        self._size = 0
        width = self._grid.pane if self._grid else 0
        self.feed = self._fold.feed(self._kept, self.keys, width, self._begin)

    def advance(self, watermark: int) -> None:
        """Must come before the next step hears of the watermark."""
        if self._grid and (closed := self._grid.closed(watermark)) > self.feed.closed:
            self.feed.closed = closed
            self._send_panes(closed)

    def flush(self) -> None:
        if self._grid:
            self._send_panes(END_OF_TIME)
        for key, acc in self._kept.items():
            self._emit((*key_values(key, len(self.keys)), 0, *acc))
        for key, count in self.tallies.drain():
            self._emit((key, 0, count))
        self._kept.clear()
        self._size = 0

    def _begin(self, tup: Tuple) -> None:
        key, micros = self._key_of(tup), tup._micros
        if not self._grid:
            self._kept[key] = self._fold.add(self._kept.get(key) or self._fold.start(), tup)
        elif micros == NO_TIME:
            raise untimed(tup)
        elif tup._late or micros < self.feed.closed:
            return self._send_late(tup)
        else:
            panes, pane = self._kept.setdefault(key, {}), pane_of(micros, self._grid.pane)
            panes[pane] = self._fold.add(panes.get(pane) or self._fold.start(), tup)
        self._size += 1
        return self.flush() if self._size >= MAX_PARTIALS else None

    def _send_panes(self, before: int) -> None:
        for key, panes in list(self._kept.items()):
            head = key_values(key, len(self.keys))
            for pane in list(panes):
                if pane < before:
                    self._emit((*head, pane, *panes.pop(pane)))
                    self._size -= 1
            if not panes:
                del self._kept[key]

    def _emit(self, values: tuple[Any, ...]) -> None:
        try:
            self._send(values)
        except Exception as error:
            blame(error, self.name, dict(zip(self.keys, values, strict=False)))
            raise
