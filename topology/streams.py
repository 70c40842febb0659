"""Streams, their groupings, and the fluent steps, which are methods that add a bolt.

The examples in this module assume these imports:

    >>> from rainband.actors import simulate
    >>> from rainband.topology import ListSpout, Topology, Tumbling, agg
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Self, Unpack, cast

from .components.base import Bolt
from .components.grouping import Grouping
from .core import checks
from .core.errors import TopologyError
from .core.graph import ERRORS, Input, Rule
from .core.pickling import ship
from .core.sizing import Needs, Tasks
from .core.times import Duration, TimeUnit
from .core.tuples import Tuple
from .fluent import adding, batches, facts, keyed, stateless, windows
from .fluent import joins as joining
from .fluent.windows import WindowKind
from .operators import joins, stages
from .operators.agg import Aggregate
from .operators.folds import Accumulators, Fold, Window
from .operators.tables.view import View

Outputs = str | Sequence[str] | type


class Groupable:
    """The steps that can follow either a stream or its `by(...)`."""

    def aggregate(
        self,
        *,
        every: Duration | Literal["checkpoint"] | None = None,
        name: str | None = None,
        tasks: Tasks | None = None,
        state_memory: int | None = None,
        **aggregates: Aggregate | float | Mapping[str, Any],
    ) -> "Stream":
        """Aggregates each key's tuples, and emits a row for each key at the end of input.

        Without `by(...)` before it, one task aggregates the whole stream. The aggregate of a table
        is a `Table`, which takes each row's old value back, and deletes a group with no rows.

        Args:
            every: if given, the keys that have changed are emitted this often instead. With
                "checkpoint", they are emitted at each checkpoint, and the result is a `Table`.
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the step before.
            state_memory: how many bytes of state each task keeps in memory, as in `Topology`.
            **aggregates: the result's fields after the key, such as `n=agg.count()`.
                `cpus=` and the like say what each task reserves, unless they are aggregates.

        Examples:
            >>> topology = Topology("example")
            >>> rows = [["a", 1], ["b", 5], ["a", 2]]
            >>> sales = topology.spout("sales", ListSpout(rows, fields=["shop", "amount"]))
            >>> totals = sales.by("shop").aggregate(total=agg.sum("amount"))
            >>> sorted(simulate(topology, collect=[totals])[totals])
            [Tuple(shop='a', total=3), Tuple(shop='b', total=5)]
        """
        needs, state_memory, results = adding.take_results(aggregates, state_memory)
        added = adding.with_needs(
            needs, state_memory, keyed.aggregate, self, results, every, name, tasks
        )
        return cast(Stream, added)

    def window(self, window: WindowKind, allowed_lateness: Duration | None = None) -> "Windowed":
        """Cuts each key's tuples into windows. Follow it with `aggregate` or `apply`.

        The windows go by event time if the stream has it, and otherwise by the clock.

        Args:
            window: a `Tumbling`, `Sliding`, `Calendar`, `Session` or `Counted`.
            allowed_lateness: if given, a late tuple counts in each window whose end, plus this, its
                partition's watermark had not reached. Above 0 the result is a `Table`, and such a
                tuple updates its row. By default, no late tuple counts.

        Examples:
            >>> topology = Topology("example")
            >>> spout = ListSpout([[0], [30], [70]], fields=["at"])
            >>> clicks = topology.spout("clicks", spout, event_time="at")
            >>> minutes = clicks.window(Tumbling(60)).aggregate(n=agg.count())
            >>> [row.n for row in simulate(topology, collect=[minutes])[minutes]]
            [2, 1]
        """
        return Windowed(self, window, windows.lateness_of(self, window, allowed_lateness))

    def rolling(self, *, rows: float | None = None, within: Duration | None = None) -> "Framed":
        """Gives each tuple a frame: itself and its key's tuples before it. Follow with `aggregate`.

        This is SQL's `OVER`. It goes by event time, or without that by the order of arrival. With
        neither argument, the frame has all the earlier tuples.

        Args:
            rows: the most tuples in the frame, counting the tuple itself. With `math.inf` it has
                all the earlier ones, but none that comes later in the same moment.
            within: how far back the frame reaches in event time. A tuple just that old counts.

        Examples:
            >>> topology = Topology("example")
            >>> spout = ListSpout([[1, 10], [2, 20], [3, 60]], fields=["at", "amount"])
            >>> payments = topology.spout("payments", spout, event_time="at")
            >>> recent = payments.rolling(rows=2).aggregate(usual=agg.mean("amount"))
            >>> [row.usual for row in simulate(topology, collect=[recent])[recent]]
            [10.0, 15.0, 40.0]
        """
        return Framed(self, keyed.frame(self, rows, within))

    def in_order(
        self,
        *,
        name: str | None = None,
        tasks: Tasks | None = None,
        state_memory: int | None = None,
        **needs: Unpack[Needs],
    ) -> "Stream":
        """Emits each key's tuples in order of event time, once the watermark has passed them.

        Late tuples go to the result's stream `["late"]`.

        Args:
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the step before.
            state_memory: how many bytes of state each task keeps in memory, as in `Topology`.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

        Examples:
            >>> topology = Topology("example")
            >>> spout = ListSpout([[2], [3], [1]], fields=["at"])
            >>> ordered = topology.spout("events", spout, event_time="at", lag=5).in_order()
            >>> [row.at for row in simulate(topology, collect=[ordered])[ordered]]
            [1, 2, 3]
        """
        added = adding.with_needs(needs, state_memory, keyed.in_order, self, name, tasks)
        return cast(Stream, added)

    def top(
        self,
        n: int,
        *,
        by: str | Sequence[str],
        ascending: bool | Sequence[bool] = False,
        name: str | None = None,
        tasks: Tasks | None = None,
        state_memory: int | None = None,
        **needs: Unpack[Needs],
    ) -> "Table":
        """Makes a table of each group's first rows, with a last field `rank` that counts from 1.

        The table's key is the group's fields and `rank`. None comes last, and a tie goes by the
        other fields.

        Args:
            n: how many rows of each group to keep.
            by: the field or fields to order by.
            ascending: whether the least comes first. By default, the greatest does. A list has a
                flag for each field of `by`.
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the step before.
            state_memory: how many bytes of state each task keeps in memory, as in `Topology`.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

        Examples:
            >>> topology = Topology("example")
            >>> spout = ListSpout([["a", 3], ["b", 9], ["c", 5]], fields=["player", "score"])
            >>> best = topology.spout("scores", spout).top(2, by="score")
            >>> simulate(topology, collect=[best]).table(best)
            [Tuple(player='b', score=9, rank=1), Tuple(player='c', score=5, rank=2)]
        """
        added = adding.with_needs(
            needs, state_memory, keyed.top, self, n, by, ascending, name, tasks
        )
        return cast(Table, added)

    def into(
        self,
        sink: Bolt,
        *,
        name: str | None = None,
        tasks: Tasks = 1,
        **needs: Unpack[Needs],
    ) -> "Stream":
        """Sends the tuples to a sink, or to any other bolt. Returns that bolt's default stream.

        A sink that reads a table upserts and deletes by the table's key, if it can.

        Args:
            sink: an instance of the bolt.
            name: the step's name. By default, that of the bolt's class.
            tasks: how many tasks run the step.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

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
        step = stream, type(sink).__name__, name, lambda _: sink, source, tasks
        return cast(Stream, adding.with_needs(needs, None, adding.add, *step))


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
    _closing: adding.Closing | None = field(default=None, repr=False, compare=False)
    _facts: Callable[[], facts.Facts] | None = field(default=None, repr=False, compare=False)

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

    @property
    def types(self) -> dict[str, object]:
        """The type of each field that has a known one: an annotation, or a `pyarrow.DataType`."""
        known = facts.facts_of(self).types
        return {name: known[name] for name in self.fields if name in known}

    def typed(self, /, **types: object) -> Self:
        """Returns the same stream with the types of some fields, for a query or a sink's schema.

        It adds no step, and converts no value.

        Args:
            **types: for each field, an annotation such as `int`, or a `pyarrow.DataType`.

        Examples:
            >>> topology = Topology("example")
            >>> words = topology.spout("words", ListSpout([["rain"]], fields=["word"]))
            >>> words.assign(size=lambda t: len(t.word)).typed(size=int).types
            {'word': <class 'str'>, 'size': <class 'int'>}
        """
        self._key(tuple(types), "typed")
        return cast(Self, facts.carried(self, self, types=lambda: types))

    def __getitem__(self, name: str) -> "Stream":
        """Returns another stream of the same component.

        Args:
            name: a stream that the component declares in its `outputs`.
        """
        other = (
            self
            if name == self.name
            else stream_of(self._topology, self.component, name, self._streams)
        )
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
        tasks: Tasks | None = None,
        **needs: Unpack[Needs],
    ) -> Self:
        """Turns each tuple into one new tuple. On a table, it must leave the key as it is.

        Args:
            fn: takes a tuple, and returns a value for each of `outputs`.
            outputs: the new fields, or a record class whose instances `fn` returns. If it is one
                plain string, `fn` returns that field's value.
            name: the step's name. By default "map", with a number if that is taken.
            tasks: how many tasks run the step. By default, as many as run the step before.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

        Examples:
            >>> topology = Topology("example")
            >>> words = topology.spout("words", ListSpout([["rain"]], fields=["word"]))
            >>> sized = words.map(lambda t: (t.word, len(t.word)), outputs=["word", "size"])
            >>> simulate(topology, collect=[sized])[sized]
            [Tuple(word='rain', size=4)]
        """
        return cast(
            Self, adding.with_needs(needs, None, stateless.map_, self, fn, outputs, name, tasks)
        )

    def flat_map(
        self,
        fn: Callable[[Tuple], Iterable[Any]],
        *,
        outputs: Outputs,
        name: str | None = None,
        tasks: Tasks | None = None,
        **needs: Unpack[Needs],
    ) -> "Stream":
        """Turns each tuple into any number of new tuples.

        Args:
            fn: takes a tuple, and returns or yields the new rows.
            outputs: the new fields. If it is one plain string, each row is that field's value.
            name: the step's name. By default "flat_map", with a number if that is taken.
            tasks: how many tasks run the step. By default, as many as run the step before.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

        Examples:
            >>> topology = Topology("example")
            >>> lines = topology.spout("lines", ListSpout([["light rain"]], fields=["line"]))
            >>> words = lines.flat_map(lambda t: t.line.split(), outputs="word")
            >>> simulate(topology, collect=[words])[words]
            [Tuple(word='light'), Tuple(word='rain')]
        """
        return cast(
            Stream,
            adding.with_needs(needs, None, stateless.flat_map, self, fn, outputs, name, tasks),
        )

    def map_batches(
        self,
        fn: Callable[[Any], Any],
        *,
        outputs: Outputs,
        name: str | None = None,
        tasks: Tasks | None = None,
        **needs: Unpack[Needs],
    ) -> "Stream":
        """Turns batches of rows into other batches, by the column. It needs the `sql` extra.

        The result has event time if `outputs` has the field that holds it, unchanged. A batch that
        raises is halved until the bad row is alone, so `fn` may see a row again.

        Args:
            fn: takes a `pyarrow.RecordBatch`, and returns any number of rows: as an Arrow batch or
                table, or as a Polars or pandas DataFrame.
            outputs: the names of the columns that it returns, or a record class.
            name: the step's name. By default "map_batches", with a number if that is taken.
            tasks: how many tasks run the step. By default, as many as run the step before.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

        Examples:
            >>> import pyarrow.compute as pc
            >>> topology = Topology("example")
            >>> numbers = topology.spout("numbers", ListSpout([[1], [2], [3]], fields=["n"]))
            >>> large = numbers.map_batches(lambda b: b.filter(pc.field("n") > 1), outputs=["n"])
            >>> simulate(topology, collect=[large])[large]
            [Tuple(n=2), Tuple(n=3)]
        """
        step = self, fn, outputs, name, tasks
        return cast(Stream, adding.with_needs(needs, None, batches.map_batches, *step))

    def filter(
        self,
        fn: Callable[[Tuple], object],
        *,
        name: str | None = None,
        tasks: Tasks | None = None,
        **needs: Unpack[Needs],
    ) -> Self:
        """Keeps the tuples that pass a test. On a table, a row that stops passing is deleted.

        Args:
            fn: takes a tuple, and returns whether to keep it.
            name: the step's name. By default "filter", with a number if that is taken.
            tasks: how many tasks run the step. By default, as many as run the step before.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

        Examples:
            >>> topology = Topology("example")
            >>> numbers = topology.spout("numbers", ListSpout([[1], [2], [3]], fields=["n"]))
            >>> odd = numbers.filter(lambda t: t.n % 2)
            >>> simulate(topology, collect=[odd])[odd]
            [Tuple(n=1), Tuple(n=3)]
        """
        return cast(Self, adding.with_needs(needs, None, stateless.filter_, self, fn, name, tasks))

    def assign(self, /, **functions: Any) -> Self:
        """Adds fields to each tuple, or replaces them. Each function gets the tuple as it came.

        Args:
            **functions: for each field, a function of the tuple. A `name=` or `tasks=` that is no
                function is the step's setting, as in `map`.

        Examples:
            >>> topology = Topology("example")
            >>> sales = topology.spout("sales", ListSpout([[2, 5]], fields=["n", "price"]))
            >>> priced = sales.assign(total=lambda t: t.n * t.price)
            >>> simulate(topology, collect=[priced])[priced]
            [Tuple(n=2, price=5, total=10)]
        """
        needs, functions = adding.take_needs(functions, callable)
        return cast(Self, adding.with_needs(needs, None, stateless.assign, self, functions))

    def select(self, /, *fields: str, **renamed: Any) -> Self:
        """Keeps only some fields of each tuple, in the order given.

        Args:
            *fields: the fields to keep as they are.
            **renamed: each new name, with the field that it takes. A `name=` or `tasks=` that
                gives no field is the step's setting, as in `map`.

        Examples:
            >>> topology = Topology("example")
            >>> sales = topology.spout("sales", ListSpout([[7, 2, 5]], fields=["id", "n", "price"]))
            >>> short = sales.select("id", cost="price")
            >>> simulate(topology, collect=[short])[short]
            [Tuple(id=7, cost=5)]
        """
        needs, renamed = adding.take_needs(renamed, lambda value: isinstance(value, str))
        return cast(Self, adding.with_needs(needs, None, stateless.select, self, fields, renamed))

    def distinct(
        self,
        *fields: str,
        within: Duration | None = None,
        name: str | None = None,
        tasks: Tasks | None = None,
        state_memory: int | None = None,
        **needs: Unpack[Needs],
    ) -> "Stream":
        """Keeps the first tuple of each key, and drops its repeats.

        Args:
            *fields: the fields that make up the key. By default, all of them.
            within: how long after that tuple a key is forgotten, in event time if the stream has
                it and otherwise by the clock. By default, no key ever is.
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the step before.
            state_memory: how many bytes of state each task keeps in memory, as in `Topology`.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

        Examples:
            >>> topology = Topology("example")
            >>> spout = ListSpout([[7, 0], [7, 30], [7, 90]], fields=["id", "at"])
            >>> once = topology.spout("orders", spout, event_time="at").distinct("id", within=60)
            >>> simulate(topology, collect=[once])[once]
            [Tuple(id=7, at=0), Tuple(id=7, at=90)]
        """
        added = adding.with_needs(
            needs, state_memory, keyed.distinct, self, fields, within, name, tasks
        )
        return cast(Stream, added)

    def to_table(
        self,
        key: str | Sequence[str] | None = None,
        *,
        deleted: str | Callable[[Tuple], object] | None = None,
        name: str | None = None,
        tasks: Tasks | None = None,
        state_memory: int | None = None,
        **needs: Unpack[Needs],
    ) -> "Table":
        """Makes a table, in which each tuple replaces the row of its key.

        Args:
            key: the field or fields that identify a row. By default, the key of the keyed step
                before, and `window_start` if the stream has that.
            deleted: a field, or a function of the tuple, that is true if it removes the row.
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the step before.
            state_memory: how many bytes of state each task keeps in memory, as in `Topology`.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

        Examples:
            >>> topology = Topology("example")
            >>> rows = [[1, "Ann", False], [2, "Bo", False], [1, "Anna", False], [2, "Bo", True]]
            >>> edits = topology.spout("edits", ListSpout(rows, fields=["id", "who", "gone"]))
            >>> people = edits.to_table("id", deleted="gone")
            >>> simulate(topology, collect=[people]).table(people)
            [Tuple(id=1, who='Anna', gone=False)]
        """
        added = adding.with_needs(
            needs, state_memory, keyed.to_table, self, key, deleted, name, tasks
        )
        return cast(Table, added)

    def union(
        self,
        *others: "Stream",
        name: str | None = None,
        tasks: Tasks | None = None,
        **needs: Unpack[Needs],
    ) -> "Stream":
        """Merges this stream with others, in no set order.

        Args:
            *others: streams with the same fields, in the same order.
            name: the step's name. By default "union", with a number if that is taken.
            tasks: how many tasks run the step. By default, as many as run this stream's step.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

        Examples:
            >>> topology = Topology("example")
            >>> north = topology.spout("north", ListSpout([[1]], fields=["n"]))
            >>> south = topology.spout("south", ListSpout([[2]], fields=["n"]))
            >>> both = north.union(south)
            >>> sorted(simulate(topology, collect=[both])[both])
            [Tuple(n=1), Tuple(n=2)]
        """
        for other in (self, *others):
            adding.refuse_table("union", _stream("union", other))
            if other.fields != self.fields:
                raise TopologyError(
                    f"union() needs the same fields in the same order, and has {self.fields} and "
                    f"{other.fields}. Use map() on one first."
                )
        step = "union", stages.Forward, [self, *others], None, self.fields, name, tasks
        added = adding.with_needs(needs, None, stateless.add_stage, *step)
        return cast(Stream, stateless.with_common_facts(added, [self, *others]))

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
        tasks: Tasks = 1,
        **needs: Unpack[Needs],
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
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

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
        adding.refuse_table("with_time", self, "Take the time before to_table(). ")
        add = partial(
            stateless.add_stage,
            event_time=field,
            time_unit=time_unit,
            lag=lag,
            max_ahead=max_ahead,
            idle_after=idle_after,
            advance_when_idle=advance_when_idle,
        )
        step = "with_time", stages.Forward, [self], None, self.fields, name, tasks
        return cast(Stream, facts.carried(adding.with_needs(needs, None, add, *step), self))

    def join(
        self,
        other: "Stream",
        *,
        on: joins.On,
        within: joins.Within | None = None,
        how: joins.How = "inner",
        suffix: str = "_right",
        name: str | None = None,
        tasks: Tasks | None = None,
        state_memory: int | None = None,
        **needs: Unpack[Needs],
    ) -> Self:
        """Pairs each tuple with those of another stream that have its key, or joins two tables.

        As in SQL, a key with a `None` matches nothing. The join of two tables is a table, which
        follows both. Its key is both sides' keys, less one that `on` covers.

        Args:
            other: the right side. This stream is the left.
            on: the key: a field, a list of fields, or a dict from left fields to right fields.
            within: how far apart two times may be. A pair `(low, high)` bounds the right's time
                minus the left's. Both ends count. Without it, a join of streams must be inner, and
                keeps every tuple.
            how: "left", "right" or "outer" also emits that side's unmatched tuples, with `None`s.
            suffix: is added to the name of a right field that the left side has too.
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the left side's step.
            state_memory: how many bytes of state each task keeps in memory, as in `Topology`.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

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
        sides = joining.sides_of(self, _stream("join", other), on, suffix)
        added = adding.with_needs(
            needs, state_memory, joining.join, self, other, sides, within, how, name, tasks
        )
        return cast(Self, added)

    def join_asof(
        self,
        other: "Stream",
        *,
        on: joins.On,
        how: Literal["left", "inner"] = "left",
        suffix: str = "_right",
        allowed_lateness: Duration | None = None,
        name: str | None = None,
        tasks: Tasks | None = None,
        state_memory: int | None = None,
        **needs: Unpack[Needs],
    ) -> "Stream":
        """Adds to each tuple the other side's latest version at or before the tuple's event time.

        A tuple waits until the other side's watermark has passed its time. A deleted row matches
        nothing. Tuples that are too late go to the result's stream `["late"]`.

        Args:
            other: a table or a stream, with event time.
            on: the key, as in `join`. For a table, it must be the table's key.
            how: "left" gives `None`s to a tuple with no match, and "inner" drops it.
            suffix: is added to the name of a right field that the left side has too.
            allowed_lateness: how late a tuple may be, for which old versions are kept. By default,
                as late as could still count in a later window that has `allowed_lateness=`.
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the left side's step.
            state_memory: how many bytes of state each task keeps in memory, as in `Topology`.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

        Examples:
            >>> topology = Topology("example")
            >>> ordered = ListSpout([["USD", 15], ["USD", 25]], fields=["currency", "at"])
            >>> quotes = [["USD", 10, 0.9], ["USD", 20, 0.8]]
            >>> quoted = ListSpout(quotes, fields=["currency", "at", "rate"])
            >>> orders = topology.spout("orders", ordered, event_time="at")
            >>> rates = topology.spout("rates", quoted, event_time="at")
            >>> priced = orders.join_asof(rates, on="currency")
            >>> [(row.at, row.rate) for row in simulate(topology, collect=[priced])[priced]]
            [(15, 0.9), (25, 0.8)]
        """
        sides = joining.sides_of(self, _stream("join_asof", other), on, suffix)
        joined = adding.with_needs(
            needs,
            state_memory,
            joining.join_asof,
            self,
            other,
            sides,
            how,
            allowed_lateness,
            name,
            tasks,
        )
        return cast(Stream, joined)

    def lookup(
        self,
        other: "Stream",
        *,
        on: joins.On,
        how: Literal["left", "inner"] = "left",
        suffix: str = "_right",
        name: str | None = None,
        tasks: Tasks | None = None,
        state_memory: int | None = None,
        **needs: Unpack[Needs],
    ) -> "Stream":
        """Adds to each tuple the other side's current row. It needs no event time.

        No tuple is looked up until the other side has ended, or has first caught up.

        Args:
            other: a table, or a stream whose latest tuple of each key counts.
            on: the key, as in `join`. For a table, it must be the table's key.
            how: "left" gives `None`s to a tuple with no match, and "inner" drops it.
            suffix: is added to the name of a right field that the left side has too.
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the left side's step.
            state_memory: how many bytes of state each task keeps in memory, as in `Topology`.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

        Examples:
            >>> topology = Topology("example")
            >>> orders = topology.spout("orders", ListSpout([[1], [2]], fields=["customer"]))
            >>> people = topology.spout("people", ListSpout([[1, "Ann"]], fields=["id", "who"]))
            >>> named = orders.lookup(people, on={"customer": "id"})
            >>> simulate(topology, collect=[named])[named]
            [Tuple(customer=1, id=1, who='Ann'), Tuple(customer=2, id=None, who=None)]
        """
        sides = joining.sides_of(self, _stream("lookup", other), on, suffix)
        added = adding.with_needs(
            needs, state_memory, joining.lookup, self, other, sides, how, name, tasks
        )
        return cast(Stream, added)

    def _key(self, fields: tuple[str, ...], method: str = "by") -> tuple[str, ...]:
        if not fields:
            cure = " to group by, or use global_()" if method == "by" else f" for {method}()"
            raise TopologyError(f"Name at least one field{cure}.")
        for name in fields:
            if not isinstance(name, str):
                raise TopologyError(
                    f"Give each field's name as an argument, as in {method}('a', 'b'), not "
                    f"{name!r}. To use something computed, assign() it to a field first."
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
class Table(Stream):
    """A stream of changes to rows. A tuple replaces the row of its key, or with `_deleted` set
    removes it.

    Its `filter`, `map`, `assign`, `select`, `aggregate`, `top` and `join` give tables. Once the
    changes of a checkpoint are folded, each equals the batch query over the input until then.
    """

    _view: View = field(repr=False, compare=False, kw_only=True)

    @property
    def key(self) -> tuple[str, ...]:
        """The fields that identify a row. With none, the table has one row."""
        shape = adding.shape_of(self)
        assert shape
        return shape.key

    def changes(
        self,
        *,
        name: str | None = None,
        tasks: Tasks | None = None,
        **needs: Unpack[Needs],
    ) -> Stream:
        """Makes a plain stream of the changes, whose first field `op` is "upsert" or "delete".

        A delete is sure to have only the key's values. A field `op` of the table's own becomes
        `row_op`.

        Args:
            name: the step's name. By default "changes", with a number if that is taken.
            tasks: how many tasks run the step. By default, as many as run the step before.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

        Examples:
            >>> topology = Topology("example")
            >>> edits = topology.spout("edits", ListSpout([[1, 0], [1, 1]], fields=["id", "gone"]))
            >>> log = edits.to_table("id", deleted="gone").select("id").changes()
            >>> simulate(topology, collect=[log])[log]
            [Tuple(op='upsert', id=1), Tuple(op='delete', id=1)]
        """
        return cast(Stream, adding.with_needs(needs, None, stateless.changes, self, name, tasks))


@dataclass(frozen=True)
class Subscription(Groupable):
    """A stream with a grouping, to be given as a bolt's `inputs` or followed by a keyed step."""

    stream: Stream
    _input: Input = field(repr=False)


