"""The coordinator's process: carries out its instructions on Ray, and brings it the events.

It owns the task actors, so Ray ends them if it dies, and the driver owns it in the same way.
"""

import asyncio
import itertools
import logging
import os
import secrets
import sys
import time
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError

from rainband.topology.core.errors import TopologyFailed
from rainband.topology.core.graph import MAX_TASKS, Program

from ..control import messages
from ..control.coordinator import Coordinator
from ..control.messages import (
    TICK_INTERVAL,
    Ask,
    Died,
    Event,
    Heard,
    Launch,
    Nodes,
    Question,
    Reply,
    Tick,
)
from ..control.status import Outcome, Status
from ..store.store import Store, StoreRequest
from ..task.failures import user_traceback
from ..task.protocol import Command, Stop
from ..wire.assignment import Slot
from ..wire.frames import RunKey
from . import placement
from .mail import Mail, Mailbag, Print, Started
from .output import Printed
from .remote import RayCoordinator, cause
from .task_actor import Driver

EXIT_WAIT = 5.0


class CoordinatorActor:
    def __init__(self, program: Program, driver: Driver) -> None:
        key = RunKey(secrets.token_bytes(8), secrets.token_bytes(32))
        self._run = key.run.hex()
        epoch = time.time() - time.monotonic()
        self._logic = Coordinator(program, key, secrets.randbits(64), epoch)
        self._store = Store(program.storage, self._run)
        self._questions: dict[int, asyncio.Future[Reply]] = {}
        self._asked = itertools.count()
        self._driver = driver
        self._self = ray.get_runtime_context().current_actor
        self._actors: dict[int, Any] = {}
        self._commands: dict[int, asyncio.Queue[Command]] = {}
        self._watchers: set[asyncio.Task[None]] = set()
        self._jobs: set[asyncio.Task[None]] = set()
        self._mailbag = Mailbag()
        self._started = False

    async def begin(self) -> None:
        self._spawn(self._tick())

    async def handle(self, event: Event) -> None:
        self._handle(event)

    async def ask(self, question: Question) -> Reply:
        number = next(self._asked)
        reply = self._questions[number] = asyncio.Future[Reply]()
        self._handle(Ask(number, question))
        return await reply

    async def hear(self, heard: Heard, printed: Printed) -> None:
        if printed:
            await self._mailbag.put_when_there_is_room(Print(printed))
        self._handle(heard)

    async def command(self, life: int) -> Command:
        """Waits for a task's next command. It asks for one at a time, which keeps their order."""
        return await self._commands[life].get() if life in self._commands else Stop()

    async def mail(self) -> list[Mail]:
        """Waits until there is something for the driver."""
        return await self._mailbag.take()

    async def status(self) -> Status:
        return self._logic.status(time.monotonic())

    async def assignment(self) -> dict[int, Slot]:
        return self._logic.assignment()

    def _handle(self, event: Event) -> None:
        for instruction in self._logic.handle(event, time.monotonic()):
            match instruction:
                case messages.Survey():
                    self._spawn(self._survey())
                case messages.Launch():
                    self._launch(instruction)
                case messages.Send(life=life, command=command):
                    self._commands[life].put_nowait(command)
                case messages.Kill(life=life):
                    self._kill(life)
                case messages.Wake(after=after):
                    self._spawn(self._wake(after))
                case Reply(number=number):
                    self._questions.pop(number).set_result(instruction)
                case messages.Finish(outcome=outcome):
                    self._spawn(self._finish(outcome))
                case _:
                    self._spawn(self._use_store(instruction))
        if not self._started and self._logic.started_at is not None:
            self._started = True
            self._mailbag.put(Started(self._logic.assignment()))

    async def _tick(self) -> None:
        while self._logic.outcome is None:
            self._handle(Tick())
            await asyncio.sleep(TICK_INTERVAL)

    async def _wake(self, after: float) -> None:
        await asyncio.sleep(after)
        self._handle(Tick())

    async def _use_store(self, request: StoreRequest) -> None:
        self._handle(await asyncio.to_thread(self._store.perform, request))

    async def _survey(self) -> None:
        self._handle(Nodes(await asyncio.to_thread(placement.survey, self._run, self._driver.node)))

    def _launch(self, launch: Launch) -> None:
        self._commands[launch.life] = asyncio.Queue()
        if launch.spec.step.in_driver:
            return self._mailbag.put(launch)
        actor = self._actors[launch.life] = placement.new_actor(launch)
        watcher = self._spawn(self._watch(launch, actor))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)

    def _kill(self, life: int) -> None:
        self._commands.pop(life).put_nowait(Stop())  # ends the call that waits for one
        if life in self._actors:
            ray.kill(self._actors.pop(life))

    async def _watch(self, launch: Launch, actor: Any) -> None:
        try:
            await actor.run.remote(launch, self._self, self._driver)
        except RayError as error:
            self._handle(Died(launch.life, f"its process died ({cause(error)})"))

    async def _finish(self, outcome: Outcome) -> None:
        if self._watchers:  # each ends when its actor is gone
            await asyncio.wait(self._watchers, timeout=EXIT_WAIT)
        for job in self._jobs - {asyncio.current_task()}:
            job.cancel()
        self._mailbag.put(outcome)

    def _spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        job = asyncio.create_task(coroutine)
        self._jobs.add(job)
        job.add_done_callback(self._job_done)
        return job

    def _job_done(self, job: asyncio.Task[None]) -> None:
        self._jobs.discard(job)
        if not job.cancelled() and (error := job.exception()):
            failure = TopologyFailed(
                f"The coordinator failed: {error!r}", traceback=user_traceback(error)
            )
            status = replace(self._logic.status(time.monotonic()), state="failed")
            self._mailbag.put(Outcome(status, failure))


_CoordinatorActor: Any = ray.remote(CoordinatorActor)


def start_coordinator(program: Program) -> RayCoordinator:
    # Beside the driver, whose death ends the run anyway, so that any other node may be lost.
    node = ray.get_runtime_context().get_node_id()
    options = _CoordinatorActor.options(
        num_cpus=0,
        max_concurrency=2 * MAX_TASKS + 1000,  # each task has two calls open at most
        enable_task_events=False,
        **placement.on_node(node),
    )
    driver = Driver(node, [os.path.abspath(entry) for entry in sys.path], logging.root.level)
    return RayCoordinator(options.remote(program, driver))
