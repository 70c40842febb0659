"""The compiled path of sessions that are emitted once, for the usual key, which has just one."""

from collections.abc import Callable
from typing import Any

from rainband.topology.components.containers.schedule import Schedule
from rainband.topology.core import raw

from ..results import Results

START, END, ACC = 0, 1, 2  # the places in a session of `RevisedSessions`


class LoneSessions:
    """A session is due `waits` after its end. `close` takes any other key, and the watermark.

    The schedule has each key at the time when it is due, and at earlier times that are passed over.
    """

    def __init__(self, bolt: Any, waits: int, close: Callable[[Any, int], None]) -> None:
        self._state, self._waits, self._close = bolt.state, waits, close
        self._results = Results(bolt, has_window=True)
        self._due: Schedule = bolt.make_schedule()
        for key, kept in self._state.items():
            self._due.add(kept[1], key)

    def wake(self, key: Any, micros: int) -> None:
        self._due.add(micros, key)

    def begin(self, key: Any, start: int, end: int, acc: list[Any]) -> None:
        """Gives a key that has no state its first session."""
        sessions = raw.untracked([raw.untracked([start, end, acc, raw.untracked([]), True])])
        self._state[key] = raw.untracked([sessions, end + self._waits])
        self._due.add(end + self._waits, key)

    def close_due(self, watermark: int) -> None:
        while due := self._due.due(watermark + 1):
            for item in due:
                kept = self._state.get(item[2])
                if kept is not None and kept[1] == item[0]:
                    self._visit(item[2], kept, watermark)
        self._results.send()

    def _visit(self, key: Any, kept: list[Any], watermark: int) -> None:
        sessions = kept[0]
        first = sessions[0]
        end = first[END]
        if end + self._waits > watermark:  # it has grown since
            kept[1] = end + self._waits
            self._due.add(end + self._waits, key)
        elif len(sessions) == 1:
            del self._state[key]
            self._results.add_session(key, first[ACC], first[START], end)
        else:
            self._close(key, watermark)
