"""A running topology, as its operator has it."""

import contextlib
import dataclasses
import math
import os
import time
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any, Self

from rainband.actors.control import drpc
from rainband.actors.control.events import Event, Question, Reply, Savepoint
from rainband.actors.control.queries import decode, lookup
from rainband.actors.control.requests import rebalance
from rainband.actors.protocol.messages import SetActive
from rainband.actors.status.result import Outcome, Result, Status
from rainband.actors.wire.assignment import Slot
from rainband.topology import Stream, TopologyError, TopologyFailed
from rainband.topology.core import checks
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.times import Duration, seconds

from ..base.mail import CoordinatorGone, RemoteCoordinator
from ..coordinator.journal import Line, Point
from ..task_process.tap_sender import Watch
from .watcher import Watcher

WATCH_RATE = 1000


class Handle:
    """From `submit` or `attach`, leaving its `with` only lets go of the topology.

    From `start`, that drains it, or on an error kills it.
    """

    def __init__(
        self, name: str, coordinator: RemoteCoordinator, release: Callable[[], None]
    ) -> None:
        self.name: str = name
        self._coordinator = coordinator
        self._release = release
        self._status = Status(name, "starting", "", 0.0, {})
        self._assignment: dict[int, Slot] = {}
        self._outcome: Outcome | None = None

    def status(self) -> Status:
        """The state of the run, of each step and of each task. It lags by up to two seconds."""
        if self._outcome is None:
            self._status = self._call("status") or self._status
        return self._outcome.status if self._outcome else self._status

    def assignment(self) -> dict[int, Slot]:
        """Task id -> `component`, `node`, `host` and `port`. A task between lives is absent."""
        if self._outcome is None and (found := self._call("assignment")) is not None:
            self._assignment = found
        return self._assignment

    def wait(self, timeout: Duration | None = None) -> Result:
        """Waits for the end. After `timeout` it raises `TimeoutError`, and the run goes on."""
        limit = math.inf if timeout is None else seconds("timeout", timeout, zero=True)
        deadline, outcome = time.monotonic() + limit, self._outcome
        while outcome is None:
            left = max(deadline - time.monotonic(), 0)
            outcome = self._call("outcome", min(left, 10)) or self._outcome
            if outcome is None and not left:
                raise TimeoutError(f"{self.name!r} is still running after {limit:g} s.")
        return Result(outcome, {})

    def watch(self, stream: str | Stream, *, rate: float = WATCH_RATE) -> Watcher:
        """A stream's tuples from now on, of which it drops any rather than slow the topology.

        A stream is named "step" or "step.stream". Each task gives up to `rate` tuples a second.
        """
        return self._watch(stream, rate, previews=False)

    def deactivate(self) -> None:
        """Pauses the spouts. Tuples in flight go on, and so do replays."""
        self._request(SetActive(False))

    def activate(self) -> None:
        self._request(SetActive(True))

    def query(self, bolt: str | Stream, key: Any, default: Any = None) -> Any:
        """A copy of `self.state[key]` of a `StatefulBolt` as it is now, which may yet roll back."""
        return decode(self._ask(lookup(bolt, key)), default)

    def call(self, function: str, args: Any = "", *, timeout: Duration = 30) -> Any:
        """The result of a `DrpcSpout`'s function. Raises `RequestFailed` or `TimeoutError`."""
        return drpc.result(self._ask(drpc.invocation(function, args, timeout)))

    def savepoint(self, path: str | os.PathLike[str]) -> None:
        """Takes a checkpoint, and copies it to a new folder or URL for `restore_from=`."""
        self._ask(Savepoint(checks.location("A savepoint's place", path)))

    def rebalance(self, tasks: Mapping[str, int]) -> None:
        """Changes the task counts of some steps, and returns when tuples flow again."""
        self._ask(rebalance(tasks))

    def kill(self, drain: bool = True) -> Result:
        """Ends the run. A drain first completes the tuples in flight, but calls no `finish()`."""
        if self._outcome is None:
            if self._coordinator.has_replacement():
                raise RuntimeError(f"{self.name!r} is being replaced. Kill it after that.")
            self._outcome = self._call("stop", drain) or self._outcome
            self._coordinator.dismiss()
        assert self._outcome
        return Result(self._outcome, {})

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._let_go()

    def _let_go(self) -> None:
        self._coordinator.forget()
        self._release()

    def _lines(self, after: int) -> list[Line]:
        return self._call("lines", after) or []

    def _points(self, after: float) -> list[Point]:
        return self._call("points", after) or []

    def _watch(self, stream: str | Stream, rate: float, *, previews: bool) -> Watcher:
        if not isinstance(rate, (int, float)) or not 0 < rate < math.inf:
            raise TopologyError(f"rate must be a number of tuples a second, not {rate!r}.")
        status = self.status()
        if status.is_over or status._graph is None:
            raise RuntimeError("The topology is no longer running.")
        known: dict[str, tuple[str, str]] = {}
        for step in status.steps.values():
            known |= {name: (name, DEFAULT) for name in step.fused}
            for name in step.streams:
                known[f"{step.name}.{name}"] = step.name, name
                known |= {step.name: (step.name, name)} if name == DEFAULT else {}
        if isinstance(stream, Stream):
            stream = stream.component + ("" if stream.name == DEFAULT else f".{stream.name}")
        if stream not in known:
            names = [name for name in known if not name.endswith(f".{DEFAULT}")]
            raise TopologyError(f"There is no stream {stream!r}. {checks.choices(stream, names)}")
        coordinator = self._coordinator

        def renew(watch: Watch) -> Any:
            with contextlib.suppress(CoordinatorGone):
                return coordinator.call("watch", watch)

        settings = status._graph.settings
        return Watcher(known[stream], rate, previews, coordinator.own_host(), settings, renew)

    def _ask(self, question: Question) -> bytes | None:
        reply: Reply | None = self._call("ask", question)
        if reply is None:
            raise RuntimeError("The topology is no longer running.")
        if reply.error:
            raise reply.error
        return reply.value

    def _request(self, event: Event) -> None:
        if self._outcome is None:
            self._call("handle", event)

    def _call(self, method: str, *args: Any) -> Any:
        """None if the coordinator is gone."""
        try:
            return self._coordinator.call(method, *args)
        except CoordinatorGone as gone:
            self._lose(gone)
            return None

    def _lose(self, gone: CoordinatorGone) -> None:
        if self._outcome is None and gone.dismissed:
            state = self._status.state if self._status.is_over else "killed"
            self._outcome = Outcome(dataclasses.replace(self._status, state=state), None)
        elif self._outcome is None:
            failure = TopologyFailed(f"{gone} Its tasks have ended too.")
            self._outcome = Outcome.of(self._status, "failed", failure)
