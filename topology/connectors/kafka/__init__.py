"""The spout and the sink for Apache Kafka. confluent-kafka is imported only when one is built."""

from .sink import KafkaSink
from .spout import KafkaSpout

__all__ = ["KafkaSink", "KafkaSpout"]
