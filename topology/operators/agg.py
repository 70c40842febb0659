"""Aggregates, for `aggregate(name=...)`. As in SQL they skip `None`, and of nothing give `None`."""

from collections.abc import Callable
from datetime import timedelta
from operator import attrgetter
from typing import Any

from ..core import checks
from ..core.tuples import Tuple

__all__ = [
    "Aggregate", "collect", "count", "count_distinct", "first", "last", "max", "mean", "min",
    "sum", "top",
]  # fmt: skip


class Aggregate:
    """Extend this for an aggregate of your own. Its accumulator is anything that pickles.

    It is given the value of its one field, a tuple of several, or with none the whole `Tuple`.
    If any of the fields is `None`, it is given nothing.
    """

    fields: tuple[str, ...] = ()

    def __init__(self, *fields: str) -> None:
        self.fields = fields

    def start(self) -> Any:
        """The accumulator of no values."""
        return None

    def check(self, acc: Any, value: Any) -> None:
        """If `add` changes `acc` in place, raise here, so that a bad tuple changes nothing."""

    def add(self, acc: Any, value: Any) -> Any:
        """Returns the new accumulator."""
        raise NotImplementedError

    def merge(self, acc: Any, later: Any) -> Any:
        """Returns the two as one. It may change `acc`, but must neither change nor keep `later`.

        Sliding and session windows need it, and it lets the work begin before the shuffle.
        """
        raise NotImplementedError

    def result(self, acc: Any) -> Any:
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


def _addend(value: Any) -> Any:
    if isinstance(value, (str, bytes, list, tuple)):
        raise TypeError(f"cannot add up a {type(value).__name__}. Make it a number first.")
    return value if isinstance(value, timedelta) else 0 + value


class Sum(Aggregate):
    def add(self, acc: Any, value: Any) -> Any:
        return _addend(value) if acc is None else acc + value

    def merge(self, acc: Any, later: Any) -> Any:
        return acc if later is None else self.add(acc, later)


class Mean(Aggregate):
    def add(self, acc: Any, value: Any) -> Any:
        return (_addend(value), 1) if acc is None else (acc[0] + value, acc[1] + 1)

    def merge(self, acc: Any, later: Any) -> Any:
        return (acc[0] + later[0], acc[1] + later[1]) if acc and later else acc or later

    def result(self, acc: Any) -> Any:
        return acc and acc[0] / acc[1]


class Min(Sum):
    """NaN is above every number, as in SQL, so that the order of the tuples does not matter."""

    def add(self, acc: Any, value: Any) -> Any:
        best = value if acc is None else acc
        return value if value < best or best != best else best


class Max(Sum):
    def add(self, acc: Any, value: Any) -> Any:
        best = value if acc is None else acc
        return value if value > best or value != value else best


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
        """It takes anything. Having this has it changed after those that may raise."""

    def add(self, acc: list[Any], value: Any) -> list[Any]:
        acc.append(value)
        return acc

    def merge(self, acc: list[Any], later: list[Any]) -> list[Any]:
        acc += later
        return acc


class CountDistinct(Aggregate):
    def start(self) -> set[Any]:
        return set()

    def check(self, acc: Any, value: Any) -> None:
        hash(value)

    def add(self, acc: set[Any], value: Any) -> set[Any]:
        acc.add(value)
        return acc

    def merge(self, acc: set[Any], later: set[Any]) -> set[Any]:
        acc |= later
        return acc

    def result(self, acc: set[Any]) -> int:
        return len(acc)


class Top(Aggregate):
    def __init__(self, n: int, *fields: str) -> None:
        super().__init__(*fields)
        self.n = n

    def start(self) -> list[Any]:
        return []

    def add(self, acc: list[Any], value: Any) -> list[Any]:
        rank = self._rank(value)
        loses = rank < self._rank(acc[-1] if acc else value) and len(acc) == self.n
        return acc if loses else self.merge(acc, [value])

    def merge(self, acc: list[Any], later: list[Any]) -> list[Any]:
        try:  # ties go by the value where they can, so that the order of arrival does not matter
            return sorted(acc + later, reverse=True)[: self.n]
        except (TypeError, ValueError):
            return sorted(acc + later, key=self._rank, reverse=True)[: self.n]

    def _rank(self, value: Any) -> Any:
        return value if len(self.fields) == 1 else value[0]

    def result(self, acc: list[Any]) -> list[Any]:
        return acc if len(self.fields) == 1 else [(value, rank) for rank, value in acc]


def count(field: str | None = None) -> Aggregate:
    """The rows, or those in which `field` is not `None`."""
    return Count() if field is None else Count(field)


def sum(field: str) -> Aggregate:
    return Sum(field)


def mean(field: str) -> Aggregate:
    return Mean(field)


def min(field: str) -> Aggregate:
    return Min(field)


def max(field: str) -> Aggregate:
    return Max(field)


def first(field: str) -> Aggregate:
    """The earliest value by event time; without that, or in a tie, the first to arrive."""
    return First(field)


def last(field: str) -> Aggregate:
    """The latest value by event time; without that, or in a tie, the last to arrive."""
    return Last(field)


def collect(field: str) -> Aggregate:
    """A list of the values, in no set order."""
    return Collect(field)


def count_distinct(field: str) -> Aggregate:
    """Exact, so it keeps each distinct value."""
    return CountDistinct(field)


def top(field: str, n: int = 10, *, by: str | None = None) -> Aggregate:
    """The `n` greatest values, in falling order. With `by`, the (value, by) pairs by that."""
    checks.count("The n of agg.top", n, least=1)
    return Top(n, field) if by is None else Top(n, by, field)
