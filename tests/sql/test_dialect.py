"""The rules of docs/streaming-sql.md for names, nulls, numbers, zones and windows."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from asking import NOON, answer, answer_and_letters, at, built, stream

from rainband.actors import Simulation, simulate
from rainband.topology import ListSpout, Table, Topology
from rainband.topology.arrow.compute import combining

NEW_YORK = ZoneInfo("America/New_York")
ROW = {"n": 7, "f": 2.5, "s": "Añb", "d": Decimal("1.10"), "when": NOON, "Day": date(2025, 3, 14)}
VALUES = {
    "n / 2": 3,
    "-n / 2": -3,
    "-n % 2": -1,
    "n / 2.0": 3.5,
    "f / 0": math.inf,
    "CAST(f AS INT)": 2,
    "round(f)": 3.0,
    "floor(9007199254740993)": 9007199254740993,
    "0.1 + 0.2": 0.1 + 0.2,
    "d + 0.2": Decimal("1.3"),
    "d * n": Decimal("7.7"),
    "d = 1.1": True,
    "CAST(1 AS DECIMAL(10, 2)) / 3": Decimal("0.333333"),
    "99999999999999999999 + 1": Decimal(10**20),
    "n = '7'": True,
    "n IN (1, NULL)": None,
    "n + 5 IN (1, 2, 3, CASE n WHEN 1 THEN n WHEN 7 THEN 12 END)": True,
    "-(f * 0) IN (0.0, 1, 2, 3, 4)": True,
    "nullif(-(f * 0), f * 0)": None,
    "f * 0 / 0 > 1 AND -(f * 0 / 0) > 1": True,
    "f * 0 / 0 = -(f * 0 / 0) AND f * 0 / 0 IN (CAST('NaN' AS DOUBLE), 1, 2, 3)": True,
    "least(f * 0 / 0, -(f * 0 / 0), f)": 2.5,
    "f * 0 / 0 BETWEEN 1 AND -(f * 0 / 0)": True,
    "f * 0 / 0 IS DISTINCT FROM -(f * 0 / 0)": False,
    "n + NULL": None,
    "s || n || NULL": None,
    "concat(s, NULL, n)": "Añb7",
    "length(s)": 3,
    "position('b' IN s)": 3,
    "trim(LEADING 'A' FROM s)": "ñb",
    "substring(s FROM 2 FOR 1)": "ñ",
    "'it''s {0} \\'": "it's {0} \\",
    "TRY_CAST(s AS BIGINT)": None,
    "CAST('NaN' AS DOUBLE) > f": True,
    "if(n > 1, 'many', 'one')": "many",
    "[n, 8][2]": 8,
    "day + 1": date(2025, 3, 15),
    "day + INTERVAL '90 minutes'": datetime(2025, 3, 14, 1, 30, tzinfo=UTC),
    "\"when\" - TIMESTAMP '2025-03-14 11:00'": timedelta(hours=1),
    "\"when\" = TIMESTAMP '2025-03-14 13:00:00+01:00'": True,
    "\"when\" + INTERVAL '1 month'": datetime(2025, 4, 14, 12, tzinfo=UTC),
    "extract(hour FROM \"when\" AT TIME ZONE 'America/New_York')": 8,
    "CAST(\"when\" AT TIME ZONE 'Pacific/Auckland' AS DATE)": date(2025, 3, 15),
    "to_timestamp_millis(1500)": datetime(1970, 1, 1, 0, 0, 1, 500_000, tzinfo=UTC),
    "INTERVAL '2 hours'": timedelta(hours=2),
}


def test_values():
    (found,) = answer(f"SELECT {', '.join(VALUES)} FROM one", one=[ROW])
    typed = {text: (value, type(value)) for text, value in zip(VALUES, found, strict=True)}
    assert typed == {text: (value, type(value)) for text, value in VALUES.items()}


def test_names_ignore_case_outside_quotes_and_come_out_as_written():
    rows = [{"Id": 1, "id": 2, "first name": "a", 'say "x"': 3}]
    query = 'SELECT "Id", id, "FIRST name", T."say ""x""" + 1 AS Sum, count(*) FROM t GROUP BY ALL'
    with pytest.raises(ValueError, match="no column 'FIRST name'"):
        built(query, t=rows)
    query = query.replace("FIRST", "first")
    assert built(query, t=rows)[1].fields == ("Id", "id", "first name", "Sum", "count(*)")
    assert answer(query, t=rows) == [(1, 2, "a", 4, 1)]


def test_stars_using_and_aliases():
    a, b = [{"k": 1, "v": "a"}, {"k": 2, "v": "b"}], [{"v": "c", "k": 2}, {"v": "d", "k": 3}]
    query = "SELECT * FROM a FULL JOIN b USING (k)"
    assert built(query, a=a, b=b)[1].fields == ("k", "v", "v_2", "_key")
    found = sorted(row[:3] for row in answer(query, a=a, b=b))
    assert found == [(1, "a", None), (2, "b", "c"), (3, None, "d")]
    assert answer("SELECT * EXCLUDE (k), k * 2 AS d, d + 1 FROM a WHERE d > 2", a=a) == [
        ("b", 4, 5)
    ]
    assert answer("WITH w(x) AS (SELECT k FROM a) SELECT z.y FROM w AS z(y)", a=a) == [(1,), (2,)]


