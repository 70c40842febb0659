"""What the Kafka connectors refuse before any task starts. These need no broker."""

import subprocess
import sys

import pytest

from rainband.topology import TopologyError
from rainband.topology.connectors.kafka import KafkaSink, KafkaSpout

HERE = "127.0.0.1:9092"


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (KafkaSpout, {"format": "avro"}, "'json', 'text', 'bytes', an Avro or a function"),
        (KafkaSpout, {"fields": "n"}, "must be a list of names"),
        (KafkaSpout, {"fields": {"n": "int"}}, "a type that JSON cannot give"),
        (KafkaSpout, {"fields": ["n"], "format": "text"}, "leave fields out"),
        (KafkaSpout, {"fields": {"n": int}, "format": eval}, "Only JSON and Avro are converted"),
        (KafkaSpout, {"include": ["ofset"]}, "Did you mean 'offset'"),
        (KafkaSpout, {"fields": ["key"], "include": ["key"]}, "{'source_key': 'key'}"),
        (KafkaSpout, {"start": "first"}, "'earliest' or 'latest'"),
        (KafkaSpout, {"start": "latest", "follow": False}, "would read nothing"),
        (KafkaSpout, {"config": {"enable.auto.commit": True}}, "not yet processed"),
        (KafkaSpout, {"config": {"topic.auto.offset.reset": "end"}}, "skip or repeat"),
        (KafkaSpout, {"config": {"group.id": "mine"}}, "group= names the group"),
        (KafkaSpout, {"config": {"fetch.max.byte": 1}}, 'No such .* "fetch.max.byte"'),
        (KafkaSink, {"config": {"linger.ms": "soon"}}, "refuses config: Invalid value"),
        (KafkaSink, {"config": {"acks": 1}}, "every replica"),
        (KafkaSink, {"config": {"transactional.id": "mine"}}, "transactional_id="),
        (KafkaSink, {"config": ["acks"]}, "must be a dict"),
        (KafkaSink, {"key": ["a", "b"]}, "the name of a field"),
        (KafkaSink, {"max_held": 0}, "1 or more"),
    ],
)
def test_a_wrong_argument_is_named_with_its_cure(kind, arguments, message):
    with pytest.raises(TopologyError, match=message):
        kind(HERE, "topic", **arguments)


@pytest.mark.parametrize("topics", ["two words", "^events.*", ["a", 1], None])
def test_a_topic_is_a_plain_name(topics):
    with pytest.raises(TopologyError, match="only letters, digits"):
        KafkaSpout(HERE, topics)


@pytest.mark.parametrize("kind", [KafkaSpout, KafkaSink])
def test_a_password_is_in_no_repr_or_error(kind):
    config = {"sasl.password": "hunter2"}
    assert repr(kind([HERE], "topic", config=config)).startswith(f"{kind.__name__}('{HERE}', ")
    with pytest.raises(TopologyError, match="goes in config") as in_url:
        kind(f"kafka://ann:hunter2@{HERE}", "topic")
    with pytest.raises(TopologyError, match=r"\*\*\*") as misplaced:
        kind(HERE, "topic", config=config | {"security.protocol": "hunter2"})
    assert "hunter2" not in f"{kind(HERE, 'topic', config=config)!r}{in_url.value}{misplaced.value}"


def test_without_the_client_it_imports_and_gives_the_install_line():
    program = (
        "import sys; sys.modules['confluent_kafka'] = None\n"
        "from rainband.topology.connectors.kafka import KafkaSpout\n"
        f"KafkaSpout({HERE!r}, 'topic')"
    )
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'Run: pip install "confluent-kafka>=' in ran.stderr
