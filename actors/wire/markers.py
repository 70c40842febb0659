"""The payloads of the frames that follow the tuples down a link, and need no credit."""

import struct
from typing import NamedTuple, Self

_BARRIER = struct.Struct("<qqq")
_WATERMARK = struct.Struct("<q?")

# The payload of an END.
FINISHED = b"\x01"
CUT_SHORT = b""


class Barrier(NamedTuple):
    checkpoint: int
    committed: int  # the checkpoint before it
    version: int  # of the assignment; a fault ends that one's checkpoint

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
