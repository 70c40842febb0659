"""The plain `Caller`: the dispatcher calls the bolt once for each tuple."""

import math
from collections.abc import Callable
from typing import Any

from rainband.actors.task.metrics.stopwatch import Doing
from rainband.topology.core.tuples import Tuple

from ..task import BoltTask


class Caller:
    """Turns tuples into calls of a bolt. The other callers override what they need.

    A caller that `holds` keeps the tuples that the dispatcher gives it, and makes its calls later.
    When it is full, it asks for attention, which interrupts the dispatcher.
    """

    holds = False

    def __init__(self, task: BoltTask) -> None:
        self.task = task
        self.collector = task.collector

    def make_handler(self) -> Callable[[Tuple], object]:
        return self.task.bolt.make_tuple_handler()

    def complete(self, callback: Callable[[], Any]) -> None:
        """Runs `open` or `close` to its end."""
        callback()

    def work(self) -> None:
        """Makes the calls that are due, and sends the results of those that are done."""

    def make_room(self) -> None:
        """Returns when the caller can take another tuple."""

    def drain(self) -> None:
        """Returns when the caller holds no tuple."""

    def until_due(self) -> float:
        return math.inf

    def wait(self, seconds: float, why: Doing) -> None:
        self.task.worker.poll(max(seconds, 1e-6), why)

    def is_calling(self) -> bool:
        return False

    def abandon(self) -> None:
        """Drops the tuples that are held, before the component closes."""

    def close(self) -> None:
        """Frees the caller's own resources, after the component has closed."""
