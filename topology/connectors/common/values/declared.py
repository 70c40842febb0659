"""Reads what a record class declares for `fields=`: each field's key, type and default."""

import dataclasses
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from rainband.topology.core import records
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.records import without_none

Default = Callable[[], Any] | None


@dataclass(frozen=True)
class Declared:
    """A field. `key` is its name in the source, and `annotation` its type apart from None.

    The default stands in for a missing key. With `fills_null`, it stands in for a null too.
    """

    name: str
    key: str
    annotation: Any
    default: Default = None
    fills_null: bool = False


def declared(cls: Any) -> list[Declared]:
    fields, details = [], _details(cls)
    for name, annotation in records.field_types(cls).items():
        key, default = details.get(name, (name, None))
        kind, nullable = without_none(annotation)
        fields.append(Declared(name, key, kind, default, default is not None and not nullable))
    return fields


def is_pydantic(kind: Any) -> bool:
    pydantic = "pydantic" in sys.modules and isinstance(kind, type)
    return pydantic and hasattr(kind, "__get_pydantic_core_schema__")


def _details(cls: Any) -> dict[str, tuple[str, Default]]:
    """Returns the keys and the defaults of a record class's fields, by name."""
    if hasattr(cls, "model_fields") or hasattr(cls, "__pydantic_fields__"):
        found = getattr(cls, "model_fields", None) or cls.__pydantic_fields__
        return {name: _model_details(cls, name, field) for name, field in found.items()}
    if dataclasses.is_dataclass(cls):
        return {f.name: (f.name, _default(f, dataclasses.MISSING)) for f in dataclasses.fields(cls)}
    if issubclass(cls, msgspec.Struct):
        fields = msgspec.structs.fields(cls)
        return {f.name: (f.encode_name, _default(f, msgspec.NODEFAULT)) for f in fields}
    defaults = getattr(cls, "_field_defaults", {})
    return {name: (name, _constant(value)) for name, value in defaults.items()}


def _model_details(cls: Any, name: str, field: Any) -> tuple[str, Default]:
    by_alias = getattr(cls, "model_config", {}).get("validate_by_alias", True)
    alias = (field.validation_alias if by_alias else None) or name
    path = [alias] if isinstance(alias, str) else getattr(alias, "path", [None])
    where, cure = f"{cls.__name__}.{name}", "or give fields= as a dict of keys and types"
    if not all(isinstance(key, str) for key in path):
        raise TopologyError(f"{where} has an alias that is not one key. Give it one, {cure}.")
    if getattr(field, "default_factory_takes_validated_data", False):
        raise TopologyError(f"The default of {where} needs other fields. Take it away, {cure}.")
    default = None if field.is_required() else field.default_factory or _constant(field.default)
    return ".".join(path), default


def _default(field: Any, missing: object) -> Default:
    if field.default_factory is not missing:
        factory: Default = field.default_factory
        return factory
    return None if field.default is missing else _constant(field.default)


def _constant(value: Any) -> Default:
    return partial(_same, None if value is msgspec.UNSET else value)


def _same(value: Any) -> Any:
    return value
