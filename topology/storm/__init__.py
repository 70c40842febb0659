"""For those who come from Apache Storm."""

from ..core.errors import RequestFailed
from .drpc import DrpcReply, DrpcSpout, RequestBolt

__all__ = ["DrpcReply", "DrpcSpout", "RequestBolt", "RequestFailed"]
