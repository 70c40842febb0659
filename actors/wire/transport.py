"""What a worker needs from its surroundings: a transport and a clock."""

from collections.abc import Callable
from typing import Any, Protocol


class Inbox(Protocol):
    """Used by the task's thread alone."""

    port: int

    def receive(self, timeout: float) -> bytes | memoryview | None:
        """The next message, or None after `timeout` seconds."""

    def watch(self, descriptor: int | None) -> bool:
        """Has `receive` also give None when a file is readable. Returns whether it can."""


class Connection(Protocol):
    """Used by the transfer thread alone."""

    def send(self, frame: bytes) -> None:
        """Never blocks. What cannot be delivered is lost, and the receiver sees a gap."""

    def close(self) -> None: ...


class Transport(Protocol):
    def bind(self, virtual_port: int) -> Inbox: ...

    def connect(self, host: str, port: int, *, local: bool) -> Connection:
        """`local` says that the other end is on this node."""

    def wake(self, virtual_port: int) -> None:
        """Sends the task an empty message, to end its wait. Any thread may call this."""

    def term(self) -> None:
        """Frees the port. The connections must be closed first."""


class Queue(Protocol):
    def put(self, item: Any) -> None: ...

    def get(self, *, timeout: float) -> Any:
        """Raises `queue.Empty` after `timeout` seconds."""

    def empty(self) -> bool: ...


class Clock(Protocol):
    """Time, and the things that wait for it."""

    def now(self) -> float:
        """Seconds that never go back."""

    def wall(self) -> float:
        """Seconds since the epoch."""

    def queue(self) -> Queue: ...

    def spawn(self, function: Callable[[], object], name: str) -> Callable[[], None]:
        """Runs `function` on a thread of its own. Calling the result waits for its end."""
