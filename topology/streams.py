"""Streams, their groupings, and the fluent steps, which are methods that add a bolt.

The examples in this module assume these imports:

    >>> from rainband.actors import simulate
    >>> from rainband.topology import ListSpout, Topology, Tumbling, agg
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .components.base import Bolt
from .components.grouping import Grouping
from .components.pipeline import Stage
from .core import checks
from .core.errors import TopologyError
from .core.graph import ERRORS, Input, Rule
from .core.pickling import ship
from .core.times import Duration, TimeUnit, span
from .core.tuples import Tuple
from .operators import joins, stages
from .operators.agg import Aggregate
from .operators.folds import Accumulators, Applied, Fold, Window
from .operators.stateless import Stateless
from .operators.totals import Totals
from .operators.windows.counted import CountedWindows
from .operators.windows.grid import GridWindows
from .operators.windows.kinds import Counted, Session, Sliding, Tumbling
from .operators.windows.sessions import Sessions

Outputs = str | Sequence[str]
WindowKind = Tumbling | Sliding | Session | Counted


class Groupable:
    """The steps that can follow either a stream or its `by(...)`."""

    def _grouped(self) -> "tuple[Subscription, tuple[str, ...]]":
        """Returns the subscription that brings each key to one task, and the key's fields."""
        raise NotImplementedError

    def aggregate(
        self,
        *,
        every: Duration | None = None,
        name: str | None = None,
        tasks: int | None = None,
        **aggregates: Aggregate,
    ) -> "Stream":
        """Aggregates each key's tuples, and emits a row for each key at the end of input.

        Without `by(...)` before it, one task aggregates the whole stream.

        Args:
            every: if given, the keys that have changed are emitted this often instead.
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the step before.
            **aggregates: the result's fields after the key, such as `n=agg.count()`.

        Examples:
            >>> topology = Topology("example")
            >>> rows = [["a", 1], ["b", 5], ["a", 2]]
            >>> sales = topology.spout("sales", ListSpout(rows, fields=["shop", "amount"]))
            >>> totals = sales.by("shop").aggregate(total=agg.sum("amount"))
            >>> sorted(simulate(topology, collect=[totals])[totals])
            [Tuple(shop='a', total=3), Tuple(shop='b', total=5)]
        """
        source, keys = self._grouped()
        fields = source.stream.fields
        _refuse_reserved(name=name, tasks=tasks, every=every)
        period = None if every is None else span("every", every)
        timed = source.stream._topology._is_timed(source.stream)
        bolt = Totals(fields, keys, Accumulators(fields, aggregates), period, timed)
        return _add_grouped("aggregate", bolt, source, keys, name, tasks, keeps_time=False)

    def window(self, window: WindowKind) -> "Windowed":
        """Cuts each key's tuples into windows. Follow it with `aggregate` or `apply`.

        The windows go by event time if the stream has it, and otherwise by the clock.

        Args:
            window: a `Tumbling`, `Sliding`, `Session` or `Counted`.

        Examples:
            >>> topology = Topology("example")
            >>> spout = ListSpout([[0], [30], [70]], fields=["at"])
            >>> clicks = topology.spout("clicks", spout, event_time="at")
            >>> minutes = clicks.window(Tumbling(60)).aggregate(n=agg.count())
            >>> [row.n for row in simulate(topology, collect=[minutes])[minutes]]
            [2, 1]
        """
        if not isinstance(window, WindowKind):
            raise TopologyError(
                f"window() takes Tumbling(size), Sliding(size, every), Session(gap) or "
                f"Counted(size), not {window!r}."
            )
        return Windowed(*self._grouped(), window)

    def into(self, sink: Bolt, *, name: str | None = None, tasks: int = 1) -> "Stream":
        """Sends the tuples to a sink, or to any other bolt. Returns that bolt's default stream.

        Args:
            sink: an instance of the bolt.
            name: the step's name. By default, that of the bolt's class.
            tasks: how many tasks run the step.

        Examples:
            >>> from rainband.topology.connectors import PrintSink
            >>> topology = Topology("example")
            >>> words = topology.spout("words", ListSpout([["rain"]], fields=["word"]))
            >>> _ = words.into(PrintSink())
            >>> simulate(topology).state
            word='rain'
            'finished'
        """
        if not isinstance(sink, Bolt):
            raise TopologyError(
                f"into() takes an instance of a sink, such as JsonLinesSink(path), not {sink!r}."
            )
        source: Any = self
        stream = getattr(source, "stream", source)
        return _add(stream, type(sink).__name__, name, lambda _: sink, source, tasks)


