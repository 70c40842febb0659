"""The aggregates that are passed to `aggregate`, as in `aggregate(total=agg.sum("amount"))`.

As in SQL, they skip `None`, and NaN equals itself and is above every other value. With no values, a
count is 0, a list is empty, and the rest are `None`.
"""

import copy
import math
from collections.abc import Callable
from datetime import timedelta
from decimal import Context, Decimal
from functools import reduce
from operator import attrgetter
from typing import Any, Self

from ..core import checks, keyhash
from ..core.errors import TopologyError
from ..core.nans import findable, is_below, sort_key
from ..core.tuples import Tuple
from . import statistics
from .integers import with_more

__all__ = [
    "Aggregate", "approx_distinct", "collect", "count", "count_distinct", "first", "lag", "last",
    "max", "mean", "min", "quantile", "stddev", "sum", "top",
]  # fmt: skip

_WIDE = Context(prec=80)  # Python's default would round a sum to 28 digits


class Aggregate:
    """The base class for an aggregate of your own. Its accumulator is anything that pickles.

    Args:
        *fields: the fields to read. With one, `add` gets its value; with several, a tuple of
            their values; with none, the whole `Tuple`. A row with `None` in any is skipped.
    """

    fields: tuple[str, ...] = ()
    _condition: Callable[[Tuple], object] | None = None

    def __init__(self, *fields: str) -> None:
        self.fields = fields

    def start(self) -> Any:
        """Returns the accumulator of no values."""
        return None

    def check(self, acc: Any, value: Any) -> None:
        """Raises if `add` would fail. Define it if `add` changes the accumulator in place.

        A bad tuple then changes none of the step's aggregates.

        Args:
            acc: the accumulator, which must not be changed here.
            value: what `add` is about to get.
        """

    def add(self, acc: Any, value: Any) -> Any:
        """Adds one value, and returns the new accumulator.

        Args:
            acc: the accumulator so far.
            value: what was read from the tuple.
        """
        raise NotImplementedError

    def merge(self, acc: Any, later: Any) -> Any:
        """Combines two accumulators, and returns the result.

        Sliding and session windows need this. It also lets the work begin before the shuffle.

        Args:
            acc: the first accumulator, which may be changed.
            later: the second, which must be neither changed nor kept.
        """
        raise NotImplementedError

    def remove(self, acc: Any, value: Any) -> Any:
        """Takes back a value that was added, and returns the new accumulator.

        Over a table or a rolling frame, the values are kept if this is not defined. A result then
        costs O(log n) merges, or with no `merge` it adds all the values again.

        Args:
            acc: the accumulator so far.
            value: a value equal to one that `add` was given.
        """
        raise NotImplementedError

    def where(self, fn: Callable[[Tuple], object]) -> Self:
        """Returns a copy of the aggregate that reads only the tuples which pass a test.

        Args:
            fn: takes a tuple, and returns whether it counts.
        """
        checks.function("where", fn, yields=False)
        narrowed, earlier = copy.copy(self), self._condition
        both = fn if earlier is None else lambda tup: earlier(tup) and fn(tup)
        object.__setattr__(narrowed, "_condition", both)
        return narrowed

    def result(self, acc: Any) -> Any:
        """Returns the value to emit, which by default is the accumulator itself.

        Args:
            acc: the accumulator.
        """
        return acc

    def _reader(self, slots: list[str]) -> Callable[[Tuple], Any]:
        if len(slots) < 2:
            return attrgetter(*slots) if slots else _whole
        read = attrgetter(*slots)
        return lambda tup: None if any(value is None for value in read(tup)) else read(tup)


def _whole(tup: Tuple) -> Tuple:
    return tup


class Count(Aggregate):
    def start(self) -> int:
        return 0

    def add(self, acc: int, value: Any) -> int:
        return acc + 1

    def merge(self, acc: int, later: int) -> int:
        return acc + later


