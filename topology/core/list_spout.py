"""The simplest spout that can rewind."""

from collections.abc import Iterable, Sequence
from typing import Any

from .collector import Values
from .components import Spout


class ListSpout(Spout):
    """Emits `rows`, then ends. Several tasks take turns at the rows."""

    def __init__(self, rows: Iterable[Values], *, fields: Sequence[str]) -> None:
        self.rows = list(rows)
        self.outputs = fields

    def open(self) -> None:
        self.next = self.task.index

    def next_tuple(self) -> None:
        if self.next >= len(self.rows):
            return self.end()
        self.emit(self.rows[self.next])
        self.next += self.task.count

    def positions(self) -> dict[Any, Any]:
        return {self.task.index: self.next}

    def seek(self, positions: dict[Any, Any]) -> None:
        self.next = positions.get(self.task.index, self.next)
