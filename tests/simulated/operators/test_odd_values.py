"""Odd values mean one thing everywhere, and a bad record costs only itself."""

import asyncio
import math
import sys
import threading
from collections import namedtuple
from dataclasses import dataclass
from decimal import Decimal
from itertools import permutations

import numpy as np
import pytest
from parts import Do

from rainband.actors import Simulation, simulate
from rainband.topology import (
    AsyncBolt,
    BatchBolt,
    Bolt,
    Counted,
    ListSpout,
    Sliding,
    Spout,
    Topology,
    TopologyFailed,
    Tumbling,
    agg,
)


def source(values, **settings):
    topology = Topology("odd")
    spout = ListSpout([[value] for value in values], fields=["v"])
    return topology, topology.spout("rows", spout, **settings)


def aggregated(values, **aggregates):
    topology, rows = source(values)
    out = rows.aggregate(**aggregates)
    return simulate(topology, collect=[out])[out][0]


@pytest.mark.parametrize(
    ("low", "high", "nan"),
    [
        (1.0, 9.0, math.nan),
        (Decimal(1), Decimal(9), Decimal("NaN")),
        (np.float32(1), np.float32(9), np.float32("nan")),
        (np.datetime64("2001"), np.datetime64("2009"), np.datetime64("NaT")),
        ((0, 1.0), (0, 9.0), (0, math.nan)),
    ],
)
def test_nan_equals_itself_and_is_above_all_in_any_order_of_arrival(low, high, nan):
    every = {"a": agg.min("v"), "z": agg.max("v"), "n": agg.count_distinct("v")}
    for order in permutations([low, high, nan]):
        row = aggregated([*order, nan], **every, top=agg.top("v", 3))
        assert repr(tuple(row)) == repr((low, nan, 3, [nan, nan, high]))


@dataclass(frozen=True)
class Place:
    height: float


def test_a_nan_key_can_be_queried_and_rebalanced():
    topology, rows = source([])
    counts = rows.by("v").aggregate(n=agg.count(), name="counts", tasks=2)
    keys = [math.nan, (1, Decimal("NaN")), np.datetime64("NaT"), Place(math.nan)]
    with Simulation(topology, feed=[rows]) as sim:
        for tasks in (5, 3):
            sim.send(rows, [[key] for key in keys])
            sim.rebalance({"counts": tasks})
        assert [sim.query(counts, key) for key in keys] == [{"n": 2}] * 4


def test_numpys_integers_do_not_wrap_round():
    assert aggregated([np.uint8(200)] * 3, s=agg.sum("v"), m=agg.mean("v")) == (600, 200.0)
    assert aggregated([1, np.int64(2**63 - 1), np.True_], s=agg.sum("v")) == (2**63 + 1,)
    assert list(aggregated([np.array([200, 1], np.uint8)] * 2, s=agg.sum("v")).s) == [400, 2]


def test_a_named_row_goes_by_its_names_and_any_other_by_position():
    topology = Topology("named")
    rows = topology.spout("rows", ListSpout([["bo", "al"]], fields=["payee", "payer"]))
    row, other = namedtuple("Row", "payee payer"), namedtuple("Other", "x y")
    outputs = ["payer", "payee"]
    passes = Do(lambda bolt, tup: bolt.emit(tup))
    passes.outputs = outputs
    streams = [
        topology.bolt("passes", passes, inputs=rows),
        rows.map(lambda t: row(*t), outputs=outputs),
        rows.map(lambda t: t, outputs=outputs).filter(bool),
        rows.map(lambda t: other(t.payer, t.payee), outputs=outputs),
    ]
    result = simulate(topology, collect=streams)
    assert [result[stream] for stream in streams] == [[("al", "bo")]] * 4


@pytest.mark.parametrize("read", ["rows", "counts", "both"])
@pytest.mark.parametrize("aggregate", [agg.count, lambda: agg.collect("v")])
@pytest.mark.parametrize("bad", [["a", "b"], ("a", {}), object()])
def test_a_value_that_is_no_key_becomes_one_dead_letter(read, aggregate, bad):
    topology, rows = source(["a", bad, "a"])
    counts = rows.by("v").aggregate(n=aggregate(), tasks=2)
    errors = {"rows": [rows.errors], "counts": [counts.errors]}.get(
        read, [rows.errors, counts.errors]
    )
    result = simulate(topology, collect=[counts, *errors])
    (letter,) = [letter for stream in errors for letter in result[stream]]
    assert letter.message.startswith("the key v is") and list(letter.record) == ["v"]
    assert result[counts] in ([("a", 2)], [("a", ["a", "a"])])


