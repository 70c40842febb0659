"""Calls to the coordinator's actor, from the driver or a task."""

import threading
from typing import Any

import ray
from ray.exceptions import RayError

from .mail import CoordinatorGone

_SHUT_DOWN = "Ray was shut down while the topology ran."


class RayCoordinator:
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def call(self, method: str, *args: Any) -> Any:
        actor = self._actor
        # Without this check, Ray would start a new cluster to make the call on.
        if actor is None or not ray.is_initialized():
            raise CoordinatorGone(_SHUT_DOWN)
        try:
            return ray.get(getattr(actor, method).remote(*args))
        except RayError as error:
            raise CoordinatorGone(f"The coordinator died ({cause(error)}).") from None
        except SystemExit:  # how Ray ends a call that is waiting when it shuts down
            if threading.current_thread() is threading.main_thread():
                raise
            raise CoordinatorGone(_SHUT_DOWN) from None

    def kill(self) -> None:
        actor, self._actor = self._actor, None
        if actor is not None and ray.is_initialized():
            ray.kill(actor)


def cause(error: RayError) -> str:
    """Why an actor is gone. Ray's last line says; those before it identify the actor."""
    reason = str(error).strip().splitlines()[-1].split(" Some common causes")[0]
    return f"Ray: {reason[:400].rstrip('.')}"
