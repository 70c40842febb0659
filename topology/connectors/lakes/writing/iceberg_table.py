"""An Iceberg table, as a lake sink's destination.

A writer's mark is a property of the table, set in the commit that adds its files. A snapshot's
summary would not do, since snapshots expire.
"""

import contextlib
import re
import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.io import pyarrow as arrow_io
from pyiceberg.table import Transaction
from pyiceberg.transforms import IdentityTransform

from rainband.topology.components.base import Component
from rainband.topology.connectors.common.outages import Outage
from rainband.topology.connectors.common.write_ahead import KEEP_MARKS

from .destination import Destination
from .folders import ArrowFolder, DiskFolder, Folder, FsspecFolder
from .spool import MEMORY, Spool, conformed
from .tables import in_table

_MARK = "rainband.mark."
# A table that is committed to all day would otherwise gain a manifest and a file with each commit.
_PROPERTIES = {
    "commit.manifest-merge.enabled": "true",
    "write.metadata.delete-after-commit.enabled": "true",
}
_RACES = (
    exceptions.CommitFailedException,
    exceptions.CommitStateUnknownException,
    exceptions.TableAlreadyExistsError,
)
_SQL_RACES = re.compile(r"database is locked|already exists|unique constraint|duplicate", re.I)
_DOWN = ("ServerError", "ServiceUnavailableError", "TooManyRequestsError", "TTransportException")


class _Once(Transaction):
    """Leaves a lost race to the sink. The library's own retry would not read the mark again."""

    def _register_snapshot_producer(self, producer: Any) -> None:
        pass


class IcebergTable(Destination):
    def __init__(
        self,
        sink: Component,
        catalog: tuple[str, Mapping[str, Any]],
        name: str,
        connect_timeout: float,
        partition_by: Sequence[str],
    ) -> None:
        super().__init__(sink, name, catalog[1], connect_timeout, partition_by)
        self._catalog_name, self._owner = catalog[0], f"{sink.task.topology}/{sink.task.component}"
        self._connect_timeout = connect_timeout
        self._catalog: Any = None
        self._table: Any = None
        self._files: tuple[Any, list[Any]] = None, []  # a roll's, kept for its next attempt

    def open(self) -> None:
        super().open()
        # The catalog has answered, but the store's address may still be wrong.
        self._outage = Outage(self._sink, self.name, self._connect_timeout)

    def storable(self, kind: Any) -> Any:
        return in_table(kind)

    def _is_conflict(self, error: Exception) -> bool:
        # A catalog in SQL checks and then creates its own tables, and a namespace.
        is_sql = type(error).__module__.startswith("sqlalchemy")
        return isinstance(error, _RACES) or (is_sql and bool(_SQL_RACES.search(str(error))))

    def _is_passing(self, error: Exception) -> bool:
        text = str(error).lower()  # a catalog in SQL tells an outage from a refusal only by text
        is_cut = type(error).__name__ == "OperationalError" and any(
            sign in text for sign in ("refused", "closed", "terminat", "timeout", "system is")
        )
        return is_cut or type(error).__name__ in _DOWN or super()._is_passing(error)

    def _refresh(self) -> None:
        self._catalog = self._catalog or load_catalog(self._catalog_name, **self._options)
        if self._table is not None:
            self._table.refresh()
        else:
            try:
                self._table = self._catalog.load_table(self.name)
            except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
                return
        schema, spec = self._table.schema(), self._table.spec()
        arrow = arrow_io.schema_to_pyarrow(schema, include_field_ids=False)
        self.columns, self._folder = pa.struct(arrow), _folder_of(self._table)
        if self.columns.num_fields:
            sources = {field: schema.find_column_name(field.source_id) for field in spec.fields}
            self._check_layout(list(sources.values()))
            plain = (n for f, n in sources.items() if isinstance(f.transform, IdentityTransform))
            self.partition_by = tuple(name for name in plain if name in arrow.names)

    def _extend(self, columns: Any) -> None:
        if self._table is None:
            with contextlib.suppress(exceptions.NamespaceAlreadyExistsError):
                self._catalog.create_namespace_if_not_exists(Catalog.namespace_from(self.name))
            transaction = self._catalog.create_table_transaction(
                self.name, pa.schema(columns), properties=_PROPERTIES
            )
        else:
            transaction = _Once(self._table)
            new = [field for field in columns if field not in list(self.columns)]
            with transaction.update_schema() as update:
                update.union_by_name(pa.schema(new))
        if self.partition_by and columns.num_fields and not self.columns.num_fields:
            with transaction.update_spec() as update:
                for name in self.partition_by:
                    update.add_identity(name)
        transaction.commit_transaction()

    def _mark(self, writer: str) -> int:
        mark = self._table and self._table.properties.get(_MARK + writer)
        return int(mark.split()[0]) if mark else 0

    def _write(self, spool: Spool, writer: str, first: int, last: int) -> None:
        if self._files[0] != (writer, first, last):
            self._files = (writer, first, last), self._data_files(spool)
        transaction, now = _Once(self._table), int(time.time())
        update = transaction.update_snapshot({_MARK + writer: str(last)})
        merges = self._table.properties.get("commit.manifest-merge.enabled", "").lower() == "true"
        with update.merge_append() if merges else update.fast_append() as append:
            for file in self._files[1]:
                append.append_data_file(file)
        transaction.set_properties({_MARK + writer: f"{last} {now} {self._owner}"})
        task = self._sink.task
        if writer.startswith(f"{task.index}-{task.incarnation}-") and (old := self._old(writer)):
            transaction.remove_properties(*old)
        transaction.commit_transaction()

    def _data_files(self, spool: Spool) -> list[Any]:
        metadata, files = self._table.metadata, list[Any]()
        for table in spool.tables(spool.partitions(), 4 * MEMORY):
            rows = conformed(table, self.columns)
            files += arrow_io._dataframe_to_data_files(metadata, rows, self._table.io, uuid.uuid4())
        return files

    def _old(self, writer: str) -> list[str]:
        """Returns this step's marks that are too old for any checkpoint to need."""
        marks = {
            name: value.split(" ", 2)[1:]
            for name, value in self._table.properties.items()
            if name.startswith(_MARK) and name != _MARK + writer
        }
        before = time.time() - KEEP_MARKS
        return [name for name, (at, by) in marks.items() if by == self._owner and int(at) < before]


def _folder_of(table: Any) -> Folder:
    location, io = table.location(), table.io
    scheme, host, path = arrow_io.PyArrowFileIO.parse_location(location)
    if scheme == "file":
        return DiskFolder(path)
    if isinstance(io, arrow_io.PyArrowFileIO):
        return ArrowFolder(lambda: io.fs_by_scheme(scheme, host), path)
    return FsspecFolder(lambda: io.get_fs(scheme), io.get_fs(scheme)._strip_protocol(location))
