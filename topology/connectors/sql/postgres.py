"""PostgreSQL, through psycopg 3."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Any

from ..common.outages import Unreachable
from ..common.urls import Url
from . import postgres_types
from .addresses import hosts_apart
from .database import FIX_THE_TABLE, Busy, Database, Refused, SqlColumn

if TYPE_CHECKING:
    from sqlalchemy import Connection

# These column comments record that the type is provisional: guessed from too few values.
UNTYPED = "Rainband: only nulls so far; the first value decides the type"
WHOLE = "Rainband: only 64-bit integers so far; any other number makes it numeric"

CONNECTION_DEFAULTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",  # short, since a rollback waits for these timeouts
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "application_name": "rainband",
}
# The settings are local to the transaction, so they also work through a connection pooler. Without
# the idle timeout, a task that froze in a transaction would keep its mark locked, and block its
# replacement for ever.
_BEGIN = "SET LOCAL lock_timeout = '2s'; SET LOCAL idle_in_transaction_session_timeout = '30s'"
_DEFINITIONS_LOCK = int.from_bytes(b"rainband")
_COLUMNS = """
SELECT attname, format_type(atttypid, atttypmod), attnotnull, atthasdef OR attidentity <> '',
       attgenerated <> '' OR attidentity = 'a', col_description(attrelid, attnum)
FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped
ORDER BY attnum"""
_UNIQUE_KEYS = """
SELECT array(SELECT attname::text FROM pg_attribute
             WHERE attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1]))
