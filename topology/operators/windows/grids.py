"""Works out the bounds of tumbling, sliding and calendar windows, in microseconds.

Windows are cut into panes, so that no window covers part of a pane. A tuple is added to one pane,
however many windows it is in.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any

from rainband.topology.core import times
from rainband.topology.core.times import END_OF_TIME, NO_TIME, span, to_datetime
from rainband.topology.core.tuples import Tuple

from ..adders import pane_of
from ..base import utc_datetime
from .kinds import Calendar, Sliding, Tumbling

HOUR = 3_600_000_000
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_MOST_DAYS = {"hour": 0, "day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}


class Grid:
    """Windows of a fixed size. With `forgives`, a late tuple counts in those that were open."""

    def __init__(self, size: int, every: int, offset: int, forgives: bool) -> None:
        self.size, self.every, self.offset, self.forgives = size, every, offset % every, forgives
        self.pane = math.gcd(size, every)
        self.layout: tuple[Any, ...] = ("grid", size, every, *[self.offset] * bool(self.offset))

    def pane_of(self, micros: int) -> int:
        return pane_of(micros, self.pane, self.offset)

    def panes(self) -> tuple[int, int, bool] | None:
        """Returns what `Grouped.merged_panes` does, if the panes are all of one width."""
        return (self.pane, self.offset, False) if self.pane > 0 else None

    def ends(self, pane: int) -> Sequence[int]:
        """Returns the end of each window that covers a pane."""
        first = self.closed(pane) + self.every
        return range(first, pane + self.size + 1, self.every)

    def end_after(self, pane: int, end: int) -> int:
        """Returns the first end after `end` of a window that covers the pane. It must have one."""
        return max(end + self.every, self.ends(pane)[0])

    def start_of(self, end: int) -> int:
        return end - self.size

    def next_start(self, end: int) -> int:
        """Returns the start of the window after the one with this end."""
        return end - self.size + self.every

    def closed(self, watermark: int) -> int:
        """Returns the end of the last window that a watermark closes."""
        if watermark in (NO_TIME, END_OF_TIME):
            return watermark
        return watermark - (watermark - self.size - self.offset) % self.every

    def misses(self, tup: Tuple) -> bool:
        """Whether a late tuple counts in no window. It is for windows that do not overlap."""
        ends = self.ends(self.pane_of(tup._micros)) if self.forgives else ()
        return not ends or ends[-1] <= tup._micros + tup._lateness

    def as_datetime(self, micros: int) -> datetime:
        return utc_datetime(micros)


class CalendarGrid(Grid):
    """Hours, days and so on in a zone. Each window is one pane, and `size` is only a bound."""

    def __init__(self, window: Calendar, forgives: bool) -> None:
        longest = (24 * _MOST_DAYS[window.unit] + 3) * HOUR if window.unit != "hour" else HOUR
        super().__init__(longest, longest, 0, forgives)
        self._unit, self._zone = window.unit, window._zone()
        self.layout = ("calendar", window.unit, str(self._zone))
        self.pane = -1  # tells the compiled path to ask `bounds`

    def bounds(self, micros: int) -> tuple[int, int]:
        return _bounds(self._unit, self._zone, micros - micros % 1_000_000)

    def pane_of(self, micros: int) -> int:
        return self.bounds(micros)[0]

    def ends(self, pane: int) -> Sequence[int]:
        return self.bounds(pane)[1:]

    def end_after(self, pane: int, end: int) -> int:
        return self.bounds(pane)[1]

    def start_of(self, end: int) -> int:
        return self.bounds(end - 1)[0]

    def next_start(self, end: int) -> int:
        return end

    def closed(self, watermark: int) -> int:
        return watermark if watermark in (NO_TIME, END_OF_TIME) else self.pane_of(watermark)

    def as_datetime(self, micros: int) -> datetime:
        return times.unambiguous(utc_datetime(micros).astimezone(self._zone))


def grid_of(window: Tumbling | Sliding | Calendar, forgives: bool) -> Grid:
    if isinstance(window, Calendar):
        return CalendarGrid(window, forgives)
    size = span("size", window.size)
    every = span("every", window.every) if isinstance(window, Sliding) else size
    return Grid(size, every, times.offset("offset", window.offset), forgives)


@lru_cache(maxsize=1024)
def _bounds(unit: str, zone: Any, micros: int) -> tuple[int, int]:
    try:
        local = to_datetime(micros).astimezone(zone)
        if unit == "hour":
            return _hour(zone, micros, local)
        first = _first_day(unit, local.date())
        while micros >= (end := _midnight(zone, following := _following(unit, first))):
            first = following  # the clocks went back across midnight
        return _midnight(zone, first), end
    except OverflowError:
        raise ValueError("its window would reach outside the years 1 to 9999") from None


def _hour(zone: Any, micros: int, local: datetime) -> tuple[int, int]:
    """Returns an hour's bounds. One in which the clocks change is cut in two there."""
    start = micros - (local.minute * 60 + local.second) * 1_000_000
    end, offset = start + HOUR, local.utcoffset()

    def is_alike(moment: int) -> bool:
        return to_datetime(moment).astimezone(zone).utcoffset() == offset

    if not is_alike(start):
        start += bisect_left(range(start, micros), True, key=is_alike)
    if not is_alike(end - 1):
        end = micros + bisect_left(range(micros, end), True, key=lambda at: not is_alike(at))
    return start, end


def _first_day(unit: str, day: date) -> date:
    if unit in _MONTHS:
        return date(day.year, day.month - (day.month - 1) % _MONTHS[unit], 1)
    return day - timedelta(day.weekday() if unit == "week" else 0)


def _following(unit: str, first: date) -> date:
    return _first_day(unit, first + timedelta(_MOST_DAYS[unit]))


@lru_cache(maxsize=1024)
def _midnight(zone: Any, day: date) -> int:
    """Returns the first moment of a day, also where the clocks skip or repeat its midnight."""
    local = datetime(day.year, day.month, day.day, tzinfo=zone)
    latest, earliest = times.micros(local), times.micros(local.replace(fold=1))

    def has_begun(moment: int) -> bool:
        return to_datetime(moment).astimezone(zone).date() >= day

    if earliest >= latest:  # midnight exists
        return latest
    return earliest + bisect_left(range(earliest, latest), True, key=has_begun)
