"""Sums the statuses of tasks into a status for each step and each edge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from rainband.topology.core.graph import DEFAULT, PARTIALS, Graph, Rule, Step
from rainband.topology.core.metrics import Histogram, Metric, Series
from rainband.topology.core.sizing import Auto

from ..protocol.reports import Counts, summed
from .tasks import TaskStatus
from .watermarks import HeldWatermark, held_watermark, watermark_problem


@dataclass(frozen=True)
class Latency:
    """The median and the 99th percentile of a latency, in seconds."""

    p50: float
    p99: float


@dataclass(frozen=True)
class StepStatus:
    """The status of one step, over all its tasks.

    Rates, fractions of time and latencies cover the last 5 seconds.

    Attributes:
        fused: the names of the other steps that run in this step's tasks.
        tasks: the ids of the step's tasks.
        rate_in: tuples taken per second.
        rate_out: tuples emitted per second.
        busy: the fraction of its time that the busiest task spent on its own work.
        blocked: the mean fraction of their time that the tasks waited for other steps.
        execute: how long one call of the component takes.
        complete: for a spout, how long a tuple tree or a barrier takes to cross the topology.
        watermark: the earliest of the tasks' watermarks, in epoch seconds.
        watermark_held: the partition that holds the watermark still, if event time begins here.
        backlog: how much a spout has yet to read, in records or bytes.
        metrics: the component's own metrics, by name and labels.
        keys: how many keys the step's state has.
        state_bytes: the size of that state when it was last saved.
        unbounded: what the state keeps without bound, if anything.
        auto: the bounds of the task count, if that follows the load.
        names: the step's name and those in `fused`, in the order that a tuple meets them.
        sql: for each of those that belongs to a query, its part of that query.
    """

    name: str
    kind: Literal["spout", "bolt", "sink"]
    fused: tuple[str, ...]
    streams: tuple[str, ...]
    tasks: tuple[int, ...]
    stateful: bool
    counts: Counts
    rate_in: float
    rate_out: float
    busy: float
    blocked: float
    execute: Latency | None
    complete: Latency | None
    queued_bytes: int
    watermark: float | None
    backlog: float | None
    restarts: int
    problem: str | None
    metrics: Mapping[Series, Metric]
    watermark_held: HeldWatermark | None = None
    keys: int = 0
    state_bytes: int = 0
    unbounded: str | None = None
    auto: Auto | None = None
    names: tuple[str, ...] = ()
    sql: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Edge:
    """The traffic from one stream of the step `source` to the step `target`.

    Attributes:
        tuples: how many tuples the target has taken.
        rate: tuples per second, over the last 5 seconds.
        blocked: the largest fraction of its time that any sending task waited for the target.
        queued_bytes: the bytes from the source that wait in the target's queues.
    """

    source: str
    stream: str
    target: str
    grouping: str
    tuples: int
    rate: float
    blocked: float
    queued_bytes: int


def latency(histograms: Sequence[Histogram]) -> Latency | None:
    merged = sum(histograms, Histogram())
    p50, p99 = merged.quantile(0.5), merged.quantile(0.99)
    return None if p50 is None or p99 is None else Latency(p50, p99)


def tasks_of(statuses: Mapping[int, TaskStatus], step: Step) -> list[TaskStatus]:
    return [statuses[task] for task in step.tasks if task in statuses]


def step_status(
    statuses: Mapping[int, TaskStatus], step: Step, barrier_seconds: Sequence[float] | None
) -> StepStatus:
    """Sums a step's tasks. `barrier_seconds`, if given, becomes a spout's complete latency."""
    tasks = tasks_of(statuses, step)
    recents, measures = [task._recent for task in tasks], [task._measures for task in tasks]
    backlogs = [m.backlog for m in measures if m.backlog is not None]
    complete = [recent.complete for recent in recents]
    if step.is_spout and barrier_seconds is not None:
        complete = [Histogram()]
        for seconds in barrier_seconds:
            complete[0].observe(seconds)
    first = step.fused[0] if step.fused else None
    problem = next(filter(None, (task.problem or task.overdue for task in tasks)), None)
    return StepStatus(
        name=step.name,
        kind="spout" if step.is_spout else "sink" if step.commits else "bolt",
        fused=step.guests,
        streams=tuple(name for name in step.streams if not name.startswith("__")),
        tasks=step.tasks,
        stateful=step.stateful,
        counts=sum((task.counts for task in tasks), Counts()),
        rate_in=sum(sum(r.taken.values()) if first else r.executed for r in recents),
        rate_out=sum(recent.emitted for recent in recents),
        busy=max((recent.busy for recent in recents), default=0.0),
        blocked=fmean([recent.waiting for recent in recents] or [0.0]),
        execute=latency([recent.execute for recent in recents]),
        complete=latency(complete),
        queued_bytes=sum(task.queued_bytes for task in tasks),
        watermark=min((m.watermark for m in measures if m.watermark is not None), default=None),
        backlog=sum(backlogs) if backlogs else None,
        restarts=sum(task.restarts for task in tasks),
        problem=problem or watermark_problem(step, measures),
        metrics=_own_metrics(tasks),
        watermark_held=held_watermark(step, measures),
        keys=sum(task.keys for task in tasks),
        state_bytes=sum(task.state_bytes for task in tasks),
        unbounded=step.unbounded,
        auto=step.auto,
        names=step.names,
        sql=step.notes,
    )


def edges(statuses: Mapping[int, TaskStatus], graph: Graph) -> list[Edge]:
    """Lists the graph's edges. With no `statuses`, all their figures are zero."""
    found: dict[tuple[str, str, str], Edge] = {}
    for step in (step for step in graph.steps.values() if not step.in_driver):
        tasks = tasks_of(statuses, step)
        for source in step.inputs:
            key, sender = (source.component, source.stream), graph.steps[source.component]
            waits = (
                task._recent.blocked.get(step.name, 0.0) for task in tasks_of(statuses, sender)
            )
            shared = any(name == sender.name and to == step.name for name, _, to in found)
            queued = (t._measures.queued.get(other, 0) for t in tasks for other in sender.tasks)
            keys = (
                f"({', '.join(source.fields)})"
                if source.fields and source.rule is not Rule.FORWARD
                else ""
            )
            edge = Edge(
                source=sender.name,
                stream=DEFAULT if source.stream == PARTIALS else source.stream.removeprefix("__"),
                target=step.name,
                grouping=source.rule.value.rstrip("_") + keys,
                tuples=sum(task._measures.taken.get(key, 0) for task in tasks),
                rate=sum(task._recent.taken.get(key, 0.0) for task in tasks),
                blocked=min(max(waits, default=0.0), 1.0),
                # Edges between the same two steps share a queue, so count it only once.
                queued_bytes=0 if shared else sum(queued),
            )
            found.setdefault((edge.source, edge.stream, edge.target), edge)
    return list(found.values())


def _own_metrics(tasks: Sequence[TaskStatus]) -> dict[Series, Metric]:
    kinds: dict[Series, type] = {}
    return summed(
        *(
            {s: m for s, m in task._measures.own.items() if kinds.setdefault(s, type(m)) is type(m)}
            for task in tasks
        )
    )
