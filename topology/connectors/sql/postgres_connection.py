"""A psycopg connection that can be interrupted while it waits for the server.

Keepalives detect a dead network, but not a frozen server, whose kernel still answers them. A
statement timeout would not do either: it would kill a statement that is merely slow, on every
retry.
"""

import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

T = TypeVar("T")

PATIENCE = 3.0  # seconds; longer than lock_timeout, whose error is more helpful


class InterruptibleConnection(psycopg.Connection[Any]):
    """Calls `on_silence(seconds)` repeatedly while the server is silent. It may raise, to stop."""

    on_silence: Callable[[float], None]

    def wait(self, gen: PQGen[T], *args: Any, **options: Any) -> T:
        return super().wait(self._watch(gen), *args, **options)

    def _watch(self, steps: PQGen[T]) -> PQGen[T]:
        """Wraps psycopg's generator to time the silences.

        Since 3.2.13, psycopg sends in the events that the socket is ready for, or 0 every 0.1 s.
        """
        silent_since = None
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    silent_since = None
                else:
                    silent_since = silent_since or time.monotonic()
                    self._report_silence(time.monotonic() - silent_since)
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result

    def _report_silence(self, seconds: float) -> None:
        if seconds >= PATIENCE:
            try:
                self.on_silence(seconds)
            except BaseException:
                self.close()  # a ROLLBACK would not be answered either
                raise


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Drops psycopg's warnings of refused or interrupted batches, for which it also raises."""
    return not record.getMessage().endswith((": pipeline aborted", ": the connection is closed"))


logging.getLogger("psycopg").addFilter(_is_worth_logging)
