"""`ChainSpout`, which reads spouts one after another."""

import copy
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ..core.errors import TopologyError
from ..core.graph import DEFAULT, ERRORS
from ..core.records import record_types, without_none
from . import validation
from .base import Outputs, Spout, overrides
from .chained import Chained, Earlier, Progress, Slot, has, spouts_over
from .drpc import DrpcSpout
from .tables import TableFields

Streams = dict[str, tuple[str, ...]]


class ChainSpout(Spout):
    """Reads one spout to its end, and goes on with the next: a backfill, then a live source.

    Each task goes on when its own share of `first` has ended. State, windows and the watermark
    carry over, so `then` should continue `first` in event time. The chain can rewind if both can.

    Args:
        first: a spout that ends.
        then: a spout with the same fields, in any order. If it can rewind, its starting positions
            are taken when the chain starts, so it misses nothing that arrives meanwhile.
    """

    def __init__(self, first: Spout, then: Spout) -> None:
        streams = _common_streams(_streams("first", first), _streams("then", then))
        self.outputs: Outputs = streams[DEFAULT] if list(streams) == [DEFAULT] else streams
        self._spouts: list[Spout] = []
        for spout in (*_parts(first), *_parts(then)):
            repeated = any(spout is other for other in self._spouts)
            self._spouts.append(copy.deepcopy(spout) if repeated else spout)
        _check_replays(self._spouts)
        self.on_driver_node: bool = any(spout.on_driver_node for spout in self._spouts)
        self.backlog_in_bytes: bool = any(spout.backlog_in_bytes for spout in self._spouts)
        self._rewinds = all(has(spout, "positions") for spout in self._spouts)
        # The engine treats a spout by the callbacks that it has, so the chain has only its spouts'.
        wanted = [c for c in ("ack", "fail", "committed") if any(has(s, c) for s in self._spouts)]
        for callback in wanted + ["positions", "seek"] * self._rewinds:
            if not overrides(self, callback):
                setattr(self, callback, getattr(self, f"_{callback}"))

    def output_types(self) -> Mapping[str, object]:
        """Returns the types on which all the spouts that know a field's type agree."""
        known = [record_types(spout.outputs) | dict(spout.output_types()) for spout in self._spouts]
        known = [{n: without_none(k)[0] for n, k in t.items() if k is not None} for t in known]
        merged = {name: kind for types in known for name, kind in types.items()}
        return {n: k for n, k in merged.items() if all(t.get(n) in (None, k) for t in known)}

    def open(self) -> None:
        streams, count = validation.streams(self.task.component, self), len(self._spouts)
        self._chain = [
            Chained(self, spout, number, count, streams)
            for number, spout in enumerate(self._spouts)
        ]
        self._slot = Slot(self.task.index, self.task.count)
        self._at = self._over = 0  # the spout to read, and how many are over in every task
        self._planned = self._active = False
        self._current: Chained | None = None
        # After a fault or a resume, the saved positions say which spouts are still needed.
        if not (self._rewinds and (self.task.reopened or self.task.resumed)):
            self._plan()

    def close(self) -> None:
        for chained in self._chain:
            chained.close()

    def activate(self) -> None:
        self._active = True
        self._enter()

    def deactivate(self) -> None:
        self._active, self._current = False, None
        for chained in self._chain:
            chained.set_active(False)

    def next_tuple(self) -> None:
        current = self._current or self._enter()
        # The next spout begins within this call, or the task would seem to have caught up.
        while current.pull():
            if current is self._chain[-1]:
                return self.end()
            current.finish(awaits_commit=self._rewinds)
            self._at += 1
            current = self._enter()
        return None

    def backlog(self) -> float | None:
        """Returns the backlog of the spout that is being read, since their units may differ."""
        chained = self._chain[self._at]
        return chained.spout.backlog() if chained.is_open and chained.has("backlog") else None

    def _plan(self) -> None:
        """Opens the spout whose turn it is, and fixes where each later one will start."""
        self._planned = True
        for later in self._chain[self._at + 1 :]:
            later.locate()
        self._chain[self._at].open()

    def _enter(self) -> Chained:
        if not self._planned:
            self._plan()
        self._current = current = self._chain[self._at]
        current.begin(hears_commits=self._rewinds)
        self.mark_partition(self._slot, "ended")  # it is a key of the positions, but no partition
        current.set_active(self._active)
        return current

    def _positions(self) -> dict[Any, Any]:
        if not self._planned:
            self._plan()
        current, needed = self._chain[self._at], self._chain[self._over :]
        progress: Progress = {
            "spouts": len(self._chain),
            "at": self._at,
            "over": self._over,
            "others": {one.number: one.positions() for one in needed if one is not current},
            "partitions": [name for one in needed for name in one.unended()],
        }
        own = {current.key(key): position for key, position in current.positions().items()}
        return own | {self._slot: progress}

    def _seek(self, positions: dict[Any, Any]) -> None:
        count = len(self._chain)
        slots = {key: value for key, value in positions.items() if isinstance(key, Slot)}
        if (was := next((p["spouts"] for p in slots.values()), 1)) != count:
            raise TopologyError(
                f"its saved positions are from {f'a chain of {was}' if slots else 'a single spout'}"
                f", and it is now a chain of {count}. Change it back, or start afresh."
            )
        saved: defaultdict[int, dict[Any, Any]] = defaultdict(dict)
        for progress in slots.values():
            for number, theirs in progress["others"].items():
                saved[number] |= theirs
        for key, position in positions.items():
            if isinstance(key, Earlier):
                saved[key.number][key.key] = position
            elif key not in slots:
                saved[count - 1][key] = position
        # A task that had ended a spout opens it again, since it may have gained a partition.
        self._at = self._over = spouts_over(slots)
        unended = slots[self._slot]["partitions"] if self._slot in slots else []
        for chained in self._chain[: self._at]:
            chained.close()
        for chained in self._chain[self._at :]:
            chained.restore(saved[chained.number], unended)
        self._plan()

    def _committed(self, positions: dict[Any, Any]) -> None:
        progress = positions[self._slot]
        at = progress["at"]
        for chained in self._chain[self._over : at]:
            chained.committed(progress["others"][chained.number], last=True)
        own = {k.key if isinstance(k, Earlier) else k: v for k, v in positions.items()}
        del own[self._slot]
        self._chain[at].committed(own, last=False)

    def _ack(self, id: Any) -> None:
        chained, id = self._emitter(id)
        chained.spout.ack(id)

    def _fail(self, id: Any) -> None:
        chained, id = self._emitter(id)
        chained.fail(id)
        if not chained.ended and chained.number < self._at:
            self._at, self._current = chained.number, None

    def _emitter(self, id: Any) -> tuple[Chained, Any]:
        if isinstance(id, Earlier):
            return self._chain[id.number], id.key
        return self._chain[-1], id


