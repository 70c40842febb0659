"""Works out where each file of a log has gone, from its inode and its contents.

A rename keeps the inode. Copying and truncating, or compressing, keeps only the contents. And a new
file may reuse an old inode. So a file is identified by the fingerprint of what was read from it,
and the inode only says where to look first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..cursor import Fingerprint, LineCursor
from ..locations import ListedFile, Locations
from ..opened import COMPRESSED, Opened
from .logs import LogFile

_COMPARED = 1024


@dataclass(eq=False)
class FollowedFile:
    key: tuple[str, int]  # its log, and a number that grows with each file of the log
    cursor: LineCursor
    entry: ListedFile  # as it was last listed
    read_to_end: bool = False  # up to the size in `entry`
    rotated: bool = False
    dormant: bool = False  # it was already rotated when it was found, and has not changed since
    seen: bool = False  # it has appeared in a listing since the task opened
    waiting: bool = False  # its last line has no newline yet
    ended: bool = False  # its partition has been marked as ended
    changed_at: float = 0.0
    missing_since: float | None = None


@dataclass
class Findings:
    kept: dict[FollowedFile, LogFile] = field(default_factory=dict)
    # Truncated, and its copy has less than was read.
    outran: dict[FollowedFile, LogFile] = field(default_factory=dict)
    emptied: list[FollowedFile] = field(default_factory=list)  # truncated, and there is no copy
    new: list[LogFile] = field(default_factory=list)


def trace(
    locations: Locations, known: Sequence[FollowedFile], listed: Sequence[LogFile]
) -> Findings:
    """Matches the files of one log that are being followed with the files now listed.

    This changes nothing, so the caller can discard the result if a rotation was in progress.
    """

    def holds(member: LogFile, test: Callable[[Opened], bool]) -> bool:
        with locations.open(member.entry.path) as file:
            return test(file)

    paths = {member.entry.path for member in listed}
    # A compressed file is not complete until its original is gone.
    whole = [m for m in listed if not (_is_compressed(m) and _uncompressed_path(m) in paths)]
    free = {member.entry.inode: member for member in whole}
    inodes = {followed.entry.inode for followed in known}
    # Look for copies first. If the live file is truncated after this, its copy is left for the next
    # listing.
    live = next((member for member in whole if member.is_live), None)
    new_rotations = [m for m in free.values() if m.is_rotation and m.entry.inode not in inodes]
    copies = [m for m in new_rotations if live and _is_copy(locations, m.entry, live.entry)]
    found, lost = Findings(), []
    for followed in known:
        member, was = free.get(followed.entry.inode), followed.entry
        same = member and (member.entry.size, member.entry.modified) == (was.size, was.modified)
        trusted = same and not followed.cursor.changed and not (new_rotations and member is live)
        if member and (trusted or holds(member, followed.cursor.fingerprint.matches)):
            found.kept[followed] = free.pop(was.inode)
        else:
            lost.append(followed)
    for followed in lost:
        fingerprint = followed.cursor.fingerprint
        candidates = [m for m in sorted(free.values(), key=_age) if _may_be_same_file(m, followed)]
        emptied = followed.entry.inode in {m.entry.inode for m in whole if m.is_live}
        if fingerprint.end and (
            found_as := next((m for m in candidates if holds(m, fingerprint.matches)), None)
        ):
            found.kept[followed] = free.pop(found_as.entry.inode)
        elif emptied and (found_as := _shorter_copy(locations, candidates, fingerprint)):
            found.outran[followed] = free.pop(found_as.entry.inode)
        elif emptied:
            found.emptied.append(followed)
    found.new = [m for m in sorted(free.values(), key=_age) if m.entry.size and m not in copies]
    return found


def _age(member: LogFile) -> tuple[object, ...]:
    """A sort key that puts the oldest first. With equal times, app.log.2 precedes app.log.1.

    Compressed rotations come before the others, since compressing may have changed their times.
    """
    number = _uncompressed_path(member).rpartition(".")[2]
    counted = member.has_suffix and number.isdecimal() and len(number) < 6
    stage = 2 if member.is_live else 0 if _is_compressed(member) else 1
    return stage, member.entry.modified, -int(number) if counted else 0, member.entry.path


def _may_be_same_file(member: LogFile, followed: FollowedFile) -> bool:
    was = followed.entry.path
    copied = member.is_rotation and (was == member.log or _is_compressed(member))
    return copied or was in (member.entry.path, _uncompressed_path(member))


def _is_compressed(member: LogFile) -> bool:
    return member.entry.path.endswith(COMPRESSED)


def _uncompressed_path(member: LogFile) -> str:
    return member.entry.path.rpartition(".")[0] if _is_compressed(member) else member.entry.path


def _is_copy(locations: Locations, entry: ListedFile, live: ListedFile) -> bool:
    """Whether `entry` is a whole or partial copy of the live file, which will soon be truncated."""
    spots = 0, max(entry.size - _COMPARED, 0)
    size = min(entry.size, _COMPARED)
    with locations.open(entry.path) as one, locations.open(live.path) as other:
        return not one.compressed and all(
            one.read(at, size) == other.read(at, size) for at in spots
        )


def _shorter_copy(
    locations: Locations, candidates: Sequence[LogFile], fingerprint: Fingerprint
) -> LogFile | None:
    """Finds a copy that is shorter than what was read.

    That happens if the spout read lines that were written between the copy and the truncation.
    """
    for member in candidates:
        if member.is_rotation and 0 < member.entry.size < fingerprint.end:
            with locations.open(member.entry.path) as file:
                if not file.compressed and fingerprint.head.startswith(
                    file.read(0, len(fingerprint.head))
                ):
                    return member
    return None
