"""Runs a bolt in a child process.

The task sends tuples without waiting for the child's answers, which may come in any order.
"""

import math
import time
from collections import OrderedDict, deque
from typing import Any

from rainband.topology.components.piped import PipedBolt
from rainband.topology.core.errors import EmitError
from rainband.topology.core.tuples import Tuple, values_of

from ..config import TICK_KEY
from .messages import Fault, Message, encode, encode_strictly, plain
from .shell import ShellComponent, ShellError
from .window import SendWindow

HEARTBEAT = 1.0
MAX_HELD = 100_000
MAX_UNWRITTEN = 1 << 20
MAX_UNREAD_TICKS = 8

_TUPLE = b'{"id":"%d",%b,"task":%d,"tuple":%b}'
_SYSTEM = b'{"id":"-%d","comp":"__system","stream":"%b","task":-1,"tuple":%b}'


class ShellBolt(ShellComponent, PipedBolt):
    """A bolt whose every task runs `command`, and speaks Storm's multilang protocol with it.

    Args:
        command: the program and its arguments, as a list. It is not run through a shell.
        outputs: the fields that the child emits, or `{"stream": [fields]}`.
        cwd: the child's working directory.
        config: Storm's settings, which the child receives as `conf` in the handshake.
        env: variables to add to the child's environment.
        timeout: how long the child may be silent while it owes an answer. The default is
            `topology.subprocess.timeout.secs` in `config`, or else 30 seconds.
        max_message: the most bytes in one message, in either direction.
    """

    def open(self) -> None:
        self._sources: dict[type[Tuple], bytes] = {}
        self._sent = 0  # the last tuple's id; ticks and heartbeats have negative ones
        self._signals = 0
        self._idle = 0.0  # a clock for timeouts, which stops while an emit is blocked
        self._left_at = self.now()
        self._of_held: bool | None = None  # in a drain, whether to wait for held tuples too
        period = self._graph.steps[self.task.component].tick or 0
        self._period = period if period % 1 else int(period)  # Storm's periods are integers
        self._start(again=self.task.reopened)

    def process(self, tup: Tuple) -> None:
        if (source := self._sources.get(type(tup))) is None:
            source = encode({"comp": tup._component, "stream": tup._stream})[1:-1]
            self._sources[type(tup)] = source
        try:
            values = encode_strictly(plain(values_of(tup)))
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"the tuple cannot go to the child: {error}. Convert it in an earlier step."
            ) from None
        if len(values) > self._max_message:
            raise ValueError(f"the tuple is {len(values):,} bytes of JSON; raise max_message.")
        self._sent += 1
        self._held[str(self._sent)] = tup
        self._channel.send(_TUPLE % (self._sent, source, tup._task, values))

    def on_tick(self) -> None:
        if len(self._beats) < MAX_UNREAD_TICKS:
            self._signal(b"__tick", [self._period])
            self._beat()  # the answer to this shows that the child has read the tick

    def _start(self, *, again: bool) -> None:
        self._held: OrderedDict[str, Tuple] = OrderedDict()
        # The id of the last tuple that the child has read, and of the last that timed out.
        self._read = self._expired = self._sent
        # For each unanswered heartbeat, the last id sent before it.
        self._beats: deque[int] = deque()
        self._beats_to_drain = 0
        self._reads: deque[tuple[float, int]] = deque()  # (a time, the last id read by then)
        self._window = SendWindow()
        self._next_beat = time.monotonic() + HEARTBEAT
        super()._start(again=again)

    def _given_config(self) -> dict[str, Any]:
        return super()._given_config() | ({TICK_KEY: self._period} if self._period else {})

    def _descriptor(self) -> int:
        return self._channel.descriptor

    def _until_due(self) -> float:
        if self._channel.inbox:
            return 0
        return min(HEARTBEAT, self._silence_limit) / 4 if self._beats else HEARTBEAT / 2

    def _is_behind(self) -> bool:
        return self._read < self._sent or bool(self._beats)

    def _begin_drain(self, *, of_held: bool) -> None:
        self._of_held = of_held
        self._beat()
        self._beats_to_drain = len(self._beats)

    def _must_wait(self) -> bool:
        if self._of_held is not None:
            if self._beats_to_drain or (self._of_held and self._held):
                return True
            self._of_held = None
        full = self._window.is_full(self._sent - self._read)
        return full or len(self._channel.unwritten) > MAX_UNWRITTEN or len(self._held) > MAX_HELD

    def _attend(self) -> None:
        self._idle += self.now() - self._left_at
        try:
            self._exchange()
            self._expire()
        except Fault as fault:
            self._replace(fault)
        self._left_at = self.now()

    def _exchange(self) -> None:
        channel = self._channel
        # If the child holds its tuples, only an answered heartbeat shows how far it has read.
        wanted = self._window.is_full(self._sent - self._read)
        if not self._beats and (wanted or time.monotonic() >= self._next_beat):
            self._beat()
        channel.exchange()
        if channel.inbox:
            while channel.inbox:
                self._take(channel.inbox.popleft())
            channel.write()
            self._heard = time.monotonic()
        elif self._beats:
            self._check_silence("a heartbeat")

    def _beat(self) -> None:
        now = time.monotonic()
        if not self._beats:
            self._heard = now
        self._next_beat = now + HEARTBEAT
        self._beats.append(self._sent)
        self._signal(b"__heartbeat", [])

    def _signal(self, stream: bytes, values: list[float]) -> None:
        self._signals += 1
        self._channel.send(_SYSTEM % (self._signals, stream, encode(values)))

    def _take(self, message: Message) -> None:
        command = message.command
        if command == "emit":
            values, anchors = self._values(message), self._anchors(message.anchors)
            if message.task:  # Storm takes 0 to mean no task; here it is a spout's id
                self.emit_direct(
                    message.task, values, stream=message.stream or None, anchors=anchors
                )
            else:
                self.emit(values, stream=message.stream or None, anchors=anchors)
                self._send_task_ids(message)
        elif command == "ack" or command == "fail":
            # An unknown id belongs to a tick, or to a tuple that timed out or was already acked or
            # failed.
            if (tup := self._held.pop(str(message.id), None)) is not None:
                self._read = max(self._read, int(message.id))
                self.ack(tup) if command == "ack" else self._fail(tup)
        elif command == "sync":
            if self._beats:  # pystorm also sends a sync after an error
                self._read = max(self._read, self._beats.popleft())
                self._beats_to_drain = max(self._beats_to_drain - 1, 0)
        elif not self._handle_report(message):
            raise Fault(f"sent the command {command!r}, which a bolt does not have")

    def _anchors(self, ids: list[str | int] | str | int | None) -> list[Tuple]:
        found = []
        for id in ids if isinstance(ids, list) else () if ids is None else [ids]:
            if (tup := self._held.get(str(id))) is not None:
                found.append(tup)
            elif not str(id).removeprefix("-").isdecimal() or int(id) > self._expired:
                raise EmitError(
                    f"the child anchored a tuple to {id!r}, which it does not hold. It must emit "
                    "first, and then ack or fail."
                )
        return found

    def _fail(self, tup: Tuple) -> None:
        if self._graph.checkpointed and not self._output_collector.has_error_subscriber():
            raise Fault(f"failed {tup!r}, which under checkpoints takes a rollback")
        self.fail(tup)

    def _expire(self) -> None:
        """Fails overdue tuples. A tuple's `message_timeout` starts once the child has read it."""
        limit, reads = self._graph.settings.message_timeout, self._reads
        if not self._held:
            return reads.clear()
        since, read = reads[-1] if reads else (-math.inf, 0)
        if read < self._read and self._idle - since > limit / 32:
            reads.append((self._idle, self._read))
        overdue = 0
        while reads and self._idle - reads[0][0] > limit:
            overdue = reads.popleft()[1]
        given_up = 0
        while self._held:
            oldest = int(next(iter(self._held)))
            if oldest > overdue and len(self._held) <= MAX_HELD:
                break
            if self._graph.checkpointed:
                raise ShellError(self._why_given_up() + " Have it ack or fail every tuple.")
            self._expired, given_up = oldest, given_up + 1
            self.fail(self._held.popitem(last=False)[1])
        if given_up and overdue and self._graph.trees:
            self.log.warning("%s", self._why_given_up())
        return None

    def _why_given_up(self) -> str:
        if len(self._held) > MAX_HELD:
            return f"the child holds over {MAX_HELD:,} tuples."
        limit = self._graph.settings.message_timeout
        return f"the child held a tuple past message_timeout ({limit:g} s)."
