"""Tumbling, sliding and calendar windows whose results can change, or that take late tuples."""

import copy
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any

from rainband.topology.components.containers.schedule import Schedule
from rainband.topology.core.errors import RECORD_ERRORS
from rainband.topology.core.times import END_OF_TIME, NO_TIME, check_range
from rainband.topology.core.tuples import Tuple

from ..base import utc_micros
from ..folds import Converter, Fold
from .gridded import Gridded
from .grids import Grid
from .panes import PaneIndexes
from .revising import EARLY, Revising

PANES, STRAGGLERS, TOUCHED, CLOSES, FREES = range(5)
REVISED = "revised"
_QUERY = object()  # stands for the key in a query


class RevisedWindows(Gridded, Revising):
    """Its state maps a key to a list of:

    - PANES: {a pane's start: its accumulators}.
    - STRAGGLERS: {(a pane's start, the first end that they count for): accumulators}, of the
      tuples that came too late for some of their pane's windows.
    - TOUCHED: the set of such pairs that have changed, and whose windows are to be emitted again.
    - CLOSES, FREES: when the key's next window ends, and when its first pane can be dropped.

    A key has a timer for the earlier of those. If each result is emitted once, a schedule does that
    job, at a third of the cost.
    """

    def __init__(
        self,
        fields: Sequence[str],
        keys: Sequence[str],
        fold: Fold,
        timed: bool,
        grid: Grid,
        lateness: int | None,
        every: int | None,
    ) -> None:
        super().__init__(fields, keys, fold, timed, grid.layout, lateness, every, deletes=False)
        self.grid = grid
        self.tolerates = 0 if lateness is None else grid.size + lateness

    def open(self) -> None:
        super().open()
        self._indexes = PaneIndexes(self.grid.pane, self.merged, self.make_cache())
        self._quick = self.make_cache()  # by key, the panes that a tuple need only be added to
        self._feed = self.fast_path(self.grid, self._quick)
        self._past = NO_TIME  # the windows that end by this have closed
        self._due: Schedule | None = None
        self.on_watermark(self.current_watermark())
        if self.timed and not self.is_table:
            self._due = self.make_schedule()
            for key, kept in self.state.items():
                self._due.add(min(kept[CLOSES:]), key)

    def may_keep_recent(self) -> bool:
        return not self.is_table

    def convert(self, kept: Any, converter: Converter) -> Any:
        stores = [{at: converter(acc) for at, acc in store.items()} for store in kept[:TOUCHED]]
        return stores + kept[TOUCHED:]

    def merged_panes(self) -> tuple[int, int, bool] | None:
        return None if self.is_table or not self.timed else self.grid.panes()

    def merge(self, key: Any, pane: Any, partial: Sequence[Any]) -> None:
        kept = self.state.get(key) or [{}, {}, set(), END_OF_TIME, END_OF_TIME]
        if (acc := kept[PANES].get(pane)) is not None:
            acc[:] = self.fold.merge(acc, partial)  # in place, since `_quick` may have it
        elif ends := self.grid.ends(pane):
            check_range(self.grid.start_of(ends[0]), ends[-1])
            self.state[key] = kept
            self._begin(key, kept, ends[bisect_right(ends, self._past) :], ends[-1])
            self._indexes.add(key, kept[PANES], pane, self.fold.adopted(partial))

    def make_row_handler(self) -> Callable[[Tuple], object]:
        return self._feed.process if self._feed else self.process

    def on_watermark(self, time: float) -> None:
        super().on_watermark(time)
        if self.timed:
            self._past = self.watermark
        if self._feed:
            self._feed.closed = self.grid.closed(self.watermark)
        if self._due and (self.watermark != END_OF_TIME or self.has_recent()):
            self._run_due(self._due)
        self.close_recent()

    def awaits_watermark(self) -> bool:
        return bool(self._due) or self.has_recent()

    def _run_due(self, due: Schedule) -> None:
        while (first := due.first()) is not None and first <= self.watermark:
            for at, _, key in due.due(first + 1):
                kept = self.state.get(key)
                if kept is not None and (kept[CLOSES] <= at or kept[FREES] <= at):
                    self._quick.pop(key, None)
                    if (later := self._advance(key, at)) is not None:
                        due.add(later, key)

    def process(self, tup: Tuple) -> None:
        time = self.time_of(tup) if self.timed else max(self.time_of(tup), self._past)
        pane = self.grid.pane_of(time)
        if not (ends := self.grid.ends(pane)):
            return None
        first = bisect_right(ends, self.horizon(tup, time))
        if first == len(ends) or (self.lateness is None and (first or self.is_late(tup))):
            return self.turn_away(tup)
        check_range(self.grid.start_of(ends[0]), ends[-1] + self.kept_for)
        key, place = self.key_of(tup), (pane, ends[first])
        kept = self.state.get(key) or [{}, {}, set(), END_OF_TIME, END_OF_TIME]
        store, name = (kept[STRAGGLERS], place) if first else (kept[PANES], pane)
        acc = self.fold.add(store.get(name) or self.fold.start(), tup)
        if name not in store:
            self.state[key] = kept
            self._begin(key, kept, ends[max(first, bisect_right(ends, self._past)) :], ends[-1])
            if first:
                store[name] = acc
            else:
                self._indexes.add(key, store, pane, acc)
        if ends[first] <= self._past:
            self._forget_blocks(key)
            kept[TOUCHED].add(place)
            self.wake(key, ends[first], REVISED)
        elif not first:
            self._quick.setdefault(key, {})[pane] = acc
        if self.every and ends[-1] > self._past:
            kept[TOUCHED].add(place)
            self.arm_early(key)
        return None

    def _begin(self, key: Any, kept: list[Any], open_ends: Sequence[int], last: int) -> None:
        due = min(kept[CLOSES:])
        kept[CLOSES] = min([kept[CLOSES], *open_ends[:1]])
        kept[FREES] = min(kept[FREES], last + self.kept_for)
        if (first := min(kept[CLOSES:])) < due:
            self.wake(key, first) if self._due is None else self._due.add(first, key)

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        self._quick.pop(key, None)
        if name in (EARLY, REVISED):
            self._revise(key, early=name == EARLY)
        elif (due := self._advance(key, utc_micros(at))) is not None:
            self.wake(key, due)

    def finish(self) -> None:
        """Closes the windows that are left, in order of time."""
        self.run_down(
            ((min(kept[CLOSES:]), key) for key, kept in self.state.items()), self._advance
        )

    def rows_of(self, kept: Any) -> list[tuple[int, int, Any]]:
        places = [(pane, NO_TIME) for pane in kept[PANES]] + list(kept[STRAGGLERS])
        ends = [end for end in self._ends(places) if end + self.kept_for > self._past]
        found = [(self.grid.start_of(end), end, self._value(_QUERY, kept, end)) for end in ends]
        self._indexes.forget(_QUERY)
        return copy.deepcopy(found)

    def _revise(self, key: Any, *, early: bool) -> None:
        """Emits the touched windows that have closed, and with `early` the open ones too."""
        kept = self.state[key]
        for end in self._ends(kept[TOUCHED]):
            if (early or end < kept[CLOSES]) and end + self.kept_for > self._past:
                self._emit(key, kept, end)
        if early:
            self._forget_blocks(key)
        ahead = kept[CLOSES] if self.every and not early else END_OF_TIME
        lasting = [place for place in kept[TOUCHED] if self.grid.ends(place[0])[-1] >= ahead]
        kept[TOUCHED] = {(pane, max(ahead, first)) for pane, first in lasting}

    def _forget_blocks(self, key: Any) -> None:
        """Drops the merged blocks of a key's panes, since one that is in them has or may change."""
        if self.grid.size > self.grid.every:
            self._indexes.forget(key)

    def _ends(self, places: Any) -> list[int]:
        return sorted(
            {end for pane, first in places for end in self.grid.ends(pane) if end >= first}
        )

    def _advance(self, key: Any, at: int) -> int | None:
        """Closes a window or drops panes, as is due. Returns when more is, if anything is left."""
        kept, grid = self.state[key], self.grid
        if not self.timed:
            self._past = at
        if self._due is not None and not kept[STRAGGLERS] and len(kept[PANES]) == 1:
            return self._close_pane(key, kept, at)
        if kept[CLOSES] <= at:
            end = kept[CLOSES]
            self._emit(key, kept, end)
            starts, following = self._indexes.of(key, kept[PANES]).starts, grid.next_start(end)
            later = starts[bisect_left(starts, following) :][:1]
            places = [(pane, NO_TIME) for pane in later] + list(kept[STRAGGLERS])
            ends = [max(grid.end_after(p, end), first) for p, first in places if p >= following]
            kept[CLOSES] = min(ends, default=END_OF_TIME)
        if kept[FREES] <= at:
            first = grid.next_start(at - self.kept_for)
            index = self._indexes.of(key, kept[PANES])
            index.drop_before(first)
            kept[STRAGGLERS] = {p: acc for p, acc in kept[STRAGGLERS].items() if p[0] >= first}
            kept[TOUCHED] = {place for place in kept[TOUCHED] if place[0] >= first}
            panes = [*index.starts[:1], *(pane for pane, _ in kept[STRAGGLERS])]
            if not panes:
                del self.state[key]
                self._indexes.forget(key)
                self.cancel_timer(key, name=EARLY)
                return None
            kept[FREES] = grid.ends(min(panes))[-1] + self.kept_for
        return int(min(kept[CLOSES:]))

    def _close_pane(self, key: Any, kept: list[Any], end: int) -> int | None:
        """Does as `_advance` for a key that has one pane, as most short-lived keys have."""
        ((pane, acc),), grid = kept[PANES].items(), self.grid
        self.emit_window(key, acc, grid.start_of(end), end, end - 1)
        if grid.next_start(end) <= pane:
            kept[CLOSES] = following = end + grid.every
            return following
        del self.state[key]
        self._indexes.forget(key)
        return None

    def _emit(self, key: Any, kept: list[Any], end: int) -> None:
        start = self.grid.start_of(end)
        try:
            acc = self._value(key, kept, end)
        except RECORD_ERRORS as error:
            self.reject_window(key, [self.as_datetime(start), self.as_datetime(end)], error)
        else:
            self.emit_window(key, acc, start, end, end - 1)

    def _value(self, key: Any, kept: list[Any], end: int) -> Any:
        start, index = self.grid.start_of(end), self._indexes.of(key, kept[PANES])
        late = kept[STRAGGLERS].items()
        parts = [acc for (pane, first), acc in late if start <= pane < end and first <= end]
        if bisect_left(index.starts, start) < bisect_left(index.starts, end):
            parts.insert(0, index.merged(start, end))
        return self.merged(parts)
