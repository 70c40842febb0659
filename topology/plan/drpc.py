"""A pass of the planner that adds the streams which a `DrpcSpout` needs.

Each `RequestBolt` subscribes to a signal stream of the spout, which says when a request is over.
The reply step subscribes to the errors of every step before it, so that a call fails at once.
"""

import copy
from dataclasses import replace

from ..components.asynchronous import AsyncBolt
from ..components.batch import BatchBolt
from ..components.drpc import ERROR, FINISH, SHARED_ERROR, SIGNAL, DrpcReply, DrpcSpout, RequestBolt
from ..core.errors import TopologyError
from ..core.graph import ERRORS, Graph, Input, Rule
from .ordering import in_order
from .program import StepSource

Code = dict[str, StepSource]


def add_streams(graph: Graph, code: Code) -> tuple[Graph, Code]:
    code = dict(code)
    for name, source in code.items():
        if isinstance(source.component, DrpcSpout):
            spout = copy.copy(source.component)
            graph, spout._rounds = _wire(name, spout._function, graph, code)
            code[name] = source._replace(component=spout)
    return graph, code


def _wire(name: str, function: str, graph: Graph, code: Code) -> tuple[Graph, int]:
    """Returns the graph with one spout's streams added, and how many rounds of signals it sends."""
    if not graph.trees and not graph.checkpointed:
        raise TopologyError(f"{name!r} must know when a request is done. Use at_least_once.")
    if any(step.serves == function for step in graph.steps.values()):
        raise TopologyError(f"Two spouts serve {function!r}. Give each its own function.")
    steps, rounds = dict(graph.steps), _rounds(name, graph, code)
    replies = [step for step in rounds if isinstance(code[step].component, DrpcReply)]
    if len(replies) != 1:
        raise TopologyError(f"{name!r} must lead to one DrpcReply, not to {len(replies)}.")
    (reply,) = replies
    if any(not bolt.in_driver for bolt, _ in graph.subscribers(reply)):
        raise TopologyError(f"{reply!r} answers the caller, so no step can read from it.")
    rounds[reply] = max(rounds.values()) + 1
    finishing = [step for step in rounds if isinstance(code[step].component, RequestBolt)]
    numbers = sorted({rounds[step] for step in finishing})
    added: dict[str, list[Input]] = {
        step: [Input(name, f"{FINISH}{numbers.index(rounds[step])}", Rule.ALL, key=SIGNAL)]
        for step in finishing
    }
    for step in (step for step in rounds if step != reply):
        read = [(bolt, bolt.inputs[index]) for bolt, index in graph.subscribers(step)]
        readers = {bolt.name for bolt, source in read if source.stream == ERRORS}
        if reply not in readers:
            key = SHARED_ERROR if readers else ERROR
            added[reply].append(Input(step, ERRORS, Rule.GLOBAL, key=key))
    for step, inputs in added.items():
        steps[step] = replace(steps[step], inputs=(*steps[step].inputs, *inputs))
    signals = {f"{FINISH}{number}": ("request", "finished") for number in range(len(numbers))}
    streams = {**steps[name].streams, **signals}
    steps[name] = replace(steps[name], streams=streams, serves=function, reply=reply)
    # The reply step may now read the errors of steps that were added after it.
    order = in_order({s.name: [i.component for i in s.inputs] for s in steps.values()})
    return replace(graph, steps={step: steps[step] for step in order}), len(numbers)


def _rounds(spout: str, graph: Graph, code: Code) -> dict[str, int]:
    """For each step that the spout leads to, counts the `RequestBolt`s on the longest way there."""
    after = {spout: 0}
    rounds = {}
    for name, step in graph.steps.items():
        before = [after[source.component] for source in step.inputs if source.component in after]
        if before and not step.in_driver:
            bolt = code[name].component
            finishes = isinstance(bolt, RequestBolt)
            if finishes and isinstance(bolt, BatchBolt | AsyncBolt):
                raise TopologyError(f"{name!r} is a RequestBolt, so it takes one tuple at a time.")
            rounds[name], after[name] = max(before), max(before) + finishes
    return rounds
