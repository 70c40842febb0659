"""The base of the bags, and the compiled path from a row to all of a step's bags.

A bag runs one aggregate over values that come and go. Its accumulator is changed in place. Each
value has an `id`, which no other value in the bag has, and is removed by that id and its value.
"""

from typing import Any

from rainband.topology.core import raw
from rainband.topology.core.tuples import Tuple

from .. import statistics

SCALE = statistics.SCALE
LARGEST = 1e200


class Bag:
    def start(self) -> Any:
        raise NotImplementedError

    def add(self, acc: Any, id: Any, value: Any) -> None:
        """Adds a value. If it raises, it has changed nothing."""
        raise NotImplementedError

    def remove(self, acc: Any, id: Any, value: Any) -> None:
        raise NotImplementedError

    def result(self, acc: Any) -> Any:
        raise NotImplementedError


class CountBag(Bag):
    def start(self) -> Any:
        return [0]

    def add(self, acc: Any, id: Any, value: Any) -> None:
        acc[0] += 1

    def remove(self, acc: Any, id: Any, value: Any) -> None:
        acc[0] -= 1

    def result(self, acc: Any) -> Any:
        return acc[0]


class SumBag(Bag):
    """Adds up ints and floats exactly, so that a removed value leaves no rounding error behind.

    The accumulator is [how many values, the ints' sum, how many floats, their sum times `SCALE`,
    the accumulator of `others` or None]. That bag takes every value which is neither.
    """

    def __init__(self, others: Any, averages: bool) -> None:
        self._others, self._averages = others, averages

    def start(self) -> Any:
        return [0, 0, 0, 0, None]

    def add(self, acc: Any, id: Any, value: Any) -> None:
        sums = acc
        if not self._shift(sums, value, True):
            rest = sums[4] or self._others.start()
            self._others.add(rest, id, value)
            sums[4] = rest
        sums[0] += 1
        if sums[4] is not None:
            try:  # some kinds of value cannot be added to each other
                self._others.check(sums[4], self._numbers(sums))
            except BaseException:
                self.remove(sums, id, value)
                raise

    def remove(self, acc: Any, id: Any, value: Any) -> None:
        sums = acc
        if not self._shift(sums, value, False):
            self._others.remove(sums[4], id, value)
            if not self._others.count(sums[4]):
                sums[4] = None
        sums[0] -= 1

    def result(self, acc: Any) -> Any:
        sums = acc
        total = self._numbers(sums)
        if sums[4] is not None:
            total = self._others.plus(sums[4], total)
        return total / sums[0] if self._averages and total is not None else total

    def _shift(self, sums: list[Any], value: Any, adds: bool) -> bool:
        """Adds or subtracts an int or a usual float. Returns whether the value was one."""
        if type(value) is int:
            sums[1] = sums[1] + value if adds else sums[1] - value
            return True
        if type(value) is not float:
            return False
        number = value
        product = number * SCALE
        if not -LARGEST < number < LARGEST or not raw.is_whole(product):
            return False
        sums[2] += 1 if adds else -1
        sums[3] = sums[3] + int(product) if adds else sums[3] - int(product)
        return True

    def _numbers(self, sums: list[Any]) -> Any:
        """Returns the sum of the ints and floats, or None if there are none."""
        if sums[2]:
            whole = sums[3] + (sums[1] << statistics.SHIFT) if sums[1] else sums[3]
            return float(whole) / SCALE
        others = 0 if sums[4] is None else self._others.count(sums[4])
        return sums[1] if sums[0] > others else None


class BagColumn:
    """One aggregate's bag. `field` is its only field's index, or -1 to use `read`."""

    def __init__(self, bag: Bag, field: int, read: Any, condition: Any) -> None:
        self.bag, self.field, self.read, self.condition = bag, field, read, condition


class Bags:
    """A step's aggregates. It keeps a list with an accumulator for each."""

    def __init__(self, columns: list[BagColumn]) -> None:
        self._columns = columns

    def start(self) -> list[Any]:
        accs = []
        for column in self._columns:
            accs.append(column.bag.start())
        return accs

    def read(self, tup: Tuple) -> list[Any]:
        """Returns what each aggregate takes from a row, with None where it skips the row."""
        values: list[Any] = []
        for column in self._columns:
            if column.condition is not None and not tup._deleted and not column.condition(tup):
                values.append(None)
            elif column.field >= 0:
                values.append(raw.get_slot(tup, column.field))
            else:
                values.append(True if column.read is None else column.read(tup))
        return values

    def add(self, accs: list[Any], id: Any, values: list[Any]) -> None:
        """Adds a row to every aggregate, or if one raises to none."""
        index = 0
        try:
            for column in self._columns:
                if values[index] is not None:
                    column.bag.add(accs[index], id, values[index])
                index += 1
        except BaseException:
            self.remove(accs, id, values[:index])
            raise

    def remove(self, accs: list[Any], id: Any, values: list[Any]) -> None:
        for index in range(len(values)):
            if values[index] is not None:
                column = self._columns[index]
                column.bag.remove(accs[index], id, values[index])

    def results(self, accs: list[Any]) -> list[Any]:
        results = []
        for index in range(len(accs)):
            column = self._columns[index]
            results.append(column.bag.result(accs[index]))
        return results
