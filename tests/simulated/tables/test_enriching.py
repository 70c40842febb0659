"""Lookups and as-of joins: when a tuple waits, what is kept, and what the status says."""

import pytest
from faulted import simulate_faults
from feeding import fed, keys, source
from stepping import Stepped

from rainband.actors import Faults, simulate
from rainband.topology import ListSpout, Spout, Topology, Tumbling, agg
from rainband.topology.connectors import CsvSpout


class Slow(ListSpout):
    def next_tuple(self):
        self.sleep(0.05)
        super().next_tuple()


def priced(**timing):
    topology = Topology("asof")
    orders = source(topology, "orders", "currency t", lag=60)
    rates = source(topology, "rates", "currency t rate", **timing)
    return topology, orders.join_asof(rates, on="currency", name="priced")


def test_a_tuple_waits_for_the_right_sides_watermark_and_for_no_other():
    topology, joined = priced()
    with fed(topology, joined) as sim:
        sim.send("rates", [["USD", 10, 1]])
        sim.send("orders", [["USD", 20], ["GBP", 20]])
        sim.send("rates", [["USD", 20, 2]])
        assert sim.take(joined) == []
        sim.watermark("rates", 21)
        assert sim.take(joined) == [("USD", 20, 20, 2), ("GBP", 20, None, None)]
        sim.end("rates")
        sim.send("orders", [["USD", 500]])
        assert sim.take(joined) == [("USD", 500, 20, 2)]


def test_an_old_version_is_not_late_and_one_that_comes_after_its_tuples_is_logged(caplog):
    topology, joined = priced()
    with fed(topology, joined) as sim:
        sim.send("rates", [["USD", 1000, 1]])
        sim.send("rates", [["GBP", 5, 2]])
        sim.send("orders", [["GBP", 50]])
        assert sim.take(joined) == [("GBP", 50, 5, 2)] and not caplog.text
        sim.send("rates", [["GBP", 40, 3]])
        sim.send("orders", [["GBP", 51]])
        assert sim.take(joined) == [("GBP", 51, 40, 3)]
        assert "came after later tuples had been joined" in caplog.text


def test_a_quiet_table_shows_as_a_problem_until_it_moves(caplog):
    topology, joined = priced()
    with fed(topology, joined) as sim:
        sim.send("rates", [["USD", 10, 1]])
        sim.advance(30)
        assert not sim.status().problems
        sim.send("orders", [["USD", 20]])
        sim.advance(12)
        assert "'rates' stands still" in sim.status().problems["priced"]
        assert "idle_after=" in caplog.text
        sim.watermark("rates", 21)
        sim.advance(2)
        assert len(sim.take(joined)) == 1 and not sim.status().problems


def test_idle_after_lets_tuples_past_a_quiet_table_and_leaves_other_windows_combined():
    topology, joined = priced(idle_after=2)
    clicks = source(topology, "clicks", "t")
    clicks.window(Tumbling(60)).aggregate(n=agg.count())
    assert "clicks [1 task(s), a partial aggregate" in topology.describe()
    with fed(topology, joined) as sim:
        sim.send("rates", [["USD", 10, 1]])
        sim.send("orders", [["USD", 20]])
        sim.advance(1)
        sim.advance(3)
        assert sim.take(joined) == [("USD", 20, 10, 1)]


def test_old_versions_and_deleted_keys_are_freed():
    topology = Topology("asof")
    orders = source(topology, "orders", "id t")
    people = source(topology, "people", "id t gone").to_table("id", deleted="gone")
    orders.join_asof(people, on="id", name="joined")
    with fed(topology) as sim:
        sim.send("people", [[1, t, False] for t in range(100)] + [[2, 99, False], [2, 99, True]])
        sim.send("orders", [[3, 100]])
        sim.watermark("people", 200)
        sim.watermark("orders", 200)
        assert {key: kept[1] for key, kept in sim.state("joined").items()} == {1: [99_000_000]}


def test_a_late_tuple_is_joined_if_a_later_window_would_count_it():
    topology, joined = priced()
    totals = joined.window(Tumbling(1000), allowed_lateness=0).aggregate(sum=agg.sum("rate"))
    with fed(topology, totals, joined["late"]) as sim:
        sim.send("rates", [["USD", t, t] for t in range(0, 3000, 100)])
        sim.send("orders", [["USD", 900]])
        sim.send("orders", [["USD", 150], ["USD", 2500], ["USD", 250]])
        result = sim.finish()
    assert [row.sum for row in result[totals]] == [1000, 2500]
    assert result[joined["late"]] == [("USD", 250)]


