"""Taking checkpoints, one at a time:

    Checkpoint         each spout sends a barrier
    SnapshotTaken           each task has had all its barriers, and has pickled its share
    Save, Stored       the store has written the parts, then the manifest
    Committed          sinks commit, and spouts hear their acks

A fault before the `Save` ends the round. A failure of the store loses that checkpoint alone.
"""

import math
from dataclasses import dataclass, field, replace

from rainband.topology.core.graph import Storage

from ..protocol.messages import Checkpoint, Committed, SnapshotTaken
from ..status.tasks import CheckpointStatus
from ..store.folders import show
from ..store.manifest import Manifest
from ..store.store import Save, Snapshot, Stored, StoreFailed, StoreRequest
from .events import TICK_INTERVAL, Wake
from .roster import Roster, TaskRecord

INTERVAL = 1.0
PAUSE_SHARE = 0.1  # of a task's time, at most, unless the user has set the interval
RETRY = 1.0
CROSSINGS = 10


@dataclass
class Round:
    number: int
    began: float
    version: int
    hold: bool = False
    last: bool = False
    snapshots: dict[int, SnapshotTaken] = field(default_factory=dict)


class Checkpoints:
    """`epoch` is the wall clock's time when `now` is zero."""

    def __init__(self, roster: Roster, storage: Storage, epoch: float) -> None:
        self._roster = roster
        self._epoch = epoch
        self._stamp = 0
        self._committed = 0
        self._committed_at: float | None = None
        self._due = -math.inf
        self._woken_for = -math.inf
        self._status = CheckpointStatus(storage.location and show(storage.location))
        self.lasting = storage.location is not None
        self.kept = self.lasting or storage.handed_on  # even under tuple trees
        self.manifest: Manifest | None = None  # the last that committed
        self.round: Round | None = None
        self.request: StoreRequest | None = None  # that the store is working on
        self.wanted = False
        self.retry_at = -math.inf
        self.failing_since: float | None = None

    @property
    def busy(self) -> bool:
        return self.round is not None or self.request is not None

    def status(self, now: float) -> CheckpointStatus:
        age = None if self._committed_at is None else now - self._committed_at
        return replace(self._status, age=age)

    def stamp(self, now: float) -> int:
        """A number that no checkpoint or incarnation has had, in this run or an earlier one."""
        self._stamp = max(self._stamp + 1, int((self._epoch + now) * 1000))
        return self._stamp

    def ask(self, request: StoreRequest) -> None:
        self.request = request
        self._roster.out.append(request)

    def is_due(self, now: float) -> bool:
        due = max(self.retry_at, -math.inf if self.wanted else self._due)
        if now < due < now + TICK_INTERVAL and due != self._woken_for:
            self._woken_for = due
            self._roster.out.append(Wake(due - now + 1e-4))
        return now >= due

    def begin(self, now: float, version: int, *, hold: bool = False, last: bool = False) -> None:
        # Under trees a barrier waits for an empty ledger, which other spouts must not disturb.
        hold = hold or not self._roster.graph.checkpointed
        self.round = Round(self.stamp(now), now, version, hold, last)
        self.wanted = False
        self._roster.tell_spouts(Checkpoint(self.round.number, self._committed, hold))

    def save_positions(self, now: float, version: int) -> None:
        """Without barriers: all that lasts is the positions that the spouts have reported."""
        self.round = Round(self.stamp(now), now, version)
        for record in self._roster:
            share = Snapshot({"positions": record.positions} if record.positions else {})
            self.hear(
                record, SnapshotTaken(self.round.number, share, 0.0, made_progress=False), now
            )

    def hear(self, record: TaskRecord, snapshot: SnapshotTaken, now: float) -> None:
        taking, roster = self.round, self._roster
        if taking and taking.number == snapshot.checkpoint:
            taking.snapshots[record.id] = snapshot
            if len(taking.snapshots) == len(roster.tasks):
                crossings = (*self._status.barrier_seconds, now - taking.began)[-CROSSINGS:]
                self._status = replace(self._status, barrier_seconds=crossings)
                steps = {
                    name: [taking.snapshots[task].share for task in step.tasks]
                    for name, step in roster.graph.steps.items()
                }
                self.ask(Save(taking.number, steps))

    def abandon(self) -> None:
        if self.request is None:
            self.round = None

    def answered(self, reply: Stored | StoreFailed, now: float) -> Round | None:
        """Returns the round that the reply ends, if any."""
        taken, self.round, self.request = self.round, None, None
        if isinstance(reply, StoreFailed):
            self.retry_at = now + RETRY
            self.failing_since = now if self.failing_since is None else self.failing_since
            failed = self._status.failed + (taken is not None)
            self._status = replace(self._status, failed=failed, error=reply.reason)
        else:
            self.failing_since = None
            self._stamp = max(self._stamp, reply.manifest.checkpoint)
            self._committed, self.manifest = reply.manifest.checkpoint, reply.manifest
            if taken:
                self._commit(taken, reply, now)
        return taken

    def restored(self, stored: Stored | None, seconds: float, now: float, *, first: bool) -> None:
        """Tuples can flow. After a fault, a checkpoint at once would show no progress."""
        resumed = self._status.resumed or bool(first and stored and stored.manifest.checkpoint)
        self._status = replace(self._status, resumed=resumed, restore_seconds=seconds)
        if not first:
            self._due = now + self._interval()

    def _commit(self, taken: Round, stored: Stored, now: float) -> None:
        self._committed_at = now
        self._status = replace(
            self._status,
            completed=self._status.completed + 1,
            error=None,
            bytes=sum(part.size for part in stored.manifest.parts),
            seconds=now - taken.began,
            pause=max(snapshot.pause for snapshot in taken.snapshots.values()),
        )
        # A rest follows each, as long as it took or a second.
        self._due = max(taken.began + self._interval(), now + min(now - taken.began, INTERVAL))
        graph = self._roster.graph
        for record in self._roster:
            step = record.step
            logs = step.is_spout and (step.acks or step.hears_commits or not step.rewinds)
            if taken.last or (graph.checkpointed and (step.commits or logs)):
                self._roster.send(record, Committed(taken.number, taken.last))
            if step.is_spout and taken.snapshots[record.id].made_progress:
                record.settled = max(record.settled, taken.version)

    def _interval(self) -> float:
        chosen = self._roster.graph.settings.checkpoint_interval
        return chosen or max(INTERVAL, self._status.pause / PAUSE_SHARE)
