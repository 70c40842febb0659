"""The scheduler: gives each task a node and a port."""

import heapq
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.graph import Graph, Step

from ..wire.assignment import Slot

_SLACK = 1e-6


@dataclass(frozen=True)
class Node:
    """A Ray node. `free` is what Ray has left, and other topologies' tasks use `other_ports`.

    A `draining` node is about to be removed, and Ray starts nothing new there.
    """

    id: str
    host: str
    total: Mapping[str, float] = field(default_factory=dict)
    free: Mapping[str, float] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    other_ports: Sequence[int] = ()
    has_driver: bool = False
    draining: bool = False


class _Room:
    """What is left of a node while the scheduler fills it."""

    def __init__(self, node: Node, ports: set[int]) -> None:
        self.node = node
        self.ports = ports  # shared by the nodes of one host
        self.tasks: Counter[str] = Counter()
        self.free = dict(node.total)
        # A share of a GPU, like any fraction in Ray, has to fit on one unit.
        self.gpus = [1.0] * math.floor(node.total.get("GPU", 0))

    def suits(self, step: Step) -> bool:
        labelled = step.demand.labels.items() <= self.node.labels.items()
        return labelled and (self.node.has_driver or not step.is_pinned)

    def is_open_to(self, step: Step) -> bool:
        return self.suits(step) and (step.in_driver or not self.node.draining)

    def lacks(self, step: Step) -> list[str]:
        needs = step.demand.resources
        short = [name for name in needs if self.free.get(name, 0) + _SLACK < needs[name]]
        return short or (["GPU"] if self._devices(needs.get("GPU", 0)) is None else [])

    def take(self, step: Step, port: int) -> None:
        self.ports.add(port)
        self.tasks[step.name] += 1
        needs = step.demand.resources
        for name, amount in needs.items():
            self.free[name] = self.free.get(name, 0) - amount
        for device in self._devices(needs.get("GPU", 0)) or ():
            self.gpus[device] -= min(needs["GPU"], 1)

    def free_port(self, ports: range) -> int | None:
        return next((port for port in ports if port not in self.ports), None)

    def load(self) -> float:
        tasks = self.tasks.total() + len(self.node.other_ports)
        return (tasks + 1) / max(self.node.total.get("CPU", 0), 0.1)

    def _devices(self, gpus: float) -> list[int] | None:
        fitting = [i for i, left in enumerate(self.gpus) if left + _SLACK >= min(gpus, 1)]
        count = math.ceil(gpus)
        return sorted(fitting, key=self.gpus.__getitem__)[:count] if len(fitting) >= count else None


def schedule(graph: Graph, nodes: Sequence[Node], live: Mapping[int, Slot]) -> dict[int, Slot]:
    """Keeps the `live` tasks where they are and places the rest, or raises `TopologyError`."""
    try:
        return _place(graph, nodes, live, spread=True)
    except TopologyError:
        # Spreading can strand small gaps on every node, where packing would have fitted.
        return _place(graph, nodes, live, spread=False)


def _place(
    graph: Graph, nodes: Sequence[Node], live: Mapping[int, Slot], *, spread: bool
) -> dict[int, Slot]:
    rooms = _rooms(graph, nodes, live)
    slots, ports = dict(live), graph.settings.ports

    def fitting(step: Step) -> list[_Room]:
        return [room for room in rooms if room.is_open_to(step) and not room.lacks(step)]

    def difficulty(step: Step) -> tuple[float, ...]:
        needs = step.demand.resources
        return len(fitting(step)), -needs.get("GPU", 0), -needs.get("CPU", 0), -sum(needs.values())

    def rank(room: _Room, step: Step) -> tuple[float, ...]:
        # A node is given no CPUs to keep work off it, as a head often is.
        reserved = not room.node.total.get("CPU")
        return (reserved, room.tasks[step.name], room.load()) if spread else (reserved,)

    unplaced = [step for step in graph.steps.values() if not slots.keys() >= set(step.tasks)]
    for step in sorted(unplaced, key=difficulty):
        options = [(rank(room, step), order, room) for order, room in enumerate(fitting(step))]
        heapq.heapify(options)
        for task in [task for task in step.tasks if task not in slots]:
            port = None
            while options and port is None:
                _, order, room = heapq.heappop(options)
                port = room.free_port(ports)
            if port is None:
                raise TopologyError(
                    _no_port(ports) if fitting(step) else _explain(step, task, rooms)
                )
            room.take(step, port)
            slots[task] = Slot(step.name, room.node.id, room.node.host, port)
            if not room.lacks(step):
                heapq.heappush(options, (rank(room, step), order, room))
    return dict(sorted(slots.items()))


def _rooms(graph: Graph, nodes: Sequence[Node], live: Mapping[int, Slot]) -> list[_Room]:
    ports: dict[str, set[int]] = {}
    rooms = {}
    for node in sorted(nodes, key=lambda node: node.id):
        ports.setdefault(node.host, set()).update(node.other_ports)
        rooms[node.id] = _Room(node, ports[node.host])
    for task, slot in live.items():
        if slot.node in rooms:
            rooms[slot.node].take(graph.tasks[task], slot.port)
    for room in rooms.values():
        # Ray's figure knows of other users, but not yet of our tasks that are still starting.
        room.free = {k: min(left, room.node.free.get(k, 0)) for k, left in room.free.items()}
    return list(rooms.values())


def _no_port(ports: range) -> str:
    return (
        f"Each task needs a port, and all of {ports} are taken on the nodes that could hold it. "
        "Widen Topology(ports=...), or lower tasks=."
    )


def _explain(step: Step, task: int, rooms: list[_Room]) -> str:
    start = f"Task {step.tasks.index(task) + 1} of {len(step.tasks)} of {step.name!r} does not fit"
    suitable = [room for room in rooms if room.is_open_to(step)]
    if step.on_driver_node:
        start += " on the driver's node, which has its files (if every node has, say shared=True)"
    if not suitable and any(room.suits(step) for room in rooms):
        return f"{start}: Ray is draining every node that could hold it. Add another node."
    if not suitable:
        wanted = f"the labels {dict(step.demand.labels)}" if step.demand.labels else "room"
        return f"{start}: no live node has {wanted}. Add such a node, or change the request."
    missing = sorted({name for room in suitable for name in room.lacks(step)})
    details = [
        f"{step.demand.resources[name]:,.10g} {name} (the most left on one node is "
        f"{max(0, *(room.free.get(name, 0) for room in suitable)):,.10g}; the cluster has "
        f"{sum(room.node.total.get(name, 0) for room in rooms):,.10g} in all)"
        for name in missing
    ]
    return f"{start}: it needs {' and '.join(details)}. Ask for less, or add a node."
