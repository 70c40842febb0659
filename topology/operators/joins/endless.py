"""The inner join of two streams with no bound in time."""

from collections.abc import Callable
from typing import Any

from rainband.topology.components.containers.long_list import paged
from rainband.topology.core.tuples import Tuple

from ..base import Operator
from ..layouts import Layout
from .probes import Pairing
from .sides import Sides


class EndlessJoin(Operator):
    """Its state maps a key to each side's rows. A result has the time of the later to arrive."""

    unbounded_state = "every tuple of both sides"

    def __init__(self, sides: Sides) -> None:
        super().__init__(False, {"kind": "a join with no within="} | sides.layout)
        self._sides = sides
        self.outputs = sides.outputs

    def adapt(self, saved: Layout) -> None:
        left, right = self._sides.converters(saved)
        for key, kept in self.state.items():
            self.state[key] = list(map(left, kept[0])), list(map(right, kept[1]))

    def split_large_value(self, value: Any) -> Any:
        return tuple(map(paged, value))

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        return Pairing(self, self._sides).process
