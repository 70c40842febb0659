"""Keeps a bolt's place in a block of rows, and gives those rows as tuples if it wants that."""

from collections.abc import Callable

from rainband.actors.wire.payload import Run
from rainband.topology.components.batch import Block, Cargo
from rainband.topology.core import raw
from rainband.topology.core.tuples import Tuple

BlockHandler = Callable[[Block, int], int]


class OpenBlock:
    """`at` is the next row. Each row's time goes in `run`, which gets its own back at the end."""

    def __init__(self, block: Cargo, handler: BlockHandler | None, run: Run) -> None:
        self.block = Block(block.columns, block.stamps)
        self.handler, self.at, self.size = handler, 0, len(block)
        self._columns, self._run = block.columns, run
        self._stamp = self._run.micros, self._run.late
        self._micros = block.stamps.micros if block.stamps else b""
        self._lateness = block.stamps.lateness if block.stamps else b""

    def fill(self, tup: Tuple) -> None:
        """Gives a tuple the next row's values."""
        for index in range(len(self._columns)):
            column = self._columns[index]
            raw.set_slot(tup, index, column.value(self.at))
        if len(self._micros):
            self._run.micros = raw.get_i64(self._micros, 8 * self.at)
            self._run.late = raw.get_i64(self._lateness, 8 * self.at)

    def close(self) -> None:
        self._run.micros, self._run.late = self._stamp
