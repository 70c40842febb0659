"""The coordinator's logic: events in, instructions out, and no I/O.

`handle` takes each event to the part that it concerns. It then moves the run on by whatever step
has become possible: a recovery, the end of input, a user's request, or the next checkpoint.
"""

import math
from dataclasses import replace

from rainband.topology.core.errors import TopologyError, TopologyFailed
from rainband.topology.core.graph import Program

from ..protocol import messages
from ..protocol.messages import Drain, Gap, Go, Overtake, Release, SetActive
from ..status.result import Outcome, State, Status
from ..store import queues
from ..store.folders import show
from ..store.manifest import Wanted
from ..store.requests import (
    PATIENCE,
    Claim,
    Complete,
    Exported,
    Read,
    Remembered,
    Stored,
    StoreFailed,
    StoreRequest,
    Transferring,
)
from ..wire.assignment import Slot
from ..wire.frames import RunKey
from . import events, supervision
from .agreements import Agreements
from .checkpoints import Checkpoints, Purpose, Round
from .drpc import Calls
from .events import Ask, Event, Heard, Instruction, Log, Tick
from .launching import NO_SURVEY, Launcher
from .lives import OPEN, Life, LifePhase, LifeTrigger
from .queries import Queries
from .recovery import WAITING_FOR_STORE, Recovery
from .requests import Requests
from .roster import Roster, TaskRecord
from .scaling import plans
from .scaling.autoscaler import Autoscaler
from .scaling.room import Room
from .stopping import EndOfInput, Stopping
from .storage import StoreClient
from .wishes import Wishes

MAX_WAITING = 64  # queries, savepoints and rebalances together
HURRY_SHARE = 0.2  # for this last part of `drain_timeout`, the drain may overtake the queues
STALL = 1.5  # a longer gap between two ticks means that the coordinator itself was held up

# The notices that only move a life to its next phase.
_TRIGGERS = {
    messages.Closing: LifeTrigger.CLOSE_BEGUN,
    messages.Halted: LifeTrigger.HALTED,
    messages.CommitApplied: LifeTrigger.COMMIT_APPLIED,
    messages.Closed: LifeTrigger.CLOSED,
}


