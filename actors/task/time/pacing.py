"""Keeps a source from running far ahead of the others in event time.

A join must keep what one side sends until the other has caught up. So the tasks where its event
time begins tell each other how far they are. A task waits once it has emitted `max_pending`
tuples since it passed the slowest. The slowest task never waits.
"""

import logging
import sys
from collections import deque

from rainband.actors.protocol.messages import TaskSpec
from rainband.actors.wire.frames import Kind, Watermark
from rainband.topology.core.times import NO_TIME

from ..worker import Worker
from .loading import Loading

PATIENCE = 30.0  # seconds before a waiting task logs why it waits


class Pacer:
    def __init__(self, spec: TaskSpec, worker: Worker, loading: Loading) -> None:
        others = spec.graph.pacers.get(spec.step.name, set()) - {spec.task}
        self._others = dict.fromkeys(sorted(others), Watermark(NO_TIME, False))
        # How many tuples may go between two watermarks.
        self.stride = spec.graph.settings.max_pending // 4 + 1 if others else sys.maxsize
        self._lag = round(spec.step.timing.lag * 1e6) if spec.step.timing else 0
        self._spec = spec
        self._worker = worker
        self._loading = loading
        self._passed: deque[tuple[int, int]] = deque()  # its watermarks, with the count emitted
        self._waiting_since: float | None = None
        self._warned = False

    def has_others(self) -> bool:
        return bool(self._others)

    def announce(self, watermark: Watermark, emitted: int) -> None:
        if watermark.micros != NO_TIME:  # add the lag back, or a longer lag would look slower
            watermark = Watermark(watermark.micros + self._lag, watermark.idle)
        for other in self._others:
            self._worker.transfer.send(other, Kind.PACE, watermark.pack())
        if self._others and (not self._passed or self._passed[-1][1] < emitted):
            self._passed.append((watermark.micros, emitted))

    def hear(self, other: int, payload: bytes) -> None:
        self._others[other] = Watermark.unpack(payload)
        self._waiting_since = None

    def is_ahead(self, emitted: int, now: float, log: logging.Logger) -> bool:
        if not self._passed or self._loading.is_owed:  # the others may be waiting for this one
            return False
        busy = [(mark.micros, other) for other, mark in self._others.items() if not mark.idle]
        slowest = min(busy, default=None)
        while self._passed and (slowest is None or self._passed[0][0] <= slowest[0]):
            self._passed.popleft()
        if not slowest or not self._passed:
            return False
        if emitted - self._passed[0][1] < self._spec.graph.settings.max_pending:
            return False
        self._waiting_since = now if self._waiting_since is None else self._waiting_since
        if now - self._waiting_since > PATIENCE and not self._warned:
            self._warned = True
            log.warning(
                "Waiting for %r, whose event time is far behind and does not move. If it may be "
                "quiet, give it idle_after=.",
                self._spec.graph.tasks[slowest[1]].name,
            )
        return True
