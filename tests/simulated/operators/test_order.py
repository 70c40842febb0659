"""How streams with no grouping are routed, so that each key's tuples stay in order."""

import sqlite3
import warnings

import pytest

from rainband.actors import Simulation, simulate
from rainband.topology import AsyncBolt, ListSpout, StatefulBolt, Topology
from rainband.topology.connectors import SqlSink

FIELDS = ["shop", "total"]


class Total(StatefulBolt):
    outputs = FIELDS

    def process(self, sale):
        self.state[sale.shop] = self.state.get(sale.shop, 0) + 1
        self.emit([sale.shop, self.state[sale.shop]])


class Passes(AsyncBolt):
    outputs = FIELDS

    async def process(self, tup):
        self.emit(tup)


def totals(count):
    topology = Topology("order")
    sales = topology.spout("sales", ListSpout([[n % 20] for n in range(count)], fields=["shop"]))
    return topology, topology.bolt("total", Total(), inputs=sales.by("shop"), tasks=2)


@pytest.mark.parametrize("tasks", [None, 1, 3])
def test_an_upserting_sink_ends_on_each_keys_last_row(tasks, tmp_path):
    topology, stream = totals(2000)
    same = stream.map(tuple, outputs=FIELDS, tasks=tasks)
    same.into(SqlSink(tmp_path / "out.db", "totals", key="shop"), tasks=2)
    with warnings.catch_warnings(action="error"):
        assert "from map.by(shop)" in topology.describe()
    simulate(topology)
    assert (
        sqlite3.connect(tmp_path / "out.db").execute("select total from totals").fetchall()
        == [(100,)] * 20
    )


@pytest.mark.parametrize(
    ("rebalance", "tasks"), [({"total": 5}, 5), ({"total": 1}, 1), ({"map": 5}, 5), ({"map": 1}, 1)]
)
def test_a_step_without_tasks_follows_a_rebalance_and_keeps_the_order(rebalance, tasks):
    topology, stream = totals(0)
    same = stream.map(tuple, outputs=FIELDS)
    with Simulation(topology, feed=["sales"], collect=[same]) as sim:
        sim.send("sales", [[n % 20] for n in range(400)])
        sim.rebalance(rebalance)
        sim.send("sales", [[n % 20] for n in range(2000)])
        rows, status = sim.take(same), sim.status()
    assert len(status.steps["map"].tasks) == tasks
    assert all([row.total for row in rows if row.shop == n] == [*range(1, 121)] for n in range(20))
    assert len({row._task for row in rows}) > tasks // 2


def test_building_names_the_step_that_loses_the_order_before_an_upserting_sink(tmp_path):
    def warned(add):
        topology, stream = totals(0)
        add(topology, stream).into(SqlSink(tmp_path / "out.db", "totals", key="total"))
        with warnings.catch_warnings(record=True, action="always") as caught:
            topology.describe()
        return [str(warning.message).partition("because ")[2][:24] for warning in caught]

    def renamed(stream):
        return stream.map(tuple, outputs=["store", "total"])

    assert warned(lambda t, s: renamed(s).filter(bool, name="wide", tasks=3)) == [
        "'wide' shuffles its inpu"
    ]
    assert warned(lambda t, s: t.bolt("calls", Passes(), inputs=s)) == ["'calls' emits in the ord"]
    assert warned(lambda t, s: renamed(s).filter(bool)) == []


def test_a_rebalance_that_loses_the_order_before_an_upserting_sink_says_so(tmp_path, caplog):
    topology = Topology("order")
    rows = topology.spout("rows", ListSpout([], fields=FIELDS))
    rows.map(tuple, outputs=FIELDS).into(SqlSink(tmp_path / "out.db", "totals", key="shop"))
    with Simulation(topology, feed=[rows]) as sim:
        sim.rebalance({"map": 3})
    assert "because 'map' shuffles its input over 3 tasks" in caplog.text
