"""The process of one task."""

import gc
import logging
import os
import sys
import threading
from dataclasses import dataclass, replace
from typing import Any

from rainband.actors.control.events import Launch
from rainband.topology.core.graph import Graph

from ..base import fitness, process
from ..base.importing import DriverCode
from ..base.printing import LOG_FORMAT
from ..base.remote import RayCoordinator
from .host import TaskHost

# How long a task that wakes waits for the interpreter, while a report is being made.
SWITCH_INTERVAL = 0.0001


@dataclass(frozen=True)
class DriverEnvironment:
    """What a task copies from the driver's process: its code and its log level."""

    node: str
    log_level: int
    code: DriverCode


class TaskActor:
    def __init__(self, version: str) -> None:
        fitness.require_version(version)

    def run(
        self,
        launch: Launch,
        coordinator: Any,
        graph: Graph,
        code: Any,
        classes: Any,
        driver: DriverEnvironment,
    ) -> None:
        """The actor's only call, which fails at once if the process dies.

        The call never returns, since Ray's own idle loop takes the GIL a hundred times a second.
        """
        driver.code.adopt()
        sys.setswitchinterval(SWITCH_INTERVAL)
        gc.set_threshold(50_000, 20, 100)
        process.wait_in_turn()
        process.keep_freed_memory()
        process.allow_many_files()
        spec = replace(launch.spec, graph=graph, code=code, classes=classes or {})
        launch = replace(launch, spec=spec)
        host = TaskHost(
            launch,
            RayCoordinator(coordinator),
            on_open=gc.freeze,  # objects that open() made will last, so the collector skips them
            on_halt=_free_the_component,
            on_lost=lambda: os._exit(1),  # if the coordinator lives, it replaces this task
        )
        host.output.capture()
        logging.basicConfig(level=driver.log_level, format=LOG_FORMAT, force=True)
        logging.getLogger("rainband").setLevel(min(driver.log_level, logging.INFO))
        host.run()
        threading.Event().wait()  # for the coordinator to kill it


def _free_the_component() -> None:
    """Collects a closed component, since it may hold a model and the next copy loads its own."""
    gc.unfreeze()
    gc.collect()
