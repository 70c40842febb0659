"""Keeps what the user wants of a submitted topology in its location, for the next coordinator.

It goes into the manifest, so a coordinator that has been replaced can change it no more than it
can commit a checkpoint.
"""

import dataclasses
import math
from typing import Any

from msgspec.structs import replace

from rainband.topology.core.graph import Program

from ..store.history import SUPERSEDED
from ..store.manifest import Manifest, Wanted
from ..store.requests import Remember, Remembered
from .roster import Roster
from .storage import RETRY_AFTER

PATIENCE = 10.0  # seconds for which a user's call, or the end of the run, waits for the store
MAX_FAILURE = 2000  # characters


class Wishes:
    """`wanted` is None for a run that ends with its coordinator."""

    def __init__(self, roster: Roster, wanted: Wanted | None) -> None:
        self._roster = roster
        self.wanted = self._stored = wanted
        self.is_revived = wanted is not None and wanted.restarts > 0
        self.is_claimed = False
        self._changed_at = self._retry_at = -math.inf

    def change(self, now: float, **values: Any) -> None:
        if self.wanted and (wanted := replace(self.wanted, **values)) != self.wanted:
            self.wanted, self._changed_at = wanted, now

    def end(self, state: str, error: Exception | None, now: float) -> None:
        self.change(now, ending=state, failure=error and str(error)[:MAX_FAILURE])

    def advance(self, now: float) -> None:
        if (
            self.is_claimed
            and self.wanted
            and self.wanted != self._stored
            and now >= self._retry_at
        ):
            self._retry_at = math.inf
            self._roster.out.append(Remember(self.wanted))

    def hear(self, reply: Remembered, now: float) -> None:
        self._retry_at = now + RETRY_AFTER if reply.failure else now
        if reply.failure is None:
            self._stored = reply.wanted
        elif reply.failure.lasting:
            self.is_claimed = False

    def is_settled(self, now: float) -> bool:
        """Whether the last change is stored, or there is no use in waiting for that."""
        is_late = now - self._changed_at > PATIENCE
        return self.wanted == self._stored or not self.is_claimed or is_late


def revived(
    program: Program, submission: str, newest: Manifest | None, where: str
) -> tuple[Program, Wanted]:
    """Returns what a coordinator that follows a dead one runs, given the location's manifest."""
    wanted, settings = newest.wanted if newest else None, program.graph.settings
    if newest is None or wanted is None or wanted.submission != submission:
        failure = SUPERSEDED.format(where)
        return program, Wanted(submission, ending="failed", failure=failure, restarts=1)
    strikes = wanted.strikes + 1 if wanted.struck_at == newest.checkpoint else 1
    wanted = replace(
        wanted, restarts=wanted.restarts + 1, strikes=strikes, struck_at=newest.checkpoint
    )
    if newest.complete and wanted.ending != "failed":
        wanted = replace(wanted, ending="finished")
    elif strikes > settings.max_restarts and wanted.ending in (None, "draining"):
        failure = (
            f"The coordinator has died {strikes} time(s) with no checkpoint in between, which is "
            "past max_restarts. Look for too little memory on its node."
        )
        wanted = replace(wanted, ending="failed", failure=failure)
    settings = dataclasses.replace(settings, reset_watermarks=frozenset())
    graph = dataclasses.replace(program.graph.resized(wanted.tasks), settings=settings)
    return dataclasses.replace(program, graph=graph), wanted
