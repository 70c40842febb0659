"""The operations of a column step. Each takes a chunk of rows, and returns another."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from .. import packing, rows
from ..casting import VALUE_ERRORS, cast
from ..columns import inferred, to_column
from .chunks import TIMESTAMP, Cells, Chunk
from .evaluation import Evaluator, Function

NOW = "now()"  # a column that every chunk has
_KEPT = "\0kept"  # a name that no column has
_FEW_ROWS = 64
_SHORTLISTED = 200  # fewer rows cost less to send than to look through


class Surroundings(Protocol):
    """What an operation may ask of its task."""

    def now(self) -> float: ...

    def row_ids(self, count: int) -> list[str]: ...


class Operation:
    def prepare(self) -> None:
        """Runs in the task, before the first chunk."""

    def apply(self, chunk: Chunk, task: Surroundings) -> Chunk:
        raise NotImplementedError


@dataclass(frozen=True)
class Pick(Operation):
    """Keeps some columns. It maps each new name to an old one, or to None for a column of nulls.

    It gives them `types`, and with `checks` refuses the values that do not fit those.
    """

    names: Mapping[str, str | None]
    types: Mapping[str, Any] = field(default_factory=dict)
    checks: bool = False

    def apply(self, chunk: Chunk, task: Surroundings) -> Chunk:
        columns = {}
        for new, old in self.names.items():
            cells = Cells(None, [None] * chunk.size) if old is None else chunk.columns[old]
            try:
                columns[new] = cells.typed(self.types.get(new), checks=self.checks)
            except VALUE_ERRORS as error:
                raise TypeError(
                    f"the field {old!r} does not fit its type: {error}. Convert it in a step "
                    "before, or give its real type with typed()"
                ) from None
        return chunk.with_columns(columns)


@dataclass(frozen=True)
class Compute(Operation):
    """Adds a column for each expression, which is its SQL and its type."""

    expressions: Mapping[str, tuple[str, Any]]
    reads: Mapping[str, Any]
    functions: Sequence[Function] = ()

    def apply(self, chunk: Chunk, task: Surroundings) -> Chunk:
        pairs = zip(self.expressions.items(), self._arrays(chunk, task), strict=True)
        made = {name: Cells.of(cast(array, kind)) for (name, (_, kind)), array in pairs}
        return chunk.with_columns({**chunk.columns, **made})

    def prepare(self) -> None:
        self._evaluate.prepare()

    def _arrays(self, chunk: Chunk, task: Surroundings) -> list[Any]:
        arrays = [
            pa.repeat(pa.scalar(round(task.now() * 1e6), TIMESTAMP), chunk.size)
            if name == NOW
            else chunk.columns[name].array()
            for name in self.reads
        ]
        return self._evaluate(arrays, chunk.size)

    @cached_property
    def _evaluate(self) -> Evaluator:
        texts = [text for text, _ in self.expressions.values()]
        return Evaluator(texts, self.reads, self.functions)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.expressions, self.reads, self.functions)


class Keep(Compute):
    """Keeps the rows for which its one expression is true."""

    def apply(self, chunk: Chunk, task: Surroundings) -> Chunk:
        return _where(chunk, self._arrays(chunk, task)[0])


class KeepAndCompute(Operation):
    """A `Keep` and the `Compute` after it. For a few rows, one call of DataFusion does both."""

    def __init__(self, keep: Keep, compute: Compute) -> None:
        (condition,) = keep.expressions.values()
        self._keep, self._compute = keep, compute
        expressions = {**compute.expressions, _KEPT: condition}
        self._both = Compute(expressions, {**keep.reads, **compute.reads})

    def prepare(self) -> None:
        for operation in self._keep, self._compute, self._both:
            operation.prepare()

    def apply(self, chunk: Chunk, task: Surroundings) -> Chunk:
        if chunk.size <= _FEW_ROWS:
            with contextlib.suppress(*VALUE_ERRORS):  # perhaps for a row that is not to be kept
                both = self._both.apply(chunk, task)
                return _where(both, both.columns[_KEPT].array())
        kept = self._keep.apply(chunk, task)
        return self._compute.apply(kept, task) if kept.size else kept


def paired(operations: Sequence[Operation]) -> list[Operation]:
    """Joins each `Keep` with a `Compute` after it, unless either calls a Python function."""
    joined: list[Operation] = []
    for one in operations:
        last = joined[-1] if joined else None
        if type(last) is Keep and type(one) is Compute and not (last.functions or one.functions):
            joined[-1] = KeepAndCompute(last, one)
        else:
            joined.append(one)
    return joined


def _where(chunk: Chunk, condition: Any) -> Chunk:
    if condition.true_count == chunk.size:
        return chunk
    return chunk.take(pc.indices_nonzero(condition).view(pa.int64()))


@dataclass(frozen=True)
class Repeat(Operation):
    """Gives `count` copies of each row, numbered from 0 in the column `name`."""

    name: str
    count: int

    def apply(self, chunk: Chunk, task: Surroundings) -> Chunk:
        places = pa.arange(0, chunk.size * self.count)
        sources = pc.divide(places, self.count)
        copies, numbers = chunk.take(sources), pc.subtract(places, pc.multiply(sources, self.count))
        return copies.with_columns({**copies.columns, self.name: Cells.of(numbers)})


@dataclass(frozen=True)
class Shortlist(Operation):
    """Drops rows that `n` others of their group beat by the column `by`, ahead of a `top`.

    It keeps ties, and keeps all rows if it cannot be sure or they are few.
    """

    keys: Sequence[str]
    by: str
    ascending: bool
    n: int

    def apply(self, chunk: Chunk, task: Surroundings) -> Chunk:
        try:
            return chunk if chunk.size < _SHORTLISTED else self._shortened(chunk)
        except VALUE_ERRORS:  # such as for a sum that is too large for Arrow
            return chunk

    def _shortened(self, chunk: Chunk) -> Chunk:
        if (scores := self._scores(chunk)) is None:
            return chunk
        groups, count = pa.repeat(0, chunk.size), 1
        for name in self.keys:
            codes, size = _numbered(chunk.columns[name].array())
            if count > 1:
                codes, size = _numbered(pc.add(pc.multiply(groups, size), codes))
            groups, count = codes, size
        if count * self.n > chunk.size * 2:
            return chunk
        kept = packing.contenders(rows.packed(groups), rows.packed(scores), count, self.n)
        return chunk.take(rows.unpacked(kept)) if len(kept) < 8 * chunk.size else chunk

    def _scores(self, chunk: Chunk) -> Any:
        """Returns floats that are greater for better rows. Rounding can only make more ties."""
        array = chunk.columns[self.by].array()
        if array.null_count or (array.type == pa.float64() and pc.is_nan(array).true_count):
            return None
        array = array.view(pa.int64()) if pa.types.is_timestamp(array.type) else array
        scores = array.cast(pa.float64(), safe=False)
        return pc.negate(scores) if self.ascending else scores


def _numbered(array: Any) -> tuple[Any, int]:
    """Returns a number for each value, which equal values share, and how many there are."""
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    return encoded.indices.cast(pa.int64()), len(encoded.dictionary)


@dataclass(frozen=True)
class Identify(Operation):
    """Adds a column with a value that no other row of the step ever has."""

    name: str

    def apply(self, chunk: Chunk, task: Surroundings) -> Chunk:
        ids = Cells(pa.string(), task.row_ids(chunk.size))
        return chunk.with_columns({**chunk.columns, self.name: ids})


@dataclass(frozen=True)
class Spell(Operation):
    """Adds a column of text, which is equal for two rows only if some columns all are."""

    name: str
    parts: Sequence[str]

    def apply(self, chunk: Chunk, task: Surroundings) -> Chunk:
        parts = [map(_spelling, chunk.columns[name].values()) for name in self.parts]
        texts = Cells(pa.string(), list(map(", ".join, zip(*parts, strict=True))))
        return chunk.with_columns({**chunk.columns, self.name: texts})


def _spelling(value: Any) -> str:
    if isinstance(value, Decimal):
        return str(value.as_integer_ratio())
    if isinstance(value, str | bytes):
        return repr(value)
    return str(value + 0.0 if isinstance(value, float) else value)  # -0.0 is 0.0


@dataclass(frozen=True)
class InZones(Operation):
    """Gives the datetimes of some columns the zones of their types, for a query's result."""

    names: Sequence[str]

    def apply(self, chunk: Chunk, task: Surroundings) -> Chunk:
        zoned = {n: Cells(None, rows.to_values(chunk.columns[n].array())) for n in self.names}
        return chunk.with_columns({**chunk.columns, **zoned})


