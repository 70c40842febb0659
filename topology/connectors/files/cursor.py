"""Reads a file's lines a block at a time, with a position that can be saved and restored."""

import sys
from collections import deque
from collections.abc import Callable, Sized
from typing import Any

from ..common.outages import Unreachable
from ..common.urls import shown
from .decoding import Decoding, garbled
from .fingerprint import Fingerprint
from .opened import STEP, Opened, UnreadableFile

MAX_LINE = 32 * 2**20
HEAD = 2**16  # how many bytes are used to detect a file's encoding and layout
_BLOCK = STEP  # larger blocks are multiples of it, so a damaged file gives the same lines in any


class LineCursor:
    """Reads the lines that begin at or after byte `start`, and before byte `stop` if given.

    Its `place` holds the offset of a block, the number of lines before that block, the number of
    lines taken, and the file's fingerprint. Lines are counted from `start`.
    """

    def __init__(self, path: str, start: int = 0, stop: int | None = None) -> None:
        self.path = path
        self.fingerprint = Fingerprint()
        self.taken = 0
        self.final = True  # the file will not grow, so its last line needs no newline
        self.quiet = False  # the file may grow, but has not for a while
        self.changed = False  # the contents are no longer the ones that were read
        self.limit: int | None = None  # the offset at which the file is taken to end for now
        self.layout: Any = None  # cached here by the spout, such as a CSV file's columns
        self.file: Opened | None = None
        self._start, self._stop = start, stop
        self._offset = start  # where in the file `_rest` begins
        self._rest: Any = bytearray()  # read, but not yet split into lines
        self._lines: list[str] = []
        self._next = 0  # an index into `_lines`
        self._read = 0  # how many lines have been split off
        # Each block's offset, and the number of lines before it.
        self._blocks: deque[tuple[int, int]] = deque()
        # Discarding the rest of a line that is too long or began before `start`.
        self._skipping = False
        self._begun = self._at_end = False
        self._lines_before_start: int | None = None if start else 0
        self._decoding: Decoding | None = None
        self._text_start = 0  # the offset after any hole and byte-order mark
        self._encoding: str | None = None

    def place(self) -> tuple[Any, ...]:
        offset, before = self._blocks[0] if self._blocks else (self._offset, self._read)
        return offset, before, self.taken, tuple(self.fingerprint)

    def restore(self, place: tuple[Any, ...]) -> None:
        self._offset, self._read, self.taken, fingerprint = place
        self.fingerprint = Fingerprint(*fingerprint)

    def attach(self, file: Opened, encoding: str | None) -> None:
        self.detach()
        self.file, self._encoding, self.changed = file, encoding, False

    def detach(self) -> None:
        """Closes the file and drops the buffers, but keeps the place."""
        if self.file:
            self.file.close()
            self.restore(self.place())
            self.file = self.layout = self._decoding = None
            self._rest, self._lines, self._next = bytearray(), [], 0
            self._blocks.clear()
            self._begun = self._skipping = self._at_end = False

    def head(self) -> tuple[list[str], bool]:
        """Returns the file's first whole lines, and whether that sample can grow no further."""
        assert self.file
        size, decoding = HEAD, self._decode()
        while True:
            data = self.file.read(self._text_start, size)
            end = len(data) if self.final and len(data) < size else decoding.last_end(data, 0)
            if end or len(data) < size or size > MAX_LINE:
                return decoding.lines(data[:end]), self.final or len(data) == size
            size *= 4

    def peek(self, count: int) -> list[str]:
        """Returns the next `count` lines, or fewer if there are no more yet or they are huge."""
        self._at_end = False
        while len(self._lines) - self._next <= count and not self._at_end:
            if len(self._lines) > self._next and self.is_full():
                break
            try:
                self._load()
            except UnreadableFile:
                if len(self._lines) == self._next:
                    raise
                break  # it is raised again once the good lines have been taken
        return self._lines[self._next : self._next + count]

    def buffered(self, most: int = sys.maxsize) -> list[str]:
        """Returns the next lines that have been split off already."""
        self._at_end = False  # the file may have grown since
        return self._lines[self._next : self._next + most]

    def take_block(self, parse: Callable[[bytes], Sized | None], size: int = 0) -> Any:
        """Takes the next block whole, if it is UTF-8 and `parse` makes a row of each of its lines.

        Otherwise it returns None, and leaves the lines to `peek`. None may be `buffered`. `size`
        asks for a block of other than the usual size.
        """
        self._at_end = False
        return self._load(parse, size if self.taken == self._read else 0)

    def take(self, count: int) -> None:
        self._next += count
        self.taken += count
        blocks = self._blocks
        while len(blocks) > 1 and blocks[1][1] <= self.taken:
            blocks.popleft()
        if self.taken == self._read and not self._skipping:
            blocks.clear()

    def progress(self) -> int:
        """Returns roughly how many bytes have been read, counted as they are on disk."""
        compressed = self.file and self.file.compressed
        return self.file.stored_offset() if self.file and compressed else self._offset - self._start

    def is_full(self) -> bool:
        return bool(self._blocks) and self._offset - self._blocks[0][0] > MAX_LINE + 2 * _BLOCK

    def ends_after(self, count: int) -> bool:
        """Whether the last `peek` found that at most `count` lines are left for now."""
        return self._at_end and self._next + count >= len(self._lines)

    def unfinished(self) -> bool:
        """Whether it still holds a partial line, or lines that have not been taken."""
        return self._decoding is None or bool(self._rest) or self._next < len(self._lines)

    def doubt(self) -> str | None:
        """Returns a warning, if the encoding of a line so far was a guess."""
        return self._decoding.doubt if self._decoding else None

    def where(self, index: int) -> str:
        """Returns the path and line number of the `index`th line not yet taken, for a message."""
        if self._lines_before_start is None:  # counted lazily, since it means reading up to `start`
            other = LineCursor(self.path, 0, self._start)
            other.file, other._encoding = self.file, self._encoding
            try:
                while lines := other.peek(10_000):
                    other.take(len(lines))
            except Unreachable:
                return f"{shown(self.path)}, line {self.taken + index + 1} from byte {self._start}"
            self._lines_before_start = other.taken
        return f"{shown(self.path)}, line {self._lines_before_start + self.taken + index + 1}"

    def _decode(self) -> Decoding:
        if self._decoding is None:
            assert self.file
            hole = self.file.hole if self._stop is None or self.file.hole < self._stop else 0
            head = self.file.read(hole, HEAD)
            try:
                decoding = Decoding(head, self._encoding)
            except ValueError as error:
                raise UnreadableFile(f"{shown(self.path)} cannot be read: {error}") from None
            self._text_start = hole + decoding.start
            if len(head) < 4 and b"\n" not in head and not self.final:
                return decoding  # not cached: the byte-order mark may be half written
            self._decoding = decoding
        return self._decoding

    def _load(self, parse: Callable[[bytes], Any] | None = None, size: int = 0) -> Any:
        decoding = self._decode()
        if self._decoding is None:
            self._at_end = True
            return None
        if self._offset == self._start and not self._begun:
            # A line that spans `start` belongs to the previous piece.
            self._begun, self._skipping = True, self._start > 0
            self._offset = self._start - 1 if self._start else self._text_start
            self._blocks.extend([(self._start, 0)] * self._skipping)
        if self._stop is not None and self._offset >= self._stop:
            self._at_end = True
            return None
        searched = max(len(self._rest) - 2 * decoding.unit, 0)
        if not self._read_more(size):
            self._at_end = True
            end = len(self._rest) if self.final and not self.changed else 0
        else:
            end = decoding.last_end(self._rest, searched)
        if self._skipping and end:
            skipped = decoding.first_end(self._rest[:end]) or end
            self._drop(skipped)
            self._skipping, end = False, end - skipped
        if self._stop is not None and self._offset + end > self._stop:
            inside = self._stop - self._offset - 1
            end = 0 if inside < 0 else decoding.first_end(self._rest[:end], inside) or end
        if end > MAX_LINE or (not end and len(self._rest) > MAX_LINE and not self._skipping):
            first = decoding.first_end(self._rest[:end])
            if not first or first > MAX_LINE:
                why = f"it is over {MAX_LINE >> 20} MiB. Is this a file of lines?"
                self._add([garbled(bytes(self._rest[:1000]), why)])
                self._drop(first)
                self._skipping, end = not first, max(end - first, 0) if first else 0
        rows = None
        if end:
            data = bytes(self._rest if end == len(self._rest) else memoryview(self._rest)[:end])
            if parse and self.taken == self._read and decoding.name == "utf-8":
                rows = parse(data)
            if rows is None:
                self._add(decoding.lines(data))
            else:
                self.taken = self._read = self._read + len(rows)
                self._blocks.clear()
            self._drop(end)
        elif self._skipping:
            self._drop(max(len(self._rest) // decoding.unit - 2, 0) * decoding.unit)
        return rows

    def _read_more(self, size: int) -> bool:
        assert self.file
        at, fingerprint = self._offset + len(self._rest), self.fingerprint
        size = self.file.line_end(at + size) - at if size else _BLOCK
        size = size if self.limit is None else min(max(self.limit - at, 0), size)
        data = self.file.read(at, size)
        # Check after the read, so that data written after a truncation is not taken as a
        # continuation of the old contents.
        if not self.final and not self.file.compressed and not fingerprint.matches(self.file):
            self.changed = True
            return False
        if not data and self.final and self.file.cut_off:
            raise UnreadableFile(f"{shown(self.path)} is compressed, and cut off. Replace it.")
        self.fingerprint = fingerprint.extended(self.file, at, data)
        if self._rest or not data.endswith(b"\n"):
            self._rest += data
        else:
            self._rest = data  # it is whole lines, which then need no copy
        return bool(data)

    def _add(self, lines: list[str]) -> None:
        again = max(self.taken - self._read, 0)  # after `restore`, skip the lines already taken
        self._blocks.append((self._offset, self._read))
        self._read += len(lines)
        self._lines, self._next = self._lines[self._next :] + lines[again:], 0

    def _drop(self, size: int) -> None:
        if type(self._rest) is bytes:
            self._rest = bytearray(self._rest[size:])
        else:
            del self._rest[:size]
        self._offset += size
