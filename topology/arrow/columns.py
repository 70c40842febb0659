"""Turns Python's values into Arrow's columns, and refuses a value that would change on the way.

`pyarrow.array` alone would write 1.5 as the integer 1, a datetime as a date, "ab" as the list
["a", "b"], and a dict without the keys that its type lacks.
"""

import contextlib
import enum
import ipaddress
import reprlib
from collections import Counter
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import chain, repeat
from operator import iconcat, itemgetter
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ..core import records
from ..core.nans import is_nan
from ..core.tuples import Tuple
from . import packing
from .schemas import items_of, with_items
from .types import arrow_type, family_of

MAX_DEPTH = 16
MAX_FIELDS = 1000  # of a struct whose fields come from the keys of dicts
_LEAST_SCALE, _MOST_SCALE = 18, 28

_NONE = type(None)
_BASES = (bool, int, float, str, bytes, Decimal, datetime, date, time, timedelta, list, dict)
_PLAIN = frozenset([*_BASES, _NONE])
_AS_TEXT = (
    UUID,
    PurePath,
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    ipaddress.IPv4Network,
    ipaddress.IPv6Network,
)
_TAKES: dict[Any, set[type]] = {float: {float, int}, Decimal: {Decimal, int}, tuple: {dict}}


def inferred(values: list[Any], known: Any, depth: int = 0) -> Any:
    """Returns the type `known`, with what the values show of its nulls and of new fields.

    Of values that have several types, the commonest decides.
    """
    family = family_of(known)
    if depth > MAX_DEPTH or not (pa.types.is_null(known) or family in (list, dict, tuple)):
        return known
    if not set(map(type, values)) <= _PLAIN:
        values = list(map(_plain, values))
    if family is None:
        known = _outer_type(values)
        family = family_of(known)
    if family not in (list, dict, tuple):
        return known
    own: list[Any] = [v for v in values if type(v) is (list if family is list else dict)]
    if family is not tuple:
        items = list(chain.from_iterable(own if family is list else map(dict.values, own)))
        return with_items(known, inferred(items, items_of(known), depth + 1))
    fields = {field.name: field for field in known}
    for key in dict.fromkeys(chain.from_iterable(own)):
        if key not in fields and type(key) is str and key.isprintable() and key:
            fields |= {key: pa.field(key, pa.null())} if len(fields) < MAX_FIELDS else {}
    return pa.struct(
        field.with_type(inferred(list(map(dict.get, own, repeat(key))), field.type, depth + 1))
        for key, field in fields.items()
    )


def to_column(values: list[Any], kind: Any, nullable: bool = True) -> Any:
    """Returns a column of a type, or raises one of `casting.VALUE_ERRORS`."""
    family = family_of(kind)
    takes = _TAKES.get(family, {family}) | {_NONE}
    base = dict if family is tuple else family
    if not packing.all_are(values, base) and not set(map(type, values)) <= takes:
        values = [_converted(value, kind, family) for value in values]
    column = _nested(values, kind, family) if base in (list, dict) else _flat(values, kind, family)
    if column.null_count and not nullable:
        raise ValueError("it may not be null")
    return column


def _flat(values: list[Any], kind: Any, family: type | None) -> Any:
    if family is time and any(value and value.tzinfo for value in values):
        raise ValueError("a time of day cannot be stored with its zone")
    times = plain_times(values, kind)
    return pa.array(values, kind) if times is None else times


def plain_times(values: list[Any], kind: Any) -> Any:
    """Returns an array of microseconds, or None unless each value is a naive or UTC datetime."""
    if pa.types.is_timestamp(kind) and kind.unit == "us" and (data := packing.packed_times(values)):
        return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(data)])
    return None


def _nested(values: list[Any], kind: Any, family: type | None) -> Any:
    if packing.all_are(values, None):
        return pa.nulls(len(values), kind)
    own = [value for value in values if value is not None] if None in values else values
    column = _without_nulls(own, kind, family)
    if own is values:
        return column
    places = iter(range(len(own)))
    return column.take(pa.array([None if v is None else next(places) for v in values], pa.int64()))


def _without_nulls(values: list[Any], kind: Any, family: type | None) -> Any:
    if family is tuple:
        members = zip(_members(values, kind.names), kind, strict=True)
        parts = [to_column(own, field.type, field.nullable) for own, field in members]
        if not parts:
            return pa.array(values, kind)
        return pa.StructArray.from_arrays(parts, fields=list(kind))
    offsets = pc.cumulative_sum_checked(pa.array([0, *map(len, values)], pa.int32()))
    firsts: list[Any] = reduce(iconcat, values, [])
    if family is list:
        items = to_column(firsts, kind.value_type, kind.value_field.nullable)
        return pa.ListArray.from_arrays(offsets, items).cast(kind)
    seconds = list(chain.from_iterable(map(dict.values, values)))
    items = to_column(seconds, kind.item_type, kind.item_field.nullable)
    return pa.MapArray.from_arrays(offsets, to_column(firsts, kind.key_type, False), items, kind)


