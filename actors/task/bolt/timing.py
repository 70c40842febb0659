"""A bolt's time: its ticks and timers, the watermark that it hears, and the one that it sends."""

import math
from typing import TYPE_CHECKING, Any

from rainband.actors.wire.frames import Watermark
from rainband.topology.components.base import overrides
from rainband.topology.components.stateful import StatefulBolt
from rainband.topology.core.times import END_OF_TIME, NO_TIME, from_micros, span

from ..time.watermarks import Watermarks

if TYPE_CHECKING:
    from .loop import BoltExecutor

IDLE_CHECK = 0.1


class Timekeeper:
    def __init__(self, executor: "BoltExecutor") -> None:
        graph, step, bolt = executor.spec.graph, executor.spec.step, executor.component
        timed = [task for task in graph.senders(step.name) if graph.tasks[task].name in graph.timed]
        self._executor = executor
        self._collector = executor.collector
        self._clock = executor.clock
        self._step = step
        self._hears = bool(timed)
        self._tells = step.name in graph.timed
        self._watermarks = Watermarks(timed)
        delay = bolt.watermark_delay if isinstance(bolt, StatefulBolt) else 0
        self._delay = span("watermark_delay", delay, zero=True)
        self._calls_back = overrides(bolt, "on_watermark")
        self._next_tick: float | None = None
        self.rested: set[int] = set()  # the senders that have caught up

    def until_due(self) -> float:
        waits, state = [math.inf], self._executor.state
        if self._next_tick is not None:
            waits.append(self._next_tick - self._clock.now())
        if state:
            timer = from_micros(state.timers.next("wall")) - self._clock.wall()
            waits += [timer, state.until_expiry()]
        return math.inf if self._executor.is_over() else min(waits)

    def keep(self) -> None:
        """Does what is due."""
        if self._executor.is_over():
            return
        self.tick()
        if state := self._executor.state:
            state.expire()
            self._fire("wall", round(self._clock.wall() * 1e6))
            self._fire("event", self._collector.watermark)
        if self._tells and self._executor.open_inputs:
            self._pass_time_on()

    def hear(self, sender: int, watermark: Watermark) -> None:
        self._watermarks.hear(sender, watermark)
        self._advance(self._watermarks.combined().micros)

    def hear_the_last_of(self, sender: int) -> None:
        if self._collector.times:
            self._collector.times.mark(self._collector.partitions[sender], "ended", 0)
        self._watermarks.finish(sender)
        self._advance(self._watermarks.combined().micros)

    def run_out(self) -> None:
        """At the end of input. A timer that keeps setting a later one must not run for ever."""
        if self._hears:
            self._advance(END_OF_TIME)
        if state := self._executor.state:
            self._fire("wall", state.timers.last("wall"))

    def rest(self) -> float:
        """With nothing queued, notes who has caught up. Returns when to look again."""
        executor, timing, times = self._executor, self._step.timing, self._collector.times
        rested = self.rested and self.rested - executor.inputs.senders_waiting()
        if rested >= executor.open_inputs and not self._collector.acker.held:
            executor.rest()
        if times is None or timing is None or timing.idle_after is None:
            return math.inf
        for sender in executor.open_inputs:
            state = "caught_up" if sender in rested else "behind"
            times.mark(self._collector.partitions[sender], state, self._clock.now())
        self.keep()
        return IDLE_CHECK

    def _pass_time_on(self) -> None:
        """What is yet to come of a held tuple or a timer must not be late for the next step."""
        executor, collector, ours = self._executor, self._collector, self._collector.times
        micros, idle = ours.watermark() if ours else self._watermarks.combined()
        if idle and not executor.announced.idle:
            executor.flush()
        held = collector.acker.earliest_held()
        timer = executor.state.timers.next("event") if executor.state else END_OF_TIME
        micros = micros if ours else min(collector.watermark - self._delay, held)
        idle = idle and held == timer == END_OF_TIME
        executor.announce(Watermark(max(micros, executor.announced.micros), idle))

    def tick(self) -> None:
        period, now = self._step.tick, self._clock.now()
        if period is None:
            return
        if self._next_tick is None:
            self._next_tick = now + period
        elif now >= self._next_tick:
            self._executor.between_tuples(self._executor.component.on_tick)
            now = self._clock.now()
            # Missed ticks are not made up for, so that a slow one cannot crowd out the tuples.
            on_time = self._next_tick + period > now
            self._next_tick = (self._next_tick if on_time else now) + period

    def _fire(self, clock: str, until: int) -> None:
        bolt: Any = self._executor.component
        state = self._executor.state
        while state and (timer := state.timers.pop(clock, until)):
            key, name, micros, at = timer
            micros = micros if clock == "event" else NO_TIME
            self._executor.between_tuples(bolt.on_timer, key, at, name, micros=micros, key=key)

    def _advance(self, micros: int) -> None:
        executor, at_end = self._executor, micros == END_OF_TIME
        if micros > self._collector.watermark and not executor.is_over():
            self._collector.watermark = micros
            if executor.state:
                self._fire("event", executor.state.timers.last("event") if at_end else micros)
            if self._calls_back:
                callback, stamp = executor.component.on_watermark, NO_TIME if at_end else micros
                executor.between_tuples(callback, from_micros(micros), micros=stamp)
