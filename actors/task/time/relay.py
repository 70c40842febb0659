"""Carries a spout's partitions to the later step that takes event time, and guidance back.

    spout --PARTITIONS--> plain bolts --PARTITIONS--> with_time
      ^------------------- GUIDANCE ---------------------'

Each tuple carries its partition's id. The PARTITIONS markers travel in order with the tuples, and
say which partitions there are and how each is doing. Until its first marker, a sender counts as one
partition with the id 0, which holds the watermark back.

Guidance gives the spout each partition's time, for `partition_time`, and says whether to wait
because a join's other side is far behind. The spout repeats that time in its next marker. Where a
shuffle has split a partition, that moves on the paths which got none of its latest tuples: all that
follows the marker is later in the partition than the tuple that had the time.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from rainband.actors.protocol.messages import TaskSpec
from rainband.actors.wire.frames import Kind
from rainband.topology.core.times import NO_TIME

from ..failures import show
from ..worker import Worker
from .partitions import EventTime

INTERVAL = 0.02

Reached = dict[str, int]  # a partition's greatest time, by the edge into a bolt that takes the time
Changes = dict[int, tuple[str, str, Reached]]  # by id: a name, a state or "open", and times
_pack, _unpack = msgspec.msgpack.encode, msgspec.msgpack.decode


def merge_changes(earlier: bytes, later: bytes) -> bytes:
    return _pack(_unpack(earlier) | _unpack(later))


class SpoutRelay:
    """A spout's end: it sends the changes to its partitions, and hears the guidance."""

    def __init__(self, spec: TaskSpec, worker: Worker, times: EventTime | None) -> None:
        self._worker = worker
        self._times = times if spec.step.sends_partitions else None
        self._takes_times = spec.step.timing is None
        self._tells_of_rest = spec.step.name in spec.graph.resting
        guides = [step for step in spec.graph.steps.values() if spec.graph.guides(step)]
        reached = spec.graph.reached_by(spec.task) if guides else set()
        self._guides = [tasks for step in guides if (tasks := reached.intersection(step.tasks))]
        self._keys: dict[int, Any] = {}  # by id
        self._reached: dict[Any, Reached] = {}
        self._rested_at = -1
        self._next = 0.0
        self.start_again()

    def start_again(self) -> None:
        """Forgets what was said, since some links are new."""
        self._holding: set[int] = set()
        self._told: dict[Any, tuple[str, float, Reached]] = {}
        self._is_first = True
        if self._times:
            self._times.retired = list(self._times.ended)

    def must_wait(self) -> bool:
        """Whether all the tasks that this one feeds in some step are ahead.

        One of them is not enough: another may be the slowest, which the other side waits for.
        """
        return bool(self._holding) and any(tasks <= self._holding for tasks in self._guides)

    def hear(self, guide: int, payload: bytes) -> None:
        holds, moved = _unpack(payload)
        self._holding = self._holding | {guide} if holds else self._holding - {guide}
        for id, edge, micros in moved:
            if self._times and id in self._keys:
                key = self._keys[id]
                before = self._reached.get(key, {})
                self._reached[key] = before | {edge: max(micros, before.get(edge, micros))}
                if self._takes_times and (partition := self._times.partitions.get(key)):
                    partition.greatest = max(partition.greatest, micros)

    def rest(self, emitted: int) -> None:
        """Has the next `tell` go at once, if the spout has only now caught up."""
        if self._tells_of_rest and emitted != self._rested_at:
            self._rested_at, self._next = emitted, 0.0

    def tell(self, now: float, *, at_once: bool) -> None:
        times = self._times
        if times is None or (now < self._next and not at_once):
            return
        self._next = now + INTERVAL
        replaced = (
            [None]
            if None not in times.partitions and (self._is_first or None in self._told)
            else []
        )
        changes = self._ended(times, [*replaced, *(times.retired or ())])
        times.retired = []
        for key, partition in times.partitions.items():
            rests = self._tells_of_rest and partition.quiet_for() >= 0
            state = "behind" if partition.behind else "caught_up" if rests else "open"
            reached = self._reached.get(key, {})
            if self._told.get(key) != (news := (state, partition.checked if rests else 0, reached)):
                self._told[key], id = news, times.id_of(key)
                self._keys[id], changes[id] = key, (name_of(key), state, reached)
        self._send(changes)

    def end(self) -> None:
        """Says that every partition has ended."""
        if times := self._times:
            self._send(self._ended(times, [None, *(times.retired or ()), *times.partitions]))

    def _ended(self, times: EventTime, keys: Iterable[Any]) -> Changes:
        changes = {}
        for key in keys:
            changes[id := times.id_of(key)] = name_of(key), "ended", self._reached.pop(key, {})
            self._told.pop(key, None)
            self._keys.pop(id, None)
        return changes

    def _send(self, changes: Changes) -> None:
        if self._is_first:
            changes[0], self._is_first = ("", "ended", {}), False
        if changes:
            self._worker.broadcast(Kind.PARTITIONS, _pack(changes))


