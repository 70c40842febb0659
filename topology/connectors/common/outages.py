"""Retries a server that is down, without mistaking a wrong address for an outage."""

from collections.abc import Callable
from typing import TypeVar

from rainband.topology.components.base import Component
from rainband.topology.components.retry import Retry

T = TypeVar("T")

_BACKOFF = Retry(0, backoff=0.1, max_backoff=5)


class Unreachable(ConnectionError):
    """A failure that may be temporary. Users see its text, so that must hold no secret."""


class Outage:
    """Retries a server with backoff, and reports the outage in the status.

    A server that has answered in this run is retried for ever. If it has never answered, the
    address is probably wrong, so `connect_timeout` seconds of silence are an error. Make it in
    the component's `open`.

    Args:
        component: the spout or bolt that uses the server.
        server: names the server in messages, so it must hold no secret.
        connect_timeout: the seconds to wait for a server that has not yet answered in this run.
    """

    def __init__(self, component: Component, server: str, connect_timeout: float = 10) -> None:
        self._component = component
        self._server = server
        self._connect_timeout = connect_timeout
        self._has_answered = component.task.reopened
        self._failures = 0
        self._since = self._retry_at = component.now()

    def persist(self, action: Callable[[], T]) -> T:
        """Calls `action` until it no longer raises `Unreachable`, and returns its result.

        Args:
            action: a function that takes no arguments.
        """
        while True:
            try:
                result = action()
            except Unreachable as error:
                self.failed(error)
                self._component.sleep(self._retry_at - self._component.now())
            else:
                self.answered()
                return result

    def is_due(self) -> bool:
        """Whether the backoff is over. For spouts, which must not wait in `next_tuple`."""
        return not self._failures or self._component.now() >= self._retry_at

    def failed(self, error: Unreachable) -> None:
        """Takes note of a failed attempt. It raises if the address seems to be wrong.

        Args:
            error: why the attempt failed.
        """
        now = self._component.now()
        if not self._failures and self._has_answered:
            self._since = now
        if not self._has_answered and now - self._since >= self._connect_timeout:
            raise ConnectionError(
                f"{self._server} has not answered in {self._connect_timeout:g} s: {error}. Check "
                "the address, and that the server is up, or raise connect_timeout."
            ) from None
        if not self._failures:
            self._component.log.warning("%s is not answering: %s", self._server, error)
        self._failures += 1
        self._retry_at = now + _BACKOFF.delay(self._failures)
        away = now - self._since
        self._component.set_problem(f"{self._server} has been down for {away:.0f} s: {error}")

    def answered(self) -> None:
        """Takes note that the server has answered, which ends the outage."""
        if self._failures:
            self._component.log.warning("%s is answering again", self._server)
            self._component.set_problem(None)
        self._has_answered, self._failures = True, 0
