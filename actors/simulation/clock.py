"""Virtual time and cooperative threads, which make a simulated run fast and repeatable.

Each simulated thread is a greenlet that runs until it waits. So a task can block inside the user's
`emit`, as it does on Ray, while everything stays on one real thread and repeats exactly.
"""

import asyncio
import heapq
import itertools
import queue
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from greenlet import GreenletExit, getcurrent, greenlet

EPOCH = 1_704_067_200.0  # 2024-01-01 UTC
POLL_COST = 0.00005  # seconds per poll; else a task that never waits would stop the clock


class Timeline:
    """A queue of actions, run in order of time. Ties run in the order they were added."""

    def __init__(self) -> None:
        self.now = 0.0
        self._actions: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def after(self, delay: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._actions, (self.now + delay, next(self._order), action))

    def step(self) -> None:
        due, _, action = heapq.heappop(self._actions)
        self.now = max(self.now, due)  # `Simulation.advance` may have moved the clock past `due`
        action()

    def next(self) -> float:
        return self._actions[0][0]


class Thread(greenlet):
    def __init__(self, function: Callable[[], None], clock: "VirtualClock") -> None:
        super().__init__(function)
        self.clock = clock
        self.is_asleep = False  # it is in time.sleep()
        self.waits = 0  # numbers the waits, so that an earlier wait's timer is ignored


class VirtualClock:
    """The clock of one simulated process, which can be stalled or killed."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self.threads: list[Thread] = []
        self.alive = True
        self.stalled_until = 0.0

    def now(self) -> float:
        return self._timeline.now

    def wall(self) -> float:
        return EPOCH + self._timeline.now

    def crowding(self) -> float:
        return 1.0

    def queue(self) -> "VirtualQueue":
        return VirtualQueue(self)

    def spawn(self, function: Callable[[], object], name: str) -> Callable[[], None]:
        done = self.queue()

        def run() -> None:
            function()
            done.put(None)

        thread = Thread(run, self)
        if isinstance(current := getcurrent(), Thread) and current.parent is not None:
            thread.parent = current.parent
        self.threads.append(thread)
        self.wake(thread, 0)
        return lambda: done.get(timeout=1e9)

    def after(self, delay: float, action: Callable[[], None]) -> None:
        """Schedules an action. A stall of this process delays it, and its death cancels it."""

        def attempt() -> None:
            if self.alive and self.now() < self.stalled_until:
                self._timeline.after(self.stalled_until - self.now(), attempt)
            elif self.alive:
                action()

        self._timeline.after(delay, attempt)

    def wake(self, thread: Thread, delay: float) -> None:
        wait = thread.waits

        def resume() -> None:
            if thread.waits == wait:
                thread.waits += 1
                thread.switch()

        self.after(delay, resume)

    def sleep(self, seconds: float) -> None:
        """Suspends the calling thread for `seconds`, or until something wakes it."""
        thread = getcurrent()
        assert isinstance(thread, Thread) and thread.parent is not None
        if not self.alive:
            raise GreenletExit
        # The minimum is large enough to change the clock's float value.
        self.wake(thread, max(seconds, 1e-9 * max(1.0, self.now())))
        running = _leave_asyncio()
        try:
            thread.parent.switch()
        finally:
            _rejoin_asyncio(*running)

    def kill(self) -> None:
        self.alive = False
        for thread in self.threads:
            thread.throw()  # unwinds its stack; nothing that a dead process sends is delivered


class VirtualQueue:
    """A queue that waits in virtual time. It supports only one consumer."""

    def __init__(self, clock: VirtualClock) -> None:
        self._clock = clock
        self._items: deque[Any] = deque()
        self._waiter: Thread | None = None

    def put(self, item: Any) -> None:
        self._items.append(item)
        if self._waiter is not None:
            self._clock.wake(self._waiter, 0)
            self._waiter = None

    def get(self, *, timeout: float) -> Any:
        if not self._items:
            self._waiter = getcurrent()  # type: ignore[assignment]
            self._clock.sleep(timeout or POLL_COST)
            self._waiter = None
        if not self._items:
            raise queue.Empty
        return self._items.popleft()

    def empty(self) -> bool:
        return not self._items


@contextmanager
def virtual_sleep() -> Iterator[None]:
    """Makes `time.sleep` virtual inside simulated tasks, and hides the caller's event loop."""
    real = time.sleep

    def sleep(seconds: Any, /) -> None:
        thread = getcurrent()
        if isinstance(thread, Thread) and seconds >= 0:
            thread.is_asleep = True
            thread.clock.sleep(seconds)
            thread.is_asleep = False
        else:
            real(seconds)

    time.sleep = sleep
    running = _leave_asyncio()  # the caller may be in an event loop, as in a notebook
    try:
        yield
    finally:
        time.sleep = real
        _rejoin_asyncio(*running)


def _leave_asyncio() -> tuple[Any, Any]:
    """Clears asyncio's running loop and task, and returns them for `_rejoin_asyncio`.

    Greenlets share one real thread. asyncio stores the running loop per real thread, and from
    Python 3.14 the running task too.
    """
    loop: Any = asyncio._get_running_loop()
    task = loop and asyncio.current_task(loop)
    if task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    return loop, task


def _rejoin_asyncio(loop: Any, task: Any) -> None:
    asyncio._set_running_loop(loop)
    if task:
        asyncio._enter_task(loop, task)
