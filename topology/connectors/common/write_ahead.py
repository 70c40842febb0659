"""Exactly-once output to a server that drops an open transaction when its client dies.

Such a transaction cannot wait for a checkpoint, so the records wait in the checkpoint instead.
"""

import secrets
import time
from typing import Any

from rainband.topology.components.stateful import Sink
from rainband.topology.core import checks
from rainband.topology.core.tuples import Tuple

from . import dead_letters

MAX_HELD = 512 * 2**20
_EARLY_CHECKPOINT = 16 * 2**20
_OVERHEAD = 64  # bytes for each record, so that empty ones count too
_SMALL_LETTER = 4096  # bytes; a dead letter of this size is not clipped to fit `max_held`


class Overfull(BaseException):
    """A sink holds more than `max_held` bytes.

    This is not an `Exception`, because the tuple is not at fault and must not go to `errors`.
    """


class WriteAheadSink(Sink):
    """Holds records, stores them in the next checkpoint, and writes them once that has committed.

    `_write` must be idempotent. In the same transaction as the records, it stores a *mark* on the
    server. A repeated call reads the mark, and so knows that the records are already written.
    """

    def __init__(self, max_held: int) -> None:
        self._max_held = checks.count("max_held", max_held, least=1)

    def open(self) -> None:
        self._records: list[Any] = []
        self._size = 0  # bytes that are not yet prepared
        self._prepared_size = 0  # bytes that are prepared but not yet written

    def process(self, tup: Tuple) -> None:
        if dead_letters.is_dead_letter(tup):
            self._hold(*dead_letters.encoded(tup, self._letter_record))
        else:
            self._hold(*self._record(tup))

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
        self._prepared_size += self._size
        self._records, self._size = [], 0
        return token

    def commit(self, token: dict[str, Any] | None) -> None:
        if token is not None:
            self._write(token)
            self._prepared_size = max(self._prepared_size - token["bytes"], 0)

    def recover(self, tokens: list[Any]) -> None:
        # The first task recovers for all, before the others open. Each task's tokens are in order.
        if self.task.index == 0:
            super().recover(tokens)

    def _record(self, tup: Tuple) -> tuple[Any, int]:
        """Returns a tuple's record and its size. A checkpoint stores it, so it is plain data."""
        raise NotImplementedError

    def _letter_record(self, tup: Tuple) -> tuple[Any, int]:
        """Refuses a dead letter that would fill the sink by itself, so that it is clipped."""
        record, size = self._record(tup)
        if size > max(self._max_held // 4, _SMALL_LETTER):
            raise ValueError("a dead letter may take a quarter of max_held. Raise max_held.")
        return record, size

    def _hold(self, record: Any, size: int) -> None:
        """Keeps a record for the next checkpoint."""
        before, size = self._size, size + _OVERHEAD
        if before + size + self._prepared_size > self._max_held:
            raise Overfull(
                f"over {self._max_held:,} bytes are waiting for a checkpoint to commit. See "
                "whether checkpoints fail, give the sink more tasks, or raise its max_held."
            )
        self._records.append(record)
        self._size += size
        if before < min(_EARLY_CHECKPOINT, self._max_held // 4) <= self._size:
            self.ask_for_checkpoint()

    def _write(self, token: dict[str, Any]) -> None:
        """Writes a token's records, unless already written. The token may be another task's."""
        raise NotImplementedError


KEEP_MARKS = 30 * 24 * 3600


class MarkedSink(WriteAheadSink):
    """A write-ahead sink that keeps one mark for each *writer*: a task, from `open` to `close`.

    A writer's checkpoints commit in order, so its mark is just the last one that it has written.
    """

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
        """Writes the records and advances the mark atomically, unless the mark is already there."""
        raise NotImplementedError

    def _forget(self, before: int, needed: set[str]) -> None:
        """Deletes this step's marks that last changed before `before`, except those in `needed`.

        The marks of other steps and topologies stay, since those may be resumed at any later time.
        """
        raise NotImplementedError
