"""The process of one task."""

import contextlib
import ctypes
import gc
import logging
import os
import platform
import sys
import threading
from dataclasses import dataclass, field
from typing import Any

from ..control.messages import Launch
from . import fitness, sources
from .host import TaskHost
from .remote import RayCoordinator

# The transfer thread needs the interpreter for a moment per frame, and waits this long to get it.
SWITCH_INTERVAL = 0.001
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
KEPT_MEMORY = 32 << 20


@dataclass(frozen=True)
class Driver:
    """What tasks take over from the driver's process."""

    node: str
    path: list[str]
    log_level: int
    modules: dict[str, sources.Source] = field(repr=False)

    def adopt(self) -> None:
        """Has this process find the modules that the driver found."""
        sys.path += [entry for entry in self.path if entry not in sys.path]
        sources.install(self.modules)


class TaskActor:
    def __init__(self, version: str) -> None:
        fitness.require_version(version)

    def run(self, launch: Launch, coordinator: Any, driver: Driver) -> None:
        """The actor's only call, which fails at once if the process dies.

        It keeps the main thread from Ray's own loop, which takes the GIL a hundred times a second.
        """
        driver.adopt()
        sys.setswitchinterval(SWITCH_INTERVAL)
        # On a busy node, the threads made from here on wait their turn rather than cut in.
        with contextlib.suppress(AttributeError, OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        gc.set_threshold(50_000, 20, 100)
        _keep_freed_memory()
        host = TaskHost(
            launch,
            RayCoordinator(coordinator),
            on_open=gc.freeze,  # what exists after `open` lives on, so need not be looked at again
            on_halt=_free_the_component,
            on_lost=lambda: os._exit(1),  # if the coordinator lives, it replaces this task
        )
        host.output.capture()
        layout = "%(asctime)s %(levelname)s %(name)s: %(message)s"
        logging.basicConfig(level=driver.log_level, format=layout, force=True)
        logging.getLogger("rainband").setLevel(min(driver.log_level, logging.INFO))
        host.run()
        threading.Event().wait()  # for the coordinator to kill it


def _keep_freed_memory() -> None:
    """glibc would hand each large frame's pages back, and faulting them in costs several copies."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, KEPT_MEMORY // 2)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_MEMORY)


def _free_the_component() -> None:
    """It may hold a model, and the next copy will load its own."""
    gc.unfreeze()
    gc.collect()