def _parts(spout: Spout) -> list[Spout]:
    if isinstance(spout, ChainSpout) and type(spout) is not ChainSpout:
        raise TopologyError("A subclass of ChainSpout cannot be part of a chain. Chain its spouts.")
    return spout._spouts if isinstance(spout, ChainSpout) else [spout]


def _streams(argument: str, spout: Spout) -> Streams:
    validation.check(argument, spout, Spout)
    if isinstance(spout, DrpcSpout):
        raise TopologyError("A DrpcSpout cannot be part of a chain. Give it a step of its own.")
    if isinstance(spout.outputs, TableFields):
        raise TopologyError("A spout that reads a table cannot be part of a chain. Use it alone.")
    return {name: f for name, f in validation.streams(argument, spout).items() if name != ERRORS}


def _common_streams(first: Streams, then: Streams) -> Streams:
    if first.keys() != then.keys():
        raise TopologyError(
            f"The spouts of a chain must have the same streams, but the first has {list(first)} "
            f"and the next has {list(then)}. Declare the same outputs in both."
        )
    for stream, fields in first.items():
        if set(fields) != set(then[stream]):
            raise TopologyError(
                f"The spouts of a chain must have the same fields, but the first has "
                f"{list(fields)} and the next has {list(then[stream])}. Give both the same fields=."
            )
    return first


def _check_replays(spouts: list[Spout]) -> None:
    """The engine replays the tuples with ids either for all of a chain's spouts, or for none."""
    replaying = [spout for spout in spouts if has(spout, "fail")]
    replayed = [spout for spout in spouts if has(spout, "ack") and not has(spout, "fail")]
    if replaying and replayed:
        one, other = type(replaying[0]).__name__, type(replayed[0]).__name__
        raise TopologyError(
            f"{one} replays its own tuples, so nothing in the chain would replay those of {other}. "
            f"Give {other} a fail() too, or take that of {one} away."
        )
