"""Keeps a lake sink's rows beside its table until there are enough of them for a good file.

A *writer* is one task, from `open` to `close`. It stores its rows in numbered *chunks*, at least
one for each checkpoint. A *roll* writes a run of chunks to the table.

1. `prepare` stores a chunk. The token has only numbers: of the last chunk, and of those at which a
   roll ends. So whoever makes a roll makes the same one.
2. `commit` stores the token beside the chunks, since a run may keep no checkpoints. Then it makes
   each roll that is due, sets the writer's mark in the table, and removes the chunks.
3. After a fault, a new task rolls all that a former writer had committed, and removes the rest.
"""

import contextlib
import json
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa
import xxhash

from rainband.topology.arrow import schemas
from rainband.topology.components.context import Task

from .destination import Destination
from .folders import Folder
from .spool import DELETED, MEMORY, Spool, decoded, encoded

HIDDEN = "_rainband"
_COMMITTED = "committed"


@dataclass
class Backlog:
    """A writer's chunks: those up to `written` are in the table, and those up to `staged` exist."""

    target: str
    owner: str
    writer: str
    key: list[str] | None
    written: int = 0
    staged: int = 0
    rolls: list[int] = field(default_factory=list)

    def merge(self, other: "Backlog") -> None:
        self.written, self.staged = max(self.written, other.written), max(self.staged, other.staged)
        self.rolls = sorted({*self.rolls, *other.rolls})


def owner_of(task: Task) -> str:
    return xxhash.xxh3_64_hexdigest(repr((task.topology, task.component)).encode())


def writer_name(index: int, incarnation: int, unique: str) -> str:
    return f"{index}-{incarnation}-{unique}"


def writer_of(name: str) -> tuple[str, int, int] | None:
    """Returns the writer that a staged file is from, with its task's index and its incarnation."""
    writer = name.partition(".")[0]
    parts = writer.split("-")
    is_writer = len(parts) == 3 and parts[0].isdigit() and parts[1].isdigit()
    return (writer, int(parts[0]), int(parts[1])) if is_writer else None


class Staging:
    """The hidden folder of one step, which `owner` stands for."""

    def __init__(self, destination: Destination, owner: str) -> None:
        self.destination, self.path = destination, f"{HIDDEN}/{owner}"
        self._kept: dict[str, Any] = {}  # some chunks that this task stored, to save reading them
        self._kept_bytes = 0

    def store(self, writer: str, number: int, table: Any) -> None:
        data = encoded(table).to_pybytes()
        self.destination.persist(lambda: self._folder().write(self._chunk(writer, number), data))
        if self._kept_bytes + table.nbytes <= MEMORY // 2:
            self._kept[self._chunk(writer, number)] = table
            self._kept_bytes += table.nbytes

    def note_committed(self, backlog: Backlog) -> None:
        name, data = f"{self.path}/{backlog.writer}.{_COMMITTED}", json.dumps(asdict(backlog))
        self.destination.persist(lambda: self._folder().write(name, data.encode()))

    def names(self) -> list[str]:
        folder = self.destination.folder()
        return self.destination.persist(lambda: folder.names(self.path)) if folder else []

    def committed(self, writer: str) -> Backlog | None:
        name = f"{self.path}/{writer}.{_COMMITTED}"
        with contextlib.suppress(FileNotFoundError):
            return Backlog(
                **json.loads(self.destination.persist(lambda: self._folder().read(name)))
            )
        return None

    def remove(self, name: str) -> None:
        if (table := self._kept.pop(f"{self.path}/{name}", None)) is not None:
            self._kept_bytes -= table.nbytes
        self.destination.persist(lambda: self._folder().remove(f"{self.path}/{name}"))

    def roll(self, backlog: Backlog) -> None:
        """Makes the rolls that the table lacks, and moves `backlog.written` on."""
        for last in backlog.rolls:
            before = backlog.written
            while backlog.written < last:
                backlog.written = max(backlog.written, self.destination.mark(backlog.writer))
                if backlog.written < last:
                    self._write(backlog, backlog.written + 1, last)
            for number in range(before + 1, last + 1):
                self.remove(f"{backlog.writer}.{number}.arrows")
        if backlog.rolls and backlog.written >= backlog.staged:
            self.remove(f"{backlog.writer}.{_COMMITTED}")

    def _write(self, backlog: Backlog, first: int, last: int) -> None:
        table, writer = self.destination, backlog.writer
        chunks = (self._read(writer, number) for number in range(first, last + 1))
        try:
            spool = Spool(chunks, table.partition_by, backlog.key)
        except FileNotFoundError:
            if table.mark(writer) >= first:  # another task has made the roll meanwhile
                return
            raise FileNotFoundError(
                f"Rows that were staged in {table.name}/{self.path} are gone, and the table does "
                "not have them. Put that folder back, or start afresh."
            ) from None
        with contextlib.closing(spool):
            spool.columns = self._columns(spool.seen)
            table.write(spool, writer, first, last)
        if table.mark(writer) < first:
            raise OSError(f"{table.name} was written to, but has not kept the mark of that.")

    def _columns(self, seen: Any) -> Any:
        """Returns the types to write, once the table has a column for all that the rows hold."""
        table = self.destination
        fields = [field for field in seen if field.name != DELETED]
        valued = [f for f in fields if not pa.types.is_null(f.type) or f.name in table.partition_by]
        if not table.keeps_nulls and not table.columns.num_fields:
            valued = fields
        wanted = pa.struct([field.with_type(schemas.completed(field.type)) for field in valued])
        table.settle(wanted)
        known = {field.name: field.with_nullable(True) for field in table.columns}
        if table.keeps_nulls:
            whole = schemas.union(pa.struct(known.values()), seen)
            return pa.struct([whole.field(field.name) for field in seen])
        kept = (field for field in seen if field.name in known or field.name == DELETED)
        return pa.struct([known.get(field.name, field) for field in kept])

    def _read(self, writer: str, number: int) -> Any:
        if (name := self._chunk(writer, number)) in self._kept:
            return self._kept[name]
        return decoded(self.destination.persist(lambda: self._folder().read(name)))

    def _chunk(self, writer: str, number: int) -> str:
        return f"{self.path}/{writer}.{number}.arrows"

    def _folder(self) -> Folder:
        if (folder := self.destination.folder()) is None:
            raise FileNotFoundError(self.path)
        return folder
