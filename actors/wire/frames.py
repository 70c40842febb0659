"""The kinds of frame, the payloads of markers, and the key that a run signs its frames with."""

import hmac
import struct
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Self

# The credit that a frame and a tuple use, on top of their bytes. FRAME_COST also bounds the number
# of frames in flight. Without TUPLE_COST, the headers of a frame with one tiny tuple would earn
# credit for dozens of tuples.
FRAME_COST = 16
TUPLE_COST = 48


class Kind(IntEnum):
    TUPLES = 1
    ACKS = 2
    CREDIT = 3
    HEARTBEAT = 4  # uses no sequence number; carries that of the next frame
    FLUSH = 5
    END = 6
    BARRIER = 7
    WATERMARK = 8
    PACE = 9  # a watermark that one source sends to another, to keep them in step
    RESTED = 10  # the sender has caught up with its input; holds until its next tuples
    PARTITIONS = 11  # changes to a spout's partitions, for a later step that takes event time
    GUIDANCE = 12  # what that step tells the spout in return
    LOADED = 13  # the sender has caught up for the first time; see task/time/loading.py


@dataclass(frozen=True)
class RunKey:
    """The id of a run, and the secret that its tasks share."""

    run: bytes
    secret: bytes = field(repr=False)

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self.secret, purpose.encode(), "sha256")


_BARRIER = struct.Struct("<qqq?")
_WATERMARK = struct.Struct("<q?")

# The two payloads of an END frame.
FINISHED = b"\x01"
CUT_SHORT = b""


class Barrier(NamedTuple):
    checkpoint: int
    committed: int  # the last checkpoint that committed before this one
    version: int  # of the assignment; a fault changes it, which aborts this checkpoint
    freezes: bool = False  # a rescale follows, so each task must stay as its snapshot has it

    def pack(self) -> bytes:
        return _BARRIER.pack(*self)

    @classmethod
    def unpack(cls, payload: bytes) -> Self:
        return cls(*_BARRIER.unpack(payload))


class Watermark(NamedTuple):
    micros: int
    idle: bool

    def pack(self) -> bytes:
        return _WATERMARK.pack(*self)

    @classmethod
    def unpack(cls, payload: bytes) -> Self:
        return cls(*_WATERMARK.unpack(payload))
