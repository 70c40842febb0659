"""Decides which partitions a task reads, and from which offset to which."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from rainband.topology.components.context import PartitionState

from .brokers import Key
from .topics import NO_PARTITION, Topics

ENDLESS = 2**63

# What a checkpoint stores for a partition: the next offset, the offset to stop at if any, and how
# many partitions the topic had at the start.
Position = tuple[int, int | None, int]


@dataclass(slots=True)
class PartitionProgress:
    key: Key
    offset: int  # the next record to emit
    stop: int
    initial_count: int  # how many partitions the topic had at the start
    end: int  # as the brokers last reported it
    # The start or stop came from the brokers, whose answer changes over time.
    looked_up: bool = False
    state: PartitionState = "behind"

    def position(self) -> Position:
        return self.offset, None if self.stop == ENDLESS else self.stop, self.initial_count

    def unread(self) -> int:
        return max(min(self.end, self.stop) - self.offset, 0)


@dataclass(frozen=True)
class OffsetRange:
    """A partition's first offset, last stable offset (before open transactions), and end."""

    first: int
    stable: int
    end: int


def unowned(
    keys: Sequence[Key], own: Collection[Key], saved: Mapping[Key, Position]
) -> dict[Key, Position]:
    """Returns a position for each topic of which a task has no partition, for the initial count.

    A task of a chain may have only its own positions when its turn comes. Without the count, it
    would take a partition that was added meanwhile for an old one, and start that at its end.
    """
    counts = {topic: number + 1 for topic, number in keys}
    counts |= {topic: position[2] for (topic, _), position in saved.items() if topic in counts}
    others = counts.keys() - {topic for topic, _ in own}
    return {(topic, NO_PARTITION): (0, None, counts[topic]) for topic in sorted(others)}


def plan(
    topics: Topics,
    keys: Sequence[Key],
    ranges: Mapping[Key, OffsetRange],
    saved: Mapping[Key, Position],
    *,
    latest: bool,
    follow: bool,
) -> dict[Key, PartitionProgress]:
    """Decides where the task starts and stops in each of its partitions.

    `keys` lists every partition of the topics, while `ranges` covers only the task's own. A saved
    offset or stop that is negative, as format 1 may have after a failed lookup, is looked up again.
    """
    counts = {topic: number + 1 for topic, number in keys}
    saved_by_topic = {topic: position for (topic, _), position in saved.items()}
    planned = {}
    for key, found in ranges.items():
        topic, number = key
        initial_count = saved_by_topic[topic][2] if topic in saved_by_topic else counts[topic]
        looked_up = False
        if key in saved and saved[key][0] >= 0:
            offset, stop, _ = saved[key]
        elif begun := topics.begun_before(key, saved):  # it has matched only since the start
            offset, stop = 0, saved[begun][1]
        elif number >= initial_count:  # added since the start, so a bounded run reads none of it
            offset, stop = 0, None if saved_by_topic[topic][1] is None else 0
        else:
            offset, stop, looked_up = found.stable if latest else found.first, None, latest
        if follow:
            stop = ENDLESS
        elif stop is None or stop < 0:
            stop, looked_up = found.stable, True
        planned[key] = PartitionProgress(key, offset, stop, initial_count, found.end, looked_up)
    return planned
