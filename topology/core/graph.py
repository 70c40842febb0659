"""A checked topology as plain data: all that the engine knows of it."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any, Literal, NamedTuple

from .sizing import Auto

Guarantee = Literal["at_most_once", "at_least_once", "exactly_once"]

DEFAULT = "default"
ERRORS = "errors"
PARTIALS, PARTIALS_LATE = "__partials", "__late"  # the streams of a step that `combines`
ERROR_FIELDS = ("component", "error_type", "message", "traceback", "attempts", "record")
MAX_TASKS = 2**16 - 1
MAX_REQUESTS = 500  # calls of a topology's functions that may wait at once


def tail_stream(tail: str, stream: str = DEFAULT) -> str:
    """Returns the name that a tail's stream has in the step whose tasks run the tail."""
    return f"__{tail}" if stream == DEFAULT else f"__{tail}.{stream.removeprefix('__')}"


class Rule(Enum):
    """How a bolt's tasks share a stream. Each value is the name of the grouping's method."""

    SHUFFLE = "shuffle"
    LOCAL_OR_SHUFFLE = "local_or_shuffle"
    FIELDS = "by"
    PARTIAL_KEY = "partial_key"
    ALL = "all"
    GLOBAL = "global_"
    DIRECT = "direct"
    CUSTOM = "custom"
    FORWARD = "forward"  # task i sends to task i, so its tuples stay in order; see `Graph.targets`


@dataclass(frozen=True)
class Settings:
    guarantee: Guarantee
    checkpoint_interval: float | None
    message_timeout: float
    max_pending: int
    max_replays: int
    max_restarts: int
    drain_timeout: float
    link_timeout: float
    ports: range
    encrypt: bool
    reset_watermarks: frozenset[str] = frozenset()
    state_memory: int | None = None
    state_folder: str | None = None


@dataclass(frozen=True)
class Storage:
    """Where checkpoints are kept. It is no part of the graph, since it may hold secrets."""

    location: str | None = None
    restore_from: str | None = None
    drop: frozenset[str] = frozenset()
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    handed_on: bool = False  # a topology that replaces this one starts from its last checkpoint
    shared: bool | None = None  # whether every node reaches the location; by default, a URL's do


@dataclass(frozen=True)
class Timing:
    """Where a step finds its tuples' event time, and how its watermark follows that."""

    field: str
    lag: float
    idle_after: float | None
    advance_when_idle: bool
    unit: str  # what a number in the field counts
    max_ahead: float | None = None


@dataclass(frozen=True)
class Demand:
    """What each task of a step needs from its node. Resources go by Ray's names."""

    resources: Mapping[str, float] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.resources or self.labels)


class TableShape(NamedTuple):
    """What is known of a stream that is a table. `TableFields` describes each field."""

    key: tuple[str, ...]
    deletes: bool
    retracts: bool


@dataclass(frozen=True)
class Input:
    """One subscription of a bolt.

    `chosen` is false for a stream that was given with no grouping, whose rule the planner picks.
    `for_time` says that a later step takes event time, so each task must have only one sender.
    `loaded_first` says that the bolt's other inputs wait until this one has caught up. If its
    tuples are partial results, `partial_of` describes their aggregate. If they are a tail's,
    `written_as` has the name of that step, and of its stream.
    """

    component: str
    stream: str
    rule: Rule
    fields: tuple[str, ...] = ()
    custom: bytes | None = None
    key: str | int | None = None
    chosen: bool = field(default=True, compare=False)
    for_time: bool = False
    loaded_first: bool = False
    partial_of: str = ""
    written_as: tuple[str, str] | None = None

    @property
    def origin(self) -> tuple[str, str]:
        """The step and the stream that the tuples say they are from."""
        return self.written_as or (self.component, self.stream)


