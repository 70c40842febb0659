"""The loop of a bolt's task: it takes batches and markers from its queue, in order.

What differs between tuple trees and checkpoints is left to trees.py and checkpointed.py. How a
tuple becomes a call is left to the `Caller` in calls/.
"""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from rainband.actors.protocol.messages import (
    Command,
    Committed,
    Go,
    Opening,
    Overtake,
    Query,
    Refresh,
    TaskSpec,
)
from rainband.actors.protocol.reports import Counts, Measures, Report, fused_counts
from rainband.actors.store.requests import Snapshot
from rainband.actors.wire import frames
from rainband.actors.wire.frames import Barrier, Kind, Watermark
from rainband.actors.wire.signing import Frame
from rainband.topology.components.asynchronous import AsyncBolt
from rainband.topology.components.base import Bolt, overrides
from rainband.topology.components.batch import BatchBolt
from rainband.topology.components.piped import PipedBolt
from rainband.topology.components.retry import Retry
from rainband.topology.components.stateful import Sink, StatefulBolt
from rainband.topology.core import pickling
from rainband.topology.core.tuples import tuple_type

from ..emit.combiner import open_combiner
from ..emit.routes import KeyCheck
from ..executor import Executor, TaskServices
from ..metrics.sampler import Sampler
from ..metrics.stopwatch import Doing
from ..state.keyed import NO_KEY, ManagedState
from ..state.restoring import Restorer
from ..worker import Worker
from .calls.asynchronous import AsyncCaller
from .calls.batched import BatchCaller
from .calls.piped import PipedCaller
from .calls.plain import Caller
from .collector import BoltCollector
from .dispatcher import Dispatcher
from .inputs import Inputs
from .intake import Intake
from .overtaking import Overtaking
from .retries import Retries
from .sink import Commits
from .task import BoltTask
from .timing import Timekeeper

PACE_NAP = 0.05
_TUPLES, _PACE = Kind.TUPLES, Kind.PACE
_UNPAID = Kind.BARRIER, Kind.END
_CALLERS: list[tuple[type[Bolt], type[Caller]]] = [
    (PipedBolt, PipedCaller),
    (AsyncBolt, AsyncCaller),
    (BatchBolt, BatchCaller),
    (Bolt, Caller),
]


