"""Gives NaN one meaning, whatever its type: it equals itself, and is above every other value.

That is SQL's rule. Python's own, by which NaN equals nothing, would make a new group for each NaN
key and make a sort depend on the order of its input.
"""

import copy
import dataclasses
import math
import operator
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from numbers import Number
from typing import Any

_NEVER_NAN = frozenset([str, int, bool, bytes, type(None), datetime])
_ABOVE_ALL = (1,)


def is_nan(value: Any) -> bool:
    """Whether a value is a NaN of float, Decimal, complex or NumPy, or a NaT of NumPy or pandas."""
    if type(value) in _NEVER_NAN:
        return False
    if isinstance(value, float):
        return math.isnan(value)
    if isinstance(value, Decimal):
        return value.is_nan()  # comparing a signalling NaN would raise
    return (isinstance(value, Number) or is_time(value)) and bool(value != value)


def is_time(value: Any) -> bool:
    """Whether a value is of a type whose missing value is NaT."""
    scalar = type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0
    return isinstance(value, datetime) or (scalar and value.dtype.kind in "mM")


def sort_key(value: Any) -> Any:
    """Returns a key that sorts NaN last, inside a tuple or a list too."""
    if isinstance(value, (tuple, list)):
        return 0, [sort_key(part) for part in value]
    return _ABOVE_ALL if is_nan(value) else (0, value)


def is_below(one: Any, other: Any) -> bool:
    """Whether `one` sorts before `other`. Like `<`, it raises for values that have no order."""
    if isinstance(one, (tuple, list)) and isinstance(other, (tuple, list)):
        return bool(sort_key(one) < sort_key(other))
    return not is_nan(one) and (is_nan(other) or bool(one < other))


class _NotANumber(float):
    """Stands for every NaN in a key. Checkpoints name its one instance, `NAN`."""

    def __eq__(self, other: object) -> bool:
        return other is self or (is_nan(other) and not is_time(other))

    def __hash__(self) -> int:
        return 0

    def __reduce__(self) -> str:
        return "NAN"


NAN = _NotANumber("nan")


class NotATime:
    """Stands for every NaT in a key. `value` is the one that was met. Checkpoints name it."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NotATime) or (is_time(other) and is_nan(other))

    def __hash__(self) -> int:
        return -(2**63)  # as pandas' NaT, which the state of format 1 may have as a key


def findable(key: Any) -> Any:
    """Returns the key with a stand-in for each NaN, so that a dict or a set can find it again."""
    if type(key) in _NEVER_NAN:
        return key
    if isinstance(key, (tuple, frozenset)):
        return _with_parts(key, findable)
    if hasattr(type(key), "__dataclass_fields__"):
        return _with_fields(key, findable)
    if not is_nan(key):
        return key
    return NotATime(key) if is_time(key) else NAN


def plain(key: Any) -> Any:
    """Undoes `findable`."""
    if isinstance(key, (tuple, frozenset)):
        return _with_parts(key, plain)
    if hasattr(type(key), "__dataclass_fields__"):
        return _with_fields(key, plain)
    return math.nan if key is NAN else key.value if type(key) is NotATime else key


def _with_parts(whole: Any, change: Callable[[Any], Any]) -> Any:
    parts = [change(part) for part in whole]
    if all(map(operator.is_, parts, whole)):
        return whole
    return getattr(whole, "_make", type(whole))(parts)


def _with_fields(record: Any, change: Callable[[Any], Any]) -> Any:
    changed = record
    for field in dataclasses.fields(record):
        if field.compare and (new := change(old := getattr(record, field.name))) is not old:
            changed = copy.copy(changed)
            object.__setattr__(changed, field.name, new)
    return changed
