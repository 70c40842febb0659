"""One map's runs of segments, oldest first: adds a run for each flush, and has runs merged.

The files that a task reads its state from are the very ones that its checkpoints list. So a
checkpoint sends only the new files, and a recovery only opens the old ones.

Runs are merged only when that makes them some 24 times as large, or halves the whole. So a record
is written about four times in all, and a lookup asks a few dozen Bloom filters.
"""

import contextlib
import itertools
import queue
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rainband.actors.store import runs
from rainband.actors.store.manifest import Part
from rainband.actors.store.runs import Run
from rainband.actors.store.segments import Segment, SegmentWriter, hash_of
from rainband.actors.store.values import Codec
from rainband.actors.wire.transport import Clock

from ...failures import Fatal, message
from ...parts.courier import Cancelled
from ...parts.files import PartFiles
from ...parts.spool import Spool

SEGMENT = 64 << 20  # bytes, at which a run goes on in another file
BATCH = 1024  # records
FANOUT = 24
SMALL = 16 << 10  # a smaller run counts as this size, since a file has a cost of its own
MANY, TOO_MANY = 72, 120  # runs: past the first some are merged anyway, and at the second it waits
NAP = 0.01


class Merge:
    """Merges neighbouring runs on a thread of its own, and sends the result to the store."""

    def __init__(self, inputs: list[Run], name: str, is_whole: bool) -> None:
        self.inputs, self.name, self.is_whole = inputs, name, is_whole
        self.result: list[Segment] | None = None
        self.error: Fatal | None = None
        self.is_sent = self.is_cancelled = False


class Chain:
    """`serial` is the newest run's. `purges` counts the times that tombstones were dropped."""

    def __init__(self, name: str, files: PartFiles, codec: Codec, clock: Clock) -> None:
        self._name, self._files, self._codec, self._clock = name, files, codec, clock
        self._merges: list[Merge] = []
        self._live = 0
        self.runs: list[Run] = []
        self.serial = self.purges = 0

    def adopt(self, saved: list[Run]) -> None:
        self.runs[:], self.serial = saved, len(saved)

    def parts(self) -> Iterator[tuple[int, Part]]:
        return ((at, one.part) for at, run in enumerate(self.runs) for one in run.members)

    def scan(self) -> Iterator[list[bytes]]:
        return runs.merged(list(self.runs), self._codec.decode, tombstones=False)

    def append(self, piles: Iterable[list[bytes]], live: int) -> None:
        """Adds a run, if there is any record. `live` is how many keys the map has.

        Each pile of records has greater hashes than those before it.
        """
        batches = (one for pile in piles for one in _batches(sorted(pile, key=hash_of)))
        if first := next(batches, None):
            self.serial, self._live = self.serial + 1, live
            members = self._write(self._files.new_name(), itertools.chain([first], batches))
            self.runs.append(Run(members, self.serial))
            self.tend()
            self._begin_merge()
            while len(self.runs) >= TOO_MANY and self._merges:
                self._pause(NAP)
                self.tend()

    def tend(self) -> None:
        """Puts the merges that are done in place of their inputs."""
        for merge in list(self._merges):
            if merge.error:
                raise merge.error
            if merge.result is not None and (merge.is_sent or len(self.runs) >= MANY):
                at, merged = self.runs.index(merge.inputs[0]), merge.result
                new = [Run(merged, merge.inputs[-1].serial)] if merged else []
                self.runs[at : at + len(merge.inputs)] = new
                self.purges += merge.is_whole
                self._end(merge)
                self._files.tidy()
                self._begin_merge()

    def clear(self) -> None:
        for merge in list(self._merges):
            self._end(merge)
        self.runs.clear()
        self.purges += 1

    def _end(self, merge: Merge) -> None:
        merge.is_cancelled = True
        self._merges.remove(merge)
        self._files.spared.discard(merge.name)

    def _begin_merge(self) -> None:
        busy = self.runs.index(self._merges[-1].inputs[-1]) + 1 if self._merges else 0
        free, count = self.runs[busy:], sum(run.count for run in self.runs)
        is_half_dead = count >= (2 if len(free) >= 4 else 3) * self._live
        if inputs := free if not busy and len(free) > 1 and is_half_dead else _alike(free):
            merge = Merge(inputs, self._files.new_name(), inputs[0] is self.runs[0])
            self._merges.append(merge)
            self._files.spared.add(merge.name)
            self._clock.spawn(lambda: self._merge(merge), "compaction")

    def _merge(self, merge: Merge) -> None:
        def watched(chunks: Iterable[bytes | list[bytes]]) -> Iterator[Any]:
            for chunk in chunks:
                self._pause(0)
                if merge.is_cancelled or self._files.courier.is_closed:
                    raise Cancelled
                yield chunk

        try:
            batches = runs.merged(merge.inputs, self._codec.decode, tombstones=not merge.is_whole)
            merge.result = self._write(merge.name, watched(batches))
            with contextlib.suppress(Exception):  # the next checkpoint will try again, and report
                for segment in merge.result:
                    self._files.send(self._files.courier.connect(), segment.part, watched)
            merge.is_sent = True
        except Cancelled:
            pass
        except Fatal as error:
            merge.error = error
        except Exception as error:
            merge.error = Fatal(f"the files of its state cannot be merged: {message(error)}")

    def _write(self, name: str, batches: Iterable[list[bytes]]) -> list[Segment]:
        files, members = self._files, list[Segment]()
        rest = filter(None, batches)
        while batch := next(rest, None):
            spool = Spool(files.local, f"{name}{len(members):05}", in_memory=0)
            writer = SegmentWriter(spool.write)
            while batch:
                writer.add(batch)
                batch = next(rest, None) if writer.size < SEGMENT else None
            tail, (checksum, _) = writer.finish(), spool.finish()
            where: dict[str, Any] = {"map": self._name, "low": writer.low, "high": writer.high}
            part = Part("segment", 0, spool.name, spool.size, checksum, writer.count, **where)
            files.unsent[part.file] = None
            members.append(files.read_segment(part, part.file, tail))
        return members

    def _pause(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._clock.queue().get(timeout=seconds)


def _batches(records: list[bytes]) -> Iterator[list[bytes]]:
    """Cuts sorted records into batches, never between two of one hash."""
    start = 0
    while start < len(records):
        end = start + BATCH
        while end < len(records) and hash_of(records[end]) == hash_of(records[end - 1]):
            end += 1
        yield records[start:end]
        start = end


def _alike(free: Sequence[Run]) -> list[Run]:
    """Returns the neighbouring runs that are worth merging, if any."""
    sizes = [max(run.size, SMALL) for run in free]
    start, total, largest = len(free), 0, 0
    for at in reversed(range(len(free))):
        total, largest = total + sizes[at], max(largest, sizes[at])
        start = at if total >= FANOUT * largest else start
    if start == len(free) and len(free) > MANY:
        start = min(range(len(free) - FANOUT), key=lambda at: sum(sizes[at : at + FANOUT]))
        return list(free[start : start + FANOUT])
    return list(free[start:])
