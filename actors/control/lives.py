"""A task's life: one process of the task, from its launch to its end, as the coordinator sees it.

A life opens one copy of the component after another. The usual path is the top line, and a
rollback or a rebalance takes the loop below it:

    LAUNCHING > IDLE > OPENING > RUNNING > ENDING > FINISHING > ENDED > COMMITTING > COMMITTED
                 ^        |         |        |          |         |         |            |
                 |        +---------+--------+----------+---------+---------+------------+
                 |        v
                 +--- HALTING > CLOSING
                 +-----------------+

A task that stays open through a rescale goes from RUNNING straight back to OPENING.

From any phase, the end of the run or a scale-down leads to STOPPING and then STOPPED.

Every phase in which the coordinator waits for the task has a deadline. Past it, the process is
killed if that is safe. A phase in which the user's code may rightly take any time, such as an
`open()` that loads a model, is reported as a problem in the status instead.
"""

from enum import Enum, auto

from ..phases import Machine, transitions
from ..protocol.reports import Report
from ..status.rates import RecentReports
from ..wire.assignment import Slot

LAUNCH_LIMIT = 120.0
REPORT_AFTER = 120.0


class LifePhase(Enum):
    LAUNCHING = auto()  # Ray is starting the process
    IDLE = auto()  # the task has its port, and no component is open
    OPENING = auto()  # it is opening the component and restoring its state
    RUNNING = auto()
    ENDING = auto()  # under tuple trees: its input is over, and it has asked whether it may end
    FINISHING = auto()  # it may end, and is calling finish()
    ENDED = auto()  # it has passed the end of input on
    COMMITTING = auto()  # it has been told that the last checkpoint is stored
    COMMITTED = auto()  # its sink has committed, or its spout has had its acks
    HALTING = auto()  # it has been told to halt, and is leaving the call that it is in
    CLOSING = auto()  # it has halted, and is in the component's close()
    STOPPING = auto()  # it has been told to close for good
    STOPPED = auto()


class LifeTrigger(Enum):
    PORT_BOUND = auto()
    OPENING_SENT = auto()
    CONFIRMED = auto()
    ASKED_TO_END = auto()
    ALLOWED_TO_END = auto()
    ENDED = auto()
    LAST_COMMIT_SENT = auto()
    COMMIT_APPLIED = auto()
    HALT_SENT = auto()
    CLOSE_BEGUN = auto()
    HALTED = auto()
    STOP_SENT = auto()
    CLOSED = auto()


_P, _T = LifePhase, LifeTrigger
AT_END = frozenset([_P.ENDED, _P.COMMITTING, _P.COMMITTED])
WORKING = AT_END | {_P.RUNNING, _P.ENDING, _P.FINISHING}
OPEN = WORKING | {_P.OPENING}

TRANSITIONS = transitions(
    ([_P.LAUNCHING], _T.PORT_BOUND, _P.IDLE),
    ([_P.IDLE, _P.RUNNING], _T.OPENING_SENT, _P.OPENING),
    ([_P.OPENING], _T.CONFIRMED, _P.RUNNING),
    ([_P.RUNNING], _T.ASKED_TO_END, _P.ENDING),
    ([_P.ENDING], _T.ALLOWED_TO_END, _P.FINISHING),
    ([_P.RUNNING, _P.FINISHING], _T.ENDED, _P.ENDED),
    (AT_END, _T.LAST_COMMIT_SENT, _P.COMMITTING),
    ([_P.COMMITTING], _T.COMMIT_APPLIED, _P.COMMITTED),
    (OPEN, _T.HALT_SENT, _P.HALTING),
    ([_P.HALTING], _T.CLOSE_BEGUN, _P.CLOSING),
    ([_P.HALTING, _P.CLOSING], _T.HALTED, _P.IDLE),
    ([*OPEN, _P.IDLE, _P.HALTING, _P.CLOSING, _P.STOPPING], _T.STOP_SENT, _P.STOPPING),
    ([_P.LAUNCHING, _P.STOPPED], _T.STOP_SENT, _P.STOPPED),
    (LifePhase, _T.CLOSED, _P.STOPPED),
)

# The deadlines. In a phase that is in neither table, the task is working or waits for the
# coordinator, and only the step's own `timeout` applies.
KILLED_WHEN_LATE = {
    _P.LAUNCHING: "Ray did not start it within {limit:g} s",
    _P.CLOSING: "close() took over drain_timeout ({limit:g} s)",
    _P.STOPPING: "close() took over drain_timeout ({limit:g} s)",
}
REPORTED_WHEN_LATE = {
    _P.OPENING: "it has been opening for {seconds:.0f} s",
    _P.FINISHING: "it has been finishing for {seconds:.0f} s",
    _P.COMMITTING: "the end of the run has waited {seconds:.0f} s for its last commit",
    _P.HALTING: "a rollback or a rebalance has waited {seconds:.0f} s for its current call to end",
}


class Life(Machine[LifePhase, LifeTrigger]):
    """One process of a task. Its `number` tells its messages from those of earlier lives."""

    def __init__(self, number: int, slot: Slot, now: float) -> None:
        super().__init__(TRANSITIONS, _P.LAUNCHING, now)
        self.number = number
        self.slot = slot
        self.report = Report()
        self.recent = RecentReports()
        self.heard_at = now
        self.cut_short = False  # whether a drain, and not the end of input, made it end
        self._steady_since = now  # it has reported without a pause since then
        self._confirmations: list[tuple[int, float]] = []  # each assignment's version, and when

    @property
    def is_timed(self) -> bool:
        """Whether the step's `timeout` applies now. It does not while the component opens."""
        halting = self.phase in (_P.HALTING, _P.CLOSING) and self.previous is not _P.OPENING
        return halting or self.phase in WORKING

    def hear(self, report: Report, now: float, link_timeout: float) -> None:
        if now - self.heard_at > link_timeout / 2:
            self._steady_since = now
        self.heard_at = now
        self.report = report
        self.recent.add(report)
        while len(self._confirmations) > 1 and self._confirmations[1][1] < now - link_timeout:
            del self._confirmations[0]

    def confirm(self, version: int, now: float) -> None:
        self._confirmations.append((version, now))
        self.offer(_T.CONFIRMED, now)

    def could_talk(self, version: int, now: float, link_timeout: float) -> bool:
        """Whether the task has been reporting, and has known `version`'s links, for the timeout.

        A process that reports has its transfer thread running too, however busy its task is.
        """
        since = now - link_timeout
        knew = any(known >= version and when <= since for known, when in self._confirmations)
        return knew and self._steady_since <= since and now - self.heard_at <= link_timeout / 2

    def reason_to_kill(self, now: float, drain_timeout: float, last_bound: float) -> str | None:
        """Says why the process must be killed, if its phase is past a deadline of that kind.

        Ray starts many actors one by one, so a launch is timed from `last_bound`, the last time
        that any task of the run got its port.
        """
        since, limit = self.since, drain_timeout
        if self.phase is _P.LAUNCHING:
            since, limit = max(since, last_bound), LAUNCH_LIMIT
        reason = KILLED_WHEN_LATE.get(self.phase)
        return reason.format(limit=limit) if reason and now - since > limit else None

    def overdue(self, now: float) -> str | None:
        """Describes the wait, if the phase is past a deadline that is only reported."""
        text, seconds = REPORTED_WHEN_LATE.get(self.phase), now - self.since
        return text.format(seconds=seconds) if text and seconds > REPORT_AFTER else None
