"""Works out which of the listed files are known ones, which are copies, and which are new.

A rename, a move or a link keeps the inode, so that is tried first, and checked against what was
read. A file whose inode is lost may go on in another that begins with all that was read from it,
as after compressing. Equal contents alone never make two files one: the first must be lost, and
their names or times must be related.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from os.path import basename
from typing import TypeVar

from ..fingerprint import TAIL_BYTES
from ..locations import Locations
from ..opened import COMPRESSED, Opened, UnreadableFile
from .logs import uncompressed
from .past import Past, is_past
from .records import FollowedFile
from .shares import Sighting, begin_alike

T = TypeVar("T")

_DIGITS = re.compile(r"\d+(?=[^/]*$)")
_CHECKED_WHOLE = 2**18  # a file that grows is checked throughout, up to this size
_MAX_COMPARED = 16  # the newest files of its mark, and of its log, that a new file is compared with


@dataclass
class Findings:
    kept: dict[FollowedFile, Sighting] = field(default_factory=dict)
    outran: set[FollowedFile] = field(default_factory=set)  # kept, in a copy of less than was read
    rewritten: dict[FollowedFile, Sighting] = field(default_factory=dict)  # in its own inode
    new: list[Sighting] = field(default_factory=list)  # oldest first
    spare: list[Sighting] = field(default_factory=list)
    in_flight: set[Sighting] = field(default_factory=set)  # new, but may be a file that is moving
    unsteady: set[str] = field(default_factory=set)  # logs in which a file moved during the search


class Tracer:
    """One search. It changes nothing, so the caller can discard what it finds."""

    def __init__(self, locations: Locations, past: Past, listed: list[Sighting]) -> None:
        self._locations, self._past, self._listed = locations, past, listed
        self._free = dict.fromkeys(seen for seen in listed if seen.mine and seen.entry.size)
        self._found = Findings()
        self._holder: dict[Sighting, FollowedFile] = {}

    def trace(self, known: Iterable[FollowedFile]) -> Findings:
        lost = self._trace_by_inode(known)
        if not self._free and all(file.gone for file in lost):
            return self._found
        self._drop_unfinished_archives()
        own = sorted([*self._free, *self._holder], key=lambda seen: seen.member.age)
        local = [seen for seen in own if not seen.entry.is_remote]
        unclaimed = [seen for seen in local if seen in self._free or self._holder[seen].spare]
        unclaimed_by_mark = _grouped(unclaimed, lambda seen: seen.glimpse.mark)
        lost = [file for file in lost if file.cursor.fingerprint.end and not file.entry.is_remote]
        for file in sorted(lost, key=lambda file: (file.spare, -file.cursor.fingerprint.end)):
            alike = unclaimed if file.mark is None else unclaimed_by_mark[file.mark]
            self._trace_by_contents(file, alike)
        by_mark = _grouped(local, lambda seen: seen.glimpse.mark)
        by_log = _grouped(local, lambda seen: (seen.glimpse.mark, seen.member.log))
        self._rotated_like = {
            _DIGITS.sub("", uncompressed(seen.entry.path)): seen.entry.modified
            for file, seen in reversed(self._found.kept.items())
            if file.was_live and not seen.member.named and seen.member.log == file.log
        }
        lost_by_mark = _grouped(lost, lambda file: file.mark)
        for seen in [seen for seen in own if seen in self._free]:
            mark = seen.glimpse.mark
            alike = by_mark[mark][-_MAX_COMPARED:] + by_log[mark, seen.member.log][-_MAX_COMPARED:]
            self._judge(seen, alike, lost_by_mark[mark])
        return self._found

    def _keep(self, file: FollowedFile, seen: Sighting) -> None:
        if spare := self._holder.get(seen):
            del self._found.kept[spare]
        self._free.pop(seen, None)
        self._found.kept[file], self._holder[seen] = seen, file

    # Known files.

    def _trace_by_inode(self, known: Iterable[FollowedFile]) -> list[FollowedFile]:
        """Keeps the files that are in their inodes, and returns the others."""
        by_inode = defaultdict(list)
        for seen in self._listed:
            by_inode[seen.entry.inode].append(seen)
        lost = []
        for file in sorted(known, key=lambda file: (file.young, file.spare, file.gone)):
            own = None if file.emptied else (file.entry.inode, file.generation)
            places = [
                (seen, bool(generation and seen.glimpse.generation))
                for inode, generation in filter(None, (file.former, own))
                for seen in by_inode.get(inode, ())
                if seen.glimpse.generation in (generation, 0) or not generation
            ]
            for seen, certain in places:
                if seen in self._free and self._is_still(file, seen, certain=certain):
                    self._keep(file, seen)
                    break
            else:
                lost.append(file)
                for seen, certain in places:
                    here = seen.entry.inode == file.entry.inode and seen.glimpse.readable
                    if here and (certain or seen.entry.path == file.entry.path):
                        self._found.rewritten[file] = seen
        return lost

    def _is_still(self, file: FollowedFile, seen: Sighting, *, certain: bool) -> bool:
        """Whether an inode still holds the file. It is `certain` if it cannot have been reused."""
        was, entry, fingerprint = file.entry, seen.entry, file.cursor.fingerprint
        if file.mark not in (None, seen.glimpse.mark) and not (file.young and file.cursor.taken):
            return False
        if file.spare and (seen.member.named or entry.size != was.size):
            return False
        if (entry.size, entry.inode) == (was.size, was.inode):
            if entry.modified == was.modified and not file.cursor.changed:
                return True
            elsewhere = file.gone or entry.path != was.path
            if entry.modified != was.modified and elsewhere and not certain:
                return False
        whole = entry.size <= was.size or fingerprint.end <= _CHECKED_WHOLE
        return bool(
            self._ask(seen, fingerprint.matches_throughout if whole else fingerprint.matches)
        )

    def _trace_by_contents(self, file: FollowedFile, alike: list[Sighting]) -> None:
        fingerprint, emptied = file.cursor.fingerprint, self._is_emptied(file)
        candidates = [
            seen
            for seen in alike
            if self._is_open_to(file, seen) and _may_go_on_in(file, seen, emptied=emptied)
        ]
        candidates.sort(key=lambda seen: not _is_plainly(file, seen))
        best = None
        for seen in candidates:
            if best is None:
                best = seen if self._holds_all_of(file, seen) else None
            elif seen.entry.path != file.entry.path or best in self._holder:  # not its successor
                longer = best.member.named or not seen.member.named
                best = seen if self._begins(seen, best, longer=longer) else best  # over a backup
        if best is None and emptied and not (file.spare or (file.gone and file.emptied)):
            # The spout has read lines that were written between the copy and the truncation.
            for seen in reversed(candidates):
                copied = seen.member.is_rotation and begin_alike(file, seen.glimpse)
                if copied and 0 < (self._ask(seen, Opened.size) or 0) < fingerprint.end:
                    self._found.outran.add(file)
                    return self._keep(file, seen)
        return self._keep(file, best) if best else None

    def _is_emptied(self, file: FollowedFile) -> bool:
        return file.emptied or file in self._found.rewritten

    def _is_open_to(self, file: FollowedFile, seen: Sighting) -> bool:
        """Whether a listed file is unclaimed. A backup is, to a file that has just been lost."""
        if holder := self._holder.get(seen):
            return holder.spare and not file.spare and (not file.gone or holder.gone)
        return seen in self._free and not (file.spare and seen.member.named)

    def _holds_all_of(self, file: FollowedFile, seen: Sighting) -> bool:
        fingerprint = file.cursor.fingerprint
        whole = file.spare and fingerprint.length < TAIL_BYTES  # so its copy has no more
        if whole and self._ask(seen, lambda opened: bool(opened.read(fingerprint.end, 1))):
            return False
        return bool(self._ask(seen, fingerprint.matches_throughout))

    # Unknown files.

    def _drop_unfinished_archives(self) -> None:
        """Leaves out a compressed file while its original is there, since it may be incomplete."""
        marks = {seen.entry.path: seen.glimpse.mark for seen in self._listed}
        for seen in list(self._free):
            path, glimpse = seen.entry.path, seen.glimpse
            original = marks.get(uncompressed(path)) if path.endswith(COMPRESSED) else None
            if original is not None and (glimpse.young or glimpse.mark == original):
                del self._free[seen]

    def _judge(self, seen: Sighting, alike: list[Sighting], lost: list[FollowedFile]) -> None:
        member, found = seen.member, self._found
        if member.named:
            found.new.append(seen)
            if self._is_copy(seen, alike, self._may_be_moving):
                found.in_flight.add(seen)
        elif member.is_rotation or self._follows_a_rotation(seen):
            spare = (
                is_past(self._locations, self._past, member)
                or self._is_copy(seen, alike, self._may_be_backup)
                or any(_is_earlier_backup(seen, file) for file in lost)
            )
            (found.spare if spare else found.new).append(seen)
            del self._free[seen]

    def _follows_a_rotation(self, seen: Sighting) -> bool:
        """Whether the live file was renamed to a name like this one, and this one is no older."""
        since = self._rotated_like.get(_DIGITS.sub("", uncompressed(seen.entry.path)))
        return since is not None and seen.entry.modified >= since

    def _is_copy(
        self, seen: Sighting, alike: list[Sighting], suspect: Callable[[Sighting, Sighting], bool]
    ) -> bool:
        """Whether all of a file is the beginning of another. Of two equal ones, one is not."""
        return any(
            self._begins(other, seen, longer=other in self._free and not other.member.named)
            for other in dict.fromkeys(reversed(alike))
            if other is not seen and suspect(seen, other)
        )

    def _may_be_backup(self, seen: Sighting, other: Sighting) -> bool:
        """Whether `other` is read or known, and may have been in the log that `seen` is in."""
        member, holder = other.member, self._holder.get(other)
        if not (holder or member.named or member.is_rotation):
            return False
        if member.log == seen.member.log or uncompressed(seen.entry.path).endswith(".bak"):
            return True
        return holder.key[0] != member.log if holder else not member.is_rotation

    def _may_be_moving(self, seen: Sighting, other: Sighting) -> bool:
        """Whether `other` may be about to be truncated or removed, once `seen` has been copied."""
        entry, original = seen.entry, other.entry
        if seen.member.is_rotation and other.member.is_live:
            return basename(seen.member.log) == basename(other.member.log)
        return other in self._holder and (
            (entry.size, entry.modified) == (original.size, original.modified)
            or (basename(entry.path) == basename(original.path) and entry.size < original.size)
            or entry.path.endswith(COMPRESSED) != original.path.endswith(COMPRESSED)
        )

    # Contents.

    def _begins(self, whole: Sighting, part: Sighting, *, longer: bool) -> bool:
        """Whether `whole` begins with all of `part`, going by the first and last bytes of that."""
        head = self._ask(part, lambda file: file.read(0, TAIL_BYTES))
        if not head or head != self._ask(whole, lambda file: file.read(0, len(head))):
            return False
        start = max((self._ask(part, Opened.size) or 0) - TAIL_BYTES, 0)
        tail = self._ask(part, lambda file: file.read(start, TAIL_BYTES))
        there = self._ask(whole, lambda file: file.read(start, TAIL_BYTES + 1))
        return bool(tail and there and there.startswith(tail) and len(there) >= len(tail) + longer)

    def _ask(self, seen: Sighting, question: Callable[[Opened], T]) -> T | None:
        """Opens a listed file for a question. Returns None if it has moved or cannot be read."""
        try:
            with self._locations.open(seen.entry.path) as file:
                if seen.entry.is_remote or file.inode() == seen.entry.inode:
                    return question(file)
        except UnreadableFile:
            return None
        except FileNotFoundError:
            pass
        self._found.unsteady.add(seen.member.log)
        return None


def _grouped(items: Iterable[T], key: Callable[[T], object]) -> defaultdict[object, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _may_go_on_in(file: FollowedFile, seen: Sighting, *, emptied: bool) -> bool:
    """Whether the names or times allow that a listed file is a lost one in another inode."""
    was, entry, member = file.entry, seen.entry, seen.member
    packed = entry.path.endswith(COMPRESSED)
    rotated = member.is_rotation and basename(member.log) == basename(file.log)
    if _is_plainly(file, seen) or (rotated and (packed or was.path == file.log)):
        return True
    if member.is_rotation and emptied and not file.gone:  # it may have had several names
        return True
    if file.gone:
        return False
    if entry.path == was.path:  # an editor or rsync has put a new copy in its place
        return not emptied
    moved_and_grown = basename(entry.path) == basename(was.path) and entry.size > was.size
    return moved_and_grown or (packed and not was.path.endswith(COMPRESSED))


def _is_plainly(file: FollowedFile, seen: Sighting) -> bool:
    """Whether a listed file is a lost one's archive, or has its time, as after a move by `mv`."""
    was, entry = file.entry, seen.entry
    if entry.path.endswith(COMPRESSED) == was.path.endswith(COMPRESSED):
        return (entry.size, entry.modified) == (was.size, was.modified)
    return entry.modified == was.modified or uncompressed(entry.path) == uncompressed(was.path)


def _is_earlier_backup(seen: Sighting, file: FollowedFile) -> bool:
    """Whether a listed file was copied from a lost one before that one's last write."""
    return (
        not file.young
        and seen.entry.modified <= file.entry.modified
        and basename(seen.member.log) in (basename(file.log), basename(file.key[0]))
        and begin_alike(file, seen.glimpse)
    )
