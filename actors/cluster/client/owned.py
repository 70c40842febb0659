"""The handle of a topology that belongs to its driver, and ends when the driver does."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from types import TracebackType

from rainband.actors.collect import CollectSink
from rainband.actors.control.events import Abort, Launch
from rainband.actors.protocol.messages import Drain
from rainband.actors.status.result import Outcome, Result
from rainband.topology import TopologyError, TopologyFailed
from rainband.topology.core.times import Duration, seconds

from ..base.clock import SystemClock
from ..base.mail import CoordinatorGone, Mail, Print, RemoteCoordinator, Started
from ..base.printing import show
from ..task_process.host import TaskHost
from .handle import Handle


class OwnedHandle(Handle):
    """A `Handle` that also shows what tasks print, and runs the sink for `collect=`."""

    def __init__(
        self,
        name: str,
        coordinator: RemoteCoordinator,
        collect: CollectSink,
        timeout: float | None,
        release: Callable[[], None],
    ) -> None:
        super().__init__(name, coordinator, release)
        self._collect = collect
        self._sink: TaskHost | None = None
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

    def wait(self, timeout: Duration | None = None) -> Result:
        """Waits for the run to end, and returns its result.

        On the main thread, Ctrl-C or SIGTERM drains the run, and a second signal aborts the drain.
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
            for _ in received:  # a signal that came just as the time ran out
                self._interrupt()
            raise TimeoutError(f"{self._status.name!r} is still running after {limit:g} s.")
        self._close()
        assert self._outcome
        if self._timed_out and self._outcome.status.state == "killed":
            raise self._timed_out
        return Result(self._outcome, self._collect.committed())

    def kill(self, drain: bool = True) -> Result:
        self._request(Drain() if drain else Abort())
        return self.wait()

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

    def _on_coordinator_gone(self, gone: CoordinatorGone) -> None:
        """Does nothing: `_fetch_mail` notices too, and records how the run ended."""

    def _interrupt(self) -> None:
        if not self._interrupted:
            show([("stderr", "Draining. Interrupt again to stop at once.\n")])
        self._request(Abort() if self._interrupted else Drain())
        self._interrupted = True

    def _abort(self) -> None:
        """Kills the run if it is still going, and disconnects. Never raises."""
        self._request(Abort())
        self._over.wait()
        self._close()

    def _close(self) -> None:
        if self._closing.acquire(blocking=False):
            self._release()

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
            failure = error
            if isinstance(error, CoordinatorGone):
                unfit = None if self._started.is_set() else self._coordinator.why_unfit()
                failure = TopologyFailed(f"{error} Its tasks have ended too.")
                failure = TopologyError(unfit) if unfit else failure
            self._outcome = Outcome.of(self._status, "failed", failure)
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


@contextlib.contextmanager
def signals() -> Iterator[list[int]]:
    """Catches SIGINT and SIGTERM into a list. Off the main thread, the list stays empty."""
    received: list[int] = []
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                previous = signal.signal(number, lambda number, _: received.append(number))
                stack.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield received
