"""Columns of scalars packed into bytes, so that a value needs no Python object on its way.

The layout is Arrow's, but nothing here needs that library. A column whose values are not all of one
packed kind is a plain list.
"""

from collections.abc import Iterator
from pickle import PickleBuffer
from typing import Any

from .. import nans, raw

NULLS, NAIVE, IN_UTC, INT, FLOAT, TEXT, OBJECTS = 0, 1, 2, 3, 4, 5, 6  # see `raw.time_kind`
LONG_BYTES = 256  # a longer text costs less to refer to than to copy


class Packed:
    """One column. Its kind is `NULLS` if it has no other value.

    `fixed` has 8 bytes for each number or time. For `TEXT` it has the 4-byte offsets in `text`.
    `valid` has a bit for each row that is not None, or is None if all of them would be set.
    """

    def __init__(
        self, kind: int, size: int, fixed: bytes, text: bytes, valid: bytes | None
    ) -> None:
        self.kind, self.size, self.fixed, self.text, self.valid = kind, size, fixed, text, valid
        self.objects: list[Any] = []
        self._ascii = -1  # whether the text is, once that is known
        self._time: Any = None  # the last datetime that was read, which the next often equals
        self._micros = 0

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values())

    def __getitem__(self, rows: slice) -> list[Any]:
        start, stop, _ = rows.indices(self.size)
        return self._values(start, stop)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        if self.kind == OBJECTS:
            return listed, (self.objects,)
        buffer = PickleBuffer if protocol >= 5 else bytes
        return _loaded, (self.kind, self.size, buffer(self.fixed), buffer(self.text), self.valid)

    def is_ascii(self) -> bool:
        if self._ascii < 0:
            self._ascii = self.text.isascii()
        return self._ascii == 1

    def weight(self) -> int:
        """Returns about how many bytes the values take."""
        total = len(self.fixed) + len(self.text)
        for value in self.objects:
            kind = type(value)
            if kind is str or kind is bytes or kind is bytearray:
                total += 8 + len(value)
            elif kind is list or kind is tuple:
                total += 8 + 8 * len(value)
            else:
                total += 8 if value is None or kind is int else 8 + getattr(value, "nbytes", 0)
        return total

    def cut(self, start: int, stop: int) -> "Packed":
        """Returns some of the rows."""
        if stop - start == self.size:
            return self
        if self.kind == OBJECTS:
            return listed(self.objects[start:stop])
        valid = self.valid
        if valid is not None:
            some = valid[start >> 3 : (stop + 7) >> 3]
            valid = (int.from_bytes(some, "little") >> (start & 7)).to_bytes(len(some), "little")
        if self.kind != TEXT:
            return Packed(self.kind, stop - start, self.fixed[8 * start : 8 * stop], b"", valid)
        offsets, first = bytearray(4 * (stop - start + 1)), raw.get_u32(self.fixed, 4 * start)
        for row in range(start, stop + 1):
            raw.put_u32(offsets, 4 * (row - start), raw.get_u32(self.fixed, 4 * row) - first)
        text = self.text[first : raw.get_u32(self.fixed, 4 * stop)]
        return Packed(TEXT, stop - start, bytes(offsets), text, valid)

    def taken(self, picks: bytes) -> "Packed":
        """Returns the rows at some indexes, which are 64-bit integers."""
        count, size = len(picks) >> 3, 0
        for at in range(0, len(picks) if self.kind == TEXT else 0, 8):
            size += self.text_size(raw.get_i64(picks, at))
        if self.kind == OBJECTS or size > len(self.text) + count * LONG_BYTES:
            return listed(picked_values(self.values(), picks))
        valid = None if self.valid is None else self._valid_of(picks)
        if self.kind != TEXT:
            return Packed(self.kind, count, picked(self.fixed, picks), b"", valid)
        offsets, text, used = bytearray(4 * count + 4), bytearray(), 0
        raw.resize(text, size)
        for place in range(count):
            row = raw.get_i64(picks, 8 * place)
            size = self.text_size(row)
            raw.put_slice(text, used, self.text, self.text_start(row), size)
            used += size
            raw.put_u32(offsets, 4 * place + 4, used)
        return Packed(TEXT, count, bytes(offsets), bytes(text), valid)

    def _valid_of(self, picks: bytes) -> bytes:
        bits = bytearray(((len(picks) >> 9) + 1) * 8)
        for place in range(len(picks) >> 3):
            bit = not self.is_null(raw.get_i64(picks, 8 * place))
            raw.or_u64(bits, 8 * (place >> 6), bit << (place & 63))
        return bytes(bits)

    def text_start(self, row: int) -> int:
        return raw.get_u32(self.fixed, 4 * row)

    def text_size(self, row: int) -> int:
        return raw.get_u32(self.fixed, 4 * row + 4) - raw.get_u32(self.fixed, 4 * row)

    def is_same_key(self, row: int, other: "Packed", other_row: int) -> bool:
        """Whether a value and one of another column would be one key of a dict."""
        has_null = self.is_null(row) or other.is_null(other_row)
        if has_null or self.kind != other.kind or self.kind == FLOAT or self.kind == OBJECTS:
            return bool(nans.findable(self.value(row)) == nans.findable(other.value(other_row)))
        if self.kind != TEXT:
            return raw.get_i64(self.fixed, 8 * row) == raw.get_i64(other.fixed, 8 * other_row)
        size = self.text_size(row)
        return size == other.text_size(other_row) and raw.are_equal(
            self.text, self.text_start(row), other.text, other.text_start(other_row), size
        )

    def is_null(self, row: int) -> bool:
        if self.valid is None:
            return False
        return not raw.get_u8(self.valid, row >> 3) >> (row & 7) & 1

    def value(self, row: int) -> Any:
        if self.kind == OBJECTS:
            return self.objects[row]
        if self.is_null(row):
            return None
        if self.kind == TEXT:
            start, size = self.text_start(row), self.text_size(row)
            if self.is_ascii():
                return raw.get_ascii(self.text, start, size)
            return raw.get_bytes(self.text, start, size).decode()
        if self.kind == FLOAT:
            return raw.get_f64(self.fixed, 8 * row)
        number = raw.get_i64(self.fixed, 8 * row)
        if self.kind == INT:
            return number
        if self._time is None or number != self._micros:
            self._time, self._micros = raw.new_time(number, self.kind), number
        return self._time

    def values(self) -> list[Any]:
        return self.objects if self.kind == OBJECTS else self._values(0, self.size)

    def _values(self, start: int, stop: int) -> list[Any]:
        found = []
        for row in range(start, stop):
            found.append(self.value(row))
        return found


