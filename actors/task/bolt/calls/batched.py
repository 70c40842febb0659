"""Runs a `BatchBolt`: gathers its batches, halves those that fail, and sends its columns."""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

from rainband.actors.task.emit import blocks
from rainband.actors.task.emit.routes import Output
from rainband.topology.components.batch import (
    Batch,
    BatchBolt,
    Cargo,
    Columns,
    Rows,
    Slice,
    Stamp,
    in_columns,
    is_array,
    items,
)
from rainband.topology.core.errors import RECORD_ERRORS, EmitError, as_exception
from rainband.topology.core.times import seconds
from rainband.topology.core.tuples import Tuple

from ..task import BoltTask
from .plain import Caller


class BatchCaller(Caller):
    holds = True

    def __init__(self, task: BoltTask) -> None:
        super().__init__(task)
        assert isinstance(task.bolt, BatchBolt)
        self._bolt = task.bolt
        self._waiting: list[Rows] = []
        self._size = 0
        self._due = math.inf
        self._fields: tuple[str, ...] = ()
        self._current: Batch | None = None
        self._more_rows = 0  # rows in this call's emitted blocks, less one for each block
        object.__setattr__(self._bolt, "_emit_batch", self._emit_batch)

    def make_handler(self) -> Callable[[Tuple], object]:
        self._limit = self._bolt.batch_size
        self._max_wait = seconds("max_wait", self._bolt.max_wait, zero=True)
        return self._take

    def work(self) -> None:
        if self.until_due() <= 0:
            self.drain()

    def make_room(self) -> None:
        while self._size >= self._limit:
            self._run_next()

    def drain(self) -> None:
        while self._size:
            self._run_next()

    def until_due(self) -> float:
        return self._due - self.task.clock.now()

    def _take(self, tup: Tuple) -> None:
        if not self._size:
            self._due = self.task.clock.now() + self._max_wait
        first = tup._00000
        if type(first) is Cargo:
            self._waiting.append(Slice(tup, 0, len(first)))
            self.collector.share(tup)
            self._size += len(first) - 1
            self.collector.extra_rows += len(first) - 1
            self._fields = ()
        elif tup._fields is self._fields and self._waiting:
            self._waiting[-1].carriers.append(tup)
        else:
            self._waiting.append(Rows([tup]))
            self._fields = tup._fields
        self._size += 1
        if self._size >= self._limit:
            self.task.worker.attention.ask()

    def _run_next(self) -> None:
        """Runs one batch, of the tuples that have the same fields as the oldest."""
        waiting = Batch(self._waiting)
        alike = [part for part in self._waiting if part.carriers[0]._fields == waiting.fields]
        others = [part for part in self._waiting if part.carriers[0]._fields != waiting.fields]
        whole = Batch(alike)
        rest = whole._cut(self._limit, len(whole))._parts if len(whole) > self._limit else []
        self._waiting, self._fields = others + rest, ()
        self._size -= min(len(whole), self._limit)
        self._due = self._due if self._size else math.inf
        self._run(whole._cut(0, self._limit))

    def _run(self, batch: Batch) -> None:
        attempts = 0
        while error := self._attempt(batch):
            if self.task.state:  # another try would repeat the call's changes to the state
                self._give_up(batch, error)
                break
            if len(batch) > 1:
                del error  # the traceback's frames may hold a model's tensors
                self._run(batch._cut(0, len(batch) // 2))
                return self._run(batch._cut(len(batch) // 2, len(batch)))
            (tup,), attempts = batch, attempts + 1
            self.collector.enter(tup, batch._parts[0].carriers[0])
            again = self.task.retries.recover(tup, error, attempts)
            self.collector.leave()
            if not again:
                break
        for part in batch._parts:
            for tup in part.done():
                self.collector.release(tup)
        return None

    def _give_up(self, batch: Batch, error: Exception) -> None:
        for part in batch._parts:
            for tup, carrier in zip(part.tuples(), part.sources(), strict=True):
                self.collector.enter(tup, carrier)
                self.task.retries.give_up(tup, error, 1)
        self.collector.leave()

    def _attempt(self, batch: Batch) -> Exception | None:
        collector, parts = self.collector, batch._parts
        stamps = (part.latest_stamp() for part in parts)
        collector.enter_all([tup for part in parts for tup in part.carriers], *max(stamps))
        self._current, self._more_rows = batch, 0
        collector.staging, batch._on_row = True, collector.turn_to
        meter = self.task.worker.meter
        began = meter.stopwatch.busy()
        if state := self.task.state:
            state.in_hand = {state.key_of(tup): None for part in parts for tup in part.tuples()}
        try:
            returned = self.task.watched(self._bolt.process_batch, batch)
        except RECORD_ERRORS as error:
            collector.discard()
            collector.leave()
            return as_exception(error)
        finally:
            if state:
                state.in_hand = {}
            collector.staging, self._current, batch._on_row = False, None, None
            meter.execute.observe(meter.stopwatch.busy() - began)
        collector.note_return("process_batch", returned)
        collector.send_staged()
        collector.emitted += self._more_rows
        collector.leave_all()
        return None

    def _emit_batch(self, given: Columns, rows: Any, stream: str | None) -> None:
        collector, batch = self.collector, self._current
        output = collector.output(stream)
        columns = in_columns(given, output.fields, "emit_batch")
        size = len(columns[0])
        rows = None if rows is None else _indexes(rows, size, len(batch or ()))
        one_to_one = rows is None and batch is not None and size == len(batch)
        if batch is not None and output.block_rows and any(map(is_array, columns)):
            self._emit_blocks(output, columns, _stamps(batch, rows, one_to_one))
        elif batch is not None and (one_to_one or rows is not None):
            holders = [tup for part in batch._parts for tup in part.sources()]
            stamps = [stamp for part in batch._parts for stamp in part.stamps()]
            if rows is not None:
                holders, stamps = [holders[row] for row in rows], [stamps[row] for row in rows]
            collector.emit_rows(output, zip(*map(items, columns), strict=True), holders, stamps)
        else:
            for values in zip(*map(items, columns), strict=True):
                collector.emit(values, stream)

    def _emit_blocks(self, output: Output, columns: list[Any], stamps: list[Stamp] | None) -> None:
        weight = sum(getattr(c, "nbytes", 0) or sum(map(sys.getsizeof, c)) for c in columns)
        for start, stop in blocks.spans(len(columns[0]), weight):
            some = stamps and stamps[start:stop]
            block = Cargo([column[start:stop] for column in columns], some)
            values = [block, *[None] * (len(columns) - 1)]
            if some:  # the watermark must wait for every row, or for a late one's watermark
                earliest = min(some, key=sum)
                self.collector.emit_rows(output, [values], [None], [earliest])
            else:
                self.collector.emit(values, output.name)
            self._more_rows += len(block) - 1


def _stamps(batch: Batch, rows: list[int] | None, one_to_one: bool) -> list[Stamp] | None:
    """Returns each output's stamp, or None if all take the stamp of the whole batch."""
    common = {part.one_stamp() for part in batch._parts}
    if (rows is None and not one_to_one) or (len(common) == 1 and None not in common):
        return None
    stamps = [stamp for part in batch._parts for stamp in part.stamps()]
    return stamps if rows is None else [stamps[row] for row in rows]


def _indexes(rows: Any, outputs: int, inputs: int) -> list[int]:
    try:
        given = items(rows)
        found = [operator.index(row) for row in given if not isinstance(row, bool)]
        if len(given) == len(found) == outputs and all(0 <= row < inputs for row in found):
            return found
    except TypeError:
        pass
    raise EmitError(
        f"rows must have an index below {inputs}, the batch's length, for each of the {outputs} "
        "outputs. For a mask, pass numpy.flatnonzero(mask)."
    )
