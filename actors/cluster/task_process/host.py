"""Runs one task on real threads and ZeroMQ, in an actor or in the driver."""

import functools
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

import psutil

from rainband.actors.control.events import Heard, Launch
from rainband.actors.protocol.messages import Closed, Notice, Stop, report_interval
from rainband.actors.protocol.reports import Counts
from rainband.actors.store.manifest import StoreError
from rainband.actors.task.executor import TaskServices
from rainband.actors.task.parts.local import LocalFolder
from rainband.actors.task.runner import Runner
from rainband.actors.wire.zeromq import ZeroMqTransport
from rainband.topology.components.base import Component

from ..base.clock import SystemClock
from ..base.mail import CoordinatorGone, RemoteCoordinator
from ..base.printing import PrintBuffer
from .tap_sender import Senders, Watch

PRINT_DELAY = 0.05  # seconds to wait, so that a burst of prints goes in one report


def _usage(process: psutil.Process) -> tuple[float, int, int | None]:
    return time.process_time(), process.memory_info().rss, process.pid


def _no_store() -> NoReturn:
    raise StoreError("The task was given no way to reach the checkpoints.")


class TaskHost:
    """Connects a task to its coordinator.

    The task runs on the thread that calls `run`. A second thread sends its reports to the
    coordinator, and a third fetches the coordinator's commands.
    """

    def __init__(
        self,
        launch: Launch,
        coordinator: RemoteCoordinator,
        *,
        on_open: Callable[[], None] = lambda: None,
        on_halt: Callable[[], None] = lambda: None,
        on_lost: Callable[[], None] | None = None,
        component: Component | None = None,
    ) -> None:
        spec = launch.spec
        self._life = launch.life
        self._coordinator = coordinator
        self._on_lost = on_lost or self.stop
        self._news = threading.Condition()
        self._notices: list[Notice] = []
        self._clock = SystemClock()
        self.output = PrintBuffer(self._news)
        context = ZeroMqTransport(
            spec.key, launch.slot.host, spec.ports, encrypt=spec.graph.settings.encrypt
        )
        components = {spec.step.name: component} if component else {}
        usage = functools.partial(_usage, psutil.Process())
        store = functools.cache(launch.store or _no_store)
        local = LocalFolder(spec.graph.settings.state_folder, spec.key.run.hex(), spec.task)
        services = TaskServices(
            context, self._clock, self._tell, store, local, on_open, on_halt, usage, components
        )
        self._runner = Runner(spec, services)
        self._watchers = Senders(spec.task, self._runner.worker.command)

    def run(self) -> None:
        """Runs the task, and returns when it has closed."""
        self._thread = threading.get_ident()
        self._clock.spawn(lambda: self._run_until_disconnected(self._fetch_commands), "commands")
        join = self._clock.spawn(lambda: self._run_until_disconnected(self._send_reports), "news")
        self._runner.run()
        join()

    def stop(self) -> None:
        self._runner.worker.command(Stop())

    def _run_until_disconnected(self, function: Callable[[], None]) -> None:
        try:
            function()
        except Exception as error:
            if not isinstance(error, CoordinatorGone):
                traceback.print_exc(file=sys.__stderr__)
            self._on_lost()

    def _fetch_commands(self) -> None:
        while not isinstance(command := self._coordinator.call("command", self._life), Stop):
            if isinstance(command, Watch):
                self._watchers.renew(command)
            else:
                self._runner.worker.command(command)
        self.stop()

    def _send_reports(self) -> None:
        busy, closed, counts = False, False, Counts()
        while not closed:
            self._runner.check_progress()
            interval = report_interval(self._runner.spec, busy=busy)
            with self._news:
                self._news.wait_for(lambda: self._notices or self.output, interval)
                if self.output:
                    self._news.wait_for(lambda: self._notices, PRINT_DELAY)
                notices, self._notices = self._notices, []
            # Take the report after the notices, so that it covers all that happened before them.
            report = self._runner.report(sys._current_frames().get(self._thread))
            self._coordinator.call("hear", Heard(self._life, report, notices), self.output.take())
            busy = bool(notices) or report.counts != counts
            closed, counts = Closed() in notices, report.counts

    def _tell(self, notice: Notice) -> None:
        if isinstance(notice, Closed):
            self.output.flush()
        with self._news:
            self._notices.append(notice)
            self._news.notify_all()
