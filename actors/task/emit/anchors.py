"""A bolt's side of tuple trees.

Each run of tuples on the wire is one edge, with a random id. The id is XORed into the spout's
ledger twice for each root: by the sender, when it acks the anchor, and by the receiver, when it
has processed the run. A tree is complete when its value is zero again.
"""

from collections import OrderedDict
from collections.abc import Mapping

from rainband.actors.wire.payload import OpenBatch
from rainband.topology.core import raw
from rainband.topology.core.times import END_OF_TIME, NO_TIME

ACK = 0
FAIL = 1
TIMEOUT = 2

TASK_SHIFT = 48  # the top 16 bits of a root are its spout's task id


class Anchor:
    """An unacked input that emits can be anchored to. `roots` holds 8 bytes for each tree."""

    def __init__(self, roots: bytes, xor: int, serial: int) -> None:
        self.roots = roots
        self.xor = xor
        self.serial = serial


class Hold(Anchor):
    """A tuple that awaits a manual ack."""

    def __init__(self, roots: bytes, xor: int, serial: int) -> None:
        Anchor.__init__(self, roots, xor, serial)
        self.deadline = 0.0
        self.acked = False
        self.is_shared = False  # by the rows of a block
        self.micros = NO_TIME  # the watermark stays at or below this while the tuple is held


class Acker:
    """Sends verdicts to spouts, and keeps the tuples that are held."""

    def __init__(self, batches: Mapping[int, OpenBatch], message_timeout: float) -> None:
        self.connect(batches)
        self._timeout = message_timeout
        self._idle = 0.0  # held tuples age only while the bolt has nothing to do
        self.held: OrderedDict[Hold, None] = OrderedDict()
        self.withheld: list[Anchor] | None = None  # a Sink's acks, which wait for its commit

    def connect(self, batches: Mapping[int, OpenBatch]) -> None:
        self._batches = [batches.get(task) for task in range(max(batches, default=0) + 1)]

    def send(self, verdict: int, anchor: Anchor) -> None:
        roots = anchor.roots
        if self.withheld is not None and verdict == ACK and roots:
            self.withheld.append(Anchor(roots, anchor.xor, 0))
            roots = b""
        for at in range(0, len(roots), 8):
            root = raw.get_u64(roots, at)
            batch = self._batches[root >> TASK_SHIFT]
            assert batch is not None
            batch.add_verdict(verdict, root, anchor.xor)

    def send_withheld(self) -> None:
        anchors, self.withheld = self.withheld, None
        for anchor in anchors or ():
            self.send(ACK, anchor)
        self.withheld = []

    def earliest_held(self) -> int:
        earliest = END_OF_TIME
        for hold in self.held:
            if hold.micros != NO_TIME and hold.micros < earliest:
                earliest = hold.micros
        return earliest

    def keep(self, hold: Hold) -> None:
        """Holds a tuple, and starts or restarts its timeout."""
        hold.deadline = self._idle + self._timeout
        self.held[hold] = None
        self.held.move_to_end(hold)

    def release(self, verdict: int, hold: Hold) -> bool:
        """Sends a held tuple's verdict. Returns False if it already had one."""
        if hold not in self.held:
            return False
        del self.held[hold]
        self.send(verdict, hold)
        hold.roots = b""
        return True

    def time_left(self) -> float:
        """Idle seconds until the next timeout."""
        for hold in self.held:
            return hold.deadline - self._idle
        return float("inf")

    def pass_time(self, idle: float) -> int:
        """Ages the held tuples by `idle` seconds. Returns how many have timed out."""
        self._idle += idle
        expired = 0
        while self.time_left() <= 1e-9:
            expired += self.release(TIMEOUT, next(iter(self.held)))
        return expired
