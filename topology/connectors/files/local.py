"""Lists local folders. Unlike Python's `glob`, it reports the folders that it may not read."""

import errno
import glob
import os
import stat
from collections.abc import Iterator
from fnmatch import fnmatchcase

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_RESERVED = "lost+found"  # it is at the top of most disks, and only root may read it


def fits(name: str, pattern: str) -> bool:
    """Whether a name matches one part of a glob. Only a dot matches a leading dot."""
    return fnmatchcase(name, pattern) and (pattern.startswith(".") or not name.startswith("."))


def split(pattern: str) -> tuple[str, str]:
    """Splits a glob into the part for folders and the part for names."""
    return os.path.split(pattern + "/*" if os.path.basename(pattern) == "**" else pattern)


class Listing:
    """One look at the disk. `locked` collects the folders that may not be read."""

    def __init__(self) -> None:
        self.locked: set[str] = set()

    def files(self, pattern: str) -> Iterator[tuple[str, os.stat_result]]:
        folders, name = split(pattern)
        for folder in self.folders(folders):
            for path in self._matching(folder, name):
                if info := self.file(path):
                    yield path, info

    def folders(self, pattern: str) -> list[str]:
        """Returns the folders that match. A pattern without wildcards is returned unchecked."""
        if not glob.has_magic(pattern):
            return [pattern]
        above, name = os.path.split(pattern)
        if name == "**":
            return [below for folder in self.folders(above) for below in self._tree(folder, ())]
        paths = (path for folder in self.folders(above) for path in self._matching(folder, name))
        return [path for path in paths if (info := self._stat(path)) and stat.S_ISDIR(info.st_mode)]

    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(folder)
        except OSError as error:
            self._note(error, folder)
            return []

    def file(self, path: str) -> os.stat_result | None:
        info = self._stat(path)
        return info if info and stat.S_ISREG(info.st_mode) else None

    def _matching(self, folder: str, pattern: str) -> list[str]:
        if not glob.has_magic(pattern):
            return [os.path.join(folder, pattern)]
        return [os.path.join(folder, name) for name in self.names(folder) if fits(name, pattern)]

    def _tree(self, folder: str, above: tuple[tuple[int, int], ...]) -> Iterator[str]:
        """Yields a folder and all below it. A link to a folder `above` it is not followed."""
        info = self._stat(folder)
        if not info or not stat.S_ISDIR(info.st_mode) or (info.st_dev, info.st_ino) in above:
            return
        yield folder
        try:
            with os.scandir(folder) as entries:
                others = [e.path for e in entries if fits(e.name, "*") and not _is_plain_file(e)]
        except OSError as error:
            return self._note(error, folder)
        for path in others:
            yield from self._tree(path, (*above, (info.st_dev, info.st_ino)))

    def _stat(self, path: str) -> os.stat_result | None:
        try:
            return os.stat(path)
        except OSError as error:
            self._note(error, os.path.dirname(os.path.realpath(path)))
            return None

    def _note(self, error: OSError, folder: str) -> None:
        if isinstance(error, PermissionError):
            if os.path.basename(folder.rstrip("/")) != _RESERVED:
                self.locked.add(folder)
        elif error.errno not in _ABSENT:
            raise error


def _is_plain_file(entry: os.DirEntry[str]) -> bool:
    return entry.is_file(follow_symlinks=False)
