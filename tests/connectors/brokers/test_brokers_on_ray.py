"""NATS and MQTT with real processes, which a kill can stop in the middle of a call."""

import json

import pytest
from databases import Throttle, kill_one, problems
from parts import until

from rainband.actors import start
from rainband.topology import Topology
from rainband.topology.connectors import MqttSink, MqttSpout, NatsSink, NatsSpout

pytestmark = [pytest.mark.ray, pytest.mark.long]

COUNT = 15_000


def disturb(cluster, handle, server, released):
    def wait_for_more():
        before = handle.status().counts["sink"].executed
        until(lambda: handle.status().counts["sink"].executed > before + 200)

    for victim in ("sink", "source"):
        wait_for_more()
        kill_one(cluster, handle, victim)
    wait_for_more()
    server.kill()
    until(lambda: problems(handle))
    server.start()
    until(lambda: not problems(handle))
    released.touch()


def test_nats_to_nats_through_kills_and_a_restart(cluster, nats_server, tmp_path):
    server = nats_server
    server.stream("IN")
    server.stream("OUT")
    server.send("IN", range(COUNT))
    topology = Topology("copy", guarantee="exactly_once", checkpoint_interval=0.2)
    source = topology.spout("source", NatsSpout(server.url, "IN", fields={"n": int}, follow=False))
    rows = topology.bolt("throttle", Throttle(tmp_path / "released", ["n"]), inputs=source)
    rows.into(NatsSink(server.url, "OUT", "OUT.a"), name="sink", tasks=2)
    with start(topology) as handle:
        disturb(cluster, handle, server, tmp_path / "released")
        result = handle.wait(timeout=120)
    assert result.restarts["sink"] and result.restarts["source"]
    assert sorted(json.loads(one.data)["n"] for one in server.read("OUT")) == list(range(COUNT))


def test_mqtt_to_mqtt_through_kills_and_a_restart(cluster, mosquitto, tmp_path):
    server, found = mosquitto, set()
    server.listen("out")
    topology = Topology("copy")
    spout = MqttSpout(server.url, "in", fields={"n": int}, max_in_flight=500)
    source = topology.spout("source", spout)
    rows = topology.bolt("throttle", Throttle(tmp_path / "released", ["n"]), inputs=source)
    rows.into(MqttSink(server.url, "out/a"), name="sink", tasks=2)

    def has_all():
        found.update(json.loads(one.payload)["n"] for one in server.read("out"))
        return found == set(range(COUNT))

    with start(topology) as handle:
        until(lambda: handle.status().state == "running")
        server.send("in", range(COUNT))
        disturb(cluster, handle, server, tmp_path / "released")
        until(has_all)
        restarts = handle.status().restarts
    assert restarts["sink"] and restarts["source"]
