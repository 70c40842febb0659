"""Savepoints and rescales. Each needs a checkpoint of its own, so they take turns.

    a savepoint:  QUEUED > CHECKPOINTING > READING > EXPORTING
    a rescale:    QUEUED > SURVEYING > PREPARING > CHECKPOINTING > RESCALING

While a rescale is PREPARING, its new processes start and open, and the old tasks go on. If there
is no room and Ray may add some, a user's rescale goes back to QUEUED, and tries again at each
tick. One that the topology has asked for itself fails instead, so that it holds up no other.

A request outlasts a fault: it begins again after the recovery. It fails if the store fails or is
overdue. A savepoint is written on a thread of its own, with a deadline of its own, so a destination
that blocks holds up no checkpoint.
"""

import math
from collections import deque
from collections.abc import Mapping
from enum import Enum, auto

from rainband.topology.core.errors import TopologyError, TopologyFailed
from rainband.topology.plan.routing import lost_order

from ..phases import Machine, transitions
from ..store.folders import show
from ..store.requests import (
    PATIENCE,
    Export,
    Exported,
    Read,
    Stored,
    StoreFailed,
    transfer_allowance,
)
from ..store.resuming import cannot_rescale
from .checkpoints import Checkpoints, Purpose, Round
from .events import TICK_INTERVAL, Done, Log, Rebalance, Reply, Savepoint, Survey
from .launching import NO_SURVEY, SURVEY_LIMIT, Launcher
from .lives import LifePhase
from .roster import Roster
from .scaling import plans
from .scaling.counts import checked_counts, steps_that_lose_order
from .scaling.plans import Plan
from .scaling.room import NEW_NODE, Room
from .storage import StoreClient


def rebalance(tasks: Mapping[str, int]) -> Rebalance:
    """Builds the question, in the caller's process."""
    if not isinstance(tasks, Mapping) or not tasks:
        raise TopologyError(f"tasks must be like {{'count': 4}}, not {tasks!r}.")
    return Rebalance(dict(tasks))


class TurnPhase(Enum):
    QUEUED = auto()
    SURVEYING = auto()
    PREPARING = auto()
    CHECKPOINTING = auto()
    READING = auto()
    EXPORTING = auto()
    RESCALING = auto()  # the new graph is in force, and its tasks are opening


class TurnTrigger(Enum):
    SURVEY_SENT = auto()
    ROOM_FOUND = auto()
    PUT_OFF = auto()  # by a fault, or for want of room
    ROUND_BEGUN = auto()
    READ_SENT = auto()
    EXPORT_SENT = auto()
    GRAPH_CHANGED = auto()


_P, _T = TurnPhase, TurnTrigger
TRANSITIONS = transitions(
    ([_P.QUEUED], _T.SURVEY_SENT, _P.SURVEYING),
    ([_P.SURVEYING], _T.ROOM_FOUND, _P.PREPARING),
    ([_P.SURVEYING, _P.PREPARING, _P.CHECKPOINTING], _T.PUT_OFF, _P.QUEUED),
    ([_P.QUEUED, _P.PREPARING], _T.ROUND_BEGUN, _P.CHECKPOINTING),
    ([_P.CHECKPOINTING], _T.READ_SENT, _P.READING),
    ([_P.READING], _T.EXPORT_SENT, _P.EXPORTING),
    ([_P.CHECKPOINTING], _T.GRAPH_CHANGED, _P.RESCALING),
)


class Turn(Machine[TurnPhase, TurnTrigger]):
    """`asker` is the number of a user's `Ask`, or a function for the topology's own request."""

    def __init__(self, asker: int | Done, question: Savepoint | Rebalance, now: float) -> None:
        super().__init__(TRANSITIONS, _P.QUEUED, now)
        self.asker = asker
        self.question = question
        self.round: Round | None = None
        self.plan: Plan | None = None
        self.no_room_since: float | None = None


