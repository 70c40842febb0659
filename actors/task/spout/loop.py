"""The loop of a spout's task: tuples, watermarks, barriers and the end of input.

How it keeps its tuples safe is left to tree_spout.py and logged_spout.py.
"""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rainband.actors.protocol.messages import (
    Checkpoint,
    Command,
    Drain,
    Go,
    Halt,
    Halted,
    Opening,
    Refresh,
    Request,
    SetActive,
    TaskSpec,
)
from rainband.actors.protocol.reports import Measures
from rainband.actors.store.store import Snapshot
from rainband.actors.wire.frames import Barrier
from rainband.topology.components.base import Spout, overrides
from rainband.topology.core import pickling

from ..executor import Executor, TaskServices
from ..failures import Fatal
from ..metrics.meter import Doing
from ..worker import Worker
from .collector import SpoutCollector
from .progress import MARK_INTERVAL, Probation

FIRST_BURST, MAX_BURST = 4, 4096  # calls of next_tuple between two polls
SLOW_CALL = 0.0005  # a spout this slow is waiting for its source, so its batch should not
MIN_NAP, MAX_NAP = 0.001, 0.1
WATERMARK_INTERVAL = 0.02  # while tuples flow, since each watermark ends the open batches
BACKLOG_INTERVAL = 1.0
MAX_UNHEARD = 1_000_000  # ids waiting for ack() or fail()


