"""The life of a task, from binding its port to closing its component."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any, Generic, TypeVar

from rainband.topology.core import shipping
from rainband.topology.core.collector import Task
from rainband.topology.core.components import Component, attach
from rainband.topology.core.errors import TopologyFailed

from ..wire.context import Clock, Context
from ..wire.frames import Kind
from ..wire.links import Link
from . import failures
from .protocol import (
    Call,
    Closed,
    Command,
    Ended,
    Failed,
    MayEnd,
    Notice,
    Refresh,
    Report,
    TaskSpec,
)
from .worker import Unwind, Worker

C = TypeVar("C", bound=Component)


@dataclass(frozen=True)
class Shell:
    """What surrounds a task: Ray and ZeroMQ, or the simulator."""

    context: Context
    clock: Clock
    tell: Callable[[Notice], None]
    on_open: Callable[[], None] = lambda: None
    component: Component | None = None  # of a step that runs in the driver
    own_exceptions: tuple[type[BaseException], ...] = ()  # the shell's, not failures of the task


class Executor(ABC, Generic[C]):
    """`run` is the task's thread. Other threads call only `worker.command` and `report`."""

    component: C
    collector: Any = None

    def __init__(self, spec: TaskSpec, shell: Shell) -> None:
        self.spec = spec
        self.clock = shell.clock
        self.tell = shell.tell
        self.worker = Worker(spec, shell.context, shell.clock, shell.tell, self)
        self.may_end: MayEnd | None = None
        self._shell = shell
        self._callback: str | None = None
        self._callbacks = 0
        self._watched = (-1, 0.0)  # which call `report` last saw, and when it first did

    def run(self) -> None:
        join = self.clock.spawn(lambda: self._guard(self.worker.transfer.run), "transfer")
        if self._guard(self._open):
            self._guard(self._work)
            self.collector.allow_emits(False)
            self._guard(lambda: self.call(self.component.close))
        self.worker.transfer.stop()
        join()
        self._shell.context.term()
        self.tell(Closed())

    def call(self, callback: Callable[..., Any], *args: Any, name: str = "") -> Any:
        """Runs the user's code, where `report` can see it."""
        self._callbacks += 1
        self._callback = name or getattr(callback, "__name__", "a callback")
        try:
            return callback(*args)
        finally:
            self._callback = None

    def end(self) -> None:
        """Tells the next steps that nothing more will come."""
        self.worker.broadcast(Kind.END)
        self.tell(Ended())

    def report(self, frame: FrameType | None) -> Report:
        """`frame` is where the task's thread is now."""
        report = Report() if self.collector is None else self._report()
        counts = replace(report.counts, dropped_frames=self.worker.links.dropped)
        silent = self.worker.silent_links()
        return replace(report, counts=counts, call=self._current_call(frame), silent=silent)

    def on_command(self, command: Command) -> None:
        if isinstance(command, MayEnd):
            self.may_end = command
        elif isinstance(command, Refresh):
            for output in self.collector.outputs.values():
                for route in output.routes:
                    route.refresh(command.assignment, self.spec.task)

    @abstractmethod
    def on_frame(self, link: Link, kind: Kind, payload: bytes) -> None: ...

    @abstractmethod
    def _new_collector(self) -> Any: ...

    @abstractmethod
    def _prepare(self) -> None:
        """Runs after `open`, before the task confirms its first assignment."""

    @abstractmethod
    def _turn(self) -> None:
        """Does a little work, or waits for some."""

    @abstractmethod
    def _report(self) -> Report: ...

    def _calls(self) -> int:
        return self._callbacks

    def _record_in_hand(self) -> Mapping[str, Any] | None:
        return None

    def _open(self) -> None:
        spec, step = self.spec, self.spec.step
        self.worker.bind()
        self.component = shipping.loads(spec.code[0]) if spec.code else self._shell.component  # type: ignore[assignment]
        self.collector = self._new_collector()
        tasks = {name: other.tasks for name, other in spec.graph.steps.items()}
        task = Task(spec.task, step.tasks.index(spec.task), len(step.tasks), step.name, tasks)
        attach(self.component, task, self.collector)
        self.call(self.component.open)

    def _work(self) -> None:
        self._prepare()
        self._shell.on_open()
        while self.worker.assignment is None:
            self.worker.wait_for_news()
        self.collector.allow_emits(True)
        while True:
            self._turn()

    def _guard(self, function: Callable[[], object]) -> bool:
        """Returns whether `function` ended well. If it raised, the coordinator is told."""
        try:
            function()
        except Unwind:
            pass
        except failures.Fatal as fatal:
            self._fail(fatal.reason, fatal.record, None)
        except self._shell.own_exceptions:
            raise
        except BaseException as error:
            reason = f"{type(error).__name__}: {failures.message(error)}"
            self._fail(reason, self._record_in_hand(), failures.user_traceback(error))
        else:
            return True
        return False

    def _fail(self, reason: str, record: Mapping[str, Any] | None, traceback: str | None) -> None:
        tup = None if record is None else failures.describe(record)
        self.tell(
            Failed(TopologyFailed(reason, self.spec.step.name, self.spec.task, tup, traceback))
        )

    def _current_call(self, frame: FrameType | None) -> Call | None:
        # Sampled from outside, so that the loop over tuples never has to read the clock.
        name, calls, worked = self._callback, self._calls(), self.worker.worked()
        if name is None or calls != self._watched[0]:
            self._watched = (calls, worked)
            return None
        return Call(name, worked - self._watched[1], failures.locate(frame))
