"""Chooses which of a task's Parquet files to read next, and keeps a bounded number open."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rainband.topology.components.base import Spout
from rainband.topology.connectors.common.outages import Outage, Unreachable
from rainband.topology.connectors.common.urls import is_url, shown
from rainband.topology.connectors.files.earliest import EarliestFirst
from rainband.topology.connectors.files.following.follower import POLL, POLL_REMOTE
from rainband.topology.connectors.files.locations import ListedFile, Locations
from rainband.topology.connectors.files.opened import UnreadableFile
from rainband.topology.connectors.files.remote import outages

from .columns import Columns
from .division import Followed, fixed_shares, merged
from .parquet_file import Unfinished
from .shares import Share

MAX_OPEN = 32
UNFINISHED_FOR = 60.0  # seconds for which a followed file may be missing, or lack its footer
_AWAY = "away"  # a partition that holds back the watermark while the files cannot be listed


class Reader:
    """Reads a task's shares one after another, or with event time the earliest first.

    `files` is a list, or to follow files, a function that lists them.
    """

    def __init__(
        self,
        spout: Spout,
        locations: Locations,
        files: Sequence[ListedFile] | Callable[[], list[ListedFile]],
        columns: Columns,
        guessed: Mapping[str, Any],
    ) -> None:
        self._spout, self._locations, self._files = spout, locations, files
        self._columns, self._guessed = columns, guessed
        self._outage = Outage(spout, locations.shown, math.inf)
        self._open: dict[Share, None] = {}
        self._earliest: EarliestFirst[Share] = EarliestFirst(spout)
        self.seek({})

    def seek(self, positions: dict[Any, Any]) -> None:
        self._followed: Followed | None = None
        self._shares: list[Share] = []
        if callable(self._files):
            self._followed = Followed(self._spout, merged(positions))
        else:
            self._shares = fixed_shares(self._spout, self._files, merged(positions))
        self._unread = dict.fromkeys(share for share in self._shares if not share.is_over())
        self._marked = {share.key for share in self._all()}  # the partitions that may be open
        self._latest: Any = None  # a followed file that is over, and still holds the watermark
        self._unfinished: dict[Share, float] = {}  # since when each has been so
        self._is_timed, self._look_at = False, 0.0

    def positions(self) -> dict[Any, Any]:
        return {share.key: share.progress.saved() for share in self._all()}

    def backlog(self) -> int:
        return round(sum(share.backlog() for share in self._unread))

    def peek(self, count: int, first_count: int) -> tuple[Share, Any] | None:
        """Returns a share and up to `count` of its rows, or None if it has none to give just now.

        With event time, a file's first batch has `first_count` rows.
        """
        share = None
        if not self._outage.is_due():
            return None
        try:
            if self._spout.now() >= self._look_at:
                self._look()
            if share := self._pick():
                count = first_count if self._is_timed and not share.taken else count
                batch = self._read(share, count)
        except Unreachable as error:
            if share:
                self._close(share)
            self._outage.failed(error)
            return None
        self._outage.answered()
        return (share, batch) if share and batch is not None else None

    def take(self, share: Share, count: int) -> None:
        share.take(count)
        if share.is_over():
            self._end(share)

    def has_more(self) -> bool:
        return bool(self._unread) and self._outage.is_due()

    def close(self) -> None:
        for share in list(self._open):
            self._close(share)

    def _all(self) -> list[Share]:
        return self._followed.shares if self._followed else self._shares

    def _look(self) -> None:
        """Finds the shares that have rows left, and tells the watermark of them."""
        spout, began, self._look_at = self._spout, self._spout.now(), math.inf
        if self._followed and callable(self._files):
            self._look_at = began
            patterns = self._locations.patterns
            try:
                with outages(next(filter(is_url, patterns), patterns[0])):
                    present = self._followed.update(self._files())
            except Unreachable:
                self._mark(_AWAY, "behind")
                raise
            self._unread = dict.fromkeys(share for share in present if not share.is_over())
            self._await_missing([s for s in self._followed.shares if not s.is_over()])
            pause = POLL_REMOTE if any(map(is_url, patterns)) else POLL
            self._look_at = spout.now() + max(pause, 10 * (spout.now() - began))
            if self._latest is None and self._marked - {_AWAY}:
                self._latest = max(self._marked - {_AWAY}, key=self._time_of)
                self._mark(self._latest, "caught_up")
        for share in [share for share in self._open if share not in self._unread]:
            self._close(share)
        keys = dict.fromkeys(share.key for share in self._unread)
        if self._latest in keys:
            self._latest = None
        for key in keys:
            self._mark(key, "behind")
        for key in self._marked - keys.keys() - {self._latest}:
            self._mark(key, "ended")
        self._is_timed = spout.partition_time(None) is not None
        self._earliest.fill(self._unread if self._is_timed else ())

    def _await_missing(self, owed: list[Share]) -> None:
        """Makes a dead letter of each file that has unread rows, and has been gone for a while."""
        now = self._spout.now()
        self._unfinished = {s: self._unfinished[s] for s in owed if s in self._unfinished}
        for share in (share for share in owed if share not in self._unread):
            if now - self._unfinished.setdefault(share, now) >= UNFINISHED_FOR:
                why = f"{shown(share.path)} was removed before all its rows were read."
                self._spout.reject(shown(share.path), FileNotFoundError(why))
                share.progress.groups = 0

    def _pick(self) -> Share | None:
        if not self._unread and not self._followed:
            self._spout.end()
        return self._earliest.pick() if self._is_timed else next(iter(self._unread), None)

    def _read(self, share: Share, count: int) -> Any:
        try:
            if share.file is None:
                self._attach(share)
        except (UnreadableFile, FileNotFoundError) as error:
            return self._give_up(share, error)
        try:
            if not share.is_over() and (batch := share.peek(count)) is not None:
                return batch
        except FileNotFoundError as error:
            return self._give_up(share, error)
        except UnreadableFile as error:  # the other row groups may be sound
            self._spout.reject(shown(share.path), error)
            share.end_group()
        return self._end(share) if share.is_over() else None

    def _attach(self, share: Share) -> None:
        if len(self._open) >= MAX_OPEN:
            self._close(max(self._open, key=self._earliest.rank))
        self._open[share] = None
        while not share.attach(self._locations, self._columns, self._guessed):
            share.detach()
            if not self._followed:
                raise OSError(
                    f"{shown(share.path)} has changed since it was read in part. Put it back as "
                    "it was, or start afresh."
                )
            share.start_again()

    def _give_up(self, share: Share, error: OSError) -> None:
        """Makes a dead letter of a file, unless it is followed and may yet become whole."""
        now = self._spout.now()
        may_pass = self._followed and isinstance(error, Unfinished | FileNotFoundError)
        if may_pass and now - self._unfinished.setdefault(share, now) < UNFINISHED_FOR:
            return self._set_aside(share)
        # Only one task reports a fault that all the tasks of a file meet.
        if share.first == 0 or share.sources:
            self._spout.reject(shown(share.path), error)
            share.progress.groups = 0
        return self._end(share)

    def _set_aside(self, share: Share) -> None:
        self._close(share)
        del self._unread[share]
        if self._is_timed:
            self._earliest.drop()

    def _end(self, share: Share) -> None:
        self._set_aside(share)
        latest, key = self._latest, share.key
        if not self._followed or (latest and self._time_of(key) < self._time_of(latest)):
            return self._mark(key, "ended")
        # The latest file holds the watermark, so that the task is not taken for idle.
        self._latest = key
        self._mark(key, "caught_up")
        return self._mark(latest, "ended") if latest and latest != key else None

    def _time_of(self, key: Any) -> float:
        time = self._spout.partition_time(key)
        return -math.inf if time is None else time

    def _mark(self, key: Any, state: Any) -> None:
        self._spout.mark_partition(key, state)
        (self._marked.discard if state == "ended" else self._marked.add)(key)

    def _close(self, share: Share) -> None:
        share.detach()
        self._open.pop(share, None)
