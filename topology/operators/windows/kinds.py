"""The kinds of window. Each covers `[start, end)`, and those of a fixed size align to the epoch."""

import math
from dataclasses import dataclass

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import END_OF_TIME, NO_TIME, Duration, span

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


class Grid:
    """Tumbling or sliding windows, cut into panes that each window has whole or not at all.

    A tuple is added to one pane, however many windows it is in. Times are in microseconds.
    """

    def __init__(self, window: Tumbling | Sliding) -> None:
        self.size = span("size", window.size)
        self.every = span("every", window.every) if isinstance(window, Sliding) else self.size
        self.pane = math.gcd(self.size, self.every)

    def ends(self, pane: int) -> range:
        """Of the windows that have this pane."""
        first = ((pane - self.size) // self.every + 1) * self.every
        return range(first + self.size, pane + self.size + 1, self.every)

    def closed(self, watermark: int) -> int:
        """The end of the last window that has closed."""
        if watermark in (NO_TIME, END_OF_TIME):
            return watermark
        return (watermark - self.size) // self.every * self.every + self.size
