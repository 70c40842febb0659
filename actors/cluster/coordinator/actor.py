"""The coordinator's Ray actor: the methods that the driver, the tasks and operators call.

This actor owns the task actors, so Ray ends them if it dies. In the same way the driver owns this
actor, unless the topology was submitted. If that has a `checkpoints=` location, Ray restarts this
actor after a death, and it carries on from there.
"""

import asyncio
import contextlib
import dataclasses
import logging
import secrets
import time
import warnings
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rainband.actors.control import wishes
from rainband.actors.control.events import Abort, Event, Heard, Question, Reply
from rainband.actors.protocol.messages import Command, Drain, SetActive, Stop
from rainband.actors.status.result import Outcome, Status
from rainband.actors.store.folders import failure_of
from rainband.actors.store.manifest import Manifest, StoreError, Wanted
from rainband.actors.store.requests import PATIENCE
from rainband.actors.store.store import Inheritance
from rainband.actors.wire.assignment import Slot
from rainband.topology.core.errors import TopologyError, TopologyFailed
from rainband.topology.core.graph import MAX_TASKS, Program

from ..base import endings, fitness, process
from ..base.directory import NAMESPACE, Entry
from ..base.importing import DriverCode
from ..base.mail import Mail, Mailbag, Print
from ..base.printing import Printed
from ..base.remote import RayCoordinator
from ..task_process.actor import DriverEnvironment
from ..task_process.tap_sender import Watch
from . import access, placement, replace
from .effects import Effects
from .journal import Journal, Line, Point
from .submission import Kept, Predecessor, Submission

T = TypeVar("T")

_log = logging.getLogger("rainband")

# Seconds for which a submitted topology's status stays available after it has ended.
LINGER = 24 * 3600


