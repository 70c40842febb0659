"""The fluent steps: the methods of streams, keyed streams and windowed streams that add a bolt.

Each takes `name=` and `tasks=`. By default it has as many tasks as the step before it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from .components.base import Bolt
from .core import checks
from .core.errors import TopologyError
from .core.times import Duration, TimeUnit, span
from .core.tuples import Tuple
from .operators import stages
from .operators.agg import Aggregate
from .operators.chains import Chain, Stage
from .operators.folds import Accumulators, Applied, Fold, Window
from .operators.joins import interval as joins
from .operators.totals import Totals
from .operators.windows.counted import CountedWindows
from .operators.windows.grid import GridWindows
from .operators.windows.kinds import Counted, Session, Sliding, Tumbling
from .operators.windows.sessions import Sessions

if TYPE_CHECKING:
    from .streams import Stream, Subscription

Outputs = str | Sequence[str]
WindowKind = Tumbling | Sliding | Session | Counted


class Groupable:
    """What both a stream and its `by(...)` can do. Without a key, one task does it all."""

    def _grouped(self) -> "tuple[Subscription, tuple[str, ...]]":
        raise NotImplementedError

    def aggregate(
        self,
        *,
        every: Duration | None = None,
        name: str | None = None,
        tasks: int | None = None,
        **aggregates: Aggregate,
    ) -> "Stream":
        """One row for each key at the end of input, or the changed keys' `every` so often."""
        source, keys = self._grouped()
        fields = source.stream.fields
        _refuse_reserved(name=name, tasks=tasks, every=every)
        period = None if every is None else span("every", every)
        bolt = Totals(fields, keys, Accumulators(fields, aggregates), period)
        return _add_grouped("aggregate", bolt, source, keys, name, tasks, keeps_time=False)

    def window(self, window: WindowKind) -> "Windowed":
        """By event time if the stream has it, else by the clock."""
        if not isinstance(window, WindowKind):
            raise TopologyError(
                f"window() takes Tumbling(size), Sliding(size, every), Session(gap) or "
                f"Counted(size), not {window!r}."
            )
        return Windowed(*self._grouped(), window)

    def into(self, sink: Bolt, *, name: str | None = None, tasks: int = 1) -> "Stream":
        """Adds a sink, or any other bolt."""
        if not isinstance(sink, Bolt):
            raise TopologyError(
                f"into() takes an instance of a sink, such as JsonLinesSink(path), not {sink!r}."
            )
        source: Any = self
        stream = getattr(source, "stream", source)
        return _add(stream, type(sink).__name__, name, lambda _: sink, source, tasks)


class Windowed:
    """Its results have the key, `window_start` and `window_end`, and a stream `["late"]`."""

    def __init__(self, source: "Subscription", keys: tuple[str, ...], window: WindowKind) -> None:
        self._source, self._keys, self._window = source, keys, window

    def aggregate(
        self, *, name: str | None = None, tasks: int | None = None, **aggregates: Aggregate
    ) -> "Stream":
        _refuse_reserved(name=name, tasks=tasks)
        return self._add(Accumulators(self._source.stream.fields, aggregates), name, tasks)

    def apply(
        self,
        fn: Callable[[Window], Any],
        *,
        outputs: Outputs,
        name: str | None = None,
        tasks: int | None = None,
    ) -> "Stream":
        """`fn` gets a list of the tuples, with `key`, `start` and `end`.

        It returns the values of one row, or yields several.
        """
        return self._add(Applied(fn, outputs), name, tasks)

    def _add(self, fold: Fold, name: str | None, tasks: int | None) -> "Stream":
        stream, window = self._source.stream, self._window
        if fold.unmergeable and isinstance(window, Sliding | Session):
            raise TopologyError(
                f"{type(window).__name__} windows need {fold.unmergeable[0]}= to have a merge()."
            )
        kinds: Any = {Session: Sessions, Counted: CountedWindows}
        timed = stream._topology._is_timed(stream)
        bolt = kinds.get(type(window), GridWindows)(stream.fields, self._keys, fold, timed, window)
        return _add_grouped("window", bolt, self._source, self._keys, name, tasks, timed)


