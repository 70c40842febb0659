"""A Delta table, as a lake sink's destination. A writer's mark is a transaction identifier."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import deltalake
import pyarrow as pa
import pyarrow.compute as pc
from deltalake.exceptions import CommitFailedError, TableNotFoundError
from deltalake.fs import DeltaStorageHandler
from pyarrow.fs import PyFileSystem

from rainband.topology.arrow.types import family_of
from rainband.topology.components.base import Component
from rainband.topology.connectors.common.urls import is_url

from .destination import Destination
from .folders import ArrowFolder, DiskFolder
from .spool import DELETED, Spool, conformed
from .tables import in_table

# The library would retry for minutes, during which the task could neither stop nor say why.
_RETRIES = {"max_retries": "2", "retry_timeout": "10s"}
_RACES = re.compile(r"concurrent|already exists|conflict|changed since|Failed to commit tr", re.I)


class DeltaTable(Destination):
    def __init__(
        self,
        sink: Component,
        url: str,
        options: Mapping[str, str],
        connect_timeout: float,
        partition_by: Sequence[str],
    ) -> None:
        super().__init__(sink, url, options, connect_timeout, partition_by)
        self._url, self._settings = url, (_RETRIES if is_url(url) else {}) | dict(options)
        self._table: Any = None

    def open(self) -> None:
        super().open()
        if is_url(self._url):
            system = PyFileSystem(DeltaStorageHandler(self._url, self._settings))
            self._folder = ArrowFolder(lambda: system, "")
        else:
            self._folder = DiskFolder(self._url)

    def storable(self, kind: Any) -> Any:
        is_lacking = pa.types.is_time(kind) or isinstance(kind, pa.UuidType)
        return pa.string() if is_lacking else in_table(kind)

    def check_partition(self, value: Any) -> None:
        if value == "":
            raise ValueError("Delta would read an empty text in a partition as a null")

    def _is_conflict(self, error: Exception) -> bool:
        is_delta = isinstance(error, CommitFailedError | deltalake.exceptions.DeltaError)
        return is_delta and not self._is_passing(error) and bool(_RACES.search(str(error)))

    def _refresh(self) -> None:
        if self._table is not None:
            self._table.update_incremental()
        else:
            try:
                self._table = deltalake.DeltaTable(self._url, storage_options=self._settings)
            except TableNotFoundError:
                return
        self.columns = pa.struct(pa.schema(self._table.schema().to_arrow()))
        self._check_layout(found := self._table.metadata().partition_columns)
        self.partition_by = tuple(found)

    def _extend(self, columns: Any) -> None:
        schema = pa.schema(columns)
        if self._table is None:
            by = list(self.partition_by) or None
            # With retries, a task that lost the race would replace the winner's schema.
            once = deltalake.CommitProperties(max_commit_retries=0)
            deltalake.DeltaTable.create(
                self._url,
                schema,
                partition_by=by,
                storage_options=self._settings,
                commit_properties=once,
            )
            return
        new = pa.schema([field for field in schema if field not in list(self.columns)])
        self._table.alter.add_columns(deltalake.Schema.from_arrow(new).fields)

    def _mark(self, writer: str) -> int:
        return (self._table and self._table.transaction_version(f"rainband-{writer}")) or 0

    def _write(self, spool: Spool, writer: str, first: int, last: int) -> None:
        mark = deltalake.Transaction(f"rainband-{writer}", last)
        commit = deltalake.CommitProperties(app_transactions=[mark])
        schema, tables = pa.schema(self.columns), spool.tables(spool.partitions())
        if spool.key is not None:
            self._merge(pa.concat_tables(tables), spool.key, commit)
            self._refresh()
            if self._mark(writer) >= first:
                return
            # A merge that changes nothing commits nothing, and the mark is needed all the same.
        batches = (b for table in tables for b in conformed(table, self.columns).to_batches())
        deltalake.write_deltalake(
            self._table,
            pa.RecordBatchReader.from_batches(schema, batches),
            mode="append",
            commit_properties=commit,
        )

    def _merge(self, changes: Any, key: Sequence[str], commit: Any) -> None:
        known = {field.name for field in self.columns}
        key = [name for name in key if name in known]  # any other has only ever been null
        changes = _last_of_each(changes, key)
        tests = [
            f"(old.{_quoted(name)} {'IS NOT DISTINCT FROM' if changes[name].null_count else '='} "
            f"new.{_quoted(name)})"
            for name in key
        ]
        names = [_quoted(name) for name in changes.column_names if name != DELETED]
        values, deleted = {name: f"new.{name}" for name in names}, f"new.{_quoted(DELETED)}"
        merge = self._table.merge(
            changes,
            " AND ".join(tests) or "true",
            source_alias="new",
            target_alias="old",
            commit_properties=commit,
        )
        merge.when_matched_delete(deleted).when_matched_update(values)
        merge.when_not_matched_insert(values, f"NOT {deleted}").execute()


def _last_of_each(changes: Any, key: Sequence[str]) -> Any:
    columns = [changes[name] for name in key]
    # Adding zero turns -0.0 into 0.0, which is the same key.
    columns = [pc.add(c, 0) if family_of(c.type) is float else c for c in columns]
    numbered = pa.table([*columns, pa.arange(0, len(changes))], [*key, "__row"])
    last = numbered.group_by(list(key), use_threads=False).aggregate([("__row", "max")])
    return changes.take(last["__row_max"])


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