class _Unfinished:
    """A step that does nothing until a method follows it. The topology warns if none does."""

    def __init__(self, source: Any, advice: str) -> None:
        self._source, self._stream = source, adding.keys_of(source)[0]
        self._stream._topology._unfinished[self] = self._stream.component, advice

    def _finish(self) -> None:
        self._stream._topology._unfinished.pop(self, None)


class Framed(_Unfinished):
    """A stream in which each tuple has a frame, from `rolling`.

    Late tuples go to the result's stream `["late"]`.
    """

    def __init__(self, source: Any, bounds: tuple[float | None, int | None]) -> None:
        super().__init__(source, "The rolling() on {!r} does nothing. Follow it with aggregate().")
        self._bounds = bounds

    def aggregate(
        self,
        *,
        name: str | None = None,
        tasks: Tasks | None = None,
        state_memory: int | None = None,
        **aggregates: Aggregate | float | Mapping[str, Any],
    ) -> Stream:
        """Emits each tuple with aggregates of its frame, once the watermark has passed it.

        Without `rows=`, a key's tuples of one moment are all in each other's frames, as in SQL.

        Args:
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the step before.
            state_memory: how many bytes of state each task keeps in memory, as in `Topology`.
            **aggregates: the fields to add, such as `n=agg.count()`.
                `cpus=` and the like say what each task reserves, unless they are aggregates.

        Examples:
            >>> topology = Topology("example")
            >>> spout = ListSpout([["a", 0], ["a", 50], ["a", 100]], fields=["card", "at"])
            >>> payments = topology.spout("payments", spout, event_time="at")
            >>> busy = payments.by("card").rolling(within=60).aggregate(n=agg.count())
            >>> [row.n for row in simulate(topology, collect=[busy])[busy]]
            [1, 2, 2]
        """
        self._finish()
        needs, state_memory, results = adding.take_results(aggregates, state_memory)
        added = adding.with_needs(
            needs, state_memory, keyed.rolling, self._source, self._bounds, results, name, tasks
        )
        return cast(Stream, added)


