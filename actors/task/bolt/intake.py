"""Feeds a bolt's queued batches to its dispatcher, and earns their senders credit."""

import math
from collections.abc import Callable

from rainband.actors.wire.frames import Kind
from rainband.actors.wire.signing import Frame

from ..metrics.sampler import Sampler
from ..metrics.stopwatch import Doing
from ..worker import Worker
from .dispatcher import Dispatcher
from .inputs import Inputs

_TUPLES, _IDLE = Kind.TUPLES, Doing.IDLE


class Intake:
    """`pace` and `make_room` may wait. The first runs before a batch, and the other around it."""

    def __init__(
        self,
        inputs: Inputs,
        dispatcher: Dispatcher,
        worker: Worker,
        sampler: Sampler,
        now: Callable[[], float],
        pace: Callable[[], None] | None,
        make_room: Callable[[], None] | None,
    ) -> None:
        self._inputs, self._dispatcher, self._worker = inputs, dispatcher, worker
        self._sampler, self._now, self._pace, self._make_room = sampler, now, pace, make_room
        self._seconds = -1.0  # spent on the queue's first batch, once it is begun
        self.is_calling = False

    def serve(self) -> None:
        """Waits for batches and processes them, until a marker is next or a command has come."""
        worker, obeyed = self._worker, self._worker.obeyed
        while worker.obeyed == obeyed:
            if len(self._inputs.queue) == 0:
                worker.poll(math.inf, _IDLE)
                continue
            frame = self._inputs.queue[0]
            if frame.kind is not _TUPLES:
                return
            self.process(frame)
            if len(self._inputs.queue):
                worker.poll()

    def done_of_first(self) -> int:
        """Returns how many rows of the queue's first batch have been processed."""
        return 0 if self._seconds < 0 else self._dispatcher.rows_done()

    def process(self, frame: Frame) -> bool:
        """Works on the queue's first batch for a few milliseconds. Pops it if it is done."""
        dispatcher, transfer = self._dispatcher, self._worker.transfer
        if self._seconds < 0:
            self._seconds = 0.0
            dispatcher.load(frame.payload, frame.parts, frame.source)
        transfer.rouse()
        start = self._now()
        if self._pace is not None:
            self._pace()
        if start > self._sampler.stale_at:
            dispatcher.until_sample = 1
        if self._make_room is not None:
            self._make_room()
        self.is_calling = True
        try:
            done = dispatcher.run()
        finally:
            self.is_calling = False
        if self._make_room is not None:
            self._make_room()
        end = self._now()
        self._seconds += end - start
        if not done:
            return False
        link, rivals = frame.link, self._inputs.links_waiting() - 1
        grant = link.account.earn(frame.size, dispatcher.in_batch(), self._seconds, rivals)
        self._seconds = -1.0
        self._inputs.pop()
        if grant is not None and link.usable:
            transfer.grant(link.peer, grant, self._worker.ack_batches.get(link.peer))
        return True
