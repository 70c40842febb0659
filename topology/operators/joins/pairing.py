"""The compiled paths of the join with no bound in time."""

from collections.abc import Iterator
from typing import Any

from rainband.topology.components.batch import Block
from rainband.topology.components.containers.long_list import PAGE
from rainband.topology.core import raw, tuples
from rainband.topology.core.binary import rows
from rainband.topology.core.binary.packed import Packed
from rainband.topology.core.binary.rows import RowWriter
from rainband.topology.core.binary.transposing import RowMaker
from rainband.topology.core.errors import EmitError
from rainband.topology.core.tuples import Tuple

from ..keys import KeyReader
from .pairs import Pairs


def each_row(items: Any) -> Iterator[Any]:
    """Yields the rows of one side of a key, whose items are rows and lists of rows."""
    for item in items:
        item = rows.unpacked(item)
        yield from item if type(item) is list else [item]


def _kept_for(state: Any, key: Any) -> Any:
    kept = state.get(key)
    if kept is None:
        kept = state[key] = raw.untracked((raw.untracked([]), raw.untracked([])))
    return kept


class Pairing:
    """Keeps each tuple of an `EndlessJoin`, and emits it with those of the other side.

    It packs every row but a side's first for its key, since that is often the only one.
    """

    def __init__(self, bolt: Any, sides: Any) -> None:
        self._bolt, self._state, self._emit = bolt, bolt.state, bolt.emit
        self._left_key, self._right_key = sides.key_readers
        self._from_right: list[int] = sides.from_right
        self._writer = RowWriter()

    def process(self, tup: Tuple) -> None:
        is_left = tup._input == "left"
        key = self._left_key.read(tup) if is_left else self._right_key.read(tup)
        if self._left_key.is_null(key):
            return
        kept = _kept_for(self._state, key)
        own, others = kept[not is_left], kept[is_left]
        row = tuples.row_of(tup) if others or not own else ()
        own.append(self._writer.packed(tup) if own else row)
        for item in others:
            item = rows.unpacked(item)
            for other in item if type(item) is list else (item,):
                self._emit_pair(row if is_left else other, other if is_left else row)

    def _emit_pair(self, left: Any, right: Any) -> None:
        values = list(left)
        for index in self._from_right:
            values.append(raw.item(right, index))
        try:
            self._emit(values)
        except EmitError as error:
            self._bolt.reject_result(values, error)


class Group:
    """One key's rows in a block. Its matches are from `start` to `stop` among the `others`."""

    def __init__(self, own: Any, start: int, stop: int, row: int) -> None:
        self.own, self.start, self.stop = own, start, stop
        self.first = self.last = row


class BlockPairing:
    """Does as `Pairing` for one side's blocks. It looks a key up once, and keeps runs of rows."""

    def __init__(self, bolt: Any, sides: Any, is_left: bool) -> None:
        self._state, self._is_left = bolt.state, is_left
        self._key: KeyReader = sides.key_readers[not is_left]
        self._pairs: Pairs = sides.pairs_for(bolt, is_left)
        self._maker = RowMaker()

    def take(self, block: Block, start: int) -> int:
        columns, size, pairs, row = block.columns, len(block), self._pairs, start
        groups: dict[Any, Group] = {}
        following = bytearray(8 * size)  # for each row, the next of its key
        while row < size and not pairs.is_full():
            key = self._key.read_at(columns, row)
            group = groups.get(key)
            if group is not None:
                raw.put_i64(following, 8 * group.last, row)
                group.last = row
            elif not self._key.is_null(key):
                group = self._group(key, row)
                if group is None:
                    break
                groups[key] = group
            if group is not None:
                for other in range(group.start, group.stop):
                    pairs.add(row, other)
            row += 1
        for group in groups.values():
            self._keep(group, columns, following)
        pairs.send(columns, block.stamps)
        return row

    def _group(self, key: Any, row: int) -> Group | None:
        """Returns None for a key with so many matches that they should be read one by one."""
        kept, others = _kept_for(self._state, key), self._pairs.others
        items, start = kept[self._is_left], others.size
        if len(items) >= PAGE:
            return None
        for item in items:
            if type(item) is list:
                for one in item:
                    others.add(one)
            else:
                others.add(item)
        return Group(kept[not self._is_left], start, others.size, row)

    def _keep(self, group: Group, columns: list[Packed], following: bytearray) -> None:
        row = group.first
        self._maker.append(group.own, columns, row)
        while row != group.last:
            row = raw.peek_i64(following, 8 * row)
            self._maker.append(group.own, columns, row)
        self._maker.end_run(group.own)
