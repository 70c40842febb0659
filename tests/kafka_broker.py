"""A real Kafka broker on loopback, from the jars that scripts/servers/kafka installs."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)
from parts import until
from ports import free_ports
from servers import Server

JARS = Path(sys.prefix) / "servers" / "kafka"
JAVA = [
    *("java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"),
    *("-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"),
    *("-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote", "-cp", f"{JARS}/*"),
]
START = [*JAVA, "kafka.Kafka", "server.properties"]
# A broker that misses its session's deadline steps down, so the first has a long one. A restarted
# broker cannot register until the last one's session has run out, so that needs a short one.
ON_RESTART = ["--override", "broker.session.timeout.ms=3000"]
PASSWORD = "not-a-secret"
COMMON = f"""
process.roles=broker,controller
log.dirs=data
controller.listener.names=CONTROLLER
listener.name.login.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="{PASSWORD}";
log.cleaner.dedupe.buffer.size=4000000
log.cleaner.backoff.ms=100
log.retention.ms=-1
broker.heartbeat.interval.ms=300
"""
# The login listener also takes unsigned OAuth tokens. The relayed one tells its clients to come
# back through another port, on which a test can run a relay.
ALONE = """
node.id=1
controller.quorum.voters=1@127.0.0.1:{control}
listeners=PLAINTEXT://127.0.0.1:{plain},LOGIN://127.0.0.1:{login},RELAYED://127.0.0.1:{relayed},\
CONTROLLER://127.0.0.1:{control}
advertised.listeners=PLAINTEXT://127.0.0.1:{plain},LOGIN://127.0.0.1:{login},\
RELAYED://127.0.0.1:{relay}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,LOGIN:SASL_PLAINTEXT,RELAYED:PLAINTEXT,\
CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN,OAUTHBEARER
listener.name.login.oauthbearer.sasl.jaas.config=\
org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
unsecuredLoginStringClaim_sub="broker";
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
broker.session.timeout.ms=600000
"""


def formatting(folder, properties):
    """Writes a broker's settings, and starts to format its storage."""
    (folder / "server.properties").write_text(COMMON + properties)
    storage = ["kafka.tools.StorageTool", "format", "-t", "A" * 21 + "Q", "-c"]
    return subprocess.Popen([*JAVA, *storage, "server.properties"], cwd=folder)


class Clients:
    """What a test does to a broker, or to a cluster, at `address`."""

    _numbers = itertools.count()

    def connect(self):
        self.config = {"bootstrap.servers": self.address, "log_level": 0}
        self.admin = AdminClient(self.config)
        # A new partition may refuse its first batch, whose retry would land behind later ones.
        self.producer = Producer(self.config | {"enable.idempotence": True})
        until(lambda: self.admin.list_topics(timeout=60).brokers)

    def topic(self, partitions=1, *, name=None, **settings):
        """Makes a new one, and returns its name."""
        name = name or f"topic-{next(self._numbers):04}"
        config = {key.replace("_", "."): str(value) for key, value in settings.items()}
        self.admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
        self._await_partitions(name, partitions)
        return name

    def grow(self, topic, count):
        self.admin.create_partitions([NewPartitions(topic, count)])[topic].result()
        self._await_partitions(topic, count)
        self.producer.list_topics(topic, timeout=60)

    def configure(self, topic, name, value):
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result()
        describe = self.admin.describe_configs
        until(lambda: describe([resource])[resource].result()[name].value == value)

    def _await_partitions(self, topic, count):
        def known():
            found = self.admin.list_topics(timeout=60).topics.get(topic)
            return found and len(found.partitions) == count

        until(known)

    def send(self, topic, values, partition=0, producer=None, **options):
        """What is not bytes or None goes as JSON."""
        producer, errors = self.producer if producer is None else producer, []
        for value in values:
            data = value if isinstance(value, bytes | None) else json.dumps(value)
            options["on_delivery"] = lambda error, _: error and errors.append(error)
            producer.produce(topic, data, partition=partition, **options)
        assert producer.flush(60) == 0 and not errors

    def transactional(self, name):
        producer = Producer(self.config | {"transactional.id": name})
        producer.list_topics(timeout=60)
        producer.init_transactions(60)
        return producer

    def read(self, topic, isolation="read_committed"):
        """Every message up to the end, or to the first open transaction."""
        settings = {"group.id": "test", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        settings |= {"enable.partition.eof": True, "isolation.level": isolation}
        consumer = Consumer(self.config | settings)
        unread = set(consumer.list_topics(topic, timeout=60).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, number, 0) for number in unread])
        messages = []
        while unread:
            message = consumer.poll(60)
            if message.error() is None:
                messages.append(message)
            elif message.error().name() == "_PARTITION_EOF":
                unread.discard(message.partition())
        consumer.close()
        return messages

    def rows(self, topic, count):
        """The JSON values, once there are `count`: readers see a commit just after its writer."""
        found = until(lambda: len(messages := self.read(topic)) >= count and [messages])[0]
        return [json.loads(message.value()) for message in found]

    def offsets(self, topic, group=None):
        """By default, of the group named like it. The admin client can segfault on this."""
        with closing(Consumer(self.config | {"group.id": group or topic})) as consumer:
            places = until(lambda: _committed(consumer, topic))
        return {place.partition: place.offset for place in places if place.offset >= 0}


class Broker(Clients, Server):
    def __init__(self, folder):
        names = ("plain", "login", "relayed", "relay", "control")
        self.ports = ports = dict(zip(names, free_ports(5), strict=True))
        assert formatting(folder, ALONE.format(**ports)).wait() == 0
        super().__init__(START, ports["plain"], folder)
        self.address, self.login_address = f"127.0.0.1:{self.port}", f"127.0.0.1:{ports['login']}"

    def start(self):
        super().start()
        self.connect()

    def kill(self):
        self.admin = self.producer = None
        super().kill()
        self.command = [*START, *ON_RESTART]


def _committed(consumer, topic):
    """None while the broker has stepped down, as it may for a moment after a restart."""
    try:
        numbers = consumer.list_topics(topic, timeout=60).topics[topic].partitions
        return consumer.committed([TopicPartition(topic, n) for n in numbers], 60)
    except KafkaException as error:
        name = error.args[0].name()
        if "COORDINATOR" not in name and name != "_TRANSPORT":
            raise
        return None


def running_broker(folder, kind=Broker):
    """Skips a test that lacks Java or the jars, except in CI, where that is a failure."""
    missing = [] if shutil.which("java") else ["java"]
    missing += [] if JARS.is_dir() else ["Kafka's jars: run scripts/servers/kafka"]
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")
    return kind(folder)
