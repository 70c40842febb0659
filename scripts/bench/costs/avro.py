"""Compares the Kafka connectors' Avro with bare loops over fastavro, in CPU time.

- The format alone: the connectors' decoder and encoder, against loops that call only fastavro.
- With a broker: a whole run in the simulator, which is the real engine in one thread, under
  checkpoints. The bare loops then use a consumer, or a producer with transactions.

A write includes the tuples' hop from the spout to the sink, which a bare loop does not have. The
rate without that hop is shown too, but the check does not use it.

It needs Java, and the broker that scripts/servers/kafka installs.
"""

import gc
import logging
import random
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

TESTS = Path(__file__).resolve().parents[3] / "tests"
# This file's own folder is left out, or its name would hide Apache's package `avro`.
sys.path[:] = [p for p in sys.path if Path(p).resolve() != Path(__file__).resolve().parent]
sys.path += [str(TESTS), str(TESTS / "connectors")]

from confluent_kafka import Consumer, TopicPartition  # noqa: E402
from fastavro import parse_schema, schemaless_reader, schemaless_writer  # noqa: E402
from kafka_broker import Broker  # noqa: E402
from registries import MockRegistry, record  # noqa: E402

from rainband.actors import simulate  # noqa: E402
from rainband.topology import Bolt, Spout, Topology  # noqa: E402
from rainband.topology.connectors import Avro, KafkaSink, KafkaSpout  # noqa: E402
from rainband.topology.connectors.kafka.avro.registry import Registries  # noqa: E402
from rainband.topology.connectors.kafka.writing import TopicLimits  # noqa: E402
from rainband.topology.core.tuples import make_tuple, tuple_type  # noqa: E402

ROWS, ROUNDS = 100_000, 3
LEAST = 0.5
START = datetime(2025, 3, 14, tzinfo=UTC)
PLAIN = {
    "id": ("long", lambda n, noise: n),
    "user": ("string", lambda n, noise: f"user-{noise.randrange(50_000)}"),
    "country": (["null", "string"], lambda n, noise: noise.choice(["NO", "DE", "US", None])),
    "score": ("double", lambda n, noise: noise.random()),
    "paid": ("boolean", lambda n, noise: n % 3 == 0),
}
SHAPES = {
    "numbers and text": PLAIN,
    "times and decimals": PLAIN
    | {
        "at": (
            {"type": "long", "logicalType": "timestamp-micros"},
            lambda n, noise: START + timedelta(seconds=n / 7),
        ),
        "price": (
            {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2},
            lambda n, noise: Decimal(noise.randrange(10**5)) / 100,
        ),
    },
    "lists and records": PLAIN
    | {
        "tags": ({"type": "array", "items": "string"}, lambda n, _: ["new", "gift", "x"][: n % 4]),
        "place": (
            record("Place", city="string", floor="int"),
            lambda n, noise: {"city": f"city-{n % 100}", "floor": n % 9},
        ),
    },
}
rows = []  # the simulator's tasks share it with this module


class Rows(Spout):
    def __init__(self, fields):
        self.outputs, self.at = fields, 0

    def next_tuple(self):
        self.emit_many(sys.modules[__name__].rows[self.at : self.at + 1024])
        self.at += 1024
        if self.at >= ROWS:
            self.end()

    def positions(self):
        return {0: self.at}

    def seek(self, positions):
        self.at = positions[0]


class Drop(Bolt):
    def make_tuple_handler(self):
        return id  # no Python code runs for a tuple


