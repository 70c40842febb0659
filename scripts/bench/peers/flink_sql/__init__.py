"""Flink SQL, set up as the peer `flink` is, on Nexmark's queries.

It has mini-batches as long as the time between checkpoints, two-phase aggregates, and state on a
heap that is large enough for it. One JVM runs all the queries, each first on a smaller input.
"""

import json
import subprocess
from datetime import datetime
from pathlib import Path

from workloads import nexmark

from peers import flink, install, java

HERE = Path(__file__).resolve().parent
JVM = ["-Xms12g", "-Xmx12g", "-XX:+UseParallelGC", "-XX:+AlwaysPreTouch"]
SETTINGS = {
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.size": 200_000,
    "table.exec.sink.upsert-materialize": "NONE",
    "table.local-time-zone": "UTC",
    "taskmanager.memory.managed.size": "1g",
    "heartbeat.timeout": "10min",  # a collection of the whole heap takes long
}
_TYPES = {int: "BIGINT", str: "STRING", datetime: "BIGINT"}


def nexmark_runs(names, home, warm_up, interval):
    """Yields the report of each query."""
    install.need("java", "javac")
    every = dict.fromkeys(
        ["execution.checkpointing.interval", "table.exec.mini-batch.allow-latency"], f"{interval}s"
    )
    settings = flink.SETTINGS | flink.GUARANTEES | flink.LOOPBACK | SETTINGS | every
    command = java.program("flink_sql", HERE, flink.jars(), JVM)
    command[-1] += f":{HERE}"  # for META-INF
    command += ["Nexmark", *(f"{key}={value}" for key, value in settings.items())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jvm:
        for query in map(nexmark.queries(nexmark.Flink()).get, names):
            for folder in warm_up, home:
                tables = ";".join(_table(table, folder, query) for table in nexmark.TABLES)
                job = " ".join(query.text.split()), ",".join(query.checked), ",".join(query.key)
                print(*job, tables, sep="\t", file=jvm.stdin, flush=True)
                if not (report := jvm.stdout.readline()):
                    raise SystemExit(f"Flink failed on {query.text}")
            yield json.loads(report)


def _table(table, home, query):
    """Declares every field, since Flink reads only those that it needs."""
    columns = [f"`{name}` {_TYPES[kind]}" for name, kind in nexmark.TABLES[table].items()]
    columns += ["ts AS TO_TIMESTAMP_LTZ(date_time, 3)"]
    columns += ["expires_ts AS TO_TIMESTAMP_LTZ(expires, 3)"] * (table == "auction")
    columns += ["clock AS PROCTIME()"] * ("clock" in query.text)
    if "DESCRIPTOR(ts)" in query.text or "ORDER BY ts DESC" in query.text:
        columns += [f"WATERMARK FOR ts AS ts - INTERVAL '{nexmark.LAG}' SECOND"]
    path = (home / table).as_uri()
    options = f"'connector' = 'filesystem', 'format' = 'json', 'path' = '{path}'"
    return f"CREATE TABLE {table} ({', '.join(columns)}) WITH ({options})"
