"""The compiled path of the `top` of a plain stream, which keeps only each group's first rows."""

from typing import Any

from rainband.topology.components.batch import Block
from rainband.topology.core import raw, tuples
from rainband.topology.core.binary.packer import Packer
from rainband.topology.core.binary.transposing import ColumnMaker, RowMaker
from rainband.topology.core.errors import RECORD_ERRORS
from rainband.topology.core.tuples import Tuple

from ..keys import KeyReader
from .ordering import RowOrder

MAX_ROWS = 8192  # in a block of results


class Leaders:
    """Keeps each group's rows in a list, the first first. A row is a tuple or a `PackedRow`."""

    def __init__(self, bolt: Any, key: KeyReader, n: int, order: RowOrder) -> None:
        self._bolt, self._state, self._changed = bolt, bolt.state, bolt.changed
        self._key, self._n, self._order = key, n, order
        self._closes = bolt.closes_after is not None  # then only a group's end counts
        self._maker = RowMaker()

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
        if len(rows) >= self._n and not self._order.precedes(row, rows[len(rows) - 1]):
            return len(rows)
        place = self._order.place_in(rows, row)
        rows.insert(place, row)
        if len(rows) > self._n:
            rows.pop()
        return place
