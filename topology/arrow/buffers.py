"""Turns packed columns into Arrow's arrays, and back. The two have one layout."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any

import pyarrow as pa

from ..core.binary.packed import Packed
from .packing import all_are
from .rows import check_times
from .types import arrow_type

# In the order of the packed kinds, from `NULLS` to `TEXT`.
_TYPES = [
    pa.null(),
    pa.timestamp("us"),
    pa.timestamp("us", "UTC"),
    pa.int64(),
    pa.float64(),
    pa.string(),
]
_KINDS = {kind: number for number, kind in enumerate(_TYPES) if number}


def as_array(column: Packed, kind: Any) -> Any:
    """Returns a column as an array of a type, or None unless it is packed as that."""
    own = _TYPES[column.kind] if column.kind < len(_TYPES) else None
    if own == pa.null():
        return pa.nulls(column.size, kind)
    if own != kind:
        return None
    parts = [column.valid, column.fixed, *[column.text] * (kind == pa.string())]
    buffers = [None if part is None else pa.py_buffer(part) for part in parts]
    return pa.Array.from_buffers(kind, column.size, buffers)


def in_utc(column: Packed) -> Packed:
    """Returns a column in which naive datetimes count as UTC."""
    if column.kind != _KINDS[pa.timestamp("us")]:
        return column
    return Packed(column.kind + 1, column.size, column.fixed, b"", column.valid)


def as_packed(array: Any) -> Packed | None:
    """Returns None for a type that is not packed. A time with any zone is packed as UTC."""
    kind = array.type
    if pa.types.is_timestamp(kind):
        kind = pa.timestamp(kind.unit, kind.tz and "UTC")
    if kind not in _KINDS or not isinstance(array, pa.Array) or not len(array):
        return None
    if pa.types.is_timestamp(kind):
        check_times(array)
    size, text = len(array), b""
    valid, fixed, *rest = (pa.concat_arrays([array]) if array.offset else array).buffers()
    fixed = fixed.slice(0, 4 * size + 4 if rest else 8 * size).to_pybytes()
    if rest and (end := int.from_bytes(fixed[-4:], "little")):
        text = rest[0].slice(0, end).to_pybytes()
    return Packed(_KINDS[kind], size, fixed, text, valid.to_pybytes() if array.null_count else None)


def as_batch(columns: Sequence[Packed], types: Mapping[str, Any]) -> Any:
    """Returns a `RecordBatch` with just the columns' values, or None if any is not of its type."""
    arrays = []
    for column, annotation in zip(columns, types.values(), strict=True):
        is_naive = annotation is datetime and column.kind == _KINDS[pa.timestamp("us")]
        kind = pa.timestamp("us") if is_naive else arrow_type(annotation)
        array = as_array(column, kind)
        if array is None and not (
            annotation in (bool, date) and all_are(column.values(), annotation)
        ):
            return None
        arrays.append(pa.array(column.values(), kind) if array is None else array)
    return pa.RecordBatch.from_arrays(arrays, list(types))
