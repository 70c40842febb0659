"""What you write: spouts, bolts, and the topology that joins them."""

from .builder import Topology
from .core.components import Bolt, Spout
from .core.errors import EmitError, TopologyError, TopologyFailed
from .core.groupings import Grouping
from .core.list_spout import ListSpout
from .core.retry import Retry
from .core.stateful import Sink, StatefulBolt
from .core.streams import Stream
from .core.tuples import Tuple

__all__ = [
    "Bolt",
    "EmitError",
    "Grouping",
    "ListSpout",
    "Retry",
    "Sink",
    "Spout",
    "StatefulBolt",
    "Stream",
    "Topology",
    "TopologyError",
    "TopologyFailed",
    "Tuple",
]
