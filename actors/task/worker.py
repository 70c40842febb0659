"""A task's connection to the rest of the run: its port, its links and its transfer thread."""

import contextlib
import queue
import select
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from ..protocol.messages import (
    Bound,
    Command,
    Confirmed,
    Gap,
    Halt,
    Notice,
    Opening,
    Refresh,
    Stop,
    TaskSpec,
    heartbeat_interval,
)
from ..wire.assignment import Assignment
from ..wire.credit import apply_grant
from ..wire.frames import Kind
from ..wire.links import Link, Links
from ..wire.payload import OpenBatch
from ..wire.signing import Frame, Signer
from ..wire.transfer import Transfer
from ..wire.transport import Clock, Transport
from .attention import Attention
from .metrics.meter import Meter, Usage
from .metrics.stopwatch import Activity, Doing
from .metrics.taps import SetTaps

FOREVER = 60.0
UNOPENED_NAP = 0.05
OUTSIDE_NAP = 0.005
MAX_READS = 256  # per poll, so that a flood of stray frames cannot starve the task
SLEPT = 0.00005  # seconds; after a longer wait, the message that ended it is taken to be alone

_CREDIT, _ACKS, _BUSY = Kind.CREDIT, Kind.ACKS, Doing.BUSY


class Unwind(BaseException):
    """Ends the component's work. It passes through the user's code if that waits in `emit`."""


class Listener(Protocol):
    """Gets a task's frames and commands. These may arrive inside `emit`, so it only notes them."""

    def on_frame(self, frame: Frame) -> None: ...

    def on_command(self, command: Command) -> None: ...

    def place_taps(self) -> None: ...


