"""Binds the calls of scalar functions: DataFusion's, and the user's own in Python."""

import inspect
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from rainband.topology.arrow.compute.chunks import TIMESTAMP, query_type
from rainband.topology.arrow.compute.evaluation import Function, function_names
from rainband.topology.arrow.compute.formatting import formatter
from rainband.topology.arrow.types import arrow_type, family_of
from rainband.topology.core import checks, records
from rainband.topology.core.errors import TopologyError

from . import operations, terms
from .terms import Mistyped, Term

_COMPARING = ("nullif", "greatest", "least")
_OF_ONE_TYPE = ("coalesce", "ifnull", "nvl", *_COMPARING)
_ROUNDING = ("round", "floor", "ceil", "trunc")
_VOLATILE = ("random", "rand", "uuid")
_UNITS = {
    "to_timestamp": "s",
    "from_unixtime": "s",
    "to_timestamp_seconds": "s",
    "to_timestamp_millis": "ms",
    "to_timestamp_micros": "us",
}
_UNFIT = ("current_time", "file_row_index", "input_file_name", "range", "generate_series")


def python_functions(given: Iterable[Callable[..., Any]]) -> dict[str, Function]:
    if callable(given) or not isinstance(given, Iterable):
        raise TopologyError(f"functions must be a list, such as functions=[f], not {given!r}.")
    found: dict[str, Function] = {}
    for function in map(_function, given):
        if found.setdefault(function.name.lower(), function) is not function:
            raise TopologyError(f"Two functions are called {function.name!r}. Rename one.")
    return found


def _function(call: Callable[..., Any]) -> Function:
    if not callable(call) or checks.is_async(call) or inspect.isgeneratorfunction(call):
        raise TopologyError(f"A query calls plain functions that return a value, not {call!r}.")
    name = getattr(call, "__name__", "")
    if not name.isidentifier():
        raise TopologyError(f"A query calls a function by its name, so define {call!r} with def.")
    try:
        hints = typing.get_type_hints(call)
    except (NameError, TypeError) as error:
        raise TopologyError(f"The annotations of {name}() cannot be read: {error}.") from None
    parameters = list(inspect.signature(call).parameters.values())
    if not parameters or any(p.kind > p.POSITIONAL_OR_KEYWORD for p in parameters):
        raise TopologyError(f"For a query to call {name}(), give it one or more plain arguments.")
    kinds = []
    for place in [*(one.name for one in parameters), "return"]:
        if (kind := query_type(arrow_type(hints.get(place, Any)))) is None:
            what = "its result" if place == "return" else f"its argument {place}"
            raise TopologyError(
                f"A query needs the types of {name}(). Annotate {what} with one such as int or str."
            )
        kinds.append(kind)
    takes_none = tuple(records.without_none(hints[one.name])[1] for one in parameters)
    return Function(name, call, tuple(kinds[:-1]), takes_none, kinds[-1])


def called(name: str, arguments: Sequence[Term], own: Mapping[str, Function]) -> Term:
    if name in own:
        return _python_call(own[name], arguments)
    if name in ("now", "current_timestamp") and not arguments:
        return operations.NOW_TERM
    if name in ("current_date", "today") and not arguments:
        return terms.cast(operations.NOW_TERM, pa.date32())
    if name == "mod" and len(arguments) == 2:
        return operations.arithmetic("%", *arguments)
    if name in _ROUNDING and len(arguments) == 1 and arguments[0].family is int:
        return arguments[0]  # DataFusion would go through a float
    if name == "to_char" and (quick := _quick_to_char(arguments)):
        return _python_call(quick, arguments[:1])
    scalars = function_names()[0]
    if name not in scalars or name in _UNFIT:
        meant = checks.nearest(name, [*own, *scalars.difference(_UNFIT)])
        hint = f"Did you mean {meant}()? " if meant else ""
        raise Mistyped(f"There is no function {name}(). {hint}Give your own in functions=[...].")
    if name in _OF_ONE_TYPE:
        arguments = terms.unified(arguments, f"{name}() cannot take both")
    if name in _COMPARING:
        arguments = list(map(operations.comparable, arguments))
    template = f"{name}({', '.join(['{}'] * len(arguments))})"
    try:
        made = terms.applied(template, *arguments, risky=name not in _OF_ONE_TYPE)
    except Mistyped as error:
        given = " and ".join(one.described for one in arguments) or "no argument"
        raise Mistyped(f"{name}() cannot take {given}: {error}") from None
    if name in _VOLATILE:
        return replace(made, is_constant=False, is_risky=True)
    if name in _UNITS and len(arguments) == 1 and arguments[0].family is int:
        shift = arguments[0].shift
        return replace(made, shift=shift and shift._replace(unit=_UNITS[name]))
    return made


def _quick_to_char(arguments: Sequence[Term]) -> Function | None:
    if [one.type for one in arguments] != [TIMESTAMP, terms.TEXT] or arguments[0].is_constant:
        return None
    return formatter(arguments[1].literal or "")


def _python_call(function: Function, arguments: Sequence[Term]) -> Term:
    name, wanted = function.name, function.arguments
    if len(arguments) != len(wanted):
        raise Mistyped(f"{name}() takes {len(wanted)} argument(s), not {len(arguments)}.")
    given = []
    for number, (term, kind) in enumerate(zip(arguments, wanted, strict=True), 1):
        widens = term.family in terms.NUMBERS and family_of(kind) in terms.NUMBERS[1:]
        if term.family not in (None, family_of(kind)) and not widens:
            takes = terms.column("", kind).described
            raise Mistyped(f"Argument {number} of {name}() is {takes}, not {term.described}.")
        given.append(term if term.family in terms.NESTED else terms.cast(term, kind))
    template = f"{function.sql_name}({', '.join(['{}'] * len(given))})"
    made = terms.composed(template, function.result, given, risky=True)
    return replace(made, functions={**made.functions, name: function}, is_constant=False)
