"""`self.state` for a bolt with a `state_ttl`."""

import math
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, MutableMapping, ValuesView
from operator import itemgetter
from typing import Any

from rainband.topology.components.containers.schedule import Schedule


class Expiring(MutableMapping[Any, Any]):
    """A mapping whose keys expire. Reading a key renews it, since its value may then change.

    `in` and iteration renew nothing. Keys never expire within a callback.
    """

    def __init__(self, entries: MutableMapping[Any, Any], ttl: float, now: float) -> None:
        self._entries = entries
        self._ttl = ttl
        self._now = now
        self._used: Any = OrderedDict()  # when each key was last used, oldest first

    def times(self, keys: Iterable[Any]) -> list[float]:
        return [self._used[key] for key in keys]

    def index(self) -> None:
        """Takes note of the keys that were restored as segments."""

    def restore(self, keys: Iterable[Any], times: Iterable[float]) -> None:
        self._used.update(zip(keys, times, strict=True))

    def sort(self) -> None:
        """Ends the restoring."""
        self._used = OrderedDict(sorted(self._used.items(), key=itemgetter(1)))

    def expire(self, now: float, in_use: Iterable[Any] = ()) -> None:
        self._now = max(self._now, now)
        for key in in_use:
            self.get(key)
        while self.next_expiry() <= self._now:
            self._drop_first()

    def _drop_first(self) -> None:
        del self._entries[self._used.popitem(last=False)[0]]

    def _renew(self, key: Any) -> None:
        self._used[key] = self._now
        self._used.move_to_end(key)

    def next_expiry(self) -> float:
        oldest: float = next(iter(self._used.values()), math.inf)
        return oldest + self._ttl

    def __getitem__(self, key: Any) -> Any:
        value = self._entries[key]
        self._renew(key)
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        self._entries[key] = value
        self._renew(key)

    def __delitem__(self, key: Any) -> None:
        del self._entries[key], self._used[key]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[Any]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return repr(self._entries)

    def items(self) -> ItemsView[Any, Any]:
        return self._entries.items()

    def values(self) -> ValuesView[Any]:
        return self._entries.values()

    def clear(self) -> None:
        self._entries.clear()
        self._used.clear()


class ExpiringOnDisk(Expiring):
    """Keeps the times in a map that has no order, with one item of a schedule for each key.

    `uses` maps a key to when it was last used, and to its item's time, which is of an earlier use.
    """

    def __init__(
        self, entries: MutableMapping[Any, Any], ttl: float, now: float, uses: Any, due: Schedule
    ) -> None:
        super().__init__(entries, ttl, now)
        self._used, self._due = uses, due

    def times(self, keys: Iterable[Any]) -> list[float]:
        return [self._used[key][0] for key in keys]

    def index(self) -> None:
        for key, (_, micros) in self._used.items():
            self._due.add(micros, key)

    def restore(self, keys: Iterable[Any], times: Iterable[float]) -> None:
        for key, used in zip(keys, times, strict=True):
            self._schedule(key, used)

    def sort(self) -> None:
        pass

    def next_expiry(self) -> float:
        first = self._due.first()
        return math.inf if first is None else first / 1e6 + self._ttl

    def _drop_first(self) -> None:
        before = max(int((self._now - self._ttl) * 1e6), (self._due.first() or 0) + 1)
        for micros, _, key in self._due.due(before):
            used, scheduled = self._used.get(key, (0, None))
            if scheduled == micros and _micros(used) > micros and used + self._ttl > self._now:
                self._schedule(key, used)
            elif scheduled == micros:
                del self[key]

    def _renew(self, key: Any) -> None:
        if (known := self._used.get(key)) is None:
            self._schedule(key, self._now)
        elif known[0] != self._now:
            self._used[key] = self._now, known[1]

    def _schedule(self, key: Any, used: float) -> None:
        self._used[key] = used, _micros(used)
        self._due.add(_micros(used), key)


def _micros(seconds: float) -> int:
    return math.ceil(seconds * 1e6)
