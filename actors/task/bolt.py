"""The loop of a bolt's task: batches, ticks, timeouts, errors and the end of input."""

import math
from collections import Counter, deque
from collections.abc import Callable, Mapping
from typing import Any

from rainband.topology.core import shipping
from rainband.topology.core.components import Bolt
from rainband.topology.core.retry import Retry
from rainband.topology.core.tuples import Tuple, tuple_type

from ..wire.frames import Kind
from ..wire.links import Link
from .bolt_collector import BoltCollector
from .dispatcher import Dispatcher
from .executor import Executor, Shell
from .failures import error_values
from .protocol import Counts, Ending, Report, TaskSpec


class BoltExecutor(Executor[Bolt]):
    collector: BoltCollector

    def __init__(self, spec: TaskSpec, shell: Shell) -> None:
        super().__init__(spec, shell)
        self._queue: deque[tuple[Link, Kind, bytes]] = deque()  # bounded by credits
        self._backlog: Counter[Link] = Counter()
        self._queued_bytes = 0
        self._flush_queued: set[int] = set()
        self._in_hand: float | None = None  # seconds spent on the first batch, if it is begun
        self._open_inputs = spec.graph.senders(spec.step.name)
        self._next_tick: float | None = None
        self._dispatcher: Dispatcher | None = None
        self._ended = False

    def on_frame(self, link: Link, kind: Kind, payload: bytes) -> None:
        if kind is Kind.FLUSH:
            if link.peer in self._flush_queued:
                return  # the spout repeats them for as long as it waits
            self._flush_queued.add(link.peer)
        self._queue.append((link, kind, payload))
        self._backlog[link] += 1
        self._queued_bytes += len(payload)

    def _new_collector(self) -> BoltCollector:
        return BoltCollector(self.spec, self.worker, self.clock)

    def _prepare(self) -> None:
        steps, bolt = self.spec.graph.steps, self.component
        self._retry: Retry = shipping.loads(self.spec.code[1]) if self.spec.code else Retry(0)
        types = [
            tuple_type(steps[i.component].streams[i.stream], i.component, i.stream, i.key)
            for i in self.spec.step.inputs
        ]
        staging = self._retry.times > 0 or self.collector.has_error_subscriber()
        attention = self.worker.attention
        self._dispatcher = Dispatcher(
            bolt.process, self._recover, self.collector, attention, types, bolt.auto_ack, staging
        )

    def _turn(self) -> None:
        until_tick = self._tick()
        if self.may_end and not self._ended:
            self._finish(self.may_end.finish)
        elif self._queue:
            self._take_from_queue()
            if self._queue:
                self.worker.poll()
        else:
            start, acker = self.clock.now(), self.collector.acker
            self.worker.poll(max(min(until_tick, acker.time_left()), 1e-6))
            if acker.held:
                self.collector.failed += acker.pass_time(self.clock.now() - start)

    def _tick(self) -> float:
        """Calls `on_tick` if it is due, and returns the seconds until it is next."""
        period = self.spec.step.tick
        if period is None or self._ended:
            return math.inf
        now = self.clock.now()
        if self._next_tick is None:
            self._next_tick = now + period
        elif now >= self._next_tick:
            self._callback_with_emits(self.component.on_tick)
            now = self.clock.now()
            # Missed ticks are not made up for, so that a slow one cannot crowd out the tuples.
            on_time = self._next_tick + period > now
            self._next_tick = (self._next_tick if on_time else now) + period
        return self._next_tick - now

    def _take_from_queue(self) -> None:
        link, kind, payload = self._queue[0]
        if kind is Kind.TUPLES and not self._process(link, payload):
            return
        self._queue.popleft()
        self._queued_bytes -= len(payload)
        self._backlog[link] -= 1
        if not self._backlog[link]:
            del self._backlog[link]
        if kind is Kind.FLUSH:
            self._flush_queued.discard(link.peer)
            if not self._flush_queued and not self._ended:  # the last of several will do
                self._callback_with_emits(self.component.flush)
                self.worker.broadcast(Kind.FLUSH)
        elif kind is Kind.END and link.peer in self._open_inputs:
            self._open_inputs.remove(link.peer)
            if not self._open_inputs:
                self.tell(Ending())

    def _process(self, link: Link, payload: bytes) -> bool:
        """Works on a batch for a few milliseconds. Returns whether it is done."""
        assert self._dispatcher
        if self._in_hand is None:
            self._in_hand = 0.0
            self._dispatcher.load(payload, link.peer)
        self.worker.transfer.rouse()
        start = self.clock.now()
        done: bool = self.call(self._dispatcher.run, name="process")
        self._in_hand += self.clock.now() - start
        if done:
            grant = link.account.settle(len(payload), self._in_hand, len(self._backlog) - 1)
            self._in_hand = None
            if grant and link.usable:
                self.worker.transfer.send(link.peer, Kind.CREDIT, grant)
        return done

    def _recover(self, tup: Tuple, error: Exception, attempts: int) -> bool:
        if attempts <= self._retry.times and isinstance(error, self._retry.on):
            self.worker.sleep(self._retry.delay(attempts))
            return True
        if not self.collector.has_error_subscriber():
            if attempts > 1:
                error.add_note(f"This was attempt {attempts}.")
            raise error
        values = error_values(self.spec.step.name, error, attempts, tup._asdict())
        self.collector.dead_letter(values)
        return False

    def _finish(self, finish: bool) -> None:
        self._ended = True
        self._callback_with_emits(self.component.flush)
        if finish:
            self._callback_with_emits(self.component.finish)
        self.end()

    def _callback_with_emits(self, callback: Callable[[], None]) -> None:
        self.call(callback)
        self.collector.settle()

    def _calls(self) -> int:
        return super()._calls() + (self._dispatcher.attempts if self._dispatcher else 0)

    def _record_in_hand(self) -> Mapping[str, Any] | None:
        tup = self.collector.current if self.collector else None
        return None if tup is None else tup._asdict()

    def _report(self) -> Report:
        collector = self.collector
        executed = self._dispatcher.executed if self._dispatcher else 0
        acked = executed - collector.failed if self.component.auto_ack else collector.acked
        counts = Counts(
            collector.emitted, executed, max(acked, 0), collector.failed, errors=collector.errors
        )
        return Report(counts, len(collector.acker.held), self._queued_bytes)
