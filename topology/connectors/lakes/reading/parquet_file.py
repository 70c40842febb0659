"""Opens a Parquet file, and reads its row groups in batches of a bounded size."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from rainband.topology.connectors.common.urls import is_url, shown
from rainband.topology.connectors.files.locations import Locations
from rainband.topology.connectors.files.opened import UnreadableFile

MAX_ROWS = 131_072
_FIRST_ROWS = 8192  # of a batch, until one has shown how large the rows are once decoded
_BATCH_BYTES = 4 * 2**20
_BUFFER, _BUFFER_REMOTE = 2**16, 2**20  # for each column that is read
_TAIL = 2**14  # how many of a file's last bytes tell it from another


class Unfinished(UnreadableFile):
    """A file has no footer, perhaps because it is still being written."""


class OpenParquet:
    """An open file. `digest` is a hash of its end, where the sizes and statistics of its data are.

    It raises `UnreadableFile` for a fault of the file, and lets the errors of its store through.
    """

    compressed = True  # a place in a row group is reached only by decoding all before it

    def __init__(self, locations: Locations, path: str) -> None:
        self._name, self._row_bytes = shown(path), 0
        self._raw = locations.open_raw(path, cache_type="none")
        try:
            self._raw.seek(max(self._raw.seek(0, os.SEEK_END) - _TAIL, 0))
            tail = self._raw.read(_TAIL)
            if not tail.endswith((b"PAR1", b"PARE")):
                raise Unfinished(
                    f"{self._name} is no Parquet file, or is cut off. Replace it, or narrow the "
                    "glob."
                )
            self.digest = xxhash.xxh3_64_intdigest(tail)
            buffer = _BUFFER_REMOTE if is_url(path) else _BUFFER
            with self._explained("its footer"):
                self._file = pq.ParquetFile(
                    _Source(self._raw),
                    buffer_size=buffer,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    coerce_int96_timestamp_unit="us",  # in nanoseconds, the year 9999 would wrap
                )
                self.schema = self._file.schema_arrow
        except BaseException:
            self._raw.close()
            raise
        self.groups: int = self._file.num_row_groups

    def rows_in(self, group: int) -> int:
        return int(self._file.metadata.row_group(group).num_rows)

    def batches(self, group: int, columns: Sequence[str], skip: int) -> Iterator[Any]:
        """Yields some columns of a row group, without its first `skip` rows."""
        about = self._file.metadata.row_group(group)
        rows = _BATCH_BYTES * about.num_rows // max(about.total_byte_size, 1)
        most = _BATCH_BYTES // self._row_bytes if self._row_bytes else _FIRST_ROWS
        with self._explained(f"row group {group}"):
            left = about.num_rows
            for batch in self._file.iter_batches(
                max(min(rows, most, MAX_ROWS), 1), [group], columns, use_threads=False
            ):
                row_bytes = batch.get_total_buffer_size() // max(len(batch), 1) + 1
                self._row_bytes = max(self._row_bytes, row_bytes)
                left -= len(batch)
                if skip < len(batch):
                    yield batch.slice(skip)
                skip = max(skip - len(batch), 0)
            if left:
                raise ValueError(f"it lacks {left:,} of its rows")

    def close(self) -> None:
        self._raw.close()

    @contextlib.contextmanager
    def _explained(self, part: str) -> Iterator[None]:
        try:
            yield
        except _StoreError as error:
            raise error.args[0] from None
        except (OSError, ValueError, pa.ArrowException) as error:
            why = " ".join(str(error).split()).rstrip(".")
            raise UnreadableFile(
                f"{self._name} is damaged in {part} ({why}). Replace it."
            ) from None


class _StoreError(Exception):
    """Carries a store's error through Arrow, whose own errors for damage are `OSError`s too."""


class _Source:
    closed = False

    def __init__(self, raw: Any) -> None:
        self._raw, self.seek, self.tell = raw, raw.seek, raw.tell

    def read(self, size: int) -> Any:
        try:
            return self._raw.read(size)
        except OSError as error:
            raise _StoreError(error) from None

    def close(self) -> None:
        pass
