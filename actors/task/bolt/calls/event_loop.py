"""An event loop that never waits, so that a task can run it between its own chores."""

import asyncio
import math
import selectors
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rainband.actors.wire.transport import Clock

BRIEF = 0.02  # a pause between two steps up to this long still moves the loop's clock
MAX_ROUNDS = 64  # in one step, so that a coroutine which only yields cannot keep the thread


class _Selector(selectors.DefaultSelector):
    """A selector that stops the loop whenever the loop would wait."""

    loop: "SteppedLoop"
    rounds = 0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        events = super().select(0)
        self.rounds += 1
        busy = bool(events) or timeout == 0
        if not busy or self.rounds >= MAX_ROUNDS:
            wait = 0 if busy else math.inf if timeout is None else timeout
            self.loop.due = self.loop.time() + wait
            self.loop.stop()
        return events

    def wait(self, timeout: float) -> None:
        super().select(timeout)


class SteppedLoop(asyncio.SelectorEventLoop):
    """An event loop that runs one `step` at a time.

    It needs another step at the time `due`, or when `descriptor` is readable. Its clock stands
    still while the task is held up elsewhere, for example by a slow next step. Otherwise the
    timeouts of calls that could not run would all be due at once.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._polling = _Selector()
        self._polling.loop = self
        self._in_threads = 0
        self._lost = 0.0
        self._left_at = clock.now()
        self.due = -math.inf
        super().__init__(self._polling)
        self.descriptor: int = self._polling.fileno()

    def time(self) -> float:
        return self._clock.now() - self._lost

    @contextmanager
    def attended(self) -> Iterator[None]:
        """Marks time in which the loop runs or is waited for. Only such time moves its clock."""
        self._lost += max(self._clock.now() - self._left_at - BRIEF, 0)
        try:
            yield
        finally:
            self._left_at = self._clock.now()

    def step(self) -> None:
        self._polling.rounds = 0
        with self.attended():
            self.run_forever()

    def awaits_the_world(self) -> bool:
        """Whether the loop has sockets or threads, which a virtual clock must not outrun."""
        return self._in_threads > 0 or len(self._polling.get_map()) > 1  # one is the loop's own

    def wait(self, timeout: float) -> None:
        """Waits, in real time, for one of the loop's files."""
        self._polling.wait(timeout)

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> Any:  # type: ignore[override]
        future = super().run_in_executor(executor, func, *args)
        self._in_threads += 1
        future.add_done_callback(self._thread_done)
        return future

    def _thread_done(self, future: object) -> None:
        self._in_threads -= 1
