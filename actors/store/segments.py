"""Writes and reads segments: files of records in order of their keys' hashes. See docs/format.md.

A record is a key's hash, the sizes of its key and its value, and then those. A record with no value
is a tombstone. Records fill blocks, and those of one hash are never parted. After the blocks come
an index of them, a Bloom filter of the hashes, and a footer.
"""

import os
import struct
from collections.abc import Callable, Iterator
from typing import Any

from xxhash import xxh3_64_intdigest

from rainband.topology.core import keyhash, raw

from . import manifest as formats

RECORD_HEAD = 16
ENTRY = 24  # of the index: a block's first hash, its offset in the payload, and its checksum
BLOCK = 4096
KEYS_PER_WORD = 4  # of the filter, which then lets about one absent key in 200 through
FOOTER = struct.Struct("<QQQ")  # the index's offset, the filter's, and the checksum of both
START = formats.HEADER_SIZE
MAX_VALUE = 2**32 - 1

Damaged = Callable[[str], BaseException]


def hash_within(key: Any, part: Any) -> int:
    """Returns the hash of something that belongs to a key, and so to the task of that key."""
    hashed = keyhash.key_hash(key)
    return hashed >> 32 << 32 | keyhash.mix(hashed ^ keyhash.key_hash(part)) >> 32


def make_record(hashed: int, key: bytes, value: bytes) -> bytes:
    if len(value) > MAX_VALUE:
        raise OverflowError("one value takes over 4 GiB")
    record = bytearray(RECORD_HEAD + len(key) + len(value))
    raw.put_u64(record, 0, hashed)
    raw.put_u32(record, 8, len(key))
    raw.put_u32(record, 12, len(value))
    raw.put_bytes(record, RECORD_HEAD, key)
    raw.put_bytes(record, RECORD_HEAD + len(key), value)
    return raw.prefix(record, len(record))


def hash_of(record: bytes) -> int:
    return raw.get_u64(record, 0)


def key_of(record: bytes) -> bytes:
    return raw.get_bytes(record, RECORD_HEAD, raw.get_u32(record, 8))


def value_of(record: bytes) -> bytes:
    return raw.get_bytes(record, RECORD_HEAD + raw.get_u32(record, 8), raw.get_u32(record, 12))


def is_tombstone(record: bytes) -> bool:
    return raw.get_u32(record, 12) == 0


def _filter_bits(mixed: int) -> int:
    one, bits = 1, 0
    for index in range(6):
        bits |= one << ((mixed >> (6 * index)) & 63)
    return bits


def _filter_word(mixed: int, words: int) -> int:
    return ((mixed >> 36) * words) >> 28


class SegmentWriter:
    """Passes a segment's payload to `write`. `size` and `count` say how much it has so far."""

    def __init__(self, write: Callable[[Any], object]) -> None:
        self._write = write
        self._index = bytearray()
        self._hashes = bytearray()
        self.size = self.count = self.low = self.high = 0

    def add(self, records: list[bytes]) -> None:
        """Adds records in order of hash, whose hashes are all above those of the earlier calls."""
        blocks: list[bytes] = []
        first = filled = previous = 0
        raw.resize(self._hashes, 8 * (self.count + len(records)))
        for index in range(len(records)):
            record = records[index]
            hashed = raw.get_u64(record, 0)
            if filled and filled + len(record) > BLOCK and hashed != previous:
                blocks.append(self._block(records[first:index]))
                first, filled = index, 0
            raw.put_u64(self._hashes, 8 * (self.count + index), hashed)
            filled, previous = filled + len(record), hashed
        if records:
            blocks.append(self._block(records[first:]))
            self.low, self.high = self.low if self.count else hash_of(records[0]), previous
            self.count += len(records)
            self._write(b"".join(blocks))

    def finish(self) -> bytes:
        """Writes the index, the filter and the footer, and returns them."""
        self._entry(0, 0)  # it says where the last block ends
        words = self.count // KEYS_PER_WORD + 1
        hashes, bloom = bytes(self._hashes), bytearray(8 * words)
        for index in range(self.count):
            mixed = keyhash.mix(raw.get_u64(hashes, 8 * index))
            raw.or_u64(bloom, 8 * _filter_word(mixed, words), _filter_bits(mixed))
        tail = bytes(self._index + bloom)
        tail += FOOTER.pack(self.size, self.size + len(self._index), xxh3_64_intdigest(tail))
        self._write(tail)
        return tail

    def _block(self, records: list[bytes]) -> bytes:
        block = b"".join(records)
        self._entry(hash_of(records[0]), xxh3_64_intdigest(block))
        self.size += len(block)
        return block

    def _entry(self, first: int, checksum: int) -> None:
        at = len(self._index)
        raw.resize(self._index, at + ENTRY)
        raw.put_u64(self._index, at, first)
        raw.put_u64(self._index, at + 8, self.size)
        raw.put_u64(self._index, at + 16, checksum)


