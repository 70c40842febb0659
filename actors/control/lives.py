"""What the coordinator knows of each task, and of the process that runs it now."""

from dataclasses import dataclass, field

from rainband.topology.core.graph import Step

from ..task.protocol import Counts, Report
from ..wire.assignment import Slot
from .status import TaskStatus


@dataclass
class Life:
    number: int
    slot: Slot
    heard: float
    steady_since: float  # it has answered without a pause since then
    bound: bool = False
    report: Report = field(default_factory=Report)
    confirmations: list[tuple[int, float]] = field(default_factory=list)  # version, and when
    asks_to_end: bool = False
    cut_short: bool = False
    ended: bool = False
    closed: bool = False

    @property
    def version(self) -> int:
        return self.confirmations[-1][0] if self.confirmations else 0

    def hear(self, report: Report, now: float, link_timeout: float) -> None:
        if now - self.heard > link_timeout / 2:
            self.steady_since = now
        self.heard = now
        self.report = report
        while len(self.confirmations) > 1 and self.confirmations[1][1] < now - link_timeout:
            del self.confirmations[0]

    def could_talk(self, version: int, now: float, link_timeout: float) -> bool:
        """Whether it has been answering, and has known the links of `version`, for the timeout.

        A process that answers has its transfer thread running too, however busy its task is.
        """
        since = now - link_timeout
        knew = any(known >= version and when <= since for known, when in self.confirmations)
        return knew and self.steady_since <= since and now - self.heard <= link_timeout / 2


@dataclass
class TaskRecord:
    id: int
    step: Step
    life: Life | None = None
    incarnation: int | None = None  # None until the next assignment gives it fresh links
    positions: bytes | None = None
    settled: int = 0
    allowed_to_end: bool = False
    finishing: bool = False  # it was told to call a finish() of the user's
    earlier_counts: Counts = field(default_factory=Counts)
    restarts: int = 0
    last_death: str | None = None
    strikes: int = 0  # deaths since the run last made progress
    struck_at: int = 0  # the version in force at the last of them

    def retire_life(self) -> None:
        if self.life:
            self.earlier_counts += self.life.report.counts
        self.life = None

    def status(self, now: float) -> TaskStatus:
        report = self.life.report if self.life else Report()
        return TaskStatus(
            component=self.step.name,
            counts=self.earlier_counts + report.counts,
            restarts=self.restarts,
            last_death=self.last_death,
            pending=report.pending,
            queued_bytes=report.queued_bytes,
            call=report.call,
            silent_for=now - self.life.heard if self.life else 0.0,
        )
