"""The spout and the sink for Apache Kafka. confluent-kafka is imported only when one is built."""

from .avro.format import Avro
from .debezium.format import Debezium
from .sink import KafkaSink
from .spout import KafkaSpout

__all__ = ["Avro", "Debezium", "KafkaSink", "KafkaSpout"]
