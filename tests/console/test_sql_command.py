"""`rainband sql`, in the simulator. standalone/test_cli.py runs it on Ray."""

import csv
import gzip
import importlib.util
import io
import json
import random
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import pytest
from simulated_sql import sql

from rainband.actors import Faults
from rainband.actors.console.sql import planning

SALES = "at,shop,amount\n2025-03-14 10:10,north,20\n2025-03-14 09:05,north,12.5\n"
SALES += "2025-03-14 09:20,south,NA\n"
HOURLY = """SELECT window_start, count(*) AS n FROM tumble('sales.csv', at, INTERVAL '1 hour')
GROUP BY window_start"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sales.csv").write_text(SALES)


def lines(*arguments, **settings):
    ran = sql(*arguments, **settings)
    assert ran.exception is None
    return ran.stdout.splitlines()


def append(text):
    def write():
        with open("sales.csv", "a") as file:
            file.write(text)

    return write


def nothing():
    pass


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("SELECT count(*) AS n FROM 'sales.csv'", "n 3"),
        ("SELECT shop FROM 'sa*.csv' ORDER BY amount DESC", "shop north north south"),
        ("SELECT count(*) AS n FROM 'sales.csv' GROUP BY shop ORDER BY shop DESC", "n 1 2"),
        ("SELECT amount FROM 'sales.csv' ORDER BY amount LIMIT 2", "amount 12.5 20.0"),
        ("SELECT amount FROM 'sales.csv' LIMIT 1;", "amount 20.0"),
        ("SELECT shop FROM 'sales.csv' WHERE amount < 0", "shop"),
        ("SELECT DISTINCT b FROM 'sales.csv' t(a, b) ORDER BY b", "b north south"),
    ],
)
def test_a_pipe_gets_the_listed_columns_in_order(query, shown):
    assert lines(query) == shown.split()


@pytest.mark.parametrize(
    ("query", "theirs"),
    [
        ("SELECT id, k FROM 'rows-*.csv' WHERE v > 3", None),
        ("SELECT k, sum(v) FROM 'rows-*.csv' GROUP BY k HAVING count(*) % 2 = 0", None),
        ("SELECT id, sum(v) OVER (PARTITION BY k ORDER BY t) FROM 'rows-*.csv'", None),
        (
            "SELECT a.id, b.id FROM 'rows-0.csv' a ASOF JOIN 'rows-1.csv' b "
            "ON a.k = b.k AND a.t >= b.t",
            None,
        ),
        (
            "SELECT count(*) FROM tumble('rows-*.csv', t, INTERVAL '1 day') GROUP BY window_start",
            "SELECT count(*) FROM 'rows-*.csv' GROUP BY CAST(t AS DATE)",
        ),
    ],
)
def test_rows_in_any_order_and_crashes_give_duckdb_s_answer(query, theirs):
    chance, start = random.Random(2), datetime(2025, 1, 1)
    times = [start + timedelta(minutes=minutes) for minutes in chance.sample(range(9000), 300)]
    rows = [f"{n},k{chance.randrange(7)},{chance.randrange(9)},{t}\n" for n, t in enumerate(times)]
    for part in 0, 1:
        Path(f"rows-{part}.csv").write_text("id,k,v,t\n" + "".join(rows[part::2]))
    ran = sql(query, faults=Faults(crashes=3, spacing=8))
    expected = [list(map(str, row)) for row in duckdb.sql(theirs or query).fetchall()]
    assert sorted(list(csv.reader(io.StringIO(ran.stdout)))[1:]) == sorted(expected) != []
    assert any(ran.run.result.restarts.values())


def test_a_file_as_a_spreadsheet_saves_it():
    days = "".join(f"01/02/2025;1.000;0{n}\r\n" for n in range(300))
    text = f"Umsätze\r\n\r\nTag;Betrag €;Kunde\r\n{days}14/03/2025;2,5;7\r\n"
    Path("export.txt.gz").write_bytes(gzip.compress(text.encode("cp1252")))
    query = """SELECT min(tag) a, sum("Betrag €") b, min(kunde) c FROM 'export.txt.gz'"""
    assert lines(query, "--json") == ['{"a":"2025-02-01","b":300002.5,"c":"00"}']


def test_only_the_named_columns_are_read_and_a_misfit_names_the_option(monkeypatch):
    monkeypatch.setattr("rainband.actors.console.sql.files.FIRST_FILE_LINES", 2)
    Path("a.csv").write_text("id,unit price,note\n1,1,x\n2,1.5,y\n")
    job = planning.plan(planning.Request("SELECT ID FROM 'a.csv'"), print)
    assert job.topology._steps["files-1"].streams["default"] == ("id",)
    query = """SELECT sum("unit price") AS s FROM 'a.csv'"""
    said = str(sql(query).exception)
    assert "a.csv, line 3" in said and said.endswith("--type 'unit price=float'.")
    assert lines(query, "--type", "unit price=float") == ["s", "2.5"]


def test_nested_json_and_objects_that_lack_every_named_key():
    records = [{"user": {"name": "a", "tags": ["x"]}}, {"user": {"name": "b"}}, {"other": 1}]
    Path("events").write_text("".join(json.dumps(record) + "\n" for record in records))
    shown = lines("SELECT user.name, user.tags[1] AS tag FROM 'events'")
    assert shown == ["name,tag", "a,x", "b,", ","]


def test_a_star_does_not_pass_over_a_key_that_comes_later(monkeypatch):
    monkeypatch.setattr("rainband.actors.console.sql.files.FIRST_FILE_LINES", 1)
    Path("a.jsonl").write_text('{"a": 1}\n{"a": 2, "b": 3}\n')
    assert "no key 'b'" in str(sql("SELECT * FROM 'a.jsonl'").exception)
    assert lines("SELECT * FROM 'a.jsonl'", "--type", "b=int") == ["a,b", "1,", "2,3"]


def test_a_stray_word_among_numbers_is_pointed_out():
    Path("a.csv").write_text("k,n\n" + "".join(f"a,{n}\n" for n in [9, 10, 11, "-"]))
    assert "'n' is read as text, since it has '-'" in sql("SELECT max(n) FROM 'a.csv'").stderr
    assert lines("SELECT max(n) AS m FROM 'a.csv'", "-o", "nulls=-") == ["m", "11"]


@pytest.mark.parametrize("path", ["out.csv", "out.tsv.gz", "out.jsonl", "out"])
def test_into_writes_a_table_s_final_rows_once(path):
    query = "SELECT sum(amount) AS total, count(*) AS n FROM 'sales.csv' GROUP BY shop ORDER BY n"
    assert lines(query, "--into", path, faults=Faults(crashes=2, spacing=8)) == []
    assert lines(f"SELECT * FROM '{path}'") == ["total,n", ",1", "32.5,2"]
    assert "--if-exists replace" in str(sql(query, "--into", path).exception)


def test_following_prints_a_table_s_changes():
    query = "SELECT shop, count(*) AS op FROM 'sales.csv' GROUP BY shop HAVING count(*) < 3"
    more = append("2025-03-14 11:00,north,1\n2025-03-14 11:00,south,1\n")
    header, *changes = lines(query, "--follow", events=[nothing, more])
    assert header == "op,shop,row_op"
    assert sorted(changes[:2]) == ["upsert,north,2", "upsert,south,1"]
    assert sorted(changes[2:]) == ["delete,north,2", "upsert,south,2"]


def test_changes_with_no_key_among_their_columns_add_up_to_the_table():
    query = "SELECT amount FROM 'sales.csv' ORDER BY amount DESC LIMIT 2"
    events = [nothing, append("2025-03-14 11:00,east,30\n")]
    lines(query, "--follow", "--into", "top.csv", events=events)
    rows = Counter()
    for change in csv.DictReader(Path("top.csv").read_text().splitlines()):
        rows[change["amount"]] += {"insert": 1, "delete": -1}[change["op"]]
    assert rows == Counter({"30.0": 1, "20.0": 1}) and "12.5" in rows


@pytest.mark.parametrize(("lag", "shown"), [("0", "10:00,1"), ("30m", "09:00,2 10:00,1")])
def test_windows_close_by_the_event_time_and_late_rows_are_reported(lag, shown):
    events = [nothing, append("2025-03-14 12:00,east,1\n")]
    ran = sql(HOURLY, "--follow", "--event-time", "AT", "--lag", lag, events=events)
    assert [row[11:16] + row[25:] for row in ran.stdout.split()[1:]] == shown.split()
    assert ("2 row(s) so far came too late" in ran.stderr) == (lag == "0") and not ran.exception


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["SELECT shoop FROM 'sales.csv'"], "Did you mean 'shop'?\n"),
        (["SELECT * FROM 'absent/*.csv'"], "No file matches"),
        (["SELECT * FROM '.'"], "has no Parquet file"),
        (["SELECT sum(amount) OVER (ORDER BY shop) FROM 'sales.csv'"], "goes by 'shop' as a time"),
        (["SELECT 1 / (amount - 20)::int FROM 'sales.csv'"], "The row: (amount=20.0)"),
        (["SELECT shop FROM 'sales.csv' ORDER BY 1", "--follow"], "no last row"),
        (["SELECT * FROM '*.csv'", "--into", "out.csv"], "a path outside that"),
        ([HOURLY, "--into", "out.xlsx"], "--into takes"),
        ([HOURLY, "--type", "amont=int"], "Did you mean 'amount'?"),
        ([HOURLY, "--type", "amount=money"], "no type 'money'"),
        ([HOURLY, "-o", "dayfirst=1"], "Did you mean 'day_first'?"),
        ([HOURLY, "--lag", "5s"], "needs --follow"),
        ([HOURLY, "--follow", "--lag", "soon"], "like 30s"),
    ],
)
def test_a_mistake_is_explained(arguments, said):
    ran = sql(*arguments)
    assert ran.exit_code and said in f"{ran.exception} {ran.stderr}" and not ran.stdout


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "needs the package datafusion. Run: pip install" in str(sql(HOURLY).exception)


def test_bad_rows_go_to_a_file_if_one_is_named():
    Path("rows.jsonl").write_text('{"n": 4}\n{"n": "\n{"n": 0}\n{"n": 2}\n')
    query = "SELECT sum(8 % n) + sum(n) AS total FROM 'rows.jsonl' WHERE 8 / n > 1"
    assert "give --errors PATH" in str(sql(query).exception)
    ran = sql(query, "--errors", "bad.jsonl")
    assert ran.stdout.split() == ["total", "6"] and "2 bad row(s)" in ran.stderr
    records = [json.loads(line)["record"] for line in Path("bad.jsonl").read_text().splitlines()]
    assert sorted(map(str, records)) == ['{"n": "', "{'n': 0}"]
    assert "a path outside" in str(sql(query, "--errors", "rows.jsonl").exception)


def test_a_refusal_comes_with_the_note_that_explains_it():
    Path("prices.csv").write_text("price\n1.5\n2.5\n3.5\nfree\n")
    ran = sql("SELECT sum(price) FROM 'prices.csv'")
    assert "cannot take text" in str(ran.exception) and "'free' among its numbers" in ran.stderr
