"""Finds the step that holds a topology back, and says why and what to try.

Backpressure blocks every step before the slow one, and starves every step after it. So the slow
step is the one that is busy with its own work while an earlier step waits.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from rainband.topology.core.graph import Graph, Rule, Step

from ..protocol.reports import HotKey
from .rates import WINDOW
from .steps import latency, tasks_of
from .tasks import TaskStatus

Cause = Literal["slow", "hot_key", "skew", "stuck", "problem", "pending", "source"]

MIN_SECONDS = 1.0  # a task is judged only after it has been measured for this long
SURE_SECONDS = 3.0  # and cleared only after this long, since queues take time to fill
BACKPRESSURED = 0.2  # fraction of its time that an earlier task waits for later steps
BUSY, SATURATED = 0.5, 0.9
UNEVEN = 0.6  # the load is uneven if the other tasks average less than this of the busiest
# A key is hot if it makes this fraction of a task's work. WARM applies if the load is uneven.
HOT, WARM = 0.6, 0.3
STUCK = 10.0


@dataclass(frozen=True)
class Bottleneck:
    """The step that holds a topology back. `str()` gives the summary and the advice.

    Attributes:
        step: the step's name.
        cause: the kind of bottleneck, such as "slow" or "hot_key".
        summary: a sentence that says what was measured.
        advice: what to try.
        task: the task's id, if one task is to blame.
        key: the key as text, if the cause is "hot_key".
    """

    step: str
    cause: Cause
    summary: str
    advice: str
    task: int | None = None
    key: str | None = None

    def __str__(self) -> str:
        return f"{self.summary} {self.advice}"


def diagnose(statuses: Mapping[int, TaskStatus], graph: Graph) -> Bottleneck | None:
    """Returns the bottleneck, or None if the topology keeps up with its sources."""
    tasks = {id: task for id, task in statuses.items() if task._recent.seconds >= MIN_SECONDS}
    if not tasks:
        return None
    loads = {
        id: 1.0 if task.silent_for > STUCK else task._recent.busy for id, task in tasks.items()
    }
    bolts = [id for id in tasks if not graph.tasks[id].is_spout]
    if bolts:
        worst = max(bolts, key=loads.__getitem__)
        step = graph.tasks[worst]
        before = graph.origins[step.name] | graph.senders(step.name)
        backpressured = any(
            tasks[id]._recent.waiting >= BACKPRESSURED for id in before if id in tasks
        )
        if loads[worst] >= (BUSY if backpressured else SATURATED):
            return stuck_or_waiting(step, worst, tasks[worst]) or _overloaded(
                statuses, graph, step, worst
            )
    spouts = [id for id in tasks if graph.tasks[id].is_spout]
    for id in spouts:
        if found := stuck_or_waiting(graph.tasks[id], id, tasks[id]):
            return found
        if tasks[id]._recent.held >= BUSY:
            return _pending(graph, id, tasks[id])
    busiest = max(spouts, key=loads.__getitem__, default=None)
    if busiest is not None and loads[busiest] >= 0.8:
        return _source(graph.tasks[busiest], busiest, tasks[busiest])
    return None


def is_measured(statuses: Mapping[int, TaskStatus]) -> bool:
    """Whether every task has been measured for long enough to say that there is no bottleneck."""
    return min((task._recent.seconds for task in statuses.values()), default=0) > SURE_SECONDS


def stuck_or_waiting(step: Step, id: int, task: TaskStatus) -> Bottleneck | None:
    name = _name(step)
    if task.problem:
        summary = f"{name} is waiting: {task.problem.rstrip('.')}."
        return Bottleneck(step.name, "problem", summary, "It carries on once that is mended.", id)
    if task.call and task.call.seconds >= STUCK:
        where = f", at {task.call.where}" if task.call.where else ""
        summary = f"{name} has been in one {task.call.name}() for {task.call.seconds:.0f} s{where}."
    elif task.silent_for > STUCK:
        summary = f"{name} has given no answer for {task.silent_for:.0f} s."
    elif step.awaits and task._recent.seconds >= WINDOW and not task._recent.execute.count:
        summary = f"{name} has finished no call in {task._recent.seconds:.0f} s."
    else:
        return None
    advice = "If it should not take so long, give what it calls a timeout, or a bolt timeout=."
    return Bottleneck(step.name, "stuck", summary, advice, id)


def is_uneven(tasks: Sequence[TaskStatus]) -> bool:
    *others, most = sorted(task._recent.busy for task in tasks)
    return bool(others) and fmean(others) < UNEVEN * most


def hot_key(tasks: Sequence[TaskStatus]) -> HotKey | None:
    """Returns the key that makes so much of the busiest task's work that more would not help."""
    hot = max(tasks, key=lambda task: task._recent.busy)._measures.hot_key
    return hot if hot and hot.share >= (WARM if is_uneven(tasks) else HOT) else None


