"""The compiled paths of the joins that add to each tuple from a table."""

from collections.abc import Sequence
from typing import Any

from rainband.topology.components.batch import Block
from rainband.topology.components.containers.schedule import Schedule
from rainband.topology.core import times, tuples
from rainband.topology.core.errors import EmitError
from rainband.topology.core.tuples import Tuple

from ..keys import KeyReader
from .pairs import Pairs

NO_TIME = times.NO_TIME
TIMES, PARTS, JOINED = 1, 2, 3  # the places in an as-of join's state of a key


class Probe:
    """`missing` is what a tuple with no match gets, or None if it is dropped.

    The bolt's own `process` gets each tuple that is out of the ordinary.
    """

    def __init__(self, bolt: Any, key: KeyReader, missing: list[Any] | None) -> None:
        self._bolt, self._state, self._emit = bolt, bolt.state, bolt.emit
        self._key, self._missing = key, missing
        self._left: Any = None  # the class of the left side's tuples

    def _is_left(self, tup: Tuple) -> bool:
        if type(tup) is not self._left and tup._input == "left":
            self._left = type(tup)
        return type(tup) is self._left


class LookupProbe(Probe):
    """`width` is how many values the right side adds."""

    def __init__(self, bolt: Any, key: KeyReader, missing: list[Any] | None, width: int) -> None:
        Probe.__init__(self, bolt, key, missing)
        self.is_loaded = False
        self._pairs = Pairs(bolt, True, width, list(range(width)))

    def take(self, block: Block, start: int) -> int:
        """Looks up the left side's rows, as a block's handler."""
        if not self.is_loaded:
            return start
        columns, pairs = block.columns, self._pairs
        for row in range(start, len(block)):
            kept = self._state.get(self._key.read_at(columns, row))
            part = self._missing if kept is None else kept[0]
            if part is not None:
                pairs.others.add(part)
                pairs.add_last(row)
        pairs.send(columns, block.stamps)
        return len(block)

    def process(self, tup: Tuple) -> None:
        if not self.is_loaded or not self._is_left(tup):
            self._bolt.process(tup)
            return
        kept = self._state.get(self._key.read(tup))
        part = self._missing if kept is None else kept[0]
        if part is not None:
            values = tuples.values_of(tup)
            values += part
            self._emit(values)


class AsOfProbe(Probe):
    """`ready` is the right side's watermark, and a tuple before `floor` may lack its version."""

    def __init__(self, bolt: Any, key: KeyReader, missing: list[Any] | None) -> None:
        Probe.__init__(self, bolt, key, missing)
        self._held: Schedule = bolt.held
        self._tolerates: int = bolt.tolerates
        self.ready = self.floor = NO_TIME
        self.unmatched = NO_TIME  # the greatest time that was joined while its key had no state

    def process(self, tup: Tuple) -> None:
        micros = tup._micros
        is_late = tup._lateness > self._tolerates or micros < self.floor
        if is_late or micros == NO_TIME or not self._is_left(tup):
            self._bolt.process(tup)
            return
        key = self._key.read(tup)
        kept = self._state.get(key)
        if micros < self.ready:
            self._join(tup, kept)
            return
        if kept is None:
            kept = self._state[key] = [{}, [], [], NO_TIME]
        held = kept[0]
        held[self._held.add(micros, key)] = tup

    def release(self) -> None:
        """Joins the tuples that the right side's watermark has passed."""
        while due := self._held.due(self.ready):
            for item in due:
                kept = self._state[item[2]]
                held = kept[0]
                self._join(held.pop(item[1]), kept)
                if not held and not kept[TIMES]:
                    self.forget(item[2])

    def forget(self, key: Any) -> None:
        self.unmatched = max(self.unmatched, self._state.pop(key)[JOINED])

    def _join(self, tup: Tuple, kept: list[Any] | None) -> None:
        micros, part = tup._micros, None
        if kept is None:
            self.unmatched = max(self.unmatched, micros)
        else:
            place = _count_until(kept[TIMES], micros)
            if place:
                part = kept[PARTS][place - 1]
            joined = kept[JOINED]
            if micros > joined:
                kept[JOINED] = micros
        if part is None:
            part = self._missing
        if part is not None:
            values = tuples.values_of(tup)
            values += part
            try:
                self._emit(values, time=tup)
            except EmitError as error:
                self._bolt.reject_result(values, error)


def _count_until(ordered: Sequence[int], micros: int) -> int:
    """Does as `bisect_right`, with comparisons in C."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) >> 1
        time = ordered[middle]
        if time <= micros:
            low = middle + 1
        else:
            high = middle
    return low
