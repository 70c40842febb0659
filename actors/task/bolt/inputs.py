"""A bolt's queue of frames, and the alignment of barriers in it."""

from collections import Counter, deque
from dataclasses import dataclass

from rainband.actors.wire.frames import Kind
from rainband.actors.wire.links import Link

from ..time.relay import merge_changes

_REPEATED = (Kind.WATERMARK, Kind.RESTED, Kind.PARTITIONS)


@dataclass(slots=True)
class QueuedFrame:
    link: Link
    kind: Kind
    payload: bytes


class Inputs:
    """The frames that have arrived and are not yet processed.

    Credits bound the tuples in the queue. Markers need no credit, so a repeated marker replaces
    the one before it.

    After a sender's barrier, its later frames are parked until every sender's barrier has come.
    They earn no credit meanwhile. That cannot deadlock, since the sender has sent all its barriers.
    """

    def __init__(self, senders: int) -> None:
        self._senders = senders
        self._parked: list[QueuedFrame] = []
        self._blocked: set[int] = set()
        self._backlog: Counter[Link] = Counter()
        self._markers: dict[Link, dict[Kind, QueuedFrame]] = {}  # queued since the link's tuples
        self.queue: deque[QueuedFrame] = deque()
        self.flushes: set[int] = set()  # the senders that have a FLUSH in the queue
        self.bytes: dict[int, int] = {}  # by sender

    def put(self, link: Link, kind: Kind, payload: bytes) -> None:
        if kind not in _REPEATED:
            self._markers.pop(link, None)
        elif queued := self._markers.get(link, {}).get(kind):
            before = queued.payload
            queued.payload = merge_changes(before, payload) if kind is Kind.PARTITIONS else payload
            self.bytes[link.peer] += len(queued.payload) - len(before)
            return
        if kind is Kind.FLUSH:
            if link.peer in self.flushes:
                return
            self.flushes.add(link.peer)
        entry = QueuedFrame(link, kind, payload)
        if kind in _REPEATED:
            self._markers.setdefault(link, {})[kind] = entry
        (self._parked if link.peer in self._blocked else self.queue).append(entry)
        self._backlog[link] += 1
        self.bytes[link.peer] = self.bytes.get(link.peer, 0) + len(payload)

    def pop(self) -> None:
        entry = self.queue.popleft()
        self.bytes[entry.link.peer] -= len(entry.payload)
        self._backlog[entry.link] -= 1
        if not self._backlog[entry.link]:
            del self._backlog[entry.link]
            self._markers.pop(entry.link, None)
        elif (markers := self._markers.get(entry.link, {})).get(entry.kind) is entry:
            del markers[entry.kind]
        if entry.kind is Kind.FLUSH:
            self.flushes.discard(entry.link.peer)

    def senders_waiting(self) -> set[int]:
        return {link.peer for link in self._backlog}

    def links_waiting(self) -> int:
        return len(self._backlog)

    def align(self, sender: int) -> bool:
        """Takes a sender's barrier. Returns whether all senders' barriers have now come."""
        self._blocked.add(sender)
        self._parked += [entry for entry in self.queue if entry.link.peer == sender]
        self.queue = deque(entry for entry in self.queue if entry.link.peer != sender)
        aligned = len(self._blocked) == self._senders
        if aligned:
            self.release()
        return aligned

    def release(self) -> None:
        self.queue += self._parked
        self._parked = []
        self._blocked.clear()