def _loaded(kind: int, size: int, fixed: Any, text: Any, valid: bytes | None) -> Packed:
    return Packed(kind, size, bytes(fixed), bytes(text), valid)


def listed(values: list[Any]) -> Packed:
    """Returns a column that keeps its values as they are."""
    column = Packed(OBJECTS, len(values), b"", b"", None)
    column.objects = values
    return column


def picked(numbers: bytes, indexes: bytes) -> bytes:
    """Returns the numbers at some indexes. Both are 64-bit integers."""
    found = bytearray(len(indexes))
    for at in range(0, len(indexes), 8):
        raw.put_i64(found, at, raw.get_i64(numbers, 8 * raw.get_i64(indexes, at)))
    return bytes(found)


def picked_values(values: list[Any], indexes: bytes) -> list[Any]:
    """Returns the values at some indexes, which are 64-bit integers."""
    found = []
    for at in range(0, len(indexes), 8):
        found.append(values[raw.get_i64(indexes, at)])
    return found


def row_at(columns: list[Packed], row: int) -> list[Any]:
    values = []
    for column in columns:
        values.append(column.value(row))
    return values


def extreme(numbers: bytes, start: int, stop: int, is_greatest: bool) -> int:
    """Returns the index of the least or the greatest of some 64-bit integers."""
    place, best = start, raw.get_i64(numbers, 8 * start)
    for row in range(start, stop):
        number = raw.get_i64(numbers, 8 * row)
        if number > best if is_greatest else number < best:
            place, best = row, number
    return place
