"""What a task has measured of itself, as it stands in a report."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from rainband.topology.core.metrics import Gauge, Histogram, Metric, Series

MAX_ERRORS = 5

K = TypeVar("K")
Source = tuple[str, str]  # a component and its stream


@dataclass(frozen=True)
class ErrorNote:
    """An error that the run survived. `fate` is "retried", "dead letter" or "restart"."""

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
    """The key that took most of a task's work of late, as text, and its share."""

    key: str
    share: float


@dataclass(frozen=True)
class Measures:
    """Totals since the task began, and then how it stands now.

    Of its `seconds`, some were `busy`, some `blocked` for want of a later step's credit, some
    `held` by `max_pending` or a join, and the rest idle.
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
    hot_key: HotKey | None = None

    def after(self, earlier: "Measures") -> "Measures":
        """With the totals of an earlier life."""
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
