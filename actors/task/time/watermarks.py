"""Combines the watermarks of a bolt's senders into the bolt's own."""

from collections.abc import Collection, Iterable

from rainband.actors.wire.frames import Watermark
from rainband.topology.core.times import NO_TIME


class Watermarks:
    def __init__(self, timed_senders: Iterable[int]) -> None:
        self._senders = dict.fromkeys(timed_senders, Watermark(NO_TIME, False))

    def hear(self, sender: int, watermark: Watermark) -> None:
        self._senders[sender] = watermark

    def finish(self, sender: int) -> None:
        """Marks a sender whose input has ended as idle for good."""
        if sender in self._senders:
            self._senders[sender] = Watermark(self._senders[sender].micros, True)

    def combined(self) -> Watermark:
        return combine(self._senders.values())


def combine(marks: Collection[Watermark]) -> Watermark:
    """Returns the least watermark that is not idle. If all are idle, it returns the greatest."""
    busy = [mark.micros for mark in marks if not mark.idle]
    if busy:
        return Watermark(min(busy), False)
    return Watermark(max((mark.micros for mark in marks), default=NO_TIME), True)
