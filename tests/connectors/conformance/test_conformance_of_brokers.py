"""The connectors for NATS and MQTT, in the conformance suites."""

import pytest
from databases import ESCAPED
from ports import free_ports
from suites import Appending, Served, from_json, in_ci, record_class

from rainband.actors.conformance import SinkSuite, SpoutSuite
from rainband.topology.connectors import MqttSink, MqttSpout, NatsSink, NatsSpout


@pytest.mark.slow
class OnABroker(Served):
    secrets = ["sesame"]

    def mistakes(self):
        url = self.server.url
        nowhere = url.replace(str(self.server.port), str(free_ports(1)[0]))
        return [
            (lambda: self.make(url.replace(ESCAPED, "sesame2")), "Check the user and password"),
            (lambda: self.make(url.replace(f"ann:{ESCAPED}@", "")), "Check the user and password"),
            (lambda: self.make(nowhere), "not answered in 10 s.*the address"),
            *self.own_mistakes(url.replace(f"ann:{ESCAPED}", "guest:sesame")),
        ]


class OnNats(OnABroker):
    fixture = "nats_server"

    def set_up(self):
        self.streams = [f"{self.name}-{n}" for n in range(3)]
        for stream in self.streams:
            self.server.stream(stream)

    def own_mistakes(self, guest):
        url = self.server.url
        return [
            (lambda: self.make(guest), "permissions violation.*Allow that subject"),
            (lambda: self.make(url, stream="absent"), "has no stream 'absent'"),
            (lambda: self.make(url, subject="other.a"), "has the subjects"),
            (lambda: self.make(url.replace("nats:", "tls:")), "offers no TLS"),
        ]


@in_ci("a_mistake_fails_clearly", "an_outage")
class TestNatsSpout(OnNats, SpoutSuite):
    def make(self, url, stream=None, subject=None):
        fields = record_class(self.fields)
        return NatsSpout(url, stream or self.streams, subjects=subject, fields=fields)

    def spout(self):
        return self.make(self.server.url)

    def put(self, rows):
        self.server.publish((f"{self.streams[row['n'] % 3]}.a", row) for row in rows)

    def put_bad(self):
        self.server.publish([(f"{self.streams[0]}.a", b"{")])


@in_ci()
class TestNatsSink(OnNats, Appending, SinkSuite):
    def make(self, url, stream=None, subject=None):
        return NatsSink(url, stream or self.streams[0], subject or f"{self.streams[0]}.a")

    def sink(self):
        return self.make(self.server.url)

    def read(self):
        return [from_json(one.data, self.fields) for one in self.server.read(self.streams[0])]


class OnMosquitto(OnABroker):
    fixture, guarantee = "mosquitto", "at_least_once"


@in_ci("an_outage")
class TestMqttSpout(OnMosquitto, SpoutSuite):
    test_the_backlog = None

    def make(self, url):
        topics = [f"{self.name}/{n}/#" for n in range(3)]
        return MqttSpout(url, topics, fields=record_class(self.fields))

    def own_mistakes(self, guest):
        return []

    def spout(self):
        return self.make(self.server.url)

    def put(self, rows):
        self.server.publish((f"{self.name}/{row['n'] % 3}/a", row) for row in rows)

    def put_bad(self):
        self.server.publish([(f"{self.name}/0/a", b"{")])


@in_ci("a_mistake_fails_clearly")
class TestMqttSink(OnMosquitto, Appending, SinkSuite):
    def set_up(self):
        self.server.listen(self.name)

    def make(self, url):
        return MqttSink(url, f"{self.name}/a")

    def own_mistakes(self, guest):
        return [(lambda: self.make(guest), "refused a message to .*Not authorized")]

    def sink(self):
        return self.make(self.server.url)

    def read(self):
        return [from_json(one.payload, self.fields) for one in self.server.read(self.name)]
