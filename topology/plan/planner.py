"""From the steps as they were written to the steps that run."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import replace

from ..components import validation
from ..components.base import Component
from ..components.retry import Retry
from ..core import pickling
from ..core.errors import TopologyError
from ..core.graph import DEFAULT, ERRORS, PARTIALS, PARTIALS_LATE, Graph, Input, Rule, Step
from ..operators.base import LATE, Operator
from ..operators.chains import Chain, Stage
from ..operators.combine.combining import Combiner, second_half
from ..operators.combine.partials import Partials, Splittable
from ..operators.folds import Accumulators
from ..operators.totals import Totals
from ..operators.windows.grid import GridWindows
from . import program

Steps = dict[str, Step]
Code = dict[str, tuple[Component, Retry]]

TICKS = 10  # a combiner's, for each `every` of its aggregate


def plan(graph: Graph, code: Code) -> tuple[Graph, Code]:
    """Fuses stateless steps, and has a mergeable aggregate begin in the task before it.

    A step whose errors are subscribed to stays whole, so that its dead letters are its own.
    """
    steps: dict[str, Step] = {}
    code = dict(code)
    for step in graph.steps.values():
        component, retry = code.get(step.name, (None, Retry(0)))
        read = {bolt.inputs[index].stream for bolt, index in graph.subscribers(step.name)}
        if isinstance(component, Operator):
            component = copy.copy(component)
            component.late_is_read = LATE in read
            code[step.name] = component, retry
        before = None if ERRORS in read else _chain_before(step, graph, steps, code)
        if before and type(component) is Chain and _can_fuse(before, step, steps):
            earlier = code.pop(steps.pop(before.name).name)[0]
            assert isinstance(earlier, Chain)
            code[step.name] = Chain([*earlier.stages, *component.stages]), retry
            fused, sized = (*before.fused, before.name), before.sized or step.sized
            step = replace(step, inputs=before.inputs, fused=fused, sized=sized)
        elif ERRORS not in read and isinstance(component, Splittable):
            step = _split(step, component, before, graph, steps, code)
        steps[step.name] = step
    for step in list(steps.values()):
        if step.timing and not step.is_spout:
            _keep_order(step, step.name, steps, code)
    ids = itertools.count()
    steps = {name: replace(s, tasks=tuple(next(ids) for _ in s.tasks)) for name, s in steps.items()}
    return replace(graph, steps=steps), code


def _chain_before(step: Step, graph: Graph, steps: dict[str, Step], code: Code) -> Step | None:
    """The chain that is the step's only input, if nothing else reads from it."""
    if len(step.inputs) != 1 or step.inputs[0].stream != DEFAULT:
        return None
    before = steps[step.inputs[0].component]
    alone = len(graph.subscribers(before.name)) == 1
    return before if alone and type(code[before.name][0]) is Chain and not before.timing else None


def _can_fuse(before: Step, step: Step, steps: Steps) -> bool:
    # Event time must be taken before the tuples of several tasks are mixed, whatever that costs.
    must = step.timing is not None and _mixes(before, steps)
    return step.inputs[0].rule is Rule.SHUFFLE and (must or len(step.tasks) == len(before.tasks))


def _mixes(step: Step, steps: Steps) -> bool:
    return len(step.inputs) > 1 or len(steps[step.inputs[0].component].tasks) > len(step.tasks)


def _keep_order(step: Step, timer: str, steps: Steps, code: Code) -> None:
    """Has each task of the chains before `step` read from one sender, as a partition must."""
    for chain in [steps[source.component] for source in step.inputs]:
        if type(code[chain.name][0]) is not Chain or chain.timing:
            continue
        if _mixes(chain, steps):
            raise TopologyError(
                f"{chain.name!r} mixes the tuples of several tasks, so {timer!r} would find some "
                "late by chance. Take the time before a union, and give the steps before it no "
                "fewer tasks than their input has."
            )
        steps[chain.name] = replace(chain, inputs=(replace(chain.inputs[0], rule=Rule.FORWARD),))
        _keep_order(chain, timer, steps, code)


