"""Brings every task to a state in which tuples can flow: at the start, after a fault, and in a
rebalance. All three are one sequence, which they enter at different steps.

1. CLAIMING   At the start, the store takes the location for this run and loads its checkpoint.
2. SAVING     Before a rollback, a checkpoint that is being saved is left to commit or fail.
3. LOADING    Every task is told to `Halt`, and the store loads the last checkpoint.
4. STARTING   Every task has halted, or has a new process with a port.
5. VERIFYING  The store checks that no newer run has taken the location meanwhile.
6. OPENING    Every task gets the new assignment, opens its component if it must, and confirms.
7. STABLE     Tasks get `Go`. Spouts replay what is pending, and carry on.

Under tuple trees a fault closes no component, so its recovery enters at step 4. Processes are
launched from step 2 on, since that takes longest.

In a rescale the new processes are there already, and the tasks that *stay* are not halted. The
rescale's barrier has frozen them, so they are as the checkpoint has them, and they only `Rewire`. A
fault halts them after all.

Deadlines: steps 1, 2, 3 and 5 wait for the store, and fail the run when that has been away for two
minutes. Step 4 fails it when no node has had room for two minutes, and each task's life has
deadlines of its own. Step 6 may wait for the user's code, so after two minutes it is reported on
the tasks that have not confirmed.
"""

from collections import deque
from enum import Enum, auto

from rainband.topology.core.graph import Graph

from ..phases import Machine, transitions
from ..protocol.messages import Command, Drain, Halt, Opening, Refresh, Rewire
from ..store import resuming
from ..store.requests import Claim, Load, SavedPart, Stored, StoreRequest, Verify
from ..wire.assignment import Assignment
from .checkpoints import Checkpoints
from .launching import Launcher
from .lives import OPEN, REPORT_AFTER, LifePhase, LifeTrigger
from .roster import Roster, TaskRecord
from .storage import StoreClient
from .wishes import Wishes


class RecoveryPhase(Enum):
    CLAIMING = auto()
    SAVING = auto()
    LOADING = auto()
    STARTING = auto()
    VERIFYING = auto()
    OPENING = auto()
    STABLE = auto()


class RecoveryTrigger(Enum):
    STORE_IDLE = auto()
    LOADED = auto()
    TASKS_READY = auto()
    VERIFIED = auto()
    CONFIRMED = auto()
    ROLLBACK = auto()  # a fault under checkpoints
    REPLAY = auto()  # a fault under tuple trees, or with no guarantee
    RESIZE = auto()


_P, _T = RecoveryPhase, RecoveryTrigger
# A fault in a phase that has no row for it changes nothing, since no task is open then.
TRANSITIONS = transitions(
    ([_P.SAVING], _T.STORE_IDLE, _P.LOADING),
    ([_P.CLAIMING, _P.LOADING], _T.LOADED, _P.STARTING),
    ([_P.STARTING], _T.TASKS_READY, _P.VERIFYING),
    ([_P.VERIFYING], _T.VERIFIED, _P.OPENING),
    ([_P.OPENING], _T.CONFIRMED, _P.STABLE),
    ([_P.VERIFYING], _T.ROLLBACK, _P.STARTING),
    ([_P.OPENING, _P.STABLE], _T.ROLLBACK, _P.SAVING),
    ([_P.VERIFYING, _P.OPENING, _P.STABLE], _T.REPLAY, _P.STARTING),
    ([_P.SAVING, _P.STARTING, _P.OPENING, _P.STABLE], _T.RESIZE, _P.SAVING),
)
WAITING_FOR_STORE = frozenset([_P.CLAIMING, _P.SAVING, _P.LOADING, _P.VERIFYING])
_READY = OPEN | {LifePhase.IDLE}


