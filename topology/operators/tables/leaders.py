"""The compiled path of the `top` of a plain stream, which keeps only each group's first rows."""

from typing import Any

from rainband.topology.core import nans, raw, tuples
from rainband.topology.core.tuples import Tuple

from ..keys import KeyReader


class Leaders:
    """Keeps each group's rows in a list, the first first.

    `by` has the index of each field to order by, and `signs` is 1 for one that ascends and -1 for
    one that descends. `ties` are the other fields, which go the way of the first.
    """

    def __init__(
        self,
        bolt: Any,
        key: KeyReader,
        n: int,
        by: list[int],
        signs: list[int],
        ties: list[int],
        tie_key: Any,
    ) -> None:
        self._bolt, self._state, self._changed = bolt, bolt.state, bolt.changed
        self._key, self._n, self._by, self._signs = key, n, by, signs
        self._ties, self._tie_key = ties, tie_key
        self._closes = bolt.closes_after is not None  # then only a group's end counts

    def process(self, tup: Tuple) -> None:
        key, row = self._key.read(tup), tuples.row_of(tup)
        rows = self._state.get(key)
        if rows is None:
            place = 0
            self._state[key] = raw.untracked([row])
            if self._closes:
                self._bolt.forget_with_window(key, tup)
        else:
            place = self.insert(rows, row)
        if place < self._n and not self._closes:
            first = self._changed.get(key)
            if first is None or place < first:
                self._changed[key] = place

    def insert(self, rows: list[Any], row: tuple[Any, ...]) -> int:
        """Puts a row after those that it does not precede, unless that is past n. Returns where."""
        low, high = 0, len(rows)
        if high >= self._n and not self._precedes(row, rows[high - 1]):
            return high
        while low < high:
            middle = (low + high) >> 1
            if self._precedes(row, rows[middle]):
                high = middle
            else:
                low = middle + 1
        rows.insert(low, row)
        if len(rows) > self._n:
            rows.pop()
        return low

    def _precedes(self, row: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
        for place in range(len(self._by)):
            index = self._by[place]
            one, two = raw.item(row, index), raw.item(other, index)
            if one is None or two is None:  # None comes last in either direction
                if one is not two:
                    return two is None
            elif order := _compared(one, two):
                return bool(order != self._signs[place])
        for index in self._ties:
            one, two = self._tie_key(row[index]), self._tie_key(other[index])
            if one != two:
                return bool((one < two) == (self._signs[0] > 0))
        return False


def _compared(one: Any, other: Any) -> int:
    is_plain = type(one) is type(other) and tuples.is_immutable(one)
    if not is_plain or (type(one) is float and (one != one or other != other)):
        one, other = nans.sort_key(one), nans.sort_key(other)
    return -1 if one < other else 1 if other < one else 0
