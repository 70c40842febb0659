"""Reads files that grow, appear and are rotated while they are being read."""

from collections import defaultdict, deque
from typing import Any

from rainband.topology.components.base import Spout
from rainband.topology.connectors.common.outages import Unreachable
from rainband.topology.connectors.common.urls import is_url, shown

from ..cursor import LineCursor
from ..earliest import EarliestFirst
from ..locations import Locations
from ..opened import UnreadableFile
from . import logs, register
from .past import Past
from .records import FollowedFile

MAX_OPEN = 128
POLL, POLL_REMOTE = 0.1, 2.0  # seconds between listings, at least
_AWAY = "away"  # a partition that holds back the watermark while the files cannot be listed


class Follower:
    """The logs that one task follows.

    They take turns, and each one's files are read oldest first. With event time, the file whose
    time is earliest is read instead, whatever its log.
    """

    def __init__(
        self,
        spout: Spout,
        locations: Locations,
        past: Past,
        encoding: str | None,
        first_record_line: int,
    ) -> None:
        self._spout, self._locations, self._encoding = spout, locations, encoding
        self._register = register.Register(spout, locations, past, first_record_line)
        self._ready: deque[deque[FollowedFile]] = deque()
        self._earliest: EarliestFirst[FollowedFile] = EarliestFirst(spout)  # replaces `_ready`
        self._current: FollowedFile | None = None
        self._open: dict[FollowedFile, None] = {}  # ordered from least to most recently read
        self._poll_at = 0.0
        self._interval = POLL_REMOTE if any(map(is_url, locations.patterns)) else POLL
        self._unlisted = True  # the partition `_AWAY` may be open, as in a saved checkpoint

    def seek(self, positions: dict[Any, Any]) -> None:
        self._register.seek(positions)

    def positions(self) -> dict[Any, Any]:
        return self._register.positions()

    def backlog(self) -> int:
        unread = (file for file in self._register.files.values() if file.is_owed)
        return sum(max(file.entry.size - file.cursor.progress(), 0) for file in unread)

    def current(self) -> tuple[Any, LineCursor] | None:
        self._current = None
        if self._spout.now() >= self._poll_at:
            self._poll()
        if self._register.losses:
            self._report_losses()
            return None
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
        if not followed.cursor.changed and not followed.refused:
            followed.waiting = followed.cursor.unfinished()
            followed.read_to_end = not followed.waiting
            followed.reported &= followed.waiting
            self._mark(followed)
        if self._ready and (followed.cursor.changed or not self._ready[0]):
            self._ready.popleft()

    def interrupted(self) -> None:
        """Closes the current file after a failed read. It is opened again at the same place."""
        if self._current:
            self._current.cursor.detach()

    def give_up(self, error: UnreadableFile | FileNotFoundError) -> None:
        """Makes a dead letter of the current file, once. It is tried again whenever it changes."""
        followed = self._current
        assert followed
        followed.cursor.detach()
        if isinstance(error, FileNotFoundError):  # the next listing will show what became of it
            followed.cursor.changed = True
        else:
            if not followed.reported:
                self._spout.reject(shown(followed.entry.path), error)
            followed.refused = followed.reported = True
            self._mark(followed)
        self.exhausted()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[0].cursor.detach()

    # Looking for changes.

    def _poll(self) -> None:
        began = self._spout.now()
        try:
            self._register.refresh()
        except Unreachable:
            self._unlisted = True
            self._spout.mark_partition(_AWAY, "behind")
            raise
        self._queue_files()
        if self._unlisted:
            self._unlisted = False
            self._spout.mark_partition(_AWAY, "ended")
        if not self._poll_at and not self._spout.task.index:
            self._warn_if_no_match()
        now = self._spout.now()
        self._poll_at = now + max(self._interval, 10 * (now - began))

    def _warn_if_no_match(self) -> None:
        """Warns of patterns that match nothing, or a mistyped path would look like a quiet log."""
        for pattern in self._locations.patterns:
            if not is_url(pattern) and not logs.members(self._locations, [pattern]):
                self._spout.log.warning("No file matches %s yet. Waiting for one.", pattern)

    def _report_losses(self) -> None:
        while self._register.losses:
            path = self._register.losses.pop()
            problem = f"{path} was removed before all of it was read. Keep such files longer."
            self._spout.reject(path, FileNotFoundError(problem))

    def _queue_files(self) -> None:
        now, turn = self._spout.now(), self._ready[0][0].key[0] if self._ready else ""
        queues: defaultdict[str, deque[FollowedFile]] = defaultdict(deque)
        problem = None
        read = [file for file in self._register.files.values() if not file.spare]
        for followed in sorted(read, key=lambda file: file.key[1]):
            cursor, settled = followed.cursor, now - followed.changed_at >= register.SETTLE
            missing = followed.missing_since is not None
            was, cursor.quiet = (cursor.final, cursor.quiet), settled
            closed = followed.rotated or (missing and not followed.away)
            cursor.final = followed.entry.is_remote or (settled and closed)
            if missing:
                if cursor.file and not followed.needs_reopen:
                    queues[followed.key[0]].append(followed)
                if followed.away and followed.is_owed and settled:
                    problem = f"{cursor.path} has unread lines, and its folder is missing"
            elif not followed.is_owed or (followed.waiting and was == (cursor.final, settled)):
                self._mark(followed)
                if followed.is_owed and settled:
                    problem = f"the last record of {shown(cursor.path)} is waiting for its ending"
            else:
                queues[followed.key[0]].append(followed)
                followed.ended = False
                self._spout.mark_partition(followed.key, "behind")
        self._ready = deque(
            queues[log] for log in sorted(queues, key=lambda log: (log < turn, log))
        )
        files = [followed for queue in self._ready for followed in queue]
        timed = files and self._spout.partition_time(files[0].key) is not None
        self._earliest.fill(files if timed else ())
        if timed:
            self._ready.clear()
        if not read:
            self._spout.mark_partition(None, "ended")
        self._spout.set_problem(problem)

    def _mark(self, followed: FollowedFile) -> None:
        finished = followed.refused or (followed.cursor.final and followed.read_to_end)
        if finished and followed.missing_since is None:
            followed.cursor.detach()
        # A dormant file ends without settling, or the later files would pile up in state meanwhile.
        over = finished or (followed.read_to_end and followed.rotated and followed.dormant)
        if not over or not followed.ended:
            self._spout.mark_partition(followed.key, "ended" if over else "caught_up")
        followed.ended = over

    # Open files.

    def _attach(self, followed: FollowedFile) -> bool:
        cursor, self._current = followed.cursor, followed
        if cursor.file is None:
            try:
                file = self._locations.open(followed.entry.path)
            except FileNotFoundError:
                return False
            cursor.attach(file, self._encoding)
            ours = followed.entry.is_remote or file.inode() == followed.entry.inode
            if not ours or not cursor.fingerprint.matches(file):
                cursor.detach()
                cursor.changed = True
                return False
        self._open.pop(followed, None)
        self._open[followed] = None
        if len(self._open) > MAX_OPEN:
            self._open = {file: None for file in self._open if file.cursor.file}
        if len(self._open) > MAX_OPEN:
            oldest = next(iter(self._open))
            oldest.cursor.detach()
            del self._open[oldest]
        return True
