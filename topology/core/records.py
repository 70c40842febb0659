"""Reads the fields of a record class: a dataclass, NamedTuple, Struct or pydantic model."""

import dataclasses
import sys
import typing
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from .errors import TopologyError


def is_record_class(value: object) -> bool:
    return isinstance(value, type) and names_of(value) is not None


@lru_cache(maxsize=1024)
def names_of(cls: Any) -> tuple[str, ...] | None:
    """Returns the names of a record class's fields, or None for any other class."""
    if _is_model(cls):
        return tuple(cls.model_fields)
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    if issubclass(cls, tuple):
        return getattr(cls, "_fields", None)
    return getattr(cls, "__struct_fields__", None)


def field_types(cls: Any) -> dict[str, Any]:
    """Returns each field's annotation by its name. A field that has none has `Any`."""
    if _is_model(cls):
        return {name: field.annotation for name, field in cls.model_fields.items()}
    try:
        hints = typing.get_type_hints(cls)
    except NameError as error:
        raise TopologyError(
            f"The types of {cls.__name__} cannot be read: {error}. Import or define that name at "
            "the top of the class's module."
        ) from None
    return {name: hints.get(name, Any) for name in names_of(cls) or ()}


def build(cls: Any, values: Mapping[str, Any]) -> Any:
    """Makes an instance from the values that its fields name. The others keep their defaults."""
    names = names_of(cls) if isinstance(cls, type) else None
    if names is None:
        raise TypeError(
            f"_as() takes a dataclass, NamedTuple, msgspec Struct or pydantic model, not {cls!r}."
        )
    if _is_model(cls):
        return cls.model_validate({n: values[n] for n in names if n in values}, by_name=True)
    if dataclasses.is_dataclass(cls):
        names = tuple(field.name for field in dataclasses.fields(cls) if field.init)
    made: Any = cls
    return made(**{name: values[name] for name in names if name in values})


def _is_model(cls: Any) -> bool:
    pydantic = sys.modules.get("pydantic")  # no model exists unless its user has imported that
    return pydantic is not None and issubclass(cls, pydantic.BaseModel)
