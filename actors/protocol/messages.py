"""What a task and the coordinator say to each other. No tuple ever travels this way."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rainband.topology.core.errors import TopologyFailed
from rainband.topology.core.graph import Graph, Step

from ..store.manifest import PartKind
from ..store.store import SavedPart, Snapshot
from ..wire.assignment import Assignment
from ..wire.frames import RunKey

MAX_CALL_BYTES = 4 << 20  # of a call's arguments, and of each task's results


@dataclass(frozen=True)
class TaskSpec:
    """All that a task needs to start."""

    graph: Graph
    task: int
    key: RunKey
    seed: int
    port: int
    code: tuple[bytes, bytes] | None = field(repr=False)  # None for a step in the driver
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
    """Between a task's reports: shorter while its counts move, or if its calls are timed."""
    longest = min(heartbeat_interval(spec.graph), (spec.step.timeout or math.inf) / 4)
    return max(0.05, min(longest, 0.5) if busy else longest)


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
    together: bool  # every task is opening, so no sink has anything in hand
    reopened: bool
    resumed: bool

    def parts(self, kind: PartKind) -> list[SavedPart]:
        return [part for part in self.saved if part.kind == kind]


@dataclass(frozen=True)
class Refresh:
    """Use this assignment. Spouts pause, and the task answers `Confirmed`."""

    assignment: Assignment
    opening: Opening | None = None  # for a task that is new or has halted


@dataclass(frozen=True)
class Halt:
    """Unwind, close the component, answer `Halted`, and wait for an opening."""

    stay_open: bool = False  # for a spout that cannot rewind


@dataclass(frozen=True)
class Go:
    """Every task has confirmed: all carry on, and spouts replay what is pending."""

    hold: bool = False  # spouts emit nothing until the next one


@dataclass(frozen=True)
class Checkpoint:
    """To spouts: send a barrier. With `hold`, emit nothing after it until the next `Go`."""

    number: int
    committed: int
    hold: bool


@dataclass(frozen=True)
class Committed:
    number: int
    last: (
        bool  # if so, answer `CommitApplied` once the sink has committed or the spout has its acks
    )


@dataclass(frozen=True)
class Query:
    request: int
    key: bytes
    as_text: bool


@dataclass(frozen=True)
class Request:
    """To a spout that serves a function."""

    request: int
    args: bytes = field(repr=False)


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
    """Unwind, close the component, and answer `Closed`."""


Command = (
    Refresh | Halt | Go | Checkpoint | Committed | Query | SetActive | Drain | MayEnd
    | Request | Stop
)  # fmt: skip


# Notices, from a task.


@dataclass(frozen=True)
class Bound:
    port: int


@dataclass(frozen=True)
class Confirmed:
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
    cut_short: bool


@dataclass(frozen=True)
class Halted:
    pass


@dataclass(frozen=True)
class SnapshotTaken:
    checkpoint: int
    share: Snapshot
    pause: float  # seconds that it took the task's thread
    made_progress: bool  # see `Probation`


@dataclass(frozen=True)
class WantsCheckpoint:
    """A spout has so many tuples waiting for a checkpoint that it wants one now."""


@dataclass(frozen=True)
class CommitApplied:
    pass


@dataclass(frozen=True)
class Answer:
    """Answers a `Query` with the pickled value, if the key has one, or says why it cannot."""

    request: int
    value: bytes | None = None
    foreign_key: str | None = None
    refusal: str | None = None


@dataclass(frozen=True)
class Response:
    """To a `Request`: a pickled list of results, or why it has failed."""

    request: int
    results: bytes = field(repr=False)
    error: str | None
    many: bool


@dataclass(frozen=True)
class Failed:
    error: TopologyFailed


@dataclass(frozen=True)
class Closed:
    pass


Notice = (
    Bound | Confirmed | Gap | Ending | Ended | Halted | SnapshotTaken | WantsCheckpoint
    | CommitApplied | Answer | Response | Crashed | Failed | Closed
)  # fmt: skip
