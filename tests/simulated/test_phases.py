"""What the coordinator does when a phase fails or passes its deadline."""

import math
import time

import pytest
from parts import Count, Do, Endless, Staged, forward
from stepping import Stepped

from rainband.actors import Simulation
from rainband.actors.control.events import Ask, Rebalance, Savepoint, Survey
from rainband.actors.store.requests import Claim, Complete, Export, Load, Save, Verify
from rainband.actors.task.parts.courier import Courier
from rainband.topology import ListSpout, Spout, Topology, TopologyError, Tumbling, agg


class Latest(Spout):
    """Reads a source that gains a record every 0.1 s. With no position, it starts at the newest."""

    outputs = ["n"]
    emitted = []

    def open(self):
        self.next = int(self.now() * 10)

    def next_tuple(self):
        if self.next < int(self.now() * 10):
            self.emitted.append(self.next)
            self.emit([self.next])
            self.next += 1

    def positions(self):
        return {0: self.next}

    def seek(self, positions):
        self.next = positions[0]


class Slow(Endless):
    def next_tuple(self):
        time.sleep(0.5)
        super().next_tuple()


class Blocking(Stepped):
    """A world whose store blocks in the next request of one class, until `unblock`."""

    blocks, blocked = (), None

    def _use_store(self, store, request):
        if isinstance(request, self.blocks):
            self.blocks, self.blocked = (), request
        else:
            super()._use_store(store, request)

    def unblock(self):
        super()._use_store(self.store, self.blocked)


def latest(location, guarantee="exactly_once"):
    Latest.emitted.clear()
    topology = Topology("test", guarantee=guarantee, checkpoints=location)
    topology.bolt("sink", Staged(), inputs=topology.spout("source", Latest()))
    return topology


def counting(location, spout=None, **settings):
    topology = Topology("test", checkpoints=location, **settings)
    source = topology.spout("source", spout or Slow())
    topology.bolt("count", Count(), inputs=source.by("n"))
    return topology


def test_spouts_wait_while_the_first_checkpoint_fails():
    with Stepped(latest(None)) as world:
        world.store_failures_due = 3
        status = world.advance(1.2)
        assert status.checkpoints.failed and not status.checkpoints.completed
        world.crash(world.process("source", 0).life)
        status = world.advance(10)
    assert not world.store_failures_due and status.restarts["source"] == 1
    written, first = [n for (n,) in Staged.visible], min(Latest.emitted)
    assert len(written) > 50 and written == [*range(first, first + len(written))]


def test_under_tuple_trees_a_lasting_first_checkpoint_comes_before_any_tuple(tmp_path):
    with Stepped(latest(tmp_path, "at_least_once")) as world:
        world.store_failures_due = 3
        status = world.advance(3.2)
        assert status.checkpoints.failed == 3 and not Latest.emitted
        assert world.advance(2).checkpoints.completed and len(Latest.emitted) > 40


def test_a_spout_that_now_rewinds_waits_for_a_checkpoint_of_its_positions(tmp_path):
    class Forgetful(Spout):
        outputs = ["n"]

        def next_tuple(self):
            pass

    with Stepped(counting(tmp_path, Forgetful())) as world:
        assert world.advance(2).checkpoints.completed
    Latest.emitted.clear()
    with Stepped(counting(tmp_path, Latest())) as world:
        world.store_failures_due = 2
        assert world.advance(1.9).checkpoints.failed == 2 and not Latest.emitted


def test_a_first_checkpoint_that_keeps_failing_fails_the_run():
    with Stepped(latest(None)) as world:
        world.store_failures_due = math.inf
        assert world.advance(115).state == "running"
        assert "cannot go on without it" in world.advance(10).failure and not Latest.emitted


