"""Checks that a bolt can read the tables among its inputs, and fits a sink to its table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..components.base import Bolt
from ..components.stateful import Sink
from ..core.errors import TopologyError
from ..core.graph import ERRORS, Graph, Input, Rule, Step, TableShape
from ..operators.tables.sourced import SourcedRows
from .program import StepSource


def reader(name: str, bolt: Bolt, inputs: Sequence[Input], steps: Mapping[str, Step]) -> Bolt:
    """Returns the bolt, or for a sink that reads a table, its copy that goes by the table's key."""
    shapes = [steps[source.component].tables.get(source.stream) for source in inputs]
    for source, shape in zip(inputs, shapes, strict=True):
        if shape and source.chosen and not (shape.retracts and not isinstance(bolt, Sink)):
            _check_grouping(name, source, shape)
    if not isinstance(bolt, Sink) or not (tables := [shape for shape in shapes if shape]):
        return bolt
    fitted = bolt.for_table(tables[0].key)
    if fitted is None and any(shape.deletes for shape in tables):
        raise TopologyError(
            f"{type(bolt).__name__} only appends, so it cannot take a table whose rows can be "
            "deleted. To write each change as a row, use table.changes().into(...). To keep the "
            "current rows, use a sink that upserts, such as SqlSink."
        )
    if fitted is not None and any(shape is None or shape.key != tables[0].key for shape in shapes):
        raise TopologyError(
            f"{name!r} goes by the key of its table, so its other inputs must be tables with that "
            "key too. Give each its own sink."
        )
    return fitted or bolt


def without_unread_errors(graph: Graph, code: Mapping[str, StepSource]) -> Graph:
    """Has a spout fail at a bad record, unless the `errors` of the table that it feeds are read."""
    steps = dict(graph.steps)
    for name, source in code.items():
        if isinstance(source.component, SourcedRows) and not graph.errors_are_read(name):
            inputs = tuple(one for one in steps[name].inputs if one.stream != ERRORS)
            steps[name] = replace(steps[name], inputs=inputs)
    return replace(graph, steps=steps)


def _check_grouping(name: str, source: Input, shape: TableShape) -> None:
    by_key = source.rule is Rule.FIELDS and set(source.fields) <= set(shape.key)
    if not by_key and source.rule not in (Rule.ALL, Rule.GLOBAL):
        raise TopologyError(
            f"{name!r} reads the table {source.component!r} with {source.rule.value}"
            f"({', '.join(source.fields)}), so a row's changes could go to different tasks. Give "
            f"it the table with no grouping, or group by fields of its key, {list(shape.key)}."
        )
