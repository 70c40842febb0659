"""Counts the memory that a task's maps take, and says when that is too much."""

from collections.abc import Callable

UNBOUNDED = 1 << 60
MIN_BULKY = 64 << 10


class Budget:
    """Shares `state_memory` out. An eighth is left to the queues of times, and more to the files.

    Past `soft`, the task is asked to trim between two callbacks. Past `hard`, it trims at once.
    A *bulky* value is counted apart, since writing it out to make room would only have it read
    again. Together those can take up to half of the others' room.
    """

    def __init__(
        self, limit: int | None, ask: Callable[[], None], trim: Callable[[], None]
    ) -> None:
        self.has_limit, limit = bool(limit), limit or UNBOUNDED
        self._ask, self._trim = ask, trim
        self._soft, self._margin = limit * 5 // 8, limit // 8
        self.bulky = max(limit // 16, MIN_BULKY)
        self.weight = self.bulk = 0
        self.calls = 0  # how many the bolt has had, which is the clock for bulky values
        self.is_trimming = False
        self.settle()

    def settle(self) -> None:
        """Sets the limits again after a trim, which may have had to leave much in memory."""
        self.soft = self._soft - min(self.bulk, self._soft // 2)
        self.hard = max(self.soft, self.weight) + self._margin

    def add(self, weight: int) -> None:
        self.weight += weight
        if self.weight > self.soft:
            self._ask()

    def make_room(self) -> None:
        if self.weight > self.hard and not self.is_trimming:
            self._trim()
