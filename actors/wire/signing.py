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
from collections.abc import Callable
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from rainband.topology.core import raw

from .frames import Kind, RunKey

# The header's fields, by offset: run 0, high and low half of the serial 8 and 16, sequence number
# on the link 24, source and target incarnation 32 and 36, source task 40, target task (the virtual
# port) 44, how many parts follow 48, and kind 52.
HEADER, SIGNATURE = 53, 16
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
        self._header = bytearray((key.run + secrets.token_bytes(8)).ljust(HEADER))
        self._run = raw.get_u64(key.run, 0)
        self._encrypt, self._decrypt = gcm.encrypt, gcm.decrypt
        self._serial = secrets.randbits(63)

    def sign(self, frame: Frame) -> Any:
        """Returns the message that goes before the frame's parts. One thread at a time may call."""
        fields = self._header
        self._serial += 1
        raw.put_u64(fields, 16, self._serial)
        raw.put_u64(fields, 24, frame.number)
        raw.put_u32(fields, 32, frame.source_incarnation)
        raw.put_u32(fields, 36, frame.target_incarnation)
        raw.put_u32(fields, 40, frame.source)
        raw.put_u32(fields, 44, frame.target)
        raw.put_u32(fields, 48, 0 if frame.parts is None else len(frame.parts))
        raw.put_u8(fields, 52, frame.kind)
        header = raw.prefix(fields, HEADER)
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
        end = len(data) - HEADER - SIGNATURE
        if end < 0 or raw.get_u64(data, end) != self._run:
            return None
        header, covered = raw.get_bytes(data, end, HEADER), raw.get_bytes(data, 0, end)
        try:
            self._decrypt(header, raw.get_bytes(data, end + HEADER, SIGNATURE), covered)
        except InvalidTag:
            return None
        count, kind = raw.get_u32(header, 48), _KINDS.get(raw.get_u8(header, 52))
        end -= count * SIGNATURE
        if kind is None or end < 0:
            return None
        parts = None
        if count:
            parts = [next_part() for _ in range(count)]
            if not self._are_signed(parts, header, covered[end:]):
                return None
            covered = covered[:end]
        source, target = raw.get_u32(header, 40), raw.get_u32(header, 44)
        sender, receiver = raw.get_u32(header, 32), raw.get_u32(header, 36)
        return Frame(
            kind, source, target, sender, receiver, raw.get_u64(header, 24), covered, parts
        )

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
