"""A rescale starts its new tasks first, and closes only the components that it must."""

import random
import time
from collections import Counter
from itertools import pairwise

import pytest
from arrivals import Queue, Tally, Work
from parts import Count, Staged, numbers
from seeds import SEED_COUNT
from stepping import Stepped

from rainband.actors import Faults
from rainband.actors.collect import CollectSink
from rainband.actors.control.events import Ask, Rebalance
from rainband.actors.simulation.world import World
from rainband.topology import Bolt, ListSpout, StatefulBolt, Topology

SEEDS = SEED_COUNT // 2
OPENS, CLOSES, TIMES = Counter(), Counter(), []


@pytest.fixture(autouse=True)
def _afresh():
    for record in OPENS, CLOSES, TIMES:
        record.clear()


class Model(Work):
    def __init__(self, loads=0, on_open=lambda bolt: None):
        self.seconds, self.loads, self.on_open = 0, loads, on_open

    def open(self):
        OPENS[self.task.component] += 1
        self.on_open(self)
        time.sleep(self.loads)

    def close(self):
        CLOSES[self.task.component] += 1


class Keeps(Model, Tally):
    pass


class Clock(Bolt):
    def process(self, tup):
        TIMES.append(self.now())


class Written(Staged):
    def recover(self, tokens):
        OPENS["sink"] += 1
        super().recover(tokens)


def scoring(model, route=lambda stream: stream.shuffle()):
    topology = Topology("test")
    scored = topology.bolt("model", model, inputs=route(topology.spout("queue", Queue([40]))))
    counted = topology.bolt("count", Keeps(), inputs=scored.by("key"), tasks=2)
    topology.bolt("other", Keeps(), inputs=counted.by("key"))
    topology.bolt("clock", Clock(), inputs=counted)
    topology.bolt("sink", Written(), inputs=counted, tasks=2)
    return topology


def rebalanced(topology, tasks):
    with Stepped(topology) as world:
        world.advance(12)
        OPENS.clear()
        del TIMES[:-1]
        world.handle(Ask(1, Rebalance(tasks)))
        world.run(until=lambda: world.replies)
        status = world.advance(2.5)
        assert not any(status.restarts.values())
        assert sorted(n for _, n in Staged.visible) == list(range(len(Staged.visible)))
        return world.replies[1].error, max(b - a for a, b in pairwise(TIMES))


def test_only_the_resized_step_is_reopened():
    error, gap = rebalanced(scoring(Model(loads=10)), {"count": 3})
    assert not error and gap < 0.5
    assert OPENS == {"count": 3} and CLOSES == {"count": 2}


def test_the_new_tasks_of_a_slow_step_open_while_the_old_ones_work():
    error, gap = rebalanced(scoring(Model(loads=10)), {"model": 3})
    assert not error and gap < 0.5
    assert OPENS == {"model": 2} and not CLOSES


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "route", "resized", "opens"),
    [
        (Model(on_open=lambda bolt: bolt.task.tasks_of("count")), "shuffle", "count", 1),
        (Model(on_open=lambda bolt: bolt.task.tasks_of("other")), "shuffle", "count", 0),
        (Model(on_open=lambda bolt: bolt.task.count), "shuffle", "model", 3),
        (Model(), "by", "model", 3),
    ],
)
def test_a_component_that_depends_on_the_resized_tasks_is_reopened(model, route, resized, opens):
    topology = scoring(model, lambda stream: stream.by("n") if route == "by" else stream.shuffle())
    assert not rebalanced(topology, {resized: 3})[0] and OPENS["model"] == opens


def test_a_new_task_that_cannot_open_fails_the_rebalance_alone():
    model = Model(on_open=lambda bolt: 1 / (bolt.task.index - 2))
    error, gap = rebalanced(scoring(model), {"model": 3})
    assert "nothing has changed" in str(error) and "ZeroDivisionError" in str(error) and gap < 0.5


class Ticks(StatefulBolt):
    """Emits 1, 2, 3 and so on, by its ticks and its wall timers."""

    outputs = ["n"]

    def process(self, tup):
        self.on_timer(0, 0, "")

    def on_tick(self):
        self.shared["n"] = self.shared.get("n", 0) + 1
        self.emit([self.shared["n"]])

    def on_timer(self, key, at, name):
        self.on_tick()
        self.set_timer(0, self.now() + 0.001, clock="wall")


class SlowToOpen(Count):
    def open(self):
        time.sleep(0.5)


class Idle(ListSpout):
    def end(self):
        pass


def test_ticks_and_timers_wait_from_the_barrier_until_the_rescale_is_over():
    topology = Topology("test")
    source = topology.spout("source", Idle([[0]], fields=["n"]))
    ticks = topology.bolt("ticks", Ticks(), inputs=source.by("n"), tick=0.001)
    topology.bolt("count", SlowToOpen(), inputs=ticks.by("n"))
    with Stepped(topology, ticks) as world:
        world.advance(0.7)
        world.handle(Ask(1, Rebalance({"count": 2})))
        world.advance(2)
    found = [n for (n,) in world.collect.committed()[ticks]]
    assert not world.replies[1].error and found == list(range(1, len(found) + 1)) and found[1000:]


def test_a_refused_rescale_lets_the_frozen_tasks_go_on():
    class Foreign(Tally):
        def process(self, tup):
            self.state["total"] = tup.n

    topology = scoring(Model())
    topology.bolt("foreign", Foreign(0), inputs=topology.spout("more", Queue([9])).by("key"))
    error, gap = rebalanced(topology, {"foreign": 2})
    assert "cannot go from 1 to 2" in str(error) and gap < 0.5 and not CLOSES


class Passes(Bolt):
    outputs = ["n"]

    def process(self, tup):
        time.sleep(0.004)
        self.emit(tup)


@pytest.mark.timeout(60 + SEEDS)
def test_under_tuple_trees_random_rescales_and_faults_lose_nothing():
    done = 0
    for seed in range(SEEDS):
        rng = random.Random(seed)
        topology, source = numbers(300, tasks=2, max_restarts=100, link_timeout=2, max_pending=20)
        first = topology.bolt("first", Passes(), inputs=source, tasks=2, tick=0.01)
        topology.bolt("sink", Staged(), inputs=topology.bolt("second", Passes(), inputs=first))
        faults = Faults(crashes=seed % 4, drops=seed % 2, node_drains=seed % 3, spacing=150)
        world = World(CollectSink([]).compile(topology), {}, seed, faults)
        for number, name in enumerate(rng.choices(["numbers", "first", "second", "sink"], k=4)):
            ask = Ask(number, Rebalance({name: rng.randint(1, 3)}))
            world.timeline.after(rng.random(), lambda ask=ask, world=world: world.handle(ask))
        outcome = world.run(until=lambda world=world: world.timeline.now > 200)
        world.close()
        assert outcome and outcome.status.state == "finished", f"seed {seed}: {outcome}"
        assert {n for (n,) in Staged.visible} == set(range(300)), f"seed {seed}"
        assert seed % 12 or len(Staged.visible) == 300, f"seed {seed}"
        done += sum(not reply.error for reply in world.replies.values())
    assert done > SEEDS
