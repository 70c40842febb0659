"""One copy of a component, from `open` to `close`: what spouts and bolts have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any, Generic, TypeVar

from rainband.topology.components.base import Component, attach
from rainband.topology.components.context import Task
from rainband.topology.core import pickling
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.times import END_OF_TIME, NO_TIME

from ..protocol.messages import (
    Command,
    CommitApplied,
    Committed,
    Ended,
    MayEnd,
    Notice,
    Opening,
    Refresh,
    SnapshotTaken,
    TaskSpec,
)
from ..protocol.reports import Call, Measures, Report
from ..store.manifest import PartKind
from ..store.pickles import Pickles
from ..store.store import Snapshot
from ..wire import frames
from ..wire.assignment import Assignment
from ..wire.frames import Barrier, Kind, Watermark
from ..wire.links import Link
from ..wire.transport import Clock, Transport
from . import failures
from .metrics.meter import Doing, Usage
from .metrics.taps import Tap
from .state.snapshots import Snapshots
from .time.pacing import Pacer
from .worker import Worker

C = TypeVar("C", bound=Component)


@dataclass(frozen=True)
class TaskServices:
    """What surrounds a task: Ray and ZeroMQ, or the simulator."""

    context: Transport
    clock: Clock
    tell: Callable[[Notice], None]
    on_open: Callable[[], None] = lambda: None
    on_halt: Callable[[], None] = lambda: None
    usage: Usage = lambda: (0.0, 0, None)
    components: Mapping[str, Component] = field(default_factory=dict)  # of steps without code
    own_exceptions: tuple[type[BaseException], ...] = ()  # the services's, not failures of the task


class Executor(ABC, Generic[C]):
    """All but `report` runs on the task's thread."""

    component: C
    collector: Any

    def __init__(
        self, spec: TaskSpec, services: TaskServices, worker: Worker, opening: Opening
    ) -> None:
        self.spec = spec
        self.clock = services.clock
        self.tell = services.tell
        self.worker = worker
        self.opening = opening
        self.may_end: MayEnd | None = None
        given: Any = services.components.get(spec.step.name)
        self.component = pickling.loads(spec.code[0]) if spec.code else given
        self.pickles = Pickles(spec.classes, type(self.component).__module__)
        self.snapshots = Snapshots(self.pickles)
        self.pacer = Pacer(spec, worker)
        self._services = services
        self._committed: Committed | None = None
        self.announced = Watermark(NO_TIME, False)
        self._rested_at = -1  # tuples emitted by then
        self._callback: str | None = None
        self._callbacks = 0
        self._watched = (-1, 0.0)  # which call `report` last saw, and when it first did

    def open(self) -> None:
        self._attach(self.opening)
        self._call_to_the_end(self.component.open)

    def work(self, assignment: Assignment) -> None:
        """Ends only by `Unwind`, or an error."""
        self._prepare()
        self.opening = replace(self.opening, saved=())  # it may be large
        self._services.on_open()
        self.worker.refresh(Refresh(assignment), self)
        self.collector.allow_emits(True)
        self.worker.meter.stopwatch.switch(Doing.BUSY)
        while True:
            self.apply_commit()
            self._turn()

    def apply_commit(self) -> None:
        """Acts on the news that a checkpoint has committed."""
        committed, self._committed = self._committed, None
        if committed:
            self._commit(committed.number)
            if committed.last:
                self.tell(CommitApplied())

    def close(self) -> None:
        self.collector.allow_emits(False)
        self._call_to_the_end(self.component.close)

    def call(self, callback: Callable[..., Any], *args: Any, name: str = "") -> Any:
        """Runs the user's code, where `report` can see it."""
        self._callbacks += 1
        self._callback = name or getattr(callback, "__name__", "a callback")
        try:
            return callback(*args)
        finally:
            self._callback = None

    def pass_barrier(
        self, barrier: Barrier, share: Callable[[], Snapshot], made_progress: bool
    ) -> None:
        """The next steps get the barrier first, so that they need not wait for the pickling."""
        self.worker.broadcast(Kind.BARRIER, barrier.pack())
        began = self.clock.now()
        self.snapshots.begin(barrier)
        self.tell(
            SnapshotTaken(barrier.checkpoint, share(), self.clock.now() - began, made_progress)
        )

    def announce(self, watermark: Watermark) -> None:
        if watermark != self.announced:
            self.announced = watermark
            self.worker.broadcast(Kind.WATERMARK, watermark.pack())
            self.pacer.announce(watermark, self.collector.emitted)

    def rest(self) -> None:
        """Says that the task has caught up, if a later step wants to know."""
        wanted = self.spec.step.name in self.spec.graph.resting
        if wanted and self._rested_at != self.collector.emitted:
            self._rested_at = self.collector.emitted
            self.worker.broadcast(Kind.RESTED)

    def end(self, finished: bool) -> None:
        """Tells the next steps that nothing more will come."""
        self.worker.broadcast(Kind.END, frames.FINISHED if finished else frames.CUT_SHORT)
        self.pacer.announce(Watermark(self.announced.micros, True), self.collector.emitted)
        self.tell(Ended(cut_short=not finished))

    def report(self, frame: FrameType | None) -> Report:
        """`frame` is where the task's thread is now."""
        call = self._current_call(frame)
        return replace(self._report(), call=call, problem=self.collector.problem)

    def gauge(self, measures: Measures) -> Measures:
        """Adds how the task stands now. It runs on the thread of `report`."""
        micros = self._watermark()
        return replace(measures, watermark=micros / 1e6 if NO_TIME < micros < END_OF_TIME else None)

    def on_command(self, command: Command) -> None:
        if isinstance(command, MayEnd):
            self.may_end = command
        elif isinstance(command, Committed):
            self._committed = command
        elif isinstance(command, Refresh):
            self._rested_at = -1
            if command.opening:  # the component has stayed open
                self._stay_open(command.opening)
            for output in self.collector.outputs.values():
                for route in output.routes:
                    route.refresh(command.assignment, self.spec.task)
            self.place_taps()

    def is_calling(self) -> bool:
        return self._callback is not None

    def record_in_hand(self) -> Mapping[str, Any] | None:
        return None

    @abstractmethod
    def until_due(self) -> float:
        """Seconds until the task has something to do, even if no tuple turns up."""

    @abstractmethod
    def on_frame(self, link: Link, kind: Kind, payload: bytes) -> None: ...

    @abstractmethod
    def _prepare(self) -> None:
        """Runs after `open`, before the task confirms its assignment."""

    @abstractmethod
    def _turn(self) -> None:
        """Does a little work, or waits for some."""

    @abstractmethod
    def _commit(self, checkpoint: int) -> None: ...

    @abstractmethod
    def _tap_flows(self, taps: Mapping[int, Sequence[Any]]) -> None:
        """Has fused steps, by their number, show what they pass on."""

    @abstractmethod
    def _report(self) -> Report: ...

    def _call_to_the_end(self, callback: Callable[[], Any]) -> None:
        self.call(callback)

    def times_part(self, finished: bool) -> dict[PartKind, bytes | None]:
        """Of a step where event time begins."""
        if self.collector.times is None:
            return {}
        data = self.snapshots.dumps({"A partition": self.collector.times.save(finished)})
        return {"times": self.snapshots.small_part("times", data)}

    def restore_times(self, owned: Iterable[Any]) -> None:
        parts = self.snapshots.load(self.opening.parts("times"))
        saved = [(part.index, part.tasks, times) for part, (times,) in parts]
        self.collector.times.restore(saved, self.component.task, owned)

    def _watermark(self) -> int:
        return self.announced.micros

    def place_taps(self) -> None:
        def of(step: str, stream: str) -> list[Tap]:
            return [tap for *place, tap in self.worker.taps.taps if place == [step, stream]]

        step = self.spec.step
        for name, output in self.collector.outputs.items():
            output.tap(of(step.name, name))
        if step.fused:
            self._tap_flows({n: of(name, DEFAULT) for n, name in enumerate(step.fused)})

    def _calls(self) -> int:
        return self._callbacks

    def _attach(self, opening: Opening) -> None:
        spec, step = self.spec, self.spec.step
        index, count = step.tasks.index(spec.task), len(step.tasks)
        run = opening.incarnation, spec.graph.name, opening.reopened, opening.resumed
        task = Task(spec.task, index, count, step.name, *run, spec.graph)
        attach(self.component, task, self.collector, self.worker.meter.metrics)

    def _stay_open(self, opening: Opening) -> None:
        self.spec = replace(self.spec, graph=self.worker.graph)
        self.pacer = Pacer(self.spec, self.worker)
        self.may_end = None
        self.announced = Watermark(NO_TIME, False)
        for output in self.collector.outputs.values():
            output.wire(self.spec.graph, self.spec.task, self.worker.batches)
        self._attach(opening)

    def _current_call(self, frame: FrameType | None) -> Call | None:
        # Sampled from outside, so that the loop over tuples never has to read the clock.
        name, calls, worked = self._callback, self._calls(), self.worker.worked()
        if name is None or calls != self._watched[0]:
            self._watched = (calls, worked)
            return None
        return Call(name, worked - self._watched[1], failures.locate(frame))
