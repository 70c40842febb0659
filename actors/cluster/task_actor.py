"""The process of one task."""

import contextlib
import gc
import logging
import os
import sys

from ..task.protocol import Command, TaskSpec
from .host import News, TaskHost
from .output import Tap

# The transfer thread needs the interpreter for a moment per frame, and waits this long to get it.
SWITCH_INTERVAL = 0.001


class TaskActor:
    """Its methods only pass messages; the task has a thread of its own."""

    def __init__(self, spec: TaskSpec, host: str, driver_path: list[str]) -> None:
        # Where the nodes share the driver's disk, its modules are found as it found them.
        sys.path += [entry for entry in driver_path if entry not in sys.path]
        sys.setswitchinterval(SWITCH_INTERVAL)
        # On a busy node, the threads made from here on wait their turn rather than cut in.
        with contextlib.suppress(AttributeError, OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        self._host = TaskHost(spec, host, on_open=_calm_the_collector, on_close=self._flush)
        self._taps = (
            Tap("stdout", self._host.output, sys.stdout),
            Tap("stderr", self._host.output, sys.stderr),
        )
        sys.stdout, sys.stderr = self._taps
        handler = logging.StreamHandler(sys.stderr)
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        log = logging.getLogger("rainband")
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.propagate = False
        self._host.thread.start()

    def command(self, command: Command) -> None:
        self._host.command(command)

    def news(self) -> News:
        return self._host.news()

    def _flush(self) -> None:
        for tap in self._taps:
            tap.flush()


def _calm_the_collector() -> None:
    """What exists after `open` lives on, so the garbage collector need not look at it again."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
