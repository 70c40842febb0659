"""Decides how many tasks each `Auto` step should have. It only reads statuses.

The method is that of DS2 (Kalavri and others, 2018). The share of time that a step's tasks are
busy, added up, is its *work*. If the sources could emit all they should, that would grow by some
factor, their *surge*, to the step's *load*: the number of tasks that would just keep up.

A surge is capped by every step that cannot grow, such as one with a fixed count or a hot key. So
no step gets tasks that another would leave idle.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from rainband.actors.status import bottleneck
from rainband.actors.status.result import Status
from rainband.actors.status.steps import tasks_of
from rainband.actors.status.tasks import TaskStatus
from rainband.topology.core.graph import Graph, Step

# Shares of a task's time. A step is resized to TARGET, once its load is past HIGH or LOW.
TARGET, HIGH, LOW = 0.7, 0.9, 0.5
UP_SAMPLES = 3  # in a row
DOWN_AFTER = 180.0  # seconds
CATCH_UP = 60.0  # seconds in which a backlog should be worked off
BLIND_SURGE = 3 * TARGET  # for a source that is held back, and whose true rate is not known
HELD_BACK = 0.1  # a source's share of time waiting for later steps
FULL = 0.8  # of the cluster's cores, since Ray and the coordinator need some


@dataclass(frozen=True)
class Sample:
    """One measurement. `loads` and `causes` are by `Auto` step, and `backlogs` by spout."""

    at: float
    loads: Mapping[str, float]
    causes: Mapping[str, str]
    held: Mapping[str, str]
    backlogs: Mapping[str, float]
    is_troubled: bool  # some step waits for a server or is stuck, so the others look idle


@dataclass(frozen=True)
class Verdict:
    tasks: dict[str, int]
    reason: str


def measure(status: Status, graph: Graph, cores: float, last: Sample | None) -> Sample:
    """`cores` is the number in the cluster."""
    steps = [step for step in graph.steps.values() if not step.in_driver]
    tasks = {step.name: tasks_of(status.tasks, step) for step in steps}
    used = sum(task._recent.cpu for task in status.tasks.values())
    leaders = {
        member: step
        for step in steps
        if step.auto
        for member in graph.with_followers({step.name: 0})
    }
    limits = {s.name: _limit(s, tasks[s.name], status, used, cores) for s in steps}
    room = {
        s.name: _room(s, leaders.get(s.name), tasks[s.name], limits[s.name], cores - used)
        for s in steps
    }
    surges: dict[str, float] = {}
    causes: dict[str, str] = {}
    for step in steps:
        if step.is_spout:
            surge, causes[step.name] = _surge(step, status, last)
            surges[step.name] = min(
                surge, *(room.get(n, surge) for n in graph.from_steps(step.names))
            )
        else:
            taken = _taken(tasks[step.name]) or {step.inputs[0].component: 1.0}
            surges[step.name] = fmean([surges[name] for name in taken], list(taken.values()))
            causes[step.name] = causes[max(taken, key=taken.__getitem__)]
    loads: dict[str, float] = {}
    held: dict[str, str] = {}
    reasons: dict[str, str] = {}
    for name, leader in leaders.items():
        own = tasks[name]
        load, busiest = _work(own) * surges[name], max(task._recent.busy for task in own)
        if busiest > HIGH and (limit := limits[name]):
            load, held[leader.name] = TARGET * len(own), limit
        elif load > HIGH * len(own) and leader.auto and len(own) >= leader.auto.most:
            held[leader.name] = "it has the most tasks that its Auto allows"
        if load >= loads.get(leader.name, 0):
            busy = f"{graph.steps[name].label!r} was busy {_work(own) / len(own):.0%} of the time"
            loads[leader.name], reasons[leader.name] = load, busy + causes[name]
    backlogs = {s.name: s.backlog for s in status.steps.values() if s.backlog is not None}
    is_troubled = any(_trouble(graph.steps[name], own) for name, own in tasks.items())
    return Sample(status.at, loads, reasons, held, backlogs, is_troubled)


def decide(samples: Sequence[Sample], graph: Graph) -> Verdict | None:
    """Takes the samples since the last rescale, oldest first."""
    counts, reasons = {}, []
    latest = samples[-UP_SAMPLES:]
    if len(latest) < UP_SAMPLES:
        return None
    autos = {name: step for name, step in graph.steps.items() if step.auto}
    # Once one step is surely overloaded, those that probably are need no rescale of their own.
    is_due = any(all(s.loads[n] > HIGH * len(autos[n].tasks) for s in latest) for n in autos)
    for name, step in autos.items():
        assert step.auto
        now, loads = len(step.tasks), [sample.loads[name] for sample in latest]
        peak = max(sample.loads[name] for sample in samples)
        is_calm = not any(sample.is_troubled for sample in samples)
        if is_due and median(loads) > HIGH * now:
            load, reason = median(loads), latest[-1].causes[name]
        elif peak < LOW * now and is_calm and samples[-1].at - samples[0].at >= DOWN_AFTER:
            # The first of these samples may be of the fall itself.
            load = max(sample.loads[name] for sample in samples[len(samples) // 3 :])
            reason = f"{step.label!r} was busy at most {peak / now:.0%} for {DOWN_AFTER:g} s"
        else:
            continue
        wanted = min(max(math.ceil(load / TARGET), step.auto.least), step.auto.most)
        if wanted != now:
            counts[name] = wanted
            reasons.append(reason)
    return Verdict(counts, "; ".join(reasons) + ".") if counts else None


def _work(tasks: Sequence[TaskStatus]) -> float:
    return sum(task._recent.busy for task in tasks)


def _taken(tasks: Sequence[TaskStatus]) -> dict[str, float]:
    rates: dict[str, float] = {}
    for task in tasks:
        for (name, _), rate in task._recent.taken.items():
            rates[name] = rates.get(name, 0) + rate
    return {name: rate for name, rate in rates.items() if rate}


def _surge(step: Step, status: Status, last: Sample | None) -> tuple[float, str]:
    """Returns how many times faster a spout should emit, and a clause that says why."""
    now = status.steps[step.name]
    rate, backlog, growth = max(now.rate_out, 1e-9), now.backlog, 0.0
    if backlog is not None and last and step.name in last.backlogs:
        growth = (backlog - last.backlogs[step.name]) / max(status.at - last.at, 1e-9)
    if backlog is not None and not step.backlog_in_bytes:
        wanted = max(rate + growth, 0) + backlog / CATCH_UP
        cause = f", and {step.name!r} emitted {rate:,.0f} tuples/s of the {wanted:,.0f} needed"
        # A spout that nothing holds back, and that is not busy, is keeping to a pace of its own.
        is_free = now.blocked < HELD_BACK and now.busy < HIGH
        return (1.0, "") if is_free and wanted > rate else (wanted / rate, cause)
    if backlog is not None and backlog < -growth * 2 * CATCH_UP:
        return TARGET, ""  # it will soon have caught up
    if now.blocked >= HELD_BACK:
        return BLIND_SURGE, f", and {step.name!r} was held back {now.blocked:.0%} of the time"
    return 1.0, ""


def _room(
    step: Step, leader: Step | None, tasks: Sequence[TaskStatus], limit: str | None, spare: float
) -> float:
    """Returns how many times its present work a step could do, with all the tasks it may have."""
    if limit or not (leader and leader.auto):
        return 1 / max(*(task._recent.busy for task in tasks), 1e-9)
    room, cpu = leader.auto.most / max(_work(tasks), 1e-9), sum(t._recent.cpu for t in tasks)
    if cpu and "CPU" not in step.demand.resources:
        return min(room, 1 + max(spare, 0) / cpu)
    return room


def _trouble(step: Step, tasks: Sequence[TaskStatus]) -> bottleneck.Bottleneck | None:
    return next(filter(None, (bottleneck.stuck_or_waiting(step, t.id, t) for t in tasks)), None)


def _limit(
    step: Step, tasks: Sequence[TaskStatus], status: Status, used: float, cores: float
) -> str | None:
    """Says why more tasks would not help a step."""
    busiest = max(tasks, key=lambda task: task._recent.busy)
    cpu = sum(task._recent.cpu for task in tasks)
    if _trouble(step, tasks):
        return "it is waiting for something other than its own work"
    if used > FULL * cores and 4 * cpu > used and "CPU" not in step.demand.resources:
        return "the cluster's cores are all in use. To have Ray add nodes, give it cpus="
    if step.is_spout:
        own = status.steps[step.name]
        if not (cpu > 0.7 * _work(tasks) or (own.backlog or 0) > own.rate_out):
            return "it is waiting for its input"
        return "its partitions are too few or uneven" if bottleneck.is_uneven(tasks) else None
    if key := bottleneck.hot_key(tasks):
        return f"the key {key.key} makes {key.share:.0%} of its busiest task's work"
    if bottleneck.grouping_advice(step, busiest):
        return "its grouping does not share out its input"
    return None
