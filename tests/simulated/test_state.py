"""Managed state, timers, sinks and questions, stepped in the simulator."""

import math
import threading
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from parts import Count, Do, Endless, Quiet, Staged, forward, numbers
from stepping import Stepped

from rainband.actors import Faults, Simulation, simulate
from rainband.actors.control.events import Ask, Rebalance
from rainband.topology import (
    ListSpout,
    Spout,
    StatefulBolt,
    Topology,
    TopologyError,
    TopologyFailed,
)
from rainband.topology.connectors import TextSpout


class Keep(StatefulBolt):
    """A stateful bolt made of functions, each given the bolt first."""

    outputs = ["n"]

    def __init__(self, process, ttl=None, **callbacks):
        self.state_ttl = ttl
        self.callbacks = {"process": process, **callbacks}

    def call(self, name, *args):
        self.callbacks.get(name, lambda *_: None)(self, *args)

    def open(self):
        self.call("open")

    def process(self, tup):
        self.call("process", tup)

    def on_timer(self, *timer):
        self.call("on_timer", *timer)


def fed(bolt, *, tasks=2, by=True, fields=("n",), spout=None, **settings):
    topology = Topology("test", **settings)
    source = topology.spout("source", ListSpout([], fields=fields), **(spout or {}))
    out = topology.bolt("bolt", bolt, inputs=source.by("n") if by else source, tasks=tasks)
    return Simulation(topology, collect=[out], feed=[source]), out


def test_values_changed_in_place_survive_crashes_once_each():
    sim, _ = fed(Keep(lambda b, t: b.state.setdefault(t.n, []).append(t.v)), fields=["n", "v"])
    sim.send("source", [[1, "a"], [2, "b"]])
    sim.advance(2)
    sim.send("source", [[1, "c"]])
    for component, index in [("bolt", 0), ("bolt", 1), ("source", 0)]:
        sim.crash(component, index)
        assert sim.state("bolt") == {1: ["a", "c"], 2: ["b"]}
    assert sim.status().mechanism == "checkpoints"
    assert sim.status().restarts == {"source": 1, "bolt": 2}


def test_a_rollback_reopens_live_tasks_in_their_processes():
    sim, out = fed(Keep(lambda b, t: b.emit([(b.task.incarnation, b.task.index)])))
    sim.send("source", [[n] for n in range(9)])
    before, survivor = {n for (n,) in sim.take(out)}, sim._world.process("bolt", 1)
    sim.crash("bolt", 0)
    sim.send("source", [[n] for n in range(9)])
    assert min(n for (n,) in sim.take(out)) > max(before)
    assert sim._world.process("bolt", 1) is survivor


def test_rebalance_and_query_follow_the_keys():
    sim, out = fed(Count())
    expected = Counter()
    for tasks in (5, 1, 3):
        sim.send("source", [[n % 40] for n in range(100)])
        expected.update(n % 40 for n in range(100))
        sim.rebalance({"bolt": tasks})
        assert len(sim.status().tasks) == tasks + 1
        assert all(sim.query("bolt", key) == count for key, count in expected.items())
    assert sim.query(out, 3.0) == 9 and sim.query("bolt", "absent", default=0) == 0
    result = sim.finish()
    assert dict(result[out]) == expected and result.counts["bolt"].executed == 300
    assert not any(result.restarts.values())
    with pytest.raises(RuntimeError, match="no longer running"):
        sim.query("bolt", 1)


@pytest.mark.parametrize(
    ("process", "by", "cause"),
    [
        (lambda b, t: b.state.update({"total": 1}), True, "the key 'total'"),
        (lambda b, t: b.state.update({t.n: 1, -t.n: 1}), True, "the key -1"),
        (lambda b, t: b.set_timer("all", 2e9, clock="wall"), True, "the key 'all'"),
        (lambda b, t: b.state.update({t.n: 1}), False, r"grouped with \.by"),
    ],
)
def test_state_that_is_not_keyed_by_the_grouping_is_never_divided(process, by, cause):
    sim, _ = fed(Keep(process), tasks=1, by=by)
    sim.send("source", [[1]])
    sim.crash("bolt")
    for ask in (lambda: sim.rebalance({"bolt": 2}), lambda: sim.query("bolt", 1)):
        with pytest.raises(TopologyError, match=cause):
            ask()
    sim.send("source", [[2]])
    assert len(sim.status().tasks) == 2 and sim.finish().counts["source"].emitted >= 2


