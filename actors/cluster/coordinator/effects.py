"""Carries out the coordinator's instructions on Ray, and brings it the events."""

import asyncio
import itertools
import pickle
import secrets
import time
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError

from rainband.actors.control import events
from rainband.actors.control.coordinator import Coordinator
from rainband.actors.control.events import (
    TICK_INTERVAL,
    Ask,
    Died,
    Event,
    Launch,
    Question,
    Reply,
    Tick,
)
from rainband.actors.control.lives import LifePhase
from rainband.actors.protocol.messages import Closed, Command, Stop
from rainband.actors.status.result import Outcome
from rainband.actors.store.manifest import Wanted
from rainband.actors.store.requests import (
    PATIENCE,
    Claim,
    Export,
    Load,
    Remember,
    Stored,
    StoreFailed,
    StoreRequest,
    Transferring,
    Withdraw,
    transfer_allowance,
)
from rainband.actors.store.store import Inheritance, Store
from rainband.actors.task.failures import user_traceback
from rainband.actors.wire.frames import RunKey
from rainband.topology.core.errors import TopologyFailed
from rainband.topology.core.graph import Program

from ..base import endings, fitness
from ..base.mail import Mailbag, Started
from ..task_process.actor import DriverEnvironment
from ..task_process.tap_sender import Watch
from . import placement, sweeping
from .access import Access
from .journal import Journal
from .nodes import NodeWatch

_NO_GRAPH: Any = None
EXIT_WAIT = 5.0
INLINE = 8 << 10  # bytes; a larger argument of the tasks goes by Ray's store, once to each node


