"""Casts Arrow's columns, only in ways that keep what their values mean."""

from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from .types import family_of, widened

# What Arrow, or Python on its behalf, raises for a value that does not fit.
VALUE_ERRORS = (ValueError, TypeError, ArithmeticError, pa.ArrowNotImplementedError)

_SOUND = {
    (int, float),
    (int, Decimal),
    (float, int),
    (Decimal, int),
    (date, datetime),
    (bytes, str),
    (str, bytes),
}


def can_cast(source: Any, target: Any) -> bool:
    """Whether `cast` either keeps a value's meaning or raises. Arrow's own would make 7 a date."""
    if source == target or pa.types.is_null(source):
        return True
    source = widened(source)
    pair = family_of(source), family_of(target)
    if pair == (list, list):
        return can_cast(source.value_type, target.value_type)
    if pair == (dict, dict):
        keys = can_cast(source.key_type, target.key_type)
        return keys and can_cast(source.item_type, target.item_type)
    if pair == (tuple, tuple):
        wanted = {field.name: field.type for field in target}
        return all(f.name in wanted and can_cast(f.type, wanted[f.name]) for f in source)
    return pair in _SOUND or (pair[0] is pair[1] and pair[0] is not None)


def cast(column: Any, target: Any) -> Any:
    """Casts a column, or raises if a value would change. Only nanoseconds are dropped."""
    if column.type == target:
        return column
    if "[ns" in str(column.type):
        column = column.cast(widened(column.type), safe=False)
    return column.cast(target)


def failures(column: Any, convert: Callable[[Any], object]) -> dict[int, Exception]:
    """Finds the rows of a column or a list for which `convert` raises, by halving it."""
    found: dict[int, Exception] = {}
    ranges = [(0, len(column))]
    while ranges:
        start, count = ranges.pop()
        try:
            convert(column[start : start + count])
        except VALUE_ERRORS as error:
            if count == 1:
                found[start] = error
            elif count:
                ranges += [(start + count // 2, count - count // 2), (start, count // 2)]
    return found