class Worker:
    """Only `command`, `worked` and `silent_links` may be called from other threads."""

    def __init__(
        self,
        spec: TaskSpec,
        context: Transport,
        clock: Clock,
        tell: Callable[[Notice], None],
        usage: Usage,
    ) -> None:
        graph = self.graph = spec.graph
        signer = Signer(spec.key)
        self._task = spec.task
        self._peers: set[int] = set()
        self._link_timeout = graph.settings.link_timeout
        self._context = context
        self._clock, self._now = clock, clock.now
        self.tell = tell
        self._listener: Listener | None = None
        self._on_frame: Any = None
        self._opening: Refresh | None = None
        self._commands: deque[Command | SetTaps] = deque()
        self.obeyed = 0  # how many commands
        self.stopped = False
        self._halted = False
        self._standing: dict[Kind, bytes] = {}  # the markers that a fresh link must hear again
        self._read_until = 0.0  # all that had arrived by then has been read
        self._waited = 0.0  # seconds, before the present wait
        self._waiting_since = -1.0  # unless it is waiting
        self.assignment: Assignment | None = None
        self.attention = Attention()
        sources = [(source.component, source.stream) for source in spec.step.inputs]
        self.meter = Meter(spec.task, sources, clock, usage)
        self._stopwatch = self.meter.stopwatch
        self.taps = SetTaps(())
        self.step_of: dict[int, str] = {}
        self.links = Links(spec.task, 0, signer, self._deliver, self._gap)
        self.transfer = Transfer(
            spec.task, signer, context, clock, heartbeat_interval(graph), self.attention.ask
        )
        self.batches: dict[int, OpenBatch] = {}
        self.ack_batches: dict[int, OpenBatch] = {}

    def bind(self) -> None:
        self._inbox = self._context.bind(self._task)
        self._receive, self._next_part = self._inbox.receive, self._inbox.next_part
        self.tell(Bound(self._inbox.port))

    def capture(self, buffer: memoryview) -> Any:
        return self._context.capture(buffer)

    def forget_component(self) -> None:
        self._listener, self._on_frame, self._halted = None, None, False

    def await_opening(self) -> Refresh:
        """Waits, while no component is open, for the `Refresh` that has an `Opening`."""
        while self._opening is None:
            self.wait_for_news()
        refresh, self._opening = self._opening, None
        return refresh

    def rewire(self, opening: Opening) -> None:
        """Drops unsent tuples and sets up the graph's links. A `refresh` of all must follow."""
        graph = self.graph = self.graph.with_tasks(opening.resized)
        name = graph.tasks[self._task].name
        for batch in (self.batches | self.ack_batches).values():
            batch.reset()
        self._standing.clear()
        self.step_of = {task: graph.tasks[task].name for task in graph.receivers(name)}
        self._peers = graph.peers(name) - {self._task}
        self.links.senders = len(graph.senders(name))
        step = graph.steps[name]
        self.links.is_keyed = len(step.tasks) > 1 and any(source.fields for source in step.inputs)
        batch_to = self.transfer.batch
        self.batches = {task: batch_to(task, Kind.TUPLES) for task in sorted(graph.receivers(name))}
        origins = graph.origins[name] & self._peers if graph.trees else ()
        self.ack_batches = {task: batch_to(task, Kind.ACKS) for task in origins}

    def refresh(self, command: Refresh, listener: Listener) -> None:
        assignment, self._listener = command.assignment, listener
        self._on_frame = listener.on_frame
        changed = self.links.changed(assignment, self._peers if assignment.slots else ())
        batches = self.batches | self.ack_batches
        if assignment.slots:
            stale = [batches[peer] for peer in changed if peer in batches]
            self.transfer.refresh(assignment, changed, stale)
        self.assignment = assignment
        listener.on_command(command)
        self.links.refresh(assignment, changed, self._clock.now())
        for marker, payload in self._standing.items():
            for peer in self.batches.keys() & changed:
                self.transfer.send(peer, marker, payload)
        self.tell(Confirmed(assignment.version))

    def command(self, command: Command | SetTaps) -> None:
        self._commands.append(command)
        self.attention.ask()
        self._context.wake(self._task)

    def poll(self, timeout: float = 0, why: Activity = _BUSY) -> None:
        """Takes in the frames and commands that have come, waiting `timeout` for the first."""
        if self.stopped or self._halted:
            raise Unwind  # again, in case the user's code swallowed it
        self.attention.asked = False
        waited = self._waited
        message = self._wait(timeout, why) if timeout > 0 else self._receive(0)
        now = self._now()
        # Looking for a second message would delay the first. The next poll finds any.
        reads = 1 if self._waited - waited > SLEPT else MAX_READS
        while message is not None:
            if message:
                self.links.receive(message, self._next_part, now)
            reads -= 1
            if not reads:
                break
            message = self._receive(0)
        else:
            self._read_until = now
        while len(self._commands) and self._opening is None:
            self._obey(self._commands.popleft())

    def sleep(self, seconds: float, why: Activity = Doing.BUSY) -> None:
        deadline = self._clock.now() + seconds
        while (left := deadline - self._clock.now()) > 0:
            if self._listener:
                self.poll(left, why)
            else:
                self._sleep_unopened(min(left, UNOPENED_NAP))

    def wait_for_news(self, why: Activity = Doing.IDLE) -> None:
        self.poll(FOREVER, why)

    def broadcast(self, marker: Kind, payload: bytes = b"") -> None:
        """Sends a marker downstream, behind all that was emitted before it."""
        if marker in (Kind.WATERMARK, Kind.END):
            self._standing[marker] = payload
        self.transfer.broadcast(self.batches.values(), marker, payload)

    def watch(self, descriptor: int | None) -> bool:
        """Has a wait also end when a file is readable. Returns whether the transport can."""
        return self._inbox.watch(descriptor)

    def wait_for(self, descriptor: int, seconds: float, why: Activity = Doing.BUSY) -> None:
        """Waits at most that long for a file to be readable. It may return sooner."""
        if self._listener and self.watch(descriptor):
            try:
                return self.poll(seconds, why)
            finally:  # only this caller reads the file, so any other wait would end at once
                self.watch(None)
        # Real time passes first, so that a virtual clock cannot outrun another process.
        nap, poller = min(seconds, OUTSIDE_NAP), select.poll()
        poller.register(descriptor, select.POLLIN)
        ready = poller.poll(nap * 1000)
        return self.poll(0 if ready else nap, why) if self._listener else self._sleep_unopened(0)

    def is_waiting(self) -> bool:
        return self._waiting_since >= 0

    def worked(self) -> float:
        """Reads a clock that stands still while the task waits."""
        since = self._waiting_since
        return (self._now() if since < 0 else since) - self._waited

    def silent_links(self) -> tuple[Gap, ...]:
        # A task in a long call reads nothing, and that is no fault of its links.
        until = self._clock.now() if self.is_waiting() else self._read_until
        silent = self.links.silent_since(until - self._link_timeout)
        return tuple(Gap(link.peer, link.ends) for link in silent)

    def _sleep_unopened(self, seconds: float) -> None:
        """Sleeps in `open`. Only a halt or a stop is obeyed; other messages stay queued."""
        if self.stopped or self._halted:
            raise Unwind
        if ending := next(filter(_unwinds, tuple(self._commands)), None):
            while self._commands.popleft() is not ending:
                pass
            self._obey(ending)
        with contextlib.suppress(queue.Empty):
            self._clock.queue().get(timeout=seconds)

    def _wait(self, timeout: float, why: Activity) -> Any:
        self.transfer.rest()
        began = self._now()
        # What came during a long call is read first, so that its links do not look silent.
        if began - self._read_until > self._link_timeout / 4:
            return self._receive(0)
        self._waiting_since = began
        before = self._stopwatch.switch(why, began)
        try:
            return self._receive(0 if len(self._commands) else min(timeout, FOREVER))
        finally:
            now = self._now()
            self._stopwatch.switch(before, now)
            self._waited += now - began
            self._waiting_since = -1.0

    def _deliver(self, frame: Frame) -> None:
        if frame.kind is _CREDIT:
            acks = apply_grant(self.batches[frame.source], frame.payload)
            if not acks:
                return
            frame.kind, frame.payload = _ACKS, acks
        if self._listener is not None:
            self._on_frame(frame)

    def _gap(self, link: Link) -> None:
        self.tell(Gap(link.peer, link.ends))

    def _obey(self, command: Command | SetTaps) -> None:
        self.obeyed += 1
        if _unwinds(command):
            self.stopped, self._halted = isinstance(command, Stop), isinstance(command, Halt)
            raise Unwind
        if isinstance(command, SetTaps):
            self.taps = command
            if self._listener:
                self._listener.place_taps()
        elif self._listener is None:
            self._opening = command if isinstance(command, Refresh) else None
        elif isinstance(command, Refresh):
            if command.opening:
                self.rewire(command.opening)
            self.refresh(command, self._listener)
        else:
            self._listener.on_command(command)


def _unwinds(command: Command | SetTaps) -> bool:
    return isinstance(command, Stop) or (isinstance(command, Halt) and not command.stay_open)
