"""The bag for any aggregate that cannot take a value back: it keeps the values."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from ..agg import Aggregate
from .bags import Bag

LEAF_BITS = 3
ONE_LEAF = 62


class Kept(Bag):
    """Keeps the values in the order that they came, in the leaves of a binary tree.

    Each node has the accumulator of the values beneath it, so a result after one change takes
    O(log n) merges. Without `merges` there is one leaf, and such a result adds every value again.

    The accumulator is [{id: position}, {leaf: {position: value}}, the next position, the leaves
    that have changed, {node: accumulator} for each level from the leaves up].
    """

    def __init__(self, aggregate: Aggregate, merges: bool) -> None:
        self._aggregate = aggregate
        self._bits = LEAF_BITS if merges else ONE_LEAF

    def start(self) -> Any:
        return [{}, {}, 0, set(), [{}]]

    def add(self, acc: Any, id: Any, value: Any) -> None:
        positions, leaves, position, changed, _ = acc
        # Try the value beside another, so that a bad one is refused now and not in `result`.
        other = [next(reversed(leaves[next(reversed(leaves))].values()))] if leaves else []
        self._folded([*other, value])
        positions[id], leaf = position, position >> self._bits
        leaves.setdefault(leaf, {})[position] = value
        changed.add(leaf)
        acc[2] += 1

    def remove(self, acc: Any, id: Any, value: Any) -> None:
        positions, leaves, _, changed, levels = acc
        position = positions.pop(id)
        leaf = position >> self._bits
        del leaves[leaf][position]
        changed.add(leaf)
        if not leaves[leaf]:
            del leaves[leaf]
            if leaf not in levels[0]:
                changed.discard(leaf)

    def result(self, acc: Any) -> Any:
        _, leaves, _, changed, levels = acc
        for leaf in changed:
            if leaf in leaves:
                levels[0][leaf] = self._folded(leaves[leaf].values())
            else:
                levels[0].pop(leaf, None)
        height = 0
        while len(below := levels[height]) > 2:
            height += 1
            if height == len(levels):
                levels.append({})
                changed = below
            changed = {node >> 1 for node in changed}
            for node in changed:
                if parts := [below[child] for child in (2 * node, 2 * node + 1) if child in below]:
                    levels[height][node] = self._merged(parts)
                else:
                    levels[height].pop(node, None)
        del levels[height + 1 :]
        acc[3] = set()
        return self._aggregate.result(self._merged([below[node] for node in sorted(below)]))

    def _folded(self, values: Iterable[Any]) -> Any:
        return reduce(self._aggregate.add, values, self._aggregate.start())

    def _merged(self, parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0]
        return reduce(self._aggregate.merge, parts, self._aggregate.start())
