"""Reads a location's checkpoint with nothing running, and changes nothing there."""

import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from . import manifest as formats
from . import maps, segments
from .copying import read_range, read_whole
from .folders import open_folder
from .history import History
from .manifest import HEADER_SIZE, Part, SavedStep, StoreError
from .maps import Chunk
from .segments import Segment
from .stand_ins import StandInPickles
from .values import Codec


class SavedCheckpoint:
    """A savepoint, or a location's newest checkpoint. The user's objects come as stand-ins."""

    def __init__(self, location: str, options: Mapping[str, Any]) -> None:
        self._folder, self._pickles = open_folder(location, options), StandInPickles()
        found = History(self._folder, "").saved()
        if found is None or not found.checkpoint:
            raise StoreError(f"There is no checkpoint or savepoint in {self._folder.shown}.")
        self.manifest = found

    def count_keys(self, step: SavedStep) -> int:
        """The manifest says how many, except in format 1."""
        return sum(
            sum(len(chunk.keys) for chunk in self._chunks(part))
            if part.count is None
            else part.count
            for part in step.parts
            if part.kind == "state"
        )

    def items(self, step: SavedStep) -> Iterator[tuple[Any, Any]]:
        """Yields each key of a step's state with its value, a task at a time."""
        for state in (part for part in step.parts if part.kind == "state"):
            own = (p for p in step.parts if p.index == state.index and p.map in _WITH_VALUES)
            saved = maps.into_maps([[self._segment(part) for part in own]])
            for chunks in (self._chunks(state), maps.chunks(saved, Codec(self._pickles))):
                for chunk in chunks:
                    yield from zip(chunk.keys, chunk.values, strict=True)

    def _chunks(self, part: Part) -> Iterator[Chunk]:
        with tempfile.SpooledTemporaryFile(1 << 20) as file:
            for chunk in read_whole(self._folder, part):  # no damaged pickle may be loaded
                file.write(chunk)
            file.seek(HEADER_SIZE)
            pickles = self._pickles.load_all(file, HEADER_SIZE + part.size)
            next(pickles), next(pickles)
            yield from (Chunk(*four) for four in zip(*[pickles] * 4, strict=True))

    def _segment(self, part: Part) -> Segment:
        def read(start: int, end: int) -> bytes:
            return b"".join(read_range(self._folder, part.file, start, end))

        damaged = partial(formats.damaged, f"{self._folder.shown}/{part.file}")
        tail = segments.read_tail(read, part.size, damaged)
        return Segment(part, tail, lambda size, start: read(start, start + size), damaged)


_WITH_VALUES = maps.STATE, maps.PAGES
