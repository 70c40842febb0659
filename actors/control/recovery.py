"""Starting, recovering and rebalancing, which are one sequence:

    Halt, Halted       in a rollback or a rebalance, every task closes its component
    Claim or Load      and the store gives the checkpoint to open from
    Survey, Nodes      the scheduler places each task that has no process
    Launch, Bound      every task has a port
    Refresh, Confirmed every task is open, with the new assignment and fresh links where needed
    Go                 spouts replay what is pending, and carry on

A death or a broken link at any point starts it again.
"""

import math
import random
from collections import deque
from collections.abc import Sequence

from rainband.topology.core.errors import TopologyError, TopologyFailed
from rainband.topology.core.graph import Graph, Program

from ..protocol.messages import Command, Drain, Halt, Opening, Refresh, Stop, TaskSpec
from ..store import resuming
from ..store.store import Claim, Load, SavedPart, Stored, Verify
from ..wire.assignment import Assignment, Slot
from ..wire.frames import RunKey
from . import openings
from .checkpoints import Checkpoints
from .events import Launch, Survey
from .roster import Life, Roster, TaskRecord
from .scheduler import Node, schedule

FIRST_PLACEMENT = 2.0  # Ray's count of free resources lags behind a run that has just ended
REPLACEMENT = 120.0  # for a lost node to come back
LAUNCH = 120.0  # with no task of the run getting its port


