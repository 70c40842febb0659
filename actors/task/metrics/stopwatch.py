"""Adds up the time that a task spends on each activity."""

from enum import IntEnum

from rainband.actors.wire.transport import Clock


class Doing(IntEnum):  # a plain Enum is hashed in Python, at every wait
    BUSY = 1
    IDLE = 2
    HELD = 3


Activity = Doing | str  # a string names the step whose credit the task waits for

_BUSY = Doing.BUSY


class Stopwatch:
    """Only the task's thread may switch it, and any thread may read it."""

    def __init__(self, clock: Clock) -> None:
        self._now = clock.now
        self._activity: Activity = Doing.IDLE
        self._since = clock.now()
        self._totals: dict[Activity, float] = {}

    def switch(self, activity: Activity, now: float) -> Activity:
        """Starts timing an activity, and returns the one before it."""
        was = self._activity
        if activity is not was:
            seconds, self._since = max(now - self._since, 0), now
            self._totals[was] = self._totals.get(was, 0.0) + seconds
            self._activity = activity
        return was

    def totals(self) -> dict[Activity, float]:
        totals, activity = self._totals.copy(), self._activity
        totals[activity] = totals.get(activity, 0.0) + max(self._now() - self._since, 0)
        return totals

    def busy(self) -> float:
        """Reads a clock that runs only while the task is busy."""
        running = self._now() - self._since if self._activity is _BUSY else 0
        return self._totals.get(_BUSY, 0.0) + running
