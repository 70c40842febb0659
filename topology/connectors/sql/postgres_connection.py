"""A psycopg connection whose waits can be cut short.

Keepalives find a dead network, but not a frozen server, whose kernel still answers. A time limit
would also end a statement that is merely long, each time that it was tried.
"""

import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

T = TypeVar("T")

PATIENCE = 3.0  # seconds; over lock_timeout, which names a better cause


class Watched(psycopg.Connection[Any]):
    """While the server is silent, calls `on_silence(seconds)` often. That may raise."""

    on_silence: Callable[[float], None]

    def wait(self, gen: PQGen[T], *args: Any, **options: Any) -> T:
        return super().wait(self._watch(gen), *args, **options)

    def _watch(self, steps: PQGen[T]) -> PQGen[T]:
        """psycopg (3.2.13 on) sends in what the socket is ready for, or 0 each 0.1 s."""
        silent_since = None
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    silent_since = None
                else:
                    silent_since = silent_since or time.monotonic()
                    self._endure(time.monotonic() - silent_since)
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result

    def _endure(self, seconds: float) -> None:
        if seconds >= PATIENCE:
            try:
                self.on_silence(seconds)
            except BaseException:
                self.close()  # a ROLLBACK would not be answered either
                raise


def _is_news(record: logging.LogRecord) -> bool:
    """psycopg warns of each batch that is refused or cut short, besides raising."""
    return not record.getMessage().endswith((": pipeline aborted", ": the connection is closed"))


logging.getLogger("psycopg").addFilter(_is_news)
