"""The bolt that runs a list of operations on columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import pyarrow as pa

from rainband.topology.components.columnar import ColumnBolt, Combination, Stamps
from rainband.topology.components.tables import TableFields
from rainband.topology.core.binary.packed import Packed
from rainband.topology.core.errors import RECORD_ERRORS, as_exception
from rainband.topology.core.graph import Timing

from . import combining, offered
from .chunks import Cells, Chunk
from .operations import MapBatch, Operation, Pick, Surroundings, growth, paired

T = TypeVar("T")

MAX_RESULTS = 2**17  # rows of one chunk, where a row can become several


class ColumnStep(ColumnBolt):
    """Runs operations, of which the first picks the fields to read, and the last those in `types`.

    Over a table it needs a `key`, and `key_operations` that give a row's key and nulls. A row then
    becomes a delete if it was one, if an operation drops it, or if it is a dead letter. Operations
    that only pick and repeat need none, since they pass a delete on as it is.
    """

    def __init__(
        self,
        operations: Sequence[Operation],
        types: Mapping[str, Any],
        table: TableFields | None = None,
        key_operations: Sequence[Operation] | None = None,
    ) -> None:
        first = operations[0]
        assert isinstance(first, Pick)
        self._operations, self._key_operations = paired(operations), key_operations
        self._types = types
        self.reads = [name for name in first.names.values() if name is not None]
        self.outputs = tuple(types) if table is None else table
        self.traces_rows = all(one.time for one in operations if isinstance(one, MapBatch))
        self._rows = 0

    def output_types(self) -> Mapping[str, object]:
        return {name: kind for name, kind in self._types.items() if kind is not None}

    def open(self) -> None:
        """Loads the libraries now, which takes longer than the first rows should wait."""
        super().open()
        for operation in self._operations:
            operation.prepare()

    def row_ids(self, count: int) -> list[str]:
        prefix, self._rows = f"{self.task.incarnation}.{self.task.index}.", self._rows + count
        return [f"{prefix}{number}" for number in range(self._rows - count, self._rows)]

    def columnar(self, columns: Mapping[str, Any], size: int, deletes: list[bool] | None) -> Chunk:
        cells = {name: Cells.of(column) for name, column in columns.items()}
        return Chunk(cells, size, None, Cells.of(deletes) if deletes else None)

    def joined(self, batches: Sequence[Any], fields: Sequence[str]) -> Chunk:
        batches = [one.select(fields) for one in batches]
        batch = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        return self.columnar(columns, len(batch), None)

    def event_times(self, batch: Any, timing: Timing | None) -> bytes | None:
        return offered.event_times(batch, timing)

    def can_combine(self, combination: Combination) -> bool:
        is_table = isinstance(self.outputs, TableFields) and not self.outputs.shape.retracts
        return not is_table and combining.is_possible(combination, self._types)

    def prepare_to_combine(self) -> None:
        combining.prepare()

    def combine(
        self, results: Any, combination: Combination, stamps: Stamps, floor: int
    ) -> tuple[list[Packed] | None, Chunk | None]:
        return combining.combine(results, combination, stamps, floor)

    def compute(self, rows: Any, finish: Callable[[Any], T]) -> Iterator[T]:
        most = max(MAX_RESULTS // growth(self._operations), 1)
        ranges = [(at, min(at + most, rows.size)) for at in range(0, rows.size, most)][::-1]
        while ranges:
            start, stop = ranges.pop()
            part = rows if stop - start == rows.size else rows.cut(start, stop)
            try:
                done = self.results(part, self)
                finished = [finish(done)] if done.size else []
            except RECORD_ERRORS as error:
                if part.size > 1:
                    ranges += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
                    continue
                self.reject(part.record(), as_exception(error))
                finished = self._withdrawal(part, finish)
            yield from finished

    def results(self, chunk: Chunk, task: Surroundings) -> Chunk:
        if self._key_operations is None:
            return _applied(self._operations, chunk, task)
        own, deletes = Chunk(chunk.columns, chunk.size), chunk.deletes()
        live = own.take([row for row, gone in enumerate(deletes) if not gone]) if deletes else own
        done = _applied(self._operations, live, task)
        if done.size == chunk.size:
            return Chunk(done.columns, chunk.size, chunk.origin)
        kept, deletes = (done.origins() or []) if done.size else [], [True] * chunk.size
        for row in kept:
            deletes[row] = False
        gone = own.take([row for row, is_gone in enumerate(deletes) if is_gone])
        keys, columns = _applied(self._key_operations, gone, task), {}
        for name, cells in keys.columns.items():
            sources = iter(done.columns[name].values() if kept else ()), iter(cells.values())
            columns[name] = Cells(None, [next(sources[is_gone]) for is_gone in deletes])
        return Chunk(columns, chunk.size, chunk.origin, Cells.of(deletes))

    def _withdrawal(self, row: Chunk, finish: Callable[[Any], T]) -> list[T]:
        """Returns the delete of a table's row that has failed, unless its key fails too."""
        if not isinstance(self.outputs, TableFields) or self._key_operations is None:
            return []
        if not self.outputs.shape.deletes:
            return []  # its sink may only append, so the old row stands
        try:
            gone = Chunk(row.columns, 1, row.origin, Cells.of([True]))
            return [finish(self.results(gone, self))]
        except RECORD_ERRORS:
            return []


def _applied(operations: Sequence[Operation], chunk: Chunk, task: Surroundings) -> Chunk:
    for operation in operations:
        if not chunk.size:
            break
        chunk = operation.apply(chunk, task)
    return chunk
