"""SqlSink, against SQLite and a real PostgreSQL."""

import contextlib
import csv
import enum
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from time import monotonic
from uuid import UUID

import numpy as np
import pytest
from databases import (
    ESCAPED,
    Paced,
    Postgres,
    Sqlite,
    Throttle,
    counting,
    failing,
    fed,
    kill_one,
    problems,
    send_without_waiting,
    step_until,
    writing,
)
from formats import connectors_1 as kept
from keeping import watched, write_on
from parts import until
from ports import free_ports
from sqlalchemy import Engine, event

from rainband.actors import Faults, simulate, start
from rainband.topology import Topology, TopologyError, TopologyFailed, agg
from rainband.topology.components.base import attach
from rainband.topology.components.context import Task
from rainband.topology.connectors import CsvSpout
from rainband.topology.connectors.sql import SqlSink, postgres_connection
from rainband.topology.core.metrics import Metrics
from rainband.topology.core.tuples import make_tuple, tuple_type


def write(sink, rows, fields, **settings):
    simulate(writing(sink, rows, fields, **settings)[0])


def refused(sink, rows, fields):
    """The messages of the tuples that went to `errors`."""
    topology, written = writing(sink, rows, fields)
    return [error.message for error in simulate(topology, collect=[written.errors])[written.errors]]


def column(db, query):
    return [value for (value,) in db.sql(query)]


# Exactly once.


def test_under_tuple_trees_no_row_is_lost(db):
    topology = counting(SqlSink(db.url, "t", key="n"), 60, guarantee="at_least_once")
    result = simulate(topology, faults=Faults(crashes=3))
    assert sum(result.restarts.values()) == 3
    assert column(db, "SELECT n FROM t ORDER BY n") == list(range(60))


def test_runs_with_the_same_names_and_clock_both_write(db):
    for _ in range(2):
        write(SqlSink(db.url, "t"), [[1], [2]], ["n"])
    assert column(db, "SELECT n FROM t ORDER BY n") == [1, 1, 2, 2]


def test_old_marks_are_deleted_unless_a_checkpoint_may_need_them(db, tmp_path):
    write(SqlSink(db.url, "earlier"), [[1]], ["n"])
    settings = {"tasks": 1, "checkpoints": tmp_path / "saved", "checkpoint_interval": 0.05}
    (finished,) = column(db, "SELECT writer FROM rainband_marks")
    with pytest.raises(TopologyFailed, match="plug"):
        simulate(counting(failing(SqlSink, "after")(db.url, "t"), 100, **settings))
    db.sql("INSERT INTO rainband_marks VALUES ('stranger', 'other/sink', 1, 0)")
    db.sql("UPDATE rainband_marks SET written_at = 0")
    simulate(counting(SqlSink(db.url, "t"), 100, **settings))
    writers = column(db, "SELECT writer FROM rainband_marks")
    assert len(writers) == 3 and "stranger" in writers and finished not in writers
    assert column(db, "SELECT n FROM t ORDER BY n") == list(range(100))


@pytest.mark.parametrize("written", [False, True])
def test_tokens_and_marks_of_format_1_open(db, tmp_path, written):
    kind = "postgres" if isinstance(db, Postgres) else "sqlite"
    for statement in [*kept.SQL_TABLES[kind], *[kept.SQL_MARK] * written]:
        db.sql(statement)
    row = {"n": 2, "s": "", "f": 1.5, "b": b"", "z": None}
    write_on(tmp_path / "saved", watched(SqlSink)(db.url, "t"), kept.SQL_TOKENS[kind], row)
    expected = [(1, "é", 0.5, b"\xff", None), tuple(row.values())]
    assert db.sql("SELECT * FROM t ORDER BY n") == expected[written:]
    write(SqlSink(db.url, "t"), [[2.5, 7]], ["n", "z"])  # their types were yet to be settled
    assert db.sql("SELECT n, z FROM t WHERE z = 7") == [(2.5, 7)]


class Threaded:
    """A collector for a sink in a thread of the test's, where transactions can really overlap."""

    now = staticmethod(monotonic)
    emit = emit_direct = None

    def sleep(self, seconds):
        threading.Event().wait(seconds)

    def set_problem(self, problem):
        assert "deadlock" not in (problem or "")


