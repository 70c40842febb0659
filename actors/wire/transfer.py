"""The worker's transfer queue, and the thread that drains it into sockets."""

import queue
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass

from .assignment import Assignment
from .batch import Batch
from .context import Clock, Connection, Context
from .frames import Frame, Kind, Signer

LINGER = 0.005  # the longest that a batch waits for more tuples
ALERT = 0.05  # how long the thread keeps ticking after the task's last work

_STOP = object()


@dataclass
class _Outlet:
    """The sending end of a link."""

    endpoint: tuple[str, int]  # node and port
    ends: tuple[int, int]
    number: int = 0
    idle: bool = True


class Transfer:
    """`run` is the transfer thread; the task's thread calls everything else.

    Credits bound the queue. While the task works, `on_tick` is called every few milliseconds.
    """

    def __init__(
        self,
        task: int,
        signer: Signer,
        context: Context,
        clock: Clock,
        heartbeat: float,
        on_tick: Callable[[], None],
    ) -> None:
        self._task = task
        self._signer = signer
        self._context = context
        self._clock = clock
        self._heartbeat = heartbeat
        self._on_tick = on_tick
        self._queue = clock.queue()
        self._open: dict[Batch, float] = {}  # when each is due, earliest first
        # Taking a batch and queueing it are one step, or the two threads could reorder them.
        self._sealing = threading.RLock()
        self._alert_until = 0.0
        self._dozing = False
        self._task_to_endpoint: dict[int, _Outlet] = {}
        self._endpoint_to_socket: dict[tuple[str, int], Connection] = {}

    def batch(self, target: int, kind: Kind) -> Batch:
        return Batch(target, kind, self._opened, self.seal)

    def seal(self, batch: Batch) -> None:
        with self._sealing:
            self._open.pop(batch, None)
            if payload := batch.take():
                self._queue.put((batch.target, batch.kind, payload))

    def seal_all(self) -> None:
        if self._open:
            with self._sealing:
                for batch in list(self._open):
                    self.seal(batch)

    def send(self, target: int, kind: Kind, payload: bytes = b"") -> None:
        self._queue.put((target, kind, payload))

    def refresh(self, assignment: Assignment, changed: list[int], batches: list[Batch]) -> None:
        """Starts fresh links to the `changed` peers, whose open `batches` are dropped."""
        with self._sealing:
            for batch in batches:
                batch.reset()
            self._queue.put(lambda: self._reconnect(assignment, changed))

    def rouse(self) -> None:
        """Says that the task is at work."""
        self._alert_until = self._clock.now() + ALERT
        if self._dozing:
            self._dozing = False
            self._queue.put(None)

    def stop(self) -> None:
        self._queue.put(_STOP)

    def _opened(self, batch: Batch) -> None:
        with self._sealing:
            self._open.setdefault(batch, self._clock.now() + LINGER)
        self.rouse()

    def run(self) -> None:
        tick = beat = self._clock.now()
        try:
            while True:
                now = self._clock.now()
                due = self._seal_overdue(now)
                if now >= tick:
                    self._on_tick()
                    tick = now + LINGER
                if now >= beat:
                    self._send_heartbeats()
                    beat = now + self._heartbeat
                self._dozing = True  # set before the check, so that no `rouse` is missed
                self._dozing = now >= self._alert_until and not self._open
                if not self._drain((beat if self._dozing else min(due, tick)) - now):
                    return
        finally:
            for socket in self._endpoint_to_socket.values():
                socket.close()

    def _seal_overdue(self, now: float) -> float:
        """Returns when the next open batch is due."""
        with self._sealing:
            for batch, due in list(self._open.items()):
                if due > now:
                    return due
                self.seal(batch)
        return now + LINGER

    def _drain(self, timeout: float) -> bool:
        """Waits for one entry, then takes what else is queued. Returns False at the end."""
        try:
            entries = [self._queue.get(timeout=max(timeout, 0))]
        except queue.Empty:
            return True
        while not self._queue.empty():
            entries.append(self._queue.get(timeout=0))
        for entry in entries:
            if isinstance(entry, tuple):
                self._transmit(*entry)
            elif entry is _STOP:
                return False
            elif entry is not None:
                entry()
        return True

    def _transmit(self, target: int, kind: Kind, payload: bytes) -> None:
        outlet = self._task_to_endpoint[target]
        frame = Frame(kind, self._task, target, *outlet.ends, outlet.number, payload)
        if kind is not Kind.HEARTBEAT:
            outlet.number += 1
            outlet.idle = False
        self._endpoint_to_socket[outlet.endpoint].send(self._signer.sign(frame))

    def _send_heartbeats(self) -> None:
        for target, outlet in self._task_to_endpoint.items():
            if outlet.idle:
                self._transmit(target, Kind.HEARTBEAT, b"")
            outlet.idle = True

    def _reconnect(self, assignment: Assignment, changed: Collection[int]) -> None:
        """Gives each fresh link a socket of its own, as the old one may be what broke."""
        here = assignment.slots[self._task].node
        old = [self._task_to_endpoint[peer] for peer in changed if peer in self._task_to_endpoint]
        stale = [self._endpoint_to_socket.pop(outlet.endpoint) for outlet in old]
        for peer in changed:
            slot = assignment.slots[peer]
            endpoint = slot.node, slot.port
            socket = self._context.connect(slot.host, slot.port, local=slot.node == here)
            self._endpoint_to_socket[endpoint] = socket
            self._task_to_endpoint[peer] = _Outlet(endpoint, assignment.ends(self._task, peer))
        for socket in stale:
            socket.close()
