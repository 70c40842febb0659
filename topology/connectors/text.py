"""Lines of text files."""

import codecs
import os
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from ..core.components import Spout
from .paths import Path, find_files

MAX_LINE = 32 * 2**20
_BLOCK = 2**14
_LONG_CALL = 0.05
_MAX_STRIDE = 256


class TextSpout(Spout):
    """Emits each line of UTF-8 files, without its ending, as the field `line`.

    `paths` is a path, a glob, or a list of them, resolved when the spout is built. Several tasks
    share the files. It can rewind, so no line is lost while the files stay as they are. A line
    that is not UTF-8 goes to `errors`; one over 32 MiB fails the run.
    """

    outputs = ["line"]

    def __init__(self, paths: Path | Iterable[Path]) -> None:
        self.paths = find_files(paths)

    def open(self) -> None:
        mine = self.paths[self.task.index :: self.task.count]
        # path -> bytes and lines before the block in hand, lines emitted, and whether that is all
        self._read = dict.fromkeys(mine, (0, 0, 0, False))
        self._lines: list[str | bytes] = []  # those left of that block; bytes if not UTF-8
        self._block_end = 0  # in lines
        self._stride = 1
        self._unread = mine[::-1]
        self._file: BinaryIO | None = None

    def positions(self) -> dict[Any, Any]:
        return dict(self._read)

    def seek(self, positions: dict[Any, Any]) -> None:
        for path, (_, _, emitted, done) in positions.items():
            if emitted and not done and path not in self.paths:
                raise FileNotFoundError(
                    f"{path} was read up to line {emitted:,}, and is no longer among the spout's "
                    "files. Put it back, or start afresh."
                )
        self._read = {path: positions.get(path, start) for path, start in self._read.items()}

    def next_tuple(self) -> None:
        while self._unread:
            path = self._unread[-1]
            if self._lines:
                return self._emit_lines(path)
            if not self._load_block(path):
                self.close()
                self._unread.pop()
        self.end()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def _load_block(self, path: str) -> bool:
        """Returns False at the end of the file."""
        offset, before, emitted, _ = self._read[path]
        if self._file is not None:
            offset, before = self._file.tell(), self._block_end
        block = self._next_block(path, offset, before)
        data = block if offset else block.removeprefix(codecs.BOM_UTF8)
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines: Sequence[str | bytes]
        try:
            lines = data.decode().removesuffix("\n").split("\n") if data else []
        except UnicodeDecodeError:
            lines = [_decoded(line) for line in data.splitlines()]
        if not block and emitted > before:
            raise OSError(f"{path} has shrunk since it was read up to line {emitted:,}.")
        self._lines = list(lines[emitted - before :])
        self._block_end = before + len(lines)
        self._read[path] = (offset, before, emitted, not block)
        return bool(block)

    def _next_block(self, path: str, offset: int, lines: int) -> bytes:
        """Some whole lines."""
        if self._file is None:
            self._file = open(path, "rb")  # noqa: SIM115 - it is read over many calls
            if self._file.seek(0, os.SEEK_END) < offset:
                raise OSError(f"{path} has shrunk since it was read up to byte {offset:,}.")
            self._file.seek(offset)
        block = self._file.read(_BLOCK)
        if offset == 0 and block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise ValueError(f"{path} is UTF-16. Save it as UTF-8.")
        rest = self._file.readline(MAX_LINE + 1)
        if len(rest) > MAX_LINE:
            number = lines + block.count(b"\n") + 1
            raise ValueError(f"{path}, line {number}, is over {MAX_LINE >> 20} MiB. Is it text?")
        return block + rest

    def _emit_lines(self, path: str) -> None:
        """Few at a time if the next step is slow, since a checkpoint waits for the call to end."""
        offset, before, emitted, _ = self._read[path]
        lines, self._lines = self._lines[: self._stride], self._lines[self._stride :]
        emit, began = self.emit, self.now()
        for number, line in enumerate(lines, emitted + 1):
            if isinstance(line, str):
                emit((line,))
            else:
                problem = f"{path}, line {number}, is not UTF-8. Save it as UTF-8."
                self.reject(line, ValueError(problem))
        self._read[path] = (offset, before, emitted + len(lines), False)
        slow = self.now() - began > _LONG_CALL
        self._stride = max(self._stride // 4, 1) if slow else min(2 * self._stride, _MAX_STRIDE)


def _decoded(line: bytes) -> str | bytes:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line