def raises(tup):
    if tup.v == 1:
        sys.exit(2)
    if tup.v == 2:
        raise asyncio.CancelledError
    return tup.v


class Batched(BatchBolt):
    outputs = ["v"]

    def process_batch(self, batch):
        self.emit_batch([list(map(raises, batch))])


class Awaited(AsyncBolt):
    outputs = ["v"]

    async def process(self, tup):
        self.emit([raises(tup)])


@pytest.mark.parametrize(
    "add",
    [
        lambda topology, rows: rows.map(raises, outputs="v"),
        lambda topology, rows: rows.window(Counted(1)).apply(lambda w: raises(w[0]), outputs="v"),
        lambda topology, rows: topology.bolt("step", Batched(), inputs=rows),
        lambda topology, rows: topology.bolt("step", Awaited(), inputs=rows),
    ],
)
def test_an_exit_or_a_cancellation_in_a_function_is_a_dead_letter(add):
    topology, rows = source(range(4))
    out = add(topology, rows)
    result = simulate(topology, collect=[out, out.errors])
    assert sorted(row.v for row in result[out]) == [0, 3] and len(result[out.errors]) == 2
    assert "SystemExit" in [letter.error_type for letter in result[out.errors]]


def test_an_exit_with_no_reader_of_errors_fails_the_run_in_its_own_step():
    topology, rows = source([1])
    rows.map(raises, outputs="v", name="exits").filter(bool)
    with pytest.raises(TopologyFailed, match=r"'exits'.*SystemExit: 2"):
        simulate(topology)


def test_a_record_or_a_result_that_cannot_be_sent_is_a_dead_letter():
    class Locks(Spout):
        outputs = ["v"]

        def next_tuple(self):
            self.emit([threading.Lock()])
            self.reject(threading.Lock(), ValueError("bad"))
            self.emit([1])
            self.end()

    topology = Topology("locks")
    rows = topology.spout("rows", Locks())
    out = rows.window(Tumbling(10)).apply(lambda window: threading.Lock(), outputs="lock")
    result = simulate(topology, collect=[rows.errors, out.errors])
    records = [letter.record for letter in result[rows.errors] + result[out.errors]]
    assert len(records) == 3 and all("_thread.lock" in str(record) for record in records)


class CountsMerges(agg.Aggregate):
    merges = 0

    def add(self, acc, value):
        return (acc or 0) + 1

    def merge(self, acc, later):
        CountsMerges.merges += 1
        return (acc or 0) + (later or 0)


@pytest.mark.parametrize("kind", [Sliding, Counted])
def test_four_times_the_window_and_the_input_take_about_four_times_the_merges(kind):
    def merges(size):
        topology, rows = source(range(2 * size), event_time="v")
        rows.window(kind(size, 1)).aggregate(n=CountsMerges("v"))
        before = CountsMerges.merges
        simulate(topology)
        return CountsMerges.merges - before

    assert 0 < merges(400) < 6 * merges(100)


def test_a_key_in_many_windows_has_one_timer():
    topology, rows = source([], event_time="v")
    rows.window(Sliding(86_400, 60)).aggregate(n=agg.count(), name="day")
    with Simulation(topology, feed=[rows]) as sim:
        sim.send(rows, [[1_700_000_000]])
        sim.state("day")
        assert 0 < sim.status().checkpoints.bytes < 2000


class Forward(Bolt):
    outputs = ["v"]

    def process(self, tup):
        self.emit(tup)


def test_a_key_that_the_plan_chose_refuses_no_value():
    topology, rows = source(["a"])
    keyed = topology.bolt("keyed", Forward(), inputs=rows.by("v"), tasks=2)
    out = keyed.map(lambda t: [t.v], outputs="v").filter(bool, tasks=3)
    assert simulate(topology, collect=[out])[out] == [(["a"],)]
