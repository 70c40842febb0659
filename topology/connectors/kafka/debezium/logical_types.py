"""Converts the numbers and the text that Debezium sends for decimals, dates and times."""

import json
import re
from base64 import b64decode
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any
from uuid import UUID

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError

from ..avro.schemas import branches

Convert = Callable[[Any], Any]

_EPOCH = datetime(1970, 1, 1)
_ENDLESS = 9_200_000_000_000_000_000  # Debezium's numbers for PostgreSQL's infinities lie past this
_OWNERS = ("io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data.")
_AS_TEXT = ("Uuid", "Json", "ZonedTimestamp", "ZonedTime", "IsoDate", "IsoTime", "IsoTimestamp")
_SAY_WHICH = "Name its type in Debezium's logical_types, or have the converter send schemas"


def _bytes(value: Any) -> bytes:
    return value if type(value) is bytes else b64decode(value, validate=True)


def _decimal(scale: int, value: Any) -> Decimal:
    if not isinstance(value, str | bytes):  # Avro's own decimal, or JSON's decimal.format=NUMERIC
        return Decimal(value)
    return Decimal(f"{int.from_bytes(_bytes(value), signed=True)}E{-scale}")


def _span(nanos: int, value: int) -> timedelta:
    return timedelta(microseconds=value * nanos // 1000)


def _timestamp(nanos: int, value: Any) -> datetime:
    """The column has no zone, and so neither has the result."""
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)
    if abs(value) > _ENDLESS:
        return datetime.max if value > 0 else datetime.min
    return _EPOCH + _span(nanos, value)


def _time(nanos: int, value: Any) -> time:
    if isinstance(value, time):
        return value
    if (span := _span(nanos, value)).days:
        raise ValueError(f"{span} is no time of day. Declare the field as a timedelta")
    return (_EPOCH + span).time()


def _zoned(value: str) -> datetime:
    endless = {"infinity": datetime.max, "-infinity": datetime.min}.get(value)
    return endless.replace(tzinfo=UTC) if endless else datetime.fromisoformat(value)


def _date(value: Any) -> date:
    return value if isinstance(value, date) else _EPOCH.date() + timedelta(value)


_NANOS = {"": 10**6, "Micro": 1000, "Nano": 1}
_TIMES = {f"{unit}Time": nanos for unit, nanos in _NANOS.items()}
_CONVERTERS: dict[str, Convert] = {
    **{f"{unit}Timestamp": partial(_timestamp, nanos) for unit, nanos in _NANOS.items()},
    **{name: partial(_time, nanos) for name, nanos in _TIMES.items()},
    "Date": _date,
    "MicroDuration": partial(_span, 1000),
    "NanoDuration": partial(_span, 1),
    "ZonedTimestamp": _zoned,
    "ZonedTime": time.fromisoformat,
    "IsoDate": lambda value: date.fromisoformat(value.removesuffix("Z")),
    "IsoTime": lambda value: time.fromisoformat(value.removesuffix("Z")),
    "IsoTimestamp": lambda value: datetime.fromisoformat(value.removesuffix("Z")),
    "VariableScaleDecimal": lambda value: _decimal(value["scale"], value["value"]),
    "Uuid": lambda value: UUID(str(value)),
    "Json": json.loads,
}


def named_converter(name: str, wanted: Any = Any) -> Convert | None:
    """Returns the converter for a name in `logical_types`, to a field of the type `wanted`."""
    if scale := re.fullmatch(r"Decimal\((-?\d+)\)", str(name)):
        return partial(_decimal, int(scale[1]))
    if name not in _CONVERTERS:
        hint = checks.choices(name, ["Decimal(SCALE)", *_CONVERTERS])
        raise TopologyError(f"Debezium has no logical type {name!r}. {hint}")
    return _converter(name, {}, wanted)


def json_converter(schema: Mapping[str, Any], wanted: Any) -> Convert | None:
    """Returns the converter for a column, by its schema in a JSON record."""
    if convert := _converter(_short(schema.get("name")), schema.get("parameters") or {}, wanted):
        return convert
    if schema["type"] == "array":
        return _of_items(json_converter(schema["items"], Any))
    # NaN and the infinities come as text.
    plain: dict[str, Convert] = {"bytes": _bytes, "float": float, "double": float}
    return plain.get(schema["type"])


def avro_converter(schema: Any, wanted: Any) -> Convert | None:
    """Returns the converter for a column, by its parsed Avro type."""
    kind = next((branch for branch in branches(schema) if branch != "null"), "null")
    if isinstance(kind, str):
        return _converter(_short(kind), {}, wanted)
    if kind["type"] == "array":
        return _of_items(avro_converter(kind["items"], Any))
    name = _short(kind.get("connect.name") or kind.get("name"))
    return _converter(name, kind.get("connect.parameters") or kind, wanted)


def guessed_converter(wanted: Any) -> Convert | None:
    """Returns the converter for a column with no schema. It refuses what has several meanings."""
    return (
        partial(_guess, wanted)
        if wanted in (bytes, date, datetime, time, timedelta, Decimal)
        else None
    )


def _guess(wanted: type, value: Any) -> Any:
    if wanted is bytes:
        return _bytes(value)
    if wanted is Decimal:
        if type(value) is dict:
            return _CONVERTERS["VariableScaleDecimal"](value)
        try:
            return Decimal(value)
        except InvalidOperation:
            raise ValueError(f"{value!r} is a decimal of unknown scale. {_SAY_WHICH}") from None
    if type(value) is str:
        return _zoned(value) if wanted is datetime else value
    if wanted is date:
        return _date(value)
    raise ValueError(f"the unit of {value!r} is not known. {_SAY_WHICH}")


def is_decimal(convert: Convert) -> bool:
    function, arguments = getattr(convert, "func", None), getattr(convert, "args", ())
    return function is _decimal or Decimal in arguments


def _converter(name: str, parameters: Mapping[str, Any], wanted: Any) -> Convert | None:
    if name == "Decimal":
        return partial(_decimal, int(parameters.get("scale", 0)))
    if wanted is timedelta and name in _TIMES:  # MySQL's TIME may be negative, or over a day
        return partial(_span, _TIMES[name])
    return None if wanted is str and name in _AS_TEXT else _CONVERTERS.get(name)


def _short(name: str | None) -> str:
    return name.rpartition(".")[2] if name and name.startswith(_OWNERS) else ""


def _of_items(convert: Convert | None) -> Convert | None:
    if convert is None:
        return None
    return lambda items: [None if item is None else convert(item) for item in items]