@dataclass(frozen=True)
class Step:
    """A spout or a bolt, with its tasks. A step without inputs is a spout."""

    name: str
    tasks: tuple[int, ...]
    streams: Mapping[str, tuple[str, ...]]
    inputs: tuple[Input, ...] = ()
    demand: Demand = field(default_factory=Demand)
    tick: float | None = None
    timeout: float | None = None
    timing: Timing | None = None
    tables: Mapping[str, TableShape] = field(default_factory=dict)  # by stream
    unbounded: str | None = None  # what its state keeps without bound
    state_memory: int | None = None  # its own, which overrules the topology's
    auto: Auto | None = None  # the bounds of its task count, if that follows the load
    auto_of: str = ""  # the step that was given that, which may be fused into this one
    backlog_in_bytes: bool = False
    finishes: bool = False  # the component has a finish() of its own
    closes: bool = False  # it has a close() of its own
    acks: bool = False  # it is a spout with an ack() of its own
    rewinds: bool = False  # it is a spout with positions() and seek()
    hears_commits: bool = False  # it rewinds, and has a committed()
    stateful: bool = False
    commits: bool = False  # it is a Sink
    batch_size: int = 0  # if it is a BatchBolt
    takes_blocks: bool = False  # it is a StatefulBolt that asks for them
    awaits: bool = False  # it is an AsyncBolt
    paces: bool = False  # its sources wait for each other in event time
    plain: bool = False  # it is a bolt that emits only for the tuple in hand, and keeps nothing
    sends_partitions: bool = False  # its tuples name their partition, for a later step's event time
    feeds_upserts: str | None = None  # an upserting sink that depends on the order of its tuples
    keeps_time: bool = True  # its output has event time if its input has
    named: bool = True  # the user gave its name=
    sized: bool = True  # the user gave its tasks=
    combines: bool = False  # its tasks also run the first half of an aggregate that follows it
    fused: tuple[str, ...] = ()  # other steps in its tasks: after it if it combines, or else before
    tails: tuple[str, ...] = ()  # the column steps that run in its tasks, after its component
    notes: Mapping[str, str] = field(
        default_factory=dict
    )  # for each of `names`, its part of a query
    serves: str | None = None  # for a DrpcSpout: the function whose calls it emits
    reply: str | None = None  # for a DrpcSpout: the step that answers the calls
    on_driver_node: bool = False
    in_driver: bool = False  # it runs in the driver's process, not in an actor

    @property
    def is_spout(self) -> bool:
        return not self.inputs

    @property
    def names(self) -> tuple[str, ...]:
        """The step's name and those of its fused steps, in the order that a tuple meets them."""
        own = (self.name, *self.fused) if self.combines else (*self.fused, self.name)
        return (*own, *self.tails)

    @property
    def guests(self) -> tuple[str, ...]:
        """The other steps that run in its tasks."""
        return (*self.fused, *self.tails)

    @property
    def timed_inputs(self) -> list[Input]:
        """The inputs whose watermarks count, if they have any."""
        return [source for source in self.inputs if not source.loaded_first]

    @property
    def label(self) -> str:
        """The step's name in a decision of `Auto`."""
        return self.auto_of or self.name

    @property
    def has_parts(self) -> bool:
        """Whether its component opens from a checkpoint's positions, state or tokens."""
        return self.is_spout or self.stateful or self.commits

    @property
    def is_pinned(self) -> bool:
        return self.in_driver or self.on_driver_node

    @property
    def is_keyless(self) -> bool:
        """Whether it has state, and its first task gets every tuple."""
        return self.stateful and all(source.rule is Rule.GLOBAL for source in self.inputs)

    @property
    def keyed(self) -> bool:
        """Whether a key alone says which task has a tuple, leaving aside `.all()` inputs."""
        shares = {(i.rule, len(i.fields)) for i in self.inputs if i.rule is not Rule.ALL}
        return len(shares) == 1 and shares.pop()[0] is Rule.FIELDS


