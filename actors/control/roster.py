"""What the coordinator knows of each task, over all the task's lives."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rainband.topology.core.graph import Graph, Step

from ..protocol.messages import Command, Stop
from ..protocol.reports import Counts, ErrorNote, Measures, Report
from ..status.rates import Recent
from ..status.tasks import TaskStatus
from ..wire.assignment import Slot
from .events import Instruction, Kill, Send
from .lives import Life, LifePhase, LifeTrigger


@dataclass(eq=False)
class TaskRecord:
    id: int
    step: Step
    life: Life | None = None
    incarnation: int | None = None  # None until the next assignment gives the task fresh links
    positions: bytes | None = None  # a spout's latest safe positions, under tuple trees
    progress_version: int = 0  # the last assignment under which a spout completed some work
    emitted_version: int = -1  # the last assignment under which a spout had tuples in flight
    finished: bool = False  # in the checkpoint that it started from
    allowed_to_end: bool = False
    finishing: bool = False  # it was told to call a finish() that the user wrote
    earlier: Report = field(default_factory=Report)  # the counts of its earlier lives
    restarts: int = 0
    last_death: str | None = None
    strikes: int = 0  # faults since the run last made progress
    struck_at: int = 0  # the assignment's version at the last of those faults

    @property
    def phase(self) -> LifePhase | None:
        return self.life.phase if self.life else None

    def note_fault(self, cause: str, at: float) -> None:
        self.restarts += 1
        self.last_death = cause
        note = ErrorNote(at, self.step.name, self.id, "restart", "Restart", cause)
        self.earlier = Report(measures=Measures(errors=(note,))).after(self.earlier)

    def status(self, now: float, overdue: str | None) -> TaskStatus:
        """`overdue` describes a recovery or a checkpoint that has waited too long for the task."""
        life = self.life
        report = (life.report if life else Report()).after(self.earlier)
        return TaskStatus(
            id=self.id,
            component=self.step.name,
            counts=report.counts,
            fused={name: report.fused.get(name, Counts()) for name in self.step.guests},
            pid=report.measures.pid,
            restarts=self.restarts,
            last_death=self.last_death,
            pending=report.pending,
            queued_bytes=report.queued_bytes,
            call=report.call,
            silent_for=now - life.heard_at if life else 0.0,
            problem=report.problem,
            overdue=(life.overdue(now) or overdue) if life else None,
            _measures=report.measures,
            _recent=life.recent.until(life.report) if life else Recent(),
        )


class Roster:
    """The tasks of the current graph. `out` collects the instructions that are about to be sent."""

    def __init__(self, graph: Graph, first_life: int) -> None:
        self.graph = graph
        self.tasks = {task: TaskRecord(task, step) for task, step in graph.tasks.items()}
        self.leaving: list[TaskRecord] = []  # removed by a rebalance, and still closing
        self.joining: dict[int, TaskRecord] = {}  # started ahead of a rescale, by task id
        self.lives: dict[int, TaskRecord] = {}  # the tasks that have a process, by its number
        self.out: list[Instruction] = []
        self._life_numbers = itertools.count(first_life)
        self._ring = deque(self)

    def __iter__(self) -> Iterator[TaskRecord]:
        return iter(self.tasks.values())

    def every(self, holds: Callable[[TaskRecord], object]) -> bool:
        """Like `all`, but starts at the task that last failed, so repeated calls are cheap."""
        for _ in range(len(self._ring)):
            if not holds(self._ring[0]):
                return False
            self._ring.rotate(-1)
        return True

    def of(self, step: str) -> list[TaskRecord]:
        """The tasks that run a step, which may be fused with another."""
        host = self.graph.host(step)
        return [self.tasks[task] for task in host.tasks] if host else []

    def spouts(self) -> list[TaskRecord]:
        return [record for record in self if record.step.is_spout]

    def send(self, record: TaskRecord, command: Command) -> None:
        if record.life:
            self.out.append(Send(record.life.number, command))

    def tell_spouts(self, command: Command) -> None:
        for record in self.spouts():
            self.send(record, command)

    def begin_life(self, record: TaskRecord, slot: Slot, now: float) -> Life:
        life = record.life = Life(next(self._life_numbers), slot, now)
        self.lives[life.number] = record
        return life

    def stop(self, record: TaskRecord, now: float) -> None:
        """Tells a task to close its component for good."""
        if record.life:
            record.life.move(LifeTrigger.STOP_SENT, now)
            self.send(record, Stop())

    def end_life(self, record: TaskRecord) -> None:
        """Kills the task's process, if it has one. A task that was leaving is then forgotten."""
        if life := record.life:
            self.out.append(Kill(life.number))
            del self.lives[life.number]
            record.earlier, record.life = life.report.after(record.earlier), None
        if self.joining.get(record.id) is record:
            del self.joining[record.id]
        if record in self.leaving:
            self.leaving.remove(record)
            first = self.of(record.step.name)[0]  # so that the step keeps the task's counts
            first.earlier = record.earlier.after(first.earlier)
            first.restarts += record.restarts

    def is_current(self, record: TaskRecord) -> bool:
        """Whether a task is in the graph, and is neither joining nor leaving it."""
        return self.tasks.get(record.id) is record

    def dismiss_joining(self, now: float) -> None:
        """Ends the processes of a rescale that is off. Those that have opened get to close."""
        for record in list(self.joining.values()):
            if record.phase is LifePhase.RUNNING:
                self.leaving.append(self.joining.pop(record.id))
                self.stop(record, now)
            else:
                self.end_life(record)

    def resize(self, graph: Graph, now: float) -> None:
        """Changes to another graph, in which the joining processes take their places."""
        removed = [record for record in self if record.id not in graph.tasks]
        joining, self.joining = self.joining, {}
        for task in joining.keys() & self.tasks.keys():  # it moves, and keeps its record
            record, other = self.tasks[task], joining[task]
            record.life, other.life = other.life, record.life
            self.lives.update({one.life.number: one for one in (record, other) if one.life})
            removed.append(other)
        self.leaving += removed
        self.graph, known = graph, joining | self.tasks
        self.tasks = {t: known.get(t) or TaskRecord(t, s) for t, s in graph.tasks.items()}
        self._ring = deque(self)
        for record in self:
            record.step = graph.tasks[record.id]
        for record in removed:
            self.stop(record, now)
            if record.phase is not LifePhase.STOPPING:
                self.end_life(record)
