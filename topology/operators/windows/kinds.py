"""The kinds of window. A window covers `[start, end)`. Fixed sizes align to the epoch."""

from dataclasses import KW_ONLY, dataclass
from datetime import tzinfo
from typing import Literal, get_args
from zoneinfo import ZoneInfo, available_timezones

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import Duration, offset, span

MAX_OVERLAP = 100_000

CalendarUnit = Literal["hour", "day", "week", "month", "quarter", "year"]


@dataclass(frozen=True)
class Sliding:
    """Windows of a fixed length that start at a fixed interval, and so may overlap.

    Args:
        size: the length of each window.
        every: the time from one window's start to the next one's.
        offset: how long after the epoch a window starts. It may be negative.
    """

    size: Duration
    every: Duration
    _: KW_ONLY
    offset: Duration = 0

    def __post_init__(self) -> None:
        offset("offset", self.offset)
        _check_overlap(span("size", self.size), span("every", self.every))


@dataclass(frozen=True)
class Tumbling:
    """Windows of a fixed length, back to back.

    Args:
        size: the length of each window.
        offset: how long after the epoch a window starts. It may be negative.
    """

    size: Duration
    _: KW_ONLY
    offset: Duration = 0

    def __post_init__(self) -> None:
        offset("offset", self.offset)
        span("size", self.size)


@dataclass(frozen=True)
class Calendar:
    """Windows of one hour, day, week, month, quarter or year, by the clocks of a time zone.

    A day has 23 or 25 hours when the clocks change. A week starts on Monday.

    Args:
        unit: "hour", "day", "week", "month", "quarter" or "year".
        tz: a zone's name, such as "America/New_York", or a `tzinfo`. The bounds are in that zone.
    """

    unit: CalendarUnit
    _: KW_ONLY
    tz: str | tzinfo = "UTC"

    def __post_init__(self) -> None:
        if self.unit not in (units := get_args(CalendarUnit)):
            raise TopologyError(
                f"Calendar has no unit {self.unit!r}. {checks.choices(self.unit, units)} For a "
                "fixed length, use Tumbling."
            )
        self._zone()

    def _zone(self) -> tzinfo:
        if isinstance(self.tz, tzinfo):
            # A pytz zone gives wrong offsets unless its own methods are used.
            return ZoneInfo(self.tz.zone) if hasattr(self.tz, "localize") else self.tz  # type: ignore[attr-defined]
        try:
            return ZoneInfo(self.tz)
        except (KeyError, ValueError, TypeError, OSError):
            wanted, names = str(self.tz).lower().replace(" ", "_"), sorted(available_timezones())
            cities = (name for name in names if f"/{name.lower()}".endswith(f"/{wanted}"))
            meant = next(cities, None) or checks.nearest(str(self.tz), names)
            cure = f"Did you mean {meant!r}?" if meant else "Give one such as 'Europe/Paris'."
            raise TopologyError(f"There is no time zone {self.tz!r}. {cure}") from None


@dataclass(frozen=True)
class Session:
    """Windows that each hold one burst of a key's tuples.

    Args:
        gap: a session ends when its key has had no tuple for this long.
    """

    gap: Duration

    def __post_init__(self) -> None:
        span("gap", self.gap)


@dataclass(frozen=True)
class Counted:
    """Windows of a fixed number of a key's tuples, in the order that they arrive.

    Args:
        size: how many tuples each window holds.
        every: how many tuples apart the windows start. By default `size`, so none overlap.
    """

    size: int
    every: int | None = None

    def __post_init__(self) -> None:
        checks.count("size", self.size, least=1)
        if self.every is not None:
            _check_overlap(self.size, checks.count("every", self.every, least=1))


def _check_overlap(size: int, every: int) -> None:
    if size > MAX_OVERLAP * every:
        raise TopologyError(
            f"Each tuple would be in over {MAX_OVERLAP:,} windows. Raise every, or lower size."
        )
