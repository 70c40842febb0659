"""Stores the pages of each `LongList` in the state apart, and frees those that are dropped."""

from collections.abc import Callable, Iterable
from typing import Any

from rainband.actors.store.values import Codec
from rainband.topology.components.containers.long_list import LongList

from ...failures import show
from ...parts.snapshots import unloadable, unpicklable
from .holders import Shelf


class Host:
    """Encodes a map's values that are not plain data. A list in one of them stays whole."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec

    def split(self, value: Any) -> Any:
        return value

    def encode(self, key: Any, value: Any) -> tuple[bytes, set[int] | None]:
        """Returns a value's bytes, and the numbers of its pages."""
        return self._encoded(key, value, None), None

    def decode(self, key: Any, data: bytes) -> tuple[Any, set[int] | None]:
        return self._decoded(data, None), None

    def _encoded(self, key: Any, value: Any, shelve: Any) -> bytes:
        try:
            return self._codec.encode(value, shelve)
        except Exception as error:
            raise unpicklable(f"self.state[{show(key)}]", error) from None

    def _decoded(self, data: bytes, unshelve: Any) -> Any:
        try:
            return self._codec.decode(data, unshelve)
        except Exception as error:
            raise unloadable("state", error) from None


class PagingHost(Host):
    """`pages` maps a key and a number to a page. `last` is the greatest number so far."""

    def __init__(self, codec: Codec, pages: Any, split: Callable[[Any], Any]) -> None:
        super().__init__(codec)
        self._pages, self._split = pages, split
        self._released: set[tuple[Any, int]] = set()
        self.last = 0

    def split(self, value: Any) -> Any:
        return self._split(value)

    def encode(self, key: Any, value: Any) -> tuple[bytes, set[int] | None]:
        shelf, used = Shelf(self._pages, key), set[int]()

        def shelve(items: LongList) -> list[int]:
            if items._shelf is not None and items._shelf.key != key:  # it has changed its key
                items._pages = [list(items._page(at)) for at in range(len(items._pages))]
            for at, page in enumerate(items._pages):
                if type(page) is not int:
                    items._pages[at] = self.last = self.last + 1
                    self._pages[key, self.last] = page
            items._shelf = shelf
            used.update(items._pages)
            return items._pages

        data = self._encoded(key, value, shelve)
        if self._released:
            self._released.difference_update((key, number) for number in used)
        return data, used or None

    def decode(self, key: Any, data: bytes) -> tuple[Any, set[int] | None]:
        used = set[int]()

        def unshelve(numbers: list[int], sizes: list[int]) -> LongList:
            used.update(numbers)
            return LongList._of_pages(numbers, sizes, Shelf(self._pages, key))

        return self._decoded(data, unshelve), used or None

    def release(self, key: Any, numbers: Iterable[int]) -> None:
        """Notes pages that a value has dropped. The callback under way may still read them."""
        self._released.update((key, number) for number in numbers)

    def free(self, make_room: Callable[[], None]) -> None:
        """Deletes the dropped pages. No callback may be under way, and no value unwritten."""
        for page in sorted(self._released, key=lambda page: page[1]):
            self._pages.pop(page, None)
            make_room()
        self._released.clear()
