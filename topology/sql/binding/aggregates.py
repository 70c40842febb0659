"""Binds the calls of aggregate functions to the fluent API's aggregates."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa
from sqlglot import exp

from rainband.topology.arrow.compute.evaluation import function_names
from rainband.topology.operators import agg

from ..syntax import Node, Refused, function_name
from . import operations, terms
from .binder import Binder
from .terms import DOUBLE, INTEGER, NUMBERS, Term

_MAKERS: dict[str, Callable[..., agg.Aggregate]] = {
    "count": agg.count,
    "sum": agg.sum,
    "avg": agg.mean,
    "min": agg.min,
    "max": agg.max,
    "stddev": agg.stddev,
    "approx_distinct": agg.approx_distinct,
    "approx_percentile_cont": agg.quantile,
    "count_distinct": agg.count_distinct,
    "sum_distinct": agg.SumDistinct,
    "lag": agg.lag,
}
_SYNONYMS = {
    "mean": "avg",
    "stddev_samp": "stddev",
    "variance": "var_samp",
    "var": "var_samp",
    "approx_count_distinct": "approx_distinct",
}
_TAKES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(["sum", "avg"], (*NUMBERS, timedelta)),
    **dict.fromkeys(["stddev", "var_samp", "approx_median", "approx_percentile_cont"], NUMBERS),
    **dict.fromkeys(["bool_and", "bool_or"], (bool,)),
    **dict.fromkeys(["count", "min", "max", "approx_distinct"], ()),
}


class AggregateCall(NamedTuple):
    """One of the fluent API's aggregates, over a column. `extra` are its other arguments."""

    kind: str
    column: str | None
    type: Any
    extra: tuple[Any, ...] = ()

    def made(self) -> agg.Aggregate:
        return _MAKERS[self.kind](self.column, *self.extra)


# Takes an aggregate's kind, its argument, its type and the rest. Returns its result's column.
Collect = Callable[[str, Term | None, Any, tuple[Any, ...]], Term]


def is_aggregate(node: Node, own: Mapping[str, Any]) -> bool:
    name = function_name(node.this if isinstance(node, exp.Filter) else node)
    return name not in own and (name in _SYNONYMS or name in function_names()[1])


def bind_aggregate(node: Node, binder: Binder, collect: Collect) -> Term:
    """Returns a term over the results of one or two aggregates."""
    call = node.this if isinstance(node, exp.Filter) else node
    name = function_name(call) or ""
    name, arguments = _SYNONYMS.get(name, name), call.expressions
    if name not in _TAKES:
        cure = "For each row's place in its group, use row_number() OVER (...)."
        raise Refused(call, f"{name}() is not supported. There are {', '.join(_TAKES)}. {cure}")
    is_distinct = bool(arguments) and isinstance(arguments[0], exp.Distinct)
    arguments = arguments[0].expressions if is_distinct else arguments
    if len(arguments) != (wanted := 1 + (name == "approx_percentile_cont")):
        raise Refused(call, f"{name}() takes {wanted} argument(s).")
    value = _argument(name, arguments[0], binder, is_distinct, has_filter=call is not node)
    if call is not node:
        value = operations.only_if(binder.condition(node.expression.this, "FILTER"), value)
    if name == "count":
        kind = "count_distinct" if is_distinct else "count"
        return collect(
            kind, None if value is terms.TRUE and not is_distinct else value, INTEGER, ()
        )
    if name in ("min", "max", "bool_and", "bool_or"):
        return collect("min" if name in ("min", "bool_and") else "max", value, value.type, ())
    if name in ("sum", "avg"):
        return _sum_or_mean(name, value, is_distinct, collect)
    if is_distinct:
        raise Refused(call, f"{name}() does not take DISTINCT. Use that in a subquery.")
    if name in ("approx_median", "approx_percentile_cont"):
        share = _share(arguments[1], binder) if arguments[1:] else 0.5
        return collect("approx_percentile_cont", value, DOUBLE, (share,))
    if name == "var_samp":
        return terms.applied("power({}, 2)", collect("stddev", value, DOUBLE, ()))
    return collect(name, value, INTEGER if name == "approx_distinct" else DOUBLE, ())


def _argument(name: str, node: Node, binder: Binder, is_distinct: bool, has_filter: bool) -> Term:
    if name == "count" and not is_distinct:
        if isinstance(node, exp.Star | exp.Literal):
            return terms.TRUE
        return binder.typed(node) if has_filter else binder.bind(node)
    term = terms.storable(binder.typed(node))
    takes = _TAKES[name]
    if term.family is None:
        return terms.cast(term, terms.BOOLEAN if takes == (bool,) else INTEGER)
    if term.family in terms.NESTED or (takes and term.family not in takes):
        raise Refused(node, f"{name}() cannot take {term.described}. Use CAST on it first.")
    return term


def _sum_or_mean(name: str, value: Term, is_distinct: bool, collect: Collect) -> Term:
    if name == "avg" and not is_distinct and value.family is not Decimal:
        return collect("avg", value, value.type if value.family is timedelta else DOUBLE, ())
    suffix = "_distinct" * is_distinct
    kind = pa.decimal128(38, value.type.scale) if value.family is Decimal else value.type
    total = collect(f"sum{suffix}", value, kind, ())
    if name == "sum":
        return total
    count = collect(f"count{suffix}", value, INTEGER, ())
    return operations.arithmetic("/", terms.checked_cast(total, DOUBLE), count)


def _share(node: Node, binder: Binder) -> float:
    term = binder.typed(node)
    if term.family not in NUMBERS or term.literal is None or not 0 <= float(term.literal) <= 1:
        raise Refused(node, "The percentile is a number from 0 to 1, such as 0.95.")
    return float(term.literal)
