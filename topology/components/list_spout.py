"""The simplest spout that can rewind."""

import contextlib
import heapq
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..core import checks
from ..core.errors import EmitError, TopologyError
from ..core.records import names_of, record_types
from ..core.rows import in_order
from .base import Spout
from .chained import unchained
from .context import Values
from .data_frames import FrameRows, frame_rows


class ListSpout(Spout):
    """Emits the rows of a list or of a data frame, then ends. Several tasks take turns at the rows.

    Args:
        rows: each tuple's values, in order, by name or as an instance of a record class; or a
            pandas or Polars DataFrame, or an Arrow table or record batch.
        fields: the names of the fields, or a record class. They pick a frame's columns. By default
            they are a frame's columns, or the names that the first row has.
    """

    def __init__(
        self, rows: Iterable[Values], *, fields: Sequence[str] | type | None = None
    ) -> None:
        self._rows: FrameRows | list[Any]
        self._record = fields if isinstance(fields, type) else None
        if (frame := frame_rows(rows, fields)) is not None:
            self._rows, self.outputs = frame, frame.fields
            return
        self._rows = list(rows)
        self.outputs = _names(self._rows) if fields is None else fields
        if isinstance(self.outputs, type):
            self.outputs = checks.fields("fields", self.outputs)

    def output_types(self) -> Mapping[str, object]:
        """Returns the types that the record class declares, or else those of the rows' values."""
        fields: Any = self.outputs
        rows = (self._rows[index] for index in range(len(self._rows)))
        found: list[set[type]] = [set() for _ in fields]
        with contextlib.suppress(EmitError):  # the row is refused when it is emitted
            for row in rows:
                for kinds, value in zip(found, in_order(row, fields, "fields"), strict=True):
                    kinds.add(type(value))
        seen = {name: _common_type(kinds) for name, kinds in zip(fields, found, strict=True)}
        first = self._rows[0] if len(self._rows) else None
        return seen | record_types(self._record or type(first))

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
        positions = unchained(positions)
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


def _common_type(kinds: set[type]) -> Any:
    kinds = kinds - {type(None)}
    return float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else None


def _names(rows: list[Any]) -> tuple[str, ...]:
    """Returns the names that the first row has for its values."""
    first = rows[0] if rows else ()
    cls: Any = type(first)
    names = list(first) if isinstance(first, Mapping) else getattr(first, "_fields", None)
    if not (names := names or names_of(cls)):
        why = "its first row has no names" if rows else "it has no rows"
        raise TopologyError(f"The ListSpout needs fields=[...], since {why}.")
    return checks.fields("The names in the first row", names)
