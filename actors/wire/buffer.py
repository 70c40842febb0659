"""Bytes being written, and bytes being read."""

from rainband.topology.core import raw

FIRST_CAPACITY = 256
KEPT_CAPACITY = 1 << 21


class Buffer:
    """The first `size` bytes of `data`, which grows as needed."""

    def __init__(self) -> None:
        self.data = bytearray(FIRST_CAPACITY)
        self.capacity = FIRST_CAPACITY
        self.size = 0

    def claim(self, count: int) -> int:
        """Adds `count` bytes for the caller to fill, and returns where they start."""
        at = self.size
        if at + count > self.capacity:
            self._resize(max(at + count, 2 * self.capacity))
        self.size = at + count
        return at

    def clear(self) -> None:
        self.size = 0
        if self.capacity > KEPT_CAPACITY:  # one huge tuple must not pin its memory
            self._resize(FIRST_CAPACITY)

    def contents(self) -> bytes:
        return raw.prefix(self.data, self.size)

    def _resize(self, capacity: int) -> None:
        raw.resize(self.data, capacity)
        self.capacity = capacity


class Reader:
    """A position in a payload."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0
        self.end = len(data)

    def skip(self, count: int) -> int:
        """Passes `count` bytes, and returns where they start."""
        at = self.at
        if count > self.end - at:
            raise ValueError("the payload ends in the middle of a record")
        self.at = at + count
        return at

    def blob(self) -> bytes:
        """Bytes that follow their length."""
        size = raw.get_u32(self.data, self.skip(4))
        return raw.get_bytes(self.data, self.skip(size), size)
