"""Adds the step of `map_batches`. It needs Arrow, which it imports only then."""

from typing import Any

from ..core import checks, extras
from ..core.records import record_types
from ..core.sizing import Tasks
from .adding import add, refuse_table
from .facts import carried, facts_of


def map_batches(stream: Any, fn: Any, outputs: Any, name: str | None, tasks: Tasks | None) -> Any:
    refuse_table("map_batches", stream)
    checks.function("map_batches", fn, yields=False)
    extras.require("pyarrow", "sql", "map_batches()")
    from ..arrow.compute.operations import MapBatch, Pick
    from ..arrow.compute.step import ColumnStep
    from ..arrow.types import arrow_type

    fields, known = checks.outputs(outputs), facts_of(stream)
    time = next((f for f in fields if f in known.times and known.times[f].is_exact), None)
    given = {field: arrow_type(kind) for field, kind in known.types.items()}
    made = {field: arrow_type(kind) for field, kind in record_types(outputs).items()}
    operations = [
        Pick({field: field for field in stream.fields}, given, checks=True),
        MapBatch(fn, fields, time),
        Pick({field: field for field in fields}, made, checks=True),
    ]
    bolt = ColumnStep(operations, {field: made.get(field) for field in fields})
    added = add(stream, "map_batches", name, lambda _: bolt, [stream], tasks, keeps_time=bool(time))
    return carried(added, stream, {time: time} if time else {}, types=lambda: record_types(outputs))
