"""What a table's steps emit, keep and refuse, and how they resume."""

import math
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from feeding import fed, keys, source
from parts import Staged

from rainband.actors import Simulation, simulate
from rainband.topology import (
    Bolt,
    Counted,
    ListSpout,
    Session,
    Sliding,
    StatefulBolt,
    TableFields,
    Topology,
    TopologyError,
    TopologyFailed,
    Tumbling,
    agg,
)
from rainband.topology.connectors import CsvSink, PrintSink


def orders(**settings):
    topology = Topology("tables", **settings)
    edits = source(topology, "edits", "id shop amount gone")
    return topology, edits.to_table("id", deleted="gone")


def test_an_update_moves_a_row_between_groups_and_an_empty_group_is_deleted():
    topology, table = orders()
    totals = table.by("shop").aggregate(total=agg.sum("amount"), tasks=2)
    whole = totals.aggregate(shops=agg.count())
    with fed(topology, totals, whole) as sim:
        assert sim.take(whole) == [(0,)]
        sim.send(
            "edits", [[1, "a", 5, False], [2, "b", 7, False], [3, "c", 1, False], [3, 0, 0, 1]]
        )
        assert sorted(sim.take(totals)) == [("a", 5), ("b", 7)]
        sim.send("edits", [[1, "b", 6, False]])
        changes = sorted((row.shop, row.total, row._deleted) for row in sim.take(totals))
        assert changes == [("a", None, True), ("b", 13, False)]
        assert keys(sim)["aggregate"] == {"b"} and sim.query(whole, ()).shops == 1


@pytest.mark.parametrize(
    "values",
    [
        [0.1, 1e20, 0.2, 1e-300, 1e300, 3],
        [1.5, math.inf, math.nan, -math.inf],
        [Decimal("0.10"), Decimal("1e40"), 2, Decimal("NaN")],
        [timedelta(1), timedelta(seconds=3)],
    ],
)
def test_a_value_that_is_taken_back_leaves_no_trace_in_a_sum(values):
    topology, table = orders()
    totals = table.aggregate(sum=agg.sum("amount"), mean=agg.mean("amount"))
    with fed(topology) as sim:
        sim.send("edits", [[id, "a", value, False] for id, value in enumerate(values)])
        sim.send("edits", [[id, None, None, True] for id in range(1, len(values))])
        assert sim.query(totals, ()) == (values[0], values[0])


def test_a_row_that_an_aggregate_refuses_is_not_taken_back_later():
    topology, table = orders()
    totals = table.aggregate(n=agg.count(), least=agg.min("amount"), sum=agg.sum("amount"))
    with fed(topology, totals.errors) as sim:
        sim.send("edits", [[1, "a", 0.5, 0], [2, "a", Decimal(1), 0], [3, "a", "text", 0]])
        assert sim.query(totals, ()) == (1, 0.5, 0.5) and len(sim.take(totals.errors)) == 2
        sim.send("edits", [[1, "a", 0, 1], [2, "a", 4, 0], [3, "a", 0, 1]])
        assert sim.query(totals, ()) == (1, 4, 4) and not sim.take(totals.errors)


class Product(agg.Aggregate):
    def start(self):
        return 1

    def add(self, acc, value):
        return acc * value


class Merged(Product):
    def merge(self, acc, later):
        return acc * later


class Divided(Product):
    def remove(self, acc, value):
        return acc // value


def test_your_own_aggregate_needs_neither_remove_nor_merge():
    topology, table = orders()
    own = {kind.__name__: kind("amount") for kind in (Product, Merged, Divided)}
    totals = table.aggregate(**own, all=agg.collect("amount"), last=agg.last("amount"))
    rng, rows = random.Random(1), {}
    with fed(topology) as sim:
        for _ in range(8):
            edits = [
                [rng.randrange(90), "a", rng.randint(1, 9), rng.random() < 0.3] for _ in range(70)
            ]
            for id, _, amount, gone in edits:
                rows.pop(id, None)
                rows |= {} if gone else {id: amount}
            sim.send("edits", edits)
            amounts = list(rows.values())
            assert sim.query(totals, ()) == (*[math.prod(amounts)] * 3, amounts, amounts[-1])


