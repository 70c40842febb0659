"""Reads the fields of a record class: a dataclass, NamedTuple, Struct or pydantic model."""

import contextlib
import dataclasses
import sys
import types
import typing
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec

from .errors import TopologyError

_NULLS = (type(None), msgspec.UnsetType)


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


def without_none(annotation: Any) -> tuple[Any, bool]:
    """Returns the type that an annotation comes to apart from None, and whether it allows None."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Annotated, typing.Final):
        return without_none(arguments[0])
    if isinstance(annotation, typing.NewType):
        return without_none(annotation.__supertype__)
    if type(annotation).__name__ == "TypeAliasType":  # made by a `type` statement
        return without_none(annotation.__value__)
    if origin in (typing.Union, types.UnionType):
        members = [without_none(member) for member in arguments if member not in _NULLS]
        nullable = len(members) < len(arguments) or any(allows for _, allows in members)
        union: Any = typing.Union
        return union[tuple(kind for kind, _ in members)], nullable
    if annotation in (Any, object, None, *_NULLS):
        return Any, True
    return annotation, origin is typing.Literal and None in arguments


def record_types(outputs: Any) -> dict[str, Any]:
    """Returns the types that a record class declares, or none for a list of names."""
    with contextlib.suppress(TopologyError):  # its annotations cannot be read
        if is_record_class(outputs):
            return {n: kind for n, kind in field_types(outputs).items() if kind is not Any}
    return {}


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


def plain_type(annotation: Any) -> Any:
    """Returns an annotation without its `| None`, or the Python type of an Arrow type's numbers."""
    arrow = sys.modules.get("pyarrow")  # no Arrow type exists unless something has imported that
    if arrow is None or not isinstance(annotation, arrow.DataType):
        return without_none(annotation)[0]
    tests = {int: arrow.types.is_integer, float: arrow.types.is_floating}
    tests |= {bool: arrow.types.is_boolean, Decimal: arrow.types.is_decimal}
    return next((kind for kind, holds in tests.items() if holds(annotation)), Any)
