"""Gives a task its saved state, whichever form it was saved in and however it was divided."""

import dataclasses
from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

from rainband.actors.protocol.messages import Opening, TaskSpec
from rainband.actors.store import maps, runs, segments
from rainband.actors.store.manifest import Part
from rainband.actors.store.maps import STATE, TIMERS, USES, Chunk, Maps
from rainband.actors.store.requests import SavedPart
from rainband.actors.store.values import Codec
from rainband.topology.core import keyhash
from rainband.topology.core.errors import cannot_resume

from ..failures import Fatal, show
from ..parts.snapshots import Snapshots, unloadable
from .header import StateHeader, check_resumable
from .large.keeper import Keeper

ALL_HASHES = 0, 2**64 - 1


class Source(NamedTuple):
    """What one task had saved. `rest` has its state part's chunks, and `files` its segments."""

    part: SavedPart
    shared: dict[Any, Any]
    header: StateHeader
    rest: Iterator[Any]
    files: list[Part]


class Restorer:
    """It fetches the segments, and the small items of each state part, when it is made."""

    def __init__(
        self, spec: TaskSpec, opening: Opening, snapshots: Snapshots, version: int
    ) -> None:
        self._step, self._opening, self._snapshots = spec.step, opening, snapshots
        self._index, self._count = spec.step.tasks.index(spec.task), len(spec.step.tasks)
        self._codec, self._version = Codec(snapshots.pickles), version
        self.sources: list[Source] = []
        self.size = 0.0
        self._segments: dict[int, list[segments.Segment]] = {}
        for part in opening.parts("state"):
            rest = snapshots.read(part)
            files = [p.file for p in opening.parts("segment") if p.file and p.index == part.index]
            source = Source(part, next(rest), StateHeader.read(next(rest)), rest, files)
            self.sources.append(source)
            if any((source.header.counts or {}).values()):
                self._check_header(source)
            is_divided = part.tasks != self._count
            if is_divided:
                self._check_segments(source)
            span = hashes_of(self._index, self._count) if is_divided else ALL_HASHES
            self._segments[part.index] = self._open(files, *span)
            self.size += (part.file.size if part.file else 0) * min(part.tasks / self._count, 1)

    def hand_over(self, keeper: Keeper, has_ttl: bool) -> None:
        """Gives the keeper the saved segments, if their records need no change."""
        headers = [source.header for source in self.sources if source.header.counts]
        classes = [data for header in headers for data in header.classes or ()]
        lacks_uses = any(h.counts and h.counts[USES] < h.counts[STATE] for h in headers)
        is_current = all(map(self._snapshots.pickles.is_current, classes))
        if not headers or headers[0].version < self._version or not is_current:
            return
        if has_ttl and lacks_uses:
            return
        saved = {**maps.into_maps(self._segments.values()), **({} if has_ttl else {USES: []})}
        counts = headers[0].counts if self.sources[0].part.tasks == self._count else None
        keeper.adopt(saved, counts, classes, max(header.page for header in headers))
        self._segments = {}

    def chunks(self) -> Iterator[tuple[StateHeader, Chunk]]:
        """Yields the keys and timers that this task owns, unless they were handed over."""
        for source in self.sources:
            whole = (Chunk(*four) for four in zip(*[source.rest] * 4, strict=True))
            saved = maps.into_maps([self._segments.get(source.part.index, [])])
            for chunks in (whole, self._unpickled(saved)):
                for number, chunk in enumerate(chunks):
                    if not number:
                        self._check_header(source)
                    yield source.header, self._own(chunk, source.part)

    def _unpickled(self, saved: Maps) -> Iterator[Chunk]:
        try:
            yield from maps.chunks(saved, self._codec)
        except Exception as error:
            raise unloadable("state", error) from None

    def _open(self, files: list[Part], low: int, high: int) -> list[segments.Segment]:
        overlapping = (part for part in files if part.low <= high and low <= part.high)
        return [self._snapshots.files.open_segment(part, low, high) for part in overlapping]

    def _check_header(self, source: Source) -> None:
        several_tasks = max(source.part.tasks, self._count) > 1
        check_resumable(source.header, self._step, self._version, several_tasks)

    def _check_segments(self, source: Source) -> None:
        """Looks for keys outside the range of the task that saved them. There are seldom any."""
        low, high = hashes_of(source.part.index, source.part.tasks)
        for outside in ((0, low - 1), (high + 1, ALL_HASHES[1])):
            saved = maps.into_maps([self._open(source.files, *outside)])
            for name in (STATE, TIMERS):
                for records in runs.merged(saved[name], self._codec.decode, tombstones=False):
                    keys = [self._codec.decode(segments.key_of(record)) for record in records]
                    _check_owner(keys if name == STATE else [key for key, _ in keys], source.part)

    def _own(self, chunk: Chunk, part: SavedPart) -> Chunk:
        index, count = self._index, self._count
        if part.tasks == count:
            if count > 1 and self._step.keyed and self._opening.foreign_key is None:
                _check_record_keys(chunk.keys, part, self._step.name)
            return chunk
        _check_owner(chunk.keys, part)
        mine = keyhash.owned(chunk.keys, index, count)
        keys, values, times = (list(compress(items, mine)) for items in chunk[:3])
        timers = [timer for timer in chunk.timers if keyhash.key_owner(timer[0], count) == index]
        return Chunk(keys, values, times, timers)


def hashes_of(index: int, tasks: int) -> tuple[int, int]:
    """Returns the first and the last hash that a task owns."""
    start, end = (-((-at << 32) // tasks) << 32 for at in (index, index + 1))
    return start, end - 1


def _check_owner(keys: list[Any], part: SavedPart) -> None:
    """Refuses a key that was saved by a task which does not own it. A rescale would lose it."""
    if not all(is_own := keyhash.owned(keys, part.index, part.tasks)):
        raise Fatal(
            f"its state has the key {show(keys[is_own.index(False)])}, which is no .by() key of "
            f"the task that saved it, so the state cannot be divided. Resume with "
            f"tasks={part.tasks}."
        )


def _check_record_keys(keys: list[Any], part: SavedPart, step: str) -> None:
    """Refuses a key whose class has changed its fields, and so now belongs to another task."""
    for key in () if {str, int}.issuperset(map(type, keys)) else keys:
        if _holds_record(key) and keyhash.key_owner(key, part.tasks) != part.index:
            change = (
                f"the fields of its key {show(key)} have changed, which moves it to another task"
            )
            raise cannot_resume(step, change)


def _holds_record(key: Any) -> bool:
    if type(key) is tuple:
        return any(map(_holds_record, key))
    return isinstance(key, tuple) or dataclasses.is_dataclass(key)
