"""Avro, topic patterns, Debezium and PostgreSQL's changes, in the conformance suites."""

import re
from datetime import date, datetime
from decimal import Decimal

import pytest
import test_conformance_of_servers as servers
from confluent_kafka.serialization import MessageField
from databases import ESCAPED
from kafka_broker import PASSWORD
from parts import until
from psycopg.types.json import Jsonb
from registries import record
from suites import Served, record_class, to_json

from rainband.actors.conformance import SinkSuite, SpoutSuite
from rainband.topology.connectors import (
    Avro,
    Debezium,
    KafkaSink,
    KafkaSpout,
    PostgresChangesSpout,
)

pytestmark = pytest.mark.long
OnKafka, own_broker = servers.OnKafka, servers.own_broker

DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}
# For each of the suites' types: that of Avro, and that of PostgreSQL.
TYPES = {
    int: ("long", "bigint"),
    float: ("double", "float8"),
    bool: ("boolean", "bool"),
    str: ("string", "text"),
    bytes: ("bytes", "bytea"),
    Decimal: (DECIMAL, "numeric"),
    date: ({"type": "int", "logicalType": "date"}, "date"),
    datetime: ({"type": "long", "logicalType": "timestamp-micros"}, "timestamptz"),
    list[int]: ({"type": "array", "items": "long"}, "bigint[]"),
    dict[str, int]: ({"type": "map", "values": "long"}, "jsonb"),
}


class OnRegistry(OnKafka):
    secrets = [PASSWORD, "sesame"]

    @pytest.fixture(autouse=True)
    def _registry(self, mock_registry):
        self.registry = mock_registry

    def mistakes(self):
        wrong = Avro(self.registry.url.replace("open", "shut"))
        return [(lambda: self.make(format=wrong), "Check the user and password")]


class TestAvroSpout(OnRegistry, SpoutSuite):
    kind = KafkaSpout

    def spout(self):
        return self.make(format=Avro(self.registry.url), fields=list(self.fields))

    def put(self, rows):
        schema = record(**{name: ["null", TYPES[kind][0]] for name, kind in self.fields.items()})
        encode = self.registry.encoder(self.topic, schema)
        for partition in range(3):
            self.server.send(self.topic, map(encode, rows[partition::3]), partition)

    def put_bad(self):
        self.server.send(self.topic, [b"{"])


class TestAvroSink(OnRegistry, SinkSuite):
    kind, upserts, ends = KafkaSink, True, servers.TestKafkaSink.ends

    def sink(self):
        avro = Avro(self.registry.url)
        return self.make(format=avro, key_format=avro, key="n")

    def read(self):
        until(lambda: self.ends("READ_COMMITTED") == self.ends("READ_UNCOMMITTED"))
        messages, decode = self.server.read(self.topic), self.registry.decoder(self.topic)
        decode_key = self.registry.decoder(self.topic, MessageField.KEY)
        pairs = [(decode_key(message.key()), decode(message.value())) for message in messages]
        assert all(row is None or row["n"] == key for key, row in pairs)
        return [
            row for _, row in (dict(pairs).items() if "version" in self.fields else pairs) if row
        ]


class TestPatternSpout(OnKafka, SpoutSuite):
    """Every other batch of records goes to a new topic."""

    kind = KafkaSpout

    def set_up(self):
        self.topics, self.batches = [], 0

    def spout(self):
        return self.make(
            re.compile(f"{self.name}-.*"), fields=record_class(self.fields), discover_every=0.1
        )

    def put(self, rows):
        if self.batches % 2 == 0:
            self.topics.append(self.server.topic(2, name=f"{self.name}-{self.batches}"))
        self.batches += 1
        for at, topic in enumerate([self.topics[0], self.topics[-1]]):
            self.server.send(topic, map(to_json, rows[at::2]), at)

    test_a_mistake_fails_clearly = test_a_bad_record = None


class TestDebeziumSpout(OnKafka, SpoutSuite):
    kind = KafkaSpout

    def spout(self):
        return self.make(format=Debezium(), fields=record_class(self.fields), key="n")

    def put(self, rows):
        for partition in range(3):
            events = [to_json({"op": "c", "after": row}) for row in rows[partition::3]]
            self.server.send(self.topic, events, partition)

    def put_bad(self):
        self.server.send(self.topic, [b"{}"])


class TestPostgresChangesSpout(Served, SpoutSuite):
    fixture, secrets = "postgres", ["sesame"]

    @pytest.fixture(autouse=True)
    def _small_batches(self, monkeypatch):
        monkeypatch.setattr("rainband.topology.connectors.postgres.spout._BATCH", 10)

    def set_up(self):
        columns = ", ".join(f"{name} {TYPES[kind][1]}" for name, kind in self.fields.items())
        more = "bad date DEFAULT now(), PRIMARY KEY (n, bad)"
        self.server.sql(f"CREATE TABLE {self.name} ({columns}, {more})")

    def tear_down(self):
        self.server.drop_slots()

    def spout(self):
        return PostgresChangesSpout(self.server.url, self.name)

    def put(self, rows):
        insert = f"INSERT INTO {self.name} VALUES ({', '.join(['%s'] * len(self.fields))})"
        values = [[Jsonb(v) if type(v) is dict else v for v in row.values()] for row in rows]
        with self.server.connect() as connection, connection.transaction():
            connection.cursor().executemany(insert, values)

    def put_bad(self):
        self.server.sql(f"INSERT INTO {self.name} (n, bad) VALUES (-1, '0044-03-15 BC')")

    def mistakes(self):
        url, wrong = self.server.url, self.server.url.replace(ESCAPED, "sesame2")
        return [
            (lambda: PostgresChangesSpout(wrong, self.name), "password"),
            (lambda: PostgresChangesSpout(url, "absent"), "no table 'absent'"),
        ]
