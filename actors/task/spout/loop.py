"""The loop of a spout's task: tuples, watermarks, barriers and the end of input.

How it keeps its tuples safe is left to trees.py and checkpointed.py. Its phases are in phases.py.
"""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rainband.actors.phases import Machine
from rainband.actors.protocol.messages import (
    Agreed,
    Checkpoint,
    Command,
    Committed,
    Drain,
    Go,
    Halt,
    Halted,
    Opening,
    Refresh,
    Release,
    Request,
    SetActive,
    TaskSpec,
)
from rainband.actors.protocol.reports import Measures
from rainband.actors.store.requests import Snapshot
from rainband.actors.wire.frames import Barrier, Kind
from rainband.actors.wire.signing import Frame
from rainband.topology.components.base import Spout, overrides
from rainband.topology.core import pickling
from rainband.topology.core.times import from_micros

from ..emit.combiner import open_combiner
from ..executor import Executor, TaskServices
from ..failures import Fatal
from ..metrics.stopwatch import Activity, Doing
from ..time.relay import SpoutRelay, name_of
from ..worker import Worker
from .collector import SpoutCollector
from .phases import FLOW, READING, Flow, FlowTrigger, Reading, ReadingTrigger
from .progress import MARK_INTERVAL, Probation

FIRST_BURST, MAX_BURST = 4, 4096  # calls of next_tuple between two polls
SLOW_CALL = 0.0002  # a spout this slow is waiting for its source, so send its batch at once
MIN_NAP, MAX_NAP = 0.001, 0.1
WATERMARK_INTERVAL = 0.02  # while tuples flow, since each watermark ends the open batches
BACKLOG_INTERVAL = 1.0
MAX_UNHEARD = 1_000_000  # ids waiting for ack() or fail()

_ACKS = Kind.ACKS


