"""Connects to PostgreSQL, runs queries without blocking, and classifies its errors."""

import contextlib
import selectors
from collections.abc import Callable, Iterator
from typing import Any

from ..common.outages import Unreachable
from ..common.urls import Url
from ..sql.postgres import CONNECTION_DEFAULTS, LOGIN_CURES, TEMPORARY

# With these, a value has the same text in the snapshot and in the log, and loses no digits. And no
# timeout that was meant for an application ends the snapshot.
_SESSION = """
SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = UTC; SET bytea_output = hex;
SET extra_float_digits = 3; SET statement_timeout = 0; SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0; SET row_security = off;
SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10;
SELECT set_config(name, '0', false) FROM pg_settings
WHERE name IN ('transaction_timeout', 'idle_session_timeout')"""
# The slot or the publication is missing, unusable or in use. Connecting again finds out why.
_WORTH_A_NEW_START = ("42704", "55000", "55006", "40001", "40P01", "57014")
_NO_REPLICATION = ("replication role", "start WAL sender")


class SetupError(RuntimeError):
    """A mistake in the server's settings, the user's rights or the table."""


def quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def lsn_text(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


def lsn_number(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


class PostgresServer:
    """`on_silence` is called while a blocking query gets no answer, and may raise."""

    def __init__(self, url: Url, application: str, on_silence: Callable[[float], None]) -> None:
        self.name = f"PostgreSQL at {url.shown}"
        self.application = application
        self._url, self._on_silence = url, on_silence

    def connect(self, *, replication: bool = False) -> Any:
        import psycopg
        from psycopg.conninfo import conninfo_to_dict

        from ..sql.postgres_connection import InterruptibleConnection

        try:
            options: Any = CONNECTION_DEFAULTS | conninfo_to_dict(self._url.whole)
        except psycopg.ProgrammingError as error:
            raise SetupError(f"The URL cannot be read: {self._url.scrub(error)}.") from None
        options |= {"application_name": self.application, "client_encoding": "utf8"}
        options |= {"replication": "database"} if replication else {}
        if "," in options.get("host", ""):
            options.setdefault("target_session_attrs", "primary")
        connection = InterruptibleConnection.connect(
            autocommit=True, prepare_threshold=None, **options
        )
        connection.on_silence = self._on_silence
        try:
            connection.execute(_SESSION)
        except BaseException:
            connection.close()
            raise
        return connection

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Translates psycopg's errors: to one that names a cure, or else to `Unreachable`."""
        import psycopg

        try:
            yield
        except psycopg.Error as error:
            raise self._explain(error) from None

    def _explain(self, error: Any) -> Exception:
        text, state = self._url.scrub(error), error.sqlstate
        if any(sign in text for sign in _NO_REPLICATION):
            from psycopg.conninfo import conninfo_to_dict

            user = quoted(str(conninfo_to_dict(self._url.whole).get("user", "the user")))
            return SetupError(
                f"{self.name} does not let this user read its log. Run: ALTER ROLE {user} "
                f"REPLICATION; or on Amazon RDS: GRANT rds_replication TO {user};"
            )
        if state is None:
            cure = next((cure for sign, cure in LOGIN_CURES.items() if sign in text), None)
            return SetupError(f"{self.name} refuses: {text}. {cure}") if cure else Unreachable(text)
        if state.startswith((*TEMPORARY, *_WORTH_A_NEW_START)):
            return Unreachable(text)
        return SetupError(f"{self.name} refuses: {text}.")


def results(connection: Any, query: str, *, row_by_row: bool = False) -> Iterator[Any]:
    """Sends a query, and yields each of libpq's results, or None whenever it would have to wait.

    The socket is read only when the results so far are used up, so few are ever in memory.
    """
    link = connection.pgconn
    link.send_query(query.encode())
    if row_by_row:
        link.set_single_row_mode()
    while link.flush():
        yield None
    while True:
        while link.is_busy():
            link.consume_input()
            if link.is_busy() and not is_readable(link):
                yield None
        if (result := link.get_result()) is None:
            return
        check(result)
        yield result


def is_readable(link: Any, seconds: float = 0.001) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(link.socket, selectors.EVENT_READ)
        return bool(selector.select(seconds))


def check(result: Any) -> None:
    if result.status == 7:  # libpq's PGRES_FATAL_ERROR
        from psycopg.errors import error_from_result

        raise error_from_result(result)
