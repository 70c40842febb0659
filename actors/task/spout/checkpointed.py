"""A spout under checkpoints. It logs the tuples that must wait for a checkpoint to commit.

A tuple is logged if the spout wants its ack, or if the spout cannot rewind, in which case the log
is replayed after a rollback.
"""

import math
from collections import deque

from rainband.actors.protocol.messages import (
    Checkpoint,
    Command,
    Committed,
    Opening,
    TaskSpec,
    WantsCheckpoint,
)
from rainband.actors.protocol.reports import Counts, Report, fused_counts

from ..executor import TaskServices
from ..worker import Worker
from .loop import SpoutExecutor


class CheckpointedSpout(SpoutExecutor):
    def __init__(
        self, spec: TaskSpec, services: TaskServices, worker: Worker, opening: Opening
    ) -> None:
        super().__init__(spec, services, worker, opening)
        self._barriers: deque[tuple[int, int]] = deque()  # checkpoint, and tuples logged before it
        self._retired = 0
        self._replayed = 0
        self._must_replay = False
        self._has_asked = False
        self._offered: tuple[int, bytes | None] = (0, None)  # the last barrier, and its positions

    def on_command(self, command: Command) -> None:
        super().on_command(command)
        if isinstance(command, Committed):
            self._retire(command.number)

    def _stay_open(self, opening: Opening) -> None:
        super()._stay_open(opening)
        self._retire(opening.checkpoint)
        self._barriers.clear()
        self._must_replay, self._has_asked = True, False
        self._probation.start()

    def _retire(self, checkpoint: int) -> None:
        ledger, log = self.collector.ledger, self.collector.log
        while self._barriers and self._barriers[0][0] <= checkpoint:
            before = self._barriers.popleft()[1]
            while self._retired < before:
                tree = log.popleft()
                ledger.retire(tree)
                self._retired += 1
                if tree.id is not None and self.spec.step.acks:
                    ledger.acked_ids.append(tree.id)

    def _keep_up(self, *, in_call: bool) -> float:
        collector = self.collector
        if self._must_replay:
            self._must_replay = False
            for tree in list(collector.log):
                if not collector.dropping:
                    collector.replay(tree)
                    self._replayed += 1
        # A spout that cannot rewind has no positions, so its barrier need not wait for the call.
        if in_call and self._request and not self.spec.step.rewinds:
            self._send_barrier(self._request)
        logged = self._retired + len(collector.log)
        fresh = logged - (self._barriers[-1][1] if self._barriers else self._retired)
        # Ask for a checkpoint at half the limit, so the spout can go on while it is taken.
        filling = 2 * fresh >= self.spec.graph.settings.max_pending or collector.ledger.is_full()
        if fresh and filling and not self._has_asked:
            self._has_asked = True
            self.tell(WantsCheckpoint())
        return math.inf

    def _must_wait(self) -> bool:
        return not self.spec.step.rewinds and (self.collector.ledger.is_full() or self._is_ahead())

    def _may_announce(self) -> bool:
        return super()._may_announce() and not self._must_replay

    def _offer_barrier(self, request: Checkpoint) -> float:
        if self.spec.step.hears_commits:
            self._offered = request.number, self._pickled_positions()
        self._send_barrier(request)
        return 0

    def _commit(self, committed: Committed) -> None:
        super()._commit(committed)
        if committed.number == self._offered[0] and committed.safe:
            self._tell_committed(self._offered[1])

    def _send_barrier(self, request: Checkpoint) -> None:
        self._barriers.append((request.number, self._retired + len(self.collector.log)))
        self._has_asked = False
        super()._send_barrier(request)

    def _wind_down(self) -> float:
        if not self._ended:
            self._end(self.collector.ended)
        return math.inf

    def _report(self) -> Report:
        collector = self.collector
        counts = Counts(
            emitted=max(collector.emitted - self._replayed, 0),
            acked=self._retired,
            replayed=self._replayed,
            errors=collector.errors,
            late=collector.times.late if collector.times else 0,
        )
        passed = self.pipeline.passed() if self.pipeline else []
        fused = fused_counts(self.spec.step.fused, collector.combined, passed)
        return Report(counts, collector.ledger.pending, fused=fused)
