"""Lateness, early results, statistics, records, and the steps that go by the clock."""

import asyncio
import random
import statistics
from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import pydantic
import pytest
from faulted import simulate_faults
from feeding import fed, keys, source

from rainband.actors import Faults, simulate
from rainband.topology import (
    AsyncBolt,
    BatchBolt,
    Bolt,
    Session,
    Sliding,
    Table,
    Topology,
    TopologyFailed,
    Tumbling,
    agg,
)


def test_a_late_tuple_updates_its_row_until_the_lateness_has_passed(caplog):
    topology = Topology("late")
    clicks = source(topology, "clicks", "t")
    counts = clicks.window(Tumbling(60), allowed_lateness=30).aggregate(n=agg.count())
    strict = clicks.window(Tumbling(60)).aggregate(n=agg.count())
    assert counts.key == ("window_start",) and not isinstance(strict, Table)
    with fed(topology, counts, counts["late"], clicks) as sim:
        sim.send("clicks", [[50], [10], [89]])
        assert [row.n for row in sim.take(counts)] == [2]
        sim.send("clicks", [[20]])
        assert [row.n for row in sim.take(counts)] == [3]
        sim.send("clicks", [[90], [21]])
        assert sim.take(counts) == [] and sim.take(counts["late"]) == [(21,)]
        assert [tup._late_by for tup in sim.take(clicks)] == [0, 40, 0, 69, 0, 69]
    assert "Give it allowed_lateness=" in caplog.text


class Waiting(AsyncBolt):
    outputs = ["t"]

    async def process(self, tup):
        await asyncio.sleep(0.5 if tup._late else 0.001)
        self.emit(tup)


class Batched(BatchBolt):
    outputs, batch_size = ["t"], 7

    def process_batch(self, batch):
        self.emit_batch([batch["t"]])


@pytest.mark.parametrize("between", [None, Waiting, Batched, "map"])
@pytest.mark.parametrize("window", [Tumbling(20), Sliding(20, 5)])
def test_how_late_a_tuple_is_survives_any_step_and_any_replay(between, window):
    rng, topology = random.Random(3), Topology("late", checkpoint_interval=0.05)
    times = [t - rng.choice([0, 0, rng.randrange(40)]) for t in range(40, 240)]
    clicks = source(topology, "clicks", "t", [[t] for t in times])
    if between == "map":
        clicks = clicks.map(lambda tup: tup.t, outputs="t", tasks=2)
    elif between:
        clicks = topology.bolt("between", between(), inputs=clicks, tasks=2)
    counts = clicks.window(window, allowed_lateness=0).aggregate(n=agg.count())
    rows = simulate_faults(topology, collect=[counts], faults=Faults(crashes=2))[counts]
    expected = {
        start: sum(start <= t < start + 20 > max(times[: n + 1]) for n, t in enumerate(times))
        for start in range(-20, 240, getattr(window, "every", 20))
    }
    found = [(row.window_start.timestamp(), row.n) for row in rows]
    assert found == [(start, n) for start, n in expected.items() if n]


@pytest.mark.parametrize("window", [Tumbling(100), Sliding(100, 100), Session(100)])
@pytest.mark.parametrize("fields", ["t", "n"])
def test_early_results_come_as_often_as_asked(window, fields):
    topology = Topology("early")
    counts = source(topology, "clicks", fields).window(window).aggregate(n=agg.count(), every=10)
    with fed(topology, counts) as sim:
        sim.send("clicks", [[1], [2]])
        assert sim.take(counts) == []
        sim.advance(10)
        assert [row.n for row in sim.take(counts)] == [2]
        sim.advance(10)
        sim.send("clicks", [[3]])
        sim.crash(counts)
        sim.advance(10)
        assert [row.n for row in sim.take(counts)] == [3]
        assert [row.n for row in sim.finish().table(counts)] == [3]


def test_a_late_tuple_that_joins_two_sessions_deletes_the_second():
    topology = Topology("sessions")
    visits = source(topology, "clicks", "t").window(Session(10), 100).aggregate(n=agg.count())
    log = visits.changes()
    with fed(topology, log) as sim:
        sim.send("clicks", [[0], [15], [50]])
        sim.send("clicks", [[8]])
        assert [(row.op, row.window_start.second, row.n) for row in sim.take(log)] == [
            ("upsert", 0, 1), ("upsert", 15, 1), ("delete", 15, None), ("upsert", 0, 3),
        ]  # fmt: skip


def test_without_event_time_distinct_goes_by_the_clock_and_rolling_by_arrival():
    topology = Topology("clock")
    once = source(topology, "events", "id").distinct(within=60, name="once")
    sums = once.rolling(rows=2).aggregate(sum=agg.sum("id"))
    with fed(topology, sums) as sim:
        sim.send("events", [[1], [2], [1]])
        sim.advance(59)
        sim.send("events", [[2], [4]])
        sim.advance(20)
        assert keys(sim)["once"] == {4}
        sim.send("events", [[2], [4]])
        assert sim.take(sums) == [(1, 1), (2, 3), (4, 6), (2, 6)]


