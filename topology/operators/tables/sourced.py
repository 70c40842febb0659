"""The operator that turns the changes which a spout reads into a table.

A database's log does not say everything. A truncate names no rows, and an update may leave out the
large values that it did not change. So this step keeps the rows, and completes each change.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rainband.topology.components.tables import CHANGES, TRUNCATES, TableFields
from rainband.topology.core import nans
from rainband.topology.core.graph import DEFAULT, ERRORS
from rainband.topology.core.tuples import Tuple, values_of

from ..keys import key_reader
from ..layouts import Layout
from .rows import Rows
from .updates import RETRACTIONS

Row = tuple[Any, ...]


class SourcedRows(Rows):
    """Keeps a spout's table. The state maps a key to (its row's values, its last version).

    It passes the spout's dead letters on, so that the table's `errors` has those of both steps.
    """

    def __init__(self, fields: TableFields, types: Mapping[str, object]) -> None:
        super().__init__(fields)
        self.layout = {**self.layout, "kind": "a spout's table"}
        self._types = dict(types)

    def output_types(self) -> Mapping[str, object]:
        return self._types

    def subscriptions(self, stream: Any) -> list[Any]:
        """Returns the step's inputs, given the spout's default stream."""
        keyed = [stream, stream[CHANGES]]
        grouped = [one.by(*self._key) if self._key else one.global_() for one in keyed]
        return [*grouped, stream[TRUNCATES].all(), stream[ERRORS].all()]

    def adapt(self, saved: Layout) -> None:
        for key, (row, version) in self.state.items():
            old = dict(zip(saved["fields"], row, strict=True))
            self.state[key] = tuple(map(old.get, self._fields)), version

    def make_query_reader(self) -> Callable[[Sequence[Any]], Any]:
        return lambda kept: dict(zip(self._fields, kept[0], strict=True))

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        self._key_of = key_reader(self._fields, self._key)
        self._retracts = self.task.has_subscribers(RETRACTIONS)
        self._truncated = self.shared.get("truncated")  # the greatest version of any truncate
        return self.process

    def process(self, tup: Tuple) -> None:
        if tup._stream == ERRORS:
            return self.emit(tup, stream=ERRORS) if self.task.index == 0 else None
        values = tuple(values_of(tup))
        if tup._stream == DEFAULT:
            return self._put(self._key_of(tup), values, None)
        row, (op, version, unchanged, old_key) = values[:-1], values[-1]
        if op == "truncate":
            self._truncate(version)
        elif _is_before(version, self._truncated):
            pass
        elif op == "delete":
            self._remove(self._key_of(tup), row)
        else:
            key = self._key_of(tup)
            if unchanged:
                row = self._completed(row, unchanged, key if old_key is None else _key(old_key))
            self._put(key, row, version)
        return None

    def _put(self, key: Any, row: Row, version: Any) -> None:
        old = self.state.get(key, (None,))[0]
        if old != row or repr(old) != repr(row):  # 1 == True, and 1.0 == Decimal("1.00")
            if self._retracts:
                if old is not None:
                    self.emit_delete(old, stream=RETRACTIONS)
                self.emit(row, stream=RETRACTIONS)
            self.emit(row)
        self.state[key] = row, version

    def _remove(self, key: Any, row: Row) -> None:
        kept = self.state.pop(key, None)
        if self._retracts and kept is not None:
            self.emit_delete(kept[0], stream=RETRACTIONS)
        self.emit_delete(row)

    def _truncate(self, version: Any) -> None:
        # A plain dict cannot change while it is iterated over. State on disk can.
        kept = list(self.state.items()) if isinstance(self.state, dict) else self.state.items()
        for key, (row, changed) in kept:
            if version is None or changed is None or changed < version:
                self._remove(key, row)
        if version is not None and not _is_before(version, self._truncated):
            self.shared["truncated"] = self._truncated = version

    def _completed(self, row: Row, unchanged: Sequence[str], key: Any) -> Row:
        if (kept := self.state.get(key)) is None:
            raise LookupError(
                f"the change leaves out {', '.join(map(repr, unchanged))} as unchanged, but this "
                f"task has no row with the key {key!r} to take that from. Have the source send "
                "whole rows, as PostgreSQL does after ALTER TABLE ... REPLICA IDENTITY FULL."
            )
        pairs = zip(self._fields, row, kept[0], strict=True)
        return tuple([old if field in unchanged else new for field, new, old in pairs])


def _is_before(version: Any, other: Any) -> bool:
    return version is not None and other is not None and version < other


def _key(values: Sequence[Any]) -> Any:
    parts = tuple(map(nans.findable, values))
    return parts[0] if len(parts) == 1 else parts
