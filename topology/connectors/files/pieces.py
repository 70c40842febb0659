"""Divides files that do not grow between a spout's tasks, splitting large ones into pieces."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rainband.topology.components.base import Spout
from rainband.topology.core.errors import TopologyError

from ..common.urls import is_url, shown
from .cursor import HEAD, LineCursor
from .decoding import Decoding
from .earliest import EarliestFirst
from .local import Listing
from .locations import ListedFile, Locations
from .opened import COMPRESSED, UnreadableFile

MIN_PIECE = 4 * 2**20
MAX_OPEN, MAX_OPEN_REMOTE = 128, 32  # an open remote file holds a block of some MiB

Key = str | tuple[str, int]  # a path, with the piece's number if there are several


def can_split(locations: Locations, entry: ListedFile, encoding: str | None) -> bool:
    """Whether the file is large enough to split, and lines can be found from any offset."""
    if entry.size < 2 * MIN_PIECE or entry.path.endswith(COMPRESSED):
        return False
    try:
        with locations.open(entry.path) as file:
            plain = not file.compressed and not file.hole
            return plain and Decoding(file.read(0, HEAD), encoding).unit == 1
    except (OSError, ValueError):  # the task that is given the file reports it
        return False


@dataclass
class Piece:
    key: Key
    cursor: LineCursor
    progress: int = 0  # the cursor's, when the piece was last closed to make room


class Pieces:
    """The pieces that one task reads: one after another, or with event time the earliest first.

    The positions record how each file was split, so a run can resume with another number of tasks.
    A piece's position is (the file's number of pieces, its size, the cursor's place, done, and
    the file's inode and time).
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
        self.seek({})

    def seek(self, positions: dict[Any, Any]) -> None:
        if "past" in positions:
            raise TopologyError(
                "The saved positions are from a run with follow=True. Keep it, or start afresh."
            )
        task = self._spout.task
        positions = _by_present_names(positions, [entry for entry, _ in self._files])
        splits = {_path(key): saved[:2] for key, saved in positions.items()}
        every: dict[Key, Any] = {}
        for entry, splittable in self._files:
            may_split = splittable and not task.order_matters()
            wanted = min(task.count, entry.size // MIN_PIECE) if may_split else 1
            count, size = splits.get(entry.path, (wanted, entry.size))
            if size != entry.size and task.index == 0 and not task.reopened:
                changed = "%s has changed in size since it was first read. No line is read again."
                self._spout.log.warning(changed, shown(entry.path))
            keys: list[Key] = [(entry.path, n) for n in range(count)] if count > 1 else [entry.path]
            unread, identity = (count, size, None, False), (entry.inode, entry.modified)
            every |= {key: (*positions.get(key, unread)[:4], identity) for key in keys}
        self._saved = dict(list(every.items())[task.index :: task.count])
        self._unread = OrderedDict.fromkeys(k for k, saved in self._saved.items() if not saved[3])
        self._open: dict[Key, Piece] = {}
        self._parked = 0  # bytes read from the pieces that were closed to make room
        self._current: Piece | None = None
        self._earliest: EarliestFirst[Piece] | None = None
        self._started = False

    def positions(self) -> dict[Any, Any]:
        for piece in self._open.values():
            self._save(piece.key, piece.cursor.place(), done=False)
        return dict(self._saved)

    def backlog(self) -> int:
        total = sum(self._saved[key][1] // self._saved[key][0] for key in self._unread)
        read = self._parked + sum(piece.cursor.progress() for piece in self._open.values())
        return max(total - read, 0)

    def current(self) -> tuple[Key, LineCursor] | None:
        if not self._started:
            self._start()
        if not self._unread:
            self._spout.end()
            return None
        piece = self._earliest.pick() if self._earliest else self._current
        self._current = piece = piece or self._piece(next(iter(self._unread)))
        if piece.key not in self._open:
            self._attach(piece)
        return piece.key, piece.cursor

    def interrupted(self) -> None:
        """Closes the current piece after a failed read. It is opened again at the same place."""
        if self._current and self._current.key in self._open:
            self._park(self._current)

    def give_up(self, error: UnreadableFile | FileNotFoundError) -> None:
        """Makes a dead letter of the current piece's file, and goes on with the others."""
        assert self._current
        self._spout.reject(shown(self._current.cursor.path), error)
        self.exhausted()

    def exhausted(self) -> None:
        """Ends the current piece, once its cursor has no more lines."""
        assert self._current
        piece, self._current = self._current, None
        key = piece.key
        if self._earliest:
            self._earliest.drop()
        self._save(key, None, done=True)
        self._open.pop(key, piece).cursor.detach()
        del self._unread[key]
        self._spout.mark_partition(key, "ended")

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].cursor.detach()

    def _start(self) -> None:
        self._started, task = True, self._spout.task
        is_parallel = task.count > 1 and len(self._files) > 1
        if is_parallel and task.order_matters() and task.index == 0 and not task.reopened:
            self._spout.log.warning(
                "Its tasks read several files at once, and a later step keeps each key's last row. "
                "If one key can be in two files, give the spout tasks=1."
            )
        for key in self._saved:
            self._spout.mark_partition(key, "behind" if key in self._unread else "ended")
        if self._unread and self._spout.partition_time(next(iter(self._unread))) is not None:
            self._earliest = EarliestFirst(self._spout)
            self._earliest.fill(map(self._piece, self._unread))

    def _piece(self, key: Key) -> Piece:
        count, size, place, *_ = self._saved[key]
        number = 0 if isinstance(key, str) else key[1]
        stop = None if number == count - 1 else size * (number + 1) // count
        cursor = LineCursor(_path(key), size * number // count, stop)
        if place:
            cursor.restore(place)
        return Piece(key, cursor)

    def _attach(self, piece: Piece) -> None:
        cursor = piece.cursor
        limit = MAX_OPEN_REMOTE if is_url(cursor.path) else MAX_OPEN
        if self._earliest and len(self._open) >= limit:
            self._park(max(self._open.values(), key=self._earliest.rank))
        file = self._locations.open(cursor.path)
        cursor.attach(file, self._encoding)
        self._open[piece.key] = piece
        self._parked -= piece.progress
        if cursor.fingerprint.end and not cursor.fingerprint.matches(file):
            raise OSError(
                f"{shown(cursor.path)} has shrunk or changed since it was read in part. Put "
                "it back as it was, or start afresh."
            )

    def _park(self, piece: Piece) -> None:
        """Closes a piece that has lines left. Its layout is kept, since that is slow to find."""
        cursor, layout = piece.cursor, piece.cursor.layout
        self._save(piece.key, cursor.place(), done=False)
        piece.progress = cursor.progress()
        self._parked += piece.progress
        self._open.pop(piece.key).cursor.detach()
        cursor.layout = layout

    def _save(self, key: Key, place: tuple[Any, ...] | None, *, done: bool) -> None:
        self._saved[key] = (*self._saved[key][:2], place, done, self._saved[key][4])


def _by_present_names(positions: dict[Key, Any], files: Sequence[ListedFile]) -> dict[Key, Any]:
    """Returns the positions under the names that their files have now, and drops the others.

    A file that was renamed has the same inode, time and size. A link that was read beside its
    target, as format 1 allowed, gives way to whichever of the two was read further.
    """
    unchanged = {((file.inode, file.modified), file.size): file.path for file in files}
    renamed = {
        _path(key): path
        for key, saved in positions.items()
        if (path := unchanged.get((*saved[4:], saved[1])))
    }
    others = {file.path for file in files} - set(renamed.values())
    stored = {file.stored_as: file.path for file in files if file.path in others}
    found: dict[Key, Any] = {}
    for key, saved in sorted(positions.items(), key=lambda item: _progress(item[1])):
        was = _path(key)
        path = renamed.get(was) or (was if was in others else None)
        if path is None and not is_url(was) and (info := Listing().file(was)):
            path = stored.get((info.st_dev, info.st_ino))
        if path is not None:
            found[path if isinstance(key, str) else (path, key[1])] = saved
        elif 0 < _progress(saved) < math.inf:
            raise FileNotFoundError(
                f"{shown(was)} was read in part, and is no longer among the spout's files. "
                "Put it back, or start afresh."
            )
    return found


def _progress(saved: tuple[Any, ...]) -> float:
    """Returns how many lines of a piece have been read, or infinity if all have."""
    place, done = saved[2:4]
    return math.inf if done else place[2] if place else 0


def _path(key: Key) -> str:
    return key if isinstance(key, str) else key[0]
