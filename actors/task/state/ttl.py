"""`self.state` for a bolt with a `state_ttl`."""

from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, MutableMapping, ValuesView
from typing import Any


class Expiring(MutableMapping[Any, Any]):
    """A mapping whose keys expire. Reading a key renews it, since its value may then change.

    `in` and iteration renew nothing. Keys never expire within a callback.
    """

    def __init__(self, entries: dict[Any, Any], ttl: float, now: float) -> None:
        self._entries = entries
        self._ttl = ttl
        self._now = now
        self.used: OrderedDict[Any, float] = (
            OrderedDict()
        )  # when each key was last used, oldest first

    def expire(self, now: float, in_use: Iterable[Any] = ()) -> None:
        self._now = max(self._now, now)
        for key in in_use:
            self.get(key)
        while self.used and self.next_expiry() <= self._now:
            del self._entries[self.used.popitem(last=False)[0]]

    def next_expiry(self) -> float:
        return next(iter(self.used.values()), float("inf")) + self._ttl

    def __getitem__(self, key: Any) -> Any:
        value = self._entries[key]
        self.used[key] = self._now
        self.used.move_to_end(key)
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        self._entries[key] = value
        self.used[key] = self._now
        self.used.move_to_end(key)

    def __delitem__(self, key: Any) -> None:
        del self._entries[key], self.used[key]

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
        self.used.clear()
