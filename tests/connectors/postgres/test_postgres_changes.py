"""PostgresChangesSpout in the simulator, against a real server."""

import itertools
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
from databases import ESCAPED, PASSWORD, Postgres, problems
from durable import durable
from faulted import simulate_faults
from parts import until
from ports import free_ports
from psycopg.errors import LockNotAvailable
from random_writes import ITEMS, NEXT, fill, random_writes

from rainband.actors import Faults, simulate
from rainband.topology import Bolt, ListSpout, Topology, TopologyError, TopologyFailed
from rainband.topology.connectors import PostgresChangesSpout
from rainband.topology.connectors.postgres.server import lsn_number

pytestmark = pytest.mark.slow
long = pytest.mark.long

SLOT = "rainband_test_in"
END = "SELECT pg_current_wal_flush_lsn()::text"


@pytest.fixture
def pg(postgres):
    postgres.sql(ITEMS)
    yield postgres
    postgres.drop_slots()


def reading(spout, checkpoints=None, **timing):
    topology = Topology("test", checkpoints=checkpoints, checkpoint_interval=0.05, max_restarts=50)
    return topology, topology.spout("in", spout, **timing)


class Following:
    """Runs a spout, and folds its changes into `rows`, which may be those of an earlier run."""

    def __init__(self, pg, table="items", checkpoints=None, rows=None, url=None, **options):
        self.pg, self.name, self.rows, self.changes = pg, table, {} if rows is None else rows, []
        spout = PostgresChangesSpout(url or pg.url, table, **options)
        topology, self.table = reading(spout, checkpoints)
        self.sim = durable(topology, self.table, self.table.errors)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sim.close()

    def wait(self, condition):
        def step():
            for tup in self.sim.take(self.table):
                self.changes.append(tup)
                self.rows[tup[0]] = tuple(tup)
                if tup._deleted:
                    del self.rows[tup[0]]
            return condition() or self.sim.advance(0.1)

        until(step, 20)

    def after(self, statement=None):
        """Runs a statement, and waits until the rows equal the server's."""
        if statement:
            self.pg.sql(statement)
        wanted = self.pg.sql(f"SELECT {', '.join(self.table.fields)} FROM {self.name} ORDER BY 1")
        self.wait(lambda: sorted(self.rows.values()) == wanted)


def confirmed(pg):
    return lsn_number(pg.sql("SELECT confirmed_flush_lsn::text FROM pg_replication_slots")[0][0])


class Written(PostgresChangesSpout):
    """Each call first makes one of `writes`. It ends once it has read them all."""

    writes, connection, snapshots = None, None, set()

    def next_tuple(self):
        if statement := next(self.writes, None):
            try:
                self.connection.execute(statement)
            except LockNotAvailable:  # a truncate would wait for the snapshot, and so for this call
                self.connection.execute("ROLLBACK")
        super().next_tuple()
        self.sleep(0.002)
        place = self.positions()["log"]
        self.snapshots.add(place["snapshots"])
        if not statement and (place["lsn"] or 0) >= lsn_number(
            self.connection.execute(END).fetchone()[0]
        ):
            self.end()


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=long) for seed in range(1, 9))])
def test_nothing_is_lost_or_doubled_with_writes_going_on_and_kills(pg, seed, monkeypatch):
    monkeypatch.setattr("rainband.topology.connectors.postgres.spout._BATCH", 2)
    pg.sql(fill(200))
    if seed % 2:
        pg.sql("ALTER TABLE items REPLICA IDENTITY FULL")
    with pg.connect() as connection:
        Written.writes, Written.connection = itertools.islice(random_writes(seed), 400), connection
        Written.snapshots = set()
        connection.execute("SET lock_timeout = 10")
        topology, table = reading(Written(pg.url, "items"))
        faults = Faults(crashes=8, spacing=300)
        result = simulate_faults(topology, faults=faults, collect=[table], seed=seed)
    assert sorted(map(tuple, result.table(table))) == pg.sql("SELECT * FROM items ORDER BY id")
    latest = {}
    for tup in result[table]:
        if not tup._deleted:
            assert tup.n > latest.get(tup.id, 0), "a change was repeated, or went back"
            latest[tup.id] = tup.n
    assert seed or max(Written.snapshots) > 1, "no checkpoint and kill fell within a snapshot"


