"""Operators that take a query's rows in blocks give what they would for tuples."""

import random
import time
from collections import Counter

import duckdb
import pyarrow as pa
import pytest
from asking import at, rows_of
from random_sql import Rows, batch_of, sessions, windows
from stepping import Stepped

from rainband.actors import Faults, simulate
from rainband.actors.control.events import Ask, Rebalance
from rainband.actors.task.emit import blocks, tails
from rainband.actors.task.state.keyed import ManagedState
from rainband.topology import (
    Block,
    Bolt,
    ListSpout,
    StatefulBolt,
    Topology,
    TopologyFailed,
    Tumbling,
    agg,
)
from rainband.topology.operators.joins import recent
from rainband.topology.operators.windows.gridded import Gridded

SCHEMA = pa.schema({"k": "int64", "n": "int64", "s": "string", "t": pa.timestamp("us", "UTC")})
TOTALS = "count(*), sum(n), min(s), avg(n), count(DISTINCT n % 50)"
NEAR = "b.t BETWEEN a.t - INTERVAL '1 second' AND a.t + INTERVAL '2 seconds'"
TOP = "SELECT *, row_number() OVER (PARTITION BY k ORDER BY s DESC, n) AS r FROM a QUALIFY r <= 3"
SAME = {
    "interval join": f"SELECT a.n, b.n, a.s, b.s FROM a JOIN b ON a.k = b.k AND {NEAR}",
    "join on two keys": f"SELECT a.n, b.n FROM a JOIN b ON a.k = b.k AND a.s = b.s AND {NEAR}",
    "endless join": "SELECT a.n, b.s FROM a JOIN b ON a.n = b.k",
    "top": TOP,
    "totals": f"SELECT k, {TOTALS} FROM a GROUP BY k",
}


def with_windows(slide, size):
    return f"(SELECT *, m AS n FROM {windows('SELECT k, n AS m, s, t FROM a', 't', slide, size)})"


GROUPED = f"SELECT k, window_start, {TOTALS} FROM {{}} GROUP BY k, window_start"
QUERIES = {name: (text, text) for name, text in SAME.items()} | {
    "tumble": (
        GROUPED.format("tumble(a, t, INTERVAL '10 seconds')"),
        GROUPED.format(with_windows(10, 10)),
    ),
    "hop": (
        GROUPED.format("hop(a, t, INTERVAL '4 seconds', INTERVAL '10 seconds')"),
        GROUPED.format(with_windows(4, 10)),
    ),
    "session": (
        GROUPED.format("session(a, t, INTERVAL '3 seconds')"),
        GROUPED.format(sessions("a", "t", [("k", "int")], 3)),
    ),
}


