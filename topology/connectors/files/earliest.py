"""Chooses which file to read next by event time, so that the watermark keeps moving."""

import heapq
import math
from collections.abc import Iterable
from typing import Any, Generic, Protocol, TypeVar

from rainband.topology.components.base import Spout

from ..common.urls import is_url

FIRST_LINES = 8  # how many lines are read to learn where in time a file begins
_REMOTE_TURN = 10_000  # lines


class Cursor(Protocol):
    """A place in a file. `taken` counts its records so far, and `file` is None while closed."""

    path: str
    taken: int

    @property
    def file(self) -> Any: ...


class PartitionedFile(Protocol):
    @property
    def key(self) -> Any: ...

    @property
    def cursor(self) -> Cursor: ...


F = TypeVar("F", bound=PartitionedFile)
Rank = tuple[float, int]


class EarliestFirst(Generic[F]):
    """Gives each turn to the file whose event time is earliest.

    A file with no time yet counts as the earliest, and among equals the least read goes first. So
    all files are begun before any goes on, and a time that is slow to come is never waited for.
    """

    def __init__(self, spout: Spout) -> None:
        self._spout = spout
        # A rank only grows, so one in the heap is a lower bound, and is renewed at the top.
        self._heap: list[tuple[Rank, int, F]] = []
        self._had_turn: set[Any] = set()
        self._current: F | None = None
        self._began, self._reopened = 0, False  # about the current turn

    def fill(self, files: Iterable[F]) -> None:
        """Sets the files that have lines to read."""
        self._heap = [(self.rank(file), number, file) for number, file in enumerate(files)]
        self._had_turn &= {file.key for _, _, file in self._heap}
        current = [entry for entry in self._heap if entry[2] is self._current]
        if current:  # it stays on top until its turn is over
            self._heap[current[0][1]] = (-math.inf, -1), *current[0][1:]
        else:
            self._current = None
        heapq.heapify(self._heap)

    def pick(self) -> F | None:
        """Returns the file to read now, or None if none is left."""
        heap = self._heap
        if heap and (self._current is None or self._turn_is_over(self._current.cursor)):
            while (rank := self.rank(heap[0][2])) != heap[0][0]:
                heapq.heapreplace(heap, (rank, *heap[0][1:]))
            self._current = file = heap[0][2]
            self._began = file.cursor.taken
            self._reopened = file.cursor.file is None and file.key in self._had_turn
            self._had_turn.add(file.key)
        return self._current

    def drop(self) -> F:
        """Removes the file that was last picked, and returns it."""
        self._current = None
        return heapq.heappop(self._heap)[2]

    def rank(self, file: F) -> Rank:
        time = self._spout.partition_time(file.key)
        return -math.inf if time is None else time, file.cursor.taken

    def _turn_is_over(self, cursor: Cursor) -> bool:
        """A turn is one batch, unless it must be longer to pay for reopening the file.

        A compressed file is reopened by decompressing it from its start. A turn in proportion to
        that keeps the total work linear.
        """
        length = 0
        if self._reopened and cursor.file:
            length = self._began // 4 if cursor.file.compressed else 0
            length = max(length, _REMOTE_TURN) if is_url(cursor.path) else length
        return cursor.taken >= max(self._began + length, FIRST_LINES)
