"""The transfer queue, and the thread that sends a task's frames even during a long call.

Finished batches and markers go on the transfer queue, and the thread that put them there drains it
into sockets, under the queue's lock. That is the task's own thread for a batch that is full, and
for all open batches when the task is about to wait. At each tick, the transfer thread sends those
that are still open.
"""

import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable, Collection
from typing import Any

from .assignment import Assignment
from .frames import Kind
from .payload import OpenBatch
from .signing import Frame, Signer
from .transport import Clock, Connection, Transport

TICK = 0.01  # open batches leave at each tick, so they wait half of this on average
# The tick grows with the number of open batches. Otherwise a task with many targets would spend all
# its time on sending frames.
TICK_PER_BATCH, MAX_TICK = 0.002, 0.1
# A task that gets under a third of a core fills many batches slowly, and frames would take most of
# its time. So it keeps them open while it waits, and stretches its tick, up to a limit.
CROWDED, FEW_BATCHES, MAX_CROWDED_TICK = 3, 3, 0.25
KEEP_TICKING = 0.05  # seconds that the thread keeps ticking after the task's last work

_HEARTBEAT, _CREDIT = Kind.HEARTBEAT, Kind.CREDIT


class LinkEnd:
    """The sending end of a link."""

    def __init__(self, endpoint: tuple[str, int], ends: tuple[int, int]) -> None:
        self.endpoint = endpoint  # node and port
        self.own, self.peer = ends  # incarnations
        self.number = 0
        self.idle = True


class Transfer:
    """The transfer queue and its thread.

    The transfer thread runs `run`, and the task's thread calls the other methods. `call_task` asks
    the task to interrupt its loop over tuples. It is called at each tick while the task is working.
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
        self._now, self._crowding = clock.now, clock.crowding
        self._heartbeat = heartbeat
        self._call_task = call_task
        self._queue: deque[tuple[int, Kind, Any, list[Any] | None]] = deque()
        self._open: dict[OpenBatch, None] = {}
        # Held from when a batch is taken until it is sent, so the two threads cannot reorder frames
        # or use a socket at once.
        self._lock = threading.RLock()
        self._alarm = clock.queue()  # ends the thread's wait
        self._has_worked = self._asleep = self._stopped = self._is_crowded = False
        self._task_to_endpoint: dict[int, LinkEnd] = {}
        self._endpoint_to_socket: dict[tuple[str, int], Connection] = {}

    def batch(self, target: int, kind: Kind) -> OpenBatch:
        return OpenBatch(target, kind, self._opened, self.seal)

    def seal(self, batch: OpenBatch) -> None:
        with self._lock:
            self._enqueue(batch)
            self._drain()

    def seal_all(self) -> None:
        if self._open:
            with self._lock:
                for batch in list(self._open):
                    self._enqueue(batch)
                self._drain()

    def rest(self) -> None:
        """Sends the open batches, since the task is about to wait. A crowded task keeps many."""
        if not self._is_crowded or len(self._open) <= FEW_BATCHES:
            self.seal_all()

    def has_open_batches(self) -> bool:
        return bool(self._open)

    def send(self, target: int, kind: Kind, payload: bytes = b"") -> None:
        with self._lock:
            self._queue.append((target, kind, payload, None))
            self._drain()

    def broadcast(self, batches: Collection[OpenBatch], marker: Kind, payload: bytes) -> None:
        """Sends each batch, and a marker behind it."""
        with self._lock:
            for batch in batches:
                self._enqueue(batch)
                self._queue.append((batch.target, marker, payload, None))
            self._drain()

    def grant(self, target: int, grant: bytes, acks: OpenBatch | None) -> None:
        """Sends credit. The acks that wait for the same task follow it in its frame."""
        with self._lock:
            if acks is not None:
                self._open.pop(acks, None)
                grant += acks.take()[0]
            self.send(target, _CREDIT, grant)

    def refresh(self, assignment: Assignment, changed: list[int], batches: list[OpenBatch]) -> None:
        """Starts new links to the `changed` peers, and discards their open `batches`."""
        with self._lock:
            for batch in batches:
                batch.reset()
            self._reconnect(assignment, changed)

    def rouse(self) -> None:
        """Tells the transfer thread that the task is working, so that it keeps ticking."""
        self._has_worked = True
        if self._asleep:
            self._asleep = False
            self._alarm.put(None)

    def stop(self) -> None:
        self._stopped = True
        self._alarm.put(None)

    def run(self) -> None:
        tick = beat = tick_until = self._now()
        slept = False
        try:
            while not self._stopped:
                now = self._now()
                if now >= tick:
                    tick = now + self._next_tick()
                    # Skip the tick after a sleep, or the first new tuple would be sent in a batch
                    # of its own.
                    if not slept:
                        self.seal_all()
                        self._call_task()
                if now >= beat:
                    self._send_heartbeats()
                    beat = now + self._heartbeat
                self._asleep = True  # set before the check, so that no `rouse` is missed
                if self._has_worked:
                    self._has_worked, tick_until = False, now + KEEP_TICKING
                slept = self._asleep = now >= tick_until and not self._open
                with contextlib.suppress(queue.Empty):
                    self._alarm.get(timeout=max((beat if slept else tick) - now, 0))
        finally:
            with self._lock:
                for socket in self._endpoint_to_socket.values():
                    socket.close()

    def _next_tick(self) -> float:
        """Returns the seconds until the next tick, going by how many batches are open now."""
        count = len(self._open)
        if count > FEW_BATCHES:
            crowding = self._crowding()
            self._is_crowded = crowding >= CROWDED
            if self._is_crowded:
                return min(count * TICK_PER_BATCH * crowding, MAX_CROWDED_TICK)
        return min(max(TICK, count * TICK_PER_BATCH), MAX_TICK)

    def _opened(self, batch: OpenBatch) -> None:
        self._open[batch] = None
        self.rouse()

    def _enqueue(self, batch: OpenBatch) -> None:
        self._open.pop(batch, None)
        payload, parts = batch.take()
        if payload:
            self._queue.append((batch.target, batch.kind, payload, parts))

    def _drain(self) -> None:
        while len(self._queue):
            target, kind, payload, parts = self._queue.popleft()
            end = self._task_to_endpoint[target]
            frame = Frame(kind, self._task, target, end.own, end.peer, end.number, payload, parts)
            if kind is not _HEARTBEAT:
                end.number += 1
                end.idle = False
            self._endpoint_to_socket[end.endpoint].send(self._signer.sign(frame), parts)

    def _send_heartbeats(self) -> None:
        with self._lock:
            for target, end in self._task_to_endpoint.items():
                if end.idle:
                    self._queue.append((target, _HEARTBEAT, b"", None))
                end.idle = True
            self._drain()

    def _reconnect(self, assignment: Assignment, changed: Collection[int]) -> None:
        """Gives each new link a new socket, since the old socket may be what broke."""
        here = assignment.slots[self._task].node
        ends = self._task_to_endpoint
        old = [ends.pop(p) for p in list(ends) if p in changed or p not in assignment.slots]
        stale = [self._endpoint_to_socket.pop(end.endpoint) for end in old]
        try:
            for peer in changed:
                slot = assignment.slots[peer]
                endpoint = slot.node, slot.port
                socket = self._context.connect(slot.host, slot.port, local=slot.node == here)
                self._endpoint_to_socket[endpoint] = socket
                ends[peer] = LinkEnd(endpoint, assignment.ends(self._task, peer))
        finally:
            for socket in stale:
                socket.close()
