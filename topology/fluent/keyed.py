"""Adds the steps that keep state by key and have one input, apart from windows."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, Final, Literal

from ..components.tables import TableFields
from ..core import checks
from ..core.errors import TopologyError
from ..core.sizing import Tasks
from ..core.times import Duration, span
from ..operators.agg import Aggregate
from ..operators.base import BOUNDS, Operator
from ..operators.folds import Accumulators, slots
from ..operators.ordered.distinct import Distinct
from ..operators.ordered.holding import InOrder
from ..operators.ordered.rolling import Rolling
from ..operators.tables.aggregate import TableTotals
from ..operators.tables.rows import Rows
from ..operators.tables.running import RunningTotals
from ..operators.tables.top import RANK, StreamRanking, TableRanking
from ..operators.totals import Totals
from .adding import (
    add_grouped,
    keys_of,
    need_time,
    refuse_reserved,
    refuse_table,
    retractions,
    several_steps,
    shape_of,
)
from .facts import carried, result_types

CHECKPOINT: Final = "checkpoint"
SWEEPS = 4  # how often `distinct` frees keys within its `within`, when it goes by the clock


def aggregate(
    source: Any,
    aggregates: Mapping[str, Aggregate],
    every: Duration | Literal["checkpoint"] | None,
    name: str | None,
    tasks: Tasks | None,
) -> Any:
    stream, keys = keys_of(source)
    refuse_reserved(name=name, tasks=tasks, every=every)
    if shape := shape_of(stream):
        if every not in (None, CHECKPOINT):
            raise TopologyError(
                "An aggregate of a table sends its changes at each checkpoint, so leave every= out."
            )
        totals = TableTotals(stream.fields, shape.key, keys, aggregates, _closes(stream, keys))
        added = _add_merging("aggregate", totals, stream, keys, name, tasks)
        return aggregated(added, stream, keys, aggregates)
    fold, timed = Accumulators(stream.fields, aggregates), stream._topology._is_timed(stream)
    bolt: Totals
    if every == CHECKPOINT:
        bolt = RunningTotals(stream.fields, keys, fold, timed)
    else:
        period = None if every is None else span("every", every)
        bolt = Totals(stream.fields, keys, fold, period, timed)
    added = add_grouped("aggregate", bolt, stream, keys, name, tasks, keeps_time=False)
    return aggregated(added, stream, keys, aggregates)


def aggregated(
    added: Any, stream: Any, keys: Sequence[str], aggregates: Mapping[str, Aggregate]
) -> Any:
    """Gives an aggregate's stream the types of its key and its results."""
    kept, results = {key: key for key in keys}, partial(result_types, stream, aggregates)
    return carried(added, stream, kept, keeps_time=False, types=results)


def top(source: Any, n: int, by: Any, ascending: Any, name: str | None, tasks: Tasks | None) -> Any:
    stream, keys = keys_of(source)
    checks.count("The n of top()", n, least=1)
    order = stream._key(tuple(by) if isinstance(by, list | tuple) else (by,), "top")
    ways = ascending if isinstance(ascending, list | tuple) else [ascending] * len(order)
    if len(ways) != len(order) or not all(isinstance(way, bool) for way in ways):
        raise TopologyError(
            f"ascending is True or False, or a list of those for the fields of by=, not "
            f"{ascending!r}."
        )
    shape = shape_of(stream)
    row_key = shape.key if shape else None
    kind = TableRanking if shape else StreamRanking
    bolt = kind(stream.fields, row_key, keys, n, order, ways, _closes(stream, keys))
    added = _add_merging("top", bolt, stream, keys, name, tasks)
    return carried(added, stream, keeps_time=False, types=lambda: {RANK: int})


