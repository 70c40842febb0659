"""Tells whether the user's code could still change a value, by counting references to its parts.

A callback may change any value that it has fetched. So while one runs, only a value to which
nothing else refers may be written out and forgotten.
"""

import gc
import sys
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from numbers import Number
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple
from uuid import UUID

from rainband.topology.core.tuples import Tuple


class Shelf(NamedTuple):
    """Gives a `LongList` its pages, which are under its key and their numbers in `pages`."""

    pages: Any
    key: Any

    def __call__(self, number: int) -> Any:
        return self.pages[self.key, number]


# What a value may refer to, but does not own.
SHARED = (type, ModuleType, FunctionType, BuiltinFunctionType, Enum, tzinfo, Shelf)
_SCALARS = frozenset([int, float, str, bytes, bool, type(None)])
_FIXED = (*SHARED, str, bytes, Number, date, time, timedelta, UUID)


def is_held(entries: dict[Any, Any], key: Any) -> bool:
    """Whether anything but `entries` refers to a key's value, or to a mutable part of it."""
    parts = [entries[key]]
    if _is_fixed(parts[0]):
        return False
    owners = _count_owners(parts)
    return any(_references(parts, at) - _OWN > count for at, count in enumerate(owners.values()))


def _count_owners(parts: list[Any]) -> dict[int, int]:
    """Adds a value's mutable parts to the list. Returns how often the value refers to each."""
    owners = {id(parts[0]): 1}
    for whole in parts:
        for part in gc.get_referents(whole):
            if type(part) not in _SCALARS:
                if id(part) in owners:
                    owners[id(part)] += 1
                elif not _is_fixed(part):
                    owners[id(part)] = 1
                    parts.append(part)
    return owners


def _is_fixed(value: Any) -> bool:
    kind = type(value)
    if kind is list or kind is dict:
        return False
    if kind in _SCALARS or isinstance(value, _FIXED):
        return True
    return isinstance(value, tuple | frozenset | Tuple) and all(map(_is_fixed, value))


def _references(parts: list[Any], at: int) -> int:
    return sys.getrefcount(parts[at])


_OWN = _references([[]], 0)  # those that the counting itself makes
