"""Divides Parquet files between a spout's tasks, and recognises those that were read before."""

from collections.abc import Iterable, Sequence
from typing import Any

import xxhash

from rainband.topology.components.base import Spout
from rainband.topology.connectors.common.urls import shown
from rainband.topology.connectors.files.locations import ListedFile
from rainband.topology.connectors.files.pieces import MIN_PIECE

from .shares import Progress, Share

MAX_FOLLOWED = 100_000  # files of one task
_FEW = 4  # with fewer files than this for each task, even a small one is shared
_MISSING = 1000


def merged(positions: dict[Any, Any]) -> list[Progress]:
    """Returns each file's progress, from the positions of all tasks."""
    found: dict[Any, Progress] = {}
    for saved in positions.values():
        if not (isinstance(saved, tuple) and len(saved) == 5 and isinstance(saved[0], tuple)):
            raise ValueError(
                "The saved positions are from another kind of spout. Rename the step, or start "
                "afresh."
            )
        progress = Progress.of(saved)
        found.setdefault(progress.entry, Progress(progress.entry)).merge(progress)
    return list(found.values())


def recognised(
    files: Iterable[ListedFile], known: Iterable[Progress]
) -> dict[ListedFile, Progress]:
    """Pairs files with their progress: by inode, size and time, as after a rename, or by name."""
    by_stamp = {progress.entry[1:4]: progress for progress in known}
    left = dict.fromkeys(files)
    found = {file: by_stamp.pop(file[1:4]) for file in left if file[1:4] in by_stamp}
    by_name = {progress.entry.path: progress for progress in by_stamp.values()}
    return found | {f: by_name[f.path] for f in left if f not in found and f.path in by_name}


def fixed_shares(spout: Spout, files: Sequence[ListedFile], known: list[Progress]) -> list[Share]:
    """Returns a task's shares of files that do not change."""
    task, shares = spout.task, []
    found = recognised(files, known)
    kept = set(map(id, found.values()))
    for progress in known:
        if id(progress) not in kept and progress.is_begun and not progress.is_over:
            raise FileNotFoundError(
                f"{shown(progress.entry.path)} was read in part, and is no longer among the "
                "spout's files. Put it back, or start afresh."
            )
    may_split = task.count > 1 and not task.order_matters()
    for number, file in enumerate(files):
        progress = found.get(file) or Progress(file)
        if progress.entry.size != file.size and progress.is_over and task.index == 0:
            changed = "%s has changed in size since it was read. No row is read again."
            spout.log.warning(changed, shown(file.path))
        progress.entry, first = file, (task.index - number) % task.count
        if may_split and (file.size >= 2 * MIN_PIECE or len(files) < _FEW * task.count):
            shares.append(Share((file.path, first, task.count), progress, first, task.count))
        elif first == 0:
            shares.append(Share(file.path, progress))
    return shares


class Followed:
    """The files that one task follows. A file's task comes from its inode, which a rename keeps."""

    def __init__(self, spout: Spout, known: list[Progress]) -> None:
        self._task = spout.task
        self._saved = known  # of all tasks, until the first listing
        self._most = 0
        self.shares = [self._share(each) for each in known if self._is_mine(each.entry)]

    def update(self, files: Sequence[ListedFile]) -> list[Share]:
        """Takes a listing, and returns the shares of this task's files in it."""
        own = {id(share.progress): share for share in self.shares}
        found = recognised(files, self._saved or [share.progress for share in self.shares])
        self._saved, present = [], []
        for file in files:
            progress = found.get(file) or Progress(file)
            share = own.pop(id(progress), None)
            if not self._is_mine(file):
                continue
            if share and progress.entry[:4] == file[:4]:
                present.append(share)
                continue
            if progress.entry[1:4] != file[1:4]:
                progress.groups = None  # it is opened again, and its footer tells if it is new
            progress.entry = file
            present.append(self._share(progress))
        if len(present) > MAX_FOLLOWED:
            raise RuntimeError(
                f"A task follows over {MAX_FOLLOWED:,} files. Remove those that have been read, "
                "narrow the glob, or add tasks."
            )
        self._most = max(self._most, len(present), len(own) if not self._most else 0)
        keys = {share.key for share in present}
        missing = [share for share in own.values() if share.key not in keys]
        self.shares = [*missing[-self._most - _MISSING :], *present]
        return present

    def _is_mine(self, file: ListedFile) -> bool:
        owner = xxhash.xxh3_64_intdigest(repr(file.inode).encode())
        return owner % self._task.count == self._task.index

    def _share(self, progress: Progress) -> Share:
        entry = progress.entry
        return Share(entry.path if entry.is_remote else (entry.path, entry.inode), progress)
