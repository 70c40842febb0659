"""The compiled fast path of aggregates: adding a tuple to accumulators that already exist.

The rarer cases, such as a new key or a late tuple, are left to the Python code of the operator.
"""

import copy
from collections.abc import Callable
from typing import Any

from ..components.outlets import StageInput
from ..core import raw, tuples
from ..core.binary.packed import Packed
from ..core.errors import RECORD_ERRORS, blame
from ..core.times import NO_TIME
from ..core.tuples import Tuple
from . import agg, integers

MEANS, DISTINCT, COUNT, SUM, MEAN, MIN, MAX = -2, -1, 1, 2, 3, 4, 5
SHORTCUTS = {agg.Count: COUNT, agg.Sum: SUM, agg.Mean: MEAN, agg.Min: MIN, agg.Max: MAX}
MERGE_SHORTCUTS = {agg.Count: SUM, agg.Sum: SUM, agg.Min: MIN, agg.Max: MAX}
MERGE_SHORTCUTS |= {agg.Mean: MEANS, agg.CountDistinct: DISTINCT, agg.SumDistinct: DISTINCT}

_panes: dict[int, int] = {}


class AggregateColumn:
    """How to update one aggregate. `field` is its only field's index, or -1 to use `read`."""

    def __init__(
        self, index: int, field: int, shortcut: int, read: Any, add: Any, check: Any
    ) -> None:
        self.index, self.field, self.shortcut = index, field, shortcut
        self.read, self.add, self.check = read, add, check
        self.new: Any = None  # the updated accumulator, kept here until no column can raise


class Adder:
    """Adds a tuple to a list of accumulators, all or nothing.

    The `checked` aggregates change their accumulators in place. So each checks the value first,
    and is updated after the others, which may raise.
    """

    def __init__(self, plain: list[AggregateColumn], checked: list[AggregateColumn]) -> None:
        self._columns = plain + checked
        self._checked = checked

    def add(self, acc: list[Any], tup: Tuple) -> list[Any]:
        for column in self._checked:
            value = column.read(tup) if column.field < 0 else raw.get_slot(tup, column.field)
            if value is not None and not (column.shortcut == DISTINCT and _is_found(value)):
                column.check(acc[column.index], value)
        for column in self._columns:
            if column.field >= 0:
                value = raw.get_slot(tup, column.field)
            else:
                value = tup if column.read is None else column.read(tup)
            column.new = old = raw.item(acc, column.index)
            if value is None:
                continue
            if old is None and SUM <= column.shortcut != MEAN and _are_numbers(value, value):
                column.new = value if column.shortcut != SUM else 0 + value
            elif old is None and column.shortcut == MEANS:
                column.new = value
            elif old is None:
                column.new = column.add(old, _captured(column, value))
            elif column.shortcut == DISTINCT and (_is_found(value) or not self._checked):
                column.new = integers.with_more(old, value)  # a merger has no checks
            elif column.shortcut == MEANS and _are_numbers(old[0], value[0]):
                column.new = old[0] + value[0], old[1] + value[1]
            elif column.shortcut == COUNT:
                column.new = old + 1
            elif column.shortcut == SUM and _are_numbers(old, value):
                column.new = old + value
            elif column.shortcut == MEAN and _are_numbers(old[0], value):
                column.new = old[0] + value, old[1] + 1
            elif column.shortcut >= MIN and _are_alike(old, value):
                if value >= old if column.shortcut == MIN else value <= old:
                    continue
                wins = value < old if column.shortcut == MIN else value > old
                column.new = value if wins else column.add(old, value)  # one of them is NaN
            else:
                column.new = column.add(old, _captured(column, value))
        for column in self._columns:
            acc[column.index] = column.new
        return acc


