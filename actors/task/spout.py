"""The loop of a spout's task: tuples, acks, saved positions and the end of input."""

import math

from rainband.topology.core import shipping
from rainband.topology.core.components import Spout, overrides

from ..wire.frames import Kind
from ..wire.links import Link
from .executor import Executor, Shell
from .failures import Fatal
from .progress import MARK_INTERVAL, Progress
from .protocol import Command, Counts, Drain, Ending, Go, Refresh, Report, SetActive, TaskSpec
from .replays import Replays
from .spout_collector import SpoutCollector

FLUSH_INTERVAL = 0.1
MAX_BURST = 4096  # calls of next_tuple between two polls
SLOW_CALL = 0.0005  # a spout this slow is waiting for its source, so its batch should not
MIN_NAP, MAX_NAP = 0.001, 0.1
LONG_CALL = 1.0
MAX_UNHEARD = 1_000_000  # ids waiting for ack() or fail()


class SpoutExecutor(Executor[Spout]):
    collector: SpoutCollector

    def __init__(self, spec: TaskSpec, shell: Shell) -> None:
        super().__init__(spec, shell)
        self._version = 0  # of the assignment that all tasks have confirmed; 0 during a recovery
        self._wanted = True
        self._active = False
        self._draining = False
        self._asked_to_end = False
        self._ended = False
        self._burst = 1
        self._last_tuple = self._next_flush = self.clock.now()
        self._completed = 0  # trees, when the spout last waited for some

    def on_frame(self, link: Link, kind: Kind, payload: bytes) -> None:
        self.collector.ledger.apply(payload, link.peer)

    def on_command(self, command: Command) -> None:
        super().on_command(command)
        match command:
            case Refresh():
                self._version = 0
            case Go():
                assert self.worker.assignment
                self._version = self.worker.assignment.version
                self._replays.recall(self.clock.now())
                if self._replays.failed_ids:
                    self._progress.start_probation()
            case SetActive(active):
                self._wanted = active
            case Drain():
                self._draining = True
        self.worker.attention.ask()

    def _new_collector(self) -> SpoutCollector:
        collector = SpoutCollector(self.spec, self.worker, self.clock, self._attend)
        self._replays = Replays(self.spec, collector, overrides(self.component, "fail"))
        self._progress = Progress(collector, self.clock)
        return collector

    def _prepare(self) -> None:
        if self.spec.positions:
            merged: dict[object, object] = {}
            for saved in self.spec.positions:
                merged |= shipping.loads(saved)
            self.call(self.component.seek, merged)
        self._progress.saved = (self._positions(), 0)
        self._progress.start_probation()

    def _turn(self) -> None:
        if not self._version:
            return self.worker.wait_for_news()
        wait = self._replays.run(self.clock.now())
        self._call_back()
        self._mark()
        if self.collector.ended or self._draining:
            wait = min(wait, self._wind_down())
        elif self.collector.ledger.is_full():
            wait = min(wait, self._urge())
        elif self._active:
            wait = min(wait, self._pull())
        ledger = self.collector.ledger
        if ledger.failures or ledger.acked_ids or self._replays.failed_ids:
            wait = 0  # they came while the spout waited in emit
        self.worker.poll(min(wait, MARK_INTERVAL))

    def _call_back(self) -> None:
        spout, failed = self.component, self._replays.failed_ids
        acked = self.collector.ledger.acked_ids
        for _ in range(len(acked)):
            self.call(spout.ack, acked.popleft())
        for _ in range(len(failed)):
            emitted = self.collector.emitted
            self.call(spout.fail, failed.popleft())
            if self.collector.emitted == emitted:
                self.collector.ended = False  # it may have queued the tuple for next_tuple
        wanted = self._wanted and not self._draining
        if wanted != self._active and not self.collector.ended:
            self._active = wanted
            self.call(spout.activate if wanted else spout.deactivate)

    def _pull(self) -> float:
        """Returns how long to wait before the next call."""
        worker, start = self.worker, self.clock.now()
        worked = worker.worked()
        calls: int = self.call(
            self.collector.pull,
            self.component.next_tuple,
            self._burst,
            name="next_tuple",
        )
        if not calls:
            self._burst = 1
            if self.collector.ended:
                return 0
            return min(max((start - self._last_tuple) / 20, MIN_NAP), MAX_NAP)
        self._last_tuple = self.clock.now()
        if worker.worked() - worked > calls * SLOW_CALL:
            self._burst = 1
            worker.transfer.seal_all()
        else:
            self._burst = min(2 * self._burst, MAX_BURST)
        return 0

    def _attend(self) -> None:
        """Runs inside `emit`, so that even a `next_tuple` that never returns loses nothing."""
        ledger, wait = self.collector.ledger, 0.0
        while wait == 0 or ledger.is_full():
            self.worker.poll(wait)
            wait = math.inf
            if self._version:
                wait = self._replays.run(self.clock.now())
                if self._progress.age() >= LONG_CALL:  # positions() must wait for the call's end
                    self._progress.mark(self._progress.saved[0], self._version)
            if ledger.is_full():
                wait = min(wait, self._urge())
        unheard = len(ledger.acked_ids) + len(self._replays.failed_ids)
        if unheard > MAX_UNHEARD + self.spec.graph.settings.max_pending:
            raise Fatal(
                f"over {MAX_UNHEARD:,} ids are waiting for ack() or fail(), which run only between "
                "calls of next_tuple(). Emit a few tuples per call, and return."
            )

    def _urge(self) -> float:
        """With the ledger full and no tree completing, a bolt may be waiting to fill a batch."""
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
        if due and not self._replays.failed_ids and not self._asked_to_end:
            self._progress.mark(self._positions(), self._version)

    def _positions(self) -> bytes | None:
        if not overrides(self.component, "positions"):
            return None
        positions = self.call(self.component.positions)
        if not isinstance(positions, dict):
            raise TypeError(f"positions() must return a dict by partition, not {positions!r}")
        return shipping.dumps(positions)

    def _wind_down(self) -> float:
        """Returns how long to wait."""
        ledger = self.collector.ledger
        if ledger.pending or ledger.acked_ids or self._replays.failed_ids:
            return self._flush()
        if not self._asked_to_end:
            self._mark(at_once=True)
            self._asked_to_end = True
            self.tell(Ending(cut_short=not self.collector.ended))
        elif self.may_end and not self._ended:
            self._ended = True
            self.end()
        return math.inf

    def _calls(self) -> int:
        return super()._calls() + (self.collector.emitted if self.collector else 0)

    def _report(self) -> Report:
        collector, replayed = self.collector, self._replays.count
        positions, settled = self._progress.report()
        counts = Counts(
            emitted=collector.emitted - replayed,
            acked=collector.ledger.completed,
            failed=collector.failed,
            replayed=replayed,
            errors=collector.errors,
        )
        return Report(counts, collector.ledger.pending, positions=positions, settled=settled)
