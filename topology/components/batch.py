"""The bolt that takes many tuples in one call, and the `Batch` that gives them by the column."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter, iconcat
from typing import Any

from ..core.binary.packed import extreme, picked
from ..core.errors import EmitError
from ..core.times import Duration
from ..core.tuples import Tuple, derive, slot_name
from .base import NOT_RUNNING, Bolt, base_class

Stamp = tuple[int, int]  # a tuple's time and how late it is, in microseconds
Columns = Mapping[str, Any] | Sequence[Any]


def is_array(column: Any) -> bool:
    return type(column).__module__ == "numpy"


def items(column: Any) -> list[Any]:
    """Lists a column's values: Python's own numbers for a flat array, and rows for a deeper one."""
    flat = is_array(column) and column.ndim == 1 and column.dtype.kind not in "mM"
    return list(column.tolist() if flat else column)


def in_columns(columns: Columns, fields: Sequence[str], caller: str) -> list[Any]:
    """Returns a list or an array for each field, all of one length, or raises `EmitError`."""
    named = isinstance(columns, Mapping) or hasattr(columns, "columns")  # or a data frame
    names = list(getattr(columns, "columns", columns)) if named else None
    if names is not None and set(names) == set(fields):
        found = [columns[field] for field in fields]  # type: ignore[call-overload]
    elif isinstance(columns, (list, tuple)) and len(columns) == len(fields):
        found = list(columns)
    else:
        given = names if named else f"a {type(columns).__name__}"
        raise EmitError(f"{caller} needs a column for each of {list(fields)}, and got {given}.")
    found = [_column(field, column) for field, column in zip(fields, found, strict=True)]
    if len(lengths := {len(column) for column in found}) > 1:
        raise EmitError(f"the columns must be of one length, and have {sorted(lengths)} values.")
    return found


def _column(field: str, column: Any) -> Any:
    if hasattr(column, "__array__"):
        import numpy

        column = numpy.asarray(column)
        if column.ndim:
            return column
    elif isinstance(column, (list, tuple, range)):
        return list(column)
    raise EmitError(f"column {field!r} must be a list or an array, not {column!r:.60}.")


@dataclass(frozen=True)
class PackedStamps:
    """Stamps as two arrays of 64-bit integers. A slice of it is a list."""

    micros: bytes
    lateness: bytes

    @classmethod
    def on_time(cls, micros: bytes) -> "PackedStamps":
        return cls(micros, bytes(len(micros)))

    def __len__(self) -> int:
        return len(self.micros) // 8

    def __iter__(self) -> Iterator[Stamp]:
        return iter(self[:])

    def __getitem__(self, rows: slice) -> list[Stamp]:
        arrays = (memoryview(one).cast("q")[rows] for one in (self.micros, self.lateness))
        return list(zip(*arrays, strict=True))

    def taken(self, picks: bytes) -> "PackedStamps":
        return PackedStamps(picked(self.micros, picks), picked(self.lateness, picks))

    def earliest(self) -> Stamp:
        """Returns that of the row whose time, or if it is late whose watermark, is least."""
        if self.has_late():
            return min(self, key=sum)
        row = extreme(self.micros, 0, len(self), False)
        return self[row : row + 1][0]

    def latest(self, start: int, stop: int) -> Stamp:
        if self.has_late():
            return max(self[start:stop])
        row = extreme(self.micros, start, stop, True)
        return self[row : row + 1][0]

    def has_late(self) -> bool:
        return self.lateness != bytes(len(self.lateness))


@dataclass(frozen=True)
class Block:
    """Many rows by the column, which travel together.

    Args:
        columns: the values of each field, in order. A slice of a column is a list.
        stamps: each row's event time and how late it is, in microseconds. With None, all the rows
            have the time of the current input.
    """

    columns: list[Any]
    stamps: Any = None

    def __len__(self) -> int:
        """Returns the number of rows."""
        return len(self.columns[0])


class Cargo(Block):
    """A block that travels as one tuple's first value, where a plain one is just a value."""


class Rows:
    """A part of a batch whose tuples arrived one by one. `carriers` are the tuples that arrived."""

    def __init__(self, tuples: list[Tuple]) -> None:
        self.carriers = tuples

    def __len__(self) -> int:
        return len(self.carriers)

    def cut(self, start: int, stop: int) -> "Rows":
        return Rows(self.carriers[start:stop])

    def column(self, index: int) -> Any:
        return list(map(attrgetter(slot_name(index)), self.carriers))

    def tuples(self) -> list[Tuple]:
        return self.carriers

    def sources(self) -> list[Tuple]:
        """Returns, for each row, the tuple that carried it."""
        return self.carriers

    def stamps(self) -> list[Stamp]:
        return [(tup._micros, tup._lateness) for tup in self.carriers]

    def one_stamp(self) -> Stamp | None:
        """Returns the stamp that every row has, or None if they differ."""
        stamps = set(self.stamps())
        return stamps.pop() if len(stamps) == 1 else None

    def latest_stamp(self) -> Stamp:
        return self.one_stamp() or max(self.stamps())

    def done(self) -> list[Tuple]:
        """Returns the carriers that have no rows after this part, and so can be acked."""
        return self.carriers


