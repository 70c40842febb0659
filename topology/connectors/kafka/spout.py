"""Reads Kafka topics from positions that can be rewound."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import wait
from operator import countOf
from typing import Any

from rainband.topology.components.base import Outputs, Spout
from rainband.topology.components.chained import unchained
from rainband.topology.core import checks
from rainband.topology.core.times import Duration, seconds

from ..common.outages import Unreachable
from ..common.spout_arguments import Include, Start, sources, starts_at_latest
from .assignment import AssignedPartitions
from .brokers import SLICE, Brokers, Key, in_a_thread
from .group import OffsetPublisher
from .partitions import NO_PARTITION, OffsetRange, PartitionProgress, Position, plan, unowned
from .probes import Probes, survey
from .reading import Fields, Format, RecordDecoder
from .settings import ClientSettings, topic_name

_BATCH = 512
_LONG_CALL = 0.05
_SERVICE_INTERVAL = 0.05
_LAST_WAIT = 2.0  # seconds to wait, on closing, for the last offsets to be published

_REFUSED = {
    "group.id": "group= names the group",
    "group.protocol": "Rainband assigns the partitions, and joins no group",
    "enable.auto.commit": "it would publish the offsets of records that are not yet processed",
    "auto.commit.enable": "it would publish the offsets of records that are not yet processed",
    "auto.offset.reset": "it would silently skip or repeat records; see start= and skip_lost=",
    "enable.partition.eof": "the spout must know when a partition is caught up",
}
_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
}
_DEFAULTS = {
    "isolation.level": "read_committed",
    "queued.max.messages.kbytes": 16 * 1024,
    "fetch.queue.backoff.ms": 10,  # the default of 1 s would starve a fast spout
    "fetch.wait.max.ms": 100,
    "session.timeout.ms": 3000,  # no group is joined, so this only limits a commit's wait
}


class KafkaSpout(Spout):
    """Emits the records of Kafka topics. Its tasks divide the partitions, and discover new ones.

    The spout can rewind: under checkpoints each record counts exactly once, and under tuple trees
    at least once. If records are deleted before they are read, the run fails. A record that cannot
    be decoded goes to `errors`.

    Args:
        servers: the bootstrap brokers, as "host:9092", separated by commas or in a list.
        topics: a topic, or a list of them.
        format: "json", "text", "bytes", or a function that decodes the record's bytes.
        fields: the members of a JSON object, as names, `{name: type}` or a record class; or the
            names of what a function returns. "address.city" reaches into a nested object. By
            default there is one field, `value`.
        include: extra fields to emit, from "key", "topic", "partition", "offset", "timestamp",
            "headers" and "tombstone". `{field: which}` renames them.
        key_format: like `format`, but for the key.
        tombstones: whether to emit a record that has no value, with None for it, or to skip it.
        start: "earliest" or "latest": where to begin a topic that has no saved position.
        follow: if False, the spout ends after the records that existed when it first started.
        skip_lost: whether to continue from a partition's first record if the saved offset is gone,
            instead of failing the run.
        group: the consumer group to which offsets are published, for tools that monitor lag. The
            default is `rainband.<topology>.<step>`.
        discover_every: how often to look for new partitions.
        config: librdkafka's settings. Any that would break a guarantee is refused.
        connect_timeout: how long to wait for brokers that have not yet answered in this run.
    """

    def __init__(
        self,
        servers: str | Sequence[str],
        topics: str | Iterable[str],
        *,
        format: Format = "json",
        fields: Fields | None = None,
        include: Include = (),
        key_format: Format = "text",
        tombstones: bool = False,
        start: Start = "earliest",
        follow: bool = True,
        skip_lost: bool = False,
        group: str | None = None,
        discover_every: Duration = 10,
        config: Mapping[str, Any] | None = None,
        connect_timeout: Duration = 30,
    ) -> None:
        self._settings = ClientSettings("KafkaSpout", servers, config, _REFUSED, connect_timeout)
        self._topics = sources("topics", topics, topic_name)
        self._decoder = RecordDecoder(format, fields, include, key_format)
        self.outputs: Outputs = self._decoder.outputs
        self._latest, self._follow = starts_at_latest(start, follow), follow
        self._tombstones, self._skip_lost = tombstones, skip_lost
        self._group_name = None if group is None else checks.name("a group", group)
        self._discover_every = seconds("discover_every", discover_every)

    def __repr__(self) -> str:
        return f"KafkaSpout({self._settings.servers!r}, {self._topics!r})"

    def open(self) -> None:
        self._read, self._read_all = self._decoder.readers()
        self._messages: list[Any] = []
        self._batch_size = 1
        self._next_service = 0.0
        self._brokers = Brokers(self, self._settings)
        try:
            self._keys, self._ranges = self._survey()
            self._brokers.outage.persist(self._connect)
        except BaseException:
            self._brokers.close()  # no close() follows, and the client would keep connecting
            raise
        self._plan({})

    def seek(self, positions: dict[Any, Any]) -> None:
        positions = unchained(positions)
        saved = {key for key in positions if key[0] in self._topics and key[1] != NO_PARTITION}
        if saved.difference(self._keys):  # the broker that answered may have been behind
            self._keys, self._ranges = self._survey(saved)
        for topic, number in saved.difference(self._keys):
            if not self._skip_lost:
                raise LookupError(
                    f"{topic!r} no longer has a partition {number}, so it has been made anew. "
                    "Start afresh, or give skip_lost=True."
                )
        self._plan(positions)

    def positions(self) -> dict[Any, Any]:
        partitions = self._assignment.partitions
        return self._unowned | {key: partition.position() for key, partition in partitions.items()}

    def committed(self, positions: dict[Any, Any]) -> None:
        self._unsaved = False
        self._group.publish({k: at[0] for k, at in positions.items() if k[1] != NO_PARTITION})

    def backlog(self) -> int:
        return sum(partition.unread() for partition in self._assignment.partitions.values())

    def next_tuple(self) -> None:
        began = time.monotonic()
        if began >= self._next_service:
            self._next_service = began + _SERVICE_INTERVAL
            # Not in `open`, since `seek` and the saved watermarks come after that.
            if not self._assignment.started:
                self._assignment.start()
            self._probes.service(began)
            self._group.service()
        while not self._unsaved:
            self._messages = self._messages or self._consumer.consume(_BATCH, 0)
            if not self._messages or self._emit_some() or time.monotonic() > began + _LONG_CALL:
                break

    def close(self) -> None:
        self._messages = []
        closing = self._group.close(), in_a_thread(self._consumer.close)
        wait(closing, SLICE if self._probes.down else _LAST_WAIT)
        self._brokers.close()

    def _survey(self, expected: Collection[Key] = ()) -> tuple[list[Key], dict[Key, OffsetRange]]:
        brokers = self._brokers
        stable = str(self._settings.config.get("isolation.level")).lower() != "read_uncommitted"
        return brokers.outage.persist(
            lambda: survey(brokers, self._topics, self.task, expected, stable=stable)
        )

    def _connect(self) -> None:
        from confluent_kafka import Consumer

        group = self._group_name or f"rainband.{self.task.topology}.{self.task.component}"
        fixed = _FIXED | {"group.id": group}
        self._consumer = self._brokers.client(Consumer, _DEFAULTS, fixed)
        self._group = OffsetPublisher(
            self._brokers.client(Consumer, _DEFAULTS, fixed), group, self.log
        )

    def _plan(self, saved: Mapping[Key, Position]) -> None:
        planned = plan(self._keys, self._ranges, saved, latest=self._latest, follow=self._follow)
        self._assignment = AssignedPartitions(self, self._consumer, self._keys, follow=self._follow)
        self._assignment.partitions = planned
        self._unowned = unowned(self._keys, planned, saved) if self._latest else {}
        self._probes = Probes(self._brokers, self._topics, self._assignment, self._discover_every)
        # Emit nothing until looked-up offsets are saved, or a rollback would look up different
        # ones.
        self._unsaved = any(partition.looked_up for partition in planned.values())

    def _emit_some(self) -> bool:
        """Emits a batch, which shrinks if the next step is slow: a checkpoint waits for this."""
        messages, self._messages = (
            self._messages[: self._batch_size],
            self._messages[self._batch_size :],
        )
        began = self.now()
        emitted = self._emit_fast(messages) or self._emit_each(messages)
        slow = self.now() - began > _LONG_CALL
        self._batch_size = (
            max(self._batch_size // 4, 1) if slow else min(2 * self._batch_size, _BATCH)
        )
        return emitted

    def _emit_fast(self, messages: list[Any]) -> bool:
        """The fast path, with no Python call per record to decode it.

        Returns False unless all the records are valid, of one partition, and short of its stop.
        """
        last, kind = messages[-1], type(messages[-1])
        wanted = [(kind.partition, last.partition())]
        wanted += [(kind.topic, last.topic())] if len(self._topics) > 1 else []
        alike = (countOf(map(part, messages), value) == len(messages) for part, value in wanted)
        if not self._read_all or any(map(kind.error, messages)) or not all(alike):
            return False
        partition = self._assignment.partitions[last.topic(), last.partition()]
        if last.offset() + 1 >= partition.stop:
            return False
        try:
            rows = self._read_all(messages)
        except Exception:
            return False
        self._assignment.mark(partition, "behind")
        self.emit_many(rows, partition=partition.key)
        partition.offset = last.offset() + 1
        return True

    def _emit_each(self, messages: list[Any]) -> bool:
        emit, read, tombstones = self.emit, self._read, self._tombstones
        assignment, topic, number, emitted = self._assignment, "", -1, False
        for message in messages:
            if message.error() is not None:
                self._take_event(message)
                number = -1
                continue
            if message.partition() != number or message.topic() != topic:
                topic, number = message.topic(), message.partition()
                partition = assignment.partitions[topic, number]
                key, stop = partition.key, partition.stop
                assignment.mark(partition, "behind")
            offset, data = message.offset(), message.value()
            if offset >= stop:
                assignment.finish(partition)
                continue
            if data is not None or tombstones:
                emitted = True
                try:
                    values = read(message, data)
                except Exception as error:
                    self._refuse(message, error)
                else:
                    emit(values, partition=key)
            partition.offset = offset = offset + 1
            if offset == stop:
                assignment.finish(partition)
        return emitted

    def _refuse(self, message: Any, cause: Exception) -> None:
        parts = ("topic", "partition", "offset", "key", "value")
        record = {part: getattr(message, part)() for part in parts}
        error = ValueError(
            f"{record['topic']!r}, partition {record['partition']}, offset {record['offset']}, "
            f"cannot be read: {type(cause).__name__}: {cause}"
        )
        error.__cause__ = cause
        self.reject(record, error)

    def _take_event(self, message: Any) -> None:
        error = message.error()
        partition = self._assignment.partitions.get((message.topic(), message.partition()))
        if partition is not None and partition.state == "ended":
            return
        if partition is not None and error.name() == "_PARTITION_EOF":
            self._assignment.reached_eof(partition, message.offset())
        elif partition is not None and error.name() == "_AUTO_OFFSET_RESET":
            self._handle_lost_offset(partition)
        elif error.fatal() or error.name() in ("_BAD_MSG", "_BAD_COMPRESSION", "_NOT_IMPLEMENTED"):
            raise OSError(f"{message.topic()!r} cannot be read: {error.str()}. Check the brokers.")
        else:
            problem = self._brokers.explain(error, f"the topic {message.topic()!r}")
            if not isinstance(problem, Unreachable):
                raise problem
            self._probes.report(problem)

    def _handle_lost_offset(self, partition: PartitionProgress) -> None:
        key = partition.key
        lost = (
            f"Offset {partition.offset:,} of {key[0]!r}, partition {key[1]}, is gone: records were "
            "deleted before they were read, or the topic was made anew."
        )
        if not self._skip_lost:
            raise LookupError(
                f"{lost} To go on from the first that is left, give skip_lost=True. Keep the "
                "topic's retention longer than any pause."
            )
        first = self._survey([key])[1][key].first
        self.log.warning("%s Going on from offset %d.", lost, first)
        self._assignment.restart(partition, first)
