"""A stateful bolt's timers, in order of time for each of the two clocks."""

import heapq
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from rainband.topology.core.times import END_OF_TIME, NO_TIME, Instant

from .event_time import to_micros


class Timer(NamedTuple):
    micros: int
    order: int
    key: Any
    name: str
    clock: str
    at: Instant


class Timers:
    """A timer that is moved or cancelled stays in its heap until that is half dead."""

    def __init__(self, timed: bool, on_set: Callable[[Any], None]) -> None:
        self._timed = timed
        self._on_set = on_set
        self._live: dict[tuple[Any, str], Timer] = {}
        self._heaps: dict[str, list[Timer]] = {"event": [], "wall": []}
        self._order = itertools.count()

    def __len__(self) -> int:
        return len(self._live)

    def set(self, key: Any, at: Instant, name: str, clock: str) -> None:
        if clock not in self._heaps:
            raise ValueError(f"clock must be 'event' or 'wall', not {clock!r}.")
        if clock == "event" and not self._timed:
            raise ValueError(
                "no input of this bolt has event time, so the timer would never run. Give the "
                "spout event_time=, or pass clock='wall'."
            )
        self._add(key, name, clock, to_micros(at), at)
        self._on_set(key)

    def cancel(self, key: Any, name: str) -> None:
        self._live.pop((key, name), None)

    def clear(self) -> None:
        self._live.clear()

    def next(self, clock: str) -> int:
        """When the first timer of a clock is due."""
        heap = self._heaps[clock]
        while heap and not self._is_live(heap[0]):
            heapq.heappop(heap)
        return heap[0].micros if heap else END_OF_TIME

    def last(self, clock: str) -> int:
        return max((t.micros for t in self._live.values() if t.clock == clock), default=NO_TIME)

    def pop(self, clock: str, until: int) -> Timer | None:
        if self.next(clock) > until or not self._heaps[clock]:
            return None
        timer = heapq.heappop(self._heaps[clock])
        del self._live[timer.key, timer.name]
        return timer

    def save(self) -> list[tuple[Any, ...]]:
        """In the order that they were set, which settles ties."""
        return [(t.key, t.name, t.clock, t.micros, t.at) for t in self._live.values()]

    def restore(self, saved: Iterable[tuple[Any, ...]]) -> None:
        for timer in saved:
            self._add(*timer)

    def _add(self, key: Any, name: str, clock: str, micros: int, at: Instant) -> None:
        self._live.pop((key, name), None)
        timer = self._live[key, name] = Timer(micros, next(self._order), key, name, clock, at)
        heap = self._heaps[clock]
        heapq.heappush(heap, timer)
        if len(heap) > 2 * len(self._live) + 64:
            heap[:] = sorted(filter(self._is_live, heap))

    def _is_live(self, timer: Timer) -> bool:
        return self._live.get((timer.key, timer.name)) is timer
