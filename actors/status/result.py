"""What users see of a run: its `Status` while it runs, and its `Result` at the end."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from rainband.topology import Stream, Table, Tuple
from rainband.topology.core import nans
from rainband.topology.core.graph import Graph

from ..protocol.reports import Counts, ErrorNote, add_up
from . import frames
from .bottleneck import Bottleneck, diagnose
from .scaling import ScalingStatus
from .steps import Edge, StepStatus, edges, step_status
from .tasks import CheckpointStatus, TaskStatus

State = Literal[
    "starting", "running", "paused", "recovering", "draining", "stopping",
    "finished", "drained", "killed", "failed",
]  # fmt: skip


@dataclass(frozen=True)
class Status:
    """A snapshot of a run, from `Handle.status` or `Simulation.status`.

    Attributes:
        name: the topology's name.
        state: the phase of the run, such as "running" or "finished".
        mechanism: how the run recovers from a fault: "checkpoints", "tuple trees" or "none".
        seconds: the time since tuples could first flow.
        tasks: the status of each task, by id.
        checkpoints: the status of the run's checkpoints.
        at: when the snapshot was taken, in epoch seconds.
        failure: the error's text, if the run has failed.
        scaling: the rescales that the run has made by itself, and what it is waiting for.
        coordinator_restarts: how often the coordinator has died and been started again. Every
            other count starts from zero then.
    """

    name: str
    state: State
    mechanism: str
    seconds: float
    tasks: Mapping[int, TaskStatus]
    checkpoints: CheckpointStatus = field(default_factory=CheckpointStatus)
    _graph: Graph | None = field(default=None, repr=False)
    at: float = 0.0
    failure: str | None = None
    scaling: ScalingStatus = field(default_factory=ScalingStatus)
    coordinator_restarts: int = 0

    @cached_property
    def steps(self) -> dict[str, StepStatus]:
        """The status of each step by name, with every step after those that it reads from.

        A fused step has no entry. It is listed in `fused` of the step whose tasks run it.
        """
        steps = self._graph.steps.values() if self._graph else ()
        barriers = self.checkpoints.barrier_seconds if self.mechanism == "checkpoints" else None
        return {
            step.name: step_status(self.tasks, step, barriers)
            for step in steps
            if not step.in_driver
        }

    @cached_property
    def edges(self) -> list[Edge]:
        """The traffic from each stream to each step that subscribes to it."""
        return edges(self.tasks, self._graph) if self._graph else []

    @cached_property
    def bottleneck(self) -> Bottleneck | None:
        """What holds the topology back, or None if it keeps up."""
        flowing = self.state in ("running", "draining", "paused")
        return diagnose(self.tasks, self._graph) if self._graph and flowing else None

    @property
    def errors(self) -> list[ErrorNote]:
        """The last few errors of each task, the newest first."""
        notes = (note for task in self.tasks.values() for note in task._measures.errors)
        return sorted(notes, key=lambda note: -note.at)

    @property
    def is_over(self) -> bool:
        """Whether the run has ended, in any way."""
        return self.state in ("finished", "drained", "killed", "failed")

    @property
    def counts(self) -> dict[str, Counts]:
        """The counts of each step by name, summed over its tasks and their restarts."""
        return add_up(
            *({**task.fused, task.component: task.counts} for task in self.tasks.values())
        )

    @property
    def problems(self) -> dict[str, str]:
        """By component: what hinders one of its tasks, or is wrong with its watermark."""
        return {name: step.problem for name, step in self.steps.items() if step.problem}

    @property
    def restarts(self) -> dict[str, int]:
        """How often each step's tasks were replaced or given new links, by step name."""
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
    """The result of a run that did not fail.

    Attributes:
        state: "finished" at the end of input, "drained" after a drain, or "killed" if the run was
            cut short with tuples still in flight.
        seconds: the time from when tuples could first flow until the end.
        counts: the counts of each step, by name.
        restarts: how often each step's tasks were replaced or given new links, by step name.
        checkpoints: the final status of the run's checkpoints.
        scaling: the rescales that the run made by itself.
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
        self.scaling: ScalingStatus = outcome.status.scaling

    def __getitem__(self, stream: Stream) -> list[Tuple]:
        """Returns the tuples of a collected stream.

        Args:
            stream: a stream that was passed in `collect=`.
        """
        if stream not in self._rows:
            raise KeyError(
                f"{stream!r} was not collected. Pass the stream itself in collect=[...]."
            )
        return self._rows[stream]

    def table(self, table: Stream) -> list[Tuple]:
        """Returns the final rows of a collected table, in the order that they first came.

        Args:
            table: a `Table` that was passed in `collect=`.
        """
        if not isinstance(table, Table):
            raise TypeError(
                f"{table!r} is no table. For its tuples use result[stream], or collect "
                "stream.to_table(key)."
            )
        rows: dict[object, Tuple] = {}
        for change in self[table]:
            key = nans.findable(tuple([change[field] for field in table.key]))
            if change._deleted:
                rows.pop(key, None)
            else:
                rows[key] = change
        return list(rows.values())

    def to_pandas(self, stream: Stream) -> Any:
        """Returns a collected stream as a pandas DataFrame. A table comes out as its final rows.

        Args:
            stream: a stream that was passed in `collect=`.
        """
        rows = self._final_rows(stream)
        return frames.to_pandas(stream.fields, rows)

    def to_arrow(self, stream: Stream) -> Any:
        """Returns a collected stream as an Arrow table. A table comes out as its final rows.

        Args:
            stream: a stream that was passed in `collect=`.
        """
        rows = self._final_rows(stream)
        return frames.to_arrow(stream.fields, rows)

    def _final_rows(self, stream: Stream) -> list[Tuple]:
        return self.table(stream) if isinstance(stream, Table) else self[stream]

    def __repr__(self) -> str:
        rows = {f"{s.component}.{s.name}": len(rows) for s, rows in self._rows.items()}
        return f"<Result {self.state} in {self.seconds:.2f} s, collected {rows}>"
