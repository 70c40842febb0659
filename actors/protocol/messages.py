"""What a task and the coordinator say to each other. No tuple ever travels this way."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rainband.topology.core.errors import TopologyFailed
from rainband.topology.core.graph import Graph, Step, StepCode

from ..store.manifest import PartKind
from ..store.requests import SavedPart, Snapshot
from ..wire.assignment import Assignment
from ..wire.frames import RunKey

MAX_CALL_BYTES = 4 << 20  # for a DRPC call's arguments, and for each task's results
REPORTS_A_SECOND = 200  # from all of a topology's tasks, as far as their heartbeats allow


@dataclass(frozen=True)
class TaskSpec:
    """All that a task needs to start."""

    graph: Graph
    task: int
    key: RunKey
    seed: int
    port: int
    code: StepCode | None = field(repr=False)  # None for a step in the driver
    classes: Mapping[tuple[str, str], bytes] = field(repr=False)

    @property
    def step(self) -> Step:
        return self.graph.tasks[self.task]

    @property
    def ports(self) -> list[int]:
        """The ports to try, the scheduler's choice first."""
        ports = self.graph.settings.ports
        start = ports.index(self.port)
        return [*ports[start:], *ports[:start]]


def heartbeat_interval(graph: Graph) -> float:
    return min(2.0, graph.settings.link_timeout / 5)


def report_interval(spec: TaskSpec, *, busy: bool) -> float:
    """Seconds between a task's reports. It is shorter with a `timeout`, or if few are busy."""
    longest = min(heartbeat_interval(spec.graph), (spec.step.timeout or math.inf) / 4)
    shortest = max(0.5, len(spec.graph.tasks) / REPORTS_A_SECOND)
    return max(0.05, min(longest, shortest) if busy else longest)


# Commands, to a task.


@dataclass(frozen=True)
class Opening:
    """What a fresh copy of the component starts from."""

    resized: Mapping[str, tuple[int, ...]]  # the tasks of each step that a rebalance has changed
    incarnation: int
    checkpoint: int
    saved: Sequence[SavedPart]  # the newest last
    foreign_key: str | None
    ended: bool
    together: bool  # every task is opening, so no sink is about to commit anything
    reopened: bool
    resumed: bool
    generation: int  # of the run, which is in the names of its parts

    def parts(self, kind: PartKind) -> list[SavedPart]:
        return [part for part in self.saved if part.kind == kind]


@dataclass(frozen=True)
class Refresh:
    """Gives a new assignment. A spout then waits for `Go`. The task answers `Confirmed`.

    A task that opens ahead of a rescale gets an empty assignment, and waits for a `Rewire`.
    """

    assignment: Assignment
    opening: Opening | None = None  # for a task that is new or has halted


@dataclass(frozen=True)
class Rewire:
    """Gives a frozen task the graph after a rescale. It keeps its component and its state."""

    assignment: Assignment
    opening: Opening


@dataclass(frozen=True)
class Halt:
    """Has the task close its component, answer `Halted`, and wait for a new `Opening`."""

    stay_open: bool = False  # for a spout that cannot rewind


@dataclass(frozen=True)
class Go:
    """Ends a recovery: every task carries on, and spouts replay what is pending.

    With `paused`, spouts emit nothing until a `Release`, since the first checkpoint is still due.
    """

    paused: bool


@dataclass(frozen=True)
class Checkpoint:
    """Has a spout send a barrier. With `pause`, it then emits nothing until a `Release`.

    With `freezes`, each task does nothing after that barrier, until a `Release` or a recovery.
    """

    number: int
    committed: int  # the number of the last checkpoint that committed
    pause: bool
    freezes: bool = False


@dataclass(frozen=True)
class Overtake:
    """Has a barrier overtake the tuples in its way. With no `checkpoint`, a drain's end does too.

    With `resizes`, the step is about to get another number of tasks.
    """

    checkpoint: int | None
    resizes: bool = False


@dataclass(frozen=True)
class Release:
    """Lets a task go on that a checkpoint has paused or frozen."""

    checkpoint: int


