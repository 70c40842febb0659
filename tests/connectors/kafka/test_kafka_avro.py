"""Avro through a real broker, against Confluent's own serializer and deserializer."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from changing import DELETE, PUT, busy_table, table_of
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.serialization import MessageField
from databases import problems, step_until, writing
from faulted import simulate_faults
from kafka_parts import advance, reading, take
from parts import until
from ports import free_ports
from registries import record

from rainband.actors import Faults, Simulation, simulate
from rainband.topology import ListSpout, Topology, TopologyError, TopologyFailed
from rainband.topology.connectors import Avro, KafkaSink, KafkaSpout

pytestmark = [pytest.mark.xdist_group("kafka"), pytest.mark.slow]
long = pytest.mark.long

OLD = record(id="int", note="string")
NEW = record(id="long", country=("string", "NO"))
AT = datetime(2025, 3, 14, 9, 30, 0, 123456, UTC)


def read_all(broker, topic, **options):
    topology, stream = reading(KafkaSpout(broker.address, topic, follow=False, **options))
    result = simulate(topology, collect=[stream, stream.errors])
    return [tuple(tup) for tup in result[stream]], [tup.message for tup in result[stream.errors]]


def written(broker, registry, topic, count):
    messages = until(lambda: len(found := broker.read(topic)) >= count and found)
    return [registry.decoder(topic)(message.value()) for message in messages]


def write(broker, topic, rows, fields, format, types=None, **options):
    """Returns the messages of the dead letters. No type is known but `types`."""

    class Untyped(ListSpout):
        def output_types(self):
            return types or {}

    topology = Topology("test", guarantee="exactly_once")
    sink = KafkaSink(broker.address, topic, format=format, **options)
    errors = topology.spout("in", Untyped(rows, fields=fields)).into(sink).errors
    return [letter.message for letter in simulate(topology, collect=[errors])[errors]]


def test_old_and_new_schemas_are_read_from_one_topic_with_their_keys(broker, registry):
    topic = broker.topic()
    old, new = registry.encoder(topic, OLD), registry.encoder(topic, NEW)
    key = registry.encoder(topic, record("Key", id="long"), MessageField.KEY)({"id": 7})
    good = [old({"id": 1, "note": "a"}), new({"id": 2**40, "country": "SE"})]
    bad = [b"{}", b"\0\0\1\0\0x", good[0] + b"x", good[0][:-1]]
    broker.send(topic, [good[0], *bad, None, good[1]], key=key)
    avro = Avro(registry.url, NEW)
    rows, errors = read_all(
        broker, topic, format=avro, include=["key"], key_format=Avro(registry.url)
    )
    assert rows == [(1, "NO", {"id": 7}), (2**40, "SE", {"id": 7})]
    for error, words in zip(errors, ["zero byte", "no schema 65536", "left", "EOF"], strict=True):
        assert words in error
    rows, _ = read_all(broker, topic, format=Avro(registry.url), fields=["id", "note", "country"])
    assert rows == [(1, "a", None), (2**40, None, "SE")]


@long
def test_a_record_class_and_references_are_followed(broker, mock_registry):
    registry = mock_registry  # this version of Apicurio takes no references by Confluent's API

    @dataclass
    class Place:
        city: str

    @dataclass
    class Order:
        place: Place
        amount: float
        note: str = "none"

    topic = broker.topic()
    place = Schema(json.dumps(record("shop.Place", city="string")), "AVRO")
    registry.client().register_schema(f"{topic}-place", place)
    reference = SchemaReference("shop.Place", f"{topic}-place", 1)
    schema = Schema(json.dumps(record(place="shop.Place", amount="int")), "AVRO", [reference])
    broker.send(topic, [registry.encoder(topic, schema)({"place": {"city": "Oslo"}, "amount": 2})])
    avro = Avro(registry.url)
    assert repr(read_all(broker, topic, format=avro, fields=Order)[0]) == repr(
        [(Place("Oslo"), 2.0, "none")]
    )
    assert read_all(broker, topic, format=avro, fields=["place.city"])[0] == [("Oslo",)]
    assert write(broker, topic, [[Place("Rome"), 3]], ["place", "amount"], avro) == []
    assert written(broker, registry, topic, 2)[1] == {"place": {"city": "Rome"}, "amount": 3}


def test_a_schema_is_made_from_the_types_and_grows_with_the_values(broker, registry):
    types = {"at": datetime, "price": pa.decimal128(5, 2), "tags": list[str], "id": UUID}
    first = dict.fromkeys([*types, "free"])
    full = {"at": AT, "price": Decimal("1.50"), "tags": ["a", None], "id": UUID(int=1)}
    free = [1, 0.5, {"a": [date(2025, 3, 14)], "b": b"\xff"}, True]
    rows = [first, *(full | {"free": value} for value in free)]
    bad = [full | {"price": Decimal("0.001"), "free": 1}, full | {"at": "now", "free": 1}]
    topic = broker.topic()
    errors = write(broker, topic, [*rows, *bad], list(first), Avro(registry.url), types)
    assert repr(written(broker, registry, topic, 5)) == repr(rows)
    assert "decimal(5, 2), in 'price'" in errors[0] and "'now' is no timestamp" in errors[1]
    schemas = registry.schemas(f"{topic}-value")
    assert len(schemas) == 5 and schemas[0]["fields"][:4] == schemas[4]["fields"][:4]


@long
def test_a_later_run_goes_on_from_the_subjects_schema(broker, registry):
    topic, avro = broker.topic(), Avro(registry.url)
    assert write(broker, topic, [[1, "x"]], ["a", "b"], avro) == []
    assert write(broker, topic, [[2, None]], ["a", "b"], avro) == []
    assert len(registry.schemas(f"{topic}-value")) == 1
    assert write(broker, topic, [[3, time(9)]], ["a", "c"], avro) == []
    assert written(broker, registry, topic, 3)[2] == {"a": 3, "b": None, "c": time(9)}
    (error,) = write(broker, topic, [[4, 5]], ["a", "d"], Avro(registry.url, register=False))
    assert "no field 'd'" in error


@long
def test_a_given_schema_refuses_what_the_library_would_write_wrongly(broker, registry):
    stamp = {"type": "long", "logicalType": "timestamp-micros"}
    schema = record(n="int", big="long", flag="boolean", x="double", at=stamp, more=("int", 4))
    schema["fields"] += record(
        items={"type": "array", "items": record("Item", ok="boolean")},
        flags={"type": "map", "values": "boolean"},
        price={"type": "bytes", "logicalType": "decimal", "precision": 3, "scale": 1},
    )["fields"]
    good = {"n": 1, "big": 1, "flag": True, "x": 1.0, "at": AT.replace(tzinfo=None)}
    good |= {"items": [{"ok": True}], "flags": {"a": True}, "price": Decimal("1.5")}
    wrong = [("n", 2**31), ("big", 2**63), ("n", True), ("flag", "no"), ("x", "1"), ("at", 5)]
    wrong += [("items", [{"ok": 1}]), ("items", [{"ok": True, "b": 1}]), ("flags", {"a": "no"})]
    wrong += [("price", Decimal(text)) for text in ("0.01", "100", "NaN")]
    rows, topic = (
        [good | {"price": Decimal("1.500")}, *(good | dict([pair]) for pair in wrong), good],
        broker.topic(),
    )
    errors = write(broker, topic, rows, list(good), Avro(registry.url, json.dumps(schema)))
    for (name, _), error in zip(wrong, errors, strict=True):
        assert f"in {name!r}" in error
    assert written(broker, registry, topic, 2) == [good | {"at": AT, "more": 4}] * 2


@long
@pytest.mark.parametrize("schema", [None, "bytes"])
def test_one_field_is_written_and_read_by_itself(broker, registry, schema):
    topic, avro = broker.topic(), Avro(registry.url, schema)
    assert write(broker, topic, [[b"ab"], [None]], ["v"], avro, value="v") == []
    assert written(broker, registry, topic, 2) == [b"ab", None]
    assert read_all(broker, topic, format=avro) == ([(b"ab",)], [])


@long
def test_any_dead_letter_can_be_written(broker, registry):
    topology, stream = reading(ListSpout([[object], [{1: b"\xff"}], ["\ud83d"]], fields=["v"]))
    topic = broker.topic()
    failed = stream.map(lambda tup: 1 / 0, outputs=["v"])
    failed.errors.into(KafkaSink(broker.address, topic, format=Avro(registry.url)))
    simulate(topology)
    letters = written(broker, registry, topic, 3)
    assert [letter["error_type"] for letter in letters] == ["ZeroDivisionError"] * 3


@long
@pytest.mark.parametrize("key", [["a", "b"], ["a"]])
def test_a_table_is_keys_and_tombstones_through_faults(broker, registry, key):
    topic, avro = broker.topic(3), Avro(registry.url)
    topology, table, expected = busy_table(1, key, checkpoint_interval=0.1)
    sink = KafkaSink(broker.address, topic, format=avro, key_format=avro)
    table.typed(a=int, b=str).into(sink, tasks=2)
    simulate_faults(topology, faults=Faults(crashes=2, spacing=150))
    messages = until(lambda: len(found := broker.read(topic)) >= 300 and found)
    decode, decode_key = registry.decoder(topic), registry.decoder(topic, MessageField.KEY)
    rows = {message.key(): decode(message.value()) for message in messages}
    assert len(messages) == 300 and len(registry.schemas(f"{topic}-key")) == 1
    found = [tuple(row.values()) for row in rows.values() if row]
    assert sorted(found, key=lambda row: row[2]) == expected
    for data, row in rows.items():
        assert not row or decode_key(data) == ({f: row[f] for f in key} if key[1:] else row["a"])


def test_a_keys_schema_never_grows(broker, registry):
    topic, avro = broker.topic(), Avro(registry.url)
    topology, table = table_of([[PUT, 1], [PUT, "one"], [DELETE, 1]], ["k"], "k")
    errors = table.into(KafkaSink(broker.address, topic, key_format=avro)).errors
    (letter,) = simulate(topology, collect=[errors])[errors]
    row, tombstone = until(lambda: len(found := broker.read(topic)) == 2 and found)
    assert "'one' is no long" in letter.message and row.key() == tombstone.key()


@pytest.mark.parametrize("status", [503, pytest.param(404, marks=long)])
def test_a_registry_that_is_down_is_an_outage_of_a_spout(broker, mock_registry, status):
    topic, registry = broker.topic(), mock_registry
    old, new = registry.encoder(topic, OLD)({"id": 1, "note": ""}), registry.encoder(topic, NEW)
    new = new({"id": 2, "country": ""})
    spout = KafkaSpout(broker.address, topic, format=Avro(registry.url), fields=["id"])
    topology, stream = reading(spout, guarantee="exactly_once")
    with Simulation(topology, collect=[stream, stream.errors]) as sim:
        broker.send(topic, [old])
        assert take(sim, stream, 1) == [(1,)]
        registry.status = status
        broker.send(topic, [old, new, old])
        advance(sim, lambda: registry.refused > 3)
        (problem,) = problems(sim)
        assert "schema registry" in problem and "sesame" not in problem
        before = [tuple(tup) for tup in sim.take(stream)]  # checkpoints go on
        registry.start()
        assert before + take(sim, stream, 3 - len(before)) == [(1,), (2,), (1,)]
        assert not problems(sim) and not sim.take(stream.errors)


@long
def test_a_registry_that_is_down_is_an_outage_of_a_sink(broker, mock_registry):
    topic, registry = broker.topic(), mock_registry
    sink = KafkaSink(broker.address, topic, format=Avro(registry.url))
    topology, out = writing(sink, [], ["n"])
    with Simulation(topology, feed=["source"], collect=[out.errors]) as sim:
        sim.send("source", [[None]])
        registry.kill()
        sim._feeders["source"].add([1], None, None)
        sim._wake_feeders()
        step_until(sim, lambda: registry.refused > 3)
        assert "schema registry" in problems(sim)[0]
        registry.start()
        assert not sim.finish()[out.errors]
    assert written(broker, registry, topic, 2) == [{"n": None}, {"n": 1}]


@long
def test_a_wrong_setup_fails_at_once_and_shows_no_password(broker, mock_registry):
    url, topic = mock_registry.url, broker.topic()
    mock_registry.encoder(topic, OLD)({"id": 1, "note": ""})
    nowhere = f"http://ann:sesame@127.0.0.1:{free_ports(1)[0]}"
    for avro, words in [
        (Avro(url.replace("open", "shut")), "refuses this user.*Check the user and password"),
        (Avro(url + "/api"), "does not answer as a schema registry"),
        (Avro(nowhere), "has not answered in 1 s"),
        (Avro(url, config={"ssl.ca": "sesame"}), "cannot start: Unrecognized properties: ssl.ca"),
        (Avro(url, record(other="int")), "refuses the schema.*Make it compatible"),
        (Avro(url, NEW, register=False), "does not have this schema"),
    ]:
        with pytest.raises(TopologyFailed, match=words) as raised:
            write(broker, topic, [], ["id"], avro, connect_timeout=1)
        assert "sesame" not in f"{raised.value} {avro!r}"


@long
def test_a_login_that_is_refused_later_makes_no_dead_letter(broker, mock_registry):
    topic = broker.topic()
    data = mock_registry.encoder(topic, OLD)({"id": 1, "note": ""})
    topology, stream = reading(KafkaSpout(broker.address, topic, format=Avro(mock_registry.url)))
    with Simulation(topology, collect=[stream.errors]) as sim:
        mock_registry.status = 401
        broker.send(topic, [data])
        with pytest.raises(TopologyFailed, match="refuses this user"):
            advance(sim, lambda: sim.take(stream.errors))


def test_the_types_of_the_fields_are_known():
    stamps = {"type": "array", "items": {"type": "long", "logicalType": "timestamp-millis"}}
    avro = Avro("http://127.0.0.1:1", record(a=["null", "int"], b=stamps, c=["int", "string"]))
    for options, types in [
        ({"format": avro}, {"a": int, "b": list[datetime]}),
        ({"format": avro, "fields": {"a": float}}, {"a": float}),
        (
            {"fields": {"a": int | None, "b": None}, "include": {"t": "timestamp"}},
            {"a": int, "t": float},
        ),
        ({"format": "text", "include": ["key"], "key_format": "json"}, {"value": str}),
    ]:
        assert reading(KafkaSpout("127.0.0.1:1", "t", **options))[1].types == types


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Avro("registry:8081"), "URL of a schema registry"),
        (lambda: Avro("http://h", "{"), "no Avro schema"),
        (lambda: Avro("http://h", {"type": "lonng"}), "no Avro schema"),
        (lambda: KafkaSpout("h", "t", format=Avro), "needs an instance"),
        (lambda: KafkaSpout("h", "t", format=Avro("http://h", OLD), fields=["ids"]), "mean 'id'"),
        (lambda: KafkaSink("h", "t", key_format="json"), "must be an Avro"),
    ],
)
def test_wrong_arguments_are_refused(make, words):
    with pytest.raises(TopologyError, match=words):
        make()
