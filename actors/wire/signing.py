"""Signs and verifies frames, so that a task accepts messages only from its own run.

Payloads hold pickles, and unpickling runs code, so nothing is parsed before the signature is
checked. A message is a payload, a header, and an AES-GMAC of both under the run's key. The header
comes after the payload, so that a large payload need not be moved to make room for it.

A frame's large buffers follow it as message parts of their own. Each has its own GMAC, and those
stand between the payload and the header, under the frame's signature.

GMAC is five times as fast as HMAC-SHA256, but is safe only if no nonce is used twice. The header is
the nonce, so it includes a serial number that each signer counts up from a random 127-bit start. A
part's nonce is the header and then the part's index.
"""

import secrets
import struct
from collections.abc import Callable
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .frames import Kind, RunKey

# The header's fields: run, high and low half of the serial, kind, source task, target task (the
# virtual port), source incarnation, target incarnation, sequence number on the link, and how many
# parts follow.
_HEADER = struct.Struct("<8s8sQBHHIIQH")
_pack, _unpack = _HEADER.pack, _HEADER.unpack
SIGNATURE = 16
TAIL = _HEADER.size + SIGNATURE
_KINDS = {kind.value: kind for kind in Kind}


class Frame:
    """`size` counts the payload and the parts. `link` is set when a receiver admits the frame."""

    def __init__(
        self,
        kind: Kind,
        source: int,
        target: int,
        source_incarnation: int,
        target_incarnation: int,
        number: int,
        payload: Any,  # bytes; or a bytearray, which `sign` extends in place
        parts: list[Any] | None = None,
    ) -> None:
        self.kind = kind
        self.source = source
        self.target = target
        self.source_incarnation = source_incarnation
        self.target_incarnation = target_incarnation
        self.number = number
        self.payload = payload
        self.parts = parts
        self.size = len(payload) + (0 if parts is None else sum(map(len, parts)))
        self.link: Any = None


class Signer:
    def __init__(self, key: RunKey) -> None:
        gcm = AESGCM(key.derive("frames"))
        self._run = key.run
        self._encrypt, self._decrypt = gcm.encrypt, gcm.decrypt
        self._high, self._low = secrets.token_bytes(8), secrets.randbits(63)

    def sign(self, frame: Frame) -> Any:
        """Returns the message that goes before the frame's parts. One thread at a time may call."""
        self._low += 1
        header = _pack(
            self._run,
            self._high,
            self._low,
            frame.kind,
            frame.source,
            frame.target,
            frame.source_incarnation,
            frame.target_incarnation,
            frame.number,
            0 if frame.parts is None else len(frame.parts),
        )
        data = frame.payload
        if frame.parts is not None:
            for index, part in enumerate(frame.parts):
                data += self._encrypt(_part_nonce(header, index), b"", part)
        data += header + self._encrypt(header, b"", data)
        return data

    def verify(self, data: bytes, next_part: Callable[[], Any]) -> Frame | None:
        """Returns the frame, or None unless a task of this run signed exactly these bytes.

        `next_part` gives the message's next part, or None. It is called only for a signed frame.
        """
        end = len(data) - TAIL
        if end < 0:
            return None
        header, covered = data[end : len(data) - SIGNATURE], data[:end]
        try:
            self._decrypt(header, data[len(data) - SIGNATURE :], covered)
        except InvalidTag:
            return None
        run, _, _, kind, source, target, sender, receiver, number, count = _unpack(header)
        end -= count * SIGNATURE
        if run != self._run or kind not in _KINDS or end < 0:
            return None
        parts = None
        if count:
            parts = [next_part() for _ in range(count)]
            if not self._are_signed(parts, header, covered[end:]):
                return None
            covered = covered[:end]
        return Frame(_KINDS[kind], source, target, sender, receiver, number, covered, parts)

    def _are_signed(self, parts: list[Any], header: bytes, signatures: bytes) -> bool:
        for index, part in enumerate(parts):
            if part is None:
                return False
            signature = signatures[index * SIGNATURE : (index + 1) * SIGNATURE]
            try:
                self._decrypt(_part_nonce(header, index), signature, part)
            except InvalidTag:
                return False
        return True


def _part_nonce(header: bytes, index: int) -> bytes:
    return header + index.to_bytes(2, "little")
