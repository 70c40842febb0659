"""Records of Kafka topics."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from operator import countOf
from typing import Any, Literal

from ...core import checks
from ...core.collector import PartitionState
from ...core.components import Spout
from ...core.errors import TopologyError
from ...core.times import Duration, seconds
from ..outages import Unreachable
from .brokers import SLICE, Brokers, Key
from .group import Group
from .partitions import ENDLESS, Extent, Partition, Position, owned, plan
from .reading import Fields, Format, Reading
from .settings import Settings, topic_name

_BATCH = 512
_LONG_CALL = 0.05
_CHORES = 0.05
_PROBE = 0.5  # between two questions about where the partitions end
_LAST_WAIT = 2.0  # for the last offsets to be published
_STALE = 2.0  # an answer that is older than this does not show that a partition is caught up

_REFUSED = {
    "group.id": "group= names the group",
    "group.protocol": "Rainband assigns the partitions, and joins no group",
    "enable.auto.commit": "it would publish the offsets of records that are not done with",
    "auto.commit.enable": "it would publish the offsets of records that are not done with",
    "auto.offset.reset": "it would skip or repeat records unseen; see start= and skip_lost=",
    "enable.partition.eof": "the spout must know when a partition is caught up",
}
_DEFAULTS = {
    "isolation.level": "read_committed",
    "queued.max.messages.kbytes": 16 * 1024,
    "fetch.queue.backoff.ms": 10,  # the client's own second would leave a fast spout with nothing
    "fetch.wait.max.ms": 100,
    "session.timeout.ms": 3000,  # with no session, only how long a commit waits for the brokers
}


class KafkaSpout(Spout):
    """Emits the records of Kafka topics. Its tasks share the partitions, and find new ones.

    It can rewind: under checkpoints each record counts exactly once, and under tuple trees at
    least once. If records are deleted before it has read them, the run fails. A record that
    cannot be decoded goes to `errors`.

    Args:
        format: "json", "text", "bytes", or a function of the record's bytes.
        fields: the members of a JSON object, as names or `{name: type}`, or the names of what a
            function returns. Without it there is one field, `value`.
        include: more fields, from "key", "topic", "partition", "offset", "timestamp", "headers"
            and "tombstone". `{field: which}` renames them.
        key_format: as `format`, for the key.
        tombstones: whether a record with no value is emitted, with None for it, or skipped.
        start: where to begin a topic that has no saved position.
        bounded: whether to end where the partitions ended at the start.
        skip_lost: whether to go on from a partition's first record if its position is gone.
        group: where offsets are published for lag tools; by default `rainband.topology.step`.
        discover_every: how often to look for new partitions.
        config: librdkafka's settings.
        connect_timeout: how long to wait for brokers that have not yet answered in this run.
    """

    def __init__(
        self,
        servers: str | Sequence[str],
        topics: str | Sequence[str],
        *,
        format: Format = "json",
        fields: Fields | None = None,
        include: Sequence[str] | Mapping[str, str] = (),
        key_format: Format = "text",
        tombstones: bool = False,
        start: Literal["earliest", "latest"] = "earliest",
        bounded: bool = False,
        skip_lost: bool = False,
        group: str | None = None,
        discover_every: Duration = 10,
        config: Mapping[str, Any] | None = None,
        connect_timeout: Duration = 30,
    ) -> None:
        self._settings = Settings("KafkaSpout", servers, config, _REFUSED, connect_timeout)
        names = topics if isinstance(topics, list | tuple) and topics else [topics]
        self.topics = sorted(set(map(topic_name, names)))
        self._reading = Reading(format, fields, include, key_format)
        self.outputs = self._reading.outputs
        if start not in ("earliest", "latest"):
            raise TopologyError(f"start must be 'earliest' or 'latest', not {start!r}.")
        if start == "latest" and bounded:
            raise TopologyError("A bounded spout that starts at 'latest' would read nothing.")
        self._latest, self._bounded = start == "latest", bounded
        self._tombstones, self._skip_lost = tombstones, skip_lost
        self._group_name = None if group is None else checks.name("a group", group)
        self._discover_every = seconds("discover_every", discover_every)

    def __repr__(self) -> str:
        return f"KafkaSpout({self._settings.servers!r}, {self.topics!r})"

    def open(self) -> None:
        self._read, self._read_all = self._reading.reader(), self._reading.bulk_reader()
        self._messages: list[Any] = []
        self._stride = 1
        self._started = self._down = False
        self._next_chores = self._probed_at = 0.0
        self._discovered_at = time.monotonic()
        self._ends: Mapping[Key, Future[Any]] = {}
        self._described: Mapping[str, Future[Any]] = {}
        self._trouble: Unreachable | None = None  # from the consumer, since the last probe
        self._brokers = Brokers(self, self._settings)
        try:
            self._keys, self._extents = self._brokers.outage.persist(self._survey)
            self._connect()
        except BaseException:
            self._brokers.close()  # no close() follows, and the client would go on connecting
            raise
        self._plan({})

    def seek(self, positions: dict[Any, Any]) -> None:
        for topic, number in positions.keys() - self._keys:
            if topic in self.topics and not self._skip_lost:
                raise LookupError(
                    f"{topic!r} no longer has a partition {number}, so it has been made anew. "
                    "Start afresh, or give skip_lost=True."
                )
        self._plan(positions)

    def positions(self) -> dict[Any, Any]:
        return {key: partition.position() for key, partition in self._partitions.items()}

    def committed(self, positions: dict[Any, Any]) -> None:
        self._unsaved = False
        self._group.note({key: position[0] for key, position in positions.items()})
        if time.monotonic() - self._probed_at > _PROBE:  # paused or ended, so there are no chores
            self._group.publish()

    def lag(self) -> dict[Key, int]:
        """For each (topic, partition) of this task, its end offset less the spout's position."""
        return {k: max(min(p.end, p.stop) - p.offset, 0) for k, p in self._partitions.items()}

    def backlog(self) -> int:
        return sum(self.lag().values())

    def next_tuple(self) -> None:
        began = time.monotonic()
        if began >= self._next_chores:
            self._next_chores = began + _CHORES
            self._do_chores(began)
        while not self._unsaved:
            self._messages = self._messages or self._consumer.consume(_BATCH, 0)
            if not self._messages or self._emit_some() or time.monotonic() > began + _LONG_CALL:
                break

    def close(self) -> None:
        self._messages = []
        self._group.close(SLICE if self._down else _LAST_WAIT)
        self._brokers.close()

    # Starting.

    def _survey(self) -> tuple[list[Key], dict[Key, Extent]]:
        brokers = self._brokers
        keys = brokers.partitions(brokers.wait(brokers.ask_topics(self.topics)))
        mine = owned(keys, self.topics, self.task)
        stable = self._settings.config.get("isolation.level") != "read_uncommitted"
        asked = [
            brokers.ask_offsets(mine, first=True),
            brokers.ask_offsets(mine, stable=stable),
            brokers.ask_offsets(mine),
        ]
        found = [brokers.offsets(brokers.wait(answers)) for answers in asked]
        return keys, {key: Extent(*(offsets[key] for offsets in found)) for key in mine}

    def _plan(self, saved: Mapping[Key, Position]) -> None:
        self._partitions = plan(
            self._keys, self._extents, saved, latest=self._latest, bounded=self._bounded
        )
        # A rollback would look up other ends, so nothing is emitted until these are saved.
        self._unsaved = (self._latest or self._bounded) and any(
            saved.get(key) != partition.position() for key, partition in self._partitions.items()
        )

    def _connect(self) -> None:
        from confluent_kafka import Consumer

        group = self._group_name or f"rainband.{self.task.topology}.{self.task.component}"
        fixed = {
            "group.id": group,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
        }
        self._consumer = self._brokers.client(Consumer, _DEFAULTS, fixed)
        self._group = Group(self._consumer, group, self.log)

    def _start(self) -> None:
        """Not in `open`, since `seek` and the saved watermarks come after that."""
        self._started = True
        if not self._partitions:
            self.mark_partition(None, "ended")
        self._assign(list(self._partitions.values()))
        self._end_if_done()

    def _assign(self, partitions: list[Partition]) -> None:
        from confluent_kafka import TopicPartition

        for partition in partitions:
            partition.state = "behind" if partition.offset < partition.stop else "ended"
            self.mark_partition(partition.key, partition.state)
        places = [TopicPartition(*p.key, p.offset) for p in partitions if p.state != "ended"]
        if places:
            self._consumer.incremental_assign(places)

    # Records.

    def _emit_some(self) -> bool:
        """Few at a time if the next step is slow, since a checkpoint waits for the call to end."""
        messages, self._messages = self._messages[: self._stride], self._messages[self._stride :]
        began = self.now()
        emitted = self._emit_plain(messages) or self._emit_each(messages)
        slow = self.now() - began > _LONG_CALL
        self._stride = max(self._stride // 4, 1) if slow else min(2 * self._stride, _BATCH)
        return emitted

    def _emit_plain(self, messages: list[Any]) -> bool:
        """Sound records of one partition, short of its end, need no Python call each."""
        last, kind = messages[-1], type(messages[-1])
        wanted = (kind.partition, last.partition()), (kind.topic, last.topic())
        alike = (countOf(map(part, messages), value) == len(messages) for part, value in wanted)
        if not self._read_all or any(map(kind.error, messages)) or not all(alike):
            return False
        partition = self._partitions[last.topic(), last.partition()]
        if last.offset() + 1 >= partition.stop:
            return False
        try:
            rows = self._read_all(messages)
        except Exception:
            return False
        self._mark(partition, "behind")
        emit, key = self.emit, partition.key
        for row in rows:
            emit(row, partition=key)
        partition.offset = last.offset() + 1
        return True

    def _emit_each(self, messages: list[Any]) -> bool:
        emit, read, tombstones = self.emit, self._read, self._tombstones
        topic, number, emitted = "", -1, False
        for message in messages:
            if message.error() is not None:
                self._take_event(message)
                number = -1
                continue
            if message.partition() != number or message.topic() != topic:
                topic, number = message.topic(), message.partition()
                partition = self._partitions[topic, number]
                key, stop = partition.key, partition.stop
                self._mark(partition, "behind")
            offset, data = message.offset(), message.value()
            if offset >= stop:
                self._finish(partition)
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
                self._finish(partition)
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
        from confluent_kafka import TopicPartition

        error = message.error()
        partition = self._partitions.get((message.topic(), message.partition()))
        if partition is not None and partition.state == "ended":
            return
        if partition is not None and error.name() == "_PARTITION_EOF":
            # This steps over transaction markers and aborted records, which are never delivered.
            partition.offset = max(partition.offset, message.offset())
            _, end = self._consumer.get_watermark_offsets(
                TopicPartition(*partition.key), cached=True
            )
            self._compare(partition, max(end, partition.end))
        elif partition is not None and error.name() == "_AUTO_OFFSET_RESET":
            self._lose(partition)
        elif error.fatal() or error.name() in ("_BAD_MSG", "_BAD_COMPRESSION", "_NOT_IMPLEMENTED"):
            raise OSError(f"{message.topic()!r} cannot be read: {error.str()}. Check the brokers.")
        else:
            problem = self._brokers.explain(error, f"the topic {message.topic()!r}")
            if not isinstance(problem, Unreachable):
                raise problem
            self._trouble = problem
            self._doubt()

    def _lose(self, partition: Partition) -> None:
        from confluent_kafka import TopicPartition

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
        first = self._brokers.outage.persist(self._survey)[1][key].first
        self.log.warning("%s Going on from offset %d.", lost, first)
        self._consumer.incremental_unassign([TopicPartition(*key)])
        partition.offset = min(first, partition.stop)
        self._assign([partition])
        self._end_if_done()

    # How the partitions stand.

    def _mark(self, partition: Partition, state: PartitionState) -> None:
        """Being caught up is said again, since only time in which the spout looked counts."""
        if partition.state != "ended" and (state, partition.state) != ("behind", "behind"):
            partition.state = state
            self.mark_partition(partition.key, state)

    def _compare(self, partition: Partition, end: int) -> None:
        """`end` counts open transactions, so a partition that one blocks is not caught up."""
        partition.end = end
        if partition.offset >= partition.stop:
            self._finish(partition)
        else:
            self._mark(partition, "caught_up" if partition.offset >= end else "behind")

    def _doubt(self) -> None:
        for partition in self._partitions.values():
            self._mark(partition, "behind")

    def _finish(self, partition: Partition) -> None:
        from confluent_kafka import TopicPartition

        if partition.state != "ended":
            partition.offset = partition.stop
            self._mark(partition, "ended")
            self._consumer.incremental_unassign([TopicPartition(*partition.key)])
            self._end_if_done()

    def _end_if_done(self) -> None:
        if self._bounded and all(p.state == "ended" for p in self._partitions.values()):
            self.end()

    # Chores. None of them waits for an answer.

    def _do_chores(self, now: float) -> None:
        brokers = self._brokers
        if not self._started:
            self._start()
        brokers.listen()
        asked = [*self._ends.values(), *self._described.values()]
        fresh = now - self._probed_at < _STALE
        self._down |= brokers.was_cut_off()
        if self._down or not fresh:
            self._doubt()
        if not asked:
            if now - self._probed_at >= _PROBE and brokers.outage.is_due():
                self._probe(now)
        elif all(future.done() for future in asked):
            self._take_answers(fresh)

    def _probe(self, now: float) -> None:
        self._probed_at = now
        self._group.publish()
        self._ends = self._brokers.ask_offsets(self._partitions)
        # This also renews the client's list of leaders, which a failed probe does not.
        if self._down or now - self._discovered_at >= self._discover_every:
            self._discovered_at = now
            self._described = self._brokers.ask_topics(self.topics)

    def _take_answers(self, fresh: bool) -> None:
        brokers, ends, described, trouble = (
            self._brokers,
            self._ends,
            self._described,
            self._trouble,
        )
        self._ends, self._described, self._trouble = {}, {}, None
        try:
            keys = brokers.partitions(described)
            if not self._bounded:
                self._adopt(keys)
            for key, end in brokers.offsets(ends).items():
                self._partitions[key].end = end
                if fresh:
                    self._compare(self._partitions[key], end)
        except Unreachable as error:
            trouble = error
        self._down = trouble is not None
        if trouble is None:
            brokers.outage.answered()
        else:
            self._doubt()
            brokers.outage.failed(trouble)

    def _adopt(self, keys: list[Key]) -> None:
        originals = {topic: number + 1 for topic, number in self._keys}
        originals |= {key[0]: partition.originals for key, partition in self._partitions.items()}
        new = [
            Partition(key, 0, ENDLESS, originals[key[0]], 0)
            for key in owned(keys, self.topics, self.task)
            if key not in self._partitions
        ]
        self._partitions |= {partition.key: partition for partition in new}
        self._assign(new)
