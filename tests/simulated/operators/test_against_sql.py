"""Windows, aggregates and joins against DuckDB, on random data, task counts and crashes."""

import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import duckdb
from hypothesis import given, settings
from hypothesis import strategies as st
from seeds import SEED_COUNT

from rainband.actors import Faults, simulate
from rainband.topology import Counted, ListSpout, Session, Sliding, Topology, Tumbling, agg

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MS = timedelta(milliseconds=1)
YEAR = 365 * 86_400_000
FIELDS = ["i", "k", "v", "at"]
examples = settings(max_examples=SEED_COUNT * 2 // 5)
database = duckdb.connect()

AGGREGATES = {
    "n": (agg.count(), "count(*)"),
    "some": (agg.count("v"), "count(v)"),
    "total": (agg.sum("v"), "sum(v)"),
    "least": (agg.min("v"), "min(v)"),
    "most": (agg.max("v"), "max(v)"),
    "mean": (agg.mean("v"), "sum(v) / count(v)"),
    "began": (agg.first("ms"), "arg_min(ms, ms)"),
    "ended": (agg.last("ms"), "arg_max(ms, ms)"),
    "kinds": (agg.count_distinct("v"), "count(distinct v)"),
    "every_v": (agg.collect("v"), "coalesce(list(v) filter (v is not null), [])"),
    "best": (agg.top("v", 2), "coalesce(list(v order by v desc) filter (v is not null), [])[:2]"),
}


@st.composite
def events(draw):
    """Rows of (index, key, value, milliseconds): out of order, with nulls, repeats and gaps."""
    at, rows = draw(st.sampled_from([-40, -30 * YEAR, 50 * YEAR])), []
    steps = st.sampled_from([0, 0, 1, 1, 2, 3, 5, 7, 10, 25, 3 * YEAR])
    for index in range(draw(st.integers(0, 50))):
        at += draw(steps)
        key = draw(st.sampled_from([None, "a", "a", "b", "é"]))
        value = draw(st.none() | st.integers(-3, 5))
        rows.append((index, key, value, at - draw(st.sampled_from([0, 0, 0, 2, 5, 12]))))
    return rows


class Paced(ListSpout):
    def next_tuple(self):
        time.sleep(0.01)  # so that watermarks, checkpoints and crashes fall among the tuples
        super().next_tuple()


class Case:
    def __init__(self, seed, spouts, tasks, lag, fused):
        self.seed, self.spouts, self.tasks, self.lag, self.fused = seed, spouts, tasks, lag, fused
        # The first six alone can begin in the spout.
        chosen = list(AGGREGATES.items())[: 6 if seed % 3 == 0 else None]
        self.ours = {name: ours for name, (ours, _) in chosen}
        self.theirs = ", ".join(sql for _, (_, sql) in chosen)
        self.topology = Topology("sql", checkpoint_interval=0.05)

    def __repr__(self):
        return f"Case({self.seed}, {self.spouts}, {self.tasks}, {self.lag}, {self.fused})"

    def source(self, name, rows):
        """The stream, and in DuckDB the views `name` and `name_late`."""
        database.execute(f"create or replace table {name}_all (i int, k text, v int, ms bigint)")
        if rows:
            values = ", ".join(["(?, ?, ?, ?)"] * len(rows))
            database.execute(f"insert into {name}_all values {values}", [*sum(rows, ())])
        greatest = f"max(ms) over (partition by i % {self.spouts} order by i)"
        for view, test in ((name, ">="), (f"{name}_late", "<")):
            database.execute(
                f"create or replace view {view} as from {name}_all "
                f"qualify ms {test} {greatest} - {self.lag}"
            )
        spout = Paced(
            [(*row, EPOCH + row[3] * MS) for row in rows], fields=[*FIELDS[:3], "ms", "at"]
        )
        timing = {"event_time": "at", "lag": self.lag * MS}
        stream = self.topology.spout(name, spout, tasks=self.spouts, **timing)
        return stream.filter(bool, tasks=self.fused) if self.fused else stream

    def run(self, *streams):
        for spacing in (60, 10, 1):  # a short run may end before the first crash is due
            faults = Faults(crashes=self.seed % 4, spacing=spacing)
            result = simulate(self.topology, collect=streams, seed=self.seed, faults=faults)
            if not faults.crashes or any(result.restarts.values()):
                return [result[stream] for stream in streams]
        raise AssertionError("no task crashed")


cases = st.builds(
    Case,
    seed=st.integers(0, 1000),
    spouts=st.integers(1, 2),
    tasks=st.integers(1, 3),
    lag=st.sampled_from([0, 5, 12]),
    fused=st.integers(0, 2),
)


def plain(value):
    if isinstance(value, datetime):
        return (value - EPOCH) // MS
    return tuple(sorted(value)) if isinstance(value, list) else value


def same(rows, sql):
    ours = Counter(tuple(map(plain, row)) for row in rows)
    theirs = Counter(tuple(map(plain, row)) for row in database.sql(sql).fetchall())
    assert ours == theirs


@examples
@given(cases, events(), st.sampled_from([[], ["k"], ["k", "v"]]))
def test_aggregates(case, rows, keys):
    source = case.source("e", rows)
    grouped, tasks = (source.by(*keys), case.tasks) if keys else (source, 1)
    counted = case.source("f", rows).flat_map(lambda t: [t.k] * t.i, outputs="k")
    totals, counts = case.run(
        grouped.aggregate(**case.ours, tasks=tasks), counted.by("k").aggregate(n=agg.count())
    )
    same(totals, f"select {', '.join([*keys, case.theirs])} from e_all group by all")
    same(counts, "select k, sum(i) from f_all where i > 0 group by k")


@examples
@given(cases, events(), st.integers(1, 30), st.none() | st.integers(1, 35))
def test_tumbling_and_sliding_windows(case, rows, size, every):
    window = Tumbling(size * MS) if every is None else Sliding(size * MS, every * MS)
    out = case.source("e", rows).by("k").window(window).aggregate(**case.ours, tasks=case.tasks)
    windows, late = case.run(out, out["late"])
    every = every or size
    same(
        windows,
        f"select k, s, s + {size}, {case.theirs} from (select *, ms - back as s from e, "
        f"range({size}) r(back)) where s % {every} = 0 group by k, s",
    )
    assert all(tup._time == (tup.window_end - MS / 1000).timestamp() for tup in windows)
    same([tup[:4] for tup in late], "from e_late")


@examples
@given(cases, events(), st.integers(1, 12))
def test_sessions(case, rows, gap):
    windowed = case.source("e", rows).by("k").window(Session(gap * MS))
    out = windowed.aggregate(**case.ours, tasks=case.tasks)
    applied = windowed.apply(lambda w: [t.ms - plain(w.start) for t in w][-1], outputs="length")
    windows, late, lengths = case.run(out, out["late"], applied)
    sessions = (
        "(select *, sum(opens) over (partition by k order by ms) as s from (select *, "
        f"coalesce(ms - lag(ms) over (partition by k order by ms) >= {gap}, true)::int as opens "
        "from e)) group by k, s"
    )
    same(windows, f"select k, min(ms), max(ms) + {gap}, {case.theirs} from {sessions}")
    same(lengths, f"select k, min(ms), max(ms) + {gap}, max(ms) - min(ms) from {sessions}")
    same([tup[:4] for tup in late], "from e_late")


@examples
@given(cases, events(), st.integers(1, 5), st.none() | st.integers(1, 6))
def test_counted_windows(case, rows, size, every):
    case.spouts, case.fused = 1, min(case.fused, 1)  # or the order of arrival would be open
    windowed = case.source("e", rows).by("k").window(Counted(size, every))
    (windows,) = case.run(windowed.aggregate(**case.ours, tasks=case.tasks))
    same(
        windows,
        f"select k, min(ms), max(ms), {case.theirs} from (select *, place - back as s "
        "from (select *, row_number() over (partition by k order by i) - 1 as place from e_all), "
        f"range({size}) r(back)) where s >= 0 and s % {every or size} = 0 group by k, s",
    )


@examples
@given(
    cases,
    events(),
    st.randoms(),
    st.lists(st.integers(-15, 15), min_size=2, max_size=2).map(sorted),
    st.sampled_from(["inner", "left", "right", "outer"]),
    st.sampled_from([["k"], ["k", "v"]]),
)
def test_joins(case, rows, rng, within, how, on):
    sides = [
        [(i, *row[1:]) for i, row in enumerate(row for row in rows if rng.random() < 0.7)]
        for _ in "lr"
    ]
    left, right = case.source("l", sides[0]), case.source("r", sides[1])
    out = left.join(right, on=on, within=tuple(n * MS for n in within), how=how, tasks=case.tasks)
    # Nothing that a join emits may be late for the next step.
    counted = out.window(Tumbling(MS)).aggregate(n=agg.count())
    pairs, late, counts = case.run(out, out["late"], counted)
    keys = " and ".join(f"l.{key} = r.{key}" for key in on)
    same(
        [(tup.i, tup.i_right, tup.k, tup.ms, tup.ms_right) for tup in pairs],
        f"select l.i, r.i, coalesce(l.k, r.k), l.ms, r.ms from l {how.replace('outer', 'full')} "
        f"join r on {keys} and r.ms - l.ms between {within[0]} and {within[1]}",
    )
    same(
        [(tup.side, tup.record["i"]) for tup in late],
        "select 'left', i from l_late union all select 'right', i from r_late",
    )
    assert sum(tup.n for tup in counts) == len(pairs)
