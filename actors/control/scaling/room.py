"""What the coordinator knows of the cluster's nodes, and its request for more of them."""

import math
from collections.abc import Mapping, Sequence

from rainband.actors.wire.assignment import Slot
from rainband.topology.core.graph import Graph

from ..events import Nodes, WantRoom
from ..roster import Roster, TaskRecord
from ..scheduler import Node

NEW_NODE = 600.0  # seconds that Ray's autoscaler has to add a node
LAPSE = 20.0  # a request that is not repeated for this long is withdrawn


class Room:
    """`can_grow` says whether the cluster has an autoscaler."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self.nodes: Sequence[Node] = ()
        self.can_grow = False
        self._reason: str | None = None
        self._asked_at = -math.inf

    def see(self, survey: Nodes) -> None:
        self.nodes, self.can_grow = survey.nodes, survey.can_grow

    def cores(self) -> float:
        return sum(node.total.get("CPU", 0) for node in self.nodes if not node.draining)

    def stranded(self) -> list[TaskRecord]:
        """Returns the tasks that are on a draining node, and could run on another."""
        draining = {node.id for node in self.nodes if node.draining}
        return [
            record
            for record in (self._roster if draining else ())
            if record.life and record.life.slot.node in draining and not record.step.is_pinned
        ]

    def want(self, graph: Graph, placed: Mapping[int, Slot], why: Exception, now: float) -> None:
        """Asks for room for the tasks that are not `placed`. `why` says what does not fit."""
        steps = (step for task, step in graph.tasks.items() if task not in placed)
        self._reason, self._asked_at = str(why), now
        self._roster.out.append(
            WantRoom(tuple(step.demand for step in steps if not step.is_pinned))
        )

    def withdraw(self) -> None:
        if self._reason:
            self._reason = None
            self._roster.out.append(WantRoom(()))

    def check_lapse(self, now: float) -> None:
        if now - self._asked_at > LAPSE:
            self.withdraw()

    def waiting(self) -> str | None:
        what = "Ray's autoscaler to add a node" if self.can_grow else "a node with room"
        return self._reason and f"Waiting for {what}. {self._reason}"
