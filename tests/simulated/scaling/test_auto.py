"""`tasks=Auto` follows the load, and adds no task that would not help."""

import random
import time

import pytest
from arrivals import Queue, Work, counts, working
from parts import Quiet, numbers
from stepping import Stepped

from rainband.actors import Simulation, simulate
from rainband.actors.console.render import prometheus, views
from rainband.actors.control.events import Ask, Log, Rebalance
from rainband.actors.protocol.messages import SetActive
from rainband.topology import Auto, ListSpout, Topology, TopologyError, agg
from rainband.topology.connectors import SqlSink


@pytest.mark.long
def test_an_eightfold_load_is_met_in_few_decisions_and_then_given_up():
    with Stepped(working(Queue([6, 48, 48, 48, 6]))[0]) as world:
        assert not world.advance(60).scaling.decisions
        status = world.advance(175)
        assert 1 <= status.scaling.count <= 3 and status.steps["queue"].backlog < 48
        assert 6 <= counts(status)["work"] <= 10
        status = world.advance(300)
    assert counts(status)["work"] == 1 and status.scaling.count <= 4
    up, *_, down = status.scaling.decisions
    assert up.tasks["work"][0] == 1 and "'queue' emitted 10 tuples/s of the" in up.reason
    assert str(down).startswith("Resized 'work' from") and "was busy at most" in down.reason


@pytest.mark.long
def test_a_source_that_reports_no_backlog_gets_tasks_until_it_is_not_held_back():
    with Stepped(working(Queue([6, 48], tells=False))[0]) as world:
        status = world.advance(240)
    assert status.scaling.count <= 3 and status.steps["queue"].blocked < 0.1
    assert "'queue' was held back" in status.scaling.decisions[0].reason


@pytest.mark.long
def test_all_steps_are_resized_in_one_decision_and_followers_go_along():
    topology, first = working(Queue([30]))
    second = first.map(lambda tup: tup.n, outputs="n", name="follower")
    topology.bolt("more", Work(0.2), inputs=first.shuffle(), tasks=Auto(1, 16))
    with Stepped(topology, second) as world:
        status = world.advance(150)
    (decision,) = status.scaling.decisions
    assert decision.tasks.keys() == {"work", "more"} and status.steps["queue"].backlog < 30
    assert counts(status)["more"] > counts(status)["work"] == counts(status)["follower"] > 3


