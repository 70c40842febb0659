"""The bolt whose `process` is a coroutine."""

from ..core.tuples import Tuple
from .base import Bolt, base_class


@base_class
class AsyncBolt(Bolt):
    """A bolt that runs several calls of `async def process` at once, on the task's own thread.

    `open` and `close` may be async too.

    Attributes:
        concurrency: the most calls that each task runs at once.
        ordered: whether emits leave in the order of the inputs.
        rate: the most calls a second, retries included, over all the bolt's tasks.
    """

    concurrency: int = 16
    ordered: bool = False
    rate: float | None = None

    async def process(self, tup: Tuple) -> None:
        """Handles one tuple. Its emits are sent when it returns, and then the tuple is acked.

        Args:
            tup: the input.
        """
        raise NotImplementedError
