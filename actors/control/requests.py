"""Savepoints and rebalances. Each needs a checkpoint of its own, so they take turns.

    a savepoint:  QUEUED > CHECKPOINTING > READING > EXPORTING
    a rebalance:  QUEUED > SURVEYING > FITTING > CHECKPOINTING > RESCALING

A request outlasts a fault: if its round is abandoned, another begins after the recovery. It fails
if the store fails or is overdue. A savepoint is written on a thread of its own, with a deadline of
its own, so a destination that blocks holds up no checkpoint.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from enum import Enum, auto

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.graph import Graph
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
from .events import Log, Rebalance, Reply, Savepoint, Survey
from .launching import NO_SURVEY, SURVEY_LIMIT
from .rescaling import checked_counts, steps_that_lose_order
from .roster import Roster
from .scheduler import Node, schedule
from .storage import StoreClient


def rebalance(tasks: Mapping[str, int]) -> Rebalance:
    """Builds the question, in the caller's process."""
    if not isinstance(tasks, Mapping) or not tasks:
        raise TopologyError(f"tasks must be like {{'count': 4}}, not {tasks!r}.")
    return Rebalance(dict(tasks))


class TurnPhase(Enum):
    QUEUED = auto()
    SURVEYING = auto()
    FITTING = auto()  # the nodes have room for the new graph
    CHECKPOINTING = auto()
    READING = auto()
    EXPORTING = auto()
    RESCALING = auto()  # the new graph is in force, and its tasks are opening


class TurnTrigger(Enum):
    SURVEY_SENT = auto()
    ROOM_FOUND = auto()
    ROUND_BEGUN = auto()
    READ_SENT = auto()
    EXPORT_SENT = auto()
    GRAPH_CHANGED = auto()


_P, _T = TurnPhase, TurnTrigger
TRANSITIONS = transitions(
    ([_P.QUEUED], _T.SURVEY_SENT, _P.SURVEYING),
    ([_P.SURVEYING], _T.ROOM_FOUND, _P.FITTING),
    ([_P.QUEUED, _P.FITTING, _P.CHECKPOINTING], _T.ROUND_BEGUN, _P.CHECKPOINTING),
    ([_P.CHECKPOINTING], _T.READ_SENT, _P.READING),
    ([_P.READING], _T.EXPORT_SENT, _P.EXPORTING),
    ([_P.CHECKPOINTING], _T.GRAPH_CHANGED, _P.RESCALING),
)


class Turn(Machine[TurnPhase, TurnTrigger]):
    def __init__(self, number: int, question: Savepoint | Rebalance, now: float) -> None:
        super().__init__(TRANSITIONS, _P.QUEUED, now)
        self.number = number
        self.question = question
        self.round: Round | None = None


