"""A bolt's watermark, from those of the tasks that send to it."""

from collections.abc import Collection, Iterable

from rainband.actors.wire.frames import Watermark
from rainband.topology.core.times import NO_TIME


class Watermarks:
    def __init__(self, timed_senders: Iterable[int]) -> None:
        self._senders = dict.fromkeys(timed_senders, Watermark(NO_TIME, False))

    def hear(self, sender: int, watermark: Watermark) -> None:
        self._senders[sender] = watermark

    def finish(self, sender: int) -> None:
        """A sender at the end of its input is idle for good."""
        if sender in self._senders:
            self._senders[sender] = Watermark(self._senders[sender].micros, True)

    def combined(self) -> Watermark:
        return combine(self._senders.values())


def combine(marks: Collection[Watermark]) -> Watermark:
    """The least that is not idle or, if all are, the greatest."""
    busy = [mark.micros for mark in marks if not mark.idle]
    if busy:
        return Watermark(min(busy), False)
    return Watermark(max((mark.micros for mark in marks), default=NO_TIME), True)
