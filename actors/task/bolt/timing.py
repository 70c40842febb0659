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
from .calls.plain import Caller
from .inputs import Inputs
from .stall import Stall
from .task import BoltTask

IDLE_CHECK = 0.1


class Timekeeper:
    def __init__(
        self,
        task: BoltTask,
        inputs: Inputs,
        announcer: Announcer,
        caller: Caller,
        flush: Callable[[], None],
    ) -> None:
        graph, step, bolt = task.spec.graph, task.spec.step, task.bolt
        senders = {source.component for source in step.timed_inputs} & graph.timed
        timed = sorted(id for name in senders for id in graph.steps[name].tasks)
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
        self._drain = caller.drain
        self._calls_later = caller.holds and step.stateful
        self._awaits_watermark: Callable[[], bool] = lambda: False
        self._stall: Stall | None = None
        self._awaited: list[int] = []  # the senders of the bolt's `awaited_input`
        self._input_watermark = NO_TIME
        if isinstance(bolt, StatefulBolt):
            self._awaits_watermark = bolt.awaits_watermark
            keyed = [i for i in step.inputs if i.key is not None and i.key == bolt.awaited_input]
            self._awaited = [id for i in keyed for id in graph.steps[i.component].tasks]
            if self._awaited or announcer.loading.awaited:
                self._stall = Stall(task, self._awaited, announcer.loading)
        self.rested: set[int] = set()  # the senders that have caught up

    def close(self) -> None:
        if self._stall:
            self._stall.clear()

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
        if self._stall:
            waits.append(self._stall.until_due())
        return math.inf if self._task.is_over else min(waits)

    def keep(self) -> None:
        """Runs the ticks and timers that are due, and announces the watermark."""
        if self._task.is_over:
            return
        if self._calls_later:
            self.follow_inputs()
            if self._task.until_tick() <= 0:
                self._drain()
        self._task.tick_if_due()
        if self._stall:
            self._stall.check(self._awaits_watermark(), self._input_watermark)
        if state := self._task.state:
            state.tend()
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
        self.follow_inputs()

    def follow_inputs(self) -> None:
        """Moves the bolt's watermark up to its senders', unless it is still loading an input."""
        task = self._task
        if (
            self._awaited
            and (micros := self._watermarks.of(self._awaited)) != self._input_watermark
        ):
            self._input_watermark = micros
            if isinstance(task.bolt, StatefulBolt) and not task.is_over:
                self._drain()
                task.between_tuples(task.bolt.on_input_watermark, from_micros(micros))
        if not self._announcer.loading.awaited:
            self.advance(self._watermarks.combined().micros)

    def hear_of_partitions(self, sender: int, payload: bytes) -> None:
        if self._collector.relay:
            self._collector.relay.hear(sender, payload, self._clock.now())
        elif self._passing:
            self._passing.hear(sender, payload)

    def hear_the_last_of(self, sender: int) -> None:
        if self._collector.relay:
            self._collector.relay.end(sender)
        self._watermarks.finish(sender)
        self.follow_inputs()

    def run_out(self) -> None:
        """Runs the timers that are left at the end of input.

        A timer that is set meanwhile runs only if it is due no later than the last one that was
        already set. Otherwise a timer that keeps setting another would run for ever.
        """
        if self._hears:
            self.advance(END_OF_TIME)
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
        waits = self._announcer.loading.awaited or self._awaits_watermark()
        idle = idle and held == timer == END_OF_TIME and not waits
        micros = max(micros, self._announcer.watermark.micros)
        if Watermark(micros, idle) != self._announcer.watermark:
            task.flush_tails()
        if task.combiner and idle:
            task.flush_partials()
        elif task.combiner:
            task.combiner.on_watermark(from_micros(micros))
        self._announcer.announce(Watermark(micros, idle), collector.emitted)

    def _fire(self, clock: str, until: int) -> None:
        bolt: Any = self._task.bolt
        state = self._task.state
        while state and (timer := state.timers.pop(clock, until)):
            key, name, micros, at = timer
            if key in state.in_hand:  # the key's calls come first, and may move the timer
                state.timers.restore([(key, name, clock, micros, at)])
                self._drain()
                continue
            micros = micros if clock == "event" else NO_TIME
            self._task.between_tuples(bolt.on_timer, key, at, name, micros=micros, key=key)
            state.tend()

    def advance(self, micros: int) -> None:
        if self._calls_later:  # the tuples that came before the watermark are processed before it
            micros = min(micros, self._collector.acker.earliest_held())
        task, at_end = self._task, micros == END_OF_TIME
        if micros > self._collector.watermark and not task.is_over:
            self._collector.watermark = micros
            if task.state:
                self._fire("event", task.state.timers.last("event") if at_end else micros)
            if self._calls_back:
                if self._calls_later:
                    self._drain()
                callback, stamp = task.bolt.on_watermark, NO_TIME if at_end else micros
                task.between_tuples(callback, from_micros(micros), micros=stamp)