def together(count, url, work, **options):
    """Calls `work(sink, meet)` in each of `count` threads. `meet()` waits for all of them."""
    barrier = threading.Barrier(count, timeout=60)

    def one(index):
        sink = SqlSink(url, "t", **options)
        attach(
            sink,
            Task(index, index, count, "sink", 1, "test", False, False, {}),
            Threaded(),
            Metrics(),
        )
        try:
            barrier.wait()
            sink.open()
            with contextlib.closing(sink):
                work(sink, barrier.wait)
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(count) as pool:
        errors = [future.exception() for future in [pool.submit(one, n) for n in range(count)]]
    assert errors == [None] * count


def prepared(sink, checkpoint, rows, fields):
    for row in rows:
        sink.process(make_tuple(tuple_type(fields), row))
    return sink.prepare(checkpoint)


def test_a_zombie_and_its_successors_commit_the_same_tokens_at_once(db):
    tokens = []

    def work(sink, meet):
        if sink.task.index == 0:
            for n in range(5):
                rows = [[m] for m in range(n * 200, n * 200 + 200)]
                tokens.append(prepared(sink, n + 1, rows, ("n",)))
        meet()
        for token in tokens:
            sink.commit(token)

    together(3, db.url, work)
    assert column(db, "SELECT n FROM t ORDER BY n") == list(range(1000))
    assert b"rainband" not in pickle.dumps(tokens)


def test_tasks_create_and_upsert_the_same_rows_at_once(db):
    def work(sink, meet):
        keys = random.Random(sink.task.index).sample(range(300), 300)
        for checkpoint, value in enumerate([None, 1, 2.5], 1):
            meet()
            token = prepared(sink, checkpoint, [[key, value] for key in keys], ("k", "v"))
            meet()
            sink.commit(token)

    schema = "made" if isinstance(db, Postgres) else None
    together(4, db.url, work, key="k", schema=schema)
    table = "made.t" if schema else "t"
    assert db.sql(f"SELECT k, v FROM {table} ORDER BY k") == [(k, 2.5) for k in range(300)]


def test_a_commit_whose_reply_is_lost_is_not_repeated(postgres):
    class Deaf(SqlSink):
        def commit(self, token):
            dialect = self._database._engine.dialect

            def commit_and_lose_the_reply(connection):
                del dialect.do_commit
                connection.commit()
                connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")

            dialect.do_commit = commit_and_lose_the_reply
            super().commit(token)

    write(Deaf(postgres.url, "t"), [[1], [2]], ["n"])
    assert column(postgres, "SELECT n FROM t ORDER BY n") == [1, 2]
    assert "due to administrator command" in (postgres.folder / "server.log").read_text()


def test_a_task_holds_no_more_than_max_held(sqlite):
    with pytest.raises(TopologyFailed, match=r"over 1,000 bytes are waiting.*raise its max_held"):
        refused(SqlSink(sqlite.url, "t", max_held=1000), [["x" * 1000]], ["text"])


# Rows.


def test_the_last_upsert_of_a_key_wins_and_other_columns_stay(db):
    db.sql("CREATE TABLE t (a int, b text, v int, note text DEFAULT 'new', UNIQUE (b, a))")
    db.sql("INSERT INTO t VALUES (1, 'x', 0, 'old')")
    rows = [[1, "x", 5], [2, "x", 9], [1.0, "x", 3], [1, "y", 7], [2, "x", 8], [1, "x", 4]]
    write(SqlSink(db.url, "t", key=["a", "b"]), rows, ["a", "b", "v"])
    expected = [(1, "x", 4, "old"), (1, "y", 7, "new"), (2, "x", 8, "new")]
    assert db.sql("SELECT * FROM t ORDER BY a, b") == expected


def test_inputs_may_have_different_fields(db):
    db.sql("CREATE TABLE t (k int PRIMARY KEY, a text, b text)")
    topology = Topology("test", guarantee="exactly_once")
    left = topology.spout("left", Paced([[1, "a"], [2, "a"]], fields=["k", "a"]))
    right = topology.spout("right", Paced([["b", 2], ["b", 3]], fields=["b", "k"]))
    topology.bolt("sink", SqlSink(db.url, "t", key="k"), inputs=[left, right])
    simulate(topology)
    assert db.sql("SELECT * FROM t ORDER BY k") == [(1, "a", None), (2, "a", "b"), (3, None, "b")]


