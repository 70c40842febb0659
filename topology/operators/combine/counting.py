"""Counting the rows of each value before a shuffle, a whole list at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rainband.topology.core import raw
from rainband.topology.core.tuples import Tuple

from ..stages import FusedOutlet, StageInput

SLOTS = 1 << 16
PROBES = 4


class Tally:
    def __init__(self) -> None:
        self.count = 0


class Tallies:
    """Short texts are counted in a table, in which one look at memory does what a dict takes four
    for. A text keeps its slot until `drain`. Other keys, and texts that find none, go to a dict.
    """

    def __init__(self) -> None:
        self._table = bytearray()
        self._seated: list[tuple[str, int]] = []
        self._others: dict[Any, Tally] = {}

    def add_all(self, keys: list[Any]) -> int:
        """Returns how many different keys it now has."""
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


class Counting(FusedOutlet):
    """The outlet of the stage before a count. It calls `flush` at `limit` different keys."""

    def __init__(
        self,
        name: str,
        fields: tuple[str, ...],
        next: StageInput,
        tallies: Tallies,
        limit: int,
        flush: Callable[[], None],
    ) -> None:
        FusedOutlet.__init__(self, name, fields, next)
        self._tallies, self._limit, self._flush = tallies, limit, flush

    def send_bare(self, values: Iterable[Any], parent: Tuple) -> None:
        size = -1
        if type(values) is list:
            try:
                size = self._tallies.add_all(values)
            except TypeError:  # the run ends, and the slow way names the value
                size = -1
        if size < 0:
            FusedOutlet.send_bare(self, values, parent)
        else:
            self._counted(values)
            if size >= self._limit:
                self._flush()

    def _counted(self, values: Any) -> None:
        self.passed += len(values)
        for tap in self.taps:
            for value in values:
                if not tap.open:
                    break
                tap.offer((value,))
