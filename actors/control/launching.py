"""Gives a process to each task that has none: asks for the nodes, runs the scheduler, launches."""

import random
from collections.abc import Mapping

from rainband.topology.core.errors import TopologyError, TopologyFailed
from rainband.topology.core.graph import Graph, Program

from ..protocol.messages import TaskSpec
from ..wire.assignment import Slot
from ..wire.frames import RunKey
from .events import Launch, Survey
from .roster import Roster, TaskRecord
from .scaling.room import NEW_NODE, Room
from .scheduler import schedule

FIRST_PLACEMENT = 2.0  # Ray's count of free resources lags behind a run that has just ended
REPLACEMENT = 120.0  # how long a lost node has to come back
SURVEY_LIMIT = 120.0
NO_SURVEY = f"Ray has not listed its nodes for {SURVEY_LIMIT:g} s. Check the cluster's head node."


class Launcher:
    """With `has_run`, the topology has run before, so it waits for room as for a lost task."""

    def __init__(
        self, program: Program, roster: Roster, room: Room, key: RunKey, seed: int, has_run: bool
    ) -> None:
        self._room = room
        self._program = program
        self._roster = roster
        self._key = key
        self._random = random.Random(seed)
        self._asked_at: float | None = None  # while a survey is under way
        self._has_launched = has_run
        self._no_room_since: float | None = None

    def survey_if_needed(self, now: float, *, tick: bool) -> None:
        """Asks for the nodes if a task has no process. With no room, it asks once a tick."""
        roster = self._roster
        # Tasks that are leaving still hold their ports and resources.
        needed = not roster.leaving and len(roster.lives) - len(roster.joining) < len(roster.tasks)
        if needed and self._asked_at is None and (self._no_room_since is None or tick):
            self._asked_at = now
            roster.out.append(Survey())

    def is_survey_overdue(self, now: float) -> bool:
        return self._asked_at is not None and now - self._asked_at > SURVEY_LIMIT

    def place(self, now: float) -> Exception | None:
        """Launches the tasks after a survey. Returns an error if the run fails for lack of room."""
        asked_at, self._asked_at = self._asked_at, None
        if asked_at is None or self._roster.leaving:
            return None
        live = {record.id: record.life.slot for record in self._roster if record.life}
        try:
            slots = schedule(self._roster.graph, self._room.nodes, live)
        except TopologyError as error:
            if self._no_room_since is None:
                self._no_room_since = now
            waited = now - self._no_room_since
            self._room.want(self._roster.graph, live, error, now)
            limit = REPLACEMENT if self._has_launched else FIRST_PLACEMENT
            limit = NEW_NODE if self._room.can_grow else limit
            reason = f"A lost task found no new place in {limit:g} s. {error}"
            failure = TopologyFailed(reason) if self._has_launched else error
            return failure if waited >= limit else None
        self._room.withdraw()
        self._no_room_since, self._has_launched = None, True
        for task in sorted(slots.keys() - live.keys()):
            self._launch(self._roster.graph, self._roster.tasks[task], slots[task], now)
        return None

    def launch_ahead(self, graph: Graph, slots: Mapping[int, Slot], now: float) -> None:
        """Starts processes for a graph that is not yet in force."""
        for task, slot in slots.items():
            record = self._roster.joining[task] = TaskRecord(task, graph.tasks[task])
            self._launch(graph, record, slot, now)

    def _launch(self, graph: Graph, record: TaskRecord, slot: Slot, now: float) -> None:
        life = self._roster.begin_life(record, slot, now)
        step, program = record.step, self._program
        saves = graph.checkpointed or step.commits or step.is_spout
        spec = TaskSpec(
            graph,
            record.id,
            self._key,
            self._random.getrandbits(64),
            slot.port,
            program.code.get(step.name),
            program.classes if saves else {},
        )
        self._roster.out.append(Launch(life.number, slot, spec))
