"""Converts a value to a type that a record class declares: an enum, a list or another record.

msgspec or pydantic converts whatever holds no record. Records are walked here, by annotations that
were resolved in the driver, since a task cannot resolve those of a script's classes.
"""

import enum
import json
import typing
from collections import abc
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec

from rainband.topology.core import records
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.records import without_none

from .declared import Declared, declared, is_pydantic
from .nesting import reach

Convert = Callable[[Any], Any]

_COLLECTIONS: dict[Any, type] = {list: list, set: set, frozenset: frozenset, abc.Sequence: list}
_encode = msgspec.json.Encoder(decimal_format="number").encode


class Typed:
    """The type of a field, as a function of its value in JSON or of its text in a cell."""

    is_pure = True  # so the fast paths may read a cell that the careful ones will read again

    def __init__(self, annotation: Any, owner: type, name: str) -> None:
        try:
            self._convert = _converter(annotation, {})
        except TypeError as error:
            raise TopologyError(
                f"{owner.__name__}.{name} has a type that cannot be read: {error}. Change it, or "
                f"give fields= as a dict with a function for {name!r}."
            ) from None
        parts = list(_parts(annotation, set()))
        origin = typing.get_origin(annotation) or annotation
        self.is_exact = Decimal in parts  # a float would lose digits
        self.is_native = not any(records.is_record_class(p) or is_pydantic(p) for p in parts)
        self._is_choice = origin is typing.Literal or isinstance(origin, enum.EnumType)
        self._is_nested = not self._is_choice and _is_container(origin)

    def __call__(self, value: Any) -> Any:
        if self._is_nested and type(value) is str:
            value = loads(value, exact=self.is_exact)
        return self._convert(value)

    def is_choice(self, text: str) -> bool:
        """Whether a text is one of an enum's or a Literal's values, and so cannot mean a null."""
        try:
            return self._is_choice and self(text) is not None
        except ValueError:
            return False


def loads(text: str | bytes, *, exact: bool) -> Any:
    """Parses JSON, with Python's NaN. With `exact`, a number with a fraction is a `Decimal`."""
    try:
        return json.loads(text, parse_float=Decimal if exact else None)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


class _Record:
    def __init__(self, cls: type, known: dict[type, "_Record"]) -> None:
        known[cls] = self
        self._cls = cls
        self._fields: list[tuple[Declared, Convert]] = [
            (field, _converter(field.annotation, known)) for field in declared(cls)
        ]

    def __call__(self, value: Any) -> Any:
        if type(value) is list and len(value) <= len(self._fields):  # as a tuple is written
            value = dict(zip((field.key for field, _ in self._fields), value, strict=False))
        if type(value) is not dict:
            raise ValueError(f"a {self._cls.__name__} must be an object")
        values = {}
        for field, convert in self._fields:
            found = reach(value, field.key)
            try:
                item = None if found is None or found[1] is None else convert(found[1])
            except ValueError as error:
                raise ValueError(f"{error}, in {field.key!r}") from None
            if item is None and field.default and (found is None or field.fills_null):
                item = field.default()
            values[field.name] = item
        return records.build(self._cls, values)


class _Pydantic:
    def __init__(self, annotation: Any) -> None:
        from pydantic import TypeAdapter

        self._adapter = TypeAdapter(annotation)

    def __call__(self, value: Any) -> Any:
        return self._adapter.validate_python(value)


def _converter(annotation: Any, known: dict[type, _Record]) -> Convert:
    kind, nullable = without_none(annotation)
    parts = list(_parts(kind, set()))
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    convert: Convert
    if records.is_record_class(kind) and not is_pydantic(kind):
        convert = known.get(kind) or _Record(kind, known)
    elif not any(records.is_record_class(part) or is_pydantic(part) for part in parts):
        _check_native(kind, parts)
        convert = partial(_native, kind, Decimal in parts)
    elif origin in _COLLECTIONS or (origin is tuple and arguments[1:] == (...,)):
        convert = partial(_each, _COLLECTIONS.get(origin, tuple), _converter(arguments[0], known))
    elif origin in (dict, abc.Mapping):
        convert = partial(_members, *(_converter(argument, known) for argument in arguments))
    elif any(map(is_pydantic, parts)):
        convert = _Pydantic(kind)
    else:
        raise TypeError(f"a record can be in a list, a dict or an Optional, but not in {kind}")
    return partial(_unless_null, convert) if nullable else convert


def _check_native(kind: Any, parts: list[Any]) -> None:
    for part in [kind, *(part for part in parts if isinstance(part, type))]:
        if isinstance(msgspec.inspect.type_info(part), msgspec.inspect.CustomType):
            raise TypeError(f"nothing says how to make a {getattr(part, '__name__', part)}")


def _parts(annotation: Any, seen: set[type]) -> Iterator[Any]:
    """Yields a type and all those inside it."""
    kind = without_none(annotation)[0]
    yield kind
    inner = () if typing.get_origin(kind) is typing.Literal else typing.get_args(kind)
    if records.is_record_class(kind) and kind not in seen:
        seen.add(kind)
        inner = tuple(records.field_types(kind).values())
    for argument in inner:
        yield from _parts(argument, seen)


def _is_container(origin: Any) -> bool:
    if not isinstance(origin, type) or issubclass(origin, str | bytes | bytearray):
        return False
    return records.is_record_class(origin) or issubclass(origin, abc.Collection)


def _native(kind: Any, exact: bool, value: Any) -> Any:
    if exact or isinstance(value, Decimal):
        return msgspec.json.decode(_encode(value), type=kind, strict=False)
    return msgspec.convert(value, kind, strict=False, str_keys=True)


def _unless_null(convert: Convert, value: Any) -> Any:
    return None if value is None else convert(value)


def _each(collection: type, convert: Convert, value: Any) -> Any:
    return collection(map(convert, msgspec.convert(value, list)))


def _members(key: Convert, item: Convert, value: Any) -> Any:
    return {key(name): item(member) for name, member in msgspec.convert(value, dict).items()}
