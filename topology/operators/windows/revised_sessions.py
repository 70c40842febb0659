"""Session windows whose results can change, or that take late tuples."""

import copy
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import timedelta
from operator import itemgetter
from typing import Any

from rainband.topology.core.times import END_OF_TIME, check_range
from rainband.topology.core.tuples import Tuple

from ..folds import Converter, Fold, key_values
from .lone_sessions import LoneSessions
from .revising import EARLY, Revising

START, END, ACC, SENT, IS_NEW = range(5)
_start, _end = itemgetter(START), itemgetter(END)


class RevisedSessions(Revising):
    """Computes sessions. The state maps a key to [its sessions in order, when the first is due].

    A session is [start, end, accumulators, the starts of the emitted rows that it replaces, whether
    it has changed since it was emitted]. A late tuple may reach back a whole gap, so a session is
    kept for that long beyond the lateness. A result that cannot be replaced waits until then.

    A key has a timer. If each result is emitted once and is small, `lone` has a schedule instead.
    """

    def __init__(
        self,
        fields: Sequence[str],
        keys: Sequence[str],
        fold: Fold,
        timed: bool,
        gap: int,
        lateness: int | None,
        every: int | None,
    ) -> None:
        super().__init__(fields, keys, fold, timed, ("session", gap), lateness, every, deletes=True)
        self.gap = gap
        self.tolerates = 0 if lateness is None else gap + lateness
        self._waits = 0 if self.is_table else self.tolerates
        self.watermark_delay = timedelta(microseconds=self._waits)

    def open(self) -> None:
        super().open()
        self.lone: LoneSessions | None = None
        if self.timed and not self.is_table and self.fold.merges_quickly:
            self.lone = LoneSessions(self, self._waits, self._close)

    def on_watermark(self, time: float) -> None:
        super().on_watermark(time)
        if self.lone and self.watermark != END_OF_TIME:
            self.lone.close_due(self.watermark)

    def awaits_watermark(self) -> bool:
        return self.lone is not None and bool(self.state)

    def _wake(self, key: Any, micros: int) -> None:
        self.lone.wake(key, micros) if self.lone else self.wake(key, micros)

    def convert(self, kept: Any, converter: Converter) -> Any:
        return [[[*one[:ACC], converter(one[ACC]), *one[SENT:]] for one in kept[0]], kept[1]]

    def process(self, tup: Tuple) -> None:
        start = self.time_of(tup)
        end, horizon = start + self.gap, self.horizon(tup, start)
        if end <= horizon or (self.lateness is None and start < horizon):
            return self.turn_away(tup)
        return self._extend(self.key_of(tup), start, end, self.fold.add, tup)

    def merged_panes(self) -> tuple[int, int, bool] | None:
        """The tuples of a pane as wide as the gap are all in one session."""
        return (self.gap, 0, True) if self.timed else None

    def merge(self, key: Any, pane: Any, partial: Sequence[Any]) -> None:
        self._extend(key, pane[0], pane[1] + self.gap, self.fold.merge, partial)

    def _extend(self, key: Any, start: int, end: int, add: Any, added: Any) -> None:
        """Joins the sessions that overlap a span, and adds a tuple or a partial result to them."""
        check_range(start, end + self.tolerates)
        kept = self.state.get(key) or [[], END_OF_TIME]
        sessions = kept[0]
        low, high = bisect_right(sessions, start, key=_end), bisect_left(sessions, end, key=_start)
        met = sessions[low:high]
        acc = add(self.merged([one[ACC] for one in met]), added)
        if met:
            start, end = min(start, met[0][START]), max(end, met[-1][END])
        sessions[low:high] = [[start, end, acc, [sent for one in met for sent in one[SENT]], True]]
        self.state[key] = kept
        if end + self._waits < kept[1]:
            kept[1] = end + self._waits
            self._wake(key, kept[1])
        self.arm_early(key)

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        if name == EARLY:
            self._publish(key, self.state[key][0])
        else:
            self._close(key, self.reached(at))

    def finish(self) -> None:
        for key in self.state:
            self._close(key, END_OF_TIME)

    def rows_of(self, kept: Any) -> list[tuple[int, int, Any]]:
        return [(one[START], one[END], copy.deepcopy(one[ACC])) for one in kept[0]]

    def _close(self, key: Any, until: int) -> None:
        kept = self.state[key]
        sessions = kept[0]
        closed = bisect_right(sessions, until - self._waits, key=_end)
        self._publish(key, sessions[:closed])
        due = [one[END] + self._waits for one in sessions[closed : closed + 1]]
        del sessions[: bisect_right(sessions, until - self.tolerates, key=_end)]
        if sessions:
            kept[1] = min([*due, sessions[0][END] + self.tolerates])
            self._wake(key, kept[1])
        else:
            del self.state[key]
            self.cancel_timer(key, name=EARLY)

    def _publish(self, key: Any, sessions: list[Any]) -> None:
        for one in sessions:
            if one[IS_NEW]:
                head, blanks = key_values(key, len(self.keys)), [None] * len(self.fold.outputs)
                for start in sorted(set(one[SENT]) - {one[START]}):
                    time = self.as_datetime(one[END] - 1) if self.timed else None
                    self.emit_delete([*head, self.as_datetime(start), None, *blanks], time=time)
                self.emit_window(key, one[ACC], one[START], one[END], one[END] - 1)
                one[SENT:] = [one[START]], False
