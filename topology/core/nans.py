"""Gives NaN one meaning, whatever its type: it equals itself, and is above every other value.

That is SQL's rule. Python's own, by which NaN equals nothing, would make a new group for each NaN
key and make a sort depend on the order of its input.
"""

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
