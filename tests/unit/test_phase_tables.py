"""The tables of transitions, apart from the code that follows them."""

import pytest

from rainband.actors.control import checkpoints, lives, recovery, requests
from rainband.actors.control.lives import LifePhase
from rainband.actors.phases import Machine
from rainband.actors.task.spout import phases


@pytest.mark.parametrize(
    "table",
    [
        lives.TRANSITIONS,
        recovery.TRANSITIONS,
        checkpoints.TRANSITIONS,
        requests.TRANSITIONS,
        phases.FLOW,
        phases.READING,
    ],
)
def test_a_table_uses_every_trigger_and_reaches_every_phase_from_the_first(table):
    phase, trigger = next(iter(table))
    reached = {next(iter(type(phase)))}
    while more := {after for (before, _), after in table.items() if before in reached} - reached:
        reached |= more
    assert reached == set(type(phase))
    assert {trigger for _, trigger in table} == set(type(trigger))


def test_every_phase_in_which_a_task_is_awaited_has_one_deadline():
    killed, reported = lives.KILLED_WHEN_LATE.keys(), lives.REPORTED_WHEN_LATE.keys()
    not_awaited = {"IDLE", "RUNNING", "ENDING", "ENDED", "COMMITTED", "STOPPED"}
    assert not killed & reported
    assert {phase.name for phase in set(LifePhase) - killed - reported} == not_awaited


def test_a_late_message_changes_nothing_but_a_wrong_action_raises():
    life = Machine(lives.TRANSITIONS, LifePhase.HALTING, 5.0)
    assert not life.offer(lives.LifeTrigger.ENDED, 6.0)
    with pytest.raises(AssertionError, match="OPENING_SENT is not allowed in LifePhase"):
        life.move(lives.LifeTrigger.OPENING_SENT, 7.0)
    assert (life.phase, life.since) == (LifePhase.HALTING, 5.0)
    life.move(lives.LifeTrigger.HALTED, 8.0)
    assert (life.previous, life.phase, life.since) == (LifePhase.HALTING, LifePhase.IDLE, 8.0)
