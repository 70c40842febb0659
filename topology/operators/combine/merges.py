"""The compiled paths of an aggregate's second half, which run for each partial result."""

from collections.abc import Callable
from typing import Any

from rainband.topology.core import raw, times
from rainband.topology.core.tuples import Tuple

from ..adders import Merger
from ..keys import KeyReader
from ..windows.lone_sessions import LoneSessions

Handler = Callable[[Tuple], object]

START, END, ACC, IS_NEW = 0, 1, 2, 4  # the places in a session of `RevisedSessions`
LATEST = times.MAX_SECONDS * 1_000_000


class Merges:
    """Gives `others` the tuples that are no partial results, and `slowly` those that are unusual.

    `key` reads a partial result's key, and its pane comes after that.
    """

    def __init__(self, bolt: Any, key: KeyReader, slowly: Handler, others: Handler) -> None:
        self._bolt, self._state, self._key = bolt, bolt.state, key
        self._slowly, self._others, self._pane = slowly, others, len(bolt.keys)
        self._is_quick: bool = bolt.fold.merges_quickly
        if self._is_quick:
            self._merger: Merger = bolt.fold.merger(self._pane + 1)

    def process(self, tup: Tuple) -> None:
        if tup._input is not None:
            self._others(tup)
        elif not self._is_quick or not self._merge(self._key.read(tup), tup):
            self._slowly(tup)

    def _merge(self, key: Any, tup: Tuple) -> bool:
        return False


class TotalMerges(Merges):
    """Notes each key in the bolt's `changed`, unless that is None."""

    def __init__(self, bolt: Any, key: KeyReader, slowly: Handler, others: Handler) -> None:
        Merges.__init__(self, bolt, key, slowly, others)
        self._changed: dict[Any, None] | None = bolt.changed

    def _merge(self, key: Any, tup: Tuple) -> bool:
        acc = self._state.get(key)
        merged = self._merger.merge(acc, tup)
        if acc is None:
            self._state[key] = merged
        if self._changed is not None:
            self._changed[key] = None
        return True


class PaneMerges(Merges):
    """Merges into a pane that a key of `GridWindows` has already."""

    def _merge(self, key: Any, tup: Tuple) -> bool:
        panes = self._state.get(key)
        if panes is None:
            return False
        acc = panes.get(
            raw.get_slot(tup, self._pane) if self._bolt.timed else self._bolt.pane_now()
        )
        if acc is not None:
            self._merger.merge(acc, tup)
        return acc is not None


class SessionMerges(Merges):
    """Begins a key's first session, or merges into its last if the result reaches no other."""

    def __init__(self, bolt: Any, key: KeyReader, slowly: Handler, others: Handler) -> None:
        Merges.__init__(self, bolt, key, slowly, others)
        self._lone: LoneSessions | None = bolt.lone
        self._gap: int = bolt.gap
        self._latest: int = LATEST - bolt.tolerates

    def _merge(self, key: Any, tup: Tuple) -> bool:
        kept, span = self._state.get(key), raw.get_slot(tup, self._pane)
        start, end = span[0], span[1]
        end += self._gap
        if start < 0 or end > self._latest or (kept is None and self._lone is None):
            return False
        if kept is None:
            assert self._lone is not None
            self._lone.begin(key, start, end, self._merger.merge(None, tup))
            return True
        sessions = kept[0]
        last = sessions[len(sessions) - 1]
        began, ended = last[START], last[END]
        if start >= ended or end <= began or (start < began and len(sessions) > 1):
            return False
        if not last[IS_NEW]:  # it has been emitted, and so needs its timer set again
            return False
        self._merger.merge(last[ACC], tup)
        last[START], last[END] = min(start, began), max(end, ended)
        return True
