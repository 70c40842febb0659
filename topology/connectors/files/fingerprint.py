"""Recognises a file by what has been read from it."""

import zlib
from typing import NamedTuple

import xxhash

from .opened import Opened

HEAD_BYTES, TAIL_BYTES = 64, 1024
_BLOCK = 2**20


class Fingerprint(NamedTuple):
    """A file's first bytes, and hashes of what was read from it, up to the offset `end`.

    `digest` covers the last `length` bytes, and so is quick to check. `checksum` covers all of them
    but a leading hole. It is None unless the reading began with `of_beginning`.
    """

    head: bytes = b""
    end: int = 0
    length: int = 0
    digest: int = 0
    checksum: int | None = None

    @classmethod
    def of_beginning(cls, file: Opened) -> "Fingerprint":
        head, data = file.read(0, HEAD_BYTES), file.read(file.hole, TAIL_BYTES)
        return cls(head, file.hole + len(data), len(data), _digest(data), zlib.crc32(data))

    def extended(self, file: Opened, offset: int, data: bytes) -> "Fingerprint":
        """Returns the fingerprint once `data` has been read at `offset` too."""
        if not data or offset + len(data) <= self.end:
            return self
        head = self.head or (file.read(0, HEAD_BYTES) if offset else data[:HEAD_BYTES])
        tail, checksum = data[-TAIL_BYTES:], None
        if self.checksum is not None and offset <= self.end:
            checksum = zlib.crc32(memoryview(data)[self.end - offset :], self.checksum)
        return Fingerprint(head, offset + len(data), len(tail), _digest(tail), checksum)

    def matches(self, file: Opened) -> bool:
        """Whether the file has the same first bytes, and the same last bytes that were read."""
        return file.read(0, len(self.head)) == self.head and self.digest == _digest(
            file.read(self.end - self.length, self.length)
        )

    def matches_throughout(self, file: Opened) -> bool:
        """Whether the file begins with all that was read. It reads all of that again."""
        if not self.matches(file):
            return False
        if self.checksum is None:
            return True
        checksum = 0
        for offset in range(file.hole, self.end, _BLOCK):
            checksum = zlib.crc32(file.read(offset, min(_BLOCK, self.end - offset)), checksum)
        return checksum == self.checksum


def _digest(data: bytes) -> int:
    return xxhash.xxh3_64_intdigest(data) if data else 0
