"""A list that is kept in pages, so that a change to it costs a page and not the whole."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, MutableSequence
from itertools import accumulate, islice
from typing import Any, Self

PAGE = 512  # items


class LongList(MutableSequence[Any]):
    """A list for a value of `state` that may grow long.

    In state that is saved by its changes, only the pages that are used are loaded and saved.
    Slices take no step, and can be read and deleted but not assigned to.

    Args:
        items: the first items.
    """

    # A page that the engine has stored is its number, and `_shelf` returns it for that.
    __slots__ = ("_ends", "_pages", "_shelf")

    def __init__(self, items: Iterable[Any] = ()) -> None:
        self._pages: list[Any] = []
        self._ends: list[int] = []
        self._shelf: Any = None
        self.extend(items)

    def append(self, value: Any) -> None:
        """Adds an item at the end.

        Args:
            value: the item.
        """
        if ends := self._ends:
            page = self._page(-1)
            if len(page) < PAGE:
                page.append(value)
                ends[-1] += 1
                return
        self._pages.append([value])
        ends.append(len(self) + 1)

    def extend(self, values: Iterable[Any]) -> None:
        """Adds items at the end.

        Args:
            values: the items.
        """
        rest = iter(list(values) if values is self else values)
        if self._ends:
            page = self._page(-1)
            more = list(islice(rest, max(PAGE - len(page), 0)))
            page += more
            self._ends[-1] += len(more)
        while page := list(islice(rest, PAGE)):
            self._pages.append(page)
            self._ends.append(len(self) + len(page))

    def insert(self, index: int, value: Any) -> None:
        """Adds an item before another.

        Args:
            index: the other item's place.
            value: the new item.
        """
        if index >= len(self) or not self._ends:
            return self.append(value)
        number, place = self._find(max(index, -len(self)))
        page, ends = self._page(number), self._ends
        page.insert(place, value)
        ends[number:] = [end + 1 for end in ends[number:]]
        if len(page) >= 2 * PAGE:
            self._pages.insert(number + 1, page[PAGE:])
            ends.insert(number, ends[number] - len(page) + PAGE)
            del page[PAGE:]
        return None

    def __len__(self) -> int:
        """Returns the number of items."""
        return self._ends[-1] if self._ends else 0

    def __iter__(self) -> Iterator[Any]:
        """Iterates over the items."""
        for number in range(len(self._pages)):
            yield from self._page(number)

    def __getitem__(self, index: Any) -> Any:
        """Returns an item, or a plain list for a slice.

        Args:
            index: a place or a slice.
        """
        if isinstance(index, slice):
            return [item for at, cut in self._spans(index) for item in self._page(at)[cut]]
        number, place = self._find(index)
        return self._page(number)[place]

    def __setitem__(self, index: Any, value: Any) -> None:
        """Replaces an item.

        Args:
            index: its place.
            value: the new item.
        """
        number, place = self._find(index)
        self._page(number)[place] = value

    def __delitem__(self, index: Any) -> None:
        """Removes an item or a slice.

        Args:
            index: a place or a slice.
        """
        if not isinstance(index, slice):
            number, place = self._find(index)
            spans = [(number, slice(place, place + 1))]
        elif not (spans := self._spans(index)):
            return
        sizes = self._sizes()
        for number, cut in reversed(spans):
            sizes[number] -= cut.stop - cut.start
            if sizes[number]:
                del self._page(number)[cut]
            else:
                del self._pages[number], sizes[number]
        self._ends = list(accumulate(sizes))

    def clear(self) -> None:
        """Removes every item."""
        self._pages, self._ends = [], []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | LongList) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"LongList({list(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return LongList, (), None, iter(self)

    @classmethod
    def _of_pages(cls, pages: Iterable[Any], sizes: Iterable[int], shelf: Any) -> Self:
        made = cls()
        made._pages, made._ends, made._shelf = list(pages), list(accumulate(sizes)), shelf
        return made

    def _sizes(self) -> list[int]:
        return [end - start for start, end in zip([0, *self._ends], self._ends, strict=False)]

    def _page(self, number: int) -> list[Any]:
        page = self._pages[number]
        found: list[Any] = self._shelf(page) if type(page) is int else page
        return found

    def _find(self, index: int) -> tuple[int, int]:
        """Returns the page of an item, and its place there."""
        index += len(self) if index < 0 else 0
        number = bisect_right(self._ends, index)
        if index < 0 or number == len(self._ends):
            raise IndexError("list index out of range")
        return number, index - (self._ends[number - 1] if number else 0)

    def _spans(self, whole: slice) -> list[tuple[int, slice]]:
        start, stop, step = whole.indices(len(self))
        if step != 1:
            raise ValueError("a slice of a LongList takes no step. Use list() on it first.")
        spans = []
        while start < stop:
            number, place = self._find(start)
            count = min(stop, self._ends[number]) - start
            spans.append((number, slice(place, place + count)))
            start += count
        return spans


def paged(items: Any) -> Any:
    """Returns a list that fills a page as a `LongList`, and anything else as it is."""
    return LongList(items) if type(items) is list and len(items) >= PAGE else items
