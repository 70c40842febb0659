"""Windows that hold a fixed number of tuples."""

from collections.abc import Sequence
from typing import Any

from rainband.topology.core.tuples import Tuple

from ..base import Grouped
from ..folds import Fold
from .kinds import Counted


class CountedWindows(Grouped):
    """Computes counted windows.

    Its state maps a key to (how many tuples until the next window starts, the open windows). Each
    window is (its count, its least time, its greatest time, its accumulators).
    """

    def __init__(
        self, fields: Sequence[str], keys: Sequence[str], fold: Fold, timed: bool, window: Counted
    ) -> None:
        self.size, self.every = window.size, window.every or window.size
        super().__init__(fields, keys, fold, timed, ("counted", self.size, self.every))

    def process(self, tup: Tuple) -> None:
        key, micros = self.key_of(tup), self.time_of(tup)
        wait, windows = self.state.get(key, (0, []))
        if not wait:
            wait, windows = self.every, [*windows, (0, micros, micros, self.fold.start())]
        windows = [
            (count + 1, min(least, micros), max(greatest, micros), self.fold.add(acc, tup))
            for count, least, greatest, acc in windows
        ]
        if windows and windows[0][0] == self.size:
            self._emit(key, *windows.pop(0)[1:])
        if windows or wait > 1:
            self.state[key] = wait - 1, windows
        else:
            self.state.pop(key, None)

    def on_watermark(self, time: float) -> None:
        if time != float("inf"):
            super().on_watermark(time)

    def finish(self) -> None:
        for key, (_, windows) in self.state.items():
            for window in windows:
                self._emit(key, *window[1:])
        self.state.clear()

    def _emit(self, key: Any, least: int, greatest: int, acc: Any) -> None:
        # The window's tuples may be old, and its result must not be late for the next step.
        self.emit_window(key, [acc], least, greatest + 1, max(greatest, self.watermark))
