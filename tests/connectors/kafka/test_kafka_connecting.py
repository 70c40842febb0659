"""What the Kafka connectors say of a wrong address, topic or password."""

import logging

import pytest
from kafka_broker import PASSWORD
from kafka_parts import reading
from parts import numbers
from ports import free_ports

from rainband.actors import simulate
from rainband.topology import TopologyFailed
from rainband.topology.connectors.kafka import KafkaSink, KafkaSpout

pytestmark = pytest.mark.xdist_group("kafka")  # the files that share the broker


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
