"""Turns the rows of packed columns into stored rows and back, with no Python object for a value."""

from typing import Any

from .. import raw
from . import packed, rows
from .buffer import Reader
from .packed import Packed
from .packer import Packer
from .rows import PackedRow, RowWriter

HEADER = 5  # the bytes of a list's or a tuple's tag and length
MAX_RUN = 2048  # bytes, so that a page of a `LongList` of runs stays near a MiB


class RowMaker:
    """Makes the rows that a step keeps. One that has any value but a scalar is a plain tuple."""

    def __init__(self) -> None:
        self._writer = RowWriter()
        self._count = 0  # of the rows in the open run

    def row(self, columns: list[Packed], row: int) -> Any:
        self._writer.clear()
        if self._write(columns, row):
            return PackedRow(self._writer.contents())
        return raw.untracked(tuple(packed.row_at(columns, row)))

    def append(self, items: Any, columns: list[Packed], row: int) -> None:
        """Adds a row to a list, as part of a run: one `PackedRow` for a list of rows.

        Call `end_run` before the list is read, and before a row is added to another.
        """
        writer = self._writer
        if not self._count:
            writer.clear()
            writer.sized(rows.LIST, 0, 0)
        before = writer.size
        if self._write(columns, row):
            self._count += 1
            if writer.size >= MAX_RUN:
                self.end_run(items)
        else:
            writer.size = before
            self.end_run(items)
            items.append(self.row(columns, row))

    def end_run(self, items: Any) -> None:
        if self._count:
            raw.put_u32(self._writer.data, 1, self._count)
            items.append(PackedRow(self._writer.contents()))
            self._count = 0

    def _write(self, columns: list[Packed], row: int) -> bool:
        writer = self._writer
        writer.sized(rows.TUPLE, len(columns), 0)
        for column in columns:
            kind = column.kind
            if kind == packed.OBJECTS or column.is_null(row):
                if not writer.add(column.value(row), 0):
                    return False
            elif kind == packed.INT:
                writer.add_integer(raw.get_i64(column.fixed, 8 * row))
            elif kind == packed.TEXT:
                size = column.text_size(row)
                at = writer.sized(rows.ASCII if column.is_ascii() else rows.TEXT, size, size)
                raw.put_slice(writer.data, at, column.text, column.text_start(row), size)
            else:
                at = writer.tag(rows.FLOAT if kind == packed.FLOAT else rows.TIME + kind, 8)
                raw.put_i64(writer.data, at, raw.get_i64(column.fixed, 8 * row))
        return True


class ColumnMaker:
    """Collects rows of one width into columns. `size` counts them."""

    def __init__(self, width: int) -> None:
        self._packers = [Packer() for _ in range(width)]
        self._reader = Reader(b"")
        self.size = 0

    def add(self, row: Any) -> None:
        """Adds a sequence of values, or a `PackedRow` of a tuple or of a run."""
        if type(row) is PackedRow:
            self._add_packed(row)
        else:
            self._add_values(row)

    def _add_values(self, row: Any) -> None:
        for index in range(len(self._packers)):
            packer = self._packers[index]
            packer.keep(row[index])
        self.size += 1

    def add_from(self, columns: list[Packed], row: int) -> None:
        for index in range(len(self._packers)):
            packer = self._packers[index]
            packer.keep_from(columns[index], row)
        self.size += 1

    def take(self) -> list[Packed]:
        """Returns the columns, and begins others."""
        columns, self.size = [], 0
        for packer in self._packers:
            columns.append(packer.take())
        return columns

    def _add_packed(self, row: PackedRow) -> None:
        reader, count = self._reader, 1
        reader.load(row.data)
        if raw.get_u8(row.data, 0) == rows.LIST:
            count = raw.get_u32(row.data, reader.skip(HEADER) + 1)
        for _ in range(count):
            reader.skip(HEADER)
            for packer in self._packers:
                _move(reader, packer)
        self.size += count


def _move(reader: Reader, packer: Packer) -> None:
    """Reads a scalar into a column."""
    data = reader.data
    tag = raw.get_u8(data, reader.at)
    if tag == rows.SMALL:
        packer.add_integer(raw.get_u32(data, reader.skip(5) + 1))
    elif tag > rows.TIME:
        packer.add_number(tag - rows.TIME, raw.get_i64(data, reader.skip(9) + 1))
    elif tag == rows.ASCII:
        size = raw.get_u32(data, reader.skip(5) + 1)
        packer.keep_text(data, reader.skip(size), size)
    else:
        packer.keep(rows.read(reader, 0))


def field(row: Any, index: int, reader: Reader) -> Any:
    """Returns one value of a tuple or of its `PackedRow`. It borrows the reader."""
    if type(row) is not PackedRow:
        return row[index]
    stored = row
    data = stored.data
    reader.load(data)
    reader.skip(HEADER)
    for _ in range(index):
        tag = raw.get_u8(data, reader.skip(1))
        if rows.ASCII <= tag <= rows.TEXT:
            reader.skip(raw.get_u32(data, reader.skip(4)))
        elif tag >= rows.SMALL:
            reader.skip(4 if tag == rows.SMALL else 8)
    return rows.read(reader, 0)
