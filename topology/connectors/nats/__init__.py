"""The spout and the sink for NATS JetStream."""

from .sink import NatsSink
from .spout import NatsSpout

__all__ = ["NatsSink", "NatsSpout"]
