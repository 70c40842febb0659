"""The loop of a bolt's task: it takes batches and markers from its queue, in order."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rainband.actors.protocol.messages import (
    Command,
    Ending,
    Go,
    MayEnd,
    Opening,
    Query,
    Refresh,
    TaskSpec,
)
from rainband.actors.protocol.reports import Counts, Measures, Report, fused_counts
from rainband.actors.store.store import Snapshot
from rainband.actors.wire import frames
from rainband.actors.wire.frames import Barrier, Kind, Watermark
from rainband.actors.wire.links import Link
from rainband.topology.components.asynchronous import AsyncBolt
from rainband.topology.components.base import Bolt, overrides
from rainband.topology.components.batch import BatchBolt
from rainband.topology.components.piped import PipedBolt
from rainband.topology.components.retry import Retry
from rainband.topology.components.stateful import Sink, StatefulBolt
from rainband.topology.core import pickling
from rainband.topology.core.times import NO_TIME
from rainband.topology.core.tuples import tuple_type

from ..executor import Executor, TaskServices
from ..failures import Fatal
from ..metrics.meter import Doing
from ..metrics.sampler import Sampler
from ..state.keyed import NO_KEY, ManagedState
from ..worker import Worker
from .calls.asynchronous import AsyncCaller
from .calls.batched import BatchCaller
from .calls.piped import PipedCaller
from .calls.plain import Caller
from .collector import BoltCollector
from .dispatcher import Dispatcher
from .inputs import Inputs
from .retries import Retries
from .sink import Commits
from .timing import Timekeeper

PACE_NAP = 0.05


class BoltExecutor(Executor[Bolt]):
    collector: BoltCollector

    def __init__(
        self, spec: TaskSpec, services: TaskServices, worker: Worker, opening: Opening
    ) -> None:
        super().__init__(spec, services, worker, opening)
        graph, bolt = spec.graph, self.component
        kind = BatchCaller if isinstance(bolt, BatchBolt) else Caller
        kind = AsyncCaller if isinstance(bolt, AsyncBolt) else kind
        kind = PipedCaller if isinstance(bolt, PipedBolt) else kind
        self.collector = BoltCollector(spec, worker, self.clock, kind.holds)
        retry = pickling.loads(spec.code[1]) if spec.code else Retry(0)
        self.retries = Retries(spec.step.name, retry, self.collector, worker)
        self._caller = kind(self)
        self.open_inputs = graph.senders(spec.step.name)
        self.inputs = Inputs(len(self.open_inputs))
        self._time = Timekeeper(self)
        self._in_hand: float | None = None  # seconds spent on the first batch, if it is begun
        self._queries: deque[Query] = deque()
        self.dispatcher: Dispatcher | None = None
        self._sampler = Sampler(
            spec.step, worker.meter, self.clock, spec.seed, timed=not kind.holds
        )
        self._going = False  # until every task is open, a sink may still abort what it is sent
        self._cut_short = False
        self._ended = False
        self._finished = opening.ended
        self._written = 0  # how many callbacks there had been at a sink's last commit
        self.state: ManagedState | None = None
        self._commits = Commits(bolt, self.call, self.clock) if isinstance(bolt, Sink) else None
        if self._commits and not graph.checkpointed:
            self.collector.acker.withheld = []

    def open(self) -> None:
        if isinstance(self.component, StatefulBolt):
            self.state = ManagedState(self.component, self.spec, self.collector, self.clock)
            self.state.restore(self.opening, self.snapshots)
            self.state.watch(NO_KEY, super().open)
        else:
            super().open()

    def on_frame(self, link: Link, kind: Kind, payload: bytes) -> None:
        if kind is Kind.PACE:
            self.pacer.hear(link.peer, payload)
        else:
            self.inputs.put(link, kind, payload)

    def on_command(self, command: Command) -> None:
        super().on_command(command)
        if isinstance(command, Query):
            self._queries.append(command)
        elif isinstance(command, Go):
            self._going = True
        elif isinstance(command, Refresh):
            self.inputs.release()  # the fault has ended the checkpoint in hand

    def until_due(self) -> float:
        if self._committed or self._queries:  # they came while it waited in an emit
            return 0
        return min(
            self.collector.acker.time_left(), self._caller.until_due(), self._time.until_due()
        )

    def is_over(self) -> bool:
        return self._ended or self._finished

    def close(self) -> None:
        try:
            self._caller.abandon()
            super().close()
        finally:
            self._caller.close()

    def is_calling(self) -> bool:
        return super().is_calling() or self._caller.is_calling()

    def _call_to_the_end(self, callback: Callable[[], Any]) -> None:
        self.call(self._caller.complete, callback, name=callback.__name__)

    def _prepare(self) -> None:
        steps, bolt = self.spec.graph.steps, self.component
        self._flushes = overrides(bolt, "flush")
        types = [
            tuple_type(steps[i.component].streams[i.stream], i.component, i.stream, i.key)
            for i in self.spec.step.inputs
        ]
        staging = self.retries.are_survived()
        attention, auto_ack = self.worker.attention, bolt.auto_ack and not self._caller.holds
        calling = self._caller.taker(), self.retries.recover, self.collector, attention, types
        measuring = self._sampler, self.worker.meter.taken
        self.dispatcher = Dispatcher(*calling, auto_ack, staging, *measuring)
        if self.collector.times:
            self.restore_times(self.collector.partitions.values())
            self.collector.times.expect(self.collector.partitions.values())
        if self.state:
            self.state.check_in_place()
            self.dispatcher.watch(self.state.entries, self.state.grew)
        if self._commits:
            self._commits.recover(self.opening, self.snapshots)
        self._written = self._callbacks

    def _turn(self) -> None:
        if not self._going:
            return self.worker.wait_for_news()
        self._caller.work()
        self._time.keep()
        while self._queries and self.state:
            self.tell(self.state.answer(self._queries.popleft(), self.snapshots))
        # Nothing may pass between the last END and finish(), or the tasks of a step could differ
        # in whether a checkpoint has them finished.
        ending = not self.open_inputs and not self._ended
        if ending and self.may_end:
            self._finish(self.may_end.finish)
        elif self.inputs.queue and not ending:
            self._take_from_queue()
            if self.inputs.queue:
                self.worker.poll()
        elif not self._write():
            start, acker = self.clock.now(), self.collector.acker
            self._caller.wait(min(self.until_due(), self._time.rest()), Doing.IDLE)
            if acker.held:
                self.collector.failed += acker.pass_time(self.clock.now() - start)
        if self._commits and self._commits.is_overdue():
            self._write()

    # Frames.

    def _take_from_queue(self) -> None:
        entry = self.inputs.queue[0]
        link, kind, payload = entry.link, entry.kind, entry.payload
        if kind is Kind.TUPLES and not self._process(link, payload):
            return
        self.inputs.pop()
        if kind is Kind.TUPLES:
            self._time.rested.discard(link.peer)
        elif kind is Kind.RESTED:
            self._time.rested.add(link.peer)
        elif kind is Kind.FLUSH and not self.inputs.flushes and not self._ended:
            self.flush()  # the last of several will do
            self.worker.broadcast(Kind.FLUSH)
        elif kind is Kind.WATERMARK:
            self._time.hear(link.peer, Watermark.unpack(payload))
        elif kind is Kind.BARRIER:
            self._take_barrier(link.peer, Barrier.unpack(payload))
        elif kind is Kind.END and link.peer in self.open_inputs:
            self._take_end(link.peer, payload == frames.FINISHED)

    def _process(self, link: Link, payload: bytes) -> bool:
        """Works on a batch for a few milliseconds. Returns whether it is done."""
        assert self.dispatcher
        if self._in_hand is None:
            self._in_hand = 0.0
            self.dispatcher.load(payload, link.peer)
        self.worker.transfer.rouse()
        start = self.clock.now()
        if self.pacer.is_ahead(self.collector.emitted, start, self.component.log):
            # It counts as work, so credit dwindles but barriers pass.
            self.worker.sleep(PACE_NAP, Doing.HELD)
        if self._sampler.is_stale():
            self.dispatcher.until_sample = 1
        self._caller.make_room()
        done: bool = self.call(self.dispatcher.run, name="process")
        self._caller.make_room()
        self._in_hand += self.clock.now() - start
        if done:
            rivals = self.inputs.links_waiting() - 1
            grant = link.account.earn(
                len(payload), self.dispatcher.in_batch(), self._in_hand, rivals
            )
            self._in_hand = None
            if grant and link.usable:
                self.worker.transfer.send(link.peer, Kind.CREDIT, grant)
        return done

    def _take_end(self, sender: int, finished: bool) -> None:
        self.open_inputs.remove(sender)
        self._cut_short |= not finished
        if finished:
            self._time.hear_the_last_of(sender)
        if not self.open_inputs and self.spec.graph.checkpointed:
            self.may_end = MayEnd(finish=not self._cut_short)
        elif not self.open_inputs:
            self.tell(Ending())

    def _finish(self, finish: bool) -> None:
        self.flush()
        if finish and not self._finished:
            self._time.run_out()
            self.between_tuples(self.component.finish)
            self._finished = True
            if self.state:
                self.state.timers.clear()
        self._ended = True
        self._write()
        self.end(finish)

    # Checkpoints.

    def _take_barrier(self, sender: int, barrier: Barrier) -> None:
        assert self.worker.assignment
        if barrier.version == self.worker.assignment.version and self.inputs.align(sender):
            self.flush()
            self._write()
            if self.spec.graph.checkpointed and (held := len(self.collector.acker.held)):
                raise Fatal(
                    f"it still holds {held:,} tuple(s) at a checkpoint, and a rollback would lose "
                    "them. Ack every tuple by the end of flush(), or keep their values in the "
                    "state of a StatefulBolt."
                )
            self.pass_barrier(barrier, lambda: self._share(barrier), made_progress=True)

    def _share(self, barrier: Barrier) -> Snapshot:
        parts = self.times_part(self._finished)
        if self._commits and self.spec.graph.checkpointed:
            self._commits.prepare(barrier.checkpoint)
            tokens = self.snapshots.dumps({"The token from prepare()": self._commits.tokens()})
            parts["tokens"] = self.snapshots.small_part("tokens", tokens)
        if self.state:
            parts |= self.state.parts(self.snapshots, self._callbacks)
        return Snapshot(parts, self._finished, self.state.foreign_key if self.state else None)

    def _commit(self, checkpoint: int) -> None:
        if self._commits:
            self._commits.commit(checkpoint)

    def _write(self) -> bool:
        """Without checkpoints, a sink commits what it has, then acks. Returns whether it did."""
        if not self._commits or self.spec.graph.checkpointed or self._written == self._callbacks:
            return False
        self.flush()
        self._commits.write_now()
        self.collector.acker.send_withheld()
        self._written = self._callbacks
        return True

    # Callbacks.

    def flush(self) -> None:
        self._caller.drain()
        if self._flushes and not self.is_over():
            self.between_tuples(self.component.flush)

    def tick(self) -> None:
        self._time.tick()

    def between_tuples(
        self, callback: Callable[..., None], *args: Any, micros: int = NO_TIME, key: Any = NO_KEY
    ) -> None:
        self.collector.rest_at(micros)
        if self.state:
            self.state.watch(key, self.call, callback, *args)
        else:
            self.call(callback, *args)
        self.collector.send_staged()

    def gauge(self, measures: Measures) -> Measures:
        queued, hot_key = dict(self.inputs.bytes), self._sampler.hot_key()
        return replace(super().gauge(measures), queued=queued, hot_key=hot_key)

    def _tap_flows(self, taps: Mapping[int, Sequence[Any]]) -> None:
        self.component._tap_flows(taps)

    def _watermark(self) -> int:
        return self.announced.micros if self.collector.times else self.collector.watermark

    def _calls(self) -> int:
        return super()._calls() + (self.dispatcher.attempts if self.dispatcher else 0)

    def record_in_hand(self) -> Mapping[str, Any] | None:
        tup = self.collector.current
        return None if tup is None else tup._asdict()

    def _report(self) -> Report:
        collector = self.collector
        executed = self._caller.extra + (self.dispatcher.executed if self.dispatcher else 0)
        flows = self.component._fused_flows()
        fused = fused_counts(self.spec.step.fused, executed, flows)
        executed = flows[-1] if flows else executed
        acked = executed - collector.failed if self.component.auto_ack else collector.acked
        late = self.component._late_tuples() + (collector.times.late if collector.times else 0)
        counts = Counts(
            collector.emitted,
            executed,
            max(acked, 0),
            collector.failed,
            errors=collector.errors,
            late=late,
        )
        return Report(
            counts, len(collector.acker.held), sum(self.inputs.bytes.copy().values()), fused
        )
