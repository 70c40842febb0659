"""Runs streamparse topologies, with their components hosted inside the tasks.

streamparse itself is an extra, so these modules import it only when they are used.
"""

from .convert import from_streamparse

__all__ = ["from_streamparse"]
