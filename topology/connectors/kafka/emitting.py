"""Emits the records that a task's consumer has fetched."""

from collections.abc import Callable
from operator import countOf
from typing import Any

from rainband.topology.components.base import Spout

from .assignment import AssignedPartitions
from .avro.registry import RegistryDown
from .reading import Readers

BATCH = 512
LONG_CALL = 0.05


class Emitter:
    """`messages` are fetched but not yet emitted. `on_event` gets those that are no records."""

    def __init__(
        self,
        spout: Spout,
        readers: Readers,
        on_event: Callable[[Any], None],
        *,
        tombstones: bool,
        one_topic: bool,
    ) -> None:
        self.messages: list[Any] = []
        self._spout, self._readers, self._on_event = spout, readers, on_event
        self._tombstones, self._one_topic = tombstones, one_topic
        self._batch_size = 1

    def emit_some(self, assignment: AssignedPartitions) -> bool:
        """Emits a batch, which shrinks if the next step is slow: a checkpoint waits for this.

        If a schema registry is down, it raises `RegistryDown`, and keeps the rest of the batch.
        """
        size, spout = self._batch_size, self._spout
        messages, self.messages = self.messages[:size], self.messages[size:]
        began = spout.now()
        emitted = self._emit_fast(messages, assignment) or self._emit_each(messages, assignment)
        slow = spout.now() - began > LONG_CALL
        self._batch_size = max(size // 4, 1) if slow else min(2 * size, BATCH)
        return emitted

    def _emit_fast(self, messages: list[Any], assignment: AssignedPartitions) -> bool:
        """The fast path, with no Python call per record to check and emit it.

        Returns False unless all the records are valid, of one partition, and short of its stop.
        """
        last, kind, read_all = messages[-1], type(messages[-1]), self._readers.read_all
        wanted = [(kind.partition, last.partition())]
        wanted += [] if self._one_topic else [(kind.topic, last.topic())]
        alike = (countOf(map(part, messages), value) == len(messages) for part, value in wanted)
        if not read_all or any(map(kind.error, messages)) or not all(alike):
            return False
        partition = assignment.partitions[last.topic(), last.partition()]
        if last.offset() + 1 >= partition.stop:
            return False
        try:
            rows = read_all(messages)
        except RegistryDown:
            self.messages[:0] = messages
            raise
        except Exception:
            return False
        assignment.mark(partition, "behind")
        self._spout.emit_many(rows, partition=partition.key)
        partition.offset = last.offset() + 1
        return True

    def _emit_each(self, messages: list[Any], assignment: AssignedPartitions) -> bool:
        read, is_table = self._readers.read, self._readers.is_table
        emit = self._emit_changes if is_table else self._spout.emit
        tombstones = self._tombstones or is_table
        topic, number, emitted = "", -1, False
        for at, message in enumerate(messages):
            if message.error() is not None:
                self._on_event(message)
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
                try:
                    values = read(message, data)
                except RegistryDown:
                    self.messages[:0] = messages[at:]
                    raise
                except Exception as error:
                    emitted = True
                    self._refuse(message, error)
                else:
                    emitted = emitted or not is_table or bool(values)
                    emit(values, partition=key)
            partition.offset = offset = offset + 1
            if offset == stop:
                assignment.finish(partition)
        return emitted

    def _emit_changes(self, changes: Any, *, partition: Any) -> None:
        for op, values, unchanged, version in changes:
            self._spout.emit_change(
                op, values, unchanged=unchanged, version=version, partition=partition
            )

    def _refuse(self, message: Any, cause: Exception) -> None:
        parts = ("topic", "partition", "offset", "key", "value")
        record = {part: getattr(message, part)() for part in parts}
        error = ValueError(
            f"{record['topic']!r}, partition {record['partition']}, offset {record['offset']}, "
            f"cannot be read: {type(cause).__name__}: {cause}"
        )
        error.__cause__ = cause
        self._spout.reject(record, error)