class SpoutExecutor(Executor[Spout]):
    collector: SpoutCollector

    def __init__(
        self, spec: TaskSpec, services: TaskServices, worker: Worker, opening: Opening
    ) -> None:
        super().__init__(spec, services, worker, opening)
        self.collector = SpoutCollector(spec, worker, self.clock, self._attend)
        self.collector.ended = opening.ended
        self._probation = Probation(self.collector, self.clock)
        self._version = 0  # of the assignment that all tasks have confirmed; 0 during a recovery
        self._request: Checkpoint | None = None
        self._held = False
        self._halting = False
        self._wanted = True
        self._active = False
        self._draining = False
        self._ended = False
        self._finished = opening.ended  # even in a barrier that comes before its END
        self._told: bytes | None = None  # the positions that `committed` last had
        self._burst = 1
        self._followed = 0  # tuples emitted at the last watermark
        self._last_tuple = self._next_watermark = self.clock.now()
        self._backlog: float | None = None
        has_backlog = overrides(self.component, "backlog") and callable(self.component.backlog)
        self._next_backlog = self._last_tuple if has_backlog else math.inf

    def on_command(self, command: Command) -> None:
        super().on_command(command)
        match command:
            case Refresh() | Halt():
                self._version, self._request = 0, None
                if isinstance(command, Halt):
                    self._halting = self.collector.dropping = True
            case Go(hold=hold):
                assert self.worker.assignment
                self._version = self.worker.assignment.version
                self._held, self.collector.dropping = hold, False
            case Checkpoint():
                self._request = command
            case Request(request, args):
                try:
                    self.component._take_request(request, pickling.loads(args))
                except Exception as error:
                    self.collector.respond(request, [], f"its args cannot be loaded: {error!r}")
            case SetActive(active):
                self._wanted = active
            case Drain():
                self._draining = True
        self.worker.attention.ask()

    def until_due(self) -> float:
        replaying = self.spec.graph.trees and self.collector.ledger.pending
        return MARK_INTERVAL if replaying else math.inf

    def _stay_open(self, opening: Opening) -> None:
        super()._stay_open(opening)
        self._ended, self._finished = False, opening.ended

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
            self.restore_times(self._positions() if merged else ())
        self._probation.start()

    def _turn(self) -> None:
        self._answer_halt()
        if not self._version:
            return self.worker.wait_for_news()
        version, wait, why = self._version, self._keep_up(in_call=False), Doing.IDLE
        self._call_back()
        if self._version != version:
            return None
        if self._request:
            wait = min(wait, self._offer_barrier(self._request))
        elif self._held:
            pass
        elif self.collector.ended or self._draining:
            self._follow_time(at_once=True)
            wait = min(wait, self._wind_down())
        elif self._active and (self.collector.ledger.is_full() or self._is_ahead()):
            why = Doing.HELD
        elif self._active:
            wait = min(wait, self._pull())
        self._measure()
        if self._unheard() or self._halting:
            wait = 0  # they came while the spout waited in emit
        self._follow_time(at_once=wait > 0)
        return self.worker.poll(min(wait, MARK_INTERVAL), why)

    def _attend(self) -> None:
        """Runs inside `emit`, so that even a `next_tuple` that never returns loses nothing."""
        wait = 0.0
        while wait == 0 or self.collector.dropping or self._held or self._must_wait():
            self._answer_halt()
            self.worker.poll(wait, Doing.HELD if self._version else Doing.IDLE)
            wait = self._keep_up(in_call=True) if self._version else math.inf
            wait = 0 if self._halting else max(wait, 1e-6)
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
        return self.pacer.is_ahead(self.collector.emitted, self.clock.now(), self.component.log)

    def _answer_halt(self) -> None:
        """Only here is no tuple half sent, so only now may the links be renewed."""
        if self._halting:
            self._halting = False
            self.tell(Halted())

    def _tap_flows(self, taps: Mapping[int, Sequence[Any]]) -> None:
        self.collector.line.tap(taps)

    def _calls(self) -> int:
        return super()._calls() + self.collector.emitted

    def _unheard(self) -> int:
        return len(self.collector.ledger.acked_ids)

    def _call_back(self) -> None:
        self._ack()
        # An emit from activate() would wait for the hold to end, and the barrier for the call.
        wanted = self._wanted and not self._draining and (self._active or not self._held)
        if wanted != self._active and not self.collector.ended:
            self._active = wanted
            self.call(self.component.activate if wanted else self.component.deactivate)

    def _ack(self) -> None:
        acked = self.collector.ledger.acked_ids
        if acked:
            self.call(_drain_into, self.component.ack, acked, name="ack")

    def _commit(self, checkpoint: int) -> None:
        self._ack()

    def _pull(self) -> float:
        """Returns how long to wait before the next call."""
        worker, start = self.worker, self.clock.now()
        worked, busy = worker.worked(), worker.meter.stopwatch.busy()
        calls: int = self.call(
            self.collector.pull,
            self.component.next_tuple,
            self._burst,
            name="next_tuple",
        )
        if calls:
            self._last_tuple = self.clock.now()
            worker.meter.execute.observe((worker.meter.stopwatch.busy() - busy) / calls, calls)
        if worker.worked() - worked > max(calls, 1) * SLOW_CALL:
            self._burst = 1
            worker.transfer.seal_all()
        else:
            self._burst = min(2 * self._burst, MAX_BURST, self.pacer.stride)
        return self._nap(start) if self.collector.ran_dry else 0

    def _nap(self, now: float) -> float:
        """The spout has caught up, so its batches leave as it waits."""
        self._burst = min(self._burst, FIRST_BURST)
        if self.collector.ended:
            return 0
        if self.collector.times:
            self.collector.times.rest(self.clock.now())
        self.rest()
        return min(max((now - self._last_tuple) / 20, MIN_NAP), MAX_NAP)

    def _end(self, finished: bool) -> None:
        self._flush_partials()
        self._ended, self._finished = True, finished
        self.end(finished)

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
        self._request, self._held = None, request.hold
        self._flush_partials()
        self._follow_time(at_once=True)
        barrier = Barrier(request.number, request.committed, self._version)
        self.pass_barrier(barrier, self._share, self._ended or self._probation.passed())

    def _share(self) -> Snapshot:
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
        many = self.collector.emitted - self._followed >= self.pacer.stride
        if at_once or many or self.clock.now() >= self._next_watermark:
            self._followed = self.collector.emitted
            self._next_watermark = self.clock.now() + WATERMARK_INTERVAL
            newcomers, times.newcomers = times.newcomers, []
            if newcomers and self.spec.step.rewinds:
                # If it names partitions as its positions do, those list the ones yet unread.
                positions = self._positions()
                if any(key in positions for key in newcomers):
                    times.expect(positions)
            watermark = times.watermark()
            if watermark.idle:
                self._flush_partials()
            elif self.collector.partials:
                self.collector.partials.advance(watermark.micros)
            self.announce(watermark)

    def _raise_escaped(self) -> None:
        """No watermark, barrier or end may pass a tuple that a fused step has failed on."""
        if self.collector.escaped:
            raise self.collector.escaped

    def _flush_partials(self) -> None:
        self._raise_escaped()
        if self.collector.partials:
            self.collector.partials.flush()

    def _may_announce(self) -> bool:
        return bool(self._version)


def _drain_into(callback: Callable[[Any], object], ids: deque[Any]) -> None:
    for _ in range(len(ids)):
        callback(ids.popleft())
