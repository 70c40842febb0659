"""What a task and the coordinator say to each other. No tuple ever travels this way."""

import math
from dataclasses import dataclass, field

from rainband.topology.core.errors import TopologyFailed
from rainband.topology.core.graph import Graph, Step

from ..wire.assignment import Assignment
from ..wire.frames import RunKey


@dataclass(frozen=True)
class TaskSpec:
    """All that a task needs to start."""

    graph: Graph
    task: int
    key: RunKey
    seed: int
    port: int
    code: tuple[bytes, bytes] | None = field(repr=False)  # None for a step in the driver
    positions: tuple[bytes, ...] = ()  # as each task of a spout last saved them
    ended: bool = False  # an earlier life of this spout was allowed to end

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
class Refresh:
    """Use this assignment. Spouts pause, and the task answers `Confirmed`."""

    assignment: Assignment


@dataclass(frozen=True)
class Go:
    """Every task has confirmed: spouts replay what is pending, and carry on."""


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


Command = Refresh | Go | SetActive | Drain | MayEnd | Stop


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
class Ending:
    """Asks to end. The coordinator must know first, to judge any death that follows."""

    cut_short: bool = False


@dataclass(frozen=True)
class Ended:
    pass


@dataclass(frozen=True)
class Failed:
    error: TopologyFailed


@dataclass(frozen=True)
class Closed:
    pass


Notice = Bound | Confirmed | Gap | Ending | Ended | Failed | Closed


@dataclass(frozen=True)
class Counts:
    """What a task, or all the tasks of a component, have done.

    For a spout, `acked` and `failed` count trees. `errors` counts dead letters, and
    `dropped_frames` the stray, stale or forged frames that arrived.
    """

    emitted: int = 0
    executed: int = 0
    acked: int = 0
    failed: int = 0
    replayed: int = 0
    errors: int = 0
    dropped_frames: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class Call:
    """The callback that a task is in. Time spent waiting in `emit` is not counted."""

    name: str
    seconds: float
    where: str | None


@dataclass(frozen=True)
class Report:
    """Sent a few times a second at most, and ahead of any notices."""

    counts: Counts = Counts()
    pending: int = 0  # a spout's open trees, or the tuples that a bolt holds
    queued_bytes: int = 0
    call: Call | None = None
    silent: tuple[Gap, ...] = ()  # links that have said nothing for `link_timeout`
    positions: bytes | None = None  # a spout's newly saved positions
    settled: int = 0  # a spout has completed trees up to some moment after this version's `Go`
