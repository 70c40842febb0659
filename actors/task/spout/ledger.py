"""A spout's side of tuple trees: Storm's acker, in the spout's own task. See emit/anchors.py.

Trees are counted in segments. A mark closes a segment with a note, such as the spout's positions,
and the note comes back when every tree emitted before it is complete.
"""

from collections import deque
from operator import attrgetter
from typing import Any

from rainband.actors.wire.pickling import Definitions
from rainband.topology.core import raw
from rainband.topology.core.binary.buffer import Reader

from ..emit import anchors

MAX_PENDING_BYTES = 32 << 20
ACK = anchors.ACK
SERIAL_MASK = (1 << anchors.TASK_SHIFT) - 1


class Segment:
    def __init__(self) -> None:
        self.pending = 0
        self.note: Any = None


class Tree:
    """A spout tuple, kept for replay until all that came of it is acked."""

    def __init__(
        self, id: Any, stream: str, direct: int, row: bytes, definitions: Definitions | None
    ) -> None:
        self.id = id
        self.stream = stream
        self.direct = direct
        self.row = row
        self.definitions = definitions
        self.parts: list[Any] | None = None
        self.size = len(row)  # with the parts
        self.micros = self.late = self.partition = 0
        self.born = -1.0  # when it was emitted, if it is one of the few that are timed
        self.replays = 0
        self.root = 0
        self.xor = 0
        self.segment: Any = None


class Ledger:
    def __init__(self, task: int, seed: int, max_pending: int) -> None:
        self._prefix = task << anchors.TASK_SHIFT
        # Starting at random keeps acks for an earlier life of this task from meeting new roots.
        self._serial = seed & SERIAL_MASK
        self._max_pending = max_pending
        # Trees in flight, by the low bits of their roots. It is never more than half full.
        self._ring: list[Tree | None] = [None] * 64
        self._segment = Segment()
        self._marked: list[Segment] = []
        self._bytes = 0
        self.pending = 0  # in flight, or waiting for a replay
        self.completed = 0
        self.on_timed: Any = None  # is called with `born` when a timed tree completes
        self.acked_ids: deque[Any] = deque()
        self.failures: deque[tuple[Tree, int, int]] = deque()  # with the verdict, and its sender

    def is_full(self) -> bool:
        return self.pending >= self._max_pending or self._bytes >= MAX_PENDING_BYTES

    def admit(self, tree: Tree, replaced: Tree | None) -> None:
        """Counts a tree as pending, in the segment of the tree that it replaces, if any."""
        segment = self._segment if replaced is None else replaced.segment
        segment.pending += 1
        tree.segment = segment
        self.pending += 1
        self._bytes += tree.size

    def launch(self, tree: Tree, guard: int) -> int:
        """Gives an admitted tree a new root. It cannot complete until `guard` is acked."""
        if 2 * self.pending > len(self._ring):
            self._grow()
        while True:
            self._serial = (self._serial + 1) & SERIAL_MASK
            if self._ring[self._index(self._serial)] is None:
                break
        tree.root = self._prefix | self._serial
        tree.xor = guard
        self._ring[self._index(tree.root)] = tree
        return tree.root

    def ack(self, root: int, xor: int) -> None:
        tree = self._ring[self._index(root)]
        if tree is not None and tree.root == root:
            tree.xor ^= xor
            if tree.xor == 0:
                self._ring[self._index(root)] = None
                self.retire(tree)
                self.completed += 1
                if tree.born >= 0:
                    self.on_timed(tree.born)
                if tree.id is not None:
                    self.acked_ids.append(tree.id)

    def retire(self, tree: Tree) -> None:
        segment = tree.segment
        segment.pending -= 1
        self.pending -= 1
        self._bytes -= tree.size

    def apply(self, verdicts: bytes, source: int) -> None:
        """Takes a batch of acks from a bolt."""
        reader = Reader(verdicts)
        while reader.at < reader.end:
            at = reader.skip(17)
            verdict, root = raw.get_u8(verdicts, at), raw.get_u64(verdicts, at + 1)
            if verdict == ACK:
                self.ack(root, raw.get_u64(verdicts, at + 9))
                continue
            tree = self._ring[self._index(root)]
            if tree is not None and tree.root == root:
                self._ring[self._index(root)] = None
                self.failures.append((tree, verdict, source))

    def recall(self) -> list[Tree]:
        """Gives up on the roots in flight. The trees stay pending."""
        recalled = [tree for tree in self._ring if tree is not None]
        self._ring = [None] * len(self._ring)
        return sorted(recalled, key=attrgetter("root"))

    def mark(self, note: Any) -> None:
        self._segment.note = note
        self._marked.append(self._segment)
        self._segment = Segment()

    def void_marks(self) -> None:
        for segment in self._marked:
            segment.note = None

    def completed_note(self) -> Any:
        """Returns the newest new note that has no pending tree before it, or None."""
        note = None
        waiting: list[Segment] = []
        for segment in self._marked:
            if segment.pending:
                waiting.append(segment)
            elif segment.note is not None and waiting:
                earlier = waiting[-1]
                earlier.note = segment.note  # so one stuck tree does not pile up marks
            elif segment.note is not None:
                note = segment.note
        self._marked = waiting
        return note

    def _index(self, root: int) -> int:
        return root & (len(self._ring) - 1)

    def _grow(self) -> None:
        in_flight = self.recall()
        self._ring *= 2
        for tree in in_flight:
            self._ring[self._index(tree.root)] = tree