@pytest.mark.parametrize("guarantee", ["at_least_once", "exactly_once"])
@pytest.mark.parametrize(("hangs", "tasks"), [(1, 1), (0, 1), (0, 3)])
def test_a_rebalance_goes_on_past_a_close_that_hangs(guarantee, hangs, tasks):
    def close(bolt):
        if bolt.task.index == hangs and not bolt.task.reopened:
            time.sleep(1e6)

    topology = Topology("test", guarantee=guarantee, drain_timeout=10, max_restarts=0)
    source = topology.spout("source", Slow())
    bolt = Do(lambda bolt, tup: bolt.emit(tup), close=close)
    passed = topology.bolt("bolt", bolt, inputs=source.by("n"), tasks=2)
    topology.bolt("sink", Staged(), inputs=passed)
    with Stepped(topology) as world:
        world.advance(3)
        world.handle(Ask(0, Rebalance({"bolt": tasks})))
        assert world.advance(9).state == "recovering" and not world.replies
        status = world.advance(9)
        assert status.state == "running" and world.replies[0].error is None
    assert len(status.steps["bolt"].tasks) == tasks
    assert "close() took over drain_timeout" in status.errors[0].message
    assert len(Staged.visible) > 12 and sorted(Staged.visible) == [
        (n,) for n in range(len(Staged.visible))
    ]


@pytest.mark.parametrize("request_", [Claim, Load, Verify, Save])
def test_a_store_that_blocks_fails_a_run_that_needs_it_in_two_minutes(tmp_path, request_):
    with Blocking(counting(tmp_path)) as world:
        if request_ is not Claim:
            world.advance(2)
        world.blocks = request_
        if request_ is not Claim:
            world.advance(2)
            world.crash(world.process("count", 0).life)
        assert not world.advance(110).is_over and isinstance(world.blocked, request_)
        assert "has not answered" in world.advance(20).failure


@pytest.mark.parametrize(("request_", "state"), [(Save, "failed"), (Complete, "finished")])
def test_a_store_that_blocks_at_the_end_of_input_lets_the_run_end(tmp_path, request_, state):
    topology = counting(tmp_path, ListSpout([[1]], fields=["n"]), checkpoint_interval=1000)
    with Blocking(topology) as world:
        world.run(until=lambda: world.coordinator.status(0).checkpoints.completed)
        world.blocks = request_
        assert world.advance(130).state == state and isinstance(world.blocked, request_)


def test_a_run_outlasts_a_blocked_checkpoint_and_commits_it_when_it_lands(tmp_path):
    topology = Topology("test", guarantee="exactly_once", checkpoints=tmp_path)
    topology.bolt("sink", Staged(), inputs=topology.spout("source", Slow()))
    with Blocking(topology) as world:
        world.advance(2)
        world.blocks = Save
        world.advance(2)
        world.handle(Ask(0, Rebalance({"sink": 2})))
        status = world.advance(130)
        assert status.state == "running" and "has not answered" in status.checkpoints.error
        assert isinstance(world.replies[0].error, OSError)
        world.unblock()
        assert world.advance(3).checkpoints.error is None
    assert len(Staged.visible) > 250 and Staged.visible == [
        (n,) for n in range(len(Staged.visible))
    ]


def test_a_rebalance_whose_checkpoint_blocks_fails_and_lets_the_spouts_go_on(tmp_path):
    with Blocking(counting(tmp_path, checkpoint_interval=1000)) as world:
        world.advance(2)
        world.blocks = Save
        world.handle(Ask(0, Rebalance({"count": 2})))
        emitted = world.advance(125).counts["source"].emitted
        assert "nothing has changed" in str(world.replies[0].error)
        world.unblock()
        status = world.advance(10)
    assert len(status.steps["count"].tasks) == 1 and status.counts["source"].emitted > emitted + 15


