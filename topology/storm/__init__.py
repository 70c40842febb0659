"""Compatibility with Apache Storm: streamparse, multilang, Flux and DRPC."""

from ..components.drpc import DrpcReply, DrpcSpout, RequestBolt
from ..core.errors import RequestFailed
from .flux import from_flux
from .multilang import ShellBolt, ShellSpout
from .streamparse import from_streamparse
from .wiring import stream_of

__all__ = [
    "DrpcReply",
    "DrpcSpout",
    "RequestBolt",
    "RequestFailed",
    "ShellBolt",
    "ShellSpout",
    "from_flux",
    "from_streamparse",
    "stream_of",
]
