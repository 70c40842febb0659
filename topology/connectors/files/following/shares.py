"""Divides followed files between a spout's tasks, so that a file never changes its task.

A log's files should go to one task, which reads them in order. But a name can change between two
tasks' listings, and a copy has another inode. So a local file is assigned by its mark, which
survives both. The tasks agree on an owner for each mark, and the one that they propose comes from
the name of the log. A file at a URL is assigned by that URL.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import xxhash

from rainband.topology.components.base import Spout

from ..locations import ListedFile, Locations
from .glimpses import Glimpse, Glimpses
from .logs import LogFile
from .records import FollowedFile


@dataclass(eq=False)
class Sighting:
    """A listed file, with its beginning and its owner."""

    member: LogFile
    entry: ListedFile
    glimpse: Glimpse
    owner: int
    mine: bool
    mark: int | None  # to save with the file. None if other files of that mark have another owner.


class Shares:
    def __init__(self, spout: Spout, locations: Locations, marked_lines: int) -> None:
        self._spout = spout
        self._glimpses = Glimpses(locations, marked_lines)
        self._saved: dict[int | None, int] = {}  # the owner of each mark in the saved positions
        self._agreed: dict[int, int] = {}  # and of each other mark in the last listing
        self._unmarked: dict[int | str, FollowedFile] = {}  # saved with no mark, by inode

    def own(self, saved: Iterable[FollowedFile]) -> list[FollowedFile]:
        """Takes the saved files of all tasks, in one order, and returns those of this task."""
        own = []
        for file in saved:
            owner = _by_name(file.key[0]) if file.owner is None else file.owner
            if file.mark is not None:
                owner = self._saved.setdefault(file.mark, owner)
            elif not file.entry.is_remote:
                self._unmarked[file.entry.inode] = file
            file.owner = owner
            own += [file] if self._is_mine(owner) else []
        return own

    def divide(self, members: list[LogFile]) -> list[Sighting]:
        glimpses = self._glimpses.of([member.entry for member in members])
        seen = [(member, glimpses[member.entry]) for member in members if member.entry in glimpses]
        pins = [self._pin(member.entry, glimpse) for member, glimpse in seen]
        proposals: dict[int, int] = {}
        for (member, glimpse), pin in zip(seen, pins, strict=True):
            if glimpse.mark is not None and glimpse.mark not in self._saved:
                proposals.setdefault(glimpse.mark, _by_name(member.log) if pin is None else pin)
        new = {mark: owner for mark, owner in proposals.items() if mark not in self._agreed}
        if self._spout.task.count > 1:
            new = self._spout.agree(new)
        self._agreed = {
            mark: new[mark] if mark in new else self._agreed[mark] for mark in proposals
        }
        sightings = []
        for (member, glimpse), pin in zip(seen, pins, strict=True):
            mark = glimpse.mark
            if mark is None:
                owner = _by_name(member.log)
            else:
                owner = self._agreed[mark] if mark in self._agreed else self._saved[mark]
            if pin is not None and pin != owner:
                owner, mark = pin, None
            mine = self._is_mine(owner)
            sightings.append(Sighting(member, member.entry, glimpse, owner, mine, mark))
        return sightings

    def _pin(self, entry: ListedFile, glimpse: Glimpse) -> int | None:
        """Returns the owner of a file that was saved with no mark, as in format 1."""
        file = self._unmarked.get(entry.inode)
        return file.owner if file and begin_alike(file, glimpse) else None

    def _is_mine(self, owner: int) -> bool:
        return owner % self._spout.task.count == self._spout.task.index


def begin_alike(file: FollowedFile, glimpse: Glimpse) -> bool:
    one, other = file.cursor.fingerprint.head, glimpse.head
    return bool(one and other) and (one.startswith(other) or other.startswith(one))


def _by_name(log: str) -> int:
    return xxhash.xxh3_64_intdigest(log.encode(errors="replace"))
