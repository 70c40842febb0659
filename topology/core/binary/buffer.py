"""A growable write buffer and a bounds-checked reader, both fast enough for every tuple."""

from typing import Any

from .. import raw

FIRST_CAPACITY = 256
KEPT_CAPACITY = 1 << 21
LARGE = 1 << 19
SLACK = 128  # spare bytes, so that a frame's header fits after a large payload


def large() -> int:
    """Returns the size from which a buffer is handed over instead of copied."""
    return LARGE


class Buffer:
    """A bytearray that grows as needed. Only the first `size` bytes of `data` are in use."""

    def __init__(self) -> None:
        self.data = bytearray(FIRST_CAPACITY)
        self.capacity = FIRST_CAPACITY
        self.size = 0

    def claim(self, count: int) -> int:
        """Adds `count` bytes for the caller to fill, and returns where they start."""
        at = self.size
        if at + count > self.capacity:
            self._resize(max(at + count + SLACK, 2 * self.capacity))
        self.size = at + count
        return at

    def clear(self) -> None:
        self.size = 0
        if self.capacity > KEPT_CAPACITY:  # one huge tuple must not pin its memory
            self._resize(FIRST_CAPACITY)

    def contents(self) -> bytes:
        return raw.prefix(self.data, self.size)

    def drain(self) -> Any:
        """Empties the buffer, and returns its contents as bytes or, if large, a bytearray."""
        if self.size < LARGE:
            contents: Any = self.contents()
        else:
            # Allocate before changing anything, since allocating may let another thread run.
            fresh = bytearray(FIRST_CAPACITY)
            self._resize(self.size)
            contents, self.data = self.data, fresh
            self.capacity = FIRST_CAPACITY
        self.clear()
        return contents

    def _resize(self, capacity: int) -> None:
        raw.resize(self.data, capacity)
        self.capacity = capacity


class Reader:
    """Reads a payload from start to end. `at` is the current offset.

    Iterating over it takes the large buffers that came as the payload's `parts`, from `part_at` on.
    With `copies`, it gives copies of them, so that they can be read again.
    """

    def __init__(self, data: bytes, parts: list[Any] | None = None) -> None:
        self.data = data
        self.parts = parts
        self.part_at = 0
        self.copies = False
        self.at = 0
        self.end = len(data)
        self.time: Any = None  # the last datetime that was read, and how it was encoded
        self.micros = self.time_kind = 0

    def load(self, data: bytes) -> None:
        """Begins on other data, which costs less than a new reader does."""
        self.data, self.at, self.end = data, 0, len(data)

    def __iter__(self) -> "Reader":
        return self

    def __next__(self) -> Any:
        part = self.next_part()
        return bytearray(part) if self.copies else part

    def next_part(self) -> Any:
        if self.parts is None or self.part_at >= len(self.parts):
            raise ValueError("the payload needs more parts than it has")
        self.part_at += 1
        return self.parts[self.part_at - 1]

    def skip(self, count: int) -> int:
        """Moves past `count` bytes, and returns the offset at which they start."""
        at = self.at
        if count > self.end - at:
            raise ValueError("the payload ends in the middle of a record")
        self.at = at + count
        return at

    def blob(self) -> bytes:
        """Reads a 4-byte length, and then that many bytes."""
        size = raw.get_u32(self.data, self.skip(4))
        return raw.get_bytes(self.data, self.skip(size), size)

    def view(self) -> memoryview:
        """Reads like `blob`, but returns a view instead of a copy."""
        size = raw.get_u32(self.data, self.skip(4))
        at = self.skip(size)
        return memoryview(self.data)[at : at + size]
