"""Reads files that grow, appear and are rotated while they are being read.

A *log* is a path that is written to (its *live* file), together with the files rotated from it.
"""

import contextlib
from collections import defaultdict, deque
from dataclasses import replace
from typing import Any

import xxhash

from rainband.topology.components.base import Spout
from rainband.topology.connectors.common.outages import Outage, Unreachable
from rainband.topology.connectors.common.urls import is_url, shown

from ..cursor import Fingerprint, LineCursor
from ..earliest import EarliestFirst
from ..locations import ListedFile, Locations
from ..opened import COMPRESSED
from ..remote import cause
from . import logs, rotation
from .logs import LogFile
from .past import Past, is_past
from .rotation import Findings, FollowedFile

MAX_FILES = 50_000  # for each task
MAX_OPEN = 128
POLL, POLL_REMOTE = 0.1, 2.0  # seconds between listings, at least
SETTLE = 5.0  # seconds for which a rotated or missing file may still be written to
_PAST = "past"
_AWAY = "away"  # a partition that holds back the watermark while a store cannot be listed


class Follower:
    """The logs that one task follows.

    They take turns, and each one's files are read oldest first. With event time, the file whose
    time is earliest is read instead, whatever its log.
    """

    def __init__(
        self, spout: Spout, locations: Locations, past: Past, encoding: str | None
    ) -> None:
        self._spout, self._locations, self._past = spout, locations, past
        self._encoding = encoding
        self._logs: dict[str, list[FollowedFile]] = {}
        self._ready: deque[deque[FollowedFile]] = deque()
        self._earliest: EarliestFirst[FollowedFile] = EarliestFirst(spout)  # replaces `_ready`
        self._open: dict[FollowedFile, None] = {}  # ordered from least to most recently read
        self._poll_at = 0.0
        self._empty: set[str] = set()  # logs whose live file has nothing in it yet
        urls = [shown(pattern) for pattern in locations.patterns if is_url(pattern)]
        self._interval = POLL_REMOTE if urls else POLL
        self._outage = Outage(spout, ", ".join(urls), float("inf"))

    def seek(self, positions: dict[Any, Any]) -> None:
        self._past = positions.get(_PAST, self._past)
        if positions and _PAST not in positions:
            raise ValueError(
                "The saved positions are from a run without follow=True. Drop it, or start afresh."
            )
        for key in sorted(positions.keys() - {_PAST}):
            if self._owns(key[0]):
                entry, place, read_to_end = positions[key]
                followed = self._add(key, ListedFile(*entry))
                followed.cursor.restore(place)
                followed.read_to_end, followed.dormant = read_to_end, not read_to_end

    def positions(self) -> dict[Any, Any]:
        saved: dict[Any, Any] = {_PAST: self._past}
        for files in self._logs.values():
            for f in files:
                entry = f.entry.path, f.entry.size, f.entry.modified, f.entry.inode
                saved[f.key] = entry, f.cursor.place(), f.read_to_end
        return saved

    def backlog(self) -> int:
        unread = (f for files in self._logs.values() for f in files if not f.read_to_end)
        return sum(max(f.entry.size - f.cursor.progress(), 0) for f in unread)

    def current(self) -> tuple[Any, LineCursor] | None:
        if self._spout.now() >= self._poll_at and self._outage.is_due():
            self._poll()
        while earliest := self._earliest.pick():
            if self._attach(earliest):
                return earliest.key, earliest.cursor
            self._earliest.drop()
        self._ready.rotate(-1)
        while self._ready:
            followed = self._ready[0][0]
            if self._attach(followed):
                return followed.key, followed.cursor
            self._ready.popleft()  # the file has moved; the next listing will find it
        return None

    def exhausted(self) -> None:
        followed = self._ready[0].popleft() if self._ready else self._earliest.drop()
        if not followed.cursor.changed:
            followed.waiting = followed.cursor.unfinished()
            followed.read_to_end = not followed.waiting
            self._mark(followed)
        if self._ready and (followed.cursor.changed or not self._ready[0]):
            self._ready.popleft()

    def close(self) -> None:
        for followed in list(self._open):
            self._detach(followed)

    def _owns(self, log: str) -> bool:
        task = self._spout.task
        return xxhash.xxh3_64_intdigest(log.encode(errors="replace")) % task.count == task.index

    def _add(self, key: tuple[str, int], entry: ListedFile) -> FollowedFile:
        followed = FollowedFile(key, LineCursor(entry.path), entry, changed_at=self._spout.now())
        followed.cursor.final = False
        self._logs.setdefault(key[0], []).append(followed)
        return followed

    # Looking for changes.

    def _poll(self) -> None:
        began = self._spout.now()
        try:
            listed = self._list()
        except Exception as error:  # each store raises its own types
            if self._interval == POLL:
                raise
            self._spout.mark_partition(_AWAY, "behind")
            return self._outage.failed(Unreachable(cause(error, self._locations.patterns)))
        self._outage.answered()
        if self._interval != POLL:
            self._spout.mark_partition(_AWAY, "ended")
        news = self._trace(listed)
        for log, findings in news.items():
            self._apply(log, findings, next((m for m in listed.get(log, ()) if m.is_live), None))
        self._queue_files()
        if not self._poll_at and not self._spout.task.index:
            self._warn_if_no_match()
        now = self._spout.now()
        self._poll_at = now + max(self._interval, 10 * (now - began))
        return None

    def _warn_if_no_match(self) -> None:
        """Warns of patterns that match nothing, or a mistyped path would look like a quiet log."""
        for pattern in self._locations.patterns:
            if not is_url(pattern) and not logs.members(self._locations, [pattern]):
                self._spout.log.warning("No file matches %s yet. Waiting for one.", pattern)

    def _list(self) -> dict[str, list[LogFile]]:
        listed = defaultdict(list)
        for member in logs.members(self._locations, self._locations.patterns).values():
            if self._owns(member.log):
                listed[member.log].append(member)
        if sum(map(len, listed.values())) > MAX_FILES:
            raise MemoryError(
                f"A task follows at most {MAX_FILES:,} files. Move old ones away, or add tasks."
            )
        return dict(listed)

    def _trace(self, listed: dict[str, list[LogFile]]) -> dict[str, Findings]:
        """Finds where each log's files have gone.

        Skips a log that was rotated during the search.
        """
        news = {}
        for log in sorted(listed.keys() | self._logs.keys() | self._empty):
            try:
                news[log] = rotation.trace(
                    self._locations, self._logs.get(log, ()), listed.get(log, ())
                )
            except FileNotFoundError:
                continue
        if self._locations.local:
            again = self._list()
            news = {log: n for log, n in news.items() if _names(listed, log) == _names(again, log)}
        return news

    def _apply(self, log: str, findings: Findings, live: LogFile | None) -> None:
        now, files = self._spout.now(), self._logs.get(log, [])
        number = max((followed.key[1] for followed in files), default=0)
        for followed in list(files):
            if member := findings.kept.get(followed) or findings.outran.get(followed):
                moved = followed.entry.path == log and not member.is_live
                followed.rotated |= moved or (live is not None and member.is_rotation)
                followed.dormant &= not moved
                self._update(followed, member.entry, outran=followed in findings.outran)
            elif followed in findings.emptied:
                if not followed.read_to_end:
                    path = shown(followed.entry.path)
                    self._spout.log.warning("%s was emptied before all of it was read", path)
                self._forget(followed)
            else:
                self._handle_missing(followed, now)
        for member in findings.new:
            if member.named or (
                member.is_rotation and not is_past(self._locations, self._past, member)
            ):
                followed = self._add((log, number := number + 1), member.entry)
                followed.rotated, followed.seen = live is not None and member.is_rotation, True
                followed.dormant = followed.rotated
                self._take_fingerprint(followed)
        # An empty file has no partition, but the watermark must wait for what it will hold.
        if live and not live.entry.size:
            self._empty.add(log)
            self._spout.mark_partition((log, 0), "caught_up")
        elif log in self._empty:
            self._empty.remove(log)
            self._spout.mark_partition((log, 0), "ended")

    def _take_fingerprint(self, followed: FollowedFile) -> None:
        """Fingerprints a new file at once.

        It may be compressed or copied before its turn comes, and then only its contents identify
        it.
        """
        entry = followed.entry
        if not is_url(entry.path) and not entry.path.endswith(COMPRESSED):
            with contextlib.suppress(OSError), self._locations.open(entry.path) as file:
                if file.inode() == entry.inode and not file.compressed:
                    followed.cursor.fingerprint = Fingerprint.of_beginning(file)

    def _update(self, followed: FollowedFile, entry: ListedFile, *, outran: bool) -> None:
        cursor, was = followed.cursor, followed.entry
        if entry.inode != was.inode or cursor.changed or (entry != was and _needs_reopen(followed)):
            self._detach(followed)
        if outran:
            cursor.fingerprint = Fingerprint(cursor.fingerprint.head[: entry.size])
        if replace(entry, path=was.path) != was:
            followed.changed_at = self._spout.now()
            followed.read_to_end = followed.waiting = followed.dormant = False
        followed.entry, cursor.path, followed.missing_since = entry, entry.path, None
        cursor.changed, followed.seen = False, True

    def _handle_missing(self, followed: FollowedFile, now: float) -> None:
        """Handles a file that is no longer listed. If still open, it can be read to its end."""
        if followed.missing_since is None:
            followed.missing_since = followed.changed_at = now
        elif now - followed.missing_since < SETTLE:
            return
        elif followed.cursor.file is None or followed.cursor.changed or _needs_reopen(followed):
            self._forget(followed)
            if not followed.read_to_end:
                path = shown(followed.entry.path)
                problem = f"{path} was removed before all of it was read. Keep such files longer."
                self._spout.reject(path, FileNotFoundError(problem))
            elif not followed.seen and followed.entry.path == followed.key[0]:
                lost = "%s disappeared while the spout was down. Any lines added to it are unread."
                self._spout.log.warning(lost, shown(followed.entry.path))
        elif followed.cursor.final and followed.read_to_end:
            self._forget(followed)

    def _forget(self, followed: FollowedFile) -> None:
        self._detach(followed)
        self._spout.mark_partition(followed.key, "ended")
        files = self._logs[followed.key[0]]
        files.remove(followed)
        if not files:
            del self._logs[followed.key[0]]

    def _queue_files(self) -> None:
        now, turn = self._spout.now(), self._ready[0][0].key[0] if self._ready else ""
        self._ready.clear()
        problem = None
        for log in sorted(self._logs, key=lambda log: (log < turn, log)):
            queue: deque[FollowedFile] = deque()
            for followed in self._logs[log]:
                cursor, settled = followed.cursor, now - followed.changed_at >= SETTLE
                gone = followed.missing_since is not None
                was, cursor.quiet = (cursor.final, cursor.quiet), settled
                cursor.final = is_url(cursor.path) or (settled and (followed.rotated or gone))
                if gone:
                    queue.extend([followed] if cursor.file and not _needs_reopen(followed) else [])
                elif followed.read_to_end or (followed.waiting and was == (cursor.final, settled)):
                    self._mark(followed)
                    if followed.waiting and settled:
                        problem = (
                            f"the last record of {shown(cursor.path)} is waiting for its ending"
                        )
                else:
                    queue.append(followed)
                    followed.ended = False
                    self._spout.mark_partition(followed.key, "behind")
            self._ready.extend([queue] if queue else [])
        files = [followed for queue in self._ready for followed in queue]
        timed = files and self._spout.partition_time(files[0].key) is not None
        self._earliest.fill(files if timed else ())
        if timed:
            self._ready.clear()
        if not self._logs:
            self._spout.mark_partition(None, "ended")
        self._spout.set_problem(problem)

    def _mark(self, followed: FollowedFile) -> None:
        finished = followed.cursor.final and followed.read_to_end
        if finished and followed.missing_since is None:
            self._detach(followed)
        # A dormant file ends without settling, or the later files would pile up in state meanwhile.
        over = finished or (followed.read_to_end and followed.rotated and followed.dormant)
        if not over or not followed.ended:
            self._spout.mark_partition(followed.key, "ended" if over else "caught_up")
        followed.ended = over

    # Open files.

    def _attach(self, followed: FollowedFile) -> bool:
        if followed.cursor.file is None:
            try:
                file = self._locations.open(followed.entry.path)
            except FileNotFoundError:
                return False
            ours = is_url(followed.entry.path) or file.inode() == followed.entry.inode
            if not ours or not followed.cursor.fingerprint.matches(file):
                file.close()
                followed.cursor.changed = True
                return False
            followed.cursor.attach(file, self._encoding)
        self._open.pop(followed, None)
        self._open[followed] = None
        if len(self._open) > MAX_OPEN:
            self._detach(next(iter(self._open)))
        return True

    def _detach(self, followed: FollowedFile) -> None:
        followed.cursor.detach()
        self._open.pop(followed, None)


def _needs_reopen(followed: FollowedFile) -> bool:
    """Whether the file must be reopened before appended data can be seen."""
    file = followed.cursor.file
    return file is not None and (file.compressed or is_url(followed.entry.path))


def _names(listed: dict[str, list[LogFile]], log: str) -> set[tuple[str, int | str]]:
    return {(member.entry.path, member.entry.inode) for member in listed.get(log, ())}
