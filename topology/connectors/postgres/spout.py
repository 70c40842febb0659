"""Reads a PostgreSQL table, and then its changes."""

import contextlib
import dataclasses
import time
from collections.abc import Mapping, Sequence
from typing import Any

from rainband.topology.components.base import Outputs, Spout
from rainband.topology.components.tables import TableFields
from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.extras import require
from rainband.topology.core.times import Duration, seconds

from ..common.outages import Outage, Unreachable
from ..common.spout_arguments import Include, included
from ..sql.addresses import postgres_url
from . import catalog
from .rows import EXTRAS, PARTITION
from .server import PostgresServer, SetupError
from .session import ChangeSession, LogPlace, Outdated, TableChoice
from .slots import SLOT_NAME, application_name, default_name

_BATCH = 512
_LONG_CALL = 0.05
_PROBE_INTERVAL = 1.0
_MAX_SILENCE = 10.0


class PostgresChangesSpout(Spout):
    """Emits a snapshot of a PostgreSQL table and then its changes, as a `Table` by primary key.

    Each change counts exactly once. The replication slot advances only when a checkpoint has
    committed, and a slot that is lost fails the run. The server keeps its log for the slot until
    you drop that. Building the spout connects to the server, to read the table's columns.

    Args:
        url: like `postgresql://user:password@host:5432/database`, with any of libpq's options.
        table: the table's name as in SQL, such as `shop.orders`.
        fields: the columns to read, among them the primary key's. By default, all of them.
        include: extra fields to emit: "timestamp", which is the commit's in epoch seconds, and
            "lsn", which is its place in the log. `{field: which}` renames them.
        slot: the replication slot, which is created if it is missing. No other reader may use it.
            The default is `rainband_<topology>_<step>`.
        publication: the publication that has the table, which is created if it is missing. The
            default is `rainband_<schema>_<table>`.
        connect_timeout: how long to wait for a server that has not yet answered in this run.
    """

    backlog_in_bytes = True

    def __init__(
        self,
        url: str,
        table: str,
        *,
        fields: Sequence[str] | None = None,
        include: Include = (),
        slot: str | None = None,
        publication: str | None = None,
        connect_timeout: Duration = 30,
    ) -> None:
        require("psycopg", "postgres", "PostgresChangesSpout")
        self._url = postgres_url(url, "PostgresChangesSpout")
        if slot is not None and not (isinstance(slot, str) and SLOT_NAME.fullmatch(slot)):
            raise TopologyError(f"A slot's name has up to 63 of a-z, 0-9 and '_', unlike {slot!r}.")
        if publication is not None and len(checks.name("a publication", publication).encode()) > 63:
            raise TopologyError(f"A publication's name has up to 63 bytes, unlike {publication!r}.")
        if isinstance(fields, Mapping | type):
            raise TopologyError("The table gives the fields their types. Give fields as a list.")
        wanted = None if fields is None else checks.fields("fields", fields)
        self._slot = slot
        self._connect_timeout = seconds("connect_timeout", connect_timeout, zero=True)
        definition, types = self._describe(checks.name("a table", table))
        columns = _chosen(definition, wanted)
        self._fields, extras = included(include, list(EXTRAS), columns)
        self.outputs: Outputs = TableFields(self._fields, definition.key)
        self._reading = TableChoice(
            table,
            {name: types[name] for name in columns},
            definition.key,
            tuple(extras),
            publication or default_name(definition.table.schema, definition.table.name),
            takes_all=wanted is None,
        )

    def __repr__(self) -> str:
        return f"PostgresChangesSpout({self._url.shown!r}, {self._reading.table!r})"

    def output_types(self) -> Mapping[str, object]:
        """Returns the type of each field, apart from those that hold JSON."""
        kinds = [*self._reading.types.values(), *map(EXTRAS.get, self._reading.extras)]
        return {f: kind for f, kind in zip(self._fields, kinds, strict=True) if kind is not Any}

    def open(self) -> None:
        task = self.task
        application = application_name(task.incarnation, task.topology, task.component)
        self._server = PostgresServer(self._url, application, self._on_silence)
        self._outage = Outage(self, self._server.name, self._connect_timeout)
        self._place = LogPlace()
        self._session: ChangeSession | None = None
        self._committed = LogPlace()
        self._next_probe = 0.0
        if task.index == 1:
            self.log.warning("One task reads the server's log, and the others idle. Use tasks=1.")

    def seek(self, positions: dict[Any, Any]) -> None:
        if PARTITION in positions:
            self._place = LogPlace(**positions[PARTITION])

    def positions(self) -> dict[Any, Any]:
        return {} if self.task.index else {PARTITION: dataclasses.asdict(self._place)}

    def committed(self, positions: dict[Any, Any]) -> None:
        self._committed = LogPlace(**positions.get(PARTITION, {}))
        # If the connection is broken, the next read finds that too.
        with contextlib.suppress(Unreachable), self._server.explaining():
            if self._session:
                self._session.confirm(self._committed)

    def backlog(self) -> int | None:
        return self._session.backlog() if self._session else None

    def next_tuple(self) -> None:
        if self.task.index:
            return self.mark_partition(None, "ended")
        try:
            with self._server.explaining():
                if self._session or self._outage.is_due():
                    self._read_some()
        except Outdated:
            self.close()
        except Unreachable as error:
            self.close()
            self._outage.failed(error)
        if self._session is None:
            self.mark_partition(PARTITION, "behind")
        return None

    def close(self) -> None:
        if self._session:
            self._session.close()
            self._session = None

    def _read_some(self) -> None:
        if self._session is None:
            slot = self._slot or default_name(self.task.topology, self.task.component)
            self._session = ChangeSession(self, self._server, self._reading, slot, self._place)
            self._steps = self._session.run()
        session, steps, began = self._session, self._steps, time.monotonic()
        if began >= self._next_probe:
            self._next_probe = began + _PROBE_INTERVAL
            session.probe()
            session.confirm(self._committed)
        emitted = 0
        while (step := next(steps)) is not None:
            emitted += step
            if emitted >= _BATCH or time.monotonic() > began + _LONG_CALL:
                break
        is_behind = step is not None or not session.is_caught_up()
        self.mark_partition(PARTITION, "behind" if is_behind else "caught_up")
        if session.is_ready:
            self._outage.answered()

    def _on_silence(self, silence: float) -> None:
        self.sleep(0.001)  # which a stop or a rollback cuts short
        _give_up(silence)

    def _describe(self, table: str) -> tuple[catalog.Definition, dict[str, Any]]:
        from .values import column_readers

        server = PostgresServer(self._url, "rainband", _give_up)
        deadline = time.monotonic() + self._connect_timeout
        while True:
            try:
                with server.explaining(), contextlib.closing(server.connect()) as connection:
                    found = catalog.describe(connection, table)
                    readers = column_readers(connection, [c.type for c in found.columns.values()])
            except SetupError as error:
                raise TopologyError(str(error)) from None
            except Unreachable as error:
                if time.monotonic() >= deadline:
                    raise TopologyError(
                        f"{server.name} has not answered in {self._connect_timeout:g} s: {error}. "
                        "Check the address, and that the server is up, or raise connect_timeout."
                    ) from None
                time.sleep(0.2)
            else:
                return found, dict(zip(found.columns, (r.annotation for r in readers), strict=True))


def _give_up(silence: float) -> None:
    if silence >= _MAX_SILENCE:
        raise Unreachable(f"it has been silent for {silence:.0f} s")


def _chosen(definition: catalog.Definition, wanted: Sequence[str] | None) -> list[str]:
    table = definition.table.sql
    for name in wanted or ():
        if name not in definition.columns:
            hint = checks.choices(name, definition.columns)
            raise TopologyError(f"The log has no column {name!r} of {table}. {hint}")
    if wanted is not None and not set(definition.key) <= set(wanted):
        raise TopologyError(f"fields must have the primary key of {table}, {list(definition.key)}.")
    return list(wanted or definition.columns)
