"""Runs one spout of a `ChainSpout`, and keeps its names apart from those of the others.

The last spout keeps its own names for positions, partitions and ids. So it can emit straight into
the task's collector, and can resume alone once the others are over. Stored checkpoints name the
classes `Earlier`, `Slot` and `Unbegun`, so keep their names and fields.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any, TypedDict

from msgspec import Struct

from ..core import pickling
from ..core.errors import TopologyError
from ..core.graph import DEFAULT
from ..core.rows import in_order
from . import validation
from .base import Spout, attach, overrides
from .context import PartitionState, Values


class Slot(Struct, frozen=True):
    """The key of a task's `Progress` in its positions."""

    index: int
    count: int


class Earlier(Struct, frozen=True):
    """A position's key, a partition or an id of a spout other than the last."""

    number: int
    key: Any
    slot: Slot | None = None  # for the partition None, of which each task has its own

    def __repr__(self) -> str:
        return f"{self.key!r} of spout {self.number + 1}"


class Unbegun(Struct, frozen=True):
    """The partition that holds the watermark while the current spout has none of its own."""

    def __repr__(self) -> str:
        return "(the next of the chain)"


class Progress(TypedDict):
    spouts: int
    at: int  # the spout that the task is reading, whose positions are beside this
    over: int  # how many spouts are known to be over in every task
    others: dict[int, dict[Any, Any]]  # the positions of the other spouts, unless they are over
    partitions: list[Earlier]  # those that the task must end when their spout ends


def spouts_over(slots: Mapping[Slot, Progress]) -> int:
    """Returns how many of a chain's spouts every task has read to the end."""
    reached: defaultdict[int, list[int]] = defaultdict(list)
    for slot, progress in slots.items():  # under tuple trees, some may be from before a rebalance
        reached[slot.count].append(progress["at"])
    common = [min(numbers) for count, numbers in reached.items() if len(numbers) == count]
    return max(common + [progress["over"] for progress in slots.values()])


def unchained(positions: dict[Any, Any]) -> dict[Any, Any]:
    """Returns the positions for a spout that may have been the last of a chain until now."""
    slots = {key: value for key, value in positions.items() if isinstance(key, Slot)}
    if slots and spouts_over(slots) < next(iter(slots.values()))["spouts"] - 1:
        raise TopologyError(
            "its saved positions are from a ChainSpout that has yet to reach its last spout. Keep "
            "the chain until then, or start afresh."
        )
    return {key: value for key, value in positions.items() if not isinstance(key, Slot | Earlier)}


def has(spout: Spout, callback: str) -> bool:
    return overrides(spout, callback) and callable(getattr(spout, callback))


