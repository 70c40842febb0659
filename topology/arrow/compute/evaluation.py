"""Has DataFusion type and evaluate SQL expressions.

Planning a query takes it a millisecond or more, so each plan is made once and run for many chunks.
A plan cannot be given another table, so it reads its rows from a function, as one list of structs.
"""

import functools
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from ..casting import cast
from .chunks import Cells

_RUNS = 1000  # of one plan, which keeps the metrics of each
_SETTINGS = {
    "datafusion.execution.target_partitions": "1",
    "datafusion.execution.batch_size": str(2**24),
    "datafusion.execution.time_zone": "UTC",
    "datafusion.sql_parser.map_string_types_to_utf8view": "false",
    "datafusion.sql_parser.recursion_limit": "500",
}
_NOISE = re.compile(
    r"(?s).*caused by\s|(?:DataFusion|Arrow|Execution|Compute|Cast|Parser|External) error: "
    r"|Error during planning: |Internal error: |This issue was likely caused.*"
    r"| ?(?:No function matches|You might need).*"
)
_planning = threading.Lock()


class Function(NamedTuple):
    """A Python function that a query can call. `takes_none` has a flag for each argument."""

    name: str
    call: Callable[..., Any]
    arguments: tuple[Any, ...]
    takes_none: tuple[bool, ...]
    result: Any
    takes_arrays: bool = False  # it gets whole columns, and returns one

    @property
    def sql_name(self) -> str:
        return f"python_{self.name.encode().hex()}"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Evaluator:
    """Evaluates some expressions over columns of given types."""

    def __init__(
        self, texts: Sequence[str], types: Mapping[str, Any], functions: Sequence[Function] = ()
    ) -> None:
        self._texts, self._types, self._functions = texts, types, functions
        self._rows: Any = None
        self._raised: BaseException | None = None  # by a Python function, as it was
        self._plan: Any = None
        self._runs = 0

    def prepare(self) -> None:
        self._plan, self._runs = self._planned(), 0
        _bounds(1)  # the first list that Arrow converts has it import pandas, if that is there

    def __call__(self, arrays: Sequence[Any], size: int) -> list[Any]:
        """Returns an array for each expression. It raises if any row cannot be computed."""
        arrays = arrays or [pa.nulls(size, pa.bool_())]  # a struct needs a field to have a length
        structs = pa.StructArray.from_arrays(arrays, [f"c{n}" for n in range(len(arrays))])
        self._rows = pa.ListArray.from_arrays(_bounds(size), structs)
        try:
            if self._plan is None or self._runs >= _RUNS:
                self.prepare()
            self._runs += 1
            stream, batches = _context().execute(self._plan, 0), list[Any]()
            while sum(map(len, batches)) < size:  # to ask past the last costs a change of threads
                batches.append(next(stream).to_pyarrow())
        except BaseException as error:
            if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
                raise
            raised, self._raised = self._raised, None
            raise raised or ValueError(_NOISE.sub("", str(error)).strip()) from None
        finally:
            self._rows = None
        return list((batches[0] if len(batches) == 1 else pa.concat_batches(batches)).columns)

    def _planned(self) -> Any:
        context, make_udf = _context(), _library().udf
        kinds = [*self._types.values()] or [pa.bool_()]
        rows = pa.list_(pa.struct([(f"c{n}", kind) for n, kind in enumerate(kinds)]))
        udfs = {"rainband_rows": (lambda _: self._rows, [pa.int64()], rows, "volatile")}
        for one in self._functions:
            call = functools.partial(self._call, one)
            udfs[one.sql_name] = call, list(one.arguments), one.result, "stable"
        columns = ", ".join(f"r['c{n}'] AS {quoted(name)}" for n, name in enumerate(self._types))
        results = ", ".join(f"{text} AS r{n}" for n, text in enumerate(self._texts))
        source = f"SELECT {columns or 'r'} FROM (SELECT unnest(rainband_rows(0)) AS r)"
        with _planning:
            for name, udf in udfs.items():
                context.register_udf(make_udf(*udf, name=name))
            try:
                return context.sql(f"SELECT {results} FROM ({source})").execution_plan()
            finally:
                for name in udfs:
                    context.deregister_udf(name)

    def _call(self, function: Function, *arrays: Any) -> Any:
        try:
            if function.takes_arrays:
                return function.call(*arrays)
            columns = [Cells.of(array).values() for array in arrays]
            strict = [at for at, takes in enumerate(function.takes_none) if not takes]
            if any(arrays[at].null_count for at in strict):
                rows = zip(*columns, strict=True)
                made = [
                    None if any(row[at] is None for at in strict) else function.call(*row)
                    for row in rows
                ]
            else:
                made = list(map(function.call, *columns))
            try:
                return cast(
                    Cells.of(made).typed(function.result, checks=True).array(), function.result
                )
            except (TypeError, ValueError) as error:
                raise TypeError(f"{function.name}() returned another type: {error}") from None
        except BaseException as error:
            self._raised = error
            raise


@functools.lru_cache(maxsize=64)
def _bounds(size: int) -> Any:
    return pa.array([0, size], pa.int32())


@functools.lru_cache(maxsize=4096)
def type_of(text: str, operands: tuple[Any, ...]) -> Any:
    """Returns the type of an expression over columns called c0, c1 and so on.

    It raises `ValueError` if DataFusion refuses the expression, or one with no column fails.
    """
    evaluate = Evaluator([text], {f"c{n}": kind for n, kind in enumerate(operands)})
    return evaluate([pa.nulls(1, kind) for kind in operands], 1)[0].type


def value_of(text: str) -> Any:
    """Returns the Arrow scalar of a constant expression, or raises `ValueError`."""
    return Evaluator([text], {})([], 1)[0][0]


@functools.cache
def function_names() -> tuple[frozenset[str], frozenset[str]]:
    """Returns the names of DataFusion's scalar functions, and of its other functions."""
    context = _context()
    return frozenset(context.udfs()), frozenset([*context.udafs(), *context.udwfs()])


def _library() -> Any:
    os.environ.setdefault("TOKIO_WORKER_THREADS", "1")
    import datafusion

    return datafusion


@functools.cache
def _context() -> Any:
    return _library().SessionContext(_library().SessionConfig(_SETTINGS))
