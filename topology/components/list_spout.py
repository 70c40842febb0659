"""The simplest spout that can rewind."""

import heapq
from collections.abc import Iterable, Sequence
from typing import Any

from .base import Spout
from .context import Values


class ListSpout(Spout):
    """Emits the rows of a list, then ends. Several tasks take turns at the rows.

    Args:
        rows: each tuple's values, in order or by name.
        fields: the names of the fields.
    """

    def __init__(self, rows: Iterable[Values], *, fields: Sequence[str]) -> None:
        self._rows = list(rows)
        self.outputs = fields

    def open(self) -> None:
        self._take_partitions(self.task.count, {})

    def next_tuple(self) -> None:
        if not self._next or self._next[0] >= len(self._rows):
            return self.end()
        self.emit(self._rows[self._next[0]])
        heapq.heapreplace(self._next, self._next[0] + self._stride)

    def positions(self) -> dict[Any, Any]:
        return {row % self._stride: (row, self._stride) for row in self._next}

    def seek(self, positions: dict[Any, Any]) -> None:
        for row, stride in positions.values():
            if row >= stride and row - stride >= len(self._rows):
                raise ValueError(
                    f"row {row - stride:,} has been emitted, but the list has only "
                    f"{len(self._rows):,} now. Give the same rows, or start afresh."
                )
            self._stride = stride
        self._take_partitions(
            self._stride, {partition: row for partition, (row, _) in positions.items()}
        )

    def _take_partitions(self, stride: int, saved: dict[int, int]) -> None:
        """Takes this task's partitions. There are `stride` of them: the first run's task count."""
        mine = range(self.task.index, stride, self.task.count)
        self._stride = stride
        self._next = sorted(saved.get(partition, partition) for partition in mine)  # a heap
