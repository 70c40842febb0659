"""The operator that keeps a table's current rows, and so can tell the next step each old one."""

from collections.abc import Callable, Sequence
from typing import Any

from rainband.topology.components.tables import TableFields
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.tuples import Tuple, values_of

from ..base import Operator
from ..folds import key_reader
from ..layouts import Layout, match_fields

RETRACTIONS = "retractions"


class Rows(Operator):
    """Its state maps a key to its row's values.

    The default stream passes the changes on. The stream "retractions" deletes each old row, with
    all its values, before the new one comes. With `closes_after`, the rows are a window's results,
    and each is forgotten once the watermark is that far past its window.
    """

    def __init__(
        self,
        fields: TableFields,
        is_deleted: Callable[[Tuple], object] | None = None,
        closes_after: int | None = None,
    ) -> None:
        self._fields, self._key = tuple(fields), fields.shape.key
        layout = {"kind": "a table", "keys": self._key, "fields": self._fields}
        super().__init__(closes_after is not None, layout)
        self._is_deleted, self._closes_after = is_deleted, closes_after
        self.outputs = {DEFAULT: fields, RETRACTIONS: TableFields(fields, self._key, retracts=True)}
        if self._key and closes_after is None:
            self.unbounded_state = "a row for each key"

    def adapt(self, saved: Layout) -> None:
        rearranged = match_fields("its input", saved["fields"], self._fields)
        for key, row in self.state.items():
            self.state[key] = rearranged(row)

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        state, emit, emit_delete = self.state, self.emit, self.emit_delete
        key_of, is_deleted = key_reader(self._fields, self._key), self._is_deleted
        passes_on, retracts = map(self.task.has_subscribers, (DEFAULT, RETRACTIONS))
        closes_after = self._closes_after

        def process(tup: Tuple) -> None:
            key, row = key_of(tup), tuple(values_of(tup))
            old = state.get(key)
            if retracts and old is not None:
                emit_delete(old, stream=RETRACTIONS)
            if tup._deleted or (is_deleted is not None and is_deleted(tup)):
                emit_delete(row)
                state.pop(key, None)
                return
            if retracts:
                emit(row, stream=RETRACTIONS)
            if passes_on or not retracts:  # a watcher sees only what is emitted
                emit(row)
            state[key] = row  # last, since an emit may raise
            if closes_after is not None and old is None:
                self.wake(key, tup._micros + 1 + closes_after)

        return process

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        self.state.pop(key, None)

    def make_query_reader(self) -> Callable[[Sequence[Any]], Any]:
        return lambda row: dict(zip(self._fields, row, strict=True))