@dataclass(frozen=True)
class Stream(Groupable):
    """One output of a spout or a bolt.

    As an input, a stream with no grouping is routed so that each key's tuples stay in order, if
    the plan can tell its key. Otherwise it is shuffled.
    """

    component: str
    name: str
    _topology: Any = field(repr=False)
    _streams: Mapping[str, tuple[str, ...]] = field(repr=False, compare=False)

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the stream's fields, in order."""
        if self.name not in self._streams:
            raise TopologyError(
                f"{self.component!r} has no stream {self.name!r}. "
                f"{checks.choices(self.name, self._streams)} Pick one with stream[name], "
                "or declare it in the component's outputs."
            )
        return self._streams[self.name]

    def __getitem__(self, name: str) -> "Stream":
        """Returns another stream of the same component.

        Args:
            name: a stream that the component declares in its `outputs`.
        """
        other = Stream(self.component, name, self._topology, self._streams)
        _ = other.fields
        return other

    @property
    def errors(self) -> "Stream":
        """The stream of the component's dead letters."""
        return self[ERRORS]

    # Groupings.

    def shuffle(self) -> "Subscription":
        """Sends the tuples to each task in turn, passing over any task that is behind."""
        return self._subscribe(Rule.SHUFFLE)

    def local_or_shuffle(self) -> "Subscription":
        """Shuffles among the tasks on the sender's node, or among all if that node has none."""
        return self._subscribe(Rule.LOCAL_OR_SHUFFLE)

    def by(self, *fields: str) -> "Subscription":
        """Sends all tuples with the same key to the same task.

        Args:
            *fields: the fields that make up the key.
        """
        return self._subscribe(Rule.FIELDS, self._key(fields))

    def partial_key(self, *fields: str) -> "Subscription":
        """Sends each key to the less loaded of two tasks, which evens out hot keys.

        Args:
            *fields: the fields that make up the key.
        """
        return self._subscribe(Rule.PARTIAL_KEY, self._key(fields))

    def all(self) -> "Subscription":
        """Sends every tuple to every task."""
        return self._subscribe(Rule.ALL)

    def global_(self) -> "Subscription":
        """Sends every tuple to the first task."""
        return self._subscribe(Rule.GLOBAL)

    def direct(self) -> "Subscription":
        """Sends each tuple to the task that the sender names in `emit_direct`."""
        return self._subscribe(Rule.DIRECT)

    def custom(self, grouping: Grouping) -> "Subscription":
        """Sends each tuple to the tasks that your own code chooses.

        Args:
            grouping: an instance of your subclass of `Grouping`.
        """
        if not isinstance(grouping, Grouping):
            raise TopologyError(f"custom() takes an instance of a Grouping, not {grouping!r}.")
        return self._subscribe(Rule.CUSTOM, custom=ship(type(grouping).__name__, grouping))

    # Fluent steps.

    def map(
        self,
        fn: Callable[[Tuple], Any],
        *,
        outputs: Outputs,
        name: str | None = None,
        tasks: int | None = None,
    ) -> "Stream":
        """Turns each tuple into one new tuple.

        Args:
            fn: takes a tuple, and returns a value for each of `outputs`.
            outputs: the new fields. If it is one plain string, `fn` returns that field's value.
            name: the step's name. By default "map", with a number if that is taken.
            tasks: how many tasks run the step. By default, as many as run the step before.

        Examples:
            >>> topology = Topology("example")
            >>> words = topology.spout("words", ListSpout([["rain"]], fields=["word"]))
            >>> sized = words.map(lambda t: (t.word, len(t.word)), outputs=["word", "size"])
            >>> simulate(topology, collect=[sized])[sized]
            [Tuple(word='rain', size=4)]
        """
        checks.function("map", fn, yields=False)
        return _add_stage("map", stages.Map, [self], fn, outputs, name, tasks)

    def flat_map(
        self,
        fn: Callable[[Tuple], Iterable[Any]],
        *,
        outputs: Outputs,
        name: str | None = None,
        tasks: int | None = None,
    ) -> "Stream":
        """Turns each tuple into any number of new tuples.

        Args:
            fn: takes a tuple, and returns or yields the new rows.
            outputs: the new fields. If it is one plain string, each row is that field's value.
            name: the step's name. By default "flat_map", with a number if that is taken.
            tasks: how many tasks run the step. By default, as many as run the step before.

        Examples:
            >>> topology = Topology("example")
            >>> lines = topology.spout("lines", ListSpout([["light rain"]], fields=["line"]))
            >>> words = lines.flat_map(lambda t: t.line.split(), outputs="word")
            >>> simulate(topology, collect=[words])[words]
            [Tuple(word='light'), Tuple(word='rain')]
        """
        checks.function("flat_map", fn)
        return _add_stage("flat_map", stages.FlatMap, [self], fn, outputs, name, tasks)

    def filter(
        self,
        fn: Callable[[Tuple], object],
        *,
        name: str | None = None,
        tasks: int | None = None,
    ) -> "Stream":
        """Keeps the tuples that pass a test.

        Args:
            fn: takes a tuple, and returns whether to keep it.
            name: the step's name. By default "filter", with a number if that is taken.
            tasks: how many tasks run the step. By default, as many as run the step before.

        Examples:
            >>> topology = Topology("example")
            >>> numbers = topology.spout("numbers", ListSpout([[1], [2], [3]], fields=["n"]))
            >>> odd = numbers.filter(lambda t: t.n % 2)
            >>> simulate(topology, collect=[odd])[odd]
            [Tuple(n=1), Tuple(n=3)]
        """
        checks.function("filter", fn, yields=False)
        return _add_stage("filter", stages.Filter, [self], fn, self.fields, name, tasks)

    def union(
        self, *others: "Stream", name: str | None = None, tasks: int | None = None
    ) -> "Stream":
        """Merges this stream with others, in no set order.

        Args:
            *others: streams with the same fields, in the same order.
            name: the step's name. By default "union", with a number if that is taken.
            tasks: how many tasks run the step. By default, as many as run this stream's step.

        Examples:
            >>> topology = Topology("example")
            >>> north = topology.spout("north", ListSpout([[1]], fields=["n"]))
            >>> south = topology.spout("south", ListSpout([[2]], fields=["n"]))
            >>> both = north.union(south)
            >>> sorted(simulate(topology, collect=[both])[both])
            [Tuple(n=1), Tuple(n=2)]
        """
        for other in others:
            if _stream("union", other).fields != self.fields:
                raise TopologyError(
                    f"union() needs the same fields in the same order, and has {self.fields} and "
                    f"{other.fields}. Use map() on one first."
                )
        return _add_stage("union", stages.Forward, [self, *others], None, self.fields, name, tasks)

    def with_time(
        self,
        field: str,
        *,
        time_unit: TimeUnit = "s",
        lag: Duration = 0,
        max_ahead: Duration | None = None,
        idle_after: Duration | None = None,
        advance_when_idle: bool = False,
        name: str | None = None,
        tasks: int = 1,
    ) -> "Stream":
        """Gives the tuples their event time from a field, as a spout's `event_time=` does.

        A spout's partitions, such as its files, each keep a watermark of their own through the
        stateless steps between. After any other step, each of its tasks counts as one partition.

        Args:
            field: holds the time, as a datetime or as a number since the epoch.
            time_unit: the unit of such a number.
            lag: how far a tuple may be behind its partition's latest time without being late.
            max_ahead: how far ahead of the clock a time may be. A tuple past that is an error.
            idle_after: how long a quiet partition holds the watermark back. By default, for ever.
            advance_when_idle: whether event time follows the clock while all partitions are idle.
            name: the step's name. By default "with_time", with a number if that is taken.
            tasks: how many tasks run the step.

        Examples:
            >>> topology = Topology("example")
            >>> lines = topology.spout("lines", ListSpout([["1500 rain"]], fields=["line"]))
            >>> events = lines.map(lambda t: int(t.line.split()[0]), outputs="at")
            >>> timed = events.with_time("at", time_unit="ms")
            >>> [tup._time for tup in simulate(topology, collect=[timed])[timed]]
            [1.5]
        """
        if not isinstance(field, str):
            raise TopologyError(f"with_time() takes the name of a field, not {field!r}.")
        timing = {"lag": lag, "idle_after": idle_after, "advance_when_idle": advance_when_idle}
        return _add_stage(
            "with_time", stages.Forward, [self], None, self.fields, name, tasks,
            event_time=field, time_unit=time_unit, max_ahead=max_ahead, **timing,
        )  # fmt: skip

    def join(
        self,
        other: "Stream",
        *,
        on: joins.On,
        within: joins.Within,
        how: joins.How = "inner",
        suffix: str = "_right",
        name: str | None = None,
        tasks: int | None = None,
    ) -> "Stream":
        """Pairs each tuple with those of another stream that have its key and are near in time.

        As in SQL, a key with a `None` matches nothing.

        Args:
            other: the right side. This stream is the left.
            on: the key: a field, a list of fields, or a dict from left fields to right fields.
            within: how far apart two times may be. A pair `(low, high)` bounds the right's time
                minus the left's. Both ends count.
            how: "left", "right" or "outer" also emits that side's unmatched tuples, with `None`s.
            suffix: is added to the name of a right field that the left side has too.
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the left side's step.

        Examples:
            >>> topology = Topology("example")
            >>> ordered = ListSpout([[7, 100], [8, 101]], fields=["id", "at"])
            >>> paid = ListSpout([[7, 130], [8, 500]], fields=["id", "at"])
            >>> orders = topology.spout("orders", ordered, event_time="at")
            >>> payments = topology.spout("payments", paid, event_time="at")
            >>> prompt = orders.join(payments, on="id", within=(0, 60))
            >>> simulate(topology, collect=[prompt])[prompt]
            [Tuple(id=7, at=100, at_right=130)]
        """
        keys = joins.pairs(on, self.fields, _stream("join", other).fields)
        timed = [side._topology._is_timed(side) for side in (self, other)]
        if timed[0] != timed[1]:
            raise TopologyError(
                f"Only the {joins.SIDES[timed[1]]} side of the join has event time. Give the other "
                "some, with its spout's event_time= or with_time()."
            )
        spouts = self._topology._spouts_behind(self), other._topology._spouts_behind(other)
        bolt = joins.Join(self.fields, other.fields, keys, within, how, suffix, timed[0], spouts)
        inputs = {"left": self.by(*keys), "right": other.by(*keys.values())}
        return _add(self, "join", name, lambda _: bolt, inputs, tasks)

    def _grouped(self) -> "tuple[Subscription, tuple[str, ...]]":
        return self.global_(), ()

    def _key(self, fields: tuple[str, ...]) -> tuple[str, ...]:
        if not fields:
            raise TopologyError("Name at least one field to group by, or use global_().")
        for name in fields:
            if not isinstance(name, str):
                raise TopologyError(
                    f"Give each field's name as an argument, as in by('a', 'b'), not {name!r}. To "
                    "group by something computed, map it to a field first."
                )
            if name not in self.fields:
                raise TopologyError(
                    f"Stream {self.name!r} of {self.component!r} has no field {name!r}. "
                    + checks.choices(name, self.fields)
                )
        return fields

    def _subscribe(
        self, rule: Rule, fields: tuple[str, ...] = (), custom: bytes | None = None
    ) -> "Subscription":
        _ = self.fields
        return Subscription(self, Input(self.component, self.name, rule, fields, custom))


