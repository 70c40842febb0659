"""The half of `emit` that spouts and bolts share: check, encode, choose, wait for credit, add."""

from collections.abc import Mapping
from typing import Any

from rainband.actors.protocol.messages import (
    MAX_CALL_BYTES,
    Crashed,
    Response,
    TaskSpec,
    WantsCheckpoint,
)
from rainband.actors.wire import codec, payload
from rainband.actors.wire.codec import Row
from rainband.actors.wire.payload import OpenBatch
from rainband.actors.wire.transport import Clock
from rainband.topology.components.base import task_log
from rainband.topology.components.batch import Block, Cargo
from rainband.topology.components.columnar import Stamps
from rainband.topology.components.outlets import StageInput
from rainband.topology.core import checks, keyhash, pickling, raw, times, tuples
from rainband.topology.core.binary import packed
from rainband.topology.core.binary.packed import Packed
from rainband.topology.core.errors import EmitError
from rainband.topology.core.graph import DEFAULT, ERROR_FIELDS, ERRORS
from rainband.topology.core.rows import in_order
from rainband.topology.core.tuples import Tuple, tuple_type

from ..failures import as_text
from ..time.partitions import UNTIMED, EventTime
from ..worker import Worker
from . import routes
from .anchors import Anchor
from .gathering import Gathering
from .routes import Output, Route

NO_TIME = times.NO_TIME
NOT_DIRECT = routes.NOT_DIRECT
DELETED = payload.deleted_mark()
GOLDEN = 0x9E3779B97F4A7C15
MAX_PROBLEM = 2000
OVERDRAFT = 16 << 20  # the most that a link may be sent beyond its credit
OVERDRAWN_FRAME = 64 << 10
_ROWS = (list, tuple, dict, str, Tuple)


