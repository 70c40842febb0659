"""Decides which faults a simulation injects, and when."""

import random
from dataclasses import dataclass, fields

from rainband.topology.core import checks


@dataclass(frozen=True, kw_only=True)
class Faults:
    """How many faults of each kind `simulate` injects.

    The seed decides their order, their victims and their timing. A run that ends early has fewer
    faults, and none is injected once the run could no longer recover from it.

    Args:
        crashes: how often a task's process dies, possibly while it starts or during a recovery.
        drops: how often a frame is lost.
        delays: how often a frame, and those behind it, are held up for up to twice `link_timeout`.
        stalls: how often a process freezes for up to twice `link_timeout`, as it would in a long
            call that holds the GIL.
        partitions: how often two nodes cannot reach each other, for up to twice `link_timeout`.
        store_failures: how often a checkpoint cannot be saved or loaded.
        coordinator_crashes: how often the coordinator dies with all its tasks, and another carries
            on, as for a submitted topology. It needs `checkpoints=`.
        node_drains: how often Ray drains a node and adds another. The node ends within 20 s.
        spacing: the mean number of frames and control messages between two faults.
    """

    crashes: int = 0
    drops: int = 0
    delays: int = 0
    stalls: int = 0
    partitions: int = 0
    store_failures: int = 0
    coordinator_crashes: int = 0
    node_drains: int = 0
    spacing: int = 25

    def __post_init__(self) -> None:
        for field in fields(self):
            checks.count(field.name, getattr(self, field.name), least=int(field.name == "spacing"))


class FaultPlan:
    """Spaces faults by messages, not by seconds, so that they fall where the work is."""

    def __init__(self, faults: Faults, rng: random.Random) -> None:
        self._rng = rng
        self._spacing = faults.spacing
        counts = {kind: count for kind, count in vars(faults).items() if kind != "spacing"}
        self._kinds = [kind for kind, count in counts.items() for _ in range(count)]
        rng.shuffle(self._kinds)
        self._countdown = self._gap()

    def next_fault(self) -> str | None:
        """Counts one message, and returns the kind of fault that is due, if any."""
        self._countdown -= 1
        if self._countdown > 0 or not self._kinds:
            return None
        self._countdown = self._gap()
        return self._kinds.pop()

    def put_off(self, kind: str) -> None:
        """Makes a fault the next one again, since no task was running when it fell due."""
        self._kinds.append(kind)

    def _gap(self) -> float:
        return self._rng.expovariate(1 / self._spacing)
