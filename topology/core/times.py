"""Durations and instants as users write them, and as the engine counts them."""

import math
from datetime import UTC, datetime, timedelta
from numbers import Real

from .errors import TopologyError

Duration = float | timedelta
Instant = float | datetime

NO_TIME = -(2**63)
END_OF_TIME = 2**63 - 1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def seconds(name: str, duration: Duration, *, zero: bool = False) -> float:
    """The setting called `name`, in seconds."""
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise TopologyError(f"{name} must be a number of seconds or a timedelta, not {duration!r}.")
    if value < 0 or (value == 0 and not zero):
        bound = "zero or more" if zero else "more than zero"
        raise TopologyError(f"{name} must be {bound}, not {duration!r}.")
    return float(value)


def from_micros(micros: int) -> float:
    """A watermark in epoch seconds."""
    return -math.inf if micros == NO_TIME else math.inf if micros == END_OF_TIME else micros / 1e6


def micros(instant: Instant) -> int:
    """Whole microseconds since the epoch. A naive datetime is UTC."""
    if isinstance(instant, datetime):
        aware = instant if instant.utcoffset() is not None else instant.replace(tzinfo=UTC)
        return (aware - _EPOCH) // _MICROSECOND
    if isinstance(instant, bool) or not isinstance(instant, Real) or not abs(instant) < 2.5e11:
        raise ValueError(f"a time is a datetime or seconds since the epoch, not {instant!r}")
    return round(float(instant) * 1_000_000)