@pytest.mark.parametrize("table", ['a"; DROP TABLE t; -- %s :x ?', "excluded", "line"])
def test_hostile_names_and_values_are_data(db, table):
    db.sql("CREATE TABLE t (n int)")
    fields = ['k"); DROP TABLE t; --', "%(x)s %s %% ?", ":name", "select", "a.b", "Ünï $1"]
    rows = [["'); DROP TABLE t; --", "%s", None, 1, "\\'\"", "☃"], ["k", "?", "$1", 2.5, "", "\n"]]
    schema = 'odd "%s. schema' if isinstance(db, Postgres) else None
    for _ in range(2):
        write(SqlSink(db.url, table, key=fields[0], schema=schema), rows, fields)
    quoted = ".".join('"' + name.replace('"', '""') + '"' for name in (schema, table) if name)
    with contextlib.closing(db.connect()) as connection:
        cursor = connection.execute(f'SELECT * FROM {quoted} ORDER BY "select"')
        assert [list(row) for row in cursor] == rows
        assert [described[0] for described in cursor.description] == fields
    assert db.sql("SELECT * FROM t") == []


class Colour(enum.Enum):
    RED = "red"


NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
ID = UUID(int=7)
# A value, and what PostgreSQL and SQLite give back.
VALUES = [
    (True, True, 1),
    (-(2**63), -(2**63), -(2**63)),
    (2**70 + 1, Decimal(2**70 + 1), str(2**70 + 1)),
    (0.1 + 0.2, 0.1 + 0.2, 0.1 + 0.2),
    (float("-inf"), float("-inf"), float("-inf")),
    (Decimal("0.12345678901234567890"), Decimal("0.1234567890123456789"), "0.12345678901234567890"),
    ("007", "007", "007"),
    (b"\0\xff", b"\0\xff", b"\0\xff"),
    (NOON.astimezone(timezone(timedelta(hours=-5))), NOON, "2024-05-01T12:00:00+00:00"),
    (NOON.replace(tzinfo=None), NOON, "2024-05-01T12:00:00+00:00"),
    (date(2024, 5, 1), date(2024, 5, 1), "2024-05-01"),
    (time(1, 2, 3), time(1, 2, 3), "01:02:03"),
    (timedelta(seconds=-1.5), timedelta(seconds=-1.5), -1.5),
    (ID, ID, str(ID)),
    ({"a": [1, None]}, {"a": [1, None]}, '{"a":[1,null]}'),
    (np.array([1, 2]), [1, 2], "[1,2]"),
    (np.int32(3), 3, 3),
    (np.float32(0.5), 0.5, 0.5),
    (np.bool_(False), False, 0),
    (np.datetime64("2024-05-01T12:00:00", "ns"), NOON, "2024-05-01T12:00:00+00:00"),
    (Colour.RED, "red", "red"),
]


@pytest.mark.parametrize("nulls_first", [False, True])
def test_a_new_table_gets_the_types_of_the_values(db, nulls_first):
    rows = [[0, *[None] * len(VALUES)]] * nulls_first + [[1, *(value[0] for value in VALUES)]]
    write(SqlSink(db.url, "t"), rows, ["n", *(f"c{n}" for n in range(len(VALUES)))])
    expected = [1, *(value[1 if isinstance(db, Postgres) else 2] for value in VALUES)]
    (found,) = db.sql("SELECT * FROM t WHERE n = 1")
    assert [(v, type(v)) for v in found] == [(v, type(v)) for v in expected]


def test_a_column_that_began_with_integers_rounds_nothing(db):
    errors = refused(SqlSink(db.url, "t"), [[2**62 + 1], [0.5], [2**70 + 1]], ["n"])
    found = column(db, "SELECT n FROM t ORDER BY n")
    if isinstance(db, Postgres):
        assert (found, errors) == ([0.5, 2**62 + 1, 2**70 + 1], [])
    else:
        assert found == [0.5, 2**62 + 1] and "it would round the number" in errors[0]


