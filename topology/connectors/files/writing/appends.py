"""Appends a staged file to the output, in a way that can be finished after a crash."""

import contextlib
import lzma
import os
import shutil
import struct
import zlib
from collections.abc import Iterable
from typing import IO

import xxhash
from fsspec.compression import compr

from .outputs import sync

# "#", the offset in the output, and a hash of the bytes before it. Format 1 has only the offset,
# in decimal digits.
_MARK = struct.Struct(">cQQ3x")
MARK_SIZE = _MARK.size
_HASHED = 4096
_BLOCK = 2**20
_PACKED = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd"}


class Append:
    """A staged file: a mark that says where its bytes go in the output, and then those bytes.

    The mark knows the output by its contents, which a renamed, copied or compressed file keeps.
    """

    def __init__(self, source: IO[bytes], compressed: bool) -> None:
        self._source, self._lines = source, not compressed

    def close(self) -> None:
        self._source.close()

    def head(self, size: int) -> bytes:
        self._source.seek(MARK_SIZE)
        return self._source.read(size)

    def begin(self, file: IO[bytes]) -> None:
        """Marks the end of `file` as the place for the bytes, and leaves `file` the newer."""
        offset = file.seek(0, os.SEEK_END)
        self._source.seek(0)
        self._source.write(_MARK.pack(b"#", offset, _hash_before(file, offset)))
        sync(self._source)
        os.utime(file.fileno())

    def write(self, file: IO[bytes], written: int) -> None:
        """Appends the bytes after the first `written`."""
        self._copy(file, written)
        sync(file)

    def is_in(self, file: IO[bytes]) -> bool:
        """Whether `file` has the last of the bytes, where `begin` marked their place."""
        self._source.seek(0)
        offset = _MARK.unpack(self._source.read(MARK_SIZE))[1]
        start = max(self._source.seek(0, os.SEEK_END) - _HASHED, MARK_SIZE)
        self._source.seek(start)
        tail = self._source.read()
        file.seek(offset + start - MARK_SIZE)
        return file.read(len(tail)) == tail

    def finish(self, output: str, rotations: Iterable[str], scratch: str) -> bool:
        """Writes the rest to the file that the append began in. Returns False if there is none."""
        if (written := self._written(output, None)) is not None:
            path, packing = output, None
        elif found := self._among(rotations):
            written, path, packing = found
        else:
            return False
        if MARK_SIZE + written == self._source.seek(0, os.SEEK_END):
            return True
        if packing is None:
            with open(path, "ab") as file:
                self.write(file, written)
            return True
        # A compressed stream that is cut short cannot be continued, so a copy is extended.
        shutil.copy(path, scratch)
        with open(scratch, "ab") as file:
            with compr[packing](file, mode="wb") as stream:
                self._copy(stream, written)
            sync(file)
        os.replace(scratch, path)
        return True

    def _among(self, rotations: Iterable[str]) -> tuple[int, str, str | None] | None:
        """Finds the file that holds the most of the bytes: (how many, path, compression)."""
        # An older file may hold the same lines from an earlier commit.
        began, found = os.fstat(self._source.fileno()).st_mtime_ns, []
        for path in filter(os.path.isfile, rotations):
            if os.stat(path).st_mtime_ns < began:
                continue
            for packing in {None, _PACKED.get(os.path.splitext(path)[1])}:
                if (written := self._written(path, packing)) is not None:
                    found.append((written, path, packing))
        return max(found, key=lambda one: one[0], default=None)

    def _written(self, path: str, packing: str | None) -> int | None:
        """Returns how many of the bytes a file holds, or None unless they plainly go there."""
        unreadable = (EOFError, zlib.error, lzma.LZMAError, OSError) if packing else ()
        with contextlib.suppress(FileNotFoundError, *unreadable), open(path, "rb") as raw:
            return self._compare(compr[packing](raw, mode="rb") if packing else raw)
        return None

    def _compare(self, file: IO[bytes]) -> int | None:
        self._source.seek(0)
        mark = self._source.read(MARK_SIZE)
        _, offset, digest = _MARK.unpack(mark) if mark[:1] == b"#" else (b"", int(mark), None)
        if digest not in (None, _hash_before(file, offset)) or _is_short(file, offset):
            return None
        written = 0
        while expected := self._source.read(_BLOCK):
            found = file.read(len(expected))
            if not expected.startswith(found):
                return None
            written += len(found)
            if len(found) < len(expected):
                break
        return written if offset + written else None

    def _copy(self, file: IO[bytes], written: int) -> None:
        source = self._source
        source.seek(MARK_SIZE + written)
        # Write whole lines, since a reader may look at the file between two writes.
        while data := source.read(_BLOCK) + (source.readline() if self._lines else b""):
            file.write(data)
            file.flush()


def _is_short(file: IO[bytes], size: int) -> bool:
    """Whether the file has fewer than `size` bytes. If not, it is left at that offset."""
    file.seek(max(size - 1, 0))
    return size > 0 and not file.read(1)


def _hash_before(file: IO[bytes], offset: int) -> int:
    start = max(offset - _HASHED, 0)
    file.seek(start)
    return xxhash.xxh3_64_intdigest(file.read(offset - start))
