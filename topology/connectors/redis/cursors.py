"""Tracks how far a stream has been read, and detects entries that were removed unread.

Ids are sparse and trimming leaves no trace. A trim has done no harm if the stream still reaches
back to the entry that was seen to come next. Failing that, a gap can be found only by counting.
Redis counts the entries ever added, and a cursor counts the entries that it has passed. Once the
stream's oldest entry lies beyond the cursor, the number removed must equal the number passed.
"""

from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, field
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
    deleted: Id = ORIGIN  # the highest id that XDEL has removed; a trim does not change it

    @classmethod
    def parse(cls, reply: list[Any]) -> "StreamInfo":
        """Parses the reply to XINFO STREAM."""
        info = dict(zip(reply[::2], reply[1::2], strict=True))
        if b"entries-added" not in info:
            raise RuntimeError("This Redis cannot tell what was trimmed. Use Redis 7 or newer.")
        first, added = info[b"first-entry"], info[b"entries-added"]
        last, deleted = (parse_id(info[k]) for k in (b"last-generated-id", b"max-deleted-entry-id"))
        oldest = parse_id(first[0]) if first else None
        return cls(oldest, last, added, added - info[b"length"], deleted)


@dataclass
class StreamCursor:
    after: Id  # the last entry that was read
    passed: int  # how many entries have been read, or are known to have been removed harmlessly
    until: Id | None  # the last entry to read, with follow=False
    deleted: Id | None  # `passed` counts no XDEL beyond both this and `after`; None if unknown
    _upcoming: deque[Id] = field(default_factory=deque)  # the entries that were seen to come next
    _end: StreamInfo | None = None  # the stream as it was then, if they were its last

    @classmethod
    def at_start(cls, info: StreamInfo, until: Id | None) -> "StreamCursor":
        """Makes a cursor before the oldest entry that is left."""
        return cls(ORIGIN, info.removed, until, info.deleted)

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "StreamCursor":
        texts = saved["until"], saved.get("deleted"), saved.get("next")
        until, deleted, following = (parse_id(text) if text else None for text in texts)
        upcoming = deque([following] if following else [])
        return cls(parse_id(saved["after"]), saved["passed"], until, deleted, upcoming)

    def save(self) -> dict[str, Any]:
        ids = {
            "after": self.after,
            "until": self.until,
            "deleted": self.deleted,
            "next": self._next,
        }
        return {name: id and show_id(id) for name, id in ids.items()} | {"passed": self.passed}

    def has_ended(self) -> bool:
        return self.until is not None and self.after >= self.until

    def loss(self, info: StreamInfo) -> str | None:
        """Describes what was lost if reading cannot continue from here; otherwise returns None."""
        overtaken = self._is_overtaken(info)
        if info.last < self.after or (overtaken and info.removed < self.passed):
            return (
                f"was read up to {show_id(self.after)}, and has since been deleted, replaced or "
                "lost in a restart"
            )
        if info.first is not None and info.first <= self._next:
            return None
        # Redis remembers only the highest id that XDEL removed, which accounts for one entry. But
        # an empty stream may be a queue whose other reader deletes each entry, and that is a loss.
        is_new = self.deleted is not None and info.deleted > max(self.after, self.deleted)
        known = is_new and info.first is not None
        if (missing := info.removed - self.passed - known) <= 0:
            return None
        at = show_id(self.after)
        if info.deleted == ORIGIN:
            return (
                f"has lost {missing:,} entries that were not yet read: they were trimmed while the "
                f"spout was at {at}"
            )
        return (
            f"has lost up to {missing:,} entries that were not yet read: they were trimmed or "
            f"deleted while the spout was at {at}, and Redis does not record which"
        )

    def expect(self, info: StreamInfo, ids: list[Id], *, more: bool) -> int:
        """Takes note of the entries that come next, and returns how many of them to read now.

        Call it only if there is no `loss`. With `more`, the stream may go on beyond them, so the
        last is left unread, to show later whether a trim went too far.
        """
        if self._is_overtaken(info):
            self.passed, self.deleted = info.removed, info.deleted
        self._upcoming, self._end = deque(ids), None if more else info
        self._skip_to_end()
        count = len(ids) - more
        if self.until is not None and not (count := min(count, bisect_right(ids, self.until))):
            self.after = max(self.after, self.until)  # the remaining entries were deleted
        return count

    def advance(self) -> None:
        """Moves past the next of the expected entries."""
        self.after = self._upcoming.popleft()
        self.passed += 1
        self._skip_to_end()

    @property
    def _next(self) -> Id:
        """The lowest id that an unread entry can have."""
        return self._upcoming[0] if self._upcoming else (self.after[0], self.after[1] + 1)

    def _is_overtaken(self, info: StreamInfo) -> bool:
        return info.first is None or info.first > self.after

    def _skip_to_end(self) -> None:
        """At the stream's end the count is exact, with all the deleted entries that were passed."""
        if not self._upcoming and self._end:
            self.after, self.passed, self.deleted = self._end.last, self._end.added, ORIGIN
