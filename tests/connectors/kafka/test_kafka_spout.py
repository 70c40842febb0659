"""KafkaSpout, against a real broker."""

import enum
import json
import logging
from datetime import UTC, datetime

import pytest
from confluent_kafka import TopicPartition
from faulted import simulate_faults
from formats import connectors_1 as kept
from kafka_parts import Watched, advance, reading, take
from keeping import read_on, watched
from parts import Do, until, values

from rainband.actors import Faults, Simulation, simulate
from rainband.topology import ListSpout, Topology, TopologyFailed, Tumbling, agg
from rainband.topology.connectors.kafka import KafkaSpout, brokers

pytestmark = pytest.mark.xdist_group("kafka")  # the files that share the broker

GUARANTEES = ["exactly_once", "at_least_once"]


def read_all(broker, topic, **options):
    topology, stream = reading(KafkaSpout(broker.address, topic, follow=False, **options))
    result = simulate(topology, collect=[stream, stream.errors])
    return [tuple(row) for row in result[stream]], result[stream.errors]


# Reading.


def test_json_gives_typed_fields_and_what_is_included(broker):
    topic = broker.topic(2)
    value = {"n": 1, "any name": [2], "at": "2024-01-01T00:00:00Z", "unwanted": 0}
    broker.send(topic, [value], 1, key="é", timestamp=1500, headers={"trace": b"7"})
    broker.send(topic, [{"n": "2"}], 1, timestamp=2000)
    rows, _ = read_all(
        broker,
        topic,
        fields={"n": int, "any name": list, "at": datetime},
        include=["key", "topic", "partition", "offset", "timestamp", "headers"],
    )
    assert rows == [
        (1, [2], datetime(2024, 1, 1, tzinfo=UTC), "é", topic, 1, 0, 1.5, [("trace", b"7")]),
        (2, None, None, None, topic, 1, 1, 2.0, []),
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [([1, 2],)]),
        ({"format": "text"}, [("[1, 2]",)]),
        ({"format": "bytes", "include": {"id": "key"}, "key_format": "json"}, [(b"[1, 2]", 7)]),
        ({"format": len}, [(6,)]),
        ({"format": json.loads, "fields": ["a", "b"]}, [(1, 2)]),
        ({"tombstones": True, "include": ["tombstone"]}, [([1, 2], False), (None, True)]),
    ],
)
def test_formats_and_tombstones(broker, options, expected):
    topic = broker.topic()
    broker.send(topic, [[1, 2], None], key="7")
    assert read_all(broker, topic, **options) == (expected, [])


def test_an_unreadable_record_goes_to_errors_or_fails_the_run(broker):
    topic = broker.topic()
    broker.send(topic, [{"n": 0}, b"{oops", {"n": "two"}, [3], b"", {"n": 5}])
    rows, errors = read_all(broker, topic, fields={"n": int})
    assert rows == [(0,), (5,)]
    assert [error.record["offset"] for error in errors] == [1, 2, 3, 4]
    where = {"topic": topic, "partition": 0, "offset": 1}
    assert errors[0].record == where | {"key": None, "value": b"{oops"}
    with pytest.raises(TopologyFailed, match=f"'{topic}', partition 0, offset 1, cannot be read"):
        simulate(reading(KafkaSpout(broker.address, topic, follow=False))[0])


class Mortal(KafkaSpout):
    """For the simulator, where a crashed task's real threads live on.

    Its publisher could then overwrite newer offsets, so the next copy of the task ends it first.
    """

    publishers = {}

    def open(self):
        if crashed := self.publishers.pop(self.task.index, None):
            crashed.close().result(60)
        super().open()
        self.publishers[self.task.index] = self._group

    def close(self):
        del self.publishers[self.task.index]
        super().close()


@pytest.mark.parametrize("guarantee", GUARANTEES)
def test_tasks_share_the_partitions_lose_nothing_and_publish_offsets(broker, guarantee):
    topics = [broker.topic(3), broker.topic(1)]
    for number, (topic, partition) in enumerate([(0, 0), (0, 1), (0, 2), (1, 0)]):
        broker.send(topics[topic], range(number, 2000, 4), partition)
    spout = Mortal(broker.address, topics, follow=False, group=guarantee)
    topology, stream = reading(spout, tasks=2, guarantee=guarantee, checkpoint_interval=0.05)
    result = simulate_faults(topology, collect=[stream], faults=Faults(crashes=3, spacing=10))
    seen = values(result, stream)
    assert (seen if guarantee == "exactly_once" else sorted(set(seen))) == list(range(2000))
    until(lambda: broker.offsets(topics[0], guarantee) == {0: 500, 1: 500, 2: 500})


