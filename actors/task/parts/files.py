"""Names a task's files, sends them to the store, fetches them back, and deletes its old copies.

A local copy has its part's name. One that has only a range of a segment's hashes has that range
after its name, and holes in place of the other blocks.
"""

import contextlib
import io
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import IO

from msgspec.structs import replace

from rainband.actors.protocol.messages import Opening
from rainband.actors.store import manifest as formats
from rainband.actors.store import segments
from rainband.actors.store.copying import CHUNK, read_range, read_whole
from rainband.actors.store.folders import Files, Local
from rainband.actors.store.manifest import HEADER_SIZE, Part, StoreError
from rainband.actors.store.segments import OpenFile, Segment

from ..failures import Fatal
from .courier import Courier
from .local import LocalFolder
from .spool import IN_MEMORY


class PartFiles:
    """`in_use` lists the segments that the state reads now.

    `unsent` has the files that the store lacks, with their contents unless those are on the disk.
    `spared` has the first letters of the files that other threads are making.
    """

    def __init__(self, task: int, opening: Opening, local: LocalFolder, courier: Courier) -> None:
        self.local, self.courier = local, courier
        self._task, self._generation = task, opening.generation
        self._checkpoint, self._serial = opening.incarnation, 0
        self._listed = {opening.checkpoint: {one.file.file for one in opening.saved if one.file}}
        self.in_use: Callable[[], Iterable[Part]] = tuple
        self.unsent: dict[str, bytes | None] = {}
        self.spared: set[str] = set()

    def new_name(self) -> str:
        """Returns a name that no file has, and to which digits may be added."""
        self._serial += 1
        serial = (self._task + 1) * 10**9 + self._serial
        return formats.part_name(self._generation, self._checkpoint, serial)

    def begin(self, checkpoint: int, committed: int) -> None:
        """Notes that a checkpoint has begun. No recovery will now go back past `committed`."""
        self._checkpoint = checkpoint
        self._listed = {committed: self._listed.get(committed, set())}

    def list_in_checkpoint(self, parts: Collection[Part]) -> None:
        self._listed[self._checkpoint] = {part.file for part in parts}
        self.tidy()

    def tidy(self) -> None:
        """Deletes the copies that neither the state nor a recovery needs."""
        needed = {part.file for part in self.in_use()}.union(*self._listed.values())
        spared = tuple(self.spared)
        for name in {*self.local.names(), *self.unsent.copy()}:
            is_needed = name.partition(".")[0] in needed or name.startswith(spared)
            if not is_needed and self.unsent.pop(name, None) is None:
                self.local.remove(name)

    def send(
        self, store: Files, part: Part, each: Callable[[Iterable[bytes]], Iterator[bytes]]
    ) -> None:
        """Sends a part, unless the store has it. `each` gets to watch its chunks go."""
        if part.file in self.unsent:
            contents = self.unsent.get(part.file)
            with store.writing(part.file) as write:
                for chunk in each(self._read_copy(part) if contents is None else [contents]):
                    write(chunk)
            self.unsent.pop(part.file, None)

    def open(self, part: Part) -> IO[bytes]:
        """Returns a part's file at the start of its payload, from the disk if it is there."""
        file: IO[bytes]
        if part.size <= IN_MEMORY:
            file = io.BytesIO(self.courier.insist(lambda store: b"".join(read_whole(store, part))))
        else:
            if not self._has_sound_copy(part):
                self.courier.insist(partial(self._fetch, part))
            file = open(self.local.path(part.file), "rb")  # noqa: SIM115 (the caller closes it)
        file.seek(HEADER_SIZE)
        return file

    def open_segment(self, saved: Part, low: int, high: int) -> Segment:
        """Returns a segment's records from one hash to another, and fetches no other blocks."""
        part, name = saved, saved.file
        if low > saved.low or high < saved.high:
            low, high = max(low, saved.low), min(high, saved.high)
            count = (saved.count or 0) * (high - low + 1) // (saved.high - saved.low + 1)
            part = replace(saved, low=low, high=high, count=count + 1, is_share=True)
        for copy in self.local.names():
            base, _, span = copy.partition(".")
            if base == name and (not span or _covers(span, part)):
                with contextlib.suppress(Fatal):
                    return self.read_segment(part, copy)
        if part.is_share:
            name = f"{name}.{part.low:x}-{part.high:x}"
            self.courier.insist(partial(self._fetch_share, part, name))
        else:
            self.courier.insist(partial(self._fetch, part))
        return self.read_segment(part, name)

    def read_segment(self, part: Part, name: str, tail: bytes | None = None) -> Segment:
        damaged = partial(self.local.damaged, name)
        file = OpenFile(self.local.path(name), damaged)
        tail = tail or segments.read_tail(lambda a, b: file.read(b - a, a), part.size, damaged)
        return Segment(part, tail, file.read, damaged)

    def _read_copy(self, part: Part) -> Iterator[bytes]:
        try:
            yield from read_whole(Local(self.local.path()), part)
        except (StoreError, OSError):
            raise self.local.damaged(part.file, "it is missing, or its checksum is wrong") from None

    def _has_sound_copy(self, part: Part) -> bool:
        with contextlib.suppress(Fatal):
            return part.file in self.local.names() and all(map(len, self._read_copy(part)))
        return False

    def _fetch(self, part: Part, store: Files) -> None:
        with self._filling(part.file) as put:
            for number, chunk in enumerate(self.courier.each(read_whole(store, part))):
                put(chunk, number * CHUNK)

    def _fetch_share(self, part: Part, name: str, store: Files) -> None:
        def read(start: int, end: int) -> bytes:
            return b"".join(self.courier.each(read_range(store, part.file, start, end)))

        def copy(size: int, start: int) -> bytes:
            put(data := read(start, start + size), start)
            return data

        where = f"{store.shown}/{part.file}"
        damaged = partial(formats.damaged, where)
        if formats.stated_checksum(read(0, HEADER_SIZE), where) != part.checksum:
            raise damaged("its checksum is wrong")
        tail = segments.read_tail(read, part.size, damaged)
        with self._filling(name) as put:
            put(tail, HEADER_SIZE + part.size - len(tail))
            Segment(part, tail, copy, damaged).check(CHUNK)

    @contextlib.contextmanager
    def _filling(self, name: str) -> Iterator[Callable[[bytes, int], None]]:
        """Makes a local copy, which gets its name only once it is whole."""
        path = self.local.path(name)
        draft = self.local.path(f"draft-{self.new_name()}")

        def put(data: bytes, at: int) -> None:
            with self.local.writing(path), open(draft, "r+b") as file:
                file.seek(at)
                file.write(data)

        with self.local.writing(path):
            open(draft, "wb").close()
        try:
            yield put
            with self.local.writing(path):
                os.replace(draft, path)
        finally:
            self.local.remove(os.path.basename(draft))


def _covers(span: str, part: Part) -> bool:
    low, high = (int(bound, 16) for bound in span.split("-"))
    return low <= part.low and part.high <= high
