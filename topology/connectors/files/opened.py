"""Reads a file's bytes in the same way whether or not it is compressed."""

import bz2
import gzip
import lzma
import os
from typing import IO, Any

COMPRESSED = (".gz", ".bz2", ".xz")
_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}


class Opened:
    """Reads a file's contents by offset, decompressing them if need be."""

    def __init__(self, raw: IO[bytes]) -> None:
        self._raw = raw
        head = raw.read(10)
        decompress = next(
            (how for magic, how in _DECOMPRESSORS.items() if head.startswith(magic)), None
        )
        self.compressed = decompress is not None
        self.cut_off = False
        raw.seek(0)
        self._file: Any = decompress(raw) if decompress else raw

    def __enter__(self) -> "Opened":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, offset: int, size: int) -> bytes:
        """Returns fewer than `size` bytes only at the end. A truncated archive sets `cut_off`."""
        parts = []
        try:
            if self._file.tell() != offset:
                self._file.seek(offset)
            read = self._file.read1 if self.compressed else self._file.read
            while size and (part := read(size)):
                parts.append(part)
                size -= len(part)
        except EOFError:
            self.cut_off = True
        return b"".join(parts)

    def stored_offset(self) -> int:
        return self._raw.tell()

    def inode(self) -> int:
        return os.fstat(self._raw.fileno()).st_ino

    def close(self) -> None:
        self._file.close()
        self._raw.close()
