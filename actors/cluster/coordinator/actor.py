"""The coordinator's Ray actor: the methods that the driver, the tasks and operators call.

This actor owns the task actors, so Ray ends them if it dies. In the same way the driver owns this
actor, unless the topology was submitted.
"""

import asyncio
import contextlib
import dataclasses
import logging
import secrets
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

import ray

from rainband.actors.control.events import Abort, Event, Heard, Question, Reply
from rainband.actors.protocol.messages import Command, Drain, SetActive
from rainband.actors.status.result import Outcome, Status
from rainband.actors.store.manifest import Manifest
from rainband.actors.store.store import Inheritance
from rainband.actors.wire.assignment import Slot
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.graph import MAX_TASKS, Program

from ..base import endings, fitness, process
from ..base.directory import NAMESPACE, Entry
from ..base.importing import DriverCode
from ..base.mail import Mail, Mailbag, Print
from ..base.printing import Printed
from ..base.remote import RayCoordinator
from ..task_process.actor import DriverEnvironment
from ..task_process.tap_sender import Watch
from . import placement, replace
from .effects import Effects
from .journal import Journal, Line, Point

T = TypeVar("T")

# Seconds for which a submitted topology's status stays available after it has ended.
LINGER = 24 * 3600


class CoordinatorActor:
    def __init__(self, version: str, submitted: bool) -> None:
        fitness.require_version(version)
        process.allow_many_files()
        self._self = ray.get_runtime_context().current_actor
        self._mailbag = None if submitted else Mailbag()
        self._journal = Journal()
        self._prepared = asyncio.Event()
        self._jobs: set[asyncio.Task[Any]] = set()
        self._begun = False
        self._exported: Inheritance | None = None
        if submitted:  # the driver may die before it has sent the topology
            self._self.abandon_unless_begun.remote()

    # For the driver.

    async def prepare(self, program: Program, driver: DriverEnvironment) -> None:
        self._program, self._driver = program, driver
        self._effects = self._new_effects(None)
        self._prepared.set()

    async def begin(self) -> None:
        await self._prepared.wait()
        self._effects.begin()

    async def mail(self) -> list[Mail]:
        """Waits until there are messages for the driver, and returns them."""
        assert self._mailbag
        return await self._mailbag.take()

    async def take_over(self, old: Any | None, resume: bool) -> Exception | None:
        """Starts a submitted topology in place of `old`, even if the caller dies meanwhile."""
        self._begun = True
        await self._prepared.wait()
        return await asyncio.shield(self._spawn(self._take_over(old, resume)))

    async def abandon_unless_begun(self) -> None:
        await asyncio.sleep(fitness.PATIENCE)
        if not self._begun:
            ray.kill(self._self)

    # For tasks.

    async def hear(self, heard: Heard, printed: Printed) -> None:
        if printed and (origin := self._effects.origin(heard.life)):
            self._journal.write(*origin, "".join(text for _, text in printed))
        if printed and self._mailbag:
            await self._mailbag.put_when_there_is_room(Print(printed))
        self._effects.hear(heard)

    async def command(self, life: int) -> Command | Watch:
        return await self._effects.next_command(life)

    # For operators.

    async def version(self) -> str:
        await self._prepared.wait()
        return fitness.version()

    async def handle(self, event: Event) -> None:
        await self._prepared.wait()
        self._effects.handle(event)

    async def ask(self, question: Question) -> Reply:
        return await self._effects.ask(question)

    async def status(self) -> Status:
        await self._prepared.wait()
        outcome = self._effects.outcome
        return outcome.status if outcome else self._effects.logic.status(time.monotonic())

    async def assignment(self) -> dict[int, Slot]:
        return {} if self._effects.outcome else self._effects.logic.assignment()

    async def outcome(self, patience: float | None) -> Outcome | None:
        effects = self._effects
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(effects.over.wait(), patience)
        return effects.outcome

    async def stop(self, drain: bool) -> Outcome | None:
        self._effects.handle(Drain() if drain else Abort())
        return await self.outcome(None)

    async def watch(self, watch: Watch) -> int | None:
        return self._effects.forward(watch)

    async def lines(self, after: int) -> list[Line]:
        return self._journal.lines(after)

    async def points(self, after: float) -> list[Point]:
        return self._journal.points(after)

    # For the coordinator that replaces this one.

    async def manifest(self) -> Manifest | None:
        return self._effects.logic.checkpoints.manifest

    async def export_checkpoint(self, location: str | None, node: str) -> Inheritance:
        """Returns the last checkpoint, for a replacement on `node` with that `checkpoints=`.

        An equal path may be another folder, on another node. So its files are always on offer.
        """
        own = self._exported = await self._effects.bequeath()
        overrules = location == self._program.storage.location
        return Inheritance(own.manifest, self._effects.access.relayed(node), overrules)

    async def reclaim(self) -> None:
        """Takes the location of a topology that is over back from a replacement that failed."""
        own, self._exported = self._exported, None
        if own:
            await self._effects.reclaim(own)

    async def restart(self, active: bool) -> Exception | None:
        """Resumes this topology from where it was drained, after its replacement failed."""
        own, self._exported = self._exported or await self._effects.bequeath(), None
        await asyncio.to_thread(self._effects.access.close)
        endings.discard(endings.run_id(self._self))
        graph = self._effects.logic.roster.graph  # with the task counts of its last rebalance
        self._program = dataclasses.replace(self._program, graph=graph)
        self._effects = self._new_effects(own)
        self._effects.handle(SetActive(active))
        return await self._start()

    def _new_effects(self, inherited: Inheritance | None) -> Effects:
        around = self._self, self._journal, self._mailbag
        return Effects(self._program, self._driver, inherited, *around)

    async def _take_over(self, old: Any | None, resume: bool) -> Exception | None:
        async def start(inherited: Inheritance | None) -> Exception | None:
            self._effects = self._new_effects(inherited)
            if error := await self._start():
                await self._effects.withdraw()
            return error

        try:
            if old is not None and resume:
                error = await replace.replace(old, self._program, self._driver, start)
            else:
                error = await start(None)
        except Exception as unforeseen:
            error = RuntimeError(f"The topology could not be submitted: {unforeseen!r}")
        if error and not isinstance(error, Warning):
            asyncio.get_running_loop().call_later(1, ray.kill, self._self)  # after the reply
        elif old is not None:
            ray.kill(old)
        return error

    async def _start(self) -> Exception | None:
        effects = self._effects
        effects.begin()
        await effects.under_way.wait()
        if effects.logic.started_at is None:
            assert effects.outcome
            return effects.outcome.error or TopologyError("It was killed before it had started.")
        self._spawn(self._linger(effects))
        return None

    async def _linger(self, effects: Effects) -> None:
        await effects.over.wait()
        await asyncio.sleep(LINGER)
        if effects is self._effects:
            ray.kill(self._self)

    def _spawn(self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        job = asyncio.create_task(coroutine)
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        return job


_CoordinatorActor: Any = ray.remote(CoordinatorActor)


def new_coordinator(program: Program, entry: Entry | None, code: DriverCode) -> RayCoordinator:
    """Starts a coordinator actor. With an `entry`, it is detached and takes that name."""
    # Use the driver's node. Losing that node ends the run anyway, and so the run can survive the
    # loss of any other.
    node = ray.get_runtime_context().get_node_id()
    named = entry or Entry(program.graph.name, True, secrets.randbits(48))
    actor = _CoordinatorActor.options(
        name=named.actor_name,
        namespace=NAMESPACE,
        lifetime="detached" if entry else None,
        num_cpus=0,
        max_concurrency=2 * MAX_TASKS + 1000,  # each task has two calls open at most
        enable_task_events=False,
        **placement.on_node(node),
    ).remote(fitness.version(), entry is not None)
    prepared = actor.prepare.remote(program, DriverEnvironment(node, logging.root.level, code))
    return RayCoordinator(actor, entry, prepared)
