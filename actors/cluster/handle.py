"""The driver's end of a running topology."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import TracebackType
from typing import Any, Self

from rainband.topology import Stream, TopologyFailed
from rainband.topology.core import checks
from rainband.topology.core.times import Duration, seconds

from ..control.messages import Abort, Event, Launch, Question, Reply, Savepoint
from ..control.questions import decode, lookup, rebalance
from ..control.status import Outcome, Result, Status
from ..task.collect import Collect
from ..task.protocol import Drain, SetActive
from ..wire.assignment import Slot
from .clock import SystemClock
from .host import TaskHost
from .mail import CoordinatorGone, Mail, Print, RemoteCoordinator, Started
from .output import show
from .signals import signals


class Handle:
    """A topology that `start` started. Leaving its `with` drains it, or on an error kills it."""

    def __init__(
        self,
        name: str,
        coordinator: RemoteCoordinator,
        collect: Collect,
        timeout: float | None,
        release: Callable[[], None],
    ) -> None:
        self._coordinator = coordinator
        self._collect = collect
        self._release = release
        self._status = Status(name, "starting", "", 0.0, {})
        self._assignment: dict[int, Slot] = {}
        self._sink: TaskHost | None = None
        self._outcome: Outcome | None = None
        self._timed_out: TimeoutError | None = None
        self._interrupted = False
        self._started = threading.Event()
        self._over = threading.Event()
        self._closing = threading.Lock()
        self._timer = threading.Timer(timeout or 0, self._time_out, [timeout])
        self._timer.daemon = True
        if timeout is not None:
            self._timer.start()
        threading.Thread(target=self._fetch_mail, name="rainband-mail", daemon=True).start()

    def status(self) -> Status:
        """The state of the run and of each task. Counts lag by up to two seconds."""
        if self._outcome is None:
            with contextlib.suppress(CoordinatorGone):
                self._status = self._coordinator.call("status")
        return self._outcome.status if self._outcome else self._status

    def assignment(self) -> dict[int, Slot]:
        """Task id -> `component`, `node`, `host` and `port`. A task between lives is absent."""
        if self._outcome is None:
            with contextlib.suppress(CoordinatorGone):
                self._assignment = self._coordinator.call("assignment")
        return self._assignment

    def wait(self, timeout: Duration | None = None) -> Result:
        """Waits for the end. After `timeout` it raises `TimeoutError`, and the run goes on.

        On the main thread, Ctrl-C or SIGTERM drains the run, and a second one aborts the drain.
        """
        limit = math.inf if timeout is None else seconds("timeout", timeout, zero=True)
        deadline = time.monotonic() + limit
        with signals() as received:
            while not self._over.wait(min(0.1, max(deadline - time.monotonic(), 0))):
                if received:
                    received.pop()
                    self._interrupt()
                elif time.monotonic() >= deadline:
                    break
        if not self._over.is_set():
            for _ in received:  # one that came just as the time ran out
                self._interrupt()
            raise TimeoutError(f"{self._status.name!r} is still running after {limit:g} s.")
        self._close()
        assert self._outcome
        if self._timed_out and self._outcome.status.state == "killed":
            raise self._timed_out
        return Result(self._outcome, self._collect.committed())

    def deactivate(self) -> None:
        """Pauses the spouts. Tuples in flight go on, and so do replays."""
        self._request(SetActive(False))

    def activate(self) -> None:
        self._request(SetActive(True))

    def query(self, bolt: str | Stream, key: Any, default: Any = None) -> Any:
        """A copy of `self.state[key]` of a `StatefulBolt` as it is now, which may yet roll back."""
        return decode(self._ask(lookup(bolt, key)), default)

    def savepoint(self, path: str | os.PathLike[str]) -> None:
        """Takes a checkpoint, and copies it to a new folder or URL for `restore_from=`."""
        self._ask(Savepoint(checks.location("A savepoint's place", path)))

    def rebalance(self, tasks: Mapping[str, int]) -> None:
        """Changes the task counts of some steps, and returns when tuples flow again."""
        self._ask(rebalance(tasks))

    def kill(self, drain: bool = True) -> Result:
        """Ends the run. A drain first completes the tuples in flight, but calls no `finish()`."""
        self._request(Drain() if drain else Abort())
        return self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None and not self._closing.locked():
                self.kill()
            elif isinstance(error, KeyboardInterrupt) and not self._over.is_set():
                self._interrupt()
                self.wait()
        finally:
            self._abort()

    def _ask(self, question: Question) -> bytes | None:
        try:
            reply: Reply = self._coordinator.call("ask", question)
        except CoordinatorGone:
            raise RuntimeError("The topology is no longer running.") from None
        if reply.error:
            raise reply.error
        return reply.value

    def _interrupt(self) -> None:
        if not self._interrupted:
            show([("stderr", "Draining. Interrupt again to stop at once.\n")])
        self._request(Abort() if self._interrupted else Drain())
        self._interrupted = True

    def _abort(self) -> None:
        """Ends whatever is left, and raises nothing."""
        self._request(Abort())
        self._over.wait()
        self._close()

    def _close(self) -> None:
        if self._closing.acquire(blocking=False):
            self._release()

    def _request(self, event: Event) -> None:
        if self._outcome is None:
            with contextlib.suppress(CoordinatorGone):
                self._coordinator.call("handle", event)

    def _time_out(self, timeout: float) -> None:
        self._timed_out = TimeoutError(f"{self._status.name!r} did not end in {timeout:g} s.")
        self._request(Abort())

    def _fetch_mail(self) -> None:
        try:
            self._coordinator.call("begin")
            while self._outcome is None:
                for mail in self._coordinator.call("mail"):
                    self._read(mail)
        except Exception as error:
            gone = isinstance(error, CoordinatorGone)
            failure = TopologyFailed(f"{error} Its tasks have ended too.") if gone else error
            self._outcome = Outcome(replace(self._status, state="failed"), failure)
        finally:
            self._timer.cancel()
            self._coordinator.kill()
            if self._sink:
                self._sink.stop()
                self._join_sink()
            self._over.set()
            self._started.set()

    def _read(self, mail: Mail) -> None:
        match mail:
            case Started():
                self._assignment = mail.assignment
                self._started.set()
            case Print(parts=parts):
                show(parts)
            case Launch():
                self._sink = TaskHost(mail, self._coordinator, component=self._collect)
                self._join_sink = SystemClock().spawn(self._sink.run, "collect")
            case Outcome():
                self._outcome = mail