def test_published_offsets_stop_at_the_oldest_unfinished_record(broker):
    topic = broker.topic()
    broker.send(topic, range(5))
    topology, stream = reading(Watched(broker.address, topic, group=topic), message_timeout=1e6)
    hold = Do(lambda bolt, tup: tup[0] == 5 or bolt.ack(tup), auto_ack=False)
    topology.bolt("hold", hold, inputs=stream)
    with Simulation(topology) as sim:
        advance(sim, lambda: broker.offsets(topic) == {0: 5})
        broker.send(topic, range(5, 10))
        advance(sim, lambda: sim.status().counts["in"].acked == 9)
        sim.advance(5)
        Watched.tasks[0].close()  # which publishes all that it may
        assert broker.offsets(topic) == {0: 5}


def test_the_client_is_not_left_to_find_the_topic_by_its_own_timer(broker, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, "rainband")
    monkeypatch.setattr(brokers, "SLICE", 60)
    topic = broker.topic()
    broker.send(topic, [0])
    assert read_all(broker, topic, config={"debug": "metadata"})[0] == [(0,)]
    assert "1 topic(s): application requested" in caplog.text


def test_offsets_are_sparse_and_only_committed_records_are_read(broker):
    topic = broker.topic()
    producer = broker.transactional(topic)
    for batch, commits in [([0, 1], True), ([-1, -2], False), ([2], True), ([-3], False)]:
        producer.begin_transaction()
        broker.send(topic, batch, producer=producer)
        (producer.commit_transaction if commits else producer.abort_transaction)(60)
    producer.begin_transaction()
    broker.send(topic, [-4], producer=producer)
    assert read_all(broker, topic, group=topic)[0] == [(0,), (1,), (2,)]
    until(lambda: broker.offsets(topic) == {0: 10})
    assert len(read_all(broker, topic, config={"isolation.level": "read_uncommitted"})[0]) == 7
    producer.abort_transaction(60)


def test_a_compacted_topic_is_read_across_its_gaps(broker):
    topic = broker.topic(cleanup_policy="compact", segment_ms=1, min_cleanable_dirty_ratio=0)
    broker.send(topic, range(1000), key="a", timestamp=1000)
    broker.send(topic, [1000], key="b", timestamp=2000)  # it closes the first segment
    until(lambda: len(broker.read(topic)) == 2)
    assert read_all(broker, topic, include=["offset"])[0] == [(999, 999), (1000, 1000)]


def test_latest_emits_nothing_while_the_first_checkpoint_is_under_way(broker):
    topic = broker.topic()
    topology, stream = reading(
        Watched(broker.address, topic, start="latest"), guarantee=GUARANTEES[0]
    )
    Watched.states["send"] = lambda: broker.send(topic, [0])

    def hold_up_the_checkpoint(bolt):
        if send := Watched.states.pop("send", None):
            send()
            bolt.sleep(10)
            assert 0 not in Watched.states, "it has begun to read"
            Watched.states["held"] = Watched.tasks[0].positions()[topic, 0][0]

    topology.bolt("slow", Do(lambda *_: None, flush=hold_up_the_checkpoint), inputs=stream)
    with Simulation(topology, collect=[stream]) as sim:
        assert take(sim, stream, 1) == [(0,)]
    assert Watched.states["held"] == 0


@pytest.mark.parametrize("guarantee", GUARANTEES)
def test_latest_loses_nothing_in_a_crash(broker, guarantee):
    topic = broker.topic(2)
    broker.send(topic, [-1])
    spout = KafkaSpout(broker.address, topic, start="latest")
    topology, stream = reading(spout, guarantee=guarantee, checkpoint_interval=3600)
    with Simulation(topology, collect=[stream]) as sim:
        broker.send(topic, [0], 0)
        advance(sim, lambda: sim.status().counts["in"].emitted)
        broker.send(topic, [1], 1)
        sim.crash("in")
        seen = set()
        advance(sim, lambda: seen.update(row[0] for row in sim.take(stream)) or {0, 1} <= seen)
        assert seen == {0, 1}


