"""The end of a run, once it is decided: `Stop`, `Closed`, `Kill`."""

from collections.abc import Mapping

from rainband.topology.core.errors import TopologyFailed

from ..protocol.messages import Stop
from ..status.result import State
from .events import Kill
from .roster import Roster, TaskRecord

ABORT = 3.0  # for close(), when the run has failed or is killed


class Stopping:
    def __init__(self, roster: Roster, now: float) -> None:
        self._roster = roster
        self._patience = roster.graph.settings.drain_timeout
        self._deadline = now + self._patience
        self.since = now
        self.state: State = "finished"
        self.error: Exception | None = None
        for record in roster:
            roster.send(record, Stop())

    @property
    def orderly(self) -> bool:
        return self.state in ("finished", "drained")

    def decide(self, state: State, error: Exception | None, now: float) -> None:
        """An abort or an error overrules an orderly end, but the first error stands."""
        if self.error is None:
            self.state, self.error = state, error
        if not self.orderly:
            self._deadline = min(self._deadline, now + ABORT)

    def advance(self, records: Mapping[int, TaskRecord], now: float) -> bool:
        """Takes the tasks by their lives' numbers. Returns whether the run is over."""
        lives = [record.life for record in records.values() if record.life]
        unclosed = next((records[x.number] for x in lives if x.bound and not x.closed), None)
        if unclosed and now < self._deadline:
            return False
        if unclosed and self.orderly:
            reason = f"close() took over drain_timeout ({self._patience:g} s)."
            self.decide("failed", TopologyFailed(reason, unclosed.step.name, unclosed.id), now)
        self._roster.out += [Kill(life.number) for life in lives]
        return True
