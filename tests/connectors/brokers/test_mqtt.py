"""MqttSpout and MqttSink against Mosquitto, beyond what the conformance suites check."""

import contextlib
import itertools

import pytest
from databases import writing
from message_brokers import Mosquitto, certify
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from rainband.actors import simulate
from rainband.actors.conformance.instruments import Notebook, Recorder, Stateful
from rainband.actors.conformance.trial import Trial
from rainband.topology import ListSpout, Topology, TopologyError, TopologyFailed
from rainband.topology.connectors import ChainSpout, MqttSink, MqttSpout
from rainband.topology.connectors.mqtt.link import BrokerLink
from rainband.topology.connectors.mqtt.spout import client_id_of

NUMBERS = itertools.count()


@pytest.fixture
def server(mosquitto):
    return mosquitto


@pytest.fixture
def topic():
    return f"t{next(NUMBERS)}"


@pytest.fixture
def acks(monkeypatch):
    """The packet ids that the spouts have acknowledged."""
    found, acknowledge = [], BrokerLink.acknowledge
    monkeypatch.setattr(
        BrokerLink, "acknowledge", lambda link, id: (found.append(id), acknowledge(link, id))
    )
    return found


def spout(server, topics, **options):
    return MqttSpout(server.url, topics, **{"fields": {"n": int}} | options)


@contextlib.contextmanager
def running(source, *, stateful=False, **settings):
    """Yields the run, and the notebook that gets its tuples and its dead letters."""
    notebook, topology = Notebook(), Topology("test", **settings)
    stream = topology.spout("source", source)
    topology.bolt("rows", Recorder(notebook), inputs=stream)
    topology.bolt("letters", Recorder(notebook), inputs=stream.errors)
    if stateful:
        topology.bolt("state", Stateful(), inputs=stream.by("n"))
    with Trial(topology, notebook, 60, set()) as trial:
        trial.settle()
        yield trial, notebook


def take(trial, notebook, count):
    trial.until(lambda: len(notebook.committed()) >= count, f"{count} had come", poll=True)
    return [tuple(tup) for tup in notebook.committed()]


# The spout.


@pytest.mark.parametrize("retained", [True, False])
def test_extras_retained_messages_and_qos_0(server, topic, caplog, retained):
    server.publish([(f"{topic}/old", {"n": 0})], retain=True)
    source = spout(
        server, f"{topic}/+", include=["topic", "retained", "properties"], retained=retained
    )
    assert source.output_types()["retained"] is bool and source.output_types()["n"] is int
    with running(source) as (trial, notebook):
        properties = Properties(PacketTypes.PUBLISH)
        properties.UserProperty = ("unit", "C")
        server.publish([(f"{topic}/a", {"n": 1})], qos=2, properties=properties)
        server.publish([(f"{topic}/b", {"n": 2})], qos=0)
        expected = [(0, f"{topic}/old", True, [])] * retained
        expected += [(1, f"{topic}/a", False, [("unit", "C")]), (2, f"{topic}/b", False, [])]
        assert take(trial, notebook, len(expected)) == expected
    assert "QoS 0, so a fault can lose it" in caplog.text


@pytest.mark.parametrize("stateful", [True, False])
def test_nothing_is_acknowledged_before_it_is_safe(server, topic, tmp_path, acks, stateful):
    """The first message is a dead letter whose reader is stuck, and the second is fine."""
    with running(spout(server, topic), stateful=stateful, checkpoints=tmp_path) as (
        trial,
        notebook,
    ):
        server.publish([(topic, b"{")])
        trial.trap("recorded")
        server.send(topic, [1])
        trial.until(lambda: len(notebook.seen) == 2, "both had come")
        trial.advance(2)
        assert acks == []
        trial.kill(*notebook.trapped)
        trial.until(lambda: len(acks) == 2, "both were acknowledged")
        assert acks == sorted(acks)
        assert notebook.committed(errors=True)[0].record == {"topic": topic, "value": b"{"}


def test_a_full_window_asks_for_checkpoints_and_a_drain_repeats_nothing(server, topic, tmp_path):
    settings = {"stateful": True, "checkpoints": tmp_path, "checkpoint_interval": 1e6}
    with running(spout(server, topic, max_in_flight=10), **settings) as (trial, notebook):
        server.send(topic, range(300))
        take(trial, notebook, 100)
        trial.drain()
        first = notebook.committed()
    with running(spout(server, topic), stateful=True, checkpoints=tmp_path) as (trial, notebook):
        server.send(topic, [300])
        rest = take(trial, notebook, 301 - len(first))
    assert [row[0] for row in (*first, *rest)] == list(range(301))


