"""A bolt's output collector: anchors its emits, and sends its acks when a callback returns.

The current input is the tuple that a call is handling. Emits are anchored to it, and take its time.
If the run can go on after a failed call, emits are staged: kept back until the call has returned.
"""

import math
from array import array
from typing import Any

from rainband.actors.protocol.messages import TaskSpec
from rainband.actors.wire import codec, payload
from rainband.actors.wire.transport import Clock
from rainband.topology.components.batch import Block, PackedStamps
from rainband.topology.core import raw, times
from rainband.topology.core.binary import packed
from rainband.topology.core.binary.packed import Packed
from rainband.topology.core.errors import EmitError, blame
from rainband.topology.core.graph import ERRORS
from rainband.topology.core.tuples import Tuple

from ..emit import blocks, routes
from ..emit.anchors import ACK, FAIL, Acker, Anchor, Hold
from ..emit.collector import OutputCollector
from ..emit.gathering import MAX_GATHERED
from ..emit.routes import Output
from ..failures import Fatal, error_values
from ..time import partitions
from ..time.relay import TimingRelay
from ..worker import Worker

MAX_STAGED = 256 << 20
STAGING_COST = 300  # about what Python takes to keep one emit

NO_TIME = times.NO_TIME
NOT_DIRECT = routes.NOT_DIRECT
DELETED = payload.deleted_mark()