@pytest.mark.parametrize(
    ("declared", "good", "stored", "bad"),
    [
        ("smallint", "12", 12, [2**15, 1.5, float("nan"), "twelve", NOON, {}]),
        ("numeric(4, 2)", 1.234, Decimal("1.23"), [99.999, float("inf"), b"1"]),
        ("real", 1e-60, 0.0, [1e39]),
        ("double precision", Decimal("0.5"), 0.5, [2**53 + 1, 10**400]),
        ("varchar(3)", 123, "123", ["four", "\0", "\ud800", object]),
        ("boolean", 1, True, [2, "maybe"]),
        ("timestamp(0)", "2024-05-01T14:00+02:00", datetime(2024, 5, 1, 12), [5, "soon"]),
        ("date", "2024-05-01", date(2024, 5, 1), [NOON]),
        ("uuid", str(ID), ID, ["7"]),
        ("jsonb", "\\u0000", "\\u0000", [{"a": "\0"}]),
        ("text[]", ['a"\\', None, "NULL"], ['a"\\', None, "NULL"], ["a"]),
        ("real[]", np.eye(2), [[1, 0], [0, 1]], [["x"]]),
        ("int NOT NULL", 1, 1, [None]),
    ],
)
def test_a_value_that_its_column_cannot_hold_goes_to_errors(postgres, declared, good, stored, bad):
    postgres.sql(f"CREATE TABLE t (v {declared})")
    errors = refused(SqlSink(postgres.url, "t"), [[value] for value in [*bad, good]], ["v"])
    assert len(errors) == len(bad) and all("'v'" in message for message in errors)
    assert column(postgres, "SELECT v FROM t") == [stored]


def test_a_null_key_goes_to_errors(db):
    (message,) = refused(SqlSink(db.url, "t", key="k"), [[None], [1], [1]], ["k"])
    assert "'k', which is in the key" in message and db.sql("SELECT * FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("table", "key", "message"),
    [
        ("(k int, valeu int)", None, r"has no column 'value'.*Did you mean 'valeu'"),
        ("(k int, value int, z int NOT NULL)", None, "needs a value for 'z'"),
        ("(k int, value int GENERATED ALWAYS AS (k) STORED)", None, "no column 'value' that can"),
        ("(k int, value int, UNIQUE (k, value))", "k", "no unique index"),
        ("(k int, value int, id int UNIQUE)", "id", "The key names 'id', which the tuple lacks"),
    ],
)
def test_a_table_that_does_not_suit_is_explained(db, table, key, message):
    db.sql(f"CREATE TABLE t {table}")
    with pytest.raises(TopologyFailed, match=message):
        write(SqlSink(db.url, "t", key=key), [[1, 2]], ["k", "value"])


def test_the_statement_that_the_error_offers_makes_the_index(db):
    db.sql('CREATE TABLE t ("k%" int)')
    db.sql('CREATE UNIQUE INDEX some_only ON t ("k%") WHERE "k%" > 5')
    with pytest.raises(TopologyFailed, match="no unique index") as failure:
        write(SqlSink(db.url, "t", key="k%"), [[1], [1]], ["k%"])
    db.sql(failure.value.reason.partition("run: ")[2])
    write(SqlSink(db.url, "t", key="k%"), [[1], [1]], ["k%"])
    assert db.sql("SELECT * FROM t") == [(1,)]


def test_a_refused_row_is_named_and_can_be_skipped_on_resuming(db, tmp_path, caplog):
    db.sql("CREATE TABLE t (k int PRIMARY KEY, v int CONSTRAINT lucky CHECK (v <> 13))")
    rows = [[n % 10, n] for n in range(20)]
    saved = {"checkpoints": tmp_path / "saved"}
    for _ in range(2):
        with pytest.raises(TopologyFailed, match=r"'k': '?3'?, 'v': '?13.*lucky.*skip_refused"):
            write(SqlSink(db.url, "t", key="k"), rows, ["k", "v"], **saved)
    write(SqlSink(db.url, "t", key="k", skip_refused=True), rows, ["k", "v"], **saved)
    assert column(db, "SELECT v FROM t ORDER BY k") == [10, 11, 12, 3, *range(14, 20)]
    (logged,) = caplog.messages
    assert "13" in logged and logged.endswith("It is skipped.")


