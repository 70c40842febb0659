"""One connected spell of the spout: the checks, a snapshot if one is needed, and then the log.

`run` is a generator. After each row or message it yields whether that was a change, and it yields
None when it would have to wait. So a checkpoint can fall anywhere, even in a huge transaction, and
`LogPlace` says where that was.
"""

import contextlib
import time
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

from rainband.topology.components.base import Spout

from . import catalog, pgoutput
from .catalog import Definition
from .pgoutput import HEADER, LogStream
from .rows import RowEmitter
from .server import PostgresServer, SetupError, quoted, results
from .slots import ReplicationSlot, SlotState, log_end

Steps = Generator[bool | None, None, None]

_PATIENCE = 3.0  # seconds that a new slot may take before the status says why
_KEEPALIVE, _BEGIN, _COMMIT, _RELATION, _INSERT, _UPDATE, _DELETE, _TRUNCATE = b"kBCRIUDT"


@dataclass(frozen=True)
class TableChoice:
    """What the spout reads. `types` has each column's annotation, as when the spout was built."""

    table: str
    types: Mapping[str, Any]
    key: tuple[str, ...]
    extras: tuple[str, ...]
    publication: str
    takes_all: bool


@dataclass
class LogPlace:
    """What a checkpoint stores."""

    snapshots: int = 0  # how many have been begun
    slot: str = ""
    system: str = ""  # the server's identifier
    fingerprint: str = ""  # of the table's definition
    lsn: int | None = None  # all that commits before this is emitted; None until a snapshot ends
    transaction: int = 0  # where the transaction commits that is partly emitted
    done: int = 0  # how many of its changes are


class Outdated(Exception):
    """The table's definition has changed, so the session must begin again, with a snapshot."""


