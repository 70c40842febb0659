"""Reads the rows of a pandas or Polars DataFrame, or of an Arrow table, as plain Python values.

No such object exists unless its library has been imported, so none is imported here.
"""

import sys
from collections.abc import Sequence
from typing import Any

from ..core import checks
from ..core.errors import TopologyError

CHUNK = 1024  # how many rows are held as Python objects
_SCALARS = {type(None), bool, int, float, str, bytes}


class FrameRows:
    """The rows of some columns of a frame. Reading them in order is fast."""

    def __init__(self, frame: Any, fields: Any) -> None:
        names = self._columns(frame)
        self.fields = _chosen(names, fields)
        self._frame = self._select(frame, [names.index(field) for field in self.fields])
        self._length = len(frame)
        self._start = 0
        self._chunk: Sequence[Any] = ()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        if not 0 <= index - self._start < len(self._chunk):
            self._start, self._chunk = index, self._rows(index, min(CHUNK, self._length - index))
        return self._chunk[index - self._start]

    def _columns(self, frame: Any) -> list[Any]:
        raise NotImplementedError

    def _select(self, frame: Any, places: list[int]) -> Any:
        raise NotImplementedError

    def _rows(self, start: int, count: int) -> Sequence[Any]:
        raise NotImplementedError


class PandasRows(FrameRows):
    def _columns(self, frame: Any) -> list[Any]:
        return [*self._levels(frame), *frame.columns]

    def _select(self, frame: Any, places: list[int]) -> Any:
        levels = self._levels(frame)
        frame = frame.reset_index(levels) if levels else frame
        return frame.iloc[:, places].reset_index(drop=True)

    def _levels(self, frame: Any) -> list[str]:
        """Returns the names of the index, which count as columns."""
        names = dict.fromkeys(frame.index.names)
        return [name for name in names if isinstance(name, str) and name not in frame.columns]

    def _rows(self, start: int, count: int) -> Sequence[Any]:
        part = self._frame.iloc[start : start + count]
        return list(zip(*(self._values(column) for _, column in part.items()), strict=True))

    def _values(self, column: Any) -> list[Any]:
        values: list[Any] = column.tolist()
        for index in column.isna().to_numpy().nonzero()[0].tolist():
            values[index] = None
        if set(map(type, values)) <= _SCALARS:
            return values
        return [_plain(value, sys.modules["pandas"], sys.modules["numpy"]) for value in values]


class PolarsRows(FrameRows):
    def _columns(self, frame: Any) -> list[Any]:
        return list(frame.columns)

    def _select(self, frame: Any, places: list[int]) -> Any:
        return frame[:, places]

    def _rows(self, start: int, count: int) -> Sequence[Any]:
        rows: Sequence[Any] = self._frame.slice(start, count).rows()
        return rows


class ArrowRows(FrameRows):
    """It keeps Arrow's own stream format, since the pickle of a slice holds the whole table."""

    _table: Any = None

    def _columns(self, frame: Any) -> list[Any]:
        return list(frame.schema.names)

    def _select(self, frame: Any, places: list[int]) -> Any:
        arrow, frame = sys.modules["pyarrow"], frame.select(places)
        stream = arrow.BufferOutputStream()
        with arrow.ipc.new_stream(stream, frame.schema) as writer:
            writer.write(frame)
        return stream.getvalue()

    def _rows(self, start: int, count: int) -> Sequence[Any]:
        arrow = sys.modules["pyarrow"]
        if self._table is None:
            self._table = arrow.ipc.open_stream(self._frame).read_all()
        columns = []
        for column in self._table.slice(start, count).columns:
            kind = _in_microseconds(column.type, arrow)
            columns.append(column if kind == column.type else column.cast(kind, safe=False))
        return list(zip(*(column.to_pylist() for column in columns), strict=True))


def frame_rows(value: object, fields: Any) -> FrameRows | None:
    """Returns the rows of a frame, or None if the value is no frame."""
    if _is(value, "pandas", "DataFrame"):
        return PandasRows(value, fields)
    if _is(value, "polars", "DataFrame"):
        return PolarsRows(value, fields)
    if _is(value, "pyarrow", "Table") or _is(value, "pyarrow", "RecordBatch"):
        return ArrowRows(value, fields)
    if _is(value, "polars", "LazyFrame"):
        raise TopologyError("A LazyFrame has no rows yet. Give ListSpout frame.collect().")
    return None


def _is(value: object, library: str, cls: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), cls, ()))


def _chosen(names: list[Any], fields: Any) -> tuple[str, ...]:
    if fields is None and not names:
        raise TopologyError("The frame has no columns. Give it some, even if it has no rows.")
    for name in names if fields is None else ():
        if not isinstance(name, str) or not name:
            raise TopologyError(
                f"The frame has a column called {name!r}, but a field's name is text. Rename it, "
                "or pick other columns with fields=."
            )
    chosen = tuple(map(str, names)) if fields is None else checks.fields("fields", fields)
    for name in chosen:
        if name not in names:
            raise TopologyError(
                f"The frame has no column {name!r}. {checks.choices(name, map(str, names))}"
            )
        if names.count(name) > 1:
            raise TopologyError(f"The frame has two columns called {name!r}. Rename one.")
    return chosen


def _plain(value: Any, pandas: Any, numpy: Any) -> Any:
    """Replaces the types of pandas and NumPy with Python's, inside containers too."""
    if type(value) in _SCALARS:
        return value
    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, pandas.Timestamp):
        return value.to_pydatetime(warn=False)
    if isinstance(value, pandas.Timedelta):
        return value.to_pytimedelta()
    if isinstance(value, numpy.generic | numpy.ndarray):
        if value.dtype.kind in "mM":  # NumPy would turn nanoseconds into an int
            value = value.astype(f"{value.dtype.kind}8[us]")
        items = value.tolist()
        return _plain(items, pandas, numpy) if value.dtype.kind == "O" else items
    if type(value) is dict:
        return {key: _plain(item, pandas, numpy) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)([_plain(item, pandas, numpy) for item in value])
    return value


def _in_microseconds(kind: Any, arrow: Any) -> Any:
    """Returns an Arrow type with no nanoseconds, which Python's own types cannot hold."""

    def inner(field: Any) -> Any:
        return field.with_type(_in_microseconds(field.type, arrow))

    if getattr(kind, "unit", None) == "ns":
        if isinstance(kind, arrow.TimestampType):
            return arrow.timestamp("us", kind.tz)
        return arrow.time64("us") if isinstance(kind, arrow.Time64Type) else arrow.duration("us")
    if isinstance(kind, arrow.DictionaryType):
        return _in_microseconds(kind.value_type, arrow)
    if "[ns" not in str(kind):
        return kind
    if isinstance(kind, arrow.StructType):
        return arrow.struct(map(inner, kind))
    if isinstance(kind, arrow.MapType):
        return arrow.map_(inner(kind.key_field), inner(kind.item_field))
    return arrow.large_list(inner(kind.value_field)) if hasattr(kind, "value_field") else kind
