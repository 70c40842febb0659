"""The sink for Delta tables."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

from rainband.topology.core.extras import require
from rainband.topology.core.times import Duration

from ..common.urls import is_url
from ..files.paths import Path, resolve
from .writing.base import ROLL_AFTER, ROLL_BYTES, LakeSink, Schema


class DeltaSink(LakeSink):
    """Appends to a Delta table, which it creates if need be. It merges a `Table` by its key.

    Rows wait in a hidden folder of the table, `_rainband`, until there are enough for a commit.

    Guarantee: exactly once under checkpoints, by a transaction identifier in the table's own
    commit, and otherwise at least once, as long as the hidden folder is left alone.

    Args:
        url: the table's path or URL.
        partition_by: the partition columns of a new table.
        roll_bytes: about how large a file is, if its rows come within `roll_after`.
        roll_after: how long a row may wait for a commit.
        schema: types for new columns, as `{field: type}`, a record class or a `pyarrow.Schema`.
            Other fields have the stream's types, or those of their first values.
        shared: whether every node sees the local path. If not, tasks run on the driver's node.
        storage_options: what the package deltalake needs to open the URL.
        connect_timeout: how long to wait for a store that has not yet answered in this run.
    """

    def __init__(
        self,
        url: Path,
        *,
        partition_by: str | Sequence[str] = (),
        roll_bytes: int = ROLL_BYTES,
        roll_after: Duration = ROLL_AFTER,
        schema: Schema = None,
        shared: bool = False,
        storage_options: Mapping[str, str] | None = None,
        connect_timeout: Duration = 10,
    ) -> None:
        require("deltalake", "delta", "DeltaSink")
        require("pyarrow", "delta", "DeltaSink")
        super().__init__(partition_by, schema, roll_bytes, roll_after, connect_timeout)
        self._url, self._options = resolve(url).rstrip("/"), dict(storage_options or {})
        self.on_driver_node: bool = not is_url(self._url) and not shared

    def for_table(self, key: tuple[str, ...]) -> Self:
        """Returns a copy that upserts and deletes by a table's key.

        Args:
            key: the fields of the table's key.
        """
        sink = copy.copy(self)
        sink._key = tuple(key)
        return sink

    def upsert_key(self) -> tuple[str, ...]:
        """Returns the fields of the key of the table that the sink reads, if it reads one."""
        return self._key or ()

    def _destination(self, former: str | None) -> Any:
        from .writing.delta_table import DeltaTable

        partition_by = () if former else self._partition_by
        url = former or self._url
        return DeltaTable(self, url, self._options, self._connect_timeout, partition_by)