def test_a_savepoint_to_a_place_that_blocks_holds_up_no_checkpoint(tmp_path):
    with Blocking(counting(tmp_path / "checkpoints")) as world:
        world.blocks = Export
        world.handle(Ask(0, Savepoint(str(tmp_path / "first"))))
        assert world.advance(60).checkpoints.age < 3 and isinstance(world.blocked, Export)
        assert world.advance(70).state == "running"
        assert "has not answered" in str(world.replies[0].error)
        world.handle(Ask(1, Savepoint(str(tmp_path / "second"))))
        world.advance(5)
        assert "still being written" in str(world.replies[1].error)
        world.unblock()
        world.advance(1)
        world.handle(Ask(2, Savepoint(str(tmp_path / "third"))))
        world.advance(5)
        assert world.replies[2].error is None


def test_a_ray_that_lists_no_nodes_fails_a_rebalance_and_then_a_recovery():
    class Unanswered(Stepped):
        def _carry_out(self, instruction):
            if not (isinstance(instruction, Survey) and self.coordinator.started_at):
                super()._carry_out(instruction)

    with Unanswered(counting(None)) as world:
        world.advance(2)
        world.handle(Ask(0, Rebalance({"count": 2})))
        assert world.advance(130).checkpoints.age < 3
        assert "has not listed its nodes" in str(world.replies[0].error)
        world.crash(world.process("count", 0).life)
        assert world.advance(110).state == "recovering"
        assert "has not listed its nodes" in world.advance(20).failure


@pytest.mark.parametrize("seconds", [50, 130], ids=["slow", "blocked"])
def test_an_upload_may_take_any_time_while_it_moves(tmp_path, monkeypatch, seconds):
    class Large(Count):
        def open(self):
            self.shared.setdefault("padding", bytes(20 << 20))

    def each(self, chunks):
        for chunk in quick(self, chunks):
            yield chunk
            time.sleep(seconds)

    quick = Courier.each
    monkeypatch.setattr(Courier, "each", each)
    topology = Topology("test", checkpoints=tmp_path, checkpoint_interval=1000)
    topology.bolt("count", Large(), inputs=topology.spout("source", Slow()).by("n"))
    with Stepped(topology) as world:
        status = world.advance(305 if seconds == 50 else 125)
    if seconds == 50:
        assert status.checkpoints.completed == 1 and not status.checkpoints.failed
        assert status.checkpoints.seconds > 250
    else:
        assert "has not answered for 12" in status.failure


@pytest.mark.parametrize(
    ("callback", "said"), [("open", "open"), ("flush", "barrier"), ("process", "rollback")]
)
def test_the_status_names_a_task_that_holds_up_a_phase(callback, said):
    def hang(bolt, *_):
        if not bolt.task.reopened:
            time.sleep(200)

    callbacks = {"process": lambda bolt, tup: bolt.emit(tup), callback: hang}
    topology = Topology("test", guarantee="exactly_once")
    slow = topology.bolt("slow", Do(**callbacks), inputs=topology.spout("source", Slow()))
    topology.bolt("after", forward(), inputs=slow)
    with Stepped(topology) as world:
        world.advance(3)
        if callback == "process":
            world.crash(world.process("after", 0).life)
        assert not world.advance(100).problems
        status = world.advance(30)
        assert list(status.problems) == ["slow"] and said in status.problems["slow"]
        assert status.steps["slow"].problem == status.problems["slow"]
        status = world.advance(80)
        assert status.state == "running" and not status.problems and not status.restarts["slow"]


@pytest.mark.parametrize("windowed", [False, True])
def test_an_aggregate_with_no_key_keeps_its_one_task(windowed):
    topology = Topology("test")
    rows = topology.spout("rows", ListSpout([], fields=["n"]))
    grouped = rows.window(Tumbling(1000)) if windowed else rows
    total = grouped.aggregate(n=agg.count(), name="total")
    with Simulation(topology, feed=[rows], collect=[total]) as simulation:
        with pytest.raises(TopologyError, match=r"'total' has no key.*by\("):
            simulation.rebalance({"total": 2})
        simulation.rebalance({"total": 1})
        simulation.send(rows, [[1], [2]])
        assert [row.n for row in simulation.finish()[total]] == [2]
