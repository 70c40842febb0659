"""Reads a map from its runs of segments, in which a newer run's record hides an older one's."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

from . import segments
from .segments import Segment, hash_of

SCAN_MEMORY = 1 << 20  # what a scan reads at a time, from all its runs together


class Run:
    """Segments whose ranges of hashes follow each other. A later run has a greater `serial`."""

    def __init__(self, members: list[Segment], serial: int) -> None:
        self.members, self.serial = members, serial
        self.size = self.count = 0
        for member in members:
            start, end = member.span()
            self.size += end - start
            self.count += member.part.count

    def find(self, hashed: int) -> list[bytes] | None:
        low, high = 0, len(self.members)
        while low < high:
            middle = (low + high) >> 1
            member = self.members[middle]
            if hashed < member.low:
                high = middle
            elif hashed > member.high:
                low = middle + 1
            else:
                return member.find(hashed)
        return None

    def scan(self, chunk: int) -> Iterator[list[bytes]]:
        return filter(None, chain.from_iterable([member.scan(chunk) for member in self.members]))


def find(runs: list[Run], hashed: int, key: Any, decode: Any, after: int) -> bytes | None:
    """Returns a key's newest record, which may be a tombstone, from the runs after a serial.

    Equal keys may be encoded differently, as 1 and 1.0 are, so they are decoded to be compared.
    """
    for index in range(len(runs) - 1, -1, -1):
        run = runs[index]
        if run.serial <= after:
            break
        found = run.find(hashed)
        if found is not None:
            for record in found:
                if decode(segments.key_of(record)) == key:
                    return record
    return None


def merged(
    runs: Sequence[Run], decode: Callable[[bytes], Any], *, tombstones: bool
) -> Iterator[list[bytes]]:
    """Yields each key's newest record in order of hash, about a megabyte at a time."""
    scans = [run.scan(SCAN_MEMORY // len(runs)) for run in runs]
    heads: list[list[bytes]] = [[] for _ in runs]
    fills = [0] * len(runs)
    while True:
        for index, scan in enumerate(scans):
            # Refilling only the empty ones would advance by one run's chunk in each turn.
            if 2 * len(heads[index]) <= fills[index] and (more := next(scan, None)):
                heads[index] += more
                fills[index] = len(more)
        if not any(heads):
            return
        # No run has a record up to this hash that is yet to be read.
        bound = min([hash_of(head[-1]) for head in heads if head])
        records: list[bytes] = []
        for head in heads:
            count = bisect_right(head, bound, key=hash_of)
            records += head[:count]
            del head[:count]
        records.sort(key=hash_of)
        yield _newest(records, decode, tombstones)


def _newest(records: list[bytes], decode: Any, tombstones: bool) -> list[bytes]:
    """Drops each record that a later one of the same key hides."""
    kept, count = [], len(records)
    for index in range(count):
        record = records[index]
        hashed, later = segments.hash_of(record), index + 1
        while later < count and segments.hash_of(records[later]) == hashed:
            ours, theirs = segments.key_of(record), segments.key_of(records[later])
            if ours == theirs or decode(ours) == decode(theirs):
                break
            later += 1
        else:
            if tombstones or not segments.is_tombstone(record):
                kept.append(record)
    return kept
