"""Takes checkpoints, one round at a time.

1. The coordinator sends `Checkpoint` to each spout, and the spout sends a barrier downstream.
2. Once a task has had a barrier from all its senders, it writes its parts to the store, and then
   answers `SnapshotTaken`. After a few seconds, it is told to let the barrier `Overtake` its queue.
3. With every snapshot in hand, the coordinator asks the store to `Save` the manifest.
4. When the store has written the manifest, tasks get `Committed`: sinks commit their output, and
   spouts get their acks.

A round is ALIGNING in steps 1 and 2, and SAVING in step 3. A fault while it is ALIGNING abandons
it. A fault while it is SAVING does not, since the store may yet succeed. A failure of the store
loses that round alone.

Deadlines: a round that is ALIGNING for two minutes is reported on the tasks that hold it up, since
a slow bolt may rightly take that long. One that is SAVING past the store's deadline is STALLED:
it counts as failed, but still commits if the store ever answers.
"""

import math
from collections.abc import Container
from dataclasses import replace
from enum import Enum, auto

from rainband.topology.core.graph import Step, Storage

from ..phases import Machine, transitions
from ..protocol.messages import Checkpoint, Committed, Overtake, SnapshotTaken
from ..status.tasks import CheckpointStatus
from ..store import queues
from ..store.folders import show
from ..store.manifest import Manifest
from ..store.requests import Save, Snapshot, Stored, StoreFailed
from .events import TICK_INTERVAL, Wake
from .lives import REPORT_AFTER, LifeTrigger
from .roster import Roster, TaskRecord
from .storage import StoreClient

INTERVAL = 1.0
PAUSE_SHARE = 0.1  # the most of a task's time that snapshots take, unless the user set the interval
SNAPSHOTS_A_SECOND = 500  # the most that the coordinator is sent, with the same exception
BARRIER_TIMES_KEPT = 10
OVERTAKE_AFTER = 3.0


class Purpose(Enum):
    FIRST = auto()  # stores the spouts' starting positions before they emit anything
    PERIODIC = auto()
    SAVEPOINT = auto()
    RESCALE = auto()  # the tasks of a rebalanced graph will open from it
    LAST = auto()  # every task has ended


class RoundPhase(Enum):
    ALIGNING = auto()
    SAVING = auto()
    STALLED = auto()
    COMMITTED = auto()
    FAILED = auto()
    ABANDONED = auto()


class RoundTrigger(Enum):
    SNAPSHOTS_TAKEN = auto()
    FAULT = auto()
    STORE_OVERDUE = auto()
    STORED = auto()
    STORE_FAILED = auto()


_P, _T = RoundPhase, RoundTrigger
TRANSITIONS = transitions(
    ([_P.ALIGNING], _T.SNAPSHOTS_TAKEN, _P.SAVING),
    ([_P.ALIGNING], _T.FAULT, _P.ABANDONED),
    ([_P.SAVING], _T.STORE_OVERDUE, _P.STALLED),
    ([_P.SAVING, _P.STALLED], _T.STORED, _P.COMMITTED),
    ([_P.SAVING, _P.STALLED], _T.STORE_FAILED, _P.FAILED),
)


class Round(Machine[RoundPhase, RoundTrigger]):
    """One attempt at a checkpoint, under the assignment of that `version`."""

    def __init__(
        self, number: int, purpose: Purpose, version: int, now: float, *, pauses: bool
    ) -> None:
        super().__init__(TRANSITIONS, _P.ALIGNING, now)
        self.number = number
        self.purpose = purpose
        self.version = version
        self.began = now
        self.pauses = pauses  # the spouts emit nothing after their barrier, until a `Release`
        self.freezes = purpose is Purpose.RESCALE
        self.resized: set[str] = set()  # the steps that will then get other task counts
        self.is_hurried = False
        self.snapshots: dict[int, SnapshotTaken] = {}