def test_values_are_the_same_in_the_snapshot_and_in_the_log(pg):
    at = datetime(2025, 3, 14, 8, 30, 0, 123456, UTC)
    cases = {
        "numeric": ("1.10", Decimal("1.10"), Decimal),
        "float8": ("0.30000000000000004", 0.1 + 0.2, float),
        "bool": ("t", True, bool),
        "bytea": (r"\x00ff", b"\0\xff", bytes),
        "varchar(9)": ("é\t\\😀", "é\t\\😀", str),
        "timestamptz": ("2025-03-14 09:30:00.123456+01", at, datetime),
        "timestamp": ("infinity", datetime.max, datetime),
        "date[]": ("{2025-03-14,NULL,-infinity}", [at.date(), None, date.min], list[date]),
        "time": ("09:30", time(9, 30), time),
        "interval": ("2 days 3 s", timedelta(2, 3), timedelta),
        "uuid": (str(UUID(int=1)), UUID(int=1), UUID),
        "jsonb": ('{"a": [1]}', {"a": [1]}, None),
        "mood[]": ('{calm,"a,b"}', ["calm", "a,b"], list[str]),
        "age": ("3", 3, int),
        "point": ("(1,2)", "(1,2)", str),
    }
    pg.sql("CREATE TYPE mood AS ENUM ('calm', 'a,b'); CREATE DOMAIN age AS int")
    columns = ", ".join(f'"{kind}" {kind}' for kind in cases)
    pg.sql(f'CREATE TABLE "O\'dd ""one" (id int PRIMARY KEY, {columns})')
    texts = ", ".join(f"'{case[0]}'" for case in cases.values())
    insert = f"""INSERT INTO "O'dd ""one" VALUES (%s, {texts})"""
    pg.sql(insert % 1)
    with Following(pg, '"O\'dd ""one"', include={"at": "timestamp"}) as run:
        run.wait(lambda: 1 in run.rows)
        pg.sql(insert % 2)
        run.wait(lambda: 2 in run.rows)
    expected = tuple(case[1] for case in cases.values())
    assert [repr(row[1:-1]) for row in run.rows.values()] == [repr(expected)] * 2
    assert 0 <= run.rows[2][-1] - run.rows[1][-1] < 60
    known = {kind: case[2] for kind, case in cases.items() if case[2]}
    assert run.table.types == {"id": int, "at": float} | known


def test_the_slot_advances_only_with_a_commit_and_does_so_for_a_quiet_table(pg):
    topology = Topology("test", checkpoint_interval=3600)
    table = topology.spout("in", PostgresChangesSpout(pg.url, "items"))
    reported = "SELECT write_lsn::text FROM pg_stat_replication WHERE write_lsn >= '{}'"
    with durable(topology, table) as sim:
        until(lambda: sim.advance(0.1) or pg.sql(reported.format("0/1")))
        sim.take(table)
        pg.sql("CREATE TABLE other AS SELECT generate_series(1, 1000)")
        ((end,),) = pg.sql(END)
        until(lambda: sim.advance(0.1) or pg.sql(reported.format(end)))
        assert confirmed(pg) < lsn_number(end)
        until(lambda: sim.take(table) or confirmed(pg) >= lsn_number(end))


