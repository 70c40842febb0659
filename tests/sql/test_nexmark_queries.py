"""Nexmark's queries equal DuckDB's, row for row, on several tasks and through crashes."""

import random
import runpy
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pyarrow as pa
import pytest
from asking import rows_of
from squeezing import squeeze_columns

from rainband.actors import Faults, simulate
from rainband.topology import ListSpout, Topology

nexmark = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[2] / "scripts/bench/workloads/nexmark.py"))
)
OURS, THEIRS = nexmark.queries(nexmark.Rainband()), nexmark.queries(nexmark.DuckDB())
BOUNDED = [0, 1, 2, 5, 7, 8, 10, 11, 12, 14, 21, 22]


def events():
    """Returns each table's rows, a little out of order. No two bids share a time or a price."""
    rng, start = random.Random(0), datetime(2025, 3, 14, 23, 59, tzinfo=UTC)
    tables = {name: [] for name in nexmark.TABLES}
    for n in range(900):
        when, people = start + timedelta(milliseconds=137 * n), len(tables["person"])
        if n % 25 == 0:
            state = rng.choice(["or", "id", "wa"])
            tables["person"].append([people, f"name {n}", "a@b", "1", "bend", state, when, ""])
        elif n % 25 < 5:
            expires, seller = (
                when + timedelta(seconds=rng.randint(1, 9)),
                people - rng.choice([1, 1, 2]),
            )
            row = [f"item {n}", "", 1, 2, when, expires, seller // 8 if n % 2 else seller]
            tables["auction"].append([len(tables["auction"]), *row, rng.randint(10, 12), "x"])
        else:
            auction = len(tables["auction"]) - rng.choice([1, 1, 1, 2, 3, 9])
            price = int(10 ** rng.uniform(0, 5)) * 1000 + n
            channel = rng.choice(["Apple", "Google", "channel-1", "channel-2"])
            url = f"https://example.com/a{n}/b/c/item.htm?query=1" + f"&channel_id={n}" * (n % 2)
            row = [
                max(auction, 0),
                rng.randrange(people),
                price,
                channel,
                url,
                when,
                "cc" * (n % 3),
            ]
            tables["bid"].append(row)
    for name, rows in tables.items():
        place = list(nexmark.TABLES[name]).index("date_time")
        rows.sort(key=lambda row: row[place].timestamp() + rng.uniform(0, nexmark.LAG))
    return tables | {"side": [[code, str(code)] for code in range(100)]}


EVENTS = events()
FIELDS = {name: list(fields) for name, fields in nexmark.TABLES.items()} | {
    "side": ["code", "label"]
}


def duckdbs(query):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'UTC'")
        database.execute("CREATE MACRO count_char(s, c) AS length(s) - length(replace(s, c, ''))")
        for name, rows in EVENTS.items():
            database.register(name, pa.table(list(zip(*rows, strict=True)), FIELDS[name]))
        return [tuple(row.values()) for row in database.sql(query).to_arrow_table().to_pylist()]


def counted(rows):
    return Counter(tuple(round(v, 3) if type(v) is float else v for v in row) for row in rows)


@pytest.mark.slow
@pytest.mark.parametrize("name", OURS)
def test_the_query_equals_duckdb(name, monkeypatch):
    squeeze_columns(monkeypatch, name)
    topology = Topology(name, guarantee="exactly_once", checkpoint_interval=0.01)
    streams = {}
    for table in [*nexmark.tables_of(OURS[name]), *["side"] * (name == "q13")]:
        timing = {} if table == "side" else {"event_time": "date_time", "lag": nexmark.LAG}
        spout = ListSpout(EVENTS[table], fields=FIELDS[table])
        streams[table] = topology.spout(table, spout, tasks=2, **timing)
    made = topology.sql(OURS[name].text, functions=[nexmark.count_char], **streams)
    result = simulate(topology, collect=[made], seed=1, faults=Faults(crashes=2, spacing=8))
    found, wanted = rows_of(result, made), duckdbs(THEIRS[name].text)
    if name == "q12":  # its windows go by the clock
        found = sum((Counter({r[0]: r[1]}) for r in found), Counter())
        found, wanted = found.items(), [row[:2] for row in wanted]
    assert wanted and counted(found) == counted(wanted)
    assert sum(result.restarts.values())
    assert getattr(made, "key", ()) == OURS[name].key
    assert ("without bound" not in topology.describe()) == (int(name[1:]) in BOUNDED)