class Requests:
    def __init__(
        self,
        roster: Roster,
        store: StoreClient,
        checkpoints: Checkpoints,
        launcher: Launcher,
        room: Room,
    ) -> None:
        self._roster = roster
        self._store = store
        self._checkpoints = checkpoints
        self._launcher = launcher
        self._room = room
        self._export: str | None = None  # where a savepoint is being written, even if given up on
        self._export_deadline = math.inf
        self.waiting: deque[Turn] = deque()  # the first has its turn

    @property
    def is_exporting(self) -> bool:
        return self._in(_P.EXPORTING) is not None

    def preparing(self) -> str | None:
        """Describes the wait for a rescale's new tasks."""
        count = len(self._roster.joining) if self._in(_P.PREPARING) else 0
        return f"A rescale is waiting for {count} new task(s) to start and open." if count else None

    def ask(self, question: Savepoint | Rebalance, asker: int | Done, now: float) -> None:
        """Raises `TopologyError` if the task counts are wrong."""
        if isinstance(question, Rebalance):
            question = Rebalance(checked_counts(self._roster.graph, question.tasks))
        self.waiting.append(Turn(asker, question, now))

    def serve(self, version: int, now: float) -> bool:
        """Moves the first request on. Returns whether it has begun a checkpoint for itself."""
        if (turn := self._in(_P.QUEUED, _P.PREPARING)) is None:
            return False
        if isinstance(turn.question, Savepoint) and self._export is not None:
            self._fail(f"An earlier one is still being written to {self._export}", now)
        elif isinstance(turn.question, Savepoint):
            turn.round = self._checkpoints.begin(Purpose.SAVEPOINT, version, now)
        elif turn.phase is _P.QUEUED:
            if turn.no_room_since is None or now - turn.since >= TICK_INTERVAL:
                turn.move(_T.SURVEY_SENT, now)
                self._roster.out.append(Survey())
        elif all(
            r.phase in (LifePhase.IDLE, LifePhase.RUNNING) for r in self._roster.joining.values()
        ):
            turn.round = self._checkpoints.begin(Purpose.RESCALE, version, now)
            turn.round.resized = set(turn.question.tasks)
        return turn.round is not None and turn.offer(_T.ROUND_BEGUN, now)

    def surveyed(self, now: float) -> None:
        if not (turn := self._in(_P.SURVEYING)) or not isinstance(turn.question, Rebalance):
            return
        try:
            turn.plan = self._plan(turn.question.tasks, now, is_own=callable(turn.asker))
        except TopologyError as error:
            turn.no_room_since = now if turn.no_room_since is None else turn.no_room_since
            waits = self._room.can_grow and now - turn.no_room_since < NEW_NODE
            if waits and not callable(turn.asker):
                return turn.move(_T.PUT_OFF, now)
            if not callable(turn.asker):
                self._room.withdraw()
            return self._reply(error, now)
        turn.move(_T.ROOM_FOUND, now)
        self._room.withdraw()
        return self._launcher.launch_ahead(turn.plan.graph, turn.plan.ahead, now)

    def _plan(self, counts: Mapping[str, int], now: float, *, is_own: bool) -> Plan:
        roster, room = self._roster, self._room
        graph, moving = roster.graph.resized(counts), [] if counts else room.stranded()
        try:
            plan = plans.place(roster, graph, room.nodes, moving)
        except TopologyError as error:
            if is_own and counts and (some := plans.place_some(roster, counts, room.nodes)):
                return some
            room.want(graph, plans.settled(roster, graph, moving), error, now)
            raise
        shrinks = len(graph.tasks) < len(roster.graph.tasks)
        if is_own and shrinks and room.can_grow:
            return plans.with_a_node_emptied(roster, plan, room.nodes)
        return plan

    def new_task_failed(self, error: TopologyFailed, now: float) -> None:
        if self._in(_P.PREPARING):
            self._reply(
                TopologyError(f"A new task has failed, so nothing has changed. {error}"), now
            )

    def interrupted(self, now: float) -> None:
        """Takes note of a fault. The new processes go, since the recovery may need their room."""
        self._roster.dismiss_joining(now)
        turn = self._in(_P.SURVEYING, _P.PREPARING, _P.CHECKPOINTING)
        if turn and (turn.round is None or turn.round is not self._checkpoints.round):
            turn.round = None
            turn.move(_T.PUT_OFF, now)

    def round_ended(self, taken: Round, reply: Stored | StoreFailed, now: float) -> Plan | None:
        """Returns the plan to carry out, if the round was a rescale's and it may go ahead."""
        if (turn := self._in(_P.CHECKPOINTING)) is None or turn.round is not taken:
            return None
        if isinstance(reply, StoreFailed):
            self._fail(reply.reason, now)
        elif turn.plan is None:
            turn.move(_T.READ_SENT, now)
            self._store.ask(Read(), now)
        elif reason := cannot_rescale(reply.manifest, turn.plan.graph):
            self._reply(TopologyError(reason), now)
        else:
            for step in steps_that_lose_order(self._roster.graph, turn.plan.graph):
                warning = Log(step.name, step.tasks[0], lost_order(step), of_program=True)
                self._roster.out.append(warning)
            turn.move(_T.GRAPH_CHANGED, now)
            return turn.plan
        return None

    def read(self, reply: Stored | StoreFailed, now: float) -> None:
        """Takes the reply to `Read`, and has the savepoint written."""
        if (turn := self._in(_P.READING)) is None or not isinstance(turn.question, Savepoint):
            return
        if isinstance(reply, StoreFailed):
            return self._fail(reply.reason, now)
        turn.move(_T.EXPORT_SENT, now)
        size = reply.manifest.size
        self._export = show(turn.question.location)
        self._export_deadline = now + PATIENCE + transfer_allowance(size)
        return self._roster.out.append(Export(turn.question.location, reply))

    def exported(self, reply: Exported, now: float) -> None:
        self._export = None
        if self.is_exporting and reply.failure:
            self._fail(reply.failure.reason, now)
        elif self.is_exporting:
            self._reply(None, now)

    def recovered(self, now: float) -> None:
        """Takes note that tuples flow again, which completes a rescale."""
        if self._in(_P.RESCALING):
            self._reply(None, now)

    def check_deadlines(self, now: float) -> None:
        if (turn := self._in(_P.SURVEYING)) and now - turn.since > SURVEY_LIMIT:
            self._reply(TimeoutError(NO_SURVEY), now)
        if (turn := self._in(_P.EXPORTING)) and now >= self._export_deadline:
            self._fail(f"{self._export} has not answered for {now - turn.since:.0f} s", now)
        while self._store.overdue and self.waiting and not self._in(_P.EXPORTING, _P.RESCALING):
            self._fail(self._store.overdue.reason, now)

    def fail_all(self, error: Exception, now: float) -> None:
        while self.waiting:
            if callable(self.waiting[0].asker):
                self.waiting[0].asker = lambda *_: None
            self._reply(error, now)

    def _in(self, *phases: TurnPhase) -> Turn | None:
        """The request that has its turn, if it is in one of these phases."""
        return self.waiting[0] if self.waiting and self.waiting[0].phase in phases else None

    def _fail(self, reason: str, now: float) -> None:
        savepoint = isinstance(self.waiting[0].question, Savepoint)
        what = (
            "No savepoint was made"
            if savepoint
            else "The checkpoint failed, so nothing has changed"
        )
        self._reply(OSError(f"{what}. {reason}"), now)

    def _reply(self, error: Exception | None, now: float) -> None:
        self._roster.dismiss_joining(now)
        if callable(asker := self.waiting.popleft().asker):
            asker(error, now)
        else:
            self._roster.out.append(Reply(asker, error=error))
