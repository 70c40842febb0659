"""Rows by the column, where a column is a Python list, an Arrow array, packed, or several of those.

Turning values into Arrow costs more than most expressions do. So a column changes form only when
something needs that, and one that a query merely passes on is never converted.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa

from rainband.topology.core.binary.packed import Packed, listed, picked_values

from .. import buffers, packing, rows
from ..casting import can_cast, cast
from ..columns import plain_times, to_column
from ..types import family_of, widened

TIMESTAMP = pa.timestamp("us", "UTC")


def query_type(kind: Any) -> Any:
    """Returns the type that a column has in a query. Every time there is an instant."""
    if kind is None or pa.types.is_timestamp(kind):
        return kind and TIMESTAMP
    return pa.int64() if kind == pa.uint64() else widened(kind)


class Cells:
    """One column. `type` is None if that is not known, and then only `values` can be used.

    Its datetimes are in UTC, whatever the zone of its type, since two equal wall times in another
    zone would be one key.
    """

    __slots__ = ("_array", "_packed", "_picks", "_source", "_values", "type")

    def __init__(self, kind: Any, values: list[Any] | None = None, array: Any = None) -> None:
        self.type, self._values, self._array = kind, values, array
        self._packed: Packed | None = None
        self._source: Cells | None = None  # with `_picks`, if it is some rows of another column
        self._picks: Cells | None = None

    @classmethod
    def of(cls, column: Any) -> "Cells":
        if isinstance(column, list):
            return cls(None, column)
        if isinstance(column, Packed):
            made = cls(None)
            made._packed = column
            return made
        return cls(column.type, array=column)

    def packed(self) -> Packed:
        if self._packed is None and self._values is None and self.has_array():
            self._packed = buffers.as_packed(self.array())
        return listed(self.values()) if self._packed is None else self._packed

    def values(self) -> list[Any]:
        if self._values is None:
            if self._packed is not None:
                self._values = self._packed.values()
            elif self._source and self._picks and not self._source._is_only_an_array():
                picks = rows.packed(self._picks.array())
                self._values = picked_values(self._source.values(), picks)
            elif family_of(self.type) is datetime and self.type.tz:
                self._values = rows.to_values(cast(self.array(), TIMESTAMP))
            else:
                self._values = rows.to_values(self.array())
        return self._values

    def array(self) -> Any:
        if self._array is None:
            if self._source and self._picks and self._source._array is not None:
                self._array = self._source._array.take(self._picks.array())
            else:
                self._array = _to_array(self.values(), self.type)
        return self._array

    def has_array(self) -> bool:
        return (self._source or self)._array is not None or self._array is not None

    def _is_only_an_array(self) -> bool:
        return self._values is None and self._array is not None

    def typed(self, kind: Any, *, checks: bool) -> "Cells":
        """Returns the column with a type. With `checks`, it raises unless the values fit that."""
        if kind is None or kind == self.type:
            return self
        if self._packed is not None and self.type is None:
            column = buffers.in_utc(self._packed) if checks else self._packed
            if (array := buffers.as_array(column, kind)) is not None:
                made = Cells(kind, array=array)
                made._packed = column
                return made
        if self.has_array() and can_cast(self.type, kind):
            return Cells(kind, array=cast(self.array(), kind))
        values, family = self.values(), family_of(kind)
        if checks and family is datetime:
            if (moments := packing.in_utc(values)) is not None:
                return Cells(kind, moments)
        elif not checks or packing.all_are(values, family):
            return Cells(kind, values)
        return Cells(kind, array=to_column(values, kind))

    def taken(self, picks: "Cells", composed: dict[int, "Cells"]) -> "Cells":
        """Returns the rows at `picks`. `composed` is shared by the columns of one chunk."""
        made = Cells(self.type)
        made._source, made._picks = self, picks
        if self._source and self._picks and self._values is None and self._array is None:
            if id(self._picks) not in composed:
                composed[id(self._picks)] = Cells.of(self._picks.array().take(picks.array()))
            made._source, made._picks = self._source, composed[id(self._picks)]
        return made


def _to_array(values: list[Any], kind: Any) -> Any:
    if (times := plain_times(values, kind)) is not None:
        return times
    try:
        if kind in (pa.int64(), pa.string()) and packing.all_are(values, family_of(kind)):
            return pa.array(values, kind)
        return to_column(values, kind)
    except OverflowError:
        raise OverflowError(
            "an integer has over 64 bits. Cast it to DECIMAL(38, 0) first"
        ) from None


class Chunk:
    """Some rows. `origin` has the index of each one's input row, or is None if that is its own."""

    def __init__(
        self,
        columns: Mapping[str, Cells],
        size: int,
        origin: Cells | None = None,
        deleted: Cells | None = None,
        is_traced: bool = True,
    ) -> None:
        self.columns, self.size, self.origin, self.deleted = columns, size, origin, deleted
        self.is_traced = is_traced

    def with_columns(self, columns: Mapping[str, Cells]) -> "Chunk":
        return Chunk(columns, self.size, self.origin, self.deleted, self.is_traced)

    def take(self, indexes: Any) -> "Chunk":
        """Returns the rows at some indexes: an Arrow array of integers, or a sequence."""
        if isinstance(indexes, Sequence):
            indexes = pa.array(indexes, pa.int64())
        picks, composed = Cells.of(indexes.cast(pa.int64())), dict[int, Cells]()
        columns = {name: cells.taken(picks, composed) for name, cells in self.columns.items()}
        origin = self.origin.taken(picks, composed) if self.origin else picks
        deleted = self.deleted and self.deleted.taken(picks, composed)
        return Chunk(columns, len(indexes), origin, deleted, self.is_traced)

    def cut(self, start: int, stop: int) -> "Chunk":
        return self.take(pa.arange(start, stop))

    def lists(self) -> list[list[Any]]:
        return [cells.values() for cells in self.columns.values()]

    def packed(self) -> list[Packed]:
        return [cells.packed() for cells in self.columns.values()]

    def origins(self) -> list[int] | None:
        return self.origin.values() if self.origin else None

    def packed_origins(self) -> bytes | None:
        return rows.packed(self.origin.array()) if self.origin else None

    def deletes(self) -> list[bool] | None:
        return self.deleted.values() if self.deleted else None

    def record(self) -> dict[str, Any]:
        """Returns the first row, for a dead letter."""
        return {name: cells.values()[0] for name, cells in self.columns.items()}