class Recovery(Machine[RecoveryPhase, RecoveryTrigger]):
    def __init__(
        self,
        roster: Roster,
        launcher: Launcher,
        store: StoreClient,
        checkpoints: Checkpoints,
        wishes: Wishes,
    ) -> None:
        super().__init__(TRANSITIONS, _P.CLAIMING, 0.0)
        self._roster = roster
        self._launcher = launcher
        self._store = store
        self._checkpoints = checkpoints
        self._wishes = wishes
        self._staying: set[int] = set()
        self._began: float | None = None
        self._incarnation = self._generation = 0
        self._verify: Verify | None = None  # the request of the current attempt at step 5
        self._unconfirmed: set[int] = set()
        self._sinks_waiting: dict[str, deque[tuple[TaskRecord, Refresh]]] = {}
        self._resizing: set[str] = set()  # the steps that this recovery gives other task counts
        self._resized: dict[str, tuple[int, ...]] = {}  # every step that has ever been given some
        self._resumed = False
        self.started_at: float | None = None  # when tuples could first flow
        self.stored: Stored | None = None  # the checkpoint that the tasks open from, until step 7
        self.version = 0  # of the latest assignment
        self.standing: dict[type, Command] = {}  # commands that a spout gets each time it opens

    @property
    def stable(self) -> bool:
        return self.phase is _P.STABLE

    def overdue(self, now: float) -> dict[int, str]:
        """Names the tasks that step 6 is waiting for, if it is past its deadline."""
        if self.phase is not _P.OPENING or now - self.since <= REPORT_AFTER:
            return {}
        text = f"a recovery has waited {now - self.since:.0f} s for its current call to end"
        return {task: text for task in self._unconfirmed if self._roster.tasks[task].phase in OPEN}

    def fault(self, record: TaskRecord, now: float) -> None:
        """Starts a recovery, or starts it again, because the task died or needs fresh links."""
        record.incarnation = None
        self.offer(_T.ROLLBACK if self._roster.graph.checkpointed else _T.REPLAY, now)
        self._interrupt(now)
        staying, self._staying = self._staying, set()
        for task in staying:
            self._halt(self._roster.tasks[task], now)

    def open_ahead(self, record: TaskRecord, now: float) -> None:
        """Has a joining task open while the old ones go on, unless it must restore first."""
        if not record.step.has_parts:
            incarnation, flags = self._checkpoints.stamp(now), {"ended": False, "together": False}
            opening = Opening(
                {},
                incarnation,
                0,
                (),
                None,
                **flags,
                reopened=True,
                resumed=self._resumed,
                generation=self._generation,
            )
            self._refresh(record, Refresh(Assignment(0, {}, {}), opening), now)

    def resize(self, graph: Graph, staying: set[int], now: float) -> None:
        """Starts a rescale. Its checkpoint has just committed."""
        opened = (r.id for r in self._roster.joining.values() if r.phase is LifePhase.RUNNING)
        self._staying = staying.union(opened)
        self._wishes.change(now, tasks=graph.counts)
        old = self._roster.graph.steps
        self._resizing = {name for name in old if old[name].tasks != graph.steps[name].tasks}
        self._resized = self._resized | {name: graph.steps[name].tasks for name in self._resizing}
        self._roster.resize(graph, now)
        self.move(_T.RESIZE, now)
        self._interrupt(now)

    def advance(self, now: float, *, tick: bool) -> bool:
        """Takes every step that is possible now. Returns True when it has reached step 7."""
        roster, store = self._roster, self._store
        self._began = now if self._began is None else self._began
        if self.phase is _P.CLAIMING:
            if now >= store.ready_at():
                store.ask(Claim(roster.graph, self._wishes.wanted), now)
            return False
        self._launcher.survey_if_needed(now, tick=tick)
        if self.phase is _P.SAVING and store.request is None:
            self.move(_T.STORE_IDLE, now)
            self._halt_all(now)
        if self.phase is _P.LOADING and self.stored:
            self.move(_T.LOADED, now)
        elif self.phase is _P.LOADING and now >= store.ready_at():
            store.ask(Load(), now)
        ready = self.phase is _P.STARTING and not roster.leaving
        if ready and roster.every(lambda record: record.phase in _READY):
            self.move(_T.TASKS_READY, now)
        if self.phase is _P.VERIFYING:
            self._begin_verifying(now)
        elif self.phase is _P.OPENING and not self._unconfirmed:
            self._become_stable(now, self._began)
        return self.stable

    def take_from_store(self, request: StoreRequest, stored: Stored, now: float) -> None:
        if request is self._verify:
            self._open_all(now)
        elif isinstance(request, Claim | Load):
            if isinstance(request, Claim):
                self._resumed, self._wishes.is_claimed = stored.manifest.checkpoint > 0, True
                graph = self._roster.graph
                if not self._wishes.is_revived:
                    graph = resuming.with_saved_counts(stored.manifest, graph)
                self._roster.resize(graph, now)
                self._wishes.change(now, tasks=graph.counts)
            self.stored, self._generation = stored, stored.generation
            self.move(_T.LOADED, now)
            finished = resuming.finished_tasks(stored.manifest, self._roster.graph)
            for record in self._roster:
                record.finished = record.id in finished
                record.positions = None
                record.allowed_to_end = record.finishing = False

    def confirmed(self, record: TaskRecord, version: int, now: float) -> None:
        if version == self.version:
            self._unconfirmed.discard(record.id)
            self._staying.discard(record.id)
            if waiting := self._sinks_waiting.get(record.step.name):
                self._refresh(*waiting.popleft(), now)

    def _interrupt(self, now: float) -> None:
        self._began = now if self._began is None else self._began
        self._verify = None
        self._sinks_waiting.clear()
        self._checkpoints.abandon(now)

    def _halt_all(self, now: float) -> None:
        """Step 3."""
        for record in self._roster:
            record.incarnation = None
            if record.id not in self._staying:
                self._halt(record, now)

    def _halt(self, record: TaskRecord, now: float) -> None:
        """A spout that cannot rewind stays open, since only it has its tuples."""
        if record.life and record.life.offer(LifeTrigger.HALT_SENT, now):
            step, record.incarnation = record.step, None
            stays = step.is_spout and not step.rewinds and step.name not in self._resizing
            self._roster.send(record, Halt(stay_open=stays))

    def _begin_verifying(self, now: float) -> None:
        """Step 5. Sinks that open abort what is not theirs, which would harm a newer run.

        The incarnation is drawn before the check, so any run that comes later has a higher one.
        """
        at_risk = self.stored is not None and self._checkpoints.lasting
        if at_risk and now < self._store.ready_at():
            return
        self._incarnation = self._checkpoints.stamp(now)
        if at_risk:
            self._verify = Verify()
            self._store.ask(self._verify, now)
        else:
            self._open_all(now)

    def _open_all(self, now: float) -> None:
        """Step 6."""
        self.move(_T.VERIFIED, now)
        self.version += 1
        slots, incarnations = {}, {}
        for record in self._roster:
            assert record.life
            record.incarnation = incarnations[record.id] = record.incarnation or self.version
            slots[record.id] = record.life.slot
        self._unconfirmed = set(slots)
        whole, graph = Assignment(self.version, slots, incarnations), self._roster.graph
        # A task hears only of its peers. Otherwise the bytes sent would grow with tasks squared.
        parts = {name: whole.of(graph.peers(name) | {*s.tasks}) for name, s in graph.steps.items()}
        for record in self._roster:
            name = record.step.name
            if record.id in self._staying:
                self._refresh(record, Rewire(parts[name], self._opening(record)), now)
                continue
            opening = self._opening(record) if record.phase is LifePhase.IDLE else None
            refresh = Refresh(parts[name], opening)
            # A sink's tasks recover one after another, so that recover() need not expect a race.
            if opening and opening.together and record.step.commits:
                if name in self._sinks_waiting:
                    self._sinks_waiting[name].append((record, refresh))
                    continue
                self._sinks_waiting[name] = deque()
            self._refresh(record, refresh, now)

    def _become_stable(self, now: float, began: float) -> None:
        """Step 7."""
        self.move(_T.CONFIRMED, now)
        first = self.started_at is None
        self._checkpoints.restored(now - began, now, resumed=self._resumed, first=first)
        self.started_at = now if first else self.started_at
        self.stored, self._began, self._resizing = None, None, set()

    def _refresh(self, record: TaskRecord, refresh: Refresh | Rewire, now: float) -> None:
        self._roster.send(record, refresh)
        if record.life and refresh.opening:
            record.life.move(LifeTrigger.OPENING_SENT, now)
            record.life.cut_short = False
            for command in self.standing.values() if record.step.is_spout else ():
                self._roster.send(record, command)

    def _opening(self, record: TaskRecord) -> Opening:
        step, stored = record.step, self.stored
        saved = list(stored.parts_for(step, step.tasks.index(record.id))) if stored else []
        for index, other in enumerate(self._roster.of(step.name)):
            if other.positions:  # under tuple trees, these are newer than any checkpoint
                saved.append(SavedPart("positions", index, len(step.tasks), other.positions))
        ended = step.is_spout and record.allowed_to_end and Drain not in self.standing
        saved_step = stored.manifest.steps.get(step.name) if stored else None
        return Opening(
            self._resized,
            self._incarnation,
            stored.manifest.checkpoint if stored else 0,
            saved,
            foreign_key=saved_step.foreign_key if saved_step else None,
            ended=record.finished or ended,
            together=stored is not None,
            reopened=self.started_at is not None or self._wishes.is_revived,
            resumed=self._resumed,
            generation=self._generation,
        )
