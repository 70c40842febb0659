"""Turns packed columns into Arrow's arrays, and back. The two have one layout."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any

import pyarrow as pa

from ..core.binary.packed import Packed
from .packing import all_are
from .rows import check_times
from .types import arrow_type

_NULLS, _NAIVE, _IN_UTC, _INT, _FLOAT, _TEXT = range(6)  # as `Packed.kind` has them
_TYPES = {
    _NAIVE: pa.timestamp("us"),
    _IN_UTC: pa.timestamp("us", "UTC"),
    _INT: pa.int64(),
    _FLOAT: pa.float64(),
    _TEXT: pa.string(),
}


def as_array(column: Packed, kind: Any) -> Any:
    """Returns a column as an array of a type, or None unless it is packed as that."""
    if column.kind == _NULLS:
        return pa.nulls(column.size, kind)
    if column.kind not in _TYPES or _TYPES[column.kind] != kind:
        return None
    parts = [column.valid, column.fixed, *[column.text] * (column.kind == _TEXT)]
    buffers = [None if part is None else pa.py_buffer(part) for part in parts]
    return pa.Array.from_buffers(kind, column.size, buffers)


def in_utc(column: Packed) -> Packed:
    """Returns a column in which naive datetimes count as UTC."""
    if column.kind != _NAIVE:
        return column
    return Packed(_IN_UTC, column.size, column.fixed, b"", column.valid)


def as_packed(array: Any) -> Packed | None:
    """Returns None for a type that is not packed. A time with any zone is packed as UTC."""
    own, size, text = array.type, len(array), b""
    if pa.types.is_timestamp(own):
        own = pa.timestamp(own.unit, own.tz and "UTC")
    kind = next((number for number, one in _TYPES.items() if one == own), None)
    if kind is None or not isinstance(array, pa.Array) or not size:
        return None
    if kind in (_NAIVE, _IN_UTC):
        check_times(array)
    valid, fixed, *rest = (pa.concat_arrays([array]) if array.offset else array).buffers()
    fixed = fixed.slice(0, 4 * size + 4 if rest else 8 * size).to_pybytes()
    if rest and (end := int.from_bytes(fixed[-4:], "little")):
        text = rest[0].slice(0, end).to_pybytes()
    return Packed(kind, size, fixed, text, valid.to_pybytes() if array.null_count else None)


def as_batch(columns: Sequence[Packed], types: Mapping[str, Any]) -> Any:
    """Returns a `RecordBatch` of the columns, or None if any value is not of its type."""
    arrays = []
    for column, annotation in zip(columns, types.values(), strict=True):
        is_naive = annotation is datetime and column.kind == _NAIVE
        kind = _TYPES[_NAIVE] if is_naive else arrow_type(annotation)
        if (array := as_array(column, kind)) is None:
            if annotation not in (bool, date) or not all_are(column.values(), annotation):
                return None
            array = pa.array(column.values(), kind)
        arrays.append(array)
    return pa.RecordBatch.from_arrays(arrays, list(types))