@long
def test_a_resume_goes_on_in_the_middle_of_a_transaction(pg, tmp_path, monkeypatch):
    with Following(pg, checkpoints=tmp_path) as run:
        run.after(fill(1))
        run.wait(lambda: pg.sql("SELECT 1 FROM pg_stat_replication WHERE flush_lsn > '0/0'"))
    pg.sql("; ".join([f"UPDATE items SET n = {NEXT}"] * 100))

    class Dying(PostgresChangesSpout):
        def emit_change(self, op, values, **options):
            super().emit_change(op, values, **options)
            self.sleep(0.01)
            assert values[1] < 60, "the plug is pulled"

    with monkeypatch.context() as patch, pytest.raises(TopologyFailed, match="the plug is pulled"):
        patch.setattr("rainband.topology.connectors.postgres.spout._BATCH", 1)
        topology, table = reading(Dying(pg.url, "items"), tmp_path)
        simulate(topology, collect=[table])
    with Following(pg, checkpoints=tmp_path) as run:
        run.after()
    first, *_ = numbers = [tup.n for tup in run.changes]
    assert 2 < first <= 60 and numbers == list(range(first, 102))


@long
def test_a_huge_transaction_takes_little_memory(pg):
    class Count(Bolt):
        seen = 0

        def process(self, tup):
            Count.seen += 1

    pg.sql(fill(1))
    topology, table = reading(PostgresChangesSpout(pg.url, "items"))
    table.into(Count())
    with durable(topology) as sim:
        until(lambda: sim.advance(0.1) or Count.seen)
        update = f"UPDATE items SET n = {NEXT}, big = repeat(md5(random()::text), 3000)"
        pg.sql(f"DO $$ BEGIN FOR i IN 1..3000 LOOP {update}; END LOOP; END $$")  # 288 MB
        Path("/proc/self/clear_refs").write_text("5")
        before = peak()
        until(lambda: sim.advance(0.1) or Count.seen == 3001)
        assert peak() - before < 60


def peak():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@long
def test_a_new_column_is_left_out_until_the_next_run_which_fills_it_in(pg, tmp_path, caplog):
    with Following(pg, checkpoints=tmp_path) as run:
        run.after(fill(3))
        run.after("ALTER TABLE items ADD more int DEFAULT 7; UPDATE items SET n = 0 WHERE id = 0")
    assert "has gained 'more'" in caplog.text
    with Following(pg, checkpoints=tmp_path, rows=run.rows) as run:
        run.after("DELETE FROM items WHERE id = 1")
    assert [row[3] for row in run.rows.values()] == [7, 7]
    pg.sql("ALTER TABLE items RENAME more TO most")
    with Following(pg, checkpoints=tmp_path, rows=run.rows) as run:
        run.after("UPDATE items SET most = 8 WHERE id = 0")
        assert run.sim.query(run.table, 2).most == 7


@long
@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE items ALTER n TYPE bigint USING n + 1; UPDATE items SET n = 0 WHERE id = 0",
        "ALTER TABLE items ALTER n TYPE int USING n + 1",
        "ALTER TABLE items DROP n, ADD n int",
        "DROP PUBLICATION rainband_public_items; DELETE FROM items WHERE id = 1",
        "ALTER PUBLICATION rainband_public_items DROP TABLE items; DELETE FROM items WHERE id = 1;"
        "ALTER PUBLICATION rainband_public_items ADD TABLE items",
        "DROP TABLE items; CREATE TABLE items AS SELECT 1 id, 2 n, 'x' big;"
        "ALTER TABLE items ADD PRIMARY KEY (id);"
        "ALTER PUBLICATION rainband_public_items ADD TABLE items",
    ],
)
def test_a_change_that_the_log_omits_leads_to_a_new_snapshot(pg, change):
    with Following(pg) as run:
        run.after(fill(3))
        run.after(change)
        run.after("UPDATE items SET n = -id")


@long
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("ALTER TABLE items DROP n", "no longer has a column 'n'"),
        ("ALTER TABLE items ALTER n TYPE text; UPDATE items SET n = 'x'", "'n'.*has a new type"),
        ("DROP TABLE items", "has no table 'items'"),
        ("ALTER PUBLICATION rainband_public_items DROP TABLE items", "ADD TABLE ONLY"),
    ],
)
def test_a_change_that_the_fields_cannot_follow_is_an_error(pg, change, words):
    with Following(pg) as run:
        run.after(fill(3))
        pg.sql(change)
        with pytest.raises(TopologyFailed, match=words):
            run.wait(lambda: False)


