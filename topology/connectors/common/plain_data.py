"""Reduces any value at all to data that JSON can hold."""

import dataclasses
import json
from collections import deque
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec

from rainband.topology.core.tuples import Tuple

from .json_values import to_json

MAX_DEPTH = 50
MAX_REPEATS = 100_000  # containers that are met again; each level of sharing can double the size

_HUGE = 10**600  # Python may be set to refuse longer integers as text
_SLOW_BITS = 200_000  # finding decimal digits takes quadratic time


class Reducer:
    """Makes dicts with text keys, lists, and scalars. Anything else becomes its `repr`."""

    def __init__(self) -> None:
        self.endless = False  # a value contained itself, or was repeated past `MAX_REPEATS`
        self._met: dict[int, Any] = {}  # the values are kept, so that no id is reused
        self._repeats = 0

    def reduce(self, value: Any, within: tuple[int, ...] = ()) -> Any:
        """Reduces a value. `within` has the ids of the containers around it."""
        try:
            members = _members(value)
            if members is None:
                return _scalar(value)
        except Exception:  # the value's own methods may raise anything
            return _described(value)
        if members and id(value) in self._met:
            self._repeats += 1
            if id(value) in within or self._repeats > MAX_REPEATS:
                self.endless = True
                return f"[clipped: the same {type(value).__name__} again]"
        if len(within) >= MAX_DEPTH:
            return "[clipped: nested too deeply]"
        self._met[id(value)] = value
        within = (*within, id(value))
        if isinstance(members, list):
            return [self.reduce(item, within) for item in members]
        reduced: dict[str, Any] = {}
        for key, item in members.items():
            name = as_text(self.reduce(key, within))
            while name in reduced:  # such as 1 and "1"
                name += "'"
            reduced[name] = self.reduce(item, within)
        return reduced


def as_text(value: Any) -> str:
    """Formats a reduced value: text as it is, bytes with escapes, and the rest as JSON."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if isinstance(value, str) else to_json(value).decode()


def _members(value: Any) -> dict[Any, Any] | list[Any] | None:
    """Returns what a container holds, or None for a scalar."""
    if isinstance(value, Tuple):
        return value._asdict()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if type(value).__module__ == "numpy" and value.ndim > 0:
        return list(value)
    return None


def _scalar(value: Any) -> Any:
    if value is None or type(value) in (str, bytes, bool, float):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if type(value) is int:
        if -_HUGE < value < _HUGE:
            return value
        return hex(value) if value.bit_length() > _SLOW_BITS else str(Decimal(value))
    # Going through JSON gives what the sinks write for a date, an address or an enum.
    return value if type(value) is Decimal else json.loads(to_json(value))


def _described(value: Any) -> str:
    try:
        return str.__str__(repr(value))
    except Exception:
        return f"[a {type(value).__name__}, whose repr raised]"
