"""Tells a component about its place in the topology, in the form that Storm uses."""

import math
from typing import Any

from ..components.base import Component
from ..core.graph import ERRORS, Input, Rule

_GROUPINGS = {
    Rule.SHUFFLE: "SHUFFLE",
    Rule.FORWARD: "SHUFFLE",
    Rule.LOCAL_OR_SHUFFLE: "LOCAL_OR_SHUFFLE",
    Rule.ALL: "ALL",
    Rule.DIRECT: "DIRECT",
}


def storm_config(component: Component) -> dict[str, Any]:
    """Returns the settings that the topology adds to `conf` in Storm's handshake."""
    graph = component.task._graph
    assert graph is not None
    timeout = math.ceil(graph.settings.message_timeout)
    return {"topology.name": graph.name, "topology.message.timeout.secs": timeout}


def storm_context(component: Component) -> dict[str, Any]:
    """Returns the `context` of Storm's handshake, as JSON data, for a component that is open."""
    task = component.task
    graph = task._graph
    assert graph is not None
    task._consulted.update(graph.steps)  # the context lists every task
    step = graph.steps[task.component]
    streams = {name: list(f) for name, f in step.streams.items() if _is_declared(name)}
    targets: dict[str, dict[str, Any]] = {}
    for bolt, index in graph.subscribers(step.name):
        source = bolt.inputs[index]
        if source.stream in streams:
            targets.setdefault(source.stream, {})[bolt.name] = _grouping(source)
    groupings: dict[str, dict[str, Any]] = {}
    fields: dict[str, dict[str, list[str]]] = {}
    for source in step.inputs:
        sender, stream = source.origin
        groupings.setdefault(sender, {})[stream] = _grouping(source)
        declared = graph.steps[source.component].streams[source.stream]
        fields.setdefault(sender, {})[stream] = list(declared)
    return {
        "taskid": task.id,
        "componentid": step.name,
        "task->component": {str(id): owner.name for id, owner in graph.tasks.items()},
        "streams": list(streams),
        "stream->outputfields": streams,
        "stream->target->grouping": targets,
        "source->stream->grouping": groupings,
        "source->stream->fields": fields,
    }


def last_targets(component: Component, stream: str | None = None) -> list[int]:
    """Returns the ids of the tasks that the component's last emit on `stream` went to.

    Call this right after that emit.
    """
    return component._output_collector.last_targets(stream)


def _is_declared(stream: str) -> bool:
    return stream != ERRORS and not stream.startswith("__")


def _grouping(source: Input) -> dict[str, Any]:
    if source.rule in (Rule.FIELDS, Rule.GLOBAL):  # Storm's global is a grouping by no fields
        return {"type": "FIELDS", "fields": list(source.fields)}
    return {"type": _GROUPINGS.get(source.rule, "CUSTOM_SERIALIZED")}