class Merger:
    """Merges partial results, which are tuples whose fields from `first` on are accumulators.

    `empty` are the accumulators of no values, of which only sets are changed in place.
    """

    def __init__(self, adder: Adder, empty: list[Any], first: int) -> None:
        self._adder, self._empty, self._first = adder, empty, first
        self._spare = tuples.tuple_type(tuple(map(str, range(first + len(empty)))))()

    def merge(self, acc: list[Any] | None, tup: Tuple) -> list[Any]:
        """Changes `acc` in place and returns it, or for None returns new accumulators."""
        if acc is None:
            acc = list(self._empty)
            for index in range(len(acc)):
                if type(acc[index]) is set:
                    acc[index] = set()
        return self._adder.add(acc, tup)

    def merge_row(self, acc: list[Any] | None, columns: list[Packed], row: int) -> list[Any]:
        for index in range(self._first, len(columns)):
            column = columns[index]
            raw.set_slot(self._spare, index, column.value(row))
        return self.merge(acc, self._spare)

    def merge_other(self, acc: list[Any] | None, other: list[Any]) -> list[Any]:
        for index in range(len(other)):
            raw.set_slot(self._spare, self._first + index, other[index])
        return self.merge(acc, self._spare)


def _is_found(value: Any) -> bool:
    """Whether a value can go into a set as it is."""
    return type(value) is int or type(value) is str


def _are_numbers(one: Any, other: Any) -> bool:
    """Whether both are Python's own numbers. NumPy's could wrap round in a sum."""
    return (type(one) is int or type(one) is float) and (type(other) is int or type(other) is float)


def _are_alike(one: Any, other: Any) -> bool:
    """Whether both are of one plain type, whose NaN does not raise when it is compared."""
    same = type(one) is type(other)
    return same and (type(one) is int or type(one) is float or tuples.is_immutable(one))


def _captured(column: AggregateColumn, value: Any) -> Any:
    """Copies a mutable value that will be kept, since a fused step could still change it."""
    safe = column.shortcut <= COUNT or tuples.is_immutable(value)
    return value if safe else copy.deepcopy(value)


class Feed:
    """Adds a tuple to its key in `state`, or with a `grid` to its key's pane.

    If that key or pane is not there yet, or the tuple is late, `otherwise` gets the tuple.
    """

    def __init__(
        self,
        state: Any,
        key_of: Callable[[Tuple], Any],
        key_field: int,
        grid: Any,
        adder: Adder,
        otherwise: Callable[[Tuple], None],
    ) -> None:
        self._state = state
        self._key_of, self._key_field = key_of, key_field
        self._grid = grid
        self._width: int = grid.pane if grid else 0
        self._offset: int = grid.offset if grid else 0
        self._adder = adder
        self._otherwise = otherwise
        self._start = self._end = self._pane = 0
        self.closed = NO_TIME  # a tuple before this time is late

    def process(self, tup: Tuple) -> None:
        if not self._add(tup):
            self._otherwise(tup)

    def _add(self, tup: Tuple) -> bool:
        key = raw.get_slot(tup, self._key_field) if self._key_field >= 0 else self._key_of(tup)
        kept = raw.get(self._state, key)
        if kept is None:
            return False
        if not self._width:
            self._adder.add(kept, tup)
            return True
        micros, panes = tup._micros, kept
        if tup._lateness or micros <= self.closed:
            return False
        if not self._start <= micros < self._end:
            self._turn_to(micros)
        acc = panes.get(self._pane)
        if acc is None:
            return False
        self._adder.add(acc, tup)
        return True

    def _turn_to(self, micros: int) -> None:
        if self._width > 0:
            self._pane = pane_of(micros, self._width, self._offset)
            self._end = self._pane + self._width
        else:
            self._pane, self._end = self._grid.bounds(micros)
        self._start = self._pane


class Combining(StageInput):
    """The input of a partial aggregate. `captures` says that the aggregate keeps values."""

    def __init__(self, name: str, feed: Feed, captures: bool) -> None:
        self._name, self._feed, self._captures = name, feed, captures

    def take(self, tup: Tuple) -> None:
        try:
            if self._captures and _has_mutable(tup):
                tup = tuples.derive(type(tup), copy.deepcopy(list(tup)), tup)  # a copy, as on a hop
            self._feed.process(tup)
        except RECORD_ERRORS as error:
            blame(error, self._name, tup)
            raise


def _has_mutable(tup: Tuple) -> bool:
    for index in range(len(tup._fields)):
        if not tuples.is_immutable(raw.get_slot(tup, index)):
            return True
    return False


def pane_of(micros: int, width: int, offset: int) -> int:
    """Returns the start of a time's pane. It reuses the int object, which a dict finds sooner."""
    if len(_panes) > 1000:
        _panes.clear()
    start = micros - (micros - offset) % width
    return _panes.setdefault(start, start)
