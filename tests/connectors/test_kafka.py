"""The Kafka connectors, against a real broker."""

import enum
import json
import logging
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from formats import connectors_1 as kept
from kafka_broker import PASSWORD, running_broker
from keeping import read_on, watched, write_on
from parts import Do, numbers, until, values
from servers import free_ports

from rainband.actors import Faults, Simulation, simulate, start
from rainband.topology import ListSpout, Topology, TopologyFailed, Tumbling, agg
from rainband.topology.connectors.common.outages import Unreachable
from rainband.topology.connectors.kafka import KafkaSink, KafkaSpout, brokers
from rainband.topology.connectors.kafka.transactions import Transactions

GUARANTEES = ["exactly_once", "at_least_once"]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with running_broker(tmp_path_factory.mktemp("kafka")) as started:
        yield started


def advance(sim, condition):
    """Keeps a simulation going until the real broker has done something."""
    return until(lambda: sim.advance(0.2) or condition())


def take(sim, stream, count):
    rows = []
    advance(sim, lambda: rows.extend(sim.take(stream)) or len(rows) >= count)
    return [tuple(row) for row in rows]


def reading(spout, *, tasks=1, timing=None, **settings):
    topology = Topology("test", **settings)
    return topology, topology.spout("in", spout, tasks=tasks, **timing or {})


def read_all(broker, topic, **options):
    topology, stream = reading(KafkaSpout(broker.address, topic, follow=False, **options))
    result = simulate(topology, collect=[stream, stream.errors])
    return [tuple(row) for row in result[stream]], result[stream.errors]


class Watched(KafkaSpout):
    """For the simulator: it shows a test its newest copy of each task, and what it has marked."""

    tasks, states = {}, {}

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.tasks.clear()
        self.states.clear()

    def open(self):
        super().open()
        self.tasks[self.task.index] = self

    def mark_partition(self, partition, state):
        super().mark_partition(partition, state)
        self.states[partition and partition[1]] = state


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


@pytest.mark.parametrize("guarantee", GUARANTEES)
def test_tasks_share_the_partitions_lose_nothing_and_publish_offsets(broker, guarantee):
    topics = [broker.topic(3), broker.topic(1)]
    for number, (topic, partition) in enumerate([(0, 0), (0, 1), (0, 2), (1, 0)]):
        broker.send(topics[topic], range(number, 2000, 4), partition)
    spout = KafkaSpout(broker.address, topics, follow=False, group=guarantee)
    topology, stream = reading(spout, tasks=2, guarantee=guarantee, checkpoint_interval=0.05)
    result = simulate(topology, collect=[stream], faults=Faults(crashes=3, spacing=10))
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


# Writing.


def write_all(broker, topic, rows, fields, **options):
    """Returns the messages of the errors."""
    topology = Topology("test", guarantee="exactly_once")
    source = topology.spout("rows", ListSpout(rows, fields=fields))
    errors = topology.bolt("out", KafkaSink(broker.address, topic, **options), inputs=source).errors
    return [error.message for error in simulate(topology, collect=[errors])[errors]]


def test_key_headers_and_timestamp_come_from_fields(broker):
    topic = broker.topic()
    at = datetime(2024, 1, 1, tzinfo=UTC)
    rows = [["é", at, {"a": "x", "b": None}], [7, 1.5, [("c", b"\xff")]], [None, None, None]]
    write_all(broker, topic, rows, ["id", "at", "h"], key="id", timestamp="at", headers="h")
    assert broker.rows(topic, 3) == [
        {"id": "é", "at": "2024-01-01T00:00:00Z"},
        {"id": 7, "at": 1.5},
        {"id": None, "at": None},
    ]
    messages = broker.read(topic)
    assert [message.key() for message in messages] == ["é".encode(), b"7", None]
    assert [m.headers() for m in messages] == [[("a", b"x"), ("b", None)], [("c", b"\xff")], None]
    assert [message.timestamp()[1] for message in messages[:2]] == [at.timestamp() * 1000, 1500]


