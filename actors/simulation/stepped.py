"""The simulator, stepped by a test."""

import dataclasses
import itertools
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from rainband.topology import Stream, Topology, TopologyError, Tuple
from rainband.topology.components.base import Component
from rainband.topology.components.context import Values
from rainband.topology.core import checks, pickling
from rainband.topology.core.graph import Step
from rainband.topology.core.times import Duration
from rainband.topology.core.times import seconds as to_seconds

from ..collect import STEP, CollectSink
from ..control import drpc, queries, requests
from ..control.events import Ask, Question, Tick
from ..status.result import Result, Status
from ..task.bolt.loop import BoltExecutor
from .clock import EPOCH
from .faults import Faults
from .feeder import Feeder
from .world import World

Named = str | Stream

MAX_UNFED = 1_000_000  # tuples from spouts that are not fed, in one call
MAX_HINDERED = 3600  # virtual seconds of one call, after which no bolt may wait for a server

_abandoned: list[World] = []


class Simulation:
    """A topology that runs only within these calls, each of which returns when it is at rest.

    The spouts in `feed` are replaced by one task that emits what `send` gives it. `replace` maps
    other steps' names to stand-ins, such as a sink that needs no server. A `checkpoints=` location
    is left alone. Getting to rest takes a few virtual milliseconds, besides what the bolts sleep.
    """

    def __init__(
        self,
        topology: Topology,
        *,
        collect: Iterable[Stream] = (),
        feed: Iterable[Named] = (),
        replace: Mapping[Any, Component] | None = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(topology, Topology):
            raise TopologyError(f"Expected a Topology, not {topology!r}.")
        self._steps = dict(topology._steps)
        self._collect = CollectSink(collect)
        fed = [self._step(name) for name in ([feed] if isinstance(feed, Named) else feed)]
        if bolt := next((step for step in fed if not step.is_spout), None):
            raise TopologyError(f"Only spouts can be fed, and {bolt.name!r} is a bolt.")
        self._feeders = {step.name: Feeder(step.streams) for step in fed}
        stand_ins = {self._step(name).name: other for name, other in (replace or {}).items()}
        self._replaced = set(stand_ins)
        program = self._collect.compile(topology, stand_ins | self._feeders)
        program = dataclasses.replace(
            program,
            graph=program.graph.resized(dict.fromkeys(self._feeders, 1)),
            code={
                name: code._replace(component=None) if name in self._feeders else code
                for name, code in program.code.items()
            },
            storage=dataclasses.replace(program.storage, location=None),
        )
        self._world = World(program, {STEP: self._collect, **self._feeders}, seed, Faults())
        self._closed = False
        # A garbage collection may come inside a simulated thread, where no other can be ended.
        weakref.finalize(self, _abandoned.append, self._world)
        while _abandoned:
            _abandoned.pop().close()
        self._taken = dict.fromkeys(self._collect.rows, 0)
        self._asked = itertools.count()
        self._rest()

    def now(self) -> float:
        """What `self.now()` gives in a component. It starts at 2024-01-01 UTC."""
        return EPOCH + self._world.timeline.now

    def status(self) -> Status:
        return self._world.coordinator.status(self._world.timeline.now)

    def send(
        self,
        spout: Named,
        rows: Iterable[Values],
        *,
        stream: str | None = None,
        partition: Any = None,
    ) -> None:
        """Has a fed spout emit `rows`."""
        name = self._step(spout).name
        if name not in self._feeders:
            raise TopologyError(f"{name!r} is not fed. Name it in Simulation(feed=[...]).")
        self._check_running()
        if isinstance(spout, Stream) and stream is None:
            stream = spout.name
        rows = list(rows)
        if not all(isinstance(row, Iterable) and not isinstance(row, str | bytes) for row in rows):
            raise TypeError("send takes a list of rows, so for one row write send(spout, [row]).")
        for row in rows:
            self._feeders[name].add(row, stream, partition)
        self._wake_feeders()
        self._rest()

    def advance(self, seconds: Duration) -> None:
        """Moves the clock on. With every spout fed, it leaps to each timer or tick in turn."""
        world, timeline = self._world, self._world.timeline
        end = timeline.now + to_seconds("seconds", seconds, zero=True)
        while timeline.now < end and world.coordinator.outcome is None:
            if all(spout.step.name in self._feeders for spout in world.coordinator.roster.spouts()):
                executors = [process.runner.executor for process in world.processes.values()]
                leap = min(executor.until_due() for executor in executors if executor)
                timeline.now = min(end, timeline.now + max(leap, 1e-6))
                self._rest()
            else:
                self._run(lambda: timeline.now >= end)
        self._rest()

    def take(self, stream: Stream) -> list[Tuple]:
        """A collected stream's tuples since the last call. It takes a checkpoint to commit them."""
        if stream not in self._taken:
            raise KeyError(f"{stream!r} is not collected. Pass it in Simulation(collect=[...]).")
        self._checkpoint()
        rows = self._collect.committed()[stream][self._taken[stream] :]
        self._taken[stream] += len(rows)
        return rows

    def crash(self, component: Named, index: int = 0) -> None:
        """Kills a task's process, and returns when the topology has recovered."""
        name = self._step(component).name
        self._check_running()
        count = len(self._world.coordinator.roster.of(name))
        if index not in range(count):
            raise IndexError(f"{name!r} has {count} task(s), so there is no index {index!r}.")
        self._world.crash(self._world.process(name, index).life)
        self._rest()

    def state(self, bolt: Named) -> dict[Any, Any]:
        """A copy of `self.state`, over all the bolt's tasks."""
        name = self._step(bolt).name
        self._check_running()
        self._checkpoint()  # which brings in partial aggregates
        merged: dict[Any, Any] = {}
        for index in range(len(self._world.coordinator.roster.of(name))):
            executor = self._world.process(name, index).runner.executor
            if not isinstance(executor, BoltExecutor) or executor.state is None:
                raise TopologyError(f"{name!r} has no state: it is no StatefulBolt.")
            merged |= pickling.loads(pickling.dumps(executor.state.entries))
        return merged

    def query(self, bolt: Named, key: Any, default: Any = None) -> Any:
        """As `Handle.query`."""
        return queries.decode(self._ask(queries.lookup(bolt, key)), default)

    def call(self, function: str, args: Any = "", *, timeout: Duration = 30) -> Any:
        """As `Handle.call`."""
        return drpc.result(self._ask(drpc.invocation(function, args, timeout)))

    def rebalance(self, tasks: Mapping[str, int]) -> None:
        """As `Handle.rebalance`."""
        question = requests.rebalance(tasks)
        hosts = map(self._world.coordinator.roster.graph.host, tasks)
        if fed := self._feeders.keys() & {host.name for host in hosts if host}:
            raise TopologyError(f"{min(fed)!r} is fed, so it has one task.")
        self._ask(question)

    def finish(self) -> Result:
        """Ends the fed spouts' input, and runs to the end."""
        for feeder in self._feeders.values():
            feeder.closed = True
        self._run(lambda: False)
        assert self._world.coordinator.outcome
        return Result(self._world.coordinator.outcome, self._collect.committed())

    def close(self) -> None:
        self._closed = True
        self._world.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _step(self, named: Named) -> Step:
        name = named.component if isinstance(named, Stream) else named
        if name not in self._steps:
            hint = checks.choices(name, self._steps)
            raise TopologyError(f"The topology has no step {name!r}. {hint}")
        return self._steps[name]

    def _ask(self, question: Question) -> bytes | None:
        number = next(self._asked)
        self._world.handle(Ask(number, question))
        self._run(lambda: number in self._world.replies)
        self._rest()
        reply = self._world.replies.pop(number)
        if reply.error:
            raise reply.error
        return reply.value

    def _checkpoint(self) -> None:
        coordinator = self._world.coordinator
        if coordinator.roster.graph.checkpointed:
            coordinator.checkpoints.wanted = True
            self._world.handle(Tick())
        self._rest()

    def _wake_feeders(self) -> None:
        for name in self._feeders:
            process = self._world.process(name, 0)
            process.context.wake(process.runner.spec.task)

    def _check_running(self) -> None:
        if self._world.coordinator.outcome or self._closed:
            raise RuntimeError("The topology is no longer running.")

    def _rest(self) -> None:
        self._run(self._world.is_at_rest)

    def _run(self, until: Callable[[], bool]) -> None:
        if self._closed:
            raise RuntimeError("The simulation is closed.")
        unfed, began, steps = self._unfed(), self._world.timeline.now, itertools.count(1)

        def stop() -> bool:
            if next(steps) % 64 == 0:
                self._refuse_to_run_for_ever(unfed, began)
            return until()

        outcome = self._world.run(stop)
        if outcome and (error := outcome.error):
            step = self._steps.get(getattr(error, "component", None) or "")
            if step and step.commits and step.name not in self._replaced:
                error.add_note(
                    "A Simulation runs sinks for real. To keep a test from writing, give it "
                    f"replace={{{step.name!r}: PrintSink()}}."
                )
            raise error

    def _refuse_to_run_for_ever(self, unfed: int, began: float) -> None:
        if self._unfed() - unfed > MAX_UNFED:
            raise RuntimeError(
                f"Spouts that are not fed have emitted over {MAX_UNFED:,} tuples in one step. "
                "Name the endless ones in Simulation(feed=[...]), or use simulate()."
            )
        if self._world.timeline.now - began > MAX_HINDERED:
            for task in self.status().tasks.values():
                if task.problem and task.call:
                    raise RuntimeError(
                        f"{task.component!r} cannot go on: {task.problem}. Give it a stand-in "
                        "with Simulation(replace={...})."
                    )

    def _unfed(self) -> int:
        runners = (process.runner for process in self._world.processes.values())
        return sum(
            runner.executor.collector.emitted
            for runner in runners
            if runner.executor
            and runner.spec.step.is_spout
            and runner.spec.step.name not in self._feeders
        )
