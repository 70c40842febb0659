"""Checks an Arrow batch that a spout offers whole, and finds its rows' event times.

A batch goes whole only if none of its rows would be the spout's dead letter as a tuple.
"""

from datetime import date, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rainband.topology.core.graph import Timing
from rainband.topology.core.times import MAX_SECONDS, PER_SECOND

from .. import rows
from ..casting import VALUE_ERRORS, cast
from ..types import family_of, widened

_PLAIN_TIMES = pa.timestamp("us"), pa.timestamp("us", "UTC")  # which are quicker to check


def event_times(batch: Any, timing: Timing | None) -> bytes | None:
    try:
        for column in batch.columns:
            _check(column)
        return _micros(batch[timing.field], PER_SECOND[timing.unit]) if timing else b""
    except VALUE_ERRORS:
        return None


def _check(column: Any) -> None:
    """Raises unless Python can hold each value."""
    family = family_of(column.type)
    if column.type in _PLAIN_TIMES:
        rows.check_times(column)
    elif family in (datetime, date, timedelta):
        rows.to_values(pa.array(pc.min_max(column).values(), column.type))
    elif family is str:
        column.validate(full=True)
    elif family is list:
        _check(column.flatten())
    elif family is tuple:
        for part in column.flatten():
            _check(part)
    elif family is dict:
        rows.to_values(column)


def _micros(column: Any, per_second: int) -> bytes | None:
    family = family_of(column.type)
    if column.null_count or not len(column) or family not in (datetime, int, float):
        return None
    if family is datetime:
        return rows.packed(cast(column, widened(column.type)))
    least, greatest = (bound.as_py() for bound in pc.min_max(column).values())
    if not 0 <= least <= greatest < MAX_SECONDS * per_second:
        return None
    if family is float:
        seconds = pc.divide(column.cast(pa.float64()), float(per_second))
        return rows.packed(pc.round(pc.multiply(seconds, 1e6)).cast(pa.int64()))
    counts = column.cast(pa.int64())
    if per_second > 10**6:
        return rows.packed(pc.divide(counts, per_second // 10**6))
    return rows.packed(pc.multiply(counts, 10**6 // per_second))
