"""KafkaSink, against a real broker."""

import threading
import time
from datetime import UTC, datetime

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from faulted import simulate_faults
from formats import connectors_1 as kept
from kafka_parts import advance, feed, feeding
from keeping import watched, write_on
from parts import numbers, until

from rainband.actors import Faults, simulate
from rainband.topology import ListSpout, Topology, TopologyFailed
from rainband.topology.connectors.common.outages import Unreachable
from rainband.topology.connectors.kafka import KafkaSink
from rainband.topology.connectors.kafka.transactions import Transactions

pytestmark = pytest.mark.xdist_group("kafka")  # the files that share the broker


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
            assert broker.rows(topic, 10) == list(range(10))  # so the second run has yet to write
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


@pytest.mark.slow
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
    assert shown.is_set() and broker.rows(topic, 1) == [0]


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
            lost.append(len(records))
            raise Unreachable("the connection broke")

    lost = []
    monkeypatch.setattr(Transactions, "_commit", lose_the_answer)
    topic = broker.topic()
    assert not write_all(broker, topic, [[0], [1]], ["n"], value="n")
    assert sum(lost) == 2 and broker.rows(topic, 2) == [0, 1]
    assert len(broker.read(topic, "read_uncommitted")) == 2


def test_under_trees_nothing_is_lost(broker):
    topic = broker.topic(2)
    topology, source = numbers(3000)
    topology.bolt("out", KafkaSink(broker.address, topic, value="n"), inputs=source)
    simulate_faults(topology, faults=Faults(crashes=2, spacing=10))
    until(lambda: set(broker.rows(topic, 3000)) == set(range(3000)))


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
