"""Debezium's events as a table: made-up ones, and those of Debezium itself on PostgreSQL."""

import itertools
import json
import subprocess
import zlib
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import pytest
from confluent_kafka.serialization import MessageField
from databases import PASSWORD
from faulted import simulate_faults
from kafka_parts import reading
from parts import until
from random_writes import ITEMS, fill, random_writes
from registries import java_files, record

from rainband.actors import Faults, simulate
from rainband.topology import TopologyError
from rainband.topology.connectors import Avro, Debezium, KafkaSink, KafkaSpout

pytestmark = [pytest.mark.xdist_group("kafka"), pytest.mark.slow]
long = pytest.mark.long

UNCHANGED = "__debezium_unavailable_value"


def event(op, after=None, before=None, at=0):
    return {"op": op, "before": before, "after": after, "ts_ms": 5, "source": {"lsn": at}}


def table_of(broker, topic, fields, format=None, tasks=1, kind=KafkaSpout, **options):
    format = format or Debezium()
    spout = kind(
        broker.address, topic, format=format, fields=fields, key="id", follow=False, **options
    )
    return reading(spout, tasks=tasks, checkpoint_interval=0.05, max_restarts=50)


def read(broker, topic, fields, format=None, **options):
    """Returns the changes, a delete as its key alone, and the messages of the dead letters."""
    topology, table = table_of(broker, topic, fields, format, **options)
    result = simulate(topology, collect=[table, table.errors])
    changes = [tup.id if tup._deleted else tuple(tup) for tup in result[table]]
    return changes, [letter.message for letter in result[table.errors]]


def test_each_kind_of_event_changes_the_table(broker):
    topic = broker.topic()
    for id, value in [
        (1, event("r", {"id": 1, "n": 1, "big": "long"})),
        (1, {"schema": None, "payload": event("u", {"id": 1, "n": 2, "big": UNCHANGED})}),
        (2, event("u", {"id": 2, "n": 2, "big": UNCHANGED}, {"id": 1, "n": 2, "big": "long"})),
        (3, event("c", {"id": 3, "n": 3})),
        (3, event("d", before={"id": 3, "n": 0})),
        (3, None),
        (2, None),  # compaction has left only this tombstone
        (4, event("u", {"id": 4, "n": 4, "big": UNCHANGED})),
        (5, {"id": 5, "n": 5}),
        (6, event("c", {"id": 6, "n": 6})),
        (None, event("m")),
        (None, event("t")),
    ]:
        broker.send(topic, [value], key=id and json.dumps({"id": id}))
    changes, errors = read(broker, topic, ["id", "n", "big"])
    assert changes == [
        (1, 1, "long"),
        (1, 2, "long"),
        1,
        (2, 2, "long"),
        (3, 3, None),
        3,
        2,
        (6, 6, None),
        6,
    ]
    assert len(errors) == 2
    assert "REPLICA IDENTITY FULL" in errors[0] and "ExtractNewRecordState" in errors[1]


def test_without_a_schema_a_value_with_several_meanings_needs_its_type_named(broker):
    topic, fields = broker.topic(), {"id": int, "day": date, "at": datetime, "price": Decimal}
    row = {"id": 1, "day": 20161, "at": 1741944600123456, "price": "+zI="}
    numeric = json.dumps(event("c", {"id": 2, "price": 0.5})).replace(
        "0.5", "0.12345678901234567891"
    )
    broker.send(topic, [event("c", row), event("c", row | {"at": None}), numeric.encode()])
    exact = (2, None, None, Decimal("0.12345678901234567891"))
    changes, (at, price) = read(broker, topic, fields)
    assert (
        changes == [exact]
        and "'at': the unit" in at
        and "'price'" in price
        and "logical_types" in price
    )
    named = Debezium(logical_types={"at": "MicroTimestamp", "price": "Decimal(2)"})
    changes, errors = read(broker, topic, fields, named)
    assert changes[0] == (
        1,
        date(2025, 3, 14),
        datetime(2025, 3, 14, 9, 30, 0, 123456),
        Decimal("-12.30"),
    )
    assert changes[2] == exact and not errors


