"""Finds and merges the panes of overlapping windows, at O(log n) merges for a window of n panes."""

from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from typing import Any

FEW = 8  # so few panes are merged afresh each time


class PaneIndex:
    """One key's panes in order, with a cache of merged blocks. None of it is saved.

    A block is a run of panes whose length is a power of two, and whose start is a multiple of that
    length, as in a segment tree. Two stacks would need fewer merges, but they keep a merged copy
    for every pane, which takes O(n²) memory for a list or a set. Blocks are also the same wherever
    a run resumes, so a sum of floats is too.

    A pane must not change once a window that covers it has been merged.
    """

    def __init__(
        self, panes: dict[int, Any], width: int, merge: Callable[[Sequence[Any]], Any]
    ) -> None:
        self.starts = sorted(panes)
        self._panes, self._width, self._merge = panes, width, merge
        self._blocks: dict[int, dict[tuple[int, int], Any]] = {}  # by their first pane

    def add(self, start: int, acc: Any) -> None:
        self._panes[start] = acc
        insort(self.starts, start)

    def merged(self, start: int, end: int) -> Any:
        """Returns the accumulator of the panes in `[start, end)`, which must be some."""
        low, high = bisect_left(self.starts, start), bisect_left(self.starts, end)
        if high - low <= FEW:
            return self._merge([self._panes[pane] for pane in self.starts[low:high]])
        parts: list[Any] = []
        while start < end:
            number, left = start // self._width, -((start - end) // self._width)
            fits = 1 << (left.bit_length() - 1)
            length = min(number & -number or fits, fits) * self._width
            parts += self._block(start, length)
            start += length
        return self._merge(parts)

    def drop_before(self, end: int) -> None:
        count = bisect_left(self.starts, end)
        for pane in self.starts[:count]:
            del self._panes[pane]
            self._blocks.pop(pane, None)
        del self.starts[:count]

    def _block(self, start: int, length: int) -> list[Any]:
        low, high = bisect_left(self.starts, start), bisect_left(self.starts, start + length)
        if high - low <= 2:
            return [self._panes[pane] for pane in self.starts[low:high]]
        cached = self._blocks.setdefault(self.starts[low], {})
        if (start, length) not in cached:
            half = length // 2
            cached[start, length] = self._merge(
                self._block(start, half) + self._block(start + half, half)
            )
        return [cached[start, length]]


class PaneIndexes:
    """Keeps the index of each key that has many panes, and makes the others' when asked."""

    def __init__(
        self, width: int, merge: Callable[[Sequence[Any]], Any], cache: dict[Any, PaneIndex]
    ) -> None:
        self._width, self._merge, self.kept = width, merge, cache

    def of(self, key: Any, panes: dict[int, Any]) -> PaneIndex:
        index = self.kept.get(key)
        if index is None:
            index = PaneIndex(panes, self._width, self._merge)
            if len(panes) > FEW:
                self.kept[key] = index
        return index

    def add(self, key: Any, panes: dict[int, Any], start: int, acc: Any) -> None:
        if key in self.kept:
            self.kept[key].add(start, acc)
        else:
            panes[start] = acc

    def forget(self, key: Any) -> None:
        self.kept.pop(key, None)
