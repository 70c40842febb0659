"""Moves each column step into the tasks of the spout or the operator before it, as a tail.

The step's streams become streams of that host. If its only reader is an aggregate, the first half
of that runs on the columns too.
"""

from collections.abc import Mapping
from dataclasses import replace

from ..components.base import Spout, overrides
from ..components.columnar import ColumnBolt, Tail
from ..core.graph import DEFAULT, PARTIALS, Graph, Input, Rule, Step, tail_stream
from ..operators.base import Grouped, Operator
from ..operators.combine.columns import combination_of
from ..operators.combine.merging import WHOLE_ROWS, partial_fields, partial_form, second_half
from .program import StepSource


def fuse(
    graph: Graph, code: Mapping[str, StepSource]
) -> tuple[dict[str, Step], dict[str, StepSource]]:
    fusion = _Fusion(graph, dict(code))
    for step in graph.steps.values():
        fusion.add(step)
    return fusion.steps, fusion.code


class _Fusion:
    def __init__(self, graph: Graph, code: dict[str, StepSource]) -> None:
        self._graph, self.code = graph, code
        self.steps: dict[str, Step] = {}
        self._hosts: dict[str, str] = {}  # for each tail, the step whose tasks run it

    def add(self, step: Step) -> None:
        component = self.code[step.name].component if step.name in self.code else None
        if isinstance(component, ColumnBolt) and (host := self._host_for(step)):
            return self._move(step, component, host)
        inputs = step.inputs
        if isinstance(component, Grouped) and (halves := self._split(step, component)):
            inputs, step = halves, replace(step, takes_blocks=True)
        self.steps[step.name] = replace(step, inputs=tuple(map(self._rerouted, inputs)))
        return None

    def _host_for(self, step: Step) -> Step | None:
        source = step.inputs[0]
        if len(step.inputs) > 1 or source.stream != DEFAULT or step.sized or step.demand:
            return None
        if source.component in self._hosts:
            return self.steps[self._hosts[source.component]]
        host, component = self.steps[source.component], self.code[source.component].component
        if isinstance(component, Spout):  # a tail's results replay as tuples of their own
            return host if host.rewinds and not host.acks and not _replays(component) else None
        return host if isinstance(component, Operator) else None

    def _move(self, step: Step, bolt: ColumnBolt, host: Step) -> None:
        parent = step.inputs[0].component
        tail = Tail(step.name, bolt, None if parent == host.name else parent)
        self._hosts[step.name] = host.name
        del self.code[step.name]
        self._set_tails(host.name, [*self.code[host.name].tails, tail])
        streams = {tail_stream(step.name, name): fields for name, fields in step.streams.items()}
        tables = {tail_stream(step.name, name): shape for name, shape in step.tables.items()}
        self.steps[host.name] = replace(
            host,
            streams={**host.streams, **streams},
            tables={**host.tables, **tables},
            tails=(*host.tails, step.name),
            notes={**host.notes, **step.notes},
        )

    def _split(self, step: Step, whole: Grouped) -> tuple[Input, ...] | None:
        """Has the tail before an aggregate begin it, if it can. Returns the aggregate's inputs."""
        source, *others = step.inputs
        if others or source.component not in self._hosts or source.stream != DEFAULT:
            return None
        host = self.steps[self._hosts[source.component]]
        tails = list(self.code[host.name].tails)
        place = host.tails.index(source.component)
        readers = [bolt.inputs[i].stream for bolt, i in self._graph.subscribers(source.component)]
        combination = combination_of(whole)
        if readers.count(DEFAULT) > 1 or source.rule not in (Rule.FIELDS, Rule.GLOBAL):
            return None
        if not combination or not tails[place].bolt.can_combine(combination):
            return None
        if combination.width and self._graph.may_idle(step.name):
            return None
        tails[place] = tails[place]._replace(combination=combination)
        self._set_tails(host.name, tails)
        partials = {tail_stream(source.component, PARTIALS): partial_fields(whole)}
        self.steps[host.name] = replace(host, streams={**host.streams, **partials})
        half = second_half(whole, takes_rows=True)
        self.code[step.name] = self.code[step.name]._replace(component=half)
        merged = replace(source, stream=PARTIALS, partial_of=partial_form(whole))
        return merged, replace(source, key=WHOLE_ROWS)

    def _rerouted(self, source: Input) -> Input:
        if source.component not in self._hosts:
            return source
        stream, host = tail_stream(source.component, source.stream), self._hosts[source.component]
        return replace(source, component=host, stream=stream, written_as=source.origin)

    def _set_tails(self, host: str, tails: list[Tail]) -> None:
        self.code[host] = self.code[host]._replace(tails=tuple(tails))


def _replays(spout: Spout) -> bool:
    return overrides(spout, "fail") and callable(spout.fail)