@dataclass(frozen=True)
class MapBatch(Operation):
    """Calls a function with a `RecordBatch`. If `time` names a column, that traces its rows."""

    function: Callable[[Any], Any]
    outputs: Sequence[str]
    time: str | None

    def apply(self, chunk: Chunk, task: Surroundings) -> Chunk:
        batch = pa.record_batch({name: _array(cells) for name, cells in chunk.columns.items()})
        table = _table(self.function(batch))
        if set(table.schema.names) != set(self.outputs) or table.num_columns != len(self.outputs):
            raise ValueError(
                f"map_batches() has the outputs {list(self.outputs)}, but its function returned "
                f"the columns {table.schema.names}."
            )
        columns = {name: Cells.of(table[name].combine_chunks()) for name in self.outputs}
        if self.time is None or not len(table):
            return Chunk(columns, len(table), Cells.of(pa.repeat(0, len(table))), is_traced=False)
        before = batch[self.time]
        origin = pc.index_in(columns[self.time].typed(before.type, checks=True).array(), before)
        if origin.null_count:
            raise ValueError(
                f"map_batches() has changed {self.time!r}, which is the event time. Put the new "
                "value in another column."
            )
        return chunk.take(origin).with_columns(columns)


def _array(cells: Cells) -> Any:
    if cells.type is not None:
        return cells.array()
    return to_column(cells.values(), inferred(cells.values(), pa.null()))


def _table(made: Any) -> Any:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(made, pandas.DataFrame):
        return pa.Table.from_pandas(made, preserve_index=False)
    if not hasattr(made, "__arrow_c_stream__") and not isinstance(made, Mapping):
        raise TypeError(
            f"map_batches() needs its function to return an Arrow batch or table, or a Polars or "
            f"pandas DataFrame, not a {type(made).__name__}."
        )
    return pa.table(made)


def growth(operations: Sequence[Operation]) -> int:
    """Returns the most rows that one row can become."""
    counts = (one.count for one in operations if isinstance(one, Repeat))
    return max(itertools.accumulate(counts, int.__mul__), default=1)