@dataclass(frozen=True)
class Graph:
    """A topology's settings and steps. Each step comes after the steps that it reads from."""

    name: str
    settings: Settings
    steps: Mapping[str, Step]

    @cached_property
    def tasks(self) -> dict[int, Step]:
        return {task: step for step in self.steps.values() for task in step.tasks}

    @cached_property
    def checkpointed(self) -> bool:
        """Whether a fault rolls every task back to the last checkpoint."""
        stateful = any(step.stateful for step in self.steps.values())
        return stateful or self.settings.guarantee == "exactly_once"

    @property
    def trees(self) -> bool:
        return self.settings.guarantee == "at_least_once" and not self.checkpointed

    @cached_property
    def timed(self) -> set[str]:
        """The steps that send watermarks."""
        found: set[str] = set()
        for step in self.steps.values():
            inherits = step.keeps_time and any(i.component in found for i in step.timed_inputs)
            if step.timing or inherits:
                found.add(step.name)
        return found

    @cached_property
    def resting(self) -> set[str]:
        """The steps that announce when they have caught up, for a later bolt's `idle_after`."""
        found: set[str] = set()
        for step in reversed(list(self.steps.values())):
            if step.name in found or (step.timing and step.timing.idle_after is not None):
                found.update(source.component for source in step.inputs)
        return found

    @cached_property
    def loading(self) -> set[str]:
        """The steps that announce when they first catch up, for an input that is loaded first."""
        found: set[str] = set()
        for step in reversed(list(self.steps.values())):
            found.update(i.component for i in step.inputs if i.loaded_first or step.name in found)
        return found

    def held_by(self, step: Step) -> set[int]:
        """The spout tasks that wait until a bolt has loaded an input.

        A spout that is itself being loaded waits for nothing, since that could deadlock.
        """
        loads = any(source.loaded_first for source in step.inputs)
        spouts = self.origins[step.name] if loads else ()
        return {task for task in spouts if self.tasks[task].name not in self.loading}

    def holders(self, spout: Step) -> set[int]:
        """The tasks of the bolts that a spout waits for; see `held_by`."""
        bolts = (step for step in self.steps.values() if spout.tasks[0] in self.held_by(step))
        return {task for bolt in bolts for task in bolt.tasks}

    @property
    def mechanism(self) -> str:
        return "checkpoints" if self.checkpointed else "tuple trees" if self.trees else "none"

    def host(self, name: str) -> Step | None:
        """Returns the step of that name or, if it is fused, the step whose tasks run it."""
        fusing = (step for step in self.steps.values() if name in step.guests)
        return self.steps.get(name) or next(fusing, None)

    def from_steps(self, names: Collection[str]) -> set[str]:
        """Returns the steps that run any of `names`, and all the steps after them."""
        found: set[str] = set()
        for step in self.steps.values():
            follows = any(source.component in found for source in step.inputs)
            if follows or any(name in names for name in step.names):
                found.add(step.name)
        return found

    @cached_property
    def time_sources(self) -> dict[str, set[str]]:
        """For each step, the steps where the event time that it gets or takes begins."""
        begins: dict[str, set[str]] = {}
        for step in self.steps.values():
            earlier = (begins[i.component] for i in step.timed_inputs if i.component in self.timed)
            begins[step.name] = {step.name} if step.timing else set().union(*earlier)
        return begins

    def may_idle(self, name: str) -> bool:
        """Whether a step's watermark may pass a source that is idle.

        After an idle spell the two halves of a window's aggregate may disagree on what is late,
        and the second half cannot take a late tuple back out of a partial result.
        """
        timings = (self.steps[source].timing for source in self.time_sources[name])
        return any(timing and timing.idle_after is not None for timing in timings)

    @cached_property
    def pacers(self) -> dict[str, set[int]]:
        """For each step where event time begins, the tasks that it must not outrun."""
        groups = [self.time_sources[step.name] for step in self.steps.values() if step.paces]
        members = set[str]().union(*groups)
        # A bolt that shares a spout with another member takes no part: that could deadlock.
        free = {
            name
            for name in members
            if self.steps[name].is_spout
            or all(self.origins[name].isdisjoint(self.origins[m]) for m in members - {name})
        }
        found: dict[str, set[int]] = {}
        for group in groups:
            for name in group & free:
                others = group & free if self.steps[name].is_spout else group & free - {name}
                found.setdefault(name, set()).update(t for m in others for t in self.steps[m].tasks)
        return found

    def with_followers(self, counts: Mapping[str, int]) -> dict[str, int]:
        """Adds to new task counts those of the steps that have no `tasks=`, and so follow them."""
        found = dict(counts)
        for step in self.steps.values():
            if step.inputs and not step.sized and step.inputs[0].rule is Rule.FORWARD:
                before = self.steps[step.inputs[0].component]
                if before.name in found and len(before.tasks) == len(step.tasks):
                    found.setdefault(step.name, found[before.name])
        return found

    def resized(self, counts: Mapping[str, int]) -> "Graph":
        """Returns the graph with other task counts. The tasks that stay keep their ids."""
        free = (task for task in itertools.count() if task not in self.tasks)
        tasks = {}
        for name, count in counts.items():
            kept = self.steps[name].tasks[:count]
            tasks[name] = kept + tuple(itertools.islice(free, count - len(kept)))
        return self.with_tasks(tasks)

    @property
    def counts(self) -> dict[str, int]:
        return {name: len(step.tasks) for name, step in self.steps.items()}

    def with_tasks(self, tasks: Mapping[str, tuple[int, ...]]) -> "Graph":
        changed = {name: replace(self.steps[name], tasks=ids) for name, ids in tasks.items()}
        return replace(self, steps={**self.steps, **changed}) if changed else self

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.name, self.settings, self.steps)  # without the cached properties

    def subscribers(self, name: str) -> list[tuple[Step, int]]:
        """Each subscription to a step, as the bolt and an index into its inputs."""
        return self._subscribers.get(name, [])

    @cached_property
    def _subscribers(self) -> dict[str, list[tuple[Step, int]]]:
        found: dict[str, list[tuple[Step, int]]] = {}
        for step in self.steps.values():
            for index, source in enumerate(step.inputs):
                found.setdefault(source.component, []).append((step, index))
        return found

    def targets(self, task: int, bolt: Step, source: Input) -> tuple[int, ...]:
        """The tasks of a bolt to which one task may send tuples, by one subscription.

        Under FORWARD that is one task, unless the bolt has more tasks than each of its inputs.
        """
        if source.rule is not Rule.FORWARD:
            return bolt.tasks[:1] if source.rule is Rule.GLOBAL else bolt.tasks
        senders = self.tasks[task].tasks
        index = senders.index(task)
        if all(len(self.steps[i.component].tasks) < len(bolt.tasks) for i in bolt.inputs):
            return bolt.tasks[index :: len(senders)]
        return (bolt.tasks[index % len(bolt.tasks)],)

    def shuffles_unasked(self, step: Step) -> bool:
        """Whether an input that was given no grouping spreads one key over the step's tasks."""
        return any(
            len(self.targets(self.steps[source.component].tasks[0], step, source)) > 1
            for source in step.inputs
            if not source.chosen and not source.fields
        )

    def feeders(self, task: int) -> set[int]:
        """The tasks that may send tuples to a task. Its other senders send it only markers."""
        bolt = self.tasks[task]
        return {
            sender
            for source in bolt.inputs
            for sender in self.steps[source.component].tasks
            if task in self.targets(sender, bolt, source)
        }

    def reached_by(self, task: int) -> set[int]:
        """The tasks that a task's tuples, or those made from them, may reach."""
        found = {task}
        for step in self.steps.values():
            for sender in found.intersection(step.tasks):
                for bolt, index in self.subscribers(step.name):
                    found.update(self.targets(sender, bolt, bolt.inputs[index]))
        return found

    def errors_are_read(self, name: str) -> bool:
        return any(bolt.inputs[index].stream == ERRORS for bolt, index in self.subscribers(name))

    def guides(self, step: Step) -> bool:
        """Whether a bolt where event time begins tells its spouts how far it has come."""
        hears = any(self.steps[source.component].sends_partitions for source in step.inputs)
        return bool(step.inputs and step.timing and (hears or step.name in self.pacers))

    def senders(self, name: str) -> set[int]:
        """The tasks that send tuples to a step."""
        return {t for source in self.steps[name].inputs for t in self.steps[source.component].tasks}

    def receivers(self, name: str) -> set[int]:
        """The tasks that a step sends tuples to."""
        return {task for step, _ in self.subscribers(name) for task in step.tasks}

    @cached_property
    def origins(self) -> dict[str, set[int]]:
        """For each step, the spout tasks whose tuple trees can reach it."""
        found: dict[str, set[int]] = {}
        for step in self.steps.values():
            own = step.tasks if step.is_spout else ()
            found[step.name] = set(own).union(*(found[i.component] for i in step.inputs))
        return found

    def peers(self, name: str) -> set[int]:
        """The tasks that a step has links with: for tuples, credits, acks, pacing or guidance."""
        step = self.steps[name]
        peers = self.senders(name) | self.receivers(name) | self.pacers.get(name, set())
        if step.is_spout:
            reached = (s for s in self.steps.values() if step.tasks[0] in self.origins[s.name])
            bolts = (s for s in reached if not s.is_spout and (self.trees or self.guides(s)))
            peers.update(task for bolt in bolts for task in bolt.tasks)
        elif self.trees or self.guides(step):
            peers |= self.origins[name]
        return peers | (self.holders(step) if step.is_spout else self.held_by(step))


class StepCode(NamedTuple):
    """A step's pickled objects.

    `component` is None if the step's bolt is in its `pipeline`, or if the process that runs the
    task supplies the component.
    """

    component: bytes | None
    retry: bytes
    pipeline: bytes | None
    tails: bytes | None = None


@dataclass(frozen=True)
class Program:
    """A graph with each step's code.

    `classes` holds the pickled classes that a task cannot import, by module and name. `views` has
    the pickled `View` of each SQL query's result, or None if that has no rows to look up.
    """

    graph: Graph
    code: Mapping[str, StepCode]
    classes: Mapping[tuple[str, str], bytes]
    storage: Storage
    views: Mapping[str, bytes | None] = field(default_factory=dict)