def _can_split(whole: Splittable, graph: Graph) -> bool:
    if not isinstance(whole.fold, Accumulators) or whole.fold.unmergeable:
        return False
    # After idleness the halves may disagree on what is late, and only a tuple can be turned away.
    idles = any(s.timing and s.timing.idle_after is not None for s in graph.steps.values())
    return isinstance(whole, Totals) or (whole.timed and not idles)


def _split(
    step: Step, whole: Splittable, chain: Step | None, graph: Graph, steps: Steps, code: Code
) -> Step:
    """Puts the first half of an aggregate in the chain or the spout before it, if it can."""
    (source,), every = step.inputs, whole.every if isinstance(whole, Totals) else None
    if not _can_split(whole, graph):
        return step
    partials = Partials(step.name, whole)
    if not every and (spout := _host(source, chain, partials, steps)):
        sender, streams = _begin_in(spout, chain, partials, steps, code), (PARTIALS, PARTIALS_LATE)
    elif chain:
        sender, streams = _end_chain(chain, partials, every, steps, code), (DEFAULT, LATE)
    else:
        return step
    code[step.name] = second_half(whole, partials), code[step.name][1]
    inputs = [replace(source, component=sender, stream=streams[0])]
    if isinstance(whole, GridWindows):
        inputs.append(replace(source, component=sender, stream=streams[1], key=LATE))
    return replace(step, inputs=tuple(inputs))


def _host(source: Input, chain: Step | None, partials: Partials, steps: Steps) -> Step | None:
    """The spout that can begin an aggregate, with the chain between them if there is one."""
    source = chain.inputs[0] if chain else source
    spout = steps[source.component]
    if not spout.rewinds or source.stream != DEFAULT or spout.partials:
        return None
    if chain:  # behind a spout of one task, it is worth a process, and may be given more
        follows = len(chain.inputs) == 1 and not chain.sized
        return spout if follows and len(spout.tasks) > 1 else None
    return None if partials.keeps_values else spout


def _begin_in(spout: Step, chain: Step | None, partials: Partials, steps: Steps, code: Code) -> str:
    stages: Sequence[Stage] = ()
    if chain:
        bolt = code.pop(steps.pop(chain.name).name)[0]
        assert isinstance(bolt, Chain)
        stages = bolt.stages
    for stage in stages:  # so that a mistake is blamed on its own step
        pickling.ship(f"Step {stage.name!r}", stage)
    more = {PARTIALS: partials.fields, PARTIALS_LATE: (chain or spout).streams[DEFAULT]}
    steps[spout.name] = replace(
        spout,
        streams={**spout.streams, **more},
        partials=pickling.ship(f"Step {partials.name!r}", (partials, stages)),
        fused=tuple(stage.name for stage in stages),
    )
    return spout.name


def _end_chain(step: Step, partials: Partials, every: int | None, steps: Steps, code: Code) -> str:
    chain, retry = code.pop(steps.pop(step.name).name)
    assert isinstance(chain, Chain)
    name, combiner = f"{partials.name}/partial", Combiner(chain.stages, partials)
    name = f"__{name}" if name in code else name
    code[name] = combiner, retry
    steps[name] = replace(
        program.fitted(step, combiner, retry),
        name=name,
        streams=validation.streams(name, combiner),
        fused=(*step.fused, step.name),
        tick=every and every / 1e6 / TICKS,
    )
    return name


def describe(graph: Graph) -> str:
    mechanism = graph.mechanism if graph.mechanism != "none" else "no replay"
    lines = [f"{graph.name}: {len(graph.tasks)} task(s), {mechanism}"]
    for step in graph.steps.values():
        traits = [f"{len(step.tasks)} task(s)"]
        traits += ["state"] * step.stateful + ["sink"] * step.commits
        traits += ["a partial aggregate"] * bool(step.partials)
        traits += [f"event time from {step.timing.field}"] if step.timing else []
        lines.append(f"{' > '.join(step.names)} [{', '.join(traits)}]")
        for source in step.inputs:
            name = source.stream.removeprefix("__")
            stream = "" if source.stream in (DEFAULT, PARTIALS) else f"[{name!r}]"
            keys = ", ".join(source.fields)
            lines.append(f"    from {source.component}{stream}.{source.rule.value}({keys})")
    return "\n".join(lines)
