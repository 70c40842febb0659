"""The first half of an aggregate, which runs in the task before the shuffle."""

from collections.abc import Callable
from typing import Any

from rainband.topology.components.base import Bolt
from rainband.topology.core.errors import blame
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.times import END_OF_TIME, NO_TIME, watermark_micros
from rainband.topology.core.tuples import Tuple

from ..adders import Combining
from ..base import LATE, untimed
from ..folds import Accumulators, key_values
from ..totals import Totals
from ..windows.grid import GridWindows
from .counting import Counting, Tallies
from .merging import partial_fields

MAX_PARTIALS = 100_000

Splittable = Totals | GridWindows


class Partials(Bolt):
    """Aggregates the tuples that one task sees, and emits rows of the key, pane and accumulators.

    It keeps nothing past a barrier, so it has no state to save. `name` is the whole aggregate's.
    """

    def __init__(self, name: str, whole: Splittable) -> None:
        assert isinstance(whole.fold, Accumulators)
        self.name, self.keys, self._fold, self._key_of = name, whole.keys, whole.fold, whole.key_of
        self._grid = whole.grid if isinstance(whole, GridWindows) else None
        self.keeps_values = not self._fold.numeric
        self.fields = partial_fields(whole)
        self.outputs = {DEFAULT: self.fields, LATE: whole.fields}

    def open(self) -> None:
        self._tallies = Tallies()
        self._kept: dict[Any, Any] = {}  # laid out as the whole aggregate's state is
        self._size = 0
        self._feed = self._fold.feed(self._kept, self.keys, self._grid, self._begin)

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        single = Combining(self.name, self._feed, self.keeps_values)
        if not self._grid and self._fold.counts_rows and len(self.keys) == 1:
            return Counting(single, self._tallies, MAX_PARTIALS, self.flush).take
        return single.take

    def on_watermark(self, time: float) -> None:
        """Sends the panes of the windows that close, before the next step hears the watermark."""
        if self._grid and (closed := self._grid.closed(watermark_micros(time))) > self._feed.closed:
            self._feed.closed = closed
            self._send_panes(closed)

    def on_tick(self) -> None:
        self.flush()

    def flush(self) -> None:
        if self._grid:
            self._send_panes(END_OF_TIME)
        for key, acc in self._kept.items():
            self._emit((*key_values(key, len(self.keys)), 0, *acc))
        for key, count in self._tallies.drain():
            self._emit((key, 0, count))
        self._kept.clear()
        self._size = 0

    def _begin(self, tup: Tuple) -> None:
        key, micros = self._key_of(tup), tup._micros
        if not self._grid:
            self._kept[key] = self._fold.add(self._kept.get(key) or self._fold.start(), tup)
        elif micros == NO_TIME:
            raise untimed(tup)
        elif micros < self._feed.closed or (tup._lateness and self._grid.misses(tup)):
            return self.emit(tup, stream=LATE)
        else:
            panes, pane = self._kept.setdefault(key, {}), self._grid.pane_of(micros)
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
            self.emit(values)
        except Exception as error:
            blame(error, self.name, dict(zip(self.keys, values, strict=False)))
            raise