class BoltCollector(OutputCollector):
    def __init__(self, spec: TaskSpec, worker: Worker, clock: Clock, holds: bool) -> None:
        """With `holds`, the caller keeps tuples until their calls end, so none may time out."""
        OutputCollector.__init__(self, spec, worker, clock)
        self.checkpointed = spec.graph.checkpointed
        self.keeps_holds = self.checkpointed or holds
        timeout = math.inf if self.keeps_holds else spec.graph.settings.message_timeout
        self.acker = Acker(worker.ack_batches, timeout)
        self.watermark = NO_TIME
        self._component = spec.step.name
        origins = spec.graph.origins[spec.step.name]
        self._in_requests = any(spec.graph.tasks[task].serves for task in origins)
        self.relay = None if self.times is None else TimingRelay(spec, worker, self.times)
        self._partition_keys = self.relay.keys if self.relay else {}
        self.input_partition = 0  # the id of the current input's partition
        self.acked = 0
        self.late_tuples = 0  # as the bolt has counted them
        self.extra_rows = 0  # rows that arrived in blocks, less one for each block
        self._unanchored = Anchor(b"", 0, 0)
        self.leave()
        self.staging = False
        self._staged: list[Any] = []
        self._staged_bytes = 0
        self._acks: list[Hold] = []
        self.has_staged = False

    def reconnect(self, spec: TaskSpec) -> None:
        """Follows a rescale. The partitions' times must then be restored from its checkpoint."""
        self.acker.connect(self._worker.ack_batches)
        if self.times is not None and spec.step.timing:
            self.late_tuples += self.times.late
            self.times = partitions.EventTime(spec.step.timing, self._clock, spec.task)
            self.relay = TimingRelay(spec, self._worker, self.times)
            self._partition_keys = self.relay.keys

    def leave(self) -> None:
        """Clears the current input."""
        self.current: Tuple | None = None
        self.anchor = self._unanchored
        self.micros = NO_TIME
        self.input_late = 0

    def enter(self, tup: Tuple, holder: Tuple) -> None:
        """Makes a held tuple the current input. `holder` is the tuple itself, or its block."""
        self.current = tup
        self.anchor = tup._hold = holder._hold
        self.micros, self.input_late = tup._micros, tup._lateness

    def share(self, carrier: Tuple) -> None:
        """Notes that a held tuple is a block, so that each of its rows may fail by itself."""
        hold = carrier._hold
        hold.is_shared = True

    def enter_all(self, holders: list[Tuple], micros: int, late: int) -> None:
        """Makes several held tuples the current input together, until `leave_all`."""
        self.anchor = self._join(holders)
        self.micros, self.input_late = micros, late
        self._all = self.anchor, self.micros, self.input_late

    def turn_to(self, tup: Tuple | None, holder: Tuple | None) -> None:
        """After `enter_all`, makes one of the tuples current, or with None all of them again."""
        if tup is not None and holder is not None:
            self.enter(tup, holder)
        else:
            self.current = None
            self.anchor, self.micros, self.input_late = self._all

    def leave_all(self) -> None:
        self.turn_to(None, None)
        self.acker.send(ACK, self.anchor)
        self.leave()

    def output(self, stream: str | None) -> Output:
        return self._output(stream)

    def emit_rows(self, output: Output, rows: Any, holders: list[Any], stamps: list[Any]) -> None:
        """Emits rows, each with its own stamp, anchored to its holder or the current input."""
        anchor, micros, late = self.anchor, self.micros, self.input_late
        try:
            for values, holder, stamp in zip(rows, holders, stamps, strict=True):
                self.anchor = anchor if holder is None else holder._hold
                self.micros, self.input_late = stamp
                self._emit(output, values, NOT_DIRECT, None, None)
        finally:
            self.anchor, self.micros, self.input_late = anchor, micros, late

    def swap_staged(self, staged: list[Any], size: int) -> tuple[list[Any], int]:
        """Swaps in another call's staged emits, and returns those that were there."""
        before = self._staged, self._staged_bytes
        self._staged, self._staged_bytes = staged, size
        return before

    def reject(self, record: Any, error: Exception) -> None:
        if not self.has_error_subscriber():
            blame(error, self._component, record)
            raise error
        if self._in_requests and self.current is not None and "request" in self.current._fields:
            record = {"request": self.current["request"], "record": record}  # so its call fails
        values = error_values(self._component, error, 1, record)
        if self.staging:
            self.note_error(values)
            self._emit(self._output(ERRORS), self.sendable(values), NOT_DIRECT, None, None)
        else:
            self.send_error(values)

    def set_time(self, micros: int) -> None:
        """Sets the event time of emits that are made with no current input."""
        self.micros = micros

    def count_late_tuple(self) -> None:
        self.late_tuples += 1

    def current_watermark(self) -> float:
        return times.from_micros(self.watermark)

    def emit(
        self, values: Any, stream: str | None = None, anchors: Any = None, time: Any = None
    ) -> None:
        output = self._default
        if output is None or stream is not None:
            output = self._output(stream)
        self._emit(output, values, NOT_DIRECT, anchors, time)

    def emit_delete(self, values: Any, stream: str | None = None, time: Any = None) -> None:
        output = self._output(stream)
        if output.key is None:
            raise EmitError(
                f"stream {output.name!r} is no table, so it has no rows to delete. Declare its "
                "outputs as TableFields(fields, key)."
            )
        self.deleted, output.is_deleting = DELETED, True
        try:
            self._emit(output, values, NOT_DIRECT, None, time)
        finally:
            self.deleted, output.is_deleting = 0, False

    def emit_many(
        self, rows: Any, stream: str | None = None, anchors: Any = None, time: Any = None
    ) -> None:
        output = self._output(stream)
        for values in rows:
            self._emit(output, values, NOT_DIRECT, anchors, time)

    def emit_block(self, block: Block) -> None:
        output = self._output(None)
        block = blocks.as_packed(block, output.fields)
        if block.stamps is None:
            stamp = array("q", [self.micros]), array("q", [self.input_late])
            block = Block(block.columns, PackedStamps(*[bytes(one) * len(block) for one in stamp]))
        if not output.is_gathered or output.first is not None or output.is_combined or self.staging:
            return self._emit_each(output, block.columns, block.stamps)
        assert self._gathering is not None
        self._check_thread()
        self.emitted += len(block)
        weight, most = blocks.weight_of(block.columns), self._gathering.limit
        for start, stop in blocks.spans(len(block), weight, most, MAX_GATHERED):
            some = blocks.cut(block, start, stop)
            self._gathering.add_columns(some.columns, some.stamps, self.partition)
        return None

    def _emit_each(self, output: Output, columns: list[Packed], stamps: PackedStamps) -> None:
        micros, lateness, before = stamps.micros, stamps.lateness, (self.micros, self.input_late)
        try:
            for row in range(len(micros) >> 3):
                values = packed.row_at(columns, row)
                self.micros = raw.get_i64(micros, 8 * row)
                self.input_late = raw.get_i64(lateness, 8 * row)
                try:
                    self._emit(output, values, NOT_DIRECT, None, None)
                except EmitError as error:
                    self.reject(dict(zip(output.fields, values, strict=True)), error)
        finally:
            self.micros, self.input_late = before

    def emit_direct(
        self,
        task_id: int,
        values: Any,
        stream: str | None = None,
        anchors: Any = None,
        time: Any = None,
    ) -> None:
        output = self._output(stream)
        self._emit(output, values, output.check_target(task_id), anchors, time)

    def last_targets(self, stream: str | None) -> list[int]:
        """Returns the last tuple's tasks. A staged tuple is then pinned to those tasks."""
        output = self._output(stream)
        for staged in reversed(self._staged):
            if staged[1] is output:
                targets = staged[2]
                targets[:] = [(route.pinned(batch), batch) for route, batch in targets]
                return [batch.target for _, batch in targets]
        return OutputCollector.last_targets(self, stream)

    def report_crash(self, cause: str) -> None:
        """Reports the crash and waits for the recovery, which replays the held tuples."""
        self.send_staged()
        assignment = self._worker.assignment
        OutputCollector.report_crash(self, cause)
        while self._worker.assignment is assignment:
            self._worker.wait_for_news()
        self.acker.held.clear()

    def ack(self, tup: Tuple) -> None:
        hold = self._hold_of(tup, "ack")
        if hold is not None:
            self._acks.append(hold)
            self.has_staged = True

    def fail(self, tup: Tuple) -> None:
        hold = self._hold_of(tup, "fail")
        if self.checkpointed:
            if hold is None or hold.is_shared or self.acker.release(FAIL, hold):
                self._give_up(tup)
            return
        if hold is None:
            self.acker.send(FAIL, self.anchor)
            # The FAIL may be lost with its link. Spoil the ack, so that cannot complete the tree.
            self.anchor.xor ^= self.new_edge()
        if hold is None or not hold.roots or self.acker.release(FAIL, hold):
            self.failed += 1

    def _give_up(self, tup: Tuple) -> None:
        reason = "it called fail(), and under checkpoints no single tuple is replayed."
        if not self.has_error_subscriber():
            raise Fatal(f"{reason} To carry on, subscribe to its errors stream.", tup._asdict())
        self.failed += 1
        self.send_error([self._component, "Failed", reason, "", 1, tup._asdict()])

    def reset_timeout(self, tup: Tuple) -> None:
        hold = self._hold_of(tup, "reset_timeout")
        if hold is not None and hold.roots:
            self.acker.keep(hold)

    def send_staged(self) -> None:
        """After a callback has returned, sends its staged emits and then its acks."""
        staged, acks = self._staged, self._acks
        self.discard()
        for encoded, output, targets, anchor, micros, late, deleted, is_joint in staged:
            self.late, self.deleted = late, deleted
            self.errors += output.name == ERRORS
            if output.time_index >= 0:
                self._observe(micros)
            self._row.restore(encoded[0], encoded[1], encoded[2])
            self.emitted += 1
            for route, batch in targets:
                self._add(route, batch, anchor, micros)
            if output.is_gathered:
                self._gather(codec.decode(encoded[0], encoded[1], encoded[2]), micros)
            self.deleted = 0
            if is_joint:
                self.acker.send(ACK, anchor)
        for hold in acks:
            if self.acker.release(ACK, hold):
                hold.acked = True
                self.acked += 1

    def discard(self) -> None:
        """After a callback has raised, forgets its emits and acks."""
        self._staged, self._acks = [], []
        self._staged_bytes = 0
        self.has_staged = False

    def release(self, tup: Tuple) -> None:
        """Acks a tuple on the engine's behalf, if it is still held."""
        if tup._hold is not None:
            self.acker.release(ACK, tup._hold)

    def send_error(self, values: list[Any]) -> None:
        """Sends a dead letter at once, anchored to the current input."""
        self.note_error(values)
        output = self._output(ERRORS)
        self._prepare(output, self.sendable(values), NOT_DIRECT)
        self.late = self.input_late
        self._send(output, self.anchor, self.micros)
        self.errors += 1

    def _emit(self, output: Output, values: Any, direct: int, anchors: Any, time: Any) -> None:
        micros, anchor = self.micros, self.anchor
        self.late = self.input_late
        if anchors is not None:
            anchor = self._join(anchors)
            if self._joint_micros != NO_TIME:
                micros = self._joint_micros
        if isinstance(time, Tuple):
            earlier = time
            micros, self.late = earlier._micros, earlier._lateness
        elif time is not None:
            micros = _micros(time, None)
            self.late = 0
        if output.time_index >= 0:
            values = self._ordered(output, values)
            micros = _micros(values[output.time_index], self.times)
        if output.first is not None or self.staging or not output.may_be_unread:
            self._prepare(output, values, direct)
        else:  # no task reads it, so it needs no encoding
            self._check_thread()
            values = self._ordered(output, values)
        if self.staging:
            self._stage(output, anchor, micros, anchors is not None)
        else:
            if output.time_index >= 0:
                self._observe(micros)
            self._send(output, anchor, micros)
            if anchors is not None:
                self.acker.send(ACK, anchor)
            if output.is_gathered:
                self._gather(self._ordered(output, values), micros)
            if output.is_combined:
                self._capture(self._ordered(output, values))
                self._combine(micros, self.late)

    def _observe(self, micros: int) -> None:
        """Moves the watermark for an emit, in a bolt where event time begins."""
        assert self.times is not None
        sender = -1 if self.current is None else self.current._task
        keys = self._partition_keys.get(sender)
        key = None if keys is None else keys.get(self.input_partition)
        has_ended = False
        if key is None and self.relay is not None:
            key = self.relay.key(sender, self.input_partition)
            has_ended = key in self.times.ended
        self.late = self.times.judge(micros) if has_ended else self.times.observe(key, micros)

    def _stage(self, output: Output, anchor: Anchor, micros: int, is_joint: bool) -> None:
        row = self._row
        if self._staged_bytes + row.size + row.apart > MAX_STAGED:
            raise EmitError(
                f"one call has emitted over {MAX_STAGED >> 20} MiB. A bolt with retries or an "
                "errors subscriber keeps its emits until process() returns; split the work."
            )
        self._staged_bytes += row.size + row.apart + STAGING_COST
        where = output, output.chosen(), anchor
        encoded = row.contents(), row.definitions, row.parts
        self._staged.append((encoded, *where, micros, self.late, self.deleted, is_joint))
        self.has_staged = True

    def _join(self, anchors: Any) -> Anchor:
        """Returns a temporary anchor in all the trees of `anchors`. Ack it right after the emit.

        That adds the new edges to each tree once, and ahead of the acks of the real anchors.
        The emit takes its time from the latest anchor.
        """
        found: dict[bytes, None] = {}
        self._joint_micros = NO_TIME
        for tup in [anchors] if isinstance(anchors, Tuple) else anchors:
            hold = self._hold_of(tup, "anchor to")
            if hold is not None and hold.acked:
                raise EmitError(f"cannot anchor to {tup!r}, which was acked. Emit first, then ack.")
            if tup._micros > self._joint_micros:
                self._joint_micros, self.late = tup._micros, tup._lateness
            roots = self.anchor.roots if hold is None else hold.roots
            for at in range(0, len(roots), 8):
                found[roots[at : at + 8]] = None
        return Anchor(b"".join(found), 0, self.new_serial())

    def _hold_of(self, given: Any, action: str) -> Hold | None:
        """Returns a tuple's hold, or None for the current input of a bolt with `auto_ack`."""
        self._check_thread()
        if not isinstance(given, Tuple):
            raise EmitError(f"can only {action} a Tuple that process() was given, not {given!r}.")
        tup = given
        if tup._hold is None and tup is not self.current:
            raise EmitError(
                f"cannot {action} {tup!r}: it was acked when process() returned. To hold tuples, "
                "set auto_ack = False on the bolt."
            )
        hold: Hold | None = tup._hold
        return hold


def _micros(time: Any, times: partitions.EventTime | None) -> int:
    try:
        return partitions.to_micros(time) if times is None else times.micros_of(time)
    except ValueError as error:
        raise EmitError(f"{error}.") from None
