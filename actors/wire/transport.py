"""The interfaces for sockets and time, which let the same task run on Ray and in the simulator."""

from collections.abc import Callable
from typing import Any, Protocol


class Inbox(Protocol):
    """A task's receiving socket. Only the task's thread may use it."""

    port: int

    def receive(self, timeout: float) -> bytes | None:
        """Returns the next message, or None after at most `timeout` seconds."""

    def next_part(self) -> Any:
        """Returns the last message's next part as a writable buffer, or None if it has no more."""

    def watch(self, descriptor: int | None) -> bool:
        """Makes `receive` also return None when this file descriptor is readable.

        Returns False if the transport does not support that.
        """


class Connection(Protocol):
    """A sending socket. Only the thread that drains the transfer queue may use it."""

    def send(self, frame: bytes, parts: list[Any] | None) -> None:
        """Sends without blocking. An undeliverable frame is lost; the receiver sees a gap."""

    def close(self) -> None: ...


class Transport(Protocol):
    def bind(self, virtual_port: int) -> Inbox: ...

    def connect(self, host: str, port: int, *, local: bool) -> Connection:
        """Connects to a task. `local` is True if that task is on this node."""

    def capture(self, buffer: memoryview) -> Any:
        """Copies a large buffer into one that can be sent as a part, with no further copy."""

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
    """Tells the time, and makes the queues and threads whose waits follow that time."""

    def now(self) -> float:
        """Returns monotonic seconds."""

    def wall(self) -> float:
        """Returns seconds since the epoch."""

    def crowding(self) -> float:
        """Returns how many times as long the task's work has lately taken, for want of a core."""

    def queue(self) -> Queue: ...

    def spawn(self, function: Callable[[], object], name: str) -> Callable[[], None]:
        """Runs `function` on a new thread, and returns a function that joins the thread."""
