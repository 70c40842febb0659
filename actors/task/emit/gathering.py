"""Gathers the tuples that a component emits into columns, for the tails in its task."""

import copy
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from rainband.topology.components.batch import PackedStamps
from rainband.topology.components.columnar import Stamps
from rainband.topology.core import raw, times, tuples
from rainband.topology.core.binary.packed import Packed, listed
from rainband.topology.core.binary.packer import Packer

MAX_ROWS = 32_768
MAX_GATHERED = MAX_BYTES = 16 << 20  # compiled, only this module can read the second
WHOLE_ROWS = 4096  # columns of so many rows go to the tails alone, and so are not copied
OBJECT_BYTES = 256  # what a list, a dict or the like is taken to weigh
NO_TIME = times.NO_TIME

_UNCHANGING = frozenset([Decimal, date, timedelta])


class Gathering:
    """Keeps the values at `indexes` of each row, or whole Arrow batches, but never both at once.

    It calls `on_full` when it has `limit` rows, or `MAX_BYTES`. That must call `take`.
    """

    def __init__(self, indexes: list[int], limit: int, on_full: Callable[[], None]) -> None:
        self._indexes, self.limit, self._on_full = indexes, limit, on_full
        self._micros, self._lateness, self._partitions = bytearray(), bytearray(), bytearray()
        self._packers = [Packer() for _ in indexes]
        self._room = self.size = self._bytes = 0
        self._whole: list[Packed] = []
        self._clear()

    def add(self, values: Any, micros: int, late: int, partition: int, deleted: bool) -> None:
        if self._batches:
            self._on_full()
        values = self._captured(values)  # first, since it may raise
        for place in range(len(self._indexes)):
            value = raw.item(values, self._indexes[place])
            packer = self._packers[place]
            self._bytes += len(value) if type(value) is str or type(value) is bytes else 0
            packer.keep(value)
        if deleted:
            self._deleted.append(self.size)
        self._stamp(micros, late, partition)
        if self.size >= self.limit or self._bytes >= MAX_BYTES:
            self._on_full()

    def _captured(self, values: Any) -> Any:
        """Copies the wanted values that the component may change, as it may after any emit."""
        own = values
        for index in self._indexes:
            value = raw.item(values, index)
            if _may_change(value):
                own = list(values) if own is values else own
                own[index] = self._copy(value)
        return own

    def _copy(self, value: Any) -> Any:
        self._bytes += getattr(value, "nbytes", OBJECT_BYTES)
        return copy.deepcopy(value)

    def add_columns(self, columns: list[Packed], stamps: PackedStamps, partition: int) -> None:
        micros, lateness = stamps.micros, stamps.lateness
        count = len(micros) >> 3
        if self.size and count >= WHOLE_ROWS:
            self._on_full()
        wanted = [self._captured_column(columns[index]) for index in self._indexes]
        self.stamp_all(micros, lateness, partition)
        if count >= WHOLE_ROWS:
            self._whole = wanted
            self._on_full()
            return
        for place in range(len(wanted)):
            column, packer = wanted[place], self._packers[place]
            self._bytes += column.weight()
            for row in range(count):
                packer.keep_from(column, row)
        if self.size >= self.limit or self._bytes >= MAX_BYTES:
            self._on_full()

    def _captured_column(self, column: Packed) -> Packed:
        for value in column.objects:
            if _may_change(value):
                return listed([self._copy(one) for one in column.objects])
        return column

    def begin_batch(self, batch: Any) -> None:
        """Comes before the `stamp_all` of a batch."""
        if self.size and not (self._batches and self._batches[0].schema == batch.schema):
            self._on_full()

    def stamp_all(self, micros: bytes, lateness: bytes, partition: int) -> None:
        count, partitions = len(micros) >> 3, self._partitions
        self._make_room(count)
        raw.put_bytes(self._micros, 8 * self.size, micros)
        raw.put_bytes(self._lateness, 8 * self.size, lateness)
        for row in range(self.size, self.size + count):
            raw.put_i64(partitions, 8 * row, partition)
        self.size += count

    def _make_room(self, count: int) -> None:
        if self.size + count > self._room:
            self._room = 2 * (self.size + count)
            for stamps in self._micros, self._lateness, self._partitions:
                raw.resize(stamps, 8 * self._room)

    def _stamp(self, micros: int, late: int, partition: int) -> None:
        self._make_room(1)
        raw.put_i64(self._micros, 8 * self.size, micros)
        raw.put_i64(self._lateness, 8 * self.size, late)
        raw.put_i64(self._partitions, 8 * self.size, partition)
        self.size += 1

    def end_batch(self, batch: Any) -> None:
        self._batches.append(batch)
        self._bytes += batch.nbytes
        if self.size >= self.limit or self._bytes >= MAX_BYTES:
            self._on_full()

    def take(self) -> tuple[list[Packed], list[Any], Stamps, list[int]]:
        """Returns the columns, the batches, the stamps and the indexes of the deletes."""
        kept = self._micros, self._lateness, self._partitions
        stamps = Stamps(*[raw.prefix(one, 8 * self.size) for one in kept])
        columns = self._whole or [packer.take() for packer in self._packers]
        taken = columns, self._batches, stamps, self._deleted
        self._clear()
        return taken

    def _clear(self) -> None:
        self._whole = []
        self._batches: list[Any] = []
        self._deleted: list[int] = []
        self.size = self._bytes = 0


def _may_change(value: Any) -> bool:
    return not tuples.is_immutable(value) and type(value) not in _UNCHANGING