def test_bad_questions_are_refused():
    sim, _ = fed(forward())
    for ask, cause in [
        (lambda: sim.query("bolt", 1), "no StatefulBolt"),
        (lambda: sim.query("blot", 1), "Did you mean 'bolt'"),
        (lambda: sim.rebalance({"bolt": 0}), "1 or more"),
        (lambda: sim.rebalance({"bolt": 5000}), "needs a port"),
        (lambda: sim.rebalance(3), "must be like"),
    ]:
        with pytest.raises(TopologyError, match=cause):
            ask()


@pytest.mark.parametrize("guarantee", ["at_least_once", "at_most_once", "exactly_once"])
@pytest.mark.parametrize("step", ["numbers", "slow"])
def test_a_rebalance_in_mid_stream_neither_loses_nor_repeats(guarantee, step):
    class Paced(ListSpout):
        def next_tuple(self):
            super().next_tuple()
            time.sleep(0.01)

    topology = Topology("test", guarantee=guarantee)
    source = topology.spout("numbers", Paced([[n] for n in range(900)], fields=["n"]), tasks=2)
    out = topology.bolt("slow", forward(), inputs=source, tasks=2)
    with Stepped(topology, out) as world:
        for number, tasks in enumerate([3, 1]):
            world.advance(1)
            world.handle(Ask(number, Rebalance({step: tasks})))
        assert world.advance(60).state == "finished"
        assert [reply.error for reply in world.replies.values()] == [None, None]
        assert sorted(world.collect.rows[out]) == [(n,) for n in range(900)]


def test_shared_state_reaches_the_tasks_that_a_rebalance_adds():
    def process(bolt, tup):
        if tup._input == "rates":
            bolt.shared[tup.n] = tup.rate
        else:
            bolt.state[tup.n] = bolt.shared["eur"] * tup.n

    topology = Topology("test")
    rates = topology.spout("rates", ListSpout([["eur", 2]], fields=["n", "rate"]))
    amounts = topology.spout("amounts", Quiet())
    topology.bolt("convert", Keep(process), inputs={"rates": rates.all(), "n": amounts.by("n")})
    sim = Simulation(topology, feed=["amounts"])
    sim.rebalance({"convert": 4})
    sim.send("amounts", [[n] for n in range(20)])
    assert sim.state("convert") == {n: 2 * n for n in range(20)}


def test_a_key_expires_when_it_has_not_been_used_for_its_ttl():
    sim, _ = fed(Keep(lambda b, t: b.state.setdefault(t.n, []).append(1), ttl=timedelta(days=1)))
    sim.send("source", [[1], [2]])
    sim.advance(timedelta(hours=20))
    sim.send("source", [[2]])
    sim.rebalance({"bolt": 3})
    sim.advance(timedelta(hours=5))
    sim.crash("bolt")
    assert sim.state("bolt") == {2: [1, 1]}
    sim.advance(timedelta(hours=19, seconds=1))
    assert sim.state("bolt") == {}


def test_wall_timers_move_cancel_and_survive():
    def process(bolt, tup):
        if tup.after is None:
            bolt.cancel_timer(tup.n, name="due")
        else:
            bolt.set_timer(tup.n, bolt.now() + tup.after, name="due", clock="wall")

    def on_timer(bolt, key, at, name):
        bolt.emit([(key, name, round(bolt.now() - at, 1))])

    sim, out = fed(Keep(process, on_timer=on_timer), fields=["n", "after"])
    sim.send("source", [[1, 10], [2, 10], [3, 10], [4, 1e6], [2, 30], [3, None]])
    assert sim.take(out) == []
    sim.crash("bolt")
    sim.rebalance({"bolt": 3})
    sim.advance(20)
    assert sim.take(out) == [((1, "due", 0),)]
    sim.advance(20)
    assert sim.take(out) == [((2, "due", 0),)]
    sim.finish()
    assert [tup.n[0] for tup in sim.take(out)] == [4]


