"""The compiled paths of a table's rows and of its aggregate, which run for each change."""

from typing import Any

from rainband.topology.core import tuples
from rainband.topology.core.tuples import Tuple

from ..keys import KeyReader
from ..removal.bags import Bags

RETRACTIONS = "retractions"


class RowUpdates:
    """Applies each change to the state of a `Rows`, and emits it."""

    def __init__(self, bolt: Any, key: KeyReader, is_deleted: Any, on_new_key: Any) -> None:
        self._state, self._emit, self._emit_delete = bolt.state, bolt.emit, bolt.emit_delete
        self._key, self._is_deleted, self._on_new_key = key, is_deleted, on_new_key
        self._retracts: bool = bolt.task.has_subscribers(RETRACTIONS)

    def process(self, tup: Tuple) -> None:
        key, row = self._key.read(tup), tuples.row_of(tup)
        deleted = tup._deleted or (self._is_deleted is not None and self._is_deleted(tup))
        old = self._state.get(key)
        if self._retracts and old is not None:
            self._emit_delete(old, stream=RETRACTIONS)
        if deleted:
            self._emit_delete(row)
            self._state.pop(key, None)
            return
        if self._retracts:
            self._emit(row, stream=RETRACTIONS)
        self._emit(row)
        self._state[key] = row  # last, since an emit may raise
        if old is None and self._on_new_key is not None:
            self._on_new_key(key, tup)


class GroupUpdates:
    """Adds each row to its group in the state of a `TableTotals`, or takes it back."""

    def __init__(self, bolt: Any, key: KeyReader, id: KeyReader, bags: Bags) -> None:
        self._bolt, self._state, self._changed = bolt, bolt.state, bolt.changed
        self._key, self._id, self._bags = key, id, bags

    def process(self, tup: Tuple) -> None:
        key, id = self._key.read(tup), self._id.read(tup)
        group = self._state.get(key)
        if group is None:
            group = self._state[key] = [0, self._bags.start(), None]
            self._bolt.forget_with_window(key, tup)
        if key not in self._changed:
            self._changed[key] = group[0] > 0  # whether the next step has a row for it
        if not tup._deleted:
            try:
                self._bags.add(group[1], id, self._bags.read(tup))
            except BaseException:
                group[2] = group[2] or set()
                group[2].add(id)
                raise
            group[0] += 1
        elif group[2] is not None and id in group[2]:
            group[2].remove(id)
        else:
            self._bags.remove(group[1], id, self._bags.read(tup))
            group[0] -= 1
