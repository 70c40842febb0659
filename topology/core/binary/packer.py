"""Builds a packed column from values, or from the bytes of other columns, rows and files."""

from typing import Any

from .. import raw
from . import packed
from .packed import Packed, listed

LONG_TEXT = 64  # a longer `str` costs less to refer to than to copy


class Packer:
    """Builds a column. Its first value that is not None decides the kind."""

    def __init__(self) -> None:
        self._fixed, self._text = bytearray(), bytearray()
        self._rows = self._letters = 0  # that those have room for
        self.clear()

    def clear(self) -> None:
        self.size = self._used = 0
        self._kind = packed.NULLS
        self._nulls: list[int] = []
        self._objects: list[Any] = []

    def pack(self, value: Any) -> bool:
        """Adds a value, and returns True, unless it is of no kind that can be packed."""
        if self._kind == packed.OBJECTS:
            return False
        if type(value) is str:
            return self._pack_text(value)
        if type(value) is int and raw.fits_i64(value):
            self.add_number(packed.INT, value)
        elif type(value) is float:
            self.add_float(value)
        elif value is None:
            self._add_null()
        elif raw.time_kind(value):
            self.add_number(raw.time_kind(value), raw.time_micros(value))
        else:
            return False
        return True

    def add(self, value: Any) -> None:
        if not self.pack(value):
            self.add_object(value)

    def keep(self, value: Any) -> None:
        """Adds a value, and only refers to it if it is a long text."""
        if (type(value) is str and len(value) > LONG_TEXT) or not self.pack(value):
            self.add_object(value)

    def keep_text(self, data: bytes, start: int, size: int) -> None:
        """Does as `add_text`, but makes a long text an object."""
        if size > packed.LONG_BYTES:
            self.add_object(raw.get_bytes(data, start, size).decode())
        else:
            self.add_text(data, start, size)

    def keep_from(self, column: Packed, row: int) -> None:
        """Adds a value of another column, as `keep` would."""
        if column.kind == packed.OBJECTS or column.is_null(row):
            self.keep(column.value(row))
        elif column.kind == packed.TEXT:
            self.keep_text(column.text, column.text_start(row), column.text_size(row))
        elif column.kind == packed.FLOAT:
            self.add_float(raw.get_f64(column.fixed, 8 * row))
        else:
            self.add_number(column.kind, raw.get_i64(column.fixed, 8 * row))

    def add_integer(self, number: int) -> None:
        self.add_number(packed.INT, number)

    def take_integers(self) -> bytes:
        """Does as `take` after calls of `add_integer` alone, and returns 64-bit integers."""
        return self.take().fixed

    def add_number(self, kind: int, number: int) -> None:
        """Adds an integer, or the microseconds of a time."""
        if self._takes(kind):
            raw.put_i64(self._fixed, 8 * self.size, number)
            self.size += 1
        else:
            self.add_object(number if kind == packed.INT else raw.new_time(number, kind))

    def add_numbers(self, kind: int, numbers: bytearray, start: int, count: int) -> None:
        """Adds integers, floats or times, which have 8 bytes each from an offset on."""
        if not self._takes(kind):
            some = Packed(kind, count, bytes(numbers[start : start + 8 * count]), b"", None)
            for value in some.values():
                self.add_object(value)
            return
        if self.size + count > self._rows:
            self._rows = 2 * (self.size + count)
            raw.resize(self._fixed, 8 * self._rows)
        fixed, at = self._fixed, 8 * self.size
        for place in range(count):
            raw.put_i64(fixed, at + 8 * place, raw.peek_i64(numbers, start + 8 * place))
        self.size += count

    def add_float(self, number: float) -> None:
        if self._takes(packed.FLOAT):
            raw.put_f64(self._fixed, 8 * self.size, number)
            self.size += 1
        else:
            self.add_object(number)

    def add_text(self, data: bytes, start: int, size: int) -> None:
        """Adds some bytes of `data`, which must be valid UTF-8."""
        if self._takes(packed.TEXT):
            at = self._claim(size)
            raw.put_slice(self._text, at, data, start, size)
        else:
            self.add_object(raw.get_bytes(data, start, size).decode())

    def add_object(self, value: Any) -> None:
        if self._kind != packed.OBJECTS:
            self._objects, self._kind = self._column().values(), packed.OBJECTS
        self._objects.append(value)
        self.size += 1

    def take(self) -> Packed:
        """Returns the column, and begins another."""
        column = listed(self._objects) if self._kind == packed.OBJECTS else self._column()
        self.clear()
        return column

    def _pack_text(self, text: str) -> bool:
        if raw.is_ascii(text):
            if not self._takes(packed.TEXT):
                return False
            at = self._claim(len(text))
            raw.put_ascii(self._text, at, text)
            return True
        try:
            data = text.encode()
        except UnicodeEncodeError:  # it has half of a surrogate pair
            return False
        self.add_text(data, 0, len(data))
        return True

    def _add_null(self) -> None:
        self._takes(self._kind)
        self._nulls.append(self.size)
        if self._kind == packed.TEXT:
            self._claim(0)
        else:
            raw.put_i64(self._fixed, 8 * self.size, 0)  # which are also offsets, if text follows
            self.size += 1

    def _takes(self, kind: int) -> bool:
        """Makes room for a value, and returns whether one of that kind can be packed."""
        if self.size == self._rows:
            self._rows = 2 * self._rows + 64
            raw.resize(self._fixed, 8 * self._rows)
        if self._kind == packed.NULLS:
            self._kind = kind
            raw.put_u32(self._fixed, 0, 0)
        return self._kind == kind

    def _claim(self, size: int) -> int:
        """Adds a row of so many bytes of text, and returns where they begin."""
        at = self._used
        self._used += size
        if self._used > self._letters:
            self._letters = 2 * self._used
            raw.resize(self._text, self._letters)
        self.size += 1
        raw.put_u32(self._fixed, 4 * self.size, self._used)
        return at

    def _column(self) -> Packed:
        valid = None
        if self._nulls:
            bits = bytearray(b"\xff") * ((self.size + 7) >> 3)
            for row in self._nulls:
                bits[row >> 3] ^= 1 << (row & 7)
            valid = bytes(bits)
        width = 4 * self.size + 4 if self._kind == packed.TEXT else 8 * self.size
        fixed, text = raw.prefix(self._fixed, width), raw.prefix(self._text, self._used)
        if self._letters > 4 * self._used + 4096:  # one long text must not pin its memory
            self._text, self._letters = bytearray(), 0
        return Packed(self._kind, self.size, fixed, text, valid)
