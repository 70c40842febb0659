"""The loop from a batch's bytes to the bolt's `process`."""

from collections.abc import Callable
from typing import Any

from rainband.actors.wire import codec
from rainband.actors.wire.payload import Run
from rainband.topology.components.batch import Cargo
from rainband.topology.core import raw
from rainband.topology.core.binary.buffer import Reader
from rainband.topology.core.errors import RECORD_ERRORS, as_exception
from rainband.topology.core.tuples import Tuple

from ..attention import Attention
from ..emit import anchors
from ..emit.anchors import Anchor, Hold
from ..emit.routes import KeyCheck
from .collector import BoltCollector
from .unpacking import BlockHandler, OpenBlock

ACK = anchors.ACK
FIRST_VALUE_TAG = codec.FIRST_TAG


class Dispatcher:
    """Decodes a batch one tuple at a time, and calls `process` with each.

    After an exception it calls `recover(tup, error, attempts)`, which says whether to try again.
    """

    def __init__(
        self,
        process: Callable[[Tuple], object],
        recover: Callable[[Tuple, Exception, int], bool],
        collector: BoltCollector,
        attention: Attention,
        types: list[type[Tuple]],
        auto_ack: bool,
        staging: bool,
        sampler: Any,
        taken: list[int],
    ) -> None:
        self._process = process
        self._recover = recover
        self._collector = collector
        self._attention = attention
        self._types = types
        self._auto_ack = auto_ack
        self._staging = staging
        self._reader = Reader(b"")
        self._source = 0
        self._run = Run()
        self._anchor = Anchor(b"", 0, 0)  # of the run of tuples being read
        self._input = -1
        self._width = 0
        self._spare: Tuple | None = None
        self.executed = 0
        self.attempts = 0
        self._state: dict[Any, Any] = {}
        self._keys = 0
        self._sampler = sampler
        self.until_sample = 1
        self._taken = taken  # by input
        self._counted = 0
        self._passes_partitions = False
        self._key_checks: list[KeyCheck | None] = [None] * len(types)
        self._key_check: KeyCheck | None = None
        self._block_handlers: list[BlockHandler | None] | None = None
        self._block: OpenBlock | None = None

    def watch(self, state: dict[Any, Any], on_growth: Callable[[Tuple, int, int], None]) -> None:
        """Reports each call that adds keys to `state`, with its input and how many it added."""
        self._state = state
        self._on_growth = on_growth

    def pass_partitions(self) -> None:
        """Has each emit carry the partition of the tuple that it was made for."""
        self._passes_partitions = True

    def check_keys(self, checks: list[KeyCheck | None]) -> None:
        """Fails the call for a tuple whose key its input's check refuses."""
        self._key_checks = checks

    def open_blocks(self, handlers: list[BlockHandler | None]) -> None:
        """Gives each block to its input's handler, or its rows to `process` if there is none."""
        self._block_handlers = handlers

    def load(self, payload: bytes, parts: list[Any] | None, source: int) -> None:
        self._reader = Reader(payload, parts)
        self._reader.copies = self._staging  # a call that fails may have changed an array in place
        self._source, self._block = source, None  # after a rescale, its rows are queued anew
        self._before, self._unpacked = self.executed, 0
        self._extra_before = self._collector.extra_rows

    def in_batch(self) -> int:
        """How many tuples the loaded batch had, once it is done. A block counts as one."""
        return self.executed - self._before - self._unpacked

    def rows_done(self) -> int:
        """How many rows of the loaded batch have been processed, those in blocks included."""
        return self.executed - self._before + self._collector.extra_rows - self._extra_before

    def run(self) -> bool:
        """Processes tuples until attention is asked. Returns whether the batch is done."""
        reader, collector = self._reader, self._collector
        collector.staging = self._staging
        # A call that swaps one key of the state for another leaves its size the same. That is
        # too dear to check for every call, so it is checked for the first.
        self._keys, self._keys_at_first = -1, len(self._state)
        self._newest = next(reversed(self._state), None)
        while reader.at < reader.end or self._block is not None:
            if self._block is not None:
                self._go_on_in(self._block)
            elif raw.get_u8(reader.data, reader.at) >= FIRST_VALUE_TAG:
                self._dispatch(reader, collector)
            else:
                if self._run.read(reader):
                    self._end_run()
                    self._begin_run()
                continue
            if self._attention.asked:
                break
        collector.leave()
        collector.staging = False
        collector.partition = collector.input_partition = 0
        self._count()
        if reader.at < reader.end or self._block is not None:
            return False
        self._end_run()
        self._reader, self._spare = Reader(b""), None  # free them, since they may be large
        return True

    def _begin_run(self) -> None:
        run, anchor = self._run, self._anchor
        anchor.roots, anchor.xor = run.roots, run.edge
        # Untracked tuples share one serial, so that what they emit can share a run.
        anchor.serial = self._collector.new_serial() if run.roots else 0
        if run.input != self._input:
            self._count()
            self._input, self._spare = run.input, None
            self._key_check = self._key_checks[run.input]
            self._width = len(self._types[run.input]._fields)

    def _end_run(self) -> None:
        self._collector.acker.send(ACK, self._anchor)
        self._anchor.roots = b""

    def _dispatch(self, reader: Reader, collector: BoltCollector) -> None:
        start, first_part = reader.at, reader.part_at
        collector.current = None
        tup = self._spare
        # Reuse the last tuple unless the bolt kept it, as zip() does.
        if tup is None or raw.has_other_owners(tup, 2):
            tup = self._spare = self._types[self._input]()
        hold = None if self._auto_ack else self._new_hold()
        self._fill(tup, reader, hold)
        if self._block_handlers is not None and type(raw.get_slot(tup, 0)) is Cargo:
            self._open_block(raw.get_slot(tup, 0), self._block_handlers[self._input])
        else:
            self._call(tup, collector, start, first_part, hold)

    def _call(
        self, tup: Tuple, collector: BoltCollector, start: int, first_part: int, hold: Hold | None
    ) -> None:
        collector.current = tup
        collector.anchor = self._anchor if hold is None else hold
        collector.micros = self._run.micros
        collector.input_late = self._run.late
        collector.input_partition = self._run.partition
        if self._passes_partitions:
            collector.partition = self._run.partition
        self.until_sample -= 1
        error = self._attempt(tup) if self.until_sample else self._sample(tup)
        if error is not None:
            self._retry(error, start, first_part, hold)
        if collector.has_staged:
            collector.send_staged()
        if len(self._state) != self._keys:
            self._resized(tup)
        self.executed += 1

    def _open_block(self, block: Cargo, handler: BlockHandler | None) -> None:
        self._block = OpenBlock(block, handler, self._run)
        self._unpacked += len(block) - 1

    def _go_on_in(self, block: OpenBlock) -> None:
        if block.handler is None:
            self._dispatch(self._reader, self._collector)
            block.at += 1
        else:
            self._hand_over(block, block.handler)
        if block.at == block.size:
            block.close()
            self._block = None

    def _hand_over(self, block: OpenBlock, handler: BlockHandler) -> None:
        collector, first = self._collector, self._types[self._input]()
        self._fill(first, self._reader, None)
        collector.leave()
        collector.micros, collector.input_late = self._run.micros, self._run.late
        self.attempts += 1
        self._sampler.before(first, self._input)
        collector.staging = False
        stop = handler(block.block, block.at)
        collector.staging = self._staging
        if type(stop) is not int or not block.at <= stop <= block.size:
            raise TypeError(f"a block's handler must return the index of a row, not {stop!r}.")
        count, block.at = stop - block.at, stop
        if count:
            self.executed += count
            self.until_sample = self._sampler.after(self.executed, count)
        else:
            block.handler = None

    def _sample(self, tup: Tuple) -> Exception | None:
        self._sampler.before(tup, self._input)
        error = self._attempt(tup)
        self.until_sample = self._sampler.after(self.executed + 1)
        return error

    def _count(self) -> None:
        rows = self.executed + self._collector.extra_rows
        if rows != self._counted:
            self._taken[self._input] += rows - self._counted
            self._counted = rows

    def _resized(self, tup: Tuple) -> None:
        first = self._keys < 0
        added = len(self._state) - (self._keys_at_first if first else self._keys)
        self._keys = len(self._state)
        if first and added == 0 and next(reversed(self._state), None) is not self._newest:
            added = 1
        if added > 0:
            self._on_growth(tup, self._input, added)

    def _attempt(self, tup: Tuple) -> Exception | None:
        self.attempts += 1
        try:
            if self._key_check is not None:
                self._key_check.check(tup)
            returned = self._process(tup)
        except RECORD_ERRORS as error:
            return as_exception(error)
        if returned is not None:
            self._collector.note_return("process", returned)
        return None

    def _retry(self, error: Exception | None, start: int, part: int, hold: Hold | None) -> None:
        failures = 0
        while error is not None:
            failures += 1
            self._collector.discard()
            # Decode the tuple again, since the failed call may have changed the values.
            self._reader.at, self._reader.part_at = start, part
            tup = self._types[self._input]()
            self._fill(tup, self._reader, hold)
            self._collector.current = tup
            if self._recover(tup, error, failures):
                error = self._attempt(tup)
            else:
                error = None
                self._collector.release(tup)

    def _fill(self, tup: Tuple, reader: Reader, hold: Hold | None) -> None:
        if self._block is not None:
            self._block.fill(tup)
        else:
            for index in range(self._width):
                raw.set_slot(tup, index, codec.read_value(reader))
        tup._task = self._source
        tup._micros = self._run.micros
        tup._lateness, tup._deleted = self._run.late, self._run.deleted
        tup._hold = hold

    def _new_hold(self) -> Hold:
        """Splits an edge off the run's, so that one tuple can be acked apart from the rest."""
        collector, anchor = self._collector, self._anchor
        hold = Hold(anchor.roots, collector.new_edge(), collector.new_serial())
        if anchor.roots or collector.keeps_holds:
            anchor.xor ^= hold.xor
            hold.micros = self._run.micros + self._run.late  # its watermark, if it is late
            collector.acker.keep(hold)
        return hold
