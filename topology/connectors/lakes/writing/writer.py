"""One task of a lake sink: it decides when to store a chunk and when to roll. See staging.py."""

import contextlib
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rainband.topology.arrow import rows
from rainband.topology.components.stateful import Sink

from .destination import Destination
from .spool import MEMORY, joined
from .staging import Backlog, Staging, owner_of, writer_name, writer_of

MAX_CHUNKS = 2000  # in one roll
MAX_PARTITIONS = 100_000  # in one roll
MOST_FILES = 16  # a roll is due when it has as many bytes as this many whole files
_CHUNK_BYTES = 16 * 2**20
_SAMPLE = 8192  # rows


class Writer:
    """`reach` opens the destination that a token names, for a sink that has been given another."""

    def __init__(
        self,
        sink: Sink,
        reach: Callable[[str | None], Destination],
        key: Sequence[str] | None,
        roll_bytes: int,
        roll_after: float,
    ) -> None:
        task = sink.task
        self._sink, self._reach = sink, reach
        self._roll_bytes, self._roll_after = roll_bytes, roll_after
        self.destination = reach(None)
        owner = owner_of(task)
        self.staging = Staging(self.destination, owner)
        writer = writer_name(task.index, task.incarnation, secrets.token_hex(4))
        self._own = Backlog(self.destination.name, owner, writer, None if key is None else [*key])
        self._noted: Any = None  # the last token that was stored beside the chunks
        self._held: list[Any] = []  # tables for the next chunk
        self._held_bytes = 0
        self._former: list[tuple[Staging, Backlog]] | None = None  # None until they are sought
        self.is_ending = False
        self._begin_roll()

    def holds_output(self) -> bool:
        return self._former != [] or self._own.written < self._own.staged

    def add(self, table: Any) -> None:
        self._held.append(table)
        self._held_bytes += table.nbytes
        if self._held_bytes >= min(_CHUNK_BYTES, self._roll_bytes):
            self._store()

    def prepare(self) -> dict[str, Any] | None:
        if self._former is None:  # under tuple trees, `recover` is not called on a replacement
            self.recover([])
        self._store()
        own = self._own
        if self._chunks and (self.is_ending or self._sink.now() >= self._due):
            self._end_roll()
        return asdict(own) if own.written < own.staged else None

    def commit(self, token: dict[str, Any] | None) -> None:
        self._roll_former()
        if token is None:
            return
        backlog, own = Backlog(**token), self._own
        if backlog.writer != own.writer:
            return self._adopt([backlog])
        backlog.written = own.written
        if backlog.written < backlog.staged and token != self._noted:
            self.staging.note_committed(backlog)
            self._noted = token
        self.staging.roll(backlog)
        own.written = backlog.written
        own.rolls = [last for last in own.rolls if last > own.written]
        return None

    def recover(self, tokens: list[Any]) -> None:
        """Takes over from this task's former writers, and from its share of the tasks that left."""
        task, saved = self._sink.task, [Backlog(**token) for token in tokens if token]
        named = {backlog.writer for backlog in saved}

        def is_former(name: str) -> bool:
            writer, index, incarnation = writer_of(name) or (self._own.writer, 0, 0)
            is_over = writer in named or incarnation <= task.incarnation
            return writer != self._own.writer and index % task.count == task.index and is_over

        names = list(filter(is_former, self.staging.names()))
        noted = map(self.staging.committed, {name.partition(".")[0] for name in names})
        self._former = []
        self._adopt([*filter(None, noted), *(b for b in saved if is_former(b.writer))])
        waiting = {backlog.writer for _, backlog in self._former}
        for name in set(names).intersection(self.staging.names() if names else ()):
            if name.partition(".")[0] not in waiting:
                self.staging.remove(name)

    def _begin_roll(self) -> None:
        self._sizes: Counter[str] = (
            Counter()
        )  # about how many bytes each partition's file will have
        self._chunks = 0
        self._memory = 0
        self._sampled = 0
        self._ratio = 1.0  # of a size in Parquet to that in memory
        self._due = 0.0

    def _adopt(self, backlogs: list[Backlog]) -> None:
        found: dict[str, Backlog] = {}
        for backlog in backlogs:
            found.setdefault(backlog.writer, backlog).merge(backlog)
        self._former = self._former or []
        for backlog in sorted(found.values(), key=lambda each: writer_of(each.writer) or ()):
            backlog.rolls = sorted({*backlog.rolls, backlog.staged})
            staging = self._staging_of(backlog)
            backlog.written = max(backlog.written, staging.destination.mark(backlog.writer))
            if backlog.written < backlog.staged:
                self._former.append((staging, backlog))
                if staging.destination.folder():
                    staging.note_committed(backlog)
        self._roll_former()

    def _staging_of(self, backlog: Backlog) -> Staging:
        """Finds a writer's chunks, after the table was moved or the sink was given another."""
        staging = Staging(self.destination, backlog.owner)
        if backlog.target == self._own.target or self.destination.mark(backlog.writer):
            return staging
        if any(name.startswith(backlog.writer) for name in staging.names()):
            return staging
        return Staging(self._reach(backlog.target), backlog.owner)

    def _roll_former(self) -> None:
        while self._former and self._can_roll(self._former[0][0].destination):
            staging, backlog = self._former[0]
            staging.roll(backlog)
            del self._former[0]

    def _can_roll(self, destination: Destination) -> bool:
        """Whether the table has a column. Until it has, rows of nothing but nulls must wait."""
        return self.is_ending or destination.keeps_nulls or destination.columns.num_fields > 0

    def _store(self) -> None:
        if not self._held:
            return
        table, own, by = joined(self._held), self._own, self.destination.partition_by
        self.staging.store(own.writer, own.staged + 1, table)
        size = self._size_in_files(table)
        self._held, self._held_bytes = [], 0
        own.staged += 1
        if not self._chunks:
            self._due = self._sink.now() + self._roll_after
        self._chunks += 1
        self._memory += table.nbytes
        if by and own.key is None:
            counts = table.group_by(list(by), use_threads=False).aggregate([([], "count_all")])
            for *partition, count in rows.to_rows(counts):
                self._sizes[repr(partition)] += size * count // len(table) + 1
        else:
            self._sizes[""] += size
        if (
            max(self._sizes.values()) >= self._roll_bytes
            or self._sizes.total() >= MOST_FILES * self._roll_bytes
            or len(self._sizes) >= MAX_PARTITIONS
            or self._chunks >= MAX_CHUNKS
            or (own.key is not None and self._memory >= MEMORY)  # a merge is made in memory
        ):
            self._end_roll()

    def _size_in_files(self, table: Any) -> int:
        """Estimates a chunk's size as Parquet, from the largest sample of this roll so far."""
        sample = table.slice(0, _SAMPLE)
        if len(sample) >= 2 * self._sampled:
            sink, empty = pa.MockOutputStream(), pa.MockOutputStream()
            with contextlib.suppress(pa.ArrowNotImplementedError):  # a struct with no field yet
                pq.write_table(sample, sink, compression="zstd")
                pq.write_table(sample.slice(0, 0), empty)
            self._sampled = len(sample)
            self._ratio = min((sink.size() - empty.size()) / max(sample.nbytes, 1), 1.0) or 1.0
        return int(table.nbytes * self._ratio) + 1

    def _end_roll(self) -> None:
        if self._can_roll(self.destination):
            self._own.rolls.append(self._own.staged)
            self._begin_roll()
