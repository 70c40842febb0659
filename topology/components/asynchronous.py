"""The bolts that work on several tuples at a time."""

from collections.abc import Callable, Sequence
from typing import Any

from ..core.times import Duration
from ..core.tuples import Tuple
from .base import NOT_RUNNING, Bolt
from .batch import Batch, Columns


class BatchBolt(Bolt):
    """Gets `batch_size` tuples at a time, or fewer after `max_wait` and before a checkpoint.

    A batch that raises is halved until the bad tuple is alone, so a call may see a tuple again.
    """

    batch_size: int = 256
    max_wait: Duration = 0.05

    _emit_batch: Callable[[Columns, Any, str | None], None] = NOT_RUNNING

    def process_batch(self, batch: Batch) -> None:
        """What it emits leaves when it returns, and then its tuples are acked."""
        raise NotImplementedError

    def emit_batch(
        self, columns: Columns, *, rows: Sequence[int] | None = None, stream: str | None = None
    ) -> None:
        """Sends a tuple for each row of the columns: lists or arrays, by field or in order.

        `rows` has, for each output, the index in the batch of the input that gives it its time and
        its anchor. Without it, as many outputs as inputs go one to one; others come of them all.
        """
        self._emit_batch(columns, rows, stream)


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
