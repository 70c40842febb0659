"""Runs a `PipedBolt`: the task waits for its frames and for the bolt's process at once."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from rainband.actors.task.metrics.meter import Doing
from rainband.topology.components.piped import PipedBolt
from rainband.topology.core.tuples import Tuple

from .plain import Caller

if TYPE_CHECKING:
    from ..loop import BoltExecutor

TICK_CHECK = 0.05


class PipedCaller(Caller):
    holds = True

    def __init__(self, executor: "BoltExecutor") -> None:
        super().__init__(executor)
        assert isinstance(executor.component, PipedBolt)
        self._bolt = executor.component
        self._worker = executor.worker
        self._working = False  # the bolt is open, and every other task too

    def taker(self) -> Callable[[Tuple], object]:
        process, must_wait = self._bolt.process, self._bolt._must_wait
        ask = self._worker.attention.ask

        def take(tup: Tuple) -> None:
            process(tup)
            if must_wait():
                ask()

        return take

    def work(self) -> None:
        self._working = not self.executor.is_over()
        if self._working:
            self.executor.between_tuples(self._bolt._attend)

    def make_room(self) -> None:
        while self._working and self._bolt._must_wait():
            self._step(self.until_due())

    def drain(self) -> None:
        """Under tuple trees a held tuple is safe, until the end of input."""
        executor = self.executor
        if self._working and not executor.is_over():
            of_held = executor.spec.graph.checkpointed or not executor.open_inputs
            self._bolt._begin_drain(of_held=of_held)
            while self._bolt._must_wait():
                executor.tick()  # the process may be waiting for one to ack
                self._step(min(self.until_due(), TICK_CHECK))

    def until_due(self) -> float:
        return self._bolt._until_due() if self._working else math.inf

    def wait(self, seconds: float, why: Doing) -> None:
        behind = self.is_calling()
        # A virtual clock is held to the real one only while the process has something of ours.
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
