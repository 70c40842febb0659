"""`Simulation`, which lets a test drive a topology one step at a time."""

import dataclasses
import itertools
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from rainband.topology import Stream, Table, Topology, TopologyError, Tuple
from rainband.topology.components.base import Component
from rainband.topology.components.context import Values
from rainband.topology.core import checks, pickling, records
from rainband.topology.core.graph import Step
from rainband.topology.core.times import Duration, Instant, micros
from rainband.topology.core.times import seconds as to_seconds

from ..collect import STEP, CollectSink
from ..control import drpc, queries, requests
from ..control.events import Ask, Question, Tick
from ..control.scaling import autoscaler
from ..status.result import Result, Status
from ..task.bolt.loop import BoltExecutor
from .clock import EPOCH
from .faults import Faults
from .feeder import Feeder
from .world import World

Named = str | Stream

MAX_UNFED = 1_000_000  # the most tuples that spouts not in `feed` may emit in one call
MAX_SERVER_WAIT = 3600  # the most virtual seconds that a bolt may wait for a server in one call

_abandoned: list[World] = []


class Simulation:
    """Runs a topology in the simulator, one step at a time, for tests.

    The topology runs only during calls to this object, and each call returns once the topology is
    idle. That takes a few virtual milliseconds, plus any time that the bolts sleep. A
    `checkpoints=` location is neither read nor written.

    Args:
        topology: the topology to run.
        collect: the streams whose tuples `take` and `finish` should return.
        feed: spouts, by name or by stream. Each is replaced by one task that emits only what `send`
            gives it.
        replace: components to run in place of other steps, by step name or by stream. Use it for a
            sink that would write to a real file or server.
        seed: decides all random delays. The same seed gives the same run.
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
        counts = program.graph.with_followers(dict.fromkeys(self._feeders, 1))
        program = dataclasses.replace(
            program,
            graph=program.graph.resized(counts),
            code={
                name: code._replace(component=None) if name in self._feeders else code
                for name, code in program.code.items()
            },
            storage=dataclasses.replace(program.storage, location=None),
        )
        self._world = World(program, {STEP: self._collect, **self._feeders}, seed, Faults())
        self._closed = False
        # Garbage collection may happen inside a simulated thread, which cannot end other threads.
        # So an abandoned world is only noted here, and the next Simulation closes it.
        weakref.finalize(self, _abandoned.append, self._world)
        while _abandoned:
            _abandoned.pop().close()
        self._taken = dict.fromkeys(self._collect.rows, 0)
        self._asked = itertools.count()
        self._run_until_idle()

    def now(self) -> float:
        """Returns the virtual time, as `self.now()` does. It starts at 2024-01-01 UTC."""
        return EPOCH + self._world.timeline.now

    def status(self) -> Status:
        """Returns the status of the run, its steps and its tasks."""
        return self._world.coordinator.status(self._world.timeline.now)

    def send(
        self,
        spout: Named,
        rows: Iterable[Values],
        *,
        stream: str | None = None,
        partition: Any = None,
    ) -> None:
        """Makes a fed spout emit some rows, and returns when they have been processed.

        Args:
            spout: the name of a spout in `feed`, or one of its streams.
            rows: the values of each tuple, as for `emit`.
            stream: the name of the stream to emit on. By default, the stream given as `spout`, or
                else the default stream.
            partition: the partition that the rows belong to, for event time.
        """
        feeder = self._feeder(spout)
        if isinstance(spout, Stream) and stream is None:
            stream = spout.name
        rows = list(rows)
        if not all(map(_is_row, rows)):
            raise TypeError("send takes a list of rows, so for one row write send(spout, [row]).")
        for row in rows:
            feeder.add(row, stream, partition)
        self._wake_feeders()
        self._run_until_idle()

    def watermark(self, spout: Named, time: Instant) -> None:
        """Moves a fed spout's watermark up to a time, with no tuple, and runs what falls due.

        Args:
            spout: the name of a spout in `feed`, or one of its streams. It must have `event_time=`.
            time: the new watermark, as a datetime or in epoch seconds. No lag is taken from it.
        """
        feeder, step = self._feeder(spout), self._step(spout)
        if step.timing is None:
            raise TopologyError(
                f"{step.name!r} has no event_time=, so it has no watermark. If a later step takes "
                "the time, send a tuple with a later time instead."
            )
        feeder.add_watermark(micros(time))
        self._wake_feeders()
        self._run_until_idle()

    def end(self, spout: Named) -> None:
        """Ends the input of one fed spout, and returns when the topology is idle.

        Args:
            spout: the name of a spout in `feed`, or one of its streams.
        """
        self._feeder(spout).closed = True
        self._wake_feeders()
        self._run_until_idle()

    def advance(self, seconds: Duration) -> None:
        """Moves the virtual clock forward, and runs the timers and ticks that fall due.

        If every spout is fed, the clock jumps from one timer or tick to the next.

        Args:
            seconds: how far to move the clock.
        """
        world, timeline = self._world, self._world.timeline
        end = timeline.now + to_seconds("seconds", seconds, zero=True)
        while timeline.now < end and world.coordinator.outcome is None:
            if all(spout.step.name in self._feeders for spout in world.coordinator.roster.spouts()):
                executors = [process.runner.executor for process in world.processes.values()]
                leap = min(executor.until_due() for executor in executors if executor)
                if any(step.auto for step in self._steps.values()):
                    leap = min(leap, autoscaler.INTERVAL)
                timeline.now = min(end, timeline.now + max(leap, 1e-6))
                self._run_until_idle()
            else:
                self._run(lambda: timeline.now >= end)
        self._run_until_idle()

    def take(self, stream: Stream) -> list[Tuple]:
        """Returns the tuples that a stream has carried since the last `take` of it.

        Under checkpoints, this first takes a checkpoint to commit them.

        Args:
            stream: a stream that was passed in `collect`.
        """
        if stream not in self._taken:
            raise KeyError(f"{stream!r} is not collected. Pass it in Simulation(collect=[...]).")
        self._checkpoint()
        rows = self._collect.committed()[stream][self._taken[stream] :]
        self._taken[stream] += len(rows)
        return rows

    def crash(self, component: Named, index: int = 0) -> None:
        """Kills a task's process, and returns when the topology has recovered.

        Args:
            component: the step's name, or one of its streams.
            index: which of the step's tasks to kill, counting from 0.
        """
        name = self._step(component).name
        self._check_running()
        count = len(self._world.coordinator.roster.of(name))
        if index not in range(count):
            raise IndexError(f"{name!r} has {count} task(s), so there is no index {index!r}.")
        self._world.crash(self._world.process(name, index).life)
        self._run_until_idle()

    def state(self, bolt: Named) -> dict[Any, Any]:
        """Returns a copy of a `StatefulBolt`'s `self.state`, merged over all its tasks.

        Args:
            bolt: the step's name, or one of its streams.
        """
        name = self._step(bolt).name
        self._check_running()
        self._checkpoint()  # this flushes partial aggregates into the state
        merged: dict[Any, Any] = {}
        for index in range(len(self._world.coordinator.roster.of(name))):
            executor = self._world.process(name, index).runner.executor
            if not isinstance(executor, BoltExecutor) or executor.state is None:
                raise TopologyError(f"{name!r} has no state: it is no StatefulBolt.")
            merged |= pickling.loads(pickling.dumps(executor.state.entries))
        return merged

    def query(self, bolt: Named, key: Any, default: Any = None) -> Any:
        """Returns a copy of a key's state, or a row of a `Table`, as `Handle.query` does.

        Args:
            bolt: the step's name, one of its streams, or a table.
            key: the `.by` key, or the table's: a bare value for one field, or a tuple for several.
            default: what to return if the state has no such key.
        """
        if isinstance(bolt, Table):
            self._checkpoint()  # this sends on the changes that earlier tables have merged
        return queries.query(self._ask, bolt, key, default)

    def call(self, function: str, args: Any = "", *, timeout: Duration = 30) -> Any:
        """Calls a function that a `DrpcSpout` serves, as `Handle.call` does.

        Args:
            function: the name that was given to the `DrpcSpout`.
            args: the request's argument, which may be anything that pickles.
            timeout: the longest to wait, in virtual time.
        """
        return drpc.result(self._ask(drpc.invocation(function, args, timeout)))

    def rebalance(self, tasks: Mapping[str, int]) -> None:
        """Changes the task counts of some steps, as `Handle.rebalance` does.

        Args:
            tasks: the new number of tasks, by step name. A fed spout always has one.
        """
        question = requests.rebalance(tasks)
        hosts = map(self._world.coordinator.roster.graph.host, tasks)
        if fed := self._feeders.keys() & {host.name for host in hosts if host}:
            raise TopologyError(f"{min(fed)!r} is fed, so it has one task.")
        self._ask(question)

    def finish(self) -> Result:
        """Ends the input of the fed spouts, runs to the end, and returns the result."""
        for feeder in self._feeders.values():
            feeder.closed = True
        self._run(lambda: False)
        assert self._world.coordinator.outcome
        return Result(self._world.coordinator.outcome, self._collect.committed())

    def close(self) -> None:
        """Ends every task at once, and frees the simulation."""
        self._closed = True
        self._world.close()

    def __enter__(self) -> Self:
        """Returns this simulation. Leaving the `with` block closes it."""
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _step(self, named: Named) -> Step:
        name = named.component if isinstance(named, Stream) else named
        if name not in self._steps:
            hint = checks.choices(name, self._steps)
            raise TopologyError(f"The topology has no step {name!r}. {hint}")
        return self._steps[name]

    def _feeder(self, spout: Named) -> Feeder:
        name = self._step(spout).name
        if name not in self._feeders:
            raise TopologyError(f"{name!r} is not fed. Name it in Simulation(feed=[...]).")
        self._check_running()
        if self._feeders[name].closed:
            raise RuntimeError(f"The input of {name!r} has ended.")
        return self._feeders[name]

    def _ask(self, question: Question) -> bytes | None:
        number = next(self._asked)
        self._world.handle(Ask(number, question))
        self._run(lambda: number in self._world.replies)
        self._run_until_idle()
        reply = self._world.replies.pop(number)
        if reply.error:
            raise reply.error
        return reply.value

    def _checkpoint(self) -> None:
        coordinator = self._world.coordinator
        if coordinator.roster.graph.checkpointed and coordinator.outcome is None:
            coordinator.checkpoints.wanted = True
            self._world.handle(Tick())
        self._run_until_idle()

    def _wake_feeders(self) -> None:
        for name in self._feeders:
            process = self._world.process(name, 0)
            process.context.wake(process.runner.spec.task)

    def _check_running(self) -> None:
        if self._world.coordinator.outcome or self._closed:
            raise RuntimeError("The topology is no longer running.")

    def _run_until_idle(self) -> None:
        self._run(self._world.is_at_rest)

    def _run(self, until: Callable[[], bool]) -> None:
        if self._closed:
            raise RuntimeError("The simulation is closed.")
        unfed, began, steps = (
            self._emitted_by_unfed_spouts(),
            self._world.timeline.now,
            itertools.count(1),
        )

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
        if self._emitted_by_unfed_spouts() - unfed > MAX_UNFED:
            raise RuntimeError(
                f"Spouts that are not fed have emitted over {MAX_UNFED:,} tuples in one step. "
                "Name the endless ones in Simulation(feed=[...]), or use simulate()."
            )
        if self._world.timeline.now - began > MAX_SERVER_WAIT:
            for task in self.status().tasks.values():
                if task.problem and task.call:
                    raise RuntimeError(
                        f"{task.component!r} cannot go on: {task.problem}. Give it a stand-in "
                        "with Simulation(replace={...})."
                    )

    def _emitted_by_unfed_spouts(self) -> int:
        runners = (process.runner for process in self._world.processes.values())
        return sum(
            runner.executor.collector.emitted
            for runner in runners
            if runner.executor
            and runner.spec.step.is_spout
            and runner.spec.step.name not in self._feeders
        )


def _is_row(value: object) -> bool:
    is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return is_many or records.is_record_class(type(value))
