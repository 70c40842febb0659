"""The coordinator's decisions: it takes each event to the part that it concerns, and ends the run.

When every task has `Ended`, a last checkpoint is taken if there is any use for one. Then, or at a
failure, comes `Stopping`, and at last `Finish`.
"""

import math
from dataclasses import replace

from rainband.topology.core.errors import TopologyError, TopologyFailed
from rainband.topology.core.graph import Program

from ..protocol import messages
from ..protocol.messages import Drain, Gap, Go, MayEnd, SetActive
from ..status.result import Outcome, State, Status
from ..store.store import Claim, Complete, Export, Load, Stored, StoreFailed, Verify
from ..wire.assignment import Slot
from ..wire.frames import RunKey
from . import supervision
from .checkpoints import Checkpoints
from .drpc import Calls
from .events import (
    Abort,
    Ask,
    Died,
    Event,
    Finish,
    Heard,
    Instruction,
    Invoke,
    Kill,
    Log,
    Nodes,
    Tick,
)
from .recovery import LAUNCH, Recovery
from .requests import Questions
from .roster import Life, Roster, TaskRecord
from .stopping import Stopping

STORE_PATIENCE = 120.0  # where the run cannot go on without the store
STALL = 1.5  # between two ticks


class Coordinator:
    """`epoch` is the wall clock's time when `now` is zero."""

    def __init__(self, program: Program, key: RunKey, seed: int, epoch: float) -> None:
        self._settings = program.graph.settings
        self._epoch = epoch
        self.roster = Roster(program.graph)
        self.checkpoints = Checkpoints(self.roster, program.storage, epoch)
        self.recovery = Recovery(program, self.roster, self.checkpoints, key, seed)
        self._questions = Questions(self.roster, self.checkpoints)
        self._calls = Calls(self.roster)
        self._active = True
        self._draining = False
        self._cut_short = False
        self._drain_spoilt = False
        self.last_committed = False
        self._marked_complete = False
        self._stopping: Stopping | None = None
        self._deadline = math.inf  # of the drain
        self.started_at: float | None = None
        self._now = self._last_tick = self._unsure_until = -math.inf
        self.outcome: Outcome | None = None

    def handle(self, event: Event, now: float) -> list[Instruction]:
        self._now = now
        if isinstance(event, Ask) and isinstance(event.question, Invoke):
            takes = self._active and not self._draining and self._stopping is None
            refusal = None if takes else f"The topology is {self.status(now).state}."
            self._calls.ask(event.number, event.question, now, refusal)
        elif isinstance(event, Ask):
            self._questions.ask(event, stable=self.recovery.stable, over=self._stopping is not None)
        if self.outcome is None:
            self._take(event)
            if self._stopping is None:
                self._advance(event)
                self._calls.advance(now, self.recovery.version if self.recovery.stable else None)
            if (end := self._stopping) and end.advance(self.recovery.lives, now):
                self.outcome = Outcome.of(self.status(now), end.state, end.error)
                self.roster.out.append(Finish(self.outcome))
        instructions, self.roster.out = self.roster.out, []
        return instructions

    def assignment(self) -> dict[int, Slot]:
        """The user's tasks that have a process now."""
        return {r.id: r.life.slot for r in self.roster if r.life and not r.step.in_driver}

    def status(self, now: float) -> Status:
        if self.outcome:
            return self.outcome.status
        state: State = "running" if self._active else "paused"
        if self._stopping or self._draining:
            state = "stopping" if self._stopping else "draining"
        elif not self.recovery.stable:
            state = "starting" if self.started_at is None else "recovering"
        until = self._stopping.since if self._stopping else now
        graph = self.roster.graph
        return Status(
            graph.name,
            state,
            graph.mechanism,
            0.0 if self.started_at is None else until - self.started_at,
            {record.id: record.status(now) for record in self.roster if not record.step.in_driver},
            self.checkpoints.status(now),
            _graph=graph,
            at=self._epoch + now,
        )

    def _take(self, event: Event) -> None:
        lives = self.recovery.lives
        match event:
            case Tick():
                self._check_deadlines()
            case Nodes() if not self._stopping:
                self._take_nodes(event)
            case Stored() | StoreFailed():
                self._take_from_store(event)
            case Heard(life=life) if life in lives:
                self._hear(lives[life], event)
            case Died(cause=cause, unfit=True) if self.started_at is None:
                self._end("failed", TopologyError(cause))
            case Died(life=life, cause=cause) if life in lives:
                self._bury(lives[life], cause)
            case SetActive(active=active):
                self._active = active
                self._order_spouts(event)
            case Drain() if not self._draining and self._stopping is None:
                self._draining = True
                self._deadline = self._now + self._settings.drain_timeout
                self._order_spouts(event)
                if self.started_at is None:
                    self._end("killed")  # nothing is in flight, and open() may take minutes
            case Abort():
                self._end("killed")

    def _order_spouts(self, command: SetActive | Drain) -> None:
        self.recovery.standing[type(command)] = command
        self.roster.tell_spouts(command)

    def _take_nodes(self, event: Nodes) -> None:
        if self._questions.surveying:
            self._questions.surveyed(event.nodes)
        else:
            self.recovery.surveying = False
            if error := self.recovery.place(event.nodes, self._now):
                self._end("failed", error)

    def _advance(self, event: Event) -> None:
        recovery, checkpoints = self.recovery, self.checkpoints
        if not recovery.stable and recovery.advance(self._now, tick=isinstance(event, Tick)):
            self._go()
        if not recovery.stable or checkpoints.busy:
            return
        if self.roster.every(lambda record: record.life and record.life.ended):
            self._conclude()
        elif self._questions.serve(self._now, recovery.version):
            pass
        elif self.roster.graph.checkpointed and checkpoints.is_due(self._now):
            checkpoints.begin(self._now, recovery.version)
        elif checkpoints.kept and checkpoints.is_due(self._now):
            checkpoints.save_positions(self._now, recovery.version)

    def _go(self) -> None:
        recovery, first = self.recovery, self.started_at is None
        if first:
            self.started_at = self._now
        took = self._now - (self._now if recovery.since is None else recovery.since)
        self.checkpoints.restored(recovery.stored, took, self._now, first=first)
        # A spout that starts from "the latest" must find the same place after a fault.
        saved = recovery.stored.manifest.steps if recovery.stored else {}
        unsaved = any(r.step.rewinds and r.step.name not in saved for r in self.roster)
        hold = unsaved and self.roster.graph.checkpointed
        recovery.go()
        self.last_committed = False
        for record in self.roster:
            self.roster.send(record, Go(hold))
            if record.life:
                record.life.window.restart()
            self._let_end(record)
        self._questions.resume()
        if hold:
            self.checkpoints.begin(self._now, recovery.version, hold=True)

    # News from the store.

    def _take_from_store(self, reply: Stored | StoreFailed) -> None:
        request = self.checkpoints.request
        if isinstance(request, Export):  # its failure is the asker's alone
            self.checkpoints.request = None
            return self._questions.exported(reply)
        taken = self.checkpoints.answered(reply, self._now)
        if isinstance(reply, StoreFailed):
            self._judge_store(reply, request, needed=taken is None or taken.last)
        elif isinstance(request, Claim | Load):
            self.recovery.loaded(reply)
        elif isinstance(request, Verify):
            self.recovery.verified = True
        if taken and not self._stopping:
            self.last_committed = taken.last and isinstance(reply, Stored)
            if graph := self._questions.checkpointed(taken, reply):
                self.recovery.resize(graph, self._now)
            elif taken.hold and self.recovery.stable:
                self.roster.tell_spouts(Go())
        return None

    def _judge_store(self, reply: StoreFailed, request: object, *, needed: bool) -> None:
        since = self.checkpoints.failing_since
        if isinstance(request, Claim):
            cure = "" if reply.lasting else ". Check the location, and that it can be written."
            self._end("failed", TopologyError(reply.reason + cure))
        elif isinstance(request, Complete):
            pass  # the next run would find nothing to do, and mark it
        elif reply.lasting:
            self._end("failed", TopologyFailed(reply.reason))
        elif needed and since is not None and self._now - since >= STORE_PATIENCE:
            reason = (
                f"The checkpoint store has failed for {self._now - since:.0f} s, and the run "
                f"cannot go on without it. {reply.reason}. The last good checkpoint is as it was."
            )
            self._end("failed", TopologyFailed(reason))

    # News from tasks.

    def _hear(self, record: TaskRecord, heard: Heard) -> None:
        life, report = record.life, heard.report
        assert life
        life.hear(report, self._now, self._settings.link_timeout)
        for notice in heard.notices:
            self._notice(record, life, notice)
        if record in self.roster.leaving:
            return self._bury(record, "") if life.closed else None
        if report.positions is not None and life.opened and not life.halting:
            record.positions = report.positions
        record.settled = max(record.settled, report.settled)
        for link in supervision.silent_links(self.roster, life, self._now):
            self._mend(record, link, f"was silent for {self._settings.link_timeout:g} s")
        if not self._stopping and (cause := supervision.overrun(self.roster, record, self._now)):
            self._bury(record, cause)
        return None

    def _notice(self, record: TaskRecord, life: Life, notice: messages.Notice) -> None:
        match notice:
            case messages.Bound(port=port):
                life.slot, life.bound = replace(life.slot, port=port), True
                self.recovery.launch_deadline = self._now + LAUNCH
            case messages.Confirmed(version=version):
                life.confirmations.append((version, self._now))
                life.working = True
                if not self._stopping:
                    self.recovery.confirmed(record, version)
            case messages.Gap():
                self._mend(record, notice, "lost a frame")
            case messages.Crashed(cause=cause) if record not in self.roster.leaving:
                self._recover(record, cause)
            case messages.Halted():
                life.halt()
            case messages.SnapshotTaken() if not self._stopping:
                self.checkpoints.hear(record, notice, self._now)
            case messages.WantsCheckpoint():
                self.checkpoints.wanted = True
            case messages.Answer():
                self._questions.answer(record.step, notice)
            case messages.Response():
                self._calls.hear(notice)
            case messages.Ending(cut_short=cut_short):
                life.asks_to_end, life.cut_short = True, cut_short
                self._let_end(record)
            case messages.Ended(cut_short=cut_short):
                life.ended, life.cut_short = True, cut_short
            case messages.CommitApplied():
                life.settled = True
            case messages.Failed(error=error):
                self._end("failed", error)
            case messages.Closed():
                life.closed = True

    def _let_end(self, record: TaskRecord) -> None:
        life = record.life
        if self.recovery.stable and self._stopping is None and life and life.asks_to_end:
            life.asks_to_end = False
            record.allowed_to_end = True
            self._cut_short |= life.cut_short
            self.roster.send(record, MayEnd(finish=not self._cut_short))
            record.finishing = record.step.finishes and not self._cut_short and not record.finished

    # Faults.

    def _check_deadlines(self) -> None:
        # After a stall, news may be waiting unread.
        if self._now - self._last_tick > STALL:
            self._unsure_until = self._now + STALL
        self._last_tick = self._now
        if self.started_at is None and self.recovery.since is None:
            self.recovery.since = self._now
        if self._stopping or self._now < self._unsure_until:
            return
        if self._now >= self._deadline:
            return self._end("killed")
        for record in self.roster:
            if record.life and not record.life.bound and self._now > self.recovery.launch_deadline:
                self._bury(record, f"Ray did not start it within {LAUNCH:g} s")
            elif cause := supervision.overrun(self.roster, record, self._now):
                self._bury(record, cause)

    def _bury(self, record: TaskRecord, cause: str) -> None:
        life = record.life
        if not life:
            return
        if self._stopping and self._stopping.orderly and record.step.closes and not life.closed:
            reason = f"{cause}, before close() had returned."
            self._end("failed", TopologyFailed(reason, record.step.name, record.id))
        self.roster.out.append(Kill(life.number))
        del self.recovery.lives[life.number]
        record.retire_life()
        if record in self.roster.leaving:
            return self.roster.dismiss(record)
        rewound = self.roster.graph.checkpointed and record.step.rewinds
        if self._draining and record.step.is_spout and not record.allowed_to_end and not rewound:
            self._drain_spoilt = True  # its successor will replay nothing
        self._recover(record, cause)

    def _mend(self, record: TaskRecord, link: Gap, what: str) -> None:
        """To the others, the receiver has died. But its process is sound, so it keeps that."""
        peer = self.roster.tasks.get(link.peer)
        current = self.roster.tasks.get(record.id) is record
        if peer and current and link.ends == (record.incarnation, peer.incarnation):
            self._recover(record, f"its link from {peer.step.name!r} (task {peer.id}) {what}")

    def _recover(self, record: TaskRecord, cause: str) -> None:
        if self._stopping is None:
            self.recovery.disturb(record, self._now)
            record.note_fault(cause, self._epoch + self._now)
            self.roster.out.append(Log(record.step.name, record.id, f"Restarting: {cause}"))
            if failure := supervision.strike(self.roster, record, cause, self.recovery.version):
                self._end("failed", failure)

    # Stopping.

    def _conclude(self) -> None:
        """Every task has ended."""
        checkpoints = self.checkpoints
        lives = [record.life for record in self.roster if record.life]
        cut_short = self._cut_short or any(life.cut_short for life in lives)
        if self.roster.graph.checkpointed or checkpoints.kept:
            if not self.last_committed:
                if self._now >= checkpoints.retry_at:
                    checkpoints.begin(self._now, self.recovery.version, last=True)
                return
            if not all(life.settled for life in lives):
                return
            if checkpoints.lasting and not cut_short and not self._marked_complete:
                self._marked_complete = True
                return checkpoints.ask(Complete())
        self._end(("killed" if self._drain_spoilt else "drained") if cut_short else "finished")

    def _end(self, state: State, error: Exception | None = None) -> None:
        if self._stopping is None:
            if isinstance(error, TopologyFailed) and error.component and error.task is not None:
                self.roster.out.append(Log(error.component, error.task, f"Failed: {error}"))
            self._questions.close()
            self._calls.close()
            self._stopping = Stopping(self.roster, self._now)
        self._stopping.decide(state, error, self._now)
