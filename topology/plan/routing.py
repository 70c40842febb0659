"""Routes the streams that were given no grouping, so that each key's tuples stay in order.

The first rule that applies to a step decides:

    an upserting sink                        by the sink's key
    a table of one row                       to the first task
    a fluent step with no tasks=             task i to task i
    a step before one that takes the time    task i to task i if it is fluent, or else shuffled
    a table, or a stream that knows its key  by that key
    anything else                            shuffled

A step before the one that takes event time is never routed by key, because a task that got none of
the keys would hold the watermark back for ever.
"""

import warnings
from collections.abc import Mapping
from dataclasses import replace

from ..components.asynchronous import AsyncBolt
from ..components.base import Component
from ..components.columnar import ColumnBolt
from ..components.stateful import Sink
from ..core.graph import ERRORS, Graph, Input, Rule, Step
from ..operators.stateless import Stateless
from ..operators.tables.rows import Rows
from .program import StepSource

Key = tuple[str, ...]


def route(graph: Graph, code: Mapping[str, StepSource]) -> Graph:
    """Returns the graph with a rule for each input that the user left without one."""
    return replace(graph, steps=_route(graph, code)[0])


def known_key(graph: Graph, code: Mapping[str, StepSource], step: str, stream: str) -> Key:
    """Returns the fields by which a stream's tuples are divided, if the plan can tell."""
    fields = graph.steps[step].streams[stream]
    return () if stream == ERRORS else _if_among(_route(graph, code)[1][step], fields)


def _route(graph: Graph, code: Mapping[str, StepSource]) -> tuple[dict[str, Step], dict[str, Key]]:
    before_time = _steps_before_time(graph)
    keys: dict[str, Key] = {}  # for each step, the fields by which its tasks divide the tuples
    steps = {}
    for step in graph.steps.values():
        inputs, known = [], []
        for source in step.inputs:
            fields = graph.steps[source.component].streams[source.stream]
            key = _if_among(keys[source.component], fields) if source.stream != ERRORS else ()
            table = graph.steps[source.component].tables.get(source.stream)
            key = table.key if table else key
            if not source.chosen and source.rule is Rule.SHUFFLE and table:
                source = _routed_table(source, step, code[step.name].component, key)
            elif not source.chosen and source.rule is Rule.SHUFFLE:
                component = code[step.name].component
                usable = () if step.name in before_time else key
                source = _routed(source, step, component, fields, usable)
            inputs.append(source)
            if source.rule is not Rule.ALL:
                kept = key if source.rule is Rule.FORWARD else ()
                known.append(source.fields if source.rule is Rule.FIELDS else kept)
        # A keyed step's results have the names of its first input, as a join's do.
        agreed = known and (all(known) if step.stateful else len(set(known)) == 1)
        keys[step.name] = known[0] if agreed else ()
        steps[step.name] = replace(step, inputs=tuple(inputs))
    return steps, keys


def _routed_table(source: Input, step: Step, component: Component, key: Key) -> Input:
    follows = isinstance(component, Stateless | ColumnBolt) and not step.sized
    rule = Rule.GLOBAL if not key else Rule.FORWARD if follows else Rule.FIELDS
    return replace(source, rule=rule, fields=key)


def _routed(source: Input, step: Step, component: Component, fields: Key, key: Key) -> Input:
    if own := _if_among(_upsert_key(component), fields):
        return replace(source, rule=Rule.FIELDS, fields=own)
    if isinstance(component, Stateless | ColumnBolt) and (not step.sized or step.timing):
        return replace(source, rule=Rule.FORWARD, fields=key)  # the key is for a rebalance
    if key and not step.stateful:
        return replace(source, rule=Rule.FIELDS, fields=key)
    return source


def _steps_before_time(graph: Graph) -> set[str]:
    """Returns the bolts that take event time, and the stateless bolts that lead up to them."""
    found: set[str] = set()
    for step in reversed(list(graph.steps.values())):
        leads = any(bolt.name in found for bolt, _ in graph.subscribers(step.name))
        if step.timing or (leads and not step.stateful):
            found.add(step.name)
    return found


def _if_among(key: Key, fields: Key) -> Key:
    return key if set(key) <= set(fields) else ()


def _upsert_key(component: Component) -> Key:
    return tuple(component.upsert_key()) if isinstance(component, Sink) else ()


def carry_partitions(graph: Graph) -> Graph:
    """Marks the steps through which a spout's partitions reach a bolt that takes event time."""
    wanted: set[str] = set()
    for step in reversed(list(graph.steps.values())):
        if step.timing or (step.name in wanted and step.plain):
            wanted.update(i.component for i in step.inputs if i.stream != ERRORS)
    steps: dict[str, Step] = {}
    for step in graph.steps.values():
        sends = step.name in wanted and (step.is_spout or _passes_partitions(step, steps))
        steps[step.name] = replace(step, sends_partitions=sends)
    for step in reversed(list(steps.values())):  # leave out the paths that break off
        readers = [steps[bolt.name] for bolt, _ in graph.subscribers(step.name)]
        if not any(bolt.timing or bolt.sends_partitions for bolt in readers):
            steps[step.name] = replace(step, sends_partitions=False)
    return replace(graph, steps=steps)


def _passes_partitions(step: Step, earlier: Mapping[str, Step]) -> bool:
    """Whether a bolt gets partitions, and in such a way that none can miss one of its tasks."""
    fed = any(earlier[source.component].sends_partitions for source in step.inputs)
    shared = all(i.rule in (Rule.SHUFFLE, Rule.FORWARD, Rule.ALL) for i in step.inputs)
    return fed and shared and step.plain and not step.timing


def mark_upserts(graph: Graph, code: Mapping[str, StepSource]) -> Graph:
    """Marks the steps on whose order an upserting sink depends, and warns of those that lose it."""
    sinks: dict[str, str] = {}
    steps = dict(graph.steps)
    most = {name: step.auto.most for name, step in steps.items() if step.auto}
    widest = graph.resized(graph.with_followers(most))
    for step in reversed(list(graph.steps.values())):
        component = code[step.name].component if step.name in code else None
        if component and (_upsert_key(component) or isinstance(component, Rows)):
            sinks[step.name] = step.name
        elif step.stateful or step.name not in sinks:
            continue
        steps[step.name] = step = replace(step, feeds_upserts=sinks[step.name])
        sinks.update({source.component: sinks[step.name] for source in step.inputs})
        if isinstance(component, AsyncBolt) and not component.ordered and component.concurrency > 1:
            cause = "emits in the order that its calls end. Give it ordered = True"
            warnings.warn(lost_order(step, cause), stacklevel=2)
        elif graph.shuffles_unasked(step) or widest.shuffles_unasked(widest.steps[step.name]):
            warnings.warn(
                lost_order(replace(step, tasks=widest.steps[step.name].tasks)), stacklevel=2
            )
    return replace(graph, steps=steps)


def lost_order(step: Step, cause: str | None = None) -> str:
    cause = cause or (
        f"shuffles its input over {len(step.tasks)} tasks. Give it as many as the step before and "
        "no tasks=, or make it a bolt whose input is grouped with by()"
    )
    return (
        f"{step.feeds_upserts!r} upserts, and may end on an old row of a key, because "
        f"{step.names[0]!r} {cause}."
    )
