"""A bolt's queue of frames, from which a sender's frames can be parked behind its barrier."""

from collections import deque

from rainband.actors.wire.frames import Kind
from rainband.actors.wire.links import Link
from rainband.actors.wire.signing import Frame

from ..time.relay import merge_changes

_REPEATED = frozenset([Kind.WATERMARK, Kind.RESTED, Kind.PARTITIONS])
_FLUSH = Kind.FLUSH


class Inputs:
    """The frames that have arrived and are not yet processed.

    Credits bound the tuples in the queue. Markers need no credit, so a repeated marker replaces
    the one before it.

    After a sender's barrier, its later frames are parked until every sender's barrier has come.
    They earn no credit meanwhile. That cannot deadlock, since the sender has sent all its barriers.
    """

    def __init__(self) -> None:
        self._parked: list[Frame] = []
        self.blocked: set[int] = set()  # the senders whose frames are parked
        self._backlog: dict[Link, int] = {}
        self._markers: dict[Link, dict[Kind, Frame]] = {}  # queued since the link's tuples
        self.queue: deque[Frame] = deque()
        self.flushes: set[int] = set()  # the senders that have a FLUSH in the queue
        self.bytes: dict[int, int] = {}  # by sender

    def put(self, frame: Frame) -> None:
        link, kind, sender = frame.link, frame.kind, frame.source
        if kind not in _REPEATED:
            self._markers.pop(link, None)
        elif self._replaces_one(frame):
            return
        if kind is _FLUSH:
            if sender in self.flushes:
                return
            self.flushes.add(sender)
        (self._parked if sender in self.blocked else self.queue).append(frame)
        self._backlog[link] = self._backlog.get(link, 0) + 1
        self.bytes[sender] = self.bytes.get(sender, 0) + frame.size

    def pop(self) -> None:
        self._forget(self.queue.popleft())

    def remove(self, frames: list[Frame]) -> None:
        gone = set(frames)
        self.queue = deque([frame for frame in self.queue if frame not in gone])
        for frame in frames:
            self._forget(frame)

    def _forget(self, frame: Frame) -> None:
        link = frame.link
        self.bytes[frame.source] -= frame.size
        self._backlog[link] -= 1
        if not self._backlog[link]:
            del self._backlog[link]
            self._markers.pop(link, None)
        elif link in self._markers and self._markers[link].get(frame.kind) is frame:
            del self._markers[link][frame.kind]
        if frame.kind is _FLUSH:
            self.flushes.discard(frame.source)

    def senders_waiting(self) -> set[int]:
        return {link.peer for link in self._backlog}

    def links_waiting(self) -> int:
        return len(self._backlog)

    def park(self, sender: int) -> None:
        self.blocked.add(sender)
        self._parked += [frame for frame in self.queue if frame.source == sender]
        self.queue = deque([frame for frame in self.queue if frame.source != sender])

    def release(self) -> None:
        self.queue += self._parked
        self._parked = []
        self.blocked.clear()

    def _replaces_one(self, frame: Frame) -> bool:
        """Folds a repeated marker into the one that is queued, if there is one."""
        queued = self._markers.setdefault(frame.link, {}).setdefault(frame.kind, frame)
        if queued is frame:
            return False
        merges = frame.kind is Kind.PARTITIONS
        queued.payload = merge_changes(queued.payload, frame.payload) if merges else frame.payload
        self.bytes[frame.source] += len(queued.payload) - queued.size
        queued.size = len(queued.payload)
        return True
