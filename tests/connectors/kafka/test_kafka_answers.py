"""The Kafka connectors, when a real broker's answer is cut off or out of date."""

import math

import pytest
from kafka_parts import Watched, advance, feed, feeding, reading, take
from kafka_relay import LIST_OFFSETS, Relay
from keeping import read_on, watched
from parts import numbers, until, values

from rainband.actors import Simulation, simulate
from rainband.topology import TopologyFailed
from rainband.topology.connectors.kafka import KafkaSink, KafkaSpout

pytestmark = pytest.mark.xdist_group("kafka")  # the files that share the broker


@pytest.fixture
def relay(broker):
    with Relay(broker) as started:
        yield started


def unknown(topic):
    return topic.replace("topic", "other")


@pytest.mark.parametrize("after", [0, 1, 2], ids=["first", "stable", "end"])
def test_a_lookup_that_is_cut_is_made_again(broker, relay, caplog, after):
    topic = broker.topic()
    broker.send(topic, range(10))
    relay.cut(LIST_OFFSETS, after=after)
    spout = KafkaSpout(relay.address, topic, follow=False)
    topology, stream = reading(spout, guarantee="exactly_once")
    assert values(simulate(topology, collect=[stream]), stream) == list(range(10))
    assert relay.spoiled == 1 and "is answering again" in caplog.text


@pytest.mark.slow
def test_a_partition_whose_end_cannot_be_looked_up_is_not_idle(broker, relay):
    topology, stream = reading(Watched(relay.address, broker.topic()))
    with Simulation(topology, collect=[stream]) as sim:
        advance(sim, lambda: Watched.states == {0: "caught_up"})
        relay.cut(LIST_OFFSETS, times=math.inf)
        assert "partition 0, is silent" in advance(sim, lambda: sim.status().problems.get("in"))
        assert Watched.states == {0: "behind"}
        relay.mend()
        advance(sim, lambda: not sim.status().problems and Watched.states == {0: "caught_up"})


@pytest.mark.parametrize("position", [(-1001, 3, 1), (0, -1001, 1)])
def test_a_failed_lookup_that_was_saved_is_made_again(broker, tmp_path, position):
    topic = broker.topic()
    broker.send(topic, range(3))
    spout = watched(KafkaSpout)(broker.address, topic, follow=False)
    assert read_on(tmp_path / "saved", spout, {(topic, 0): position}) == [0, 1, 2]


def test_a_run_starts_although_a_broker_does_not_know_the_topic_yet(broker, relay):
    topic = broker.topic()
    relay.mistake(topic, unknown(topic))
    topology, source = numbers(3)
    topology.bolt("out", KafkaSink(relay.address, topic, value="n"), inputs=source)
    simulate(topology)
    relay.mistake(topic, unknown(topic))
    topology, stream = reading(KafkaSpout(relay.address, topic, follow=False))
    assert broker.rows(topic, 3) == values(simulate(topology, collect=[stream]), stream)
    assert relay.spoiled == 2


@pytest.mark.slow
def test_a_topic_that_is_unknown_for_a_while_is_an_outage(broker, relay):
    topic = broker.topic()
    config = {"topic.metadata.propagation.max.ms": 3_600_000}
    topology, stream = reading(KafkaSpout(relay.address, topic, discover_every=0.1, config=config))
    with Simulation(topology, collect=[stream]) as sim:
        broker.send(topic, [1])
        assert take(sim, stream, 1) == [(1,)]
        relay.mistake(topic, unknown(topic), times=math.inf)
        advance(sim, lambda: f"knows no topic {topic!r}" in sim.status().problems.get("in", ""))
        relay.mend()
        broker.send(topic, [2])
        assert take(sim, stream, 1) == [(2,)]
        advance(sim, lambda: not sim.status().problems)


@pytest.mark.parametrize("skip_lost", [False, True])
def test_a_saved_partition_that_a_broker_does_not_know_yet_keeps_its_place(
    broker, relay, tmp_path, monkeypatch, skip_lost
):
    topic, smaller = broker.topic(2), broker.topic(1)
    broker.send(topic, range(3), partition=1)

    def misled(self, open=KafkaSpout.open):
        relay.mistake(topic, smaller, times=math.inf)
        open(self)
        relay.mend()

    monkeypatch.setattr(KafkaSpout, "open", misled)
    spout = watched(KafkaSpout)(relay.address, topic, follow=False, skip_lost=skip_lost)
    saved = {(topic, 0): (0, 0, 2), (topic, 1): (1, 3, 2)}
    assert read_on(tmp_path / "saved", spout, saved) == [1, 2] and relay.spoiled


@pytest.mark.slow
def test_a_topic_that_is_deleted_fails_the_spout(broker):
    topic = broker.topic()
    config = {"topic.metadata.propagation.max.ms": 1000}
    topology, stream = reading(Watched(broker.address, topic, discover_every=0.1, config=config))
    with Simulation(topology, collect=[stream]) as sim:
        advance(sim, lambda: Watched.states == {0: "caught_up"})
        broker.admin.delete_topics([topic])[topic].result()
        with pytest.raises(TopologyFailed, match=f"has no topic {topic!r}"):
            advance(sim, lambda: False)


@pytest.mark.slow
def test_a_topic_that_is_deleted_fails_the_sink(broker):
    topic = broker.topic()
    config = {"topic.metadata.propagation.max.ms": 1000, "message.timeout.ms": 1000}
    sim, source = feeding(broker, topic, config=config)
    with sim:
        feed(sim, source, [1])
        broker.admin.delete_topics([topic])[topic].result()
        until(lambda: topic not in broker.admin.list_topics(timeout=60).topics)
        with pytest.raises(TopologyFailed, match=f"has no topic {topic!r}"):
            feed(sim, source, [2])
            sim.finish()