class Case:
    """One shape of row. Each `our_` method does the work of the `bare_` one with its name."""

    def __init__(self, broker, registry, shape):
        noise, self.broker, self.fields = random.Random(0), broker, list(shape)
        rows[:] = [tuple(make(n, noise) for _, make in shape.values()) for n in range(ROWS)]
        schema = record(**{name: kind for name, (kind, _) in shape.items()})
        self.schema, self.topic, self.out = parse_schema(schema), broker.topic(), broker.topic()
        self.reading, self.writing = Avro(registry.url), Avro(registry.url, schema)
        self.our_write(self.topic)
        self.messages = broker.read(self.topic)
        self.head = self.messages[0].value()[:5]
        kind = tuple_type(tuple(self.fields), "rows")
        self.tuples = [make_tuple(kind, row) for row in rows]
        task = SimpleNamespace(task=SimpleNamespace(reopened=False), log=logging, now=time.time)
        self.connect = Registries(task, 10).connect
        assert list(self.our_decode()) == self.bare_decode() == rows
        assert self.our_encode() == self.bare_encode() == [m.value() for m in self.messages]

    def bare_decode(self, messages=None):
        found, schema = [], self.schema
        for message in messages or self.messages:
            found.append(tuple(schemaless_reader(BytesIO(message.value()[5:]), schema).values()))
        return found

    def our_decode(self):
        spout = KafkaSpout("broker", "topic", format=self.reading, fields=self.fields)
        return spout._decoder.readers(self.connect).read_all(self.messages)

    def bare_encode(self):
        found, schema, fields, head = [], self.schema, self.fields, self.head
        for row in rows:
            stream = BytesIO()
            schemaless_writer(stream, schema, dict(zip(fields, row)))  # noqa: B905
            found.append(head + stream.getvalue())
        return found

    def our_encode(self):
        encoder = KafkaSink("broker", "topic", format=self.writing)._encoder
        encoder.open(self.connect, self.topic, {})
        limits = TopicLimits.of({}, {})
        return [encoder.record(tup, limits)[0][0] for tup in self.tuples]

    def bare_read(self):
        consumer = Consumer(self.broker.config | {"group.id": "bare", "fetch.queue.backoff.ms": 10})
        consumer.assign([TopicPartition(self.topic, 0, 0)])
        count = 0
        while count < ROWS:
            if messages := consumer.consume(min(512, ROWS - count), 1):
                count += len(self.bare_decode(messages))
        consumer.close()

    def our_read(self):
        options = {"format": self.reading, "fields": self.fields, "follow": False}
        topology = Topology("read", guarantee="exactly_once")
        topology.spout("rows", KafkaSpout(self.broker.address, self.topic, **options))
        assert simulate(topology).counts["rows"].emitted == ROWS

    def bare_write(self):
        producer = self.broker.transactional("bare")
        producer.begin_transaction()
        for data in self.bare_encode():
            producer.produce(self.out, data)
        producer.commit_transaction()

    def our_write(self, topic=None):
        self.run_into(KafkaSink(self.broker.address, topic or self.out, format=self.writing))

    def drop(self):
        self.run_into(Drop())

    def run_into(self, sink):
        topology = Topology("write", guarantee="exactly_once")
        topology.spout("rows", Rows(self.fields)).into(sink, name="sink")
        assert simulate(topology).counts["sink"].executed == ROWS


def seconds(function):
    gc.collect()
    began = time.process_time()
    function()
    return time.process_time() - began


def main():
    shares = []
    print(f"{'Avro, rows a CPU second':32}{'Rainband':>11}{'bare loop':>11}{'share':>7}")
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        for name, shape in SHAPES.items():
            with MockRegistry() as registry:
                case = Case(broker, registry, shape)
                gc.freeze()  # so that neither side pays for collecting the input
                for action in ("decode", "encode", "read", "write"):
                    both = [getattr(case, f"{side}_{action}") for side in ("our", "bare")]
                    rounds = [list(map(seconds, both)) for _ in range(ROUNDS)]
                    ours, bare = map(min, zip(*rounds, strict=True))
                    shares.append(bare / ours)
                    rates = f"{ROWS / ours:11,.0f}{ROWS / bare:11,.0f}{shares[-1]:7.2f}"
                    print(f"{action + ', ' + name:32}{rates}", flush=True)
                alone = ours - min(seconds(case.drop) for _ in range(ROUNDS))
                print(f"{'  less the hop to the sink':32}{ROWS / alone:11,.0f}{bare / alone:18.2f}")
    print(f"The least share is {min(shares):.2f}, and must be {LEAST} or more.")
    return min(shares) < LEAST


if __name__ == "__main__":
    sys.exit(main())