class Requests:
    def __init__(self, roster: Roster, store: StoreClient, checkpoints: Checkpoints) -> None:
        self._roster = roster
        self._store = store
        self._checkpoints = checkpoints
        self._export: str | None = None  # where a savepoint is being written, even if given up on
        self._export_deadline = math.inf
        self.waiting: deque[Turn] = deque()  # the first has its turn

    @property
    def is_exporting(self) -> bool:
        return self._in(_P.EXPORTING) is not None

    def ask(self, number: int, question: Savepoint | Rebalance, now: float) -> None:
        """Raises `TopologyError` if the task counts are wrong."""
        if isinstance(question, Rebalance):
            question = Rebalance(checked_counts(self._roster.graph, question.tasks))
        self.waiting.append(Turn(number, question, now))

    def serve(self, version: int, now: float) -> bool:
        """Moves the first request on. Returns whether it needs the next checkpoint for itself."""
        if not self.waiting or self.is_exporting:
            return False
        turn = self.waiting[0]
        rebalances = isinstance(turn.question, Rebalance)
        if rebalances and turn.offer(_T.SURVEY_SENT, now):
            self._roster.out.append(Survey())
        elif not rebalances and self._export is not None:
            self._fail(f"An earlier one is still being written to {self._export}")
        elif turn.offer(_T.ROUND_BEGUN, now):
            purpose = Purpose.RESCALE if rebalances else Purpose.SAVEPOINT
            turn.round = self._checkpoints.begin(purpose, version, now)
            if isinstance(turn.question, Rebalance):
                turn.round.resized = set(turn.question.tasks)
        return True

    def surveyed(self, nodes: Sequence[Node], now: float) -> None:
        if (turn := self._in(_P.SURVEYING)) and isinstance(turn.question, Rebalance):
            graph = self._roster.graph.resized(turn.question.tasks)
            live = {r.id: r.life.slot for r in self._roster if r.life and r.id in graph.tasks}
            try:
                schedule(graph, nodes, live)
                turn.move(_T.ROOM_FOUND, now)
            except TopologyError as error:
                self._reply(error)

    def round_ended(self, taken: Round, reply: Stored | StoreFailed, now: float) -> Graph | None:
        """Returns the graph to change to, if the round was a rebalance's and it may go ahead."""
        if (turn := self._in(_P.CHECKPOINTING)) is None or turn.round is not taken:
            return None
        if isinstance(reply, StoreFailed):
            self._fail(reply.reason)
        elif isinstance(turn.question, Savepoint):
            turn.move(_T.READ_SENT, now)
            self._store.ask(Read(), now)
        else:
            graph = self._roster.graph.resized(turn.question.tasks)
            if (reason := cannot_rescale(reply.manifest, graph)) is None:
                for step in steps_that_lose_order(self._roster.graph, graph):
                    warning = Log(step.name, step.tasks[0], lost_order(step), of_program=True)
                    self._roster.out.append(warning)
                turn.move(_T.GRAPH_CHANGED, now)
                return graph
            self._reply(TopologyError(reason))
        return None

    def read(self, reply: Stored | StoreFailed, now: float) -> None:
        """Takes the reply to `Read`, and has the savepoint written."""
        if (turn := self._in(_P.READING)) is None or not isinstance(turn.question, Savepoint):
            return
        if isinstance(reply, StoreFailed):
            return self._fail(reply.reason)
        turn.move(_T.EXPORT_SENT, now)
        size = reply.manifest.size
        self._export = show(turn.question.location)
        self._export_deadline = now + PATIENCE + transfer_allowance(size)
        return self._roster.out.append(Export(turn.question.location, reply))

    def exported(self, reply: Exported) -> None:
        self._export = None
        if self.is_exporting and reply.failure:
            self._fail(reply.failure.reason)
        elif self.is_exporting:
            self._reply(None)

    def recovered(self) -> None:
        """Takes note that tuples flow again, which completes a rebalance."""
        if self._in(_P.RESCALING):
            self._reply(None)

    def check_deadlines(self, now: float) -> None:
        if (turn := self._in(_P.SURVEYING)) and now - turn.since > SURVEY_LIMIT:
            self._reply(TimeoutError(NO_SURVEY))
        if (turn := self._in(_P.EXPORTING)) and now >= self._export_deadline:
            self._fail(f"{self._export} has not answered for {now - turn.since:.0f} s")
        while self._store.overdue and self.waiting and not self._in(_P.EXPORTING, _P.RESCALING):
            self._fail(self._store.overdue.reason)

    def fail_all(self, error: Exception) -> None:
        while self.waiting:
            self._reply(error)

    def _in(self, *phases: TurnPhase) -> Turn | None:
        """The request that has its turn, if it is in one of these phases."""
        return self.waiting[0] if self.waiting and self.waiting[0].phase in phases else None

    def _fail(self, reason: str) -> None:
        savepoint = isinstance(self.waiting[0].question, Savepoint)
        what = (
            "No savepoint was made"
            if savepoint
            else "The checkpoint failed, so nothing has changed"
        )
        self._reply(OSError(f"{what}. {reason}"))

    def _reply(self, error: Exception | None) -> None:
        self._roster.out.append(Reply(self.waiting.popleft().number, error=error))
