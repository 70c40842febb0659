"""Maps Python's type annotations to Arrow's types."""

import enum
import typing
from collections import abc
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

import pyarrow as pa

from ..core import records

SCALE = 9  # the digits after the point of a Decimal, where nothing gives their number

_SCALARS = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    Decimal: pa.decimal128(38, SCALE),
    datetime: pa.timestamp("us", "UTC"),
    date: pa.date32(),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
    UUID: pa.string(),
}
_SEQUENCES = (list, tuple, set, frozenset, abc.Sequence, abc.Set, abc.Collection)
_MAPPINGS = (dict, abc.Mapping)
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType)


def arrow_type(annotation: Any, like: Any = None) -> Any:
    """Returns the Arrow type of an annotation's values, or None if it has none.

    An annotation is a Python type, a record class or a `pyarrow.DataType`. `like` is a type that
    the data was seen to have. It settles what the annotation leaves open: a datetime's zone, a
    Decimal's scale, the items of a bare `list`, and all of `Any`.
    """
    return _resolved(annotation, like, ())


def annotation_of(kind: Any) -> Any:
    """Returns the Python type that `arrow_type` turns into an Arrow type, or else that type."""
    return next((plain for plain, own in _SCALARS.items() if own == kind), kind)


def widened(kind: Any) -> Any:
    """Returns the one type that stands for all whose values are the same in Python.

    Numbers have 64 bits, times are in microseconds, and nothing is encoded as a dictionary.
    """
    family = family_of(kind)
    if pa.types.is_dictionary(kind):
        return widened(kind.value_type)
    if isinstance(kind, pa.JsonType):
        return pa.string()
    if family is list:
        return pa.list_(widened(kind.value_type))
    if family is dict:
        return pa.map_(widened(kind.key_type), widened(kind.item_type))
    if family is tuple:
        return pa.struct([(field.name, widened(field.type)) for field in kind])
    if family is datetime:
        return pa.timestamp("us", kind.tz)
    if family is Decimal:
        return kind if kind.precision > 38 else pa.decimal128(38, kind.scale)
    return kind if family is None or kind == pa.uint64() else _SCALARS[family]


@lru_cache(maxsize=4096)
def family_of(kind: Any) -> type | None:
    """Returns the Python type of an Arrow type's values. A struct's counts as `tuple`."""
    is_ = pa.types
    if is_.is_dictionary(kind):
        return family_of(kind.value_type)
    tests: dict[type, bool] = {
        bool: is_.is_boolean(kind),
        int: is_.is_integer(kind),
        float: is_.is_floating(kind),
        str: is_.is_string(kind) or is_.is_large_string(kind) or is_.is_string_view(kind),
        bytes: is_.is_binary(kind)
        or is_.is_large_binary(kind)
        or is_.is_binary_view(kind)
        or is_.is_fixed_size_binary(kind),
        Decimal: is_.is_decimal(kind),
        datetime: is_.is_timestamp(kind),
        date: is_.is_date(kind),
        time: is_.is_time(kind),
        timedelta: is_.is_duration(kind),
        dict: is_.is_map(kind),
        list: isinstance(kind, _LISTS),
        tuple: is_.is_struct(kind),
    }
    return next((family for family, holds in tests.items() if holds), None)


def _resolved(annotation: Any, like: Any, within: tuple[type, ...]) -> Any:
    if isinstance(annotation, pa.DataType):
        return annotation
    kind = records.without_none(annotation)[0]
    seen = None if like is None else family_of(like)
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is typing.Literal or isinstance(kind, enum.EnumType):
        values: Any = arguments or [member.value for member in kind]
        kinds = {type(value) for value in values if value is not None}
        return _SCALARS.get(kinds.pop()) if len(kinds) == 1 else None
    if kind is Any:
        return None if like is None else widened(like)
    if origin is typing.Union:
        return pa.float64() if set(arguments) == {int, float} else None
    if not isinstance(origin, type) or origin in within:
        return None
    if origin in _SCALARS:
        return (
            widened(like) if origin in (datetime, Decimal) and seen is origin else _SCALARS[origin]
        )
    if records.is_record_class(origin):
        parts = {field.name: field.type for field in like} if seen is tuple else {}
        members = {
            name: _resolved(member, parts.get(name), (*within, origin))
            for name, member in records.field_types(origin).items()
        }
        return None if any(m is None for m in members.values()) else pa.struct(members)
    if origin in _SEQUENCES and len(set(arguments) - {...}) <= 1:
        item = _resolved([*arguments, Any][0], like.value_type if seen is list else None, within)
        return None if item is None else pa.list_(item)
    if origin in _MAPPINGS and (not arguments or arguments[1] is Any) and seen in (dict, tuple):
        return widened(like)
    if origin in _MAPPINGS and arguments:
        key = _resolved(arguments[0], None, within)
        item = _resolved(arguments[1], like.item_type if seen is dict else None, within)
        return None if key is None or item is None else pa.map_(key, item)
    return None
