"""The checks that every spout and sink must pass, for Rainband's connectors and for your own."""

from .sinks import SinkSuite
from .spouts import SpoutSuite

__all__ = ["SinkSuite", "SpoutSuite"]