class Windowed(_Unfinished):
    """A stream that is cut into windows.

    Each result starts with the key, `window_start` and `window_end`. Tuples that come too late for
    their window go to the result's stream `["late"]`. A result that can change is a `Table`, whose
    key is the stream's key and `window_start`.
    """

    def __init__(self, source: Any, window: WindowKind, lateness: int | None) -> None:
        advice = "The window() on {!r} does nothing. Follow it with aggregate() or apply()."
        super().__init__(source, advice)
        self._window, self._lateness = window, lateness

    def aggregate(
        self,
        *,
        every: Duration | None = None,
        name: str | None = None,
        tasks: Tasks | None = None,
        state_memory: int | None = None,
        **aggregates: Aggregate | float | Mapping[str, Any],
    ) -> Stream:
        """Aggregates each key's tuples in each window, and emits a row when the window closes.

        Args:
            every: if given, the result is a `Table`, and the open windows that have changed are
                also emitted this often, by the clock.
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the step before.
            state_memory: how many bytes of state each task keeps in memory, as in `Topology`.
            **aggregates: the result's fields after the window's bounds, such as `n=agg.count()`.
                `cpus=` and the like say what each task reserves, unless they are aggregates.

        Examples:
            >>> topology = Topology("example")
            >>> spout = ListSpout([["a", 0, 5], ["a", 30, 9]], fields=["shop", "at", "amount"])
            >>> sales = topology.spout("sales", spout, event_time="at")
            >>> best = sales.by("shop").window(Tumbling(60)).aggregate(most=agg.max("amount"))
            >>> (row,) = simulate(topology, collect=[best])[best]
            >>> row.shop, str(row.window_end), row.most
            ('a', '1970-01-01 00:01:00+00:00', 9)
        """
        self._finish()
        adding.refuse_reserved(name=name, tasks=tasks, every=every)
        needs, state_memory, results = adding.take_results(aggregates, state_memory)
        fold = Accumulators(self._stream.fields, results)
        return adding.with_needs(needs, state_memory, self._add, fold, every, name, tasks)

    def apply(
        self,
        fn: Callable[[Window], Any],
        *,
        outputs: Outputs,
        name: str | None = None,
        tasks: Tasks | None = None,
        state_memory: int | None = None,
        **needs: Unpack[Needs],
    ) -> Stream:
        """Calls a function with all of a key's tuples in a window, when the window closes.

        Args:
            fn: takes a `Window`, and returns the values of one row or yields several rows.
            outputs: the result's fields after the window's bounds. If it is one plain string,
                each row is that field's value.
            name: the step's name, by which a later run finds its state.
            tasks: how many tasks run the step. By default, as many as run the step before.
            state_memory: how many bytes of state each task keeps in memory, as in `Topology`.
            **needs: what each task reserves, as in `Topology.bolt`, such as `cpus=1`.

        Examples:
            >>> topology = Topology("example")
            >>> spout = ListSpout([[0, "light"], [30, "rain"]], fields=["at", "word"])
            >>> minutes = topology.spout("words", spout, event_time="at").window(Tumbling(60))
            >>> texts = minutes.apply(lambda w: " ".join(t.word for t in w), outputs="text")
            >>> [row.text for row in simulate(topology, collect=[texts])[texts]]
            ['light rain']
        """
        self._finish()
        fold = windows.applied(self._stream, fn, outputs, self._lateness)
        return adding.with_needs(needs, state_memory, self._add, fold, None, name, tasks)

    def _add(
        self, fold: Fold, every: Duration | None, name: str | None, tasks: Tasks | None
    ) -> Stream:
        window = self._source, self._window, self._lateness
        return cast(Stream, windows.add_window(*window, fold, every, name, tasks))


def stream_of(
    topology: Any, component: str, name: str, streams: Mapping[str, tuple[str, ...]]
) -> Stream:
    """Returns one of a step's streams, as a `Table` if the step declares it to be one."""
    step = topology._steps.get(component)
    if step is None or name not in step.tables:
        return Stream(component, name, topology, streams)
    key = step.tables[name].key
    view = View(component, streams[name], key, len(key))
    return Table(component, name, topology, streams, _view=view)


def _stream(method: str, other: Any) -> Stream:
    if not isinstance(other, Stream):
        raise TopologyError(f"{method}() takes streams, without a grouping, not {other!r}.")
    return other
