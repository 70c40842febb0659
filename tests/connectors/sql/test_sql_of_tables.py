"""SqlSink with a `Table`, against SQLite and a real PostgreSQL."""

from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from changing import DELETE, PUT, busy_table, table_of
from databases import Postgres, failing
from faulted import simulate_faults
from keeping import watched

from rainband.actors import Faults, Simulation, simulate
from rainband.topology import Calendar, ListSpout, Topology, TopologyError, TopologyFailed, agg
from rainband.topology.connectors import SqlSink


def write(db, changes, fields, key, *, apart=False, **options):
    """Writes the changes in one commit, or each in its own. Returns the errors' messages."""
    topology, table = table_of([], fields, key)
    errors = table.into(watched(SqlSink)(db.url, "t", **options)).errors
    with Simulation(topology, feed=["source"], collect=[errors]) as simulation:
        for part in [[change] for change in changes] if apart else [changes]:
            simulation.send("source", part)
            simulation.take(errors)  # a checkpoint
        return [error.message for error in simulation.finish()[errors]]


both_ways = pytest.mark.parametrize("apart", [pytest.param(False, marks=pytest.mark.slow), True])


@pytest.mark.parametrize(
    ("seed", "key"),
    [
        pytest.param(0, ["a", "b"], marks=pytest.mark.slow),
        pytest.param(1, ["b", "a"], marks=pytest.mark.long),
        pytest.param(2, ["a"], marks=pytest.mark.long),
        pytest.param(3, [], marks=pytest.mark.long),
    ],
)
def test_the_rows_equal_the_folded_table_through_faults(db, seed, key):
    topology, table, expected = busy_table(seed, key)
    table.into(SqlSink(db.url, "t"), tasks=2)
    faults = Faults(crashes=4, drops=1, store_failures=1, spacing=80)
    simulate_faults(topology, seed=seed, faults=faults)
    assert db.sql("SELECT a, b, n FROM t ORDER BY n") == expected


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", pytest.param("after", marks=pytest.mark.long)])
def test_a_run_that_died_at_a_commit_resumes_with_other_tasks(db, tmp_path, when):
    def run(kind, tasks):
        saved = {"checkpoints": tmp_path / "saved", "checkpoint_interval": 0.2}
        topology, table, expected = busy_table(7, ["a", "b"], **saved)
        table.into(kind(db.url, "t"), tasks=tasks, name="sink")
        assert simulate(topology).checkpoints.resumed
        return expected

    with pytest.raises(TopologyFailed, match="plug"):
        run(failing(SqlSink, when), 3)
    expected = run(SqlSink, 2)
    assert db.sql("SELECT a, b, n FROM t ORDER BY n") == expected


def test_an_aggregate_of_a_table_loses_its_empty_groups(db):
    changes = [[PUT, 1, None], [PUT, 2, "fr"], [PUT, 3, None], [PUT, 2, "de"], [DELETE, 1, None]]
    topology = Topology("test", guarantee="exactly_once")
    source = topology.spout("source", ListSpout([], fields=["op", "id", "country"]))
    people = source.to_table("id", deleted=lambda row: row.op == DELETE)
    counts = people.by("country").aggregate(n=agg.count(), tasks=2)
    counts.into(SqlSink(db.url, "t"), tasks=2)
    people.aggregate(n=agg.count()).into(SqlSink(db.url, "total"))
    with Simulation(topology, feed=[source], collect=[source]) as simulation:
        for change in changes:
            simulation.send(source, [change])
            simulation.take(source)
        simulation.finish()
    assert sorted(db.sql("SELECT country, n FROM t"), key=str) == [("de", 1), (None, 1)]
    assert db.sql("SELECT * FROM total") == [(2,)]


def test_late_tuples_update_the_hours_of_a_long_day(db):
    first = datetime(2024, 11, 3, 5, tzinfo=UTC)  # 01:00 in New York, which an hour later is again
    topology = Topology("test", guarantee="exactly_once")
    source = topology.spout("source", ListSpout([], fields=["at"]), event_time="at")
    hours = source.window(Calendar("hour", tz="America/New_York"), allowed_lateness=86_400)
    hours.aggregate(n=agg.count()).into(SqlSink(db.url, "t"))
    with Simulation(topology, feed=[source], collect=[source]) as simulation:
        for hour in 0, 1, 2, 0, 1, 0:
            simulation.send(source, [[first + timedelta(hours=hour)]])
            simulation.take(source)
        simulation.finish()
    assert db.sql("SELECT n FROM t ORDER BY window_start") == [(3,), (2,), (1,)]


# Keys.