def events(seed, keys=300):
    """Returns rows that are a little out of order."""
    rng = random.Random(seed)
    words = [None, "", "é", "long" * 80, *"abc"]
    return [
        [rng.choice([None, *[rng.randrange(keys)] * 30]), n, rng.choice(words), at(seconds)]
        for n in range(6000)
        for seconds in [n // 50 - rng.randrange(4)]
    ]


def run(query, tables, seed=0, faults=None, step=700, **settings):
    topology = Topology("blocks", guarantee="exactly_once", checkpoint_interval=0.07, **settings)
    streams = {
        name: topology.spout(name, Rows(rows, SCHEMA, step, True), event_time="t", lag=4)
        for name, rows in tables.items()
    }
    made = topology.sql(query, tasks=2, **streams)
    result = simulate(topology, collect=[made], seed=seed, faults=faults)
    return Counter(rows_of(result, made)), result


def duckdbs(query, tables):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        for name, rows in tables.items():
            database.register(name, pa.table(batch_of(rows, SCHEMA)))
        columns = database.sql(query).to_arrow_table().columns
        return Counter(zip(*(column.to_pylist() for column in columns), strict=True))


@pytest.fixture
def sent(monkeypatch):
    """Has the size of each block that is sent."""
    in_blocks, sizes = blocks.in_blocks, []

    def noting(*arguments):
        for task, block in in_blocks(*arguments):
            sizes.append(len(block))
            yield task, block

    monkeypatch.setattr(blocks, "in_blocks", noting)
    return sizes


@pytest.mark.parametrize("state_memory", [None, pytest.param(100_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", QUERIES)
def test_blocks_give_duckdb_s_answer_through_crashes(name, state_memory, sent):
    tables, (ours, theirs) = {"a": events(1), "b": events(2)}, QUERIES[name]
    faults = Faults(crashes=2, spacing=30)
    found, result = run(ours, tables, faults=faults, state_memory=state_memory)
    assert found == duckdbs(theirs, tables) and sent and sum(result.restarts.values())


@pytest.mark.parametrize("name", ["tumble", "hop"])
def test_a_window_s_keys_may_be_in_its_state_or_beside_it_or_both(name, monkeypatch):
    emit_window, merged, calls = Gridded.emit_window, Gridded.merged, Counter()

    def emitting(self, *arguments):
        calls["state"] += 1
        self.merged = lambda parts: calls.update(["both"]) or merged(self, parts)
        emit_window(self, *arguments)
        del self.merged

    monkeypatch.setattr(Gridded, "emit_window", emitting)
    tables, (ours, theirs) = {"a": events(1)}, QUERIES[name]
    found, _ = run(ours, tables)
    assert found == duckdbs(theirs, tables)
    assert 0 < calls["both"] < calls["state"] < found.total()


def test_a_late_row_of_a_block_is_turned_away_by_a_join(sent, monkeypatch):
    tables = {"a": events(1), "b": events(2)}
    tables["a"][3000][3] = at(0)
    found, result = run(SAME["interval join"], tables)
    del tables["a"][3000]
    assert found == duckdbs(SAME["interval join"], tables) and sent
    assert result.counts["sql/join"].late == 1


def test_a_join_stops_holding_blocks_if_one_key_has_many_rows_that_do_not_match(monkeypatch):
    monkeypatch.setattr(recent, "FIRST_MISSES", 1000)
    pieces, columns_of = [], blocks.as_packed
    monkeypatch.setattr(blocks, "as_packed", lambda *given: pieces.append(1) or columns_of(*given))
    tables = {name: [[1, n, "", at(n / 1000)] for n in range(6000)] for name in "ab"}
    query = "SELECT a.n, b.n FROM a JOIN b ON a.k = b.k AND a.t BETWEEN b.t AND b.t + {}"
    found, _ = run(query.format("INTERVAL '1 millisecond'"), tables)
    assert found == Counter((n, n - back) for n in range(6000) for back in (0, 1) if n >= back)
    assert len(pieces) <= 2


def test_a_lookup_takes_blocks_once_its_table_is_loaded(sent):
    topology, rows = Topology("lookup", guarantee="exactly_once"), events(1)
    a = topology.spout("a", Rows(rows, SCHEMA, 700, True), event_time="t", lag=4)
    names = [[k, str(k) * (k % 100)] for k in range(0, 300, 2)]
    b = topology.spout("b", ListSpout(names, fields=["k", "name"]))
    query = "SELECT n, name FROM a {} JOIN b FOR SYSTEM_TIME AS OF now() ON a.k = b.k"
    inner, left = (topology.sql(query.format(how), tasks=2, a=a, b=b) for how in ("", "LEFT"))
    result = simulate(topology, collect=[inner, left])
    wanted = [(n, dict(names).get(k), t.timestamp()) for k, n, _, t in rows]
    found = [sorted((*row, row._time) for row in result[one]) for one in (inner, left)]
    assert found == [[row for row in wanted if row[1] is not None], wanted] and sent


PAUSE = [0.0]


class Numbering(StatefulBolt):
    """Numbers each key's rows, ten of a block at a time. It leaves 3000 to `process`."""

    outputs = ["n", "place", "way"]
    takes_blocks = keeps_to_keys = True

    def process(self, tup):
        time.sleep(PAUSE[0])
        self.emit([tup.n, self._next(tup.key), "tuple"])

    def make_block_handler(self, input):
        return self._take

    def _take(self, block, start):
        keys, numbers = (column[start : start + 10] for column in block.columns)
        if 3000 in numbers:
            return start
        time.sleep(PAUSE[0] * len(keys))
        columns = [numbers, list(map(self._next, keys)), ["block"] * len(keys)]
        self.emit_block(Block(columns, block.stamps[start : start + 10]))
        return start + len(keys)

    def _next(self, key):
        self.state[key] = place = self.state.get(key, -1) + 1
        return place


class Passing(Bolt):
    outputs = Numbering.outputs

    def process(self, tup):
        self.emit(tup)


class Keeping(StatefulBolt):
    outputs = ["rows"]

    def process(self, tup):
        self.state[tup.n, tup.place, tup._time, tup.way] = None

    def finish(self):
        self.emit([list(self.state)])


def numbering(location, tasks, bolt=Numbering):
    topology = Topology("numbering", checkpoints=location)
    rows = [[n % 10, n, "", at(n)] for n in range(6000)]
    spout = topology.spout("rows", Rows(rows, SCHEMA, 2000, True), event_time="t")
    made = topology.sql("SELECT k AS key, n FROM t", name="q", t=spout)
    numbered = topology.bolt("number", bolt(), inputs=made.by("key"), tasks=tasks)
    passed = topology.bolt("pass", Passing(), inputs=numbered, tasks=2)
    return topology, topology.bolt("keep", Keeping(), inputs=passed)


@pytest.mark.parametrize(("resized", "tasks"), [("", 2), ("", 3), ("pass", 2), ("number", 3)])
def test_a_barrier_overtakes_the_rest_of_a_block(tmp_path, resized, tasks):
    PAUSE[0] = 0.01
    with Stepped(numbering(tmp_path, 2)[0]) as world:
        status = world.advance(7)
        assert status.checkpoints.queued and 0 < status.counts["number"].executed < 1500
        if resized:
            world.handle(Ask(1, Rebalance({resized: 3})))
            world.run(until=lambda: 1 in world.replies)
            assert world.advance(5).counts["number"].executed < 5000
    PAUSE[0] = 0
    topology, kept = numbering(tmp_path, tasks)
    ((rows,),) = simulate(topology, collect=[kept])[kept]
    assert sorted(row[:3] for row in rows) == [(n, n // 10, at(n).timestamp()) for n in range(6000)]
    assert {row[3] for row in rows} == {"block", "tuple"}


@pytest.mark.parametrize(
    ("take", "message"),
    [
        (lambda self, block, start: None, "must return the index of a row, not None"),
        (lambda self, block, start: self.emit_block(Block([[1]])), "a column for each of"),
        (lambda self, block, start: self.emit_block(Block([[1]] * 3, [])), "1 rows, and 0 stamps"),
    ],
)
def test_a_block_s_handler_is_told_of_its_mistakes(tmp_path, take, message):
    with pytest.raises(TopologyFailed, match=message):
        simulate(numbering(tmp_path, 1, type("Wrong", (Numbering,), {"_take": take}))[0])


def test_a_block_that_is_a_field_s_value_stays_one():
    topology, block = Topology("values", guarantee="exactly_once"), Block([[1, 2]])
    left = topology.spout("left", ListSpout([[block, 1]], fields=["v", "k"]))
    joined = left.join(topology.spout("right", ListSpout([[1]], fields=["k"])), on="k")
    assert simulate(topology, collect=[joined])[joined] == [(block, 1)]


def test_a_watermark_follows_a_full_gathering_of_a_spout_that_is_never_idle(monkeypatch):
    class Busy(Rows):
        def sleep(self, seconds):
            super().sleep(0.001)

    monkeypatch.setattr(tails, "MAX_COMBINED", 1001)
    closed, close_recent = set(), Gridded.close_recent
    monkeypatch.setattr(
        Gridded, "close_recent", lambda w: closed.add(w.watermark) or close_recent(w)
    )
    topology = Topology("busy", guarantee="exactly_once", checkpoint_interval=60)
    rows = Busy([[n % 3, n, "", at(n / 100)] for n in range(20_000)], SCHEMA, 100, False)
    made = topology.sql(QUERIES["tumble"][0], a=topology.spout("a", rows, event_time="t"))
    assert len(simulate(topology, collect=[made])[made]) == 60 and len(closed) > 8


def test_an_idle_window_or_join_that_follows_no_query_is_not_saved_again(monkeypatch):
    chunks, saved = ManagedState._chunks, []
    monkeypatch.setattr(ManagedState, "_chunks", lambda state: saved.append(1) or chunks(state))

    class Endless(ListSpout):
        def end(self):
            pass

    topology = Topology("idle", guarantee="exactly_once")
    rows = topology.spout("rows", Endless([[1, 5]], fields=["k", "t"]), event_time="t")
    rows.by("k").window(Tumbling(10)).aggregate(n=agg.count())
    rows.join(rows, on="k", within=10)
    with Stepped(topology) as world:
        before, count = world.advance(3).checkpoints.completed, len(saved)
        assert world.advance(5).checkpoints.completed > before and 0 < count == len(saved)
