"""The operator that keeps a table's current rows, and so can tell the next step each old one."""

from collections.abc import Callable, Sequence
from typing import Any

from rainband.topology.components.tables import TableFields
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.tuples import Tuple

from ..base import Operator
from ..keys import key_reader
from ..layouts import Layout, match_fields
from .updates import RETRACTIONS, RowUpdates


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
        on_new_key = None if self._closes_after is None else self._forget_with_window
        key = key_reader(self._fields, self._key)
        return RowUpdates(self, key, self._is_deleted, on_new_key).process

    def _forget_with_window(self, key: Any, tup: Tuple) -> None:
        self.wake(key, tup._micros + 1 + (self._closes_after or 0))

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        self.state.pop(key, None)

    def make_query_reader(self) -> Callable[[Sequence[Any]], Any]:
        return lambda row: dict(zip(self._fields, row, strict=True))
