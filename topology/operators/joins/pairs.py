"""Emits the pairs that a join finds for the rows of a block."""

from typing import Any

from rainband.topology.components.batch import Block, PackedStamps
from rainband.topology.core.binary.packed import Packed
from rainband.topology.core.binary.packer import Packer
from rainband.topology.core.binary.transposing import ColumnMaker

MAX_PAIRS = 32_768  # a handler stops after the row that makes so many


class Pairs:
    """Collects pairs of a row of one side's block and a row of `others`.

    `from_right` has the indexes of the right side's fields that a result has.
    """

    def __init__(self, bolt: Any, is_left: bool, other_width: int, from_right: list[int]) -> None:
        self._bolt, self._is_left, self._from_right = bolt, is_left, from_right
        self.others, self._most = ColumnMaker(other_width), MAX_PAIRS
        self._own, self._theirs, self._times = Packer(), Packer(), Packer()
        # Whether each pair so far has the next of the rows, and the next of the others.
        self._has_all_own = self._has_all_others = True

    def add(self, row: int, other: int) -> None:
        self._has_all_own = self._has_all_own and row == self._own.size
        self._has_all_others = self._has_all_others and other == self._own.size
        self._own.add_integer(row)
        self._theirs.add_integer(other)

    def add_last(self, row: int) -> None:
        """Pairs a row with the last of the others."""
        self.add(row, self.others.size - 1)

    def time_last(self, micros: int) -> None:
        """Gives the last pair a time. Without that, each pair has the stamp of its own row."""
        self._times.add_integer(micros)

    def is_full(self) -> bool:
        return self._own.size >= self._most

    def send(self, columns: list[Packed], stamps: PackedStamps | None) -> None:
        count, others = self._own.size, self.others.take()
        rows, theirs = self._own.take_integers(), self._theirs.take_integers()
        is_whole = self._has_all_own and count == len(columns[0])
        own = columns if is_whole or not count else [column.taken(rows) for column in columns]
        if not self._has_all_others:
            others = [column.taken(theirs) for column in others]
        self._has_all_own = self._has_all_others = True
        if self._times.size:
            stamps = PackedStamps.on_time(self._times.take_integers())
        elif stamps is not None and not is_whole:
            stamps = stamps.taken(rows)
        left, right = (own, others) if self._is_left else (others, own)
        if count:
            self._bolt.emit_block(Block(left + [right[at] for at in self._from_right], stamps))