class Fluent(Groupable):
    """The rest of what a stream can do."""

    def map(
        self: Any,
        fn: Callable[[Tuple], Any],
        *,
        outputs: Outputs,
        name: str | None = None,
        tasks: int | None = None,
    ) -> "Stream":
        """`fn(tup)` gives the values; if `outputs` is a plain string, the one value."""
        checks.function("map", fn, yields=False)
        return _add_stage("map", stages.Map, [self], fn, outputs, name, tasks)

    def flat_map(
        self: Any,
        fn: Callable[[Tuple], Iterable[Any]],
        *,
        outputs: Outputs,
        name: str | None = None,
        tasks: int | None = None,
    ) -> "Stream":
        """As `map`, but `fn` returns or yields any number."""
        checks.function("flat_map", fn)
        return _add_stage("flat_map", stages.FlatMap, [self], fn, outputs, name, tasks)

    def filter(
        self: Any,
        fn: Callable[[Tuple], object],
        *,
        name: str | None = None,
        tasks: int | None = None,
    ) -> "Stream":
        checks.function("filter", fn, yields=False)
        return _add_stage("filter", stages.Filter, [self], fn, self.fields, name, tasks)

    def union(
        self: Any, *others: "Stream", name: str | None = None, tasks: int | None = None
    ) -> "Stream":
        """The tuples of all the streams, which must have the same fields."""
        for other in others:
            if _stream("union", other).fields != self.fields:
                raise TopologyError(
                    f"union() needs the same fields in the same order, and has {self.fields} and "
                    f"{other.fields}. Use map() on one first."
                )
        return _add_stage("union", stages.Forward, [self, *others], None, self.fields, name, tasks)

    def with_time(
        self: Any,
        field: str,
        *,
        time_unit: TimeUnit = "s",
        lag: Duration = 0,
        idle_after: Duration | None = None,
        advance_when_idle: bool = False,
        name: str | None = None,
        tasks: int = 1,
    ) -> "Stream":
        """Takes event time from `field`, as a spout does. Each task before it is a partition."""
        if not isinstance(field, str):
            raise TopologyError(f"with_time() takes the name of a field, not {field!r}.")
        timing = {"lag": lag, "idle_after": idle_after, "advance_when_idle": advance_when_idle}
        return _add_stage(
            "with_time", stages.Forward, [self], None, self.fields, name, tasks,
            event_time=field, time_unit=time_unit, **timing,
        )  # fmt: skip

    def join(
        self: Any,
        other: "Stream",
        *,
        on: joins.On,
        within: joins.Within,
        how: joins.How = "inner",
        suffix: str = "_right",
        name: str | None = None,
        tasks: int | None = None,
    ) -> "Stream":
        """Each pair with equal keys whose right time less left time is within ±`within`.

        `within` may also be `(low, high)`; both ends count. `on` is a field, a list of them, or a
        dict from the left's to the right's. As in SQL, a key with a `None` matches nothing.
        """
        keys = joins.pairs(on, self.fields, _stream("join", other).fields)
        timed = [side._topology._is_timed(side) for side in (self, other)]
        if timed[0] != timed[1]:
            raise TopologyError(
                f"Only the {joins.SIDES[timed[1]]} side of the join has event time. Give the other "
                "some, with its spout's event_time= or with_time()."
            )
        bolt = joins.Join(self.fields, other.fields, keys, within, how, suffix, timed[0])
        inputs = {"left": self.by(*keys), "right": other.by(*keys.values())}
        return _add(self, "join", name, lambda _: bolt, inputs, tasks)


def _refuse_reserved(**settings: Any) -> None:
    for name, value in settings.items():
        if isinstance(value, Aggregate):
            raise TopologyError(f"{name}= is a setting of aggregate(). Call the result otherwise.")


def _stream(method: str, other: Any) -> "Stream":
    if not isinstance(other, Fluent):
        raise TopologyError(f"{method}() takes streams, without a grouping, not {other!r}.")
    return other  # type: ignore[return-value]


def _add(
    after: "Stream",
    kind: str,
    name: str | None,
    make: Callable[[str], Bolt],
    inputs: Any,
    tasks: int | None,
    **settings: Any,
) -> "Stream":
    added: Stream = after._topology._operator(after, kind, name, make, inputs, tasks, **settings)
    return added


def _add_stage(
    kind: str,
    stage: type[stages.Forward],
    sources: "list[Stream]",
    function: Any,
    outputs: Outputs,
    name: str | None,
    tasks: int | None,
    **settings: Any,
) -> "Stream":
    def make(name: str) -> Bolt:
        return Chain(
            [Stage(stage, name, checks.outputs(outputs), function, isinstance(outputs, str))]
        )

    inputs = dict(enumerate(sources)) if len(sources) > 1 else sources
    return _add(sources[0], kind, name, make, inputs, tasks, **settings)


def _add_grouped(
    kind: str,
    bolt: Bolt,
    source: "Subscription",
    keys: tuple[str, ...],
    name: str | None,
    tasks: int | None,
    keeps_time: bool,
) -> "Stream":
    if not keys and tasks not in (None, 1):
        raise TopologyError(f"Without a key, {kind}() has one task. Use by(...) before it.")
    count = tasks if keys else 1
    return _add(source.stream, kind, name, lambda _: bolt, source, count, keeps_time=keeps_time)
