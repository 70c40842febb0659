"""What users see of a run, while it goes and when it is over."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from rainband.topology import Stream, Tuple
from rainband.topology.core.graph import Graph

from ..protocol.reports import Counts, ErrorNote, add_up
from .bottleneck import Bottleneck, diagnose
from .steps import Edge, StepStatus, edges, step_status
from .tasks import CheckpointStatus, TaskStatus

State = Literal[
    "starting", "running", "paused", "recovering", "draining", "stopping",
    "finished", "drained", "killed", "failed",
]  # fmt: skip


@dataclass(frozen=True)
class Status:
    """`seconds` counts from when tuples could first flow, and `at` is when it was taken."""

    name: str
    state: State
    mechanism: str
    seconds: float
    tasks: Mapping[int, TaskStatus]
    checkpoints: CheckpointStatus = field(default_factory=CheckpointStatus)
    _graph: Graph | None = field(default=None, repr=False)
    at: float = 0.0
    failure: str | None = None

    @cached_property
    def steps(self) -> dict[str, StepStatus]:
        """By name, each after those that it reads from. Fused steps stand under their host's."""
        steps = self._graph.steps.values() if self._graph else ()
        barriers = self.checkpoints.barrier_seconds if self.mechanism == "checkpoints" else None
        return {
            step.name: step_status(self.tasks, step, barriers)
            for step in steps
            if not step.in_driver
        }

    @cached_property
    def edges(self) -> list[Edge]:
        return edges(self.tasks, self._graph) if self._graph else []

    @cached_property
    def bottleneck(self) -> Bottleneck | None:
        """What holds the topology back, or None if it keeps up."""
        flowing = self.state in ("running", "draining", "paused")
        return diagnose(self.tasks, self._graph) if self._graph and flowing else None

    @property
    def errors(self) -> list[ErrorNote]:
        """The last few of each task, the newest first."""
        notes = (note for task in self.tasks.values() for note in task._measures.errors)
        return sorted(notes, key=lambda note: -note.at)

    @property
    def is_over(self) -> bool:
        return self.state in ("finished", "drained", "killed", "failed")

    @property
    def counts(self) -> dict[str, Counts]:
        """By component, over all its tasks and their restarts."""
        return add_up(
            *({**task.fused, task.component: task.counts} for task in self.tasks.values())
        )

    @property
    def problems(self) -> dict[str, str]:
        """By component: what hinders one of its tasks."""
        tasks = self.tasks.values()
        return {task.component: text for task in tasks if (text := task.problem or task.overdue)}

    @property
    def restarts(self) -> dict[str, int]:
        """By component: how often a task was replaced, or given fresh links."""
        total: dict[str, int] = {}
        for task in self.tasks.values():
            for name in (*task.fused, task.component):
                total[name] = total.get(name, 0) + task.restarts
        return total


@dataclass(frozen=True)
class Outcome:
    status: Status
    error: Exception | None

    @classmethod
    def of(cls, last: Status, state: State, error: Exception | None) -> "Outcome":
        return cls(replace(last, state=state, failure=None if error is None else str(error)), error)


class Result:
    """A run that did not fail. `result[stream]` is the list of a collected stream's tuples.

    `state` is "finished" at the end of input, "drained" after a drain, and "killed" if the run
    was cut short with tuples still in flight.
    """

    def __init__(self, outcome: Outcome, rows: Mapping[Stream, list[Tuple]]) -> None:
        if outcome.error is not None:
            raise outcome.error
        self._rows = rows
        self.state: State = outcome.status.state
        self.seconds: float = outcome.status.seconds
        self.counts: dict[str, Counts] = outcome.status.counts
        self.restarts: dict[str, int] = outcome.status.restarts
        self.checkpoints: CheckpointStatus = outcome.status.checkpoints

    def __getitem__(self, stream: Stream) -> list[Tuple]:
        if stream not in self._rows:
            raise KeyError(
                f"{stream!r} was not collected. Pass the stream itself in collect=[...]."
            )
        return self._rows[stream]

    def __repr__(self) -> str:
        rows = {f"{s.component}.{s.name}": len(rows) for s, rows in self._rows.items()}
        return f"<Result {self.state} in {self.seconds:.2f} s, collected {rows}>"
