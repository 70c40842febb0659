"""What the fluent steps share: adding a bolt, and reading a table's retractions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from ..components.base import Bolt
from ..components.tables import TableFields
from ..core import checks
from ..core.errors import TopologyError
from ..core.graph import DEFAULT, Rule, TableShape
from ..core.sizing import Needs, Tasks
from ..operators.agg import Aggregate
from ..operators.base import Operator
from ..operators.tables.rows import Rows
from ..operators.tables.updates import RETRACTIONS
from ..operators.tables.view import View

T = TypeVar("T")

MIN_MEMORY = 1 << 16  # less was meant as MiB, or as a field's value
NEEDS = Needs.__optional_keys__
_SETTINGS = [*NEEDS, "name", "tasks", "outputs", "state_memory"]


class Closing(NamedTuple):
    """Says that a stream has a window's results, which are final `after` the window's end."""

    bounds: frozenset[str]  # the fields that still hold the window's start or end
    after: int


def shape_of(stream: Any) -> TableShape | None:
    shape: TableShape | None = stream._topology._step_of(stream).tables.get(stream.name)
    return shape


def refuse_table(method: str, stream: Any, cure: str = "") -> None:
    if shape_of(stream):
        raise TopologyError(
            f"{method}() takes a plain stream, and {stream.component!r} is a table, whose tuples "
            f"replace each other. {cure}To treat each change as an event, use changes() first."
        )


def need_time(method: str, stream: Any, what: str = "its input") -> None:
    if not stream._topology._is_timed(stream):
        raise TopologyError(
            f"{method} goes by event time, and {what}, {stream.component!r}, has none. Give its "
            "spout event_time=, or use with_time() before."
        )


def refuse_reserved(**settings: Any) -> None:
    for name, value in settings.items():
        if isinstance(value, Aggregate):
            raise TopologyError(f"{name}= is a setting of aggregate(). Call the result otherwise.")


def keys_of(source: Any) -> tuple[Any, tuple[str, ...]]:
    """Returns the stream behind a stream or its `by(...)`, and the key's fields."""
    if not hasattr(source, "_input"):
        return source, ()
    if source._input.rule not in (Rule.FIELDS, Rule.GLOBAL):
        raise TopologyError(
            f"After {source._input.rule.value}(), no one task has all of a key. Use by(...)."
        )
    return source.stream, source._input.fields


def grouped(stream: Any, keys: Sequence[str]) -> Any:
    return stream.by(*keys) if keys else stream.global_()


def add(
    after: Any,
    kind: str,
    name: str | None,
    make: Callable[[str], Bolt],
    inputs: Any,
    tasks: Tasks | None,
    **settings: Any,
) -> Any:
    return after._topology._operator(after, kind, name, make, inputs, tasks, **settings)


def with_needs(
    needs: Mapping[str, Any], state_memory: Any, add: Callable[..., T], *arguments: Any
) -> T:
    """Calls `add`, and gives the step that it adds these `Needs` and this `state_memory`."""
    if "state_memory" in needs:
        raise TypeError("The step has no state, so leave state_memory= out.")
    if isinstance(memory := needs.get("memory"), int | float) and 0 < memory < MIN_MEMORY:
        raise TopologyError(f"memory= is the bytes that each task reserves, and {memory} is few.")
    for name in needs.keys() - NEEDS:
        hint = f" Did you mean {near!r}?" if (near := checks.nearest(name, _SETTINGS)) else ""
        raise TypeError(f"The step got an unexpected keyword argument {name!r}.{hint}")
    demand = checks.demand(**{**dict.fromkeys(NEEDS, 0), "resources": {}, "labels": {}, **needs})
    size = checks.state_memory(state_memory)
    added = add(*arguments)
    stream: Any = added
    stream._topology._provide(stream.component, demand, size)
    return added


def take_needs(
    given: Mapping[str, Any], is_field: Callable[[Any], bool]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Divides keyword arguments into `Needs` and fields, which may have the same names."""
    needs = {name: value for name, value in given.items() if name in NEEDS and not is_field(value)}
    return needs, {name: value for name, value in given.items() if name not in needs}


def take_results(given: Mapping[str, Any], state_memory: Any) -> tuple[Any, Any, Any]:
    """Returns the `Needs`, the `state_memory` and the results among an aggregate's arguments."""
    needs, results = take_needs(given, lambda value: isinstance(value, Aggregate))
    if isinstance(state_memory, Aggregate):
        return needs, None, results | {"state_memory": state_memory}
    return needs, state_memory, results


def add_grouped(
    kind: str,
    bolt: Bolt,
    stream: Any,
    keys: Sequence[str],
    name: str | None,
    tasks: Tasks | None,
    **settings: Any,
) -> Any:
    """Adds a step that gets all of each key, and returns its default stream."""
    if not keys and tasks not in (None, 1):
        raise TopologyError(f"Without a key, {kind}() has one task. Use by(...) before it.")
    count = tasks if keys else 1
    added = add(stream, kind, name, lambda _: bolt, grouped(stream, keys), count, **settings)
    if shape := DEFAULT in added._streams and shape_of(added):
        return replace(added, _view=View(added.component, added.fields, shape.key, len(keys)))
    return added


@contextmanager
def several_steps(after: Any, kind: str, name: str | None) -> Iterator[str]:
    """Gives the name of a step that has helpers, which are called `name/...`.

    If the step is refused, its helpers are removed again.
    """
    topology = after._topology
    chosen, before = topology._spare_name(kind, name), set(topology._steps)
    try:
        yield chosen
    except BaseException:
        for added in set(topology._steps) - before:
            if added in topology._steps:
                topology.remove(added)
        raise
    topology._join_helpers(chosen, set(topology._steps) - before - {chosen}, name is not None)


def retractions(table: Any, name: str, reader: Operator) -> Any:
    """Returns a table's changes with each old row deleted first. It may add a `Rows` of that name.

    The reader's layout notes where they come from, since another step would have other old rows.
    """
    shape = shape_of(table)
    assert shape
    if not shape.retracts:
        if not isinstance(table._topology._code[table.component].component, Rows):
            closes_after = table._closing and table._closing.after
            rows = Rows(TableFields(table.fields, shape.key), None, closes_after)
            table = add_grouped("rows", rows, table, shape.key, name, None)
        table = table[RETRACTIONS]
    sources = [*filter(None, [reader.layout.get("rows_from")]), repr(table.component)]
    reader.layout = {**reader.layout, "rows_from": " and ".join(sources)}
    return table