def _members(dicts: list[Any], names: list[str]) -> list[list[Any]]:
    """Returns the values of each key. A dict may lack a key, but may have no other."""
    if sum(map(len, dicts)) == len(dicts) * len(names):
        with contextlib.suppress(KeyError):
            return [list(map(itemgetter(name), dicts)) for name in names]
    if others := set[Any]().union(*dicts).difference(names):
        raise ValueError(
            f"its struct has no field {reprlib.repr(others.pop())}, and cannot gain it. For keys "
            "that vary, declare a type such as dict[str, int]"
        )
    return [list(map(dict.get, dicts, repeat(name))) for name in names]


def _outer_type(values: list[Any]) -> Any:
    """Returns the type of plain values. What a list or a dict holds is left unknown."""
    counts = Counter(filter(_BASES.__contains__, map(type, values)))
    if not counts:
        return pa.null()
    base = max(counts, key=counts.__getitem__)
    if base in (int, float):
        base = float if float in counts else Decimal if Decimal in counts else int
    elif base is date and datetime in counts:
        base = datetime
    own: list[Any] = [value for value in values if type(value) is base]
    if base is int and not -(2**63) <= min(own) <= max(own) < 2**63:
        return pa.decimal128(38, 0)
    if base is Decimal:
        digits = max((-value.as_tuple().exponent for value in own if value.is_finite()), default=0)
        return pa.decimal128(38, min(max(digits, _LEAST_SCALE), _MOST_SCALE))
    if base is datetime:
        zone = next((value.tzinfo for value in own if value.tzinfo), None)
        return pa.timestamp("us", zone and (getattr(zone, "key", None) or "UTC"))
    if base is dict:
        keys = list(map(_plain, chain.from_iterable(own)))
        key = _outer_type(keys)
        is_map = family_of(key) not in (str, None, list, dict, tuple)
        return pa.map_(key, pa.null()) if is_map else pa.struct([])
    return pa.list_(pa.null()) if base is list else arrow_type(base)


def _plain(value: Any) -> Any:
    """Returns the value of a built-in type that a value stands for, if there is one."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if isinstance(value, Tuple):
        return value._asdict()
    cls: Any = type(value)
    if (names := records.names_of(cls)) is not None:
        return {name: getattr(value, name) for name in names}
    if hasattr(value, "tolist") and not isinstance(value, memoryview):  # NumPy's
        unit = getattr(getattr(value, "dtype", None), "kind", "")
        return (value.astype(f"{unit}8[us]") if unit in ("m", "M") else value).tolist()
    if isinstance(value, datetime):
        return None if is_nan(value) else datetime.combine(value.date(), value.timetz())
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)
    for kinds, make in _MAKERS:
        if isinstance(value, kinds):
            return make(value)
    return value


_MAKERS: list[tuple[Any, Any]] = [
    ((list, tuple, set, frozenset), list),
    (Mapping, dict),
    ((bytes, bytearray, memoryview), bytes),
    (_AS_TEXT, str),
    (str, str.__str__),
    (int, int),
    (float, float),
    (Decimal, Decimal),
]


def _converted(given: Any, kind: Any, family: type | None) -> Any:
    """Returns an equal value of the Python type that the Arrow type takes."""
    value = _plain(given)
    base = type(value)
    if value is None or base in _TAKES.get(family, {family}):
        return value
    if family is int and base in (float, Decimal) and abs(value) < 2**64 and value == int(value):
        return int(value)
    if family is Decimal and base is float:
        return Decimal(repr(value))
    if family is float and base is Decimal:
        if not value.is_finite() or Decimal(repr(float(value))) == value:
            return float(value)
    elif family is datetime and base is date:
        return datetime.combine(value, time())
    elif family is str and base in (time, timedelta):  # for a table that lacks those types
        return msgspec.to_builtins(value)
    elif isinstance(kind, pa.UuidType) and base is str:
        return UUID(value).bytes
    if base not in _PLAIN:
        raise TypeError(f"a {base.__name__} cannot be written")
    if pa.types.is_null(kind):
        raise TypeError(f"it is nested over {MAX_DEPTH} deep")
    raise TypeError(f"{reprlib.repr(given)} is no {kind}")
