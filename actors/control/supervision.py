"""Judges faults: which signs mean that a task is lost, and when its losses fail the run."""

from rainband.topology.core.errors import TopologyFailed

from ..protocol.messages import Gap
from ..protocol.reports import Report
from .lives import Life
from .roster import Roster, TaskRecord


def silent_links(roster: Roster, life: Life, now: float) -> list[Gap]:
    """Returns the links that a task reports as silent although both ends were able to send."""
    timeout = roster.graph.settings.link_timeout
    found = []
    for link in life.report.silent:
        ends = life, roster.tasks[link.peer].life if link.peer in roster.tasks else None
        if all(end and end.could_talk(max(link.ends), now, timeout) for end in ends):
            found.append(link)
    return found


def overrun(roster: Roster, record: TaskRecord, now: float) -> str | None:
    """Says why a task must be killed for passing its step's `timeout`, or returns None."""
    life, limit = record.life, record.step.timeout
    if not life or not life.is_timed or not limit:
        return None
    if (call := life.report.call) and call.seconds > limit:
        where = f", at {call.where}" if call.where else ""
        return f"{call.name}() ran past its timeout of {limit:g} s{where}"
    # A call that holds the GIL stops the reports. The margin is for a long garbage collection.
    if now - life.heard_at > limit + roster.graph.settings.link_timeout:
        return f"it gave no answer past its timeout of {limit:g} s"
    return None


def has_emitted(before: Report, now: Report) -> bool:
    """Whether a spout has had tuples in flight between two of its reports."""
    sent = [(report.counts.emitted, report.counts.replayed) for report in (before, now)]
    return sent[0] != sent[1] or now.pending > 0


def strike(roster: Roster, record: TaskRecord, cause: str, version: int) -> TopologyFailed | None:
    """Counts a fault against a task. Returns the failure, if the run cannot go on."""
    # Progress means that all tuples in flight at the task's last fault have since completed. A
    # spout that has been quiet since before then had none, unless it is the task that is lost.
    spouts = [spout for spout in roster.spouts() if not spout.allowed_to_end]
    waiting = [spout for spout in spouts if spout.progress_version <= record.struck_at]
    progressed = len(waiting) < len(spouts) and all(
        spout is not record and spout.emitted_version < record.struck_at for spout in waiting
    )
    record.strikes = 1 if progressed else record.strikes + 1
    record.struck_at = version
    finishing = next((other for other in roster if other.finishing), None)
    if finishing and roster.graph.trees:
        reason = (
            f"{cause}, after finish() of {finishing.step.name!r} had begun. What finish() "
            "emits cannot be replayed, so the output may be incomplete. Run it again."
        )
    elif record.strikes > roster.graph.settings.max_restarts:
        reason = (
            f"lost {record.strikes} time(s) with no progress in between, which is past "
            f"max_restarts. The last time, {cause}. If it is always the same, look for a tuple "
            "that crashes or hangs the process, too little memory, or a blocked port."
        )
    else:
        return None
    return TopologyFailed(reason, record.step.name, record.id)