class Effects:
    """Does the I/O of one run. A submitted topology has no driver, and so no `mailbag`."""

    def __init__(
        self,
        program: Program,
        driver: DriverEnvironment,
        inherited: Inheritance | None,
        actor: Any,
        journal: Journal,
        mailbag: Mailbag | None,
        wanted: Wanted | None = None,
    ) -> None:
        key = RunKey(secrets.token_bytes(8), secrets.token_bytes(32))
        self._run = key.run.hex()
        epoch = time.time() - time.monotonic()
        self.logic = Coordinator(program, key, secrets.randbits(64), epoch, wanted, time.time_ns())
        self._storage = program.storage
        self._store = Store(self._storage, self._run, self._announce, inherited)
        self.access = Access(self._storage, program.graph, lambda: self._store)
        self._with_files: dict[int, str] = {}  # the node of each life that may have local files
        self._nodes_with_files: set[str] = set()  # where such a life ended before it had closed
        self._loop = asyncio.get_running_loop()
        self._store_in_use = asyncio.Lock()
        self._questions: dict[int, asyncio.Future[Reply]] = {}
        self._asked = itertools.count()
        self._driver, self._self, self._journal, self._mailbag = driver, actor, journal, mailbag
        self._actors: dict[int, Any] = {}
        self._commands: dict[int, asyncio.Queue[Command | Watch]] = {}
        self._watchers: set[asyncio.Task[None]] = set()
        self._jobs: set[asyncio.Task[None]] = set()
        self._shared: dict[object, tuple[Any, Any]] = {}
        self._nodes = NodeWatch(self._run, driver.node, endings.run_id(actor))
        self.under_way = asyncio.Event()  # or over
        self.over = asyncio.Event()
        self.outcome: Outcome | None = None

    def begin(self) -> None:
        has_auto = any(step.auto for step in self.logic.roster.graph.steps.values())
        is_revived = self.logic.wishes.is_revived
        self._spawn(self._tick())
        self._spawn(self._nodes.watch(self.handle, has_auto=has_auto, is_revived=is_revived))

    async def remembered(self) -> None:
        """Waits, for a while, until a coordinator that followed would know of the last change."""
        while not (self.outcome or self.logic.wishes.is_settled(time.monotonic())):
            await asyncio.sleep(0.005)

    async def ask(self, question: Question) -> Reply:
        number = next(self._asked)
        if self.outcome:
            return Reply(number, error=RuntimeError("The topology is no longer running."))
        reply = self._questions[number] = asyncio.Future[Reply]()
        self.handle(Ask(number, question))
        return await reply

    async def next_command(self, life: int) -> Command | Watch:
        """Waits for a task's next command. A task asks for one at a time, which keeps the order."""
        return await self._commands[life].get() if life in self._commands else Stop()

    def origin(self, life: int) -> tuple[str, int] | None:
        record = self.logic.roster.lives.get(life)
        return (record.step.name, record.id) if record else None

    def forward(self, watch: Watch) -> int | None:
        """Sends a watch to its step's tasks. Returns how many, or None if the run is over."""
        records = {r.id: r for step, _ in watch.places for r in self.logic.roster.of(step)}.values()
        lives = [r.life for r in records if r.life and r.phase is not LifePhase.LAUNCHING]
        for life in lives:
            if life.number in self._commands and self._commands[life.number].empty():
                self._commands[life.number].put_nowait(watch)
        return None if self.outcome else len(lives)

    async def bequeath(self) -> Inheritance:
        """Returns the last checkpoint of a run that is over, for this process to start from."""
        manifest = self.logic.checkpoints.manifest
        if self._store.has_claimed or manifest is None:
            reply = await self._perform_within(Load(), PATIENCE)
            if isinstance(reply, StoreFailed):
                raise OSError(reply.reason)
            manifest = reply.manifest
        return Inheritance(manifest, self._store.folder, overrules=True)

    async def reclaim(self, inherited: Inheritance) -> None:
        """Claims the location again for a run that is over, and puts its last checkpoint back."""
        before, size = self._store, inherited.manifest.size
        self._store = Store(self._storage, self._run, lambda _: None, inherited)
        limit = PATIENCE + transfer_allowance(size)
        reply = await self._perform_within(
            Claim(self.logic.roster.graph, self.logic.wishes.wanted), limit
        )
        if isinstance(reply, StoreFailed):
            self._store = before

    async def withdraw(self) -> None:
        await self._perform_within(Withdraw(), PATIENCE)

    def hear(self, heard: events.Heard) -> None:
        if Closed() in heard.notices:
            self._with_files.pop(heard.life, None)
        elif heard.report.measures.has_files and (
            record := self.logic.roster.lives.get(heard.life)
        ):
            assert record.life
            self._with_files[heard.life] = record.life.slot.node
        self.handle(heard)

    def handle(self, event: Event) -> None:
        for instruction in self.logic.handle(event, time.monotonic()):
            match instruction:
                case events.Survey():
                    self._spawn(self._survey())
                case events.WantRoom():
                    self._spawn(self._nodes.want(instruction))
                case Remember():
                    self._spawn(self._remember(instruction))
                case events.Launch():
                    self._launch(instruction)
                case events.Send(life=life, command=command):
                    self._commands[life].put_nowait(command)
                case events.Kill(life=life):
                    self._kill(life)
                case events.Wake(after=after):
                    self._spawn(self._wake(after))
                case Reply(number=number):
                    if waiting := self._questions.pop(number, None):
                        waiting.set_result(instruction)
                case events.Log(component, task, text):
                    self._journal.write(component, task, text)
                case events.Finish(outcome=outcome):
                    self._spawn(self._finish(outcome))
                case Export():
                    self._spawn(self._export(instruction))
                case _:
                    self._spawn(self._use_store(instruction))
        if not self.under_way.is_set() and self.logic.started_at is not None:
            self.under_way.set()
            if self._mailbag:
                self._mailbag.put(Started(self.logic.assignment()))

    async def _tick(self) -> None:
        while self.logic.outcome is None:
            self.handle(Tick())
            since = self.logic.started_at  # before that, there is no rate to record
            if since and time.monotonic() - since > 1 and self._journal.is_point_due():
                self._journal.add_point(self.logic.status(time.monotonic()))
            await asyncio.sleep(TICK_INTERVAL)

    async def _wake(self, after: float) -> None:
        await asyncio.sleep(after)
        self.handle(Tick())

    async def _use_store(self, request: StoreRequest) -> None:
        self.handle(await asyncio.shield(self._perform(request)))

    async def _perform(self, request: StoreRequest) -> Stored | StoreFailed:
        async with self._store_in_use:
            return await asyncio.to_thread(self._store.perform, request)

    async def _perform_within(self, request: StoreRequest, limit: float) -> Stored | StoreFailed:
        """Performs a request that the coordinator's logic did not make, and so does not time."""
        try:
            return await asyncio.wait_for(asyncio.shield(self._perform(request)), limit)
        except TimeoutError:
            return StoreFailed(f"The store has not answered for {limit:.0f} s", lasting=False)

    async def _export(self, request: Export) -> None:
        self.handle(await asyncio.to_thread(self._store.export, request))

    def _announce(self, event: Transferring) -> None:
        self._loop.call_soon_threadsafe(self.handle, event)

    async def _survey(self) -> None:
        self.handle(await self._nodes.survey())

    async def _remember(self, request: Remember) -> None:
        self.handle(await asyncio.to_thread(self._store.remember, request))

    def _launch(self, launch: Launch) -> None:
        self._commands[launch.life] = asyncio.Queue()
        step, node = launch.spec.step, launch.slot.node
        if step.commits or (launch.spec.graph.checkpointed and not step.is_spout):
            launch = replace(launch, store=self.access.for_task(node))
        if launch.spec.step.in_driver and self._mailbag:
            return self._mailbag.put(launch)
        actor = self._actors[launch.life] = placement.new_actor(launch)
        watcher = self._spawn(self._watch(launch, actor))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)

    def _kill(self, life: int) -> None:
        self._nodes_with_files.update(filter(None, [self._with_files.pop(life, None)]))
        self._commands.pop(life).put_nowait(Stop())  # ends the call that waits for one
        if life in self._actors:
            ray.kill(self._actors.pop(life))

    async def _watch(self, launch: Launch, actor: Any) -> None:
        try:
            spec = launch.spec
            bare = replace(launch, spec=replace(spec, graph=_NO_GRAPH, code=None, classes={}))
            large = {
                "graph": spec.graph,
                ("code", spec.step.name): spec.code,
                ("classes", bool(spec.classes)): spec.classes or None,
                "driver": self._driver,
            }
            await actor.run.remote(bare, self._self, *itertools.starmap(self._share, large.items()))
        except RayError as error:
            record, node = self.logic.roster.lives.get(launch.life), launch.slot.node
            unfit = None
            if record and record.phase is LifePhase.LAUNCHING and launch.life in self._actors:
                unfit = await asyncio.to_thread(fitness.why_unfit, node)
            if unfit:
                self._nodes.avoid(node)
            cause = unfit or f"its process died ({fitness.cause(error)})"
            self.handle(Died(launch.life, cause, unfit=bool(unfit)))

    def _share(self, key: object, value: Any) -> Any:
        """Puts a large argument in Ray's store once, so that no task is sent a copy of its own."""
        if key not in self._shared or self._shared[key][0] is not value:
            is_large = len(pickle.dumps(value)) > INLINE
            self._shared[key] = value, ray.put(value) if is_large else value
        return self._shared[key][1]

    async def _finish(self, outcome: Outcome) -> None:
        if self._watchers:  # each ends when its actor is gone
            await asyncio.wait(self._watchers, timeout=EXIT_WAIT)
        for job in self._jobs - {asyncio.current_task()}:
            job.cancel()
        await self._nodes.want(events.WantRoom(()))
        await asyncio.to_thread(self._store.settle)
        if self._nodes_with_files:
            folder = self.logic.roster.graph.settings.state_folder
            await asyncio.to_thread(sweeping.sweep_nodes, self._nodes_with_files, folder, self._run)
        self._conclude(outcome)

    def _conclude(self, outcome: Outcome) -> None:
        if self.outcome is None:
            run = endings.run_id(self._self)
            ending = endings.find(run) if self.logic.wishes.is_revived else None
            if ending is None:
                endings.keep(run, ending := self._journal.ending(outcome))
            self.outcome = ending.outcome
        self.under_way.set()
        self.over.set()
        if self._mailbag:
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
            self.logic.outcome = Outcome.of(self.logic.status(time.monotonic()), "failed", failure)
            for life in list(self._commands):
                self._kill(life)
            while self._questions:
                number, reply = self._questions.popitem()
                reply.set_result(Reply(number, error=failure))
            self._conclude(self.logic.outcome)
