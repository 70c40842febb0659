"""`Topology`: where a user puts spouts and bolts together."""

import copy
import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from .components import validation
from .components.base import Bolt, Component, Spout, overrides
from .components.retry import Retry
from .components.stateful import Sink, StatefulBolt
from .components.tables import TableFields
from .core import checks, extras
from .core.errors import TopologyError
from .core.graph import (
    DEFAULT,
    ERRORS,
    MAX_TASKS,
    Demand,
    Graph,
    Guarantee,
    Input,
    Program,
    Rule,
    Settings,
    Step,
    Storage,
)
from .core.sizing import Auto, Tasks
from .core.times import Duration, TimeUnit, seconds
from .fluent.adding import with_needs
from .fluent.facts import in_common
from .operators.tables.sourced import SourcedRows
from .plan import describing, drpc, planner, program, routing, tables
from .plan.program import StepSource
from .streams import Stream, Subscription, stream_of

Location = str | os.PathLike[str]
Source = Stream | Subscription
Inputs = Source | Sequence[Source] | Mapping[str, Source] | Mapping[int, Source]


class Topology:
    """A graph of spouts and bolts.

    Args:
        name: identifies the topology on a cluster, and in its checkpoints.
        guarantee: the weakest guarantee that you accept. With "exactly_once", or with any
            `StatefulBolt`, a fault rolls the topology back to a checkpoint. Otherwise
            "at_least_once" replays lost tuples, and "at_most_once" does not.
        checkpoints: the path or URL of a folder that keeps the checkpoints. The next run resumes
            from there. By default they end with the run.
        checkpoint_interval: the time between checkpoints. By default it is a second, or ten
            times as long as the last checkpoint paused a task if that is longer.
        restore_from: a savepoint to start from, unless `checkpoints` already holds something.
        drop_state: the names of steps that are gone, whose saved state may be thrown away.
        reset_watermarks: the names of steps whose saved watermarks are forgotten when the run
            starts, with those of all later steps. Positions and state are kept.
        storage_options: what fsspec needs to open those URLs.
        shared_checkpoints: whether every node reaches `checkpoints`, so that each task can write
            there itself. By default a URL counts as shared, and a path does not.
        state_memory: how many bytes of its state each task keeps in memory. The rest is on its
            node's disk. By default, all of it is in memory.
        state_folder: the folder on each node for that. By default, the temporary folder.
        message_timeout: how long a bolt with `auto_ack = False` may hold a tuple while idle.
        max_pending: how many unacked tuples each spout task may have.
        max_replays: how often a failed tuple is replayed before it is an error of its spout.
        max_restarts: how often one task may be lost with no progress in between. Once more
            fails the run.
        drain_timeout: how long a drain, or a component's `close()`, may take.
        link_timeout: how long a link may be silent before it counts as broken.
        ports: the TCP ports that tasks may listen on, one each.
        encrypt: whether tuples between nodes are encrypted. They are always signed.
    """

    def __init__(
        self,
        name: str,
        *,
        guarantee: Guarantee = "at_least_once",
        checkpoints: Location | None = None,
        checkpoint_interval: Duration | None = None,
        restore_from: Location | None = None,
        drop_state: Iterable[str] = (),
        reset_watermarks: Iterable[str] = (),
        storage_options: Mapping[str, Any] | None = None,
        shared_checkpoints: bool | None = None,
        state_memory: int | None = None,
        state_folder: Location | None = None,
        message_timeout: Duration = 30,
        max_pending: int = 20_000,
        max_replays: int = 10,
        max_restarts: int = 10,
        drain_timeout: Duration = 30,
        link_timeout: Duration = 10,
        ports: range = range(6700, 7700),
        encrypt: bool = False,
    ) -> None:
        self.name: str = checks.name("a topology", name)
        if guarantee not in get_args(Guarantee):
            known = " or ".join(map(repr, get_args(Guarantee)))
            raise TopologyError(f"guarantee must be {known}, not {guarantee!r}.")
        if not isinstance(ports, range) or not ports or not 0 < ports[0] <= ports[-1] < 2**16:
            raise TopologyError(f"ports must be like range(6700, 6800), not {ports!r}.")
        if not isinstance(storage_options or {}, Mapping):
            raise TopologyError("storage_options must be a dict of fsspec's arguments.")
        if not isinstance(shared_checkpoints, bool | None):
            raise TopologyError(f"shared_checkpoints is True or False, not {shared_checkpoints!r}.")
        if shared_checkpoints and checkpoints is None:
            raise TopologyError("shared_checkpoints=True needs checkpoints=, the folder to share.")
        folder = None if state_folder is None else checks.location("state_folder", state_folder)
        if folder and "://" in folder:
            raise TopologyError("state_folder must be a path on each node's own disk, not a URL.")
        self._storage = Storage(
            None if checkpoints is None else checks.location("checkpoints", checkpoints),
            None if restore_from is None else checks.location("restore_from", restore_from),
            _names(drop_state),
            dict(storage_options or {}),
            shared=shared_checkpoints,
        )
        if checkpoint_interval is not None:
            checkpoint_interval = seconds("checkpoint_interval", checkpoint_interval)
        self._settings = Settings(
            guarantee=guarantee,
            checkpoint_interval=checkpoint_interval,
            message_timeout=seconds("message_timeout", message_timeout),
            max_pending=checks.count("max_pending", max_pending, least=1),
            max_replays=checks.count("max_replays", max_replays, least=0),
            max_restarts=checks.count("max_restarts", max_restarts, least=0),
            drain_timeout=seconds("drain_timeout", drain_timeout),
            link_timeout=seconds("link_timeout", link_timeout),
            ports=ports,
            encrypt=bool(encrypt),
            reset_watermarks=_names(reset_watermarks),
            state_memory=checks.state_memory(state_memory),
            state_folder=folder,
        )
        self._steps: dict[str, Step] = {}
        self._code: dict[str, StepSource] = {}
        # The windows and frames with nothing after them: each one's step, and the warning.
        self._unfinished: dict[object, tuple[str, str]] = {}
        self._helpers: dict[str, set[str]] = {}  # the steps that were added for another's sake

    def spout(
        self,
        name: str,
        spout: Spout,
        *,
        tasks: Tasks = 1,
        event_time: str | None = None,
        time_unit: TimeUnit = "s",
        lag: Duration = 0,
        max_ahead: Duration | None = None,
        idle_after: Duration | None = None,
        advance_when_idle: bool = False,
        cpus: float = 0,
        gpus: float = 0,
        memory: float = 0,
        resources: Mapping[str, float] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Stream:
        """Adds a source and returns its default stream, or its `Table` if it reads one.

        Args:
            name: the step's name, by which a later run finds its positions.
            spout: an instance of the spout. Each task gets a copy.
            tasks: how many tasks run the step, or an `Auto`.
            event_time: the field that holds a tuple's time, as a datetime or as a number since
                the epoch.
            time_unit: the unit of such a number.
            lag: how far a partition's watermark stays behind its greatest time.
            max_ahead: how far ahead of the clock a time may be. A tuple past that is an error, and
                moves no watermark.
            idle_after: how long a partition that has caught up holds the watermark back. By
                default, for ever.
            advance_when_idle: whether event time follows the clock while all partitions are idle.
            cpus: the CPUs that each task reserves.
            gpus: the GPUs that each task reserves.
            memory: the bytes of memory that each task reserves.
            resources: the amounts of Ray's custom resources that each task reserves.
            labels: the labels that a task's node must have.
        """
        validation.check(name, spout, Spout)
        demand = checks.demand(cpus, gpus, memory, resources, labels)
        streams = validation.streams(name, spout)
        timing = checks.timing(
            name, streams, event_time, time_unit, lag, idle_after, advance_when_idle, max_ahead
        )
        stream = self._add(name, spout, Retry(0), tasks, demand=demand, timing=timing)
        if not isinstance(spout.outputs, TableFields):
            return stream
        rows = SourcedRows(spout.outputs, spout.output_types())
        count = len(self._steps[name].tasks) if spout.outputs.shape.key else 1
        return self.bolt(f"{name}/table", rows, inputs=rows.subscriptions(stream), tasks=count)

    def bolt(
        self,
        name: str,
        bolt: Bolt,
        *,
        inputs: Inputs = (),
        tasks: Tasks = 1,
        tick: Duration | None = None,
        retries: int | Retry = 0,
        timeout: Duration | None = None,
        state_memory: int | None = None,
        event_time: str | None = None,
        time_unit: TimeUnit = "s",
        lag: Duration = 0,
        max_ahead: Duration | None = None,
        idle_after: Duration | None = None,
        advance_when_idle: bool = False,
        cpus: float = 0,
        gpus: float = 0,
        memory: float = 0,
        resources: Mapping[str, float] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Stream:
        """Adds a step and returns its default stream.

        Args:
            name: the step's name, by which a later run finds its state.
            bolt: an instance of the bolt. Each task gets a copy.
            inputs: a stream or a grouping of one, a list of those, or a dict of them whose keys
                come back as `tup._input`.
            tasks: how many tasks run the step, or an `Auto`.
            tick: the time between calls of `on_tick`.
            retries: how many more times `process` is tried after an exception, or a `Retry`.
            timeout: how long a call may last. Past it, the task is killed and replaced; an async
                call is cancelled instead.
            state_memory: for a `StatefulBolt`, how many bytes of its state each task keeps in
                memory. By default, as many as the topology says.
            event_time: as in `spout`.
            time_unit: as in `spout`.
            lag: as in `spout`.
            max_ahead: as in `spout`.
            idle_after: as in `spout`.
            advance_when_idle: as in `spout`.
            cpus: as in `spout`.
            gpus: as in `spout`.
            memory: as in `spout`.
            resources: as in `spout`.
            labels: as in `spout`.
        """
        validation.check(name, bolt, Bolt)
        subscriptions = self._inputs(name, inputs)
        bolt = tables.reader(name, _told_of_types(bolt, inputs), subscriptions, self._steps)
        shuffled = type(inputs) is Stream and tasks != 1
        validation.warn_of_placing(name, bolt, ticks=tick is not None, shuffled=shuffled)
        streams = validation.streams(name, bolt)
        self._refuse_second_writer(name, bolt)
        if state_memory is not None and not isinstance(bolt, StatefulBolt):
            raise TopologyError(f"{name!r} is no StatefulBolt, so leave state_memory= out.")
        return self._add(
            name,
            bolt,
            retries if isinstance(retries, Retry) else Retry(retries),
            tasks,
            inputs=subscriptions,
            state_memory=checks.state_memory(state_memory),
            demand=checks.demand(cpus, gpus, memory, resources, labels),
            tick=None if tick is None else seconds("tick", tick),
            timeout=None if timeout is None else seconds("timeout", timeout),
            timing=checks.timing(
                name, streams, event_time, time_unit, lag, idle_after, advance_when_idle, max_ahead
            ),
        )

    def sql(
        self,
        query: str,
        /,
        *,
        name: str | None = None,
        tasks: Tasks | None = None,
        functions: Iterable[Callable[..., Any]] = (),
        state_memory: int | None = None,
        **streams: Stream,
    ) -> Stream:
        """Adds the steps of a SQL query. Returns its result, which is a `Table` if rows can change.

        It needs the `sql` extra. The result's `errors` has the dead letters of all its steps.

        Args:
            query: one SELECT.
            name: the query's name, by which a later run finds its state. By default "sql".
            tasks: how many tasks run each step that has a key, or the query if it has no state.
                By default, as many as run the step before.
            functions: Python functions that the query calls. Each has type annotations.
            state_memory: how many bytes of state each task keeps in memory, as in `Topology`.
            **streams: the query's tables, by the names that it has for them.

        Examples:
            >>> from rainband.actors import simulate
            >>> from rainband.topology import ListSpout
            >>> topology = Topology("example")
            >>> rows = [["a", 1], ["b", 5], ["a", 2]]
            >>> sales = topology.spout("sales", ListSpout(rows, fields=["shop", "amount"]))
            >>> query = "SELECT shop, sum(amount) AS total FROM sales GROUP BY shop"
            >>> totals = topology.sql(query, sales=sales)
            >>> simulate(topology, collect=[totals]).table(totals)
            [Tuple(shop='a', total=3), Tuple(shop='b', total=5)]
        """
        for library in "datafusion", "sqlglot":
            extras.require(library, "sql", "sql()")
        from .sql.query import Query

        for table, stream in streams.items():
            if not isinstance(stream, Stream):
                raise TopologyError(f"sql() takes a stream for its table {table}=, not {stream!r}.")
            self._subscription("sql()", stream)
        added: Stream = with_needs(
            {}, state_memory, Query(query, streams, functions).add, name, tasks
        )
        return added

    def remove(self, step: str | Stream) -> list[str]:
        """Takes a step out, with all the steps after it. Returns their names.

        Use it in a notebook, where running a cell again would add its steps a second time.

        Args:
            step: the step's name, or one of its streams.
        """
        name = step.component if isinstance(step, Stream) else step
        if name not in self._steps:
            raise TopologyError(f"There is no step {name!r}. {checks.choices(name, self._steps)}")
        gone = self._graph().from_steps([name])
        gone |= {helper for name in gone for helper in self._helpers.pop(name, ())}
        removed, ids = [name for name in self._steps if name in gone], itertools.count()
        self._steps = {
            name: replace(kept, tasks=tuple(next(ids) for _ in kept.tasks))
            for name, kept in self._steps.items()
            if name not in gone
        }
        self._code = {name: self._code[name] for name in self._steps}
        self._unfinished = {k: v for k, v in self._unfinished.items() if v[0] not in gone}
        return removed

    def describe(self) -> str:
        """Lists the steps as they will run. Steps that share a task are joined by `>`."""
        return describing.describe(planner.plan(self._graph(), self._code)[0])

    def _operator(
        self,
        after: Stream,
        kind: str,
        name: str | None,
        make: Callable[[str], Bolt],
        inputs: Inputs,
        tasks: Tasks | None,
        keeps_time: bool = True,
        **settings: Any,
    ) -> Stream:
        """Adds a fluent step."""
        chosen = self._spare_name(kind, name)
        count = len(self._step_of(after).tasks) if tasks is None else tasks
        stream = self.bolt(chosen, make(chosen), inputs=inputs, tasks=count, **settings)
        step = self._steps[chosen]
        named, sized = name is not None, tasks is not None
        self._steps[chosen] = replace(step, named=named, sized=sized, keeps_time=keeps_time)
        return stream

    def _spare_name(self, kind: str, name: str | None) -> str:
        spare = itertools.chain([kind], (f"{kind}-{number}" for number in itertools.count(2)))
        chosen = next(n for n in spare if n not in self._steps) if name is None else name
        self._refuse_taken(chosen := checks.name("a component", chosen))
        return chosen

    def _refuse_taken(self, name: str) -> None:
        if name in self._steps:
            raise TopologyError(
                f"There is already a component {name!r}; give this another name. To replace it, as "
                f"when a notebook's cell runs again, first call topology.remove({name!r})."
            )

    def _join_helpers(self, name: str, helpers: set[str], named: bool) -> None:
        """Notes the steps that were added for another, and whether the user named that one."""
        self._helpers[name] = helpers
        self._steps[name] = replace(self._steps[name], named=named)

    def _note(self, name: str, text: str) -> None:
        """Notes which part of a query a step does."""
        self._steps[name] = replace(self._steps[name], notes={name: text} if text else {})

    def _provide(self, name: str, demand: Demand, state_memory: int | None) -> None:
        """Gives a fluent step what it needs. Its helpers share its `state_memory`."""
        self._steps[name] = replace(self._steps[name], demand=demand)
        for one in (name, *self._helpers.get(name, ())):
            self._steps[one] = replace(self._steps[one], state_memory=state_memory)

    def _known_key(self, stream: Stream) -> tuple[str, ...]:
        return routing.known_key(self._graph(), self._code, stream.component, stream.name)

    def _refuse_second_writer(self, name: str, bolt: Bolt) -> None:
        target = bolt.exclusive_destination() if isinstance(bolt, Sink) else None
        for step, (other, *_) in self._code.items() if target else ():
            if isinstance(other, Sink) and other.exclusive_destination() == target:
                raise TopologyError(
                    f"{name!r} and {step!r} would both write to {target}. Give each a file of its "
                    "own, or give one sink both streams as its inputs."
                )

    def _graph(self) -> Graph:
        return Graph(self.name, self._settings, dict(self._steps))

    def _step_of(self, stream: Stream) -> Step:
        step = self._steps.get(stream.component)
        if step is None or step.streams != stream._streams:
            raise TopologyError(
                f"{stream.component!r} has been removed from the topology. Add it again, and use "
                "the stream that that returns."
            )
        return step

    def _is_timed(self, stream: Stream) -> bool:
        unread = stream.name == ERRORS and self._step_of(stream).is_spout
        return stream.component in self._graph().timed and not unread

    def _spouts_behind(self, stream: Stream) -> list[str]:
        graph = self._graph()
        return sorted(
            {graph.tasks[task].name for task in graph.origins[self._step_of(stream).name]}
        )

    def _add(
        self, name: str, component: Component, retry: Retry, tasks: Any, **rest: Any
    ) -> Stream:
        self._refuse_taken(name := checks.name("a component", name))
        first = sum(len(step.tasks) for step in self._steps.values())
        auto = tasks if isinstance(tasks, Auto) else None
        if tasks is Auto or isinstance(tasks, str | tuple | list | range):
            raise TopologyError(f"tasks must be a whole number, or like Auto(1, 4), not {tasks!r}.")
        count = auto.least if auto else checks.count("tasks", tasks, least=1)
        if first + (auto.most if auto else count) >= MAX_TASKS:
            raise TopologyError(f"A topology has fewer than {MAX_TASKS:,} tasks; lower tasks=.")
        streams = validation.streams(name, component)
        step = Step(name, tuple(range(first, first + count)), streams, **rest)
        step = replace(step, auto=auto, auto_of=name) if auto else step
        source = StepSource(component, retry)
        self._steps[name], self._code[name] = program.fitted(step, source), source
        return stream_of(self, name, DEFAULT, streams)

    def _inputs(self, name: str, inputs: Inputs) -> tuple[Input, ...]:
        if not (keyed := _keyed(inputs)):
            raise TopologyError(f"Bolt {name!r} has no inputs. Give it inputs=some_stream.")
        found: list[Input] = []
        for key, source in keyed:
            if not isinstance(key, str | int | None):
                raise TopologyError(f"The keys of inputs must be text or integers, not {key!r}.")
            subscription = replace(self._subscription(name, source), key=key)
            if subscription in found:
                raise TopologyError(f"{name!r} subscribes to {subscription.component!r} twice.")
            found += self._with_helpers(subscription)
        return tuple(found)

    def _with_helpers(self, source: Input) -> list[Input]:
        """Returns a subscription, and if it is to a step's errors, one to those of each helper."""
        helpers = self._helpers.get(source.component, ()) if source.stream == ERRORS else ()
        return [source, *(replace(source, component=h) for h in self._steps if h in helpers)]

    def _subscription(self, reader: str, source: Source) -> Input:
        chosen = not isinstance(source, Stream)
        if isinstance(source, Stream):
            source = source.shuffle()
        if not isinstance(source, Subscription):
            raise TopologyError(
                f"{reader!r} cannot read {source!r}. Pass a stream that spout() or bolt() "
                "returned, or a grouping of it such as stream.by('word')."
            )
        # A stream exists only once its component does, so this is the only way to a cycle.
        if source.stream.component == reader:
            raise TopologyError(
                f"{reader!r} cannot read a stream of {reader!r}: names are unique, and a cycle "
                "would deadlock under backpressure. Give the new bolt a name of its own."
            )
        if source.stream._topology is not self:
            raise TopologyError(
                f"{reader!r} cannot read {source.stream.component!r}, which is in another topology."
            )
        self._step_of(source.stream)
        return replace(source._input, chosen=chosen)

    def _compile(
        self, collect: Sequence[Stream], collector: str, stand_ins: Mapping[str, Component]
    ) -> Program:
        """Plans and pickles the topology. A step called `collector` reads `collect`."""
        if not self._steps:
            raise TopologyError(f"Topology {self.name!r} is empty. Add a source with spout().")
        for name in self._settings.reset_watermarks - self._steps.keys():
            hint = checks.choices(name, self._steps)
            raise TopologyError(f"reset_watermarks names {name!r}, which is no step here. {hint}")
        for step, advice in self._unfinished.values():
            warnings.warn(advice.format(step), stacklevel=2)
        steps, code = dict(self._steps), dict(self._code)
        for name, component in stand_ins.items():
            code[name] = code[name]._replace(component=component)
            steps[name] = program.stand_in(steps[name], code[name])
        if collect:
            task = sum(len(step.tasks) for step in steps.values())
            inputs = tuple(
                replace(source, rule=Rule.GLOBAL, key=index)
                for index, stream in enumerate(collect)
                for source in self._with_helpers(self._subscription("collect=", stream))
            )
            steps[collector] = Step(collector, (task,), {}, inputs, commits=True, in_driver=True)
        graph, code = drpc.add_streams(Graph(self.name, self._settings, steps), code)
        program.refuse_mixed_direct(graph)
        return program.build(*planner.plan(graph, code), self._storage)


def _keyed(inputs: Inputs) -> list[tuple[Any, Any]]:
    """Returns each input with its key, which is None unless the inputs are a dict."""
    if isinstance(inputs, Mapping):
        return list(inputs.items())
    return [(None, one) for one in (inputs if isinstance(inputs, (list, tuple)) else [inputs])]


def _told_of_types(bolt: Bolt, inputs: Inputs) -> Bolt:
    """Returns the bolt, or for a sink that wants the types of its inputs, a copy that has them."""
    if not isinstance(bolt, Sink) or not overrides(bolt, "take_types"):
        return bolt
    told = copy.copy(bolt)
    told.take_types(in_common(*(getattr(one, "stream", one).types for _, one in _keyed(inputs))))
    return told


def _names(given: Iterable[str]) -> frozenset[str]:
    return frozenset([given] if isinstance(given, str) else given)