@pytest.mark.parametrize("method", ["lookup", "join_asof"])
@pytest.mark.parametrize("slow", ["orders", "rates"])
def test_the_result_is_the_same_whichever_side_is_slow(method, slow):
    topology = Topology("speeds", max_pending=20, checkpoint_interval=0.5)

    def spout(name, rows, fields):
        kind = Slow if name == slow else ListSpout
        return topology.spout(name, kind(rows, fields=fields), event_time="t")

    orders = spout("orders", [[t % 3, t] for t in range(200)], ["id", "t"])
    rates = spout("rates", [[t % 3, t] for t in range(0, 200, 2)], ["id", "t"])
    joined = getattr(orders, method)(rates, on="id", tasks=2)
    result = simulate_faults(topology, collect=[joined], faults=Faults(crashes=2, spacing=150))
    for row in result[joined]:
        until = 200 if method == "lookup" else row.t + 1
        assert row.t_right == max(range(row.id * 4 % 6, until, 6), default=None)
    assert len(result[joined]) == 200


class Connecting(Spout):
    """Has nothing at first, then its rows, and never ends."""

    outputs = ["id", "who"]

    def open(self):
        self.ready_at, self.rows = self.now() + 100, [[1, "Ann"]]

    def next_tuple(self):
        self.mark_partition(0, "behind" if self.rows else "caught_up")
        if self.rows and self.now() > self.ready_at:
            self.emit(self.rows.pop(), partition=0)


def test_the_stream_stays_unread_until_a_live_table_has_caught_up():
    topology = Topology("loading")
    orders = source(topology, "orders", "id", [[1]] * 50)
    named = orders.lookup(topology.spout("people", Connecting()), on="id", name="named")
    with Stepped(topology, named) as world:
        status = world.advance(70)
        assert status.counts["orders"].emitted == 0
        assert "until 'people' has ended or caught up" in status.problems["named"]
        assert not world.advance(40).problems
        assert world.collect.committed()[named] == [(1, "Ann")] * 50


def test_a_lookup_follows_a_live_table_and_ignores_its_watermark():
    topology = Topology("lookup")
    orders, people = source(topology, "orders", "id t"), source(topology, "people", "id t gone")
    named = orders.lookup(people.to_table("id", deleted="gone"), on="id", how="inner", name="named")
    counts = named.window(Tumbling(10)).aggregate(n=agg.count())
    with fed(topology, counts) as sim:
        sim.send("people", [[1, 0, False], [None, 0, False]])
        sim.send("orders", [[1, 1], [2, 2], [None, 3]])
        sim.send("people", [[1, 0, True]])
        sim.send("orders", [[1, 4], [1, 15]])
        assert [row.n for row in sim.take(counts)] == [1] and keys(sim)["named"] == set()


def test_a_stream_can_look_up_its_own_totals_and_then_go_by_event_time():
    topology = Topology("shares", max_pending=10, checkpoint_interval=0.01)
    sales = source(topology, "sales", "shop t", [[t % 2, t] for t in range(300)])
    shares = sales.lookup(sales.by("shop").aggregate(of=agg.count()), on="shop", tasks=2)
    sums = shares.window(Tumbling(100)).aggregate(sum=agg.sum("of"))
    result = simulate_faults(topology, collect=[sums], faults=Faults(crashes=2))
    assert [row.sum for row in result[sums]] == [100 * 150] * 3


def test_a_table_may_be_looked_up_by_a_stream_that_it_also_keeps_pace_with():
    topology = Topology("both", max_pending=10)
    orders = source(topology, "orders", "id t", [[0, t] for t in range(500)])
    rates = source(topology, "rates", "id t", [[0, t] for t in range(500)])
    both = orders.join_asof(rates, on="id").lookup(rates, on="id", suffix="_last")
    rows = simulate(topology, collect=[both], timeout=60)[both]
    assert rows == [(0, t, t, 499) for t in range(500)]


@pytest.mark.parametrize("follow", [False, True])
def test_every_file_of_a_table_is_read_before_the_first_lookup(tmp_path, follow):
    for number in range(6):
        rows = [f"{number * 3000 + n},x" for n in range(3000 * (number % 3 != 1))]
        (tmp_path / f"{number}.csv").write_text("\n".join(["id,who", *[""] * 500, *rows, ""]))
    topology = Topology("files")
    spout = CsvSpout(tmp_path / "*.csv", fields={"id": int, "who": str}, follow=follow)
    people = topology.spout("people", spout, tasks=2)
    named = source(topology, "orders", "id", [[0], [8999], [17999]]).lookup(people, on="id")
    with Stepped(topology, named) as world:
        world.advance(20)
        assert [row.who for row in world.collect.committed()[named]] == ["x"] * 3
