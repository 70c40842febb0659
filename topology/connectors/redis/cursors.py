"""Tracks how far a stream has been read, and detects entries that were removed unread.

Ids are sparse and trimming leaves no trace, so a gap can be found only by counting. Redis counts
the entries ever added, and a cursor counts the entries that it has passed. Once the stream's oldest
entry lies beyond the cursor, the number removed must equal the number passed.
"""

from dataclasses import dataclass
from typing import Any

Id = tuple[int, int]

ORIGIN = (0, 0)


def parse_id(text: str | bytes) -> Id:
    millis, sequence = (text if isinstance(text, str) else text.decode()).split("-")
    return int(millis), int(sequence)


def show_id(entry: Id) -> str:
    return f"{entry[0]}-{entry[1]}"


@dataclass(frozen=True)
class StreamInfo:
    """A stream's first and last ids and its counts. The defaults describe a missing stream."""

    first: Id | None = None
    last: Id = ORIGIN  # the last id that was added, even if its entry is gone
    added: int = 0
    removed: int = 0

    @classmethod
    def parse(cls, reply: list[Any]) -> "StreamInfo":
        """Parses the reply to XINFO STREAM."""
        info = dict(zip(reply[::2], reply[1::2], strict=True))
        if b"entries-added" not in info:
            raise RuntimeError("This Redis cannot tell what was trimmed. Use Redis 7 or newer.")
        first, added = info[b"first-entry"], info[b"entries-added"]
        last = parse_id(info[b"last-generated-id"])
        return cls(parse_id(first[0]) if first else None, last, added, added - info[b"length"])


@dataclass
class StreamCursor:
    after: Id  # the last entry that was read
    passed: int  # how many entries were ever added up to that one
    until: Id | None  # the last entry to read, with follow=False

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "StreamCursor":
        until = saved["until"] and parse_id(saved["until"])
        return cls(parse_id(saved["after"]), saved["passed"], until)

    def save(self) -> dict[str, Any]:
        until = self.until and show_id(self.until)
        return {"after": show_id(self.after), "passed": self.passed, "until": until}

    def has_ended(self) -> bool:
        return self.until is not None and self.after >= self.until

    def loss(self, info: StreamInfo) -> str | None:
        """Describes what was lost if reading cannot continue from here; otherwise returns None."""
        overtaken = info.first is None or info.first > self.after
        if info.last < self.after or (overtaken and info.removed < self.passed):
            return (
                f"was read up to {show_id(self.after)}, and has since been deleted, replaced or "
                "lost in a restart"
            )
        if overtaken and info.removed > self.passed:
            return (
                f"has lost {info.removed - self.passed:,} entries that were not yet read: they "
                f"were trimmed or deleted while the spout was at {show_id(self.after)}"
            )
        return None
