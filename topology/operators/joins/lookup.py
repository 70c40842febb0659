"""`lookup`: each tuple with the other side's current row."""

from collections.abc import Callable
from typing import Any

from rainband.topology.components.batch import Block
from rainband.topology.core.tuples import Tuple, values_of

from ..base import Operator
from ..folds import with_fields
from ..layouts import Layout, match_fields
from .probes import LookupProbe
from .sides import Sides


class Lookup(Operator):
    """Its state maps a key to [what its right row adds to a result, the left tuples that wait]."""

    loads_input_first = "right"
    passes_tuples = takes_blocks = True
    unbounded_state = "a row for each key of the right side"

    def __init__(self, sides: Sides, how: str) -> None:
        layout = {"kind": "a lookup", "right_fields": sides.right_fields}
        super().__init__(False, layout | sides.layout)
        self._sides = sides
        self._missing = sides.right_part(None) if how == "left" else None
        self.outputs = sides.outputs

    def open(self) -> None:
        super().open()
        key, width = self._sides.key_readers[0], len(self._sides.from_right)
        self._probe = LookupProbe(self, key, self._missing, width)

    def adapt(self, saved: Layout) -> None:
        sides = self._sides
        sides.converters(saved)
        rearranged = match_fields("its right side", saved["right_fields"], sides.right_fields)
        for kept in self.state.values():
            kept[0] = None if kept[0] is None else list(rearranged(kept[0]))
            kept[1] = kept[1] and [with_fields(tup, sides.fields[0]) for tup in kept[1]]

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        return self._probe.process

    def make_block_handler(self, input: str | int | None) -> Callable[[Block, int], int] | None:
        return self._probe.take if input == "left" else None

    def process(self, tup: Tuple) -> None:
        if tup._input == "right":
            self._update(tup)
        else:
            kept = self.state.setdefault(self._sides.key_readers[0](tup), [None, None])
            kept[1] = kept[1] or []
            kept[1].append(tup)

    def on_input_loaded(self) -> None:
        self._probe.is_loaded = True
        for key, kept in self.state.items():
            if not kept[1]:
                continue
            part: Any = self._missing if kept[0] is None else kept[0]
            for tup in kept[1] if part is not None else ():
                self.emit_or_reject(values_of(tup) + part, tup)
            kept[1] = None
            if kept[0] is None:
                del self.state[key]

    def _update(self, tup: Tuple) -> None:
        key = self._sides.key_readers[1](tup)
        if not self._sides.is_null(key):
            kept = self.state.setdefault(key, [None, None])
            kept[0] = None if tup._deleted else self._sides.right_part(values_of(tup))
            if kept[0] is None and not kept[1]:
                del self.state[key]