class Slice(Rows):
    """A part of a batch that is some rows of one `Block`."""

    def __init__(self, carrier: Tuple, start: int, stop: int) -> None:
        super().__init__([carrier])
        self._block: Block = carrier[0]
        self._start, self._stop = start, stop

    def __len__(self) -> int:
        return self._stop - self._start

    def cut(self, start: int, stop: int) -> "Slice":
        return Slice(self.carriers[0], self._start + start, min(self._start + stop, self._stop))

    def column(self, index: int) -> Any:
        return self._block.columns[index][self._start : self._stop]

    def tuples(self) -> list[Tuple]:
        (carrier,) = self.carriers
        rows = zip(*[items(self.column(index)) for index in range(len(carrier))], strict=True)
        stamped = zip(rows, self.stamps(), strict=True)
        return [derive(type(carrier), row, carrier, stamp) for row, stamp in stamped]

    def sources(self) -> list[Tuple]:
        return self.carriers * len(self)

    def stamps(self) -> list[Stamp]:
        if self._block.stamps is None:
            return super().stamps() * len(self)
        stamps: list[Stamp] = self._block.stamps[self._start : self._stop]
        return stamps

    def one_stamp(self) -> Stamp | None:
        return super().stamps()[0] if self._block.stamps is None else None

    def latest_stamp(self) -> Stamp:
        if isinstance(self._block.stamps, PackedStamps):
            return self._block.stamps.latest(self._start, self._stop)
        return super().latest_stamp()

    def done(self) -> list[Tuple]:
        return self.carriers if self._stop == len(self._block) else []


class Batch:
    """The tuples of one `process_batch` call, which can be read by the column.

    Iterating gives the tuples. An emit inside that loop is anchored to the current tuple, and has
    its event time.
    """

    _on_row: Callable[[Tuple | None, Tuple | None], None] | None = None

    def __init__(self, parts: list[Rows]) -> None:
        self._parts = parts
        self._size = sum(map(len, parts))
        self.fields: tuple[str, ...] = parts[0].carriers[0]._fields

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, field: str) -> list[Any]:
        """Returns a field's values, as a list.

        Args:
            field: the field's name.
        """
        # Each part is a new list, or an array.
        parts = (part if type(part) is list else items(part) for part in self._columns(field))
        return functools.reduce(iconcat, parts)

    def array(self, field: str, dtype: Any = None) -> Any:
        """Returns a field's values as a new NumPy array, with a row for each tuple.

        Args:
            field: the field's name.
            dtype: the array's type. By default NumPy chooses it.
        """
        import numpy

        return numpy.concatenate([numpy.asarray(part, dtype) for part in self._columns(field)])

    def __iter__(self) -> Iterator[Tuple]:
        try:
            for part in self._parts:
                for tup, source in zip(part.tuples(), part.sources(), strict=True):
                    if self._on_row:
                        self._on_row(tup, source)
                    yield tup
        finally:
            if self._on_row:
                self._on_row(None, None)

    def __repr__(self) -> str:
        return f"<Batch of {self._size} with {list(self.fields)}>"

    def _columns(self, field: str) -> list[Any]:
        if field not in self.fields:
            raise KeyError(f"no field {field!r}; the fields are {list(self.fields)}")
        return [part.column(self.fields.index(field)) for part in self._parts]

    def _cut(self, start: int, stop: int) -> "Batch":
        found, at = [], 0
        for part in self._parts:
            if at < stop and start < at + len(part):
                found.append(part.cut(max(start - at, 0), stop - at))
            at += len(part)
        return Batch(found)


@base_class
class BatchBolt(Bolt):
    """A bolt that takes many tuples in one call, as a model or a bulk request wants them.

    A batch that raises is halved until the bad tuple is alone, so a call may see a tuple again.

    Attributes:
        batch_size: the most tuples in a batch.
        max_wait: how long a batch waits to fill. A checkpoint also ends the wait.
    """

    batch_size: int = 256
    max_wait: Duration = 0.05

    _emit_batch: Callable[[Columns, Any, str | None], None] = NOT_RUNNING

    def process_batch(self, batch: Batch) -> None:
        """Handles one batch. Its emits are sent when it returns, and then its tuples are acked.

        Args:
            batch: the inputs, which all have the same fields.
        """
        raise NotImplementedError

    def emit_batch(
        self, columns: Columns, *, rows: Sequence[int] | None = None, stream: str | None = None
    ) -> None:
        """Sends a tuple for each row of some columns.

        Args:
            columns: a list or an array for each field, by name or in order.
            rows: for each output, the index in the batch of the input that gives it its event
                time and its anchor. By default, outputs match inputs one to one if there are as
                many; otherwise each output is anchored to the whole batch.
            stream: one of the streams in `outputs`. By default, the default stream.
        """
        self._emit_batch(columns, rows, stream)