@dataclass(frozen=True)
class Subscription(Groupable):
    """A stream with a grouping, to be given as a bolt's `inputs` or followed by a keyed step."""

    stream: Stream
    _input: Input = field(repr=False)

    def _grouped(self) -> "tuple[Subscription, tuple[str, ...]]":
        if self._input.rule not in (Rule.FIELDS, Rule.GLOBAL):
            raise TopologyError(
                f"After {self._input.rule.value}(), no one task has all of a key. Use by(...)."
            )
        return self, self._input.fields


class Windowed:
    """A stream that is cut into windows.

    Each result starts with the key, `window_start` and `window_end`. Tuples that come too late for
    their window go to the result's stream `["late"]`.
    """

    def __init__(self, source: Subscription, keys: tuple[str, ...], window: WindowKind) -> None:
        self._source, self._keys, self._window = source, keys, window
        self._is_used = False
        source.stream._topology._unused_windows.append(source.stream)

    def aggregate(
        self, *, name: str | None = None, tasks: int | None = None, **aggregates: Aggregate
    ) -> Stream:
        """Aggregates each key's tuples in each window, and emits a row when the window closes.

        Args:
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the step before.
            **aggregates: the result's fields after the window's bounds, such as `n=agg.count()`.

        Examples:
            >>> topology = Topology("example")
            >>> spout = ListSpout([["a", 0, 5], ["a", 30, 9]], fields=["shop", "at", "amount"])
            >>> sales = topology.spout("sales", spout, event_time="at")
            >>> best = sales.by("shop").window(Tumbling(60)).aggregate(most=agg.max("amount"))
            >>> (row,) = simulate(topology, collect=[best])[best]
            >>> row.shop, str(row.window_end), row.most
            ('a', '1970-01-01 00:01:00+00:00', 9)
        """
        self._use()
        _refuse_reserved(name=name, tasks=tasks)
        return self._add(Accumulators(self._source.stream.fields, aggregates), name, tasks)

    def apply(
        self,
        fn: Callable[[Window], Any],
        *,
        outputs: Outputs,
        name: str | None = None,
        tasks: int | None = None,
    ) -> Stream:
        """Calls a function with all of a key's tuples in a window, when the window closes.

        Args:
            fn: takes a `Window`, and returns the values of one row or yields several rows.
            outputs: the result's fields after the window's bounds. If it is one plain string,
                each row is that field's value.
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the step before.

        Examples:
            >>> topology = Topology("example")
            >>> spout = ListSpout([[0, "light"], [30, "rain"]], fields=["at", "word"])
            >>> minutes = topology.spout("words", spout, event_time="at").window(Tumbling(60))
            >>> texts = minutes.apply(lambda w: " ".join(t.word for t in w), outputs="text")
            >>> [row.text for row in simulate(topology, collect=[texts])[texts]]
            ['light rain']
        """
        self._use()
        return self._add(Applied(self._source.stream.fields, fn, outputs), name, tasks)

    def _use(self) -> None:
        unused = self._source.stream._topology._unused_windows
        if not self._is_used and self._source.stream in unused:
            unused.remove(self._source.stream)
        self._is_used = True

    def _add(self, fold: Fold, name: str | None, tasks: int | None) -> Stream:
        stream, window = self._source.stream, self._window
        if fold.unmergeable and isinstance(window, Sliding | Session):
            raise TopologyError(
                f"{type(window).__name__} windows need {fold.unmergeable[0]}= to have a merge()."
            )
        kinds: Any = {Session: Sessions, Counted: CountedWindows}
        timed = stream._topology._is_timed(stream)
        bolt = kinds.get(type(window), GridWindows)(stream.fields, self._keys, fold, timed, window)
        return _add_grouped("window", bolt, self._source, self._keys, name, tasks, timed)