class BoltExecutor(Executor[Bolt]):
    collector: BoltCollector

    def __init__(
        self, spec: TaskSpec, services: TaskServices, worker: Worker, opening: Opening
    ) -> None:
        super().__init__(spec, services, worker, opening)
        bolt = self.component
        kind = next(caller for base, caller in _CALLERS if isinstance(bolt, base))
        self.collector = BoltCollector(spec, worker, self.clock, kind.holds)
        retry = pickling.loads(spec.code.retry) if spec.code else Retry(0)
        retries = Retries(spec.step.name, retry, self.collector, worker)
        self._task = BoltTask(
            spec,
            bolt,
            self.collector,
            retries,
            worker,
            self.clock,
            self.call,
            set(),
            opening.ended,
        )
        self._caller = kind(self._task)
        self._connect_inputs()
        self._queries: deque[Query] = deque()
        self.dispatcher: Dispatcher | None = None
        self._intake: Intake | None = None
        self._sampler = Sampler(
            spec.step, worker.meter, self.clock, spec.seed, timed=not kind.holds
        )
        self._going = False  # until every task is open, a sink may still abort what it is sent
        self._has_loaded = False  # on_input_loaded() has run
        self._ended = False  # the end marker has been sent on
        self._finished = opening.ended  # finish() has run, in this copy or an earlier one
        self._commits = Commits(bolt, self.call, self.clock) if isinstance(bolt, Sink) else None

    def _connect_inputs(self) -> None:
        """Makes the parts that depend on which tasks send to this one."""
        task, spec = self._task, self.spec
        task.spec, task.open_inputs = spec, spec.graph.senders(spec.step.name)
        self.inputs, self._senders = Inputs(), len(task.open_inputs)
        self._cut_short = False  # a drain, and not the end of input, has ended some sender
        self._time = Timekeeper(task, self.inputs, self.announcer, self._caller, self._flush)
        self._overtaking = Overtaking(spec, self.inputs, self.snapshots)
        vars(self).pop("on_frame", None)
        if not self.announcer.pacer.has_others():
            self.on_frame = self.inputs.put  # type: ignore[method-assign]

    def _stay_open(self, opening: Opening) -> None:
        """Starts from the checkpoint as a fresh copy would, but with the component as it is."""
        super()._stay_open(opening)
        self._going = False
        self._time.close()
        self.collector.reconnect(self.spec)
        self._connect_inputs()
        self.collector.watermark = self._overtaking.restore(opening, [self.collector.watermark])
        self._start_intake(opening)

    @property
    def state(self) -> ManagedState | None:
        return self._task.state

    @abstractmethod
    def _write_out(self) -> bool:
        """Has a sink commit now, if it need not wait for a checkpoint. Returns whether it did."""

    @abstractmethod
    def _on_last_end(self) -> None:
        """Runs when every sender has ended. The bolt finishes once `may_end` is set."""

    @abstractmethod
    def _before_barrier(self) -> None:
        """Runs when every sender's barrier has come, and the bolt has flushed."""

    @abstractmethod
    def _save(self, barrier: Barrier) -> None:
        """Adds the bolt's own files to the snapshot."""

    def _hurry(self, hurry: Overtake) -> None:
        """Lets a barrier or a drain's end overtake the queue, if it has come from every sender."""

    def open(self) -> None:
        bolt, opening = self.component, self.opening
        self.snapshots.files.tidy()
        if not isinstance(bolt, StatefulBolt):
            self._overtaking.restore(opening, [])
            return super().open()
        around = self.clock, self.snapshots, self._calls, self.worker.attention.ask
        state = self._task.state = ManagedState(bolt, self.spec, self.collector, *around)
        self._attach(opening)  # so that migrate() can log
        saved = Restorer(self.spec, opening, self.snapshots, bolt.state_version)
        # No window that has closed may open again, so the greatest comes before any new tuple.
        self.collector.watermark = self._overtaking.restore(opening, state.watermarks(saved))
        self.call(state.restore, saved, opening.foreign_key, name="migrate")
        del saved
        state.watch(NO_KEY, super().open)
        return None

    def on_frame(self, frame: Frame) -> None:
        if frame.kind is _PACE:
            self.announcer.pacer.hear(frame.source, frame.payload)
        else:
            self.inputs.put(frame)

    def on_command(self, command: Command) -> None:
        super().on_command(command)
        if isinstance(command, Query):
            self._queries.append(command)
        elif isinstance(command, Go):
            self._going = True
        elif isinstance(command, Refresh):
            self.inputs.release()  # the fault has ended any checkpoint that was aligning
            if self.collector.relay:
                self.collector.relay.start_again()

    def until_due(self) -> float:
        if self._committed or self._queries:  # these came while the bolt waited in an emit
            return 0
        return min(
            self.collector.acker.time_left(), self._caller.until_due(), self._time.until_due()
        )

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
        types = [
            tuple_type(steps[i.component].streams[i.stream], *i.origin, i.key)
            for i in self.spec.step.inputs
        ]
        self._task.tails = self.tails
        staging = self._task.retries.are_survived()
        attention, auto_ack = self.worker.attention, bolt.auto_ack and not self._caller.holds
        handler = self._caller.make_handler()
        if self.pipeline and self.spec.step.combines:
            open_combiner(self.pipeline, self.collector, bolt.task, self.worker.meter.metrics)
            self._task.combiner = self.pipeline.bolt
        elif self.pipeline:
            handler = self.pipeline.connect(handler).take
        calling = handler, self._task.retries.recover, self.collector, attention, types
        measuring = self._sampler, self.worker.meter.taken
        self.dispatcher = Dispatcher(*calling, auto_ack, staging, *measuring)
        if self.spec.step.sends_partitions:
            self.dispatcher.pass_partitions()
        follows_tail = any(steps[source.component].tails for source in self.spec.step.inputs)
        if self.spec.step.takes_blocks and follows_tail and self.state:
            self.dispatcher.open_blocks(self.state.block_handlers())
        self._flushes = overrides(bolt, "flush")  # which a bolt may want only for its blocks
        if self.collector.has_error_subscriber():
            inputs = zip(self.spec.step.inputs, types, strict=True)
            self.dispatcher.check_keys(
                [
                    KeyCheck(cls._fields, i.fields) if i.chosen and i.fields else None
                    for i, cls in inputs
                ]
            )
        self._start_intake(self.opening)
        if self.state:
            self.state.check_in_place()
        if (
            self.state and self.state.is_watched and not self._caller.holds
        ):  # such a caller watches its own calls
            self.dispatcher.watch(self.state.grown, self.state.grew)
        if self._commits:
            self._commits.recover(self.opening, self.snapshots)

    def _start_intake(self, opening: Opening) -> None:
        assert self.dispatcher
        auto_ack = self.component.auto_ack and not self._caller.holds
        waits = (
            self._pace if self.announcer.pacer.has_others() else None,
            self._caller.make_room if self._caller.holds else None,
        )
        self._intake = Intake(
            self.inputs, self.dispatcher, self.worker, self._sampler, self.clock.now, *waits
        )
        # Without any of these, nothing but a frame or a command gives the task work.
        self._has_deadlines = not auto_ack or self._time.is_needed() or self._commits is not None
        if (relay := self.collector.relay) and self.collector.times:
            self.restore_times(opening, relay.unnamed.values(), relay.describe)
            for key in relay.unnamed.values():
                self.collector.times.stand_still(key)

    def _turn(self) -> None:
        if not self._going:
            return self.worker.wait_for_news()
        assert self._intake
        if self.hurry:
            self._hurry(self.hurry)
            if self.is_frozen:
                return None
        while self._queries and self.state:
            self.tell(self.state.answer(self._queries.popleft()))
        if self.collector.overdrawn and (creditor := self._creditor()):
            return self.worker.poll(0 if self._committed else math.inf, creditor)
        if self._has_deadlines:
            self._caller.work()
            self._time.keep()
        # Nothing may pass between the last END and finish(), or the tasks of a step could differ
        # in whether a checkpoint has them finished.
        ending = not self._task.open_inputs and not self._ended
        if ending and self.may_end:
            self._finish(self.may_end.finish)
        elif self.inputs.queue and not ending:
            frame = self.inputs.queue[0]
            if frame.kind is not _TUPLES:
                self._take_marker(frame)
            elif self._intake.process(frame):
                self._time.rested.discard(frame.source)
            if self.tails:
                self.tails.flush_if_old()
            if self.inputs.queue:
                self.worker.poll()
        elif not self._has_deadlines and not self._committed and not self.hurry:
            if ending:
                self.worker.wait_for_news()
            else:
                self._intake.serve()
        elif not self._write_out():
            self._task.flush_tails()
            start, acker = self.clock.now(), self.collector.acker
            self._caller.wait(min(self.until_due(), self._time.rest()), Doing.IDLE)
            if acker.held:
                self.collector.failed += acker.pass_time(self.clock.now() - start)
        if self._commits and self._commits.is_overdue():
            self._write_out()

    def _creditor(self) -> str | None:
        """Returns a step whose credit the next call must wait for. A barrier or an end need not."""
        queue = self.inputs.queue
        is_free = not self._task.open_inputs or (queue and queue[0].kind in _UNPAID)
        return None if is_free else self.collector.creditor()

    # Frames.

    def _take_marker(self, frame: Frame) -> None:
        sender, kind, payload = frame.source, frame.kind, frame.payload
        self.inputs.pop()
        if kind is Kind.RESTED:
            self._time.rested.add(sender)
        elif kind is Kind.FLUSH and not self.inputs.flushes and not self._ended:
            self._flush()  # of several queued requests to flush, only the last is acted on
            self.worker.broadcast(Kind.FLUSH)
        elif kind is Kind.WATERMARK and sender == self.spec.task:
            self._time.advance(Watermark.unpack(payload).micros)
        elif kind is Kind.WATERMARK:
            self._time.hear(sender, Watermark.unpack(payload))
        elif kind is Kind.PARTITIONS:
            self._time.hear_of_partitions(sender, payload)
        elif kind is Kind.LOADED:
            self._take_loaded(sender)
        elif kind is Kind.BARRIER:
            self._take_barrier(sender, Barrier.unpack(payload))
        elif kind is Kind.END and sender in self._task.open_inputs:
            self._take_end(sender, payload == frames.FINISHED)

    def _pace(self) -> None:
        now, log = self.clock.now(), self.component.log
        if self.announcer.pacer.is_ahead(self.collector.emitted, now, log):
            # The spouts have been told to wait. This pause counts as work, so they also get less
            # credit, and have less in flight when they are next told.
            self.worker.sleep(PACE_NAP, Doing.HELD)

    def _take_loaded(self, sender: int) -> None:
        loading, bolt = self.announcer.loading, self.component
        if loading.hear(sender) and isinstance(bolt, StatefulBolt):
            if not self._task.is_over and not self._has_loaded:
                self._has_loaded = True
                self._caller.drain()
                self._task.between_tuples(bolt.on_input_loaded)
            loading.release_spouts()
            self._time.follow_inputs()
        if loading.is_due() and self._task.open_inputs:  # or else its own end will say as much
            self._flush()
            loading.announce()

    def _take_end(self, sender: int, finished: bool) -> None:
        self._task.open_inputs.remove(sender)
        self._cut_short |= not finished
        if finished:
            self._time.hear_the_last_of(sender)
            self._take_loaded(sender)
        if not self._task.open_inputs:
            self._on_last_end()

    def _finish(self, finish: bool) -> None:
        self._flush()
        if finish and not self._finished:
            self._time.run_out()
            self._task.between_tuples(self.component.finish)
            self._task.flush_partials()
            self._finished = True
            if self.state:
                self.state.timers.clear()
        if isinstance(self.component, Sink):
            self.call(self.component.wrap_up)
        self._ended = self._task.is_over = True
        self._write_out()
        self.announcer.end(finish, self.collector.emitted)

    # Checkpoints.

    def _take_barrier(self, sender: int, barrier: Barrier) -> None:
        assert self.worker.assignment
        if barrier.version == self.worker.assignment.version and self._is_aligned_by(sender):
            self._reach(barrier)

    def _reach(self, barrier: Barrier) -> None:
        self._flush()
        self._before_barrier()
        self.pass_barrier(barrier, lambda: self._snapshot(barrier), made_progress=True)

    def _is_aligned_by(self, sender: int) -> bool:
        """Takes a sender's barrier. Returns whether all senders' barriers have now come."""
        self.inputs.park(sender)
        aligned = len(self.inputs.blocked) == self._senders
        if aligned:
            self.inputs.release()
        return aligned

    def _snapshot(self, barrier: Barrier) -> Snapshot:
        parts = self.times_part(self._finished)
        self._save(barrier)
        return Snapshot(parts, self._finished, self.state.foreign_key if self.state else None)

    def _commit(self, committed: Committed) -> None:
        if self._commits:
            self._commits.commit(committed.number)

    def _flush(self) -> None:
        self._caller.drain()
        if self._flushes and not self._task.is_over:
            self._task.between_tuples(self.component.flush)
        self._task.flush_partials()

    # Reports.

    def gauge(self, measures: Measures) -> Measures:
        queued, hot_key = dict(self.inputs.bytes), self._sampler.hot_key()
        if state := self.state:
            measures = replace(measures, keys=len(state.entries), state_bytes=state.saved_bytes)
        return replace(super().gauge(measures), queued=queued, hot_key=hot_key)

    def _watermark(self) -> int:
        return self.announcer.watermark.micros if self.collector.times else self.collector.watermark

    def _current_callback(self) -> str | None:
        processing = self._intake and self._intake.is_calling
        return super()._current_callback() or ("process" if processing else None)

    def _calls(self) -> int:
        return super()._calls() + (self.dispatcher.attempts if self.dispatcher else 0)

    def record_in_hand(self) -> Mapping[str, Any] | None:
        tup = self.collector.current
        return None if tup is None else tup._asdict()

    def _report(self) -> Report:
        collector = self.collector
        executed = collector.extra_rows + (self.dispatcher.executed if self.dispatcher else 0)
        passed = self.pipeline.passed() if self.pipeline else []
        follow = self.spec.step.combines  # the fused steps come after the bolt
        fused = fused_counts(
            self.spec.step.fused, collector.combined if follow else executed, passed
        )
        executed = passed[-1] if passed and not follow else executed
        acked = executed - collector.failed if self.component.auto_ack else collector.acked
        late = collector.late_tuples + (collector.times.late if collector.times else 0)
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
