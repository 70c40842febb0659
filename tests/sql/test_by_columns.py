"""Rows that go by columns come out as they would as tuples; and `map_batches`."""

import math
import random
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial

import polars
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from asking import answer, at, built, stream

from rainband.actors import simulate
from rainband.actors.task.emit import blocks
from rainband.topology import (
    BatchBolt,
    ChainSpout,
    ListSpout,
    Topology,
    TopologyError,
    Tumbling,
    agg,
)
from rainband.topology.arrow import packing
from rainband.topology.arrow.compute import combining, operations
from rainband.topology.arrow.compute.step import ColumnStep
from rainband.topology.connectors import CsvSpout, JsonLinesSpout, ParquetSpout

WINDOWS = (
    "SELECT k, window_start, count(*), sum(n), max(u) FROM hop(rows, t, INTERVAL '10 seconds', "
    "INTERVAL '20 seconds') WHERE n <> 3 GROUP BY k, window_start"
)


def both_ways(make_spout, query, **timing):
    """Returns the rows, the dead letters and the late count, by columns and by tuples."""
    found = []
    for by_tuples in False, True:
        topology = Topology("ways", guarantee="exactly_once")
        rows = topology.spout("rows", make_spout(), **timing)
        made = topology.sql(query, rows=rows.filter(bool) if by_tuples else rows)
        result = simulate(topology, collect=[made, rows.errors])
        letters = sorted((letter.message, repr(letter.record)) for letter in result[rows.errors])
        late = {name: counts.late for name, counts in result.counts.items() if counts.late}
        found.append((sorted(map(repr, result[made])), letters, late))
    return found


