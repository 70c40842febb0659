"""Exactly-once output to a server whose open transactions do not outlive their client."""

import secrets
import time
from typing import Any

from rainband.topology.components.stateful import Sink
from rainband.topology.core import checks

MAX_HELD = 512 * 2**20
_CROWDED = 16 * 2**20
_OVERHEAD = 64  # bytes for each record, so that empty ones count too


class Overfull(BaseException):
    """No Exception, since it is no fault of the tuple, which must not become a dead letter."""


class WriteAheadSink(Sink):
    """Holds records until a checkpoint, stores them in it, and writes them when it has committed.

    `_write` must be idempotent: with the records, and in the same transaction, it leaves a mark
    on the server by which it can tell that it has written them.
    """

    def __init__(self, max_held: int) -> None:
        self._max_held = checks.count("max_held", max_held, least=1)

    def open(self) -> None:
        self._records: list[Any] = []
        self._size = self._waiting = 0  # bytes in hand, and prepared but not yet written

    def prepare(self, checkpoint: int) -> dict[str, Any] | None:
        if not self._records:
            return None
        token = {
            "task": self.task.index,
            "incarnation": self.task.incarnation,
            "checkpoint": checkpoint,
            "records": self._records,
            "bytes": self._size,
        }
        self._waiting += self._size
        self._records, self._size = [], 0
        return token

    def commit(self, token: dict[str, Any] | None) -> None:
        if token is not None:
            self._write(token)
            self._waiting = max(self._waiting - token["bytes"], 0)

    def recover(self, tokens: list[Any]) -> None:
        # The first task recovers before the others open, and each task's tokens are in order.
        if self.task.index == 0:
            super().recover(tokens)

    def _hold(self, record: Any, size: int) -> None:
        """`record` is plain data, since it is stored in checkpoints."""
        before, size = self._size, size + _OVERHEAD
        if before + size + self._waiting > self._max_held:
            raise Overfull(
                f"over {self._max_held:,} bytes are waiting for a checkpoint to commit. See "
                "whether checkpoints fail, give the sink more tasks, or raise its max_held."
            )
        self._records.append(record)
        self._size += size
        if before < min(_CROWDED, self._max_held // 4) <= self._size:
            self.ask_for_checkpoint()

    def _write(self, token: dict[str, Any]) -> None:
        """Writes what this task or another had prepared, unless it is written."""
        raise NotImplementedError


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
