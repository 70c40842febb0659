"""What you write: spouts, bolts, and the topology that joins them."""

from .builder import Topology
from .components.asynchronous import AsyncBolt
from .components.base import Bolt, Spout
from .components.batch import Batch, BatchBolt, Block
from .components.chain_spout import ChainSpout
from .components.containers.long_list import LongList
from .components.containers.schedule import Schedule
from .components.grouping import Grouping
from .components.list_spout import ListSpout
from .components.retry import Retry
from .components.stateful import Sink, StatefulBolt
from .components.tables import TableFields
from .core.errors import EmitError, TopologyError, TopologyFailed
from .core.sizing import Auto
from .core.tuples import Tuple
from .operators import agg
from .operators.folds import Window
from .operators.windows.kinds import Calendar, Counted, Session, Sliding, Tumbling
from .streams import Stream, Table

__all__ = [
    "AsyncBolt",
    "Auto",
    "Batch",
    "BatchBolt",
    "Block",
    "Bolt",
    "Calendar",
    "ChainSpout",
    "Counted",
    "EmitError",
    "Grouping",
    "ListSpout",
    "LongList",
    "Retry",
    "Schedule",
    "Session",
    "Sink",
    "Sliding",
    "Spout",
    "StatefulBolt",
    "Stream",
    "Table",
    "TableFields",
    "Topology",
    "TopologyError",
    "TopologyFailed",
    "Tumbling",
    "Tuple",
    "Window",
    "agg",
]
