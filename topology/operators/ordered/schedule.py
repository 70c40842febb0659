"""A queue in order of time, which does its sorting in bulk."""

import heapq
from bisect import bisect_left
from itertools import chain
from operator import itemgetter
from typing import Any

from rainband.topology.core.tuples import Tuple

Item = tuple[int, int, Any, Any]  # a time, a serial number, a key, and what the key keeps
_time = itemgetter(0)


class Schedule:
    """Holds items until a time has passed. It is not saved, but made again from the state.

    The items that came between two calls of `due` are sorted once, into a run. A heap of single
    items would cost several times as much, and so would a timer for each.
    """

    def __init__(self) -> None:
        self._fresh: list[Item] = []
        self._runs: list[tuple[int, int, list[Item]]] = []  # a heap, by their first items
        self._count = 0

    def __bool__(self) -> bool:
        return bool(self._fresh or self._runs)

    def add(self, time: int, key: Any, kept: Any = None) -> Any:
        """Adds an item, and returns its serial number."""
        self._count += 1
        number: Any = self._count
        self._fresh.append((time, number, key, kept))
        return number

    def hold(self, key: Any, kept: list[Any], tup: Tuple) -> None:
        """Adds an item for a tuple, and keeps the tuple under its number in `kept[0]`."""
        held = kept[0]
        held[self.add(tup._micros, key, kept)] = tup

    def due(self, before: int) -> list[Item]:
        """Removes the items with an earlier time, and returns them by time and then by number."""
        if self._fresh:
            self._fresh.sort(key=_time)
            self._push(self._fresh)
            self._fresh = []
        parts = []
        while self._runs and self._runs[0][0] < before:
            run = heapq.heappop(self._runs)[2]
            count = bisect_left(run, before, key=_time)
            parts.append(run[:count])
            del run[:count]
            if run:
                self._push(run)
        if len(parts) == 1:
            return parts[0]
        parts.sort(key=_first_number)
        return sorted(chain.from_iterable(parts), key=_time)

    def _push(self, run: list[Item]) -> None:
        heapq.heappush(self._runs, (run[0][0], run[0][1], run))


def _first_number(run: list[Item]) -> int:
    return run[0][1]
