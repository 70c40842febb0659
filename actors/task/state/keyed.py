"""Saves and restores what a `StatefulBolt` keeps, and watches how its state is keyed."""

import math
from collections.abc import Callable, Iterator, MutableMapping
from itertools import islice
from operator import attrgetter
from typing import Any, Protocol

from rainband.actors.protocol.messages import Answer, Query, TaskSpec
from rainband.actors.store.maps import STATE, TIMERS, USES
from rainband.actors.wire.transport import Clock
from rainband.topology.components.containers.schedule import Schedule
from rainband.topology.components.stateful import StatefulBolt
from rainband.topology.core import nans, pickling
from rainband.topology.core.errors import cannot_resume
from rainband.topology.core.times import END_OF_TIME, NO_TIME, seconds
from rainband.topology.core.tuples import Tuple, slot_name

from ..failures import Fatal, message, show
from ..parts.snapshots import Snapshots
from .header import StateHeader, groupings
from .large.keeper import Keeper
from .restoring import Restorer
from .timers import Timers
from .ttl import Expiring, ExpiringOnDisk

NO_KEY = object()
CHUNK = 4096  # keys
# From either size, as last saved and as estimated in memory, `saves_changes` takes effect.
LARGE_BYTES, LARGE_WEIGHT = 4 << 20, 32 << 20


class Position(Protocol):
    """Where a bolt is in its input. Its collector knows this."""

    current: Tuple | None
    watermark: int


