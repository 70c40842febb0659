"""Groups files into logs by their names: `app.log` goes with `app.log.1` and `app.log.2.gz`.

A *log* is a path that is written to (its *live* file), together with the files rotated from it.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from rainband.topology.connectors.common.urls import is_url

from .. import local
from ..locations import ListedFile, Locations, locked_folders
from ..opened import COMPRESSED

_STAMP = r"[._-](?:\d[\dT:._-]*|old|bak)"
_COMPRESSED = "|".join(map(re.escape, COMPRESSED))
_AFTER = re.compile(rf"(.+?)(?:{_STAMP})?(?:{_COMPRESSED})?")  # app.log.1, app.log-20250314.gz
# app-1.log
_BEFORE = re.compile(rf"(.+?)({_STAMP})((?!{_COMPRESSED})\.[A-Za-z]+)(?:{_COMPRESSED})?")
_DATE = re.compile(r".20\d\d.?[01]\d.?[0-3]\d")


class LogFile(NamedTuple):
    entry: ListedFile
    log: str  # the path that is written to
    named: bool  # one of the spout's patterns matches this file's own name

    @property
    def is_live(self) -> bool:
        return self.entry.path == self.log

    @property
    def has_suffix(self) -> bool:
        return self.entry.path.startswith(self.log) and not self.is_live

    @property
    def is_rotation(self) -> bool:
        """Whether the name is that of a rotated file. `app-2.log` is not: it may be another log."""
        before = _BEFORE.fullmatch(os.path.basename(self.entry.path))
        return self.has_suffix or bool(before and not self.is_live and _DATE.match(before[2]))

    @property
    def age(self) -> tuple[object, ...]:
        """A sort key that puts the oldest first. With equal times, app.log.2 precedes app.log.1.

        Compressed rotations come before the others, since compressing may have changed their times.
        """
        path = self.entry.path
        number = uncompressed(path).rpartition(".")[2]
        counted = self.has_suffix and number.isdecimal() and len(number) < 6
        stage = 2 if self.is_live else 0 if path.endswith(COMPRESSED) else 1
        return stage, self.entry.modified, -int(number) if counted else 0, path


def uncompressed(path: str) -> str:
    return path.rpartition(".")[0] if path.endswith(COMPRESSED) else path


def members(locations: Locations, globs: Iterable[str]) -> list[LogFile]:
    """Lists the files that the patterns match, and those that may have been rotated from them.

    A file with several names is listed under one: a live name if it has any, or else a matched one.
    """
    found: dict[object, LogFile] = {}
    for member in _under_all_names(locations, globs):
        other = found.setdefault(member.entry.stored_as, member)
        if other is not member and _rank(member) < _rank(other):
            found[member.entry.stored_as] = member
    return list(found.values())


def _rank(member: LogFile) -> tuple[bool, bool, str]:
    return not member.is_live, not member.named, member.entry.path


def _under_all_names(locations: Locations, globs: Iterable[str]) -> Iterator[LogFile]:
    listing = local.Listing()
    names: dict[str, tuple[str, ...]] = {}  # for each folder, the patterns for the names in it
    for pattern in globs:
        if is_url(pattern):
            yield from (LogFile(entry, entry.path, True) for entry in locations.matches(pattern))
            continue
        folders, name = local.split(pattern)
        for folder in listing.folders(folders):
            folder = os.path.join(folder, "")
            names[folder] = (*names.get(folder, ()), name)
    for folder, patterns in names.items():
        for name in listing.names(folder):
            log, named = _classify(name, patterns)
            if log and (info := listing.file(folder + name)):
                yield LogFile(ListedFile.of(folder + name, info), folder + log, named)
    yield from (LogFile(entry, entry.path, True) for entry in locked_folders(listing))


@lru_cache(maxsize=2**17)
def _classify(name: str, patterns: tuple[str, ...]) -> tuple[str | None, bool]:
    """Returns the name of the log that a file is in, if any, and whether a pattern matches it."""
    log = next((base for base in _bases(name) if _matches(base, patterns)), None)
    stem = name.rpartition(".")[0]
    log = stem if log == name and "." in stem and _matches(stem, patterns) else log
    return log, _matches(name, patterns)


def _bases(name: str) -> list[str]:
    """Returns the names that `name` may have been rotated from, and then `name` itself."""
    after, before = _AFTER.fullmatch(name), _BEFORE.fullmatch(name)
    bases = [before[1] + before[3]] if before else []
    return [*bases, after[1], name] if after else [*bases, name]


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(local.fits(name, pattern) for pattern in patterns)
