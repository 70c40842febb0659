"""The simulated wires: ordered like TCP, with a little delay, and open to faults."""

import random
from collections.abc import Callable

from .clock import Timeline
from .transport import Address


class Wires:
    def __init__(self, timeline: Timeline, rng: random.Random) -> None:
        self._timeline = timeline
        self._rng = rng
        self._clear_at: dict[object, float] = {}
        self._cut_until: dict[frozenset[str], float] = {}
        self.busy_until = 0.0
        self.drops_due = 0
        self.delays_due: list[float] = []

    def partition(self, hosts: list[str], seconds: float) -> None:
        self._cut_until[frozenset(hosts)] = self._timeline.now + seconds

    def carry(self, source: Address, target: Address, deliver: Callable[[], None]) -> None:
        if self.drops_due:
            self.drops_due -= 1
        elif self._cut_until.get(frozenset((source[0], target[0])), 0) <= self._timeline.now:
            extra = self.delays_due.pop() if self.delays_due else 0
            self.in_order((source, target), deliver, extra)

    def in_order(self, wire: object, action: Callable[[], None], extra: float = 0) -> None:
        """Runs `action` after a wire's delay, and after all that went on that wire before."""
        now = self._timeline.now
        delay = self._rng.uniform(0.0001, 0.001) + extra
        arrival = self._clear_at[wire] = max(now + delay, self._clear_at.get(wire, 0) + 1e-6)
        self.busy_until = max(self.busy_until, arrival)
        self._timeline.after(arrival - now, action)
