"""Runs a task: binds its port, then runs one copy of its component after another."""

from collections.abc import Callable
from dataclasses import replace
from types import FrameType
from typing import Any

from rainband.topology.core import keyhash
from rainband.topology.core.errors import TopologyFailed, blamed

from ..protocol.messages import Closed, Closing, Failed, Halted, TaskSpec
from ..protocol.reports import Report
from . import failures
from .bolt.checkpointed import CheckpointedBolt
from .bolt.trees import TreeBolt
from .executor import Executor, TaskServices
from .metrics.stopwatch import Doing
from .spout.checkpointed import CheckpointedSpout
from .spout.trees import TreeSpout
from .worker import Unwind, Worker

# By whether the step is a spout, and whether the topology runs under checkpoints.
_EXECUTORS: dict[tuple[bool, bool], Callable[..., Executor[Any]]] = {
    (True, True): CheckpointedSpout,
    (True, False): TreeSpout,
    (False, True): CheckpointedBolt,
    (False, False): TreeBolt,
}


class Runner:
    """`run` is the task's thread. Others call `worker.command`, `check_progress` and `report`."""

    def __init__(self, spec: TaskSpec, services: TaskServices) -> None:
        self.spec = spec
        self.worker = Worker(spec, services.context, services.clock, services.tell, services.usage)
        self._services = services
        # The counts of earlier copies, and the one in use. Swapped together, for `report`.
        self._state: tuple[Report, Executor[Any] | None] = (Report(), None)
        self._failed = False

    @property
    def executor(self) -> Executor[Any] | None:
        return self._state[1]

    def run(self) -> None:
        join = self._services.clock.spawn(lambda: self._guard(self.worker.transfer.run), "transfer")
        self._guard(self.worker.bind)
        while not self._failed and not self.worker.stopped:
            self._guard(self._run_a_copy)
            if self.executor:
                self.executor.courier.close()
            if not self._failed and not self.worker.stopped:
                self._state = (replace(self._report(None), problem=None), None)
                self.worker.forget_component()
                self._services.tell(Halted())
                self._services.on_halt()
        self.worker.transfer.stop()
        join()
        self._services.context.term()
        self._services.local.delete()
        self._services.tell(Closed())

    def check_progress(self) -> None:
        """Fails a snapshot that the store has blocked. Call it before each report."""
        if executor := self.executor:
            executor.snapshots.check_progress()

    def report(self, frame: FrameType | None) -> Report:
        """Builds the task's report. `frame` is where the task's thread is now."""
        report = self._report(frame)
        counts = replace(report.counts, dropped_frames=self.worker.links.dropped)
        executor, measures = self.executor, self.worker.meter.read()
        measures = executor.gauge(measures) if executor else measures
        if self._services.local.exists:
            measures = replace(measures, has_files=True)
        return replace(report, counts=counts, silent=self.worker.silent_links(), measures=measures)

    def _report(self, frame: FrameType | None) -> Report:
        earlier, executor = self._state
        report = executor.report(frame) if executor else Report()
        return report.after(earlier)

    def _run_a_copy(self) -> None:
        refresh = self.worker.await_opening()
        assignment, opening = refresh.assignment, refresh.opening
        assert opening
        self.worker.rewire(opening)
        self.spec = replace(self.spec, graph=self.worker.graph, seed=keyhash.mix(self.spec.seed))
        kind = _EXECUTORS[self.spec.step.is_spout, self.spec.graph.checkpointed]
        executor: Executor[Any] = kind(self.spec, self._services, self.worker, opening)
        del refresh, opening  # the saved state that they carry may be large
        self._state = (self._state[0], executor)
        executor.open()
        self._guard(lambda: executor.work(assignment))
        self.worker.meter.stopwatch.switch(Doing.IDLE, self._services.clock.now())
        if not self._failed:
            self._guard(executor.apply_commit)
        if self.spec.step.closes and not self.worker.stopped:
            self._services.tell(Closing())
        executor.close()

    def _guard(self, function: Callable[[], object]) -> None:
        """Calls `function`, and tells the coordinator if it raises."""
        try:
            function()
        except Unwind:
            pass
        except failures.Fatal as fatal:
            self._fail(self.spec.step.name, fatal.reason, fatal.record, None, fatal.of_store)
        except self._services.own_exceptions:
            raise
        except BaseException as raised:
            error = raised.error if isinstance(raised, failures.Escaped) else raised
            reason = f"{type(error).__name__}: {failures.message(error)}"
            record = self.executor.record_in_hand() if self.executor else None
            step, record = blamed(error) or (self.spec.step.name, record)
            if failures.is_refusal(error):
                self._fail(step, str(error), record, None)
            else:
                self._fail(step, reason, record, failures.user_traceback(error))

    def _fail(
        self, step: str, reason: str, record: Any, traceback: str | None, of_store: bool = False
    ) -> None:
        self._failed = True
        tup = None if record is None else failures.describe(record)
        failure = TopologyFailed(reason, step, self.spec.task, tup, traceback)
        self._services.tell(Failed(failure, of_store))
