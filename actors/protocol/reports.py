"""The report that a task sends unasked, a few times a second: its counts and measurements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from rainband.topology.core.metrics import Gauge, Histogram, Metric, Series

from .messages import Gap

MAX_ERRORS = 5

K = TypeVar("K")
Source = tuple[str, str]  # a component and its stream


@dataclass(frozen=True)
class ErrorNote:
    """An error that the run survived. Its `fate` is "retried", "dead letter" or "restart"."""

    at: float
    component: str
    task: int
    fate: str
    error_type: str
    message: str
    traceback: str = ""
    record: str | None = None


@dataclass(frozen=True)
class HotKey:
    """The key that has recently taken most of a task's work, as text, and its share of that."""

    key: str
    share: float


@dataclass(frozen=True)
class SlowestPartition:
    """The partition that a task's watermark waits for. Times are in microseconds."""

    name: str
    seconds: float  # since its time last moved
    reached: int
    latest: int  # the greatest time of any of the task's partitions
    is_behind: bool  # it has more to read


@dataclass(frozen=True)
class Measures:
    """What a task has measured: first totals since it began, then current values.

    The task's `seconds` divide into `busy`, `blocked` while it waited for a later step's credit,
    `held` by `max_pending` or a join, and idle time.
    """

    seconds: float = 0.0
    busy: float = 0.0
    held: float = 0.0
    blocked: Mapping[str, float] = field(default_factory=dict)
    cpu: float = 0.0
    taken: Mapping[Source, int] = field(default_factory=dict)
    execute: Histogram = field(default_factory=Histogram)
    complete: Histogram = field(default_factory=Histogram)
    own: Mapping[Series, Metric] = field(default_factory=dict)
    errors: tuple[ErrorNote, ...] = ()

    memory: int = 0
    pid: int | None = None
    queued: Mapping[int, int] = field(default_factory=dict)  # bytes, by the task that sent them
    watermark: float | None = None
    backlog: float | None = None
    keys: int = 0  # in the task's state
    state_bytes: int = 0  # of its last snapshot
    has_files: bool = False  # it has a folder on its node's disk
    hot_key: HotKey | None = None
    slowest: SlowestPartition | None = None
    far_ahead: str | None = None  # the partition that took the watermark far past the clock

    def after(self, earlier: "Measures") -> "Measures":
        """Adds the totals of the task's earlier lives."""
        if not earlier.seconds and not earlier.errors:
            return self
        lasting = {
            series: metric
            for series, metric in earlier.own.items()
            if not isinstance(metric, Gauge) and type(self.own.get(series, metric)) is type(metric)
        }
        return replace(
            self,
            seconds=self.seconds + earlier.seconds,
            busy=self.busy + earlier.busy,
            held=self.held + earlier.held,
            blocked=summed(self.blocked, earlier.blocked),
            cpu=self.cpu + earlier.cpu,
            taken=summed(self.taken, earlier.taken),
            execute=self.execute + earlier.execute,
            complete=self.complete + earlier.complete,
            own=summed(self.own, lasting),
            errors=(*earlier.errors, *self.errors)[-MAX_ERRORS:],
        )


def summed(*mappings: Mapping[K, Any]) -> dict[K, Any]:
    total: dict[K, Any] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            total[key] = total[key] + value if key in total else value
    return total


@dataclass(frozen=True)
class Counts:
    """What a task, or all the tasks of a component, have done.

    For a spout, `acked` and `failed` count trees. `errors` counts dead letters, `late` the
    tuples that were read below their watermark, and `dropped_frames` the stray, stale or forged
    frames that arrived. Work that a rollback repeats is counted again.
    """

    emitted: int = 0
    executed: int = 0
    acked: int = 0
    failed: int = 0
    replayed: int = 0
    errors: int = 0
    late: int = 0
    dropped_frames: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def add_up(*tallies: Mapping[str, Counts]) -> dict[str, Counts]:
    total: dict[str, Counts] = {}
    for tally in tallies:
        for name, counts in tally.items():
            total[name] = total.get(name, Counts()) + counts
    return total


@dataclass(frozen=True)
class Call:
    """The callback that a task is in. Time spent waiting in `emit` is not counted."""

    name: str
    seconds: float
    where: str | None


def fused_counts(names: Sequence[str], taken: int, passed: Sequence[int]) -> dict[str, Counts]:
    """Works out fused steps' counts from what the first has taken and each has passed on."""
    steps = zip(names, [taken, *passed], passed, strict=False)
    return {name: Counts(emitted=out, executed=got, acked=got) for name, got, out in steps}


@dataclass(frozen=True)
class Report:
    """A task's report on itself. It covers all that happened before the notices sent with it."""

    counts: Counts = Counts()
    pending: int = 0  # a spout's open trees, or the tuples that a bolt holds
    queued_bytes: int = 0
    fused: Mapping[str, Counts] = field(
        default_factory=dict
    )  # for the other steps that run in the task
    call: Call | None = None
    problem: str | None = None
    measures: Measures = field(default_factory=Measures)
    silent: tuple[Gap, ...] = ()  # links that have said nothing for `link_timeout`
    positions: bytes | None = None  # a spout's newly saved positions
    progress_version: int = 0  # the last assignment under which a spout has completed its trees

    def after(self, earlier: "Report") -> "Report":
        """Adds the counts of an earlier copy of the component, or of an earlier life."""
        fused = add_up(earlier.fused, self.fused)
        measures = self.measures.after(earlier.measures)
        return replace(self, counts=earlier.counts + self.counts, fused=fused, measures=measures)