@pytest.mark.parametrize("hours", [0.1, pytest.param(24, marks=pytest.mark.long)])
@pytest.mark.parametrize("noise", [0, 0.4])
@pytest.mark.timeout(2400)
def test_a_steady_or_noisy_load_gets_no_decision(noise, hours, monkeypatch):
    monkeypatch.setattr("rainband.actors.task.spout.loop.MIN_NAP", 0.1)  # for a quicker day
    rng, seconds = random.Random(0), int(hours * 3600)
    rates = [2 * rng.uniform(1 - noise, 1 + noise) for _ in range(seconds // 3)]
    with Stepped(working(Queue(rates, step=3), seconds=0.3, tasks=Auto(1, 8))[0]) as world:
        status = world.advance(seconds)
    assert status.scaling.count == 0 and status.counts["work"].executed > 1.9 * seconds


@pytest.mark.long
def test_a_noisy_load_gets_no_decision_once_it_has_several_tasks():
    rng = random.Random(1)
    with Stepped(working(Queue([25 * rng.uniform(0.7, 1.3) for _ in range(300)], 3))[0]) as world:
        settled = world.advance(300)
        assert world.advance(500).scaling.count == settled.scaling.count in (1, 2)


def test_a_hot_key_adds_no_task():
    with Stepped(working(Queue([40], key=lambda n: n if n % 10 == 0 else "hot"))[0]) as world:
        status = world.advance(90)
    assert not status.scaling.count and "the key 'hot' makes" in status.scaling.held["work"]
    assert status.steps["queue"].backlog > 1000


def test_a_slow_source_adds_no_task_unless_it_is_auto_itself():
    with Stepped(working(Queue([40], pause=0.2))[0]) as world:
        status = world.advance(90)
    assert not status.scaling.count and status.steps["queue"].backlog > 1000
    with Stepped(working(Queue([15], pause=0.2), readers=Auto(1, 8))[0]) as world:
        status = world.advance(150)
    assert counts(status)["queue"] > 3 and status.steps["queue"].backlog < 15


def test_a_slow_next_step_adds_no_task():
    topology, work = working(Queue([40]))
    topology.bolt("slow", Work(0.2), inputs=work)
    with Stepped(topology) as world:
        status = world.advance(90)
    assert not status.scaling.count and status.bottleneck.step == "slow"


class Waits(Work):
    def process(self, tup):
        while self.now() - tup.n > 0:
            self.set_problem("the server is down")
            self.sleep(1)


def test_an_outage_changes_nothing():
    topology, work = working(Queue([5]), tasks=Auto(1, 8))
    topology.bolt("waits", Waits(0), inputs=work, tasks=Auto(1, 8))
    with Stepped(topology) as world:
        status = world.advance(100)
    assert not status.scaling.count and "waiting for something" in status.scaling.held["waits"]


def test_a_pause_is_no_fall_in_the_load_and_the_next_run_resumes_with_as_many(tmp_path):
    with Stepped(working(Queue([30]), checkpoints=tmp_path)[0]) as world:
        tasks = counts(world.advance(40))["work"]
        world.handle(SetActive(False))
        assert counts(world.advance(400))["work"] == tasks > 3
    for most, expected in (16, tasks), (2, 2):
        with Stepped(working(Queue([0]), checkpoints=tmp_path, tasks=Auto(1, most))[0]) as world:
            assert counts(world.advance(1))["work"] == expected


def test_a_decision_shows_in_the_log_the_json_and_the_metrics():
    class Logged(Stepped):
        lines = []

        def _carry_out(self, instruction):
            self.lines += [instruction.text] if isinstance(instruction, Log) else []
            super()._carry_out(instruction)

    with Logged(working(Queue([100]), tasks=Auto(1, 2))[0]) as world:
        status = world.advance(40)
        world.handle(Ask(1, Rebalance({"work": 3})))
    assert "from 1 to 2 tasks, by its Auto" in str(world.replies[1].error)
    assert world.lines == [str(status.scaling.decisions[0])]
    found, metrics = views.whole(status, {}), prometheus.render([status]).decode()
    assert found["scaling"]["decisions"][0]["tasks"] == {"work": [1, 2]}
    assert found["scaling"]["held"] == {"work": "it has the most tasks that its Auto allows"}
    assert 'rainband_scaling_decisions_total{topology="test"} 1.0' in metrics
    assert 'rainband_tasks{component="work",topology="test"} 2.0' in metrics
    assert "reason=\"Resized 'work' from 1 to 2" in metrics


@pytest.mark.parametrize("bounds", [(0, 2), (3, 2), (1.0, 2), (1, None)])
def test_auto_takes_two_counts_in_order(bounds):
    with pytest.raises(TopologyError, match=r"as in Auto\(1, 8\)"):
        Auto(*bounds)


def test_auto_is_refused_where_tasks_cannot_be_added():
    _, source = numbers(1)
    with pytest.raises(TopologyError, match="Without a key"):
        source.aggregate(n=agg.count(), tasks=Auto(1, 2))
    topology = Topology("test")
    topology.spout("quiet", Quiet(), tasks=Auto(1, 2)).by("n").aggregate(count=agg.count())
    with pytest.raises(TopologyError, match=r"Auto cannot be used here.* cannot rewind"):
        simulate(topology)


def test_building_warns_if_more_tasks_would_lose_the_order_of_upserts(tmp_path):
    topology = Topology("test")
    rows = topology.spout("rows", ListSpout([], fields=["id"]))
    spread = rows.map(lambda tup: tup.id, outputs="id", tasks=Auto(1, 4))
    spread.into(SqlSink(f"sqlite:///{tmp_path}/db", "rows", key="id"))
    with pytest.warns(UserWarning, match="shuffles its input over 4 tasks"):
        topology.describe()


def test_a_stepped_simulation_scales_both_ways_and_names_the_user_s_step():
    topology, source = numbers(0)
    slow = source.map(lambda _: time.sleep(0.1), outputs="x", name="score", tasks=Auto(1, 2))
    slow.by("x").aggregate(n=agg.count())
    with Simulation(topology, feed=[source]) as sim:
        sim.send(source, [[n] for n in range(300)])
        sim.advance(600)
        up, down = sim.status().scaling.decisions
    assert (up.tasks, down.tasks) == ({"score": (1, 2)}, {"score": (2, 1)})
    assert up.reason.startswith("'score' was busy")


def test_near_misses_say_what_was_meant():
    _, source = numbers(1)
    for message, step in [
        (r"like Auto\(1, 4\)", lambda: source.filter(bool, tasks="auto")),
        ("has no state", lambda: source.filter(bool, state_memory=2**20)),
        ("Did you mean cpus=", lambda: source.by("n").aggregate(count=agg.count(), cpu=1)),
        ("bytes that each task reserves", lambda: source.assign(m=len, memory=5)),
    ]:
        with pytest.raises((TopologyError, TypeError), match=message):
            step()
