"""Turns Arrow's batches into rows of Python values, a column at a time.

Arrow's own `to_pylist` takes 1 to 5 µs for a date, a datetime or a Decimal. Those go through
text or integers here, which is 2 to 15 times faster.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import repeat
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..core.times import unambiguous
from . import packing
from .casting import VALUE_ERRORS, cast, failures
from .types import family_of, widened

_EPOCH_DAY = date(1970, 1, 1).toordinal()
_IN_UTC = ("UTC", "Etc/UTC", "+00:00")


def to_rows(batch: Any) -> Iterator[tuple[Any, ...]]:
    """Returns a batch's rows. It raises one of `VALUE_ERRORS` at once, or never."""
    return zip(*map(to_values, batch.columns), strict=True)


def to_values(column: Any) -> list[Any]:
    """Returns a column's values. A struct and a map are dicts, and nanoseconds are dropped."""
    kind = column.type
    family = family_of(kind)
    if pa.types.is_dictionary(kind) or "[ns" in str(kind):
        return to_values(cast(column, widened(kind)))
    if family is datetime:
        return _datetimes(column.cast(widened(kind)))
    if family is date:
        days = column.cast(pa.date32()).cast(pa.int32()).cast(pa.int64())
        return _each(date.fromordinal, pc.add(days, _EPOCH_DAY))
    if family is Decimal:
        return _each(Decimal, column.cast(pa.string()))
    maps = {"maps_as_pydicts": "strict"} if "map<" in str(kind) else {}
    try:
        values: list[Any] = column.to_pylist(**maps)
    except KeyError as error:
        raise ValueError(f"a map has a key twice: {error}") from None
    return values


def to_values_or_none(column: Any, failed: dict[int, Exception]) -> list[Any]:
    """Is like `to_values`, but a value that Python cannot hold is None, and is put in `failed`."""
    try:
        return to_values(column)
    except VALUE_ERRORS:
        bad = failures(column, to_values)
    for index, error in bad.items():
        failed.setdefault(index, error)
    return to_values(column.take([None if n in bad else n for n in range(len(column))] + [0])[:-1])


def packed(column: Any) -> bytes:
    """Returns the bytes of an array of 64-bit values, which has no nulls."""
    if not len(column):
        return b""
    data: bytes = column.buffers()[1].slice(8 * column.offset, 8 * len(column)).to_pybytes()
    return data


def check_times(column: Any) -> None:
    """Raises unless a datetime can hold each of some times, which are in microseconds."""
    least, greatest = (bound.as_py() for bound in pc.min_max(column.view(pa.int64())).values())
    packing.check_times(least or 0, greatest or 0)


def unpacked(data: bytes) -> Any:
    """Returns an array of 64-bit integers from its bytes."""
    return pa.Array.from_buffers(pa.int64(), len(data) // 8, [None, pa.py_buffer(data)])


def _datetimes(column: Any) -> list[Any]:
    zone = column.type.tz
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    moments = packing.unpacked_times(packed(column.view(pa.int64()).fill_null(0)), zone is None)
    for row in pc.indices_nonzero(column.is_null()).to_pylist() if column.null_count else ():
        moments[row] = None
    if zone is None or zone in _IN_UTC:
        return moments
    tzinfo = pa.scalar(datetime(2000, 1, 1, tzinfo=UTC), column.type).as_py().tzinfo
    if column.null_count:
        return [moment and unambiguous(moment.astimezone(tzinfo)) for moment in moments]
    local = list(map(datetime.astimezone, moments, repeat(tzinfo)))
    return list(map(unambiguous, local)) if any(map(attrgetter("fold"), local)) else local


def _each(convert: Callable[[Any], Any], column: Any) -> list[Any]:
    if column.null_count:
        return [None if value is None else convert(value) for value in column.to_pylist()]
    return list(map(convert, column.to_pylist()))
