"""Combines the watermarks of a bolt's senders into the bolt's own."""

from collections.abc import Collection, Iterable

from rainband.actors.wire.frames import Watermark
from rainband.topology.core.times import END_OF_TIME, NO_TIME


class Watermarks:
    def __init__(self, timed_senders: Iterable[int]) -> None:
        self._senders = dict.fromkeys(timed_senders, Watermark(NO_TIME, False))

    def hear(self, sender: int, watermark: Watermark) -> None:
        if sender in self._senders:
            self._senders[sender] = watermark

    def finish(self, sender: int) -> None:
        """Marks a sender whose input has ended as idle for good."""
        if sender in self._senders:
            self._senders[sender] = Watermark(self._senders[sender].micros, True)

    def combined(self) -> Watermark:
        return combine(self._senders.values())

    def of(self, senders: Iterable[int]) -> int:
        """Returns the watermark of some senders alone, which has no bound while all are idle."""
        micros, idle = combine([self._senders[one] for one in senders if one in self._senders])
        return END_OF_TIME if idle else micros


def combine(marks: Collection[Watermark]) -> Watermark:
    """Returns the least watermark that is not idle. If all are idle, it returns the greatest."""
    busy = [mark.micros for mark in marks if not mark.idle]
    if busy:
        return Watermark(min(busy), False)
    return Watermark(max((mark.micros for mark in marks), default=NO_TIME), True)
