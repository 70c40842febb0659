"""The spout and the sink for Redis Streams."""

from .sink import RedisStreamSink
from .spout import RedisStreamSpout

__all__ = ["RedisStreamSink", "RedisStreamSpout"]
