"""The compiled path of the `top` of a table, which keeps all of each group's rows in order."""

from typing import Any

from rainband.topology.core import raw, tuples
from rainband.topology.core.tuples import Tuple

from ..keys import KeyReader
from .ordering import RowOrder

RUN = 512  # rows; a run of twice as many is split, so that a change moves few


class Standings:
    """Keeps a group as a list of runs, which are lists of rows. No run is empty.

    Before a group's first change, it notes the group's first `n` rows in the bolt's `changed`.
    """

    def __init__(self, bolt: Any, key: KeyReader, n: int, order: RowOrder) -> None:
        self._bolt, self._state, self._changed = bolt, bolt.state, bolt.changed
        self._key, self._n, self._order = key, n, order

    def process(self, tup: Tuple) -> None:
        key = self._key.read(tup)
        runs = self._state.get(key)
        if runs is None:
            runs = self._state[key] = raw.untracked([])
            self._bolt.forget_with_window(key, tup)
        if key not in self._changed:
            self._changed[key] = self.best(runs)
        if tup._deleted:
            self._remove(runs, tuples.row_of(tup))
        else:
            self.insert(runs, tuples.row_of(tup))

    def best(self, runs: list[Any]) -> list[Any]:
        found: list[Any] = []
        for run in runs:
            found += run[: self._n - len(found)]
            if len(found) == self._n:
                break
        return found

    def insert(self, runs: list[Any], row: Any) -> None:
        if not runs:
            runs.append(raw.untracked([row]))
            return
        index = self._run_for(runs, row)
        run = runs[index]
        run.insert(self._order.place_in(run, row), row)
        if len(run) >= 2 * RUN:
            runs[index : index + 1] = raw.untracked(run[:RUN]), raw.untracked(run[RUN:])

    def _remove(self, runs: list[Any], row: Any) -> None:
        if not runs:
            return
        index = self._run_for(runs, row)
        run = runs[index]
        place = self._order.place_in(run, row) - 1
        if place >= 0 and not self._order.precedes(run[place], row):
            del run[place]
            if not run:
                del runs[index]

    def _run_for(self, runs: list[Any], row: Any) -> int:
        """Returns the index of the last run whose first row a row does not precede, or else 0."""
        low, high = 1, len(runs)
        while low < high:
            middle = (low + high) >> 1
            if self._order.precedes(row, runs[middle][0]):
                high = middle
            else:
                low = middle + 1
        return low - 1
