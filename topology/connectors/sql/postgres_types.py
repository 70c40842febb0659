"""Checks values against their column's type, and converts them to PostgreSQL's text format.

Text has two advantages. It is plain data, so checkpoints can store it. And the server parses it as
the column's type and refuses what does not fit, whereas it would round a bound float into an
integer column.
"""

import json
import math
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal, InvalidOperation
from functools import partial
from typing import Any
from uuid import UUID

from ..common.non_finite import unified
from .values import INT64, NAT, Json, Misfit, as_float, as_text, check_numeral, simplify

_TYPES = {
    bool: "boolean",
    int: "bigint",
    float: "double precision",
    Decimal: "numeric",
    bytes: "bytea",
    datetime: "timestamptz",
    date: "date",
    time: "time",
    timedelta: "interval",
    UUID: "uuid",
    Json: "jsonb",
}
_BITS = {"smallint": 16, "integer": 32, "bigint": 64}
_TRUE, _FALSE = {"true", "t", "yes", "y", "on", "1"}, {"false", "f", "no", "n", "off", "0"}
_NUL_OR_SURROGATE = re.compile(r"(?<!\\)(\\\\)*\\u(0000|d[89a-f])")
_LONG_EXPONENT = re.compile(r"E[+-]\d{5}")


def type_for(value: Any) -> str:
    if type(value) is int and value not in INT64:
        return "numeric"
    return "timetz" if type(value) is time and value.tzinfo else _TYPES.get(type(value), "text")


def converter(declared: str) -> Callable[[Any], str | None]:
    """Returns the converter for a type as `format_type` names it.

    An unknown type takes any text.
    """
    if declared.endswith("[]"):
        return partial(_array, converter(declared.removesuffix("[]")))
    limits = re.search(r"\(([-\d,]+)\)", declared)
    sizes = [int(size) for size in limits[1].split(",")] if limits else []
    name = declared.partition("(")[0].removesuffix(" varying")
    if name in _BITS:
        return partial(_integer, 2 ** (_BITS[name] - 1))
    if name == "numeric":
        return partial(_numeric, sizes)
    if name == "character" and sizes:
        return partial(_limited, sizes[0])
    if (kind := name.partition(" ")[0]) in _TIMES:
        return partial(_time, _TIMES[kind])
    return _CONVERTERS.get(name, _text)


def untyped_column(value: Any) -> None:
    if value is not NAT:
        raise Misfit("it has no type yet")


def whole_column(value: Any) -> str:
    """Converts for a `bigint` that the sink guessed, so nobody has said that text is a number."""
    if type(value) is str:
        check_numeral(value)
    return _integer(2**63, value)


def _text(value: Any) -> str:
    text = value if type(value) is str else as_text(value)
    if "\0" in text:
        raise Misfit("PostgreSQL's text holds no NUL character")
    return text


def _limited(length: int, value: Any) -> str:
    text = _text(value)
    if len(text.rstrip(" ")) > length:
        raise Misfit("the text is too long for it")
    return text


def _number(value: Any) -> Decimal:
    if type(value) is bool:
        return Decimal(value)
    try:
        if type(value) in (int, float, Decimal, str):
            number = Decimal(repr(value) if type(value) is float else value)
            return Decimal("NaN") if number.is_nan() else number
    except InvalidOperation:
        pass
    raise Misfit("it holds numbers")


def _integer(limit: int, value: Any) -> str:
    if type(value) is not int:
        value = _number(value)
        if not value.is_finite() or value != value.to_integral_value():
            raise Misfit("it holds whole numbers")
    if not -limit <= value < limit:
        raise Misfit("the number is too large for it")
    return str(int(value))


def _numeric(sizes: list[int], value: Any) -> str:
    number = _number(value)
    if sizes and not number.is_nan():
        precision, scale = sizes
        try:
            number.quantize(Decimal(1).scaleb(-scale), ROUND_HALF_UP, Context(prec=precision))
        except InvalidOperation:
            raise Misfit("the number is too large for it") from None
    return str(number)


def _double(value: Any) -> str:
    return repr(as_float(value if type(value) in (int, float) else _number(value)))


def _real(value: Any) -> str:
    text = _double(value)
    if 3.4028235e38 < abs(float(text)) < math.inf:
        raise Misfit("the number is too large for it")
    return "0" if abs(float(text)) < 1e-45 else text  # the server treats underflow as an error


def _boolean(value: Any) -> str:
    text = _text(value).strip().lower()
    if text not in _TRUE and text not in _FALSE:
        raise Misfit("it holds True or False")
    return "true" if text in _TRUE else "false"


def _bytes(value: Any) -> str:
    if type(value) not in (bytes, str):
        raise Misfit("it holds bytes")
    return "\\x" + bytes.hex(value if type(value) is bytes else value.encode())


def _parsed(kind: Any, value: Any, holds: str) -> str:
    try:
        return as_text(value if type(value) is kind else simplify(kind.fromisoformat(value)))
    except (TypeError, ValueError):
        raise Misfit(f"it holds {holds}, or their text in ISO 8601") from None


def _time(convert: Callable[[Any], str], value: Any) -> str | None:
    """Converts NaN to null, since the types for times have no NaN."""
    return None if type(value) is float and math.isnan(value) else convert(value)


def _timestamp(value: Any) -> str:
    """Converts to UTC, so a column without a time zone also stores UTC."""
    return _parsed(datetime, as_text(value) if type(value) is date else value, "datetimes")


def _interval(value: Any) -> str:
    if type(value) is timedelta:
        return f"{value.days:+} days {value.seconds:+}.{value.microseconds:06} seconds"
    return _text(value)


def _uuid(value: Any) -> str:
    try:
        return str(UUID(_text(value)))
    except ValueError:
        raise Misfit("it holds UUIDs") from None


def _json(value: Any) -> str:
    """Encodes as JSON. A `str` becomes a JSON string, even if it looks like a JSON document."""
    return (value if type(value) is Json else Json(value)).text


def _jsonb(value: Any) -> str:
    text = _json(value)
    if "\\u" in text and _NUL_OR_SURROGATE.search(text):
        raise Misfit("it holds no NUL character or lone surrogate")
    if _LONG_EXPONENT.search(text):
        json.loads(text, parse_float=_check_exponent)
    return text


def _check_exponent(text: str) -> None:
    number = Decimal(text)
    if number.adjusted() >= 131_072 or int(number.as_tuple().exponent) < -16_383:
        raise Misfit("a number has too many digits for it")


def _array(convert: Callable[[Any], str | None], value: Any) -> str:
    items = value.value if type(value) is Json else None
    items = items.tolist() if hasattr(items, "tolist") else items  # type: ignore[union-attr]
    if not isinstance(items, list | tuple):
        raise Misfit("it holds lists")
    parts = []
    for item in map(simplify, items):
        if type(item) is Json and convert not in (_json, _jsonb):
            parts.append(_array(convert, item))
        elif item is None or (text := convert(unified(item))) is None:
            parts.append("NULL")
        else:
            parts.append('"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"')
    return "{" + ",".join(parts) + "}"


_TIMES: dict[str, Callable[[Any], str]] = {
    "timestamp": _timestamp,
    "date": partial(_parsed, date, holds="dates"),
    "time": _text,
    "interval": _interval,
}
_CONVERTERS: dict[str, Callable[[Any], str]] = {
    "double precision": _double,
    "real": _real,
    "boolean": _boolean,
    "bytea": _bytes,
    "uuid": _uuid,
    "json": _json,
    "jsonb": _jsonb,
}
