"""Holds the rows of one roll, and gives them back by partition, with bounded memory.

Up to `MEMORY` bytes of rows are sorted at a time. If there are more, they go to one temporary file.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from rainband.topology.arrow import casting, rows, schemas

MEMORY = 64 * 2**20
DELETED = "__deleted"  # in a table's changes, whether the row is removed


def encoded(table: Any) -> Any:
    """Returns a table in Arrow's stream format."""
    stream = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(stream, table.schema, options=options) as writer:
        writer.write_table(table)
    return stream.getvalue()


def decoded(data: bytes) -> Any:
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def conformed(table: Any, columns: Any) -> Any:
    """Returns a table with the fields of a struct type, in their types. A missing one is null."""
    if table.schema.equals(schema := pa.schema(columns)):
        return table
    arrays = []
    for field in columns:
        if field.name not in table.column_names:
            arrays.append(pa.nulls(len(table), field.type))
            continue
        try:
            arrays.append(casting.cast(table[field.name], field.type))
        except pa.ArrowNotImplementedError:  # from {} to a map
            arrays.append(pa.array(table[field.name].to_pylist(), field.type))
    return pa.Table.from_arrays(arrays, schema=schema)


def joined(tables: Sequence[Any]) -> Any:
    """Concatenates tables, of which the later may have more columns, or know more of them."""
    columns = pa.struct([])
    for table in tables:
        columns = schemas.union(columns, pa.struct(table.schema))
    return pa.concat_tables([conformed(table, columns) for table in tables])


class Spool:
    """`seen` is a struct type of the rows' columns. They are given back in the types of `columns`.

    `key` has the fields of a table's key, if the rows are its changes. They keep their order.
    """

    def __init__(
        self, tables: Iterable[Any], partition_by: Sequence[str], key: Sequence[str] | None
    ) -> None:
        self.key, self.seen = key, pa.struct([])
        self.columns: Any = None
        self._by = list(partition_by) if key is None else []
        self._parts: dict[tuple[Any, ...], list[Any]] = {}  # tables, or where the file has them
        self._file: IO[bytes] | None = None
        held, size = [], 0
        for table in tables:
            self.seen = schemas.union(self.seen, pa.struct(table.schema))
            held.append(table)
            if (size := size + table.nbytes) >= MEMORY:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._sort(held)
                held, size = [], 0
        if held:
            self._sort(held)

    def partitions(self) -> list[tuple[Any, ...]]:
        return list(self._parts)

    def tables(self, partitions: Iterable[tuple[Any, ...]], size: int = MEMORY) -> Iterator[Any]:
        """Yields the rows of some partitions, in tables of about `size` bytes."""
        held, total = [], 0
        for part in (part for partition in partitions for part in self._parts[partition]):
            if isinstance(part, tuple) and self._file:
                part = decoded(os.pread(self._file.fileno(), *part))
            held.append(conformed(part, self.columns))
            if (total := total + part.nbytes) >= size:
                yield pa.concat_tables(held)
                held, total = [], 0
        if held:
            yield pa.concat_tables(held)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _sort(self, tables: list[Any]) -> None:
        table = joined(tables)
        if len(tables) > 1 and table.nbytes < len(tables) * 2**16:
            table = table.combine_chunks()  # many small chunks are slow to write
        for partition, part in _split(table, self._by):
            if self._file:
                data = encoded(part)
                part = len(data), self._file.tell()
                self._file.write(data)
            self._parts.setdefault(partition, []).append(part)
        if self._file:
            self._file.flush()


def _split(table: Any, by: list[str]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if not by:
        yield (), table
        return
    numbered = pa.table([*table.select(by).columns, pa.arange(0, len(table))], [*by, "__row"])
    groups = numbered.group_by(by, use_threads=False).aggregate([("__row", "list")])
    members = groups["__row_list"].combine_chunks()
    table, start = table.take(members.flatten()), 0
    counts = pc.list_value_length(members).to_pylist()
    for partition, count in zip(rows.to_rows(groups.select(by)), counts, strict=True):
        yield partition, table.slice(start, count)
        start += count
