"""Adds the steps that keep no state. On a table, each gives a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..components.pipeline import Stage
from ..components.tables import TableFields
from ..core import checks
from ..core.errors import TopologyError
from ..core.records import record_types
from ..core.sizing import Tasks
from ..operators import stages
from ..operators.stateless import Stateless
from .adding import add, refuse_table, shape_of
from .facts import Facts, carried, facts_of, in_common, with_facts

OP = "op"


def add_stage(
    kind: str,
    stage: type[stages.Forward],
    sources: list[Any],
    function: Any,
    outputs: Any,
    name: str | None,
    tasks: Tasks | None,
    bare: bool = False,
    **settings: Any,
) -> Any:
    def make(name: str) -> Stateless:
        return Stateless(Stage(stage, name, outputs, function, bare))

    inputs = dict(enumerate(sources)) if len(sources) > 1 else sources
    added = add(sources[0], kind, name, make, inputs, tasks, **settings)
    if shape_of(added):
        return replace(added, _view=sources[0]._view.then(make(added.component).stage))
    return added


def map_(stream: Any, fn: Any, outputs: Any, name: str | None, tasks: Tasks | None) -> Any:
    checks.function("map", fn, yields=False)
    fields, bare = checks.outputs(outputs), isinstance(outputs, str)
    if not (shape := shape_of(stream)):
        added = add_stage("map", stages.Map, [stream], fn, fields, name, tasks, bare)
        return _with_kept(added, stream, {}, outputs)
    kept = {field: field for field in shape.key if field in fields}
    table = _outputs("map", stream, fields, kept)
    key = [(stream.fields.index(field), fields.index(field)) for field in shape.key]
    added = add_stage("map", stages.MapRows, [stream], (fn, fields, key), table, name, tasks, bare)
    return _with_kept(added, stream, kept, outputs)


def flat_map(stream: Any, fn: Any, outputs: Any, name: str | None, tasks: Tasks | None) -> Any:
    refuse_table("flat_map", stream)
    checks.function("flat_map", fn)
    fields, bare = checks.outputs(outputs), isinstance(outputs, str)
    added = add_stage("flat_map", stages.FlatMap, [stream], fn, fields, name, tasks, bare)
    return _with_kept(added, stream, {}, outputs)


def filter_(stream: Any, fn: Any, name: str | None, tasks: Tasks | None) -> Any:
    checks.function("filter", fn, yields=False)
    shape = shape_of(stream)
    stage = stages.FilterRows if shape else stages.Filter
    outputs = TableFields(stream.fields, shape.key) if shape else stream.fields
    added = add_stage("filter", stage, [stream], fn, outputs, name, tasks)
    return carried(replace(added, _closing=stream._closing), stream)


def assign(stream: Any, functions: Mapping[str, Any]) -> Any:
    name, tasks, functions = _settings(functions, lambda value: not callable(value))
    if not functions:
        raise TopologyError("Name a field to assign, as in assign(total=lambda t: t.price * t.n).")
    for field, function in functions.items():
        if not callable(function):
            raise TopologyError(
                f"assign() takes a function of the tuple for {field}=, not {function!r}. For a "
                "constant, write lambda t: that value."
            )
        checks.function("assign", function, yields=False)
    fields = list(dict.fromkeys([*stream.fields, *functions]))
    kept = {field: field for field in stream.fields if field not in functions}
    places = [(fields.index(field), function) for field, function in functions.items()]
    outputs = _outputs("assign", stream, fields, kept)
    added = add_stage("assign", stages.Assign, [stream], places, outputs, name, tasks)
    return _with_kept(added, stream, kept)


def select(stream: Any, fields: Sequence[str], renamed: Mapping[str, Any]) -> Any:
    def is_setting(value: Any) -> bool:
        return not isinstance(value, str) or not checks.nearest(value, stream.fields, 0.9)

    name, tasks, renamed = _settings(renamed, is_setting)
    if not fields and not renamed:
        raise TopologyError("Name the fields to keep, as in select('id', total='amount').")
    sources = stream._key((*fields, *renamed.values()), "select")
    names = checks.fields("The fields of select()", [*fields, *renamed])
    kept = dict(reversed(list(zip(sources, names, strict=True))))
    indexes = [stream.fields.index(field) for field in sources]
    outputs = _outputs("select", stream, names, kept)
    added = add_stage("select", stages.Select, [stream], indexes, outputs, name, tasks)
    return carried(_with_kept(added, stream, kept), stream, dict(zip(names, sources, strict=True)))


def changes(table: Any, name: str | None, tasks: Tasks | None) -> Any:
    own = OP
    while own in table.fields:
        own = f"row_{own}"
    fields = (OP, *(own if field == OP else field for field in table.fields))
    added = add_stage("changes", stages.Changes, [table], None, fields, name, tasks)
    kept = dict(zip(fields[1:], table.fields, strict=True))
    return carried(added, table, kept, keeps_time=False, types=lambda: {OP: str})


def with_common_facts(added: Any, sources: Sequence[Any]) -> Any:
    """Gives a union the facts that hold for all its inputs."""

    def find() -> Facts:
        types, times = zip(*map(facts_of, sources), strict=True)
        return Facts(in_common(*types), in_common(*times))

    return with_facts(added, find)


def _settings(
    given: Mapping[str, Any], is_setting: Callable[[Any], bool]
) -> tuple[Any, Any, dict[str, Any]]:
    """Takes `name=` and `tasks=` out of keyword arguments, unless they are meant as fields."""
    rest = dict(given)
    name, tasks = (
        rest.pop(setting) if setting in rest and is_setting(rest[setting]) else None
        for setting in ("name", "tasks")
    )
    return name, tasks, rest


def _outputs(method: str, stream: Any, fields: Sequence[str], kept: Mapping[str, str]) -> Any:
    """Returns a step's outputs. `kept` maps each field that stays as it is to its new name."""
    if not (shape := shape_of(stream)):
        return tuple(fields)
    for field in shape.key:
        if field not in kept:
            raise TopologyError(
                f"{method}() must keep the table's key {field!r} as it is, or a change could not "
                "find its row. To give the rows another key, use changes() first."
            )
    return TableFields(fields, [kept[field] for field in shape.key], shape.deletes)


def _with_kept(added: Any, stream: Any, kept: Mapping[str, str], outputs: Any = None) -> Any:
    """Gives a step's stream what is known of the fields in `kept`, and the types of `outputs`."""
    sources = {new: old for old, new in kept.items()}
    added = carried(added, stream, sources, types=lambda: record_types(outputs))
    if not stream._closing or not kept:
        return added
    bounds = frozenset(kept[field] for field in stream._closing.bounds if field in kept)
    return replace(added, _closing=stream._closing._replace(bounds=bounds))
