"""The connectors for Redis, SQL and Kafka, in the conformance suites."""

import json
from datetime import date, datetime
from decimal import Decimal
from functools import partial

import msgspec
import pytest
from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec
from databases import ESCAPED, Redis
from kafka_broker import PASSWORD, running_broker
from parts import until
from ports import free_ports
from suites import Appending, Served, Serverless, from_json, in_ci, record_class, to_json

from rainband.actors.conformance import SinkSuite, SpoutSuite
from rainband.topology.connectors import (
    KafkaSink,
    KafkaSpout,
    RedisStreamSink,
    RedisStreamSpout,
    SqlSink,
)


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory, require):
    require("redis-server")
    with Redis(tmp_path_factory.mktemp("redis")) as started:
        yield started


def discreet(make, *arguments):
    connector = make(*arguments)
    assert "sesame" not in str(vars(connector))
    return connector


@pytest.mark.slow
class OnRedis(Served):
    fixture, secrets = "redis_server", ["sesame"]

    def mistakes(self):
        url, client = self.server.url, self.server.client
        client.set("text", 1)
        client.execute_command("ACL SETUSER guest on", ">sesame", "+@all", "~other")
        nowhere = f"redis://:sesame@127.0.0.1:{free_ports(1)[0]}"
        return [
            (partial(discreet, self.make, url, stream), message)
            for url, stream, message in [
                (url.replace(ESCAPED, "sesame2"), "s", "Check the user and password"),
                (url.replace(f":{ESCAPED}@", ""), "s", "Check the user and password"),
                (url.replace(f":{ESCAPED}", "guest:sesame"), "s", "ACL SETUSER"),
                (url + "99", "s", "Check the database's number"),
                (url, "text", "other than a stream"),
                (nowhere, "s", "not answered in 10 s.*the address"),
            ]
        ]


@in_ci("a_mistake_fails_clearly", "a_rebalance", "the_backlog")
class TestRedisStreamSpout(OnRedis, SpoutSuite):
    tasks = (2, 5, 1)

    def make(self, url, streams):
        return RedisStreamSpout(url, streams, fields=record_class(self.fields))

    def spout(self):
        return self.make(self.server.url, [f"{self.name}-{n}" for n in range(3)])

    def put(self, rows):
        with self.server.client.pipeline() as pipeline:
            for row in rows:
                entry = {name: self.text(value) for name, value in row.items() if value is not None}
                pipeline.xadd(f"{self.name}-{row['n'] % 3}", entry)
            pipeline.execute()

    def text(self, value):
        if isinstance(value, list | dict):
            return json.dumps(value)
        return value if isinstance(value, bytes) else str(value)

    def put_bad(self):
        self.server.client.xadd(f"{self.name}-0", {"n": "many"})


@in_ci("a_mistake_fails_clearly")
class TestRedisStreamSink(OnRedis, Appending, SinkSuite):
    make = staticmethod(RedisStreamSink)

    def sink(self):
        return RedisStreamSink(self.server.url, self.name)

    def read(self):
        for _, entry in self.server.client.xrange(self.name):
            yield {k.decode(): self.value(self.fields[k.decode()], v) for k, v in entry.items()}

    def value(self, kind, data):
        if kind in (bytes, str, Decimal, date, datetime):
            return data if kind is bytes else msgspec.convert(data.decode(), kind)
        return json.loads(data)


class SqlSinks(SinkSuite):
    upserts, tasks = True, (3, 4, 1)

    def sink(self):
        return SqlSink(self.server.url, self.name)

    def read(self):
        rows = self.server.sql(f"SELECT {', '.join(self.fields)} FROM {self.name}")
        return [dict(zip(self.fields, row, strict=True)) for row in rows]


@in_ci("a_mistake_fails_clearly", "a_resume")
class TestSqlSinkOnSqlite(Serverless, Served, SqlSinks):
    fixture, types = "sqlite", (int, float, str, bytes)

    def mistakes(self):
        (self.folder / "notes.db").write_text("not a database " * 100)
        return [(lambda: SqlSink(self.folder / "notes.db", "t"), "Check that it is a SQLite file")]


@pytest.mark.slow
@in_ci("a_mistake_fails_clearly", "a_resume")
class TestSqlSinkOnPostgres(Served, SqlSinks):
    fixture, secrets = "postgres", ["sesame"]

    def mistakes(self):
        port = self.server.port
        return [
            (partial(discreet, SqlSink, new.join(self.server.url.rsplit(old, 1)), "t"), message)
            for old, new, message in [
                (ESCAPED, "sesame2", "Check the user and password"),
                ("/postgres", "/absent", '"absent" does not exist.*Check the user and database'),
                (f":{port}", f":{free_ports(1)[0]}", "has not answered in 10 s.*Check the address"),
                (
                    "/postgres",
                    "/postgres?colour=red&sslpassword=sesame",
                    "Correct the URL's options",
                ),
            ]
        ]


@pytest.fixture
def own_broker(tmp_path):
    with running_broker(tmp_path) as started:
        yield started


@pytest.mark.long
class OnKafka(Served):
    secrets, patience = [PASSWORD], 150

    @pytest.fixture(autouse=True)
    def _server(self, request):
        restarts = request.node.name == "test_an_outage"
        self.server = request.getfixturevalue("own_broker" if restarts else "broker")

    def set_up(self):
        self.topic = self.server.topic(3)

    def make(self, topic=None, address=None, password=PASSWORD, **options):
        login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
        login |= {"sasl.username": "ann", "sasl.password": password}
        address = address or self.server.login_address
        return self.kind(address, topic or self.topic, config=login, **options)

    def mistakes(self):
        nowhere = f"127.0.0.1:{free_ports(1)[0]}"
        return [
            (lambda: self.make(topic="absent"), "absent"),
            (lambda: self.make(password=PASSWORD + "2"), "password"),
            (lambda: self.make(address=nowhere, connect_timeout=1), "not answered in 1 s"),
        ]


class TestKafkaSpout(OnKafka, SpoutSuite):
    kind = KafkaSpout

    def spout(self):
        return self.make(fields=record_class(self.fields))

    def put(self, rows):
        for partition in range(3):
            self.server.send(self.topic, map(to_json, rows[partition::3]), partition)

    def put_bad(self):
        self.server.send(self.topic, [b"{"])


class TestKafkaSink(OnKafka, SinkSuite):
    kind, upserts = KafkaSink, True

    def sink(self):
        return self.make()

    def read(self):
        until(lambda: self.ends("READ_COMMITTED") == self.ends("READ_UNCOMMITTED"))
        messages = enumerate(self.server.read(self.topic))
        latest = {message.key() or at: message.value() for at, message in messages}
        return [from_json(value, self.fields) for value in latest.values() if value]

    def ends(self, isolation):
        """Readers see a commit just after its writer, so the two kinds of end may differ."""
        asked = {TopicPartition(self.topic, n): OffsetSpec.latest() for n in range(3)}
        found = self.server.admin.list_offsets(asked, isolation_level=IsolationLevel[isolation])
        return {place.partition: answer.result().offset for place, answer in found.items()}
