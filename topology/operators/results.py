"""Emits the results of many keys of an aggregate as blocks."""

from typing import Any

from ..components.batch import Block, PackedStamps
from ..core import nans, raw
from ..core.binary.packer import Packer
from ..core.errors import RECORD_ERRORS

MAX_ROWS = 16_384
IN_UTC = 2  # as `raw.new_time` has it


def finished(acc: list[Any], finishers: list[Any]) -> list[Any]:
    """Returns the results of some accumulators. `finishers` are those of their fold."""
    results = list(acc) if finishers else acc
    for place, result in finishers:
        results[place] = result(acc[place])
    return results


class Results:
    """Collects the rows of an aggregate. Call `send` before it emits more for their keys."""

    def __init__(self, bolt: Any, has_window: bool) -> None:
        self._bolt, self._finishers, self._key_count = bolt, bolt.fold.finishers, len(bolt.keys)
        width = self._key_count + 2 * has_window + len(bolt.fold.outputs)
        self._packers, self._times = [Packer() for _ in range(width)], Packer()
        self._size = 0

    def add_totals(self, keys: Any, state: Any) -> None:
        for key in keys:
            self._add(key, (), state[key])

    def add_window(self, accs: dict[Any, Any], start: int, end: int) -> None:
        """Adds the row of each key of a window in event time."""
        bounds = self._bolt.as_datetime(start), self._bolt.as_datetime(end)
        for key, acc in accs.items():
            if self._add(key, bounds, acc):
                self._times.add_integer(end - 1)

    def add_session(self, key: Any, acc: list[Any], start: int, end: int) -> None:
        if self._add(key, (raw.new_time(start, IN_UTC), raw.new_time(end, IN_UTC)), acc):
            self._times.add_integer(end - 1)

    def _add(self, key: Any, bounds: tuple[Any, ...], acc: list[Any]) -> bool:
        if self._size == MAX_ROWS:
            self.send()
        try:
            results = finished(acc, self._finishers)
        except RECORD_ERRORS as error:
            self._bolt.reject_window(key, bounds, error)
            return False
        for place in range(self._key_count):
            part = key if self._key_count == 1 else key[place]
            self._put(place, part if raw.is_never_nan(part) else nans.plain(part))
        for place in range(len(bounds)):
            self._put(self._key_count + place, bounds[place])
        for place in range(len(results)):
            self._put(self._key_count + len(bounds) + place, results[place])
        self._size += 1
        return True

    def _put(self, place: int, value: Any) -> None:
        packer = self._packers[place]
        packer.keep(value)

    def send(self) -> None:
        if self._size:
            self._size = 0
            stamps = PackedStamps.on_time(self._times.take_integers()) if self._times.size else None
            self._bolt.emit_block(Block([packer.take() for packer in self._packers], stamps))
