"""Encodes Python values as JSON, for the sinks."""

import contextlib
import dataclasses
import enum
import ipaddress
import json
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec

from rainband.topology.core.nans import is_nan
from rainband.topology.core.tuples import Tuple

from .non_finite import unified

WRITTEN_AS_TEXT = (
    PurePath,
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    ipaddress.IPv4Network,
    ipaddress.IPv6Network,
)

_SCALARS = (bytes, bytearray, memoryview, datetime, date, time, timedelta, UUID, Decimal)
_RECORD_MARKS = ("__dataclass_fields__", "__attrs_attrs__", "__struct_fields__")
_SURROGATE = re.compile("[\ud800-\udfff]")


def _plain(value: Any) -> Any:
    if isinstance(value, Tuple):
        return value._asdict()
    if is_nan(value):
        return float("nan")
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        dtype = getattr(value, "dtype", None)
        wanted = {"M": "datetime64[us]", "g": "float64"}.get(getattr(dtype, "char", ""))
        return (value.astype(wanted) if wanted else value).tolist()
    for base in (str, float, int, Decimal):
        if isinstance(value, base):
            return base(value)
    if hasattr(value, "isoformat"):  # such as pandas' Timestamp
        return value.isoformat()
    if isinstance(value, WRITTEN_AS_TEXT):
        return str(value)
    raise TypeError(
        f"a {type(value).__name__} cannot be written as JSON. Convert it in a step before the sink."
    )


_encode = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode


def to_json(value: Any) -> bytes:
    """Encodes times as ISO 8601, bytes as base64, and NaN and the infinities as null."""
    # msgspec refuses a lone surrogate. It refuses a Decimal that is not finite too, or writes its
    # name, depending on its version and on whether the Decimal is a dict's key.
    try:
        data = _encode(value)
        if data.find(b"NaN") < 0 and data.find(b"Infinity") < 0:
            return data
    except ValueError:
        pass
    return to_stable_json(value)


def to_stable_json(value: Any) -> bytes:
    """Encodes like `to_json`, but slowly, and sorts sets, so that a key always has one text."""
    value = unified(value)
    if isinstance(value, enum.Enum):
        return to_stable_json(value.value)
    if isinstance(value, str) and _SURROGATE.search(value):
        return json.dumps(value).encode()
    if isinstance(value, dict):
        members = [_name(key) + b":" + to_stable_json(item) for key, item in value.items()]
        return b"{" + b",".join(members) + b"}"
    if isinstance(value, list | tuple | set | frozenset):
        items = [to_stable_json(item) for item in value]
        if isinstance(value, set | frozenset):
            items.sort(key=lambda item: (len(item), item))
        return b"[" + b",".join(items) + b"]"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        with contextlib.suppress(AttributeError):  # msgspec leaves out a field that is not set
            found = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return to_stable_json({k: v for k, v in found.items() if v is not msgspec.UNSET})
    if any(hasattr(type(value), mark) for mark in _RECORD_MARKS):
        return to_stable_json(msgspec.to_builtins(value, builtin_types=_SCALARS, enc_hook=_plain))
    if isinstance(value, (Tuple, *WRITTEN_AS_TEXT)) or hasattr(value, "tolist"):
        return _encode(value) if type(value) is memoryview else to_stable_json(_plain(value))
    return _encode(value)


def _name(key: Any) -> bytes:
    """Encodes a dict's key."""
    if isinstance(key, str | PurePath):
        return to_stable_json(key)
    return _encode({unified(key): 0})[1:-3]
