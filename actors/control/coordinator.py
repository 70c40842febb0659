"""The coordinator's decisions.

Starting and recovering are one sequence:

    Survey, Nodes      the scheduler places each task that has no process
    Launch, Bound      every task has a port
    Refresh, Confirmed every task has the new assignment, and fresh links where an end is new
    Go                 spouts replay what is pending, and carry on

A death or a broken link at any point starts it again. A run ends when every task has `Ended`, or
at a failure, by `Stop`, `Closed`, `Kill` and `Finish`.
"""

import math
import random
from dataclasses import replace

from rainband.topology.core.errors import TopologyError, TopologyFailed
from rainband.topology.core.graph import Program

from ..task import protocol
from ..task.protocol import Command, Drain, Gap, Go, MayEnd, Refresh, SetActive, Stop, TaskSpec
from ..wire.assignment import Assignment, Slot
from ..wire.frames import RunKey
from .lives import Life, TaskRecord
from .messages import (
    Abort,
    Died,
    Event,
    Finish,
    Heard,
    Instruction,
    Kill,
    Launch,
    Nodes,
    Send,
    Survey,
    Tick,
)
from .scheduler import schedule
from .status import Outcome, State, Status

FIRST_PLACEMENT = 2.0  # Ray's count of free resources lags behind a run that has just ended
REPLACEMENT = 120.0  # for a lost node to come back
LAUNCH = 120.0  # with no task of the run getting its port
ABORT = 3.0  # for close(), when the run has failed or is killed
ANSWER_GRACE = 3.0
ORDERLY = ("finished", "drained")


