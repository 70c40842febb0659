"""Keeps a task's record of its followed files in step with what is listed."""

import math
import os
import time
from collections.abc import Iterable
from typing import Any, Literal

from rainband.topology.components.base import Spout
from rainband.topology.connectors.common.outages import Unreachable
from rainband.topology.connectors.common.urls import is_url, shown
from rainband.topology.core.errors import TopologyError

from ..cursor import LineCursor
from ..fingerprint import Fingerprint
from ..locations import ListedFile, Locations
from ..opened import UnreadableFile
from ..remote import cause, outages
from . import logs
from .glimpses import CLOCK_TICK, glimpse
from .logs import LogFile
from .past import Past
from .records import FollowedFile, Key
from .shares import Shares, Sighting
from .tracing import Findings, Tracer

MAX_FILES = 50_000  # for each task
MORE_GONE = 1_000  # missing files that are remembered, beyond the most that were ever present
SETTLE = 5.0  # seconds for which a rotated or missing file may still be written to
MAX_COPYING = 60.0  # seconds that a rotation may take between its copy and its truncation
MAX_AWAY = 600.0  # seconds for which unread lines are waited for, if their folder is missing
_PAST = "past"


class Register:
    """`files` are those that are listed or have just gone missing, oldest first."""

    def __init__(self, spout: Spout, locations: Locations, past: Past, marked_lines: int) -> None:
        self._spout, self._locations, self._past = spout, locations, past
        self._marked_lines = marked_lines
        self._shares = Shares(spout, locations, marked_lines)
        self.files: dict[Key, FollowedFile] = {}
        self._gone: dict[Key, FollowedFile] = {}
        self._most = 0  # files that were present at one time
        self._number = 0
        self._awaited: set[str] = set()  # logs whose live file has nothing to read yet
        self._in_flight: dict[ListedFile, float] = {}  # until when each is waited for
        self._steady: list[LogFile] | None = None  # the last listing, if it left nothing to do
        self.losses: list[str] = []  # paths that were removed with lines unread

    def seek(self, positions: dict[Any, Any]) -> None:
        self._past = positions.get(_PAST, self._past)
        if positions and _PAST not in positions:
            raise TopologyError(
                "The saved positions are from a run without follow=True. Drop it, or start afresh."
            )
        keys = sorted(positions.keys() - {_PAST}, key=lambda key: key[::-1])
        self._awaited = {log for log, number in keys if not number}
        self._number = max((number for _, number in keys), default=0)
        saved = [FollowedFile.restored(k, positions[k], self._marked_lines) for k in keys if k[1]]
        for file in self._shares.own(saved):
            file.changed_at = self._spout.now()
            (self._gone if file.gone else self.files)[file.key] = file
        self._most = len(self._gone) - MORE_GONE

    def positions(self) -> dict[Any, Any]:
        files = (*self.files.values(), *self._gone.values())
        saved: dict[Any, Any] = {file.key: file.saved(self._marked_lines) for file in files}
        return saved | {(log, 0): None for log in self._awaited} | {_PAST: self._past}

    def refresh(self) -> None:
        """Lists the files and finds what has become of each. Raises `Unreachable` if it cannot."""
        members = self._list()
        if members == self._steady and not any(f.cursor.changed for f in self.files.values()):
            return
        began = time.time_ns()
        listed = self._shares.divide(members)
        if sum(seen.mine for seen in listed) > MAX_FILES:
            raise MemoryError(
                f"A task follows at most {MAX_FILES:,} files. Move old ones away, or add tasks."
            )
        known = [*self.files.values(), *self._gone.values()]
        found = Tracer(self._locations, self._past, listed).trace(known)
        copied = any(file.entry.inode != seen.entry.inode for file, seen in found.kept.items())
        if self._locations.local and (copied or found.new or found.spare or found.rewritten):
            before, after = _names(seen.member for seen in listed), _names(self._list())
            found.unsteady |= {log for log, _, _ in before ^ after}
        paths = {member.entry.path for member in members}
        for file in known:
            self._follow_up(file, found, paths)
        self._adopt(found, paths)
        self._await_live_files(listed, found)
        self._most = max(self._most, len(self.files))
        while len(self._gone) > self._most + MORE_GONE:
            del self._gone[next(iter(self._gone))]
        pending = found.new or found.spare or found.unsteady or len(listed) < len(members)
        is_steady = not pending and all(f.missing_since is None for f in self.files.values())
        is_steady = is_steady and all(m.entry.touched < began - CLOCK_TICK for m in members)
        self._steady = members if is_steady else None

    def _list(self) -> list[LogFile]:
        members = []
        try:
            for url in filter(is_url, self._locations.patterns):
                with outages(url):
                    members += logs.members(self._locations, [url])
            local = [pattern for pattern in self._locations.patterns if not is_url(pattern)]
            return [*dict.fromkeys(members), *logs.members(self._locations, local)]
        except (Unreachable, TopologyError):
            raise
        except Exception as error:  # each store raises its own types
            raise Unreachable(cause(error, self._locations.patterns)) from None

    # Known files.

    def _follow_up(self, file: FollowedFile, found: Findings, paths: set[str]) -> None:
        seen = found.kept.get(file) or found.rewritten.get(file)
        if file.log in found.unsteady or (seen and seen.member.log in found.unsteady):
            return  # the next listing will tell
        if seen and file in found.kept:
            self._update(file, seen, paths, copied=file not in found.rewritten)
            if file in found.outran:
                self._warn_of_truncation(file)
                self._take_fingerprint(file, seen)
        elif seen and (file.spare or (file.young and seen.mine)):
            self._forget(file)
        else:
            if seen:
                file.cursor.detach()
                file.emptied = True
            if seen and not file.young:  # a young one holds the watermark for its next task
                self._end(file)
            if not file.gone:
                self._miss(file)

    def _update(self, file: FollowedFile, seen: Sighting, paths: set[str], *, copied: bool) -> None:
        cursor, was, entry = file.cursor, file.entry, seen.entry
        if entry.inode != was.inode or cursor.changed or (entry != was and file.needs_reopen):
            cursor.detach()
        if entry.inode != was.inode:
            returned = file.former is not None and file.former[0] == entry.inode
            original = file.former or (was.inode, file.generation)
            file.former = original if copied and not (file.emptied or returned) else None
        if (entry.size, entry.modified, entry.inode) != (was.size, was.modified, was.inode):
            file.changed_at = self._spout.now()
            file.read_to_end = file.waiting = file.dormant = False
        file.dormant &= not (was.path == file.log and not seen.member.is_live)
        file.refused &= entry == was
        if file.gone:
            self.files[file.key] = self._gone.pop(file.key)
        file.gone = file.emptied = file.away = cursor.changed = False
        file.missing_since = None
        _describe(file, seen, paths)

    def _miss(self, file: FollowedFile) -> None:
        """Handles a file that is no longer listed. If still open, it can be read to its end."""
        now, cursor, path = self._spout.now(), file.cursor, shown(file.entry.path)
        if file.missing_since is None:
            file.missing_since = file.changed_at = now
        fate = "removed" if file.emptied or file.spare else _fate(file.entry)
        file.away = fate == "away"
        if now - file.missing_since < SETTLE:
            return
        spent = file.read_to_end or file.waiting if file.away else cursor.final and file.read_to_end
        if cursor.file and not (spent or cursor.changed or file.needs_reopen):
            return
        if file.young:
            self._warn_of_truncation(file)
            return self._forget(file)
        if file.is_owed and file.away and now - file.missing_since < MAX_AWAY:
            return
        if file.emptied and not file.is_owed and not file.refused:
            lost = "%s was truncated, and no followed file is a copy. Its last lines may be unread."
            self._spout.log.warning(lost, path)
        elif file.emptied:
            self._warn_of_truncation(file)
        elif file.is_owed and fate == "unlisted":
            self._spout.log.warning("%s is no longer followed, and has unread lines", path)
        elif file.is_owed and not file.reported:
            self.losses.append(path)
        elif fate == "removed" and not (file.seen or file.spare) and file.entry.path == file.log:
            lost = "%s disappeared while the spout was down. Any lines added to it are unread."
            self._spout.log.warning(lost, path)
        cursor.detach()
        self._end(file)
        file.gone = True
        self._gone[file.key] = self.files.pop(file.key)

    def _warn_of_truncation(self, file: FollowedFile) -> None:
        if file.is_owed and not (file.young and file.emptied):
            lost = "%s was emptied or removed before all of it was read"
            self._spout.log.warning(lost, shown(file.entry.path))

    def _forget(self, file: FollowedFile) -> None:
        file.cursor.detach()
        self._end(file)
        del (self._gone if file.gone else self.files)[file.key]

    def _end(self, file: FollowedFile) -> None:
        if not (file.spare or file.ended or file.gone):
            self._spout.mark_partition(file.key, "ended")
        file.ended = True

    # New files.

    def _adopt(self, found: Findings, paths: set[str]) -> None:
        now, task = self._spout.now(), self._spout.task
        self._in_flight = {
            seen.entry: self._in_flight.get(seen.entry, now + _patience(seen.member))
            for seen in found.in_flight
        }
        for seen, spare in [*((s, False) for s in found.new), *((s, True) for s in found.spare)]:
            member, entry = seen.member, seen.entry
            if member.log in found.unsteady or now < self._in_flight.get(entry, now):
                continue
            # The number leaves the task's index, since two tasks may have files of one log.
            self._number += 1 + (task.index - self._number - 1) % task.count
            key = member.log, self._number
            file = FollowedFile(key, LineCursor(entry.path), entry, member.log, seen.owner)
            file.spare, file.was_live, file.changed_at = spare, member.is_live, now
            file.cursor.final = False
            if self._take_fingerprint(file, seen):
                self.files[key] = file
                _describe(file, seen, paths)
                file.dormant = file.rotated

    def _take_fingerprint(self, file: FollowedFile, seen: Sighting) -> bool:
        """Returns False if the file is no longer the one that was listed.

        It may be compressed or copied before its turn comes, and then only this identifies it.
        """
        if seen.entry.is_remote:
            file.cursor.fingerprint = Fingerprint(checksum=0)
            return True
        try:
            with self._locations.open(seen.entry.path) as opened:
                fingerprint = Fingerprint.of_beginning(opened)
                again = glimpse(opened, self._marked_lines)
                if (again.mark, opened.inode()) != (seen.glimpse.mark, seen.entry.inode):
                    return False
        except (FileNotFoundError, UnreadableFile):
            return not seen.glimpse.readable
        file.cursor.fingerprint = fingerprint
        return True

    def _await_live_files(self, listed: list[Sighting], found: Findings) -> None:
        """Has the watermark wait for live files that have no partition yet.

        Every task waits for an empty one, since its contents will decide whose it is.
        """
        taken = {file.entry for file in self.files.values()} if found.new else set()
        unread = [seen for seen in listed if not seen.entry.size]
        unread += [seen for seen in found.new if seen.entry not in taken]
        awaited = {seen.member.log for seen in unread if seen.member.is_live}
        awaited |= self._awaited & found.unsteady
        for log in awaited:
            self._spout.mark_partition((log, 0), "caught_up")
        for log in self._awaited - awaited:
            self._spout.mark_partition((log, 0), "ended")
        self._awaited = awaited


