"""Checks each frame that a task receives: drops forged and stale ones, and detects lost ones."""

from collections.abc import Callable, Collection
from typing import Any

from .assignment import Assignment
from .credit import Account
from .frames import Kind
from .signing import Frame, Signer

MAX_EARLY = 4096
_HEARTBEAT = Kind.HEARTBEAT


class Link:
    def __init__(self, peer: int, ends: tuple[int, int], account: Account, heard: float) -> None:
        self.peer = peer
        self.ends = ends  # the incarnations of this task and of the peer
        self.own, self.theirs = ends
        self.account = account
        self.heard = heard
        self.expected = 0
        self.usable = True


class Links:
    """The receiving ends of a task's links.

    Calls `deliver` with the frames of each current link, in order. If a frame is missing, calls
    `on_gap` and delivers nothing more from that link.
    """

    def __init__(
        self,
        task: int,
        senders: int,
        signer: Signer,
        deliver: Callable[[Frame], None],
        on_gap: Callable[[Link], None],
    ) -> None:
        self._task = task
        self.senders = senders
        self.is_keyed = False  # the task shares its step's keys with others
        self._signer = signer
        self._deliver = deliver
        self._on_gap = on_gap
        self._version = 0
        self._links: dict[int, Link] = {}
        self._early: list[Frame] = []
        self.dropped = 0

    def changed(self, assignment: Assignment, peers: Collection[int]) -> list[int]:
        """Returns the peers that need a new link under `assignment`."""
        return [
            peer
            for peer in sorted(peers)
            if peer not in self._links
            or self._links[peer].ends != assignment.ends(self._task, peer)
        ]

    def refresh(self, assignment: Assignment, changed: list[int], now: float) -> None:
        self._version = assignment.version
        # Replace the dict instead of changing it, since another thread reads it.
        links = {peer: link for peer, link in self._links.items() if peer in assignment.slots}
        for peer in changed:
            if peer in links:
                links[peer].usable = False
            ends = assignment.ends(self._task, peer)
            links[peer] = Link(peer, ends, Account(self.senders, self.is_keyed), now)
        self._links = links
        early, self._early = self._early, []
        for frame in early:
            self._admit(frame, now)

    def receive(self, data: bytes, next_part: Callable[[], Any], now: float) -> None:
        frame = self._signer.verify(data, next_part)
        if frame is None or frame.target != self._task:
            self.dropped += 1
        else:
            self._admit(frame, now)

    def silent_since(self, moment: float) -> list[Link]:
        return [link for link in self._links.values() if link.heard < moment]

    def _admit(self, frame: Frame, now: float) -> None:
        link = self._links.get(frame.source)
        if max(frame.target_incarnation, frame.source_incarnation) > self._version:
            # The sender got the new assignment before this task did, so keep the frame for later.
            # Few can pile up, since a new link has credit for only one tuple.
            if frame.kind is not _HEARTBEAT and len(self._early) < MAX_EARLY:
                self._early.append(frame)
        elif (
            link is None
            or link.own != frame.target_incarnation
            or link.theirs != frame.source_incarnation
            or not link.usable
            or frame.number < link.expected
        ):
            self.dropped += 1
        elif frame.number > link.expected:
            link.usable = False
            self._on_gap(link)
        else:
            link.heard = now
            if frame.kind is not _HEARTBEAT:
                link.expected += 1
                frame.link = link
                self._deliver(frame)
