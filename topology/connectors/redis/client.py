"""Talks to Redis over one connection, and tells temporary failures from permanent ones."""

from typing import Any

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.extras import require

from ..common.outages import Unreachable
from ..common.urls import Url

Command = tuple[Any, ...]

_EXAMPLE = "redis://user:password@host:6379/0"
# Short, since a rollback waits for them.
_TIMEOUTS = {"socket_connect_timeout": 2, "socket_timeout": 5}
# Matched by text: redis-py has no exception class for the first three, and strips the error code
# from the last.
_TEMPORARY = ("BUSY ", "MISCONF", "NOREPLICAS", "Link with MASTER is down")
_CURES = {
    "DB index": "Check the database's number in the URL.",
    "WRONGTYPE": "That key holds something other than a stream. Name another.",
    "permission": "Allow that to the user in the URL, with ACL SETUSER.",
}


def checked_url(url: object, user: str) -> Url:
    require("redis", "redis", user)
    if not isinstance(url, str) or not url.startswith(("redis://", "rediss://", "unix://")):
        raise TopologyError(f"{user} takes a URL like {_EXAMPLE}, or with rediss:// or unix://.")
    checked = Url.parse(url, _EXAMPLE)
    try:
        Client(checked)  # this checks the options; it connects only on first use
    except (TypeError, ValueError) as error:
        raise TopologyError(f"{checked.scrub(error)}. Correct the URL's options.") from None
    database = checked.shown.partition("://")[2].partition("/")[2]
    if database and not database.isdigit() and not url.startswith("unix:"):
        raise TopologyError(f"A Redis database is a number, as in {_EXAMPLE}, not {database!r}.")
    return checked


def checked_stream(stream: object) -> str:
    if not isinstance(stream, str) or not stream:
        raise TopologyError(f"A stream's name is the text of its key in Redis, not {stream!r}.")
    return str.__str__(stream)


class Client:
    """A connection that returns raw RESP2 replies, which are the same in every redis-py release."""

    def __init__(self, url: Url) -> None:
        import redis
        from redis.backoff import NoBackoff
        from redis.connection import parse_url
        from redis.retry import Retry

        self.name = f"Redis at {url.shown}"
        self._url = url
        options = _TIMEOUTS | parse_url(url.whole)  # type: ignore[no-untyped-call]
        # redis-py's own retries are off, since a stop could not interrupt their sleeps.
        options |= {"protocol": 2, "decode_responses": False, "retry": Retry(NoBackoff(), 0)}
        self._connection: Any = redis.ConnectionPool(**options).make_connection()

    def call(self, *command: Any) -> Any:
        return self._exchange([command])

    def atomically(self, commands: list[Command]) -> list[Any]:
        """Runs commands in one transaction and round trip. A failed one's reply is an exception."""
        replies: list[Any] = self._exchange([("MULTI",), *commands, ("EXEC",)])
        return replies

    def close(self) -> None:
        self._connection.disconnect()

    def explain(self, error: Exception, key: str | None = None) -> Exception:
        from redis import exceptions as kinds

        said = self._url.scrub(error)
        if isinstance(error, kinds.AuthenticationError) or "WRONGPASS" in str(error):
            return PermissionError(
                f"{self.name} refused the login: {said}. Check the user and password in the URL."
            )
        if isinstance(error, kinds.InvalidResponse):
            return ConnectionError(f"{self._url.shown} does not answer as Redis. Check the port.")
        away = kinds.ConnectionError, kinds.TimeoutError, kinds.ReadOnlyError
        temporary = any(sign in str(error) for sign in _TEMPORARY)
        if temporary or isinstance(error, (*away, kinds.OutOfMemoryError)):
            return Unreachable(said)
        cure = next(
            (cure for sign, cure in _CURES.items() if sign in str(error)),
            "Rainband needs Redis 7 or newer, and not in cluster mode.",
        )
        what = "a command" if key is None else f"a command on {key!r}"
        return RuntimeError(f"{self.name} refused {what}: {said}. {cure}")

    def _exchange(self, commands: list[Command]) -> Any:
        """Sends the commands, and returns the reply to the last."""
        from redis import RedisError

        connection = self._connection
        try:
            connection.send_packed_command(connection.pack_commands(commands))
            return [connection.read_response() for _ in commands][-1]
        except RedisError as error:
            self.close()  # replies may be left unread
            raise self.explain(error) from None
