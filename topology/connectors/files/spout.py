"""What the file spouts share."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from rainband.topology.components.base import Spout
from rainband.topology.components.chained import unchained
from rainband.topology.core.errors import TopologyError

from ..common.outages import Outage, Unreachable
from ..common.urls import shown
from ..common.values.fields import FieldConverter
from .cursor import LineCursor
from .decoding import Garbled, check_encoding
from .earliest import FIRST_LINES
from .following.follower import Follower
from .following.past import past_rotations
from .locations import Locations
from .opened import UnreadableFile
from .paths import Path
from .pieces import Pieces, can_split
from .remote import Options

_LONG_CALL = 0.05
_MAX_BATCH = 256
_QUICK_LINE = 10e-6  # seconds; at this pace even a block of the shortest lines is a short call
_MAX_TRIED = 20  # unreadable files in which a layout is looked for, while a topology is built


class FileSpout(Spout):
    """Finds files and their lines. A subclass turns the lines into tuples."""

    backlog_in_bytes = True
    _splits = True  # whether a file may be split between tasks: true if no record spans lines
    _first_record_line = 1  # the first line of a file that can hold a record

    def __init__(
        self,
        paths: Path | Iterable[Path],
        *,
        follow: bool = False,
        encoding: str | None = None,
        shared: bool = False,
        storage_options: Options = None,
    ) -> None:
        self._locations = locations = Locations(paths, storage_options)
        self._follow, self._encoding = follow, check_encoding(encoding)
        self.on_driver_node: bool = locations.local and not shared
        self._past = past_rotations(locations) if follow else {}
        self._files = [
            (entry, self._splits and can_split(locations, entry, self._encoding))
            for entry in ([] if follow else locations.all_files())
        ]

    def open(self) -> None:
        self._batch_size = 1
        self._is_quick = False
        self._doubted = False
        self._outage = Outage(self, self._locations.shown, math.inf)
        self._source = (
            Follower(self, self._locations, self._past, self._encoding, self._first_record_line)
            if self._follow
            else Pieces(self, self._locations, self._files, self._encoding)
        )

    def positions(self) -> dict[Any, Any]:
        return self._source.positions()

    def backlog(self) -> float:
        """Returns how many bytes are left to read."""
        return self._source.backlog()

    def seek(self, positions: dict[Any, Any]) -> None:
        self._source.seek(unchained(positions))

    def next_tuple(self) -> None:
        """Emits a batch, which shrinks if the next step is slow: a checkpoint waits for this."""
        began = self.now()
        self._emitted = False
        while not self._emitted and self.now() - began <= _LONG_CALL and self._outage.is_due():
            if not self._advance():
                return
            slow = self.now() - began > _LONG_CALL
            self._batch_size = (
                max(self._batch_size // 4, 1) if slow else min(2 * self._batch_size, _MAX_BATCH)
            )

    def reject(self, record: Any, error: Exception, *, id: Any = None) -> None:
        self._emitted = True
        super().reject(record, error, id=id)

    def close(self) -> None:
        self._source.close()

    def _advance(self) -> bool:
        """Reads a batch of the next file, and returns whether there was any file to read."""
        try:
            if current := self._source.current():
                self._read(*current)
        except (Unreachable, UnreadableFile, FileNotFoundError) as error:
            if self._emitted:  # the batch cannot be read again, or the error is a later step's
                raise
            if isinstance(error, Unreachable):
                self._source.interrupted()
                self._outage.failed(error)
            else:
                self._source.give_up(error)
            return False
        self._outage.answered()
        return current is not None

    def _read(self, partition: Any, cursor: LineCursor) -> None:
        began, before = self.now(), cursor.taken
        if before < FIRST_LINES or not self._read_block(partition, cursor):
            self._read_lines(partition, cursor)
        count = cursor.taken - before
        self._is_quick = self._batch_size == _MAX_BATCH and self.now() - began < count * _QUICK_LINE
        if not self._doubted and (doubt := cursor.doubt()):
            self._doubted = True
            self.log.warning("%s %s", shown(cursor.path), doubt)
        if not count or cursor.ends_after(0):
            self._source.exhausted()

    def _read_lines(self, partition: Any, cursor: LineCursor) -> None:
        count, used = self._batch_size, 0
        if cursor.taken < FIRST_LINES and self.partition_time(partition) is not None:
            count = FIRST_LINES
        while lines := cursor.peek(count):
            whole = len(lines) < count or cursor.ends_after(len(lines))
            used = self._emit_lines(
                lines, cursor, partition, last=whole and _should_stop_waiting(cursor, lines)
            )
            if used or whole:
                break
            count *= 4  # a record spans more lines than were fetched
        cursor.take(used)

    def _read_block(self, partition: Any, cursor: LineCursor) -> bool:
        """Emits a block with no look at each line, if the spout can. Returns whether it did."""
        return False

    def _emit_all(self, rows: Iterable[Any], partition: Any) -> None:
        self._emitted = True
        self.emit_many(rows, partition=partition)

    def _emit_batch(self, batch: Any, partition: Any) -> None:
        """Emits an Arrow batch whole, or as rows if the next steps do not take it."""
        self._emitted = True
        if not self.offer_batch(batch, partition=partition):
            from rainband.topology.arrow.rows import to_rows

            self.emit_many(to_rows(batch), partition=partition)

    def _emit_lines(
        self, lines: list[str], cursor: LineCursor, partition: Any, *, last: bool
    ) -> int:
        """Emits what `lines` hold, and returns how many of them it used.

        `last` means that no more lines will come, so an incomplete record must be refused.
        """
        raise NotImplementedError

    def _emit_rows(
        self,
        columns: Sequence[FieldConverter],
        cells: Sequence[Sequence[Any]],
        origins: Iterable[tuple[int, str]],
        cursor: LineCursor,
        partition: Any,
    ) -> None:
        """Converts and emits rows.

        `cells` is arranged by column. `origins` has each row's index among the lines, and its text.
        """
        failures: dict[int, ValueError] = {}
        values = [
            column.read_all(own, failures) for column, own in zip(columns, cells, strict=True)
        ]
        emit, rows = self.emit, zip(*values, strict=True)
        self._emitted |= any(cells)
        if not failures:
            self.emit_many(rows, partition=partition)
            return
        for index, (row, origin) in enumerate(zip(rows, origins, strict=True)):
            if index in failures:
                self._refuse(cursor, *origin, str(failures[index]))
            else:
                emit(row, partition=partition)

    def _refuse(self, cursor: LineCursor, index: int, text: str, why: str = "") -> None:
        record, why = (text.raw, text.why) if isinstance(text, Garbled) else (text, why)
        self.reject(record, ValueError(f"{cursor.where(index)}: {why}"))

    def _first_layout(self, find: Any) -> Any:
        """Calls `find` on each file until it returns a layout. Used while building a topology.

        A file that cannot be read is left for its task to report, unless none can be read.
        """
        locations, errors = self._locations, []
        listed = (e for pattern in locations.patterns for e in locations.checked_matches(pattern))
        for entry in listed if self._follow else (entry for entry, _ in self._files):
            cursor = LineCursor(entry.path)
            cursor.final = not self._follow
            try:
                cursor.attach(locations.open(entry.path), self._encoding)
                if (layout := find(cursor)) is not None:
                    return layout
            except (OSError, ValueError) as error:
                errors.append(error)
                if not isinstance(error, UnreadableFile) or len(errors) == _MAX_TRIED:
                    break
            finally:
                cursor.detach()
        if errors:
            raise TopologyError(str(errors[0]))
        return None


def _should_stop_waiting(cursor: LineCursor, lines: list[str]) -> bool:
    """Whether to stop waiting for the end of the record that begins with these lines."""
    return cursor.final or cursor.is_full() or len(lines) > (20 if cursor.quiet else 10_000)