def test_every_kind_of_table_can_be_queried_for_a_row():
    topology, table = orders()
    large = table.filter(lambda row: row.amount > 5).select(order="id", n="amount")
    large = large.assign(twice=lambda row: 2 * row.n)
    best = table.by("shop").top(2, by="amount")
    shops = source(topology, "shops", "shop town").to_table("shop")
    joined = table.join(shops, on="shop", how="left", tasks=2)
    clicks = source(topology, "clicks", "page t").by("page").window(Tumbling(60), 30)
    counts, start = clicks.aggregate(n=agg.count()), datetime(1970, 1, 1, tzinfo=UTC)
    assert (large.key, best.key, joined.key) == (("order",), ("shop", "rank"), ("id",))
    with fed(topology) as sim:
        sim.send("edits", [[1, "a", 5, False], [2, "a", 7, False]])
        sim.send("shops", [["a", "Leeds"]])
        sim.send("clicks", [["home", 1], ["home", 2]])
        assert sim.query(table, 1) == (1, "a", 5, False) and sim.query(table, 3, "none") == "none"
        assert sim.query(large, 2)._asdict() == {"order": 2, "n": 7, "twice": 14}
        assert sim.query(large, 1) is None and sim.query(best, ("a", 3)) is None
        assert sim.query(best, ("a", 2)).id == 1 and sim.query(joined, 2).town == "Leeds"
        assert sim.query(counts, ("home", start)).n == 2
        with pytest.raises(TypeError, match=r"key is \(shop, rank\), so give a tuple of 2"):
            sim.query(best, "a")


@pytest.mark.parametrize("options", [{}, {"allowed_lateness": 30}])
def test_the_top_of_each_window_is_freed_with_the_window(options):
    topology = Topology("top")
    clicks = source(topology, "clicks", "page t").by("page")
    counts = clicks.window(Tumbling(60), **options).aggregate(n=agg.count())
    best = counts.select("page", "window_start", "n").by("window_start").top(1, by="n")
    assert "without bound" not in topology.describe()
    with fed(topology, best) as sim:
        sim.send("clicks", [["a", 1], ["b", 2], ["b", 3], ["a", 70], ["a", 4], ["a", 5]])
        sim.watermark("clicks", 1000)
        assert not any(keys(sim).values())
        pages = [row.page for row in sim.finish().table(best)]
        assert pages == ["a" if options else "b", "a"]


def test_each_operator_frees_its_state_when_time_has_passed():
    topology = Topology("freed")
    events = source(topology, "events", "k t", lag=5)
    events.distinct("k", within=20)
    events.by("k").in_order()
    events.by("k").rolling(rows=3, within=20).aggregate(n=agg.max("t"))
    for window in Sliding(20, 5), Session(4), Tumbling(7):
        events.by("k").window(window, 10).aggregate(n=agg.count(), every=3)
        events.by("k").window(window, 0).aggregate(n=agg.count())
    assert "without bound" not in topology.describe()
    with fed(topology) as sim:
        sim.send("events", [[t % 7, t - t % 3 * 9] for t in range(100)])
        assert all(keys(sim).values())
        sim.watermark("events", 131)
        assert not any(keys(sim).values())


def test_describe_names_the_state_that_has_no_bound():
    topology, table = orders()
    table.by("shop").aggregate(n=agg.count(), name="totals")
    assert topology.describe().splitlines()[2:] == [
        "edits/table [1 task(s), state, a table by id]",
        "    from edits.by(id)",
        "    keeps without bound: a row for each key",
        "totals [1 task(s), state, a table by shop]",
        "    from edits/table['retractions'].by(shop)",
        "    keeps without bound: the aggregates of each group",
    ]


def test_a_bolt_of_your_own_can_make_a_table():
    class Online(StatefulBolt):
        outputs = TableFields(["who", "since"], key="who")

        def process(self, tup):
            (self.emit if tup.here else self.emit_delete)([tup.who, tup.n])

    topology = Topology("own")
    events = source(topology, "events", "who here n", [["a", 1, 1], ["b", 1, 2], ["a", 0, 3]])
    online = topology.bolt("online", Online(), inputs=events.by("who"), tasks=2)
    count = online.aggregate(n=agg.count())
    result = simulate(topology, collect=[online, count, online.errors])
    assert result.table(online) == [("b", 2)] and result.table(count) == [(1,)]


class Deleting(Bolt):
    outputs = ["id"]

    def process(self, tup):
        self.emit_delete([tup.id])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda s: s.into(Deleting()), "is no table, so it has no rows to delete"),
        (lambda s: s.to_table("id", deleted="op"), "the text 'no', and deleted= needs True"),
        (lambda s: s.to_table("id").map(lambda t: t.id + 1, outputs="id"), "changed the key id"),
    ],
)
def test_a_mistake_that_only_a_tuple_shows_fails_the_run(step, message):
    topology = Topology("wrong")
    step(source(topology, "edits", "id op", [[1, "no"]]))
    with pytest.raises(TopologyFailed, match=message):
        simulate(topology)


def test_an_outer_join_refuses_two_rows_with_one_key():
    topology = Topology("nulls")
    left, right = (source(topology, name, "id", [[None]]).to_table("id") for name in "ab")
    left.join(right, on="id", how="outer")
    with pytest.raises(TopologyFailed, match="two rows with the key None"):
        simulate(topology)


