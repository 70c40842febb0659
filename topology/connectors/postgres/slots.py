"""The replication slot, which makes the server keep its log until the spout is done with it."""

import hashlib
import re
import secrets
from collections.abc import Generator
from typing import Any, NamedTuple

from rainband.topology.components.base import Component

from ..common.outages import Unreachable
from .server import PostgresServer, SetupError, lsn_number, lsn_text, quoted, results

SLOT_NAME = re.compile(r"[a-z0-9_]{1,63}")

_SLOT = """
SELECT plugin = 'pgoutput' AND database = current_database(), confirmed_flush_lsn::text,
  wal_status IS NOT DISTINCT FROM 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,
  active_pid, (SELECT application_name FROM pg_stat_activity WHERE pid = active_pid)
FROM pg_replication_slots s WHERE slot_name = %s"""
_APPLICATION = re.compile(r"rainband (\d+) (.*)")
_PATIENCE = 100  # times that a slot is found in use, 0.02 s apart, before that is an error


def default_name(*parts: str) -> str:
    """Returns a name for a slot or a publication. A hash stands for what it cannot hold."""
    name = "_".join(["rainband", *parts])
    if SLOT_NAME.fullmatch(name):
        return name
    digest = hashlib.sha256(repr(parts).encode()).hexdigest()[:8]
    return f"{re.sub('[^a-z0-9_]', '_', name.lower())[:54]}_{digest}"


def application_name(incarnation: int, topology: str, step: str) -> str:
    """Names a task's connections, so that the task which replaces it can end them."""
    return f"rainband {incarnation} {default_name(topology, step).removeprefix('rainband_')[-32:]}"


class SlotState(NamedTuple):
    is_usable: bool  # it is for pgoutput, in this database
    confirmed: str | None
    is_lost: bool
    process: int | None
    application: str | None


class ReplicationSlot:
    def __init__(self, server: PostgresServer, connection: Any, name: str) -> None:
        self._server, self._connection, self._name = server, connection, name

    def claim(self, task: Component) -> SlotState | None:
        """Ends any earlier task's use of the slot, and returns its state if it exists."""
        for _ in range(_PATIENCE):
            state = self._state()
            if state and not state.is_usable:
                raise SetupError(
                    f"The slot {self._name!r} is for another database or another plugin. Give the "
                    "spout another slot=."
                )
            if state is None or state.process is None:
                return state
            if self._is_predecessor(state.application):
                self._connection.execute("SELECT pg_terminate_backend(%s)", [state.process])
            self._connection.execute("SELECT pg_sleep(0.02)")
            task.sleep(0.001)  # which a stop or a rollback cuts short
        assert state
        if self._is_predecessor(state.application):
            raise Unreachable(f"its process {state.process} is slow to let go of the slot")
        raise SetupError(
            f"The slot {self._name!r} is in use by {state.application!r}, in the server's process "
            f"{state.process}. Stop that, or give this spout a slot= of its own."
        )

    def check_reaches(self, lsn: int, system: str, saved_system: str) -> None:
        """Raises unless the server still has every change from `lsn` on."""
        state, end = self._state(), log_end(self._connection)
        if system != saved_system or end < lsn:
            cause = "the server is another one, or was restored from a backup"
        elif state is None:
            cause = "the slot is gone, as after a failover"
        elif state.is_lost:
            cause = "the server has invalidated the slot; see its max_slot_wal_keep_size"
        elif lsn_number(state.confirmed or "0/0") > lsn:
            cause = (
                f"the slot has moved on to {state.confirmed}. It was made anew, or something else "
                "has read it, or this run began from an older savepoint"
            )
        else:
            return
        raise LookupError(
            f"The changes from {lsn_text(lsn)} on cannot be read from the slot {self._name!r}: "
            f"{cause}. Give the spout another slot=, and it will bring the table up to date from "
            f"a new snapshot. Then run: SELECT pg_drop_replication_slot('{self._name}');"
        )

    def export_snapshot(
        self, replication: Any, state: SlotState | None
    ) -> Generator[None, None, tuple[int, str]]:
        """Returns a place in the log, and the name of a snapshot that shows all that is before it.

        Only a new slot can give those. So if the slot exists, a temporary one gives them, and the
        slot stays where it is until a checkpoint has committed.
        """
        from psycopg import errors

        if state and state.is_lost:
            self._connection.execute("SELECT pg_drop_replication_slot(%s)", [self._name])
        exists = state and not state.is_lost
        slot = (
            f"rainband_snapshot_{secrets.token_hex(8)} TEMPORARY" if exists else quoted(self._name)
        )
        command = f"CREATE_REPLICATION_SLOT {slot} LOGICAL pgoutput EXPORT_SNAPSHOT"
        try:
            for result in results(replication, command):
                if result is None:
                    yield
                else:
                    place, name = (result.get_value(0, column).decode() for column in (1, 2))
        except errors.ConfigurationLimitExceeded:
            raise SetupError(
                "The server has no free replication slot. Drop one that is unused, or run: ALTER "
                "SYSTEM SET max_replication_slots = 20; and then restart the server."
            ) from None
        return lsn_number(place), name

    def _state(self) -> SlotState | None:
        row = self._connection.execute(_SLOT, [self._name]).fetchone()
        return None if row is None else SlotState(*row)

    def _is_predecessor(self, application: str | None) -> bool:
        theirs, ours = (
            _APPLICATION.fullmatch(a or "") for a in (application, self._server.application)
        )
        return bool(theirs and ours and theirs[2] == ours[2] and int(theirs[1]) <= int(ours[1]))


def log_end(connection: Any) -> int:
    return lsn_number(connection.execute("SELECT pg_current_wal_flush_lsn()::text").fetchone()[0])
