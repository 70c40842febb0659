"""The coordinator's end of the checkpoint store: one request at a time, each with a deadline.

A store can fail in two ways. One that raises is asked again a second later. One that blocks cannot
be asked again, since its thread is still in the first request. That request is called overdue
after two minutes, and its reply still counts if it ever comes.
"""

import math

from ..store.requests import PATIENCE, Stored, StoreFailed, StoreRequest, transfer_allowance
from .roster import Roster

RETRY_AFTER = 1.0


class StoreClient:
    def __init__(self, roster: Roster, shown: str) -> None:
        self._roster = roster
        self._shown = shown
        self._asked_at = self._retry_at = -math.inf
        self._deadline = math.inf
        self._failing_since: float | None = None
        self.request: StoreRequest | None = None  # the one that the store is working on
        self.overdue: StoreFailed | None = None  # set while that request is past its deadline

    def ready_at(self) -> float:
        """When the store can take another request."""
        return self._retry_at if self.request is None else math.inf

    def ask(self, request: StoreRequest, now: float) -> None:
        assert self.request is None
        self.request, self._asked_at, self._deadline = request, now, now + PATIENCE
        self._roster.out.append(request)

    def allow_for(self, size: int) -> None:
        """Extends the deadline, since the request is about to move `size` bytes."""
        self._deadline += transfer_allowance(size)

    def has_just_stalled(self, now: float) -> bool:
        """Returns True once, when the request passes its deadline."""
        if self.request is None or self.overdue or now < self._deadline:
            return False
        reason = f"{self._shown} has not answered for {now - self._asked_at:.0f} s"
        self.overdue = StoreFailed(reason, lasting=False)
        self._note_failure(self._asked_at)
        return True

    def take_reply(self, reply: Stored | StoreFailed, now: float) -> StoreRequest:
        """Returns the request that the reply is for."""
        request, self.request, self.overdue = self.request, None, None
        assert request
        if isinstance(reply, StoreFailed):
            self._retry_at = now + RETRY_AFTER
            self._note_failure(now - reply.blocked_for)
        else:
            self._failing_since = None
        return request

    def failing_for(self, now: float) -> float:
        """Seconds for which every request has failed or blocked."""
        return 0.0 if self._failing_since is None else now - self._failing_since

    def _note_failure(self, at: float) -> None:
        if self._failing_since is None:
            self._failing_since = at