def test_event_timers_run_in_order_and_one_that_repeats_stops_at_the_end():
    def on_timer(bolt, key, at, name):
        bolt.emit([at])
        bolt.set_timer(key, at + timedelta(seconds=10))

    start = datetime(1960, 1, 1, tzinfo=UTC)
    bolt = Keep(lambda b, t: t.n and b.set_timer(t.n, t.at), on_timer=on_timer)
    sim, out = fed(bolt, tasks=1, fields=["n", "at"], spout={"event_time": "at", "lag": 5})
    sim.send("source", [[1, start], [0, start + timedelta(seconds=4)]])
    assert sim.take(out) == []
    sim.send("source", [[0, start + timedelta(seconds=25)]])
    rows = sim.take(out)
    assert [(t.n - start).seconds for t in rows] == [0, 10, 20]
    assert [t._time for t in rows] == [t.n.timestamp() for t in rows]
    assert len(sim.finish()[out]) == 4


@pytest.mark.parametrize(
    ("bolt", "cause"),
    [
        (
            Keep(lambda b, t: b.state.update({1: 2, "k": [threading.Lock()]})),
            r"state\['k'\] cannot",
        ),
        (Keep(lambda b, t: b.shared.update({"k": (n for n in "")})), r"shared\['k'\] cannot"),
        (Keep(max, open=lambda b: setattr(b, "state", {})), "assigned to self.state"),
        (Keep(lambda b, t: b.set_timer(1, 5)), "no input of this bolt has event time"),
        (Keep(lambda b, t: b.set_timer(1, 5, clock="cpu")), "'event' or 'wall'"),
        (Keep(lambda b, t: b.set_timer(1, math.nan, clock="wall")), "a time is a datetime"),
        (Do(lambda b, t: None, auto_ack=False), "still holds 1 tuple"),
        (Do(lambda b, t: b.fail(t)), "subscribe to its errors"),
    ],
)
def test_a_mistake_names_the_bolt_and_the_cure(bolt, cause):
    topology, source = numbers(1, guarantee="exactly_once")
    topology.bolt("culprit", bolt, inputs=source)
    with pytest.raises(TopologyFailed, match=cause) as failed:
        simulate(topology)
    assert failed.value.component == "culprit"