@both_ways
@pytest.mark.parametrize("made", [None, "(k int, v int, UNIQUE (k))"])
def test_none_is_a_key_like_any_other(db, made, apart):
    if made:
        db.sql(f"CREATE TABLE t {made}")
    changes = [[PUT, None, 1], [PUT, 0, 2], [PUT, None, 3], [PUT, 5, 4], [DELETE, 5, None]]
    assert not write(db, changes, ["k", "v"], "k", apart=apart)
    assert db.sql("SELECT * FROM t ORDER BY v") == [(0, 2), (None, 3)]
    assert not write(db, [[DELETE, None, None]], ["k", "v"], "k")
    assert db.sql("SELECT * FROM t") == [(0, 2)]


def test_a_row_with_a_null_key_takes_values_of_any_type(db):
    fields = ["k", "at", "n", "data", "yes", "raw"]
    row = [datetime(2024, 1, 1, tzinfo=UTC), 1.5, {"a": 1}, True, b"\xff"]
    assert not write(db, [[PUT, None, *row]] * 2 + [[PUT, 1, *row]], fields, "k", apart=True)
    null, other = (found[1:] for found in db.sql("SELECT * FROM t"))
    assert null == other and None not in null


def test_a_table_may_have_no_field_but_its_key(db):
    changes = [[PUT, None, 1], [PUT, None, 1], [PUT, 2, 1], [PUT, 2, 1], [DELETE, 2, 1]]
    assert not write(db, changes, ["a", "b"], ["a", "b"], apart=True)
    assert db.sql("SELECT * FROM t") == [(None, 1)]


@pytest.mark.parametrize("declared", ["INTEGER PRIMARY KEY", "int NOT NULL UNIQUE"])
def test_none_goes_to_errors_where_the_column_cannot_keep_it(db, declared):
    db.sql(f"CREATE TABLE t (k {declared}, v int)")
    (error,) = write(db, [[PUT, None, 1], [PUT, 1, 2], [DELETE, None, None]], ["k", "v"], "k")
    assert "cannot take None in 'k'" in error and db.sql("SELECT * FROM t") == [(1, 2)]


def test_nan_does_not_take_the_row_of_none(db):
    nan = float("nan")
    changes = [[PUT, 0.5, 0], [PUT, None, 1], [PUT, nan, 2], [DELETE, nan, None]]
    errors = write(db, changes, ["k", "v"], "k", apart=True)
    assert len(errors) == (0 if isinstance(db, Postgres) else 1)
    assert db.sql("SELECT * FROM t ORDER BY v") == [(0.5, 0), (None, 1)]


@both_ways
def test_a_datetime_key_is_its_instant(db, apart):
    summer = datetime(2024, 11, 3, 1, tzinfo=ZoneInfo("America/New_York"))
    winter, india = summer.replace(fold=1), timezone(timedelta(hours=5, minutes=30))
    changes = [[PUT, summer, 1], [PUT, winter, 2], [PUT, summer.astimezone(india), 3]]
    assert not write(db, changes, ["at", "v"], "at", apart=apart)
    assert db.sql("SELECT v FROM t ORDER BY at") == [(3,), (2,)]
    assert not write(db, [[DELETE, winter.astimezone(UTC), None]], ["at", "v"], "at")
    assert db.sql("SELECT v FROM t") == [(3,)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("one", "same"),
    [
        (Decimal("1.50"), Decimal("1.5")),
        (Decimal("2.0"), 2),
        (-0.0, 0),
        (True, 1),
        ((1.0, datetime(2024, 1, 1, tzinfo=UTC)), (1, datetime.fromisoformat("2024-01-01T01+01"))),
    ],
)
def test_equal_keys_are_one_row(db, one, same):
    assert not write(db, [[PUT, one, 1], [PUT, same, 2]], ["k", "v"], "k", apart=True)
    assert db.sql("SELECT v FROM t") == [(2,)]
    assert not write(db, [[PUT, one, 3], [DELETE, same, None]], ["k", "v"], "k")
    assert db.sql("SELECT v FROM t") == []


def test_a_key_that_its_column_rounds_is_still_deleted(postgres):
    postgres.sql("CREATE TABLE t (at timestamptz(0), price numeric(4, 2), UNIQUE (at, price))")
    key = [datetime(2024, 1, 1, 0, 0, 0, 250, UTC), 1.234]
    for op, count in (PUT, 1), (DELETE, 0):
        assert not write(postgres, [[op, *key]], ["at", "price"], ["at", "price"])
        assert len(postgres.sql("SELECT * FROM t")) == count


def test_a_table_with_no_key_does_not_overwrite_several_rows(db):
    assert not write(db, [[PUT, 1], [PUT, 2]], ["n"], [], apart=True)
    assert db.sql("SELECT * FROM t") == [(2,)]
    assert not write(db, [[DELETE, None]], ["n"], [])
    assert db.sql("SELECT * FROM t") == []
    db.sql("INSERT INTO t VALUES (1), (2)")
    with pytest.raises(TopologyFailed, match=r"has several rows.*Name another table"):
        write(db, [[DELETE, None]], ["n"], [])
    assert len(db.sql("SELECT * FROM t")) == 2