class Coordinator:
    """Decides everything about one run. `epoch` is the wall clock's time when `now` is zero.

    `wanted` is given for a run that outlives its coordinator. The lives of one that follows another
    are numbered from `first_life`, so that it takes no task of the dead one for its own.
    """

    def __init__(
        self,
        program: Program,
        key: RunKey,
        seed: int,
        epoch: float,
        wanted: Wanted | None = None,
        first_life: int = 1,
    ) -> None:
        self._settings = program.graph.settings
        self._epoch = epoch
        roster = self.roster = Roster(program.graph, first_life)
        wishes = self.wishes = Wishes(roster, wanted)
        room = self._room = Room(roster)
        location = program.storage.location or "The temporary folder"
        store = self.store = StoreClient(roster, show(location))
        checkpoints = self.checkpoints = Checkpoints(roster, store, program.storage, epoch)
        self._launcher = Launcher(program, roster, room, key, seed, wishes.is_revived)
        self.recovery = Recovery(roster, self._launcher, store, checkpoints, wishes)
        self._requests = Requests(roster, store, checkpoints, self._launcher, room)
        self._autoscaler = Autoscaler(roster, room, self._requests.ask, epoch)
        self._queries = Queries(roster, program.views)
        self._calls = Calls(roster)
        self._agreements = Agreements()
        self._end_of_input = EndOfInput(roster, store, checkpoints)
        self._stopping: Stopping | None = None
        self._active = True  # the user has not paused the spouts
        self._drain_deadline: float | None = None  # None unless the run is draining
        self._hurried_version = 0  # of the assignment under which the drain was last hurried
        self._outlasts = program.storage.location is not None or program.storage.handed_on
        self._now = self._last_tick = self._unsure_until = self._last_bound = -math.inf
        self._inherited = wanted if wishes.is_revived else None  # until the first event
        self.outcome: Outcome | None = None

    @property
    def started_at(self) -> float | None:
        """When tuples could first flow."""
        return self.recovery.started_at

    @property
    def _is_new(self) -> bool:
        """Whether the topology has yet to run, so that a failure is likely the user's mistake."""
        return self.started_at is None and not self.wishes.is_revived

    def handle(self, event: Event, now: float) -> list[Instruction]:
        self._now = now
        if self._inherited:
            self._carry_on(self._inherited)
        if isinstance(event, Ask):
            self._ask(event.number, event.question)
        if self.outcome is None:
            self._take(event)
            if self._stopping is None:
                self._advance(tick=isinstance(event, Tick))
                self._calls.advance(now, self.recovery.version if self.recovery.stable else None)
            stopping = self._stopping
            if stopping and stopping.advance(now) and self._has_recorded(stopping):
                self.roster.out += [events.Kill(number) for number in self.roster.lives]
                self.outcome = Outcome.of(self.status(now), stopping.state, stopping.error)
                self.roster.out.append(events.Finish(self.outcome))
            self.wishes.advance(now)
        instructions, self.roster.out = self.roster.out, []
        return instructions

    def _carry_on(self, wanted: Wanted) -> None:
        """Takes up where a coordinator that has died left off."""
        self._inherited, spout = None, next(iter(self.roster))
        text = "The coordinator had died, and Ray has started another."
        self.roster.out.append(Log(spout.step.name, spout.id, text))
        if wanted.paused:
            self._take(SetActive(False))
        if wanted.ending == "draining":
            self._take(Drain())
        elif wanted.ending:
            failure = None if wanted.failure is None else TopologyFailed(wanted.failure)
            self._stop(wanted.ending, failure)

    def _has_recorded(self, stopping: Stopping) -> bool:
        """Has the run's ending stored, so that no later coordinator starts it again."""
        self.wishes.end(stopping.state, stopping.error, self._now)
        return self.wishes.is_settled(self._now)

    def assignment(self) -> dict[int, Slot]:
        """Where the user's tasks are, for those that have a process now."""
        return {r.id: r.life.slot for r in self.roster if r.life and not r.step.in_driver}

    def status(self, now: float) -> Status:
        if self.outcome:
            return self.outcome.status
        until = self._stopping.since if self._stopping else now
        graph = self.roster.graph
        overdue = self.checkpoints.overdue(now) | self.recovery.overdue(now)
        return Status(
            graph.name,
            self._state(),
            graph.mechanism,
            0.0 if self.started_at is None else until - self.started_at,
            {r.id: r.status(now, overdue.get(r.id)) for r in self.roster if not r.step.in_driver},
            self.checkpoints.status(now),
            _graph=graph,
            at=self._epoch + now,
            scaling=self._autoscaler.status(self._room.waiting() or self._requests.preparing()),
            coordinator_restarts=self.wishes.wanted.restarts if self.wishes.wanted else 0,
        )

    def _state(self) -> State:
        if self.outcome:
            return self.outcome.status.state
        if self._stopping or self._drain_deadline is not None:
            return "stopping" if self._stopping else "draining"
        if not self.recovery.stable:
            return "starting" if self._is_new else "recovering"
        return "running" if self._active else "paused"

    def _take(self, event: Event) -> None:
        lives, now = self.roster.lives, self._now
        match event:
            case Heard(life=life) if life in lives:
                self._hear(lives[life], event)
            case events.Died(cause=cause, unfit=True) if self._is_new:
                self._stop("failed", TopologyError(cause))
            case events.Died(life=life, cause=cause) if life in lives:
                self._lose(lives[life], cause)
            case Stored() | StoreFailed():
                self._take_from_store(event)
            case Remembered():
                self.wishes.hear(event, now)
            case events.Abort():
                self._stop("killed")
            case _ if self._stopping:
                pass
            case Tick():
                self._check_deadlines()
            case events.Nodes():
                self._room.see(event)
                self._requests.surveyed(now)
                if error := self._launcher.place(now):
                    self._stop("failed", error)
            case Transferring(size=size):
                self.store.allow_for(size)
            case Exported():
                self._requests.exported(event, now)
            case SetActive(active=active):
                self._active = active
                self.wishes.change(now, paused=not active)
                self._order_spouts(event)
            case Drain() if self._drain_deadline is None:
                self._drain_deadline = now + self._settings.drain_timeout
                self._order_spouts(event)
                self.wishes.change(now, ending="draining")
                if self._is_new:
                    self._stop("killed")  # nothing is in flight, and open() may take minutes

    def _advance(self, *, tick: bool) -> None:
        recovery, checkpoints, now = self.recovery, self.checkpoints, self._now
        if not recovery.stable:
            if not recovery.advance(now, tick=tick):
                return
            self._go()
        if tick and self._drain_deadline is None:
            self._autoscaler.tick(now, self.status, is_active=self._active)
        if self._end_of_input.is_reached():
            exporting = self._requests.is_exporting
            if not exporting and (state := self._end_of_input.conclude(recovery.version, now)):
                self._tell_of_queues()
                self._stop(state)
        elif checkpoints.busy:
            pass
        elif checkpoints.first_is_needed:
            if now >= self.store.ready_at():
                checkpoints.begin(Purpose.FIRST, recovery.version, now)
        elif not self._requests.serve(recovery.version, now) and checkpoints.is_due(now):
            checkpoints.begin(Purpose.PERIODIC, recovery.version, now)

    def _go(self) -> None:
        """Lets tuples flow, at the end of a recovery."""
        for record in self.roster:
            self.roster.send(record, Go(paused=self.checkpoints.first_is_needed))
            if record.life:
                record.life.recent.restart()
            self._end_of_input.let_end(record, self._now)
        self._autoscaler.recovered(self._now)
        self._requests.recovered(self._now)
        self._queries.resend()

    def _stop(self, state: State, error: Exception | None = None) -> None:
        if self._stopping is None:
            if isinstance(error, TopologyFailed) and error.component and error.task is not None:
                self.roster.out.append(Log(error.component, error.task, f"Failed: {error}"))
            too_late = RuntimeError("The topology ended before it could answer.")
            self._queries.fail_all(too_late)
            self._requests.fail_all(too_late, self._now)
            self._room.withdraw()
            self._calls.close()
            self._stopping = Stopping(self.roster, self._now)
        self._stopping.decide(state, error, self._now)
        if not self._stopping.orderly:
            self._has_recorded(self._stopping)

    # Requests from users.

    def _ask(self, number: int, question: events.Question) -> None:
        if isinstance(question, events.Invoke):
            takes = self._active and self._drain_deadline is None and self._stopping is None
            refusal = None if takes else f"The topology is {self._state()}."
            return self._calls.ask(number, question, self._now, refusal)
        try:
            if self._stopping:
                raise RuntimeError("The topology is no longer running.")
            if len(self._queries.waiting) + len(self._requests.waiting) >= MAX_WAITING:
                raise RuntimeError(
                    f"{MAX_WAITING} requests are already waiting. Ask fewer at once."
                )
            if isinstance(question, events.Lookup):
                return self._queries.ask(number, question, stable=self.recovery.stable)
            return self._requests.ask(question, number, self._now)
        except (TopologyError, RuntimeError) as error:
            return self.roster.out.append(events.Reply(number, error=error))

    def _order_spouts(self, command: SetActive | Drain) -> None:
        self.recovery.standing[type(command)] = command
        self.roster.tell_spouts(command)

    # Replies from the store.

    def _take_from_store(self, reply: Stored | StoreFailed) -> None:
        request = self.store.take_reply(reply, self._now)
        if isinstance(request, Read):  # a failure here fails the savepoint alone
            return self._requests.read(reply, self._now)
        taken = self.checkpoints.answered(reply, self._now)
        if isinstance(reply, StoreFailed):
            self._judge_store(request, reply)
        elif not self._stopping:
            self.recovery.take_from_store(request, reply, self._now)
        if taken and not self._stopping:
            if plan := self._requests.round_ended(taken, reply, self._now):
                is_frozen = self.recovery.stable and self.recovery.version == taken.version
                staying = plans.staying(self.roster, plan.graph, taken) if is_frozen else set()
                self.recovery.resize(plan.graph, staying, self._now)
            self._release(taken)
        return None

    def _release(self, taken: Round) -> None:
        """Lets the tasks go on after a round that paused them. A recovery does so by itself."""
        if taken.pauses and self.recovery.stable and not self.checkpoints.first_is_needed:
            for record in self.roster if taken.freezes else self.roster.spouts():
                self.roster.send(record, Release(taken.number))

    def _judge_store(self, request: StoreRequest, failure: StoreFailed) -> None:
        """Fails the run if the store's failure is one that it cannot outlast."""
        seconds = self.store.failing_for(self._now)
        if isinstance(request, Claim) and self._is_new:
            cure = "" if failure.lasting else ". Check the location, and that it can be written."
            self._stop("failed", TopologyError(failure.reason + cure))
        elif isinstance(request, Complete):
            pass
        elif failure.lasting:
            self._stop("failed", TopologyFailed(failure.reason))
        elif seconds >= PATIENCE and self._is_waiting_for_store():
            reason = (
                f"The checkpoint store has failed for {seconds:.0f} s, and the run cannot go on "
                f"without it. {failure.reason}. The last good checkpoint is as it was."
            )
            self._stop("failed", TopologyFailed(reason))

    def _is_waiting_for_store(self) -> bool:
        recovering = self.recovery.phase in WAITING_FOR_STORE
        return recovering or self.checkpoints.first_is_needed or self._end_of_input.is_reached()

    # Messages from tasks.

    def _hear(self, record: TaskRecord, heard: Heard) -> None:
        life, report = record.life, heard.report
        assert life
        if supervision.has_emitted(life.report, report):
            record.emitted_version = self.recovery.version
        life.hear(report, self._now, self._settings.link_timeout)
        for notice in heard.notices:
            self._take_notice(record, life, notice)
        if not self.roster.is_current(record):
            return self.roster.end_life(record) if life.phase is LifePhase.STOPPED else None
        if report.positions is not None and life.phase in OPEN:
            record.positions = report.positions
        record.progress_version = max(record.progress_version, report.progress_version)
        for link in supervision.silent_links(self.roster, life, self._now):
            self._mend(record, link, f"was silent for {self._settings.link_timeout:g} s")
        if not self._stopping and (cause := supervision.overrun(self.roster, record, self._now)):
            self._lose(record, cause)
        return None

    def _take_notice(self, record: TaskRecord, life: Life, notice: messages.Notice) -> None:
        now = self._now
        match notice:
            case _ if record.life is not life:
                pass  # an earlier notice has had it killed
            case messages.Failed(error=error) if self.roster.joining.get(record.id) is record:
                self._requests.new_task_failed(error, now)
            case messages.Failed(error=error, of_store=True):
                refusal = TopologyError if self._is_new else TopologyFailed
                self._stop("failed", refusal(error.reason))
            case messages.Failed(error=error):
                self._stop("failed", error)
            case _ if trigger := _TRIGGERS.get(type(notice)):
                life.offer(trigger, now)
            case _ if self._stopping:
                pass
            case messages.Proposed():
                self.roster.send(record, self._agreements.settle(record.step.name, notice))
            case messages.Bound(port=port):
                life.slot, self._last_bound = replace(life.slot, port=port), now
                life.offer(LifeTrigger.PORT_BOUND, now)
                if self.roster.joining.get(record.id) is record:
                    self.recovery.open_ahead(record, now)
            case messages.Confirmed(version=version):
                life.confirm(version, now)
                self.recovery.confirmed(record, version, now)
            case messages.Gap():
                self._mend(record, notice, "lost a frame")
            case messages.Crashed(cause=cause) if self.roster.is_current(record):
                self._recover(record, cause)
            case messages.SnapshotTaken():
                self.checkpoints.hear(record, notice, now)
            case messages.WantsCheckpoint():
                self.checkpoints.wanted = True
            case messages.Answer():
                self._queries.hear(record.step, notice)
            case messages.Response():
                self._calls.hear(notice)
            case messages.Ending(cut_short=cut_short) if life.offer(LifeTrigger.ASKED_TO_END, now):
                life.cut_short = cut_short
                if self.recovery.stable:
                    self._end_of_input.let_end(record, now)
            case messages.Ended(cut_short=cut_short) if life.offer(LifeTrigger.ENDED, now):
                life.cut_short = cut_short

    # Faults.

    def _check_deadlines(self) -> None:
        now = self._now
        if now - self._last_tick > STALL:  # messages may be waiting unread, so judge no one yet
            self._unsure_until = now + STALL
        self._last_tick = now
        if now < self._unsure_until:
            return
        if self._drain_deadline is not None and now >= self._drain_deadline:
            return self._stop("killed")
        if self._launcher.is_survey_overdue(now):
            return self._stop("failed", TopologyFailed(NO_SURVEY))
        for record in list(self.roster.lives.values()):
            self._check_life(record)
        self._check_store()
        self.checkpoints.hurry(now)
        self._hurry_drain()
        self._room.check_lapse(now)
        return self._requests.check_deadlines(now)

    def _hurry_drain(self) -> None:
        """Has the queued tuples left in the last checkpoint, since the drain would fail soon."""
        graph, deadline = self.roster.graph, self._drain_deadline
        if deadline is None or deadline - self._now > HURRY_SHARE * self._settings.drain_timeout:
            return
        rewinds = all(step.rewinds for step in graph.steps.values() if step.is_spout)
        is_due = self.recovery.stable and self._hurried_version != self.recovery.version
        if is_due and graph.checkpointed and (self._outlasts or rewinds) and not self._stopping:
            self._hurried_version = self.recovery.version
            for step in graph.steps.values():
                self.checkpoints.overtake(step, Overtake(None))

    def _tell_of_queues(self) -> None:
        manifest = self.checkpoints.manifest
        fate = (
            "A run that resumes from it" if self._outlasts else "It ends with the run, so nothing"
        )
        for name, saved in manifest.steps.items() if manifest else ():
            if count := queues.queued_in(saved):
                text = (
                    f"The drain has left {count:,} queued tuple(s) in the last checkpoint. {fate} "
                    "will process them. To wait for them, raise drain_timeout."
                )
                task = self.roster.graph.steps[name].tasks[0]
                self.roster.out.append(Log(name, task, text, of_program=True))

    def _check_life(self, record: TaskRecord) -> None:
        if self._stopping or not (life := record.life):
            return
        late = life.reason_to_kill(self._now, self._settings.drain_timeout, self._last_bound)
        if cause := late or supervision.overrun(self.roster, record, self._now):
            # A slow close() loses nothing and cannot recur, so it does not count as a strike.
            self._lose(record, cause, strike=not late or life.phase is LifePhase.LAUNCHING)

    def _check_store(self) -> None:
        store = self.store
        just_stalled = store.has_just_stalled(self._now)
        if store.request is None or store.overdue is None or self._stopping:
            return
        if just_stalled and (taking := self.checkpoints.stalled(store.overdue, self._now)):
            self._release(taking)
        self._judge_store(store.request, store.overdue)

    def _lose(self, record: TaskRecord, cause: str, *, strike: bool = True) -> None:
        """Ends a task's life, because its process has died or must be killed."""
        step, stopping = record.step, self._stopping
        if stopping and stopping.orderly and step.closes and record.phase is LifePhase.STOPPING:
            reason = f"{cause}, before close() had returned."
            self._stop("failed", TopologyFailed(reason, step.name, record.id))
        if not self.roster.is_current(record):
            record.note_fault(cause, self._epoch + self._now)
            doing = "leaving" if record in self.roster.leaving else "starting ahead of a rescale"
            self.roster.out.append(Log(step.name, record.id, f"Lost while {doing}: {cause}"))
            return self.roster.end_life(record)
        self.roster.end_life(record)
        rewinds = self.roster.graph.checkpointed and step.rewinds
        draining = self._drain_deadline is not None
        if draining and step.is_spout and not record.allowed_to_end and not rewinds:
            self._end_of_input.lost_a_spout = True
        return self._recover(record, cause, strike=strike)

    def _mend(self, record: TaskRecord, link: Gap, what: str) -> None:
        """Recovers from a broken link as from its receiver's death, but keeps that process."""
        peer = self.roster.tasks.get(link.peer)
        current = self.roster.is_current(record)
        if peer and current and link.ends == (record.incarnation, peer.incarnation):
            self._recover(record, f"its link from {peer.step.name!r} (task {peer.id}) {what}")

    def _recover(self, record: TaskRecord, cause: str, *, strike: bool = True) -> None:
        if self._stopping:
            return
        self.recovery.fault(record, self._now)
        self._requests.interrupted(self._now)
        record.note_fault(cause, self._epoch + self._now)
        self.roster.out.append(Log(record.step.name, record.id, f"Restarting: {cause}"))
        version = self.recovery.version
        if strike and (failure := supervision.strike(self.roster, record, cause, version)):
            self._stop("failed", failure)
