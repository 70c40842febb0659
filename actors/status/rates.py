"""Turns a task's running totals into rates over the last few seconds."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from rainband.topology.core.metrics import Histogram

from ..protocol.reports import Counts, Report, Source

WINDOW = 5.0
_SPACING = 0.4


@dataclass(frozen=True)
class Recent:
    """What a task has done in about the last five seconds.

    Counts are per second. `busy`, `held` and `blocked` are fractions of the time, and `blocked` is
    keyed by the step that the task waited for. `cpu` is in cores.
    """

    seconds: float = 0.0
    executed: float = 0.0
    emitted: float = 0.0
    errors: float = 0.0
    fused: Mapping[str, float] = field(default_factory=dict)  # emit rate of each fused step
    taken: Mapping[Source, float] = field(default_factory=dict)
    busy: float = 0.0
    held: float = 0.0
    blocked: Mapping[str, float] = field(default_factory=dict)
    cpu: float = 0.0
    execute: Histogram = field(default_factory=Histogram)
    complete: Histogram = field(default_factory=Histogram)

    @property
    def waiting(self) -> float:
        """The fraction of the time that the task was blocked or held."""
        return min(self.held + sum(self.blocked.values()), 1.0)


class RecentReports:
    """The last few seconds of reports from one task's process."""

    def __init__(self) -> None:
        self._reports: deque[Report] = deque()

    def add(self, report: Report) -> None:
        reports, now = self._reports, report.measures.seconds
        if not reports or now - reports[-1].measures.seconds >= _SPACING:
            reports.append(report)
        while len(reports) > 2 and now - reports[1].measures.seconds >= WINDOW:
            reports.popleft()

    def restart(self) -> None:
        """Forgets all but the last report, so that rates leave out the time spent starting."""
        while len(self._reports) > 1:
            self._reports.popleft()

    def until(self, last: Report) -> Recent:
        first = self._reports[0] if self._reports else last
        new, old = last.measures, first.measures
        if (seconds := new.seconds - old.seconds) <= 0:
            return Recent()

        def rate(now: float, before: float) -> float:
            return max(now - before, 0) / seconds

        return Recent(
            seconds=seconds,
            executed=rate(last.counts.executed, first.counts.executed),
            emitted=rate(last.counts.emitted, first.counts.emitted),
            errors=rate(last.counts.errors, first.counts.errors),
            fused={
                name: rate(counts.emitted, first.fused.get(name, Counts()).emitted)
                for name, counts in last.fused.items()
            },
            taken={key: rate(count, old.taken.get(key, 0)) for key, count in new.taken.items()},
            busy=min(rate(new.busy, old.busy), 1.0),
            held=rate(new.held, old.held),
            blocked={key: rate(t, old.blocked.get(key, 0)) for key, t in new.blocked.items()},
            cpu=rate(new.cpu, old.cpu),
            execute=new.execute - old.execute,
            complete=new.complete - old.complete,
        )