def _overloaded(
    statuses: Mapping[int, TaskStatus], graph: Graph, step: Step, id: int
) -> Bottleneck:
    task, name = statuses[id], _name(step)
    others = [other._recent.busy for other in tasks_of(statuses, step) if other is not task]
    uneven = is_uneven(tasks_of(statuses, step))
    load = f"task {id} is busy {task._recent.busy:.0%} of the time"
    load += f", and its other tasks {fmean(others):.0%}" if uneven else ""
    if hot := hot_key(tasks_of(statuses, step)):
        summary = f"{name} has a hot key: {hot.key} makes {hot.share:.0%} of the work where {load}."
        advice = (
            "More tasks will not help. Group by partial_key() or a finer key and merge in a second "
            "step, or add up before the grouping, as aggregate() does."
        )
        if step.name in step.notes:
            advice = (
                "More tasks will not help. Group by a finer key in a subquery, and combine its "
                "results in the query around it."
            )
        return Bottleneck(step.name, "hot_key", summary, advice, id, hot.key)
    if uneven:
        how = "" if step.name in step.notes else "with shuffle(), or "
        advice = f"Spread its input {how}by a key with more values; or see whether that task's "
        advice += "node is slow."
        summary = f"{name} is unevenly loaded: {load}."
        return Bottleneck(step.name, "skew", summary, grouping_advice(step, task) or advice, id)
    calls = latency([other._recent.execute for other in tasks_of(statuses, step)])
    each = f", at {duration(calls.p50)} a call" if calls else ""
    summary = f"{name} is the bottleneck: it is busy {task._recent.busy:.0%} of the time{each}."
    more = f"Give it more tasks (rainband rebalance {graph.name} {step.name}={2 * len(step.tasks)})"
    if step.auto:
        more = f"Its Auto allows up to {step.auto.most} tasks. Raise that"
    if step.awaits and task._recent.cpu < 0.7 * task._recent.busy:
        advice = "Its calls are at their limit. Raise its concurrency, or its rate if it has one."
    elif step.name in step.notes:
        advice = f"{more}, or have the query drop rows sooner. If its node is full, add one."
    elif task._recent.cpu >= 0.7 * task._recent.busy:
        advice = f"{more}, or make its code cheaper, for example with a BatchBolt."
    else:
        advice = (
            f"{more}. It uses little CPU: if it waits for I/O, overlap the calls in an AsyncBolt; "
            "if its node is full, add one."
        )
    return Bottleneck(step.name, "slow", summary, grouping_advice(step, task) or advice)


def grouping_advice(step: Step, task: TaskStatus) -> str | None:
    """Returns advice if the grouping of the step's main input makes more tasks useless."""
    main = max(step.inputs, key=lambda i: task._recent.taken.get((i.component, i.stream), 0))
    reach = {
        Rule.GLOBAL: "global_() sends it all to one task",
        Rule.ALL: "all() sends it all to each",
    }
    if step.name in step.notes:
        reach[Rule.GLOBAL] = "its part of the query has no key, and so runs in one task"
    if main.rule not in reach:
        return None
    return (
        f"More tasks will not help, since {reach[main.rule]}. Do the heavy part in a step before."
    )


def _pending(graph: Graph, id: int, task: TaskStatus) -> Bottleneck:
    step = graph.tasks[id]
    summary = (
        f"{_name(step)} is held back {task._recent.held:.0%} of the time, and no bolt is busy."
    )
    if step.name in graph.pacers and 2 * task.pending < graph.settings.max_pending:
        advice = "It is ahead of a join's other side in event time. Speed that side up or, if it "
        advice += "may be quiet, give it idle_after=."
    else:
        ends = "checkpoints commit" if graph.checkpointed else "bolts ack what they hold"
        advice = f"{task.pending:,} tuples are pending. Raise max_pending, or see that {ends}."
    return Bottleneck(step.name, "pending", summary, advice, id)


def _source(step: Step, id: int, task: TaskStatus) -> Bottleneck | None:
    if not task._recent.emitted or task._recent.cpu < 0.4 * task._recent.busy:
        return None  # the spout is waiting for input, so the topology keeps up
    summary = f"{_name(step)} sets the pace: it is busy {task._recent.busy:.0%} of the time, and "
    summary += "the steps after it keep up."
    advice = "Give it more tasks, or move its parsing to a bolt."
    if step.fused:
        advice = f"Give it more tasks, or give {step.fused[0]!r} a tasks= of its own in the code."
    elif step.tails:
        advice = f"Give it more tasks, which also run {step.tails[0]!r}, or have it read less."
    return Bottleneck(step.name, "source", summary, advice, id)


def _name(step: Step) -> str:
    return repr(" > ".join(step.names))


def duration(seconds: float) -> str:
    for unit, size in ("s", 1), ("ms", 1e-3):
        if seconds >= 0.9995 * size:
            return (
                f"{seconds / size:.0f} {unit}"
                if seconds > 99 * size
                else f"{seconds / size:.3g} {unit}"
            )
    return f"{seconds * 1e6:.3g} µs"