def test_a_key_of_the_sink_s_own_must_be_the_table_s(sqlite):
    _, table = table_of([], ["a", "b", "n"], ["a", "b"])
    with pytest.raises(TopologyError, match=r"\['a'\].*\['a', 'b'\].*Leave key= out.*changes\(\)"):
        table.into(SqlSink(sqlite.url, "t", key="a"))
    table.into(SqlSink(sqlite.url, "t", key=["b", "a"]))
    sink = SqlSink(sqlite.url, "t")
    table.into(sink)
    assert sink.upsert_key() == ()  # so it can go on to read another stream


def test_hostile_names_are_data(db):
    fields = ['k"); DROP TABLE t; --', "%(x)s %s %% ?", "select"]
    changes = [
        [PUT, None, "%s", 1],
        [PUT, None, "%s", 2],
        [PUT, "'", "?", 3],
        [DELETE, "'", "?", 0],
    ]
    assert not write(db, changes, fields, fields[:2], apart=True)
    assert db.sql("SELECT * FROM t") == [(None, "%s", 2)]


# Deletes.


@both_ways
def test_a_delete_decides_no_type(db, apart):
    changes = [[DELETE, "text", "text"], [PUT, None, 0.5], [DELETE, "text", "text"], [PUT, 1, 1.5]]
    changes += [[DELETE, 1.5, None], [DELETE, "text", None]]
    assert not write(db, changes, ["k", "v"], "k", apart=apart)
    found = db.sql("SELECT * FROM t ORDER BY v")
    assert found == [(None, 0.5), (1, 1.5)] and type(found[1][0]) is int


def test_a_delete_needs_no_value_for_the_other_columns(db):
    db.sql("CREATE TABLE t (k int PRIMARY KEY, v int NOT NULL)")
    db.sql("INSERT INTO t VALUES (1, 1), (2, 2)")
    assert not write(db, [[DELETE, 1, None], [DELETE, 3, object]], ["k", "v"], "k")
    assert db.sql("SELECT * FROM t") == [(2, 2)]


def test_deletes_reach_a_table_that_another_client_makes_later(db):
    topology, table = table_of([], ["k"], "k")
    table.into(SqlSink(db.url, "t"))
    with Simulation(topology, feed=["source"], collect=[table]) as simulation:
        simulation.send("source", [[DELETE, 1]])
        db.sql("CREATE TABLE t (k int PRIMARY KEY)")
        db.sql("INSERT INTO t VALUES (1), (2)")
        simulation.take(table)
        simulation.send("source", [[DELETE, 2]])
        simulation.finish()
    assert db.sql("SELECT * FROM t") == [(1,)]


def test_a_refused_row_leaves_the_other_changes_in_order(db, caplog):
    db.sql("CREATE TABLE t (k int UNIQUE, v int CHECK (v <> 13))")
    changes = [[PUT, None, 1], [PUT, None, 2], [PUT, 1, 3], [DELETE, 1, None], [PUT, 2, 4]]
    changes += [[DELETE, 2, None], [PUT, 2, 5], [PUT, None, 6], [PUT, None, 13]]
    assert not write(db, changes, ["k", "v"], "k", skip_refused=True)
    assert db.sql("SELECT * FROM t ORDER BY v") == [(2, 5), (None, 6)]
    assert len(caplog.messages) == 1


def test_a_parent_is_deleted_after_its_child_or_else_is_named(postgres):
    postgres.sql("CREATE TABLE t (k int PRIMARY KEY, parent int REFERENCES t)")
    postgres.sql("INSERT INTO t VALUES (1, NULL), (2, 1), (3, NULL), (4, 3)")
    assert not write(postgres, [[DELETE, 1, None], [DELETE, 2, None]], ["k", "parent"], "k")
    assert not write(postgres, [[DELETE, 3, None], [PUT, 3, 4]], ["k", "parent"], "k")
    with pytest.raises(
        TopologyFailed, match=r"refused to delete the row \{'k': '3'\}.*foreign key"
    ):
        write(postgres, [[DELETE, 3, None]], ["k", "parent"], "k")
    assert postgres.sql("SELECT * FROM t ORDER BY k") == [(3, 4), (4, 3)]


def test_saved_deletes_keep_their_key_in_a_run_that_has_another(db, tmp_path):
    db.sql("CREATE TABLE t (k int UNIQUE, v int UNIQUE)")
    changes, saved = [[PUT, 1, 2], [PUT, 2, 1], [DELETE, 1, None]], tmp_path / "saved"
    topology, table = table_of(changes, ["k", "v"], "k", checkpoints=saved)
    table.into(failing(SqlSink, "before")(db.url, "t"), name="sink")
    with pytest.raises(TopologyFailed, match="plug"):
        simulate(topology)
    topology, table = table_of(changes, ["k", "v"], "v", checkpoints=saved)
    table.into(SqlSink(db.url, "t"), name="sink")
    assert simulate(topology).counts["source"].emitted == 0
    assert db.sql("SELECT * FROM t") == [(2, 1)]
