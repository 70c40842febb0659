import numpy as np
import pytest
from faulted import simulate_faults
from parts import Do, numbers, values

from rainband.actors import Faults, Simulation, simulate
from rainband.topology import (
    BatchBolt,
    ListSpout,
    Retry,
    Topology,
    TopologyError,
    TopologyFailed,
    Tumbling,
    agg,
)


class Each(BatchBolt):
    def __init__(self, function, outputs=("n",), batch_size=64, max_wait=0.05):
        self.function, self.outputs = function, outputs
        self.batch_size, self.max_wait = batch_size, max_wait

    def process_batch(self, batch):
        self.function(self, batch)


def embed(bolt, batch):
    n = batch.array("n")
    bolt.emit_batch({"n": n, "vector": np.outer(n, [1, 2]).astype("f4"), "text": batch["n"]})


def even(bolt, batch):
    assert batch.array("vector").dtype == "f4" and len(batch) <= bolt.batch_size
    rows = np.flatnonzero(batch.array("n") % 2 == 0)
    bolt.emit_batch([batch.array("vector")[rows, 1]], rows=rows)


@pytest.mark.parametrize("guarantee", ["at_least_once", "at_most_once", "exactly_once"])
@pytest.mark.parametrize("grouping", [lambda s: s, lambda s: s.by("n")], ids=["blocks", "rows"])
@pytest.mark.seam
def test_columns_go_from_batch_to_batch(execute, grouping, guarantee):
    topology, source = numbers(1000, guarantee=guarantee)
    vectors = topology.bolt("embed", Each(embed, ["n", "vector", "text"]), inputs=source)
    out = topology.bolt("even", Each(even, batch_size=50), inputs=grouping(vectors))
    result = execute(topology, out)
    assert values(result, out) == [2.0 * n for n in range(0, 1000, 2)]
    assert result.counts["embed"].emitted == result.counts["even"].executed == 1000


def test_a_large_array_crosses_as_a_few_tuples():
    topology, source = numbers(1)
    make = Each(lambda bolt, batch: bolt.emit_batch({"n": np.arange(2_000_000)}))
    total = Each(lambda bolt, batch: bolt.emit([batch.array("n").sum()]), batch_size=10**6)
    out = topology.bolt("total", total, inputs=topology.bolt("make", make, inputs=source))
    sim = Simulation(topology, collect=[out])
    sim.advance(1)
    assert sum(tup.n for tup in sim.take(out)) == sum(range(2_000_000))


@pytest.mark.parametrize("blocks", [False, True])
def test_a_failing_batch_is_halved_and_its_emits_are_dropped(blocks):
    def divide(bolt, batch):
        bolt.emit_batch([batch["n"]])
        assert not {13, 77} & set(batch["n"]), "unlucky"

    topology, source = numbers(100)
    if blocks:
        source = topology.bolt("a", Each(lambda b, t: b.emit_batch([t.array("n")])), inputs=source)
    out = topology.bolt("divide", Each(divide), inputs=source, retries=Retry(2, backoff=0))
    result = simulate(topology, collect=[out, out.errors])
    assert values(result, out) == [n for n in range(100) if n not in (13, 77)]
    assert [(t.record, t.attempts) for t in result[out.errors]] == [({"n": 13}, 3), ({"n": 77}, 3)]
    with pytest.raises(TopologyFailed, match=r"(?s)unlucky.*n=13"):
        simulate(topology)


def test_a_batch_leaves_when_it_is_full_or_has_waited():
    topology, source = numbers(0)
    sizes = Each(lambda bolt, batch: bolt.emit([len(batch)]), batch_size=4, max_wait=100)
    out = topology.bolt("sizes", sizes, inputs=source)
    sim = Simulation(topology, collect=[out], feed=[source])
    sim.send(source, [[n] for n in range(10)])
    sim.advance(99)
    assert sim.take(out) == [(4,), (4,)]
    sim.advance(2)
    assert sim.take(out) == [(2,)]


@pytest.mark.parametrize("seed", range(4))
def test_rows_keep_their_own_times_through_blocks_and_crashes(seed):
    topology = Topology("test", checkpoint_interval=0.01)
    rows = [[n - 50 * (n == 700)] for n in range(1000)]
    source = topology.spout("numbers", ListSpout(rows, fields=["n"]), event_time="n")
    vectors = topology.bolt("embed", Each(embed, ["n", "vector", "text"]), inputs=source, tasks=2)
    kept = topology.bolt("even", Each(even, batch_size=50), inputs=vectors)
    out = kept.window(Tumbling(10)).aggregate(n=agg.count(), least=agg.min("n"))
    faults = Faults(crashes=2)
    result = simulate_faults(topology, collect=[out, out["late"]], seed=seed, faults=faults)
    assert result[out["late"]] == [(1300,)]
    expected = [(4, 1404) if n == 700 else (5, 2 * n) for n in range(0, 1000, 10)]
    assert [tup[2:] for tup in result[out]] == expected


@pytest.mark.parametrize("seed", range(4))
def test_under_trees_nothing_is_lost(seed):
    topology, source = numbers(2000, max_pending=300)
    vectors = topology.bolt("embed", Each(embed, ["n", "vector", "text"]), inputs=source)
    kept = topology.bolt("even", Each(even, batch_size=50), inputs=vectors)
    out = topology.bolt("flaky", Do(lambda b, t: b.emit(t)), inputs=kept)
    result = simulate_faults(topology, collect=[out], seed=seed, faults=Faults(crashes=4, drops=1))
    assert set(values(result, out)) == set(range(0, 4000, 4)) and any(result.restarts.values())


@pytest.mark.parametrize(
    ("columns", "rows", "cause"),
    [
        ({"m": [1]}, None, "a column for each of"),
        ({"n": 1}, None, "must be a list or an array"),
        ({"n": [1]}, [1], "an index below 1"),
        ({"n": [1]}, np.array([True]), "flatnonzero"),
    ],
)
def test_a_wrong_emit_batch_is_named(columns, rows, cause):
    topology, source = numbers(1)
    topology.bolt("b", Each(lambda bolt, _: bolt.emit_batch(columns, rows=rows)), inputs=source)
    with pytest.raises(TopologyFailed, match=cause):
        simulate(topology)


def test_bad_settings_are_refused():
    topology, source = numbers(1)
    for bolt, cause in [(Each(max, batch_size=0), "1 or more"), (BatchBolt(), "process_batch")]:
        with pytest.raises(TopologyError, match=cause):
            topology.bolt("b", bolt, inputs=source)


@pytest.mark.parametrize("blocks", [False, True])
def test_a_loop_over_the_batch_emits_and_rejects_for_each_tuple_once(blocks):
    def loop(bolt, batch):
        for tup in batch:
            if tup.n == 3:
                bolt.reject(tup.n, ValueError("unwanted"))
            bolt.emit([1 // (tup.n - 5) * 0 + tup.n])

    topology = Topology("test")
    rows = ListSpout([[n] for n in range(100)], fields=["n"])
    source = topology.spout("numbers", rows, event_time="n")
    if blocks:
        source = topology.bolt("a", Each(lambda b, t: b.emit_batch([t.array("n")])), inputs=source)
    out = topology.bolt("loop", Each(loop), inputs=source)
    result = simulate(topology, collect=[out, out.errors], timeout=60)
    assert len(result[out]) == 99 and all(tup._time == tup.n for tup in result[out])
    assert [tup.record for tup in result[out.errors]] == [3, {"n": 5}]
    assert result.counts["loop"].errors == 2
