"""How a bolt's tuples become calls. This is the plain way: one call each, from the dispatcher."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rainband.actors.task.metrics.meter import Doing
from rainband.topology.core.tuples import Tuple

if TYPE_CHECKING:
    from ..loop import BoltExecutor


class Caller:
    """One that `holds` only takes tuples from the dispatcher, and asks for attention when full."""

    holds = False

    def __init__(self, executor: "BoltExecutor") -> None:
        self.executor = executor
        self.collector = executor.collector
        self.extra = 0  # tuples that came in blocks, beyond one for each

    def taker(self) -> Callable[[Tuple], object]:
        return self.executor.component._tuple_taker()

    def complete(self, callback: Callable[[], Any]) -> None:
        """Runs `open` or `close`."""
        callback()

    def work(self) -> None:
        """Does what is due."""

    def make_room(self) -> None:
        """Returns when it can take another tuple."""

    def drain(self) -> None:
        """Returns when it holds nothing."""

    def until_due(self) -> float:
        return math.inf

    def wait(self, seconds: float, why: Doing) -> None:
        self.executor.worker.poll(max(seconds, 1e-6), why)

    def is_calling(self) -> bool:
        return False

    def abandon(self) -> None:
        """Gives up on what it holds, before the component closes."""

    def close(self) -> None:
        """After the component has closed."""