@pytest.mark.parametrize(
    "time_type", [pa.timestamp("ns"), pa.timestamp("ms", "Asia/Tokyo"), "int64", "double"]
)
def test_parquet_by_columns_gives_the_rows_the_letters_and_the_lateness_of_tuples(
    time_type, tmp_path, monkeypatch
):
    monkeypatch.setattr(combining, "MIN_ROWS", 10)
    joined, whole = ColumnStep.joined, []
    monkeypatch.setattr(ColumnStep, "joined", lambda *args: whole.append(1) or joined(*args))
    rng, count = random.Random(0), 3000
    seconds = [1_700_000_000 + n // 10 + rng.choice([0, 0, 0, -4, -13, -40]) for n in range(count)]
    seconds[700], seconds[1500] = None, 9_000_000_000
    times = pa.array(seconds, pa.timestamp("s") if isinstance(time_type, pa.DataType) else None)
    others = [10**18 if n == 2200 else n for n in range(count)]  # past the year 9999
    columns = {
        "k": pa.array([rng.choice(["a", "b", None]) for _ in seconds]).dictionary_encode(),
        "n": pa.array([rng.randrange(9) for _ in seconds], pa.int8()),
        "t": times.cast(time_type),
        "u": pa.array(others, pa.timestamp("us")),
    }
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet", row_group_size=250)
    timing = {"event_time": "t", "lag": 5, "max_ahead": 10**9}
    by_columns, by_tuples = both_ways(lambda: ParquetSpout(tmp_path), WINDOWS, **timing)
    assert whole and by_columns == by_tuples
    assert len(by_columns[1]) == 3 and by_columns[2]["sql/window"]


def test_csv_and_json_give_the_same_rows_and_letters_both_ways(tmp_path):
    lines = [(n, "x" if n % 97 == 0 else n % 5) for n in range(1000)]
    (tmp_path / "a.csv").write_text("t,n\n" + "".join(f"{t},{n}\n" for t, n in lines))
    (tmp_path / "a.jsonl").write_text("".join(f'{{"t": {t}, "n": "{n}"}}\n' for t, n in lines))
    query = "SELECT window_end, sum(n) FROM tumble(rows, t, INTERVAL '1 minute') GROUP BY 1"
    for kind, name in (CsvSpout, "a.csv"), (JsonLinesSpout, "a.jsonl"):
        make = lambda: kind(tmp_path / name, fields={"t": int, "n": int})  # noqa: B023, E731
        by_columns, by_tuples = both_ways(make, query, event_time="t")
        assert by_columns == by_tuples and len(by_columns[1]) == 11


def test_a_chain_hands_on_batches_and_then_rows_in_order(tmp_path):
    pq.write_table(pa.table({"n": range(500)}), tmp_path / "old.parquet")
    topology = Topology("chain")
    spout = ChainSpout(ParquetSpout(tmp_path), ListSpout([[500], [501]], fields=["n"]))
    made = topology.sql("SELECT n + 1 FROM t", t=topology.spout("t", spout))
    assert [n for (n,) in simulate(topology, collect=[made])[made]] == [*range(1, 503)]


def test_a_value_that_the_spout_changes_after_its_emit_is_gathered_as_it_was():
    class Reusing(ListSpout):
        def emit(self, values):
            super().emit([kept := list(values)])
            kept.clear()

    topology = Topology("reusing")
    made = topology.sql("SELECT n FROM t", t=topology.spout("t", Reusing([[1], [2]], fields=["n"])))
    with pytest.raises(Exception, match="does not fit its type"):
        simulate(topology, collect=[made])
    topology = Topology("reusing")
    rows = topology.spout("t", Reusing([[1], [2]], fields=["n"])).typed(n=list[int])
    made = topology.sql("SELECT n FROM t", t=rows)
    assert simulate(topology, collect=[made])[made] == [([1],), ([2],)]


@dataclass
class Doubled:
    t: datetime
    m: float


FUNCTIONS = [
    lambda batch: pa.table({"m": pc.multiply(batch["n"], 2), "t": batch["t"]}).sort_by(
        [("m", "descending")]
    ),
    lambda batch: polars.from_arrow(batch).select("t", m=polars.col("n") * 2).reverse(),
    lambda batch: batch.to_pandas().assign(m=lambda frame: frame.n * 2)[["t", "m"]][::-1],
]


@pytest.mark.parametrize("tasks", [None, 1])
@pytest.mark.parametrize("function", FUNCTIONS, ids=["arrow", "polars", "pandas"])
def test_map_batches_keeps_each_row_s_event_time_in_any_order(function, tasks):
    topology = Topology("batches")
    rows = stream(topology, "rows", [{"n": n, "t": at(n)} for n in range(120)])
    made = rows.map_batches(function, outputs=Doubled, tasks=tasks)
    sums = made.window(Tumbling(60)).aggregate(total=agg.sum("m"))
    result = simulate(topology, collect=[made, sums])
    assert all(row._time == row.t.timestamp() and row.t.tzinfo is UTC for row in result[made])
    assert [row.total for row in result[sums]] == [3540.0, 10740.0]
    assert made.types == {"t": datetime, "m": float}


def test_map_batches_finds_the_bad_row_and_says_what_it_needs():
    def letters(function, outputs):
        topology = Topology("batches")
        rows = stream(topology, "rows", [{"n": n, "t": at(n)} for n in range(4)])
        made = rows.map_batches(function, outputs=outputs)
        result = simulate(topology, collect=[made, made.errors])
        assert all(row._time is None for row in result[made])
        return len(result[made]), [letter.message for letter in result[made.errors]]

    assert letters(lambda b: {"x": pc.divide(6, b["n"])}, "x") == (3, ["divide by zero"])
    assert "returned the columns ['n', 't']" in letters(lambda b: b, ["n"])[1][0]
    assert "not a NoneType" in letters(lambda b: None, ["n"])[1][0]
    assert "has changed 't'" in letters(lambda b: {"t": [at(math.pi)] * len(b)}, ["t"])[1][0]
    with pytest.raises(TopologyError, match="takes a plain stream"):
        stream(Topology("table"), "rows", [{"k": 1}]).to_table("k").map_batches(id, outputs="k")


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%H:%M", "day %d/%m.%Y", "%M"])
def test_a_time_is_formatted_by_the_minute_as_datafusion_formats_it(form):
    rng = random.Random(0)
    times = [at(rng.uniform(-9e9, 7e9)) for _ in range(50)] + [at(n * 7) for n in range(50)]
    rows = [{"u": time} for time in [*times, None, datetime(1969, 12, 31, 23, 59, 59, 1, UTC)]]
    # Only a format that is written out is looked at.
    found = answer(f"SELECT to_char(u, '{form}'), to_char(u, '{form}' || '') FROM t", t=rows)
    assert len(found) == len(rows) and all(quick == plain for quick, plain in found)


@pytest.mark.parametrize("order", ["n DESC", "n", "f DESC, n", "u", "odd DESC"])
@pytest.mark.parametrize("groups", ["", "PARTITION BY k", "PARTITION BY k, n % 3"])
def test_a_top_gets_only_the_rows_that_may_be_in_it(order, groups, monkeypatch):
    rng, contenders, kept = random.Random(0), packing.contenders, []
    rows = [
        {
            "k": rng.choice(["a", "b", None]),
            "n": 2**60 + rng.randrange(300),  # many are one float
            "f": rng.randrange(40) / 4,
            "u": at(rng.randrange(100)),
            "odd": rng.choice([math.nan, None, 1.5]) if number % 50 == 1 else rng.random(),
        }
        for number in range(400)
    ]
    numbered = f"SELECT *, row_number() OVER ({groups} ORDER BY {order}) AS place FROM t"
    query = f"SELECT * FROM ({numbered}) WHERE place <= 3"

    def note(*arguments):
        kept.append(len(found := contenders(*arguments)) // 8)
        return found

    monkeypatch.setattr(packing, "contenders", note)
    shortened = sorted(map(repr, answer(query, t=rows)))
    assert order.startswith("odd") or min(kept) < 300
    monkeypatch.setattr(operations, "_SHORTLISTED", math.inf)
    assert shortened == sorted(map(repr, answer(query, t=rows)))


class Seen(BatchBolt):
    """Emits each row with its stamp, and notes how its batches were made up."""

    outputs = ["row", "stamp"]
    batch_size = 100
    parts = []

    def process_batch(self, batch):
        assert batch["n"] == batch.array("n").tolist() == [tup.n for tup in batch]
        self.parts.extend(type(part).__name__ for part in batch._parts)
        for tup in batch:
            self.emit([repr(tuple(tup)), (tup._micros, tup._lateness)])


@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
def test_a_batch_bolt_gets_a_query_s_rows_in_blocks_as_it_would_one_by_one(guarantee, monkeypatch):
    rng = random.Random(0)
    rows = [
        {
            "n": number,
            "s": rng.choice([None, "", "é", "long" * 30]),
            "w": rng.choice([None, "a", "bc"]),
            "f": rng.choice([None, 1.5]),
            "p": rng.random() < 0.5,
            "t": at(number - (30 if number in (550, 551) else rng.randrange(3))),
        }
        for number in range(1000)
    ]

    def outcome():
        topology, made = built("SELECT *, upper(w) AS u FROM t WHERE n % 7 <> 0", t=rows)
        seen = made.into(Seen(), tasks=2)
        result = simulate(topology, collect=[seen])
        assert result.counts[seen.component].executed == len(result[seen]) == 857
        return sorted(map(tuple, result[seen]))

    monkeypatch.setattr("asking.Topology", partial(Topology, guarantee=guarantee))
    monkeypatch.setattr(Seen, "parts", [])
    in_blocks = outcome()
    assert ("Slice" in Seen.parts) == (guarantee == "exactly_once") and any(
        late for _, (_, late) in in_blocks
    )
    monkeypatch.setattr(blocks, "MIN_ROWS", math.inf)
    assert in_blocks == outcome()


class Failing(BatchBolt):
    def process_batch(self, batch):
        for tup in batch:
            if tup.n % 10 == 0:
                self.fail(tup)


def test_each_failed_row_of_a_block_is_a_dead_letter():
    topology = Topology("failing", guarantee="exactly_once")
    rows = stream(topology, "t", [{"n": n} for n in range(1000)])
    errors = topology.sql("SELECT n FROM t", t=rows).into(Failing()).errors
    assert [one.record["n"] for one in simulate(topology, collect=[errors])[errors]] == [
        *range(0, 1000, 10)
    ]


def test_a_filter_passes_on_the_very_values_that_it_has_read():
    rows = [{"price": Decimal(text)} for text in ("1.5", "0.5", "2.25")]
    topology = Topology("prices")
    typed = stream(topology, "t", rows).typed(price=Decimal)
    made = topology.sql("SELECT price FROM t WHERE price > 1", t=typed)
    assert [str(row.price) for row in simulate(topology, collect=[made])[made]] == ["1.5", "2.25"]


def test_a_value_that_cannot_be_copied_leaves_nothing_of_its_row():
    class Trying(ListSpout):
        def activate(self):
            with pytest.raises(TypeError):
                self.emit([0, memoryview(b"")])

    topology = Topology("trying")
    rows = topology.spout("t", Trying([[1, "a"], [2, "b"]], fields=["n", "v"]))
    made = topology.sql("SELECT n, v FROM t", t=rows)
    assert list(map(tuple, simulate(topology, collect=[made])[made])) == [(1, "a"), (2, "b")]


def test_a_large_batch_is_gathered_in_parts_of_max_pending_under_tuple_trees(tmp_path, monkeypatch):
    joined, sizes = ColumnStep.joined, []

    def note(*arguments):
        sizes.append((chunk := joined(*arguments)).size)
        return chunk

    monkeypatch.setattr(ColumnStep, "joined", note)
    pq.write_table(pa.table({"n": range(3000)}), tmp_path / "rows.parquet")
    topology = Topology("pending", max_pending=100)
    made = topology.sql("SELECT n FROM t", t=topology.spout("t", ParquetSpout(tmp_path)))
    assert sorted(row.n for row in simulate(topology, collect=[made])[made]) == [*range(3000)]
    assert 100 <= max(sizes) < 200