@pytest.mark.parametrize(
    ("options", "given", "expected"),
    [
        ({"value": "v"}, [[1], None], [b"[1]", None]),
        ({"format": "text"}, ["é", 5, None], ["é".encode(), None]),
        ({"format": "bytes"}, [b"\xff", "text"], [b"\xff"]),
        ({"format": lambda tup: tup.v * 2}, ["a", b"b", 3], [b"aa", b"bb"]),
    ],
)
def test_the_sink_s_formats(broker, options, given, expected):
    topic = broker.topic()
    errors = write_all(broker, topic, [["k", v] for v in given], ["k", "v"], key="k", **options)
    assert len(errors) == len(given) - len(expected)
    until(lambda: [message.value() for message in broker.read(topic)] == expected)


def test_what_the_topic_would_refuse_goes_to_errors(broker):
    topic = broker.topic(max_message_bytes=2000, cleanup_policy="compact")
    fits = [["k", "x" * 1869, None]] * 5  # the largest, and together too much for one batch
    refused = [["k", "x" * 1870, None], ["k", 1j, None], [None, 1, None]]
    refused += [["k", 1, time.time() + 1e6], ["k", 1, "noon"]]
    options = {"key": "k", "value": "v", "timestamp": "at"}
    errors = write_all(broker, topic, refused + fits, ["k", "v", "at"], **options)
    causes = ["max.message.bytes", "as JSON", "needs a key", "after.max.ms", "a time is"]
    assert all(cause in error for cause, error in zip(causes, errors, strict=True))
    assert len(broker.rows(topic, 5)) == 5
    (error,) = write_all(broker, topic, [[1]], ["name"], key="nam")
    assert "Did you mean 'name'" in error


def test_a_full_producer_queue_is_backpressure(broker):
    topic = broker.topic()
    config = {"queue.buffering.max.messages": 50}
    assert not write_all(broker, topic, [[n] for n in range(2000)], ["n"], value="n", config=config)
    assert broker.rows(topic, 2000) == list(range(2000))


def feeding(broker, topic, kind=KafkaSink, *, tasks=1, guarantee="exactly_once", **options):
    topology, source = numbers(0, guarantee=guarantee, checkpoint_interval=3600)
    sink = kind(broker.address, topic, value="n", **options)
    topology.bolt("out", sink, inputs=source, tasks=tasks)
    return Simulation(topology, feed=[source], collect=[source]), source


def feed(sim, source, rows):
    sim.send(source, [[n] for n in rows])
    sim.take(source)  # a checkpoint


@pytest.mark.parametrize("queue", [5, 1000])  # it comes amid the records, or after them
def test_a_refusal_at_the_commit_fails_the_run_with_its_cure(broker, caplog, queue):
    topic = broker.topic()
    sim, source = feeding(broker, topic, config={"queue.buffering.max.messages": queue})
    with sim:
        broker.configure(topic, "max.message.bytes", "500")
        with pytest.raises(TopologyFailed, match=r"Raise the topic's max\.message\.bytes"):
            feed(sim, source, ["x" * 600] * 20)
    assert "not answering" not in caplog.text


class Forgetful(KafkaSink):
    """For the simulator: while told to, it skips its commits, as if it had died before them."""

    skipping = []

    def commit(self, token):
        if not self.skipping:
            super().commit(token)


def test_recovery_writes_what_was_not_written_and_only_that(broker):
    topic = broker.topic(2)
    sim, source = feeding(broker, topic, Forgetful, tasks=3)
    with sim:
        feed(sim, source, range(30))
        sim.crash("out", 1)  # the brokers have these, and the checkpoint has them too
        sim.crash("out", 0)
        Forgetful.skipping.append(True)
        feed(sim, source, range(30, 60))
        assert sorted(broker.rows(topic, 30)) == list(range(30))
        Forgetful.skipping.clear()
        sim.crash("out", 2)
        assert sorted(broker.rows(topic, 60)) == list(range(60))
        sim.send(source, [[n] for n in range(60, 90)])
        sim.rebalance({"out": 2})
        feed(sim, source, range(90, 120))
        sim.finish()
    assert sorted(broker.rows(topic, 120)) == list(range(120))
    assert len(broker.read(topic, "read_uncommitted")) == 120