def _widened(value: Any) -> Any:
    """Returns a NumPy number or array in a type whose sum does not wrap round or overflow."""
    if type(value).__module__ != "numpy" or value.dtype.kind not in "biuf":
        return value
    if not value.ndim:
        return value.item()
    is_float = value.dtype.kind == "f"
    is_wide = value.dtype.itemsize >= (4 if is_float else 8)
    return value if is_wide else value.astype(float if is_float else int)


def _plus(total: Any, value: Any) -> Any:
    if isinstance(value, (str, bytes, list, tuple)):
        raise TypeError(f"cannot add up a {type(value).__name__}. Make it a number first.")
    if total is None:
        return value if isinstance(value, timedelta | Decimal) else 0 + _widened(value)
    if type(total) is Decimal and type(value) is Decimal:
        return _WIDE.add(total, value)
    return _widened(total) + _widened(value)


class Sum(Aggregate):
    def add(self, acc: Any, value: Any) -> Any:
        return _plus(acc, value)

    def merge(self, acc: Any, later: Any) -> Any:
        return acc if later is None else self.add(acc, later)


class Mean(Aggregate):
    def add(self, acc: Any, value: Any) -> Any:
        return (_plus(None, value), 1) if acc is None else (_plus(acc[0], value), acc[1] + 1)

    def merge(self, acc: Any, later: Any) -> Any:
        return (_plus(acc[0], later[0]), acc[1] + later[1]) if acc and later else acc or later

    def result(self, acc: Any) -> Any:
        return acc and acc[0] / acc[1]


class Min(Sum):
    def add(self, acc: Any, value: Any) -> Any:
        best = value if acc is None else acc
        return value if is_below(value, best) else best


class Max(Sum):
    def add(self, acc: Any, value: Any) -> Any:
        best = value if acc is None else acc
        return value if is_below(best, value) else best


class First(Sum):
    def add(self, acc: Any, value: Any) -> Any:
        return value if acc is None or value[0] < acc[0] else acc

    def result(self, acc: Any) -> Any:
        return acc and acc[1]

    def _reader(self, slots: list[str]) -> Callable[[Tuple], Any]:
        read = attrgetter("_micros", *slots)
        return lambda tup: None if (timed := read(tup))[1] is None else timed


class Last(First):
    def add(self, acc: Any, value: Any) -> Any:
        return value if acc is None or value[0] >= acc[0] else acc


class Collect(Aggregate):
    def start(self) -> list[Any]:
        return []

    def check(self, acc: Any, value: Any) -> None:
        """Never raises. Defining it makes this aggregate update last, so an error in another
        leaves the list unchanged.
        """

    def add(self, acc: list[Any], value: Any) -> list[Any]:
        acc.append(value)
        return acc

    def merge(self, acc: list[Any], later: list[Any]) -> list[Any]:
        acc += later
        return acc

    def result(self, acc: list[Any]) -> list[Any]:
        return acc if type(acc) is list else list(acc)  # a long one may be in pages


class CountDistinct(Aggregate):
    def start(self) -> set[Any]:
        return set()

    def check(self, acc: Any, value: Any) -> None:
        hash(findable(value))

    def add(self, acc: set[Any], value: Any) -> set[Any]:
        acc.add(findable(value))
        return acc

    def merge(self, acc: set[Any], later: Any) -> set[Any]:
        """To be cheap to send, a partial result may be one bare value, `several`, or None."""
        return acc if later is None else with_more(acc, later)

    def result(self, acc: set[Any]) -> int:
        return len(acc)


class SumDistinct(CountDistinct):
    """Adds up a field's distinct values, for SQL's `sum(DISTINCT x)`."""

    def result(self, acc: set[Any]) -> Any:
        return reduce(_plus, acc, None)


