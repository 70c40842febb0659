"""Tasks that fit nowhere ask for nodes, leave those that drain, and let idle ones go."""

from dataclasses import replace

import pytest
from arrivals import Queue, Work, counts, working
from parts import numbers
from stepping import Stepped

from rainband.actors.control.events import Ask, Rebalance, Savepoint
from rainband.actors.control.scheduler import Node
from rainband.topology import Auto, agg
from rainband.topology.core.graph import Demand

ONE_CPU = {"cpus": 1}


def node(number, cpus):
    resources = {"CPU": cpus}
    return Node(f"n{number}", f"h{number}", resources, resources, has_driver=not number)


def on(nodes, topology, *, can_grow):
    world = Stepped(topology)
    world.nodes, world.can_grow = [node(*pair) for pair in enumerate(nodes)], can_grow
    return world


def used(world):
    return {slot.node for slot in world.coordinator.assignment().values()}


@pytest.mark.long
def test_auto_asks_for_room_while_the_old_tasks_go_on_and_gives_the_node_back(tmp_path):
    topology, _ = working(Queue([25, 25, 25, 3]), needs=ONE_CPU, tasks=Auto(1, 4))
    with on([1], topology, can_grow=True) as world:
        status = world.advance(60)
        assert world.wanted_room == (Demand({"CPU": 1}),) * 3 and status.checkpoints.age < 11
        assert status.scaling.waiting.startswith("Waiting for Ray's autoscaler")
        world.handle(Ask(1, Savepoint(str(tmp_path))))
        world.advance(2)
        assert not world.replies[1].error
        world.nodes = [*world.nodes, node(1, 4)]
        status = world.advance(15)
        assert counts(status)["work"] == 4 and not world.wanted_room and not status.scaling.waiting
        status = world.advance(420)
        assert counts(status)["work"] == 1 and used(world) == {"n0"}


@pytest.mark.long
def test_a_scale_down_moves_the_rest_off_a_node_that_is_not_needed():
    topology, _ = working(Queue([25, 25, 12]), needs=ONE_CPU, tasks=Auto(1, 4))
    with on([2, 2], topology, can_grow=True) as world:
        assert counts(world.advance(100))["work"] == 4
        before = world.coordinator.assignment()
        status = world.advance(300)
        assert len({before[task].node for task in status.steps["work"].tasks}) == 2
        assert counts(status)["work"] == 2 and used(world) == {"n0"}


def test_with_no_autoscaler_auto_takes_what_fits_and_says_why_it_stops():
    with on([3], working(Queue([80]), needs=ONE_CPU)[0], can_grow=False) as world:
        status = world.advance(60)
    assert counts(status)["work"] == 3 and "it needs 1 CPU" in status.scaling.held["work"]


@pytest.mark.slow
@pytest.mark.parametrize("can_grow", [False, True])
def test_a_start_and_a_rebalance_wait_for_a_node_only_if_one_may_come(can_grow):
    with on([1], working(Queue([1]), needs=ONE_CPU, tasks=2)[0], can_grow=can_grow) as world:
        assert world.advance(300).state == ("starting" if can_grow else "failed")
        world.nodes = [*world.nodes, node(1, 1)]
        assert world.advance(2).state == ("running" if can_grow else "failed")
    with on([2], working(Queue([1]), needs=ONE_CPU, tasks=2)[0], can_grow=can_grow) as world:
        world.advance(1)
        world.handle(Ask(1, Rebalance({"work": 3})))
        assert world.advance(500).checkpoints.age < 11 and bool(world.replies) != can_grow
        assert world.advance(110).state == "running" and not world.wanted_room
        assert "does not fit" in str(world.replies[1].error)


class Loads(Work):
    def open(self):
        self.sleep(10)


@pytest.mark.slow
@pytest.mark.parametrize("has_room", [True, False])
def test_tasks_leave_a_draining_node_with_no_failure_counted(has_room):
    topology, work = working(Queue([10]), tasks=2, needs=ONE_CPU, readers=2)
    topology.bolt("model", Loads(0), inputs=work, tasks=2)
    with on([1, 1], topology, can_grow=True) as world:
        world.advance(20)
        world.drain_node(world.nodes[1], 60)
        if not has_room:
            added = world.nodes.pop()
            assert world.advance(20).scaling.waiting and world.wanted_room
            world.nodes = [*world.nodes, added]
        world.advance(25)
        assert "n1" not in used(world)
        status = world.advance(40)
    assert not any(status.restarts.values()) and status.steps["queue"].backlog < 10
    assert list(map(str, status.scaling.decisions)) == [
        "Moved tasks: Ray is draining the node at h1."
    ]
    assert status.counts["work"].executed == pytest.approx(status.counts["queue"].emitted, abs=10)


def planned(topology):
    steps = topology._compile([], "", {}).graph.steps.values()
    return {step.names: dict(step.demand.resources) for step in steps}


def test_fluent_steps_reserve_what_they_are_told_and_fuse_only_if_that_agrees():
    topology, source = numbers(1, tasks=2)
    scored = source.filter(bool).map(len, outputs="n", gpus=0.5, labels={"zone": "a"})
    more = scored.assign(cpus=2, memory=lambda tup: tup.n)
    more.by("n").aggregate(cpus=agg.sum("memory"), memory=10**6)
    assert planned(topology) == {
        ("numbers",): {},
        ("filter", "map"): {"GPU": 0.5},
        ("assign", "aggregate/partial"): {"CPU": 2},
        ("aggregate",): {"memory": 10**6},
    }
    assert replace(topology._steps["map"].demand, resources={}) == Demand({}, {"zone": "a"})
    with pytest.raises(TypeError, match=r"'cpu'\. Did you mean 'cpus'"):
        source.filter(bool, cpu=1)
