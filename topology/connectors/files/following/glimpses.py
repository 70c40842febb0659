"""Reads the beginning of a local file, which stays the same whatever happens to its name."""

import itertools
import re
import time
from dataclasses import dataclass

import xxhash

from ..fingerprint import HEAD_BYTES
from ..locations import ListedFile, Locations
from ..opened import Opened, UnreadableFile

_SIZES = 2**12, 2**16  # how many bytes are read at first, and at most
_ENDING = re.compile(rb"\r\n?|\n")
CLOCK_TICK = 20_000_000  # nanoseconds within which two changes may give a file the same time


@dataclass(frozen=True)
class Glimpse:
    """What a file begins with. A file at a URL is not looked into, and has the defaults.

    `mark` is a hash of the lines up to the first record. A *young* file does not have all of those
    yet, so its mark will change, and `size` says how far it was seen.
    """

    mark: int | None = None
    young: bool = False
    size: int = 0
    head: bytes = b""
    generation: int = 0
    readable: bool = True


def glimpse(file: Opened, lines: int) -> Glimpse:
    for size in _SIZES:
        data = file.read(file.hole, size)
        ends = [found.start() for found in itertools.islice(_ENDING.finditer(data), lines)]
        if len(ends) == lines or len(data) < size:
            break
    young = len(ends) < lines and len(data) < size
    marked = data[: max(ends, default=0)] if young or len(ends) == lines else data
    mark = xxhash.xxh3_64_intdigest(marked, seed=young)
    return Glimpse(mark, young, file.hole + len(data), file.read(0, HEAD_BYTES), file.generation())


class Glimpses:
    """Looks into each listed file, unless it is unchanged since the last listing."""

    def __init__(self, locations: Locations, lines: int) -> None:
        self._locations, self._lines = locations, lines
        self._seen: dict[ListedFile, Glimpse] = {}

    def of(self, entries: list[ListedFile]) -> dict[ListedFile, Glimpse]:
        """Leaves out a file that has moved since it was listed."""
        steady = time.time_ns() - CLOCK_TICK
        found = {e: seen for e in entries if (seen := self._seen.get(e) or self._look(e))}
        self._seen = {entry: seen for entry, seen in found.items() if entry.touched < steady}
        return found

    def _look(self, entry: ListedFile) -> Glimpse | None:
        if entry.is_remote:
            return Glimpse()
        try:
            with self._locations.open(entry.path) as file:
                return glimpse(file, self._lines) if file.inode() == entry.inode else None
        except FileNotFoundError:
            return None
        except UnreadableFile:
            return Glimpse(0, young=True, readable=False)
