"""The spout and the sink for MQTT 5."""

from .sink import MqttSink
from .spout import MqttSpout

__all__ = ["MqttSink", "MqttSpout"]
