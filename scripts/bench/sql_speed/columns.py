"""A filter and a windowed aggregate over Parquet: by SQL, by lambdas, and in DuckDB's batch."""

import statistics
import tempfile
import time
from pathlib import Path

import duckdb
from sql_speed import timed

from rainband.actors import LocalCluster
from rainband.topology import Topology, Tumbling, agg
from rainband.topology.connectors import ParquetSpout

ROWS, ROUNDS = 20_000_000, 3
MOST_OVER_DUCKDB, LEAST_OVER_LAMBDAS = 4, 10
CHECKED = "sales", "total"
# A day of sales in 100 stores, in order of time.
MADE = f"""
    SELECT 'store ' || hash(n) % 100 AS store, (1 + hash(n + 1) % 9)::BIGINT AS quantity,
        (hash(n + 2) % 10000)::DOUBLE / 4 AS price,
        make_timestamp(1735689600000000 + n * 86400000000 // {ROWS}) AS sold
    FROM range({ROWS}) AS numbers(n)"""
QUERY = """
    SELECT store, window_start, count(*) AS sales, sum(price) AS total FROM {}
    WHERE quantity > 2 GROUP BY store, window_start"""


def by_sql(topology, sales):
    return topology.sql(
        QUERY.format("tumble(sales, sold, INTERVAL '5 minutes')"), name="q", sales=sales
    )


def by_lambdas(topology, sales):
    windows = sales.filter(lambda sale: sale.quantity > 2).by("store").window(Tumbling(300))
    return windows.aggregate(sales=agg.count(), total=agg.sum("price"), name="q")


def ours(path, make):
    with tempfile.TemporaryDirectory() as folder:
        topology = Topology("sales", checkpoints=folder)
        sales = topology.spout("sales", ParquetSpout(path), event_time="sold")
        report = timed.measure(topology, make(topology, sales), CHECKED, 1)
    return report["cpu"], report["ended"] - report["began"], report["digest"]


def duckdbs(path):
    rows = "(SELECT *, time_bucket(INTERVAL 5 MINUTE, sold) AS window_start FROM read_parquet($1))"
    with duckdb.connect(config={"threads": 1}) as database:
        began, cpu = time.time(), time.process_time()
        found = database.execute(QUERY.format(rows), [str(path)]).fetchall()
        took = time.process_time() - cpu, time.time() - began
    return *took, [len(found), sum(row[2] + row[3] for row in found)]


def race(options):
    """Parquet, filtered and aggregated by window: CPU ns for each row, and seconds"""
    with tempfile.TemporaryDirectory() as folder, LocalCluster():
        path = Path(folder, "sales.parquet")
        duckdb.sql(MADE).write_parquet(str(path))
        engines = {
            "DuckDB on one thread": lambda: duckdbs(path),
            "Rainband, by SQL": lambda: ours(path, by_sql),
            "Rainband, by lambdas": lambda: ours(path, by_lambdas),
        }
        runs = {name: [] for name in engines}
        for _ in range(ROUNDS):
            for name, engine in engines.items():
                runs[name].append(engine())
    if len({tuple(run[2]) for own in runs.values() for run in own}) > 1:
        raise SystemExit(f"The answers differ: {runs}")
    medians = [
        [statistics.median(run[at] for run in own) for at in (0, 1)] for own in runs.values()
    ]
    for name, (cpu, seconds) in zip(runs, medians, strict=True):
        print(f"  {name:24}{cpu / ROWS * 1e9:8.0f}{seconds:8.2f}")
    over_duckdb, over_lambdas = medians[1][0] / medians[0][0], medians[2][1] / medians[1][1]
    print(
        f"  SQL takes {over_duckdb:.1f} times DuckDB's CPU, and is {over_lambdas:.1f} times as fast as lambdas"
    )
    missed = [f"within {MOST_OVER_DUCKDB} times DuckDB"] * (over_duckdb > MOST_OVER_DUCKDB)
    return missed + [f"{LEAST_OVER_LAMBDAS} times lambdas"] * (over_lambdas < LEAST_OVER_LAMBDAS)