@dataclass
class Place:
    city: str
    tags: list[str]


def test_nested_values_can_be_reached_and_those_of_no_known_type_pass_through():
    topology, odd = Topology("nested"), frozenset([1])
    rows = [[Place("Oslo", ["cold"]), odd, "x"]]
    people = topology.spout("people", ListSpout(rows, fields=["home", "odd", "a.b"]))
    people = people.map(tuple, outputs=people.fields).typed(home=Place, **{"a.b": str})
    made = topology.sql("SELECT home.city, p.home.tags[1], odd, a.b FROM people p", people=people)
    assert simulate(topology, collect=[made])[made] == [("Oslo", "cold", odd, "x")]


@pytest.mark.parametrize("fewest", [1, 200])
def test_an_integer_never_wraps_round(fewest, monkeypatch):
    monkeypatch.setattr(combining, "MIN_ROWS", fewest)
    rows = [{"n": 2**62}] * 4 + [{"n": 1}]
    assert answer("SELECT sum(n) FROM t", t=rows) == [(2**64 + 1,)]
    for text in "n * 2", "n + n", "-n - n - 1":
        found, letters = answer_and_letters(f"SELECT {text} FROM t", t=rows)
        assert len(found) == 1 and len(letters) == 4 and "out of range" in letters[0].message
    found, (letter,) = answer_and_letters("SELECT sum(n) + 1 FROM t", t=rows)
    assert found == [] and "over 64 bits" in letter.message


@pytest.mark.parametrize("fewest", [1, 200])
def test_nan_is_the_greatest_and_one_key_and_decimals_add_up_exactly(fewest, monkeypatch):
    monkeypatch.setattr(combining, "MIN_ROWS", fewest)
    money = Decimal("12345678901234567890123456.789")
    rows = [{"f": f, "d": money} for f in (1.0, math.nan, -0.0, 0.0, math.nan)]
    ((least, most, kinds, total),) = answer(
        "SELECT min(f), max(f), count(DISTINCT f), sum(d) FROM t", t=rows
    )
    assert (least, kinds, str(total)[:30]) == (0, 3, "61728394506172839450617283.945")
    assert math.isnan(most)
    assert sorted(n for n, _ in answer("SELECT count(*), f FROM t GROUP BY f", t=rows)) == [1, 2, 2]


def test_a_guard_spares_the_rows_that_would_fail():
    rows = [{"a": 6, "b": b} for b in (0, 3, None)]
    for where in "b <> 0 AND a / b > 1", "NOT (b = 0 OR a / b < 1)", "a / nullif(b, 0) > 1":
        assert answer(f"SELECT a / b FROM t WHERE {where}", t=rows) == [(2,)]


def test_a_naive_time_is_in_utc_and_all_times_are_instants():
    times = [NOON.replace(tzinfo=None), NOON, NOON.astimezone(NEW_YORK)]
    query = "SELECT x, count(*) FROM t GROUP BY x"
    ((moment, count),) = answer(query, t=[{"x": one} for one in times])
    assert (moment, moment.tzinfo, count) == (NOON, UTC, 3)


@pytest.mark.parametrize("event_time", ["t", None])
def test_windows_in_a_zone_follow_its_clocks(event_time):
    first = datetime(2025, 11, 2, 4, tzinfo=UTC)  # midnight there, on a day of 25 hours
    rows = [{"t": first + timedelta(minutes=30 * n)} for n in range(52)]

    def counts(length):
        local = f"tumble(x, t AT TIME ZONE 'America/New_York', INTERVAL '{length}')"
        query = f"SELECT window_start, window_end, count(*) FROM {local} GROUP BY window_start"
        found = answer(query, settings={"event_time": event_time}, x=rows)
        assert {str(start.tzinfo) for start, _, _ in found} - {"EST"} == {"America/New_York"}
        return sorted((a.timestamp(), b.timestamp() - a.timestamp(), n) for a, b, n in found)

    assert [row[1:] for row in counts("1 day")] == [(25 * 3600, 50), (24 * 3600, 2)]
    assert [row[1:] for row in counts("1 hour")] == [(3600, 2)] * 26
    assert [row[1:] for row in counts("1 month")] == [(30 * 86400 + 3600, 52)]


@pytest.mark.parametrize(
    "unit, times", [("s", [0, 59.5, 60]), ("ms", [0, 59_999, 60_000]), ("ns", [0, 5, 60 * 10**9])]
)
def test_a_number_that_is_the_event_time_can_be_a_window_s_time(unit, times):
    windows = "tumble(x, t, INTERVAL '1' MINUTE)"
    for query in (
        f"SELECT extract(minute FROM window_end), count(*) FROM {windows} GROUP BY window_end",
        f"SELECT m, count(*) FROM (SELECT extract(minute FROM window_end) m FROM {windows}) "
        "GROUP BY m",
    ):
        rows = [{"t": time} for time in times]
        assert answer(query, settings={"time_unit": unit}, x=rows) == [(1, 2), (2, 1)]


