"""Handles a tree that has failed: with a replay, the spout's own `fail`, or an error."""

import heapq
import itertools
import math
from collections import deque
from typing import Any

from rainband.actors.protocol.messages import TaskSpec
from rainband.actors.wire.codec import decode
from rainband.topology.components.retry import Retry
from rainband.topology.core.graph import ERRORS

from ..emit.anchors import TIMEOUT
from ..failures import Fatal
from .collector import SpoutCollector
from .ledger import Tree

# With the default max_replays, this rides out about twenty seconds of trouble downstream.
_PACE = Retry(0, backoff=0.05, max_backoff=5)


class Replays:
    """Schedules replays. It calls none of the spout's code, so it can run inside `emit`."""

    def __init__(self, spec: TaskSpec, collector: SpoutCollector, spout_replays: bool) -> None:
        self.spec = spec
        self._collector = collector
        self._ledger = collector.ledger
        self._spout_replays = spout_replays
        self._waiting: list[tuple[float, int, Tree]] = []
        self._order = itertools.count()
        self.failed_ids: deque[Any] = deque()  # for the spout's own `fail`
        self.count = 0

    def recall(self, now: float) -> None:
        """Replays every pending tree after a recovery. `max_replays` does not count this."""
        for tree in self._ledger.recall():
            if not self._hand_back(tree):
                self._schedule(tree, now)

    def run(self, now: float) -> float:
        """Does what is due, and returns the seconds until more is."""
        while self._ledger.failures or (self._waiting and self._waiting[0][0] <= now):
            if self._ledger.failures:
                self._failed(*self._ledger.failures.popleft(), now)
            else:
                self.count += 1
                self._collector.replay(heapq.heappop(self._waiting)[2])
        return self._waiting[0][0] - now if self._waiting else math.inf

    def _failed(self, tree: Tree, verdict: int, task: int, now: float) -> None:
        self._collector.failed += 1
        if self._hand_back(tree):
            return
        if tree.replays < self.spec.graph.settings.max_replays:
            tree.replays += 1
            self._schedule(tree, now + _PACE.delay(tree.replays))
        else:
            self._give_up(tree, verdict, task)

    def _hand_back(self, tree: Tree) -> bool:
        if not self._spout_replays or tree.id is None:
            return False
        self._ledger.retire(tree)
        self._ledger.void_marks()  # those positions may lie past this tuple
        self.failed_ids.append(tree.id)
        return True

    def _schedule(self, tree: Tree, due: float) -> None:
        heapq.heappush(self._waiting, (due, next(self._order), tree))

    def _give_up(self, tree: Tree, verdict: int, task: int) -> None:
        graph, step = self.spec.graph, self.spec.step
        attempts = tree.replays + 1
        what = "failed it"
        if verdict == TIMEOUT:
            what = f"held it past message_timeout ({graph.settings.message_timeout:g} s) unacked"
        reason = (
            f"a tuple failed {attempts} time(s), which is past max_replays. The last time, "
            f"{graph.tasks[task].name!r} (task {task}) {what}."
        )
        values = decode(tree.row, tree.definitions, tree.parts)
        record = dict(zip(step.streams[tree.stream], values, strict=True))
        if tree.stream == ERRORS:
            raise Fatal(reason, record)
        if not self._collector.has_error_subscriber():
            raise Fatal(f"{reason} To carry on, subscribe to the spout's errors stream.", record)
        self._collector.dead_letter(tree, [step.name, "MaxReplays", reason, "", attempts, record])
