"""What can go wrong in a simulation, and when."""

import random
from dataclasses import dataclass, fields

from rainband.topology.core import checks


@dataclass(frozen=True, kw_only=True)
class Faults:
    """How many faults of each kind to inject. The seed picks their order, victims and moments.

    Args:
        crashes: a task's process dies, also while it starts or during a recovery.
        drops: a frame is lost.
        delays: a frame, and those behind it, are held up for as long as twice `link_timeout`.
        stalls: a process freezes for as long, as it would in a long call that holds the GIL.
        partitions: two nodes cannot reach each other for as long.
        store_failures: a checkpoint cannot be saved or loaded.
        spacing: the mean number of frames and control messages between two faults. A run that
            ends early meets fewer faults; none starts once it could no longer be recovered from.
    """

    crashes: int = 0
    drops: int = 0
    delays: int = 0
    stalls: int = 0
    partitions: int = 0
    store_failures: int = 0
    spacing: int = 25

    def __post_init__(self) -> None:
        for field in fields(self):
            checks.count(field.name, getattr(self, field.name), least=field.name == "spacing")


class FaultPlan:
    """Counts messages, not seconds, so that faults fall where the work is."""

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

    def _gap(self) -> float:
        return self._rng.expovariate(1 / self._spacing)