def read_tail(read: Callable[[int, int], bytes], size: int, damaged: Damaged) -> bytes:
    """Returns what follows the blocks of a payload. `read` takes two offsets in the file."""
    footer = read(START + size - FOOTER.size, START + size)
    index_at, _, checksum = FOOTER.unpack(footer.rjust(FOOTER.size))
    tail = read(START + index_at, START + size) if index_at < size else b""
    if xxh3_64_intdigest(memoryview(tail)[: -FOOTER.size]) != checksum:
        raise damaged("the checksum of its index is wrong")
    return tail


class Segment:
    """Finds the records of a segment. Only its index and its filter, the `tail`, are in memory.

    `part` describes the segment, and `read` takes a size and an offset in its file. `damaged`
    makes the error for a file that is.
    """

    def __init__(self, part: Any, tail: bytes, read: Any, damaged: Damaged) -> None:
        self.part, self._damaged, self._tail, self._read = part, damaged, tail, read
        self.low, self.high = part.low, part.high
        index_at, filter_at, _ = FOOTER.unpack(tail[-FOOTER.size :])
        self._filter_at = filter_at - index_at
        self._blocks = self._filter_at // ENTRY - 1
        self._words = (len(tail) - FOOTER.size - self._filter_at) // 8
        if self._blocks < 1 or self._words < 1:
            raise damaged("its footer is wrong")

    def find(self, hashed: int) -> list[bytes] | None:
        """Returns the records that have a hash, or None."""
        mixed = keyhash.mix(hashed)
        bits = _filter_bits(mixed)
        word = raw.get_u64(self._tail, self._filter_at + 8 * _filter_word(mixed, self._words))
        if word & bits != bits:
            return None
        block = self._block_of(hashed)
        return _split(self._load(block, block + 1), hashed, hashed) or None

    def span(self) -> tuple[int, int]:
        """Returns the offsets in the file between which the blocks of its range lie."""
        first, last = self._block_of(self.low), self._block_of(self.high)
        return START + self._offset(first), START + self._offset(last + 1)

    def scan(self, chunk: int) -> Iterator[list[bytes]]:
        """Yields the records of its range in order, about `chunk` bytes at a time."""
        for data in self._chunks(chunk):
            yield _split(data, self.low, self.high)

    def check(self, chunk: int) -> None:
        """Reads the blocks of its range, and raises if one is damaged."""
        for _ in self._chunks(chunk):
            pass

    def _chunks(self, chunk: int) -> Iterator[bytes]:
        first, stop = self._block_of(self.low), self._block_of(self.high) + 1
        while first < stop:
            end = first + 1
            while end < stop and self._offset(end + 1) - self._offset(first) <= chunk:
                end += 1
            yield self._load(first, end)
            first = end

    def _offset(self, block: int) -> int:
        return raw.get_u64(self._tail, ENTRY * block + 8)

    def _block_of(self, hashed: int) -> int:
        low, high = 1, self._blocks
        while low < high:
            middle = (low + high) >> 1
            if raw.get_u64(self._tail, ENTRY * middle) <= hashed:
                low = middle + 1
            else:
                high = middle
        return low - 1

    def _load(self, first: int, end: int) -> bytes:
        start = self._offset(first)
        data: bytes = self._read(self._offset(end) - start, START + start)
        for block in range(first, end):
            one = data[self._offset(block) - start : self._offset(block + 1) - start]
            if xxh3_64_intdigest(one) != raw.get_u64(self._tail, ENTRY * block + 16):
                raise self._damaged("the checksum of a block is wrong")
        return data


def _split(data: bytes, low: int, high: int) -> list[bytes]:
    """Returns the records of some blocks whose hashes are from `low` to `high`."""
    records, at, end = [], 0, len(data)
    while at + RECORD_HEAD <= end:
        hashed, size = raw.get_u64(data, at), raw.get_u32(data, at + 8)
        size += RECORD_HEAD + raw.get_u32(data, at + 12)
        if hashed > high or size > end - at:
            break
        if hashed >= low:
            records.append(raw.get_bytes(data, at, size))
        at += size
    return records


class OpenFile:
    """A file that stays readable while any segment uses it, even after it is deleted."""

    def __init__(self, path: str, damaged: Damaged) -> None:
        self._descriptor, self._close, self._damaged = -1, os.close, damaged
        try:
            self._descriptor = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise damaged(str(error)) from None

    def read(self, size: int, offset: int) -> bytes:
        try:
            data = os.pread(self._descriptor, size, offset)
        except OSError as error:
            raise self._damaged(str(error)) from None
        if 0 < len(data) < size:  # one call reads at most 2 GiB
            data += self.read(size - len(data), offset + len(data))
        return data

    def __del__(self) -> None:
        if self._descriptor >= 0:
            self._close(self._descriptor)