class CoordinatorActor:
    def __init__(self, version: str, submission: Submission | None) -> None:
        fitness.require_version(version)
        process.allow_many_files()
        self._self = ray.get_runtime_context().current_actor
        self._mailbag = None if submission else Mailbag()
        self._journal = Journal()
        self._prepared = asyncio.Event()
        self._jobs: set[asyncio.Task[Any]] = set()
        self._submission = submission
        self._starting: asyncio.Task[Exception | None] | None = None
        self._exported: Inheritance | None = None
        if submission and _is_restarted():
            self._journal = Journal(time.time_ns() // 1000)  # past every line that has been read
            self._starting = self._spawn(self._come_back(submission))
        elif submission:  # the driver may die before it has sent the topology
            self._self.abandon_unless_begun.remote()

    # For the driver.

    async def prepare(self, program: Program, driver: DriverEnvironment) -> None:
        self._program, self._driver = program, driver
        self._effects = self._new_effects(None, None)
        self._prepared.set()

    async def begin(self) -> None:
        await self._prepared.wait()
        self._effects.begin()

    async def mail(self) -> list[Mail]:
        """Waits until there are messages for the driver, and returns them."""
        assert self._mailbag
        return await self._mailbag.take()

    async def take_over(self) -> Exception | None:
        """Starts a submitted topology in place of any other, even if the caller dies meanwhile."""
        assert self._submission
        self._starting = self._starting or self._spawn(self._take_over(self._submission))
        return await asyncio.shield(self._starting)

    async def abandon_unless_begun(self) -> None:
        await asyncio.sleep(fitness.PATIENCE)
        if not self._starting:
            ray.kill(self._self)

    # For tasks.

    async def hear(self, heard: Heard, printed: Printed) -> None:
        if not self._prepared.is_set():  # it is from a task of the coordinator that died
            return
        if printed and (origin := self._effects.origin(heard.life)):
            self._journal.write(*origin, "".join(text for _, text in printed))
        if printed and self._mailbag:
            await self._mailbag.put_when_there_is_room(Print(printed))
        self._effects.hear(heard)

    async def command(self, life: int) -> Command | Watch:
        return await self._effects.next_command(life) if self._prepared.is_set() else Stop()

    # For operators.

    async def version(self) -> str:
        await self._prepared.wait()
        return fitness.version()

    async def handle(self, event: Event) -> None:
        await self._prepared.wait()
        self._effects.handle(event)
        await self._effects.remembered()

    async def ask(self, question: Question) -> Reply:
        await self._prepared.wait()
        reply = await self._effects.ask(question)
        await self._effects.remembered()
        return reply

    async def status(self) -> Status:
        await self._prepared.wait()
        outcome = self._effects.outcome
        return outcome.status if outcome else self._effects.logic.status(time.monotonic())

    async def assignment(self) -> dict[int, Slot]:
        await self._prepared.wait()
        return {} if self._effects.outcome else self._effects.logic.assignment()

    async def outcome(self, patience: float | None) -> Outcome | None:
        await self._prepared.wait()
        effects = self._effects
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(effects.over.wait(), patience)
        return effects.outcome

    async def stop(self, drain: bool) -> Outcome | None:
        await self._prepared.wait()
        self._effects.handle(Drain() if drain else Abort())
        return await self.outcome(None)

    async def watch(self, watch: Watch) -> int | None:
        await self._prepared.wait()
        return self._effects.forward(watch)

    async def lines(self, after: int) -> list[Line]:
        return self._journal.lines(after)

    async def points(self, after: float) -> list[Point]:
        return self._journal.points(after)

    async def delete_program(self) -> None:
        if self._submission:
            await _briefly(self._submission.delete)

    # For the coordinator that replaces this one.

    async def manifest(self) -> Manifest | None:
        await self._prepared.wait()
        return self._effects.logic.checkpoints.manifest

    async def export_checkpoint(self, location: str | None, node: str) -> Inheritance:
        """Returns the last checkpoint, for a replacement on `node` with that `checkpoints=`.

        An equal path may be another folder, on another node. So its files are always on offer.
        """
        await self._prepared.wait()
        own = self._exported = self._exported or await self._effects.bequeath()
        overrules = location == self._program.storage.location
        return Inheritance(own.manifest, self._effects.access.relayed(node), overrules)

    async def reclaim(self) -> None:
        """Takes the location of a topology that is over back from a replacement that failed."""
        own, self._exported = self._exported, None
        if own:
            await self._effects.reclaim(own)

    async def restart(self, active: bool) -> Exception | None:
        """Resumes this topology from where it was drained, after its replacement failed."""
        await self._prepared.wait()
        if not self._effects.logic.outcome:  # the call has been repeated
            await self._effects.under_way.wait()
            return None
        own, self._exported = self._exported or await self._effects.bequeath(), None
        await asyncio.to_thread(self._effects.access.close)
        endings.discard(endings.run_id(self._self))
        graph = self._effects.logic.roster.graph  # with the task counts of its last rebalance
        self._program = dataclasses.replace(self._program, graph=graph)
        self._effects = self._new_effects(own, self._new_wanted())
        self._effects.handle(SetActive(active))
        return await self._start()

    def _new_effects(self, inherited: Inheritance | None, wanted: Wanted | None) -> Effects:
        around = self._self, self._journal, self._mailbag
        return Effects(self._program, self._driver, inherited, *around, wanted)

    def _new_wanted(self) -> Wanted | None:
        submission = self._submission
        return Wanted(submission.id) if submission and submission.place else None

    async def _come_back(self, submission: Submission) -> Exception | None:
        """Carries on after a death, from wherever the coordinator before had got to."""
        try:
            kept = await _load(submission)
        except Exception as error:
            _log.error("The coordinator has died, and cannot carry on: %s", error)
            asyncio.get_running_loop().call_later(1, ray.kill, self._self)  # after any reply
            return TopologyFailed(f"The coordinator has died, and cannot carry on: {error}")
        self._program, self._driver, wanted = kept.program, kept.driver, None
        if kept.has_started or (kept.own and kept.own == kept.newest):
            where = submission.folder.shown
            self._program, wanted = wishes.revived(kept.program, submission.id, kept.newest, where)
        self._effects = self._new_effects(None, wanted)
        self._effects.logic.checkpoints.manifest = kept.own or kept.newest if wanted else None
        self._prepared.set()
        if not kept.has_started:
            return await self._take_over(submission, is_kept=True)
        _kill_predecessor(submission)
        self._effects.begin()
        self._spawn(self._linger(self._effects))
        return None

    async def _take_over(self, submission: Submission, is_kept: bool = False) -> Exception | None:
        async def start(inherit: replace.Inherit | None) -> Exception | None:
            if not self._effects.logic.wishes.is_revived:  # or else the location has its state
                inherited = await inherit() if inherit else None
                self._effects = self._new_effects(inherited, self._new_wanted())
            if error := await self._start():
                await self._effects.withdraw()
            return error

        await self._prepared.wait()
        old, program = submission.predecessor, self._program
        try:
            error = None if is_kept else await _keep(submission, program, self._driver)
            if not error and old and old.resume and (actor := old.entry.actor()):
                is_checked = self._effects.logic.wishes.is_revived
                error = await replace.replace(
                    actor, old.state, program, self._driver, start, is_checked
                )
            elif not error:
                error = await start(None)
        except Exception as unforeseen:
            error = RuntimeError(f"The topology could not be submitted: {unforeseen!r}")
        if error and not isinstance(error, Warning):
            await _briefly(submission.delete)
            asyncio.get_running_loop().call_later(1, ray.kill, self._self)  # after the reply
        else:
            await _briefly(submission.mark_started)
            _kill_predecessor(submission)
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
            await self.delete_program()
            ray.kill(self._self)

    def _spawn(self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        job = asyncio.create_task(coroutine)
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        return job


def _is_restarted() -> bool:
    with warnings.catch_warnings(action="ignore"):  # Ray warns of its own use of an old name
        return bool(ray.get_runtime_context().was_current_actor_reconstructed)


async def _keep(
    submission: Submission, program: Program, driver: DriverEnvironment
) -> Exception | None:
    try:
        await asyncio.wait_for(asyncio.to_thread(submission.keep, program, driver), PATIENCE)
    except Exception as error:
        reason = failure_of(error, program.storage.location).reason
        return TopologyError(f"{reason}. Check the location, and that it can be written.")
    return None


async def _load(submission: Submission) -> Kept:
    """Tries for as long as any recovery waits for the store."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            kept = await asyncio.wait_for(asyncio.to_thread(submission.load), PATIENCE)
        except Exception as error:
            if isinstance(error, StoreError) or time.monotonic() > deadline:
                raise
            await asyncio.sleep(1)
            continue
        if kept is None:
            raise StoreError(f"{submission.folder.shown} lacks its program. Submit it again.")
        return kept


async def _briefly(tidy: Callable[[], None]) -> None:
    with contextlib.suppress(Exception):
        await asyncio.wait_for(asyncio.to_thread(tidy), wishes.PATIENCE)


def _kill_predecessor(submission: Submission) -> None:
    if submission.predecessor and (old := submission.predecessor.entry.actor()):
        ray.kill(old)


_CoordinatorActor: Any = ray.remote(CoordinatorActor)


def new_coordinator(
    program: Program, entry: Entry | None, code: DriverCode, old: Predecessor | None = None
) -> RayCoordinator:
    """Starts a coordinator actor. With an `entry`, it is detached and takes that name."""
    # Use the driver's node. Unless the location is shared, losing that node ends the run anyway,
    # and so the run can survive the loss of any other.
    node, storage = ray.get_runtime_context().get_node_id(), program.storage
    named = entry or Entry(program.graph.name, True, secrets.randbits(48))
    submission = entry and Submission.of(storage, old)
    placing = placement.on_node(node)
    if entry and storage.location:
        # Ray ignores a soft preference of an actor that reserves nothing.
        preference = NodeAffinitySchedulingStrategy(node, soft=True)
        may_move = {"scheduling_strategy": preference, "memory": 1}
        placing = (may_move if access.is_everywhere(storage) else placing) | {"max_restarts": -1}
    actor = _CoordinatorActor.options(
        name=named.actor_name,
        namespace=NAMESPACE,
        lifetime="detached" if entry else None,
        num_cpus=0,
        max_concurrency=2 * MAX_TASKS + 1000,  # each task has two calls open at most
        enable_task_events=False,
        **placing,
    ).remote(fitness.version(), submission)
    prepared = actor.prepare.remote(program, DriverEnvironment(node, logging.root.level, code))
    return RayCoordinator(actor, entry, prepared)
