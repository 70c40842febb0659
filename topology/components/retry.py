"""How often, and how patiently, a failed call is tried again."""

from dataclasses import KW_ONLY, dataclass

from ..core.errors import TopologyError
from ..core.times import Duration, seconds


@dataclass(frozen=True)
class Retry:
    """Says how a bolt's failed call is tried again.

    Args:
        times: how many more attempts may follow the first.
        backoff: the wait before the second attempt. Each later wait is twice the last.
        max_backoff: the longest wait.
        on: the exceptions that are retried.
    """

    times: int
    _: KW_ONLY
    backoff: Duration = 0.1
    max_backoff: Duration = 30
    on: type[Exception] | tuple[type[Exception], ...] = (Exception,)

    def __post_init__(self) -> None:
        if type(self.times) is not int or self.times < 0:
            raise TopologyError(f"retries must be a whole number, 0 or more, not {self.times!r}.")
        classes = self.on if isinstance(self.on, tuple) else (self.on,)
        if not all(isinstance(cls, type) and issubclass(cls, Exception) for cls in classes):
            raise TopologyError(f"on must be a tuple of exception classes, not {self.on!r}.")
        self.delay(1)

    def delay(self, failures: int) -> float:
        """Returns the seconds to wait before the next attempt.

        Args:
            failures: how many attempts have failed.
        """
        first = seconds("backoff", self.backoff, zero=True)
        longest = seconds("max_backoff", self.max_backoff, zero=True)
        return min(first * 2.0 ** min(failures - 1, 64), longest)
