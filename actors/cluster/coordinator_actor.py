"""The coordinator's process: carries out its instructions on Ray, and brings it the events.

It owns the task actors, so Ray ends them if it dies, and the driver owns it in the same way.
"""

import asyncio
import secrets
import time
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError

from rainband.topology.core.errors import TopologyFailed
from rainband.topology.core.graph import Program

from ..control import messages
from ..control.coordinator import Coordinator
from ..control.messages import TICK_INTERVAL, Died, Event, Heard, Launch, Nodes, Tick
from ..control.status import Outcome, Status
from ..task.failures import user_traceback
from ..task.protocol import Command
from ..wire.assignment import Slot
from ..wire.frames import RunKey
from . import placement
from .mail import Mail, Mailbag, Print, Started

EXIT_WAIT = 5.0


class CoordinatorActor:
    def __init__(self, program: Program, driver_node: str, driver_path: list[str]) -> None:
        key = RunKey(secrets.token_bytes(8), secrets.token_bytes(32))
        self._run = key.run.hex()
        self._logic = Coordinator(program, key, secrets.randbits(64))
        self._driver_node = driver_node
        self._driver_path = driver_path
        self._actors: dict[int, tuple[Any, asyncio.Queue[Command | None]]] = {}
        self._listeners: set[asyncio.Task[None]] = set()
        self._jobs: set[asyncio.Task[None]] = set()
        self._mailbag = Mailbag()
        self._started = False

    async def begin(self) -> None:
        self._spawn(self._tick())

    async def handle(self, event: Event) -> None:
        self._handle(event)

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
                case messages.Launch() if not instruction.spec.step.in_driver:
                    self._launch(instruction)
                case messages.Send(life=life, command=command) if life in self._actors:
                    self._actors[life][1].put_nowait(command)
                case messages.Kill(life=life) if life in self._actors:
                    actor, commands = self._actors.pop(life)
                    commands.put_nowait(None)
                    ray.kill(actor)
                case messages.Launch() | messages.Send():
                    self._mailbag.put(instruction)
                case messages.Finish(outcome=outcome):
                    self._spawn(self._finish(outcome))
        if not self._started and self._logic.started_at is not None:
            self._started = True
            self._mailbag.put(Started(self._logic.assignment()))

    async def _tick(self) -> None:
        while self._logic.outcome is None:
            self._handle(Tick())
            await asyncio.sleep(TICK_INTERVAL)

    async def _survey(self) -> None:
        self._handle(Nodes(await asyncio.to_thread(placement.survey, self._run, self._driver_node)))

    def _launch(self, launch: Launch) -> None:
        actor = placement.start_task(launch, self._driver_path)
        commands: asyncio.Queue[Command | None] = asyncio.Queue()
        self._actors[launch.life] = actor, commands
        self._spawn(self._command(launch.life, actor, commands))
        listener = self._spawn(self._listen(launch.life, actor))
        self._listeners.add(listener)
        listener.add_done_callback(self._listeners.discard)

    async def _command(
        self, life: int, actor: Any, commands: asyncio.Queue[Command | None]
    ) -> None:
        try:
            while command := await commands.get():
                await actor.command.remote(command)  # one at a time, which keeps their order
        except RayError as error:
            self._handle(Died(life, f"its process died ({placement.cause(error)})"))

    async def _listen(self, life: int, actor: Any) -> None:
        """A call is always outstanding, so a death is noticed at once."""
        try:
            while True:
                report, notices, printed = await actor.news.remote()
                if printed:
                    await self._mailbag.put_when_there_is_room(Print(printed))
                self._handle(Heard(life, report, notices))
        except RayError as error:
            self._handle(Died(life, f"its process died ({placement.cause(error)})"))

    async def _finish(self, outcome: Outcome) -> None:
        if self._listeners:  # each ends when its actor is gone
            await asyncio.wait(self._listeners, timeout=EXIT_WAIT)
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