def _describe(file: FollowedFile, seen: Sighting, paths: set[str]) -> None:
    """Gives a file's record the name and the beginning that it is listed with."""
    member, first_log = seen.member, file.key[0]
    file.entry, file.cursor.path, file.log = seen.entry, seen.entry.path, member.log
    file.owner, file.mark, file.generation = seen.owner, seen.mark, seen.glimpse.generation
    file.young, file.seen = seen.glimpse.young, True
    # What a young file gains after it was listed may make it another task's.
    file.cursor.limit = seen.glimpse.size if file.young else None
    left = file.was_live and seen.entry.path != first_log
    succeeded = left and (member.log == first_log or first_log in paths)
    file.rotated = succeeded or (member.is_rotation and (left or member.log in paths))


def _patience(member: LogFile) -> float:
    """Returns how long to wait for the original of a copy to be truncated or removed.

    A copy such as app.log.1 or app.log.bak is the log's own for as long as the log begins with it.
    """
    return math.inf if member.has_suffix else MAX_COPYING if member.is_rotation else SETTLE


def _names(members: Iterable[LogFile]) -> set[tuple[str, str, int | str]]:
    return {(member.log, member.entry.path, member.entry.inode) for member in members}


def _fate(entry: ListedFile) -> Literal["removed", "away", "unlisted"]:
    """Tells a file that was removed from one whose folder is absent, or that no pattern matches."""
    if entry.is_remote:
        return "removed"
    try:
        if entry.device not in (os.stat(os.path.dirname(entry.path)).st_dev, 0):
            return "away"  # only the mount point is left
    except OSError:
        return "away"
    try:
        return "unlisted" if os.stat(entry.path).st_ino == entry.inode else "removed"
    except FileNotFoundError:
        return "removed"
    except OSError:
        return "away"
