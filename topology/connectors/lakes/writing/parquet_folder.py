"""A folder of Parquet files in Hive's layout, as a lake sink's destination.

It has no log, so its columns and its marks are files in the hidden folder. A roll's files have the
same names whoever writes them, and the mark is set after the last.
"""

import base64
import contextlib
import json
import re
import secrets
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from rainband.topology.arrow.types import family_of
from rainband.topology.components.base import Component
from rainband.topology.connectors.common.urls import is_url
from rainband.topology.connectors.files import hive, remote
from rainband.topology.connectors.lakes.reading.columns import SCHEMA_KEY

from .destination import Conflict, Destination
from .folders import DiskFolder, FsspecFolder, FullFolder
from .spool import Spool
from .staging import HIDDEN, owner_of

_SCHEMAS, _MARKS = f"{HIDDEN}/schemas", f"{HIDDEN}/marks"
_PARTITION_BY = b"rainband.partition_by"
_SAMPLE = 4096  # rows
_OUR_FILE = re.compile(r"([^/]+=[^/]*/)*part-\d{13,}-\d+-\w{8}-\d{8,}\.parquet")


class ParquetFolder(Destination):
    keeps_nulls = True

    def __init__(
        self,
        sink: Component,
        path: str,
        options: remote.Options,
        connect_timeout: float,
        partition_by: Sequence[str],
    ) -> None:
        super().__init__(sink, path, options or {}, connect_timeout, partition_by)
        self._path = path
        self._version = 0
        self._files: FullFolder = DiskFolder(path)

    def reload(self) -> None:
        """Reads the columns afresh, since another task may have cleared the folder."""
        self._version, self.columns = 0, pa.struct([])
        self.partition_by = self._wanted_partitions
        self.open()
        if self.partition_by != self._wanted_partitions:
            raise ValueError(
                f"{self.name} is partitioned by {list(self.partition_by)}, and not by "
                f"{list(self._wanted_partitions)}. Change partition_by, or write elsewhere."
            )

    def existing(self) -> list[str]:
        """Returns the names of the Parquet files and the partitions at the top of the folder."""
        names = self.persist(lambda: self._files.names(""))
        found = (name for name in names if "=" in name or name.endswith(".parquet"))
        return sorted(name for name in found if not name.startswith("."))

    def clear(self) -> None:
        """Removes the files that any `ParquetSink` has written, and the hidden ones."""
        for name in self.persist(lambda: list(self._files.files())):
            if name.startswith(f"{HIDDEN}/") or _OUR_FILE.fullmatch(name):
                self.persist(partial(self._files.remove, name))

    def forget_columns(self) -> None:
        for name in self.persist(lambda: self._files.names(_SCHEMAS)):
            self.persist(partial(self._files.remove, f"{_SCHEMAS}/{name}"))

    def storable(self, kind: Any) -> Any:
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    def _is_passing(self, error: Exception) -> bool:
        if passing := super()._is_passing(error):
            remote.drop_connection(self._path)
        return passing

    def _refresh(self) -> None:
        if self._folder is None and is_url(self._path):
            system = partial(remote.filesystem, self._path, self._options)
            self._files = FsspecFolder(lambda: system()[0], system()[1])
        self._folder = self._files
        numbers = [int(name) for name in self._files.names(_SCHEMAS) if name.isdigit()]
        if numbers and max(numbers) != self._version:
            data = self._files.read(f"{_SCHEMAS}/{max(numbers)}")
            schema = pa.ipc.read_schema(pa.py_buffer(data))
            self._version, self.columns = max(numbers), pa.struct(schema)
            self.partition_by = tuple(json.loads(schema.metadata[_PARTITION_BY]))

    def _extend(self, columns: Any) -> None:
        schema = pa.schema(columns, {_PARTITION_BY: json.dumps(self.partition_by)})
        try:
            self._files.create(f"{_SCHEMAS}/{self._version + 1}", schema.serialize().to_pybytes())
        except FileExistsError:
            raise Conflict("another task has added a column") from None

    def _mark(self, writer: str) -> int:
        with contextlib.suppress(FileNotFoundError):
            return int(self._files.read(f"{_MARKS}/{writer}"))
        return 0

    def _write(self, spool: Spool, writer: str, first: int, last: int) -> None:
        index, incarnation, unique = writer.split("-")
        name = f"part-{incarnation:0>13}-{index}-{unique}-{first:08}.parquet"
        # A draft is named for its writer, so that it is removed with the chunks if the task dies.
        draft = f"{HIDDEN}/{owner_of(self._sink.task)}/{writer}.{secrets.token_hex(4)}.draft"
        for partition in spool.partitions():
            pairs = zip(self.partition_by, partition, strict=True)
            folders = "".join(f"{hive.escaped(by)}={hive.spelled(value)}/" for by, value in pairs)
            self._files.publish(folders + name, partial(self._fill, spool, partition), draft)
        self._files.write(f"{_MARKS}/{writer}", b"%d" % last)

    def _fill(self, spool: Spool, partition: tuple[Any, ...], file: IO[bytes]) -> None:
        whole = base64.b64encode(pa.schema(spool.columns).serialize())
        fields = [field for field in spool.columns if field.name not in self.partition_by]
        schema = pa.schema(fields, {SCHEMA_KEY: whole} if self.partition_by else None)
        tables = (table.select(schema.names) for table in spool.tables([partition]))
        table = next(tables)
        with pq.ParquetWriter(
            file, schema, compression="zstd", use_dictionary=_repetitive(table)
        ) as writer:
            while table is not None:
                writer.write_table(table)
                table = next(tables, None)


def _repetitive(table: Any) -> list[str] | bool:
    """Returns the columns for which a dictionary may pay. For ids, times and the like it cannot."""
    if len(table) < _SAMPLE:
        return True
    sample, empty = table.slice(0, _SAMPLE), pa.BufferOutputStream()
    distinct = {
        field.name
        for field in table.schema
        if family_of(field.type) in (int, float, datetime)
        and len(sample[field.name].unique()) > 0.99 * _SAMPLE
    }
    pq.write_table(table.slice(0, 0), empty)
    leaves = pq.read_metadata(pa.BufferReader(empty.getvalue())).schema
    return [leaf.path for leaf in leaves if leaf.path not in distinct]
