"""Converts the durations and instants that users write to the engine's seconds and microseconds."""

import math
from datetime import UTC, datetime, timedelta, timezone
from numbers import Real
from typing import Literal

from .errors import TopologyError

Duration = float | timedelta
Instant = float | datetime
TimeUnit = Literal["s", "ms", "us", "ns"]

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
MAX_SECONDS = 250_000_000_000  # from the epoch; about the year 9900
NO_TIME = -(2**63)
END_OF_TIME = 2**63 - 1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_FIRST, _LAST = (
    (d.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND for d in (datetime.min, datetime.max)
)


def seconds(name: str, duration: Duration, *, zero: bool = False) -> float:
    """Validates a duration, and returns it in seconds. `name` is the setting, for errors."""
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise TopologyError(f"{name} must be a number of seconds or a timedelta, not {duration!r}.")
    if value < 0 or (value == 0 and not zero):
        bound = "zero or more" if zero else "more than zero"
        raise TopologyError(f"{name} must be {bound}, not {duration!r}.")
    return float(value)


def offset(name: str, duration: Duration) -> int:
    """Validates a duration that may be negative, and returns it in microseconds."""
    negative = isinstance(duration, timedelta) and duration < timedelta(0)
    negative |= isinstance(duration, Real) and duration < 0
    return -span(name, -duration) if negative else span(name, duration, zero=True)


def span(name: str, duration: Duration, *, zero: bool = False) -> int:
    """Validates a duration, and returns it in microseconds. `name` is the setting, for errors."""
    value = seconds(name, duration, zero=zero)
    whole = duration // _MICROSECOND if isinstance(duration, timedelta) else round(value * 1e6)
    if value > 3.2e10 or not (whole or zero):
        raise TopologyError(f"{name} must be from a microsecond to 1,000 years, not {duration!r}.")
    return whole


def check_range(least: int, greatest: int) -> None:
    """Raises unless a datetime can hold both times, which are in microseconds."""
    if least < _FIRST or greatest > _LAST:
        raise ValueError("its window would reach outside the years 1 to 9999")


def to_datetime(micros: int) -> datetime:
    check_range(micros, micros)
    return _EPOCH + timedelta(0, 0, micros)


def watermark_micros(time: float) -> int:
    return round(time * 1e6) if math.isfinite(time) else END_OF_TIME if time > 0 else NO_TIME


def from_micros(micros: int) -> float:
    """Converts a watermark to epoch seconds."""
    return -math.inf if micros == NO_TIME else math.inf if micros == END_OF_TIME else micros / 1e6


def micros(instant: Instant) -> int:
    """Converts an instant to whole microseconds since the epoch. A naive datetime is UTC."""
    if isinstance(instant, datetime):
        aware = instant if instant.utcoffset() is not None else instant.replace(tzinfo=UTC)
        return (aware - _EPOCH) // _MICROSECOND
    if isinstance(instant, bool) or not isinstance(instant, Real) or not abs(instant) < MAX_SECONDS:
        cure = ". Parse it, as a spout's fields={name: datetime} does" * isinstance(instant, str)
        raise ValueError(f"a time is a datetime or seconds since the epoch, not {instant!r}{cure}")
    return round(float(instant) * 1_000_000)


def unambiguous(local: datetime) -> datetime:
    """Gives the second 01:00 of a long day a fixed offset. In its zone, it equals the first."""
    if not local.fold:
        return local
    zone = timezone(local.utcoffset() or timedelta(0), local.tzname() or "")
    return local.replace(tzinfo=zone, fold=0)
