"""A stream's types, and the fluent forms of what SQL needs from the operators."""

import math
from dataclasses import dataclass
from datetime import datetime

import pytest
from parts import Staged

from rainband.actors import Simulation, simulate
from rainband.topology import ListSpout, Topology, TopologyError, Tumbling, agg
from rainband.topology.connectors import CsvSpout


@dataclass
class Sale:
    shop: str
    n: int
    price: float | None


def sales(topology, rows=(("a", 1, 2.0),), **settings):
    return topology.spout("sales", ListSpout(rows, fields=Sale), **settings)


def test_types_follow_the_fields_that_a_step_leaves_as_they_are():
    rows = sales(Topology("types"), event_time="n")
    assert rows.types == {"shop": str, "n": int, "price": float | None}
    assert rows.select("n", where="shop").filter(bool).types == {"n": int, "where": str}
    assert rows.assign(n=str, m=len).types == {"shop": str, "price": float | None}
    assert rows.map(tuple, outputs=["a", "n", "b"]).types == {}
    assert rows.map(tuple, outputs=Sale).types == rows.types
    totals = (
        rows.by("shop")
        .window(Tumbling(5))
        .aggregate(c=agg.count(), m=agg.mean("n"), p=agg.sum("price"))
    )
    bounds = {"window_start": datetime, "window_end": datetime}
    assert totals.types == {"shop": str, **bounds, "c": int, "m": float, "p": float}
    assert rows.lookup(rows, on="shop").types["n_right"] is int
    assert rows.to_table("shop").changes().types["op"] is str
    assert rows.union(rows.filter(bool).typed(n=float)).types.keys() == {"shop", "price"}
    with pytest.raises(TopologyError, match="no field 'm'"):
        rows.typed(m=int)


def test_a_file_s_types_are_those_of_its_fields(tmp_path):
    def cents(text: str) -> int:
        return round(100 * float(text))

    (tmp_path / "a.csv").write_text("a,b,c,d\n1,2,3,4\n")
    spout = CsvSpout(
        tmp_path / "a.csv", fields={"a": None, "b": float, "c": cents, "d": lambda x: x}
    )
    assert Topology("types").spout("rows", spout).types == {"a": str, "b": float, "c": int}


def test_a_copy_of_a_sink_is_told_the_types():
    class Told(Staged):
        types = None

        def take_types(self, types):
            self.types = types

    topology, sink = Topology("types"), Told()
    sales(topology).select("n").into(sink, name="sink")
    assert sink.types is None and topology._code["sink"].component.types == {"n": int}


def test_an_aggregate_at_each_checkpoint_is_a_table_of_the_totals_so_far():
    topology = Topology("running")
    rows = sales(topology)
    totals = rows.by("shop").aggregate(every="checkpoint", n=agg.sum("n"), tasks=2)
    with Simulation(topology, collect=[totals], feed=[rows]) as sim:
        sim.send(rows, [["a", 1, 0], ["b", 2, 0], ["a", 3, 0]])
        assert totals.key == ("shop",) and sorted(sim.take(totals)) == [("a", 4), ("b", 2)]
        sim.crash(totals)
        sim.send(rows, [["b", 5, 0]])
        assert sim.take(totals) == [("b", 7)] and sim.query(totals, "a") == ("a", 4)


@pytest.mark.parametrize("as_table", [False, True])
def test_top_orders_each_field_its_own_way(as_table):
    topology = Topology("top")
    rows = sales(topology, [["a", 1, 1.0], ["b", 2, 1.0], [None, 3, 1.0], ["c", 4, math.nan]])
    rows = rows.to_table("n") if as_table else rows
    best = rows.top(3, by=["price", "shop"], ascending=[True, False])
    assert [row.n for row in simulate(topology, collect=[best]).table(best)] == [2, 1, 3]


def test_lag_counts_a_none_and_a_frame_of_all_rows_leaves_out_later_peers():
    topology = Topology("rolling")
    rows = sales(
        topology, [["a", 1, 1.0], ["a", 1, None], ["a", 2, 3.0], ["a", 3, 4.0]], event_time="n"
    )
    whole = rows.rolling(rows=math.inf).aggregate(c=agg.count(), before=agg.lag("price"))
    short = rows.rolling(rows=2).aggregate(before=agg.lag("price"), never=agg.lag("price", 2))
    result = simulate(topology, collect=[whole, short])
    assert [row[3:] for row in result[whole]] == [(1, None), (2, 1.0), (3, None), (4, 3.0)]
    assert [row[3:] for row in result[short]] == [
        (None, None),
        (1.0, None),
        (None, None),
        (3.0, None),
    ]