class Lag(Aggregate):
    """Keeps the last n + 1 values, None included."""

    def __init__(self, field: str, n: int) -> None:
        super().__init__(field)
        self.n = n

    def start(self) -> tuple[Any, ...]:
        return ()

    def add(self, acc: tuple[Any, ...], value: Any) -> tuple[Any, ...]:
        return (*acc[-self.n :], *value)

    def result(self, acc: tuple[Any, ...]) -> Any:
        return acc[0] if len(acc) > self.n else None

    def _reader(self, slots: list[str]) -> Callable[[Tuple], Any]:
        read = attrgetter(*slots)
        return lambda tup: (read(tup),)


class Top(Aggregate):
    """Keeps up to 2n candidates, and sorts only when they are that many: O(log n) for a value.

    Once there are n, the first n are in order, so the nth tells whether a value can still win.
    """

    def __init__(self, n: int, *fields: str) -> None:
        super().__init__(*fields)
        self.n = n

    def start(self) -> list[Any]:
        return []

    def check(self, acc: Any, value: Any) -> None:
        if not self._loses(acc, value):
            is_below(self._rank(value), self._rank(acc[-1] if acc else value))

    def add(self, acc: list[Any], value: Any) -> list[Any]:
        if not self._loses(acc, value):
            acc.append(value)
            if len(acc) % self.n == 0 or len(acc) > 2 * self.n:
                return self._best(acc)
        return acc

    def merge(self, acc: list[Any], later: list[Any]) -> list[Any]:
        return reduce(self.add, later, acc)

    def result(self, acc: list[Any]) -> list[Any]:
        best = self._best(acc)
        return best if len(self.fields) == 1 else [(value, rank) for rank, value in best]

    def _loses(self, acc: list[Any], value: Any) -> bool:
        return len(acc) >= self.n and is_below(self._rank(value), self._rank(acc[self.n - 1]))

    def _best(self, acc: list[Any]) -> list[Any]:
        try:  # ties go by the value where they can, so that the order of arrival does not matter
            return sorted(acc, key=sort_key, reverse=True)[: self.n]
        except (TypeError, ValueError):
            return sorted(acc, key=lambda one: sort_key(self._rank(one)), reverse=True)[: self.n]

    def _rank(self, value: Any) -> Any:
        return value if len(self.fields) == 1 else value[0]


class Stddev(Aggregate):
    """Keeps the count, the sum, the sum of squares, and how many values are NaN or infinite.

    The sums are exact, so neither a large mean nor a removed value costs any precision.
    """

    def start(self) -> Any:
        return 0, 0, 0, 0

    def add(self, acc: Any, value: Any) -> Any:
        return self._shifted(acc, value, 1)

    def remove(self, acc: Any, value: Any) -> Any:
        return self._shifted(acc, value, -1)

    def merge(self, acc: Any, later: Any) -> Any:
        return tuple([one + other for one, other in zip(acc, later, strict=True)])

    def result(self, acc: Any) -> float | None:
        count, total, squares, odd = acc
        if count < 2 or odd:
            return None if count < 2 else math.nan
        spread = count * squares - total * total
        return math.sqrt(spread / (count * (count - 1) << 2 * statistics.SHIFT))

    def _shifted(self, acc: Any, value: Any, sign: int) -> Any:
        count, total, squares, odd = acc
        if not math.isfinite(statistics.number(value, "agg.stddev")):
            return count + sign, total, squares, odd + sign
        exact = statistics.scaled(value)
        return count + sign, total + sign * exact, squares + sign * exact * exact, odd


class Quantile(Aggregate):
    def __init__(self, field: str, q: float) -> None:
        super().__init__(field)
        self.q = q

    def start(self) -> statistics.Quantiles:
        return statistics.Quantiles()

    def check(self, acc: Any, value: Any) -> None:
        statistics.number(value, "agg.quantile")

    def add(self, acc: statistics.Quantiles, value: Any) -> statistics.Quantiles:
        acc.add(float(value))
        return acc

    def merge(self, acc: Any, later: Any) -> Any:
        acc.merge(later)
        return acc

    def result(self, acc: statistics.Quantiles) -> float | None:
        return acc.quantile(self.q)