def test_fewer_tasks_write_what_more_had_prepared(broker, tmp_path):
    class Dying(KafkaSink):
        def commit(self, token):
            if token:
                raise SystemError("power cut")

    def topology(kind, tasks):
        made, source = numbers(90, guarantee="exactly_once", checkpoints=tmp_path)
        made.bolt("out", kind(broker.address, topic, value="n"), inputs=source, tasks=tasks)
        return made

    topic = broker.topic()
    with pytest.raises(TopologyFailed, match="power cut"):
        simulate(topology(Dying, 3))
    assert broker.read(topic, "read_uncommitted") == []
    assert simulate(topology(KafkaSink, 1)).counts["numbers"].emitted == 0
    assert sorted(broker.rows(topic, 90)) == list(range(90))


def test_a_run_is_not_misled_by_the_marks_of_another_with_its_names(broker):
    topic = broker.topic()
    for first in (0, 10):  # simulated clocks repeat, so even the checkpoints' numbers do
        sim, source = feeding(broker, topic, Forgetful)
        with sim:
            Forgetful.skipping[:] = [True] * bool(first)
            feed(sim, source, range(first, first + 10))
            Forgetful.skipping.clear()
            if first:
                sim.crash("out")
    assert broker.rows(topic, 20) == list(range(20))


def test_of_two_running_sinks_with_one_id_the_older_fails_and_the_newer_goes_on(broker):
    topic = broker.topic()
    older, old_source = feeding(broker, topic)
    newer, new_source = feeding(broker, topic)
    with older, newer:
        newer.advance(1)
        newer.crash("out")  # so its incarnation is the later one
        feed(newer, new_source, [0])
        with pytest.raises(TopologyFailed, match=r"newer task has taken over.*transactional_id="):
            feed(older, old_source, [-1])
        feed(newer, new_source, [1])
        assert advance(newer, lambda: len(broker.read(topic)) > 1)
    assert broker.rows(topic, 2) == [0, 1]


def test_a_mark_that_the_client_never_gives_up_on_shows_as_a_problem(broker, monkeypatch):
    shown = threading.Event()

    class Deaf(Producer):  # as it is when the broker dies just then
        def send_offsets_to_transaction(self, *arguments):
            assert shown.wait(60)
            super().send_offsets_to_transaction(*arguments)

    def set_problem(sink, problem):
        if "does not take the mark" in (problem or ""):
            shown.set()

    monkeypatch.setattr("confluent_kafka.Producer", Deaf)
    monkeypatch.setattr(KafkaSink, "set_problem", set_problem)
    topic = broker.topic()
    assert not write_all(broker, topic, [[0]], ["n"], value="n")
    assert broker.rows(topic, 1) == [0]


def test_a_zombie_s_open_transaction_is_aborted(broker):
    topic = broker.topic()
    zombie = broker.transactional(f"rainband.test.out.{topic}.0")
    zombie.begin_transaction()
    broker.send(topic, [-1], producer=zombie)
    assert not write_all(broker, topic, [[0]], ["n"], value="n")
    with pytest.raises(Exception, match="fenced"):
        zombie.commit_transaction(60)
    assert broker.rows(topic, 1) == [0]


def test_a_commit_whose_answer_is_lost_is_not_repeated(broker, monkeypatch):
    def lose_the_answer(self, records, written, commit=Transactions._commit):
        commit(self, records, written)
        if records:
            raise Unreachable("the connection broke")

    monkeypatch.setattr(Transactions, "_commit", lose_the_answer)
    topic = broker.topic()
    assert not write_all(broker, topic, [[0], [1]], ["n"], value="n")
    assert broker.rows(topic, 2) == [0, 1]
    assert len(broker.read(topic, "read_uncommitted")) == 2


def test_under_trees_nothing_is_lost(broker):
    topic = broker.topic(2)
    topology, source = numbers(3000)
    topology.bolt("out", KafkaSink(broker.address, topic, value="n"), inputs=source)
    simulate(topology, faults=Faults(crashes=2, spacing=10))
    until(lambda: set(broker.rows(topic, 3000)) == set(range(3000)))


# What is stored.


def test_positions_of_format_1_open(broker, tmp_path):
    topic = broker.topic(3)
    for partition in range(3):
        broker.send(topic, range(10 * partition, 10 * partition + 5), partition)
    named = enum.StrEnum("Topics", {"IN": topic}).IN  # whose class must not be stored
    spout = watched(KafkaSpout)(broker.address, named, follow=False)
    assert sorted(read_on(tmp_path, spout, kept.kafka_positions(topic))) == [2, 3, 14]


