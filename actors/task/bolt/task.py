"""The record that a bolt's executor shares with its caller and its timekeeper."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rainband.actors.protocol.messages import TaskSpec
from rainband.actors.wire.transport import Clock
from rainband.topology.components.base import Bolt
from rainband.topology.core.times import NO_TIME

from ..emit.tails import Tails
from ..state.keyed import NO_KEY, ManagedState
from ..worker import Worker
from .collector import BoltCollector
from .retries import Retries


@dataclass
class BoltTask:
    spec: TaskSpec
    bolt: Bolt
    collector: BoltCollector
    retries: Retries
    worker: Worker
    clock: Clock
    call: Callable[..., Any]  # `Executor.call`, which runs the user's code
    open_inputs: set[int]  # the sending tasks that have not ended
    is_over: bool  # the bolt has had its last callback, apart from close()
    state: ManagedState | None = None
    combiner: Bolt | None = None  # the first half of an aggregate, if that runs after the bolt
    tails: Tails | None = None
    _next_tick: float | None = None

    def between_tuples(
        self, callback: Callable[..., None], *args: Any, micros: int = NO_TIME, key: Any = NO_KEY
    ) -> None:
        """Runs a callback that has no input tuple. Its emits get the event time `micros`."""
        self.collector.set_time(micros)
        self.watched(callback, *args, key=key)
        self.collector.send_staged()

    def watched(self, callback: Any, *args: Any, key: Any = NO_KEY, name: str = "") -> Any:
        """Runs the user's code, and checks the keys that it adds to the state."""
        if self.state and self.state.is_watched:
            return self.state.watch(key, lambda: self.call(callback, *args, name=name))
        return self.call(callback, *args, name=name)

    def flush_tails(self) -> None:
        if self.tails:
            self.tails.flush()

    def flush_partials(self) -> None:
        self.flush_tails()
        if self.combiner:
            self.combiner.flush()

    def until_tick(self) -> float:
        return math.inf if self._next_tick is None else self._next_tick - self.clock.now()

    def tick_if_due(self) -> None:
        period = self.spec.step.tick
        if period is None:
            return
        if self._next_tick is None:
            self._next_tick = self.clock.now() + period
        elif self.clock.now() >= self._next_tick:
            self.between_tuples(self.bolt.on_tick)
            now = self.clock.now()
            # Missed ticks are skipped, so that a slow on_tick() cannot crowd out the tuples.
            on_time = self._next_tick + period > now
            self._next_tick = (self._next_tick if on_time else now) + period
