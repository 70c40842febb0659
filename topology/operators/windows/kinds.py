"""The kinds of window. A window covers `[start, end)`. Fixed sizes align to the epoch."""

from dataclasses import dataclass

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import Duration, span

MAX_OVERLAP = 100_000


@dataclass(frozen=True)
class Sliding:
    """Windows of a fixed length that start at a fixed interval, and so may overlap.

    Args:
        size: the length of each window.
        every: the time from one window's start to the next one's.
    """

    size: Duration
    every: Duration

    def __post_init__(self) -> None:
        _check_overlap(span("size", self.size), span("every", self.every))


@dataclass(frozen=True)
class Tumbling:
    """Windows of a fixed length, back to back.

    Args:
        size: the length of each window.
    """

    size: Duration

    def __post_init__(self) -> None:
        span("size", self.size)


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
