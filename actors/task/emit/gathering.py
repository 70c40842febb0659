"""Gathers the tuples that a component emits into columns, for the tails in its task."""

import copy
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from rainband.topology.components.columnar import Stamps
from rainband.topology.core import raw, times, tuples
from rainband.topology.core.binary.packed import Packed, Packer

MAX_ROWS = 32_768
MAX_BYTES = 16 << 20
LONG_TEXT = 64  # a longer one costs less to refer to than to copy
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
        self._room = 0
        self._clear()

    def add(self, values: Any, micros: int, late: int, partition: int, deleted: bool) -> None:
        if self._batches:
            self._on_full()
        values = self._captured(values)  # first, since it may raise
        for place in range(len(self._indexes)):
            value = raw.item(values, self._indexes[place])
            packer = self._packers[place]
            size = len(value) if type(value) is str or type(value) is bytes else 0
            self._bytes += size
            if size > LONG_TEXT or not packer.pack(value):
                packer.add_object(value)
        if deleted:
            self._deleted.append(self.size)
        self.stamp(micros, late, partition)
        if self.size >= self.limit or self._bytes >= MAX_BYTES:
            self._on_full()

    def _captured(self, values: Any) -> Any:
        """Copies the wanted values that the component may change, as it may after any emit."""
        own = values
        for index in self._indexes:
            value = raw.item(values, index)
            if not tuples.is_immutable(value) and type(value) not in _UNCHANGING:
                own = list(values) if own is values else own
                own[index] = copy.deepcopy(value)
                self._bytes += getattr(value, "nbytes", OBJECT_BYTES)
        return own

    def begin_batch(self, batch: Any) -> None:
        """Comes before the `stamp` of each row of a batch."""
        if self.size and not (self._batches and self._batches[0].schema == batch.schema):
            self._on_full()

    def stamp(self, micros: int, late: int, partition: int) -> None:
        if self.size == self._room:
            self._room = 2 * self._room + 64
            for stamps in self._micros, self._lateness, self._partitions:
                raw.resize(stamps, 8 * self._room)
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
        taken = [packer.take() for packer in self._packers], self._batches, stamps, self._deleted
        self._clear()
        return taken

    def _clear(self) -> None:
        self._batches: list[Any] = []
        self._deleted: list[int] = []
        self.size = self._bytes = 0
