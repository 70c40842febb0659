"""The Kafka connectors on three real brokers, over SASL and TLS, while brokers die and restart."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka_broker import running_broker
from kafka_cluster import Cluster, identity
from kafka_parts import reading
from parts import until, values

from rainband.actors import simulate, start
from rainband.topology import Topology, TopologyFailed
from rainband.topology.connectors.kafka import KafkaSink, KafkaSpout

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with running_broker(tmp_path_factory.mktemp("brokers"), Cluster) as started:
        yield started


def test_a_wrong_password_certificate_or_topic_is_named(brokers):
    topic = brokers.topic()
    for name, change, timeout, message in [
        (topic, {"sasl.password": "wrong"}, 30, "refuses the login: .*Invalid username"),
        (topic, {"ssl.ca.pem": identity()[1]}, 0, "certificate verify failed"),
        ("mistyped", {}, 30, "has no topic 'mistyped'"),
    ]:
        options = {"config": brokers.login | change, "connect_timeout": timeout, "follow": False}
        with pytest.raises(TopologyFailed, match=message):
            simulate(reading(KafkaSpout(brokers.login_address, name, **options))[0])


def test_a_bounded_read_is_whole_although_a_leader_has_just_been_killed(brokers, caplog):
    topic = brokers.topic(3)
    for partition in range(3):
        brokers.send(topic, range(partition, 1000, 3), partition)
    options = {"config": brokers.login, "connect_timeout": 600, "follow": False}
    spout = KafkaSpout(brokers.login_address, topic, **options)
    # Each task's client takes one broker for the controller, at random. Some take the dead one.
    topology, stream = reading(spout, tasks=8, guarantee="exactly_once")
    leader = brokers.leader(topic, 0)
    leader.kill()
    try:
        result = simulate(topology, collect=[stream])
    finally:
        leader.start()
    assert values(result, stream) == list(range(1000))
    assert "is answering again" in caplog.text


@pytest.mark.ray
def test_a_copy_is_exact_through_a_leaders_death_and_a_rolling_restart(brokers, cluster):
    brokers.await_health()
    source, target, done = brokers.topic(3), brokers.topic(3), threading.Event()

    def send():
        for first in itertools.count(0, 10):
            if done.wait(0.05):
                return first
            brokers.send(source, range(first, first + 10), first % 3)

    def copied():
        if handle.status().state == "failed":
            handle.wait()  # which raises the cause
        return len(brokers.read(target))

    def await_progress():
        before = copied()
        until(lambda: copied() > before, 120)

    def kill_task(component):
        status = handle.status()
        task = next(id for id, task in status.tasks.items() if task.component == component)
        until(lambda: cluster.kill_task(handle, task))
        until(lambda: handle.status().restarts[component] > status.restarts[component])

    topology = Topology("copy", guarantee="exactly_once", checkpoint_interval=0.2)
    spout = KafkaSpout(brokers.login_address, source, config=brokers.login, discover_every=1)
    sink = KafkaSink(brokers.login_address, target, value="value", config=brokers.login)
    topology.bolt("out", sink, inputs=topology.spout("in", spout, tasks=2), tasks=2)
    with start(topology) as handle, ThreadPoolExecutor(1) as threads:
        sending = threads.submit(send)
        try:
            await_progress()
            # The first is killed, with a task, which must then reopen without that leader.
            first = brokers.leader(target, 0)
            for node in [first, *(node for node in brokers.nodes.values() if node is not first)]:
                if node is first:
                    node.kill()
                    kill_task("out")
                else:
                    node.process.terminate()
                    node.process.wait()
                await_progress()
                node.start()
                brokers.await_health()
        finally:
            done.set()
        count = sending.result()
        until(lambda: copied() >= count, 120)
        until(lambda: not handle.status().problems)
        assert sum(handle.status().restarts.values()) == 1
        handle.kill()
    assert sorted(brokers.rows(target, count)) == list(range(count))
