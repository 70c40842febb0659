"""Saves and restores what a `StatefulBolt` keeps, and watches how its state is keyed."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from itertools import islice
from operator import attrgetter, itemgetter
from typing import Any, Protocol

from rainband.actors.protocol.messages import Answer, Opening, Query, TaskSpec
from rainband.actors.store.manifest import PartKind
from rainband.actors.store.requests import SavedPart
from rainband.actors.wire.transport import Clock
from rainband.topology.components.stateful import StatefulBolt
from rainband.topology.core import keyhash, nans, pickling
from rainband.topology.core.errors import cannot_resume
from rainband.topology.core.times import NO_TIME, seconds
from rainband.topology.core.tuples import Tuple, slot_name

from ..failures import Fatal, message, show
from .header import StateHeader, check_resumable, groupings
from .snapshots import Snapshots
from .timers import Timers
from .ttl import Expiring

NO_KEY = object()
CHUNK = 4096  # keys


class Position(Protocol):
    """Where a bolt is in its input. Its collector knows this."""

    current: Tuple | None
    watermark: int


class ManagedState:
    """A bolt's state and timers. Without a TTL the bolt gets a plain dict, which is fastest.

    State can be divided among other tasks only if each key is the `.by` key that it belongs to.
    So each new key is compared with that of the current tuple or timer. `foreign_key` shows the
    first that differed, until the state is next empty.
    """

    def __init__(
        self, bolt: StatefulBolt, spec: TaskSpec, collector: Position, clock: Clock
    ) -> None:
        self._bolt = bolt
        self._spec = spec
        self._collector = collector
        self._clock = clock
        self.entries: dict[Any, Any] = {}
        self.shared: dict[Any, Any] = {}
        self.in_hand: dict[Any, Any] = {}  # the keys of a batch, or of async calls under way
        self.saved_bytes = 0
        self._timed = any(i.component in spec.graph.timed for i in spec.step.timed_inputs)
        self.timers = Timers(self._timed, self._timer_set, self.entries)
        self._foreign_key: str | None = None
        self._timer_key: Any = NO_KEY
        self._key_readers = [_key_reader(spec, index) for index in range(len(spec.step.inputs))]
        self._expiring: Expiring | None = None
        self._view: MutableMapping[Any, Any] = self.entries
        if bolt.state_ttl is not None:
            ttl = seconds("state_ttl", bolt.state_ttl)
            self._view = self._expiring = Expiring(self.entries, ttl, clock.wall())
        given = {"state": self._view, "shared": self.shared, "_timer_service": self.timers}
        for name, value in given.items():
            object.__setattr__(bolt, name, value)

    @property
    def foreign_key(self) -> str | None:
        if not self.entries and not self.timers:
            self._foreign_key = None
        return self._foreign_key

    def expire(self) -> None:
        if self._expiring is not None:
            self._expiring.expire(self._clock.wall(), self.in_hand)

    def until_expiry(self) -> float:
        if self._expiring is None:
            return math.inf
        return self._expiring.next_expiry() - self._clock.wall()

    def grew(self, tup: Tuple, input: int, added: int) -> None:
        key = self._key_readers[input](tup)
        if added > 1 or next(reversed(self.entries)) is not key:
            self._check_growth(key, added)

    def watch(self, key: Any, call: Callable[[], Any]) -> Any:
        """Makes a call that the dispatcher does not. `key` is its timer's, or NO_KEY."""
        before, self._timer_key = len(self.entries), key
        returned = call()
        self._timer_key = NO_KEY
        if len(self.entries) > before:
            self._check_growth(key, len(self.entries) - before)
        return returned

    def key_of(self, tup: Tuple) -> Any:
        """Returns a tuple's `.by` key as a dict can find it, or NO_KEY."""
        return nans.findable(self._keys_of(tup)[0])

    def check_in_place(self) -> None:
        for name, mapping in (("state", self._view), ("shared", self.shared)):
            if getattr(self._bolt, name) is not mapping:
                raise Fatal(
                    f"it assigned to self.{name}, which Rainband restores and saves. Change it in "
                    f"place, as with self.{name}.clear() or self.{name}.setdefault()."
                )

    def answer(self, query: Query, snapshots: Snapshots) -> Answer:
        key = pickling.loads(query.key)
        try:
            read = self._bolt.make_query_reader()
            key = key if key in self.entries else nans.findable(key)
            foreign_key = self.foreign_key if self._spec.step.keyed else None
            if key not in self.entries or foreign_key is not None:
                return Answer(query.request, None, foreign_key)
            value = read(self.entries[key])
            value = repr(value) if query.as_text else value
        except Exception as error:  # it fails this query, and not the run
            return Answer(query.request, refusal=message(error))
        return Answer(query.request, snapshots.shipped(key, value))

    def parts(self, snapshots: Snapshots, callbacks: int) -> dict[PartKind, bytes | None]:
        """Takes the snapshot. If the count of `callbacks` has not moved, nothing is pickled."""
        self.check_in_place()
        watermark = self._collector.watermark
        if not (self.entries or self.shared or self.timers) and watermark == NO_TIME:
            snapshots.omit("state")
            self.saved_bytes = 0
            return {}
        mark = callbacks, len(self.entries), watermark
        return {"state": snapshots.part("state", mark, lambda: self._save(snapshots))}

    def _save(self, snapshots: Snapshots) -> bytes:
        """Pickles in chunks, since pickle's memo table slows as it outgrows the CPU's cache."""
        keys, values, timers = iter(self.entries), iter(self.entries.values()), self.timers.save()
        used = self._expiring.used if self._expiring is not None else None
        version, step = self._bolt.state_version, self._spec.step
        header = StateHeader(self._collector.watermark, version, groupings(step))

        def pickled() -> Iterator[Any]:
            yield from (self.shared, header._asdict())
            for start in range(0, max(len(self.entries), len(timers)), CHUNK):
                some = list(islice(keys, CHUNK))
                times = [used[key] for key in some] if used else []
                yield from (some, list(islice(values, CHUNK)), times, timers[start : start + CHUNK])

        named = {"self.state": self.entries, "self.shared": self.shared, "A timer's key": timers}
        data = snapshots.dumps(named, pickled())
        self.saved_bytes = len(data)
        return data

    def restore(self, opening: Opening, snapshots: Snapshots) -> None:
        tasks = self._spec.step.tasks
        index, count = tasks.index(self._spec.task), len(tasks)
        used: list[tuple[Any, float]] = []
        step, version = self._spec.step, self._bolt.state_version
        for part, (shared, described, *chunks) in snapshots.load(opening.parts("state")):
            header = StateHeader.read(described)
            self.saved_bytes += len(part.data) if part.tasks == count else len(part.data) // count
            if chunks:
                check_resumable(header, step, version, max(part.tasks, count) > 1)
            for keys, values, times, timers in zip(*[iter(chunks)] * 4, strict=True):
                entries: Iterable[Any] = zip(keys, values, strict=True)
                if part.tasks != count:
                    _check_owner(keys, part)
                    entries = [e for e in entries if keyhash.key_owner(e[0], count) == index]
                    timers = [t for t in timers if keyhash.key_owner(t[0], count) == index]
                elif count > 1 and step.keyed and opening.foreign_key is None:
                    _check_record_keys(keys, part, step.name)
                if header.version < version:
                    entries = [(key, self._migrated(key, old, header)) for key, old in entries]
                if not self._timed and any(timer[2] == "event" for timer in timers):
                    change = "it has timers in event time, and its input now has no event time"
                    raise cannot_resume(step.name, change)
                self.entries.update(entries)
                self.timers.restore(timers)
                if self._expiring is not None:
                    used += zip(keys, times or [self._clock.wall()] * len(keys), strict=True)
            if not self.shared:
                self.shared.update(shared)
            # Take the greatest, so that no window which has closed can open again.
            if self._timed and not part.forget_watermark:
                self._collector.watermark = max(self._collector.watermark, header.watermark)
        if self._expiring is not None:
            mine = (pair for pair in used if pair[0] in self.entries)
            self._expiring.used.update(sorted(mine, key=itemgetter(1)))
        self._foreign_key = opening.foreign_key
        self.expire()

    def _migrated(self, key: Any, value: Any, header: StateHeader) -> Any:
        new = self._bolt.migrate(key, value, header.version)
        if new is None and value is not None:
            raise Fatal(f"migrate() returned None for the key {show(key)}. Return its new value.")
        return new

    def _check_growth(self, key: Any, added: int) -> None:
        if self._foreign_key is None:
            for newest, _ in zip(reversed(self.entries), range(added), strict=False):
                if not _same(newest, key) and nans.findable(newest) not in self.in_hand:
                    self._foreign_key = show(newest)
                    break

    def _timer_set(self, key: Any) -> None:
        if self._foreign_key is None and key not in self.in_hand:
            tup = self._collector.current
            keys = [self._timer_key] if tup is None else self._keys_of(tup)
            if not any(_same(key, other) for other in keys):
                self._foreign_key = show(key)

    def _keys_of(self, tup: Tuple) -> list[Any]:
        inputs = zip(self._spec.step.inputs, self._key_readers, strict=True)
        origin = tup._component, tup._stream, tup._input
        return [read(tup) for i, read in inputs if (i.component, i.stream, i.key) == origin]


