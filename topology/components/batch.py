"""Tuples by the column: the `Batch` that `process_batch` gets, and what `emit_batch` sends."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from ..core.errors import EmitError
from ..core.times import Duration
from ..core.tuples import Tuple, derive, slot_name
from .base import NOT_RUNNING, Bolt

Stamp = tuple[int, bool]  # a tuple's time in microseconds, and whether it is late
Columns = Mapping[str, Any] | Sequence[Any]


def is_array(column: Any) -> bool:
    return type(column).__module__ == "numpy"


def items(column: Any) -> list[Any]:
    """Of a flat array, Python's own numbers; of a deeper one, its rows."""
    flat = is_array(column) and column.ndim == 1 and column.dtype.kind not in "mM"
    return list(column.tolist() if flat else column)


def in_columns(columns: Columns, fields: Sequence[str]) -> list[Any]:
    """A list or an array for each field, all of one length."""
    named = isinstance(columns, Mapping) or hasattr(columns, "columns")  # or a data frame
    names = list(getattr(columns, "columns", columns)) if named else None
    if names is not None and set(names) == set(fields):
        found = [columns[field] for field in fields]  # type: ignore[call-overload]
    elif isinstance(columns, (list, tuple)) and len(columns) == len(fields):
        found = list(columns)
    else:
        given = names if named else f"a {type(columns).__name__}"
        raise EmitError(f"emit_batch needs a column for each of {list(fields)}, and got {given}.")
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
class Block:
    """Many rows that travel as one tuple's first value, from one `BatchBolt` to another."""

    columns: list[Any]
    stamps: list[Stamp] | None  # None if they all have that tuple's

    def __len__(self) -> int:
        return len(self.columns[0])


class Rows:
    """A stretch of a batch whose tuples came one by one."""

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
        """For each row, the tuple that it came in."""
        return self.carriers

    def stamps(self) -> list[Stamp]:
        return [(tup._micros, tup._late) for tup in self.carriers]

    def one_stamp(self) -> Stamp | None:
        """That of every row, if they are all the same."""
        stamps = set(self.stamps())
        return stamps.pop() if len(stamps) == 1 else None

    def done(self) -> list[Tuple]:
        """The tuples of which nothing is left after this stretch."""
        return self.carriers


class Slice(Rows):
    """A stretch of a block."""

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
        return self._block.stamps[self._start : self._stop]

    def one_stamp(self) -> Stamp | None:
        return super().stamps()[0] if self._block.stamps is None else None

    def done(self) -> list[Tuple]:
        return self.carriers if self._stop == len(self._block) else []


class Batch:
    """Some tuples, read by the column.

    Iterating gives the tuples. What the loop emits comes of the one in hand, and has its time.
    """

    _in_hand: Callable[[Tuple | None, Tuple | None], None] | None = None

    def __init__(self, stretches: list[Rows]) -> None:
        self._stretches = stretches
        self._size = sum(map(len, stretches))
        self.fields: tuple[str, ...] = stretches[0].carriers[0]._fields

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, field: str) -> list[Any]:
        """A field's values."""
        return list(itertools.chain.from_iterable(map(items, self._columns(field))))

    def array(self, field: str, dtype: Any = None) -> Any:
        """A field's values as a new NumPy array, with a row for each tuple."""
        import numpy

        return numpy.concatenate([numpy.asarray(part, dtype) for part in self._columns(field)])

    def __iter__(self) -> Iterator[Tuple]:
        try:
            for part in self._stretches:
                for tup, source in zip(part.tuples(), part.sources(), strict=True):
                    if self._in_hand:
                        self._in_hand(tup, source)
                    yield tup
        finally:
            if self._in_hand:
                self._in_hand(None, None)

    def __repr__(self) -> str:
        return f"<Batch of {self._size} with {list(self.fields)}>"

    def _columns(self, field: str) -> list[Any]:
        if field not in self.fields:
            raise KeyError(f"no field {field!r}; the fields are {list(self.fields)}")
        return [part.column(self.fields.index(field)) for part in self._stretches]

    def _cut(self, start: int, stop: int) -> "Batch":
        found, at = [], 0
        for part in self._stretches:
            if at < stop and start < at + len(part):
                found.append(part.cut(max(start - at, 0), stop - at))
            at += len(part)
        return Batch(found)


class BatchBolt(Bolt):
    """Gets `batch_size` tuples at a time, or fewer after `max_wait` and before a checkpoint.

    A batch that raises is halved until the bad tuple is alone, so a call may see a tuple again.
    """

    batch_size: int = 256
    max_wait: Duration = 0.05

    _emit_batch: Callable[[Columns, Any, str | None], None] = NOT_RUNNING

    def process_batch(self, batch: Batch) -> None:
        """What it emits leaves when it returns, and then its tuples are acked."""
        raise NotImplementedError

    def emit_batch(
        self, columns: Columns, *, rows: Sequence[int] | None = None, stream: str | None = None
    ) -> None:
        """Sends a tuple for each row of the columns: lists or arrays, by field or in order.

        `rows` has, for each output, the index in the batch of the input that gives it its time and
        its anchor. Without it, as many outputs as inputs go one to one; others come of them all.
        """
        self._emit_batch(columns, rows, stream)