def to_table(stream: Any, key: Any, deleted: Any, name: str | None, tasks: Tasks | None) -> Any:
    refuse_table("to_table", stream)
    topology = stream._topology
    if key is None:
        key = list(topology._known_key(stream))
        key += [BOUNDS[0]] if BOUNDS[0] in stream.fields and BOUNDS[0] not in key else []
        if not key:
            raise TopologyError(
                f"The stream of {stream.component!r} has no known key. Name the fields that "
                "identify a row, as in to_table('id')."
            )
    fields = TableFields(stream.fields, key, deletes=deleted is not None)
    if isinstance(deleted, str):
        deleted = _Flag(stream._key((deleted,), "to_table")[0], stream.fields)
    elif deleted is not None:
        checks.function("to_table", deleted, yields=False)
    derived = f"{stream.component}/table"
    if name is None and topology._step_of(stream).named and derived not in topology._steps:
        name = derived  # this is as lasting as the name of the step before
    added = add_grouped("to_table", Rows(fields, deleted), stream, fields.shape.key, name, tasks)
    return carried(added, stream)


def distinct(
    stream: Any,
    fields: Sequence[str],
    within: Duration | None,
    name: str | None,
    tasks: Tasks | None,
) -> Any:
    refuse_table("distinct", stream, "For its distinct values, use by(...).aggregate(). ")
    keys = stream._key(tuple(fields) or stream.fields, "distinct")
    memory = None if within is None else span("within", within)
    timed = stream._topology._is_timed(stream)
    tick = memory / 1e6 / SWEEPS if memory and not timed else None
    bolt = Distinct(stream.fields, keys, memory, timed)
    added = add_grouped("distinct", bolt, stream, keys, name, tasks, tick=tick and max(tick, 0.1))
    return carried(added, stream)


def in_order(source: Any, name: str | None, tasks: Tasks | None) -> Any:
    stream, keys = keys_of(source)
    refuse_table("in_order", stream)
    need_time("in_order()", stream)
    added = add_grouped("in_order", InOrder(stream.fields, keys), stream, keys, name, tasks)
    return carried(added, stream)


def frame(
    source: Any, rows: float | None, within: Duration | None
) -> tuple[float | None, int | None]:
    """Checks the arguments of `rolling`, and returns them with `within` in microseconds."""
    stream, _ = keys_of(source)
    refuse_table("rolling", stream)
    if within is not None:
        need_time("rolling(within=)", stream)
    return (
        rows if rows is None or rows == math.inf else checks.count("rows", rows, least=1),
        None if within is None else span("within", within, zero=True),
    )


def rolling(
    source: Any,
    bounds: tuple[float | None, int | None],
    aggregates: Mapping[str, Aggregate],
    name: str | None,
    tasks: Tasks | None,
) -> Any:
    stream, keys = keys_of(source)
    refuse_reserved(name=name, tasks=tasks)
    bolt = Rolling(stream.fields, keys, aggregates, *bounds, stream._topology._is_timed(stream))
    added = add_grouped("rolling", bolt, stream, keys, name, tasks)
    return carried(added, stream, types=partial(result_types, stream, aggregates))


class _Flag:
    """Reads the field that `deleted=` names. It refuses text, since "false" would be true."""

    def __init__(self, field: str, fields: Sequence[str]) -> None:
        self._field, self._read = field, attrgetter(*slots(fields, [field]))

    def __call__(self, tup: Any) -> object:
        value: object = self._read(tup)
        if value is not False and isinstance(value, str | bytes) and value:
            raise TypeError(
                f"the field {self._field} is the text {value!r}, and deleted= needs True or False. "
                "Read it as a bool, or give deleted= a function that compares it."
            )
        return value


def _closes(stream: Any, keys: Sequence[str]) -> int | None:
    """Returns how long after its window a group is final, if the keys tell its window."""
    closing = stream._closing
    return closing.after if closing and closing.bounds.intersection(keys) else None


def _add_merging(
    kind: str,
    bolt: Operator,
    stream: Any,
    keys: Sequence[str],
    name: str | None,
    tasks: Tasks | None,
) -> Any:
    with several_steps(stream, kind, name) as chosen:
        source = retractions(stream, f"{chosen}/rows", bolt) if shape_of(stream) else stream
        added = add_grouped(kind, bolt, source, keys, chosen, tasks, keeps_time=False)
    return added
