"""Session windows."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from rainband.topology.core.times import END_OF_TIME, check_range, span
from rainband.topology.core.tuples import Tuple

from ..base import Grouped
from ..folds import Converter, Fold
from .kinds import Session

_start, _end = itemgetter(0), itemgetter(1)


class Sessions(Grouped):
    """Computes session windows.

    Its state maps a key to its sessions in order, each [start, end, accumulators]. A key has one
    timer, due no later than its first session's end. The timer stays where it is when that session
    grows, and is set again when it runs.
    """

    def __init__(
        self, fields: Sequence[str], keys: Sequence[str], fold: Fold, timed: bool, window: Session
    ) -> None:
        self.gap = span("gap", window.gap)
        super().__init__(fields, keys, fold, timed, ("session", self.gap))

    def convert(self, kept: Any, converter: Converter) -> Any:
        return [[start, end, converter(acc)] for start, end, acc in kept]

    def process(self, tup: Tuple) -> None:
        start = self.time_of(tup)
        if self.timed and (tup._late or start < self.watermark):
            return self.turn_away(tup)
        key, end = self.key_of(tup), start + self.gap
        check_range(start, end)
        sessions = self.state.get(key, [])
        low, high = bisect_right(sessions, start, key=_end), bisect_left(sessions, end, key=_start)
        if low == high:
            sessions.insert(low, [start, end, self.fold.add(self.fold.start(), tup)])
            self.state[key] = sessions
            return self.wake(key, end) if low == 0 else None
        first, last = sessions[low], sessions[high - 1]
        acc = first[2]
        if last is not first:  # merge into a copy, since merge() or add() may raise
            acc = self.fold.merge(self.fold.merge(self.fold.start(), acc), last[2])
        acc = self.fold.add(acc, tup)
        sessions[low:high] = [[min(start, first[0]), max(end, last[1]), acc]]
        return None

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        self._close(key, self.reached(at))

    def finish(self) -> None:
        for key in self.state:
            self._close(key, END_OF_TIME)

    def _close(self, key: Any, until: int) -> None:
        sessions = self.state[key]
        over = bisect_right(sessions, until, key=_end)
        for start, end, acc in sessions[:over]:
            self.emit_window(key, acc, start, end, end - 1)
        del sessions[:over]
        if sessions:
            self.wake(key, sessions[0][1])
        else:
            del self.state[key]
