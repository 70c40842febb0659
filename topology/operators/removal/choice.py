"""Chooses a bag for each aggregate, and defines the bags that need no compiled path."""

import decimal
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from sortedcontainers import SortedList

from rainband.topology.core.nans import findable

from .. import agg, statistics
from ..agg import Aggregate
from ..folds import has_method, slots
from .bags import Bag, BagColumn, Bags, CountBag, SumBag
from .kept import Kept

_EXACT = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


def bags_for(fields: Sequence[str], aggregates: Mapping[str, Aggregate]) -> Bags:
    """Makes the bags. Call it in the task, since they do not pickle."""
    columns = []
    for one in aggregates.values():
        bag = Conditional(_bag(one)) if one._condition else _bag(one)
        plain = len(one.fields) == 1 and not isinstance(one, agg.First | agg.Lag)
        counts_rows = type(one) is agg.Count and not one.fields
        read = None if counts_rows else one._reader(slots(fields, one.fields))
        field = fields.index(one.fields[0]) if plain else -1
        columns.append(BagColumn(bag, field, read, one._condition))
    return Bags(columns)


def kinds_of(aggregates: Mapping[str, Aggregate]) -> dict[str, tuple[bool, bool]]:
    """Returns what decides the form of each saved accumulator, besides the aggregate's class."""
    return {
        name: (has_method(one, "remove"), has_method(one, "merge"))
        for name, one in aggregates.items()
    }


def keeps_values(aggregate: Aggregate) -> bool:
    """Whether an aggregate's bag keeps something for each row."""
    sums = type(aggregate) in (agg.Count, agg.Sum, agg.Mean) or has_method(aggregate, "remove")
    return not sums or aggregate._condition is not None


def _bag(aggregate: Aggregate) -> Bag:
    kind = type(aggregate)
    if has_method(aggregate, "remove"):
        return Inverted(aggregate)
    if kind is agg.Count:
        return CountBag()
    if kind is agg.Sum or kind is agg.Mean:
        return SumBag(OtherSums(), kind is agg.Mean)
    if kind is agg.CountDistinct or kind is agg.ApproxDistinct:
        return DistinctBag()
    if isinstance(aggregate, agg.Quantile):
        return QuantileBag(aggregate.q)
    return Kept(aggregate, has_method(aggregate, "merge") and kind is not agg.Collect)


class Inverted(Bag):
    """Runs an aggregate that has a `remove`. The accumulator is [its own, how many values]."""

    def __init__(self, aggregate: Aggregate) -> None:
        self._aggregate = aggregate

    def start(self) -> Any:
        return [self._aggregate.start(), 0]

    def add(self, acc: Any, id: Any, value: Any) -> None:
        self._aggregate.check(acc[0], value)
        acc[:] = self._aggregate.add(acc[0], value), acc[1] + 1

    def remove(self, acc: Any, id: Any, value: Any) -> None:
        last = acc[1] == 1
        acc[:] = self.start() if last else (self._aggregate.remove(acc[0], value), acc[1] - 1)

    def result(self, acc: Any) -> Any:
        return self._aggregate.result(acc[0])


class Conditional(Bag):
    """Remembers which rows passed a `where`, since its function may judge them otherwise later."""

    def __init__(self, bag: Bag) -> None:
        self._bag = bag

    def start(self) -> Any:
        return set(), self._bag.start()

    def add(self, acc: Any, id: Any, value: Any) -> None:
        self._bag.add(acc[1], id, value)
        acc[0].add(id)

    def remove(self, acc: Any, id: Any, value: Any) -> None:
        if id in acc[0]:
            acc[0].remove(id)
            self._bag.remove(acc[1], id, value)

    def result(self, acc: Any) -> Any:
        return self._bag.result(acc[1])


class DistinctBag(Bag):
    def start(self) -> Any:
        return {}

    def add(self, acc: Any, id: Any, value: Any) -> None:
        value = findable(value)
        acc[value] = acc.get(value, 0) + 1

    def remove(self, acc: Any, id: Any, value: Any) -> None:
        value = findable(value)
        acc[value] -= 1
        if not acc[value]:
            del acc[value]

    def result(self, acc: Any) -> Any:
        return len(acc)


class QuantileBag(Bag):
    """Is exact at any size. The accumulator is [the values in order, how many NaNs]."""

    def __init__(self, q: float) -> None:
        self._q = q

    def start(self) -> Any:
        return [SortedList(), 0]

    def add(self, acc: Any, id: Any, value: Any) -> None:
        if (number := statistics.number(value, "agg.quantile")) == number:
            acc[0].add(number)
        else:
            acc[1] += 1

    def remove(self, acc: Any, id: Any, value: Any) -> None:
        if (number := float(value)) == number:
            acc[0].remove(number)
        else:
            acc[1] -= 1

    def result(self, acc: Any) -> Any:
        return statistics.interpolate(acc[0], acc[1], self._q)


class OtherSums(Bag):
    """Adds up what `SumBag` cannot: Decimals exactly, and the rest by keeping them.

    The accumulator is [how many Decimals, their sum, that of a `Kept`].
    """

    def __init__(self) -> None:
        self._sum = agg.Sum()
        self._kept = Kept(self._sum, merges=True)

    def start(self) -> Any:
        return [0, Decimal(0), self._kept.start()]

    def add(self, acc: Any, id: Any, value: Any) -> None:
        if _is_usual_decimal(value):
            acc[:2] = acc[0] + 1, _EXACT.add(acc[1], value)
        else:
            self._kept.add(acc[2], id, value)

    def remove(self, acc: Any, id: Any, value: Any) -> None:
        if _is_usual_decimal(value):
            acc[:2] = acc[0] - 1, _EXACT.subtract(acc[1], value)
        else:
            self._kept.remove(acc[2], id, value)

    def count(self, acc: Any) -> int:
        return int(acc[0]) + len(acc[2][0])

    def check(self, acc: Any, numbers: Any) -> None:
        """Raises if the values cannot be added to each other, and to `numbers`."""
        if acc[2][0] or type(numbers) is float:
            self.plus(acc, numbers)

    def plus(self, acc: Any, numbers: Any) -> Any:
        rest = self._kept.result(acc[2]) if acc[2][0] else None
        return self._sum.merge(self._sum.merge(acc[1] if acc[0] else None, rest), numbers)


def _is_usual_decimal(value: Any) -> bool:
    return type(value) is Decimal and value.is_finite() and abs(value.adjusted()) < 1000