def test_a_failed_tuple_is_a_dead_letter_and_its_changes_to_state_stand():
    def process(bolt, tup):
        bolt.state[tup.n] = 1
        bolt.emit([1 // tup.n]) if tup.n < 2 else bolt.fail(tup)

    topology = Topology("test")
    out = topology.bolt("bolt", Keep(process), inputs=topology.spout("source", Quiet()))
    sim = Simulation(topology, collect=[out, out.errors], feed=["source"])
    sim.send("source", [[0], [1], [2]])
    assert [tup.error_type for tup in sim.take(out.errors)] == ["ZeroDivisionError", "Failed"]
    assert sim.take(out) == [(1,)] and len(sim.state(out)) == 3


def test_what_checkpoints_cannot_keep_is_refused_before_the_start():
    class Acks(Endless):
        def ack(self, id):
            pass

    class Sets(Count):
        def __init__(self):
            self.state = {}

    for spout, cause in [(Quiet(), "cannot rewind"), (Acks(), "overrides ack")]:
        topology = Topology("test", guarantee="exactly_once")
        topology.spout("source", spout)
        with pytest.raises(TopologyError, match=cause):
            simulate(topology)
    topology, source = numbers(1)
    with pytest.raises(TopologyError, match="takes no retries"):
        topology.bolt("count", Count(), inputs=source, retries=1)
    with pytest.raises(TopologyError, match=r"Rainband sets Sets\.state"):
        topology.bolt("count", Sets(), inputs=source)


ACKED = []


class Queue(Spout):
    """It cannot rewind, and never returns from next_tuple until its input is over."""

    outputs = ["n"]

    def next_tuple(self):
        for n in range(500):
            self.emit([n], id=n)
        self.end()

    def ack(self, id):
        assert (id,) in Staged.visible or Staged.staged, "acked before its checkpoint"
        ACKED.append(id)


def test_a_spout_that_cannot_rewind_stays_open_and_is_acked_at_commits(tmp_path):
    ACKED.clear()
    topology = Topology("test", max_pending=20, checkpoints=tmp_path, checkpoint_interval=1e6)
    source = topology.spout("queue", Queue())
    slow = Keep(lambda bolt, tup: (time.sleep(0.01), bolt.emit(tup)))
    topology.bolt("sink", Staged(), inputs=topology.bolt("slow", slow, inputs=source))
    with Stepped(topology) as world:
        for _ in range(3):
            assert world.advance(1).tasks[0].pending <= 20
            world.crash(world.process("slow", 0).life)
        status = world.advance(20)
    assert status.state == "finished" and status.counts["queue"].replayed > 0
    assert [n for (n,) in Staged.visible] == ACKED == list(range(500))


@pytest.mark.parametrize("seed", range(5))
def test_under_trees_a_sink_commits_before_it_acks(seed):
    topology, source = numbers(3000, max_pending=200)
    topology.bolt("sink", Staged(), inputs=source, tasks=2)
    result = simulate(topology, seed=seed, faults=Faults(crashes=4, spacing=15))
    assert any(result.restarts.values()) and {n for (n,) in Staged.visible} == set(range(3000))


def test_checkpoints_complete_behind_a_slow_bolt(tmp_path):
    (tmp_path / "short.txt").write_text("a\n" * 100_000)
    topology = Topology("test", guarantee="exactly_once")
    lines = topology.spout("lines", TextSpout(tmp_path / "short.txt"))
    both = [topology.bolt(name, forward(), inputs=lines, tasks=2) for name in "ab"]
    topology.bolt("slow", Do(lambda bolt, tup: time.sleep(0.05)), inputs=both)
    with Stepped(topology) as world:
        world.advance(5)
        assert max(world.advance(1).checkpoints.age for _ in range(60)) < 4


def test_a_tuple_that_always_kills_its_task_ends_the_run():
    def process(bolt, tup):
        time.sleep(1000 if tup.n == 300 else 0.01)

    topology, source = numbers(1000, max_restarts=3)
    topology.bolt("hangs", Keep(process), inputs=source, timeout=5)
    with pytest.raises(TopologyFailed, match="past max_restarts"):
        simulate(topology, timeout=600)


def test_a_bolt_that_has_finished_stays_so_through_a_rollback():
    def on_timer(bolt, key, at, name):
        bolt.emit([at])
        bolt.set_timer(key, at + 1)

    topology = Topology("test")
    topology.spout("live", Quiet())
    once = topology.spout("once", ListSpout([[5]], fields=["n"]), event_time="n")
    bolt = Keep(lambda b, t: b.set_timer(t.n, 6), on_timer=on_timer)
    out = topology.bolt("repeats", bolt, inputs=once.by("n"))
    ticks = topology.bolt(
        "ticks", Do(lambda *_: None, on_tick=lambda b: b.emit([0])), inputs=out, tick=1
    )
    sim = Simulation(topology, collect=[out, ticks], feed=["live"])
    assert sim.take(out) == [(6,)]
    sim.crash("live")
    sim.advance(5)
    assert sim.take(out) == sim.take(ticks) == []


def test_a_key_that_takes_the_place_of_another_is_noticed():
    def process(bolt, tup):
        key = -tup.n if tup.n in bolt.state else tup.n
        bolt.state[key] = bolt.state.pop(tup.n, 0)

    sim, _ = fed(Keep(process), tasks=1)
    for _ in range(2):
        sim.send("source", [[1]])
    with pytest.raises(TopologyError, match="the key -1"):
        sim.rebalance({"bolt": 2})


def test_a_leap_of_the_clock_is_no_timeout():
    topology = Topology("test")
    topology.bolt("count", Count(), inputs=topology.spout("source", Quiet()), timeout=1)
    sim = Simulation(topology, feed=["source"])
    for _ in range(5):
        sim.send("source", [[1]])
        sim.advance(100.3)
    assert not any(sim.status().restarts.values())
