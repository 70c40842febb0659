"""Apache Kafka, through confluent-kafka. That is imported only once a connector is built."""

from .sink import KafkaSink
from .spout import KafkaSpout

__all__ = ["KafkaSink", "KafkaSpout"]
