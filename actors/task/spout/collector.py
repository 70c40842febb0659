"""A spout's output collector: stamps each tuple's time, and keeps what may be needed again."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from rainband.actors.protocol.messages import Proposed, TaskSpec
from rainband.actors.wire import codec
from rainband.actors.wire.transport import Clock
from rainband.topology.core import raw, times
from rainband.topology.core.errors import RECORD_ERRORS, EmitError, as_exception
from rainband.topology.core.graph import ERRORS, MAX_REQUESTS, PARTIALS
from rainband.topology.core.rows import with_ids

from ..emit import routes
from ..emit.anchors import Anchor
from ..emit.collector import OutputCollector
from ..emit.routes import KeyCheck, Output
from ..failures import Escaped, Fatal, error_values
from ..worker import Worker
from .ledger import Ledger, Tree

NO_TIME = times.NO_TIME
UNTIMED = times.NO_TIME.to_bytes(8, "little", signed=True)
NOT_DIRECT = routes.NOT_DIRECT


class SpoutCollector(OutputCollector):
    """What a spout's `emit` calls.

    `attend` does the chores that cannot wait for `next_tuple` to return, such as replays, and
    returns when the spout may emit. Under tuple trees, each tuple starts a tree in the `ledger`.
    Under checkpoints, the `log` keeps the tuples that wait for a commit instead.
    """

    def __init__(
        self, spec: TaskSpec, worker: Worker, clock: Clock, attend: Callable[[], None]
    ) -> None:
        OutputCollector.__init__(self, spec, worker, clock)
        settings = spec.graph.settings
        self.ledger = Ledger(spec.task, spec.seed, settings.max_pending)
        self.ledger.on_timed = self._completed
        self.time_next = False  # whether to time the next tree, for the complete latency
        self.ended = False
        self.ran_dry = False  # the last `pull` ended in a call that emitted nothing
        self.behind: set[Any] = set()  # the partitions that are marked so
        self.log: deque[Tree] = deque()
        self._component = spec.step.name
        self._tracked = spec.graph.trees
        self._logs_rows = spec.graph.checkpointed and not spec.step.rewinds
        self._logs_ids = spec.graph.checkpointed and spec.step.acks
        self._acks = spec.step.acks
        self._start_tree = self._send_tracked if self._tracked else None
        self._attend = attend
        self._attention = worker.attention
        self._attended = False
        self._anchor = Anchor(b"", 0, 0)
        self._root = bytearray(8)
        self.requests: deque[tuple[int, Any]] = deque(maxlen=MAX_REQUESTS)  # older ones timed out
        self.agreed: dict[int, int] = {}  # the coordinator's answer to `agree`
        self.escaped: Escaped | None = None  # kept, in case the spout catches even BaseException
        self._tags = spec.step.sends_partitions
        self._errors = self.outputs.get(ERRORS)
        self._survives = self.has_error_subscriber()
        self._key_check: KeyCheck | None = None  # for an aggregate that takes the tuples unchanged
        for bolt, index in spec.graph.subscribers(spec.step.name):
            if bolt.inputs[index].stream == PARTIALS and self._survives and not spec.step.fused:
                self._key_check = KeyCheck(self._type._fields, bolt.inputs[index].fields)

    def emit(
        self, values: Any, id: Any = None, stream: str | None = None, partition: Any = None
    ) -> None:
        self._emit(self._output(stream), values, NOT_DIRECT, id, partition)

    def emit_many(
        self, rows: Any, ids: Any = None, stream: str | None = None, partition: Any = None
    ) -> None:
        output = self._output(stream)
        if ids is None:
            for values in rows:
                self._emit(output, values, NOT_DIRECT, None, partition)
        else:
            for values, id in with_ids(rows, ids):
                self._emit(output, values, NOT_DIRECT, id, partition)

    def wants_batches(self) -> bool:
        output = self._output(None)
        return self._gathering is not None and output.first is None and self._first is None

    def offer_batch(self, batch: Any, partition: Any) -> bool:
        output, gathering, times = self._output(None), self._gathering, self.times
        if gathering is None or not self.wants_batches():
            return False
        if tuple(batch.schema.names) != output.fields:
            raise EmitError(
                f"the batch has the columns {batch.schema.names}, and the spout's fields are "
                f"{list(output.fields)}."
            )
        timing = times.timing if times is not None and output.time_index >= 0 else None
        found, count = self._event_times(batch, timing), len(batch)
        if found is None or (timing and times is not None and not times.admits(found)):
            return False
        for start in range(0, count, gathering.limit):
            self._gather_batch(batch.slice(start, gathering.limit), found, start, partition)
        return True

    def _gather_batch(self, batch: Any, found: bytes, start: int, partition: Any) -> None:
        """`found` is empty, or has the event times of the batch's rows from the place `start`."""
        gathering, times, count = self._gathering, self.times, len(batch)
        assert gathering is not None
        self._heed()
        self._check_thread()
        gathering.begin_batch(batch)
        tag = times.tag(partition) if self._tags and times is not None else 0
        if found and times is not None:
            micros = found[8 * start : 8 * (start + count)]
            gathering.stamp_all(micros, times.observe_all(partition, micros), tag)
        else:
            gathering.stamp_all(UNTIMED * count, bytes(8 * count), tag)
        self.emitted += count
        gathering.end_batch(batch)

    def emit_direct(
        self,
        task_id: int,
        values: Any,
        id: Any = None,
        stream: str | None = None,
        partition: Any = None,
    ) -> None:
        output = self._output(stream)
        self._emit(output, values, output.check_target(task_id), id, partition)

    def reject(self, record: Any, error: Exception, id: Any) -> None:
        if not self.has_error_subscriber():
            error.add_note("To carry on past such records, subscribe to the spout's errors stream.")
            raise error
        self._emit_error(error, record, id)

    def mark_partition(self, partition: Any, state: str) -> None:
        if state == "behind":
            self.behind.add(partition)
        else:
            self.behind.discard(partition)
        if self.times is not None:
            self.times.mark(partition, state, self._clock.now())

    def promise_time(self, micros: int) -> None:
        """Moves the watermark up to a time, for `Simulation.watermark`."""
        if self.times is not None:
            self.times.promise(micros)

    def partition_time(self, partition: Any) -> float | None:
        return None if self.times is None else times.from_micros(self.times.greatest(partition))

    def agree(self, proposals: Mapping[int, int]) -> dict[int, int]:
        if self._thread != raw.thread_id():
            raise EmitError(
                "call agree() from next_tuple(), and not from open() or another thread."
            )
        if not isinstance(proposals, Mapping):
            raise TypeError(f"agree() takes a dict of ints, not {proposals!r}.")
        asked = dict(proposals)
        for number in (*asked, *asked.values()):
            if type(number) is not int:
                raise TypeError(f"agree() takes ints as keys and values, not {number!r}.")
        self.agreed.clear()
        if asked:
            self._worker.tell(Proposed(asked))
        while not asked.keys() <= self.agreed.keys():
            self._worker.wait_for_news()
        return {key: self.agreed[key] for key in asked}

    def wait_for(self, descriptor: int, seconds: float) -> None:
        """Waits for a file. It does the chores as `emit` does, so a rollback need not wait."""
        self._worker.wait_for(descriptor, seconds)
        if self._thread and (self._attention.asked or self.dropping):
            self._attended = True
            self._attend()

    def end(self) -> None:
        self.ended = True

    def pull(self, next_tuple: Callable[[], object], limit: int) -> int:
        """Calls the spout while it has tuples, up to `limit` times. Counts the calls that emit.

        One empty call amid others may only have skipped a record, so it takes two to run dry.
        """
        self._attended = self.ran_dry = False
        fruitful, was_empty = 0, True
        for _ in range(limit):
            before = self.emitted
            returned = next_tuple()
            if returned is not None:
                self.note_return("next_tuple", returned)
            if self.emitted != before:
                fruitful, was_empty = fruitful + 1, False
            elif was_empty:
                self.ran_dry = True
                break
            else:
                was_empty = True
            if self.ended or self._attended or self.ledger.is_full():
                break
        return fruitful

    def replay(self, tree: Tree) -> None:
        output = self._output(tree.stream)
        self._prepare(output, codec.decode(tree.row, tree.definitions, tree.parts), tree.direct)
        self.late, self.partition = tree.late, tree.partition
        if self._tracked:
            self._launch(output, tree)
        else:
            self._send(output, self._anchor, tree.micros)

    def dead_letter(self, tree: Tree, values: list[Any]) -> None:
        """Replaces a tree with one for its error, which inherits its id and its segment."""
        self.note_error(values)
        output = self._output(ERRORS)
        self._prepare(output, self.sendable(values), NOT_DIRECT)
        self.late = self.partition = 0
        replacement = self._admit(output, NOT_DIRECT, tree.id, NO_TIME, tree)
        self.ledger.retire(tree)
        self._launch(output, replacement)
        self.errors += 1

    def _emit(self, output: Output, values: Any, direct: int, id: Any, partition: Any) -> None:
        self._heed()
        micros = NO_TIME
        if output.time_index >= 0 or output.is_gathered:
            values = self._ordered(output, values)
        if output.time_index >= 0:
            assert self.times is not None
            try:
                micros = self.times.micros_of(raw.item(values, output.time_index))
            except ValueError as error:
                self._untimely(output, values, id, partition, error)
        combined = self._first is not None and output is self._default
        goes = micros != NO_TIME or output.time_index < 0
        if goes and self._survives and output is not self._errors:
            goes = not self._is_refused(output, values, direct, id, partition, combined)
        elif goes:
            self._ready(output, values, direct, combined)
        if goes:
            self.late = late = 0
            if micros != NO_TIME and self.times is not None:
                self.late = late = self.times.observe(partition, micros)
            if self._tags and self.times is not None:
                self.partition = 0 if output is self._errors else self.times.tag(partition)
            if output.is_gathered and output.first is None:
                self.emitted += 1  # each of the tails' results has a tree of its own
            else:
                self._dispatch(output, direct, id, micros)
            if output.is_gathered:
                self._gather(values, micros)
            if combined:
                self._combine_or_escape(micros, late)

    def _heed(self) -> None:
        if self._attention.asked or self.dropping or self.ledger.is_full():
            self._check_thread()
            self._attended = True
            self._attend()

    def _send_tracked(self, output: Output, micros: int) -> None:
        self._dispatch(output, NOT_DIRECT, None, micros)

    def _completed(self, born: float) -> None:
        self._worker.meter.complete.observe(self._clock.now() - born)

    def _combine_or_escape(self, micros: int, late: int) -> None:
        try:
            self._combine(micros, late)
        except RECORD_ERRORS as error:
            self.escaped = Escaped(as_exception(error))
            raise self.escaped from None

    def _untimely(
        self, output: Output, values: Any, id: Any, partition: Any, error: ValueError
    ) -> None:
        record = dict(zip(output.fields, values, strict=True))
        problem = ValueError(
            f"field {output.fields[output.time_index]!r} holds no time that can be used: {error}"
        )
        if not self.has_error_subscriber():
            raise Fatal(f"{problem}. To carry on, subscribe to the spout's errors stream.", record)
        self._emit_error(_placed(problem, partition), record, id)

    def _is_refused(
        self, output: Output, values: Any, direct: int, id: Any, partition: Any, combined: bool
    ) -> bool:
        """Prepares a tuple as `_ready` does. If a value cannot go, it makes a dead letter."""
        self._check_thread()
        values = self._ordered(output, values)
        try:
            self._ready(output, values, direct, combined)
        except EmitError as error:
            record = dict(zip(output.fields, values, strict=True))
            self._emit_error(_placed(error, partition), record, id)
            return True
        return False

    def _ready(self, output: Output, values: Any, direct: int, combined: bool) -> None:
        if combined:
            self._check_thread()
            values = self._ordered(output, values)
            self._capture(values)
            if self._key_check is not None and self._spare is not None:
                self._key_check.check(self._spare)
        if output.first is not None or not (combined or output.is_gathered):
            self._prepare(output, values, direct)
        else:
            self._check_thread()

    def _emit_error(self, error: Exception, record: Any, id: Any) -> None:
        values = error_values(self._component, error, 1, record)
        self.note_error(values)
        self.emit(self.sendable(values), id, ERRORS)
        self.errors += 1

    def _dispatch(self, output: Output, direct: int, id: Any, micros: int) -> None:
        if self._tracked:
            self._launch(output, self._admit(output, direct, id, micros, None))
        else:
            if self._logs_rows or (self._logs_ids and id is not None):
                self.log.append(self._admit(output, direct, id, micros, None))
            elif id is not None and self._acks:
                self.ledger.acked_ids.append(id)
            self._send(output, self._anchor, micros)

    def _admit(
        self, output: Output, direct: int, id: Any, micros: int, replaced: Tree | None
    ) -> Tree:
        row = self._row.contents() if self._tracked or self._logs_rows else b""
        tree = Tree(id, output.name, direct, row, self._row.definitions)
        if row and self._row.parts is not None:
            tree.parts, tree.size = self._row.parts, tree.size + self._row.apart
        tree.micros, tree.late, tree.partition = micros, self.late, self.partition
        self.ledger.admit(tree, replaced)
        if self.time_next:
            self.time_next, tree.born = False, self._clock.now()
        return tree

    def _launch(self, output: Output, tree: Tree) -> None:
        anchor = self._anchor
        anchor.xor = self.new_edge()
        anchor.serial = self.new_serial()
        root = self.ledger.launch(tree, anchor.xor)
        raw.put_u64(self._root, 0, root)
        anchor.roots = raw.prefix(self._root, 8)
        self._send(output, anchor, tree.micros)
        self.ledger.ack(root, anchor.xor)


def _placed(error: Exception, partition: Any) -> Exception:
    """Returns the error with the name of its record's partition, such as a file."""
    return error if partition is None else type(error)(f"in {partition}: {error}")
