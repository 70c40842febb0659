"""Nexmark's events as files, and DuckDB's digest of each query's answer over them.

Each kind of event is in two files of JSON Lines, which have its events in turn.
"""

import contextlib
import json
import subprocess
import sys
from datetime import datetime

import duckdb
from peers import install
from workloads import nexmark

GENERATOR = "nexmark@0.2.0"  # the crate
FILES = 2
_DUCK_TYPES = {int: "BIGINT", str: "VARCHAR", datetime: "BIGINT"}


def folder_of(count):
    """Returns a folder of that many events. It is made once, as their times begin at the clock."""

    def fill(home):
        command = [_generator(), "-n", str(count), "--no-wait"]
        print(f"Making {count:,} events in {home}", file=sys.stderr)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as made:
            _divide(made.stdout, home)
        if made.returncode:
            raise install.Unavailable("the generator of events failed")

    return install.folder(f"nexmark/{count}", (GENERATOR, FILES), fill)


def _generator():
    def fill(home):
        install.call("cargo", "install", "-q", GENERATOR, "--features", "bin", "--root", home)

    return install.folder("nexmark/generator", GENERATOR, fill) / "bin" / "nexmark"


def _divide(lines, home):
    with contextlib.ExitStack() as stack:
        turns = {}
        for table in nexmark.TABLES:
            (home / table).mkdir()
            paths = [home / table / f"{number}.jsonl" for number in range(FILES)]
            turns[f'{{"{table.title()}"'.encode()] = [
                stack.enter_context(p.open("wb")) for p in paths
            ]
        for line in lines:
            kind, _, event = line.partition(b":")
            files = turns[kind]
            files[0].write(event[:-2] + b"\n")
            files.append(files.pop(0))


def expected(home, name):
    """Returns a query's count of rows, and the sum of its checked columns."""
    query = nexmark.queries(nexmark.DuckDB())[name]
    path = home / "answers.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    if (asked := repr(query)) not in known:
        with _database(home) as database:
            rows = database.sql(query.text)
            kinds = dict(zip(rows.columns, map(str, rows.types), strict=True))
            parts = [f"length({c})" if kinds[c] == "VARCHAR" else c for c in query.checked]
            sums = rows.aggregate(f"count(*), sum(CAST({' + '.join(parts)} AS DOUBLE))")
            known[asked] = sums.fetchall()[0]
        path.write_text(json.dumps(known))
    return known[asked]


def _database(home):
    database = duckdb.connect(home / "events.duckdb")
    database.execute("SET enable_progress_bar = false")
    for table, fields in nexmark.TABLES.items():
        types = {name: _DUCK_TYPES[kind] for name, kind in fields.items()}
        listed = [f"epoch_ms({n}) AS {n}" if k is datetime else n for n, k in fields.items()]
        if not database.execute("FROM duckdb_tables WHERE table_name = ?", [table]).fetchall():
            database.execute(
                f"CREATE TABLE {table} AS SELECT {', '.join(listed)} "
                "FROM read_json(?, columns = ?)",
                [str(home / table / "*.jsonl"), types],
            )
    side = f"SELECT range AS code, range::VARCHAR AS label FROM range({nexmark.SIDE_ROWS})"
    database.execute(f"CREATE TEMPORARY VIEW side AS {side}")
    database.execute("CREATE TEMP MACRO count_char(s, c) AS length(s) - length(replace(s, c, ''))")
    return database
