"""The bolts that work on several tuples at a time."""

from ..core.tuples import Tuple
from .base import Bolt


class AsyncBolt(Bolt):
    """Runs up to `concurrency` calls of `async def process` at once, on the task's own thread.

    `open` and `close` may be async too. With `ordered`, emits leave in the order of the inputs.
    `rate` is the most calls a second, retries included, over all the bolt's tasks.
    """

    concurrency: int = 16
    ordered: bool = False
    rate: float | None = None

    async def process(self, tup: Tuple) -> None:
        """What it emits leaves when it returns, and then `tup` is acked."""
        raise NotImplementedError
