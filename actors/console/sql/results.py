"""Puts a query's result in its last form: sorted rows, or a log of a table's changes."""

import contextlib
import heapq
import itertools
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rainband.topology import StatefulBolt, Tuple
from rainband.topology.core.nans import findable

Row = tuple[Any, ...]

RUN = 100_000  # rows that are sorted in memory
CHUNK = 1000  # rows that are pickled together
_IN_MEMORY = 1 << 18  # bytes of a spool


class Spool:
    """Rows in a temporary file, which can be read once."""

    def __init__(self, rows: Iterable[Any] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._chunk: list[Any] = []
        self.size = 0
        for row in rows:
            self.add(row)

    def add(self, row: Any) -> None:
        self._chunk.append(row)
        self.size += 1
        if len(self._chunk) == CHUNK:
            pickle.dump(self._chunk, self._file)
            self._chunk = []

    def chunks(self) -> Iterator[list[Any]]:
        with self._file:
            self._file.seek(0)
            for _ in range(self.size // CHUNK):
                yield pickle.load(self._file)
        if self._chunk:
            yield self._chunk

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.chunks())

    def close(self) -> None:
        self._file.close()


@dataclass(slots=True)
class _Falling:
    value: Any

    def __lt__(self, other: "_Falling") -> Any:
        return other.value < self.value


class Shape(NamedTuple):
    """A result's columns. `key` is None for a plain stream.

    `key` and `order` have places in a row, whose first values are those of the `listed` columns.
    """

    listed: tuple[str, ...]
    key: tuple[int, ...] | None
    order: tuple[tuple[int, bool], ...]  # with whether the least comes first

    def key_of(self, row: Row) -> Any:
        return findable(tuple([row[at] for at in self.key or ()]))

    def rank_of(self, row: Row) -> Row:
        """Returns what to sort a row by. Nulls come last, in both directions."""
        return tuple([_rank(row[at], rises) for at, rises in self.order])

    def shown(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yields the listed values of some rows, in order. A large sort uses temporary files."""
        width = len(self.listed)
        return (row[:width] for row in (_sorted(rows, self.rank_of) if self.order else rows))


def _rank(value: Any, rises: bool = True) -> Row:
    if value is None:
        return (1,)
    if isinstance(value, dict | list):
        value = tuple(map(_rank, value.values() if isinstance(value, dict) else value))
    plain = (1,) if value != value else (0, value)  # NaN is the greatest number
    return 0, plain if rises else _Falling(plain)


def _sorted(rows: Iterable[Row], key: Callable[[Row], Any]) -> Iterator[Row]:
    remaining, runs = iter(rows), []
    with contextlib.ExitStack() as stack:
        while len(last := sorted(itertools.islice(remaining, RUN), key=key)) == RUN:
            runs.append(stack.enter_context(contextlib.closing(Spool(last))))
        yield from heapq.merge(*runs, last, key=key)


class FinalRows(StatefulBolt):
    """Keeps a result's rows, and emits them in order at the end of the input."""

    def __init__(self, shape: Shape) -> None:
        self._shape, self.outputs = shape, shape.listed

    def process(self, tup: Tuple) -> None:
        row = tuple(tup)
        key = len(self.state) if self._shape.key is None else self._shape.key_of(row)
        if tup._deleted:
            self.state.pop(key, None)
        else:
            self.state[key] = row

    def finish(self) -> None:
        for row in self._shape.shown(self.state.values()):
            self.emit(row)


class ChangeLog(StatefulBolt):
    """Emits a table's changes, as `op` and the listed columns.

    If those hold the key, `op` is "upsert" or "delete". Otherwise nothing would tell which row an
    upsert replaces, so a change is a "delete" of the whole old row, and an "insert".
    """

    def __init__(self, shape: Shape) -> None:
        self._shape, self.outputs = shape, _with_op(shape.listed)
        self._lists_key = all(at < len(shape.listed) for at in shape.key or ())

    def process(self, tup: Tuple) -> None:
        row = tuple(tup)
        key, new = self._shape.key_of(row), None if tup._deleted else row[: len(self._shape.listed)]
        if (old := self.state.get(key)) == new:
            return
        if old is not None and (new is None or not self._lists_key):
            self.emit(("delete", *old))
        if new is None:
            del self.state[key]
        else:
            self.emit(("upsert" if self._lists_key else "insert", *new))
            self.state[key] = new


def _with_op(names: Sequence[str]) -> tuple[str, ...]:
    """Returns `op` and the names. One that is `op` itself changes, as in `Table.changes`."""
    own = "op"
    while own in names:
        own = f"row_{own}"
    return "op", *(own if name == "op" else name for name in names)
