"""A frame is a payload, a header, and an AES-GMAC of both under the run's key.

Payloads hold pickles, and unpickling runs code, so nothing is read before the signature is checked.
GMAC is five times as quick as HMAC-SHA256, but no nonce may sign two messages. The header is the
nonce, so it has a serial that each signer counts up from 127 random bits. It comes after
the payload, so that a large one need not move.
"""

import hmac
import itertools
import secrets
import struct
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

# run, the serial's two halves, kind, source task, target task (the virtual port), their
# incarnations, number on the link
_HEADER = struct.Struct("<8s8sQBHHIIQ")
_SIGNATURE = 16
_TAIL = _HEADER.size + _SIGNATURE

# Credit that each takes besides its bytes. The first bounds the count of frames too. The second
# keeps the headers of a frame with one tiny tuple from earning credit for dozens.
FRAME_COST = 16
TUPLE_COST = 48


class Kind(IntEnum):
    TUPLES = 1
    ACKS = 2
    CREDIT = 3
    HEARTBEAT = 4  # has no number of its own: it tells the number of the next frame
    FLUSH = 5
    END = 6
    BARRIER = 7
    WATERMARK = 8
    PACE = 9  # a watermark, for another source
    RESTED = 10  # the sender has caught up, until its next tuples


_KINDS = {kind.value: kind for kind in Kind}


class Frame(NamedTuple):
    kind: Kind
    source: int
    target: int
    source_incarnation: int
    target_incarnation: int
    number: int
    payload: bytes  # or a bytearray, which signing uses up


@dataclass(frozen=True)
class RunKey:
    """Names a run, and holds the secret that its tasks share."""

    run: bytes
    secret: bytes = field(repr=False)

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self.secret, purpose.encode(), "sha256")


class Signer:
    def __init__(self, key: RunKey) -> None:
        self._run = key.run
        self._gcm = AESGCM(key.derive("frames"))
        self._high, self._low = secrets.token_bytes(8), itertools.count(secrets.randbits(63))

    def sign(self, frame: Frame) -> bytes:
        header = _HEADER.pack(self._run, self._high, next(self._low), *frame[:-1])
        data = frame.payload
        data += header + self._gcm.encrypt(header, b"", data)
        return data

    def verify(self, data: bytes | memoryview) -> Frame | None:
        """The frame, or None unless a task of this run made exactly these bytes."""
        header = bytes(data[-_TAIL:-_SIGNATURE])
        if len(data) < _TAIL or not header.startswith(self._run):
            return None
        payload = bytes(data[:-_TAIL])
        try:
            self._gcm.decrypt(header, data[-_SIGNATURE:], payload)
        except InvalidTag:
            return None
        _, _, _, kind, source, target, sender, receiver, number = _HEADER.unpack(header)
        if kind not in _KINDS:
            return None
        return Frame(_KINDS[kind], source, target, sender, receiver, number, payload)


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
