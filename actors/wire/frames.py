"""Signs and verifies frames, so that a task accepts messages only from its own run.

Payloads hold pickles, and unpickling runs code, so nothing is parsed before the signature is
checked. A frame is a payload, a header, and an AES-GMAC of both under the run's key. The header
comes after the payload, so that a large payload need not be moved to make room for it.

GMAC is five times as fast as HMAC-SHA256, but is safe only if no nonce is used twice. The header is
the nonce, so it includes a serial number that each signer counts up from a random 127-bit start.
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

# The header's fields: run, high and low half of the serial, kind, source task, target task (the
# virtual port), source incarnation, target incarnation, and sequence number on the link.
_HEADER = struct.Struct("<8s8sQBHHIIQ")
_SIGNATURE = 16
_TAIL = _HEADER.size + _SIGNATURE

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


_KINDS = {kind.value: kind for kind in Kind}


class Frame(NamedTuple):
    kind: Kind
    source: int
    target: int
    source_incarnation: int
    target_incarnation: int
    number: int
    payload: bytes  # or a bytearray, which `sign` extends in place


@dataclass(frozen=True)
class RunKey:
    """The id of a run, and the secret that its tasks share."""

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
        """Returns the frame, or None unless a task of this run signed exactly these bytes."""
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

# The two payloads of an END frame.
FINISHED = b"\x01"
CUT_SHORT = b""


class Barrier(NamedTuple):
    checkpoint: int
    committed: int  # the last checkpoint that committed before this one
    version: int  # of the assignment; a fault changes it, which aborts this checkpoint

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