class OutputCollector:
    def __init__(self, spec: TaskSpec, worker: Worker, clock: Clock) -> None:
        self.outputs = {name: Output(spec.step, name) for name in spec.step.streams}
        for output in self.outputs.values():
            output.wire(spec.graph, spec.task, worker.batches)
        timing = spec.step.timing
        if timing is None and spec.step.is_spout and spec.step.sends_partitions:
            timing = UNTIMED
        self.times = None if timing is None else EventTime(timing, clock, spec.task)
        self.partition = 0  # the id of the partition of the tuple being sent, or else 0
        self.late = 0  # how late the tuple being sent is, in microseconds
        self.deleted = 0  # the wire's mark while a delete is being sent
        self.dropping = False  # the links are about to be renewed, so credit will never come
        # A barrier waits for the call under way, so that may emit without credit. No other call
        # then begins until those links have credit again.
        self.may_overdraw = False
        self.overdrawn: list[OpenBatch] = []
        self._default = self.outputs.get(DEFAULT)
        self._worker = worker
        self._clock = clock
        self._row = Row(worker.capture)
        self._random = spec.seed
        self._edge = self.new_edge()
        self._serial = 0
        self._thread = 0
        self.emitted = 0
        self.failed = 0
        self.errors = 0
        self.problem: str | None = None
        self._log = task_log(spec.step.name, spec.step.tasks.index(spec.task))
        self._warned = False
        self._first: StageInput | None = None  # of the steps that are fused after the component
        self._captures = False
        self.combined = 0  # tuples that were given to that
        self._spare: Tuple | None = None
        self._type = tuple_type(spec.step.streams.get(DEFAULT, ()), spec.step.name)
        self._task = spec.task
        self._gathering: Gathering | None = None
        self._event_times: Any = None
        self._start_tree: Any = None  # under tuple trees, a spout's way to send a tail's row

    def fuse(self, first: StageInput, copies: bool) -> None:
        """Sends the default stream to `first` too. With `copies`, that gets its own values."""
        self._first, self._captures = first, copies

    def send_partial(self, values: Any, stream: str, micros: int, late: int) -> None:
        """Sends what the fused steps emit. It does not count as a tuple of the component's own."""
        output = self._output(stream)
        self._prepare(output, values, NOT_DIRECT)
        self.late, self.partition = late, 0
        self._send(output, Anchor(b"", 0, 0), micros)
        self.emitted -= 1

    def gather(self, gathering: Gathering, event_times: Any) -> None:
        """Sends the default stream to the tails too. `event_times` is that of a `ColumnBolt`."""
        self._gathering, self._event_times = gathering, event_times

    def send_columns(
        self,
        output: Output,
        columns: list[Packed],
        origins: bytes | None,
        deletes: list[bool] | None,
        stamps: Stamps | None,
    ) -> list[tuple[list[Any], EmitError]]:
        """Sends a tail's rows, which do not count as the component's. Returns those it cannot."""
        refused, values, before = [], [None] * len(columns), (self.late, self.partition)
        micros, lateness, partitions = stamps or (b"", b"", b"")
        time, anchor, was_deleted = NO_TIME, Anchor(b"", 0, 0), self.deleted
        self.late = self.partition = 0
        self._check_thread()
        column, first, routed = columns[0], output.first, output.routed()
        for row in range(column.size):
            if output.first is not first:  # a tap has begun while it waited for credit
                first, routed = output.first, output.routed()
            for index in routed:
                column = columns[index]
                values[index] = column.value(row)
            output.is_deleting = deletes is not None and deletes[row]
            self.deleted = DELETED if output.is_deleting else 0
            try:
                self._choose(output, values, NOT_DIRECT)
                self._row.encode_packed(columns, row, output.fields)
            except EmitError as error:
                refused.append((packed.row_at(columns, row), error))
                continue
            if stamps is not None:
                at = 8 * (row if origins is None else raw.get_i64(origins, 8 * row))
                time, self.late = raw.get_i64(micros, at), raw.get_i64(lateness, at)
                self.partition = raw.get_i64(partitions, at)
            if self._start_tree is None:
                self._send(output, anchor, time)
            else:
                self._start_tree(output, time)
            self.emitted -= 1
        (self.late, self.partition), self.deleted = before, was_deleted
        return refused

    def send_block(self, output: Output, block: Block, task: int) -> bool:
        """Sends a tail's rows as one tuple, to the task of that index unless it is negative.

        It returns False, and sends nothing, if a value cannot be pickled.
        """
        self._check_thread()
        values = [Cargo(block.columns, block.stamps), *[None] * (len(output.fields) - 1)]
        try:
            self._row.encode(values, output.fields)
        except EmitError:
            return False
        for route in output.routes:
            if task < 0:
                route.choose(values, NOT_DIRECT)
            else:
                route.one = route.batches[task]
        before = self.late, self.partition, self.deleted
        # The watermark must wait for every row, or for a late one's watermark.
        micros, self.late = block.stamps.earliest() if block.stamps else (NO_TIME, 0)
        self.partition = self.deleted = 0
        self._send(output, Anchor(b"", 0, 0), micros)
        self.emitted -= 1
        self.late, self.partition, self.deleted = before
        return True

    def now(self) -> float:
        return self._clock.wall()

    def sleep(self, seconds: float) -> None:
        self._worker.sleep(seconds)

    def wait_for(self, descriptor: int, seconds: float) -> None:
        self._worker.wait_for(descriptor, seconds)

    def report_crash(self, cause: str) -> None:
        """Starts the recovery that the task's own death would."""
        self._worker.tell(Crashed(cause))

    def set_problem(self, problem: str | None) -> None:
        self.problem = None if problem is None else str(problem)[:MAX_PROBLEM]

    def ask_for_checkpoint(self) -> None:
        self._worker.tell(WantsCheckpoint())

    def respond(
        self, request: int, results: list[Any], error: str | None, many: bool = False
    ) -> None:
        if len(pickled := pickling.dumps(results)) > MAX_CALL_BYTES:
            pickled, error = b"", f"its result takes over {MAX_CALL_BYTES >> 20} MiB"
        self._worker.tell(Response(request, pickled, error, many))

    def last_targets(self, stream: str | None) -> list[int]:
        """Returns the tasks that the last tuple on a stream went to."""
        return [batch.target for _, batch in self._output(stream).chosen()]

    def note_error(self, values: list[Any]) -> None:
        """Shows a dead letter in the status."""
        if self._worker.meter.is_note_due():
            self._worker.meter.note("dead letter", values)

    def sendable(self, values: list[Any]) -> list[Any]:
        """Returns a dead letter, with text in place of a record that cannot be sent."""
        try:
            self._row.encode(values, ERROR_FIELDS)
        except EmitError:
            return [*values[:-1], as_text(values[-1])]
        return values

    def note_return(self, callback: str, value: object) -> None:
        """Warns once if a callback returns a row, since it probably meant to emit that."""
        if not self._warned and self._default is not None and isinstance(value, _ROWS):
            self._warned = True
            text = "%s() returned a %s, which goes nowhere. To pass values on, call self.%s()."
            emit = "emit_batch" if callback == "process_batch" else "emit"
            self._log.warning(text, callback, type(value).__name__, emit)

    def allow_emits(self, allowed: bool) -> None:
        self._thread = raw.thread_id() if allowed else 0

    def has_error_subscriber(self) -> bool:
        return ERRORS in self.outputs and bool(self.outputs[ERRORS].routes)

    def new_edge(self) -> int:
        self._random = raw.wrap(self._random + GOLDEN)
        return keyhash.mix(self._random) or self.new_edge()

    def new_serial(self) -> int:
        self._serial += 1
        return self._serial

    def _check_thread(self) -> None:
        if self._thread != raw.thread_id():
            raise _wrong_thread(self._thread)

    def _output(self, stream: str | None) -> Output:
        output = self._default if stream is None else self.outputs.get(stream)
        if output is None:
            raise _unknown_stream(stream, self.outputs)
        return output

    def _ordered(self, output: Output, values: Any) -> Any:
        """Returns the values as a list or a tuple, in the order of the fields."""
        plain = type(values) is list or type(values) is tuple
        if plain and raw.length(values) == len(output.fields):
            return values
        if isinstance(values, Tuple) and values._fields == output.fields:
            return tuples.values_of(values)
        return in_order(values, output.fields, f"stream {output.name!r}")

    def _capture(self, values: Any) -> None:
        """Makes the tuple that `_combine` will give to the fused steps."""
        tup = self._spare
        if tup is None or raw.has_other_owners(tup, 2):  # reuse the last tuple, unless it was kept
            tup = self._spare = self._type()
            tup._task, tup._hold, tup._deleted = self._task, None, False
        for index in range(raw.length(values)):
            value = raw.item(values, index)
            if self._captures and not tuples.is_immutable(value):
                value = self._copy(value, self._type._fields[index])
            raw.set_slot(tup, index, value)

    def _combine(self, micros: int, late: int) -> None:
        tup = self._spare
        assert tup is not None and self._first is not None
        tup._micros, tup._lateness = micros, late
        self.combined += 1
        self._first.take(tup)

    def _gather(self, values: Any, micros: int) -> None:
        assert self._gathering is not None
        self._gathering.add(values, micros, self.late, self.partition, self.deleted != 0)

    def _copy(self, value: Any, field: str) -> Any:
        """Copies a value just as sending it to another task would."""
        self._row.encode((value,), (field,))
        return codec.decode(self._row.contents(), self._row.definitions, self._row.parts)[0]

    def _prepare(self, output: Output, values: Any, direct: int) -> None:
        """Routes and encodes a tuple without sending it. Everything that can fail is done here."""
        self._check_thread()
        plain = type(values) is list or type(values) is tuple  # tested here too, to save a call
        if not plain or raw.length(values) != len(output.fields):
            values = self._ordered(output, values)
        self._choose(output, values, direct)
        self._row.encode(values, output.fields)

    def _choose(self, output: Output, values: Any, direct: int) -> None:
        route = output.first
        while route is not None:
            route.choose(values, direct)
            route = route.next

    def _send(self, output: Output, anchor: Anchor, micros: int) -> None:
        """Adds the prepared tuple to the batches chosen for it."""
        self.emitted += 1
        route = output.first
        while route is not None:
            if route.one is not None:
                self._add(route, route.one, anchor, micros)
            else:
                self._add_to_several(route, anchor, micros)
            route = route.next

    def _add(self, route: Route, batch: OpenBatch, anchor: Anchor, micros: int) -> None:
        if batch.spent >= batch.allowed:
            batch = self._wait_for_credit(route, batch)
        input, late, partition = route.input | self.deleted, self.late, self.partition
        if batch.add_tuple(
            self._row, input, micros, late, partition, anchor.serial, anchor.roots, self._edge
        ):
            anchor.xor ^= self._edge
            self._edge = self.new_edge()

    def _add_to_several(self, route: Route, anchor: Anchor, micros: int) -> None:
        for batch in route.several:
            self._add(route, batch, anchor, micros)

    def creditor(self) -> str | None:
        """Returns a step whose link is still overdrawn, if there is one."""
        while self.overdrawn and self.overdrawn[-1].has_credit():
            self.overdrawn.pop()
        return self._worker.step_of[self.overdrawn[-1].target] if self.overdrawn else None

    def _overdraws(self, batch: OpenBatch) -> bool:
        if not self.may_overdraw or batch.spent - batch.allowed >= OVERDRAFT:
            return False
        if batch not in self.overdrawn:
            self.overdrawn.append(batch)
        batch.frame_size = max(batch.frame_size, OVERDRAWN_FRAME)
        self._worker.attention.ask()
        return True

    def _wait_for_credit(self, route: Route, batch: OpenBatch) -> OpenBatch:
        while True:
            batch = route.instead_of(batch)
            if batch.has_credit() or self.dropping or self._overdraws(batch):
                if route.one is not None:
                    route.one = batch  # for `last_targets`
                return batch
            self._worker.transfer.seal(batch)
            self._worker.wait_for_news(self._worker.step_of[batch.target])
            self._worker.attention.ask()  # much may have come meanwhile


# Errors are built out of line, which keeps the compiled methods above small and quick.


def _wrong_thread(allowed: int) -> EmitError:
    if not allowed:
        return EmitError("a component cannot emit or ack in open(), seek() or close().")
    return EmitError(
        "emit and ack must be called from the component's own callbacks, not from another "
        "thread. Hand the data over with a queue.Queue."
    )


def _unknown_stream(stream: str | None, outputs: Mapping[str, Output]) -> EmitError:
    if not isinstance(stream, str | None):
        return EmitError("emit takes the values as one list, as in emit([a, b]).")
    if stream is None and list(outputs) == [ERRORS]:
        return EmitError("the component declares no fields. Set outputs = [...] on its class.")
    return EmitError(
        f"the component declares no stream {stream or DEFAULT!r}. "
        f"{checks.choices(stream, outputs)} Declare it in outputs, or pass stream=."
    )