class ApproxDistinct(Aggregate):
    def start(self) -> statistics.Cardinality:
        return statistics.Cardinality()

    def check(self, acc: Any, value: Any) -> None:
        keyhash.key_hash(value)

    def add(self, acc: statistics.Cardinality, value: Any) -> statistics.Cardinality:
        acc.add(1 if value == -1 else keyhash.key_hash(value))  # Python hashes -1 as it does -2
        return acc

    def merge(self, acc: Any, later: Any) -> Any:
        acc.merge(later)
        return acc

    def result(self, acc: statistics.Cardinality) -> int:
        return acc.estimate()


def count(field: str | None = None) -> Aggregate:
    """Counts the rows.

    Args:
        field: if given, only the rows in which this field is not `None` count.
    """
    return Count() if field is None else Count(field)


def sum(field: str) -> Aggregate:
    """Adds up a field's numbers or timedeltas.

    Args:
        field: the field to read.
    """
    return Sum(field)


def mean(field: str) -> Aggregate:
    """Gives the mean of a field's values.

    Args:
        field: the field to read.
    """
    return Mean(field)


def min(field: str) -> Aggregate:
    """Gives a field's least value.

    Args:
        field: the field to read.
    """
    return Min(field)


def max(field: str) -> Aggregate:
    """Gives a field's greatest value.

    Args:
        field: the field to read.
    """
    return Max(field)


def first(field: str) -> Aggregate:
    """Gives the earliest value by event time. Without that, or in a tie, the first to arrive.

    Args:
        field: the field to read.
    """
    return First(field)


def last(field: str) -> Aggregate:
    """Gives the latest value by event time. Without that, or in a tie, the last to arrive.

    Args:
        field: the field to read.
    """
    return Last(field)


def lag(field: str, n: int = 1) -> Aggregate:
    """Gives a field's value in an earlier tuple of a rolling frame, or None if there is none.

    Args:
        field: the field to read.
        n: how many tuples back.
    """
    return Lag(field, checks.count("The n of agg.lag", n, least=1))


def collect(field: str) -> Aggregate:
    """Gives a list of a field's values, in no set order.

    Args:
        field: the field to read.
    """
    return Collect(field)


def count_distinct(field: str) -> Aggregate:
    """Counts a field's distinct values. The count is exact, so each value is kept in state.

    Args:
        field: the field to read.
    """
    return CountDistinct(field)


def approx_distinct(field: str) -> Aggregate:
    """Estimates how many distinct values a field has, to about 1%, in at most 16 KiB.

    Over a table or a rolling frame the values are kept, and so the count is exact.

    Args:
        field: the field to read. Its values must be such as can be a key.
    """
    statistics.need_library("agg.approx_distinct")
    return ApproxDistinct(field)


def stddev(field: str) -> Aggregate:
    """Gives the sample standard deviation of a field's numbers, or None for fewer than two.

    Args:
        field: the field to read.
    """
    return Stddev(field)


def quantile(field: str, q: float) -> Aggregate:
    """Gives a quantile of a field's numbers, as a float.

    Up to 1,000 values it is exact and interpolated. Past that it comes from a sketch, and is within
    1% in rank. Over a table or a rolling frame the values are kept, and so it is always exact.

    Args:
        field: the field to read.
        q: from 0 to 1, such as 0.5 for the median.
    """
    if isinstance(q, bool) or not isinstance(q, int | float) or not 0 <= q <= 1:
        raise TopologyError(f"The q of agg.quantile is from 0 to 1, such as 0.95, not {q!r}.")
    statistics.need_library("agg.quantile")
    return Quantile(field, q)


def top(field: str, n: int = 10, *, by: str | None = None) -> Aggregate:
    """Gives a list of a field's greatest values, the greatest first.

    Args:
        field: the field to read.
        n: how many values to keep.
        by: another field to rank by. The list then holds pairs of `field` and `by`.
    """
    checks.count("The n of agg.top", n, least=1)
    return Top(n, field) if by is None else Top(n, by, field)
