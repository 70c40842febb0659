"""Whose marks are whose, for sinks that leave them on a server.

Names and incarnations do not tell writers apart: two topologies may share both, and so do two runs
from one savepoint. So each opening of a task draws a random name, which travels in its tokens.
Whoever commits a token, the task or its successor or both at once, moves that writer's mark.
"""

import secrets
import time
from typing import Any

from .write_ahead import WriteAheadSink

KEEP_MARKS = 30 * 24 * 3600


class MarkedSink(WriteAheadSink):
    """A writer's mark holds the last checkpoint that it has written, and they come in order."""

    def open(self) -> None:
        super().open()
        self._writer = secrets.token_hex(16)
        self._owner = f"{self.task.topology}/{self.task.component}"

    def prepare(self, checkpoint: int) -> dict[str, Any] | None:
        token = super().prepare(checkpoint)
        return token and token | {"writer": self._writer}

    def recover(self, tokens: list[Any]) -> None:
        super().recover(tokens)
        if self.task.index == 0 and not self.task.reopened:
            needed = {token["writer"] for token in tokens if token}
            self._forget(int(time.time()) - KEEP_MARKS, needed)

    def _write(self, token: dict[str, Any]) -> None:
        self._write_once(token["writer"], token["checkpoint"], token["records"])

    def _write_once(self, writer: str, checkpoint: int, records: list[Any]) -> None:
        """Writes the records and moves the mark, as one, unless the mark is that far already."""
        raise NotImplementedError

    def _forget(self, before: int, needed: set[str]) -> None:
        """Deletes the marks of `_owner` that last moved before then, but for those writers'.

        Those of other owners stay, since a topology may be resumed after any time.
        """
        raise NotImplementedError
