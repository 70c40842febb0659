"""Assigns a task's partitions to its consumer, and tells the engine which are caught up."""

from collections.abc import Collection, Mapping
from typing import Any

from rainband.topology.components.base import Spout
from rainband.topology.components.context import PartitionState

from .brokers import Key, prefetch_metadata
from .partitions import ENDLESS, PartitionProgress
from .topics import Topics


class AssignedPartitions:
    """The partitions that a task reads. `partitions` may be replaced until `start` fetches any."""

    def __init__(
        self, spout: Spout, consumer: Any, topics: Topics, keys: list[Key], *, follow: bool
    ) -> None:
        self.partitions: dict[Key, PartitionProgress] = {}
        self.started = False
        self._spout = spout
        self._consumer = consumer
        self.saved: Mapping[Key, int] = {}  # the offsets that no fault can rewind past
        self._topics = topics
        self._keys = keys  # the partitions of all tasks, when this task opened
        self._follow = follow

    def start(self) -> None:
        self.started = True
        if not self.partitions:
            self._spout.mark_partition(None, "ended")
        self._assign(list(self.partitions.values()))

    def adopt(self, keys: list[Key]) -> None:
        """Starts reading any new partitions among `keys` that belong to this task."""
        if not self._follow:
            return
        initial_count = {topic: number + 1 for topic, number in self._keys}
        mine = self._topics.owned(keys, self._spout.task)
        initial_count |= {
            key[0]: partition.initial_count for key, partition in self.partitions.items()
        }
        new = [
            PartitionProgress(key, 0, ENDLESS, initial_count.get(key[0], 0), 0)
            for key in mine
            if key not in self.partitions
        ]
        self.partitions |= {partition.key: partition for partition in new}
        self._assign(new)

    def drop(self, topics: Collection[str]) -> list[Key]:
        """Stops reading topics that were deleted. Returns the partitions that had more to read."""
        gone = [partition for key, partition in self.partitions.items() if key[0] in topics]
        unread = [
            p.key for p in gone if self.saved.get(p.key, 0) < min(max(p.end, p.offset), p.stop)
        ]
        for partition in gone:
            del self.partitions[partition.key]
            if partition.state != "ended":
                self.mark(partition, "ended")
                self._consumer.incremental_unassign([_topic_partition(partition)])
        self._keys = [key for key in self._keys if key[0] not in topics]
        self._end_if_done()
        return unread

    def restart(self, partition: PartitionProgress, offset: int) -> None:
        self._consumer.incremental_unassign([_topic_partition(partition)])
        partition.offset = min(offset, partition.stop)
        self._assign([partition])

    def mark(self, partition: PartitionProgress, state: PartitionState) -> None:
        """Reports a partition's state to the engine.

        "caught_up" is reported every time, since only time in which the spout checked counts as
        idle.
        """
        if partition.state != "ended" and (state, partition.state) != ("behind", "behind"):
            partition.state = state
            self._spout.mark_partition(partition.key, state)

    def mark_all_behind(self) -> None:
        for partition in self.partitions.values():
            self.mark(partition, "behind")

    def reached_eof(self, partition: PartitionProgress, offset: int) -> None:
        """Handles a partition's EOF event: the consumer has delivered all it may up to `offset`."""
        # This steps over transaction markers and aborted records, which are never delivered.
        partition.offset = max(partition.offset, offset)
        _, end = self._consumer.get_watermark_offsets(_topic_partition(partition), cached=True)
        partition.end = max(end, partition.end)
        self.update_state(partition)

    def update_state(self, partition: PartitionProgress) -> None:
        """Sets a partition's state by comparing its offset with its stop and its end.

        The end includes open transactions, so a partition that is blocked by one is not caught up.
        """
        if partition.offset >= partition.stop:
            self.finish(partition)
        else:
            self.mark(partition, "caught_up" if partition.offset >= partition.end else "behind")

    def finish(self, partition: PartitionProgress) -> None:
        if partition.state != "ended":
            partition.offset = partition.stop
            self.mark(partition, "ended")
            self._consumer.incremental_unassign([_topic_partition(partition)])
            self._end_if_done()

    def _assign(self, partitions: list[PartitionProgress]) -> None:
        for partition in partitions:
            partition.state = "behind" if partition.offset < partition.stop else "ended"
            self._spout.mark_partition(partition.key, partition.state)
        if places := [_topic_partition(p) for p in partitions if p.state != "ended"]:
            self._consumer.incremental_assign(places)
            prefetch_metadata(self._consumer, {place.topic for place in places})
        self._end_if_done()

    def _end_if_done(self) -> None:
        if not self._follow and all(p.state == "ended" for p in self.partitions.values()):
            self._spout.end()


def _topic_partition(partition: PartitionProgress) -> Any:
    from confluent_kafka import TopicPartition

    return TopicPartition(*partition.key, partition.offset)
