"""Lines of text files."""

from typing import Any

from rainband.topology.components.base import Outputs

from .cursor import Cursor
from .spout import FileSpout


class TextSpout(FileSpout):
    """Emits each line, without its ending, as the field `line`.

    `paths` is a path, a glob, an fsspec URL, or a list of them; gzip is unpacked. With `follow`,
    it waits for new lines and new files, through rotation. Several tasks share the files, and
    split a large one. They run on the driver's node, unless a local path is `shared` by all nodes.

    Guarantee: it rewinds, so it is exactly once under checkpoints, while its files are kept.
    """

    outputs: Outputs = ["line"]

    def _emit_lines(self, lines: list[str], cursor: Cursor, partition: Any, *, last: bool) -> int:
        emit = self.emit
        for index, line in enumerate(lines):
            if type(line) is str:
                emit((line,), partition=partition)
            else:
                self._refuse(cursor, index, line)
        self._emitted = True
        return len(lines)
