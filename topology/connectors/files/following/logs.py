"""Groups files into logs by their names: `app.log` goes with `app.log.1` and `app.log.2.gz`."""

import glob
import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from rainband.topology.connectors.common.urls import is_url

from ..locations import ListedFile, Locations, local_entry
from ..opened import COMPRESSED

_STAMP = r"[._-](?:\d[\dT:._-]*|old|bak)"
_COMPRESSED = "|".join(map(re.escape, COMPRESSED))
_AFTER = re.compile(rf"(.+?)(?:{_STAMP})?(?:{_COMPRESSED})?")  # app.log.1, app.log-20250314.gz
# app-1.log
_BEFORE = re.compile(rf"(.+?)({_STAMP})((?!{_COMPRESSED})\.[A-Za-z]+)(?:{_COMPRESSED})?")
_DATE = re.compile(r".20\d\d.?[01]\d.?[0-3]\d")


@dataclass(frozen=True)
class LogFile:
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


def members(locations: Locations, globs: list[str]) -> dict[str, LogFile]:
    """Lists the files that the patterns match, and those that may have been rotated from them."""
    found: dict[str, LogFile] = {}
    names: dict[str, list[str]] = {}  # for each folder, the patterns for the names in it
    for pattern in globs:
        if is_url(pattern):
            found |= {e.path: LogFile(e, e.path, True) for e in locations.matches(pattern)}
            continue
        folders, name = os.path.split(pattern + "/*" if pattern.endswith("**") else pattern)
        for folder in glob.glob(os.path.join(folders, ""), recursive=True):
            names.setdefault(folder, []).append(name)
    for folder, patterns in names.items():
        try:
            listed = os.listdir(folder)
        except FileNotFoundError:
            continue
        for name in listed:
            log = next((base for base in _bases(name) if _matches(base, patterns)), None)
            stem = name.rpartition(".")[0]
            log = stem if log == name and "." in stem and _matches(stem, patterns) else log
            if log and (entry := local_entry(folder + name)):
                found[entry.path] = LogFile(entry, folder + log, _matches(name, patterns))
    return found


def _bases(name: str) -> list[str]:
    """Returns the names that `name` may have been rotated from, and then `name` itself."""
    after, before = _AFTER.fullmatch(name), _BEFORE.fullmatch(name)
    bases = [before[1] + before[3]] if before else []
    return [*bases, after[1], name] if after else [*bases, name]


def _matches(name: str, patterns: list[str]) -> bool:
    hidden = name.startswith(".")
    return any(fnmatchcase(name, p) and (p.startswith(".") or not hidden) for p in patterns)
