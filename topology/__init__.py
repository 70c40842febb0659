"""What you write: spouts, bolts, and the topology that joins them."""

from .builder import Topology
from .core.batches import Batch
from .core.components import Bolt, Spout
from .core.concurrent import AsyncBolt, BatchBolt
from .core.errors import EmitError, TopologyError, TopologyFailed
from .core.groupings import Grouping
from .core.list_spout import ListSpout
from .core.retry import Retry
from .core.stateful import Sink, StatefulBolt
from .core.tuples import Tuple
from .operators import agg
from .operators.folds import Window
from .operators.windows import Counted, Session, Sliding, Tumbling
from .streams import Stream

__all__ = [
    "AsyncBolt",
    "Batch",
    "BatchBolt",
    "Bolt",
    "Counted",
    "EmitError",
    "Grouping",
    "ListSpout",
    "Retry",
    "Session",
    "Sink",
    "Sliding",
    "Spout",
    "StatefulBolt",
    "Stream",
    "Topology",
    "TopologyError",
    "TopologyFailed",
    "Tumbling",
    "Tuple",
    "Window",
    "agg",
]
