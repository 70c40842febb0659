"""A spout without checkpoints: acks, replays and saved positions."""

import math

from rainband.actors.protocol.messages import Checkpoint, Command, Ending, Go, Opening, TaskSpec
from rainband.actors.protocol.reports import Counts, Report
from rainband.actors.wire.frames import Kind
from rainband.topology.components.base import overrides

from ..executor import TaskServices
from ..worker import Worker
from .loop import SpoutExecutor
from .phases import Reading, ReadingTrigger
from .progress import MARK_INTERVAL, Progress
from .replays import Replays

FLUSH_INTERVAL = 0.1
LONG_CALL = 1.0
_BEFORE_END = (Reading.READING, Reading.DRAINING)


class TreeSpout(SpoutExecutor):
    def __init__(
        self, spec: TaskSpec, services: TaskServices, worker: Worker, opening: Opening
    ) -> None:
        super().__init__(spec, services, worker, opening)
        self._replays = Replays(spec, self.collector, overrides(self.component, "fail"))
        self._progress = Progress(self.collector, self.clock, self._probation)
        self._next_flush = self.clock.now()
        self._completed = 0  # how many trees had completed when the spout last waited for room

    def on_command(self, command: Command) -> None:
        super().on_command(command)
        if isinstance(command, Go):
            self._replays.recall(self.clock.now())
            if self._replays.failed_ids:
                self._probation.start()

    def _stay_open(self, opening: Opening) -> None:
        super()._stay_open(opening)
        self._replays.spec = self.spec

    def _prepare(self) -> None:
        super()._prepare()
        self._progress.saved = (self._pickled_positions(), 0)

    def _keep_up(self, *, in_call: bool) -> float:
        wait = self._replays.run(self.clock.now())
        if not in_call:
            self._mark()
        elif self._progress.age() >= LONG_CALL:  # positions() must wait for the call's end
            self._progress.mark(self._progress.saved[0], self._version)
        return min(wait, self._urge()) if self._must_wait() else wait

    def _must_wait(self) -> bool:
        return self.collector.ledger.is_full()

    def _unheard(self) -> int:
        failed = len(self._replays.failed_ids) + len(self.collector.ledger.failures)
        return super()._unheard() + failed

    def _call_back(self) -> None:
        failed = self._replays.failed_ids
        for _ in range(len(failed)):
            emitted = self.collector.emitted
            self.call(self.component.fail, failed.popleft())
            if self.collector.emitted == emitted:
                self.collector.ended = False  # fail() may have queued the tuple for next_tuple()
        self._tell_committed(self._progress.saved[0])
        super()._call_back()

    def _urge(self) -> float:
        """Asks for a flush if no tree completes, since a bolt may be waiting to fill a batch."""
        if self._completed != self.collector.ledger.completed:
            self._completed = self.collector.ledger.completed
            self._next_flush = self.clock.now() + FLUSH_INTERVAL
        return self._flush()

    def _flush(self) -> float:
        """Asks the bolts, now and then, to flush. Returns the seconds until it asks again."""
        now = self.clock.now()
        if now >= self._next_flush:
            self._next_flush = now + FLUSH_INTERVAL
            self.worker.broadcast(Kind.FLUSH)
        return self._next_flush - now

    def _mark(self, *, at_once: bool = False) -> None:
        due = at_once or self._progress.age() >= MARK_INTERVAL
        # Until the spout has heard of a failure, its positions may lie past that tuple.
        if due and not self._replays.failed_ids and self._reading.phase in _BEFORE_END:
            self._flush_tails()
            self._progress.mark(self._pickled_positions(), self._version)

    def _offer_barrier(self, request: Checkpoint) -> float:
        self._flush_tails()
        if self.collector.ledger.pending or self._unheard():
            return self._flush()
        self._send_barrier(request)
        return 0

    def _wind_down(self) -> float:
        self._flush_tails()
        if self.collector.ledger.pending or self._unheard():
            return self._flush()
        if self._reading.phase in _BEFORE_END:
            self._mark(at_once=True)
            self._reading.move(ReadingTrigger.ASKED_TO_END, self.clock.now())
            self.tell(Ending(cut_short=not self.collector.ended))
        elif self.may_end and not self._ended:
            self._end(self.may_end.finish)
        return math.inf

    def _report(self) -> Report:
        collector, replayed = self.collector, self._replays.count
        positions, version = self._progress.report()
        counts = Counts(
            emitted=collector.emitted - replayed,
            acked=collector.ledger.completed,
            failed=collector.failed,
            replayed=replayed,
            errors=collector.errors,
            late=collector.times.late if collector.times else 0,
        )
        return Report(
            counts, collector.ledger.pending, positions=positions, progress_version=version
        )
