"""A backfill from files, and then a real broker."""

from collections import Counter
from dataclasses import dataclass

import pytest
from kafka_parts import advance, reading

from rainband.actors import Simulation, simulate
from rainband.topology import ChainSpout, ListSpout, Spout, Tumbling, agg
from rainband.topology.connectors import CsvSpout, KafkaSpout

pytestmark = pytest.mark.xdist_group("kafka")  # the files that share the broker


@dataclass
class Click:
    at: int
    page: str = "home"


class Gated(CsvSpout):
    """Reads nothing until the test lets it."""

    gate = []

    def next_tuple(self):
        if self.gate:
            super().next_tuple()


@pytest.mark.slow
@pytest.mark.parametrize("crash", [False, True])
def test_what_arrives_during_the_backfill_is_counted_once(broker, tmp_path, crash):
    for number in range(3):
        times = range(number, 100, 3)
        (tmp_path / f"{number}.csv").write_text("\n".join(map(str, ["at", *times])))
    topic = broker.topic()
    broker.send(topic, [{"at": 0}])  # from before the start
    Gated.gate.clear()
    live = KafkaSpout(broker.address, topic, fields=Click, start="latest", group=topic)
    chain = ChainSpout(Gated(tmp_path / "*.csv", fields=Click), live)
    topology, clicks = reading(chain, tasks=2, timing={"event_time": "at"})
    counts = clicks.window(Tumbling(30)).aggregate(n=agg.count())
    found = []

    def windows(count):
        advance(sim, lambda: found.extend(sim.take(counts)) or len(found) >= count)
        return {window.window_start.timestamp(): window.n for window in found}

    with Simulation(topology, collect=[counts]) as sim:
        broker.send(topic, [{"at": at} for at in range(100, 150)])
        if crash:  # after which each task knows the positions of the other too
            sim.crash("in", 0)
        broker.grow(topic, 2)  # for a task that had no partition
        broker.send(topic, [{"at": at} for at in range(100, 151, 2)], 1)
        Gated.gate.append("open")
        windows(4)
        sim.crash("in", 1)
        sim.rebalance({"in": 3})
        for partition in range(2):
            broker.send(topic, [{"at": 180}], partition)
        times = [*range(150), *range(100, 151, 2)]
        assert windows(6) == Counter(at - at % 30 for at in times) and len(found) == 6
        advance(sim, lambda: broker.offsets(topic).get(1, 0) >= 26)  # it hears of commits


def test_a_bounded_topic_is_a_backfill_even_before_a_spout_that_cannot_rewind(broker):
    class Once(Spout):
        outputs = ["user.id"]

        def next_tuple(self):
            self.emit([-1])
            self.end()

    topic = broker.topic(2)
    for partition in range(2):
        broker.send(topic, [{"user": {"id": n}} for n in range(partition, 600, 2)], partition)
    first = KafkaSpout(broker.address, topic, fields={"user.id": int}, follow=False)
    for then in Once(), ListSpout([[-1]], fields=["user.id"]):
        topology, stream = reading(ChainSpout(first, then))
        *read, last = [id for (id,) in simulate(topology, collect=[stream])[stream]]
        assert sorted(read) == list(range(600)) and last == -1
