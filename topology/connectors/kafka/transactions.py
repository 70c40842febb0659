"""Writes each prepared batch to Kafka exactly once.

Each task index has a transactional id, and a private consumer group of the same name. The metadata
of that group's one offset is the *mark*: for each incarnation of the task, the last checkpoint that
it wrote. The mark is updated in the same transaction as the records.

A new producer fences all earlier ones with its id, and the brokers commit or abort any transaction
that those left open. So the mark that it then reads is correct, and stays so until this producer is
fenced in turn. Whenever the outcome of a write is unknown, the remedy is the same: drop the
producer, make another, and read the mark.
"""

import contextlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Any

from ..common.background import SLICE, in_a_thread
from .brokers import Brokers, prefetch_metadata
from .writing import Record

_REMEMBERED = 32  # how many incarnations a mark lists
_FIRST_TIMEOUT = 2.0  # the initial timeout, in seconds, for reading or sending a mark
_SLOW = 3.0  # seconds without progress before the status reports a problem
_STUCK = 30.0  # seconds without progress before the producer is replaced
_CHUNK = 8192  # how many records are produced between checks for events, a stop or a rollback
_QUEUE = 64 * 2**20  # bytes; raised if a single record may be larger
_DEFAULTS = {
    "partitioner": "murmur2_random",  # so that a key goes where Java's producers put it
    # A transaction's first request often finds the previous one still ending.
    "retry.backoff.ms": 10,
}


@dataclass(frozen=True)
class Mark:
    owner: int  # the incarnation that wrote it
    written: dict[int, int]  # incarnation -> checkpoint, the most recent last

    def dumps(self) -> str:
        written = list(self.written.items())[-_REMEMBERED:]
        return json.dumps([self.owner, written], separators=(",", ":"))

    @classmethod
    def loads(cls, text: str | None) -> "Mark":
        owner, written = json.loads(text) if text else (0, [])
        return cls(owner, dict(written))


