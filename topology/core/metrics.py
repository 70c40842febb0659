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
# The number of buckets between zero and one. Negative values use negated bucket numbers.
_ZERO = 64 * _PER_OCTAVE

Series = tuple[str, tuple[tuple[str, str], ...]]  # a name and its labels


@dataclass
class Counter:
    """A total that only grows, from `self.metrics.counter`. `value` is the total so far."""

    value: float = 0

    def inc(self, amount: float = 1) -> None:
        """Adds to the total.

        Args:
            amount: how much to add. It must not be negative.
        """
        if not amount >= 0:
            raise ValueError(f"a counter only grows, so it cannot take {amount!r}. Use a gauge.")
        self.value += float(amount)

    def copy(self) -> "Counter":
        """Returns an independent copy."""
        return Counter(self.value)

    def __add__(self, other: "Counter") -> "Counter":
        return Counter(self.value + other.value)


@dataclass
class Gauge:
    """A `value` that may go up and down, from `self.metrics.gauge`."""

    value: float = 0

    def set(self, value: float) -> None:
        """Replaces the value.

        Args:
            value: the new value.
        """
        self.value = float(value)

    def inc(self, amount: float = 1) -> None:
        """Adds to the value.

        Args:
            amount: how much to add. It may be negative.
        """
        self.value += float(amount)

    def copy(self) -> "Gauge":
        """Returns an independent copy."""
        return Gauge(self.value)

    def __add__(self, other: "Gauge") -> "Gauge":
        return Gauge(self.value + other.value)


@dataclass
class Histogram:
    """The distribution of observed values, from `self.metrics.histogram`.

    Each bucket is 9% wider than the one before, so there are no bounds to choose, and a quantile is
    accurate to 5%. `sum` is the sum of all the values.
    """

    _buckets: dict[int, int] = field(default_factory=dict, repr=False)
    sum: float = 0.0

    @property
    def count(self) -> int:
        """The number of observed values."""
        return sum(self._buckets.values())

    def observe(self, value: float, times: int = 1) -> None:
        """Records a value.

        Args:
            value: any finite number.
            times: how many observations of that value to record.
        """
        if not math.isfinite(value):
            raise ValueError(f"a histogram takes finite numbers, not {value!r}.")
        size = math.ceil(math.log2(abs(value)) * _PER_OCTAVE) + _ZERO if value else 0
        size = min(max(size, 0), 2 * _ZERO)
        bucket = size if value >= 0 else -size
        self._buckets[bucket] = self._buckets.get(bucket, 0) + times
        self.sum += float(value) * times

    def quantile(self, share: float) -> float | None:
        """Estimates a quantile. Returns None if nothing has been observed.

        Args:
            share: the fraction of values at or below the result, such as 0.5 for the median.
        """
        wanted, seen = share * self.count, 0
        for bucket, count in sorted(self._buckets.items()):
            if (seen := seen + count) >= wanted:
                return _bound(bucket) / 2 ** (0.5 / _PER_OCTAVE)
        return None

    def _up_to_each_octave(self) -> Iterator[tuple[float, int]]:
        """Yields (upper bound, cumulative count) at powers of two, over the values seen."""
        # The greatest value of a negative bucket is the bound of the next bucket.
        tops = {b if b >= 0 else b + 1: 0 for b in self._buckets}
        for bucket, count in self._buckets.items():
            tops[bucket if bucket >= 0 else bucket + 1] += count
        for edge in sorted({-(-top // _PER_OCTAVE) * _PER_OCTAVE for top in tops}):
            yield _bound(edge), sum(count for top, count in tops.items() if top <= edge)

    def copy(self) -> "Histogram":
        """Returns an independent copy."""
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
    """A task's own metrics, which a component reaches as `self.metrics`.

    The same name and labels always give the same object. Metrics are not state: a rollback does not
    reset them, so work that it repeats is counted again.
    """

    def __init__(self) -> None:
        self._series: dict[Series, Metric] = {}
        self._kinds: dict[str, type] = {}

    def counter(self, name: str, /, **labels: object) -> Counter:
        """Returns the counter with this name and these labels, creating it on first use.

        Args:
            name: a letter, followed by letters, digits and underscores.
            **labels: values that tell apart the counters of one name. They are converted to text.
        """
        return self._get(Counter, name, labels)

    def gauge(self, name: str, /, **labels: object) -> Gauge:
        """Returns the gauge with this name and these labels, creating it on first use.

        Args:
            name: a letter, followed by letters, digits and underscores.
            **labels: values that tell apart the gauges of one name. They are converted to text.
        """
        return self._get(Gauge, name, labels)

    def histogram(self, name: str, /, **labels: object) -> Histogram:
        """Returns the histogram with this name and these labels, creating it on first use.

        Args:
            name: a letter, followed by letters, digits and underscores.
            **labels: values that tell apart the histograms of one name. They are converted to text.
        """
        return self._get(Histogram, name, labels)

    def _snapshot(self) -> dict[Series, Metric]:
        """Returns a copy of every metric. Any thread may call this."""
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
    """Returns the bucket's bound that is furthest from zero."""
    return math.copysign(2 ** ((abs(bucket) - _ZERO) / _PER_OCTAVE), bucket) if bucket else 0.0
