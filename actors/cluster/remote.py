"""Starts the coordinator's actor, and calls it from the driver."""

import os
import sys
from typing import Any

import ray
from ray.exceptions import RayError

from rainband.topology.core.graph import Program

from .coordinator_actor import CoordinatorActor
from .handle import CoordinatorGone
from .placement import cause, on_node

_CoordinatorActor: Any = ray.remote(CoordinatorActor)


class RayCoordinator:
    def __init__(self, program: Program) -> None:
        # Beside the driver, whose death ends the run anyway, so that any other node may be lost.
        node = ray.get_runtime_context().get_node_id()
        path = [os.path.abspath(entry) for entry in sys.path]
        options = _CoordinatorActor.options(num_cpus=0, enable_task_events=False, **on_node(node))
        self._actor = options.remote(program, node, path)

    def call(self, method: str, *args: Any) -> Any:
        actor = self._actor
        # Without this check, Ray would start a new cluster to make the call on.
        if actor is None or not ray.is_initialized():
            raise CoordinatorGone("Ray was shut down while the topology ran.")
        try:
            return ray.get(getattr(actor, method).remote(*args))
        except RayError as error:
            raise CoordinatorGone(f"The coordinator died ({cause(error)}).") from None

    def kill(self) -> None:
        actor, self._actor = self._actor, None
        if actor is not None and ray.is_initialized():
            ray.kill(actor)
