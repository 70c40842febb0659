"""Plans a rescale: where its new processes go, and which components stay open through it."""

import contextlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from rainband.actors.wire.assignment import Slot
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.graph import Graph, Rule

from ..checkpoints import Round
from ..lives import LifePhase
from ..roster import Roster, TaskRecord
from ..scheduler import Node, schedule
from .policy import TARGET


@dataclass(frozen=True)
class Plan:
    """`ahead` has a slot for each process to start before the barrier, for a new task or a move."""

    graph: Graph
    ahead: Mapping[int, Slot]


def settled(roster: Roster, graph: Graph, moving: Collection[TaskRecord]) -> dict[int, Slot]:
    """Returns the slots of the tasks that keep their processes."""
    ids = {record.id for record in moving}
    return {r.id: r.life.slot for r in roster if r.life and r.id in graph.tasks and r.id not in ids}


def place(
    roster: Roster, graph: Graph, nodes: Sequence[Node], moving: Collection[TaskRecord]
) -> Plan:
    """Raises `TopologyError` if the tasks do not fit."""
    live = settled(roster, graph, moving)
    leaving = [r.life.slot for r in roster if r.life and r.id not in live]
    crowded = [
        replace(
            node, other_ports=[*node.other_ports, *(s.port for s in leaving if s.node == node.id)]
        )
        for node in nodes
    ]
    try:
        slots = schedule(graph, crowded, live)
    except TopologyError:
        if moving:
            raise
        schedule(graph, nodes, live)
        return Plan(graph, {})  # the new tasks need the ports of those that leave
    return Plan(graph, {task: slot for task, slot in slots.items() if task not in live})


def place_some(roster: Roster, counts: Mapping[str, int], nodes: Sequence[Node]) -> Plan | None:
    """Returns a plan that goes as far towards `counts` as the nodes allow, if any does."""
    graph, now = roster.graph, roster.graph.counts
    for most in range(max(count - now[name] for name, count in counts.items()) - 1, -1, -1):
        fewer = {name: min(count, now[name] + most) for name, count in counts.items()}
        if any(count != now[name] for name, count in fewer.items()):
            with contextlib.suppress(TopologyError):
                return place(roster, graph.resized(fewer), nodes, ())
    return None


def with_a_node_emptied(roster: Roster, plan: Plan, nodes: Sequence[Node]) -> Plan:
    """Adds to a plan the moves that leave one more node idle, for Ray's autoscaler to remove."""
    live = settled(roster, plan.graph, ())
    records = [roster.tasks[task] for task in live]
    cpu = sum(r.life.recent.until(r.life.report).cpu for r in roster if r.life)
    counts = Counter(slot.node for slot in live.values())
    for node in sorted(nodes, key=lambda node: counts[node.id]):
        used = [n for n in nodes if n is not node and (counts[n.id] or n.has_driver)]
        used = [other for other in used if other.total.get("CPU")]  # a head is often kept free
        moving = [record for record in records if live[record.id].node == node.id]
        is_ours = moving and not node.has_driver and not node.other_ports
        has_cores = cpu < TARGET * sum(other.total.get("CPU", 0) for other in used)
        if is_ours and has_cores and all(r.step.rewinds or not r.step.is_spout for r in moving):
            with contextlib.suppress(TopologyError):
                return place(roster, plan.graph, used, moving)
    return plan


def staying(roster: Roster, graph: Graph, taken: Round) -> set[int]:
    """Returns the tasks that keep their components, once a round has frozen them."""
    resized = {
        name for name, step in roster.graph.steps.items() if step.tasks != graph.steps[name].tasks
    }
    found: set[int] = set()
    for name, step in graph.steps.items():
        direct = (b.name for b, at in graph.subscribers(name) if b.inputs[at].rule is Rule.DIRECT)
        is_shared_anew = step.has_parts or any(source.fields for source in step.inputs)
        if (name in resized and is_shared_anew) or resized.intersection(direct):
            continue
        able = {
            task
            for task in step.tasks
            if task in roster.tasks
            and task not in roster.joining
            and roster.tasks[task].phase is LifePhase.RUNNING
            and resized.isdisjoint(taken.snapshots[task].consulted)
        }
        # A spout's tasks share out its positions, and a sink's abort each other's output.
        is_whole = len(able) == len(step.tasks) and (step.rewinds or not step.is_spout)
        found |= able if is_whole or not (step.is_spout or step.commits) else set()
    return found
