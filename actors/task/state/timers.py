"""A stateful bolt's timers, in order of time for each of the two clocks."""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from rainband.topology.core.times import END_OF_TIME, NO_TIME, Instant

from ..time import partitions

Timer = tuple[Any, str, int, Instant]  # key, name, microseconds, and the time as it was given


class Moments:
    """One clock's timers, grouped by when they are due, since many often share a moment."""

    def __init__(self) -> None:
        self.due: dict[int, OrderedDict[tuple[Any, str], Instant]] = {}
        self.heap: list[int] = []  # it may also have moments that have been emptied

    def first(self) -> int:
        while self.heap and self.heap[0] not in self.due:
            heapq.heappop(self.heap)
        return self.heap[0] if self.heap else END_OF_TIME


class Timers:
    def __init__(self, timed: bool, on_set: Callable[[Any], None], state: dict[Any, Any]) -> None:
        """`on_set` is called with the key of a new timer, if `state` lacks that key."""
        self._timed = timed
        self._on_set = on_set
        self._state = state
        self.clear()

    def __len__(self) -> int:
        return len(self._live)

    def set(self, key: Any, at: Instant, name: str, clock: str) -> None:
        if clock not in self._clocks:
            raise ValueError(f"clock must be 'event' or 'wall', not {clock!r}.")
        if clock == "event" and not self._timed:
            raise ValueError(
                "no input of this bolt has event time, so the timer would never run. Give the "
                "spout event_time=, or pass clock='wall'."
            )
        self._add(key, name, clock, partitions.to_micros(at), at)
        if key not in self._state:
            self._on_set(key)

    def get(self, key: Any, name: str) -> Instant | None:
        place = self._live.get((key, name))
        if place is None:
            return None
        moments = self._clocks[place[0]]
        return moments.due[place[1]][key, name]

    def cancel(self, key: Any, name: str) -> None:
        place = self._live.pop((key, name), None)
        if place is not None:
            moments = self._clocks[place[0]]
            del moments.due[place[1]][key, name]
            if not moments.due[place[1]]:
                del moments.due[place[1]]

    def clear(self) -> None:
        self._live: dict[tuple[Any, str], tuple[str, int]] = {}  # each one's clock and moment
        self._clocks = {"event": Moments(), "wall": Moments()}

    def next(self, clock: str) -> int:
        """When the first timer of a clock is due."""
        moments = self._clocks[clock]
        return moments.first()

    def last(self, clock: str) -> int:
        moments = self._clocks[clock]
        return max(moments.due, default=NO_TIME)

    def pop(self, clock: str, until: int) -> Timer | None:
        moments = self._clocks[clock]
        micros = moments.first()
        if micros > until or not moments.due:
            return None
        timers = moments.due[micros]
        (key, name), at = timers.popitem(False)
        del self._live[key, name]
        if not timers:
            del moments.due[micros]
        return key, name, micros, at

    def save(self) -> list[tuple[Any, ...]]:
        """Lists the timers in the order that they were set, which breaks ties."""
        saved = []
        for (key, name), (clock, micros) in self._live.items():
            moments = self._clocks[clock]
            saved.append((key, name, clock, micros, moments.due[micros][key, name]))
        return saved

    def restore(self, saved: Iterable[tuple[Any, ...]]) -> None:
        for key, name, clock, micros, at in saved:
            self._add(key, name, clock, micros, at)

    def _add(self, key: Any, name: str, clock: str, micros: int, at: Instant) -> None:
        self.cancel(key, name)
        moments, timer = self._clocks[clock], (key, name)
        timers = moments.due.get(micros)
        if timers is None:
            timers = moments.due[micros] = OrderedDict()
            heapq.heappush(moments.heap, micros)
            if len(moments.heap) > 2 * len(moments.due) + 64:
                moments.heap = sorted(moments.due)
        timers[timer] = at
        self._live[timer] = clock, micros