class SpoutExecutor(Executor[Spout]):
    collector: SpoutCollector

    def __init__(
        self, spec: TaskSpec, services: TaskServices, worker: Worker, opening: Opening
    ) -> None:
        super().__init__(spec, services, worker, opening)
        self.collector = SpoutCollector(spec, worker, self.clock, self._attend)
        self.collector.ended = opening.ended
        self._relay = SpoutRelay(spec, worker, self.collector.times)
        self._probation = Probation(self.collector, self.clock)
        self._flow = Machine(FLOW, Flow.WAITING, self.clock.now())
        self._reading = Machine(READING, Reading.READING, self.clock.now())
        self._version = 0  # of the assignment that all tasks have confirmed; 0 during a recovery
        self._request: Checkpoint | None = None  # whose barrier is yet to be sent
        self._wanted = True  # the user has not paused the topology
        self._active = False  # the spout has had activate(), and no deactivate() since
        self._finished = opening.ended  # its input has ended, in this copy or an earlier one
        self._told: bytes | None = None  # the positions last passed to committed()
        self._burst = 1
        self._followed = 0  # tuples emitted at the last watermark
        self._last_tuple = self._next_watermark = self._followed_at = self.clock.now()
        self._backlog: float | None = None
        has_backlog = overrides(self.component, "backlog") and callable(self.component.backlog)
        self._next_backlog = self._last_tuple if has_backlog else math.inf

    def on_command(self, command: Command) -> None:
        super().on_command(command)
        now = self.clock.now()
        match command:
            case Refresh():
                self._flow.move(FlowTrigger.REFRESH, now)
                self._version, self._request = 0, None
                self._relay.start_again()
            case Halt():
                self._flow.move(FlowTrigger.HALT, now)
                self._version, self._request, self.collector.dropping = 0, None, True
            case Go(paused=paused):
                assert self.worker.assignment
                self._flow.move(FlowTrigger.GO_PAUSED if paused else FlowTrigger.GO, now)
                self._version, self.collector.dropping = self.worker.assignment.version, False
                if self._ended and self._finished:  # a new link may have missed this
                    self._relay.end()
            case Release():
                self._flow.offer(FlowTrigger.RELEASE, now)
            case Checkpoint():
                self._request = command
            case Request(request, args):
                try:
                    self.collector.requests.append((request, pickling.loads(args)))
                except Exception as error:
                    self.collector.respond(request, [], f"its args cannot be loaded: {error!r}")
            case Agreed(values):
                self.collector.agreed.update(values)
            case SetActive(active):
                self._wanted = active
            case Drain():
                self._reading.offer(ReadingTrigger.DRAIN, now)
        self.worker.attention.ask()

    def on_frame(self, frame: Frame) -> None:
        if frame.kind is _ACKS:
            self.collector.ledger.apply(frame.payload, frame.source)
        elif frame.kind is Kind.GUIDANCE:
            self._relay.hear(frame.source, frame.payload)
        elif frame.kind is Kind.PACE:
            self.announcer.pacer.hear(frame.source, frame.payload)
        elif frame.kind is Kind.LOADED:
            self.announcer.loading.hear(frame.source)

    @property
    def _ended(self) -> bool:
        return self._reading.phase is Reading.ENDED

    def until_due(self) -> float:
        replaying = self.spec.graph.trees and self.collector.ledger.pending
        return MARK_INTERVAL if replaying else math.inf

    def _stay_open(self, opening: Opening) -> None:
        super()._stay_open(opening)
        self._reading.move(ReadingTrigger.ROLLED_BACK, self.clock.now())
        self._finished = opening.ended
        self._relay = SpoutRelay(self.spec, self.worker, self.collector.times)

    @abstractmethod
    def _keep_up(self, *, in_call: bool) -> float:
        """Does the chores that are due, and returns the seconds until more are."""

    @abstractmethod
    def _must_wait(self) -> bool:
        """Whether an emit has to wait for room."""

    @abstractmethod
    def _offer_barrier(self, request: Checkpoint) -> float:
        """Calls `_send_barrier` if it can. Returns how long to wait."""

    @abstractmethod
    def _wind_down(self) -> float:
        """Calls `_end` if it can. Returns how long to wait."""

    def _prepare(self) -> None:
        merged: dict[Any, Any] = {}
        for _, (positions,) in self.snapshots.load(self.opening.parts("positions")):
            merged |= positions
        if self.opening.parts("positions"):
            self.call(self.component.seek, merged)
        if self.collector.times:
            self.restore_times(self.opening, self._positions() if merged else (), self._describe)
        if self.pipeline:
            task, metrics = self.component.task, self.worker.meter.metrics
            open_combiner(self.pipeline, self.collector, task, metrics)
        self._probation.start()

    def _describe(self, key: Any) -> str:
        return f"task {self.component.task.index}" if key is None else f"partition {name_of(key)}"

    def _turn(self) -> None:
        if self._version:
            self._ack()  # first, since a tuple's latency ends here
        self._answer_halt()
        if not self._version:
            return self.worker.wait_for_news()
        version, wait = self._version, self._keep_up(in_call=False)
        why: Activity = Doing.IDLE
        self._call_back()
        if self._version != version:
            return None
        if self._request:
            wait = min(wait, self._offer_barrier(self._request))
            if self.is_frozen:
                return None
        elif self._flow.phase is Flow.PAUSED:
            pass
        elif self.collector.ended or self._reading.phase is not Reading.READING:
            self._follow_time(at_once=True)
            wait = min(wait, self._wind_down())
        elif self.announcer.loading.awaited:
            pass
        elif self.collector.overdrawn and (creditor := self.collector.creditor()):
            why = creditor
        elif self._active and (self.collector.ledger.is_full() or self._is_ahead()):
            why = Doing.HELD
        elif self._active:
            wait = min(wait, self._pull())
        if self.tails and self._version:
            self.tails.flush() if wait > 0 else self.tails.flush_if_old()
        self._measure()
        if self._unheard() or self._flow.phase is Flow.HALTING:
            wait = 0  # they came while the spout waited in emit
        self._follow_time(at_once=wait > 0)
        return self.worker.poll(min(wait, MARK_INTERVAL), why)

    def _attend(self) -> None:
        """Does the task's chores inside `emit`, since `next_tuple` may never return."""
        wait = 0.0
        while (
            wait == 0
            or self.collector.dropping
            or self._flow.phase is Flow.PAUSED
            or self._must_wait()
        ):
            self._answer_halt()
            self.worker.poll(wait, Doing.HELD if self._version else Doing.IDLE)
            wait = self._keep_up(in_call=True) if self._version else math.inf
            wait = 0 if self._flow.phase is Flow.HALTING else max(wait, 1e-6)
        self.collector.time_next = self.spec.graph.trees
        if not self.spec.step.rewinds:
            self._follow_time(at_once=False)
        waiting = self._unheard() + len(self.collector.log)
        if waiting > MAX_UNHEARD + self.spec.graph.settings.max_pending:
            raise Fatal(
                f"over {MAX_UNHEARD:,} ids are waiting for ack() or fail(), which run only between "
                "calls of next_tuple(). Emit a few tuples per call, and return."
            )

    def gauge(self, measures: Measures) -> Measures:
        return replace(super().gauge(measures), backlog=self._backlog)

    def _measure(self) -> None:
        self.collector.time_next = self.spec.graph.trees
        if self.clock.now() >= self._next_backlog:
            self._next_backlog = self.clock.now() + BACKLOG_INTERVAL
            backlog = self.call(self.component.backlog)
            self._backlog = None if backlog is None else float(backlog)

    def _is_ahead(self) -> bool:
        return self._relay.must_wait() or self.announcer.pacer.is_ahead(
            self.collector.emitted, self.clock.now(), self.component.log
        )

    def _answer_halt(self) -> None:
        """Answers a `Halt`. It is called only where no tuple is half sent."""
        if self._flow.phase is Flow.HALTING:
            self._flow.move(FlowTrigger.HALT_ANSWERED, self.clock.now())
            self.tell(Halted())

    def _calls(self) -> int:
        return super()._calls() + self.collector.emitted

    def _unheard(self) -> int:
        return len(self.collector.ledger.acked_ids)

    def _call_back(self) -> None:
        self._ack()
        # A paused spout is not activated. An emit in activate() would wait for the pause to end,
        # while the checkpoint that ends the pause waited for activate() to return.
        may_start = self._active or self._flow.phase is not Flow.PAUSED
        wanted = self._wanted and may_start and self._reading.phase is Reading.READING
        if wanted != self._active and not self.collector.ended:
            self._active = wanted
            self.call(self.component.activate if wanted else self.component.deactivate)

    def _ack(self) -> None:
        acked = self.collector.ledger.acked_ids
        if acked:
            self.call(_drain_into, self.component.ack, acked, name="ack")

    def _commit(self, committed: Committed) -> None:
        self._ack()

    def _pull(self) -> float:
        """Calls `next_tuple` some times, and returns how long to wait before calling it again."""
        worker, start = self.worker, self.clock.now()
        worked, busy = worker.worked(), worker.meter.stopwatch.busy()
        emitted = self.collector.emitted
        calls: int = self.call(
            self.collector.pull,
            self.component.next_tuple,
            self._burst,
            name="next_tuple",
        )
        took = worker.worked() - worked
        is_slow = took > (calls or 1) * SLOW_CALL
        if self.collector.ran_dry or took > (self.collector.emitted - emitted) * SLOW_CALL:
            self._flush_tails()
        if is_slow or self.collector.ran_dry:
            worker.transfer.rest()
        self._burst = 1 if is_slow else min(2 * self._burst, MAX_BURST, self.announcer.pacer.stride)
        if calls:
            self._last_tuple = self.clock.now()
            worker.meter.execute.observe((worker.meter.stopwatch.busy() - busy) / calls, calls)
        return self._nap(start) if self.collector.ran_dry else 0

    def _nap(self, now: float) -> float:
        """Notes that the spout has caught up, and returns how long to wait."""
        self._burst = min(self._burst, FIRST_BURST)
        if self.collector.ended:
            return 0
        if self.collector.times:
            self.collector.times.rest(self.clock.now())
        self.announcer.rest(self.collector.emitted)
        self._relay.rest(self.collector.emitted)
        if self.announcer.loading.is_owed and not self.collector.behind:
            self._flush_partials()
            self.announcer.loading.announce()
        return min(max((now - self._last_tuple) / 20, MIN_NAP), MAX_NAP)

    def _end(self, finished: bool) -> None:
        self._flush_partials()
        self._reading.move(ReadingTrigger.END_SENT, self.clock.now())
        self._finished = finished
        if finished:
            self._relay.end()
        self.announcer.end(finished, self.collector.emitted)

    def _positions(self) -> dict[Any, Any]:
        positions = self.call(self.component.positions)
        if not isinstance(positions, dict):
            raise TypeError(f"positions() must return a dict by partition, not {positions!r}")
        return positions

    def _pickled_positions(self) -> bytes | None:
        if not self.spec.step.rewinds:
            return None
        return self.snapshots.dumps({"positions()": self._positions()})

    def _tell_committed(self, positions: bytes | None) -> None:
        if self.spec.step.hears_commits and positions and positions != self._told:
            self._told = positions
            self.call(self.component.committed, *self.pickles.loads(positions))

    def _send_barrier(self, request: Checkpoint) -> None:
        self._request = None
        if request.pause:
            self._flow.offer(FlowTrigger.PAUSING_BARRIER_SENT, self.clock.now())
        self._flush_partials()
        self._follow_time(at_once=True)
        if not self._ended:
            self._relay.tell(self.clock.now(), at_once=True)
        barrier = Barrier(request.number, request.committed, self._version, request.freezes)
        self.pass_barrier(barrier, self._snapshot, self._ended or self._probation.passed())

    def _snapshot(self) -> Snapshot:
        parts = self.times_part(self._finished)
        if positions := self._pickled_positions():
            parts["positions"] = self.snapshots.small_part("positions", positions)
        return Snapshot(parts, self._finished)

    # Event time.

    def _follow_time(self, *, at_once: bool) -> None:
        self._raise_escaped()
        times = self.collector.times
        if times is None or self._ended or not self._may_announce():
            return
        many = self.collector.emitted - self._followed >= self.announcer.pacer.stride
        is_due = many or self.clock.now() >= self._next_watermark
        if at_once or (
            is_due and not (self.tails and self.tails.want_more_rows(self._followed_at))
        ):
            self._flush_tails()
            self._followed, self._followed_at = self.collector.emitted, self.clock.now()
            self._next_watermark = self._followed_at + WATERMARK_INTERVAL
            newcomers, times.newcomers = times.newcomers, []
            if newcomers and self.spec.step.rewinds:
                # If positions() uses the same partition names, it also lists the unread ones.
                positions = self._positions()
                if any(key in positions for key in newcomers):
                    times.expect(positions)
            self._relay.tell(self.clock.now(), at_once=bool(newcomers or times.retired))
            if not self.spec.step.timing:
                return
            watermark = times.watermark()
            if watermark.idle:
                self._flush_partials()
            elif self.pipeline:
                self.pipeline.bolt.on_watermark(from_micros(watermark.micros))
            self.announcer.announce(watermark, self.collector.emitted)

    def _raise_escaped(self) -> None:
        """Raises a fused step's error, so that no watermark, barrier or end can pass its tuple."""
        if self.collector.escaped:
            raise self.collector.escaped

    def _flush_partials(self) -> None:
        self._raise_escaped()
        self._flush_tails()
        if self.pipeline:
            self.pipeline.bolt.flush()

    def _flush_tails(self) -> None:
        if self.tails:
            self.tails.flush()

    def _may_announce(self) -> bool:
        return bool(self._version)


def _drain_into(callback: Callable[[Any], object], ids: deque[Any]) -> None:
    for _ in range(len(ids)):
        callback(ids.popleft())
