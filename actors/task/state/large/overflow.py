"""The part of a queue in order of time that is on the disk. It is never saved."""

import heapq
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count, islice
from operator import itemgetter
from typing import Any

from rainband.actors.store.pickles import Pickles

from ...parts.local import LocalFolder
from ...parts.snapshots import unpicklable

CHUNK = 256  # items, which is how many of each run are in memory
FANOUT = 16
TAKEN = 4096  # items at a time

Item = tuple[Any, ...]  # it begins with its time


class _Spilled:
    """Items in order, in a file that has no name. `level` is how often they have been merged."""

    def __init__(
        self, items: Iterable[Item], level: int, local: LocalFolder, pickles: Pickles
    ) -> None:
        self.level, self._pickles, rest = level, pickles, iter(items)
        self.head = deque(islice(rest, CHUNK))
        self._chunks, self._file = 0, None
        while chunk := list(islice(rest, CHUNK)):
            try:
                data = pickles.dumps([chunk])
            except Exception as error:
                raise unpicklable("A timer's key", error) from None
            with local.writing(folder := local.path()):
                self._file = self._file or tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
                self._file.write(data)
                self._file.flush()
            self._chunks += 1
        if self._file:
            self._file.seek(0)

    def pop(self) -> Item:
        item = self.head.popleft()
        if not self.head and self._chunks and self._file:
            self._chunks -= 1
            self.head += self._pickles.load(self._file)
        return item

    def __iter__(self) -> Iterator[Item]:
        while self.head:
            yield self.pop()

    def __del__(self) -> None:
        if self._file:
            self._file.raw.close()


class Overflow:
    """Takes sorted runs of items, and gives them back by time, and then by the age of their runs.

    `limit` is how many items its owner may keep in memory.
    """

    def __init__(self, limit: int, local: LocalFolder, pickles: Pickles) -> None:
        self.limit, self._local, self._pickles = limit, local, pickles
        self._ages = count()
        self.clear()

    def __len__(self) -> int:
        return self._size

    def clear(self) -> None:
        self._heap: list[tuple[int, int, _Spilled]] = []
        self._size = 0

    def add(self, items: list[Item]) -> None:
        self._size += len(items)
        runs = sorted(self._heap, key=itemgetter(1))
        new = _Spilled(items, 0, self._local, self._pickles)
        while len(runs) >= FANOUT and runs[-FANOUT][2].level <= new.level:
            merged = heapq.merge(*[run for *_, run in runs[-FANOUT:]], new, key=itemgetter(0))
            new = _Spilled(merged, new.level + 1, self._local, self._pickles)
            del runs[-FANOUT:]
        self._heap = [*runs, (new.head[0][0], next(self._ages), new)]
        heapq.heapify(self._heap)

    def peek(self) -> Item:
        return self._heap[0][2].head[0]

    def pop(self) -> Item:
        _, age, run = self._heap[0]
        item = run.pop()
        if run.head:
            heapq.heapreplace(self._heap, (run.head[0][0], age, run))
        else:
            heapq.heappop(self._heap)
        self._size -= 1
        return item

    def take(self, before: int) -> list[Item]:
        """Removes some of the items with an earlier time."""
        taken: list[Item] = []
        while self._heap and self._heap[0][0] < before and len(taken) < TAKEN:
            taken.append(self.pop())
        return taken
