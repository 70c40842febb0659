"""Encodes rows: lists and tuples, nested or not, of the usual scalars.

Pickle takes a microsecond for a datetime, and notes every object in case it comes again. This
encoding does neither, so it declines a value in which a list may be there twice.
"""

from typing import Any

from .. import raw, tuples
from ..tuples import Tuple
from .buffer import Buffer, Reader

NONE, FALSE, TRUE, SMALL, INT, FLOAT, ASCII, TEXT, TUPLE, LIST, TIME = range(11)
MAX_DEPTH = 8
MAX_BYTES = 1 << 20  # past this, the value may be repeating one long text, which pickle keeps once


class PackedRow:
    """Stands for a tuple of scalars, or a list of those, in less than half of its memory.

    It is saved as that tuple or list.
    """

    def __init__(self, data: bytes) -> None:
        self.data = data

    def __getitem__(self, index: int) -> Any:
        return unpacked(self)[index]

    def __reduce__(self) -> tuple[Any, ...]:
        value = unpacked(self)
        return type(value), (value,)


def unpacked(row: Any) -> Any:
    """Returns what a `PackedRow` stands for, and any other row as it is."""
    if type(row) is not PackedRow:
        return row
    packed = row
    return read(Reader(packed.data), 2)


class RowWriter(Buffer):
    def encode(self, mark: int, value: Any) -> bytes | None:
        """Returns the byte `mark` and then a value, or None unless that is made of rows."""
        self.clear()
        self.tag(mark, 0)
        return self.contents() if self.add(value, MAX_DEPTH) else None

    def packed(self, tup: Tuple) -> Any:
        """Returns a tuple's values as a `PackedRow` if they are scalars, or else as a tuple."""
        size = len(tup._fields)
        self.clear()
        self.sized(TUPLE, size, 0)
        for index in range(size):
            if not self.add(raw.get_slot(tup, index), 0):
                return tuples.row_of(tup)
        return PackedRow(self.contents())

    def tag(self, tag: int, body: int) -> int:
        at = self.claim(1 + body)
        raw.put_u8(self.data, at, tag)
        return at + 1

    def sized(self, tag: int, size: int, body: int) -> int:
        at = self.tag(tag, 4 + body)
        raw.put_u32(self.data, at, size)
        return at + 4

    def add(self, value: Any, depth: int) -> bool:
        kind = type(value)
        if kind is int and raw.fits_i64(value):
            self.add_integer(value)
        elif kind is str:
            return self.size + len(value) <= MAX_BYTES and self._add_text(value)
        elif kind is tuple or kind is list:
            return depth > 0 and self.size <= MAX_BYTES and self._add_items(value, depth - 1)
        elif kind is PackedRow and depth > 0:
            row = value
            at = self.claim(len(row.data))
            raw.put_bytes(self.data, at, row.data)
            return self.size <= MAX_BYTES
        elif kind is float:
            at = self.tag(FLOAT, 8)
            raw.put_f64(self.data, at, value)
        elif value is None or kind is bool:
            self.tag(NONE if value is None else TRUE if value else FALSE, 0)
        elif raw.time_kind(value):
            at = self.tag(TIME + raw.time_kind(value), 8)
            raw.put_i64(self.data, at, raw.time_micros(value))
        else:
            return False
        return True

    def add_integer(self, number: int) -> None:
        if 0 <= number <= 0xFFFF_FFFF:
            self.sized(SMALL, number, 0)
        else:
            at = self.tag(INT, 8)
            raw.put_i64(self.data, at, number)

    def _add_text(self, text: str) -> bool:
        if raw.is_ascii(text):
            at = self.sized(ASCII, len(text), len(text))
            raw.put_ascii(self.data, at, text)
        else:
            data = text.encode("utf-8", "surrogatepass")
            at = self.sized(TEXT, len(data), len(data))
            raw.put_bytes(self.data, at, data)
        return True

    def _add_items(self, items: Any, depth: int) -> bool:
        self.sized(LIST if type(items) is list else TUPLE, raw.length(items), 0)
        for index in range(raw.length(items)):
            item = raw.item(items, index)
            # A tuple that is there twice may hold a list, so only one of scalars is passed on.
            is_shared = (type(item) is list or type(item) is tuple) and raw.has_other_owners(
                item, 2
            )
            if is_shared and type(item) is list:
                return False
            if not self.add(item, 1 if is_shared and depth else depth):
                return False
        return True


def read_rows(data: bytes) -> Any:
    """Decodes what `RowWriter.encode` has returned."""
    reader = Reader(data)
    reader.skip(1)
    return read(reader, MAX_DEPTH)


def read(reader: Reader, depth: int) -> Any:
    """Decodes the next value, in which lists and tuples may be nested to that depth."""
    data = reader.data
    tag = raw.get_u8(data, reader.skip(1))
    if tag == SMALL:
        return raw.get_u32(data, reader.skip(4))
    if tag == INT:
        return raw.get_i64(data, reader.skip(8))
    if tag == ASCII:
        size = raw.get_u32(data, reader.skip(4))
        return raw.get_ascii(data, reader.skip(size), size)
    if tag == TEXT:
        return reader.blob().decode("utf-8", "surrogatepass")
    if tag == FLOAT:
        return raw.get_f64(data, reader.skip(8))
    if tag <= TRUE:
        return None if tag == NONE else tag == TRUE
    if TIME < tag <= TIME + 2:
        return raw.new_time(raw.get_i64(data, reader.skip(8)), tag - TIME)
    if not TUPLE <= tag <= LIST or not depth:
        raise ValueError(f"a stored row has the tag {tag} where no value can")
    size, items = raw.get_u32(data, reader.skip(4)), []
    for _ in range(size):
        items.append(read(reader, depth - 1))
    return items if tag == LIST else tuple(items)
