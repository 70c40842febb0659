"""The transport in memory, for the simulator."""

import queue
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from ..wire.transport import Clock, Queue

Address = tuple[str, int]


@dataclass
class Network:
    """`carry(source, target, deliver)` decides when a frame arrives, and whether."""

    carry: Callable[[Address, Address, Callable[[], None]], None]

    def __post_init__(self) -> None:
        self.listeners: dict[Address, Queue] = {}

    def deliver(self, target: Address, frame: bytes) -> None:
        if listener := self.listeners.get(target):
            listener.put(frame)


@dataclass
class MemoryInbox:
    port: int
    messages: Queue

    def receive(self, timeout: float) -> bytes | None:
        try:
            message: bytes = self.messages.get(timeout=timeout)
        except queue.Empty:
            return None
        return message

    def watch(self, descriptor: int | None) -> bool:
        return False


@dataclass
class MemoryConnection:
    network: Network
    source: Address
    target: Address

    def send(self, frame: bytes) -> None:
        deliver = partial(self.network.deliver, self.target, bytes(frame))
        self.network.carry(self.source, self.target, deliver)

    def close(self) -> None:
        """It holds nothing."""


class MemoryContext:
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

    def wake(self, virtual_port: int) -> None:
        self._messages.put(b"")

    def term(self) -> None:
        if self._network.listeners.get(self.address) is self._messages:
            del self._network.listeners[self.address]
