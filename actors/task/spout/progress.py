"""Tracks how far a spout has safely come: its saved positions, and its progress since a fault."""

from rainband.actors.wire.transport import Clock

from .collector import SpoutCollector

MARK_INTERVAL = 0.1
PROBATION = 60.0


class Probation:
    """Decides when a spout that has just opened may claim progress, which resets `max_restarts`.

    The tuple that caused a death may be one that the spout has yet to emit again. So an empty
    ledger or a checkpoint proves nothing until the spout has emitted, or a minute has passed.
    """

    def __init__(self, collector: SpoutCollector, clock: Clock) -> None:
        self._collector = collector
        self._clock = clock
        self.start()

    def start(self) -> None:
        self._emitted, self._until = self._collector.emitted, self._clock.now() + PROBATION

    def passed(self) -> bool:
        return self._collector.emitted > self._emitted or self._clock.now() >= self._until


class Progress:
    """Marks the ledger with the positions. A mark is safe once all earlier trees are complete."""

    def __init__(self, collector: SpoutCollector, clock: Clock, probation: Probation) -> None:
        self._collector = collector
        self._clock = clock
        self._probation = probation
        self._last_mark = clock.now()
        self._reported: bytes | None = None
        self.saved: tuple[bytes | None, int] = (None, 0)  # positions, and the version then

    def age(self) -> float:
        """Seconds since the last mark."""
        return self._clock.now() - self._last_mark

    def mark(self, positions: bytes | None, version: int) -> None:
        self._last_mark = self._clock.now()
        self._collector.ledger.mark((positions, version if self._probation.passed() else 0))
        self.saved = self._collector.ledger.completed_note() or self.saved

    def report(self) -> tuple[bytes | None, int]:
        """Returns `saved`, but with None for positions that the last report already had."""
        positions, version = self.saved
        news = None if positions == self._reported else positions
        self._reported = positions
        return news, version