REFUSED = [
    (lambda s, t, c: s.to_table("idd"), "'idd' is no field of the table.*Did you mean 'id'"),
    (lambda s, t, c: s.to_table(), "no known key"),
    (lambda s, t, c: s.to_table("id", deleted="done"), "no field 'done'"),
    (lambda s, t, c: c.join_asof(t, on="id"), "its right side, .* has none. Give its spout event_"),
    (lambda s, t, c: s.join_asof(c, on="id"), "its left side, 'edits', has none"),
    (lambda s, t, c: c.lookup(t, on={"id": "shop"}), r"by its key, \['id'\], and on= names"),
    (lambda s, t, c: c.lookup(t, on="id", how="outer"), "how must be one of"),
    (lambda s, t, c: t.lookup(t, on="id"), r"To follow two tables, use join\(\)"),
    (lambda s, t, c: c.join(t, on="id"), r"stream.lookup\(table\)"),
    (lambda s, t, c: s.join(c, on="id", how="left"), "needs within="),
    (lambda s, t, c: t.join(t, on="id", within=5), "leave within= out"),
    (lambda s, t, c: t.into(CsvSink("out.csv")), r"only appends.*table.changes\(\)"),
    (lambda s, t, c: t.by("shop").into(PrintSink()), "group by fields of its key"),
    (lambda s, t, c: t.shuffle().into(PrintSink()), "with no grouping"),
    (lambda s, t, c: t.select("shop"), "must keep the table's key 'id'"),
    (lambda s, t, c: t.assign(id=lambda row: 1), "must keep the table's key 'id'"),
    (lambda s, t, c: t.map(lambda row: 1, outputs="n"), "must keep the table's key 'id'"),
    (lambda s, t, c: t.window(Tumbling(5)), r"is a table.*changes\(\)"),
    (lambda s, t, c: t.flat_map(list, outputs="n"), "is a table"),
    (lambda s, t, c: s.union(t), "is a table"),
    (lambda s, t, c: t.distinct("shop"), "is a table"),
    (lambda s, t, c: t.aggregate(n=agg.count(), every=1), "leave every= out"),
    (lambda s, t, c: t.filter(bool).aggregate(n=agg.count(), tasks=2), "Without a key"),
    (lambda s, t, c: t.top(1, by="amont"), "Did you mean 'amount'"),
    (lambda s, t, c: s.in_order(), "goes by event time"),
    (lambda s, t, c: s.rolling(within=5), "goes by event time"),
    (lambda s, t, c: c.rolling(rows=0), "rows must be a whole number, 1 or more"),
    (lambda s, t, c: c.rolling().aggregate(id=agg.count()), "two fields 'id'"),
    (lambda s, t, c: s.window(Tumbling(5), 0), "allowed_lateness= goes by event time"),
    (lambda s, t, c: c.window(Counted(5), 0), "No tuple is late for a Counted window"),
    (lambda s, t, c: s.assign(n=5), "a function of the tuple for n="),
    (lambda s, t, c: s.select("id", name="amont"), "Did you mean 'amount'"),
    (lambda s, t, c: agg.quantile("amount", 95), "from 0 to 1"),
]


@pytest.mark.parametrize(("step", "message"), REFUSED)
def test_wrong_use_is_refused_when_the_step_is_added(step, message):
    topology = Topology("wrong")
    edits, clicks = source(topology, "edits", "id shop amount gone"), source(topology, "c", "id t")
    table = edits.to_table("id", deleted="gone")
    with pytest.raises(TopologyError, match=message):
        step(edits, table, clicks)
    assert not [name for name in topology._steps if name.endswith("/rows")]


def test_building_warns_of_a_step_that_loses_the_order_of_a_tables_changes():
    topology = Topology("order")
    source(topology, "edits", "id").filter(bool, name="spread", tasks=3).to_table("id", name="ids")
    with pytest.warns(UserWarning, match="'ids' upserts.*'spread' shuffles"):
        topology.describe()


def test_removing_a_step_removes_the_steps_that_were_added_for_it():
    topology, table = orders()
    kept = table.filter(bool)
    kept.join(kept, on="shop", name="pairs")
    assert topology.remove("pairs") == ["pairs/left", "pairs/right", "pairs/matches", "pairs"]


class Endless(ListSpout):
    """Emits its rows, and then ends only if it is told to."""

    def __init__(self, rows, ends):
        super().__init__(rows, fields=["id", "shop", "t"])
        self.ends = ends

    def end(self):
        if self.ends:
            super().end()


def resumed(tmp_path, before, after, **settings):
    """Runs one program over some rows, and then another from its checkpoint over more."""
    rows = [[1, "a", 10], [2, "a", 20], [3, "b", 30], [1, "b", 40]]
    for program, count in (before, 3), (after, 4):
        topology = Topology("resumed", checkpoints=tmp_path, **(settings if count == 4 else {}))
        last = program(topology.spout("edits", Endless(rows[:count], count == 4), event_time="t"))
        if count == 4:
            return simulate(topology, collect=[last])[last]
        with pytest.raises(TimeoutError):
            simulate(topology, timeout=5)


