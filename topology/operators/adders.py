"""What aggregates do for each tuple. Only the usual case is here; callers do the rest."""

import copy
from collections.abc import Callable
from typing import Any

from ..core import raw, tuples
from ..core.errors import blame
from ..core.times import NO_TIME
from ..core.tuples import Tuple
from . import agg
from .stages import StageInput

COUNT, SUM, MEAN, MIN, MAX = 1, 2, 3, 4, 5
SHORTCUTS = {agg.Count: COUNT, agg.Sum: SUM, agg.Mean: MEAN, agg.Min: MIN, agg.Max: MAX}
MERGE_SHORTCUTS = {agg.Count: SUM, agg.Sum: SUM, agg.Min: MIN, agg.Max: MAX}

_panes: dict[int, int] = {}


class AggregateColumn:
    """One aggregate. `field` is the index of its only field, or -1 if `read` is needed."""

    def __init__(
        self, index: int, field: int, shortcut: int, read: Any, add: Any, check: Any
    ) -> None:
        self.index, self.field, self.shortcut = index, field, shortcut
        self.read, self.add, self.check = read, add, check
        self.new: Any = None  # its accumulator, until every column has taken the tuple


class Adder:
    """Those that change in place are `checked`, and go last, so a bad tuple changes nothing."""

    def __init__(self, plain: list[AggregateColumn], checked: list[AggregateColumn]) -> None:
        self._columns = plain + checked
        self._checked = checked

    def add(self, acc: list[Any], tup: Tuple) -> list[Any]:
        for column in self._checked:
            value = column.read(tup)
            if value is not None:
                column.check(acc[column.index], value)
        for column in self._columns:
            if column.field >= 0:
                value = raw.get_slot(tup, column.field)
            else:
                value = tup if column.shortcut == COUNT else column.read(tup)
            column.new = old = raw.item(acc, column.index)
            if value is None:
                continue
            if old is None:
                column.new = column.add(old, _captured(column, value))
            elif column.shortcut == COUNT:
                column.new = old + 1
            elif column.shortcut == SUM:
                column.new = old + value
            elif column.shortcut == MEAN:
                column.new = old[0] + value, old[1] + 1
            elif (column.shortcut == MIN and value >= old) or (
                column.shortcut == MAX and value <= old
            ):
                continue
            else:
                column.new = column.add(old, _captured(column, value))
        for column in self._columns:
            acc[column.index] = column.new
        return acc


def _captured(column: AggregateColumn, value: Any) -> Any:
    """A value that may be kept as it is. Before a shuffle, its owner could yet change it."""
    safe = not column.shortcut or column.shortcut == COUNT or tuples.is_immutable(value)
    return value if safe else copy.deepcopy(value)


class Feed:
    """Adds a tuple to a key, or with a `width` to a key's pane, that `state` already has."""

    def __init__(
        self,
        state: Any,
        key_of: Callable[[Tuple], Any],
        key_field: int,
        width: int,
        adder: Adder,
        otherwise: Callable[[Tuple], None],
    ) -> None:
        self._state = state
        self._key_of, self._key_field = key_of, key_field
        self._width = width
        self._adder = adder
        self._otherwise = otherwise
        self._start = self._pane = 0
        self.closed = NO_TIME  # a tuple before this time is late

    def process(self, tup: Tuple) -> None:
        if not self._add(tup):
            self._otherwise(tup)

    def _add(self, tup: Tuple) -> bool:
        key = raw.get_slot(tup, self._key_field) if self._key_field >= 0 else self._key_of(tup)
        kept = self._state.get(key)
        if kept is None:
            return False
        if not self._width:
            self._adder.add(kept, tup)
            return True
        micros, panes = tup._micros, kept
        if tup._late or micros <= self.closed:
            return False
        if not self._start <= micros < self._start + self._width:
            self._pane = pane_of(micros, self._width)
            self._start = self._pane
        acc = panes.get(self._pane)
        if acc is None:
            return False
        self._adder.add(acc, tup)
        return True


class Combining(StageInput):
    """The end of a chain that begins an aggregate. With `captures`, that keeps what it is given."""

    def __init__(self, name: str, feed: Feed, captures: bool) -> None:
        self._name, self._feed, self._captures = name, feed, captures

    def take(self, tup: Tuple) -> None:
        try:
            if self._captures and _has_mutable(tup):
                tup = tuples.derive(type(tup), copy.deepcopy(list(tup)), tup)  # as an emit would
            self._feed.process(tup)
        except Exception as error:
            blame(error, self._name, tup)
            raise


def _has_mutable(tup: Tuple) -> bool:
    for index in range(len(tup._fields)):
        if not tuples.is_immutable(raw.get_slot(tup, index)):
            return True
    return False


def pane_of(micros: int, width: int) -> int:
    """Where its pane starts. It is mostly the same object, which a dict finds sooner."""
    if len(_panes) > 1000:
        _panes.clear()
    start = micros - micros % width
    return _panes.setdefault(start, start)
