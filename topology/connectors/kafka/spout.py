"""Reads Kafka topics from positions that can be rewound."""

import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import wait
from typing import Any

from rainband.topology.components.base import Outputs, Spout
from rainband.topology.components.chained import unchained
from rainband.topology.core import checks
from rainband.topology.core.times import Duration, seconds

from ..common.background import SLICE, in_a_thread
from ..common.outages import Unreachable
from ..common.spout_arguments import Include, Start, starts_at_latest
from .assignment import AssignedPartitions
from .avro.registry import Registries, RegistryDown
from .brokers import Brokers, Key, MissingTopic
from .debezium.format import Debezium
from .emitting import BATCH, LONG_CALL, Emitter
from .group import OffsetPublisher
from .partitions import OffsetRange, PartitionProgress, Position, plan, unowned
from .probes import Probes, survey
from .reading import Fields, Format, RecordDecoder
from .settings import CONSUMER_DEFAULTS, CONSUMER_FIXED, CONSUMER_REFUSED, ClientSettings
from .topics import NO_PARTITION, Topics

_SERVICE_INTERVAL = 0.05
_LAST_WAIT = 2.0  # seconds to wait, on closing, for the last offsets to be published


class KafkaSpout(Spout):
    """Emits the records of Kafka topics. Its tasks divide the partitions, and discover new ones.

    The spout can rewind: under checkpoints each record counts exactly once, and under tuple trees
    at least once. If records are deleted before they are read, the run fails. A record that cannot
    be decoded goes to `errors`.

    Args:
        servers: the bootstrap brokers, as "host:9092", separated by commas or in a list.
        topics: a topic, a list of them, or a compiled pattern that their whole names match.
        format: "json", "text", "bytes", an `Avro`, a `Debezium`, or a function that decodes the
            record's bytes.
        fields: the members of an object, as names, `{name: type}` or a record class; or the names
            of what a function returns. "address.city" reaches into a nested object. By default
            there is one field, `value`, or those of an `Avro`'s schema.
        key: for `Debezium`, the field or fields that identify a row of the spout's `Table`.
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
        discover_every: how often to look for new partitions, and for new topics that match.
        config: librdkafka's settings. Any that would break a guarantee is refused.
        connect_timeout: how long to wait for brokers that have not yet answered in this run.
    """

    def __init__(
        self,
        servers: str | Sequence[str],
        topics: str | Iterable[str] | re.Pattern[str],
        *,
        format: Format | Debezium = "json",
        fields: Fields | None = None,
        key: str | Sequence[str] | None = None,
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
        self._settings = ClientSettings(
            "KafkaSpout", servers, config, CONSUMER_REFUSED, connect_timeout
        )
        self._topics = Topics(topics)
        self._decoder = RecordDecoder(format, fields, include, key_format, key)
        self.outputs: Outputs = self._decoder.outputs
        self._latest, self._follow = starts_at_latest(start, follow), follow
        self._tombstones, self._skip_lost = tombstones, skip_lost
        self._group_name = None if group is None else checks.name("a group", group)
        self._discover_every = seconds("discover_every", discover_every)

    def __repr__(self) -> str:
        return f"KafkaSpout({self._settings.servers!r}, {self._topics!r})"

    def output_types(self) -> Mapping[str, object]:
        """Returns the types that `fields`, an Avro schema or `include` give the fields."""
        return self._decoder.types()

    def open(self) -> None:
        self._next_service = 0.0
        self._brokers = Brokers(self, self._settings)
        self._registries = Registries(self, self._settings.connect_timeout)
        one_topic = self._topics.is_one
        try:
            readers = self._decoder.readers(self._registries.connect, one_topic=one_topic)
            self._find_partitions(set())
            self._check_pattern()
            self._brokers.outage.persist(self._connect)
        except BaseException:
            self._registries.close()
            self._brokers.close()  # no close() follows, and the client would keep connecting
            raise
        self._emitter = Emitter(
            self, readers, self._take_event, tombstones=self._tombstones, one_topic=one_topic
        )
        self._plan({})

    def seek(self, positions: dict[Any, Any]) -> None:
        positions = unchained(positions)
        saved = {key for key in positions if key[1] != NO_PARTITION and self._topics.has(key[0])}
        if saved.difference(self._keys):  # the broker that answered may have been behind
            saved = self._find_partitions(saved)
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
        offsets = {key: at[0] for key, at in positions.items() if key[1] != NO_PARTITION}
        self._assignment.saved = offsets
        self._group.publish(offsets)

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
        emitter = self._emitter
        while not self._unsaved and self._registries.is_due():
            emitter.messages = emitter.messages or self._consumer.consume(BATCH, 0)
            try:
                if not emitter.messages or emitter.emit_some(self._assignment):
                    break
            except RegistryDown as error:
                self._assignment.mark_all_behind()
                error.outage.failed(error)
            if time.monotonic() > began + LONG_CALL:
                break

    def close(self) -> None:
        self._emitter.messages = []
        self._registries.close()
        closing = self._group.close(), in_a_thread(self._consumer.close)
        wait(closing, SLICE if self._probes.down else _LAST_WAIT)
        self._brokers.close()

    def _find_partitions(self, saved: set[Key]) -> set[Key]:
        """Surveys the topics. Returns `saved` without those that a pattern may go on without."""
        while True:
            try:
                self._keys, self._ranges = self._survey(saved)
                return saved
            except MissingTopic as error:
                self._forget(error, {topic for topic, _ in saved if topic in error.topics})
                saved = {key for key in saved if key[0] not in error.topics}

    def _survey(self, expected: Collection[Key] = ()) -> tuple[list[Key], dict[Key, OffsetRange]]:
        brokers = self._brokers
        stable = str(self._settings.config.get("isolation.level")).lower() != "read_uncommitted"
        return brokers.outage.persist(
            lambda: survey(brokers, self._topics, self.task, expected, stable=stable)
        )

    def _connect(self) -> None:
        from confluent_kafka import Consumer

        group = self._group_name or f"rainband.{self.task.topology}.{self.task.component}"
        fixed = CONSUMER_FIXED | {"group.id": group}
        self._consumer = self._brokers.client(Consumer, CONSUMER_DEFAULTS, fixed)
        self._group = OffsetPublisher(
            self._brokers.client(Consumer, CONSUMER_DEFAULTS, fixed), group, self.log
        )

    def _plan(self, saved: Mapping[Key, Position]) -> None:
        topics, keys, follow = self._topics, self._keys, self._follow
        planned = plan(topics, keys, self._ranges, saved, latest=self._latest, follow=follow)
        self._assignment = AssignedPartitions(self, self._consumer, topics, keys, follow=follow)
        self._assignment.partitions = planned
        self._assignment.saved = {key: position[0] for key, position in saved.items()}
        self._unowned = unowned(keys, planned, saved) if self._latest and not topics.pattern else {}
        if begun := topics.begun_key(self.task):
            self._unowned[begun] = 0, None if follow else 0, 0
        self._probes = Probes(
            self._brokers, topics, self._assignment, self._discover_every, self._drop
        )
        # Emit nothing until looked-up offsets are saved, or a rollback would look up different
        # ones.
        self._unsaved = any(partition.looked_up for partition in planned.values())

    def _check_pattern(self) -> None:
        if not self._keys and not (self.task.reopened or self.task.resumed):
            text = f"No topic that this user may see has a whole name that matches {self._topics!r}"
            if not self._follow:
                raise LookupError(f"{text}. Check the pattern.")
            self.log.warning("%s yet.", text)

    def _drop(self, error: MissingTopic) -> None:
        """Stops reading the topics that were deleted while the spout ran."""
        self._forget(error, {topic for topic, _ in self._assignment.drop(error.topics)})
        messages = self._emitter.messages
        self._emitter.messages = [one for one in messages if one.topic() not in error.topics]

    def _forget(self, error: MissingTopic, unread: Collection[str]) -> None:
        """Lets a pattern go on without deleted topics, unless they may have had unread records."""
        if not self._topics.pattern:
            raise error
        for topic in unread:
            lost = f"The topic {topic!r} has been deleted, and may have had unread records."
            if not self._skip_lost:
                raise LookupError(f"{lost} To go on without it, give skip_lost=True.")
            self.log.warning("%s Going on without it.", lost)
        self._topics.names = [name for name in self._topics.names if name not in error.topics]

    def _take_event(self, message: Any) -> None:
        error = message.error()
        partition = self._assignment.partitions.get((message.topic(), message.partition()))
        is_dropped = message.topic() and message.topic() not in self._topics.names
        if is_dropped or (partition is not None and partition.state == "ended"):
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
