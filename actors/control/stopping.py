"""Ends a run: lets tasks pass on the end of their input, commits their last output, stops them."""

from rainband.topology.core.errors import TopologyFailed

from ..protocol.messages import MayEnd
from ..status.result import State
from ..store.requests import Complete
from .checkpoints import Checkpoints, Purpose
from .lives import AT_END, KILLED_WHEN_LATE, LifePhase, LifeTrigger
from .roster import Roster, TaskRecord
from .storage import StoreClient

ABORT_LIMIT = 3.0  # how long close() may take when the run has failed or is killed


class EndOfInput:
    """The steps from the first task that asks to end until the run can stop in good order."""

    def __init__(self, roster: Roster, store: StoreClient, checkpoints: Checkpoints) -> None:
        self._roster = roster
        self._store = store
        self._checkpoints = checkpoints
        self._cut_short = False  # a drain has ended some spout, so no bolt may call finish()
        self._marked_complete = False
        self.lost_a_spout = False  # in a drain, with tuples that its replacement will not replay

    def is_reached(self) -> bool:
        return self._roster.every(lambda record: record.phase in AT_END)

    def let_end(self, record: TaskRecord, now: float) -> None:
        """Answers a task that has asked whether it may end."""
        life = record.life
        if life and life.offer(LifeTrigger.ALLOWED_TO_END, now):
            record.allowed_to_end = True
            self._cut_short |= life.cut_short
            self._roster.send(record, MayEnd(finish=not self._cut_short))
            record.finishing = record.step.finishes and not self._cut_short and not record.finished

    def conclude(self, version: int, now: float) -> State | None:
        """Takes the next step once every task has ended. After the last, returns the state."""
        checkpoints, store = self._checkpoints, self._store
        lives = [record.life for record in self._roster if record.life]
        cut_short = self._cut_short or any(life.cut_short for life in lives)
        if checkpoints.in_use and any(life.phase is LifePhase.ENDED for life in lives):
            if not checkpoints.busy and now >= store.ready_at():
                checkpoints.begin(Purpose.LAST, version, now)
            return None
        if any(life.phase is LifePhase.COMMITTING for life in lives):
            return None
        if checkpoints.busy and not (self._marked_complete and store.overdue):
            return None
        if checkpoints.lasting and not cut_short and not self._marked_complete:
            # If this fails, the next run finds nothing to do and marks the location itself.
            self._marked_complete = True
            store.ask(Complete(), now)
            return None
        return ("killed" if self.lost_a_spout else "drained") if cut_short else "finished"


class Stopping:
    """A run whose end is decided: every task gets `Stop`, answers `Closed`, and is killed."""

    def __init__(self, roster: Roster, now: float) -> None:
        self._roster = roster
        self._limit = roster.graph.settings.drain_timeout
        self._deadline = now + self._limit
        self.since = now
        self.state: State = "finished"
        self.error: Exception | None = None
        for record in roster:
            roster.stop(record, now)

    @property
    def orderly(self) -> bool:
        return self.state in ("finished", "drained")

    def decide(self, state: State, error: Exception | None, now: float) -> None:
        """Sets how the run ends. An abort or an error overrules the rest; the first error stays."""
        if self.error is None:
            self.state, self.error = state, error
        if not self.orderly:
            self._deadline = min(self._deadline, now + ABORT_LIMIT)

    def advance(self, now: float) -> bool:
        """Returns whether the tasks may be killed, since all have closed or the time is up."""
        lives = self._roster.lives
        unclosed = next((r for r in lives.values() if r.phase is LifePhase.STOPPING), None)
        if unclosed and now < self._deadline:
            return False
        if unclosed and self.orderly:
            reason = KILLED_WHEN_LATE[LifePhase.STOPPING].format(limit=self._limit) + "."
            self.decide("failed", TopologyFailed(reason, unclosed.step.name, unclosed.id), now)
        return True
