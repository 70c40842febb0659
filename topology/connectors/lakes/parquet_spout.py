"""The spout for Parquet files."""

import contextlib
import glob
import os
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from rainband.topology.components.base import Outputs, Spout
from rainband.topology.components.chained import unchained
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.extras import require

from ..common.urls import is_http, is_url, shown
from ..common.values.fields import FieldSpec
from ..files.earliest import FIRST_LINES
from ..files.locations import ListedFile, Locations
from ..files.opened import UnreadableFile
from ..files.paths import Path, resolve
from ..files.remote import Options

_IN_FOLDER = "/**/*.parquet"
_SAMPLED = 10  # how many of the first files, and of the last, give the columns and their types
_LONG_CALL = 0.05
_MAX_TUPLES, _MAX_WHOLE = 8192, 131_072  # rows of a call that emits tuples, or a whole batch


class ParquetSpout(Spout):
    """Emits a tuple for each row of Parquet files, and reads only the columns that are asked for.

    The tasks divide the files and their row groups between them. A folder with a name like
    `day=2025-03-14` gives a column too.

    Guarantee: exactly once under checkpoints, as long as the files are kept for it to rewind.

    Args:
        paths: a path, a glob, an fsspec URL, or a list of them. A folder stands for all the
            `.parquet` files below it.
        fields: the columns to read, as names, or as `{name: type}` or a record class to convert
            them. "address.city" reaches into a struct. By default, all the columns.
        follow: whether to wait for new files.
        shared: whether every node sees the local paths. If not, tasks run on the driver's node.
        storage_options: what fsspec needs to open the URLs.
    """

    backlog_in_bytes = True

    def __init__(
        self,
        paths: Path | Iterable[Path],
        fields: FieldSpec | None = None,
        follow: bool = False,
        *,
        shared: bool = False,
        storage_options: Options = None,
    ) -> None:
        require("pyarrow", "parquet", "ParquetSpout")
        from .reading.columns import Columns, guess_folder_types

        several = isinstance(paths, Iterable) and not isinstance(paths, (str, bytes))
        given: Any = paths if several else [paths]
        self._locations = locations = Locations(map(_pattern, given), storage_options)
        self._follow = follow
        self.on_driver_node: bool = locations.local and not shared
        files = self._listed(locations.checked_matches) if follow else locations.all_files()
        files = [file for file in files if not self._is_hidden(file.path)]
        self._files = [] if follow else files
        self._guessed = guess_folder_types(shown(file.path) for file in files)
        samples = self._sample(files)
        if fields is None and not samples:
            raise TopologyError("There is no file yet to take the fields from. Give fields=.")
        self._columns = Columns(fields, samples)
        self.outputs: Outputs = list(self._columns.names)

    def output_types(self) -> Mapping[str, object]:
        """Returns the type of each field whose type `fields` or the first files give."""
        return dict(self._columns.annotations)

    def arrow_schema(self) -> Any:
        """Returns the `pyarrow.Schema` of the rows, or None if Arrow alone cannot make a field.

        That is so for a field whose type is a function, an enum or a record class, and for one
        with no type that no file has shown yet.
        """
        import pyarrow

        names, types = self._columns.names, self._columns.types
        known = all(kind is not None for kind in types)
        return pyarrow.schema(zip(names, types, strict=True)) if known else None

    def open(self) -> None:
        from .reading.reader import Reader

        files: Any = self._listed if self._follow else self._files
        self._reader = Reader(self, self._locations, files, self._columns, self._guessed)
        self._batch_size, self._most_rows = 1, _MAX_TUPLES

    def positions(self) -> dict[Any, Any]:
        return self._reader.positions()

    def seek(self, positions: dict[Any, Any]) -> None:
        self._reader.seek(unchained(positions))

    def backlog(self) -> float:
        """Returns about how many bytes are left to read."""
        return self._reader.backlog()

    def next_tuple(self) -> None:
        """Emits a batch, which shrinks if the next step is slow: a checkpoint waits for this."""
        began, size = self.now(), self._batch_size
        while not (found := self._reader.peek(size, min(size, FIRST_LINES))):
            if not self._reader.has_more() or self.now() - began > _LONG_CALL:
                return
        (share, raw), began = found, self.now()
        failed: dict[int, Exception] = {}
        batch = self._columns.cast(raw, share.sources, failed)
        kept = [row for row in range(len(raw)) if row not in failed] if failed else range(len(raw))
        if kept:
            later = self._emit_batch(batch.take(kept) if failed else batch, share.key)
            failed |= {kept[row]: error for row, error in later.items()}
        for row, error in sorted(failed.items()):
            record = self._columns.record(raw, share.sources, row)
            self.reject(record, ValueError(f"{share.where(row)}: {error}"))
        self._reader.take(share, len(raw))
        if self.now() - began > _LONG_CALL:
            self._batch_size = max(len(raw) // 4, 1)
        else:
            self._batch_size = max(size, min(2 * len(raw), self._most_rows))

    def close(self) -> None:
        self._reader.close()

    def _emit_batch(self, batch: Any, partition: Any) -> dict[int, Exception]:
        """Emits a `RecordBatch` of the fields. Returns the errors of rows left out."""
        failed: dict[int, Exception] = {}
        if self.arrow_schema() is not None and self.offer_batch(batch, partition=partition):
            self._most_rows = _MAX_WHOLE
            return failed
        self._most_rows = _MAX_TUPLES
        rows = zip(*self._columns.values(batch, failed), strict=True)
        sound = (row for index, row in enumerate(rows) if index not in failed)
        self.emit_many(sound if failed else rows, partition=partition)
        return failed

    def _listed(self, matches: Any = None) -> list[ListedFile]:
        found: dict[object, ListedFile] = {}
        for pattern in self._locations.patterns:
            for file in (matches or self._locations.matches)(pattern):
                found.setdefault(file.stored_as, file)
        return [file for file in found.values() if not self._is_hidden(file.path)]

    def _is_hidden(self, path: str) -> bool:
        """Whether a file is in a folder such as Spark's `_temporary`, below a given folder."""
        for pattern in self._locations.patterns:
            if pattern.endswith(_IN_FOLDER) and fnmatchcase(path, pattern.replace("/**/", "/")):
                below = path.split("/")[pattern.count("/") - 1 : -1]
                if any(name[:1] in "._" and "=" not in name for name in below):
                    return True
        return False

    def _sample(self, files: list[ListedFile]) -> list[Any]:
        """Returns the columns of some files. A bad one is left for its task, unless all are bad."""
        from .reading.columns import file_columns
        from .reading.parquet_file import OpenParquet

        samples, errors = [], []
        for file in dict.fromkeys([*files[:_SAMPLED], *files[-_SAMPLED:]]):
            try:
                with contextlib.closing(OpenParquet(self._locations, file.path)) as opened:
                    samples.append(file_columns(opened.schema, shown(file.path), self._guessed))
            except (UnreadableFile, FileNotFoundError) as error:
                errors.append(str(error))
            except ValueError as error:
                errors.append(f"{shown(file.path)} cannot be read: {error}.")
            except OSError as error:
                raise TopologyError(str(error)) from None
        if errors and not samples and not self._follow:
            raise TopologyError(errors[0])
        return samples


def _pattern(path: Path) -> str:
    """Returns the glob for a path that names a folder, and any other path as it is."""
    found = resolve(path)
    name = found.rpartition("/")[2]
    if os.path.isdir(os.path.join(found, "_delta_log")):
        raise TopologyError(
            f"{found} is a Delta table, whose files may hold rows that were replaced or deleted. "
            "Give the list of its current files, DeltaTable(path).file_uris()."
        )
    if is_url(found):
        is_folder = not is_http(found) and "." not in name and not glob.has_magic(found)
    else:
        is_new = not os.path.exists(found) and "." not in name and not glob.has_magic(found)
        is_folder = os.path.isdir(found) or is_new
    return found.rstrip("/") + _IN_FOLDER if is_folder else found
