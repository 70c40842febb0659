"""A frame is a header, a payload, and an HMAC-SHA256 of both under the run's key.

Payloads hold pickles, and unpickling runs code, so nothing is read before the signature is checked.
"""

import hashlib
import hmac
import struct
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

# run, kind, source task, target task (the virtual port), their incarnations, number on the link
_HEADER = struct.Struct("<8sBHHIIQ")
_SIGNATURE = hashlib.sha256().digest_size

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
    payload: bytes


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
        self._keyed = hmac.new(key.derive("frames"), digestmod="sha256")

    def sign(self, frame: Frame) -> bytes:
        header = _HEADER.pack(self._run, *frame[:-1])
        mac = self._keyed.copy()
        mac.update(header)
        mac.update(frame.payload)
        return b"".join((header, frame.payload, mac.digest()))

    def verify(self, data: bytes) -> Frame | None:
        """The frame, or None unless a task of this run made exactly these bytes."""
        if len(data) < _HEADER.size + _SIGNATURE or not data.startswith(self._run):
            return None
        mac = self._keyed.copy()
        mac.update(memoryview(data)[:-_SIGNATURE])
        if not hmac.compare_digest(mac.digest(), data[-_SIGNATURE:]):
            return None
        _, kind, source, target, sender, receiver, number = _HEADER.unpack_from(data)
        if kind not in _KINDS:
            return None
        payload = data[_HEADER.size : -_SIGNATURE]
        return Frame(_KINDS[kind], source, target, sender, receiver, number, payload)
