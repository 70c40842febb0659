"""The base of the operators that hold tuples until a watermark has passed them, and `in_order`."""

from collections.abc import Sequence

from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.tuples import Tuple

from ..base import LATE, Operator
from ..folds import with_fields
from ..keys import key_reader
from ..layouts import Layout


class Holding(Operator):
    """Each value of its state is a list, which starts with {serial number: a held tuple}."""

    paces_sources = True
    passes_tuples = True

    def __init__(self, fields: Sequence[str], timed: bool, layout: Layout) -> None:
        self.fields = tuple(fields)
        super().__init__(timed, {**layout, "fields": self.fields})

    def open(self) -> None:
        super().open()
        self.held = self.make_schedule()
        for key, kept in self.state.items():
            saved, kept[0] = kept[0], {}
            for tup in saved.values():
                kept[0][self.held.add(tup._micros, key)] = tup

    def adapt(self, saved: Layout) -> None:
        for kept in self.state.values() if saved["fields"] != self.fields else ():
            kept[0] = {number: with_fields(tup, self.fields) for number, tup in kept[0].items()}

    def awaits_watermark(self) -> bool:
        return bool(self.held)


class InOrder(Holding):
    def __init__(self, fields: Sequence[str], keys: Sequence[str]) -> None:
        super().__init__(fields, True, {"kind": "in_order()", "keys": tuple(keys)})
        self._key_of = key_reader(fields, keys)
        self.outputs = {DEFAULT: fields, LATE: fields}

    def process(self, tup: Tuple) -> None:
        if self.time_of(tup) < self.watermark or tup._lateness:
            return self.turn_away(tup)
        key = self._key_of(tup)
        (held,) = self.state.get(key) or self.state.setdefault(key, [{}])
        held[self.held.add(tup._micros, key)] = tup
        return None

    def on_watermark(self, time: float) -> None:
        super().on_watermark(time)
        while due := self.held.due(self.watermark):
            for _, number, key in due:
                (held,) = self.state[key]
                tup = held.pop(number)
                self.emit_or_reject(tup, tup)
                if not held:
                    del self.state[key]
