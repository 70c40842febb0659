"""How a bolt's tasks share a stream."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum

from ..core.tuples import Tuple


class Rule(Enum):
    SHUFFLE = "shuffle"
    LOCAL_OR_SHUFFLE = "local_or_shuffle"
    FIELDS = "by"
    PARTIAL_KEY = "partial_key"
    ALL = "all"
    GLOBAL = "global_"
    DIRECT = "direct"
    CUSTOM = "custom"
    FORWARD = "forward"  # a shuffle in which each task has one sender, so its tuples stay in order


class Grouping(ABC):
    """A grouping of your own, for `stream.custom(...)`. Each sending task has its own copy."""

    @abstractmethod
    def choose(self, tup: Tuple, targets: Sequence[int]) -> int | Sequence[int]:
        """Returns the task, or the tasks, among `targets` that get `tup`."""