class Recovery:
    def __init__(
        self, program: Program, roster: Roster, checkpoints: Checkpoints, key: RunKey, seed: int
    ) -> None:
        self._program = program
        self._roster = roster
        self._checkpoints = checkpoints
        self._key = key
        self._random = random.Random(seed)
        self._last_life = 0
        self._unconfirmed: set[int] = set()
        self._in_turn: dict[str, deque[tuple[TaskRecord, Refresh]]] = {}
        self._unplaced_since: float | None = None
        self._claimed = self._under_way = self._resumed = False
        self._reopening = True  # every task needs an opening
        self._halts_sent = self._placed = self._published = False  # since the last disturbance
        self._resized: set[str] = set()
        self._rebalanced: dict[str, tuple[int, ...]] = {}  # all the steps that ever were
        self.lives: dict[int, TaskRecord] = {}
        self.stored: Stored | None = None  # what the tasks open from, until `Go`
        self._incarnation = 0
        self.verified = False
        self.version = 0
        self.stable = False
        self.since: float | None = None  # when it was last stable
        self.surveying = False
        self.launch_deadline = math.inf
        self.standing: dict[type, Command] = {}  # what a spout must hear each time it opens

    def disturb(self, record: TaskRecord, now: float) -> None:
        """The task has died, or needs fresh links."""
        record.incarnation = None
        self._unsettle(now, reopen=self._roster.graph.checkpointed)

    def resize(self, graph: Graph, now: float) -> None:
        old = self._roster.graph.steps
        self._resized = {name for name in old if old[name].tasks != graph.steps[name].tasks}
        self._rebalanced = self._rebalanced | {n: graph.steps[n].tasks for n in self._resized}
        self._roster.resize(graph)
        for record in self._roster.leaving:
            self._roster.send(record, Stop())
        for record in [record for record in self._roster.leaving if not record.life]:
            self._roster.dismiss(record)
        self._unsettle(now, reopen=True)

    def advance(self, now: float, *, tick: bool) -> bool:
        """Takes the next steps. Returns whether every task has confirmed."""
        roster = self._roster
        if self._reopening:
            self._take_stock(now)
        if not self._claimed or roster.leaving:
            return False
        self._placed = self._placed or roster.every(lambda record: record.life)
        if not self._placed:
            # After a refusal, only a tick asks again.
            if not self.surveying and (self._unplaced_since is None or tick):
                self.surveying = True
                roster.out.append(Survey())
        elif self._published:
            return not self._unconfirmed
        elif (self.stored or not self._reopening) and roster.every(self._is_ready):
            self._publish_if_ours(now)
        return False

    def loaded(self, stored: Stored) -> None:
        self._resumed |= not self._claimed and stored.manifest.checkpoint > 0
        self._claimed, self.stored = True, stored
        finished = resuming.finished_tasks(stored.manifest, self._roster.graph)
        for record in self._roster:
            record.finished = record.id in finished
            record.positions = None
            record.allowed_to_end = record.finishing = False

    def place(self, nodes: Sequence[Node], now: float) -> Exception | None:
        """Returns the error, if the run must fail for want of room."""
        live = {record.id: record.life.slot for record in self._roster if record.life}
        try:
            slots = schedule(self._roster.graph, nodes, live)
        except TopologyError as error:
            if self._unplaced_since is None:
                self._unplaced_since = now
            waited = now - self._unplaced_since
            if self._last_life == 0 and waited >= FIRST_PLACEMENT:
                return error
            reason = f"A lost task found no new place in {REPLACEMENT:g} s. {error}"
            return TopologyFailed(reason) if waited >= REPLACEMENT else None
        self._unplaced_since = None
        for task in sorted(slots.keys() - live.keys()):
            self._launch(self._roster.tasks[task], slots[task], now)
        return None

    def confirmed(self, record: TaskRecord, version: int) -> None:
        if version == self.version:
            self._unconfirmed.discard(record.id)
            if waiting := self._in_turn.get(record.step.name):
                self._refresh(*waiting.popleft())

    def go(self) -> None:
        self.stable, self.stored, self.since = True, None, None
        self._resized, self._under_way = set(), True

    def _unsettle(self, now: float, *, reopen: bool) -> None:
        self.stable = self.verified = False
        self._halts_sent = self._placed = self._published = False
        self.since = now if self.since is None else self.since
        self._in_turn.clear()
        self._checkpoints.abandon()
        if reopen:
            self._reopening = True
            for record in self._roster:
                record.incarnation = None

    def _is_ready(self, record: TaskRecord) -> bool:
        life = record.life
        return life is not None and life.bound and not (self._reopening and life.opened)

    def _take_stock(self, now: float) -> None:
        if self._checkpoints.busy:
            return  # a checkpoint that is being saved counts, and tasks should hear of it first
        for record in () if self._halts_sent else self._roster:
            life, step = record.life, record.step
            if life and life.opened and not life.halting:
                life.halting = True
                stays = step.is_spout and not step.rewinds and step.name not in self._resized
                self._roster.send(record, Halt(stay_open=stays))
        self._halts_sent = True
        if self.stored is None and now >= self._checkpoints.retry_at:
            self._checkpoints.ask(Load() if self._claimed else Claim(self._roster.graph))

    def _launch(self, record: TaskRecord, slot: Slot, now: float) -> None:
        self._last_life += 1
        self.lives[self._last_life] = record
        self.launch_deadline = now + LAUNCH
        record.life = Life(self._last_life, slot, now, now)
        step, program = record.step, self._program
        saves = step.stateful or step.commits or step.is_spout
        spec = TaskSpec(
            self._roster.graph,
            record.id,
            self._key,
            self._random.getrandbits(64),
            slot.port,
            program.code.get(step.name),
            program.classes if saves else {},
        )
        self._roster.out.append(Launch(self._last_life, slot, spec))

    def _publish_if_ours(self, now: float) -> None:
        """Sinks are about to abort what is not theirs, and a newer run may have come meanwhile.

        The incarnation is from before the check, so any run that comes later has a higher one.
        """
        checkpoints = self._checkpoints
        at_risk = self.stored is not None and checkpoints.lasting
        if at_risk and (checkpoints.busy or now < checkpoints.retry_at):
            return
        if not self.verified:
            self._incarnation = checkpoints.stamp(now)
        if at_risk and not self.verified:
            checkpoints.ask(Verify())
        else:
            self._publish()

    def _publish(self) -> None:
        self.version += 1
        self.verified = False
        self._reopening, self._published = False, True
        slots, incarnations = {}, {}
        for record in self._roster:
            assert record.life
            record.incarnation = incarnations[record.id] = record.incarnation or self.version
            slots[record.id] = record.life.slot
        self._unconfirmed = set(slots)
        whole, graph = Assignment(self.version, slots, incarnations), self._roster.graph
        # A task hears only of its peers, or what is sent would grow with the square of the tasks.
        parts = {name: whole.of(graph.peers(name) | {*s.tasks}) for name, s in graph.steps.items()}
        for record in self._roster:
            assert record.life
            assignment = parts[record.step.name]
            opening = None if record.life.opened else self._opening(record)
            # A sink's tasks recover one after another, so that they need not guard against that.
            if opening and opening.together and record.step.commits:
                if record.step.name in self._in_turn:
                    self._in_turn[record.step.name].append((record, Refresh(assignment, opening)))
                    continue
                self._in_turn[record.step.name] = deque()
            self._refresh(record, Refresh(assignment, opening))

    def _refresh(self, record: TaskRecord, refresh: Refresh) -> None:
        assert record.life
        record.life.opened = True
        self._roster.send(record, refresh)
        if record.step.is_spout and refresh.opening:
            for command in self.standing.values():
                self._roster.send(record, command)

    def _opening(self, record: TaskRecord) -> Opening:
        step, stored = record.step, self.stored
        saved = (
            list(openings.parts_for(stored, step, step.tasks.index(record.id))) if stored else []
        )
        for index, other in enumerate(self._roster.of(step.name)):
            if other.positions:  # under tuple trees
                saved.append(SavedPart("positions", index, len(step.tasks), other.positions))
        ended = step.is_spout and record.allowed_to_end and Drain not in self.standing
        was = stored.manifest.steps.get(step.name) if stored else None
        return Opening(
            self._rebalanced,
            self._incarnation,
            stored.manifest.checkpoint if stored else 0,
            saved,
            foreign_key=was.foreign_key if was else None,
            ended=record.finished or ended,
            together=stored is not None,
            reopened=self._under_way,
            resumed=self._resumed,
        )
