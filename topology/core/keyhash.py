"""The hash that decides which task gets a key.

Keys that are equal in Python have the same hash, in every process and every release. Stored state
is divided among tasks by this hash, so its values must never change.

Short text, the usual key, is hashed by FNV-1a over its code points, because calling a library would
cost more than the hashing.
"""

import dataclasses
import sys
from datetime import date, datetime, time, timedelta
from enum import Enum
from ipaddress import IPv4Address, IPv6Address
from numbers import Number
from pathlib import PurePath
from typing import Any
from uuid import UUID

from xxhash import xxh3_64_intdigest

from . import raw
from .binary import packed
from .binary.packed import Packed
from .errors import EmitError
from .nans import NotATime, is_nan
from .times import micros
from .tuples import Tuple

SHORT_TEXT = 48
OWN_HASH = sys.hash_info.modulus  # an integer from 0 up to this is its own hash in Python
FNV_OFFSET = 0xCBF29CE484222325
FNV_PRIME = 0x100000001B3
MIX_1 = 0xBF58476D1CE4E5B9
MIX_2 = 0x94D049BB133111EB


def mix(value: int) -> int:
    """Scrambles 64 bits with SplitMix64's finalizer: each input bit affects each output bit."""
    value = raw.wrap((value ^ (value >> 30)) * MIX_1)
    value = raw.wrap((value ^ (value >> 27)) * MIX_2)
    return value ^ (value >> 31)


def owner(hashed: int, tasks: int) -> int:
    """Returns the index of the task that owns a hash. Each task owns one contiguous range."""
    return ((hashed >> 32) * tasks) >> 32


def key_owner(key: Any, tasks: int) -> int:
    return owner(_text(key) if type(key) is str else key_hash(key), tasks)


def owned(keys: list[Any], index: int, tasks: int) -> list[bool]:
    """Says of each key whether it belongs to one of so many tasks."""
    return [key_owner(key, tasks) == index for key in keys]


def key_hash(key: Any) -> int:
    """Returns the 64-bit hash of a key: the bare value of one field, or a tuple of several."""
    if type(key) is str:
        return _text(key)
    if type(key) is int:
        return mix(raw.numeric_hash(key))
    if type(key) is tuple:
        hashed = FNV_OFFSET
        for part in key:
            hashed = _extended(hashed, key_hash(part))
        return hashed
    if raw.time_kind(key):
        return key_hash(("datetime", raw.time_micros(key)))
    return _other(key)


def key_hashes(columns: list[Packed]) -> bytes:
    """Returns the `key_hash` of each row of a key's columns, as 64-bit integers."""
    column = columns[0]
    hashes, last, part = bytearray(8 * column.size), None, 0
    for place in range(len(columns)):
        column = columns[place]
        for row in range(column.size):
            is_integer = column.kind == packed.INT and not column.is_null(row)
            number = raw.get_i64(column.fixed, 8 * row) if is_integer else -1
            if 0 <= number < OWN_HASH:
                hashed = mix(number)
            else:
                value = column.value(row)
                if value is not last or value is None:
                    last, part = value, key_hash(value)
                hashed = part
            if len(columns) > 1:
                before = raw.wrap(raw.peek_i64(hashes, 8 * row)) if place else FNV_OFFSET
                hashed = _extended(before, hashed)
            raw.put_u64(hashes, 8 * row, hashed)
    return bytes(hashes)


def _extended(hashed: int, part: int) -> int:
    return mix(raw.wrap(hashed * FNV_PRIME + part))


def _text(text: str) -> int:
    size = len(text)
    if size > SHORT_TEXT:
        return _long_text(text)
    hashed = FNV_OFFSET
    for index in range(size):
        hashed = raw.wrap((hashed ^ raw.code_point(text, index)) * FNV_PRIME)
    return mix(hashed)


def _long_text(text: str) -> int:
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))


def _other(key: Any) -> int:
    if key is None:
        return key_hash(("None",))
    if isinstance(key, str):
        return _text(str.__str__(key))
    if isinstance(key, bytes):
        return xxh3_64_intdigest(key)
    if type(key).__module__ == "numpy" and key.shape == () and key.__hash__ is not None:
        return _numpy_scalar(key)
    if isinstance(key, Number):
        # Python hashes NaN by its address, so give it a fixed hash instead.
        return key_hash(("NaN",)) if is_nan(key) else mix(raw.numeric_hash(key))
    if isinstance(key, (tuple, Tuple)):
        return key_hash(tuple(key))
    return key_hash(_parts(key))


def _numpy_scalar(key: Any) -> int:
    if key.dtype.kind in "mM":  # equal times may have different units
        if is_nan(key):
            return key_hash(NotATime(key))
        return key_hash(key.astype(key.dtype.kind + "8[us]").item())
    value = key.item()
    return key_hash(complex(key) if type(value) is type(key) else value)


def _parts(key: Any) -> tuple[Any, ...]:
    """Reduces a key to a tuple of simple values, which is the same for all equal keys."""
    if isinstance(key, (datetime, NotATime)):
        return "datetime", None if isinstance(key, NotATime) or is_nan(key) else micros(key)
    if isinstance(key, date):
        return "date", key.toordinal()
    if isinstance(key, timedelta):
        return "timedelta", key // timedelta(microseconds=1)
    if isinstance(key, time):
        return "time", micros(datetime.combine(date(2000, 1, 1), key))
    if isinstance(key, frozenset):
        return "set", *sorted([key_hash(member) for member in key])
    if isinstance(key, Enum):
        return "enum", key.name
    if isinstance(key, (UUID, PurePath, IPv4Address, IPv6Address)):
        return "text", str(key).lower()
    if dataclasses.is_dataclass(key) and type(key).__hash__ is not None:
        return "record", *[getattr(key, f.name) for f in dataclasses.fields(key) if f.compare]
    raise EmitError(
        f"a {type(key).__name__} cannot be a grouping key. Use text, bytes, a number, None, a date "
        "or time, an enum, a UUID, or a tuple, frozenset or frozen dataclass of those."
    )
