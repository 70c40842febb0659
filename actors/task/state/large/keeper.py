"""Keeps a task's maps within `state_memory`, and lists their segments for each checkpoint."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from rainband.actors.store import runs
from rainband.actors.store.manifest import Part
from rainband.actors.store.maps import MAPS, PAGES, STATE, TIMERS, Maps
from rainband.actors.store.values import Codec
from rainband.actors.wire.transport import Clock

from ...failures import Fatal
from ...parts.snapshots import Snapshots
from . import weights
from .budget import Budget
from .chain import Chain
from .mapping import StateMap
from .overflow import Overflow
from .pages import Host, PagingHost

LOOK_EVERY = 0.02  # seconds between estimates of how the values have grown
QUEUED_ITEM = 300  # bytes, for an item in a queue of times
QUEUES = 4  # that a bolt is expected to have, for them to share an eighth of the limit


class Keeper:
    """`ask` makes the task call `tend` soon. `split` is the bolt's `split_large_value`."""

    def __init__(
        self,
        limit: int | None,
        snapshots: Snapshots,
        clock: Clock,
        ask: Callable[[], None],
        split: Callable[[Any], Any],
    ) -> None:
        self._limit, self._snapshots, self._clock = limit, snapshots, clock
        self._budget = Budget(limit, ask, lambda: self._trim(spares_held=True))
        codec = self._codec = Codec(snapshots.pickles)
        self._chains = {name: Chain(name, snapshots.files, codec, clock) for name in MAPS}

        def made(name: str, host: Host) -> StateMap:
            return StateMap(self._chains[name], codec, self._budget, host, name in (TIMERS, PAGES))

        others = {name: made(name, Host(codec)) for name in MAPS if name != STATE}
        self._paging = PagingHost(codec, others[PAGES], split)
        self.maps = {n: others[n] if n in others else made(n, self._paging) for n in MAPS}
        self.maps[STATE].has_pages = self.maps[PAGES]
        self._classes: dict[bytes, None] = {}  # the pickled classes of all that has been saved
        self._next_look = 0.0
        self.caches: list[dict[Any, Any]] = []  # of the bolt, which may refer to hot values
        self.is_tracked = False
        snapshots.files.in_use = lambda: (p for c in self._chains.values() for _, p in c.parts())

    def outweighs(self, weight: int) -> bool:
        """Whether a state that is not tracked yet seems to take more memory than that."""
        return not self.is_tracked and weights.weigh(self.maps[STATE].untracked()) > weight

    def track(self) -> None:
        """Begins to save the state by its changes."""
        if not self.is_tracked:
            self.is_tracked = True
            with self._trimming():
                for one in self.maps.values():
                    try:
                        one.track(None)
                    except TypeError as error:
                        raise Fatal(str(error)) from None

    def adopt(
        self, saved: Maps, counts: Mapping[str, int] | None, classes: list[bytes], last_page: int
    ) -> None:
        """Starts from saved runs. Without `counts`, it counts their keys."""
        self.is_tracked, self._classes = True, dict.fromkeys(classes)
        self._paging.last = last_page
        for name, one in self.maps.items():
            self._chains[name].adopt(own := saved[name])
            batches = runs.merged(own, self._codec.decode, tombstones=False)
            one.track((counts[name] if counts else sum(map(len, batches))) if own else None)

    def make_overflow(self) -> Overflow | None:
        if self._limit is None:
            return None
        limit = max(self._limit // 8 // QUEUES // QUEUED_ITEM, 1)
        return Overflow(limit, self._snapshots.files.local, self._snapshots.pickles)

    def tend(self, calls: int, *, in_call: bool) -> None:
        """Adopts the merges that are done, and evicts what is over the limit."""
        budget, growth = self._budget, 0
        budget.calls = calls
        if self.is_tracked and self._clock.now() >= self._next_look:
            self._next_look = self._clock.now() + LOOK_EVERY
            for chain in self._chains.values():
                chain.tend()
            if self._limit:
                growth = self.maps[STATE].growth()
                with self._trimming():
                    self._evict_bulky()
        if not in_call and budget.weight + growth > budget.soft:
            self._trim(spares_held=False, must_flush=2 * growth > budget.soft - budget.weight > 0)

    def save(self) -> tuple[list[Part], dict[str, Any]]:
        """Writes the changes. Returns every segment, and what the header must say of them."""
        with self._trimming():
            for name, one in self.maps.items():
                if name == PAGES:
                    self._paging.free(self._trim_pages)
                self._flush(one, spares_held=False, everything=True)
        while self._codec.classes:
            self._classes[self._snapshots.pickles.dumps([self._codec.classes.pop()])] = None
        chains, index = self._chains.values(), self._snapshots.index
        parts = [replace(part, index=index, run=at) for one in chains for at, part in one.parts()]
        counts = {name: len(one) for name, one in self.maps.items()}
        return parts, {
            "counts": counts,
            "classes": sorted(self._classes),
            "page": self._paging.last,
        }

    def forget(self) -> None:
        """Drops the files of a state that is empty."""
        for one in self.maps.values():
            one.drop_all()

    def size(self) -> int:
        return sum(run.size for chain in self._chains.values() for run in chain.runs)

    def _trim(self, *, spares_held: bool, must_flush: bool = False) -> None:
        budget, maps = self._budget, self.maps.values()
        with self._trimming():
            # Evicting is cheaper than writing, but a cache with little at rest would thrash.
            if must_flush or 4 * sum(one.resting_weight for one in maps) < budget.weight:
                for one in maps:
                    self._flush(one, spares_held=spares_held, everything=False)
                self._evict_bulky()
            budget.settle()
            excess = budget.weight - budget.soft * 7 // 8
            resting = sum(one.resting_weight for one in maps)
            for one in maps if excess > 0 and resting else ():
                one.evict(excess * one.resting_weight // resting + 1)

    def _trim_pages(self) -> None:
        if self._budget.weight > self._budget.hard:
            self.maps[PAGES].flush(False, False)
            self._budget.settle()

    def _flush(self, one: StateMap, *, spares_held: bool, everything: bool) -> None:
        for cache in self.caches:
            cache.clear()
        try:
            one.flush(spares_held, everything)
        except Exception as error:  # it must not pass for an error of the tuple in hand
            raise Fatal(f"its state cannot be written: {type(error).__name__}: {error}") from None

    def _evict_bulky(self) -> None:
        for one in self.maps.values() if self._budget.bulk else ():
            one.evict_bulky()

    @contextlib.contextmanager
    def _trimming(self) -> Iterator[None]:
        self._budget.is_trimming = True
        yield
        self._budget.is_trimming = False
        self._budget.settle()