@long
def test_a_partitioned_table_is_read_as_one(pg):
    pg.sql("CREATE TABLE parts (id int PRIMARY KEY, n int) PARTITION BY RANGE (id)")
    pg.sql("CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10)")
    pg.sql("CREATE TABLE high (n int, id int NOT NULL); INSERT INTO high VALUES (0, 15)")
    with Following(pg, "parts") as run:
        run.after("INSERT INTO parts VALUES (1, 1), (2, 2)")
        run.after("ALTER TABLE parts ATTACH PARTITION high FOR VALUES FROM (10) TO (20)")
        run.after("UPDATE parts SET id = 11 WHERE id = 1")
        run.after("TRUNCATE high")


@long
def test_a_large_key_and_another_table_in_the_publication(pg):
    pg.sql(
        "CREATE TABLE wide (k text PRIMARY KEY, n int, m int GENERATED ALWAYS AS (2 * n) STORED)"
    )
    pg.sql("ALTER TABLE wide ALTER k SET STORAGE EXTERNAL; CREATE PUBLICATION every FOR ALL TABLES")
    with Following(pg, "wide", publication="every") as run:
        run.after("INSERT INTO wide VALUES (repeat('k', 2200), 1)")
        run.after(f"{fill(2)}; UPDATE wide SET n = 2; TRUNCATE items")
        assert len(run.changes) == 2


@long
def test_a_value_that_python_cannot_hold_is_a_bad_record_and_its_row_is_left_out(pg):
    pg.sql("CREATE TABLE days (id int PRIMARY KEY, day date); INSERT INTO days VALUES (1, now())")
    with Following(pg, "days") as run:
        run.after()
        pg.sql("UPDATE days SET day = '0044-03-15 BC'")
        run.wait(lambda: not run.rows)
        (letter,) = run.sim.take(run.table.errors)
        assert letter.record == {"id": "1", "day": "0044-03-15 BC"} and "'day'" in letter.message
        run.after("UPDATE days SET day = now()")


LOSSES = {
    "the slot is gone": [f"SELECT pg_drop_replication_slot('{SLOT}')"],
    "the slot has moved on": [
        f"SELECT pg_replication_slot_advance('{SLOT}', pg_current_wal_lsn())"
    ],
    "has invalidated the slot": [
        *("ALTER SYSTEM SET max_slot_wal_keep_size = 0", "SELECT pg_reload_conf()"),
        *["SELECT pg_switch_wal()", "UPDATE items SET n = n + 1", "CHECKPOINT"] * 3,
        *("ALTER SYSTEM RESET max_slot_wal_keep_size", "SELECT pg_reload_conf()"),
    ],
}


@pytest.mark.parametrize(
    "words", [pytest.param(w, marks=[long] * ("gone" not in w)) for w in LOSSES]
)
def test_a_lost_slot_is_an_error_and_another_brings_the_table_up_to_date(pg, tmp_path, words):
    with Following(pg, checkpoints=tmp_path) as run:
        run.after(fill(3))
        run.after("UPDATE items SET n = 0 WHERE id = 2")
        run.wait(lambda: pg.sql("SELECT 1 FROM pg_stat_replication WHERE flush_lsn > '0/0'"))
    pg.free_slots()
    for statement in ["DELETE FROM items WHERE id = 0", *LOSSES[words]]:
        pg.sql(statement)
    with pytest.raises(TopologyFailed, match=f"{words}.*another slot="):
        Following(pg, checkpoints=tmp_path).wait(lambda: False)
    with Following(pg, checkpoints=tmp_path, rows=run.rows, slot="another") as run:
        run.after()
    assert len(run.changes) == (3 if "invalidated" in words else 1)


@long
def test_a_slot_that_another_topology_uses_is_refused(pg):
    with Following(pg, slot="one") as run:
        run.after(fill(1))
        run.after(fill(2))
        run.wait(lambda: pg.sql("SELECT 1 FROM pg_stat_replication WHERE flush_lsn > '0/0'"))
        topology = Topology("other")
        topology.spout("in", PostgresChangesSpout(pg.url, "items", slot="one"))
        with pytest.raises(TopologyFailed, match=r"is in use by 'rainband \d+ test_in'"):
            simulate(topology)


