"""Lines of text files."""

import codecs
import os
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from ..core.components import Spout
from .paths import Path, find_files

MAX_LINE = 32 * 2**20
_BLOCK = 2**14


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
        self._read = dict.fromkeys(mine, (0, 0))  # path -> bytes and lines emitted
        self._unread = mine[::-1]
        self._file: BinaryIO | None = None

    def positions(self) -> dict[Any, Any]:
        return dict(self._read)

    def seek(self, positions: dict[Any, Any]) -> None:
        self._read = {path: positions.get(path, start) for path, start in self._read.items()}

    def next_tuple(self) -> None:
        while self._unread:
            path = self._unread[-1]
            if block := self._next_block(path):
                return self._emit_lines(path, block)
            self.close()
            self._unread.pop()
        self.end()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def _next_block(self, path: str) -> bytes:
        """Some whole lines."""
        offset, lines = self._read[path]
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

    def _emit_lines(self, path: str, block: bytes) -> None:
        offset, number = self._read[path]
        data = block if offset else block.removeprefix(codecs.BOM_UTF8)
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        try:
            lines = data.decode().removesuffix("\n").split("\n") if data else []
            number += len(lines)
        except UnicodeDecodeError:
            lines = list(self._readable(path, data, number))
            number += len(data.splitlines())
        emit = self.emit
        for line in lines:
            emit((line,))
        self._read[path] = (offset + len(block), number)

    def _readable(self, path: str, data: bytes, before: int) -> Iterator[str]:
        """The lines that are UTF-8. The others are rejected."""
        for number, line in enumerate(data.splitlines(), before + 1):
            try:
                yield line.decode()
            except UnicodeDecodeError as error:
                problem = f"{path}, line {number}, is not UTF-8 ({error}). Save it as UTF-8."
                self.reject(line, ValueError(problem))