class Checkpoints:
    """Runs the rounds. `epoch` is the wall clock's time when `now` is zero."""

    def __init__(self, roster: Roster, store: StoreClient, storage: Storage, epoch: float) -> None:
        self._roster = roster
        self._store = store
        self._epoch = epoch
        self._last_stamp = 0
        self._committed_at: float | None = None
        self._due = self._woken_for = -math.inf
        self._status = CheckpointStatus(storage.location and show(storage.location))
        self.lasting = storage.location is not None  # checkpoints outlast the run
        # Under tuple trees they serve only a later run, or the topology that replaces this one.
        self.in_use = roster.graph.checkpointed or self.lasting or storage.handed_on
        self.manifest: Manifest | None = None  # of the last checkpoint that committed
        self.round: Round | None = None
        self.wanted = False  # a task has asked for a checkpoint before the next is due
        self.first_is_needed = False

    @property
    def busy(self) -> bool:
        return self.round is not None or self._store.request is not None

    def status(self, now: float) -> CheckpointStatus:
        age = None if self._committed_at is None else now - self._committed_at
        return replace(self._status, age=age)

    def overdue(self, now: float) -> dict[int, str]:
        """Names the tasks that have every barrier waiting for them, if the round is overdue."""
        taking, graph = self.round, self._roster.graph
        if not taking or taking.phase is not _P.ALIGNING or now - taking.since <= REPORT_AFTER:
            return {}
        text = f"a checkpoint has waited {now - taking.since:.0f} s for it to reach the barrier"
        done = taking.snapshots.keys()
        reached = (step for step in graph.steps.values() if graph.senders(step.name) <= done)
        return {task: text for step in reached for task in step.tasks if task not in done}

    def hurry(self, now: float) -> None:
        """Has a barrier that has waited overtake the queues. A savepoint must hold no tuples."""
        taking, graph = self.round, self._roster.graph
        if not taking or taking.phase is not _P.ALIGNING or now - taking.since < OVERTAKE_AFTER:
            return
        if graph.checkpointed and not taking.is_hurried and taking.purpose is not Purpose.SAVEPOINT:
            taking.is_hurried, affected = True, graph.from_steps(taking.resized)
            for name, step in graph.steps.items():
                if name not in affected or queues.can_move(step):
                    self.overtake(step, Overtake(taking.number, name in taking.resized))

    def overtake(self, step: Step, command: Overtake) -> None:
        if queues.may_overtake(self._roster.graph, step):
            for record in self._roster.of(step.name):
                self._roster.send(record, command)

    def stamp(self, now: float) -> int:
        """Returns a number that no checkpoint or incarnation has had, in this run or any before."""
        self._last_stamp = max(self._last_stamp + 1, int((self._epoch + now) * 1000))
        return self._last_stamp

    def is_due(self, now: float) -> bool:
        """Whether a periodic round should begin. If one soon should, it asks for a wake-up."""
        due = max(self._store.ready_at(), -math.inf if self.wanted else self._due)
        if now < due < now + TICK_INTERVAL and due != self._woken_for:
            self._woken_for = due
            self._roster.out.append(Wake(due - now + 1e-4))
        return self.in_use and now >= due

    def begin(self, purpose: Purpose, version: int, now: float) -> Round:
        """Step 1."""
        checkpointed = self._roster.graph.checkpointed
        barriers = checkpointed or purpose is not Purpose.PERIODIC
        # Under tuple trees a barrier waits for all trees to complete, so no spout may add any.
        pauses = purpose in (Purpose.FIRST, Purpose.RESCALE) or (barriers and not checkpointed)
        taking = self.round = Round(self.stamp(now), purpose, version, now, pauses=pauses)
        self.wanted = False
        if barriers:
            committed = self.manifest.checkpoint if self.manifest else 0
            self._roster.tell_spouts(Checkpoint(taking.number, committed, pauses, taking.freezes))
        else:  # all that must last is the positions that the spouts have already reported
            for record in self._roster:
                snapshot = Snapshot({"positions": record.positions} if record.positions else {})
                self.hear(record, SnapshotTaken(taking.number, snapshot, 0.0, False), now)
        return taking

    def hear(self, record: TaskRecord, taken: SnapshotTaken, now: float) -> None:
        """Steps 2 and 3."""
        taking, roster = self.round, self._roster
        if taking is None or taking.number != taken.checkpoint:
            return
        taking.snapshots[record.id] = taken
        if len(taking.snapshots) == len(roster.tasks):
            taking.move(_T.SNAPSHOTS_TAKEN, now)
            times = (*self._status.barrier_seconds, now - taking.began)[-BARRIER_TIMES_KEPT:]
            self._status = replace(self._status, barrier_seconds=times)
            steps = {
                name: [taking.snapshots[task].snapshot for task in step.tasks]
                for name, step in roster.graph.steps.items()
            }
            behind = (name for name, some in steps.items() if any(map(_has_queued, some)))
            reads = {
                name: queues.reads_of(roster.graph, roster.graph.steps[name]) for name in behind
            }
            self._store.ask(Save(taking.number, steps, reads), now)

    def abandon(self, now: float) -> None:
        if self.round and self.round.offer(_T.FAULT, now):
            self.round = None

    def stalled(self, failure: StoreFailed, now: float) -> Round | None:
        """Takes note that the store's request is overdue. Returns the round that it was for."""
        taking = self.round
        failed = taking is not None and taking.offer(_T.STORE_OVERDUE, now)
        self._note_failure(failure, failed)
        return taking if failed else None

    def answered(self, reply: Stored | StoreFailed, now: float) -> Round | None:
        """Takes any reply of the store. Returns the round that the reply ends, if there is one."""
        taken, self.round = self.round, None
        if isinstance(reply, StoreFailed):
            self._note_failure(reply, taken is not None and taken.phase is _P.SAVING)
            if taken:
                taken.move(_T.STORE_FAILED, now)
        else:
            before = self.manifest.sizes if self.manifest else {}
            self._adopt(reply.manifest)
            if taken:
                taken.move(_T.STORED, now)
                self._commit(taken, reply.manifest, before, now)
        return taken

    def restored(self, seconds: float, now: float, *, resumed: bool, first: bool) -> None:
        """Takes note that a start or a recovery took `seconds`, and that tuples can flow."""
        self._status = replace(self._status, resumed=resumed, restore_seconds=seconds)
        if not first:  # a checkpoint right after a fault would hold nothing new
            self._due = now + self._interval()

    def _note_failure(self, failure: StoreFailed, of_round: bool) -> None:
        failed = self._status.failed + of_round
        self._status = replace(self._status, failed=failed, error=failure.reason)

    def _adopt(self, manifest: Manifest) -> None:
        self._last_stamp = max(self._last_stamp, manifest.checkpoint)
        self.manifest = manifest
        # A spout that starts from "the latest" must find the same place again after a fault.
        graph = self._roster.graph
        positioned = {
            name
            for name, saved in manifest.steps.items()
            if any(part.kind == "positions" for part in saved.parts)
        }
        unsaved = any(step.rewinds and step.name not in positioned for step in graph.steps.values())
        self.first_is_needed = unsaved and (graph.checkpointed or self.lasting)

    def _commit(self, taken: Round, manifest: Manifest, before: Container[str], now: float) -> None:
        """Step 4. `before` has the files of the checkpoint before."""
        queued = sum(map(queues.queued_in, manifest.steps.values()))
        self._committed_at = now
        self._status = replace(
            self._status,
            completed=self._status.completed + 1,
            error=None,
            bytes=manifest.size,
            written=sum(size for name, size in manifest.sizes.items() if name not in before),
            queued=queued,
            seconds=now - taken.began,
            pause=max(snapshot.pause for snapshot in taken.snapshots.values()),
        )
        # Before the next checkpoint, wait at least as long as this one took, up to a second.
        self._due = max(taken.began + self._interval(), now + min(now - taken.began, INTERVAL))
        last, checkpointed = taken.purpose is Purpose.LAST, self._roster.graph.checkpointed
        for record in self._roster:
            step = record.step
            spout_listens = step.is_spout and (step.acks or step.hears_commits or not step.rewinds)
            if last or (checkpointed and (step.commits or spout_listens)):
                self._roster.send(record, Committed(taken.number, last, self.lasting or not queued))
            if last and record.life:
                record.life.offer(LifeTrigger.LAST_COMMIT_SENT, now)
            if step.is_spout and taken.snapshots[record.id].made_progress:
                record.progress_version = max(record.progress_version, taken.version)

    def _interval(self) -> float:
        chosen = self._roster.graph.settings.checkpoint_interval
        crowd = len(self._roster.tasks) / SNAPSHOTS_A_SECOND
        return chosen or max(INTERVAL, self._status.pause / PAUSE_SHARE, crowd)


def _has_queued(snapshot: Snapshot) -> bool:
    return any(part.kind == "queued" for part in snapshot.files)
