"""The status of one task, and of the run's checkpoints."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..protocol.reports import Call, Counts, Measures
from .rates import Recent


@dataclass(frozen=True)
class TaskStatus:
    """The status of one task.

    `call` describes the callback that is running, if it is a long one. `silent_for` is the seconds
    since the task's last report, and keeps growing while a call holds the GIL. `pending` counts a
    spout's unacked tuples, or the tuples that a bolt holds. `last_death` is the cause of the last
    restart.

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

    @property
    def keys(self) -> int:
        """How many keys the task's state has."""
        return self._measures.keys

    @property
    def state_bytes(self) -> int:
        """The size of the task's state when it was last saved."""
        return self._measures.state_bytes


@dataclass(frozen=True)
class CheckpointStatus:
    """The status of a run's checkpoints.

    Attributes:
        location: where the checkpoints are kept, or None for the temporary folder.
        completed: how many checkpoints have committed.
        failed: how many checkpoints have failed.
        error: why the last checkpoint failed. The next success clears it.
        age: the seconds since the last commit.
        bytes: the size of the last committed checkpoint.
        seconds: how long that checkpoint took, from its start to its commit.
        pause: the longest that it held up any task, in seconds.
        resumed: whether the run began from a saved checkpoint.
        restore_seconds: the time from the last fault, or from the start, until tuples could flow.
        barrier_seconds: how long each of the last few barriers took to cross the topology.
        written: the bytes of the last checkpoint that the one before did not have.
        queued: how many tuples its barrier overtook, which it therefore holds.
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
    written: int = 0
    queued: int = 0