def test_a_deferred_constraint_is_blamed_on_its_row(postgres):
    postgres.sql("CREATE TABLE t (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    write(SqlSink(postgres.url, "t", skip_refused=True), [[1], [1], [2]], ["n"])
    assert column(postgres, "SELECT n FROM t ORDER BY n") == [1, 2]


TREE = "CREATE TABLE t (k int PRIMARY KEY, parent int REFERENCES t {}, v int CHECK (v <> 13))"
DEFERRED = "DEFERRABLE INITIALLY DEFERRED"


@pytest.mark.parametrize("skip_refused", [False, True])
@pytest.mark.parametrize(
    ("timing", "rows"),
    [
        ("", [[n, n - 1 or None, 0] for n in range(1, 13)]),  # as text, 10 comes before 9
        ("", [[9, None, 0], [2, 9, 0], [9, 2, 1]]),
        ("", [[n, n + 1, 0] for n in range(1, 30)] + [[30, None, 0]]),
        ("", [[1, 2, 0], [1, None, 1], [2, None, 0], [0, 2, 0]]),
        (DEFERRED, [[1, 2, 0], [2, 1, 0]]),
    ],
)
def test_valid_rows_may_refer_to_their_own_table(postgres, timing, rows, skip_refused, caplog):
    postgres.sql(TREE.format(timing))
    sink = SqlSink(postgres.url, "t", key="k", skip_refused=skip_refused)
    write(sink, rows, ["k", "parent", "v"])
    assert postgres.sql("SELECT * FROM t ORDER BY k") == sorted(
        {row[0]: tuple(row) for row in rows}.values()
    )
    assert not caplog.messages


@pytest.mark.parametrize("key", [None, "k"])
@pytest.mark.parametrize(
    ("timing", "good", "bad"),
    [
        ("", [[1, 2, 0], [2, 3, 0], [3, None, 0]], [[7, 99, 0], [8, 7, 0], [9, None, 13]]),
        (DEFERRED, [[1, 2, 0], [2, 3, 0], [3, None, 0]], [[7, 99, 0], [8, 7, 0], [9, None, 13]]),
        (DEFERRED, [[1, 2, 0], [2, 1, 0]], [[8, None, 13], [9, None, 13]]),
    ],
)
def test_only_the_rows_at_fault_are_skipped(postgres, key, timing, good, bad, caplog):
    postgres.sql(TREE.format(timing))
    rows = [row for pair in zip(good, bad, strict=True) for row in pair]
    write(SqlSink(postgres.url, "t", key=key, skip_refused=True), rows, ["k", "parent", "v"])
    assert postgres.sql("SELECT * FROM t ORDER BY k") == list(map(tuple, good))
    assert len(caplog.messages) == len(bad)


def test_a_unique_value_may_pass_from_one_key_to_another(db):
    db.sql("CREATE TABLE t (k int PRIMARY KEY, seat text UNIQUE)")
    db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    write(SqlSink(db.url, "t", key="k"), [[2, "spare"], [1, "b"], [2, "a"]], ["k", "seat"])
    assert db.sql("SELECT * FROM t ORDER BY k") == [(1, "b"), (2, "a")]


@pytest.mark.parametrize(
    "statements",
    [
        ["CREATE TABLE t (n int UNIQUE ON CONFLICT ROLLBACK)"],
        [
            "CREATE TABLE t (n int)",
            "CREATE TRIGGER once BEFORE INSERT ON t WHEN new.n IN (SELECT n FROM t) "
            "BEGIN SELECT RAISE(ROLLBACK, 'twice'); END",
        ],
    ],
)
def test_a_refusal_that_ends_the_transaction_is_blamed_on_its_row(
    sqlite, tmp_path, statements, caplog
):
    for statement in statements:
        sqlite.sql(statement)
    rows, saved = [[1], [2], [1], [3], [2], [4]], {"checkpoints": tmp_path / "saved"}
    with pytest.raises(TopologyFailed, match=r"refused the row \{'n': 1\}.*skip_refused"):
        write(SqlSink(sqlite.url, "t"), rows, ["n"], **saved)
    assert sqlite.sql("SELECT * FROM t") == sqlite.sql("SELECT * FROM rainband_marks") == []
    caplog.clear()
    write(SqlSink(sqlite.url, "t", skip_refused=True), rows, ["n"], **saved)
    assert column(sqlite, "SELECT n FROM t") == [1, 2, 3, 4] and len(caplog.messages) == 2
    assert len(sqlite.sql("SELECT * FROM rainband_marks")) == 1


@pytest.mark.parametrize(
    ("declared", "good", "stored", "bad"),
    [
        ("(v BIGINT)", ["7", " -0.50", "7a", "1e-05"], [7, -0.5, "7a", 1e-5], ["007", "9" * 23]),
        ("(v STRING)", ["0", "0x10", "00:01"], [0, "0x10", "00:01"], ["+4930123", "12E3", "-01"]),
        ("(v REAL)", ["0.1", "1.0E10"], [0.1, 1e10], [str(2**53 + 1), "00.5", "1e+" + "9" * 30]),
        ("(v INT) STRICT", [1, 2.0, "3"], [1, 2, 3], [1.5, "x", b"1", 1e30, float("inf"), NOON]),
        ("(v REAL) STRICT", [1, "2.5", None], [1.0, 2.5, None], ["x", b"1"]),
        ("(v TEXT) STRICT", [1, "007"], ["1", "007"], [b"1"]),
        ("(v BLOB) STRICT", [b"1"], [b"1"], ["1", 1]),
        ("(v ANY) STRICT", ["007", 2**70, 1.5], ["007", str(2**70), 1.5], []),
    ],
)
def test_a_value_that_sqlite_would_change_or_refuse_goes_to_errors(
    sqlite, declared, good, stored, bad
):
    sqlite.sql(f"CREATE TABLE t {declared}")
    errors = refused(SqlSink(sqlite.url, "t"), [[value] for value in [*bad, *good]], ["v"])
    assert len(errors) == len(bad) and all("column 'v'" in message for message in errors)
    assert column(sqlite, "SELECT v FROM t") == stored


def test_a_code_does_not_overwrite_the_row_of_its_number(db):
    (message,) = refused(SqlSink(db.url, "t", key="k"), [[7, "a"], ["007", "b"]], ["k", "v"])
    assert "turn the text into a number" in message and db.sql("SELECT * FROM t") == [(7, "a")]


def test_a_row_that_a_strict_table_refuses_at_the_commit_can_be_skipped(sqlite):
    sqlite.sql("CREATE TABLE t (n)")
    sqlite.sql("CREATE TABLE copies (n INTEGER) STRICT")
    sqlite.sql("CREATE TRIGGER copy AFTER INSERT ON t BEGIN INSERT INTO copies VALUES (new.n); END")
    write(SqlSink(sqlite.url, "t", skip_refused=True), [[1], [1.5], [2]], ["n"])
    assert column(sqlite, "SELECT n FROM t") == [1, 2]


@pytest.mark.parametrize("exists", [False, True])
def test_a_field_with_the_name_of_a_system_column_must_be_renamed(postgres, exists):
    query = "SELECT attname FROM pg_attribute WHERE attrelid = 'pg_class'::regclass AND attnum < 0"
    names = column(postgres, query)
    assert "xmin" in names
    if exists:
        postgres.sql("CREATE TABLE t (n int)")
    for name in names:
        (message,) = refused(SqlSink(postgres.url, "t"), [[1, 2]], ["n", name])
        assert "system column" in message and "Rename the field" in message


# Servers.


def test_of_several_hosts_the_one_that_takes_writes_is_used(postgres):
    with Postgres() as standby:
        standby.sql("ALTER DATABASE postgres SET default_transaction_read_only = on")
        ports = [*free_ports(1), standby.port, postgres.port]
        hosts = f"[::1]:{ports[0]}," + ",".join(f"127.0.0.1:{port}" for port in ports)
        url = postgres.url.replace(f"127.0.0.1:{postgres.port}", hosts)
        write(SqlSink(url, "t"), [[1]], ["n"])
    assert postgres.sql("SELECT n FROM t") == [(1,)]
    with pytest.raises(TopologyFailed, match="Check the user and password") as failure:
        write(SqlSink(url.replace(ESCAPED, "sesame2"), "t"), [[1]], ["n"])
    assert hosts in str(failure.value) and "sesame" not in str(failure.value)


def test_a_server_that_is_down_is_shown_and_waited_for(postgres, caplog):
    with fed(SqlSink(postgres.url, "t"), ["n"]) as simulation:
        simulation.send("source", [[1]])
        postgres.kill()
        send_without_waiting(simulation, [2])
        step_until(simulation, lambda: simulation.now() % 3600 > 60)
        (problem,) = problems(simulation)
        assert f"127.0.0.1:{postgres.port}/postgres has been down for" in problem
        postgres.start()
        simulation.finish()
        assert not problems(simulation)
    assert column(postgres, "SELECT n FROM t ORDER BY n") == [1, 2]
    assert "sesame" not in problem + caplog.text


@pytest.mark.parametrize(
    ("before", "rollback"), [("SET LOCAL", False), ("SET LOCAL", True), ("AS target", True)]
)
def test_a_frozen_server_is_shown_and_holds_up_no_rollback(
    postgres, monkeypatch, caplog, before, rollback
):
    """The rows go through psycopg's pipeline, which has more to undo than a lone statement."""
    frozen, closed = [], []

    def freeze(connection, cursor, statement, *_):
        if not frozen and before in statement:
            frozen.append(cursor.connection.info.backend_pid)
            os.kill(frozen[0], signal.SIGSTOP)

    monkeypatch.setattr(postgres_connection, "PATIENCE", 0)
    monkeypatch.setattr("rainband.topology.connectors.sql.sink._NAP", 1)  # of virtual time
    monkeypatch.setattr(SqlSink, "close", lambda sink: closed.append(sink._database.close()))
    with fed(SqlSink(postgres.url, "t"), ["n"]) as simulation:
        simulation.send("source", [[1], [2]])
        event.listen(Engine, "before_cursor_execute", freeze)
        try:
            step_until(simulation, lambda: bool(frozen and problems(simulation)))
            assert "has not answered a statement" in problems(simulation)[0]
            if rollback:
                simulation._world.crash(simulation._world.process("source", 0).life)
                step_until(simulation, lambda: bool(closed))
        finally:
            event.remove(Engine, "before_cursor_execute", freeze)
            os.kill(frozen[0], signal.SIGCONT)
        assert simulation.finish().restarts["sink"] == 0 and not problems(simulation)
    assert column(postgres, "SELECT n FROM t ORDER BY n") == [1, 2]
    assert not [record for record in caplog.records if not record.name.startswith("rainband")]


@pytest.mark.parametrize("lock", ["BEGIN IMMEDIATE", "BEGIN; SELECT * FROM t"])
def test_a_locked_file_is_shown_and_waited_for(sqlite, lock, monkeypatch):
    monkeypatch.setattr("rainband.topology.connectors.sql.sqlite.LOCK_WAIT", 0)
    with fed(SqlSink(sqlite.url, "t"), ["n"]) as simulation:
        simulation.send("source", [[1]])
        with contextlib.closing(sqlite.connect()) as other:
            for statement in lock.split(";"):
                other.execute(statement)
            step_until(simulation, lambda: bool(problems(simulation)))
            assert "busy with another client" in problems(simulation)[0]
        simulation.finish()
        assert not problems(simulation)
    assert sqlite.sql("SELECT n FROM t") == [(1,)]


@pytest.mark.parametrize("url", ["out.db", Path("out.db"), "sqlite:///out.db"])
def test_a_file_is_found_from_where_the_sink_was_built(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    sink = SqlSink(url, "t")
    assert sink.on_driver_node and not SqlSink(url, "t", shared=True).on_driver_node
    monkeypatch.chdir("/")
    write(sink, [[1]], ["n"])
    assert Sqlite(tmp_path / "out.db").sql("SELECT n FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        (":memory:", {}, "Name a file"),
        ("sqlite://", {}, "Name a file"),
        ("absent/out.db", {}, "does not exist"),
        (".", {}, "is a folder"),
        (None, {}, "takes the path"),
        ("host=127.0.0.1 password=sesame", {}, "takes the path"),
        ("mysql://u:sesame@127.0.0.1/d", {}, "writes to SQLite and"),
        ("postgresql://u:sesame@x@127.0.0.1/d", {}, "percent-encoded"),
        ("postgresql://u:sesame/x@127.0.0.1/d", {}, "percent-encoded"),
        ("postgresql://u:sesame@127.0.0.1:1,127.0.0.1:x/d", {}, "a number for the port"),
        ("postgresql://127.0.0.1/d", {"table": "é" * 32}, "63 bytes"),
        ("out.db", {"table": "rainband_marks"}, "sink's own"),
        ("out.db", {"table": ""}, "must be a name"),
        ("out.db", {"schema": "s"}, "no schemas"),
        ("out.db", {"key": []}, "key must be a list"),
        ("out.db", {"max_held": 0}, "1 or more"),
    ],
)
def test_bad_arguments_are_refused_at_once(url, options, message):
    with pytest.raises(TopologyError, match=message) as failure:
        SqlSink(url, **{"table": "t"} | options)
    assert "sesame" not in str(failure.value)


def test_the_packages_import_without_their_libraries():
    program = """
import sys
sys.modules.update(redis=None, sqlalchemy=None, psycopg=None)
from rainband.topology.connectors.redis import RedisStreamSink, RedisStreamSpout
from rainband.topology.connectors.sql import SqlSink
for build in (
    lambda: SqlSink("out.db", "t"),
    lambda: SqlSink("postgresql://127.0.0.1/d", "t"),
    lambda: RedisStreamSink("redis://127.0.0.1", "s"),
    lambda: RedisStreamSpout("redis://127.0.0.1", "s", fields=["n"]),
):
    try:
        build()
    except ValueError as error:
        print(*(word.partition(">=")[0] for word in str(error).split('"')[1::2]))
"""
    found = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert found[0].startswith("sqlalchemy ")
    assert found[1:] == ["sqlalchemy psycopg[binary]", "redis", "redis"]


# On Ray.


@pytest.mark.ray
@pytest.mark.long
def test_csv_to_postgres_through_kills_and_a_restart(cluster, postgres, tmp_path):
    sales = [(n, f"shop {n * n % 37}", n % 101) for n in range(60_000)]
    with (tmp_path / "sales.csv").open("w", newline="") as file:
        csv.writer(file).writerows(sales)
    topology = Topology("sales", checkpoint_interval=0.2)
    fields = {"number": int, "shop": str, "amount": int}
    source = topology.spout("lines", CsvSpout(tmp_path / "sales.csv", fields=fields, header=False))
    rows = topology.bolt("throttle", Throttle(tmp_path / "released", source.fields), inputs=source)
    totals = rows.by("shop").aggregate(
        every=0.1, n=agg.count(), total=agg.sum("amount"), name="sum"
    )
    totals.into(SqlSink(postgres.url, "totals", key="shop"), name="upserts")
    rows.into(SqlSink(postgres.url, "sales"), name="inserts", tasks=2)

    def written():
        made = postgres.sql("SELECT to_regclass('sales')") != [(None,)]
        return made and postgres.sql("SELECT count(*) FROM sales")[0][0]

    def wait_for_more():
        before = written()
        until(lambda: written() > before)

    with start(topology) as handle:
        for victim in ("inserts", "sum"):
            wait_for_more()
            kill_one(cluster, handle, victim)
        wait_for_more()
        postgres.kill()
        until(lambda: problems(handle))
        assert "has been down" in problems(handle)[0]
        upserts = next(n for n, slot in handle.assignment().items() if slot.component == "upserts")
        assert cluster.kill_task(handle, upserts)  # so a recovery meets the outage too
        until(lambda: handle.status().state == "recovering")
        postgres.start()
        wait_for_more()
        assert written() < len(sales)
        (tmp_path / "released").touch()
        result = handle.wait(timeout=120)

    assert sum(result.restarts.values()) >= 3
    assert postgres.sql("SELECT number, shop, amount FROM sales ORDER BY number") == sales
    counts, sums = Counter(), Counter()
    for _, shop, amount in sales:
        counts[shop] += 1
        sums[shop] += amount
    expected = sorted((shop, counts[shop], sums[shop]) for shop in counts)
    assert postgres.sql("SELECT shop, n, total FROM totals ORDER BY shop") == expected
