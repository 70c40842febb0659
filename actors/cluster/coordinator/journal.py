"""Keeps the tasks' recent output and a history of rates, for `rainband logs` and the page."""

import re
import time
from collections import deque
from dataclasses import dataclass

from rainband.actors.status.result import Outcome, Status
from rainband.actors.status.steps import Latency

MAX_LINES = 10_000
MAX_LINE = 2000  # characters
LAST_LINES = 500  # how many outlive the coordinator
POINT_INTERVAL = 2.0
MAX_POINTS = 300
_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3}"


@dataclass(frozen=True)
class Line:
    number: int
    at: float
    component: str
    task: int
    text: str


@dataclass(frozen=True)
class StepPoint:
    rate_in: float
    rate_out: float
    execute: Latency | None
    complete: Latency | None


@dataclass(frozen=True)
class Point:
    at: float
    steps: dict[str, StepPoint]


@dataclass(frozen=True)
class Ending:
    """What can still be read of a run when its coordinator is gone."""

    outcome: Outcome
    lines: list[Line]
    points: list[Point]


class Journal:
    def __init__(self, first: int = 0) -> None:
        self._lines: deque[Line] = deque(maxlen=MAX_LINES)
        self._points: deque[Point] = deque(maxlen=MAX_POINTS)
        self._count = first

    def write(self, component: str, task: int, text: str) -> None:
        # A `Line` has its own time and task, so strip those that logging has added.
        logged = re.compile(rf"^{_TIME} ([A-Z]+) (?:rainband\.{re.escape(component)}\.\d+: )?")
        for line in text.splitlines()[-MAX_LINES:]:
            line = logged.sub(r"\1 ", line)
            self._count += 1
            clipped = line if len(line) <= MAX_LINE else line[:MAX_LINE] + "…"
            self._lines.append(Line(self._count, time.time(), component, task, clipped))

    def lines(self, after: int) -> list[Line]:
        return [line for line in self._lines if line.number > after]

    def is_point_due(self) -> bool:
        return not self._points or abs(time.time() - self._points[-1].at) >= POINT_INTERVAL

    def add_point(self, status: Status) -> None:
        steps = {
            name: StepPoint(step.rate_in, step.rate_out, step.execute, step.complete)
            for name, step in status.steps.items()
        }
        self._points.append(Point(time.time(), steps))

    def points(self, after: float) -> list[Point]:
        return [point for point in self._points if point.at > after]

    def ending(self, outcome: Outcome) -> Ending:
        return Ending(outcome, self.lines(self._count - LAST_LINES), list(self._points))
