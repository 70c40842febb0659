"""Calls the coordinator's actor from the driver or a task, and translates Ray's errors."""

import contextlib
import threading
import time
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import ActorUnavailableError, RayError, RayTaskError

from rainband.actors.control.events import Lookup, Rebalance

from . import endings, fitness
from .directory import Entry, entries
from .fitness import cause
from .mail import CoordinatorGone

UNREACHABLE, RETRY = 120.0, 0.2  # Ray takes up to 65 s to find a node dead, and then restarts
_CALLED_BY_TASKS = {"hear", "command"}
_IDEMPOTENT = {
    "version", "status", "assignment", "outcome", "stop", "handle", "watch", "lines", "points",
    "take_over", "delete_program",
}  # fmt: skip
_SHUT_DOWN = "This program's connection to Ray was closed."


class RayCoordinator:
    """A `RemoteCoordinator` on Ray.

    For a new coordinator, `prepared` is the pending call that gives it its topology. Every other
    call waits for that one.
    """

    def __init__(self, actor: Any, entry: Entry | None = None, prepared: Any = None) -> None:
        self._actor, self._entry, self._prepared = actor, entry, prepared
        self.run = "" if actor is None else endings.run_id(actor)

    def call(self, method: str, *args: Any) -> Any:
        is_harmless = args and isinstance(args[0], Lookup | Rebalance)
        deadline, may_repeat = None, method in _IDEMPOTENT or is_harmless
        while True:
            try:
                return self._call_once(method, args)
            # Ray does not know yet whether the actor is alive.
            except ActorUnavailableError as error:
                deadline = deadline or time.monotonic() + UNREACHABLE
                if method in _CALLED_BY_TASKS:  # a task that has missed a message must be replaced
                    raise CoordinatorGone(f"The coordinator is cut off ({cause(error)}).") from None
                if not may_repeat:
                    self.call("version")
                if not may_repeat or time.monotonic() > deadline:
                    raise ConnectionError(
                        "The connection to the topology's coordinator broke, so the request may "
                        "or may not have been carried out. Look at the status, and try again."
                    ) from None
            time.sleep(RETRY)

    def _call_once(self, method: str, args: tuple[Any, ...]) -> Any:
        actor = self._actor
        # Without this check, Ray would start a new cluster to make the call on.
        if actor is None or not ray.is_initialized():
            raise CoordinatorGone(_SHUT_DOWN)
        try:
            if (prepared := self._prepared) is not None:
                ray.get(prepared)
                self._prepared = None
            return ray.get(getattr(actor, method).remote(*args))
        except RayError as error:
            if isinstance(error, ActorUnavailableError) and self._prepared is None:
                raise
            unloadable = self._prepared is not None and isinstance(error, RayTaskError)
            what = "could not load the topology's settings" if unloadable else "died"
            reason = f"The coordinator {what} ({cause(error)})."
            raise CoordinatorGone(reason, dismissed="`ray.kill`" in str(error)) from None
        except SystemExit:  # Ray raises this in a waiting call when it shuts down
            if threading.current_thread() is threading.main_thread():
                raise
            raise CoordinatorGone(_SHUT_DOWN) from None

    def ending(self) -> Any:
        return endings.find(self.run) if self.run and ray.is_initialized() else None

    def kill(self) -> None:
        actor, self._actor = self._actor, None
        if actor is not None and ray.is_initialized():
            ray.kill(actor)

    def dismiss(self) -> None:
        if self._entry and not self._entry.started and self._actor is not None:
            with contextlib.suppress(CoordinatorGone, ConnectionError):
                self.call("delete_program")
            self.kill()
            deadline = time.monotonic() + 10
            while self._entry in entries() and time.monotonic() < deadline:
                time.sleep(0.02)

    def has_replacement(self) -> bool:
        entry = self._entry if self._actor is not None and ray.is_initialized() else None
        return entry is not None and replace(entry, number=entry.number + 1) in entries()

    def forget(self) -> None:
        self._actor = None

    def why_unfit(self) -> str | None:
        here = ray.is_initialized() and ray.get_runtime_context().get_node_id()
        return fitness.why_unfit(here) if here else None

    def own_host(self) -> str:
        return str(ray.util.get_node_ip_address())
