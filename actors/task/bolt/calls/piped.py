"""Runs a `PipedBolt`: the task waits for its frames and for the bolt's process at once."""

import math
from collections.abc import Callable

from rainband.actors.task.metrics.stopwatch import Doing
from rainband.topology.components.piped import PipedBolt
from rainband.topology.core.tuples import Tuple

from ..task import BoltTask
from .plain import Caller

TICK_CHECK = 0.05


class PipedCaller(Caller):
    holds = True

    def __init__(self, task: BoltTask) -> None:
        super().__init__(task)
        assert isinstance(task.bolt, PipedBolt)
        self._bolt = task.bolt
        self._worker = task.worker
        self._working = False  # the bolt is open, and so is every other task

    def make_handler(self) -> Callable[[Tuple], object]:
        process, must_wait = self._bolt.process, self._bolt._must_wait
        ask = self._worker.attention.ask

        def take(tup: Tuple) -> None:
            process(tup)
            if must_wait():
                ask()

        return take

    def work(self) -> None:
        self._working = not self.task.is_over
        if self._working:
            self.task.between_tuples(self._bolt._attend)

    def make_room(self) -> None:
        while self._working and self._bolt._must_wait():
            self._step(self.until_due())

    def drain(self) -> None:
        """Waits for the child to catch up. Under tuple trees it may keep tuples until the end."""
        task = self.task
        if self._working and not task.is_over:
            of_held = task.spec.graph.checkpointed or not task.open_inputs
            self._bolt._begin_drain(of_held=of_held)
            while self._bolt._must_wait():
                task.tick_if_due()  # the child may be waiting for a tick before it acks
                self._step(min(self.until_due(), TICK_CHECK))

    def until_due(self) -> float:
        return self._bolt._until_due() if self._working else math.inf

    def wait(self, seconds: float, why: Doing) -> None:
        behind = self.is_calling()
        # The simulator's clock waits for real time only while the child has tuples.
        if self._working and (behind or self.collector.acker.held or self._worker.watch(None)):
            why = Doing.BUSY if behind else why
            self._worker.wait_for(self._bolt._descriptor(), max(seconds, 1e-6), why)
        else:
            super().wait(seconds, why)

    def is_calling(self) -> bool:
        return self._working and self._bolt._is_behind()

    def abandon(self) -> None:
        self._working = False

    def _step(self, longest: float) -> None:
        self.work()
        if self._bolt._must_wait():
            self.wait(longest, Doing.BUSY)
