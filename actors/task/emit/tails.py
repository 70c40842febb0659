"""Runs a step's tails: the column steps that follow its component in its own tasks."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from rainband.actors.protocol.messages import TaskSpec
from rainband.actors.protocol.reports import Counts
from rainband.actors.wire.transport import Clock
from rainband.topology.components.base import attach
from rainband.topology.components.batch import Block
from rainband.topology.components.columnar import Columnar, Stamps, Tail
from rainband.topology.components.context import Task
from rainband.topology.core.binary.packed import Packed, listed
from rainband.topology.core.errors import RECORD_ERRORS, EmitError, as_exception, blame
from rainband.topology.core.graph import DEFAULT, ERRORS, PARTIALS, tail_stream
from rainband.topology.core.metrics import Metrics

from ..failures import Escaped, error_values
from . import blocks
from .collector import OutputCollector
from .gathering import MAX_ROWS, Gathering
from .routes import Output

MAX_AGE = 0.05  # how long a row waits for others while the component is busy
# Where only partial results are sent, more rows make fewer of them.
MAX_COMBINED, MAX_COMBINED_AGE = 4 * MAX_ROWS, 0.2

_Columns = list[Packed]
_Refused = list[tuple[list[Any], EmitError]]


class Tails:
    """The task must `flush` before it sends any marker, saves any position or goes idle.

    `watermark` returns the last one that the task has announced.
    """

    def __init__(
        self,
        tails: Sequence[Tail],
        spec: TaskSpec,
        collector: OutputCollector,
        clock: Clock,
        watermark: Callable[[], int],
    ) -> None:
        self._collector, self._clock, self._watermark = collector, clock, watermark
        # A block is one tuple, so its rows would share one partition, and fail as one tree.
        sends_blocks = not spec.step.sends_partitions and not spec.graph.trees
        self._runs = {tail.name: _TailRun(tail, collector, sends_blocks) for tail in tails}
        self._roots = [run for run in self._runs.values() if run.tail.parent is None]
        for run in self._runs.values():
            if run.tail.parent:
                self._runs[run.tail.parent].followers.append(run)
        fields = spec.step.streams[DEFAULT]
        wanted = {name for run in self._roots for name in run.tail.bolt.reads}
        # A dead letter has the whole record.
        is_whole = any(run.has_error_subscriber() for run in self._roots)
        self._fields = [name for name in fields if is_whole or name in wanted]
        limit = MAX_ROWS if any(run.sends_rows() for run in self._runs.values()) else MAX_COMBINED
        limit = min(limit, spec.graph.settings.max_pending) if spec.graph.trees else limit
        self._gathering = Gathering(list(map(fields.index, self._fields)), limit, self.flush)
        self._flushed = clock.now()
        self._escaped: Escaped | None = None  # kept, in case the component catches even that

    def open(self, task: Task, metrics: Metrics) -> None:
        for run in self._runs.values():
            attach(run.tail.bolt, task, run, metrics)  # type: ignore[arg-type]
            run.tail.bolt.open()
            if run.tail.combination:
                run.tail.bolt.prepare_to_combine()
        self._collector.gather(self._gathering, self._roots[0].tail.bolt.event_times)

    def tap(self, taps_of: Callable[[str, str], list[Any]]) -> None:
        for name, run in self._runs.items():
            run.taps = taps_of(name, DEFAULT)
            self._collector.outputs[tail_stream(name)].tap(run.taps)

    def counts(self) -> dict[str, Counts]:
        """Any thread may ask."""
        return {
            name: Counts(run.emitted, run.executed, run.executed, errors=run.errors)
            for name, run in self._runs.items()
        }

    def flush_if_old(self) -> None:
        if self._clock.now() - self._flushed >= MAX_AGE and not self.want_more_rows(math.inf):
            self.flush()

    def want_more_rows(self, announced: float) -> bool:
        """Whether a busy task should put off a flush, and its watermark, for fewer results.

        It should not if there has been a flush since the time of the last watermark, `announced`.
        """
        is_young = self._clock.now() - MAX_COMBINED_AGE < self._flushed <= announced
        is_worthwhile = all(run.shrinks_rows for run in self._runs.values())
        return is_young and is_worthwhile and self._gathering.size > 0

    def flush(self) -> None:
        if self._escaped:
            raise self._escaped
        if size := self._gathering.size:
            try:
                self._run(size)
            except RECORD_ERRORS as error:
                self._escaped = Escaped(as_exception(error))
                raise self._escaped from None
        self._flushed = self._clock.now()

    def _run(self, size: int) -> None:
        gathered, batches, stamps, deleted = self._gathering.take()
        deletes = [False] * size if deleted else None
        for row in deleted if deletes else ():
            deletes[row] = True  # type: ignore[index]
        for run in self._roots:
            bolt, fields = run.tail.bolt, self._fields
            if batches:
                rows = bolt.joined(batches, fields)
            else:
                rows = bolt.columnar(dict(zip(fields, gathered, strict=True)), size, deletes)
            run.take(rows, stamps, self._watermark())


class _TailRun:
    """One tail in its task. It is also that bolt's output collector."""

    def __init__(self, tail: Tail, collector: OutputCollector, sends_blocks: bool) -> None:
        self.tail, self._collector, self._sends_blocks = tail, collector, sends_blocks
        self.followers: list[_TailRun] = []
        self.taps: list[Any] = []
        self.executed = self.emitted = self.errors = 0
        self.shrinks_rows = False  # of its last rows it sent only partial results, and fewer
        self.now = collector.now

    def has_error_subscriber(self) -> bool:
        return self._is_read(ERRORS)

    def sends_rows(self) -> bool:
        return self._is_read(DEFAULT) and not self.tail.combination

    def take(self, rows: Columnar, stamps: Stamps, floor: int) -> None:
        bolt, combination = self.tail.bolt, None if self.taps else self.tail.combination
        sends = bool(self.taps) or self._is_read(DEFAULT)

        def finish(done: Columnar) -> tuple[Columnar, _Columns | None, Columnar | None, _Columns]:
            """Does all that a row can make fail, and sends nothing."""
            partials, rest = None, done if sends else None
            if combination:
                partials, rest = bolt.combine(done, combination, stamps, floor)
            return done, partials, rest, rest.packed() if rest else []

        self.executed += rows.size
        for done, partials, rest, columns in bolt.compute(rows, finish):
            self.emitted += done.size
            self.shrinks_rows = (
                not rest and 3 * len(partials[0] if partials else ()) < 2 * done.size
            )
            if partials:
                self._send(PARTIALS, partials, None, None)
            if rest:
                self._send(DEFAULT, columns, rest, stamps if rest.is_traced else None)
            for follower in self.followers:
                follower.take(done, stamps, floor)

    def reject(self, record: Any, error: Exception) -> None:
        if not self.has_error_subscriber():
            blame(error, self.tail.name, record)
            raise error
        values = error_values(self.tail.name, error, 1, record)
        self._collector.note_error(values)
        columns = [listed([value]) for value in self._collector.sendable(values)]
        self._send(ERRORS, columns, None, None)
        self.errors += 1

    def _is_read(self, stream: str) -> bool:
        return bool(self._collector.outputs[tail_stream(self.tail.name, stream)].routes)

    def _send(
        self, stream: str, columns: _Columns, rows: Columnar | None, stamps: Stamps | None
    ) -> None:
        output = self._collector.outputs[tail_stream(self.tail.name, stream)]
        origins, deletes = (rows.packed_origins(), rows.deletes()) if rows else (None, None)
        if self._goes_in_blocks(output, len(columns[0])) and not deletes:
            refused = self._send_blocks(output, Block(columns, blocks.stamps_at(stamps, origins)))
        else:
            refused = self._collector.send_columns(output, columns, origins, deletes, stamps)
        for values, error in refused:
            self.reject(dict(zip(output.fields, values, strict=True)), error)

    def _goes_in_blocks(self, output: Output, size: int) -> bool:
        if not self._sends_blocks or self.taps or output.key is not None:
            return False
        each = size // output.block_tasks if output.block_tasks else min(output.block_rows, size)
        return each >= blocks.MIN_ROWS

    def _send_blocks(self, output: Output, whole: Block) -> _Refused:
        """Sends rows in blocks, apart from those near a value that cannot be routed or pickled."""
        try:
            shares = output.divide(whole.columns)
        except EmitError:
            return self._send_rows(output, whole)
        refused = []
        most = MAX_ROWS if output.block_tasks else output.block_rows
        for task, block in blocks.in_blocks(whole, most, shares):
            if not self._collector.send_block(output, block, task):
                refused += self._send_rows(output, block)
        return refused

    def _send_rows(self, output: Output, block: Block) -> _Refused:
        own = block.stamps
        stamps = own and Stamps(own.micros, own.lateness, bytes(len(own.micros)))
        return self._collector.send_columns(output, block.columns, None, None, stamps)
