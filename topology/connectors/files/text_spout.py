"""The spout for text files."""

from collections.abc import Mapping
from operator import countOf
from typing import Any

from rainband.topology.components.base import Outputs

from .cursor import LineCursor
from .spout import FileSpout


class TextSpout(FileSpout):
    """Emits each line of text files, without its newline, as the field `line`.

    The tasks divide the files between them, and split a large one.

    Guarantee: exactly once under checkpoints, as long as the files are kept for it to rewind.

    Args:
        paths: a path, a glob, an fsspec URL, or a list of them. Files compressed with gzip, bzip2,
            xz or zstd are decompressed.
        follow: whether to wait for new lines and new files, and follow logs through rotation.
        encoding: the encoding of files that have no byte-order mark. The default is UTF-8, with
            Windows-1252 as a fallback.
        shared: whether every node sees the local paths. If not, tasks run on the driver's node.
        storage_options: what fsspec needs to open the URLs.
    """

    outputs: Outputs = ["line"]

    def output_types(self) -> Mapping[str, object]:
        """Says that a line is text."""
        return {"line": str}

    def _emit_lines(
        self, lines: list[str], cursor: LineCursor, partition: Any, *, last: bool
    ) -> int:
        if countOf(map(type, lines), str) == len(lines):
            self._emit_all(zip(lines), partition)
            return len(lines)
        emit, self._emitted = self.emit, True
        for index, line in enumerate(lines):
            if type(line) is str:
                emit((line,), partition=partition)
            else:
                self._refuse(cursor, index, line)
        return len(lines)
