"""Runs an `AsyncBolt`: starts its calls, and sends what each has emitted when it is done."""

import asyncio
import contextlib
import copy
import inspect
import math
import queue
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rainband.actors.task.metrics.stopwatch import Doing
from rainband.topology.components.asynchronous import AsyncBolt
from rainband.topology.core.errors import EmitError, as_exception
from rainband.topology.core.tuples import Tuple

from ..task import BoltTask
from .event_loop import SteppedLoop
from .plain import Caller

GLANCE = 0.002  # how long to poll the loop's files, if the task's wait cannot include them
RATE_SLACK = 0.01  # seconds of missed calls that a task which woke late may make up
CANCEL_GRACE = 2.0
_ROUTED = frozenset(["emit", "emit_direct", "emit_delete", "reject", "fail"])


@dataclass(eq=False)
class AsyncCall:
    tup: Tuple
    began: float
    key: Any = None  # of the tuple, if the bolt has state
    staged: tuple[list[Any], int] = field(default_factory=lambda: ([], 0))
    attempts: int = 0
    done: bool = False
    error: BaseException | None = None


_call: ContextVar[AsyncCall] = ContextVar("call")


class AsyncCaller(Caller):
    holds = True

    def __init__(self, task: BoltTask) -> None:
        super().__init__(task)
        assert isinstance(task.bolt, AsyncBolt)
        self._bolt = task.bolt
        self._clock = task.clock
        self._loop = SteppedLoop(self._clock)
        self._watched = task.worker.watch(None)
        self._calls: dict[AsyncCall, asyncio.Task[None]] = {}  # in the order of their tuples
        self._done: deque[AsyncCall] = deque()
        self._next_slot = -math.inf
        self._routed = False

    def make_handler(self) -> Callable[[Tuple], object]:
        rate = self._bolt.rate
        tasks = 1 if rate is None else self._bolt.task.count
        self._spacing = 0.0 if rate is None else tasks / rate
        # Stagger the tasks, or all would make their calls at the same moments.
        self._next_slot = self._clock.now() + self._spacing * self._bolt.task.index / tasks
        return self._take

    def complete(self, callback: Callable[[], Any]) -> None:
        if not self._routed:
            self._route_emits()

        async def run() -> None:
            if inspect.isawaitable(result := callback()):
                await result

        task = self._loop.create_task(run())
        self._run_alone(task.done, math.inf)
        task.result()

    def work(self) -> None:
        if self._calls:
            self.task.watched(self._loop.step, name="process")
        else:
            self._loop.step()  # for coroutines that open() has left running
        while self._done:
            call = self._done.popleft()
            if not self._bolt.ordered:
                self._finish(call)
        while self._bolt.ordered and self._calls and (first := next(iter(self._calls))).done:
            self._finish(first)

    def make_room(self) -> None:
        while not self._has_room():
            self.work()
            if not self._has_room():
                crowded = len(self._calls) >= self._bolt.concurrency
                self._wait(math.inf if crowded else self._next_slot - self._clock.now())

    def drain(self) -> None:
        while self._calls:
            self.work()
            if self._calls:
                self._wait(math.inf)

    def until_due(self) -> float:
        wait = self._loop.due - self._loop.time()
        if not self._watched and self._calls and self._loop.awaits_the_world() and wait > 0:
            self._loop.wait(wait := min(wait, GLANCE))
        return wait

    def is_calling(self) -> bool:
        return bool(self._calls)

    def abandon(self) -> None:
        self._cancel(list(self._calls.values()))
        self._calls.clear()

    def close(self) -> None:
        self._cancel([*asyncio.all_tasks(self._loop)])
        self._run_alone(self._loop.create_task(self._loop.shutdown_asyncgens()).done, CANCEL_GRACE)
        self._loop.close()

    def _has_room(self) -> bool:
        return len(self._calls) < self._bolt.concurrency and self._clock.now() >= self._next_slot

    def wait(self, seconds: float, why: Doing) -> None:
        with self._loop.attended():
            self.task.worker.watch(self._loop.descriptor)
            try:
                super().wait(seconds, why)
            finally:  # only this caller reads the file, so any other wait would end at once
                self.task.worker.watch(None)

    def _wait(self, longest: float) -> None:
        self.wait(min(self.until_due(), longest), Doing.BUSY)

    def _take(self, tup: Tuple) -> None:
        call, state, before = AsyncCall(tup, self._clock.now()), self.task.state, None
        if state:
            call.key = state.key_of(tup)
            before = state.in_hand.get(call.key)
        if before is None:
            self._book()
        task = self._calls[call] = self._loop.create_task(self._run(call, before))
        if state:
            state.in_hand[call.key] = task
        task.add_done_callback(partial(self._ended, call))
        self._loop.due = -math.inf
        if not self._has_room():
            self.task.worker.attention.ask()

    def _book(self) -> float:
        """Reserves the next call that `rate` allows, and returns the seconds until it may start."""
        slot = max(self._next_slot, self._clock.now() - RATE_SLACK)
        self._next_slot = slot + self._spacing
        return slot - self._clock.now()

    async def _run(self, call: AsyncCall, before: "asyncio.Task[None] | None") -> None:
        """Makes a call, once the call `before` it with the same key has ended."""
        _call.set(call)
        if before is not None:
            await asyncio.wait([before])
            await asyncio.sleep(self._book())
            before = None  # or a hot key's calls would keep each other alive
        retries, limit = self.task.retries, self.task.spec.step.timeout
        while True:
            call.attempts += 1
            call.staged = [], 0
            tup = copy.deepcopy(call.tup) if retries.repeats else call.tup
            self.collector.enter(tup, call.tup)
            self.collector.leave()
            try:
                async with asyncio.timeout(limit) as timer:
                    returned = await self._bolt.process(tup)  # type: ignore[func-returns-value]
                    return self.collector.note_return("process", returned)
            except (Exception, SystemExit) as raised:
                error = as_exception(raised)
                if timer.expired():
                    error.args = (f"process() ran past its timeout of {limit:g} s",)
                if (delay := retries.delay(call.tup, error, call.attempts)) is None:
                    raise error from error.__cause__
            await asyncio.sleep(delay)
            await asyncio.sleep(self._book())

    def _ended(self, call: AsyncCall, task: asyncio.Task[None]) -> None:
        cancelled = RuntimeError("process() was cancelled, or awaited something that was")
        call.done, call.error = True, cancelled if task.cancelled() else task.exception()
        self._done.append(call)
        self.task.worker.meter.execute.observe(self._clock.now() - call.began)

    def _finish(self, call: AsyncCall) -> None:
        task, state = self._calls.pop(call), self.task.state
        if state and state.in_hand.get(call.key) is task:
            del state.in_hand[call.key]
        self.collector.enter(call.tup, call.tup)
        if isinstance(call.error, Exception):
            self.task.retries.give_up(call.tup, call.error, call.attempts)
        elif call.error:
            raise call.error
        else:
            self.collector.swap_staged(*call.staged)
            self.collector.send_staged()
        self.collector.release(call.tup)
        self.collector.leave()

    def _route_emits(self) -> None:
        """Puts a `_Routed` between the bolt and its collector, to tell concurrent calls apart."""
        self._routed = True
        object.__setattr__(self._bolt, "_output_collector", _Routed(self.collector, self._loop))
        for method in ("emit", "emit_many", "emit_direct", "emit_delete"):
            vars(self._bolt).pop(method, None)  # the short cut to the collector

    def _cancel(self, tasks: list[asyncio.Task[Any]]) -> None:
        for task in tasks:
            task.cancel()
        self._run_alone(lambda: all(task.done() for task in tasks), CANCEL_GRACE)

    def _run_alone(self, until: Callable[[], bool], longest: float) -> None:
        """Runs the event loop without reading the task's socket, as any `open` or `close` does."""
        deadline, nothing = self._clock.now() + longest, self._clock.queue()
        self._loop.step()
        while not until() and self._clock.now() < deadline:
            wait = max(min(self._loop.due - self._loop.time(), 1.0), 0)
            with self._loop.attended(), contextlib.suppress(queue.Empty):
                if self._watched or self._loop.awaits_the_world():
                    self._loop.wait(wait := wait if self._watched else min(wait, GLANCE))
                if not self._watched:
                    nothing.get(timeout=wait)
            self._loop.step()


class _Routed:
    """Anchors each emit to the input of the call that made it, and stages it with that call."""

    def __init__(self, collector: Any, loop: SteppedLoop) -> None:
        self._collector = collector
        self._loop = loop

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._collector, name)
        in_call = name in _ROUTED and self._loop.is_running()
        return partial(self._within_call, method) if in_call else method

    def _within_call(self, method: Callable[..., None], *arguments: Any) -> None:
        call, collector = _call.get(None), self._collector
        if call is None or call.done:
            raise EmitError(
                "a coroutine can emit only while the process() that started it runs. Await it."
            )
        collector.enter(call.tup, call.tup)
        collector.swap_staged(*call.staged)
        collector.staging = True
        try:
            method(*arguments)
        finally:
            call.staged, collector.staging = collector.swap_staged([], 0), False
            collector.leave()
