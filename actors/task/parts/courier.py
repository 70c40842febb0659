"""The thread on which a task talks to the store, so that its own thread never blocks there."""

import contextlib
import queue
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from rainband.actors.store.folders import Files, failure_of
from rainband.actors.store.requests import PATIENCE, StoreFailed
from rainband.actors.wire.transport import Clock

from ..failures import Fatal

T = TypeVar("T")
NAP = 0.05
RETRY_AFTER = 1.0


class Cancelled(BaseException):
    """Ends the work of a thread whose component has closed."""


class Courier:
    """Runs one job at a time. `connect` opens the store, and `attend` may end a wait by raising."""

    def __init__(
        self, connect: Callable[[], Files], clock: Clock, attend: Callable[[float], None]
    ) -> None:
        self.connect, self._clock, self._attend = connect, clock, attend
        self._jobs = clock.queue()
        self._has_thread = self.is_closed = False
        self._moved_at: float | None = None  # when the job under way last made progress
        self.shown = "The checkpoint store"

    def submit(
        self, job: Callable[[Files], object], done: Callable[[BaseException | None], None]
    ) -> None:
        if not self._has_thread:
            self._has_thread = True
            self._clock.spawn(self._run, "courier")
        self._jobs.put((job, done))

    def stall(self) -> StoreFailed | None:
        """Says so if the store has blocked for too long. Any thread may call this."""
        since = self._moved_at
        if since is None or (waited := self._clock.now() - since) < PATIENCE:
            return None
        reason = f"{self.shown} has not answered for {waited:.0f} s"
        return StoreFailed(reason, lasting=False, blocked_for=waited)

    def each(self, chunks: Iterable[T]) -> Iterator[T]:
        """Yields a job's chunks, and notes its progress."""
        for chunk in chunks:
            if self.is_closed:
                raise Cancelled
            self._moved_at = self._clock.now()
            yield chunk

    def insist(self, job: Callable[[Files], T]) -> T:
        """Waits for a job's result. It is tried again while the store fails, for two minutes."""
        results: list[T] = []
        failing_since = None
        while error := self._attempt(lambda store: results.append(job(store))):
            if not isinstance(error, Exception):
                raise error
            failure, now = failure_of(error, self.shown), self._clock.now()
            failing_since = now if failing_since is None else failing_since
            if failure.lasting:
                raise Fatal(failure.reason, of_store=True)
            if now - failing_since >= PATIENCE:
                raise _given_up(failure)
            self._attend(RETRY_AFTER)
        return results[0]

    def close(self) -> None:
        self.is_closed = True
        self._jobs.put(None)

    def _attempt(self, job: Callable[[Files], object]) -> BaseException | None:
        outcome = self._clock.queue()
        self.submit(job, outcome.put)
        while True:
            with contextlib.suppress(queue.Empty):
                error: BaseException | None = outcome.get(timeout=NAP)
                return error
            if failure := self.stall():
                raise _given_up(failure)
            self._attend(1e-6)

    def _run(self) -> None:
        while not self.is_closed:
            with contextlib.suppress(queue.Empty, Cancelled):
                if work := self._jobs.get(timeout=3600):
                    self._do(*work)
                del work

    def _do(
        self, job: Callable[[Files], object], done: Callable[[BaseException | None], None]
    ) -> None:
        self._moved_at, failure = self._clock.now(), None
        try:
            store = self.connect()
            self.shown = store.shown
            job(store)
        except (Exception, Fatal) as error:
            failure = error
        self._moved_at = None
        done(failure)


def _given_up(failure: StoreFailed) -> Fatal:
    return Fatal(
        f"the checkpoint store has failed for {PATIENCE:.0f} s, and the run cannot go on without "
        f"it. {failure.reason}. The last good checkpoint is as it was."
    )
