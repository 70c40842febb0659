"""Runs one task on real threads and ZeroMQ, in an actor or in the driver."""

import sys
import threading
from collections.abc import Callable
from typing import NamedTuple

from rainband.topology.core.components import Component

from ..task.executor import Shell
from ..task.launch import new_executor
from ..task.protocol import Closed, Command, Counts, Notice, Report, TaskSpec, heartbeat_interval
from ..wire.zeromq import ZeroMqContext
from .clock import SystemClock
from .output import Output, Printed

BUSY_INTERVAL = 0.5  # between reports, while the counts move
PRINT_DELAY = 0.05  # to gather what is printed together


class News(NamedTuple):
    report: Report
    notices: list[Notice]
    printed: Printed


class TaskHost:
    def __init__(
        self,
        spec: TaskSpec,
        host: str,
        *,
        on_open: Callable[[], None] = lambda: None,
        on_close: Callable[[], None] = lambda: None,
        component: Component | None = None,
    ) -> None:
        self._news = threading.Condition()
        self._notices: list[Notice] = []
        self._on_close = on_close
        self._quiet_interval = min(heartbeat_interval(spec.graph), (spec.step.timeout or 4) / 4)
        self._interval = self._quiet_interval
        self._counts = Counts()
        self.output = Output(self._news)
        context = ZeroMqContext(spec.key, host, spec.ports, encrypt=spec.graph.settings.encrypt)
        self._executor = new_executor(
            spec, Shell(context, SystemClock(), self._tell, on_open, component)
        )
        self.thread = threading.Thread(target=self._executor.run, name="rainband-task", daemon=True)

    def command(self, command: Command) -> None:
        self._executor.worker.command(command)

    def news(self) -> News:
        """Waits for a notice, or until a report is due."""
        with self._news:
            self._news.wait_for(lambda: self._notices or self.output, max(self._interval, 0.05))
            if self.output:
                self._news.wait_for(lambda: self._notices, PRINT_DELAY)
            notices, self._notices = self._notices, []
        # Taken after the notices, so that it covers all that happened before them.
        report = self._executor.report(sys._current_frames().get(self.thread.ident or 0))
        busy = bool(notices) or report.counts != self._counts
        self._interval = min(BUSY_INTERVAL, self._quiet_interval) if busy else self._quiet_interval
        self._counts = report.counts
        return News(report, notices, self.output.take())

    def _tell(self, notice: Notice) -> None:
        if isinstance(notice, Closed):
            self._on_close()
        with self._news:
            self._notices.append(notice)
            self._news.notify_all()