class ManagedState:
    """A bolt's state and timers. By default the bolt gets a plain dict, which is fastest.

    State can be divided among other tasks only if each key is the `.by` key that it belongs to.
    So each new key is compared with that of the current tuple or timer. `foreign_key` shows the
    first that differed, until the state is next empty.
    """

    def __init__(
        self,
        bolt: StatefulBolt,
        spec: TaskSpec,
        collector: Position,
        clock: Clock,
        snapshots: Snapshots,
        calls: Callable[[], int],
        ask: Callable[[], None],
    ) -> None:
        """`calls` counts the bolt's callbacks, and `ask` has the task call `tend` soon."""
        self._snapshots, self._calls = snapshots, calls
        self._limit = spec.step.state_memory or spec.graph.settings.state_memory
        keeper = None
        if self._limit or bolt.saves_changes:
            keeper = Keeper(self._limit, snapshots, clock, ask, bolt.split_large_value)
        self._keeper = keeper
        self._bolt = bolt
        self._spec = spec
        self._collector = collector
        self._clock = clock
        self.grown: dict[Any, Any] = {}  # its newest keys are those last added to the state
        self.entries: MutableMapping[Any, Any] = keeper.maps[STATE] if keeper else self.grown
        self.is_watched = not (bolt.keeps_to_keys and spec.step.keyed)
        if keeper and self.is_watched:
            keeper.maps[STATE].added = self.grown
        self.shared: dict[Any, Any] = {}
        self.in_hand: dict[Any, Any] = {}  # the keys of a batch, or of async calls under way
        self.saved_bytes = 0
        self._timed = any(i.component in spec.graph.timed for i in spec.step.timed_inputs)
        live, overflow = (keeper.maps[TIMERS], keeper.make_overflow) if keeper else ({}, None)
        self.timers = Timers(self._timed, self._timer_set, self.entries, live, overflow)
        self._foreign_key: str | None = None
        self._timer_key: Any = NO_KEY
        self._key_readers = [_key_reader(spec, index) for index in range(len(spec.step.inputs))]
        self._expiring: Expiring | None = None
        self._view: MutableMapping[Any, Any] = self.entries
        if bolt.state_ttl is not None:
            ttl = seconds("state_ttl", bolt.state_ttl)
            self._expiring = Expiring(self.entries, ttl, clock.wall())
            if keeper:
                uses, due = keeper.maps[USES], self.make_schedule()
                self._expiring = ExpiringOnDisk(self.entries, ttl, clock.wall(), uses, due)
            self._view = self._expiring
        given: dict[str, Any] = {"state": self._view, "shared": self.shared}
        given |= {"_timer_service": self.timers, "_state_service": self}
        for name, value in given.items():
            object.__setattr__(bolt, name, value)

    @property
    def foreign_key(self) -> str | None:
        if not self.entries and not self.timers:
            self._foreign_key = None
        return self._foreign_key

    def make_schedule(self) -> Schedule:
        return Schedule(self._keeper and self._keeper.make_overflow())

    def make_cache(self) -> dict[Any, Any]:
        cache: dict[Any, Any] = {}
        if self._keeper:
            self._keeper.caches.append(cache)
        return cache

    def block_handlers(self) -> list[Any]:
        """Returns each input's. A call for many rows could not be checked, or kept to a limit."""
        is_free = not self.is_watched and not self._limit
        inputs = self._spec.step.inputs
        return [self._bolt.make_block_handler(one.key) if is_free else None for one in inputs]

    def tend(self) -> None:
        """Keeps the state within its memory. Only async calls may be under way."""
        if self._keeper:
            self.grown.clear()
            self._keeper.tend(self._calls(), in_call=bool(self.in_hand))

    def expire(self) -> None:
        if self._expiring is not None:
            self._expiring.expire(self._clock.wall(), self.in_hand)

    def until_expiry(self) -> float:
        if self._expiring is None:
            return math.inf
        return self._expiring.next_expiry() - self._clock.wall()

    def grew(self, tup: Tuple, input: int, added: int) -> None:
        key = self._key_readers[input](tup)
        if added > 1 or next(reversed(self.grown)) is not key:
            self._check_growth(key, added)

    def watch(self, key: Any, call: Callable[[], Any]) -> Any:
        """Makes a call that the dispatcher does not. `key` is its timer's, or NO_KEY."""
        before, self._timer_key = len(self.grown), key
        returned = call()
        self._timer_key = NO_KEY
        if len(self.grown) > before:
            self._check_growth(key, len(self.grown) - before)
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

    def answer(self, query: Query) -> Answer:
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
        return Answer(query.request, self._snapshots.shipped(key, value))

    def save(self) -> None:
        """Adds the state to the snapshot. A whole one is not pickled if no call has been made."""
        self.check_in_place()
        keeper, watermark = self._keeper, self._collector.watermark
        if keeper and (self.saved_bytes > LARGE_BYTES or keeper.outweighs(LARGE_WEIGHT)):
            keeper.track()
        if not (self.entries or self.shared or self.timers) and watermark == NO_TIME:
            if keeper and keeper.is_tracked:
                keeper.forget()
            self._snapshots.omit("state")
            self.saved_bytes = 0
            return
        version, step = self._bolt.state_version, self._spec.step
        header = StateHeader(watermark, version, groupings(step))
        named: dict[str, Any] = {"self.shared": self.shared}
        mark: object = self._calls(), len(self.entries), watermark
        if keeper and keeper.is_tracked:
            files, described = keeper.save()
            header, mark = header._replace(**described), None
            self._snapshots.add(files)
        else:
            named = {"self.state": self.entries, **named, "A timer's key": self.timers.keys()}

        def pieces() -> Iterator[Any]:
            yield from (self.shared, header._asdict())
            yield from self._chunks() if header.counts is None else ()

        part = self._snapshots.write("state", named, pieces, mark, len(self.entries))
        self.saved_bytes = part.size + (keeper.size() if keeper else 0)

    def _chunks(self) -> Iterator[list[Any]]:
        """Cuts the state up, since pickle's memo table slows as it outgrows the CPU's cache."""
        whole = self._keeper.maps[STATE].untracked() if self._keeper else self.entries
        keys, values, timers = iter(whole), iter(whole.values()), self.timers.save()
        for start in range(0, max(len(whole), len(timers)), CHUNK):
            some = list(islice(keys, CHUNK))
            times = self._expiring.times(some) if self._expiring is not None else []
            yield from (some, list(islice(values, CHUNK)), times, timers[start : start + CHUNK])

    def restore(self, saved: Restorer, foreign_key: str | None) -> None:
        keeper, expiring = self._keeper, self._expiring
        self.saved_bytes = int(saved.size)
        if keeper:
            saved.hand_over(keeper, has_ttl=expiring is not None)
            if self._limit or self.saved_bytes > LARGE_BYTES:
                keeper.track()
            self.timers.index()
            if expiring is not None:
                expiring.index()
        for header, (keys, values, times, timers) in saved.chunks():
            if header.version < self._bolt.state_version:
                values = [self._migrated(*pair, header) for pair in zip(keys, values, strict=True)]
            self.entries.update(zip(keys, values, strict=True))
            self.timers.restore(timers)
            if expiring is not None:
                expiring.restore(keys, times or [self._clock.wall()] * len(keys))
            self.tend()
        if expiring is not None:
            expiring.sort()
        if not self._timed and self.timers.next("event") != END_OF_TIME:
            change = "it has timers in event time, and its input now has no event time"
            raise cannot_resume(self._spec.step.name, change)
        self.shared.update(next((source.shared for source in saved.sources if source.shared), {}))
        self._foreign_key = foreign_key
        self.saved_bytes += keeper.size() if keeper else 0
        self.expire()

    def watermarks(self, saved: Restorer) -> list[int]:
        """Returns those of the tasks that saved the state, unless they are void."""
        kept = (source for source in saved.sources if not source.part.forget_watermark)
        return [source.header.watermark for source in kept if self._timed]

    def _migrated(self, key: Any, value: Any, header: StateHeader) -> Any:
        new = self._bolt.migrate(key, value, header.version)
        if new is None and value is not None:
            raise Fatal(f"migrate() returned None for the key {show(key)}. Return its new value.")
        return new

    def _check_growth(self, key: Any, added: int) -> None:
        if self._foreign_key is None:
            for newest, _ in zip(reversed(self.grown), range(added), strict=False):
                if not _same(newest, key) and nans.findable(newest) not in self.in_hand:
                    self._foreign_key = show(newest)
                    break

    def _timer_set(self, key: Any) -> None:
        if self.is_watched and self._foreign_key is None and key not in self.in_hand:
            tup = self._collector.current
            keys = [self._timer_key] if tup is None else self._keys_of(tup)
            if not any(_same(key, other) for other in keys):
                self._foreign_key = show(key)

    def _keys_of(self, tup: Tuple) -> list[Any]:
        inputs = zip(self._spec.step.inputs, self._key_readers, strict=True)
        origin = tup._component, tup._stream, tup._input
        return [read(tup) for i, read in inputs if (*i.origin, i.key) == origin]


def _same(one: Any, other: Any) -> bool:
    return one is other or bool(one == other)


def _key_reader(spec: TaskSpec, index: int) -> Callable[[Tuple], Any]:
    source = spec.step.inputs[index]
    if not spec.step.keyed or not source.fields:
        return lambda tup: NO_KEY
    fields = spec.graph.steps[source.component].streams[source.stream]
    return attrgetter(*[slot_name(fields.index(field)) for field in source.fields])
