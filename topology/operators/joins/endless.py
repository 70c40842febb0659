"""The inner join of two streams with no bound in time."""

from collections.abc import Callable
from typing import Any

from rainband.topology.components.batch import Block
from rainband.topology.components.containers.long_list import PAGE, paged
from rainband.topology.core.tuples import Tuple

from ..base import Operator
from ..layouts import Layout
from .pairing import BlockPairing, Pairing, each_row
from .sides import Sides


class EndlessJoin(Operator):
    """Keeps every row. The state maps a key to each side's list, of rows and of lists of rows.

    A result has the time of the later row to arrive.
    """

    takes_blocks = True
    unbounded_state = "every tuple of both sides"

    def __init__(self, sides: Sides) -> None:
        super().__init__(False, {"kind": "a join with no within="} | sides.layout)
        self._sides = sides
        self.outputs = sides.outputs

    def adapt(self, saved: Layout) -> None:
        left, right = self._sides.converters(saved)
        for key, kept in self.state.items():
            self.state[key] = [*map(left, each_row(kept[0]))], [*map(right, each_row(kept[1]))]

    def split_large_value(self, value: Any) -> Any:
        # Lists that an old tuple still shared could not be saved as rows.
        return tuple(map(paged, value)) if max(map(len, value)) >= PAGE else value

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        return Pairing(self, self._sides).process

    def make_block_handler(self, input: str | int | None) -> Callable[[Block, int], int]:
        return BlockPairing(self, self._sides, input == "left").take
