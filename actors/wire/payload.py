"""Batches many tuples or acks into one frame's payload, to spread the cost of the frame.

A batch of tuples is a series of records:

      RUN     input, time, edge, roots     what the tuples up to the next RUN have in common
              and perhaps a partition, and a lateness
      DEFINE  key, pickled class           see pickling.py
      a tuple                              its values; see codec.py

The parts of its tuples go with it, in the same order.

A batch of acks is a series of (verdict, root, xor).

The task's thread adds to a batch, and the transfer thread may take its contents at any moment. When
this module is compiled, no method here runs Python code, so the GIL makes each one atomic. When it
is interpreted, the methods take a lock.
"""

import threading
from collections.abc import Callable
from typing import Any

from rainband.topology.core import raw
from rainband.topology.core.binary.buffer import Buffer, Reader

from . import codec
from .codec import Row
from .frames import FRAME_COST, TUPLE_COST, Kind
from .pickling import Definitions, define

RUN = 0
DEFINE = 1
# The high bits of a RUN's input are flags, so that a run which needs none pays nothing for them.
PARTITIONED = 1 << 29  # the id of the tuples' partition follows the roots
LATE = 1 << 30  # how late the tuples are follows that
DELETED = 1 << 28  # the tuples remove rows from a table
COST, EACH = FRAME_COST, TUPLE_COST
ACK_FRAME_SIZE = 1 << 16


def deleted_mark() -> int:
    return DELETED


class Run:
    """Consecutive tuples that share their input, their time, and one edge of their tuple trees."""

    def __init__(self) -> None:
        self.input = 0
        self.late = 0
        self.deleted = False
        self.micros = 0
        self.edge = 0
        self.partition = 0
        self.roots = b""

    def read(self, reader: Reader) -> bool:
        """Reads a RUN or a DEFINE record. Returns True for a RUN."""
        data = reader.data
        if raw.get_u8(data, reader.at) == DEFINE:
            at = reader.skip(9)
            define(raw.get_u64(data, at + 1), reader.blob())
            return False
        at = reader.skip(21)
        self.input = raw.get_u32(data, at + 1)
        self.micros = raw.get_i64(data, at + 5)
        self.edge = raw.get_u64(data, at + 13)
        self.roots = reader.blob()
        self.partition = raw.get_i64(data, reader.skip(8)) if self.input & PARTITIONED else 0
        self.late = raw.get_i64(data, reader.skip(8)) if self.input & LATE else 0
        self.deleted = self.input & DELETED != 0
        self.input &= ~(PARTITIONED | LATE | DELETED)
        return True


def read_rows(payload: bytes, parts: list[Any] | None, widths: list[int]) -> list[Any]:
    """Decodes a batch into rows: the input, the time, the lateness, `deleted` and the values."""
    reader, run, rows = Reader(payload, parts), Run(), []
    while reader.at < reader.end:
        if raw.get_u8(payload, reader.at) <= DEFINE:
            run.read(reader)
            continue
        values = []
        for _ in range(widths[run.input]):
            values.append(codec.read_value(reader))
        rows.append((run.input, run.micros, run.late, run.deleted, values))
    return rows


def write_rows(rows: list[Any], fields: tuple[str, ...]) -> tuple[bytes, list[Any] | None]:
    """Encodes rows that have these fields into a payload and its parts. It undoes `read_rows`."""
    row, batch = Row(bytearray), OpenBatch(0, Kind.TUPLES, id, id)
    for input, micros, late, deleted, values in rows:
        row.encode(values, fields)
        batch.add_tuple(row, input | (DELETED if deleted else 0), micros, late, 0, 0, b"", 0)
    payload, parts = batch.take()
    return bytes(payload), parts


