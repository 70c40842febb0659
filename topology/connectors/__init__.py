"""Spouts for data outside the topology."""

from .text import TextSpout

__all__ = ["TextSpout"]
