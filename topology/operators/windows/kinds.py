"""The kinds of window. Each covers `[start, end)`, and those of a fixed size align to the epoch."""

from dataclasses import dataclass

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import Duration, span

MAX_OVERLAP = 100_000


@dataclass(frozen=True)
class Sliding:
    """Windows of `size`, one of which starts `every` so often."""

    size: Duration
    every: Duration

    def __post_init__(self) -> None:
        _check_overlap(span("size", self.size), span("every", self.every))


@dataclass(frozen=True)
class Tumbling:
    """Windows of `size`, back to back."""

    size: Duration

    def __post_init__(self) -> None:
        span("size", self.size)


@dataclass(frozen=True)
class Session:
    """A key's tuples that are less than `gap` apart. It ends `gap` after the last."""

    gap: Duration

    def __post_init__(self) -> None:
        span("gap", self.gap)


@dataclass(frozen=True)
class Counted:
    """`size` tuples of a key, in the order that they arrive. One starts `every` so many."""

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