class OpenBatch(Buffer):
    """The batch that is being filled for one target task, and that link's credit."""

    def __init__(
        self,
        target: int,
        kind: Kind,
        on_open: Callable[["OpenBatch"], object],
        on_full: Callable[["OpenBatch"], object],
    ) -> None:
        Buffer.__init__(self)
        self.target = target
        self.kind = kind
        self._on_open = on_open
        self._on_full = on_full
        self._lock = threading.Lock()
        self._defined: set[int] = set()
        self._parts: list[Any] | None = None
        self._apart = 0  # the size of the parts
        self._serial = self._input = self._micros = self._late = self._partition = -1  # of the run
        self.reset()

    def reset(self) -> None:
        """Starts a new link. It has credit for one tuple, until the receiver has timed that."""
        self.take()
        self.spent = 0
        self.allowed = 1
        self.frame_size = 1 if self.kind is Kind.TUPLES else ACK_FRAME_SIZE

    def has_credit(self) -> bool:
        return self.spent < self.allowed

    def add_tuple(
        self,
        row: Row,
        input: int,
        micros: int,
        late: int,
        partition: int,
        serial: int,
        roots: bytes,
        edge: int,
    ) -> bool:
        """Appends a tuple. Returns True if it started a new run, and so used `edge`.

        The tuple joins the open run if that has the same input, time, lateness, partition and
        anchor. `serial` identifies the anchor.
        """
        if not raw.compiled():
            self._lock.acquire()
        before = self.size
        starts_run = serial != self._serial or input != self._input or micros != self._micros
        starts_run = starts_run or partition != self._partition or late != self._late
        if starts_run:
            self._serial, self._input, self._micros = serial, input, micros
            self._partition, self._late = partition, late
            self._start_run(roots, edge)
        if row.definitions is not None:
            self._define(row.definitions)
        at = self.claim(row.size)
        raw.put_prefix(self.data, at, row.data, row.size)
        if row.parts is not None:
            self._add_parts(row)
        self.spent += self.size - before + EACH + (0 if before else COST)
        self._added(before)
        return starts_run

    def add_verdict(self, verdict: int, root: int, xor: int) -> None:
        if not raw.compiled():
            self._lock.acquire()
        at = self.claim(17)
        raw.put_u8(self.data, at, verdict)
        raw.put_u64(self.data, at + 1, root)
        raw.put_u64(self.data, at + 9, xor)
        self._added(at)

    def take(self) -> tuple[Any, list[Any] | None]:
        """Empties the batch, and returns its payload and its parts."""
        if not raw.compiled():
            self._lock.acquire()
        payload = self.drain()
        parts, self._parts, self._apart = self._parts, None, 0
        self._serial = -1
        self._defined.clear()
        if not raw.compiled():
            self._lock.release()
        return payload, parts

    def _added(self, before: int) -> None:
        if not raw.compiled():
            self._lock.release()
        if self.size + self._apart >= self.frame_size:
            self._on_full(self)
        elif before == 0:
            self._on_open(self)

    def _add_parts(self, row: Row) -> None:
        self._parts = row.parts if self._parts is None else self._parts + (row.parts or [])
        self._apart += row.apart
        self.spent += row.apart

    def _start_run(self, roots: bytes, edge: int) -> None:
        at = self._record(RUN, 20, roots)
        flags = (PARTITIONED if self._partition else 0) | (LATE if self._late else 0)
        raw.put_u32(self.data, at, self._input | flags)
        raw.put_i64(self.data, at + 4, self._micros)
        raw.put_u64(self.data, at + 12, edge)
        if self._partition:
            at = self.claim(8)
            raw.put_i64(self.data, at, self._partition)
        if self._late:
            at = self.claim(8)
            raw.put_i64(self.data, at, self._late)

    def _record(self, tag: int, fixed: int, blob: bytes) -> int:
        """Writes a tag, a gap of `fixed` bytes and a blob; returns where the gap is."""
        at = self.claim(5 + fixed + len(blob))
        raw.put_u8(self.data, at, tag)
        raw.put_u32(self.data, at + 1 + fixed, len(blob))
        raw.put_bytes(self.data, at + 5 + fixed, blob)
        return at + 1

    def _define(self, definitions: Definitions) -> None:
        for key, definition in definitions.items():
            if key not in self._defined:
                self._defined.add(key)
                at = self._record(DEFINE, 8, definition)
                raw.put_u64(self.data, at, key)
