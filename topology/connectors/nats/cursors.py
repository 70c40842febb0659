"""Tracks how far a stream has been read, and detects messages that were removed unread.

A stream numbers its messages without gaps, so each gap is a removed message. Only those that were
gone before the first start are harmless, and the stream says how many of them there are.
"""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass
class SequenceCursor:
    after: int  # the sequence number of the last message that was read
    stamp: float | None  # that message's time, which tells it from another with its number
    until: int | None  # the last message to read, with follow=False
    holes: int  # how many gaps the stream had at the first start, less those that were passed
    holes_until: int  # the stream's last sequence number at that time

    @classmethod
    def at_start(cls, state: Any, *, latest: bool, follow: bool) -> "SequenceCursor":
        """Makes a cursor from nats-py's `StreamState`."""
        last, until = state.last_seq, None if follow else state.last_seq
        if latest or not state.messages:
            return cls(last, None, until, 0, last)
        after = state.first_seq - 1
        return cls(after, None, until, last - after - state.messages, last)

    def save(self) -> dict[str, Any]:
        return asdict(self)

    def has_ended(self) -> bool:
        return self.until is not None and self.after >= self.until

    def skip_to(self, sequence: int, *, is_first_read: bool = False) -> int:
        """Moves over a gap to just before a message, and returns how many messages were lost.

        A full stream drops old messages all the time, so it may begin later at the first read.
        """
        end = sequence - 1 if self.until is None else min(sequence - 1, self.until)
        gap = max(end - self.after, 0)
        old = max(min(end, self.holes_until) - self.after, 0)
        harmless = old if is_first_read else min(old, self.holes)
        self.holes = max(self.holes - harmless, 0)
        if gap:
            self.after, self.stamp = end, None
        return gap - harmless
