"""Keeps a bolt's time: runs its ticks and timers, and moves its watermark and passes it on."""

import math
from collections.abc import Callable
from typing import Any

from rainband.actors.wire.frames import Watermark
from rainband.topology.components.base import overrides
from rainband.topology.components.stateful import StatefulBolt
from rainband.topology.core.times import END_OF_TIME, NO_TIME, from_micros, span

from ..time.announcer import Announcer
from ..time.relay import PassingRelay
from ..time.watermarks import Watermarks
from .inputs import Inputs
from .task import BoltTask

IDLE_CHECK = 0.1


class Timekeeper:
    def __init__(
        self, task: BoltTask, inputs: Inputs, announcer: Announcer, flush: Callable[[], None]
    ) -> None:
        graph, step, bolt = task.spec.graph, task.spec.step, task.bolt
        timed = [id for id in graph.senders(step.name) if graph.tasks[id].name in graph.timed]
        self._task, self._inputs, self._announcer, self._flush = task, inputs, announcer, flush
        self._collector = task.collector
        self._clock = task.clock
        self._step = step
        self._hears = bool(timed)
        self._tells = step.name in graph.timed
        self._watermarks = Watermarks(timed)
        delay = bolt.watermark_delay if isinstance(bolt, StatefulBolt) else 0
        self._delay = span("watermark_delay", delay, zero=True)
        self._calls_back = overrides(bolt, "on_watermark")
        self._passing = PassingRelay(task.spec, task.worker) if step.sends_partitions else None
        self.rested: set[int] = set()  # the senders that have caught up

    def is_needed(self) -> bool:
        """Whether the bolt has ticks or timers, or passes on watermarks or news of resting."""
        task, name = self._task, self._step.name
        passes_on = self._tells or name in task.spec.graph.resting or self._collector.relay
        return bool(self._step.tick is not None or task.state or passes_on)

    def until_due(self) -> float:
        waits, state = [self._task.until_tick()], self._task.state
        if state:
            timer = from_micros(state.timers.next("wall")) - self._clock.wall()
            waits += [timer, state.until_expiry()]
        return math.inf if self._task.is_over else min(waits)

    def keep(self) -> None:
        """Runs the ticks and timers that are due, and announces the watermark."""
        if self._task.is_over:
            return
        self._task.tick_if_due()
        if state := self._task.state:
            state.expire()
            self._fire("wall", round(self._clock.wall() * 1e6))
            self._fire("event", self._collector.watermark)
        if self._tells and self._task.open_inputs:
            self._pass_time_on()
        if relay := self._collector.relay:
            now, emitted = self._clock.now(), self._collector.emitted
            holds = self._announcer.pacer.is_ahead(emitted, now, self._task.bolt.log)
            relay.guide(holds, emitted, now, at_once=not self._inputs.queue)

    def hear(self, sender: int, watermark: Watermark) -> None:
        self._watermarks.hear(sender, watermark)
        self._advance(self._watermarks.combined().micros)

    def hear_of_partitions(self, sender: int, payload: bytes) -> None:
        if self._collector.relay:
            self._collector.relay.hear(sender, payload, self._clock.now())
        elif self._passing:
            self._passing.hear(sender, payload)

    def hear_the_last_of(self, sender: int) -> None:
        if self._collector.relay:
            self._collector.relay.end(sender)
        self._watermarks.finish(sender)
        self._advance(self._watermarks.combined().micros)

    def run_out(self) -> None:
        """Runs the timers that are left at the end of input.

        A timer that is set meanwhile runs only if it is due no later than the last one that was
        already set. Otherwise a timer that keeps setting another would run for ever.
        """
        if self._hears:
            self._advance(END_OF_TIME)
        if state := self._task.state:
            self._fire("wall", state.timers.last("wall"))

    def rest(self) -> float:
        """Notes which senders have caught up, when idle. Returns the seconds until it is due."""
        task, timing, relay = self._task, self._step.timing, self._collector.relay
        rested = self.rested and self.rested - self._inputs.senders_waiting()
        if rested >= task.open_inputs and not self._collector.acker.held:
            self._announcer.rest(self._collector.emitted)
        if relay is None or timing is None or timing.idle_after is None:
            return math.inf
        for sender in task.open_inputs:
            state = "caught_up" if sender in rested else "behind"
            relay.mark_unnamed(sender, state, self._clock.now())
        self.keep()
        return IDLE_CHECK

    def _pass_time_on(self) -> None:
        """Announces the watermark, held back so that a held tuple's results will not be late."""
        task, collector, ours = self._task, self._collector, self._collector.times
        micros, idle = ours.watermark() if ours else self._watermarks.combined()
        if idle and not self._announcer.watermark.idle:
            self._flush()
        held = collector.acker.earliest_held()
        timer = task.state.timers.next("event") if task.state else END_OF_TIME
        micros = micros if ours else min(collector.watermark - self._delay, held)
        idle = idle and held == timer == END_OF_TIME
        self._announcer.announce(
            Watermark(max(micros, self._announcer.watermark.micros), idle), collector.emitted
        )

    def _fire(self, clock: str, until: int) -> None:
        bolt: Any = self._task.bolt
        state = self._task.state
        while state and (timer := state.timers.pop(clock, until)):
            key, name, micros, at = timer
            micros = micros if clock == "event" else NO_TIME
            self._task.between_tuples(bolt.on_timer, key, at, name, micros=micros, key=key)

    def _advance(self, micros: int) -> None:
        task, at_end = self._task, micros == END_OF_TIME
        if micros > self._collector.watermark and not task.is_over:
            self._collector.watermark = micros
            if task.state:
                self._fire("event", task.state.timers.last("event") if at_end else micros)
            if self._calls_back:
                callback, stamp = task.bolt.on_watermark, NO_TIME if at_end else micros
                task.between_tuples(callback, from_micros(micros), micros=stamp)