@long
def test_an_open_transaction_delays_the_snapshot_and_the_status_says_so(pg):
    with pg.connect() as connection:
        connection.execute(f"BEGIN; {fill(1)}")
        with Following(pg) as run:
            run.wait(lambda: problems(run.sim))
            assert "open transactions" in problems(run.sim)[0]
            connection.execute("COMMIT")
            run.after()
            assert not problems(run.sim)


@long
def test_a_lookup_waits_for_the_whole_snapshot(pg):
    pg.sql("INSERT INTO items SELECT n, n FROM generate_series(1, 5000) n")
    topology, table = reading(PostgresChangesSpout(pg.url, "items", fields=["id", "n"]))
    found = topology.spout("ids", ListSpout([[5000]], fields=["id"])).lookup(table, on="id")
    with durable(topology, found) as sim:
        assert until(lambda: sim.advance(0.1) or sim.take(found)) == [(5000, 5000)]


def failure(url, table):
    with pytest.raises((TopologyError, TopologyFailed)) as raised:
        topology, _ = reading(PostgresChangesSpout(url, table, connect_timeout=0))
        with durable(topology) as sim:
            until(lambda: sim.advance(0.1) or sim.status().checkpoints.completed > 100)
    assert "sesame" not in str(raised.value)
    return getattr(raised.value, "reason", str(raised.value))


@long
def test_each_missing_setting_or_right_is_cured_by_the_sql_that_its_error_gives():
    with Postgres() as pg:
        pg.sql(f"CREATE ROLE ann LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA shop")
        pg.sql("CREATE UNLOGGED TABLE shop.t (id int PRIMARY KEY); INSERT INTO shop.t VALUES (1)")
        pg.sql("ALTER TABLE shop.t REPLICA IDENTITY NOTHING, ENABLE ROW LEVEL SECURITY")
        pg.sql("ALTER SYSTEM SET wal_level = replica")
        pg.kill(), pg.start()
        url = pg.url.replace("tester", "ann")
        for words in [
            *("GRANT USAGE", "SET LOGGED", "REPLICA IDENTITY DEFAULT", "wal_level = logical"),
            *("GRANT SELECT", "BYPASSRLS", '"ann" REPLICATION', "CREATE PUBLICATION"),
        ]:
            cure = re.search(r"[Rr]un: (.*?);", failure(url, "shop.t"))[1]
            assert words in cure
            pg.sql(cure)
            if "wal_level" in cure:
                pg.kill(), pg.start()
        with Following(pg, "shop.t", url=url) as run:
            run.after()
            run.sim.crash("in")
            run.after("INSERT INTO shop.t VALUES (2)")


def test_a_wrong_address_or_table_is_refused_when_the_spout_is_built(pg):
    pg.sql("CREATE TABLE keyless (n int); CREATE VIEW seen AS SELECT 1")
    pg.sql("CREATE TABLE deferred (n int PRIMARY KEY DEFERRABLE)")
    for url, table, words in [
        (pg.url.replace(ESCAPED, "sesame2"), "items", "Check the user and password"),
        (pg.url + "2", "items", "Check the user and database"),
        (f"postgresql://u:sesame@127.0.0.1:{free_ports(1)[0]}/db", "items", "has not answered"),
        ("host=h password=sesame", "items", "takes a URL like"),
        (pg.url, "items; DROP TABLE items", "has no table"),
        (pg.url, "keyless", "ADD PRIMARY KEY"),
        (pg.url, "deferred", "neither deferrable"),
        (pg.url, "seen", "is no table"),
    ]:
        assert words in failure(url, table)
    for options, words in [
        ({"fields": ["n"]}, "must have the primary key"),
        ({"fields": ["id", "bug"]}, "Did you mean 'big'"),
        ({"slot": "a'b"}, "A slot's name"),
    ]:
        with pytest.raises(TopologyError, match=words):
            PostgresChangesSpout(pg.url, "items", **options)