@pytest.mark.parametrize("written", [False, True])
def test_tokens_and_marks_of_format_1_open(broker, tmp_path, written):
    topic = broker.topic()
    if written:
        group, mark = kept.kafka_mark(topic)
        consumer = Consumer(broker.config | {"group.id": group})
        consumer.commit(offsets=[TopicPartition(topic, 0, 0, mark)], asynchronous=False)
        consumer.close()
    sink = watched(KafkaSink)(broker.address, topic, value="n", key="k", headers="h")
    write_on(tmp_path, sink, kept.KAFKA_TOKEN, {"n": 2, "k": "b", "h": {"trace": "8"}})
    assert broker.rows(topic, 2 - written) == [1, 2][written:]
    if not written:
        first = broker.read(topic)[0]
        assert (first.key(), first.timestamp()[1]) == (b"a", 1500)
        assert first.headers() == [("trace", b"7")]


# Mistakes and outages.


def connecting(kind, servers, topic, **options):
    if kind is KafkaSpout:
        return reading(KafkaSpout(servers, topic, follow=False, **options))[0]
    topology, source = numbers(1)
    topology.bolt("out", KafkaSink(servers, topic, **options), inputs=source)
    return topology


@pytest.mark.parametrize("kind", [KafkaSpout, KafkaSink])
def test_a_wrong_address_or_topic_is_named(broker, kind):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    message = f"Kafka at {address} has not answered.*Connection refused.*Check the address"
    with pytest.raises(TopologyFailed, match=message):
        simulate(connecting(kind, address, "topic", connect_timeout=0.001))
    with pytest.raises(TopologyFailed, match=r"has no topic 'mistyped'\. Check the name"):
        simulate(connecting(kind, broker.address, "mistyped"))
    assert "mistyped" not in broker.admin.list_topics(timeout=60).topics


@pytest.mark.parametrize("kind", [KafkaSpout, KafkaSink])
def test_a_wrong_password_is_named_but_never_shown(broker, kind, caplog, capfd):
    caplog.set_level(logging.DEBUG, "rainband")
    topic = broker.topic()
    broker.send(topic, [0])
    login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "debug": "all"}
    login |= {"sasl.username": "ann", "sasl.password": PASSWORD}
    assert simulate(connecting(kind, broker.login_address, topic, config=login)).state == "finished"
    login["sasl.password"] = "hunter2"
    message = r"refuses the login: .*Invalid username or password.*Check sasl\.username"
    with pytest.raises(TopologyFailed, match=message) as refused:
        simulate(connecting(kind, broker.login_address, topic, config=login))
    said = f"{refused.value}{caplog.text}{capfd.readouterr()}"
    assert "SASL" in caplog.text and "hunter2" not in said and PASSWORD not in said


@pytest.mark.slow
def test_a_spout_is_not_held_up_by_offsets_that_wait_for_a_frozen_broker(broker, caplog):
    topic, before = broker.topic(), set(threading.enumerate())
    topology, stream = reading(Watched(broker.address, topic, group=topic, connect_timeout=3))
    with Simulation(topology, collect=[stream]) as sim:
        broker.send(topic, [1])
        advance(sim, lambda: broker.offsets(topic) == {0: 1})
        broker.process.send_signal(signal.SIGSTOP)
        try:
            Watched.tasks[0].committed({(topic, 0): (0,)})
            assert "has been down" in advance(sim, lambda: sim.status().problems.get("in"))
            assert "Offsets are not reaching" not in caplog.text  # that commit is still waiting
            waiting = set(threading.enumerate()) - before
            assert waiting and all(thread.daemon for thread in waiting)  # or exit would wait too
        finally:
            broker.process.send_signal(signal.SIGCONT)
        broker.send(topic, [2])
        advance(sim, lambda: broker.offsets(topic) == {0: 2})


