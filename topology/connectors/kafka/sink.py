"""Writes tuples to a Kafka topic, exactly once."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import Duration
from rainband.topology.core.tuples import Tuple

from ..common.dead_letters import is_dead_letter
from ..common.table_keys import check_key
from ..common.write_ahead import MAX_HELD, WriteAheadSink
from .avro.format import Avro
from .avro.registry import Registries
from .brokers import Brokers, admin_class, kafka_error
from .reading import Format
from .settings import ClientSettings, topic_name
from .transactions import Transactions
from .writing import RecordEncoder, TopicLimits

_ALL_REPLICAS = "a transaction needs every replica in sync to have its records"
_REFUSED = {
    "transactional.id": "each task needs one of its own; transactional_id= gives their prefix",
    "enable.idempotence": "without it a retry would repeat records",
    "acks": _ALL_REPLICAS,
    "request.required.acks": _ALL_REPLICAS,
}


class KafkaSink(WriteAheadSink):
    """Writes a record for each tuple to a Kafka topic, in transactions.

    Under checkpoints, a `read_committed` consumer sees each record exactly once, after its
    checkpoint has committed. Under tuple trees it sees each at least once. A tuple that cannot be
    encoded, or that the topic would refuse, goes to `errors`.

    A `Table` is written with its key as the record's key, and a delete as a tombstone.

    Args:
        servers: the bootstrap brokers, as "host:9092", separated by commas or in a list.
        topic: the topic to write to, which must exist.
        format: "json", "text", "bytes", an `Avro`, or a function that returns bytes or text.
        value: the field to write; None in that field makes a tombstone. By default, JSON, Avro and
            a function take the whole tuple, while "text" and "bytes" take the one field that no
            other argument names.
        key: the field that holds the record's key. A `Table` needs none.
        key_format: an `Avro` for the key. By default, text and bytes are written as they are, and
            other keys as JSON.
        headers: the field that holds the record's headers, as a dict or as pairs.
        timestamp: the field that holds the record's time, as a datetime or epoch seconds.
        transactional_id: the prefix of the tasks' transactional ids, and of the consumer groups
            that record what they have written. The default is `rainband.<topology>.<step>.<topic>`.
            No other running sink may use it.
        max_held: how many bytes a task may hold while it waits for checkpoints to commit.
        config: librdkafka's settings. Any that would break a guarantee is refused.
        connect_timeout: how long to wait for brokers that have not yet answered in this run.
    """

    def __init__(
        self,
        servers: str | Sequence[str],
        topic: str,
        *,
        format: Format = "json",
        value: str | None = None,
        key: str | None = None,
        key_format: Avro | None = None,
        headers: str | None = None,
        timestamp: str | None = None,
        transactional_id: str | None = None,
        max_held: int = MAX_HELD,
        config: Mapping[str, Any] | None = None,
        connect_timeout: Duration = 30,
    ) -> None:
        super().__init__(max_held)
        self._settings = ClientSettings("KafkaSink", servers, config, _REFUSED, connect_timeout)
        self._topic = topic_name(topic)
        self._encoder = RecordEncoder(format, value, key, headers, timestamp, key_format)
        self._types: Mapping[str, object] = {}
        if transactional_id is not None:
            transactional_id = checks.name("a transactional id", transactional_id)
        self._prefix = transactional_id

    def __repr__(self) -> str:
        return f"KafkaSink({self._settings.servers!r}, {self._topic!r})"

    def open(self) -> None:
        super().open()
        self._brokers = Brokers(self, self._settings)
        self._writers: dict[int, Transactions] = {}
        self._registries = Registries(self, self._settings.connect_timeout)
        try:
            self._brokers.outage.persist(self._connect)
            self._encoder.open(self._registries.connect, self._topic, self._types)
        except BaseException:
            # No close() follows a failed open(), and the clients would keep connecting.
            self.close()
            raise

    def for_table(self, key: tuple[str, ...]) -> Self:
        """Returns a copy that writes a table's key as the record's, and a delete as a tombstone.

        Args:
            key: the fields of the table's key.
        """
        check_key("The KafkaSink", self._encoder.key, key)
        for name in ("partitioner", "topic.partitioner"):
            # The second of these picks a partition at random for the key "".
            if self._settings.config.get(name) in ("random", "consistent_random"):
                raise TopologyError(
                    f"With this {name!r}, the changes of one row could go to several partitions, "
                    "and lose their order. Leave it out, or set it to 'consistent'."
                )
        sink = copy.copy(self)
        sink._encoder = self._encoder.for_table(key)
        return sink

    def take_types(self, types: Mapping[str, object]) -> None:
        """Keeps the stream's types, from which an `Avro` with no schema makes one.

        Args:
            types: the annotation of each field whose type is known.
        """
        self._types = dict(types)

    def upsert_key(self) -> tuple[str, ...]:
        """Returns the key's fields, since consumers rely on the order of each key's records."""
        return self._encoder.key or ()

    def process(self, tup: Tuple) -> None:
        if tup._deleted or not is_dead_letter(tup):  # a letter's tombstone has nothing to clip
            record, size = self._encoder.record(tup, self._limits)
            self._hold(record, size)
        else:
            super().process(tup)

    def prepare(self, checkpoint: int) -> dict[str, Any] | None:
        self._writer(self.task.index).poll()  # or an idle producer's events would pile up
        self._brokers.listen()
        return super().prepare(checkpoint)

    def recover(self, tokens: list[Any]) -> None:
        super().recover(tokens)
        for task in self._writers.keys() - {self.task.index}:
            self._writers.pop(task).close()

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()
        self._registries.close()
        self._brokers.close()

    def _record(self, tup: Tuple) -> tuple[Any, int]:
        return self._encoder.record(tup, self._limits)

    def _write(self, token: dict[str, Any]) -> None:
        writer = self._writer(token["task"])
        self._brokers.outage.persist(
            lambda: writer.write(token["incarnation"], token["checkpoint"], token["records"])
        )

    def _connect(self) -> None:
        self._brokers.await_partitions([self._topic])
        self._limits = TopicLimits.of(self._topic_settings(), self._settings.config)
        self._writer(self.task.index).claim()

    def _topic_settings(self) -> dict[str, str]:
        brokers, resource = self._brokers, admin_class("ConfigResource")("topic", self._topic)
        asked = brokers.admin.describe_configs([resource], request_timeout=brokers.timeout)
        (answer,) = brokers.wait(asked).values()
        if (error := kafka_error(answer)) and error.name() == "TOPIC_AUTHORIZATION_FAILED":
            self.log.warning(
                "Without DescribeConfigs on %r, a record that the topic refuses fails the run "
                "instead of going to errors.",
                self._topic,
            )
            return {}
        entries = brokers.result(answer, f"the topic {self._topic!r}")
        return {name: entry.value for name, entry in entries.items() if entry.value is not None}

    def _writer(self, index: int) -> Transactions:
        """Returns the producer for task `index`. In recovery, task 0 writes for all the others."""
        if index not in self._writers:
            task = self.task
            prefix = self._prefix or f"rainband.{task.topology}.{task.component}.{self._topic}"
            name = f"{prefix}.{index}"
            self._writers[index] = Transactions(
                self._brokers, name, self._topic, task.incarnation, self._limits.size
            )
        return self._writers[index]
