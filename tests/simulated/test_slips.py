"""Mistakes that would otherwise pass in silence, or hang a test."""

import pytest
from operated import Ticker
from parts import Do, Endless, numbers

from rainband.actors import Simulation, simulate
from rainband.topology import (
    AsyncBolt,
    BatchBolt,
    Bolt,
    Spout,
    Topology,
    TopologyError,
    TopologyFailed,
    Tumbling,
    agg,
)
from rainband.topology.connectors.common.outages import Outage, Unreachable


class Returns(Bolt):
    outputs = ["n"]

    def process(self, tup):
        return [tup.n] if tup.n else None


class ReturnsLater(AsyncBolt):
    outputs = ["n"]

    async def process(self, tup):
        return [tup.n]


class ReturnsColumns(BatchBolt):
    outputs = ["n"]
    batch_size = 2

    def process_batch(self, batch):
        return {"n": batch["n"]}


@pytest.mark.parametrize("bolt", [Returns, ReturnsLater, ReturnsColumns])
def test_a_bolt_that_returns_its_row_is_warned_once(bolt, caplog):
    topology, source = numbers(10)
    out = topology.bolt("returns", bolt(), inputs=source)
    assert simulate(topology, collect=[out])[out] == []
    (warning,) = caplog.records
    assert warning.name == "rainband.returns.0" and "call self.emit" in warning.getMessage()


def test_a_spout_that_returns_its_row_is_warned_once(caplog):
    class Gives(Spout):
        outputs = ["n"]

        def next_tuple(self):
            return (1,)

    topology = Topology("gives")
    topology.spout("gives", Gives())
    with Simulation(topology) as sim:
        sim.advance(1)
    assert [message[:31] for message in caplog.messages] == ["next_tuple() returned a tuple, "]


def test_a_bolt_with_no_outputs_may_return_anything(caplog):
    bolt = Returns()
    bolt.outputs = []
    topology, source = numbers(10)
    topology.bolt("last", bolt, inputs=source)
    assert simulate(topology).counts["last"].executed == 10 and not caplog.records


@pytest.mark.parametrize("change", [lambda tup: setattr(tup, "n", 1), lambda t: delattr(t, "n")])
def test_a_field_cannot_be_changed(change):
    topology, source = numbers(1)
    source.filter(change)
    with pytest.raises(TopologyFailed, match=r"cannot be changed.*_replace"):
        simulate(topology)


@pytest.mark.slow
def test_a_simulation_names_the_step_that_waits_for_its_server():
    def write(bolt, tup):
        def attempt():
            raise Unreachable("refused")

        outage = Outage(bolt, "The database", connect_timeout=1)
        outage.answered()
        outage.persist(attempt)

    topology, source = numbers(0)
    topology.bolt("write", Do(write), inputs=source)
    stuck = pytest.raises(RuntimeError, match=r"'write' cannot go on: The database.*replace=")
    with Simulation(topology, feed=[source]) as sim, stuck:
        sim.send(source, [[1]])


def test_a_simulation_refuses_an_endless_spout_that_is_not_fed(monkeypatch):
    monkeypatch.setattr("rainband.actors.simulation.stepped.MAX_UNFED", 1000)
    topology = Topology("endless")
    topology.bolt("takes", Do(lambda bolt, tup: None), inputs=topology.spout("all", Endless()))
    with pytest.raises(RuntimeError, match=r"Simulation\(feed="):
        Simulation(topology)


def test_a_simulation_returns_although_a_spout_sleeps_after_each_tuple():
    topology = Topology("sleeps")
    ticks = topology.spout("ticks", Ticker(pause=0.5))
    counts = ticks.by("key").aggregate(n=agg.count())
    with Simulation(topology) as sim:
        sim.advance(4)
        sim.crash(counts)
        assert 7 <= len(sim.state(counts)) <= 10


@pytest.mark.parametrize(
    ("base", "name", "words"),
    [
        (BatchBolt, "batchsize", "Did you mean batch_size"),
        (BatchBolt, "BATCH_SIZE", "Did you mean batch_size"),
        (Bolt, "autoack", "Did you mean auto_ack"),
        (Bolt, "on_watermarks", "Did you mean on_watermark"),
        (Bolt, "batch_size", "only a BatchBolt has that"),
    ],
)
def test_a_misspelt_setting_is_warned_of(base, name, words):
    body = {name: 1, "process": lambda self, tup: None, "process_batch": lambda self, batch: None}
    del body["process" if base is BatchBolt else "process_batch"]
    topology, source = numbers(1)
    with pytest.warns(UserWarning, match=f"Mine.{name} has no effect.*{words}"):
        topology.bolt("mine", type("Mine", (base,), body)(), inputs=source)


@pytest.mark.filterwarnings("error")
def test_an_attribute_that_the_bolt_reads_is_its_own():
    class Mine(Bolt):
        max_wait = 10

        def process(self, tup):
            print([self.max_wait for _ in tup])

    topology, source = numbers(1)
    assert topology.bolt("mine", Mine(), inputs=source).component == "mine"


def test_near_misses_in_fluent_steps_say_what_was_meant():
    topology, source = numbers(1)
    with pytest.raises(TopologyError, match=r"no setting task=\. Did you mean tasks="):
        source.by("n").aggregate(count=agg.count(), task=2)
    with pytest.raises(TopologyError, match=r"no setting evry=\. Did you mean every="):
        source.window(Tumbling(1)).aggregate(count=agg.count(), evry=2)
    source.window(Tumbling(1))
    with pytest.warns(UserWarning, match=r"window\(\) on .* does nothing") as caught:
        simulate(topology)
    assert len(caught) == 1


def test_a_broken_step_can_be_removed_with_those_after_it():
    topology, source = numbers(3)
    broken = source.map(lambda tup: 1 / 0, outputs="n", name="half")
    after, kept = broken.filter(bool), source.filter(lambda tup: tup.n)
    with pytest.raises(TopologyFailed, match="ZeroDivisionError"):
        simulate(topology)
    with pytest.raises(TopologyError, match=r"topology.remove\('half'\)"):
        source.map(lambda tup: tup.n / 2, outputs="n", name="half")
    assert topology.remove("half") == ["half", "filter"]
    half = source.map(lambda tup: tup.n / 2, outputs="n", name="half")
    with pytest.raises(TopologyError, match="'filter' has been removed"):
        after.filter(bool)
    result = simulate(topology, collect=[half, kept])
    assert result[half] == [(0,), (0.5,), (1,)] and result[kept] == [(1,), (2,)]
