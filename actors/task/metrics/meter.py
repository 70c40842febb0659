"""Measures where a task's time goes, and keeps its last errors. It outlasts a rollback."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from rainband.actors.protocol.reports import MAX_ERRORS, ErrorNote, Measures, Source
from rainband.actors.wire.transport import Clock
from rainband.topology.core.metrics import Histogram, Metrics

from .. import failures
from .stopwatch import Doing, Stopwatch

MAX_NOTE = 4000  # characters of a message or a traceback

Usage = Callable[[], tuple[float, int, int | None]]  # the process's CPU seconds, memory and id


class Meter:
    def __init__(self, task: int, sources: Sequence[Source], clock: Clock, usage: Usage) -> None:
        self._task, self._sources, self._clock, self._usage = task, sources, clock, usage
        self._errors: deque[ErrorNote] = deque(maxlen=MAX_ERRORS)
        self.stopwatch = Stopwatch(clock)
        self.taken = [0] * len(sources)  # by input
        self.execute = Histogram()
        self.complete = Histogram()
        self.metrics = Metrics()

    def note(self, fate: str, values: Sequence[Any]) -> None:
        """Keeps an error for the status. `values` are those of a dead letter."""
        component, kind, message, traceback, _, record = values
        shown = failures.describe(record)[:MAX_NOTE]
        said = message[:MAX_NOTE], traceback[-MAX_NOTE:], shown
        self._errors.append(ErrorNote(self._clock.wall(), component, self._task, fate, kind, *said))

    def is_note_due(self) -> bool:
        """Whether to `note` another error. In a flood of errors, only a few a second are."""
        return len(self._errors) < MAX_ERRORS or self._clock.wall() - self._errors[0].at >= 1

    def read(self) -> Measures:
        """Returns the measurements. Any thread may call this."""
        totals, (cpu, memory, pid) = self.stopwatch.totals(), self._usage()
        taken = dict.fromkeys(self._sources, 0)
        for source, count in zip(self._sources, self.taken, strict=True):
            taken[source] += count
        return Measures(
            seconds=sum(totals.values()),
            busy=totals.get(Doing.BUSY, 0.0),
            held=totals.get(Doing.HELD, 0.0),
            blocked={step: seconds for step, seconds in totals.items() if isinstance(step, str)},
            cpu=cpu,
            memory=memory,
            pid=pid,
            taken=taken,
            execute=self.execute.copy(),
            complete=self.complete.copy(),
            own=self.metrics._snapshot(),
            errors=tuple(self._errors.copy()),
        )