FROM pg_index WHERE indrelid = to_regclass(%s) AND indisunique AND indisvalid AND indimmediate
AND indpred IS NULL AND indexprs IS NULL"""

# Kinds of error, by the prefix of their SQLSTATE.
_ROW_FAULTS = ("22", "23", "27", "44", "54000", "P0")
_FOREIGN_KEY = "23503"
_BUSY = ("40001", "40P01", "55P03", "57014")
TEMPORARY = ("08", "53", "57P", "25006", "25P03")
# A failure to connect has no SQLSTATE, so it is recognised by its text.
LOGIN_CURES = {
    "authentication failed": "Check the user and password in the URL.",
    "no password supplied": "Put the password in the URL, or in PGPASSWORD on every node.",
    "pg_hba.conf": "Allow this user and host in the server's pg_hba.conf.",
    "does not exist": "Check the user and database in the URL, or create them.",
    "permission denied for database": "GRANT CONNECT on it to the user in the URL.",
    "invalid connection option": "Correct the URL's options.",
}


class Postgres(Database):
    placeholder = "%s"
    locks_rows = True
    system_columns = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
    max_name = 63  # PostgreSQL would silently truncate a longer name
    max_key = 2_400

    def __init__(
        self, url: Url, table: str, schema: str | None, on_silence: Callable[[float], None]
    ) -> None:
        import sqlalchemy

        from .postgres_connection import InterruptibleConnection

        def connect(
            _dialect: Any, _record: Any, args: Any, options: Any
        ) -> InterruptibleConnection:
            connection = InterruptibleConnection.connect(*args, **options)
            connection.on_silence = on_silence
            return connection

        self._url = url
        rest, hosts = hosts_apart(url.whole)
        parsed = sqlalchemy.make_url(rest).set(drivername="postgresql+psycopg")
        query = {**CONNECTION_DEFAULTS, **hosts, **parsed.query, "client_encoding": "utf8"}
        if not isinstance(host := query.get("host", ""), str) or "," in host:
            # libpq would settle for the first host that answers, even a standby.
            query.setdefault("target_session_attrs", "read-write")
        engine = sqlalchemy.create_engine(
            parsed.set(query=query),
            isolation_level="READ COMMITTED",
            # No prepared statements, since one would keep a column's old type after an ALTER.
            connect_args={"prepare_threshold": None},
        )
        sqlalchemy.event.listen(engine, "do_connect", connect)
        super().__init__(engine, f"PostgreSQL at {url.shown}", table, schema)

    def columns(self, connection: "Connection") -> dict[str, SqlColumn]:
        found = connection.exec_driver_sql(_COLUMNS, self._bound(self._table))
        columns = {}
        for name, declared, not_null, has_default, generated, comment in found.all():
            untyped = (declared, comment) == ("text", UNTYPED)
            whole = (declared, comment) == ("bigint", WHOLE)
            convert = postgres_types.whole_column if whole else postgres_types.converter(declared)
            columns[name] = SqlColumn(
                declared,
                postgres_types.untyped_column if untyped else convert,
                nullable=not not_null,
                required=not_null and not has_default,
                generated=generated,
                provisional=untyped or whole,
            )
        return columns

    def unique_keys(self, connection: "Connection") -> list[set[str]]:
        found = connection.exec_driver_sql(_UNIQUE_KEYS, self._bound(self._table))
        return [set(names) for names in found.scalars()]

    def type_for(self, value: Any) -> str:
        return postgres_types.type_for(value)

    def widen(self, connection: "Connection", name: str, value: Any) -> dict[str, SqlColumn]:
        self._lock_definitions(connection)
        column, quoted = self.columns(connection).get(name), self.quote(name)
        if column and column.provisional:
            untyped, wanted = column.type == "text", self.type_for(value)
            if not untyped and (wanted == "bigint" or type(value) not in (int, float, Decimal)):
                return self.columns(connection)
            wanted = wanted if untyped else "numeric"  # unlike a float, this keeps integers exact
            if wanted != column.type:
                connection.exec_driver_sql(
                    f"ALTER TABLE {self.target} ALTER {quoted} TYPE {wanted} "
                    f"USING {quoted}::{wanted}"
                )
            self._comment(connection, name, WHOLE if wanted == "bigint" else "")
        return self.columns(connection)

    def check_deferred(self, connection: "Connection") -> None:
        try:
            with self._blaming_rows(connection):
                connection.exec_driver_sql(
                    "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED"
                )
        except Refused as refused:
            refused.may_pass = True
            raise

    def _unique(self, connection: "Connection") -> str:
        version = connection.dialect.server_version_info or ()
        return "UNIQUE NULLS NOT DISTINCT" if version >= (15,) else "UNIQUE"

    def _stored(self, connection: "Connection") -> Callable[[str], str]:
        """Casts the parameter, since a column such as `timestamp(0)` has rounded its keys."""
        columns = cache(lambda: self.columns(connection))

        def cast(name: str) -> str:
            column = columns().get(name)
            return f"CAST(%s AS {column.type.replace('%', '%%')})" if column else "%s"

        return cast

    def _created(self, connection: "Connection", row: Mapping[str, Any]) -> None:
        for name, value in row.items():
            if value is None or self.type_for(value) == "bigint":
                self._comment(connection, name, UNTYPED if value is None else WHOLE)

    def _comment(self, connection: "Connection", name: str, comment: str) -> None:
        column = f"{self.target}.{self.quote(name)}"
        connection.exec_driver_sql(f"COMMENT ON COLUMN {column} IS '{comment}'")

    def _bound(self, table: str) -> tuple[str]:
        return (self._unescape_percents(self._qualified(table)),)

    def _exists(self, connection: "Connection", table: str) -> bool:
        found = connection.exec_driver_sql("SELECT to_regclass(%s)", self._bound(table))
        return found.scalar() is not None

    def _begin(self, connection: "Connection") -> None:
        connection.exec_driver_sql(_BEGIN)

    def _lock_definitions(self, connection: "Connection") -> None:
        # IF NOT EXISTS alone fails when two run at once.
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_DEFINITIONS_LOCK})")
        query = "SELECT 1 FROM pg_namespace WHERE nspname = %s"
        if self._schema and not connection.exec_driver_sql(query, (self._schema,)).first():
            connection.exec_driver_sql(f"CREATE SCHEMA {self.quote(self._schema)}")

    def _refusal(self, connection: "Connection", error: Any) -> Refused | None:
        if not (error.sqlstate or "").startswith(_ROW_FAULTS):
            return None
        return Refused(error.diag.message_primary, may_pass=error.sqlstate == _FOREIGN_KEY)

    def _explain(self, error: Any, connected: bool) -> Exception:
        import psycopg

        said, state = self._url.scrub(error), error.sqlstate or ""
        cure = next((cure for sign, cure in LOGIN_CURES.items() if sign in str(error)), None)
        if cure and not connected:
            return ConnectionError(f"{self.name} refused the connection: {said}. {cure}")
        if state.startswith(_BUSY):
            return Busy(error.diag.message_primary)
        lost = not state and isinstance(error, psycopg.OperationalError)
        if lost or state.startswith(TEMPORARY):
            return Unreachable(said)
        cure = "Grant that to the user in the URL." if state == "42501" else FIX_THE_TABLE
        said = error.diag.message_primary or said
        return RuntimeError(f"{self.name} refused a statement: {said}. {cure}")