def totals(table, name="totals", **aggregates):
    return table.by("shop").aggregate(**aggregates or {"n": agg.count()}, name=name)


def test_a_tables_aggregates_may_be_reordered_or_removed_and_its_rows_may_gain_a_field(tmp_path):
    rows = resumed(
        tmp_path,
        lambda s: totals(s.to_table("id", name="t"), n=agg.count(), x=agg.count(), m=agg.max("t")),
        lambda s: totals(s.assign(y=id).to_table("id", name="t"), m=agg.max("t"), n=agg.count()),
    )
    assert {row.shop: tuple(row) for row in rows} == {"a": ("a", 20, 1), "b": ("b", 40, 2)}


def test_a_frame_may_gain_an_aggregate_which_starts_empty(tmp_path, caplog):
    def rolling(**aggregates):
        return lambda s: s.rolling(rows=3).aggregate(**aggregates, name="recent")

    rows = resumed(tmp_path, rolling(n=agg.count()), rolling(sum=agg.sum("t"), n=agg.count()))
    assert [(row.sum, row.n) for row in rows] == [(30, 3), (70, 3)] and "sum= is new" in caplog.text


def days(window=60, lateness=None):
    windows = window if isinstance(window, Tumbling) else Tumbling(window)
    return lambda s: s.window(windows, lateness).aggregate(n=agg.count(), name="days")


def test_a_tumbling_window_may_begin_to_forgive_late_tuples(tmp_path):
    assert [row.n for row in resumed(tmp_path, days(), days(lateness=0))] == [4]


CHANGED = [
    (
        lambda s: totals(s.to_table("id")),
        lambda s: totals(s.to_table("id"), n=agg.count(), m=agg.max("t")),
        "m= is new, and would lack the rows",
    ),
    (
        lambda s: totals(s.to_table("id")),
        lambda s: totals(s.to_table("id"), n=agg.count().where(bool)),
        r"was agg.count\(\), and is now agg.count\(\).where",
    ),
    (lambda s: s.to_table("id"), lambda s: totals(s.to_table("id")), "'totals' is new, so it"),
    (
        lambda s: s.to_table("id"),
        lambda s: s.to_table("id").into(Staged()).errors,
        "drop_state=.'Staged'",
    ),
    (lambda s: s.to_table("id"), lambda s: s.to_table("shop"), "grouped by id, and is now by shop"),
    (
        lambda s: totals(s.to_table("id")),
        lambda s: totals(s.to_table("id").filter(bool)),
        "'totals/rows' is new",
    ),
    (
        lambda s: s.top(1, by="t", name="best"),
        lambda s: s.top(2, by="t", name="best"),
        "has kept only 1 row",
    ),
    (
        lambda s: s.top(1, by="t", name="best"),
        lambda s: s.top(1, by="id", name="best"),
        "it was by t, with ascending=False, and is now by id",
    ),
    (
        lambda s: s.rolling(rows=2).aggregate(n=agg.count(), name="recent"),
        lambda s: s.rolling(rows=3).aggregate(n=agg.count(), name="recent"),
        "its frame was rows=2",
    ),
    (
        lambda s: s.distinct("id", name="once"),
        lambda s: s.distinct("id", within=5, name="once"),
        "it had no within=",
    ),
    (days(), days(lateness=5), "no allowed_lateness= and no every=, and is now one with allowed"),
    (days(), days(Tumbling(60, offset=5)), r"is now Tumbling\(60, offset=5\)"),
]


@pytest.mark.parametrize(("before", "after", "message"), CHANGED)
def test_a_change_that_would_give_wrong_rows_is_refused(tmp_path, before, after, message):
    with pytest.raises((TopologyFailed, TopologyError), match=message):
        resumed(tmp_path, before, after)


def test_an_aggregate_refuses_the_retractions_of_another_step(tmp_path):
    with pytest.raises(TopologyFailed, match="keeps its input's rows was 'a', and is now 'b'"):
        before, after = (lambda s, name=name: totals(s.to_table("id", name=name)) for name in "ab")
        resumed(tmp_path, before, after, drop_state=["a"])


def test_a_fed_spout_that_has_ended_takes_no_more():
    topology = Topology("ended")
    source(topology, "a", "n"), source(topology, "b", "n")
    with Simulation(topology, feed=["a", "b"]) as sim:
        sim.end("a")
        with pytest.raises(RuntimeError, match="'a' has ended"):
            sim.send("a", [[1]])
        with pytest.raises(TopologyError, match="has no event_time="):
            sim.watermark("b", 5)
        sim.end("b")
        assert sim.finish().state == "finished"
