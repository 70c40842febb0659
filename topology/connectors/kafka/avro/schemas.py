"""Parses Avro schemas, and translates between their types and Python's."""

import re
import typing
from collections import abc
from collections.abc import Iterable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from rainband.topology.core import records

Names = dict[str, Any]  # the records, enums and fixed types, by their full names

# The Avro type for each of Python's. A subclass comes before its base.
SCALARS: dict[type, Any] = {
    bool: "boolean",
    int: "long",
    float: "double",
    str: "string",
    bytes: "bytes",
    datetime: {"type": "long", "logicalType": "timestamp-micros"},
    date: {"type": "int", "logicalType": "date"},
    time: {"type": "long", "logicalType": "time-micros"},
    Decimal: {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 18},
    UUID: {"type": "string", "logicalType": "uuid"},
}
_LOGICAL: dict[tuple[str, str | None], type] = {
    ("long", "timestamp-millis"): datetime,
    ("long", "timestamp-micros"): datetime,
    ("long", "local-timestamp-millis"): datetime,
    ("long", "local-timestamp-micros"): datetime,
    ("int", "date"): date,
    ("int", "time-millis"): time,
    ("long", "time-micros"): time,
    ("bytes", "decimal"): Decimal,
    ("fixed", "decimal"): Decimal,
    ("string", "uuid"): UUID,
}
_PLAIN: dict[str, type] = {
    **{name: kind for kind, name in SCALARS.items() if isinstance(name, str)},
    "int": int,
    "float": float,
    "enum": str,
    "fixed": bytes,
    "null": type(None),
    "array": list,
    "map": dict,
    "record": dict,
    "error": dict,
}
_COLLECTIONS = (list, set, frozenset, abc.Sequence)
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Version(NamedTuple):
    """A schema in a registry."""

    id: int
    schema: Any
    names: Names


def parsed(schema: Any, referenced: Iterable[Any] = ()) -> tuple[Any, Names]:
    """Returns a schema as fastavro wants it, with the types that it refers to written into it."""
    from fastavro import parse_schema

    known: Names = {}
    for other in referenced:
        parse_schema(other, known)
    if known:
        schema = written_out(parse_schema(schema, known), known)
    names: Names = {}
    return parse_schema(schema, names), names


def written_out(schema: Any, names: Names, defined: set[str] | None = None) -> Any:
    """Returns a parsed schema as plain data, in which each name is defined at its first use."""
    defined = set() if defined is None else defined
    if isinstance(schema, list):
        return [written_out(branch, names, defined) for branch in schema]
    if isinstance(schema, str):
        is_new = schema in names and schema not in defined
        return written_out(names[schema], names, defined) if is_new else schema
    copy = {key: value for key, value in schema.items() if not key.startswith("__")}
    if "name" in copy:
        if copy["name"] in defined:
            return copy["name"]
        defined.add(copy["name"])
    for part in {"items", "values"} & copy.keys():
        copy[part] = written_out(copy[part], names, defined)
    if "fields" in copy:
        fields = copy["fields"]
        copy["fields"] = [f | {"type": written_out(f["type"], names, defined)} for f in fields]
    return copy


def resolved(schema: Any, names: Names) -> dict[str, Any]:
    """Returns any type but a union as a dict."""
    found: dict[str, Any] = names.get(schema, {"type": schema}) if type(schema) is str else schema
    return found


def branches(schema: Any) -> list[Any]:
    return schema if isinstance(schema, list) else [schema]


def fields_of(schema: Any) -> dict[str, Any] | None:
    """Returns the type of each of a record's fields, or None for a schema that is no record."""
    is_record = isinstance(schema, dict) and schema["type"] == "record"
    return {field["name"]: field["type"] for field in schema["fields"]} if is_record else None


def class_of(schema: dict[str, Any]) -> type:
    """Returns the class of a resolved type's values."""
    return _LOGICAL.get((schema["type"], schema.get("logicalType"))) or _PLAIN[schema["type"]]


def annotation_of(schema: Any, names: Names) -> Any:
    """Returns the Python type of what is read by a schema, apart from None, or else `Any`."""
    kinds = [resolved(branch, names) for branch in branches(schema) if branch != "null"]
    if len(kinds) != 1:
        return Any
    (kind,) = kinds
    generic: Any = class_of(kind)
    if kind["type"] == "array":
        return generic[annotation_of(kind["items"], names)]
    if kind["type"] == "map":
        return generic[str, annotation_of(kind["values"], names)]
    return generic


def type_for(annotation: Any, name: str, inside: tuple[type, ...] = ()) -> list[Any]:
    """Returns a union of null and the type for an annotation, or only null if there is none.

    `name` is for a record, and `inside` has the record classes around it.
    """
    if type(annotation).__module__.startswith("pyarrow"):
        return _type_for_arrow(annotation, name)
    kind = records.without_none(annotation)[0]
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if isinstance(kind, type) and kind in SCALARS:
        return ["null", SCALARS[kind]]
    if origin in _COLLECTIONS or (origin is tuple and arguments[1:] == (...,)):
        items = type_for(arguments[0] if arguments else Any, name, inside)
        return ["null", {"type": "array", "items": items}]
    if origin in (dict, abc.Mapping):
        values = type_for(arguments[1] if arguments else Any, name, inside)
        return ["null", {"type": "map", "values": values}]
    if records.is_record_class(kind) and kind not in inside:
        types = records.field_types(kind).items()
        fields = [new_field(f, type_for(t, f"{name}_{f}", (*inside, kind))) for f, t in types]
        return ["null", {"type": "record", "name": name, "fields": fields}]
    return ["null"]


def _type_for_arrow(kind: Any, name: str) -> list[Any]:
    from pyarrow import types

    if types.is_decimal(kind):
        return ["null", SCALARS[Decimal] | {"precision": kind.precision, "scale": kind.scale}]
    if types.is_timestamp(kind) and kind.tz is None:
        return ["null", {"type": "long", "logicalType": "local-timestamp-micros"}]
    if types.is_struct(kind):
        fields = [new_field(f.name, type_for(f.type, f"{name}_{f.name}")) for f in kind]
        return ["null", {"type": "record", "name": name, "fields": fields}]
    if types.is_list(kind) or types.is_large_list(kind):
        return ["null", {"type": "array", "items": type_for(kind.value_type, name)}]
    tests = {"boolean": bool, "integer": int, "floating": float, "string": str, "binary": bytes}
    tests |= {"timestamp": datetime, "date": date, "time": time}
    found = (plain for test, plain in tests.items() if getattr(types, f"is_{test}")(kind))
    return type_for(next(found, Any), name)


def new_field(name: str, union: list[Any]) -> dict[str, Any]:
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"Avro cannot have a field called {name!r}. Rename it, with only letters, digits and _."
        )
    return {"name": name, "type": union, "default": None}
