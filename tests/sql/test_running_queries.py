"""A query among other steps: dead letters, faults, rescales, resumes and its description."""

import runpy
import shutil
from pathlib import Path

import pytest
from asking import answer_and_letters, at, built, rows_of, stream
from parts import Do

from rainband.actors import Faults, Simulation, simulate
from rainband.actors.task.emit import tails
from rainband.topology import (
    Auto,
    ListSpout,
    Topology,
    TopologyError,
    TopologyFailed,
    Tumbling,
    agg,
)
from rainband.topology.connectors import JsonLinesSink, SqlSink

SALES = [{"shop": "abc"[n % 3], "n": n, "t": at(n)} for n in range(60)]
TOTALS = "SELECT shop, sum(n) AS total FROM sales WHERE n >= 0 GROUP BY shop"
WINDOWS = (
    "SELECT shop, sum(n) AS total FROM tumble(sales, t, INTERVAL '1 hour') "
    "GROUP BY shop, window_start"
)
KEPT = Path(__file__).parents[1] / "formats"


def inverse(n: int) -> float:
    return 1 / n


@pytest.mark.parametrize("is_fused", [True, False])
def test_a_row_that_fails_is_a_dead_letter_and_the_others_go_on_in_order(is_fused):
    topology = Topology("letters")
    rows = [[n % 50 if n != 77 else "x", f"note {n}"] for n in range(200)]
    numbers = topology.spout("numbers", ListSpout(rows, fields=["n", "note"])).typed(n=int)
    numbers = numbers if is_fused else numbers.filter(bool)
    query = "SELECT inverse(n), 100 / (n - 1) FROM numbers"
    made = topology.sql(query, name="q", numbers=numbers, functions=[inverse])
    result = simulate(topology, collect=[made, made.errors])
    assert ("numbers > q" in topology.describe()) == is_fused
    assert result[made] == [(1 / n, 100 // (n - 1)) for n, _ in rows if n not in (0, 1, "x")]
    letters = {letter.record["note"]: letter for letter in result[made.errors]}
    assert len(letters) == result.counts["q"].errors == 9
    assert {letter.component for letter in letters.values()} == {"q"}
    assert letters["note 50"].error_type == "ZeroDivisionError"
    assert "in inverse" in letters["note 50"].traceback
    assert "Divide by zero" in letters["note 51"].message
    assert "'n' does not fit its type" in letters["note 77"].message


def test_with_no_reader_of_its_errors_the_run_fails_and_names_the_row():
    topology, made = built("SELECT 1 / n FROM t", t=[{"n": 1}, {"n": 0}])
    with pytest.raises(TopologyFailed, match="Divide by zero") as failure:
        simulate(topology, collect=[made])
    assert (failure.value.component, failure.value.tuple) == ("sql", "(n=0)")


def test_the_errors_of_a_query_are_those_of_all_its_steps():
    query = "SELECT k, 6 / (sum(6 / n) - 3) FROM t GROUP BY k"
    rows = [{"k": k, "n": n} for k, n in [("a", 1), ("a", 0), ("b", 2)]]
    found, letters = answer_and_letters(query, t=rows)
    assert found == [("a", 2)]
    assert sorted(letter.component for letter in letters) == ["sql", "sql/select"]


def test_a_table_s_row_that_fails_is_deleted():
    topology = Topology("failing")
    table = stream(topology, "edits", [{"k": 1, "n": 1}, {"k": 1, "n": 0}]).to_table("k")
    made = topology.sql("SELECT k, 1 / n FROM t WHERE k > 0", t=table)
    result = simulate(topology, collect=[made, made.errors])
    assert [row._deleted for row in result[made]] == [False, True] and result[made.errors]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("is_fused", [True, False])
def test_under_tuple_trees_no_row_is_lost(seed, is_fused, monkeypatch):
    monkeypatch.setattr(tails, "MAX_ROWS", 7)
    topology = Topology("trees", max_pending=20)
    numbers = topology.spout("numbers", ListSpout([[n] for n in range(300)], fields=["n"]), tasks=2)
    query = "SELECT n * 2 AS m FROM numbers WHERE n % 3 > 0"
    made = topology.sql(query, numbers=numbers, tasks=None if is_fused else 2)
    made = made.map_batches(lambda batch: batch.sort_by([("m", "descending")]), outputs=["m"])
    out = topology.bolt("out", Do(lambda bolt, tup: bolt.emit(tup)), inputs=made)
    result = simulate(
        topology, collect=[out], seed=seed, faults=Faults(crashes=3, drops=3, spacing=15)
    )
    assert "tuple trees" in topology.describe() and sum(result.restarts.values())
    assert {row.n for row in result[out]} == {n * 2 for n in range(300) if n % 3}


def test_a_bolt_after_a_fused_query_sees_the_query_as_its_source():
    topology, made = built(TOTALS, sales=SALES)

    def tell(bolt, tup):
        bolt.emit([(tup._component, tup._stream, bolt.task.table_key(tup))])

    seen = topology.bolt("seen", Do(tell), inputs=made)
    result = simulate(topology, collect=[seen])
    assert {row.n for row in result[seen]} == {("sql", "default", ("shop",))}
    assert result.counts["sql/select"].executed == 60 and result.counts["sql"].emitted == 3


def test_a_spout_s_partitions_stay_apart_through_a_query():
    class Two(ListSpout):
        def emit(self, values):
            super().emit(values, partition=values[0])

    topology = Topology("partitions")
    rows = [[part, 1000 * part + n] for n in range(50) for part in (1, 0)]
    made = topology.sql(
        "SELECT n + 1 AS at FROM t", t=topology.spout("t", Two(rows, fields=["p", "n"]))
    )
    counts = made.with_time("at").window(Tumbling(500)).aggregate(n=agg.count())
    assert [row.n for row in simulate(topology, collect=[counts])[counts]] == [50, 50]


def test_a_table_equals_the_batch_answer_at_each_checkpoint_and_can_be_queried():
    topology = Topology("live")
    sales = stream(topology, "sales", SALES)
    query = "SELECT upper(shop) AS big, sum(n) * 2 AS total FROM sales GROUP BY 1 HAVING sum(n) > 5"
    made = topology.sql(query, name="q", tasks=Auto(1, 3), state_memory=1, sales=sales)
    with Simulation(topology, collect=[made], feed=[sales]) as sim:
        sim.send(sales, SALES[:5])
        assert sim.take(made) and sim.query(made, "B") is None
        sim.rebalance({"q": 3})
        sim.send(sales, SALES[5:9])
        sim.crash("q")
        sim.send(sales, SALES[9:10])
        assert sim.query(made, "B") == ("B", 24)
        assert len(sim.status().steps["q/aggregate"].tasks) == 3
        assert sim.finish().table(made) == [("A", 36), ("B", 24), ("C", 30)]


def test_sinks_take_a_query_s_table_by_its_key(tmp_path):
    topology, made = built(TOTALS, sales=SALES)
    made.into(SqlSink(tmp_path / "out.db", "totals"))
    assert simulate(topology).counts["SqlSink"].executed == 3
    topology, made = built(f"{TOTALS} HAVING count(*) > 1", sales=SALES)
    with pytest.raises(TopologyError, match="only appends"):
        made.into(JsonLinesSink(tmp_path / "out.jsonl"))


class Halfway(ListSpout):
    def next_tuple(self):
        if self.positions()[0][0] < 30:
            super().next_tuple()


def run_from(location, query, spout=ListSpout, rows=SALES, name="q", **settings):
    topology = Topology("resumed", checkpoints=location, **settings)
    sales = topology.spout("sales", spout(rows), event_time="t")
    made = topology.sql(query, name=name, tasks=2 if spout is Halfway else 3, sales=sales)
    return sorted(rows_of(simulate(topology, collect=[made], timeout=3), made))


def saved(location, query):
    with pytest.raises(TimeoutError):
        run_from(location, query, Halfway)
    return location


@pytest.mark.parametrize(
    "before, after, rows",
    [
        (TOTALS, TOTALS, SALES),
        (
            TOTALS,
            "select s.SHOP, SUM(n) all_of_it -- new\nfrom sales s where (n>=0) group by 1",
            SALES,
        ),
        (TOTALS, TOTALS, [{"new": 1} | row for row in SALES]),
        (WINDOWS, WINDOWS.replace("sum(n) AS", "sum(n) + 0 AS") + " HAVING sum(n) > 0", SALES),
    ],
)
def test_a_query_that_means_the_same_resumes(before, after, rows, tmp_path):
    found = run_from(saved(tmp_path, before), after, rows=rows)
    assert found == [("a", 570), ("b", 590), ("c", 610)]


@pytest.mark.parametrize(
    "before, old, new",
    [
        (TOTALS, "n >= 0", "n >= 5"),
        (TOTALS, "sum(n)", "max(n)"),
        (TOTALS, "sum(n)", "sum(n + 1)"),
        (TOTALS, "sum(n)", "sum(n) + 1"),  # the rows that a sink has would stay as they were
        (TOTALS, "GROUP BY shop", "GROUP BY shop, n"),
        (WINDOWS, "1 hour", "2 hours"),
        (WINDOWS, "shop, sum", "count(*), shop, sum"),
    ],
)
def test_a_query_that_means_something_else_is_refused_and_can_start_afresh(
    before, old, new, tmp_path
):
    after = before.replace(old, new)
    with pytest.raises(
        TopologyFailed, match=r"(of the query .SELECT shop|by shop and n).*drop_state=\['q"
    ):
        run_from(saved(tmp_path, before), after)
    assert run_from(tmp_path, after, name="r", drop_state=["q"])


def test_a_query_with_state_needs_a_name_to_resume_by(tmp_path):
    with pytest.raises(TopologyError, match="Give it a name="):
        run_from(tmp_path, TOTALS, name=None)


@pytest.mark.slow
def test_the_queries_of_format_2_carry_on(tmp_path):
    shutil.copytree(KEPT / "2-sql", tmp_path / "copy")
    program = runpy.run_path(str(KEPT / "queries.py"))

    def results(location, read):
        topology, made = program["build"](ListSpout, 3, location)
        result = simulate(topology, collect=made)
        assert result.counts["rows"].emitted == read
        rows = [
            [row[: len({*one.fields} - {"_key"})] for row in rows_of(result, one)] for one in made
        ]
        return [sorted(row for row in some if row[0] >= 40) for some in rows]

    resumed = results(tmp_path / "copy", read=20)
    assert resumed == results(None, read=60) and all(resumed)


def test_describe_shows_each_step_s_part_of_the_query_and_what_has_no_bound():
    topology, _ = built(f"SELECT max(total) FROM ({WINDOWS})", sales=SALES)
    assert topology.describe().splitlines()[1:] == [
        "sales > sql/select [1 task(s), a partial aggregate, event time from t]",
        "    sql/select: FROM sales",
        "sql/window > sql/select-2 [1 task(s), state, a partial aggregate]",
        "    from sql/select.by(shop)",
        "    sql/window: tumble(sales, t, INTERVAL '1' HOUR) sum(n) GROUP BY shop, window_start",
        "sql/aggregate > sql [1 task(s), state, a table by no key]",
        "    from sql/select-2.global_()",
        "    sql/aggregate: max(total)",
        "    sql: SELECT max(total)",
    ]
    assert "keeps without bound: the aggregates" in built(TOTALS, sales=SALES)[0].describe()
    assert topology.remove("sql")[0] == "sql/select" and list(topology._steps) == ["sales"]


@pytest.mark.seam
def test_a_query_with_a_python_function_runs_on_several_tasks(execute):
    def twice(n: int) -> int:
        return 2 * n

    topology = Topology("query")
    sales = stream(topology, "sales", SALES * 10, tasks=2, lag=100)
    made = topology.sql(WINDOWS.replace("(n)", "(twice(n))"), sales=sales, functions=[twice])
    assert sorted(execute(topology, made)[made]) == [("a", 11400), ("b", 11800), ("c", 12200)]