def test_a_late_row_counts_until_its_window_has_closed():
    rows = [{"t": at(second)} for second in (10, 50, 20, 70, 30)]
    query = "SELECT count(*) FROM tumble(x, t, INTERVAL '1 minute') GROUP BY window_start"
    topology, made = built(query, x=rows)
    result = simulate(topology, collect=[made])
    assert result[made] == [(3,), (1,)] and result.counts["sql/window"].late == 1


def test_a_window_over_another_column_is_a_table_that_loses_no_row():
    rows = [{"t": at(n), "paid": at(second)} for n, second in enumerate((70, 10, 130, 20))]
    query = "SELECT window_start, count(*) FROM tumble(x, paid, INTERVAL '1 minute') GROUP BY 1"
    assert isinstance(built(query, x=rows)[1], Table)
    assert sorted(answer(query, x=rows)) == [(at(0), 2), (at(60), 1), (at(120), 1)]


def test_windows_by_the_clock_and_now_go_by_the_simulation_s_clock():
    topology = Topology("clock")
    rows = stream(topology, "rows", [{"t": NOON}])
    hours = "tumble(rows, now(), INTERVAL '1 hour')"
    query = f"SELECT count(*), max(now()) FROM {hours} GROUP BY window_end"
    made = topology.sql(query, rows=rows)
    with Simulation(topology, collect=[made], feed=[rows]) as sim:
        sim.send(rows, [[NOON], [NOON]])
        sent = sim.now()
        assert sim.take(made) == []
        sim.advance(3600)
        ((count, latest),) = sim.take(made)
    assert count == 2 and abs(latest.timestamp() - sent) < 5


def test_a_lookup_and_a_join_as_of_a_time():
    orders = [{"cur": "USD", "t": at(second)} for second in (5, 15, 25)]
    rates = [{"cur": "USD", "t": at(second), "rate": second} for second in (10, 20)]
    query = "SELECT r.rate FROM orders o LEFT JOIN rates FOR SYSTEM_TIME AS OF {} r USING (cur)"
    assert answer(query.format("o.t"), orders=orders, rates=rates) == [(None,), (10,), (20,)]
    assert answer(query.format("now()"), orders=orders, rates=rates) == [(20,)] * 3
    query = "SELECT rate FROM orders ASOF JOIN rates USING (cur, t)"
    assert answer(query, orders=orders, rates=rates) == [(10,), (20,)]


def test_a_total_joins_every_row_and_a_limit_gives_ranks():
    rows = [{"k": k, "n": n} for k, n in zip("abc", (1, 3, 4), strict=True)]
    query = (
        "SELECT k, 8 * n / total FROM t, (SELECT sum(n) AS total FROM t) ORDER BY n DESC LIMIT 2"
    )
    assert built(query, t=rows)[1].key == ("rank",)
    assert answer(query, t=rows) == [("c", 4, 1), ("b", 3, 2)]


def shout(text: str, times: float) -> str:
    return text.upper() * int(times)


def named(text: str | None) -> list[str]:
    return [text or "nobody"]


def test_python_functions_get_none_only_if_they_take_it():
    rows = [{"s": "a"}, {"s": None}]
    found = answer("SELECT SHOUT(s, 2), named(s), shout('b', 1) FROM t", [shout, named], t=rows)
    assert found == [("AA", ["a"], "B"), (None, ["nobody"], "B")]


def test_a_query_tells_its_types_and_can_be_read_by_another():
    topology, made = built("SELECT t, n + 1 AS m, d * d AS e FROM x", x=[{"t": NOON} | ROW])
    assert made.types == {"t": datetime, "m": int, "e": pa.decimal128(38, 18)}
    query = "SELECT sum(m) FROM tumble(made, t, INTERVAL '1 day') GROUP BY window_start"
    again = topology.sql(query, made=made.filter(lambda row: row.m))
    assert not isinstance(again, Table) and simulate(topology, collect=[again])[again] == [(8,)]


@pytest.mark.parametrize("tasks", [None, 2])
def test_each_window_of_a_hop_over_a_table_follows_its_changes(tasks):
    edits = [(1, 5, False), (2, 12, False), (3, 14, False), (1, 25, False), (3, 14, True)]
    topology = Topology("hops", checkpoint_interval=0.001)
    rows = [{"k": k, "u": at(seconds), "gone": gone} for k, seconds, gone in edits]
    table = stream(topology, "edits", rows).to_table("k", deleted="gone", tasks=tasks)
    hop = "hop(t, u, INTERVAL '10 seconds', INTERVAL '20 seconds')"
    copies = topology.sql(f"SELECT k, window_start FROM {hop}", t=table)
    counts = topology.sql(f"SELECT window_start, count(*) FROM {hop} GROUP BY 1", t=table)
    result = simulate(topology, collect=[copies, counts])
    wanted = [(1, at(10)), (1, at(20)), (2, at(0)), (2, at(10))]
    assert sorted(tuple(row)[:2] for row in result.table(copies)) == wanted
    assert sorted(map(tuple, result.table(counts))) == [(at(0), 1), (at(10), 2), (at(20), 1)]