class Transactions:
    """Writes batches under the transactional id `name`.

    `incarnation` is that of the task doing the writing. In recovery, `name` may be another task's.
    """

    def __init__(
        self, brokers: Brokers, name: str, topic: str, incarnation: int, max_size: int
    ) -> None:
        self._brokers = brokers
        self._name = name
        self._topic = topic
        self._incarnation = incarnation
        self._max_size = max_size
        self._producer: Any = None
        self._mark = Mark(0, {})
        self._group: Any = None
        self._claimed = False
        self._timeout = _FIRST_TIMEOUT

    def claim(self) -> None:
        """Takes over the transactional id.

        Any entry for this incarnation is dropped from the mark, as simulated runs reuse the
        numbers.
        """
        with self._attempt():
            written = {k: v for k, v in self._mark.written.items() if k != self._incarnation}
            self._commit([], written)
        self._claimed = True

    def write(self, incarnation: int, checkpoint: int, records: Sequence[Record]) -> None:
        """Writes the records unless the mark shows that they are written.

        If this raises `Unreachable`, the outcome is unknown: call it again.
        """
        with self._attempt():
            written = dict(self._mark.written)
            if written.pop(incarnation, 0) < checkpoint:
                self._commit(records, written | {incarnation: checkpoint})

    def poll(self) -> None:
        if self._producer is not None:
            self._producer.poll(0)

    def close(self) -> None:
        self._producer = None  # the producer ends when its last reference goes

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[None]:
        from confluent_kafka import KafkaException

        try:
            if self._producer is None:
                self._connect()
            yield
        except KafkaException as error:
            cause = self._cause(error.args[0])
            self._abandon()
            subject = f"a write to {self._topic!r} by {self._name!r}"
            raise self._brokers.explain(cause, subject) from None
        except BaseException:
            self._abandon()
            raise

    def _cause(self, error: Any) -> Any:
        """Finds the real error. `produce` says only that the transaction failed; others say why."""
        from confluent_kafka import KafkaException

        if error.name() == "_STATE":
            try:
                self._producer.begin_transaction()
            except KafkaException as reason:
                return reason.args[0]
        return error

    def _abandon(self) -> None:
        """Drops the producer, after one try to abort: an open transaction blocks readers."""
        from confluent_kafka import KafkaException

        if self._producer is not None:
            with contextlib.suppress(KafkaException):
                self._producer.abort_transaction(5 * SLICE)
        self.close()

    def _connect(self) -> None:
        from confluent_kafka import Producer

        # A producer would try for ever to write to a topic that has been deleted.
        self._brokers.await_partitions([self._topic])
        # This also limits a batch, which the client would not split if the topic refused it.
        size = min(max(self._max_size, 1000), 10**9)
        fixed = {"transactional.id": self._name, "message.max.bytes": size}
        queue = {"queue.buffering.max.kbytes": max(_QUEUE, size) // 1024 + 1}
        self._producer = self._brokers.client(Producer, _DEFAULTS | queue, fixed)
        prefetch_metadata(self._producer, [self._topic])
        self._repeat("start transactions", lambda: self._producer.init_transactions(SLICE))
        self._mark = self._read_mark()
        if self._claimed and self._mark.owner > self._incarnation:
            raise RuntimeError(
                f"A newer task has taken over the transactional id {self._name!r}. If another "
                "topology of this name writes to this topic, give one of them transactional_id=."
            )

    def _read_mark(self) -> Mark:
        from confluent_kafka import Consumer, TopicPartition

        fixed = {
            "group.id": self._name,
            "enable.auto.commit": False,
            "isolation.level": "read_committed",  # so it waits for a mark that is being committed
        }
        with contextlib.closing(self._brokers.client(Consumer, {}, fixed)) as consumer:
            self._group = consumer.consumer_group_metadata()
            with self._growing_timeout() as timeout:
                (found,) = consumer.committed([TopicPartition(self._topic, 0)], timeout)
        if found.error is not None:
            raise self._brokers.explain(found.error, f"the group {self._name!r}")
        return Mark.loads(found.metadata)

    def _commit(self, records: Sequence[Record], written: dict[int, int]) -> None:
        text = Mark(self._incarnation, written).dumps()
        self._producer.begin_transaction()
        for start in range(0, len(records), _CHUNK):
            if start:
                self.poll()
                self._brokers.pause()
            self._produce(records[start : start + _CHUNK])
        self._repeat("take records", lambda: self._producer.flush(SLICE))
        self._send_mark(text)
        self._repeat("commit", lambda: self._producer.commit_transaction(SLICE))
        self._mark = Mark.loads(text)

    def _send_mark(self, text: str) -> None:
        """Adds the mark to the transaction.

        This is never retried after a timeout, as the first request could land in the next
        transaction.
        """
        from confluent_kafka import TopicPartition

        offsets = [TopicPartition(self._topic, 0, 0, text)]
        with self._growing_timeout() as timeout:
            # If its coordinator goes down, the client may ignore the timeout and block for ever,
            # even when another broker has taken over.
            send = self._producer.send_offsets_to_transaction
            sent = in_a_thread(send, offsets, self._group, timeout)
            self._repeat("take the mark", lambda: len(wait([sent], SLICE).not_done), timeout)
            sent.result()

    @contextlib.contextmanager
    def _growing_timeout(self) -> Iterator[float]:
        """Yields the timeout for a call that cannot be resumed.

        A failure lengthens the next one.
        """
        began = time.monotonic()
        try:
            yield self._timeout
        except BaseException:
            self._timeout = min(max(2 * (time.monotonic() - began), self._timeout), _STUCK)
            raise

    def _produce(self, records: Sequence[Record]) -> None:
        topic, produce = self._topic, self._producer.produce
        for value, key, at, headers in records:
            try:
                if at or headers:
                    produce(topic, value, key, timestamp=at, headers=headers)
                else:
                    produce(topic, value, key)  # the client is slow to parse keywords
            except BufferError:
                self._repeat("take records", lambda: self._producer.flush(SLICE))
                produce(topic, value, key, timestamp=at, headers=headers)

    def _repeat(self, what: str, call: Callable[[], int | None], limit: float = _STUCK) -> None:
        """Repeats a short call until it succeeds, or has made no progress for `limit` seconds.

        `call` may return how many records are left.
        """
        from confluent_kafka import KafkaException

        since = told = time.monotonic()
        left = None
        while True:
            before = left
            try:
                if not (left := call()):
                    return
            except KafkaException as error:
                if not error.args[0].retriable():
                    raise
            self.poll()
            self._brokers.pause()
            now = time.monotonic()
            if left != before:
                since = told = now
            elif now - told >= _SLOW:
                told, unreachable = now, self._brokers.unreachable(f"it does not {what}")
                if now - since >= limit:
                    raise unreachable
                self._brokers.outage.failed(unreachable)
