"""Reads blocks of a text file as Arrow batches, for a spout that only queries read."""

from collections.abc import Callable, Mapping
from datetime import date, datetime
from functools import partial
from typing import Any

from rainband.topology.core.binary.packed import Packed

from .cursor import LineCursor

_FLAT = (str, int, float, bool, date, datetime)  # the types of field that are read by columns
# A block grows while its lines are plain, since each costs calls of Arrow.
_LEAST_BLOCK, _MOST_BLOCK = 2**18, 2**22
_SLOW_BLOCK = 0.5  # seconds, after which it shrinks again, since a checkpoint waits for it
_FEW_BYTES = 2**14  # fewer cost less as tuples

# Each takes a block of whole lines, and returns None to leave them to the spout's careful path.
ReadColumns = Callable[[bytes], list[Packed] | None]
ReadRows = Callable[[bytes], list[Any] | None]
Emit = Callable[[Any, Any], None]  # its second argument is the partition


class Batches:
    """`types` has each field's type."""

    def __init__(
        self, types: Mapping[str, Any], emit_batch: Emit, emit_rows: Emit, now: Callable[[], float]
    ) -> None:
        self._types, self._emit_batch, self._emit_rows = types, emit_batch, emit_rows
        self._now = now
        self.takes_types = all(kind in _FLAT for kind in types.values())
        self._size = _LEAST_BLOCK

    def emit_next(
        self, cursor: LineCursor, partition: Any, columns_of: ReadColumns, rows_of: ReadRows
    ) -> bool:
        """Emits the next block and returns True, or leaves its lines in the cursor."""
        block = cursor.take_block(partial(self._read, columns_of, rows_of), self._size)
        size, self._size, began = self._size, _LEAST_BLOCK, self._now()
        if isinstance(block, list):
            self._emit_rows(block, partition)
        elif block is not None:
            self._emit_batch(block, partition)
            if self._now() - began < _SLOW_BLOCK:
                self._size = min(2 * size, _MOST_BLOCK)
        return block is not None

    def _read(self, columns_of: ReadColumns, rows_of: ReadRows, block: bytes) -> Any:
        """Returns a block as an Arrow batch, or else as rows, or None if neither reader can."""
        from rainband.topology.arrow.buffers import as_batch

        columns = len(block) >= _FEW_BYTES and columns_of(block)
        if not columns:
            return rows_of(block)
        batch = as_batch(columns, self._types)
        return batch or list(zip(*(column.values() for column in columns), strict=True))
