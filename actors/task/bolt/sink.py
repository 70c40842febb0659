"""Calls a `Sink`'s `prepare` and `commit`, and keeps the tokens in between."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

from rainband.actors.protocol.messages import Opening
from rainband.actors.wire.transport import Clock
from rainband.topology.components.stateful import Sink

from ..parts.snapshots import Snapshots

MAX_WAIT = 0.1  # without checkpoints, how long a busy sink goes between commits
IDLE_WAIT = 1.0  # and an idle one that holds output back


class Commits:
    def __init__(self, sink: Sink, call: Callable[..., Any], clock: Clock) -> None:
        self._sink = sink
        self._call = call
        self._clock = clock
        # The token of a checkpoint that failed stays here, and commits with a later one.
        self._prepared: deque[tuple[int, Any]] = deque()
        self._last = 0
        self._last_at = clock.now()

    def recover(self, opening: Opening, snapshots: Snapshots) -> None:
        self._last = opening.incarnation
        if opening.together:  # otherwise it might abort what a live task is about to commit
            saved = snapshots.load(opening.parts("tokens"))
            self._call(self._sink.recover, [token for _, (tokens,) in saved for token in tokens])

    def prepare(self, checkpoint: int) -> None:
        self._last = checkpoint
        self._prepared.append((checkpoint, self._call(self._sink.prepare, checkpoint)))

    def commit(self, checkpoint: int) -> None:
        while self._prepared and self._prepared[0][0] <= checkpoint:
            self._call(self._sink.commit, self._prepared[0][1])
            self._prepared.popleft()  # only now, so that no later token can overtake it

    def tokens(self) -> list[Any]:
        return [token for _, token in self._prepared]

    def is_overdue(self) -> bool:
        return self._clock.now() - self._last_at >= MAX_WAIT

    def until_owed(self) -> float:
        """Returns how soon a sink that has had no tuple must commit, without checkpoints."""
        holds = self._sink.holds_output()
        return max(self._last_at + IDLE_WAIT - self._clock.now(), 0) if holds else math.inf

    def write_now(self) -> None:
        """Prepares and commits at once, in a topology without checkpoints."""
        self.prepare(max(self._last + 1, int(self._clock.wall() * 1000)))
        self.commit(self._last)
        self._last_at = self._clock.now()
