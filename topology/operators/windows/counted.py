"""Windows that hold a fixed number of tuples."""

import math
from collections.abc import Sequence
from typing import Any

from rainband.topology.core.errors import RECORD_ERRORS, cannot_resume
from rainband.topology.core.tuples import Tuple

from ..base import Grouped
from ..folds import Converter, Fold
from .kinds import Counted
from .panes import FEW, PaneIndexes

Part = tuple[int, int, Any]  # the least and the greatest time of some tuples, and their accumulator


class CountedWindows(Grouped):
    """Computes counted windows.

    Its state maps a key to (how many tuples until the next window starts, the open windows). Each
    window is (its count, *a `Part`), and every tuple is added to each.

    If many windows overlap and the aggregates can merge, a tuple is added to one pane instead. The
    state then has two more items: the key's next position, and {a pane's position: a `Part`}.
    Windows start at the multiples of `every`, from 0. Only a resumed key has both kinds at once.
    """

    def __init__(
        self, fields: Sequence[str], keys: Sequence[str], fold: Fold, timed: bool, window: Counted
    ) -> None:
        self.size, self.every = window.size, window.every or window.size
        self._pane = math.gcd(self.size, self.every)
        self._uses_panes = self.size > FEW * self.every and not fold.unmergeable
        super().__init__(fields, keys, fold, timed, ("counted", self.size, self.every))
        self.unbounded_state = "the unfinished windows of each key" if keys else None

    def open(self) -> None:
        super().open()
        if not self._uses_panes and any(len(kept) > 2 for kept in self.state.values()):
            change = f"{self.fold.unmergeable[0]}= has no merge(), which its open windows need"
            raise cannot_resume(self.task.component, change)
        self._indexes = PaneIndexes(self._pane, self._merged_parts, self.make_cache())

    def convert(self, kept: Any, converter: Converter) -> Any:
        wait, windows, *paned = kept
        if paned:
            paned[1] = {at: (*part[:2], converter(part[2])) for at, part in paned[1].items()}
        return wait, [(*window[:3], converter(window[3])) for window in windows], *paned

    def process(self, tup: Tuple) -> None:
        key, micros = self.key_of(tup), self.time_of(tup)
        wait, windows, *paned = self.state.get(key, (0, []))
        if not wait and not self._uses_panes:
            wait, windows = self.every, [*windows, (0, micros, micros, self.fold.start())]
        windows = [(count + 1, *self._added(part, micros, tup)) for count, *part in windows]
        position, panes = paned or (-wait, {})
        if self._uses_panes and position >= 0:
            self._add_to_pane(key, panes, position - position % self._pane, micros, tup)
        if windows and windows[0][0] == self.size:
            self._emit(key, *windows.pop(0)[1:])
        if self._uses_panes:
            self.state[key] = 0, windows, position + 1, panes
            if (start := position + 1 - self.size) >= 0 and start % self.every == 0:
                self._emit_panes(key, panes, start)
        elif windows or wait > 1:
            self.state[key] = wait - 1, windows
        else:
            self.state.pop(key, None)

    def on_watermark(self, time: float) -> None:
        if time != float("inf"):
            super().on_watermark(time)

    def finish(self) -> None:
        for key, (_, windows, *paned) in self.state.items():
            for window in windows:
                self._emit(key, *window[1:])
            if paned and paned[1]:
                position, panes = paned
                for start in range(min(panes), position, self.every):
                    self._emit_panes(key, panes, start)
        self.state.clear()

    def _added(self, part: Sequence[Any], micros: int, tup: Tuple) -> Part:
        return min(part[0], micros), max(part[1], micros), self.fold.add(part[2], tup)

    def _add_to_pane(
        self, key: Any, panes: dict[int, Part], pane: int, micros: int, tup: Tuple
    ) -> None:
        if pane in panes:
            panes[pane] = self._added(panes[pane], micros, tup)
        else:
            part = micros, micros, self.fold.add(self.fold.start(), tup)
            self._indexes.add(key, panes, pane, part)

    def _merged_parts(self, parts: Sequence[Part]) -> Part:
        least, greatest, accs = zip(*parts, strict=True)
        return min(least), max(greatest), self.merged(accs)

    def _emit_panes(self, key: Any, panes: dict[int, Part], start: int) -> None:
        index = self._indexes.of(key, panes)
        try:
            part = index.merged(start, start + self.size)
        except RECORD_ERRORS as error:
            self.reject_window(key, (), error)
        else:
            self._emit(key, *part)
        index.drop_before(start + self.every)

    def _emit(self, key: Any, least: int, greatest: int, acc: Any) -> None:
        # The window's tuples may be old, and its result must not be late for the next step.
        self.emit_window(key, acc, least, greatest + 1, max(greatest, self.watermark))
