"""Commits and drains go on behind a bolt that has turned slow."""

import time

import pytest
from keeping_keys import manifests
from parts import Staged
from stepping import Stepped

from rainband.actors import simulate
from rainband.actors.control.events import Ask, Rebalance, Savepoint
from rainband.actors.protocol.messages import Drain
from rainband.actors.store import queues
from rainband.topology import (
    Grouping,
    ListSpout,
    StatefulBolt,
    Topology,
    TopologyError,
    Tumbling,
    agg,
)

ROWS = [(n % 10, n) for n in range(6000)]
PAUSE = [0.0]


class Paced(ListSpout):
    def next_tuple(self):
        time.sleep(0.001)
        super().next_tuple()


class Number(StatefulBolt):
    """Numbers each key's tuples, which shows any that is lost, doubled or out of order."""

    outputs = ["n", "place"]

    def process(self, tup):
        time.sleep(PAUSE[0])
        self.state[tup.key] = place = self.state.get(tup.key, -1) + 1
        self.emit([tup.n, place])


class Kept(Staged):
    def __init__(self):
        pass  # so that one run does not clear what the last has written


def numbering(location, *, tasks=2, readers=1, fields=("key", "n"), route=None, **settings):
    topology = Topology("test", checkpoints=location, **settings)
    source = topology.spout("source", Paced(ROWS, fields=fields), tasks=readers)
    inputs = route(source) if route else source.by("key")
    numbered = topology.bolt("number", Number(), inputs=inputs, tasks=tasks)
    topology.bolt("sink", Kept(), inputs=numbered)
    return topology


@pytest.fixture(autouse=True)
def _afresh():
    Staged()
    PAUSE[0] = 0


def fall_behind(world):
    world.advance(1.5)
    PAUSE[0] = 0.1
    status = world.advance(20)
    assert status.counts["source"].emitted - status.counts["number"].executed > 1000
    return status


def assert_resumes_exactly(location, **options):
    PAUSE[0] = 0
    simulate(numbering(location, **options))
    assert sorted(Staged.visible) == [(n, n // 10) for _, n in ROWS]


@pytest.mark.slow
@pytest.mark.parametrize("tasks", [1, 2, 3])
def test_output_is_committed_meanwhile_and_the_queue_is_resumed(tmp_path, tasks):
    with Stepped(numbering(tmp_path)) as world:
        status = fall_behind(world)
        assert status.checkpoints.age < 5 and status.checkpoints.queued > 1000
        assert len(Staged.visible) > status.counts["number"].executed - 150
        world.crash(world.process("number", 0).life)
        assert world.advance(10).checkpoints.completed > status.checkpoints.completed
    assert_resumes_exactly(tmp_path, tasks=tasks)


def test_a_rebalance_shares_the_queue_out(tmp_path):
    with Stepped(numbering(tmp_path)) as world:
        fall_behind(world)
        world.handle(Ask(1, Rebalance({"number": 5})))
        status = world.advance(15)
        assert len(world.coordinator.roster.of("number")) == 5 and status.checkpoints.queued
    assert_resumes_exactly(tmp_path, tasks=5)


def test_a_drain_ends_in_time_and_leaves_the_queue_to_the_next_run(tmp_path):
    with Stepped(numbering(tmp_path, drain_timeout=10)) as world:
        fall_behind(world)
        world.handle(Drain())
        status = world.advance(10)
    assert status.state == "drained" and status.checkpoints.queued > 1000
    assert_resumes_exactly(tmp_path)


def test_a_savepoint_waits_for_the_queue_and_holds_none_of_it(tmp_path):
    with Stepped(numbering(tmp_path / "live")) as world:
        fall_behind(world)
        world.handle(Ask(1, Savepoint(str(tmp_path / "saved"))))
        world.advance(15)
        assert 1 not in world.replies
        PAUSE[0] = 0
        world.run(until=lambda: 1 in world.replies)
    (saved,) = manifests(tmp_path / "saved")
    assert not any(map(queues.queued_in, saved.steps.values()))


def test_a_queue_is_refused_by_a_step_whose_input_has_changed(tmp_path):
    with Stepped(numbering(tmp_path)) as world:
        fall_behind(world)
    with pytest.raises(TopologyError, match=r"'number'.* fields key, n, and now .* fields n, key"):
        simulate(numbering(tmp_path, fields=("n", "key")))
    assert_resumes_exactly(tmp_path)


class ByRemainder(Grouping):
    def choose(self, tup, targets):
        return targets[tup.key % len(targets)]


def by_rest(stream):
    return stream.custom(ByRemainder())


def test_a_queue_that_cannot_be_shared_out_is_refused_with_other_tasks(tmp_path):
    with Stepped(numbering(tmp_path, route=by_rest)) as world:
        fall_behind(world)
    with pytest.raises(TopologyError, match="cannot be shared out anew"):
        simulate(numbering(tmp_path, route=by_rest, readers=2))
    assert_resumes_exactly(tmp_path, route=by_rest)


class Endless(Paced):
    def end(self):
        pass


class Remind(StatefulBolt):
    """Emits each quiet key once the watermark has reached 25."""

    outputs = ["key"]

    def process(self, tup):
        if tup.key == "busy":
            time.sleep(PAUSE[0])
        else:
            self.state[tup.key] = 25

    def on_watermark(self, time):
        for key, due in list(self.state.items()):
            if due <= time:
                self.emit([key], time=due)
                del self.state[key]


def test_results_that_are_due_after_a_rebalance_come_before_the_watermark(tmp_path):
    """A new task gets keys from the slow task, which is before 25, and from one that is past it."""
    rows = [(f"quiet {n}", 0) for n in range(30)] + [("busy", n / 100) for n in range(3200)]
    topology = Topology("test", checkpoints=tmp_path)
    source = topology.spout("source", Endless(rows, fields=("key", "t")), event_time="t")
    reminded = topology.bolt("remind", Remind(), inputs=source.by("key"), tasks=2)
    counts = reminded.window(Tumbling(10)).aggregate(n=agg.count(), name="counts")
    topology.bolt("sink", Kept(), inputs=counts)
    with Stepped(topology) as world:
        world.advance(1.5)
        PAUSE[0] = 0.1
        assert world.advance(20).checkpoints.queued > 1000
        world.handle(Ask(1, Rebalance({"remind": 5})))
        assert world.advance(15).checkpoints.queued and 1 in world.replies
        PAUSE[0] = 0
        world.advance(10)
    assert [row[-1] for row in Staged.visible] == [30]
