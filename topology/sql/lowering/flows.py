"""A stream with the operations that are yet to be done on it, and the step that does them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rainband.topology.arrow.compute.operations import (
    Compute,
    InZones,
    Operation,
    Pick,
    Repeat,
    Spell,
)
from rainband.topology.arrow.compute.step import ColumnStep
from rainband.topology.components.pipeline import Stage
from rainband.topology.components.tables import TableFields
from rainband.topology.core.tuples import Tuple
from rainband.topology.fluent.adding import add, shape_of
from rainband.topology.operators.stages import FlatMap
from rainband.topology.operators.tables.view import View

from ..relations import Key


@dataclass(frozen=True)
class Flow:
    """`streams` are several only for a union. The first operation picks their fields.

    `changes` says that their rows can change. `view` is how to query them, if that can be done.
    """

    streams: Sequence[Any]
    operations: tuple[Operation, ...]
    changes: bool
    notes: tuple[str, ...] = ()
    view: View | None = None

    def then(self, operation: Operation, note: str = "") -> "Flow":
        *before, last = self.operations
        if isinstance(last, Pick) and isinstance(operation, Pick):
            olds = {new: old for new, old in operation.names.items() if old is not None}
            names = {new: old and last.names[old] for new, old in operation.names.items()}
            types = {new: last.types[old] for new, old in olds.items() if old in last.types}
            return replace(self, operations=(*before, Pick(names, types, last.checks)))
        notes = (*self.notes, note) if note and note not in self.notes else self.notes
        return replace(self, operations=(*self.operations, operation), notes=notes)

    def is_just(self, names: Sequence[str]) -> bool:
        """Whether its one stream has these fields already, and nothing is left to do."""
        (first, *rest), stream = self.operations, self.streams[0]
        if rest or len(self.streams) > 1 or not isinstance(first, Pick) or first.checks:
            return False
        is_same = all(first.names[name] == name for name in names)
        return (
            is_same and set(names) == set(stream.fields) and self.changes == bool(shape_of(stream))
        )

    def added(
        self, name: str, types: Mapping[str, Any], key: Key, tasks: Any, *, keeps_time: bool
    ) -> Any:
        """Adds the step. The last operation must leave just the columns in `types`."""
        table, key_operations = None, None
        if key is not None and self.changes:
            may_drop = any(isinstance(one, Compute) for one in self.operations)  # or fail
            deletes = may_drop or any(getattr(shape_of(one), "deletes", 0) for one in self.streams)
            table = TableFields(list(types), key, deletes)
            nulls = Pick({column: column if column in key else None for column in types})
            if not any(isinstance(one, Repeat) for one in self.operations):  # which copies deletes
                key_operations = [*_giving(self.operations, set(key)), nulls]
        elif key is not None:  # its rows are all new, so the next step has none to take back
            table = TableFields(list(types), key, retracts=True)
        bolt = ColumnStep(self.operations, types, table, key_operations)
        inputs = dict(enumerate(self.streams)) if len(self.streams) > 1 else list(self.streams)
        added = add(
            self.streams[0], "select", name, lambda _: bolt, inputs, tasks, keeps_time=keeps_time
        )
        if self.view and key is not None and len(key) == len(self.view.key):
            stage = Stage(FlatMap, name, tuple(types), _OneRow(bolt), False)
            return replace(added, _view=self.view.then(stage))
        return added


def _giving(operations: Sequence[Operation], needed: set[str]) -> list[Operation]:
    """Returns as much of some operations as gives a key's columns, and drops no row."""
    found: list[Operation] = []
    for one in reversed(operations):
        if isinstance(one, Pick):
            found.append(replace(one, names={n: o for n, o in one.names.items() if n in needed}))
            needed = {old for new, old in one.names.items() if new in needed and old}
        elif isinstance(one, InZones):
            found.append(InZones([name for name in one.names if name in needed]))
        elif isinstance(one, Spell) and one.name in needed:
            found.append(one)
            needed = needed.union(one.parts)
        elif type(one) is Compute and needed.intersection(one.expressions):
            found.append(one)  # it has only the constants that extend a key
    return found[::-1]


@dataclass(frozen=True)
class _OneRow:
    """Runs a column step on the row that a query of its table has found."""

    bolt: ColumnStep

    def now(self) -> float:
        return time.time()

    def row_ids(self, count: int) -> list[str]:
        raise NotImplementedError("a table whose rows have ids has no view")

    def __call__(self, tup: Tuple) -> list[Any]:
        columns = {field: [value] for field, value in tup._asdict().items()}
        done = self.bolt.results(self.bolt.columnar(columns, 1, None), self)
        return [] if done.deletes() else list(zip(*done.lists(), strict=True))
