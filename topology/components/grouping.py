"""The base class for a user's own grouping."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ..core.tuples import Tuple


class Grouping(ABC):
    """A grouping of your own, for `stream.custom(...)`. Each sending task has its own copy."""

    @abstractmethod
    def choose(self, tup: Tuple, targets: Sequence[int]) -> int | Sequence[int]:
        """Returns the task, or the tasks, that get a tuple.

        Args:
            tup: the tuple that is being emitted.
            targets: the ids of the receiving bolt's tasks, in order.
        """
