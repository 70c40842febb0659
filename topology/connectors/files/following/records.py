"""What a task knows of each file that it follows, and how that is saved."""

from dataclasses import dataclass
from typing import Any

from ..cursor import LineCursor
from ..locations import ListedFile

Key = tuple[str, int]  # the log in which a file was first seen, and a serial number


@dataclass(eq=False)
class FollowedFile:
    key: Key
    cursor: LineCursor
    entry: ListedFile  # as it was last listed
    log: str  # the log that it was in then
    owner: int | None  # divided by the number of tasks, this leaves the index of its task
    mark: int | None = None  # None at a URL, and until an older position has been given one
    generation: int = 0
    former: tuple[int | str, int] | None = None  # the inode and generation that it was copied from
    young: bool = False  # it does not hold a whole record yet
    spare: bool = False  # it is not to be read: a backup, or a rotation from before the first start
    was_live: bool = False  # when it was first seen
    read_to_end: bool = False  # up to the size in `entry`
    reported: bool = False  # it has been made a dead letter
    emptied: bool = False  # it was truncated, so only a copy can hold what was read
    gone: bool = False  # it has been missing for a while, and is only remembered

    # These are not saved.
    refused: bool = False  # it could not be read, and has not changed since
    rotated: bool = False
    dormant: bool = False  # it was already rotated when it was found, and has not changed since
    seen: bool = False  # it has appeared in a listing since the task opened
    waiting: bool = False  # its last line has no newline yet
    ended: bool = False  # its partition has been marked as ended
    away: bool = False  # it is missing because its folder is
    changed_at: float = 0.0
    missing_since: float | None = None

    @property
    def is_owed(self) -> bool:
        """Whether it has lines that are yet to be read."""
        return not (self.read_to_end or self.spare or self.refused)

    @property
    def needs_reopen(self) -> bool:
        """Whether the file must be reopened before appended data can be seen."""
        file = self.cursor.file
        return file is not None and (file.compressed or self.entry.is_remote)

    def saved(self, marked_lines: int) -> tuple[Any, ...]:
        entry = self.entry.path, self.entry.size, self.entry.modified, self.entry.inode
        identity = self.log, self.owner, self.mark, marked_lines, self.generation, self.former
        flags = self.young, self.spare, self.was_live, self.reported, self.emptied, self.gone
        return entry, self.cursor.place(), self.read_to_end, identity, flags

    @classmethod
    def restored(cls, key: Key, saved: tuple[Any, ...], marked_lines: int) -> "FollowedFile":
        entry = ListedFile(*saved[0])
        file = cls(key, LineCursor(entry.path), entry, key[0], None, was_live=entry.path == key[0])
        file.cursor.restore(saved[1])
        file.cursor.final, file.read_to_end, file.dormant = False, saved[2], not saved[2]
        if len(saved) > 3:  # since format 2
            file.log, file.owner, mark, lines, file.generation, file.former = saved[3]
            file.mark = mark if lines == marked_lines else None
            file.young, file.spare, file.was_live, file.reported, file.emptied, file.gone = saved[4]
        return file
