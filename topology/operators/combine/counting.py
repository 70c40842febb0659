"""Counts keys before a shuffle, a whole list at a time. A word count spends its time here."""

from collections.abc import Callable, Iterator
from typing import Any

from rainband.topology.components.outlets import StageInput
from rainband.topology.core import raw
from rainband.topology.core.tuples import Tuple

SLOTS = 1 << 16
PROBES = 4


class Tally:
    def __init__(self) -> None:
        self.count = 0


class Tallies:
    """A count for each key, until `drain` takes them all.

    Short strings are counted in a flat hash table, which needs one memory access where a dict needs
    four. Other keys, and strings that find no free slot, are counted in a dict.
    """

    def __init__(self) -> None:
        self._table = bytearray()
        self._seated: list[tuple[str, int]] = []
        self._others: dict[Any, Tally] = {}

    def add_all(self, keys: list[Any]) -> int:
        """Counts each key once more. Returns how many different keys there now are."""
        if not self._table:
            self._table = bytearray(raw.slot_size() * SLOTS)
        for key in keys:
            slot = raw.seat(key, self._table, SLOTS, PROBES) if type(key) is str else -1
            if slot < 0:
                self._add(key)
            elif raw.count_in(self._table, slot, 1) == 1:
                self._seated.append((key, slot))
        return len(self._seated) + len(self._others)

    def drain(self) -> Iterator[tuple[Any, int]]:
        seated, self._seated = self._seated, []
        others, self._others = self._others, {}
        table, self._table = self._table, bytearray()
        for key, slot in seated:
            yield key, raw.count_in(table, slot, 0)
        for key, tally in others.items():
            yield key, tally.count

    def _add(self, key: Any) -> None:
        tally = self._others.get(key)
        if tally is None:
            tally = self._others[key] = Tally()
        tally.count += 1


class Counting(StageInput):
    """The input of a partial count. It counts a list of keys in one call, and passes on the rest.

    `flush` is called once there are `limit` different keys.
    """

    def __init__(
        self, single: StageInput, tallies: Tallies, limit: int, flush: Callable[[], None]
    ) -> None:
        self._single, self._tallies, self._limit, self._flush = single, tallies, limit, flush

    def take(self, tup: Tuple) -> None:
        self._single.take(tup)

    def take_values(self, values: list[Any]) -> bool:
        try:
            size = self._tallies.add_all(values)
        except TypeError:  # an unhashable key: `take` will fail the run, and name the value
            return False
        if size >= self._limit:
            self._flush()
        return True
