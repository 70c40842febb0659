"""Remembers the rotated files that existed when a log was first followed, which are not read."""

import contextlib

import xxhash

from rainband.topology.connectors.common.urls import is_url

from ..locations import ListedFile, Locations
from ..opened import COMPRESSED
from . import logs
from .logs import LogFile

# For each log: when its newest rotated file was written, the inode of its live file, and hashes of
# the start of its last few rotated files. The hashes are needed because compressing a file may
# change its time.
Past = dict[str, tuple[int, int | str | None, list[int]]]

_REMEMBERED = 5


def past_rotations(locations: Locations) -> Past:
    local = [pattern for pattern in locations.patterns if not is_url(pattern)]
    found = {member.entry.path: member for member in logs.members(locations, local)}
    rotated: dict[str, list[ListedFile]] = {}
    for member in sorted(found.values(), key=lambda member: member.entry.modified):
        if not member.named:
            rotated.setdefault(member.log, []).append(member.entry)
    return {
        log: (
            entries[-1].modified,
            found[log].entry.inode if log in found else None,
            [_beginning(locations, entry) for entry in entries[-_REMEMBERED:]],
        )
        for log, entries in rotated.items()
    }


def is_past(locations: Locations, past: Past, member: LogFile) -> bool:
    written, live, beginnings = past.get(member.log, (-1, None, []))
    entry = member.entry
    if entry.path.endswith(COMPRESSED) and entry.modified > written:
        return bool(beginnings) and _beginning(locations, entry) in beginnings
    return entry.modified <= written and entry.inode != live


def _beginning(locations: Locations, entry: ListedFile) -> int:
    with contextlib.suppress(OSError), locations.open(entry.path) as file:
        return xxhash.xxh3_64_intdigest(file.read(0, 4096))
    return 0
