import asyncio
import enum

import pytest
from parts import Do, forward, numbers, values

from rainband.actors import Simulation, simulate
from rainband.topology import (
    ListSpout,
    StatefulBolt,
    Topology,
    TopologyError,
    TopologyFailed,
    Tumbling,
    agg,
)
from rainband.topology.connectors import PrintSink, TextSink


@pytest.mark.parametrize("kind", [asyncio.CancelledError, SystemExit, BaseException])
def test_any_exception_fails_the_run_even_over_a_tuple_that_will_not_print(kind):
    def throw(bolt, tup):
        raise kind

    topology = Topology("odd")
    source = topology.spout("huge", ListSpout([[10**5000]], fields=["n"]))
    topology.bolt("throws", Do(throw), inputs=source)
    with pytest.raises(TopologyFailed, match=kind.__name__):
        simulate(topology)


def test_enums_can_be_names():
    name = enum.StrEnum("Name", "SOURCE SIDE N")
    topology = Topology(name.SOURCE)
    source = topology.spout(name.SOURCE, ListSpout([[1]], fields=[name.N]))
    bolt = Do(lambda b, t: b.emit([t.n], stream=name.SIDE), {name.SIDE: [name.N]})
    out = topology.bolt(name.SIDE, bolt, inputs=source.by(name.N))[name.SIDE]
    assert values(simulate(topology, collect=[out]), out) == [1]


def test_a_value_that_does_not_unpickle_is_explained():
    class Fussy(Exception):
        def __init__(self, one, two):
            super().__init__()

    topology, source = numbers(1)
    made = topology.bolt("makes", Do(lambda b, t: b.emit([Fussy(1, 2)])), inputs=source)
    topology.bolt("gets", forward(), inputs=made)
    with pytest.raises(TopologyFailed, match=r"an earlier step emitted.*Fussy"):
        simulate(topology)


def test_a_batch_larger_than_max_pending_is_flushed_not_timed_out():
    def flush(bolt):
        while bolt.seen:
            bolt.ack(bolt.seen.pop())

    topology, source = numbers(50, max_pending=10)
    batching = Do(lambda bolt, tup: bolt.seen.append(tup), auto_ack=False, flush=flush)
    topology.bolt("batches", batching, inputs=source)
    result = simulate(topology)
    assert result.counts["batches"].executed == 50 and result.seconds < 2


class Forgets(StatefulBolt):
    def process(self, tup):
        self.set_timer(tup.n, 0, clock="wall")


SLIPS = {
    r"'m'. It has 'n'.*_asdict": lambda s: s.filter(lambda tup: tup.m),
    "extend StatefulBolt": lambda s: s.into(Do(lambda bolt, tup: bolt.state)),
    "needs an on_timer": lambda s: s.into(Forgets()),
    "declares no fields": lambda s: s.into(Do(lambda bolt, tup: bolt.emit([1]), ())),
    r"give \[a\].\nThe tuple: \(n=0\)\n\n[\w.]*EmitError": lambda s: s.map(str, outputs=["a"]),
    "Parse it": lambda s: s.map(str, outputs="at").with_time("at"),
}


@pytest.mark.parametrize("words", SLIPS)
def test_a_slip_in_a_call_is_given_its_cure(words):
    topology, source = numbers(1)
    SLIPS[words](source)
    with pytest.raises(TopologyFailed, match=words):
        simulate(topology)


@pytest.mark.parametrize("row", [[1], {"n": 1}])
def test_one_row_is_not_taken_for_many(row):
    topology, source = numbers(1)
    with Simulation(topology, feed=[source], collect=[source]) as simulation:
        with pytest.raises(TypeError, match="a list of rows"):
            simulation.send(source, row)
        simulation.send(source, [row])
        assert simulation.take(source) == [(1,)]


def test_a_query_gives_an_aggregate_s_results_and_no_window_s_insides():
    topology, source = numbers(1)
    totals = source.by("n").aggregate(rows=agg.count(), mean=agg.mean("n"))
    windows = source.by("n").window(Tumbling(60)).aggregate(rows=agg.count())
    with Simulation(topology, feed=[source]) as simulation:
        simulation.send(source, [[4], [4]])
        simulation.advance(2)
        assert simulation.query(totals, 4) == {"rows": 2, "mean": 4}
        assert simulation.query(totals, 5) is None
        with pytest.raises(TopologyError, match="only a table or an aggregate with no window"):
            simulation.query(windows, 4)


def test_a_simulation_says_that_its_failed_sink_was_real(tmp_path):
    (tmp_path / "out").write_text("real\n")
    topology, source = numbers(1)
    source.into(TextSink(tmp_path / "out"), name="write")
    with pytest.raises(TopologyFailed, match=r"replace=\{'write': PrintSink"):
        Simulation(topology)
    with Simulation(topology, replace={"write": PrintSink()}) as simulation:
        assert simulation.finish().counts["write"].executed == 1
    assert (tmp_path / "out").read_text() == "real\n"