def _check_owner(keys: Iterable[Any], part: SavedPart) -> None:
    """Refuses a key that was saved by a task which does not own it. A rescale would lose it."""
    for key in keys:
        if keyhash.key_owner(key, part.tasks) != part.index:
            raise Fatal(
                f"its state has the key {show(key)}, which is no .by() key of the task that saved "
                f"it, so the state cannot be divided. Resume with tasks={part.tasks}."
            )


def _check_record_keys(keys: list[Any], part: SavedPart, step: str) -> None:
    """Refuses a key whose class has changed its fields, and so now belongs to another task."""
    for key in () if {str, int}.issuperset(map(type, keys)) else keys:
        if _holds_record(key) and keyhash.key_owner(key, part.tasks) != part.index:
            change = (
                f"the fields of its key {show(key)} have changed, which moves it to another task"
            )
            raise cannot_resume(step, change)


def _holds_record(key: Any) -> bool:
    if type(key) is tuple:
        return any(map(_holds_record, key))
    return isinstance(key, tuple) or dataclasses.is_dataclass(key)


def _same(one: Any, other: Any) -> bool:
    return one is other or bool(one == other)


def _key_reader(spec: TaskSpec, index: int) -> Callable[[Tuple], Any]:
    source = spec.step.inputs[index]
    if not spec.step.keyed or not source.fields:
        return lambda tup: NO_KEY
    fields = spec.graph.steps[source.component].streams[source.stream]
    return attrgetter(*[slot_name(fields.index(field)) for field in source.fields])
