"""Keeps a fast sender from flooding a slow receiver, by credit-based flow control.

The receiver sends grants. A grant is the total number of bytes that the sender may have sent on the
link: what the receiver has processed, plus a window.

The window is about 100 ms of the receiver's measured work, so a slow bolt has a short queue. When n
links are busy, each gets 100 / sqrt(n) ms. A sender that routes by key stops for whichever task is
full, and the others then run dry. So a slow task among several such gets room for 16 tuples, if
that is under two seconds of work.

This cannot deadlock. A sender runs out of credit only after sending a whole window, and the
receiver sends a new grant after processing a quarter of one.
"""

import math
import struct

from .frames import FRAME_COST, TUPLE_COST
from .payload import OpenBatch

QUEUE_SECONDS = 0.1
KEYED_TUPLES, KEYED_SECONDS = 16, 2.0
TASK_BUDGET = 8 << 20  # bytes in flight to one task, shared by its senders
MIN_LINK_BUDGET = 64 << 10
MAX_FRAME = 256 << 10
MAX_GROWTH = 8  # of the window per grant, since a few fast tuples predict little
# The speed is a moving average that decays by this factor at each grant, because a bolt that waits
# for the next step alternates between fast and slow.
DECAY = 0.9

COST, EACH = FRAME_COST, TUPLE_COST
_GRANT = struct.Struct("<qq")


class Account:
    """The receiver's side of one link's credit."""

    def __init__(self, senders: int, is_keyed: bool = False) -> None:
        self._least = KEYED_TUPLES if is_keyed else 0
        self._budget = max(MIN_LINK_BUDGET, TASK_BUDGET // max(senders, 1))
        self._processed = 0
        self._bytes = 0  # since the last grant
        self._recent_bytes = self._recent_seconds = 0.0
        self.window = 1

    def earn(self, size: int, tuples: int, seconds: float, rivals: int) -> bytes | None:
        """Records a processed batch, and returns a grant if one is due.

        `rivals` is the number of other links that have work queued.
        """
        cost = size + COST + tuples * EACH
        self._bytes += cost
        self._recent_bytes += cost
        self._recent_seconds += seconds
        if self._bytes * 4 < self.window:
            return None
        # Dividing the time equally among many links would make frames so small that each cost more
        # than the tuples in it.
        each = self._recent_seconds * cost / max(tuples, 1) / self._recent_bytes
        share = max(QUEUE_SECONDS, min(self._least * each, KEYED_SECONDS)) / math.sqrt(1 + rivals)
        fair = self._recent_bytes * share / max(self._recent_seconds, 1e-9)
        self.window = max(
            1, int(min(fair, max(self.window, MAX_GROWTH * self._bytes), self._budget))
        )
        self._processed += self._bytes
        self._bytes = 0
        self._recent_bytes *= DECAY
        self._recent_seconds *= DECAY
        frame_size = min(self.window * size // cost // 4, MAX_FRAME)
        return _GRANT.pack(self._processed + self.window, frame_size)


def apply_grant(batch: OpenBatch, payload: bytes) -> bytes:
    """Applies the grant that a payload begins with, and returns the acks that follow it."""
    batch.allowed, batch.frame_size = _GRANT.unpack_from(payload)
    return payload[_GRANT.size :]
