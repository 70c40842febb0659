"""Sends a task's frames from a thread of their own, so that they leave even during a long call.

The task's thread puts finished batches on the transfer queue, and the transfer thread drains the
queue into sockets. At each tick it also sends the batches that are still open.
"""

import queue
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass

from .assignment import Assignment
from .frames import Frame, Kind, Signer
from .payload import OpenBatch
from .transport import Clock, Connection, Transport

TICK = 0.01  # open batches leave at each tick, so they wait half of this on average
# The tick grows with the number of open batches. Otherwise a task with many targets would spend all
# its time on sending frames.
TICK_PER_BATCH, MAX_TICK = 0.002, 0.1
KEEP_TICKING = 0.05  # seconds that the thread keeps ticking after the task's last work

_STOP = object()


@dataclass
class _Outlet:
    """The sending end of a link."""

    endpoint: tuple[str, int]  # node and port
    ends: tuple[int, int]
    number: int = 0
    idle: bool = True


class Transfer:
    """The transfer queue and its thread.

    The transfer thread runs `run`, and the task's thread calls the other methods. Credits bound the
    length of the queue. `call_task` asks the task to interrupt its loop over tuples. It is called
    at each tick while the task is working, and whenever the thread starts to drain the queue.
    """

    def __init__(
        self,
        task: int,
        signer: Signer,
        context: Transport,
        clock: Clock,
        heartbeat: float,
        call_task: Callable[[], None],
    ) -> None:
        self._task = task
        self._signer = signer
        self._context = context
        self._clock = clock
        self._heartbeat = heartbeat
        self._call_task = call_task
        self._queue = clock.queue()
        self._open: dict[OpenBatch, None] = {}
        # Held while a batch is taken and queued. Otherwise the two threads could reorder batches.
        self._sealing = threading.RLock()
        self._draining = threading.Lock()
        self._tick_until = 0.0
        self._asleep = False
        self._task_to_endpoint: dict[int, _Outlet] = {}
        self._endpoint_to_socket: dict[tuple[str, int], Connection] = {}

    def batch(self, target: int, kind: Kind) -> OpenBatch:
        return OpenBatch(target, kind, self._opened, self.seal)

    def seal(self, batch: OpenBatch) -> None:
        with self._sealing:
            self._open.pop(batch, None)
            if payload := batch.take():
                self._queue.put((batch.target, batch.kind, payload))

    def seal_all(self) -> None:
        if self._open:
            with self._sealing:
                for batch in list(self._open):
                    self.seal(batch)

    def has_open_batches(self) -> bool:
        return bool(self._open)

    def send(self, target: int, kind: Kind, payload: bytes = b"") -> None:
        self._queue.put((target, kind, payload))

    def refresh(self, assignment: Assignment, changed: list[int], batches: list[OpenBatch]) -> None:
        """Starts new links to the `changed` peers, and discards their open `batches`."""
        with self._sealing:
            for batch in batches:
                batch.reset()
            self._queue.put(lambda: self._reconnect(assignment, changed))

    def rouse(self) -> None:
        """Tells the transfer thread that the task is working, so that it keeps ticking."""
        self._tick_until = self._clock.now() + KEEP_TICKING
        if self._asleep:
            self._asleep = False
            self._queue.put(None)

    def give_way(self) -> None:
        """Waits until the queue is drained, so that the threads do not fight for the GIL."""
        with self._draining:
            pass

    def stop(self) -> None:
        self._queue.put(_STOP)

    def _opened(self, batch: OpenBatch) -> None:
        with self._sealing:
            self._open[batch] = None
        self.rouse()

    def run(self) -> None:
        tick = beat = self._clock.now()
        slept = False
        try:
            while True:
                now = self._clock.now()
                if now >= tick:
                    tick = now + min(max(TICK, len(self._open) * TICK_PER_BATCH), MAX_TICK)
                    # Skip the tick after a sleep, or the first new tuple would be sent in a batch
                    # of its own.
                    if not slept:
                        self.seal_all()
                        self._call_task()
                if now >= beat:
                    self._send_heartbeats()
                    beat = now + self._heartbeat
                self._asleep = True  # set before the check, so that no `rouse` is missed
                slept = self._asleep = now >= self._tick_until and not self._open
                if not self._drain((beat if slept else tick) - now):
                    return
        finally:
            for socket in self._endpoint_to_socket.values():
                socket.close()

    def _drain(self, timeout: float) -> bool:
        """Waits for an entry, then handles all that are queued. Returns False after `stop`."""
        try:
            entries = [self._queue.get(timeout=max(timeout, 0))]
        except queue.Empty:
            return True
        with self._draining:
            self._call_task()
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
        """Gives each new link a new socket, since the old socket may be what broke."""
        here = assignment.slots[self._task].node
        outlets = self._task_to_endpoint
        old = [outlets.pop(p) for p in list(outlets) if p in changed or p not in assignment.slots]
        stale = [self._endpoint_to_socket.pop(outlet.endpoint) for outlet in old]
        for peer in changed:
            slot = assignment.slots[peer]
            endpoint = slot.node, slot.port
            socket = self._context.connect(slot.host, slot.port, local=slot.node == here)
            self._endpoint_to_socket[endpoint] = socket
            self._task_to_endpoint[peer] = _Outlet(endpoint, assignment.ends(self._task, peer))
        for socket in stale:
            socket.close()
