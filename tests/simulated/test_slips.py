"""Mistakes that would otherwise pass in silence, or hang a test."""

import pytest
from parts import Do, Endless, numbers

from rainband.actors import Simulation, simulate
from rainband.topology import AsyncBolt, BatchBolt, Bolt, Spout, Topology, TopologyFailed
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
    with pytest.raises(TopologyFailed, match=r"cannot be changed.*_asdict"):
        simulate(topology)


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