def test_avro_events_have_their_logical_types_through_a_new_column(broker, registry):
    def named(kind, name, **more):
        return ["null", {"type": kind, "connect.name": name, **more}], None

    def envelope(**columns):
        row = ["null", record("db.Value", id="int", **columns)], None
        return record("db.Envelope", before=row, after=(["null", "db.Value"], None), op="string")

    loose = record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
    connect, topic = "org.apache.kafka.connect.data.", broker.topic()
    columns = {
        "price": named("bytes", f"{connect}Decimal", logicalType="decimal", precision=9, scale=2),
        "at": named("long", f"{connect}Timestamp", logicalType="timestamp-millis"),
        "a": (["null", loose], None),
        "b": (["null", loose["name"]], None),
        "data": (["null", "bytes"], None),
    }
    old = registry.encoder(topic, envelope(**columns))
    new = registry.encoder(
        topic, envelope(**columns, clock=named("long", "io.debezium.time.MicroTime"))
    )
    key = registry.encoder(topic, record("db.Key", id="int"), MessageField.KEY)({"id": 1})
    number = {"scale": 1, "value": b"\xff"}
    row = {"id": 1, "price": Decimal("1.50"), "at": 1000, "a": number, "b": number, "data": b"\0"}
    update = row | {"clock": 10**6, "data": UNCHANGED.encode()}
    broker.send(
        topic, [old({"op": "c", "after": row}), new({"op": "u", "after": update}), None], key=key
    )
    values = 1, row["price"], datetime(1970, 1, 1, 0, 0, 1), Decimal("-0.1"), Decimal("-0.1"), b"\0"
    found = read(broker, topic, ["id", *columns, "clock"], Debezium(Avro(registry.url)))
    assert found == ([(*values, None), (*values, time(0, 0, 1)), 1], [])


@long
def test_a_truncate_takes_its_place_among_the_events_of_other_partitions(broker):
    topic = broker.topic(3)
    broker.send(topic, [event("t", at=20)], 0)
    for partition in (1, 2):
        ids = (10 + partition, 30 + partition)
        broker.send(topic, [event("c", {"id": id}, at=id) for id in ids], partition)
    for tasks in (1, 3):
        topology, table = table_of(broker, topic, ["id"], tasks=tasks)
        assert sorted(simulate(topology, collect=[table]).table(table)) == [(31,), (32,)]
    other = broker.topic()
    assert "other topics' rows" in read(broker, [topic, other], ["id"])[1][0]


def debezium(pg, folder, table, statements):
    """Returns the [key, value] of each event that Debezium makes, for a snapshot and writes."""
    settings = {
        "name": "test",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        "database.hostname": "127.0.0.1",
        "database.port": pg.port,
        "database.user": "tester",
        "database.password": PASSWORD,
        "database.dbname": "postgres",
        "topic.prefix": "db",
        "plugin.name": "pgoutput",
        "skipped.operations": "none",
        "table.include.list": f"public.{table}",
    }
    (folder / "properties").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    (events := folder / "events").touch()
    java = ["java", "-Xmx384m", "-XX:TieredStopAtLevel=1", "-cp", f"{java_files('debezium')}/*"]
    source = Path(__file__).with_name("DebeziumEvents.java")
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([*java, source, "properties", "events"], cwd=folder, stderr=log)
    try:
        until(lambda: process.poll() or events.stat().st_size)
        for statement in [*statements, f"INSERT INTO {table} VALUES (-7)"]:
            pg.sql(statement)
        until(lambda: '"id":-7' in (text := events.read_text()) and text.endswith("\n"))
    finally:
        process.kill(), process.wait()
        pg.drop_slots()
    return [json.loads(line) for line in events.read_text().splitlines()]


