"""Checks values against an Avro type, and extends a type so that it takes a value.

fastavro checks little outside a union. It writes any object as a boolean, lets an `int` overflow,
drops a record's extra fields, and takes a naive datetime for the machine's local time.
"""

import enum
import reprlib
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation
from typing import Any
from uuid import UUID

from rainband.topology.core import records
from rainband.topology.core.tuples import Tuple

from ...common.json_values import WRITTEN_AS_TEXT
from ...common.non_finite import unified
from .schemas import SCALARS, Names, branches, class_of, new_field, resolved

_BUILT_IN = frozenset([*SCALARS, type(None), list, dict])
_BITS = {"int": 2**31, "long": 2**63}


class AvroMisfit(ValueError):
    """A value does not fit a type."""


def conformed(schema: Any, value: Any, names: Names) -> Any:
    """Returns a value as fastavro must get it, or raises `AvroMisfit`."""
    if type(value) not in _BUILT_IN:
        value = _built_in(value)
    if type(schema) is not list:
        return _conformed(resolved(schema, names), value, names)
    if value is None and "null" in schema:
        return None
    kinds = [resolved(branch, names) for branch in schema if branch != "null"]
    if len(kinds) > 1:
        kinds.sort(key=lambda kind: class_of(kind) is not type(value))
    misfit = None
    for kind in kinds:
        try:
            # A pair names the branch. Left to choose, fastavro may take bytes for an array.
            return kind.get("name") or kind["type"], _conformed(kind, value, names)
        except AvroMisfit as error:
            misfit = misfit or error
    raise misfit or _misfit(value, "null")


def _conformed(schema: dict[str, Any], value: Any, names: Names) -> Any:
    name, wanted, kind = schema["type"], class_of(schema), type(value)
    if wanted is datetime and isinstance(value, datetime):
        is_local = schema["logicalType"].startswith("local")
        if value.tzinfo is None:
            return value if is_local else value.replace(tzinfo=UTC)
        if not is_local:
            return value
    elif wanted is Decimal and kind in (Decimal, int):
        return _decimal(schema, Decimal(value))
    elif wanted is float and kind is int:
        if abs(value) <= 2 ** (53 if name == "double" else 24):
            return value
    elif name == "string" and kind is UUID:
        return str(value)
    elif wanted is UUID and kind is str:
        try:
            return str(UUID(value))
        except ValueError:
            pass
    elif kind is not wanted:
        pass
    elif name == "array":
        return [conformed(schema["items"], item, names) for item in value]
    elif name == "map":
        if all(isinstance(key, str) for key in value):
            return {key: conformed(schema["values"], item, names) for key, item in value.items()}
    elif wanted is dict:
        return _record(schema, value, names)
    elif _is_in_range(schema, value):
        return value
    raise _misfit(value, schema.get("logicalType") or schema.get("name") or name)


def _is_in_range(schema: dict[str, Any], value: Any) -> bool:
    if type(value) is int:
        return -_BITS[schema["type"]] <= value < _BITS[schema["type"]]
    if schema["type"] == "enum":
        return value in schema["symbols"]
    if schema["type"] == "fixed":
        return bool(len(value) == schema["size"])
    return type(value) is not time or value.tzinfo is None


def _decimal(schema: dict[str, Any], value: Decimal) -> Decimal:
    precision, scale = schema["precision"], schema.get("scale", 0)
    exact = Context(prec=precision, traps=[Inexact, InvalidOperation])
    try:
        if value.is_finite():
            return value.quantize(Decimal(1).scaleb(-scale), context=exact)
    except DecimalException:
        pass
    raise _misfit(value, f"decimal({precision}, {scale})")


def _record(schema: dict[str, Any], value: dict[str, Any], names: Names) -> dict[str, Any]:
    record = {}
    for field in schema["fields"]:
        if (name := field["name"]) in value:
            record[name] = conformed_field(name, field["type"], value[name], names)
        elif "default" not in field:
            raise AvroMisfit(f"the field {name!r} is missing, and has no default")
    if len(record) < len(value):
        raise AvroMisfit(f"the schema has no field {next(n for n in value if n not in record)!r}")
    return record


def conformed_field(name: str, schema: Any, value: Any, names: Names) -> Any:
    try:
        return conformed(schema, value, names)
    except AvroMisfit as error:
        raise AvroMisfit(f"{error}, in {name!r}") from None


def extended(schema: Any, value: Any, names: Names) -> Any:
    """Returns a type that takes a value, and can still read what `schema` has written.

    It only adds a branch to a union, or a field with a default to a record.
    """
    try:
        conformed(schema, value, names)
    except AvroMisfit as error:
        misfit = error
    else:
        return schema
    value, union = _built_in(value), list(branches(schema))
    for at, branch in enumerate(union):
        if type(branch) is dict and type(value) in (list, dict) and class_of(branch) is type(value):
            union[at] = _extended_inside(branch, value, names)
            return union if type(schema) is list else union[0]
    new = _branch_for(value, names)
    taken = {resolved(branch, names)["type"] for branch in union}
    if new is None or resolved(new, names)["type"] in taken:  # a union has each type once
        raise misfit
    conformed(new, value, names)
    return [*union, new]


def _extended_inside(schema: dict[str, Any], value: Any, names: Names) -> dict[str, Any]:
    if "fields" not in schema:
        part, items = ("items", value) if type(value) is list else ("values", value.values())
        inner = schema[part]
        for item in items:
            inner = extended(inner, item, names)
        return schema | {part: inner}
    fields = {f["name"]: f for f in schema["fields"] if f["name"] in value or "default" in f}
    for name, item in value.items():
        field = fields.get(name) or new_field(name, ["null"])
        try:
            fields[name] = field | {"type": extended(field["type"], item, names)}
        except AvroMisfit as error:
            raise AvroMisfit(f"{error}, in {name!r}") from None
    return schema | {"fields": list(fields.values())}


def _branch_for(value: Any, names: Names) -> Any:
    if type(value) is list:
        return _extended_inside({"type": "array", "items": ["null"]}, value, names)
    if type(value) is dict:
        return _extended_inside({"type": "map", "values": ["null"]}, value, names)
    if value is None:
        return "null"
    for kind, schema in SCALARS.items():
        if isinstance(value, kind):
            return schema
    raise AvroMisfit(f"Avro has no type for a {type(value).__name__}")


def _built_in(value: Any) -> Any:
    """Converts enums, records, NumPy's values and the like."""
    value = unified(value)
    if isinstance(value, enum.Enum):
        return _built_in(value.value)
    if type(value) in _BUILT_IN or isinstance(value, date):
        return value
    if isinstance(value, Tuple):
        return value._asdict()
    if records.is_record_class(value.__class__):
        return {name: getattr(value, name) for name in records.names_of(value.__class__) or ()}
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if hasattr(value, "tolist"):
        is_time = getattr(getattr(value, "dtype", None), "char", "") == "M"
        return (value.astype("datetime64[us]") if is_time else value).tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, WRITTEN_AS_TEXT):
        return str(value)
    return next((base(value) for base in (str, float, int) if isinstance(value, base)), value)


def _misfit(value: Any, name: str) -> AvroMisfit:
    return AvroMisfit(f"{reprlib.repr(value)} is no {name}")