def test_a_bad_value_in_a_frame_is_a_dead_letter_and_changes_no_other_row():
    topology = Topology("frames")
    events = source(topology, "events", "t v", [[1, 5], [2, "text"], [3, 7], [4, 1]])
    sums = events.rolling(rows=2).aggregate(n=agg.count(), sum=agg.sum("v"))
    result = simulate(topology, collect=[sums, sums.errors])
    assert [(row.n, row.sum) for row in result[sums]] == [(1, 5), (2, 12), (2, 8)]
    assert [error.record for error in result[sums.errors]] == [{"t": 2, "v": "text"}]


@pytest.mark.parametrize("count", [1, 1000, 30_000])
def test_statistics_are_exact_for_few_values_and_close_for_many(count):
    rng, topology = random.Random(count), Topology("statistics", checkpoint_interval=0.01)
    values = [1e9 + rng.expovariate(1) for _ in range(count)]
    rows = [[value, n % 20_000 - 2] for n, value in enumerate(values)]
    events = source(topology, "events", "v user", [*rows, [None, None]], tasks=2).filter(len)
    shares = {f"q{n}": agg.quantile("v", n / 20) for n in range(21)}
    totals = events.aggregate(**shares, spread=agg.stddev("v"), users=agg.approx_distinct("user"))
    (row,) = simulate_faults(topology, collect=[totals], faults=Faults(crashes=1, spacing=9))[
        totals
    ]
    values.sort()
    assert (row.q0, row.q20) == (values[0], values[-1])
    if count == 1000:
        exact = statistics.quantiles(values, n=20, method="inclusive")
        assert list(row[1:20]) == pytest.approx(exact, abs=1e-6, rel=0)
    for n in range(21) if count > 1000 else ():
        assert abs(bisect_left(values, row[n]) / count - n / 20) < 0.01
    assert row.spread == (pytest.approx(statistics.stdev(values), rel=1e-14) if count > 1 else None)
    assert row.users == pytest.approx(min(count, 20_000), rel=0.03)


def test_where_narrows_any_aggregate_before_and_after_a_shuffle():
    topology = Topology("where")
    events = source(topology, "events", "t", [[t] for t in range(10)], tasks=2)
    odd, total = (lambda tup: tup.t % 2), agg.sum("t")
    row = events.aggregate(
        n=agg.count().where(odd),
        all=total,
        high=total.where(odd).where(lambda tup: tup.t > 4),
        first=agg.first("t").where(odd),
    )
    alone = events.by("t").aggregate(n=agg.count().where(odd))
    result = simulate(topology, collect=[row, alone])
    assert result[row] == [(5, 45, 21, 1)] and sum(row.n for row in result[alone]) == 5


@dataclass
class Data:
    id: int
    name: str = "none"


class Named(NamedTuple):
    id: int
    name: str = "none"


class Struct(msgspec.Struct):
    id: int
    name: str = "none"


class Model(pydantic.BaseModel):
    id: int
    name: str = pydantic.Field("none", validation_alias="fullName")


@pytest.mark.parametrize("record", [Data, Named, Struct, Model])
def test_a_record_class_names_the_fields_and_its_instances_go_by_name(record):
    class Swapped(Bolt):
        outputs = ["name", "id"]

        def process(self, tup):
            self.emit(tup._replace(name=tup.name.upper())._as(record))

    topology = Topology("records")
    events = source(topology, "events", "other id", [[0, 7]])
    made = events.map(lambda tup: tup._as(record), outputs=record)
    swapped = made.filter(len).into(Swapped())
    assert made.fields == ("id", "name")
    assert simulate(topology, collect=[swapped])[swapped] == [("NONE", 7)]


def test_a_record_with_other_fields_is_refused():
    topology = Topology("records")
    source(topology, "events", "id", [[7]]).map(lambda tup: Data(7), outputs=["id", "who"])
    with pytest.raises(TopologyFailed, match=r"but Data has \['id', 'name'\]"):
        simulate(topology)


def test_assign_and_select_can_make_a_field_called_name():
    topology = Topology("names")
    events = source(topology, "events", "id who", [[7, "Ann"]])
    shouted = events.assign(name=lambda tup: tup.who.upper(), id=lambda tup: -tup.id, tasks=2)
    short = shouted.select("id", name="who").select(who="name", name="short")
    result = simulate(topology, collect=[shouted, short])
    assert result[shouted][0]._asdict() == {"id": -7, "who": "Ann", "name": "ANN"}
    assert (short.component, short.fields, result[short]) == ("short", ("who",), [("Ann",)])
