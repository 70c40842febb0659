"""Generates the function that turns a tuple's values into a record for fastavro.

Checking each value by walking its type takes longer than encoding it. So one expression tests for
the usual values, which fastavro writes rightly or else refuses. Only the others are walked.
"""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from .schemas import Names, branches, class_of, fields_of, resolved
from .values import conformed_field

MakeRecord = Callable[..., dict[str, Any]]

_MAX_DEPTH = 4  # which also ends a type that contains itself
_CLASSES = {kind.__name__: kind for kind in (date, datetime, time, Decimal, UUID)}


def record_maker(schema: Any, names: Names, fields: Sequence[str]) -> MakeRecord:
    """Returns a function of a value for each of `fields`, all of which the record must have."""
    types = fields_of(schema) or {}
    scope: dict[str, Any] = dict(_CLASSES)
    members = []
    for at, field in enumerate(fields):
        scope[f"walk{at}"] = partial(conformed_field, field, types[field], names=names)
        test = _test(types[field], f"v{at}", names, 0)
        members.append(f"{field!r}: v{at} if {test} else walk{at}(v{at})")
    arguments = ", ".join(f"v{at}" for at in range(len(fields)))
    make: MakeRecord = eval(f"lambda {arguments}: {{{', '.join(members)}}}", scope)
    return make


def _test(schema: Any, value: str, names: Names, depth: int) -> str:
    """Returns an expression that is true only if `value` can go to fastavro as it is."""
    kinds = [resolved(branch, names) for branch in branches(schema) if branch != "null"]
    tests = [f"{value} is None"] * ("null" in branches(schema))
    if len(kinds) == 1 and depth < _MAX_DEPTH and kinds[0]["type"] not in ("fixed", "null"):
        is_of_class = f"type({value}) is {class_of(kinds[0]).__name__}"
        tests.append(" and ".join([is_of_class, *_more_tests(kinds[0], value, names, depth)]))
    return f"({' or '.join(tests) or 'False'})"


def _more_tests(schema: dict[str, Any], value: str, names: Names, depth: int) -> list[str]:
    name, kind, item = schema["type"], class_of(schema), f"item{depth}"
    if kind in (datetime, time):
        has_zone = schema["logicalType"].startswith("timestamp")
        return [f"{value}.tzinfo is {'not ' * has_zone}None"]
    if name == "int" and kind is int:
        return [f"{-(2**31)} <= {value} < {2**31}"]
    if name == "array":
        test = _test(schema["items"], item, names, depth + 1)
        return [f"not [0 for {item} in {value} if not {test}]"]
    if name == "map":
        test = _test(schema["values"], item, names, depth + 1)
        return [f"not [0 for k, {item} in {value}.items() if type(k) is not str or not {test}]"]
    if kind is dict:
        types = {field["name"]: field["type"] for field in schema["fields"]}
        tests = (
            f"{field!r} in {value} and {_test(inner, f'{value}[{field!r}]', names, depth + 1)}"
            for field, inner in types.items()
        )
        return [f"len({value}) == {len(types)}", *tests]
    return []
