"""Turns the steps as they were written into the steps that run.

A hop between tasks costs far more than a `map`, so the planner removes hops where the result stays
the same. For example, `lines.flat_map(split).filter(long).by("word").aggregate(n=agg.count())`
becomes two steps:

    flat_map > filter > aggregate/partial     one `Pipeline`, which counts the words that it sees
    aggregate                                 adds up those counts, after the shuffle

A step is not fused with its neighbours if its `errors` stream has a subscriber, so that each dead
letter comes from the step that is named in it. Column steps are fused last, in tails.py.
"""

import copy
import itertools
from collections.abc import Mapping
from dataclasses import replace

from ..components import validation
from ..components.pipeline import Pipeline, Stage
from ..components.retry import Retry
from ..core.errors import TopologyError
from ..core.graph import DEFAULT, PARTIALS, PARTIALS_LATE, Demand, Graph, Input, Rule, Step
from ..operators.base import LATE, Operator
from ..operators.combine.merging import partial_form, second_half
from ..operators.combine.partials import Partials, Splittable
from ..operators.folds import Accumulators
from ..operators.stateless import Stateless
from ..operators.totals import Totals
from ..operators.windows.grid import GridWindows
from . import routing, tables, tails
from .program import StepSource, fitted

FLUSHES = 10  # how often a partial aggregate is sent on, within its aggregate's `every`


def plan(graph: Graph, code: Mapping[str, StepSource]) -> tuple[Graph, dict[str, StepSource]]:
    """Fuses stateless steps, and has each mergeable aggregate begin in the task before it."""
    graph = routing.route(tables.without_unread_errors(graph, code), code)
    planner = _Planner(graph, _with_tolerances(graph, code))
    for step in graph.steps.values():
        planner.add(step)
    for step in list(planner.steps.values()):
        if step.timing and not step.is_spout:
            planner.keep_order(step, step.name)
    steps, planned_code = tails.fuse(replace(graph, steps=planner.steps), planner.code)
    ids = itertools.count()
    steps = {n: replace(s, tasks=tuple(next(ids) for _ in s.tasks)) for n, s in steps.items()}
    planned = routing.carry_partitions(replace(graph, steps=steps))
    return routing.mark_upserts(planned, planned_code), planned_code


def _with_tolerances(graph: Graph, code: Mapping[str, StepSource]) -> dict[str, StepSource]:
    """Has each as-of join take the tuples that are late, but would count in a later window."""
    found, wanted = dict(code), dict.fromkeys(graph.steps, 0)
    for step in reversed(list(graph.steps.values())):
        readers = [bolt for bolt, _ in graph.subscribers(step.name) if not bolt.timing]
        later = max((wanted[bolt.name] for bolt in readers), default=0)
        operator = code[step.name].component if step.name in code else None
        if isinstance(operator, Operator) and operator.follows_tolerance:
            operator = copy.copy(operator)
            operator.tolerates = later
            found[step.name] = code[step.name]._replace(component=operator)
        wanted[step.name] = max(later, operator.tolerates if isinstance(operator, Operator) else 0)
    return found


