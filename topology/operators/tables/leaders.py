"""The compiled path of the `top` of a plain stream, which keeps only each group's first rows."""

from typing import Any

from rainband.topology.components.batch import Block
from rainband.topology.core import nans, raw, tuples
from rainband.topology.core.binary import transposing
from rainband.topology.core.binary.buffer import Reader
from rainband.topology.core.binary.packed import Packer
from rainband.topology.core.binary.transposing import ColumnMaker, RowMaker
from rainband.topology.core.errors import RECORD_ERRORS
from rainband.topology.core.tuples import Tuple

from ..keys import KeyReader

MAX_ROWS = 8192  # in a block of results


class Leaders:
    """Keeps each group's rows in a list, the first first. A row is a tuple or a `PackedRow`.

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
        self._maker, self._reader = RowMaker(), Reader(b"")

    def process(self, tup: Tuple) -> None:
        key = self._key.read(tup)
        if self._add(key, tuples.row_of(tup)) and self._closes:
            self._bolt.forget_with_window(key, tup)

    def take(self, block: Block, start: int) -> int:
        """Keeps rows in their packed form, as a block's handler. No window may close the groups."""
        columns = block.columns
        for row in range(start, len(block)):
            try:
                self._add(self._key.read_at(columns, row), self._maker.row(columns, row))
            except RECORD_ERRORS:
                return row
        return len(block)

    def _add(self, key: Any, row: Any) -> bool:
        """Returns whether the row's group is new."""
        rows, place = self._state.get(key), 0
        if rows is None:
            self._state[key] = raw.untracked([row])
        else:
            place = self.insert(rows, row)
        if place < self._n and not self._closes:
            first = self._changed.setdefault(key, place)
            if place < first:
                self._changed[key] = place
        return rows is None

    def publish(self, changes: Any, width: int) -> None:
        """Emits the rows of some groups. `changes` has each one's key and the place to begin at."""
        maker, ranks = ColumnMaker(width), Packer()
        for key, first in changes:
            rows = self._state[key]
            for place in range(first, len(rows)):
                maker.add(rows[place])
                ranks.add_integer(place + 1)
                if ranks.size == MAX_ROWS:
                    self._bolt.emit_block(Block([*maker.take(), ranks.take()]))
        if ranks.size:
            self._bolt.emit_block(Block([*maker.take(), ranks.take()]))

    def insert(self, rows: list[Any], row: Any) -> int:
        """Puts a row after those that it does not precede, unless that is past n. Returns where."""
        low, high, score = 0, len(rows), self._value(row, self._by[0])
        if high >= self._n and not self._precedes(row, score, rows[high - 1]):
            return high
        while low < high:
            middle = (low + high) >> 1
            if self._precedes(row, score, rows[middle]):
                high = middle
            else:
                low = middle + 1
        rows.insert(low, row)
        if len(rows) > self._n:
            rows.pop()
        return low

    def _value(self, row: Any, index: int) -> Any:
        if type(row) is tuple:
            return raw.item(row, index)
        return transposing.field(row, index, self._reader)

    def _precedes(self, row: Any, score: Any, other: Any) -> bool:
        """`score` is the row's value in the first field of `by`."""
        for place in range(len(self._by)):
            index = self._by[place]
            one, two = self._value(row, index) if place else score, self._value(other, index)
            if one is None or two is None:  # None comes last in either direction
                if one is not two:
                    return two is None
            elif order := _compared(one, two):
                return bool(order != self._signs[place])
        for index in self._ties:
            one, two = self._value(row, index), self._value(other, index)
            one, two = self._tie_key(one), self._tie_key(two)
            if one != two:
                return bool((one < two) == (self._signs[0] > 0))
        return False


def _compared(one: Any, other: Any) -> int:
    is_plain = type(one) is type(other) and tuples.is_immutable(one)
    if not is_plain or (type(one) is float and (one != one or other != other)):
        one, other = nans.sort_key(one), nans.sort_key(other)
    return -1 if one < other else 1 if other < one else 0
