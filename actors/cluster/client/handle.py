"""`Handle`: inspects and controls a running topology from any program on its cluster."""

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
from rainband.actors.control.queries import query
from rainband.actors.control.requests import rebalance
from rainband.actors.protocol.messages import SetActive
from rainband.actors.status.result import Outcome, Result, Status
from rainband.actors.status.streams import watchable
from rainband.actors.wire.assignment import Slot
from rainband.topology import Stream, TopologyError, TopologyFailed
from rainband.topology.core import checks
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.times import Duration, seconds

from ..base.mail import CoordinatorGone, RemoteCoordinator
from ..coordinator.journal import Ending, Line, Point
from ..task_process.tap_sender import Watch
from .watcher import Watcher

WATCH_RATE = 1000


class Handle:
    """Inspects and controls a running topology. `start`, `submit` and `attach` return one.

    A handle is a context manager. If it came from `start`, leaving the `with` block drains the
    topology, or kills it if the block raised. If it came from `submit` or `attach`, leaving the
    block only disconnects, and the topology keeps running.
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
        self._ending: Ending | None = None

    def status(self) -> Status:
        """Returns the status of the run, its steps and its tasks, at most two seconds old."""
        if self._outcome is None:
            self._status = self._call("status") or self._status
        return self._outcome.status if self._outcome else self._status

    def assignment(self) -> dict[int, Slot]:
        """Returns where each task runs, by task id. A task without a process is left out."""
        if self._outcome is None and (found := self._call("assignment")) is not None:
            self._assignment = found
        return self._assignment

    def wait(self, timeout: Duration | None = None) -> Result:
        """Waits for the run to end, and returns its result.

        Args:
            timeout: the longest to wait, or None for no limit.

        Raises:
            TimeoutError: `timeout` has passed. The topology keeps running.
            TopologyFailed: the run failed.
        """
        limit = math.inf if timeout is None else seconds("timeout", timeout, zero=True)
        deadline, outcome = time.monotonic() + limit, self._outcome
        while outcome is None:
            left = max(deadline - time.monotonic(), 0)
            outcome = self._call("outcome", min(left, 10)) or self._outcome
            if outcome is None and not left:
                raise TimeoutError(f"{self.name!r} is still running after {limit:g} s.")
        return Result(outcome, {})

    def watch(self, stream: str | Stream, *, rate: float = WATCH_RATE) -> Watcher:
        """Returns an iterator over the tuples that a stream carries from now on.

        Tuples are dropped when necessary, so that watching never slows the topology.

        Args:
            stream: a `Stream`, or its name as "step" or "step.stream".
            rate: the most tuples that each task sends in a second.
        """
        return self._watch(stream, rate, previews=False)

    def deactivate(self) -> None:
        """Pauses the spouts. Tuples in flight are still processed, and still replayed."""
        self._request(SetActive(False))

    def activate(self) -> None:
        """Resumes the spouts after `deactivate`."""
        self._request(SetActive(True))

    def query(self, bolt: str | Stream, key: Any, default: Any = None) -> Any:
        """Returns a copy of `self.state[key]` of a `StatefulBolt`, or a row of a `Table`.

        This is the live value, so a fault may still roll it back.

        Args:
            bolt: the step's name, one of its streams, a table, or the name of a SQL query.
            key: the `.by` key, or the table's: a bare value for one field, or a tuple for several.
            default: what to return if the state has no such key.
        """
        return query(self._ask, bolt, key, default)

    def call(self, function: str, args: Any = "", *, timeout: Duration = 30) -> Any:
        """Calls a function that a `DrpcSpout` serves, and returns the result.

        Args:
            function: the name that was given to the `DrpcSpout`.
            args: the request's argument, which may be anything that pickles.
            timeout: the longest to wait, up to 600 seconds.

        Raises:
            RequestFailed: the request has no result, for example because a step raised.
            TimeoutError: `timeout` has passed.
        """
        return drpc.result(self._ask(drpc.invocation(function, args, timeout)))

    def savepoint(self, path: str | os.PathLike[str]) -> None:
        """Takes a checkpoint and copies it, for later use as `Topology(restore_from=)`.

        Args:
            path: the path or URL of a new folder.
        """
        self._savepoint(path)

    def rebalance(self, tasks: Mapping[str, int]) -> None:
        """Changes the task counts of some steps, and returns when tuples flow again.

        Args:
            tasks: the new number of tasks, by step name. Other steps keep theirs.
        """
        self._ask(rebalance(tasks))

    def kill(self, drain: bool = True) -> Result:
        """Ends the run, and returns its result.

        Args:
            drain: whether to complete the tuples in flight first. No bolt's `finish()` is called,
                even in a drain.
        """
        if self._outcome is None:
            if self._coordinator.has_replacement():
                raise RuntimeError(f"{self.name!r} is being replaced. Kill it after that.")
            self._outcome = self._call("stop", drain) or self._outcome
            self._coordinator.dismiss()
        assert self._outcome
        return Result(self._outcome, {})

    def __enter__(self) -> Self:
        """Returns this handle."""
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._disconnect()

    def _disconnect(self) -> None:
        self._coordinator.forget()
        self._release()

    def _savepoint(self, path: str | os.PathLike[str]) -> str:
        """Returns where the savepoint went: a URL, or an absolute path."""
        location = checks.location("A savepoint's place", path)
        self._ask(Savepoint(location))
        return location

    def _lines(self, after: int) -> list[Line]:
        lines = self._call("lines", after) or (self._ending.lines if self._ending else [])
        return [line for line in lines if line.number > after]

    def _points(self, after: float) -> list[Point]:
        points = self._call("points", after) or (self._ending.points if self._ending else [])
        return [point for point in points if point.at > after]

    def _watch(self, stream: str | Stream, rate: float, *, previews: bool) -> Watcher:
        if not isinstance(rate, (int, float)) or not 0 < rate < math.inf:
            raise TopologyError(f"rate must be a number of tuples a second, not {rate!r}.")
        status = self.status()
        if status.is_over or status._graph is None:
            raise RuntimeError("The topology is no longer running.")
        known = watchable(status._graph)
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
        place, taps = known[stream]
        return Watcher(place, rate, previews, coordinator.own_host(), settings, renew, taps)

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
        """Calls a method of the coordinator. Returns None if the coordinator is gone."""
        try:
            return self._coordinator.call(method, *args)
        except CoordinatorGone as gone:
            self._on_coordinator_gone(gone)
            return None

    def _on_coordinator_gone(self, gone: CoordinatorGone) -> None:
        self._ending = self._ending or self._coordinator.ending()
        if self._ending:
            self._outcome = self._outcome or self._ending.outcome
        elif self._outcome is None and gone.dismissed:
            state = self._status.state if self._status.is_over else "killed"
            self._outcome = Outcome(dataclasses.replace(self._status, state=state), None)
        elif self._outcome is None:
            failure = TopologyFailed(f"{gone} Its tasks have ended too.")
            self._outcome = Outcome.of(self._status, "failed", failure)
