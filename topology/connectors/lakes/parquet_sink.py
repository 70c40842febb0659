"""The sink for Parquet files."""

import os
from collections.abc import Sequence
from typing import Any

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.extras import require
from rainband.topology.core.times import Duration
from rainband.topology.core.tuples import Tuple

from ..common.urls import is_url, shown
from ..files.paths import Path, resolve
from ..files.remote import Options, filesystem
from ..files.writing.base import IfExists, check_if_exists
from ..files.writing.by_field import named_in
from .writing.base import ROLL_AFTER, ROLL_BYTES, LakeSink, Schema, Unwritable

_CLAIM = "claim"


class ParquetSink(LakeSink):
    """Writes Parquet files to a folder, in Hive's layout. Readers see only whole files.

    Rows wait in a hidden folder, `_rainband`, until there are enough for a file.

    Guarantee: exactly once under checkpoints, and otherwise at least once, as long as the hidden
    folder is left alone.

    Args:
        folder: a path or an fsspec URL.
        partition_by: the fields whose values name folders, such as `day=2025-03-14`. Fields in
            braces at the end of `folder`, such as `out/day={day}`, mean the same.
        roll_bytes: about how large a file is, if its rows come within `roll_after`.
        roll_after: how long a row may wait for a file.
        schema: types for some or all fields, as `{field: type}`, a record class or a
            `pyarrow.Schema`. Other fields have the stream's types, or those of their first values.
        if_exists: what to do with existing output that this run did not write: "refuse" to start,
            "replace" it, or "append" to it.
        shared: whether every node sees the local path. If not, tasks run on the driver's node.
        storage_options: what fsspec needs to open the URL.
        connect_timeout: how long to wait for a store that has not yet answered in this run.
    """

    def __init__(
        self,
        folder: Path,
        *,
        partition_by: str | Sequence[str] = (),
        roll_bytes: int = ROLL_BYTES,
        roll_after: Duration = ROLL_AFTER,
        schema: Schema = None,
        if_exists: IfExists = "refuse",
        shared: bool = False,
        storage_options: Options = None,
        connect_timeout: Duration = 10,
    ) -> None:
        require("pyarrow", "parquet", "ParquetSink")
        super().__init__(partition_by, schema, roll_bytes, roll_after, connect_timeout)
        self._path, in_path = _split(resolve(folder).rstrip("/"))
        self._partition_by = tuple(dict.fromkeys([*in_path, *self._partition_by]))
        self._if_exists, self._options = check_if_exists(if_exists), storage_options
        self.on_driver_node: bool = not is_url(self._path) and not shared
        if is_url(self._path):
            filesystem(self._path, storage_options)
        elif os.path.exists(self._path) and not os.path.isdir(self._path):
            raise TopologyError(f"{self._path} is a file. Give ParquetSink a folder.")

    def open(self) -> None:
        for name in set(named_in(self._path)).intersection(self.task.input_fields()):
            raise ValueError(
                f"{{{name}}} must be at the end of the folder, as in out/{name}={{{name}}}. Or "
                f"give a plain folder, and partition_by=[{name!r}]."
            )
        super().open()

    def recover(self, tokens: list[Any]) -> None:
        folder: Any = self._writer.destination
        if self.task.index == 0 and not self.task.reopened:
            is_ours = any(token and token["target"] == folder.name for token in tokens)
            self._claim(folder, resumes=self.task.resumed and is_ours)
        folder.reload()
        super().recover(tokens)

    def _claim(self, folder: Any, *, resumes: bool) -> None:
        """Deals with output that is not this run's. A hidden file marks the folder as its own."""
        staging = self._writer.staging
        names = staging.names()
        if not resumes and not (self.task.resumed and _CLAIM in names):
            found = folder.existing() or [f"{staging.path}/{n}" for n in names if "commit" in n]
            if found and self._if_exists == "refuse":
                raise FileExistsError(
                    f"{shown(self._path)}/{found[0]} exists, and this run did not write it. "
                    "Remove it, or give the sink if_exists='replace' or 'append'."
                )
            if found and self._if_exists == "replace":
                folder.clear()
            elif self._if_exists != "append":
                folder.forget_columns()
        folder.persist(lambda: folder.folder().write(f"{staging.path}/{_CLAIM}", b""))

    def _begin_batch(self, tup: Tuple) -> int:
        if set(tup._fields) <= set(self._partition_by):
            raise Unwritable("partition_by has all the fields, so the files would have no column.")
        return super()._begin_batch(tup)

    def _destination(self, former: str | None) -> Any:
        from .writing.parquet_folder import ParquetFolder

        partition_by = () if former else self._partition_by
        path = former or self._path
        return ParquetFolder(self, path, self._options, self._connect_timeout, partition_by)


def _split(path: str) -> tuple[str, list[str]]:
    """Parts a folder from the fields of the folders below it, which are like `day={day}`."""
    root, _, last = path.rpartition("/")
    name, _, value = last.partition("=")
    if name and (value == f"{{{name}}}" or (not value and name[0] + name[-1] == "{}")):
        root, above = _split(root)
        return root, [*above, name.strip("{}")]
    if "{" in last and "}" in last:
        raise TopologyError(
            f"{shown(path)} cannot be a folder of Parquet files. The sink names the files itself, "
            "and each field's folder. Give it a plain folder, and partition_by=[...]."
        )
    return path, []