class Coordinator:
    def __init__(self, program: Program, key: RunKey, seed: int) -> None:
        self._program = program
        self._graph = program.graph
        self._settings = program.graph.settings
        self._key = key
        self._random = random.Random(seed)
        self.tasks = {task: TaskRecord(task, step) for task, step in self._graph.tasks.items()}
        self._spouts = [record for record in self.tasks.values() if record.step.is_spout]
        self._lives: dict[int, TaskRecord] = {}
        self._last_life = 0
        self._version = 0
        self._unconfirmed: set[int] = set()
        self._stable = False  # `Go` has been sent for the assignment in force
        self._surveying = False
        self._unplaced_since: float | None = None
        self._launch_deadline = math.inf
        self._active = True
        self._draining = False
        self._cut_short = False
        self._drain_spoilt = False
        self._ending: tuple[State, Exception | None] | None = None
        self._deadline = math.inf  # of the drain, then of the stop
        self.started_at: float | None = None
        self._stopped_at: float | None = None
        self._now = self._last_tick = -math.inf
        self._out: list[Instruction] = []
        self.outcome: Outcome | None = None

    def handle(self, event: Event, now: float) -> list[Instruction]:
        if self.outcome is None:
            self._now = now
            self._take(event)
            if self._ending is None:
                self._advance(event)
            if self._ending is not None:
                self._wind_up()
        instructions, self._out = self._out, []
        return instructions

    def assignment(self) -> dict[int, Slot]:
        """The user's tasks that have a process now."""
        records = (record for record in self.tasks.values() if not record.step.in_driver)
        return {record.id: record.life.slot for record in records if record.life}

    def status(self, now: float) -> Status:
        if self.outcome:
            return self.outcome.status
        state: State = "running" if self._active else "paused"
        if self._ending or self._draining:
            state = "stopping" if self._ending else "draining"
        elif not self._stable:
            state = "starting" if self.started_at is None else "recovering"
        until = now if self._stopped_at is None else self._stopped_at
        return Status(
            self._graph.name,
            state,
            "tuple trees" if self._settings.trees else "none",
            0.0 if self.started_at is None else until - self.started_at,
            {task: r.status(now) for task, r in self.tasks.items() if not r.step.in_driver},
        )

    def _take(self, event: Event) -> None:
        match event:
            case Tick():
                self._check_deadlines()
            case Nodes():
                self._place(event)
            case Heard(life=life) if life in self._lives:
                self._hear(self._lives[life], event)
            case Died(life=life, cause=cause) if life in self._lives:
                self._bury(self._lives[life], cause)
            case SetActive(active=active):
                self._active = active
                self._tell_spouts(event)
            case Drain() if not self._draining and self._ending is None:
                self._draining = True
                self._deadline = self._now + self._settings.drain_timeout
                self._tell_spouts(event)
                if self.started_at is None:
                    self._end("killed")  # nothing is in flight, and open() may take minutes
            case Abort():
                self._end("killed")

    # Starting and recovering.

    def _advance(self, event: Event) -> None:
        if self._stable:
            return
        records = self.tasks.values()
        if any(record.life is None for record in records):
            # After a refusal, only a tick asks again.
            if not self._surveying and (self._unplaced_since is None or isinstance(event, Tick)):
                self._surveying = True
                self._out.append(Survey())
        elif any(record.incarnation is None for record in records):
            if all(record.life and record.life.bound for record in records):
                self._publish()
        elif not self._unconfirmed:
            self._go()

    def _place(self, event: Nodes) -> None:
        self._surveying = False
        if self._ending:
            return
        live = {task: record.life.slot for task, record in self.tasks.items() if record.life}
        try:
            slots = schedule(self._graph, event.nodes, live)
        except TopologyError as error:
            if self._unplaced_since is None:
                self._unplaced_since = self._now
            waited = self._now - self._unplaced_since
            if self._last_life == 0 and waited >= FIRST_PLACEMENT:
                self._end("failed", error)
            elif waited >= REPLACEMENT:
                reason = f"A lost task found no new place in {REPLACEMENT:g} s. {error}"
                self._end("failed", TopologyFailed(reason))
            return
        self._unplaced_since = None
        for task in sorted(slots.keys() - live.keys()):
            self._launch(self.tasks[task], slots[task])

    def _launch(self, record: TaskRecord, slot: Slot) -> None:
        self._last_life += 1
        self._lives[self._last_life] = record
        self._launch_deadline = self._now + LAUNCH
        record.life = Life(self._last_life, slot, self._now, self._now)
        saved = (self.tasks[task].positions for task in record.step.tasks)
        spec = TaskSpec(
            self._graph,
            record.id,
            self._key,
            self._random.getrandbits(64),
            slot.port,
            self._program.code.get(record.step.name),
            tuple(positions for positions in saved if positions is not None),
            ended=record.allowed_to_end,
        )
        self._out.append(Launch(self._last_life, slot, spec))
        if record.step.is_spout and not self._active:
            self._send(record, SetActive(False))
        if record.step.is_spout and self._draining:
            self._send(record, Drain())

    def _publish(self) -> None:
        self._version += 1
        slots, incarnations = {}, {}
        for task, record in self.tasks.items():
            assert record.life
            record.incarnation = incarnations[task] = record.incarnation or self._version
            slots[task] = record.life.slot
        self._unconfirmed = set(self.tasks)
        refresh = Refresh(Assignment(self._version, slots, incarnations))
        for record in self.tasks.values():
            self._send(record, refresh)

    def _go(self) -> None:
        self._stable = True
        if self.started_at is None:
            self.started_at = self._now
        self._tell_spouts(Go())
        for record in self.tasks.values():
            self._let_end(record)

    # News from tasks.

    def _hear(self, record: TaskRecord, heard: Heard) -> None:
        life, report = record.life, heard.report
        assert life
        life.hear(report, self._now, self._settings.link_timeout)
        if report.positions is not None:
            record.positions = report.positions
        record.settled = max(record.settled, report.settled)
        for notice in heard.notices:
            self._notice(record, life, notice)
        for link in report.silent:
            ends = life, self.tasks[link.peer].life
            timeout = self._settings.link_timeout
            if all(end and end.could_talk(max(link.ends), self._now, timeout) for end in ends):
                self._mend(record, link, f"was silent for {timeout:g} s")
        limit, call = record.step.timeout, report.call
        if limit and call and call.seconds > limit and life.confirmations and not self._ending:
            where = f", at {call.where}" if call.where else ""
            self._bury(record, f"{call.name}() ran past its timeout of {limit:g} s{where}")

    def _notice(self, record: TaskRecord, life: Life, notice: protocol.Notice) -> None:
        match notice:
            case protocol.Bound(port=port):
                life.slot, life.bound = replace(life.slot, port=port), True
                self._launch_deadline = self._now + LAUNCH
            case protocol.Confirmed(version=version):
                life.confirmations.append((version, self._now))
                if version == self._version:
                    self._unconfirmed.discard(record.id)
            case protocol.Gap():
                self._mend(record, notice, "lost a frame")
            case protocol.Ending(cut_short=cut_short):
                life.asks_to_end, life.cut_short = True, cut_short
                self._let_end(record)
            case protocol.Ended():
                life.ended = True
                lives = (other.life for other in self.tasks.values())
                if self._ending is None and all(other and other.ended for other in lives):
                    drained: State = "killed" if self._drain_spoilt else "drained"
                    self._end(drained if self._cut_short else "finished")
            case protocol.Failed(error=error):
                self._end("failed", error)
            case protocol.Closed():
                life.closed = True

    def _let_end(self, record: TaskRecord) -> None:
        life = record.life
        if self._stable and self._ending is None and life and life.asks_to_end:
            life.asks_to_end = False
            record.allowed_to_end = True
            self._cut_short |= life.cut_short
            self._send(record, MayEnd(finish=not self._cut_short))
            record.finishing = record.step.finishes and not self._cut_short

    # Faults.

    def _check_deadlines(self) -> None:
        stalled = self._now - self._last_tick > ANSWER_GRACE / 2  # so news may be waiting unread
        self._last_tick = self._now
        if self._ending or stalled:
            return
        if self._now >= self._deadline:
            return self._end("killed")
        for record in self.tasks.values():
            life, limit = record.life, record.step.timeout
            if life and not life.bound and self._now > self._launch_deadline:
                self._bury(record, f"Ray did not start it within {LAUNCH:g} s")
            elif (
                life
                and life.confirmations
                and limit
                and self._now - life.heard > limit + ANSWER_GRACE
            ):
                self._bury(record, f"it gave no answer past its timeout of {limit:g} s")

    def _bury(self, record: TaskRecord, cause: str) -> None:
        if record.life:
            closing = record.step.closes and not record.life.closed
            if self._ending and self._ending[0] in ORDERLY and closing:
                reason = f"{cause}, before close() had returned."
                self._end("failed", TopologyFailed(reason, record.step.name, record.id))
            if self._draining and record.step.is_spout and not record.allowed_to_end:
                self._drain_spoilt = True  # its successor will replay nothing
            self._out.append(Kill(record.life.number))
            del self._lives[record.life.number]
            record.retire_life()
            self._recover(record, cause)

    def _mend(self, record: TaskRecord, link: Gap, what: str) -> None:
        """To the others, the receiver has died. But its process is sound, so it keeps that."""
        peer = self.tasks[link.peer]
        if link.ends == (record.incarnation, peer.incarnation):
            self._recover(record, f"its link from {peer.step.name!r} (task {peer.id}) {what}")

    def _recover(self, record: TaskRecord, cause: str) -> None:
        if self._ending:
            return
        record.strikes = 1 if self._progressed_since(record.struck_at) else record.strikes + 1
        record.struck_at = self._version
        record.restarts += 1
        record.last_death = cause
        record.incarnation = None
        self._stable = False
        finishing = next((other for other in self.tasks.values() if other.finishing), None)
        if finishing and self._settings.trees:
            reason = (
                f"{cause}, after finish() of {finishing.step.name!r} had begun. What finish() "
                "emits cannot be replayed, so the output may be incomplete. Run it again."
            )
        elif record.strikes > self._settings.max_restarts:
            reason = (
                f"lost {record.strikes} time(s) with no progress in between, which is past "
                f"max_restarts. The last time, {cause}. If it is always the same, look for a tuple "
                "that crashes or hangs the process, too little memory, or a blocked port."
            )
        else:
            return
        self._end("failed", TopologyFailed(reason, record.step.name, record.id))

    def _progressed_since(self, version: int) -> bool:
        """Whether all that was in flight then has since been completed."""
        spouts = [record for record in self._spouts if not record.allowed_to_end]
        return bool(spouts) and all(record.settled > version for record in spouts)

    # Stopping.

    def _end(self, state: State, error: Exception | None = None) -> None:
        if self._ending is None:
            self._stopped_at = self._now
            self._deadline = self._now + self._settings.drain_timeout
            for record in self.tasks.values():
                self._send(record, Stop())
        if state not in ORDERLY:
            self._deadline = min(self._deadline, self._now + ABORT)
        # An abort or an error overrules an orderly end, but the first error stands.
        if self._ending is None or self._ending[1] is None:
            self._ending = state, error

    def _wind_up(self) -> None:
        assert self._ending
        state, error = self._ending
        lives = [record.life for record in self.tasks.values() if record.life]
        open_lives = [life for life in lives if life.bound and not life.closed]
        if open_lives and self._now < self._deadline:
            return
        if open_lives and state in ORDERLY:
            record = self._lives[open_lives[0].number]
            reason = f"close() took over drain_timeout ({self._settings.drain_timeout:g} s)."
            state, error = "failed", TopologyFailed(reason, record.step.name, record.id)
        self._out += [Kill(life.number) for life in lives]
        self.outcome = Outcome(replace(self.status(self._now), state=state), error)
        self._out.append(Finish(self.outcome))

    def _send(self, record: TaskRecord, command: Command) -> None:
        if record.life:
            self._out.append(Send(record.life.number, command))

    def _tell_spouts(self, command: Command) -> None:
        for record in self._spouts:
            self._send(record, command)