def name_of(key: Any) -> str:
    return "" if key is None else show(key)


class PassingRelay:
    """A plain bolt's part: it passes the changes on. Partition 0 ends once all senders' has."""

    def __init__(self, spec: TaskSpec, worker: Worker) -> None:
        self._worker = worker
        self._feeders = spec.graph.feeders(spec.task)
        self._unheard = set(self._feeders)

    def hear(self, sender: int, payload: bytes) -> None:
        if sender in self._feeders:
            changes = _unpack(payload)
            if 0 in changes:
                self._unheard.discard(sender)
                if self._unheard:
                    del changes[0]
            self._worker.broadcast(Kind.PARTITIONS, _pack(changes))


class TimingRelay:
    """The end in the bolt that takes event time. It has a partition for each sender and id.

    A partition's key is (the sender's step, its index), with the id added unless that is 0.
    """

    def __init__(self, spec: TaskSpec, worker: Worker, times: EventTime) -> None:
        graph = spec.graph
        self._worker, self._times, self._step = worker, times, spec.step.name
        self._spouts = sorted(graph.origins[spec.step.name]) if graph.guides(spec.step) else []
        self.unnamed = {
            task: (graph.tasks[task].name, graph.tasks[task].tasks.index(task))
            for task in sorted(graph.feeders(spec.task))
        }
        self.keys: dict[int, dict[int, Any]] = {task: {} for task in self.unnamed}
        self.names: dict[Any, str] = {}
        self._next = 0.0
        self.start_again()

    def start_again(self) -> None:
        self._said, self._is_due = (False, 0), True  # whether to wait, and the tuples emitted then
        self._told: dict[tuple[int, str], int] = {}

    def key(self, sender: int, id: int) -> Any:
        """Returns a partition's key, and keeps it in `keys` unless the partition has ended."""
        unnamed = self.unnamed.get(sender)
        key = (*unnamed, id) if id and unnamed else unnamed
        if unnamed and key not in self._times.ended:
            self.keys[sender][id] = key
        return key

    def hear(self, sender: int, payload: bytes, now: float) -> None:
        for id, (name, state, reached) in (
            _unpack(payload).items() if sender in self.unnamed else ()
        ):
            key, edge = self.key(sender, id), self._edge(sender)
            if state == "ended":
                self._end(sender, id, key, name)
                continue
            if key not in self.names:  # the spout takes guidance for an id only from now on
                self._is_due = True
                self._told.pop((id, edge), None)
            self.names[key] = name
            self._times.open(key, id, reached.get(edge, NO_TIME))
            self.key(sender, id)
            if state != "open":
                self._times.mark(key, state, now)

    def describe(self, key: Any) -> str:
        if name := self.names.get(key):
            return f"partition {name}"
        return f"task {key[1]} of {key[0]!r}" if key else "this step"

    def mark_unnamed(self, sender: int, state: str, now: float) -> None:
        if self.unnamed.get(sender) in self._times.partitions and sender in self.unnamed:
            self._times.mark(self.unnamed[sender], state, now)

    def end(self, sender: int) -> None:
        if sender in self.unnamed:
            for id in {0, *self.keys[sender]}:
                key = self.key(sender, id)
                self._end(sender, id, key, self.names.get(key, ""))

    def guide(self, holds: bool, emitted: int, now: float, *, at_once: bool) -> None:
        """Tells the spouts whether to wait, and the times of the partitions that have moved."""
        switched, has_news = holds != self._said[0], self._is_due or emitted != self._said[1]
        if not self._spouts or not (switched or (has_news and (at_once or now >= self._next))):
            return
        self._said, self._is_due, self._next = (holds, emitted), False, now + INTERVAL
        latest: dict[tuple[int, str], int] = {}
        for sender, keys in self.keys.items():
            for id, key in keys.items():
                place = id, self._edge(sender)
                latest[place] = max(latest.get(place, NO_TIME), self._times.greatest(key))
        moved = [
            (*at, time)
            for at, time in latest.items()
            if at[0] and time != self._told.get(at, NO_TIME)
        ]
        self._told = latest
        for spout in self._spouts if moved or holds or switched else ():
            self._worker.transfer.send(spout, Kind.GUIDANCE, _pack((holds, moved)))

    def _edge(self, sender: int) -> str:
        return f"{self.unnamed[sender][0]}\n{self._step}"

    def _end(self, sender: int, id: int, key: Any, name: str) -> None:
        spent_by = self._times.spent_by
        self.keys[sender].pop(id, None)
        self.names[key] = name
        self._times.mark(key, "ended", 0)
        for old in {key, spent_by} - {self._times.spent_by}:  # the status may name that one
            if old not in self._times.partitions:
                self.names.pop(old, None)
