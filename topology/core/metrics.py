"""The counters, gauges and histograms that a component keeps for the status."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeVar

MAX_SERIES = 1000  # for each task
RESERVED_LABELS = ("topology", "component", "task", "le")

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")
_PER_OCTAVE = 8
_ZERO = 64 * _PER_OCTAVE  # buckets between zero and one; those of negative values mirror them

Series = tuple[str, tuple[tuple[str, str], ...]]  # a name and its labels


@dataclass
class Counter:
    value: float = 0

    def inc(self, amount: float = 1) -> None:
        if not amount >= 0:
            raise ValueError(f"a counter only grows, so it cannot take {amount!r}. Use a gauge.")
        self.value += float(amount)

    def copy(self) -> "Counter":
        return Counter(self.value)

    def __add__(self, other: "Counter") -> "Counter":
        return Counter(self.value + other.value)


@dataclass
class Gauge:
    value: float = 0

    def set(self, value: float) -> None:
        self.value = float(value)

    def inc(self, amount: float = 1) -> None:
        self.value += float(amount)

    def copy(self) -> "Gauge":
        return Gauge(self.value)

    def __add__(self, other: "Gauge") -> "Gauge":
        return Gauge(self.value + other.value)


@dataclass
class Histogram:
    """Its buckets grow by 9% each, so it needs no bounds and a quantile is within 5%."""

    _buckets: dict[int, int] = field(default_factory=dict, repr=False)
    sum: float = 0.0

    @property
    def count(self) -> int:
        return sum(self._buckets.values())

    def observe(self, value: float, times: int = 1) -> None:
        if not math.isfinite(value):
            raise ValueError(f"a histogram takes finite numbers, not {value!r}.")
        size = math.ceil(math.log2(abs(value)) * _PER_OCTAVE) + _ZERO if value else 0
        size = min(max(size, 0), 2 * _ZERO)
        bucket = size if value >= 0 else -size
        self._buckets[bucket] = self._buckets.get(bucket, 0) + times
        self.sum += float(value) * times

    def quantile(self, share: float) -> float | None:
        """None if it is empty."""
        wanted, seen = share * self.count, 0
        for bucket, count in sorted(self._buckets.items()):
            if (seen := seen + count) >= wanted:
                return _bound(bucket) / 2 ** (0.5 / _PER_OCTAVE)
        return None

    def _up_to_each_octave(self) -> Iterator[tuple[float, int]]:
        """Bounds that double, over the range that it has seen, each with the count up to it."""
        # A negative bucket's greatest value is the next one's bound.
        tops = {b if b >= 0 else b + 1: 0 for b in self._buckets}
        for bucket, count in self._buckets.items():
            tops[bucket if bucket >= 0 else bucket + 1] += count
        for edge in sorted({-(-top // _PER_OCTAVE) * _PER_OCTAVE for top in tops}):
            yield _bound(edge), sum(count for top, count in tops.items() if top <= edge)

    def copy(self) -> "Histogram":
        return Histogram(self._buckets.copy(), self.sum)

    def __add__(self, other: "Histogram") -> "Histogram":
        return self._merged(other, 1)

    def __sub__(self, earlier: "Histogram") -> "Histogram":
        return self._merged(earlier, -1)

    def _merged(self, other: "Histogram", sign: int) -> "Histogram":
        buckets = self._buckets.copy()
        for bucket, count in other._buckets.items():
            buckets[bucket] = buckets.get(bucket, 0) + sign * count
        return Histogram({b: n for b, n in buckets.items() if n > 0}, self.sum + sign * other.sum)


Metric = Counter | Gauge | Histogram
M = TypeVar("M", Counter, Gauge, Histogram)


class Metrics:
    """A task's own metrics. Each call gives the same object for the same name and labels.

    They are not state: they outlast a rollback, so work that it repeats is counted again.
    """

    def __init__(self) -> None:
        self._series: dict[Series, Metric] = {}
        self._kinds: dict[str, type] = {}

    def counter(self, name: str, /, **labels: object) -> Counter:
        return self._get(Counter, name, labels)

    def gauge(self, name: str, /, **labels: object) -> Gauge:
        return self._get(Gauge, name, labels)

    def histogram(self, name: str, /, **labels: object) -> Histogram:
        return self._get(Histogram, name, labels)

    def _snapshot(self) -> dict[Series, Metric]:
        """Any thread may take one."""
        return {series: metric.copy() for series, metric in self._series.copy().items()}

    def _get(self, kind: type[M], name: str, labels: dict[str, object]) -> M:
        series = name, tuple(sorted((k, str(v)[:200]) for k, v in labels.items())) if labels else ()
        if isinstance(found := self._series.get(series), kind):
            return found
        for word in (name, *labels):
            if not isinstance(word, str) or not _NAME.fullmatch(word):
                raise ValueError(
                    f"{word!r} cannot name a metric or a label. Use a letter, then letters, "
                    "digits and underscores."
                )
        if self._kinds.keys() & {name.removesuffix("_total"), f"{name}_total"} - {name}:
            raise ValueError(f"to Prometheus, {name!r} is the same with or without '_total'.")
        if taken := labels.keys() & RESERVED_LABELS:
            raise ValueError(f"the label {min(taken)!r} is Rainband's own. Choose another name.")
        if self._kinds.get(name, kind) is not kind:
            raise ValueError(f"{name!r} is a {self._kinds[name].__name__}. Choose another name.")
        if len(self._series) >= MAX_SERIES:
            raise ValueError(
                f"a task has at most {MAX_SERIES:,} metrics, each set of labels counted. A label "
                "should have few values: a status code, not a user."
            )
        self._kinds[name] = kind
        made = self._series[series] = kind()
        return made


def _bound(bucket: int) -> float:
    """The value in it that is furthest from zero."""
    return math.copysign(2 ** ((abs(bucket) - _ZERO) / _PER_OCTAVE), bucket) if bucket else 0.0