def _refuse_reserved(**settings: Any) -> None:
    for name, value in settings.items():
        if isinstance(value, Aggregate):
            raise TopologyError(f"{name}= is a setting of aggregate(). Call the result otherwise.")


def _stream(method: str, other: Any) -> Stream:
    if not isinstance(other, Stream):
        raise TopologyError(f"{method}() takes streams, without a grouping, not {other!r}.")
    return other


def _add(
    after: Stream,
    kind: str,
    name: str | None,
    make: Callable[[str], Bolt],
    inputs: Any,
    tasks: int | None,
    **settings: Any,
) -> Stream:
    added: Stream = after._topology._operator(after, kind, name, make, inputs, tasks, **settings)
    return added


def _add_stage(
    kind: str,
    stage: type[stages.Forward],
    sources: list[Stream],
    function: Any,
    outputs: Outputs,
    name: str | None,
    tasks: int | None,
    **settings: Any,
) -> Stream:
    def make(name: str) -> Bolt:
        bare = isinstance(outputs, str)
        return Stateless(Stage(stage, name, checks.outputs(outputs), function, bare))

    inputs = dict(enumerate(sources)) if len(sources) > 1 else sources
    return _add(sources[0], kind, name, make, inputs, tasks, **settings)


def _add_grouped(
    kind: str,
    bolt: Bolt,
    source: Subscription,
    keys: tuple[str, ...],
    name: str | None,
    tasks: int | None,
    keeps_time: bool,
) -> Stream:
    if not keys and tasks not in (None, 1):
        raise TopologyError(f"Without a key, {kind}() has one task. Use by(...) before it.")
    count = tasks if keys else 1
    return _add(source.stream, kind, name, lambda _: bolt, source, count, keeps_time=keeps_time)
