"""Divides files that do not grow between a spout's tasks, splitting large ones into pieces."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from rainband.topology.components.base import Spout

from ..common.urls import shown
from .cursor import HEAD, LineCursor
from .decoding import Decoding
from .locations import ListedFile, Locations
from .opened import COMPRESSED

MIN_PIECE = 4 * 2**20

Key = str | tuple[str, int]  # a path, with the piece's number if there are several


def can_split(locations: Locations, entry: ListedFile, encoding: str | None) -> bool:
    """Whether the file is large enough to split, and lines can be found from any offset."""
    if entry.size < 2 * MIN_PIECE or entry.path.endswith(COMPRESSED):
        return False
    with locations.open(entry.path) as file:
        try:
            return not file.compressed and Decoding(file.read(0, HEAD), encoding).unit == 1
        except ValueError:
            return False


class Pieces:
    """The pieces that one task reads, in turn.

    The positions record how each file was split, so a run can resume with another number of tasks.
    A piece's position is (the file's number of pieces, its size, the cursor's place, done).
    """

    def __init__(
        self,
        spout: Spout,
        locations: Locations,
        files: Sequence[tuple[ListedFile, bool]],
        encoding: str | None,
    ) -> None:
        self._spout, self._locations, self._files = spout, locations, files
        self._encoding = encoding
        self._cursor: LineCursor | None = None
        self.seek({})

    def seek(self, positions: dict[Any, Any]) -> None:
        task, paths = self._spout.task, {entry.path for entry, _ in self._files}
        splits = {}
        for key, saved in positions.items():
            if not isinstance(saved, tuple) or len(saved) != 4:
                raise ValueError(
                    "The saved positions are from a run with follow=True. Keep it, or start afresh."
                )
            path, (count, size, place, done) = _path(key), saved
            splits[path] = count, size
            if place and place[2] and not done and path not in paths:
                raise FileNotFoundError(
                    f"{shown(path)} was read in part, and is no longer among the spout's files. "
                    "Put it back, or start afresh."
                )
        every: dict[Key, Any] = {}
        for entry, splittable in self._files:
            wanted = min(task.count, entry.size // MIN_PIECE) if splittable else 1
            count, size = splits.get(entry.path, (wanted, entry.size))
            if size != entry.size and task.index == 0 and not task.reopened:
                changed = "%s has changed in size since it was first read. No line is read again."
                self._spout.log.warning(changed, shown(entry.path))
            keys: list[Key] = [(entry.path, n) for n in range(count)] if count > 1 else [entry.path]
            every |= {key: positions.get(key, (count, size, None, False)) for key in keys}
        self._saved = dict(list(every.items())[task.index :: task.count])
        self._unread = deque(key for key, saved in self._saved.items() if not saved[3])
        self._unmarked = list(self._unread)

    def positions(self) -> dict[Any, Any]:
        if self._cursor:
            self._save(self._cursor.place(), done=False)
        return dict(self._saved)

    def backlog(self) -> int:
        total = sum(self._saved[key][1] // self._saved[key][0] for key in self._unread)
        return max(total - (self._cursor.progress() if self._cursor else 0), 0)

    def current(self) -> tuple[Key, LineCursor] | None:
        if not self._unread:
            self._spout.end()
            return None
        if self._cursor is None:
            while self._unmarked:
                self._spout.mark_partition(self._unmarked.pop(), "behind")
            self._cursor = self._open(self._unread[0])
        return self._unread[0], self._cursor

    def exhausted(self) -> None:
        """Moves on to the next piece, once the current cursor has no more lines."""
        self._save(None, done=True)
        self.close()
        self._spout.mark_partition(self._unread.popleft(), "ended")

    def close(self) -> None:
        if self._cursor:
            self._cursor.detach()
        self._cursor = None

    def _open(self, key: Key) -> LineCursor:
        (count, size, place, _), number = self._saved[key], 0 if isinstance(key, str) else key[1]
        stop = None if number == count - 1 else size * (number + 1) // count
        cursor = LineCursor(_path(key), size * number // count, stop)
        file = self._locations.open(cursor.path)
        cursor.attach(file, self._encoding)
        if place:
            cursor.restore(place)
            if not cursor.fingerprint.matches(file):
                cursor.detach()
                raise OSError(
                    f"{shown(cursor.path)} has shrunk or changed since it was read in part. Put "
                    "it back as it was, or start afresh."
                )
        return cursor

    def _save(self, place: tuple[Any, ...] | None, *, done: bool) -> None:
        key = self._unread[0]
        self._saved[key] = (*self._saved[key][:2], place, done)


def _path(key: Key) -> str:
    return key if isinstance(key, str) else key[0]
