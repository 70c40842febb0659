"""One task's share of a Parquet file, and how far the file has been read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from rainband.topology.connectors.common.urls import shown
from rainband.topology.connectors.files.locations import ListedFile, Locations
from rainband.topology.connectors.files.opened import UnreadableFile

from .columns import Columns, Source, file_columns
from .parquet_file import OpenParquet


@dataclass
class Progress:
    """What all tasks are known to have read of a file. It only grows, so copies can be merged.

    `groups` is None until the file has been opened, and 0 for a file that has been a dead letter.
    `done` has a bit for each row group that is over, and `begun` has the rows read of the others.
    """

    entry: ListedFile
    digest: int | None = None
    groups: int | None = None
    done: int = 0
    begun: dict[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, saved: tuple[Any, ...]) -> "Progress":
        entry, digest, groups, done, begun = saved
        return cls(ListedFile(*entry), digest, groups, done, dict(begun))

    def saved(self) -> tuple[Any, ...]:
        return self.entry[:4], self.digest, self.groups, self.done, tuple(self.begun.items())

    def merge(self, other: "Progress") -> None:
        if self.groups is None:
            self.digest, self.groups = other.digest, other.groups
        self.done |= other.done
        for group, rows in other.begun.items():
            self.begun[group] = max(rows, self.begun.get(group, 0))
        self.begun = {g: rows for g, rows in self.begun.items() if not self.done >> g & 1}

    @property
    def is_begun(self) -> bool:
        return bool(self.done or self.begun)

    @property
    def is_over(self) -> bool:
        return self.groups is not None and self.done.bit_count() >= self.groups


class Share:
    """The row groups of a file whose number leaves the remainder `first` when divided by `step`.

    It is one partition, called `key`. It is its own cursor for `EarliestFirst`.
    """

    def __init__(self, key: Any, progress: Progress, first: int = 0, step: int = 1) -> None:
        self.key, self.progress, self.first, self._step = key, progress, first, step
        self.path = progress.entry.path
        self.taken = 0  # rows, since the task opened
        self.file: OpenParquet | None = None
        self.sources: list[Source | None] = []
        self._group = first
        self._batches: Iterator[Any] | None = None
        self._batch: Any = None  # decoded, and not yet taken

    @property
    def cursor(self) -> "Share":
        return self

    def is_over(self) -> bool:
        groups = self.progress.groups
        while groups and self._group < groups and self.progress.done >> self._group & 1:
            self._group += self._step
        return groups is not None and self._group >= groups

    def backlog(self) -> float:
        """Returns about how many of the file's bytes are left for this task."""
        progress = self.progress
        if not progress.groups:
            return 0 if progress.groups == 0 else progress.entry.size / self._step
        left: float = sum(
            not progress.done >> group & 1
            for group in range(self._group, progress.groups, self._step)
        )
        if self.file and (rows := progress.begun.get(self._group)):
            left -= rows / self.file.rows_in(self._group)
        return progress.entry.size * left / progress.groups

    def attach(self, locations: Locations, columns: Columns, guessed: Mapping[str, Any]) -> bool:
        """Opens the file. Returns False if it is not the one that was read before."""
        self.file = file = OpenParquet(locations, self.path)
        if self.progress.is_begun and file.digest != self.progress.digest:
            return False
        try:
            self.sources = columns.sources(file_columns(file.schema, shown(self.path), guessed))
        except ValueError as error:
            raise UnreadableFile(f"{shown(self.path)} cannot be read: {error}.") from None
        self.progress.digest, self.progress.groups = file.digest, file.groups
        return True

    def start_again(self) -> None:
        self.progress, self._group = Progress(self.progress.entry), self.first

    def detach(self) -> None:
        if self.file:
            self.file.close()
        self.file = self._batches = self._batch = None

    def peek(self, count: int) -> Any:
        """Returns up to `count` rows of the file's own columns, or None if a row group ended."""
        assert self.file
        if self._batches is None:
            columns = list(dict.fromkeys(s.route[0] for s in self.sources if s and s.route))
            skip = self.progress.begun.get(self._group, 0)
            self._batches = self.file.batches(self._group, columns, skip)
        if self._batch is None:
            self._batch = next(self._batches, None)
        if self._batch is None:
            return self.end_group()
        return self._batch.slice(0, count)

    def take(self, count: int) -> None:
        assert self.file
        self._batch = self._batch.slice(count) if count < len(self._batch) else None
        self.taken += count
        rows = self.progress.begun[self._group] = self.progress.begun.get(self._group, 0) + count
        if rows >= self.file.rows_in(self._group):
            self.end_group()

    def end_group(self) -> None:
        self.progress.done |= 1 << self._group
        self.progress.begun.pop(self._group, None)
        self._batches = self._batch = None

    def where(self, index: int) -> str:
        """Returns the path and the number of the `index`th row not yet taken, for a message."""
        assert self.file
        before = sum(map(self.file.rows_in, range(self._group)))
        row = before + self.progress.begun.get(self._group, 0) + index + 1
        return f"{shown(self.path)}, row {row}"
