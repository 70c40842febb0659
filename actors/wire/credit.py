"""Flow control: the receiver tells each sender how many bytes it may have sent in all.

The window is about 100 ms of the receiver's measured work, so a slow bolt has a short queue; with
n links busy, each gets that over the root of n. A sender that is out of credit has sent a whole
window since the last grant, and a new grant is due after a quarter of one, so neither end can wait
for the other for ever.
"""

import math
import struct

from .frames import FRAME_COST, TUPLE_COST
from .payload import OpenBatch

QUEUE_SECONDS = 0.1
TASK_BUDGET = 8 << 20  # bytes in flight to one task, shared by its senders
MIN_LINK_BUDGET = 64 << 10
MAX_FRAME = 256 << 10
GROWTH = 8  # a few quick tuples say little about the rest
MEMORY = 0.9  # per grant; a bolt that waits on the next is quick and slow by turns

_GRANT = struct.Struct("<qq")


class Account:
    """The receiver's side of one link's credit."""

    def __init__(self, senders: int) -> None:
        self._budget = max(MIN_LINK_BUDGET, TASK_BUDGET // max(senders, 1))
        self._processed = 0
        self._bytes = 0  # since the last grant
        self._recent_bytes = self._recent_seconds = 0.0
        self.window = 1

    def earn(self, size: int, tuples: int, seconds: float, rivals: int) -> bytes | None:
        """Counts a processed batch; `rivals` other links have work queued. May return a grant."""
        cost = size + FRAME_COST + tuples * TUPLE_COST
        self._bytes += cost
        self._recent_bytes += cost
        self._recent_seconds += seconds
        if self._bytes * 4 < self.window:
            return None
        # With equal shares among many links, each frame would cost more than the tuples in it.
        share = QUEUE_SECONDS / math.sqrt(1 + rivals)
        fair = self._recent_bytes * share / max(self._recent_seconds, 1e-9)
        self.window = max(1, int(min(fair, max(self.window, GROWTH * self._bytes), self._budget)))
        self._processed += self._bytes
        self._bytes = 0
        self._recent_bytes *= MEMORY
        self._recent_seconds *= MEMORY
        frame_size = min(self.window * size // cost // 4, MAX_FRAME)
        return _GRANT.pack(self._processed + self.window, frame_size)


def apply_grant(batch: OpenBatch, grant: bytes) -> None:
    batch.allowed, batch.frame_size = _GRANT.unpack(grant)
