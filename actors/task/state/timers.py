"""A stateful bolt's timers, in order of time for each of the two clocks."""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from rainband.topology.core.times import END_OF_TIME, NO_TIME, Instant

from ..time import partitions

Timer = tuple[Any, str, int, Instant]  # key, name, microseconds, and the time as it was given


class Moments:
    """One clock's timers, grouped by when they are due, since many often share a moment.

    Too many for memory move to the `overflow`. One that is cancelled there stays until it is due.
    """

    def __init__(self, overflow: Any) -> None:
        self.overflow, self.limit = overflow, 0 if overflow is None else overflow.limit
        self.clear()

    def clear(self) -> None:
        self.due: dict[int, OrderedDict[tuple[Any, str], None]] = {}
        self.heap: list[int] = []  # it may also have moments that have been emptied
        self.count = 0

    def add(self, timer: tuple[Any, str], micros: int) -> None:
        if self.count >= self.limit > 0:
            self.overflow.add([(at, one) for at in sorted(self.due) for one in self.due[at]])
            self.clear()
        timers = self.due.get(micros)
        if timers is None:
            timers = self.due[micros] = OrderedDict()
            heapq.heappush(self.heap, micros)
            if len(self.heap) > 2 * len(self.due) + 64:
                self.heap = sorted(self.due)
        timers[timer] = None
        self.count += 1

    def remove(self, timer: tuple[Any, str], micros: int) -> None:
        timers = self.due.get(micros)
        if timers is not None and timers.pop(timer, True) is None:
            self.count -= 1
            if not timers:
                del self.due[micros]

    def first(self) -> int:
        while self.heap and self.heap[0] not in self.due:
            heapq.heappop(self.heap)
        return self.heap[0] if self.heap else END_OF_TIME


class Timers:
    def __init__(
        self,
        timed: bool,
        on_set: Callable[[Any], None],
        state: Any,
        live: Any,
        make_overflow: Callable[[], Any] | None,
    ) -> None:
        """`on_set` is called with the key of a new timer, if `state` lacks that key.

        `live` will map each timer's key and name to its clock, its moment and its `at`.
        """
        self._timed = timed
        self._on_set = on_set
        self._state, self._live = state, live
        self._clocks = {
            clock: Moments(make_overflow and make_overflow()) for clock in ("event", "wall")
        }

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
        return None if place is None else place[2]

    def cancel(self, key: Any, name: str) -> None:
        timer = key, name
        place = self._live.pop(timer, None)
        if place is not None:
            moments = self._clocks[place[0]]
            moments.remove(timer, place[1])

    def clear(self) -> None:
        self._live.clear()
        self.index()

    def keys(self) -> Iterable[Any]:
        return self._live.keys()  # type: ignore[no-any-return]

    def index(self) -> None:
        """Puts the timers in order of time afresh."""
        for moments in self._clocks.values():
            moments.clear()
            if moments.limit:
                moments.overflow.clear()
        for timer, (clock, micros, _) in self._live.items():
            moments = self._clocks[clock]
            moments.add(timer, micros)

    def next(self, clock: str) -> int:
        """When the first timer of a clock is due."""
        moments = self._clocks[clock]
        if moments.limit and moments.overflow:
            return min(moments.first(), self._first_spilled(clock, moments.overflow))
        return moments.first()

    def last(self, clock: str) -> int:
        moments = self._clocks[clock]
        latest = max(moments.due, default=NO_TIME)
        for place in self._live.values() if moments.overflow else ():
            latest = max(latest, place[1]) if place[0] == clock else latest
        return latest

    def pop(self, clock: str, until: int) -> Timer | None:
        moments, micros = self._clocks[clock], self.next(clock)
        if micros > until or not (moments.due or moments.overflow):
            return None
        if moments.overflow and moments.overflow.peek()[0] == micros:
            timer = moments.overflow.pop()[1]
        else:
            timer = next(iter(moments.due[micros]))
        moments.remove(timer, micros)
        return timer[0], timer[1], micros, self._live.pop(timer)[2]

    def save(self) -> list[tuple[Any, ...]]:
        """Lists the timers in the order that they were set, which breaks ties."""
        return [timer + place for timer, place in self._live.items()]

    def restore(self, saved: Iterable[tuple[Any, ...]]) -> None:
        for key, name, clock, micros, at in saved:
            self._add(key, name, clock, micros, at)

    def _add(self, key: Any, name: str, clock: str, micros: int, at: Instant) -> None:
        self.cancel(key, name)
        moments, timer = self._clocks[clock], (key, name)
        self._live[timer] = clock, micros, at
        moments.add(timer, micros)
        if moments.limit and len(moments.overflow) > 4 * (len(self._live) + moments.limit):
            self.index()  # most of those have been cancelled or moved

    def _first_spilled(self, clock: str, overflow: Any) -> int:
        while overflow:
            micros, timer = overflow.peek()
            place = self._live.get(timer)
            if place is not None and place[0] == clock and place[1] == micros:
                return int(micros)
            overflow.pop()
        return END_OF_TIME
