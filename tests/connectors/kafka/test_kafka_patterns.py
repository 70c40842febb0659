"""KafkaSpout with a pattern of topics, against a real broker."""

import itertools
import re
import secrets

import pytest
from durable import durable
from kafka_parts import advance, reading, take

from rainband.actors import simulate
from rainband.topology import TopologyFailed
from rainband.topology.connectors import KafkaSpout

pytestmark = [pytest.mark.xdist_group("kafka"), pytest.mark.slow]


class Family:
    """Topics with one prefix, whose records are numbered."""

    def __init__(self, broker):
        self.broker, self.prefix, self.numbers = broker, secrets.token_hex(4), itertools.count()

    def add(self, suffix, partitions=2):
        name = self.broker.topic(partitions, name=f"{self.prefix}-{suffix}")
        self.broker.producer.list_topics(name, timeout=60)
        return self.send(suffix, partitions)

    def send(self, suffix, partitions=2):
        sent = [(next(self.numbers),) for _ in range(partitions)]
        for partition, (n,) in enumerate(sent):
            self.broker.send(f"{self.prefix}-{suffix}", [n], partition)
        return sent

    def delete(self, suffix):
        name = f"{self.prefix}-{suffix}"
        self.broker.admin.delete_topics([name])[name].result()

    def reading(self, checkpoints=None, tasks=2, **options):
        options |= {"discover_every": 0.1, "config": {"topic.metadata.propagation.max.ms": 500}}
        spout = KafkaSpout(self.broker.address, re.compile(rf"{self.prefix}-\d"), **options)
        return reading(spout, tasks=tasks, guarantee="exactly_once", checkpoints=checkpoints)

    def running(self, *arguments, **options):
        topology, self.stream = self.reading(*arguments, **options)
        return durable(topology, self.stream)

    def expect(self, sim, rows):
        assert sorted(take(sim, self.stream, len(rows))) == rows


def test_new_topics_are_read_once_from_their_start_through_a_rebalance_and_a_resume(
    broker, tmp_path
):
    family = Family(broker)
    family.add(5)  # this is there at the start, so its records so far are skipped
    family.add("5x")
    with family.running(tmp_path, start="latest") as sim:
        sim.take(family.stream)
        family.expect(sim, family.send(5) + family.add(1, 3))
        sent = family.add(7)
        sim.rebalance({"in": 3})
        sim.crash("in")
        family.expect(sim, sent + family.send(1, 3))
    sent = family.add(0) + family.send(5) + family.send(7)
    family.send("5x")
    with family.running(tmp_path, start="latest") as sim:
        family.expect(sim, sent)
        family.expect(sim, family.send(0))


@pytest.mark.long
def test_a_spout_waits_for_its_first_topic_unless_it_is_to_end(broker, caplog):
    family = Family(broker)
    with pytest.raises(TopologyFailed, match=r"No topic.*Check the pattern"):
        simulate(family.reading(follow=False)[0])
    with family.running() as sim:
        sim.advance(1)
        assert "No topic" in caplog.text
        family.expect(sim, family.add(1))
    topology, stream = family.reading(follow=False)
    assert sorted(map(tuple, simulate(topology, collect=[stream])[stream])) == [(0,), (1,)]


@pytest.mark.long
def test_a_topic_that_was_read_may_be_deleted_and_made_again(broker, tmp_path):
    family = Family(broker)
    sent = family.add(1) + family.add(2)
    with family.running(tmp_path, tasks=1) as sim:
        family.expect(sim, sent)
        family.delete(1)
        spout = sim._world.process("in", 0).runner.executor.component
        advance(sim, lambda: all(not key[0].endswith("-1") for key in spout.positions()))
        family.expect(sim, family.send(2))
        broker.connect()  # a producer remembers the deleted topic
        family.expect(sim, family.add(1))
    family.delete(2)
    sent = family.send(1)
    with pytest.raises(TopologyFailed, match=r"-2' has been deleted.*skip_lost=True"):
        family.running(tmp_path).advance(1)
    with family.running(tmp_path, skip_lost=True) as sim:
        family.expect(sim, sent)
