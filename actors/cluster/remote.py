"""Calls to the coordinator's actor, from the driver or a task."""

import threading
import time
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError

from . import fitness
from .directory import Entry, entries
from .fitness import cause
from .mail import CoordinatorGone

_SHUT_DOWN = "This program's connection to Ray was closed."


class RayCoordinator:
    def __init__(self, actor: Any, entry: Entry | None = None) -> None:
        self._actor, self._entry = actor, entry

    def call(self, method: str, *args: Any) -> Any:
        actor = self._actor
        # Without this check, Ray would start a new cluster to make the call on.
        if actor is None or not ray.is_initialized():
            raise CoordinatorGone(_SHUT_DOWN)
        try:
            return ray.get(getattr(actor, method).remote(*args))
        except RayError as error:
            reason = f"The coordinator died ({cause(error)})."
            raise CoordinatorGone(reason, dismissed="`ray.kill`" in str(error)) from None
        except SystemExit:  # how Ray ends a call that is waiting when it shuts down
            if threading.current_thread() is threading.main_thread():
                raise
            raise CoordinatorGone(_SHUT_DOWN) from None

    def kill(self) -> None:
        actor, self._actor = self._actor, None
        if actor is not None and ray.is_initialized():
            ray.kill(actor)

    def dismiss(self) -> None:
        if self._entry and not self._entry.started and self._actor is not None:
            self.kill()
            deadline = time.monotonic() + 10
            while self._entry in entries() and time.monotonic() < deadline:
                time.sleep(0.02)

    def has_heir(self) -> bool:
        entry = self._entry if self._actor is not None and ray.is_initialized() else None
        return entry is not None and replace(entry, number=entry.number + 1) in entries()

    def forget(self) -> None:
        self._actor = None

    def why_unfit(self) -> str | None:
        here = ray.is_initialized() and ray.get_runtime_context().get_node_id()
        return fitness.why_unfit(here) if here else None

    def own_host(self) -> str:
        return str(ray.util.get_node_ip_address())
