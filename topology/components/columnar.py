"""The bolt that works on columns, and what the engine must know to run it after another step.

A `ColumnBolt` is an ordinary `BatchBolt` wherever it has tasks of its own. After a spout or an
operator, the planner makes it a *tail*: that step's tasks gather what they emit into columns, and
only the tail's results become tuples.

    a spout > [gathered into columns] > a tail > another tail > a partial aggregate > emit

The columns themselves are Arrow's, in `topology.arrow`. The engine sees only this interface.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from ..core.binary.packed import Packed
from ..core.graph import Timing
from .batch import Batch, BatchBolt

T = TypeVar("T")

_ANCHORS = 256  # the most tuples to which one result is anchored, since it names each of them


class Stamps(NamedTuple):
    """What the engine knows of each gathered row, as arrays of 64-bit integers."""

    micros: bytes
    lateness: bytes
    partitions: bytes


class Combination(NamedTuple):
    """The first half of an aggregate, as plain data.

    `width` and `offset` are those of a window's panes, and `width` is 0 if time plays no part. With
    `spans`, each result has the first and the last time of its rows in place of its pane.
    """

    keys: tuple[str, ...]
    aggregates: tuple[tuple[str, str | None], ...]  # such as ("sum", "amount")
    width: int = 0
    offset: int = 0
    spans: bool = False


class Columnar(Protocol):
    """Some rows, by the column."""

    size: int
    is_traced: bool  # whether each row is known to come from one input row

    def lists(self) -> list[list[Any]]:
        """Returns each column's values."""

    def packed(self) -> list[Packed]:
        """Returns each column in the form in which it is cheapest to send."""

    def origins(self) -> list[int] | None:
        """Returns the index of each row's input, or None if that is its own index."""

    def packed_origins(self) -> bytes | None:
        """Returns the same as 64-bit integers."""

    def deletes(self) -> list[bool] | None:
        """Returns whether each row removes its key from a table, or None if none does."""


class ColumnBolt(BatchBolt):
    """A stateless bolt that computes on columns. It reads only the fields in `reads`."""

    batch_size = 8192
    max_wait = 0

    reads: Sequence[str]
    traces_rows = True  # whether its results are `is_traced`

    def columnar(
        self, columns: Mapping[str, Any], size: int, deletes: list[bool] | None
    ) -> Columnar:
        """Wraps its input. Each column is a list, is `Packed`, or is an Arrow array."""
        raise NotImplementedError

    def joined(self, batches: Sequence[Any], fields: Sequence[str]) -> Columnar:
        """Wraps those fields of some Arrow batches as one input."""
        raise NotImplementedError

    def event_times(self, batch: Any, timing: Timing | None) -> bytes | None:
        """Returns the event time of each row of an Arrow batch, as in `Stamps`.

        It returns None if any row might be a spout's dead letter, so that they go as tuples.
        """
        raise NotImplementedError

    def compute(self, rows: Columnar, finish: Callable[[Columnar], T]) -> Iterator[T]:
        """Yields `finish` of its results, in order. It rejects each row for which either raises."""
        raise NotImplementedError

    def can_combine(self, combination: Combination) -> bool:
        raise NotImplementedError

    def prepare_to_combine(self) -> None:
        """Loads what `combine` needs, which takes longer than the first rows should wait."""
        raise NotImplementedError

    def combine(
        self, results: Columnar, combination: Combination, stamps: Stamps, floor: int
    ) -> tuple[list[Packed] | None, Columnar | None]:
        """Returns the columns of partial results, and the rows that must go as tuples instead.

        Those include each row that is late, or is before the time `floor`.
        """
        raise NotImplementedError

    def open(self) -> None:
        if not self.traces_rows and self.task._graph.trees:
            self.batch_size = _ANCHORS

    def process_batch(self, batch: Batch) -> None:
        inputs = [tup for part in batch._parts for tup in part.tuples()]
        deletes = [tup._deleted for tup in inputs]
        columns = {field: batch[field] for field in batch.fields}
        rows = self.columnar(columns, len(inputs), deletes if any(deletes) else None)
        for done, lists in self.compute(rows, lambda done: (done, done.lists())):
            origins, deleted = done.origins() or range(done.size), done.deletes()
            if self.traces_rows and not deleted:
                self.emit_batch(lists, rows=origins)
                continue
            for row, values in enumerate(zip(*lists, strict=True)):
                emit = self.emit_delete if deleted and deleted[row] else self.emit
                emit(values, time=inputs[origins[row]] if done.is_traced else None)


class Tail(NamedTuple):
    """A `ColumnBolt` in another step's tasks. It reads that step, or else the tail `parent`."""

    name: str
    bolt: ColumnBolt
    parent: str | None
    combination: Combination | None = None
