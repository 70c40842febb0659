"""Feeds a bolt's queued batches to its dispatcher, and earns their senders credit."""

from collections.abc import Callable
from typing import Any

from rainband.actors.wire.signing import Frame

from ..metrics.sampler import Sampler
from ..worker import Worker
from .dispatcher import Dispatcher
from .inputs import Inputs


class Intake:
    """`call` runs the dispatcher, and with it the bolt. `pace` may wait first, if it is given."""

    def __init__(
        self,
        inputs: Inputs,
        dispatcher: Dispatcher,
        worker: Worker,
        sampler: Sampler,
        now: Callable[[], float],
        call: Callable[[], Any],
        pace: Callable[[], None] | None,
    ) -> None:
        self._inputs, self._dispatcher, self._worker = inputs, dispatcher, worker
        self._sampler, self._now, self._call, self._pace = sampler, now, call, pace
        self._seconds = -1.0  # spent on the queue's first batch, once it is begun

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
        done = self._call()
        self._seconds += self._now() - start
        if not done:
            return False
        link, rivals = frame.link, self._inputs.links_waiting() - 1
        grant = link.account.earn(frame.size, dispatcher.in_batch(), self._seconds, rivals)
        self._seconds = -1.0
        self._inputs.pop()
        if grant is not None and link.usable:
            transfer.grant(link.peer, grant, self._worker.ack_batches.get(link.peer))
        return True
