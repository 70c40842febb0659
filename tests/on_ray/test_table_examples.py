"""The examples that use tables give DuckDB's answers."""

import runpy
import sys
from pathlib import Path

import duckdb
import pytest
from connectors.databases import Postgres, postgres_program
from parts import until
from stepping import Stepped

from rainband.actors import simulate, start

EXAMPLES = Path(__file__).parents[2] / "scripts" / "examples"

REVENUE = """
WITH seen AS (
    SELECT *, max("at") OVER (ORDER BY line) - INTERVAL 60 SECONDS AS watermark
    FROM (SELECT *, row_number() OVER () AS line FROM 'orders.csv')
    QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY line) = 1
), priced AS (
    SELECT if(c.op = 'delete', NULL, c.country) AS country, cents * rate / 100 AS euros,
        date_trunc('day', o."at") AS day, watermark
    FROM seen o
    ASOF LEFT JOIN 'customers.csv' c ON customer = c.id AND o."at" >= c."at"
    ASOF LEFT JOIN 'rates.csv' r ON o.currency = r.currency AND o."at" >= r."at"
)
SELECT country, epoch(day), count(*), sum(euros), list(euros) FROM priced
WHERE day + INTERVAL 1 DAY + INTERVAL 1 HOUR > watermark GROUP BY ALL
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Returns a function that builds an example's topology, over the made-up files."""
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "made_up.py"))["write"](tmp_path)

    def load(name, *arguments):
        path = EXAMPLES / f"{name}.py"
        assert len(path.read_text().splitlines()) < 40
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(path))

    return load


@pytest.fixture
def postgres(require):
    require(postgres_program("postgres"), postgres_program("initdb"))
    with Postgres() as server:
        yield server


def answer(query):
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as db:
        return db.execute("SET TimeZone = 'America/New_York'").sql(query).fetchall()


@pytest.mark.ray
@pytest.mark.long
def test_revenue_reaches_postgres_whole_although_a_task_is_killed(
    load, cluster, postgres, tmp_path
):
    example = load("revenue", tmp_path, postgres.url)
    with start(example["topology"]) as handle:
        step = example["revenue"].component
        until(lambda: handle.status().state == "running")
        assert cluster.kill_task(handle, handle.status().steps[step].tasks[0])
        result = handle.wait()
    assert result.restarts[step] == 1
    columns = "country, extract(epoch FROM window_start)::float, orders, euros, p95"
    rows = postgres.sql(f"SELECT {columns} FROM revenue")
    found, expected = {row[:2]: row[2:] for row in rows}, answer(REVENUE)
    assert len(rows) == len(expected) == 25 and None in {country for country, _ in found}
    for country, day, count, total, values in expected:
        orders, euros, p95 = found[country, day]
        assert (orders, euros) == (count, pytest.approx(total, rel=1e-12))
        assert sum(value < p95 for value in values) / count == pytest.approx(
            0.95, abs=0.01 + 1 / count
        )


def test_flights(load, tmp_path):
    example = load("flights", tmp_path / "flights.csv")
    airports, blamed = example["airports"], example["blamed"]
    result = simulate(example["topology"], collect=[airports, blamed])
    flights = "read_csv('flights.csv', nullstr='NA')"
    assert [(*row[:3], pytest.approx(row.spread)) for row in sorted(result[airports])] == answer(
        "SELECT origin, count(*), count(*) FILTER (dep_delay > 15), stddev(dep_delay) "
        f"FROM {flights} GROUP BY ALL ORDER BY ALL"
    )
    columns = "carrier, time_hour::date AS day, avg(dep_delay) AS delay"
    daily = f"SELECT {columns} FROM {flights} GROUP BY ALL"
    worst = f"SELECT arg_max(carrier, delay) AS carrier FROM ({daily}) GROUP BY day"
    assert [row[:2] for row in result.table(blamed)] == answer(
        f"SELECT carrier, count(*) FROM ({worst}) GROUP BY ALL ORDER BY 2 DESC, 1 DESC LIMIT 3"
    )


def test_fraud_flags_a_live_payment_by_the_history_of_the_backfill(load, tmp_path):
    example = load("fraud", tmp_path)
    with Stepped(example["topology"], example["flagged"]) as world:
        world.advance(15)
        flagged = world.collect.committed()[example["flagged"]]
    assert sorted(row.id for row in flagged) == list(range(999, 10_000, 1000))
