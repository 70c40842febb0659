"""Limits how many tuples a shell bolt sends that its child has not yet read."""

import time

SMALLEST, FIRST, LARGEST = 2, 8, 2048
QUICK, SLOW = 0.025, 0.1  # seconds for the child to read half the window


class SendWindow:
    """A limit that adapts to about 100 ms of the child's work.

    That is enough to keep the child busy, and little for a drain or a checkpoint to wait for.
    """

    def __init__(self) -> None:
        self._size = FIRST
        self._full_since: float | None = None

    def is_full(self, unread: int) -> bool:
        """Whether to stop sending. A full window reopens at half, so that tuples go in batches."""
        if self._full_since is None:
            if unread >= self._size:
                self._full_since = time.monotonic()
        elif unread <= self._size // 2:
            took, self._full_since = time.monotonic() - self._full_since, None
            if took < QUICK:
                self._size = min(2 * self._size, LARGEST)
            elif took > SLOW:
                self._size = max(self._size // 2, unread + 1, SMALLEST)
        return self._full_since is not None
