"""Runs one copy of a component from `open` to `close`. Spouts and bolts share this part."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any, Generic, TypeVar

from rainband.topology.components.base import Component, attach
from rainband.topology.components.columnar import Tail
from rainband.topology.components.context import Task
from rainband.topology.components.pipeline import Pipeline
from rainband.topology.core import pickling
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.times import END_OF_TIME, NO_TIME

from ..protocol.messages import (
    Command,
    CommitApplied,
    Committed,
    MayEnd,
    Notice,
    Opening,
    Overtake,
    Refresh,
    Release,
    Rewire,
    SnapshotTaken,
    TaskSpec,
)
from ..protocol.reports import Call, Measures, Report
from ..store.folders import Files
from ..store.manifest import PartKind
from ..store.pickles import Pickles
from ..store.requests import Snapshot
from ..wire.assignment import Assignment
from ..wire.frames import Barrier, Kind
from ..wire.signing import Frame
from ..wire.transport import Clock, Transport
from . import failures
from .emit.tails import Tails
from .metrics.meter import Usage
from .metrics.stopwatch import Doing
from .metrics.taps import Tap
from .parts.courier import Courier
from .parts.files import PartFiles
from .parts.local import LocalFolder
from .parts.snapshots import Snapshots
from .time.announcer import Announcer
from .time.partitions import without_times
from .time.watch import PartitionWatch
from .worker import Worker

C = TypeVar("C", bound=Component)


@dataclass(frozen=True)
class TaskServices:
    """What a task gets from its surroundings: from Ray and ZeroMQ, or from the simulator."""

    context: Transport
    clock: Clock
    tell: Callable[[Notice], None]  # any thread may call it
    store: Callable[[], Files]
    local: LocalFolder
    on_open: Callable[[], None] = lambda: None
    on_halt: Callable[[], None] = lambda: None
    usage: Usage = lambda: (0.0, 0, None)
    components: Mapping[str, Component] = field(default_factory=dict)  # for steps without code
    own_exceptions: tuple[type[BaseException], ...] = ()  # the host's own; no task failures


class Executor(ABC, Generic[C]):
    """Only `report` and `gauge` may be called from another thread than the task's."""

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
        self.pipeline: Pipeline | None = None
        self.tails: Tails | None = None
        component: Any = services.components.get(spec.step.name)
        if spec.code and spec.code.pipeline:
            self.pipeline = pickling.loads(spec.code.pipeline)
        if spec.code and spec.code.component:
            component = pickling.loads(spec.code.component)
        elif self.pipeline and not spec.step.is_spout:
            component = self.pipeline.bolt
        self.component = component
        self.pickles = Pickles(spec.classes, type(self.component).__module__)
        self.courier = Courier(services.store, self.clock, worker.sleep)
        files = PartFiles(spec.task, opening, services.local, self.courier)
        self.snapshots = Snapshots(self.pickles, files, spec.step.tasks.index(spec.task))
        self.hurry: Overtake | None = None
        self.is_frozen = False  # it must stay as its last snapshot has it, for a rescale
        self._rewiring: Rewire | None = None
        self._task_view: Task | None = None
        self._passed = 0  # the last checkpoint whose barrier it has sent
        self.announcer = Announcer(spec, worker)
        self._services = services
        self._watch: PartitionWatch | None = None
        self._committed: Committed | None = None
        self._callback: str | None = None
        self._callbacks = 0
        self._watched = (-1, 0.0)  # which call `report` last saw, and when it first did

    def open(self) -> None:
        self._attach(self.opening)
        self._call_to_the_end(self.component.open)

    def work(self, assignment: Assignment) -> None:
        """Runs the task's loop, which ends only by `Unwind` or an error."""
        if self.spec.code and self.spec.code.tails:
            self._open_tails(pickling.loads(self.spec.code.tails))
        self._prepare()
        self.opening = replace(self.opening, saved=())  # the saved state may be large
        self._services.on_open()
        self.worker.refresh(Refresh(assignment), self)
        self.collector.allow_emits(True)
        self.worker.meter.stopwatch.switch(Doing.BUSY, self.clock.now())
        self.is_frozen = not assignment.slots
        while True:
            if self.is_frozen:
                self._wait_frozen()
            else:
                self.apply_commit()
                self._turn()

    def _open_tails(self, tails: Sequence[Tail]) -> None:
        around = self.spec, self.collector, self.clock, lambda: self.announcer.watermark.micros
        self.tails = Tails(tails, *around)
        self.tails.open(self.component.task, self.worker.meter.metrics)

    def _wait_frozen(self) -> None:
        """Runs no callback that could emit, since the links are about to be renewed."""
        if not self.spec.graph.subscribers(self.spec.step.name):
            self.apply_commit()
        rewiring, self._rewiring = self._rewiring, None
        if rewiring:
            self.worker.forget_component()
            self.worker.rewire(rewiring.opening)
            self._stay_open(replace(rewiring.opening, incarnation=self.opening.incarnation))
            self.worker.refresh(Refresh(rewiring.assignment), self)
        elif self.is_frozen:
            self.worker.wait_for_news()

    def apply_commit(self) -> None:
        """Has the sink commit, or the spout hear its acks, if a checkpoint has committed."""
        committed, self._committed = self._committed, None
        if committed:
            self._commit(committed)
            if committed.last:
                self.tell(CommitApplied())

    def close(self) -> None:
        self.collector.allow_emits(False)
        self._call_to_the_end(self.component.close)

    def call(self, callback: Callable[..., Any], *args: Any, name: str = "") -> Any:
        """Runs the user's code, and notes its name so that `report` can show a long call."""
        self._callbacks += 1
        self._callback = name or getattr(callback, "__name__", "a callback")
        try:
            return callback(*args)
        finally:
            self._callback = None

    def pass_barrier(
        self, barrier: Barrier, snapshot: Callable[[], Snapshot], made_progress: bool
    ) -> None:
        """Sends a barrier on, then takes the snapshot, so the next steps need not wait for that."""
        self.worker.broadcast(Kind.BARRIER, barrier.pack())
        self._passed, began = barrier.checkpoint, self.clock.now()
        if self.hurry and self.hurry.checkpoint:
            self._set_hurry(None)
        self.snapshots.begin(barrier)
        # A spout that cannot rewind may be inside a call. It stays open by its log instead.
        self.is_frozen = barrier.freezes and (self.spec.step.rewinds or not self.spec.step.is_spout)
        taken, pause = snapshot(), self.clock.now() - began
        facts = pause, made_progress, frozenset(self._consulted())
        self.snapshots.finish(
            taken, lambda sent: self.tell(SnapshotTaken(barrier.checkpoint, sent, *facts))
        )

    def _consulted(self) -> set[str]:
        return self._task_view._consulted if self._task_view else set()

    def _set_hurry(self, hurry: Overtake | None) -> None:
        self.hurry, self.collector.may_overdraw = hurry, hurry is not None

    def report(self, frame: FrameType | None) -> Report:
        """Builds the report. `frame` is where the task's thread is now."""
        call = self._current_call(frame)
        report = self._report()
        fused = {**report.fused, **self.tails.counts()} if self.tails else report.fused
        return replace(report, fused=fused, call=call, problem=self.collector.problem)

    def gauge(self, measures: Measures) -> Measures:
        """Adds the task's current values, such as its watermark, to `measures`."""
        if self._watch:
            measures = self._watch.gauge(measures, self.clock.now(), self.clock.wall())
        micros = self._watermark()
        return replace(measures, watermark=micros / 1e6 if NO_TIME < micros < END_OF_TIME else None)

    def on_command(self, command: Command) -> None:
        if isinstance(command, MayEnd):
            self.may_end = command
        elif isinstance(command, Committed):
            self._committed = command
        elif isinstance(command, Overtake):
            is_due = command.checkpoint is None or command.checkpoint > self._passed
            if is_due and (self.hurry is None or self.hurry.checkpoint):
                self._set_hurry(command)
        elif isinstance(command, Release):
            self.is_frozen &= command.checkpoint != self._passed
        elif isinstance(command, Rewire):
            self._rewiring = command
        elif isinstance(command, Refresh):
            self.is_frozen = False
            self._set_hurry(None)
            self.collector.overdrawn = []
            self.announcer.forget_rest()
            if command.opening:  # the component has stayed open
                self._stay_open(command.opening)
            for output in self.collector.outputs.values() if command.assignment.slots else ():
                for route in output.routes:
                    route.refresh(command.assignment, self.spec.task)
            self.place_taps()

    def is_calling(self) -> bool:
        return self._current_callback() is not None

    def record_in_hand(self) -> Mapping[str, Any] | None:
        return None

    @abstractmethod
    def until_due(self) -> float:
        """Seconds until the task has something to do, even if no tuple turns up."""

    @abstractmethod
    def on_frame(self, frame: Frame) -> None: ...

    @abstractmethod
    def _prepare(self) -> None:
        """Runs after `open`, before the task confirms its assignment."""

    @abstractmethod
    def _turn(self) -> None:
        """Does a little work, or waits for some."""

    @abstractmethod
    def _commit(self, committed: Committed) -> None: ...

    @abstractmethod
    def _report(self) -> Report: ...

    def _call_to_the_end(self, callback: Callable[[], Any]) -> None:
        self.call(callback)

    def times_part(self, finished: bool) -> dict[PartKind, bytes | None]:
        """Returns the snapshot of the partitions' times, if event time begins in this step."""
        if self.collector.times is None:
            return {}
        data = self.snapshots.dumps({"A partition": self.collector.times.save(finished)})
        return {"times": self.snapshots.small_part("times", data)}

    def restore_times(
        self, opening: Opening, owned: Iterable[Any], describe: Callable[[Any], str]
    ) -> None:
        """Restores the partitions' times. `describe` names a partition for the status."""
        step, times = self.spec.step, self.collector.times
        saved = [
            (
                part.index,
                part.tasks,
                without_times(one) if part.forget_watermark or not step.timing else one,
            )
            for part, (one,) in self.snapshots.load(opening.parts("times"))
        ]
        times.restore(saved, self.component.task, owned, expects=step.is_spout)
        self._watch = PartitionWatch(times, describe) if step.timing else None

    def _watermark(self) -> int:
        return self.announcer.watermark.micros

    def place_taps(self) -> None:
        """Connects the watchers' taps to the task's streams, and to its fused steps."""

        def of(step: str, stream: str) -> list[Tap]:
            return [tap for *place, tap in self.worker.taps.taps if place == [step, stream]]

        step = self.spec.step
        for name, output in self.collector.outputs.items():
            output.tap(of(step.name, name))
        if self.pipeline:
            self.pipeline.tap({name: of(name, DEFAULT) for name in step.fused})
        if self.tails:
            self.tails.tap(of)

    def _current_callback(self) -> str | None:
        return self._callback

    def _calls(self) -> int:
        return self._callbacks

    def _attach(self, opening: Opening) -> None:
        spec, step = self.spec, self.spec.step
        index, count = step.tasks.index(spec.task), len(step.tasks)
        run = opening.incarnation, spec.graph.name, opening.reopened, opening.resumed
        task = Task(spec.task, index, count, step.name, *run, spec.graph)
        task._consulted.update(self._consulted())
        self._task_view = task
        attach(self.component, task, self.collector, self.worker.meter.metrics)

    def _stay_open(self, opening: Opening) -> None:
        self.spec = replace(self.spec, graph=self.worker.graph)
        self.announcer = Announcer(self.spec, self.worker)
        self.may_end = None
        for output in self.collector.outputs.values():
            output.wire(self.spec.graph, self.spec.task, self.worker.batches)
        self._attach(opening)

    def _current_call(self, frame: FrameType | None) -> Call | None:
        # The reporting thread times the call, so the loop over tuples never reads the clock.
        name, calls, worked = self._current_callback(), self._calls(), self.worker.worked()
        if name is None or calls != self._watched[0]:
            self._watched = (calls, worked)
            return None
        return Call(name, worked - self._watched[1], failures.locate(frame))
