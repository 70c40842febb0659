"""`self.state` for a bolt whose state is saved by its changes: the rest of a mapping's methods."""

from collections.abc import ItemsView, Iterator, MutableMapping, ValuesView
from operator import itemgetter
from typing import Any

from .cache import Cache


class StateMap(Cache, MutableMapping[Any, Any]):
    """Unlike a dict, it may be changed during an iteration, and keeps its keys in no order."""

    has_pages: Any = ()  # true while some value has pages, which must then be freed key by key
    _popping: Iterator[Any] = iter(())

    def __iter__(self) -> Iterator[Any]:
        return self.walk(False)

    def items(self) -> ItemsView[Any, Any]:
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        return _Values(self)

    def popitem(self) -> tuple[Any, Any]:
        while self:
            for key in self._popping:  # a new iteration for each would take quadratic time
                if key in self:
                    return key, self.pop(key)
            self._popping = iter(self)
        raise KeyError("popitem(): the state is empty")

    def clear(self) -> None:
        if self.has_pages:
            for key in self:
                del self[key]
        else:
            self.drop_all()

    def __repr__(self) -> str:
        return f"<state of {len(self):,} keys>" if self.is_tracked else repr(dict(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


class _Items(ItemsView[Any, Any]):
    _mapping: StateMap

    def __iter__(self) -> Iterator[Any]:
        return self._mapping.walk(True)


class _Values(ValuesView[Any]):
    _mapping: StateMap

    def __iter__(self) -> Iterator[Any]:
        return map(itemgetter(1), self._mapping.walk(True))
