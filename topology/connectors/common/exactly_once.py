"""The public form of the write-ahead sinks."""

from collections.abc import Set
from typing import Any

from rainband.topology.core.times import Duration, seconds
from rainband.topology.core.tuples import Tuple

from .outages import Outage
from .write_ahead import MAX_HELD, MarkedSink


class ExactlyOnceSink(MarkedSink):
    """A base for a sink whose server can store records and a *mark* in one transaction.

    The records wait in the checkpoint, and `write` gets them once it has committed. Each task has a
    new *writer* id whenever it opens. A writer's mark is the last checkpoint that it has written.

    `check`, `write` and `forget` are retried for as long as they raise `Unreachable`. If you
    override `open`, call `super().open()` last.

    Args:
        server: names the server in messages, so it must hold no secret.
        max_held: how many bytes a task may hold while it waits for checkpoints to commit.
        connect_timeout: how long to wait for a server that has not yet answered in this run.
    """

    def __init__(
        self, server: str, *, max_held: int = MAX_HELD, connect_timeout: Duration = 10
    ) -> None:
        super().__init__(max_held)
        self.__server = server
        self.__connect_timeout = seconds("connect_timeout", connect_timeout, zero=True)

    def open(self) -> None:
        super().open()
        self.__outage = Outage(self, self.__server, self.__connect_timeout)
        if not self.task.reopened:
            self.__outage.persist(self.check)

    def check(self) -> None:
        """Runs in each task when a run starts. Raise here if the address or the target is wrong."""

    def encode(self, tup: Tuple) -> bytes:
        """Returns a tuple's record. Raise for whatever the server would refuse in `write`.

        The tuple then goes to `errors`. A dead letter is tried again, in ever simpler versions.

        Args:
            tup: the sink's input.
        """
        raise NotImplementedError

    def write(self, writer: str, checkpoint: int, records: list[bytes]) -> None:
        """In one transaction, stores the records and sets the writer's mark to `checkpoint`.

        It must do nothing if the mark is already at or past `checkpoint`.

        Args:
            writer: the id under which to keep the mark. In a recovery it is an earlier task's.
            checkpoint: a number that grows from call to call of one writer, and needs 64 bits.
            records: what `encode` returned, in order.
        """
        raise NotImplementedError

    def forget(self, before: int, needed: Set[str]) -> None:
        """May delete old marks. It runs in one task when a run starts. By default they all stay.

        Delete only the marks of this topology and step, since others may be resumed at any time.

        Args:
            before: marks that last changed before this time, in epoch seconds, may go.
            needed: the writers whose marks must stay, however old.
        """

    def _record(self, tup: Tuple) -> tuple[Any, int]:
        record = self.encode(tup)
        if not isinstance(record, bytes):
            raise TypeError(f"encode() must return bytes, not a {type(record).__name__}.")
        return record, len(record)

    def _write_once(self, writer: str, checkpoint: int, records: list[Any]) -> None:
        self.__outage.persist(lambda: self.write(writer, checkpoint, records))

    def _forget(self, before: int, needed: set[str]) -> None:
        self.__outage.persist(lambda: self.forget(before, needed))