@pytest.mark.slow
def test_a_broker_dies_under_a_commit_and_under_an_idle_spout(broker, monkeypatch):
    """The sink writes each record once; the spout is not idle, and its status says why.

    They share the restart, which is slow. A sink that waits blocks its simulation's thread.
    """
    source, target, killed = broker.topic(), broker.topic(2), threading.Event()

    def then_die(self, text, send_mark=Transactions._send_mark):
        send_mark(self, text)
        if not killed.is_set():
            broker.kill()
            killed.set()

    def write():
        sim, rows = feeding(broker, target)
        with sim:
            feed(sim, rows, range(10))
            monkeypatch.setattr(Transactions, "_send_mark", then_die)
            feed(sim, rows, range(10, 20))
            sim.crash("out")
            feed(sim, rows, range(20, 30))
            sim.finish()

    broker.send(source, [1])
    spout = Watched(broker.address, source, group=source, discover_every=1e6)
    topology, stream = reading(spout, timing={"event_time": "value", "idle_after": 1})
    with Simulation(topology, collect=[stream]) as sim, ThreadPoolExecutor(1) as threads:
        advance(sim, lambda: Watched.states == {0: "caught_up"})
        writing = threads.submit(write)
        until(lambda: killed.is_set() or (writing.done() and writing.result()))
        try:
            problem = advance(sim, lambda: sim.status().problems.get("in"))
            assert f"Kafka at {broker.address} has been down" in problem
            assert Watched.states == {0: "behind"}
        finally:
            broker.start()
        broker.send(source, [2])
        assert take(sim, stream, 2) == [(1,), (2,)]
        advance(sim, lambda: not sim.status().problems and Watched.states == {0: "caught_up"})
        advance(sim, lambda: broker.offsets(source) == {0: 2})
        writing.result()
    assert sorted(broker.rows(target, 30)) == list(range(30))


@pytest.mark.ray
@pytest.mark.slow
def test_windows_from_kafka_to_kafka_are_exact_through_kills_and_a_restart(broker, cluster):
    source, target = broker.topic(3), broker.topic(2)
    events = [{"user": f"u{n % 7}", "at": 1000 + n / 100} for n in range(30_000)]
    expected = Counter((event["user"], int(event["at"] // 10 * 10)) for event in events)
    rounds = [events[first : first + 5000] for first in range(0, len(events), 5000)]

    def send(batch):
        for partition in range(3):
            broker.send(source, batch[partition::3], partition)

    def kill(component, index):
        status = handle.status()
        task = [id for id, task in status.tasks.items() if task.component == component][index]
        until(lambda: cluster.kill_task(handle, task))
        until(lambda: handle.status().restarts[component] > status.restarts[component])

    def written():
        return len(broker.read(target))

    def shows_a_problem():
        status = handle.status()
        if status.state == "failed":
            handle.wait()  # which raises the cause
        return status.problems

    topology = Topology("windows", guarantee="exactly_once", checkpoint_interval=0.2)
    spout = KafkaSpout(broker.address, source, fields=["user", "at"])
    stream = topology.spout("in", spout, tasks=2, event_time="at")
    counts = stream.by("user").window(Tumbling(10)).aggregate(n=agg.count(), name="count", tasks=1)
    sink = KafkaSink(broker.address, target, key="user")
    topology.bolt("out", sink, inputs=counts.by("user"), tasks=2)
    with start(topology) as handle:
        for batch, victim in zip(rounds, [("out", 1), ("in", 0), ("count", 0)], strict=False):
            before = written()
            send(batch)
            until(lambda before=before: written() > before)
            kill(*victim)
        send(rounds[3])
        until(lambda: written() >= 19 * 7)
        send(rounds[4])
        broker.kill()
        try:
            until(shows_a_problem)
            kill("out", 0)  # so the recovery has to wait for the broker too
        finally:
            broker.start()
        send(rounds[5])
        send([{"user": "closer", "at": 2000}] * 3)
        try:
            until(lambda: written() >= len(expected))
        except AssertionError as error:
            log = broker.folder / "server.log"
            error.add_note(f"{handle.status().problems}\n{log.read_text()[-4000:]}")
            raise
        until(lambda: not handle.status().problems)
        until(lambda: sum(broker.offsets(source, "rainband.windows.in").values()) == 30_003)
        handle.kill()
    rows = broker.rows(target, len(expected))
    starts = [int(datetime.fromisoformat(row["window_start"]).timestamp()) for row in rows]
    found = [((row["user"], at), row["n"]) for row, at in zip(rows, starts, strict=True)]
    assert sorted(found) == sorted(expected.items())
