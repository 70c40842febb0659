"""Turns each kind of NaN and infinity into a float's, so that a sink writes them all alike."""

import contextlib
import math
from datetime import datetime
from decimal import Decimal
from typing import Any

from rainband.topology.core.nans import is_nan

_UNCHANGED = frozenset([str, int, float, bool, bytes, type(None), datetime, list, dict])


def unified(value: Any) -> Any:
    """Returns a `float` for a NaN, a NaT or an infinity, and any other value as it is."""
    if type(value) in _UNCHANGED:
        return value
    if isinstance(value, Decimal):
        return math.nan if value.is_nan() else value if value.is_finite() else float(value)
    if is_nan(value):
        return math.nan
    scalar = type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0
    return float(value) if scalar and value.dtype.kind == "f" and math.isinf(value) else value


def unified_throughout(value: Any) -> Any:
    """Applies `unified` inside the built-in containers too, unless they contain themselves."""
    with contextlib.suppress(RecursionError):
        return _throughout(value)
    return value


def _throughout(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        items = {_throughout(key): _throughout(item) for key, item in value.items()}
        return items if len(items) == len(value) else value
    if kind in (list, tuple, set, frozenset):
        return kind(map(_throughout, value))
    return unified(value)
