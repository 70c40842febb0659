"""Reads a file's bytes in the same way whether or not it is compressed."""

import bz2
import errno
import fcntl
import gzip
import io
import lzma
import os
import sys
import zlib
from functools import cached_property, partial
from typing import IO, Any

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# The largest window, as `zstd --long=31` writes. Memory is taken only as the file needs it.
_open_zstd = partial(zstd.open, options={zstd.DecompressionParameter.window_log_max: 31})
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstd,
    b"\x50\x2a\x4d\x18": _open_zstd,  # pzstd begins with a frame that is skipped
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_DAMAGE = (gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstd.ZstdError)
_BZIP2_DAMAGE = ("Invalid data stream",)  # the arguments of a plain OSError
_FS_IOC_GETVERSION = 0x80087601
_LEAST_HOLE = bytes(4)  # UTF-32 text may begin with three NULs
_BLOCK, _NEAR = 2**20, 4096
STEP = 2**16  # a read that meets damage returns the whole steps before it


class UnreadableFile(OSError, ValueError):
    """A fault of one file, which need not stop a spout from reading the others."""


class Opened:
    """Reads a file's contents by offset, decompressing them if need be. `name` is for messages."""

    def __init__(self, raw: IO[bytes], name: str = "The file") -> None:
        self._raw, self._name = raw, name
        head = raw.read(10)
        decompress = next(
            (how for magic, how in _DECOMPRESSORS.items() if head.startswith(magic)), None
        )
        self.compressed = decompress is not None
        self.cut_off = False
        self._damage: tuple[int, str] | None = None  # where the good bytes end, and a message
        raw.seek(0)
        self._file: Any = decompress(raw) if decompress else raw

    def __enter__(self) -> "Opened":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, offset: int, size: int) -> bytes:
        """Returns fewer than `size` bytes only at the end, or before damage.

        A truncated archive sets `cut_off`.
        """
        if self._damage and offset >= self._damage[0]:
            raise UnreadableFile(self._damage[1])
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
        except (*_DAMAGE, OSError) as error:
            if isinstance(error, _DAMAGE) or error.args == _BZIP2_DAMAGE:
                good = sum(map(len, parts)) // STEP * STEP
                self._damage = offset + good, f"{self._name} is damaged ({error}). Replace it."
                if not good:
                    raise UnreadableFile(self._damage[1]) from None
                return b"".join(parts)[:good]
            if isinstance(error, OSError) and error.errno:
                error.filename = self._name
            raise
        return b"".join(parts)

    def line_end(self, offset: int) -> int:
        """Returns the offset after the next line feed, if that is near and quick to find.

        Otherwise it returns the offset that it was given.
        """
        if self.compressed or not isinstance(self._raw, io.FileIO):
            return offset
        return offset + self.read(offset, _NEAR).find(b"\n") + 1

    @cached_property
    def hole(self) -> int:
        """How many NULs come before the file's text, if it has any.

        They are left by a writer that keeps its offset while its file is truncated.
        """
        if self.read(0, len(_LEAST_HOLE)) != _LEAST_HOLE:
            return 0
        try:
            offset = 0 if self.compressed else os.lseek(self._raw.fileno(), 0, os.SEEK_DATA)
        except OSError as error:  # only a local file can say where its data begin
            if error.errno == errno.ENXIO:
                return 0
            offset = 0
        while (data := self.read(offset, _BLOCK)) and data.count(0) == len(data):
            offset += len(data)
        return offset + len(data) - len(data.lstrip(b"\0")) if data else 0

    def size(self) -> int:
        """Returns the size of the contents. A compressed file has to be read to its end for it."""
        if not self.compressed:
            return self._raw.seek(0, os.SEEK_END)
        size = self._file.tell()
        while data := self.read(size, _BLOCK):
            size += len(data)
        return int(size)

    def stored_offset(self) -> int:
        return self._raw.tell()

    def inode(self) -> int:
        return os.fstat(self._raw.fileno()).st_ino

    def generation(self) -> int:
        """Returns the number that tells a file from earlier ones that had its inode, or else 0."""
        try:
            reply = fcntl.ioctl(self._raw.fileno(), _FS_IOC_GETVERSION, bytes(8))
        except OSError:
            return 0
        return int.from_bytes(reply, sys.byteorder)

    def close(self) -> None:
        self._file.close()
        self._raw.close()
