"""Makes a task's parts of a checkpoint, has them sent, and reads them back."""

import io
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rainband.actors.store.folders import Files, failure_of
from rainband.actors.store.manifest import HEADER_SIZE, Part, PartKind
from rainband.actors.store.pickles import Pickles
from rainband.actors.store.requests import SavedPart, Snapshot, StoreFailed
from rainband.actors.wire.frames import Barrier
from rainband.topology.core import pickling

from ..failures import Fatal, message, show
from .files import PartFiles
from .spool import Spool

Announce = Callable[[Snapshot], None]


class Snapshots:
    """`index` is the task's, within its step."""

    def __init__(self, pickles: Pickles, files: PartFiles, index: int) -> None:
        self.pickles, self.files, self.index = pickles, files, index
        self._checkpoint = 0
        # For each part of the last checkpoint, its mark, and its file if the task wrote that.
        self._stored: dict[PartKind, tuple[object, Part | None]] = {}
        self._listed: list[Part] = []
        self._waiting: tuple[Snapshot, Announce] | None = None  # for its files to be sent
        self._lock = threading.Lock()

    def begin(self, barrier: Barrier) -> None:
        if barrier.committed != self._checkpoint:
            self._stored.clear()
        self._checkpoint, self._listed = barrier.checkpoint, []
        self.files.begin(barrier.checkpoint, barrier.committed)

    def small_part(self, kind: PartKind, data: bytes) -> bytes | None:
        """Returns the data, or None if the store already has it."""
        is_stored = self._stored.get(kind) == (data, None)
        self._stored[kind] = data, None
        return None if is_stored else data

    def write(
        self,
        kind: PartKind,
        named: Mapping[str, Any],
        pieces: Callable[[], Iterable[Any]],
        mark: object = None,
        count: int | None = None,
    ) -> Part:
        """Adds a file of pickles, unless `mark` or its checksum shows that the store has it.

        The keys of `named` say in an error where the `pieces` came from.
        """
        stored_mark, part = self._stored.get(kind, (None, None))
        if part is None or mark is None or mark != stored_mark:
            spool = Spool(self.files.local, self.files.new_name())
            try:
                for piece in pieces():
                    self.pickles.dump(piece, spool)
            except Exception as error:
                raise unpicklable(self._culprit(named), error) from None
            checksum, contents = spool.finish()
            if part is None or part.checksum != checksum:
                part = Part(kind, self.index, spool.name, spool.size, checksum, count)
                self.files.unsent[part.file] = contents
        self._stored[kind] = mark, part
        self._listed.append(part)
        return part

    def add(self, segments: Iterable[Part]) -> None:
        self._listed += segments

    def omit(self, kind: PartKind) -> None:
        self._stored.pop(kind, None)

    def finish(self, snapshot: Snapshot, announce: Announce) -> None:
        """Announces the snapshot once its files are in the store, from whichever thread."""
        files, courier = self.files, self.files.courier
        snapshot = replace(snapshot, files=self._listed, spared=tuple(files.spared))
        files.list_in_checkpoint(snapshot.files)
        if not any(part.file in files.unsent for part in snapshot.files):
            return announce(snapshot)
        if failure := courier.stall():
            return announce(replace(snapshot, failure=failure))
        waiting = self._waiting = snapshot, announce

        def send(store: Files) -> None:
            for part in snapshot.files:
                if self._waiting is waiting:
                    files.send(store, part, courier.each)

        def done(error: BaseException | None) -> None:
            failure = failure_of(error, courier.shown) if isinstance(error, Exception) else None
            if isinstance(error, Fatal):
                failure = StoreFailed(f"A task has failed: {error.reason}", lasting=True)
            self._conclude(waiting, failure)

        return courier.submit(send, done)

    def check_progress(self) -> None:
        """Fails the snapshot if the store has blocked for too long. Any thread may call this."""
        if (waiting := self._waiting) and (failure := self.files.courier.stall()):
            self._conclude(waiting, failure)

    def dumps(self, values: Mapping[str, Any]) -> bytes:
        """Pickles the values of a small part. Their keys name them in an error."""
        try:
            return self.pickles.dumps(values.values())
        except Exception as error:
            raise unpicklable(self._culprit(values), error) from None

    def shipped(self, key: Any, value: Any) -> bytes:
        """Pickles a value of the state for a query."""
        try:
            return pickling.dumps(value)
        except Exception as error:
            raise unpicklable(f"self.state[{show(key)}]", error) from None

    def load(self, parts: Sequence[SavedPart]) -> Iterator[tuple[SavedPart, list[Any]]]:
        return ((part, list(self.read(part))) for part in parts)

    def read(self, part: SavedPart) -> Iterator[Any]:
        """Yields a part's pickles one at a time."""
        end = HEADER_SIZE + part.file.size if part.file else len(part.data)
        with self.files.open(part.file) if part.file else io.BytesIO(part.data) as file:
            try:
                yield from self.pickles.load_all(file, end)
            except Exception as error:
                raise unloadable(part.kind, error) from None

    def _conclude(self, waiting: tuple[Snapshot, Announce], failure: StoreFailed | None) -> None:
        with self._lock:
            if self._waiting is not waiting:
                return
            self._waiting = None
        waiting[1](replace(waiting[0], failure=failure))

    def _culprit(self, values: Mapping[str, Any]) -> str:
        for name, value in values.items():
            if not self._pickle(value):
                items = value.items() if isinstance(value, Mapping) else ()
                keys = (key for key, item in items if not self._pickle((key, item)))
                return next((f"{name}[{show(key)}]" for key in keys), name)
        return " or ".join(values)

    def _pickle(self, value: Any) -> bool:
        try:
            self.pickles.dumps([value])
        except Exception:
            return False
        return True


def unpicklable(what: str, error: Exception) -> Fatal:
    return Fatal(
        f"{what} cannot be pickled: {message(error)}. Keep only data there; connections, locks and "
        "files belong in attributes that open() makes."
    )


def unloadable(kind: str, error: Exception) -> Fatal:
    return Fatal(
        f"its saved {kind} cannot be loaded: {message(error)}. The checkpoint is as it was."
    )