class _Planner:
    """`steps` and `code` are the plan so far. A chain is a step that has only stateless stages."""

    def __init__(self, written: Graph, code: Mapping[str, StepSource]) -> None:
        self._written = written
        self.steps: dict[str, Step] = {}
        self.code = dict(code)

    def add(self, step: Step) -> None:
        if not step.in_driver and not self._written.errors_are_read(step.name):
            component, chain = self.code[step.name].component, self._chain_before(step)
            if chain and isinstance(component, Stateless) and self._can_fuse(chain, step):
                step = self._fuse(chain, step, component)
            elif isinstance(component, Splittable) and self._can_split(step, component):
                step = self._split(step, component, chain)
        self.steps[step.name] = step

    def keep_order(self, step: Step, timing_step: str) -> None:
        """Has each task of the chains before `step` read from just one sender.

        A step that takes event time treats each task before it as a partition. If such a task
        mixed the tuples of two senders, the slower sender's would look late.
        """
        for chain in [self.steps[source.component] for source in step.inputs]:
            if not self._is_chain(chain):
                continue
            if self._mixes(chain):
                raise TopologyError(
                    f"{chain.name!r} mixes the tuples of several tasks, so {timing_step!r} would "
                    "find some late by chance. Take the time before a union, and give the steps "
                    "before it no fewer tasks than their input has."
                )
            forward = replace(chain.inputs[0], rule=Rule.FORWARD, for_time=True)
            self.steps[chain.name] = replace(chain, inputs=(forward,))
            self.keep_order(chain, timing_step)

    def _is_chain(self, step: Step) -> bool:
        return isinstance(self.code[step.name].component, Stateless) and not step.timing

    def _chain_before(self, step: Step) -> Step | None:
        """Returns the chain that is the step's only input, if nothing else reads from it."""
        if len(step.inputs) != 1 or step.inputs[0].stream != DEFAULT:
            return None
        before = self.steps[step.inputs[0].component]
        only_reader = len(self._written.subscribers(before.name)) == 1
        return before if only_reader and self._is_chain(before) else None

    def _take_stages(self, chain: Step) -> list[Stage]:
        """Removes a chain from the plan, and returns its stages."""
        source = self.code.pop(self.steps.pop(chain.name).name)
        assert isinstance(source.component, Stateless)
        return [*(source.pipeline.stages if source.pipeline else ()), source.component.stage]

    def _mixes(self, step: Step) -> bool:
        senders = self.steps[step.inputs[0].component]
        return len(step.inputs) > 1 or len(senders.tasks) > len(step.tasks)

    def _can_fuse(self, chain: Step, step: Step) -> bool:
        # Event time must be taken before the tuples of several tasks are mixed, at any cost.
        must = step.timing is not None and self._mixes(chain)
        sized_alike = chain.auto == step.auto or not (chain.sized and step.sized)
        needs_alike = chain.demand == step.demand or not (chain.demand and step.demand)
        return must or (len(step.tasks) == len(chain.tasks) and sized_alike and needs_alike)

    def _fuse(self, chain: Step, step: Step, bolt: Stateless) -> Step:
        pipeline = Pipeline(self._take_stages(chain), bolt)
        self.code[step.name] = self.code[step.name]._replace(pipeline=pipeline)
        sized = chain.sized or step.sized
        resources = {**chain.demand.resources, **step.demand.resources}
        return replace(
            step,
            inputs=chain.inputs,
            fused=chain.names,
            sized=sized,
            auto=(step if step.sized else chain).auto,
            auto_of=(step if step.sized else chain).auto_of,
            demand=Demand(resources, {**chain.demand.labels, **step.demand.labels}),
        )

    def _can_split(self, step: Step, whole: Splittable) -> bool:
        if not isinstance(whole.fold, Accumulators) or whole.fold.unmergeable:
            return False
        return isinstance(whole, Totals) or (whole.timed and not self._written.may_idle(step.name))

    def _split(self, step: Step, whole: Splittable, chain: Step | None) -> Step:
        """Puts the first half of an aggregate in the spout, operator or chain before it."""
        (source,), every = step.inputs, whole.every if isinstance(whole, Totals) else None
        partials = Partials(step.name, whole)
        if not every and (host := self._host_to_combine_in(source, chain, partials)):
            sender = self._combine_in_host(host, chain, partials)
            stream, late_stream = PARTIALS, PARTIALS_LATE
        elif chain:
            sender = self._combine_in_chain(chain, partials, every)
            stream, late_stream = DEFAULT, LATE
        else:
            return step
        self.code[step.name] = self.code[step.name]._replace(component=second_half(whole))
        form = partial_form(whole)
        inputs = [replace(source, component=sender, stream=stream, partial_of=form)]
        if isinstance(whole, GridWindows):
            inputs.append(replace(source, component=sender, stream=late_stream, key=LATE))
        return replace(step, inputs=tuple(inputs))

    def _host_to_combine_in(
        self, source: Input, chain: Step | None, partials: Partials
    ) -> Step | None:
        source = chain.inputs[0] if chain else source
        host = self.steps[source.component]
        component = self.code[host.name].component
        passes = isinstance(component, Operator) and component.passes_tuples
        fits = host.rewinds or (passes and not self._written.errors_are_read(host.name))
        if not fits or source.stream != DEFAULT or host.combines:
            return None
        if chain:  # after a step of one task, a chain stays apart, so that it has its own core
            follows = len(chain.inputs) == 1 and not chain.sized and not chain.demand
            return host if follows and len(host.tasks) > 1 else None
        return None if partials.keeps_values else host

    def _combine_in_host(self, host: Step, chain: Step | None, partials: Partials) -> str:
        pipeline = Pipeline(self._take_stages(chain) if chain else [], partials)
        self.code[host.name] = self.code[host.name]._replace(pipeline=pipeline)
        added = {PARTIALS: partials.fields, PARTIALS_LATE: (chain or host).streams[DEFAULT]}
        fused = chain.names if chain else ()
        self.steps[host.name] = replace(
            host, streams={**host.streams, **added}, combines=True, fused=fused
        )
        return host.name

    def _combine_in_chain(self, chain: Step, partials: Partials, every: int | None) -> str:
        pipeline = Pipeline(self._take_stages(chain), partials)
        name = f"{partials.name}/partial"
        name = f"__{name}" if name in self.code else name
        self.code[name] = StepSource(partials, Retry(0), pipeline)
        self.steps[name] = replace(
            fitted(chain, self.code[name]),
            name=name,
            streams=validation.streams(name, partials),
            fused=chain.names,
            tick=every and every / 1e6 / FLUSHES,
        )
        return name