class Chained:
    """A spout in its chain's task. It is also that spout's output collector."""

    def __init__(
        self,
        chain: Spout,
        spout: Spout,
        number: int,
        count: int,
        streams: Mapping[str, tuple[str, ...]],
    ) -> None:
        self.spout, self.number = spout, number
        self.is_open = self.ended = False
        self._chain, self._count, self._is_last = chain, count, number == count - 1
        self._collector: Any = chain._output_collector
        self._task = chain.task  # the chain's, when the spout was last attached
        self._slot = Slot(chain.task.index, chain.task.count)
        self._is_timed = chain.partition_time(None) is not None
        self._hears_ids = self.has("ack") or self.has("fail")
        self._orders = {
            stream: _reordering(fields, streams[stream], stream)
            for stream, fields in validation.streams(chain.task.component, spout).items()
            if fields != streams[stream]
        }
        self._saved: dict[Any, Any] | None = None  # the positions of all tasks, for `seek`
        self._own: dict[Any, Any] = {}  # those of this task, while the spout is not open
        self._told: dict[Any, Any] | None = None
        self._names: dict[Any, Any] = {}  # of the partitions that have not ended
        self._marked: set[Any] = set()  # those of them that surely hold the watermark
        self._is_settled = False  # the last spout's partitions have taken over the watermark
        self._was_located = self._is_active = self._holds = self._has_emitted = False

    def has(self, callback: str) -> bool:
        return has(self.spout, callback)

    def key(self, key: Any) -> Any:
        return key if self._is_last else Earlier(self.number, key)

    # What the chain calls.

    def restore(self, saved: dict[Any, Any], unended: Iterable[Earlier]) -> None:
        self._saved = saved
        self._names |= {name.key: name for name in unended if name.number == self.number}
        if self.is_open:
            self.spout.seek(saved)

    def locate(self) -> None:
        """Opens a copy of the spout just long enough to learn where this task would start.

        So each task saves only its own positions, however often they change hands before their
        turn, and "the latest" is fixed before the earlier spouts are read.
        """
        if not self.has("positions"):
            return
        scout = pickling.loads(pickling.dumps(self.spout))
        muted: Any = _Muted(self._collector)
        attach(scout, self._chain.task, muted, self._chain.metrics)
        scout.open()
        try:
            if self._saved is not None:
                scout.seek(self._saved)
            self._own = _snapshot(scout)
        finally:
            scout.close()
        self._was_located = True

    def open(self) -> None:
        if self.is_open:
            return
        self._attach()
        self.spout.open()
        self.is_open = True
        if self._saved is not None or self._was_located:
            self.spout.seek((self._saved or {}) | self._own)
        self._saved, self._own = None, {}

    def begin(self, *, hears_commits: bool) -> None:
        """Gives the spout its turn. The watermark waits until it has a partition of its own."""
        if self.ended:
            return
        self._hold("behind")
        self.open()
        if self._is_last:  # it may be quiet, and `idle_after` counts from now
            self._hold("caught_up")
        self._review()
        if not hears_commits and self._told is None and self.has("positions"):
            self.committed(
                self.positions(), last=False
            )  # it may wait to hear that its start is safe

    def set_active(self, active: bool) -> None:
        if active != self._is_active and not self.ended:
            self._is_active = active
            (self.spout.activate if active else self.spout.deactivate)()

    def pull(self) -> bool:
        """Calls `next_tuple`, and returns whether the spout has ended."""
        if not self.ended:
            if self._task is not self._chain.task:  # the chain has stayed open through a rollback
                self._attach()
            self.spout.next_tuple()
            if self._holds:
                self._review()
        return self.ended

    def finish(self, *, awaits_commit: bool) -> None:
        """Ends the spout's partitions, and closes it unless it has callbacks to come."""
        self._holds = False
        self._collector.set_problem(None)
        if self.is_open:
            self._end_partitions()
        if not self._hears_ids and not (awaits_commit and self.has("committed")):
            self._retire()

    def fail(self, id: Any) -> None:
        self._has_emitted = False
        self.spout.fail(id)
        if not self._has_emitted:
            self.ended = False  # it may have queued the tuple for `next_tuple`
        elif self.ended and not self._is_last:
            self._end_partitions()

    def committed(self, positions: dict[Any, Any], *, last: bool) -> None:
        if self.is_open and self.has("committed") and positions != self._told:
            self._told = dict(positions)
            self.spout.committed(positions)
        if last and not self._hears_ids:
            self._retire()

    def positions(self) -> dict[Any, Any]:
        return _positions(self.spout) if self.is_open else self._own

    def unended(self) -> list[Earlier]:
        return [] if self._is_last else list(self._names.values())

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self.spout.close()

    # What the spout calls.

    def emit(
        self, values: Values, id: Any = None, stream: str | None = None, partition: Any = None
    ) -> None:
        if self._orders or id is not None:
            values, id = self._ordered(values, stream), self._id(id)
        self._collector.emit(
            values, id, stream, self._names.get(partition) or self._meet(partition)
        )
        self._has_emitted = True
        if self._holds:
            self._review()

    def emit_many(
        self,
        rows: Iterable[Values],
        ids: Iterable[Any] | None = None,
        stream: str | None = None,
        partition: Any = None,
    ) -> None:
        rows = list(rows)
        order = self._orders.get(stream or DEFAULT)
        ids = None if ids is None else map(self._id, ids)
        name = self._meet(partition)
        self._collector.emit_many(map(order, rows) if order else rows, ids, stream, name)
        self._has_emitted |= bool(rows)
        if self._holds:
            self._review()

    def wants_batches(self) -> bool:
        return not self._orders and bool(self._collector.wants_batches())

    def offer_batch(self, batch: Any, partition: Any) -> bool:
        if not self._collector.offer_batch(batch, self._meet(partition)):
            return False
        self._has_emitted |= bool(len(batch))
        if self._holds:
            self._review()
        return True

    def emit_direct(
        self,
        task_id: int,
        values: Values,
        id: Any = None,
        stream: str | None = None,
        partition: Any = None,
    ) -> None:
        values, name = self._ordered(values, stream), self._meet(partition)
        self._collector.emit_direct(task_id, values, self._id(id), stream, name)
        self._has_emitted = True
        if self._holds:
            self._review()

    def mark_partition(self, partition: Any, state: PartitionState) -> None:
        self._collector.mark_partition(name := self._name(partition), state)
        if self._is_last:
            self._is_settled = True
        elif state != "ended":
            self._names[partition] = name
            self._marked.add(partition)
        else:
            self._names.pop(partition, None)
            self._marked.discard(partition)
            if not self.ended and not self._has_partition():
                self._hold("behind")
        if self._holds:
            self._review()

    def partition_time(self, partition: Any) -> float | None:
        time: float | None = self._collector.partition_time(self._name(partition))
        return time

    def agree(self, proposals: Mapping[int, int]) -> dict[int, int]:
        if not isinstance(proposals, Mapping) or any(type(key) is not int for key in proposals):
            return self._chain.agree(proposals)  # which refuses them
        count, number = self._count, self.number
        agreed = self._chain.agree({key * count + number: v for key, v in proposals.items()})
        return {key // count: value for key, value in agreed.items()}

    def end(self) -> None:
        self.ended = True

    def reject(self, record: Any, error: Exception, id: Any) -> None:
        self._collector.reject(record, error, self._id(id))

    def __getattr__(self, service: str) -> Any:
        return getattr(self._collector, service)

    def _attach(self) -> None:
        self._task = task = self._chain.task
        if self._was_located:  # its server has answered, so silence now is an outage
            task = replace(task, reopened=True)
        attach(self.spout, task, self, self._chain.metrics)

    def _retire(self) -> None:
        if self.is_open:
            self._own = _snapshot(self.spout)
            self.close()

    def _name(self, partition: Any) -> Any:
        if self._is_last:
            return partition
        return Earlier(self.number, partition, self._slot if partition is None else None)

    def _meet(self, partition: Any) -> Any:
        """Returns a partition's name. The task is quickest if that is always the same object."""
        if self._is_timed and not self._is_settled:
            return self._names.setdefault(partition, self._name(partition))
        return self._name(partition)

    def _id(self, id: Any) -> Any:
        return self.key(id) if self._hears_ids and id is not None else None

    def _ordered(self, values: Values, stream: str | None) -> Values:
        order = self._orders.get(stream or DEFAULT)
        return order(values) if order else values

    def _has_partition(self) -> bool:
        """A tuple that had no time, such as a dead letter, gives the task no partition."""
        if self._is_settled or self._marked or (self._has_emitted and not self._is_timed):
            return True
        times = map(self._collector.partition_time, self._names.values())
        return any(time != -math.inf for time in times)

    def _hold(self, state: PartitionState) -> None:
        self._holds = True
        self._collector.mark_partition(Unbegun(), state)

    def _review(self) -> None:
        """Leaves the watermark to the spout's own partitions, if it has any."""
        if not self._has_partition():
            return
        self._holds = False
        self._collector.mark_partition(Unbegun(), "ended")
        self._is_settled = self._is_last
        if self._is_last and not self._orders and not has(self._chain, "fail"):
            for method in ("emit", "emit_many", "emit_direct"):
                setattr(self, method, getattr(self._collector, method))
            self._attach()

    def _end_partitions(self) -> None:
        # The task also waits for the keys of the positions, if they are named like partitions.
        for name in (*self._names.values(), *map(self.key, self.positions())):
            self._collector.mark_partition(name, "ended")
        self._names.clear()
        self._marked.clear()


class _Muted:
    """The collector of a copy that is opened only for its positions."""

    def __init__(self, collector: Any) -> None:
        self._collector = collector

    def mark_partition(self, partition: Any, state: PartitionState) -> None:
        pass

    def end(self) -> None:
        pass

    def __getattr__(self, service: str) -> Any:
        return getattr(self._collector, service)


def _positions(spout: Spout) -> dict[Any, Any]:
    positions = spout.positions()
    if not isinstance(positions, dict):
        raise TypeError(f"positions() must return a dict by partition, not {positions!r}")
    return positions


def _snapshot(spout: Spout) -> dict[Any, Any]:
    """Returns positions that the spout's `close` cannot change."""
    return copy.deepcopy(_positions(spout))


def _reordering(own: tuple[str, ...], wanted: tuple[str, ...], stream: str) -> Callable[[Any], Any]:
    pick = itemgetter(*map(own.index, wanted))

    def reorder(values: Any) -> Any:
        is_plain = type(values) in (tuple, list) and len(values) == len(own)
        return pick(values if is_plain else in_order(values, own, f"stream {stream!r}"))

    return reorder
