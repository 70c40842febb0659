"""Finds the partition that holds a task's watermark back, and any that has run far ahead."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rainband.actors.protocol.reports import Measures, SlowestPartition

from .partitions import EventTime

FAR_AHEAD = 86_400.0


class PartitionWatch:
    """Runs on the reporting thread, so that the loop over tuples pays nothing for it."""

    def __init__(self, times: EventTime, describe: Callable[[Any], str]) -> None:
        self._times, self._describe = times, describe
        self._since: dict[Any, tuple[int, float]] = {}  # each partition's time, and since when

    def gauge(self, measures: Measures, now: float, wall: float) -> Measures:
        times, idle_after = self._times, self._times.timing.idle_after
        partitions = times.partitions.copy()
        self._since = {
            key: old
            if (old := self._since.get(key)) and old[0] == p.greatest
            else (p.greatest, now)
            for key, p in partitions.items()
        }
        newest = max(partitions, key=lambda key: partitions[key].greatest, default=None)
        ahead = None
        if times.announced / 1e6 > wall + FAR_AHEAD:
            has_it = partitions and partitions[newest].greatest >= times.announced
            ahead = self._describe(newest if has_it else times.spent_by)
        slowest = None
        busy = [
            k for k, p in partitions.items() if idle_after is None or p.quiet_for() < idle_after
        ]
        if busy:
            key = min(busy, key=lambda key: self._since[key])
            reached, since = self._since[key]
            latest = max(partitions[newest].greatest, times.spent)
            behind = partitions[key].behind
            slowest = SlowestPartition(self._describe(key), now - since, reached, latest, behind)
        return replace(measures, slowest=slowest, far_ahead=ahead)
