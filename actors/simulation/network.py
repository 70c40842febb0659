"""The simulated network: ordered like TCP, with a little delay, and open to faults."""

import queue
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..wire.transport import Clock, Queue
from .clock import Timeline

Address = tuple[str, int]


@dataclass
class Network:
    """Holds the listeners. `carry(source, target, deliver)` decides if and when frames arrive."""

    carry: Callable[[Address, Address, Callable[[], None]], None]

    def __post_init__(self) -> None:
        self.listeners: dict[Address, Queue] = {}

    def deliver(self, target: Address, frame: bytes, parts: list[bytearray]) -> None:
        if listener := self.listeners.get(target):
            listener.put((frame, parts))


@dataclass
class MemoryInbox:
    port: int
    messages: Queue
    _parts: list[bytearray] = field(default_factory=list)

    def receive(self, timeout: float) -> bytes | None:
        try:
            message, self._parts = self.messages.get(timeout=timeout)
        except queue.Empty:
            return None
        return bytes(message)

    def next_part(self) -> memoryview | None:
        return memoryview(self._parts.pop(0)) if self._parts else None

    def watch(self, descriptor: int | None) -> bool:
        return False


@dataclass
class MemoryConnection:
    network: Network
    source: Address
    target: Address

    def send(self, frame: bytes, parts: list[Any] | None) -> None:
        copies = [bytearray(part) for part in parts or ()]
        deliver = partial(self.network.deliver, self.target, bytes(frame), copies)
        self.network.carry(self.source, self.target, deliver)

    def close(self) -> None:
        """Does nothing, since there is nothing to free."""


class MemoryTransport:
    def __init__(self, network: Network, clock: Clock, host: str, ports: Iterable[int]) -> None:
        self._network = network
        self._messages = clock.queue()
        free = ((host, port) for port in ports if (host, port) not in network.listeners)
        self.address = next(free)

    def bind(self, virtual_port: int) -> MemoryInbox:
        self._network.listeners[self.address] = self._messages
        return MemoryInbox(self.address[1], self._messages)

    def connect(self, host: str, port: int, *, local: bool) -> MemoryConnection:
        return MemoryConnection(self._network, self.address, (host, port))

    def capture(self, buffer: memoryview) -> bytes:
        return bytes(buffer)

    def wake(self, virtual_port: int) -> None:
        self._messages.put((b"", []))

    def term(self) -> None:
        if self._network.listeners.get(self.address) is self._messages:
            del self._network.listeners[self.address]


class Wires:
    def __init__(self, timeline: Timeline, rng: random.Random) -> None:
        self._timeline = timeline
        self._rng = rng
        self._clear_at: dict[object, float] = {}
        self._cut_until: dict[frozenset[str], float] = {}
        self.busy_until = 0.0
        self.drops_due = 0
        self.delays_due: list[float] = []

    def partition(self, hosts: list[str], seconds: float) -> None:
        self._cut_until[frozenset(hosts)] = self._timeline.now + seconds

    def carry(self, source: Address, target: Address, deliver: Callable[[], None]) -> None:
        if self.drops_due:
            self.drops_due -= 1
        elif self._cut_until.get(frozenset((source[0], target[0])), 0) <= self._timeline.now:
            extra = self.delays_due.pop() if self.delays_due else 0
            self.in_order((source, target), deliver, extra)

    def in_order(self, wire: object, action: Callable[[], None], extra: float = 0) -> None:
        """Runs `action` after a random delay, and after all earlier actions on this `wire`."""
        now = self._timeline.now
        delay = self._rng.uniform(0.0001, 0.001) + extra
        arrival = self._clear_at[wire] = max(now + delay, self._clear_at.get(wire, 0) + 1e-6)
        self.busy_until = max(self.busy_until, arrival)
        self._timeline.after(arrival - now, action)