class ChangeSession:
    def __init__(
        self, spout: Spout, server: PostgresServer, reading: TableChoice, slot: str, place: LogPlace
    ) -> None:
        self._spout, self._server, self._reading = spout, server, reading
        self._slot_name, self._place = slot, place
        self._columns = list(reading.types)
        self._open = contextlib.ExitStack()
        self._side: Any = None  # the connection for all but the rows and the log
        self._stream: LogStream | None = None
        self._is_ready = self._in_transaction = False
        self._end = 0  # of the server's log, when it was last asked
        self._unread = 0  # about how many bytes of the snapshot are left
        self._ignored: set[str] = set()

    def run(self) -> Steps:
        place, self._side = self._place, self._connect()
        catalog.check_settings(self._side)
        self._read_definition(self._side)
        catalog.check_rights(self._side, self._definition, self._columns)
        replication = self._connect(replication=True)
        catalog.publish(self._side, self._definition, self._columns, self._reading.publication)
        system = str(replication.execute("IDENTIFY_SYSTEM").fetchone()[0])
        slot = ReplicationSlot(self._server, self._side, self._slot_name)
        state = slot.claim(self._spout)
        if place.lsn is not None and place.slot == self._slot_name:
            slot.check_reaches(place.lsn, system, place.system)
        if place.lsn is not None and (place.slot, place.fingerprint) != (
            self._slot_name,
            self._fingerprint(self._side, self._definition),
        ):
            self._spout.log.warning(
                "The slot, the publication or the table's definition has changed. Taking a new "
                "snapshot, to bring the rows up to date."
            )
            place.lsn = None
        if place.lsn is None:
            yield from self._snapshot(slot, state, replication, system)
            replication = self._connect(replication=True)
        assert place.lsn is not None
        stream = LogStream(replication)
        yield from stream.start(self._slot_name, self._reading.publication, place.lsn)
        slot.check_reaches(place.lsn, system, place.system)  # now nothing else can move it
        self._stream, self._is_ready, self._end = stream, True, log_end(self._side)
        yield from self._follow(stream)

    def probe(self) -> None:
        """Finds the end of the log, and raises if the table has changed in a way that it omits."""
        if self._is_ready:
            self._end = log_end(self._side)
            now = catalog.describe(self._side, self._reading.table)
            if self._fingerprint(self._side, now) != self._place.fingerprint:
                raise Outdated

    def confirm(self, committed: LogPlace) -> None:
        """Lets the slot advance to a checkpoint's place, unless that is from an older snapshot."""
        if self._stream:
            is_current = committed.snapshots == self._place.snapshots
            self._stream.report(self._place.lsn or 0, (committed.lsn or 0) if is_current else 0)

    @property
    def is_ready(self) -> bool:
        """Whether it has got as far as reading rows."""
        return self._is_ready

    def is_caught_up(self) -> bool:
        return bool(self._stream) and not self._in_transaction and not self.backlog()

    def backlog(self) -> int:
        lsn = self._place.lsn
        return max(self._unread if lsn is None else self._end - lsn, 0)

    def close(self) -> None:
        self._stream = None
        self._open.close()

    def _connect(self, *, replication: bool = False) -> Any:
        connection = self._server.connect(replication=replication)
        self._open.callback(connection.close)
        return connection

    def _fingerprint(self, connection: Any, definition: Definition) -> str:
        return catalog.fingerprint(connection, definition, self._columns, self._reading.publication)

    def _read_definition(self, connection: Any) -> None:
        from .values import column_readers

        reading = self._reading
        self._definition = found = catalog.describe(connection, reading.table)
        again = "Start the topology again, so that the spout is built for the table as it is now."
        if lacking := [name for name in self._columns if name not in found.columns]:
            raise SetupError(f"{found.table.sql} no longer has a column {lacking[0]!r}. {again}")
        if found.key != reading.key:
            raise SetupError(f"The key of {found.table.sql} is now {list(found.key)}. {again}")
        readers = column_readers(connection, [found.columns[name].type for name in self._columns])
        for name, reader in zip(self._columns, readers, strict=True):
            if reader.annotation != reading.types[name]:
                raise SetupError(
                    f"The column {name!r} of {found.table.sql} has a new type. {again}"
                )
        loaders = [reader.load for reader in readers]
        self._rows = RowEmitter(self._spout, self._columns, loaders, reading.key, reading.extras)
        self._rows.version = self._place.snapshots

    def _snapshot(
        self, slot: ReplicationSlot, state: SlotState | None, replication: Any, system: str
    ) -> Steps:
        place = self._place
        lsn, name = yield from self._export(slot.export_snapshot(replication, state))
        connection = self._connect()
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        connection.execute(f"SET TRANSACTION SNAPSHOT '{name}'")
        replication.close()  # which drops a temporary slot
        place.snapshots += 1
        self._read_definition(connection)
        definition, rows = self._definition, self._rows
        place.slot, place.system, place.transaction, place.done = self._slot_name, system, 0, 0
        place.fingerprint = self._fingerprint(connection, definition)
        query = f"SELECT {', '.join(map(quoted, self._columns))} FROM {definition.source}"
        for result in results(connection, f"{query} LIMIT 0"):  # this locks out any ALTER TABLE
            yield None if result is None else False
        if catalog.was_rewritten(connection, definition):
            raise Outdated
        (now,) = connection.execute("SELECT extract(epoch FROM now())::float8").fetchone()
        rows.enter(lsn, now)
        self._is_ready, self._unread = True, catalog.size_of(connection, definition)
        numbers = range(len(self._columns))
        for result in results(connection, query, row_by_row=True):
            if result is not None and result.ntuples:
                texts = [result.get_value(0, number) for number in numbers]
                self._unread -= 28 + sum(map(len, filter(None, texts)))  # with a row's header
                rows.upsert(texts)
            yield None if result is None else True
        connection.close()
        if place.snapshots > 1:
            rows.truncate(only_older=True)
        place.lsn = lsn

    def _export(
        self, exporting: Generator[None, None, tuple[int, str]]
    ) -> Generator[None, None, tuple[int, str]]:
        began, is_slow = time.monotonic(), False
        while True:
            try:
                next(exporting)
            except StopIteration as end:
                if is_slow:
                    self._spout.set_problem(None)
                found: tuple[int, str] = end.value
                return found
            if is_slow := time.monotonic() - began > _PATIENCE:
                self._spout.set_problem(
                    f"{self._server.name} cannot begin a snapshot until its open transactions "
                    "that have written are over. See backend_xid in pg_stat_activity."
                )
            yield None

    def _follow(self, stream: LogStream) -> Steps:
        place, rows, oid = self._place, self._rows, self._definition.table.oid
        places: list[int] = []  # where each of the spout's columns is in the log's rows
        seen = 0
        while True:
            if (frame := stream.read()) is None:
                yield None
                continue
            kind = frame[0] if frame[0] == _KEEPALIVE else frame[HEADER]
            if kind == _KEEPALIVE and not self._in_transaction:
                # This moves the slot past other tables' changes, however quiet this table is.
                place.lsn = max(place.lsn or 0, pgoutput.keepalive_lsn(frame))
            elif kind == _BEGIN:
                lsn, timestamp = pgoutput.begin(frame)
                rows.enter(lsn, timestamp)
                self._in_transaction, seen = True, 0
                if lsn > place.transaction:
                    place.transaction, place.done = lsn, 0
            elif kind == _COMMIT:
                self._in_transaction, place.lsn = False, pgoutput.commit_end(frame)
            elif kind == _RELATION and pgoutput.relation_of(frame) == oid:
                places = self._places(pgoutput.relation(frame))
            elif _changes(kind, frame, oid) and (seen := seen + 1) > place.done:
                self._emit(kind, frame, places)
                place.done = seen
                yield True
                continue
            yield False

    def _emit(self, kind: int, frame: bytes, places: list[int]) -> None:
        if kind == _TRUNCATE:
            return self._rows.truncate()
        old, new = (row and [row[at] for at in places] for row in pgoutput.images(frame))
        return self._rows.upsert(new, old) if new else self._rows.delete(old or ())

    def _places(self, message: pgoutput.RelationMessage) -> list[int]:
        for name in self._columns:
            type, modifier, names_row = message.columns.get(name, (0, 0, False))
            is_same = (type, modifier) == self._definition.columns[name][:2]
            if not is_same or (name in self._reading.key and not names_row):
                self._place.fingerprint = ""
                raise Outdated
        new = message.columns.keys() - {*self._columns, *self._ignored}
        if new and self._reading.takes_all:
            self._ignored |= new
            self._spout.log.warning(
                "%s has gained %s. The spout leaves that out until the topology is started again.",
                self._definition.table.sql,
                ", ".join(map(repr, sorted(new))),
            )
        order = list(message.columns)
        return [order.index(name) for name in self._columns]


def _changes(kind: int, frame: bytes, oid: int) -> bool:
    """Whether a message changes this table. A publication may have others too."""
    if kind == _TRUNCATE:
        return oid in pgoutput.truncated(frame)
    return kind in (_INSERT, _UPDATE, _DELETE) and pgoutput.relation_of(frame) == oid
