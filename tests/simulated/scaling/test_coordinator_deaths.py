"""A coordinator that follows a dead one does what the user had asked of that."""

import pytest
from arrivals import Queue, counts, working
from parts import Count, Do, numbers
from stepping import Stepped

from rainband.actors import Faults, simulate
from rainband.actors.control.events import Abort, Ask, Rebalance
from rainband.actors.protocol.messages import Drain, SetActive
from rainband.actors.store.requests import Remember, Save
from rainband.topology import TopologyError

NEVER = Faults(coordinator_crashes=1, spacing=10**12)  # it only makes the topology a submitted one


def submitted(topology, *_):
    return Stepped(topology, faults=NEVER)


def revived(world, seconds=2):
    world.crash_coordinator()
    return world.advance(seconds)


def test_a_pause_and_a_rebalance_outlast_it(tmp_path):
    with submitted(*working(Queue([5]), tasks=1, checkpoints=tmp_path)) as world:
        world.advance(3)
        world.handle(SetActive(False))
        world.handle(Ask(1, Rebalance({"work": 3})))
        world.run(until=lambda: world.replies)
        for restarts in 1, 2:
            status = revived(world, 12)
            assert (status.state, status.coordinator_restarts) == ("paused", restarts)
            assert counts(status)["work"] == 3 and not status.counts["queue"].emitted
        world.handle(SetActive(True))
        world.advance(0.1)
        assert revived(world).state == "running"


@pytest.mark.parametrize("delay", [0.002, 0.05, 5])
@pytest.mark.parametrize(("event", "state"), [(Drain(), "drained"), (Abort(), "killed")])
def test_a_drain_is_completed_and_a_kill_stays(tmp_path, event, state, delay):
    with submitted(*working(Queue([50]), tasks=1, checkpoints=tmp_path)) as world:
        world.advance(3)
        world.handle(event)
        world.advance(delay)
        for _ in range(2):
            status = revived(world, 5)
            assert status.state == state and not status.counts["queue"].emitted


@pytest.mark.parametrize("state", ["finished", "failed"])
def test_an_ending_stays_and_no_task_starts_again(tmp_path, state):
    topology, source = numbers(5, checkpoints=tmp_path)
    topology.bolt("bolt", Do(lambda _, tup: 1 / (state == "finished")), inputs=source)
    with submitted(topology) as world:
        before = world.advance(5)
        files = sorted(tmp_path.iterdir())
        after = revived(world)
    assert (before.state, after.state, after.failure) == (state, state, before.failure)
    assert not world.processes and sorted(tmp_path.iterdir()) == files


def test_deaths_with_no_checkpoint_between_them_fail_the_run(tmp_path):
    with submitted(*working(Queue([5]), checkpoints=tmp_path, max_restarts=2)) as world:
        world.advance(12)
        assert [revived(world, 12).state for _ in range(4)] == ["running"] * 4
        for _ in range(3):
            world.crash_coordinator()
            world.run(until=lambda: world.coordinator.wishes.is_claimed)
        assert "coordinator has died 3 time(s)" in world.advance(1).failure


def test_one_that_was_only_cut_off_can_store_nothing(tmp_path):
    with submitted(*working(Queue([5]), checkpoints=tmp_path)) as world:
        world.advance(3)
        store, wanted = world.store, world.coordinator.wishes.wanted
        revived(world)
        files = {path: path.read_bytes() for path in tmp_path.glob("manifest-*")}
        for failure in store.perform(Save(2**60, {})), store.remember(Remember(wanted)).failure:
            assert "A newer run has taken over" in failure.reason
        assert {path: path.read_bytes() for path in tmp_path.glob("manifest-*")} == files
        assert revived(world).state == "running"


def test_watermarks_are_reset_only_by_the_first(tmp_path):
    with submitted(*working(Queue([5]), checkpoints=tmp_path, reset_watermarks="queue")) as world:
        world.advance(3)
        revived(world)
        assert not world.coordinator.roster.graph.settings.reset_watermarks


@pytest.mark.parametrize("seed", range(10))
def test_simulate_stays_exact_through_deaths_and_drains(tmp_path, seed):
    topology, source = numbers(2000, checkpoints=tmp_path, checkpoint_interval=0.001, max_pending=9)
    counted = topology.bolt("count", Count(), inputs=source.by("n"), tasks=3)
    faults = Faults(coordinator_crashes=2, node_drains=1, spacing=20)
    result = simulate(topology, collect=[source, counted], seed=seed, faults=faults)
    assert dict(result[counted]) == dict.fromkeys(range(2000), 1)
    assert result[source] == [(n,) for n in range(2000)]


def test_it_needs_a_location():
    with pytest.raises(TopologyError, match="only with checkpoints="):
        simulate(numbers(1)[0], faults=Faults(coordinator_crashes=1))
