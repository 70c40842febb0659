"""Calendar windows follow the clocks of their zone."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from rainband.actors import Simulation, simulate
from rainband.topology import Calendar, ListSpout, Topology, TopologyError, agg


def windows(unit, zone, times, **options):
    topology = Topology("calendar")
    events = topology.spout("events", ListSpout([[t] for t in times], fields=["t"]), event_time="t")
    counts = events.window(Calendar(unit, tz=zone), **options).aggregate(n=agg.count())
    result = simulate(topology, collect=[counts])
    return result.table(counts) if options.get("allowed_lateness") else result[counts]


def minutes(first, days):
    start = datetime.fromisoformat(first).replace(tzinfo=UTC).timestamp()
    return [start + 60 * minute for minute in range(days * 1440)]


@pytest.mark.parametrize("lateness", [None, 0, 60])
@pytest.mark.parametrize(
    ("zone", "start", "hours"),
    [
        ("America/New_York", "2024-03-10T00:00:00-05:00", 23),
        ("America/New_York", "2024-11-03T00:00:00-04:00", 25),
        ("Asia/Kolkata", "2024-06-01T00:00:00+05:30", 24),
        ("Australia/Lord_Howe", "2024-10-06T00:00:00+10:30", 23.5),
        ("America/Santiago", "2024-09-08T01:00:00-03:00", 23),  # it has no midnight
        ("America/Havana", "2024-11-03T00:00:00-04:00", 25),  # it has two
        ("America/Toronto", "1919-03-31T00:30:00-04:00", 23.5),  # the clocks skipped from 23:30
    ],
)
def test_a_day_lasts_as_long_as_the_clocks_say(zone, start, hours, lateness):
    before = str(datetime.fromisoformat(start).date() - timedelta(2))
    days = windows("day", zone, minutes(before, 5), allowed_lateness=lateness)
    (day,) = [row for row in days if row.window_start.isoformat() == start]
    assert day.n == hours * 60 == (day.window_end.timestamp() - day.window_start.timestamp()) / 60
    assert day.window_start.tzinfo == ZoneInfo(zone)
    assert sum(row.n for row in days) == 5 * 1440


def test_the_repeated_hour_of_a_long_day_is_two_rows_of_a_table():
    hours = windows("hour", "America/New_York", minutes("2024-11-03", 1), allowed_lateness=60)
    assert [row.n for row in hours] == [60] * 24
    assert [row.window_start.isoformat()[11:] for row in hours[4:8]] == [
        "00:00:00-04:00", "01:00:00-04:00", "01:00:00-05:00", "02:00:00-05:00",
    ]  # fmt: skip


def test_hours_begin_on_the_local_hour_where_the_offset_has_half_of_one():
    hours = windows("hour", "Australia/Lord_Howe", minutes("2024-10-05T13:30", 1)[:180])
    assert [(row.window_start.isoformat()[11:16], row.n) for row in hours] == [
        ("00:00", 60), ("01:00", 60), ("02:30", 30), ("03:00", 30),
    ]  # fmt: skip


LABELS = {
    "hour": lambda local: (local.date(), local.hour, local.utcoffset()),
    "day": lambda local: local.date(),
    "week": lambda local: local.isocalendar()[:2],
    "month": lambda local: (local.year, local.month),
    "quarter": lambda local: (local.year, (local.month - 1) // 3),
    "year": lambda local: local.year,
}


@pytest.mark.parametrize("unit", LABELS)
@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu", "America/Sao_Paulo", "Pacific/Apia"])
def test_each_window_has_the_tuples_that_share_its_local_date(unit, zone):
    rng, label = random.Random(unit + zone), LABELS[unit]
    times = sorted(rng.uniform(1.29e9, 1.36e9) for _ in range(400))
    expected = Counter(label(datetime.fromtimestamp(time, ZoneInfo(zone))) for time in times)
    rows = windows(unit, zone, times)
    assert [(label(row.window_start), row.n) for row in rows] == list(expected.items())
    for row in rows:
        bounds = row.window_start.timestamp(), row.window_end.timestamp()
        around = [bound + step for bound in bounds for step in (-1, 0)]
        labels = [label(datetime.fromtimestamp(time, ZoneInfo(zone))) for time in around]
        assert labels[0] != labels[1] == labels[2] != labels[3]


def test_a_day_by_the_clock_closes_at_the_local_midnight():
    topology = Topology("calendar")
    events = topology.spout("events", ListSpout([], fields=["n"]))
    days = events.window(Calendar("day", tz="Asia/Kolkata")).aggregate(n=agg.count())
    with Simulation(topology, collect=[days], feed=["events"]) as sim:
        sim.send("events", [[1], [2]])
        sim.advance(timedelta(hours=18))
        assert sim.take(days) == []
        sim.advance(timedelta(minutes=31))
        assert [(str(row.window_end), row.n) for row in sim.take(days)] == [
            ("2024-01-02 00:00:00+05:30", 2)
        ]


@pytest.mark.parametrize(
    ("unit", "zone", "message"),
    [
        ("day", "New York", "no time zone 'New York'. Did you mean 'America/New_York'"),
        ("day", "Europe/Pariss", "Did you mean 'Europe/Paris'"),
        ("day", "../../etc", "no time zone"),
        ("day", None, "no time zone None"),
        ("days", "UTC", "Did you mean 'day'"),
    ],
)
def test_an_unknown_zone_or_unit_is_refused(unit, zone, message):
    with pytest.raises(TopologyError, match=message):
        Calendar(unit, tz=zone)