@dataclass(frozen=True)
class Committed:
    """Says that a checkpoint is stored. The task answers the `last` one with `CommitApplied`.

    It is not `safe` if it holds queued tuples, and will end with the run.
    """

    number: int
    last: bool
    safe: bool = True


@dataclass(frozen=True)
class Query:
    """Asks a stateful bolt for the value of a key. The task sends an `Answer`."""

    request: int
    key: bytes
    as_text: bool


@dataclass(frozen=True)
class Request:
    """Gives a `DrpcSpout` a call of its function."""

    request: int
    args: bytes = field(repr=False)


@dataclass(frozen=True)
class Agreed:
    """The answer to `Proposed`: for each key, the value that any task proposed first."""

    values: Mapping[int, int]


@dataclass(frozen=True)
class SetActive:
    active: bool


@dataclass(frozen=True)
class Drain:
    """Spouts emit nothing new, and end when their trees are complete."""


@dataclass(frozen=True)
class MayEnd:
    """The answer to `Ending`. `finish` is false when a drain cut the input short."""

    finish: bool


@dataclass(frozen=True)
class Stop:
    """Has the task close its component for good, and answer `Closed`."""


Command = (
    Refresh | Halt | Go | Checkpoint | Release | Committed | Query | SetActive | Drain | MayEnd
    | Overtake | Request | Agreed | Rewire | Stop
)  # fmt: skip


# Notices, from a task.


@dataclass(frozen=True)
class Bound:
    """The task is listening on its port."""

    port: int


@dataclass(frozen=True)
class Confirmed:
    """The answer to `Refresh`: the component is open, and the task uses that assignment."""

    version: int


@dataclass(frozen=True)
class Gap:
    """A frame from `peer` is missing, on the link with these incarnations."""

    peer: int
    ends: tuple[int, int]


@dataclass(frozen=True)
class Crashed:
    """The process that does the component's work is lost, though the task's own is sound."""

    cause: str


@dataclass(frozen=True)
class Ending:
    """Asks to end. The coordinator must know first, to judge any death that follows."""

    cut_short: bool = False


@dataclass(frozen=True)
class Ended:
    """The task has told the next steps that no more tuples will come."""

    cut_short: bool


@dataclass(frozen=True)
class Closing:
    """The task is halting, and has got as far as the component's own close()."""


@dataclass(frozen=True)
class Halted:
    """The answer to `Halt`."""


@dataclass(frozen=True)
class SnapshotTaken:
    """The task has passed a barrier on, and this is its part of the checkpoint."""

    checkpoint: int
    snapshot: Snapshot
    pause: float  # seconds that it took the task's thread
    made_progress: bool  # false for a spout that has shown no progress since it opened
    consulted: frozenset[str] = frozenset()  # the steps whose tasks its component has asked for


@dataclass(frozen=True)
class WantsCheckpoint:
    """Asks for a checkpoint now, because the task holds much that waits for one."""


@dataclass(frozen=True)
class Proposed:
    """Proposes values for the tasks of a spout to agree on."""

    values: Mapping[int, int]


@dataclass(frozen=True)
class CommitApplied:
    """The sink has committed, or the spout has had its acks, for the last checkpoint."""


@dataclass(frozen=True)
class Answer:
    """Answers a `Query` with the pickled value, if the key has one, or says why it cannot."""

    request: int
    value: bytes | None = None
    foreign_key: str | None = None
    refusal: str | None = None


@dataclass(frozen=True)
class Response:
    """Answers a `Request` with a pickled list of results, or says why it has failed."""

    request: int
    results: bytes = field(repr=False)
    error: str | None
    many: bool


@dataclass(frozen=True)
class Failed:
    error: TopologyFailed
    of_store: bool = False  # the checkpoint is to blame, and not the task


@dataclass(frozen=True)
class Closed:
    """The task has closed for good, after `Stop` or a failure."""


Notice = (
    Bound | Confirmed | Gap | Ending | Ended | Closing | Halted | SnapshotTaken | WantsCheckpoint
    | Proposed | CommitApplied | Answer | Response | Crashed | Failed | Closed
)  # fmt: skip