def test_a_bounded_run_keeps_its_first_ends_through_a_rollback(broker):
    topic = broker.topic()
    broker.send(topic, range(100))
    topology = Topology("test", guarantee="exactly_once", checkpoint_interval=3600)
    stream = topology.spout("in", KafkaSpout(broker.address, topic, follow=False))
    topology.spout("other", ListSpout([], fields=["n"]))  # it keeps the run going
    with Simulation(topology, collect=[stream], feed=["other"]) as sim:
        advance(sim, lambda: sim.status().counts["in"].emitted)
        broker.grow(topic, 2)
        broker.send(topic, [-1], 0)
        broker.send(topic, [-2], 1)
        before = sim.status().counts["in"].emitted
        sim.crash("in")
        advance(sim, lambda: sim.status().counts["in"].emitted > before)  # with no new checkpoint
        assert values(sim.finish(), stream) == list(range(100))


def test_new_partitions_are_read_from_their_start_without_a_restart(broker, caplog):
    topic = broker.topic()
    spout = KafkaSpout(broker.address, topic, start="latest", discover_every=0.1)
    topology, stream = reading(spout, tasks=2, guarantee="exactly_once")
    with Simulation(topology, collect=[stream]) as sim:
        broker.send(topic, [0])
        assert take(sim, stream, 1) == [(0,)]
        broker.grow(topic, 3)
        broker.send(topic, [1], 1)
        broker.send(topic, [2], 2)
        assert sorted(take(sim, stream, 2)) == [(1,), (2,)]
        assert sim.status().restarts["in"] == 0 and "not answering" not in caplog.text
        broker.grow(topic, 4)  # and this one comes while the tasks are away
        broker.send(topic, [3], 3)
        sim.rebalance({"in": 1})
        assert take(sim, stream, 1) == [(3,)]


@pytest.mark.parametrize("skip_lost", [False, True])
def test_a_position_that_has_aged_out_fails_loudly(broker, skip_lost, caplog):
    topic = broker.topic()
    broker.send(topic, range(3))
    spout = KafkaSpout(broker.address, topic, skip_lost=skip_lost)
    topology, stream = reading(spout, guarantee="exactly_once", checkpoint_interval=1e6)
    with Simulation(topology, collect=[stream]) as sim:
        assert len(take(sim, stream, 3)) == 3
        broker.send(topic, range(3, 10))
        (deleted,) = broker.admin.delete_records([TopicPartition(topic, 0, 8)]).values()
        deleted.result()
        if skip_lost:
            sim.crash("in")
            assert take(sim, stream, 2) == [(8,), (9,)]
            assert "Going on from offset 8" in caplog.text
        else:
            with pytest.raises(TopologyFailed, match=r"Offset 3 of .* is gone.*skip_lost=True"):
                sim.crash("in")
                take(sim, stream, 1)


# Event time.


def windows(stream):
    return stream.window(Tumbling(10)).aggregate(n=agg.count())


def test_partitions_have_watermarks_of_their_own_and_a_task_without_one_holds_nothing(broker):
    topic = broker.topic(2)
    broker.send(topic, [100, 101, 125], 0)
    spout = KafkaSpout(broker.address, topic)
    topology, stream = reading(spout, tasks=3, timing={"event_time": "value"})
    counts = windows(stream)
    with Simulation(topology, collect=[counts]) as sim:
        advance(sim, lambda: sim.status().counts["in"].emitted == 3)
        assert sim.take(counts) == []
        broker.send(topic, [1, 102, 115], 1)
        assert [row[-1] for row in take(sim, counts, 2)] == [1, 3]


def test_a_silent_partition_goes_idle_but_a_blocked_one_does_not(broker):
    topic = broker.topic(3)
    producer = broker.transactional(topic)
    producer.begin_transaction()
    broker.send(topic, [1], 1, producer=producer)
    broker.send(topic, [2, 25], 0)
    timing = {"event_time": "value", "idle_after": 1}
    topology, stream = reading(Watched(broker.address, topic), timing=timing)
    counts = windows(stream)
    with Simulation(topology, collect=[counts]) as sim:
        advance(sim, lambda: Watched.states == {0: "caught_up", 1: "behind", 2: "caught_up"})
        sim.advance(10)
        assert sim.take(counts) == []
        assert Watched.tasks[0].backlog() == 1
        producer.commit_transaction(60)
        assert [row[-1] for row in take(sim, counts, 1)] == [2]


# What is stored.


def test_positions_of_format_1_open(broker, tmp_path):
    topic = broker.topic(3)
    for partition in range(3):
        broker.send(topic, range(10 * partition, 10 * partition + 5), partition)
    named = enum.StrEnum("Topics", {"IN": topic}).IN  # whose class must not be stored
    spout = watched(KafkaSpout)(broker.address, named, follow=False)
    assert sorted(read_on(tmp_path, spout, kept.kafka_positions(topic))) == [2, 3, 14]