def publish(broker, events, *, schemas):
    topic = broker.topic(3)
    for key, value in events:
        key, value = (part if schemas or not part else part["payload"] for part in (key, value))
        key = key and json.dumps(key).encode()
        broker.send(topic, [value], zlib.crc32(key or b"") % 3, key=key)
    return topic


class Slow(KafkaSpout):
    def emit_change(self, *arguments, **options):
        super().emit_change(*arguments, **options)
        self.sleep(0.002)


@long
def test_debeziums_own_events_fold_to_the_database_through_faults(broker, postgres, tmp_path):
    postgres.sql(f"{ITEMS}; {fill(60)}")
    writes = list(itertools.islice(random_writes(1, moves=False), 200))
    writes.insert(100, f"TRUNCATE items; {fill(30)}")
    events = debezium(postgres, tmp_path, "items", writes)
    assert {value["payload"]["op"] for _, value in events if value} == set("rcudt")
    assert UNCHANGED in str(events)
    for schemas in (True, False):
        topic = publish(broker, events, schemas=schemas)
        topology, table = table_of(broker, topic, ["id", "n", "big"], tasks=2, kind=Slow)
        result = simulate_faults(topology, faults=Faults(crashes=3, spacing=200), collect=[table])
        assert sorted(map(tuple, result.table(table))) == postgres.sql(
            "SELECT * FROM items ORDER BY id"
        )


@long
def test_debeziums_own_values_equal_the_databases(broker, postgres, tmp_path):
    columns = {
        "numeric(10, 2)": "-12.30",
        "numeric": "1.234",
        "date": "2025-03-14",
        "timestamp": "2025-03-14 09:30:00.123456",
        "timestamp(3)": "1969-12-31 23:59:59.999",
        "timestamptz": "2025-03-14 09:30+01",
        "time": "09:30:01.5",
        "interval": "2 days 3 seconds",
        "uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "date[]": "{2025-03-14,NULL}",
        "float8": "Infinity",
        "jsonb": json.dumps({"a": "j" * 3000}),
        "bytea": "b" * 3000,
        "text[]": "{" + "t" * 3000 + "}",
        "int[]": "{" + ",".join(map(str, range(1000))) + "}",
    }
    names = [f"c{n}" for n in range(len(columns))]
    declared = ", ".join(f"{name} {kind}" for name, kind in zip(names, columns, strict=True))
    postgres.sql(f"CREATE TABLE typed (id int PRIMARY KEY, {declared})")
    postgres.sql(
        "ALTER TABLE typed " + ", ".join(f"ALTER {n} SET STORAGE EXTERNAL" for n in names[-4:])
    )
    postgres.sql(f"INSERT INTO typed VALUES (1, {', '.join(map(repr, columns.values()))})")
    events = debezium(postgres, tmp_path, "typed", ["UPDATE typed SET c0 = 5"])
    assert UNCHANGED in str(events)
    topology, table = table_of(broker, publish(broker, events, schemas=True), ["id", *names])
    found = sorted(map(tuple, simulate(topology, collect=[table]).table(table)))
    assert found == postgres.sql("SELECT * FROM typed ORDER BY id")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: KafkaSpout("h", "t", format=Debezium(), fields=["id"]), "key='id'"),
        (lambda: KafkaSpout("h", "t", format=Debezium(), key="id"), "fields="),
        (lambda: KafkaSpout("h", "t", format=Debezium(), fields=["id"], key="ids"), "mean 'id'"),
        (lambda: KafkaSpout("h", "t", fields=["id"], key="id"), "use to_table"),
        (lambda: KafkaSink("h", "t", format=Debezium()), "keys and tombstones"),
        (lambda: Debezium("avro"), r"an Avro\(registry_url\)"),
        (lambda: Debezium(logical_types={"at": "MicroTimestam"}), "mean 'MicroTimestamp'"),
    ],
)
def test_wrong_arguments_are_refused(make, words):
    with pytest.raises(TopologyError, match=words):
        make()
