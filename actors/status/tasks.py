"""The status of one task, and of the run's checkpoints."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..protocol.reports import Call, Counts, Measures
from .rates import Recent


@dataclass(frozen=True)
class TaskStatus:
    """`call` is set while one callback lasts. `silent_for` grows if it holds the interpreter.

    `problem` is what the component gave to `set_problem`, such as a server that is down.
    `overdue` says what has waited over two minutes for this task, such as a checkpoint.
    """

    id: int
    component: str
    counts: Counts
    fused: Mapping[str, Counts]  # of the steps that run in the same task
    pid: int | None  # on its node
    restarts: int
    last_death: str | None
    pending: int
    queued_bytes: int
    call: Call | None
    silent_for: float
    problem: str | None
    overdue: str | None
    _measures: Measures = field(repr=False)
    _recent: Recent = field(repr=False)


@dataclass(frozen=True)
class CheckpointStatus:
    """The sizes and times are those of the last checkpoint that committed.

    `seconds` runs from its start to its commit, and `pause` is the longest that it held up a task.
    `error` is why the last one failed, until one succeeds. `restore_seconds` runs from the last
    fault, or the start, until tuples could flow. `barrier_seconds` is how long the last few
    barriers took to cross the topology.
    """

    location: str | None = None
    completed: int = 0
    failed: int = 0
    error: str | None = None
    age: float | None = None
    bytes: int = 0
    seconds: float = 0.0
    pause: float = 0.0
    resumed: bool = False
    restore_seconds: float = 0.0
    barrier_seconds: tuple[float, ...] = ()
