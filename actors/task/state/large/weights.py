"""Estimates how much memory a value takes. Of a long container it weighs only a few items."""

import gc
import sys
from datetime import datetime
from itertools import islice
from typing import Any

from rainband.topology.core import tuples
from rainband.topology.core.binary.rows import PackedRow

from .holders import SHARED

SAMPLES = 16  # of a container's items, and half as many at each level further down


def weigh(value: Any) -> int:
    return _weigh(value, SAMPLES)


def is_frozen(value: Any) -> bool:
    """Whether a value cannot be changed in place. True only for scalars and flat tuples."""
    if type(value) is not tuple:
        return tuples.is_immutable(value)
    for item in value:  # noqa: SIM110 (Cython compiles no generator in a C function)
        if not tuples.is_immutable(item):
            return False
    return True


def _weigh(value: Any, samples: int) -> int:
    kind = type(value)
    if kind is int or kind is float:
        return 32
    if kind is str or kind is bytes:
        return 56 + len(value)
    if value is None or kind is bool:
        return 0
    if kind is PackedRow:
        row = value
        return 72 + len(row.data)
    if kind is datetime:
        return 48
    if kind is list or kind is tuple:
        return 64 + 9 * len(value) + _spread(value, samples)
    if kind is dict:
        pairs = _first(value, samples) + _first(value.values(), samples)
        return 200 + 48 * len(value) + pairs
    if isinstance(value, SHARED):
        return 0
    return sys.getsizeof(value, 0) + _spread(gc.get_referents(value), samples)


def _spread(items: Any, samples: int) -> int:
    """Weighs the items of a list or a tuple, from some at even intervals."""
    size, total = len(items), 0
    if size <= samples:
        for item in items:
            total += _weigh(item, samples // 2)
        return total
    for index in range(samples):
        total += _weigh(items[size - 1 - index * size // samples], samples // 2)
    return total * size // samples if samples else 32 * size


def _first(items: Any, samples: int) -> int:
    some = list(islice(items, samples))
    return _spread(some, samples) * len(items) // len(some) if some else 32 * len(items)
