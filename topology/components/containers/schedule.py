"""A queue in order of time, which does its sorting in bulk."""

import heapq
from bisect import bisect_left
from itertools import chain
from operator import itemgetter
from typing import Any

from rainband.topology.core import times

Item = tuple[int, int, Any]
END_OF_TIME = times.END_OF_TIME
_time = itemgetter(0)


class Schedule:
    """Holds keys until a time has passed. `StatefulBolt.make_schedule` makes one.

    It is not saved, so fill it again from the state in `open`. It is several times cheaper than a
    timer for each item, since the items that came between two calls of `due` are sorted together.

    Args:
        overflow: where the engine keeps the items that do not fit in memory.
    """

    def __init__(self, overflow: Any = None) -> None:
        self._fresh: list[Item] = []
        self._runs: list[tuple[int, int, list[Item]]] = []  # a heap, by their first items
        self._count = self._size = 0
        self._overflow = overflow
        self._limit = 0 if overflow is None else overflow.limit

    def __bool__(self) -> bool:
        """Returns whether it has any item."""
        return self._size > 0 or bool(self._overflow)

    def add(self, time: int, key: Any) -> Any:
        """Adds an item, and returns its serial number.

        Args:
            time: a whole number, such as microseconds since the epoch.
            key: anything that pickles.
        """
        if self._size >= self._limit > 0:
            self._overflow.add(self._take(END_OF_TIME + 1))
        self._count += 1
        self._size += 1
        number: Any = self._count
        self._fresh.append((time, number, key))
        return number

    def first(self) -> int | None:
        """Returns the earliest item's time, or None."""
        self._sort_fresh()
        found = [run[0] for run in self._runs[:1]]
        return min([*found, self._overflow.peek()[0]] if self._overflow else found, default=None)

    def due(self, before: int) -> list[Item]:
        """Removes some of the earliest items, and returns each as (time, serial number, key).

        Call it until it returns none. Items of one time come in the order that they were added.

        Args:
            before: only items with an earlier time are taken.
        """
        if not self._overflow or self._overflow.peek()[0] >= before:
            return self._take(before)
        older = self._overflow.take(before)
        is_cut = self._overflow and self._overflow.peek()[0] < before
        return sorted(older + self._take(older[-1][0] if is_cut else before), key=_time)

    def _take(self, before: int) -> list[Item]:
        self._sort_fresh()
        parts = []
        while self._runs and self._runs[0][0] < before:
            run = heapq.heappop(self._runs)[2]
            count = bisect_left(run, before, key=_time)
            parts.append(run[:count])
            self._size -= count
            del run[:count]
            if run:
                self._push(run)
        if len(parts) == 1:
            return parts[0]
        parts.sort(key=_first_number)
        return sorted(chain.from_iterable(parts), key=_time)

    def _sort_fresh(self) -> None:
        if self._fresh:
            self._fresh.sort(key=_time)
            self._push(self._fresh)
            self._fresh = []

    def _push(self, run: list[Item]) -> None:
        heapq.heappush(self._runs, (run[0][0], run[0][1], run))


def _first_number(run: list[Item]) -> int:
    return run[0][1]
