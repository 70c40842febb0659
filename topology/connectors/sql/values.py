"""Reduces Python values to the few kinds that any database can store."""

import enum
import math
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from rainband.topology.core.nans import is_nan, is_time

from ..common.json_values import WRITTEN_AS_TEXT, to_json, to_stable_json

Plain = str | bytes | int | float | None

INT64 = range(-(2**63), 2**63)

# NaT is written as any NaN is. It is an object of its own, since it must not give a new column the
# type of floats.
NAT = float("nan")

_AS_THEY_ARE = {type(None), bool, int, float, bytes, Decimal, date, time, timedelta, UUID}

# A plus sign, a leading zero or a bare exponent marks a code, as in +4930123, 007 and 12E3.
_CODE = re.compile(r"\s*(\+|-?0\d|-?\d+[eE]\d)")


class Misfit(ValueError):
    """A column cannot store a value without changing it."""


class Json:
    def __init__(self, value: Any, *, key: bool = False) -> None:
        self.value = value
        self.text = (to_stable_json if key else to_json)(value).decode()


def simplify(value: Any) -> Any:
    """Converts a value to a type in `_AS_THEY_ARE`, a `str`, a `datetime` in UTC, or `Json`.

    The result is of exactly that type, never of a subclass.
    """
    kind = type(value)
    if kind in _AS_THEY_ARE:
        return value
    if isinstance(value, enum.Enum):
        return simplify(value.value)
    if isinstance(value, WRITTEN_AS_TEXT):
        return simplify(str(value))
    if isinstance(value, str):
        value.encode()  # a lone surrogate must fail here, not at the commit
        return str.__str__(value)
    if is_nan(value) and not isinstance(value, Decimal):
        return NAT if is_time(value) else math.nan
    if isinstance(value, datetime):
        utc = value if value.utcoffset() is None else value.astimezone(UTC)
        return datetime.combine(utc.date(), utc.time(), UTC)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if getattr(value, "shape", None) == () and hasattr(value, "dtype"):
        return _from_numpy(value)
    for base in (int, float, Decimal):
        if isinstance(value, base):
            return base(value)
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)
    return Json(value)


def _from_numpy(value: Any) -> Any:
    kind = value.dtype.kind
    if kind in "Mm" and not str(value.dtype).endswith("[D]"):
        value = value.astype(f"{kind}8[us]")  # in nanoseconds, item() would return an int
    return float(value) if kind == "f" else simplify(value.item())


def as_text(value: Any) -> str:
    """Formats a result of `simplify`, other than None, as text."""
    kind = type(value)
    if kind is bytes:
        raise Misfit("it holds no bytes")
    if kind is Json:
        return str(value.text)
    if kind is bool:
        return "true" if value else "false"
    if kind is timedelta:
        return str(value.total_seconds())
    return str(value.isoformat() if kind in (datetime, date, time) else value)


def check_numeral(text: str) -> None:
    """Refuses text that reads as a number, but says more than the number does."""
    if _CODE.match(text):
        raise Misfit("it would turn the text into a number, which a text column would not")


def as_float(value: int | float | Decimal) -> float:
    """Converts to a float. A fraction may be rounded, but not an `int`, which may be an id."""
    try:
        number = float(value)
    except OverflowError:
        raise Misfit("the number is too large for it") from None
    if type(value) is int and number != value:
        raise Misfit("it would round the number")
    return number
