"""Tracks what is known of a stream's fields: their types, and which of them tell its event time.

The facts are worked out only when something asks, such as a query or a sink with a schema.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

from ..core import records
from ..core.graph import DEFAULT, ERROR_FIELDS, ERRORS
from ..operators import agg

_ERROR_TYPES = dict(zip(ERROR_FIELDS, [str, str, str, str, int], strict=False))


class Timed(NamedTuple):
    """Says that a field is from `low` to `high` microseconds after its tuple's event time.

    `unit` is what a number in the field counts. `final` says that no such tuple is ever late, as
    with the results of a window.
    """

    low: int = 0
    high: int = 0
    unit: str = "s"
    final: bool = False

    @property
    def is_exact(self) -> bool:
        return self.low == self.high


class Facts(NamedTuple):
    types: Mapping[str, Any]
    times: Mapping[str, Timed]


def facts_of(stream: Any) -> Facts:
    known: Facts = stream._facts() if stream._facts else Facts(_declared(stream), {})
    timing = stream._topology._step_of(stream).timing
    if timing and timing.field in stream.fields and stream.name != ERRORS:
        return Facts(known.types, {timing.field: Timed(unit=timing.unit)})
    return known


def with_facts(stream: Any, find: Callable[[], Facts]) -> Any:
    return replace(stream, _facts=functools.cache(find))


def carried(
    added: Any,
    source: Any,
    kept: Mapping[str, str] | None = None,
    *,
    keeps_time: bool = True,
    types: Callable[[], Mapping[str, Any]] = dict,
    times: Mapping[str, Timed] | None = None,
) -> Any:
    """Gives a new step's stream the facts of the fields that it takes from `source` unchanged.

    `kept` maps each such field to its name in `source`. By default they are all of that stream's.
    `types` and `times` are the facts of its other fields.
    """
    names = dict(zip(source.fields, source.fields, strict=True)) if kept is None else kept

    def find() -> Facts:
        known = facts_of(source)
        timed = renamed(known.times, names) if keeps_time else {}
        return Facts(renamed(known.types, names) | dict(types()), timed | dict(times or {}))

    return with_facts(added, find)


def renamed(facts: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {new: facts[old] for new, old in names.items() if old in facts}


def in_common(one: Mapping[str, Any], *others: Mapping[str, Any]) -> dict[str, Any]:
    return {name: fact for name, fact in one.items() if all(o.get(name) == fact for o in others)}


def result_types(source: Any, aggregates: Mapping[str, agg.Aggregate]) -> dict[str, Any]:
    """Returns the types of the results of the built-in aggregates."""
    known = facts_of(source).types
    found = {
        name: _result_type(type(one), known.get(one.fields[0]) if one.fields else None)
        for name, one in aggregates.items()
    }
    return {name: kind for name, kind in found.items() if kind is not None}


def _result_type(aggregate: type, read: Any) -> Any:
    if aggregate in (agg.Count, agg.CountDistinct, agg.ApproxDistinct):
        return int
    if aggregate in (agg.Stddev, agg.Quantile):
        return float
    if aggregate in (agg.Min, agg.Max, agg.First, agg.Last, agg.Lag):
        return read
    kind = records.plain_type(read)
    if aggregate is agg.Sum:
        return {bool: int, int: int, float: float, Decimal: read}.get(kind)
    if aggregate is agg.Mean:
        return float if kind in (bool, int, float) else None
    return list[kind] if aggregate is agg.Collect and kind in (bool, int, float, str) else None  # type: ignore[valid-type]


def _declared(stream: Any) -> dict[str, Any]:
    if stream.name == ERRORS:
        return _ERROR_TYPES
    component = stream._topology._code[stream.component].component
    outputs = component.outputs
    found = records.record_types(
        outputs.get(stream.name) if isinstance(outputs, Mapping) else outputs
    )
    found |= component.output_types() if stream.name == DEFAULT else {}
    return {name: found[name] for name in stream.fields if found.get(name) not in (None, Any)}
