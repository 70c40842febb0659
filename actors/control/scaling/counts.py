"""Checks the task counts that a rebalance asks for."""

from collections.abc import Mapping

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.graph import MAX_TASKS, Graph, Step
from rainband.topology.plan.program import why_fixed


def step_called(graph: Graph, name: str) -> Step:
    """Finds a step by the user's name for it. For a fused step, returns the step that runs it."""
    step = graph.host(name)
    if step is None or step.in_driver:
        names = [name for step in graph.steps.values() if not step.in_driver for name in step.names]
        raise TopologyError(f"The topology has no step {name!r}. {checks.choices(name, names)}")
    return step


def checked_counts(graph: Graph, tasks: Mapping[str, int]) -> dict[str, int]:
    """Returns the counts by the steps that own the tasks, or raises `TopologyError`."""
    asked: dict[str, str] = {}  # for each step, the first name that the user gave for it
    for name, count in tasks.items():
        step = step_called(graph, name)
        other = asked.setdefault(step.name, name)
        if tasks[other] != count:
            raise TopologyError(
                f"{other!r} and {name!r} share their tasks, so give them one count, or give "
                "them different tasks= in the code."
            )
        checks.count(f"The tasks of {name!r}", count, least=1)
        if reason := why_fixed(graph, step, count):
            raise TopologyError(reason)
        if step.auto and not step.auto.least <= count <= step.auto.most:
            raise TopologyError(
                f"{name!r} has from {step.auto.least} to {step.auto.most} tasks, by its Auto. To "
                "go past that, change the code and submit it with replace."
            )
    changed = graph.with_followers({host: tasks[name] for host, name in asked.items()})
    _check_order(graph, graph.counts | changed)
    if len(graph.tasks) + sum(changed.values()) >= MAX_TASKS:
        raise TopologyError(f"A topology has fewer than {MAX_TASKS:,} tasks; ask for fewer.")
    return changed


def steps_that_lose_order(before: Graph, after: Graph) -> list[Step]:
    """Returns the steps that a rebalance makes shuffle the tuples of an upserting sink."""
    return [
        step
        for name, step in after.steps.items()
        if step.feeds_upserts
        and after.shuffles_unasked(step)
        and not before.shuffles_unasked(before.steps[name])
    ]


def _check_order(graph: Graph, counts: Mapping[str, int]) -> None:
    for name, step in graph.steps.items():
        for source in step.inputs:
            if source.for_time and counts[source.component] > counts[name]:
                raise TopologyError(
                    f"{name!r} needs no fewer tasks than {source.component!r}, to keep its "
                    "tuples in order for with_time()."
                )
