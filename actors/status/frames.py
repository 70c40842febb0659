"""Turns collected tuples into a pandas DataFrame or an Arrow table, and changes no value.

Both libraries guess a column's type in ways that lose data, so the hard cases are settled here.
"""

import enum
import importlib
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from rainband.topology import Tuple
from rainband.topology.core.records import names_of

_NONE = type(None)
_PLAIN = {_NONE, bool, int, float, str, bytes, Decimal, date, datetime, timedelta}


def to_pandas(fields: Sequence[str], rows: Sequence[Tuple]) -> Any:
    pandas = _library("pandas", "to_pandas")
    columns = _columns(fields, rows)
    return pandas.DataFrame({name: _series(pandas, columns[name]) for name in fields})


def to_arrow(fields: Sequence[str], rows: Sequence[Tuple]) -> Any:
    arrow, arrays = _library("pyarrow", "to_arrow"), {}
    for name, values in _columns(fields, rows).items():
        try:
            arrays[name] = _array(arrow, values)
        except (ValueError, TypeError, OverflowError, arrow.ArrowException) as error:
            raise ValueError(
                f"The field {name!r} does not fit one Arrow type: {error}. Convert its values in "
                "a step, or use to_pandas(), which keeps any object."
            ) from None
    return arrow.table(arrays)


def _library(name: str, method: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        message = f"{method}() needs the package {name}. Run: pip install {name}"
        raise ModuleNotFoundError(message, name=name) from None


def _columns(fields: Sequence[str], rows: Sequence[Tuple]) -> dict[str, list[Any]]:
    columns = zip(*rows, strict=True) if rows else [()] * len(fields)
    return {name: list(values) for name, values in zip(fields, columns, strict=True)}


def _series(pandas: Any, values: list[Any]) -> Any:
    if not set(map(type, values)) <= _PLAIN:
        values = list(map(_scalar, values))
    kinds = set(map(type, values))
    has_nulls, kinds = _NONE in kinds, kinds - {_NONE}
    dtype: Any = object
    if kinds == {int} and (width := _integer_type(values)):
        dtype = {"int64": "Int64", "uint64": "UInt64"}[width] if has_nulls else width
    elif kinds == {bool}:
        dtype = "boolean" if has_nulls else bool
    elif kinds == {float} or (kinds == {int, float} and _fit_floats(values)):
        dtype = float
    elif kinds == {str} and _is_unicode(values):
        dtype = None
    elif kinds == {timedelta} and all(v is None or abs(v.days) < 10**8 for v in values):
        dtype = "timedelta64[us]"
    elif kinds and all(issubclass(kind, datetime) for kind in kinds):
        zone = _common_zone(values)
        unit = "ns" if any(getattr(value, "nanosecond", 0) for value in values) else "us"
        times = pandas.Series(list(map(_in_utc, values)), dtype=f"datetime64[{unit}]")
        return times if zone is None else times.dt.tz_localize(UTC).dt.tz_convert(zone)
    return pandas.Series(values, dtype=dtype)


def _array(arrow: Any, values: list[Any]) -> Any:
    """Builds an array. The members of lists and dicts are arrays too, under the same rules."""
    if not set(map(type, values)) <= _PLAIN:
        values = list(map(_for_arrow, values))
    kinds = set(map(type, values)) - {_NONE}
    if kinds == {list}:
        offsets = [0]
        for value in values:
            offsets.append(offsets[-1] + len(value or ()))
        items = _array(arrow, [item for value in values for item in value or ()])
        offsets = arrow.array(offsets, arrow.int32())
        return arrow.ListArray.from_arrays(offsets, _whole(items), mask=_nulls(arrow, values))
    if kinds == {dict} and any(values):
        keys = list(dict.fromkeys(key for value in values for key in value or ()))
        if not all(type(key) is str for key in keys):
            raise TypeError("a dict has a key that is not text")
        members = [
            _whole(_array(arrow, [v.get(key) if v else None for v in values])) for key in keys
        ]
        return arrow.StructArray.from_arrays(members, keys, mask=_nulls(arrow, values))
    if kinds and all(issubclass(kind, datetime) for kind in kinds):
        unit = "ns" if any(getattr(value, "nanosecond", 0) for value in values) else "us"
        times = arrow.array(list(map(_in_utc, values)), arrow.timestamp(unit))
        return times.cast(arrow.timestamp(unit, _common_zone(values)))
    if kinds == {int} and (width := _integer_type(values)):
        return arrow.array(values, width)
    if kinds and kinds <= {int, Decimal}:
        return arrow.array([None if value is None else Decimal(value) for value in values])
    if kinds == {int, float} and _fit_floats(values):
        return arrow.array([None if value is None else float(value) for value in values])
    if len(kinds) > 1:
        raise TypeError(f"it mixes {' and '.join(sorted(kind.__name__ for kind in kinds))}")
    return arrow.array(values)


def _nulls(arrow: Any, values: list[Any]) -> Any:
    return arrow.array([value is None for value in values], arrow.bool_())


def _whole(array: Any) -> Any:
    return array.combine_chunks() if hasattr(array, "chunks") else array


def _scalar(value: Any) -> Any:
    """Returns the Python value for a number of NumPy's, and None for a null of pandas'."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy and isinstance(value, numpy.generic) and value.dtype.kind not in "mM":
        return value.item()
    return None if pandas and (value is pandas.NA or value is pandas.NaT) else value


def _for_arrow(value: Any) -> Any:
    value = _scalar(value)
    if type(value) in _PLAIN:
        return value
    if isinstance(value, enum.Enum):
        return _for_arrow(value.value)
    if isinstance(value, Tuple):
        return value._asdict()
    cls: Any = type(value)
    if (names := names_of(cls)) is not None:
        return {name: getattr(value, name) for name in names}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) > 1:
        return list(value)
    return value


def _integer_type(values: list[Any]) -> str | None:
    numbers = [value for value in values if value is not None]
    least, greatest = min(numbers), max(numbers)
    if least >= -(2**63) and greatest < 2**63:
        return "int64"
    return "uint64" if least >= 0 and greatest < 2**64 else None


def _fit_floats(values: list[Any]) -> bool:
    return all(abs(value) <= 2**53 for value in values if type(value) is int)


def _is_unicode(values: list[Any]) -> bool:
    """Whether no text has a lone surrogate, which the string type of pandas may refuse."""
    try:
        for value in values:
            if value and not value.isascii():
                value.encode()
    except UnicodeError:
        return False
    return True


def _common_zone(values: list[Any]) -> Any:
    """Returns the zone that all the times have, or None if they are naive, or else UTC."""
    zones = {getattr(v.tzinfo, "key", None) or v.utcoffset() for v in values if v is not None}
    if len(zones) > 1:
        return UTC
    zone = zones.pop()
    if isinstance(zone, timedelta):
        return UTC if zone % timedelta(minutes=1) else timezone(zone)
    return zone


def _in_utc(value: Any) -> Any:
    """Returns a naive time in UTC. One that is naive already is in UTC, as it is in event time."""
    if value is None or (offset := value.utcoffset()) is None:
        return value
    return value.replace(tzinfo=None) - offset
