"""What the coordinator knows of each task, and of the process that runs it now."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rainband.topology.core.graph import Graph, Step

from ..protocol.messages import Command
from ..protocol.reports import Counts, ErrorNote, Measures, Report
from ..status.rates import Recent, RecentReports
from ..status.tasks import TaskStatus
from ..wire.assignment import Slot
from .events import Instruction, Send


@dataclass(eq=False)
class Life:
    number: int
    slot: Slot
    heard: float
    steady_since: float  # it has answered without a pause since then
    bound: bool = False
    report: Report = field(default_factory=Report)
    window: RecentReports = field(default_factory=RecentReports)
    confirmations: list[tuple[int, float]] = field(default_factory=list)  # version, and when
    opened: bool = False  # it has been sent an opening, and has not halted since
    halting: bool = False
    working: bool = False  # it has confirmed since, so it is not in open()
    asks_to_end: bool = False
    cut_short: bool = False
    ended: bool = False
    settled: bool = False
    closed: bool = False

    @property
    def version(self) -> int:
        return self.confirmations[-1][0] if self.confirmations else 0

    def halt(self) -> None:
        self.opened = self.halting = self.working = False
        self.asks_to_end = self.cut_short = self.ended = self.settled = False

    def hear(self, report: Report, now: float, link_timeout: float) -> None:
        if now - self.heard > link_timeout / 2:
            self.steady_since = now
        self.heard = now
        self.report = report
        self.window.add(report)
        while len(self.confirmations) > 1 and self.confirmations[1][1] < now - link_timeout:
            del self.confirmations[0]

    def could_talk(self, version: int, now: float, link_timeout: float) -> bool:
        """Whether it has been answering, and has known the links of `version`, for the timeout.

        A process that answers has its transfer thread running too, however busy its task is.
        """
        since = now - link_timeout
        knew = any(known >= version and when <= since for known, when in self.confirmations)
        return knew and self.steady_since <= since and now - self.heard <= link_timeout / 2


@dataclass(eq=False)
class TaskRecord:
    id: int
    step: Step
    life: Life | None = None
    incarnation: int | None = None  # None until the next assignment gives it fresh links
    positions: bytes | None = None
    settled: int = 0
    finished: bool = False  # in the checkpoint that it started from
    allowed_to_end: bool = False
    finishing: bool = False  # it was told to call a finish() of the user's
    earlier: Report = field(default_factory=Report)  # for the counts of its earlier lives
    restarts: int = 0
    last_death: str | None = None
    strikes: int = 0  # deaths since the run last made progress
    struck_at: int = 0  # the version in force at the last of them

    def retire_life(self) -> None:
        if self.life:
            self.earlier = self.life.report.after(self.earlier)
        self.life = None

    def note_fault(self, cause: str, at: float) -> None:
        self.restarts += 1
        self.last_death = cause
        note = ErrorNote(at, self.step.name, self.id, "restart", "Restart", cause)
        self.earlier = Report(measures=Measures(errors=(note,))).after(self.earlier)

    def status(self, now: float) -> TaskStatus:
        report = (self.life.report if self.life else Report()).after(self.earlier)
        return TaskStatus(
            id=self.id,
            component=self.step.name,
            counts=report.counts,
            fused={name: report.fused.get(name, Counts()) for name in self.step.fused},
            pid=report.measures.pid,
            restarts=self.restarts,
            last_death=self.last_death,
            pending=report.pending,
            queued_bytes=report.queued_bytes,
            call=report.call,
            silent_for=now - self.life.heard if self.life else 0.0,
            problem=report.problem,
            _measures=report.measures,
            _recent=self.life.window.until(self.life.report) if self.life else Recent(),
        )


class Roster:
    """The tasks of the graph in force, and the instructions that are about to go out."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.tasks = {task: TaskRecord(task, step) for task, step in graph.tasks.items()}
        self.leaving: list[TaskRecord] = []  # not in the graph any more, but yet to close
        self.out: list[Instruction] = []
        self._ring = deque(self)

    def __iter__(self) -> Iterator[TaskRecord]:
        return iter(self.tasks.values())

    def every(self, holds: Callable[[TaskRecord], object]) -> bool:
        """It goes on from the task that last failed, so it may be asked after each task's news."""
        for _ in range(len(self._ring)):
            if not holds(self._ring[0]):
                return False
            self._ring.rotate(-1)
        return True

    def of(self, step: str) -> list[TaskRecord]:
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

    def resize(self, graph: Graph) -> None:
        self.leaving += [record for record in self if record.id not in graph.tasks]
        self.graph = graph
        self.tasks = {t: self.tasks.get(t) or TaskRecord(t, s) for t, s in graph.tasks.items()}
        self._ring = deque(self)
        for record in self:
            record.step = graph.tasks[record.id]

    def dismiss(self, record: TaskRecord) -> None:
        """Forgets a task that has left. Its component keeps its counts."""
        self.leaving.remove(record)
        replacement = self.of(record.step.name)[0]
        replacement.earlier = record.earlier.after(replacement.earlier)
        replacement.restarts += record.restarts