def test_a_lost_session_is_an_error_until_it_is_accepted(server, topic, tmp_path, caplog):
    def lose_the_session():
        with contextlib.closing(BrokerLink(source._settings, client_id_of("mine", topic))):
            pass

    source, settings = spout(server, topic, client_id="mine"), {"checkpoints": tmp_path}
    with running(source, **settings) as (trial, notebook):
        server.send(topic, [1])
        take(trial, notebook, 1)
        trial.advance(2)
        lose_the_session()
        with pytest.raises(TopologyFailed, match=r"has no session 'mine.*skip_lost=True"):
            take(trial, notebook, 2)
    with pytest.raises(TopologyFailed, match="has no session"), running(source, **settings):
        pass
    with running(spout(server, topic, client_id="mine", skip_lost=True), **settings) as run:
        server.send(topic, [2])
        assert take(*run, 1) == [(2,)] and "Going on from now" in caplog.text


def test_it_follows_a_backfill(server, topic, acks):
    server.publish([(f"{topic}/a", b"{"), (f"{topic}/b", {"n": 2})], retain=True)
    with running(ChainSpout(ListSpout([[1]], fields=["n"]), spout(server, f"{topic}/#"))) as run:
        assert take(*run, 2) == [(1,), (2,)]
        run[0].until(lambda: len(acks) == 2, "both were acknowledged")


def test_exactly_once_is_refused(server):
    topology = Topology("test", guarantee="exactly_once")
    with pytest.raises(TopologyError, match="cannot rewind"):
        topology.spout("source", spout(server, "a"))
        simulate(topology)


# The sink.


def test_topics_come_from_fields_and_stay_text(server, topic):
    server.listen(topic)
    good = [["hall", "a"], [7, "b" * 3_000_000], ["é", None]]
    bad = [[room, "x"] for room in ("a/b", "#", "+", "\0", "\uffff", "", None, "x" * 70_000)]
    out = MqttSink(server.url, topic + "/{room}/heat", format="text", retain=True)
    assert out.upsert_key() == ("room",)
    topology, written = writing(out, [*bad, *good], ["room", "text"])
    errors = simulate(topology, collect=[written.errors])[written.errors]
    assert [list(error.record.values()) for error in errors] == bad
    expected = [(f"{topic}/{room}/heat", (text or "").encode()) for room, text in good]
    assert [(message.topic, message.payload) for message in server.read(topic)] == expected
    with running(MqttSpout(server.url, f"{topic}/hall/#", format="text")) as run:
        assert take(*run, 1) == [("a",)]


def test_a_refusal_is_not_blamed_on_a_tuple(server, topic):
    out = MqttSink(f"mqtt://guest:sesame@127.0.0.1:{server.port}", topic)
    topology, written = writing(out, [[n] for n in range(100)], ["n"])
    with pytest.raises(TopologyFailed, match="Not authorized"):
        simulate(topology, collect=[written.errors])


# Both.


def test_tls_and_the_broker_s_limits(tmp_path, require, mosquitto):
    require("openssl")
    tls = certify(tmp_path)
    settings = "certfile cert.pem\nkeyfile key.pem\nmax_packet_size 1000\nmax_inflight_messages 2"
    with Mosquitto(tmp_path, settings) as server:
        server.tls, server.url = tls, server.url.replace("mqtt:", "mqtts:")
        with running(spout(server, "t", tls=tls)) as (trial, notebook):
            rows = [["x" * 1000], *([n] for n in range(50))]
            topology, written = writing(MqttSink(server.url, "t", tls=tls), rows, ["n"])
            (error,) = simulate(topology, collect=[written.errors])[written.errors]
            assert "over the broker's limit of 1,000" in error.message
            assert take(trial, notebook, 50) == list(zip(range(50)))
        with pytest.raises(TopologyFailed, match=r"CERTIFICATE_VERIFY_FAILED.*give tls="):
            simulate(writing(MqttSink(server.url, "t"), [], ["n"])[0])


def test_a_broker_with_only_qos_0_is_refused(tmp_path, mosquitto):
    with Mosquitto(tmp_path, "max_qos 0") as server, pytest.raises(TopologyFailed, match="QoS 0"):
        simulate(writing(MqttSink(server.url, "t"), [], ["n"])[0])


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (MqttSpout, {"url": "tcp://a:sesame@127.0.0.1"}, "takes a URL like"),
        (MqttSpout, {"url": "mqtt://a:sesame@127.0.0.1/topic"}, "no path"),
        (MqttSpout, {"topics": "a/#/b"}, "A topic filter is like"),
        (MqttSpout, {"topics": "a+"}, "A topic filter is like"),
        (MqttSpout, {"topics": ""}, "A topic filter is like"),
        (MqttSpout, {"max_in_flight": 70_000}, "at most 65,535"),
        (MqttSpout, {"session_expiry": 0}, "session_expiry"),
        (MqttSpout, {"tls": lambda: None}, "mqtts://"),
        (MqttSink, {"client_id": ""}, "client_id must be text"),
        (MqttSink, {"topic": "a/+"}, "A sink's topic is like"),
    ],
)
def test_bad_arguments_are_refused_at_once(kind, options, message):
    given = {"topics" if kind is MqttSpout else "topic": "t"}
    with pytest.raises(TopologyError, match=message) as failure:
        kind(**{"url": "mqtt://127.0.0.1"} | given | options)
    assert "sesame" not in str(failure.value)
