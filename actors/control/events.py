"""The events that the coordinator takes, and the instructions that it gives back.

On Ray, `Effects` carries out the instructions; in the simulator, `World` does. A `life` is the
number of one process of one task.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from rainband.topology.core.graph import Demand

from ..protocol.messages import Command, Drain, Notice, SetActive, TaskSpec
from ..protocol.reports import Report
from ..status.result import Outcome
from ..store.folders import Files
from ..store.requests import (
    Export,
    Exported,
    Remember,
    Remembered,
    Stored,
    StoreFailed,
    StoreRequest,
    Transferring,
)
from ..wire.assignment import Slot
from .scheduler import Node

TICK_INTERVAL = 0.5

# Hears how a request has ended: its error, if it has one, and the time.
Done = Callable[[Exception | None, float], None]


@dataclass(frozen=True)
class Tick:
    """Time has passed. The first one starts the run."""


@dataclass(frozen=True)
class Nodes:
    """The answer to `Survey`. It also comes unasked, at least when Ray begins to drain a node."""

    nodes: Sequence[Node]
    can_grow: bool = False  # the cluster has an autoscaler


@dataclass(frozen=True)
class Heard:
    """A task has sent a report, and perhaps some notices."""

    life: int
    report: Report
    notices: Sequence[Notice]


@dataclass(frozen=True)
class Died:
    """A task's process is gone."""

    life: int
    cause: str
    unfit: bool = False  # no task can run on its node


@dataclass(frozen=True)
class Abort:
    """Stop now, without a drain."""


@dataclass(frozen=True)
class Lookup:
    """A query of a bolt's state, with the key pickled and hashed."""

    bolt: str
    key: bytes
    hashed: int
    as_text: bool


@dataclass(frozen=True)
class Savepoint:
    location: str


@dataclass(frozen=True)
class Rebalance:
    tasks: Mapping[str, int]


@dataclass(frozen=True)
class Invoke:
    """A call of a `DrpcSpout`'s function."""

    function: str
    args: bytes
    timeout: float


Question = Lookup | Savepoint | Rebalance | Invoke


@dataclass(frozen=True)
class Ask:
    """A user's request. The coordinator gives one `Reply` with the same number."""

    number: int
    question: Question


Event = (
    Tick | Nodes | Heard | Died | Stored | StoreFailed | Transferring | Exported | SetActive | Drain
    | Abort | Ask | Remembered
)  # fmt: skip


@dataclass(frozen=True)
class Survey:
    """Asks which nodes there are. The answer is `Nodes`."""


@dataclass(frozen=True)
class WantRoom:
    """Asks Ray's autoscaler for room for some tasks, in place of any earlier request."""

    demands: tuple[Demand, ...]


@dataclass(frozen=True)
class Launch:
    """Starts a task. Whoever carries this out adds `store`, which opens the location."""

    life: int
    slot: Slot
    spec: TaskSpec
    store: Callable[[], Files] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Send:
    """Sends a command to a task. Commands to one life must arrive in order."""

    life: int
    command: Command


@dataclass(frozen=True)
class Kill:
    life: int


@dataclass(frozen=True)
class Wake:
    """Asks for a `Tick` sooner than the next might come."""

    after: float


@dataclass(frozen=True)
class Reply:
    number: int
    value: bytes | None = None
    error: Exception | None = None


@dataclass(frozen=True)
class Log:
    """Adds a line to the task's log, for operators."""

    component: str
    task: int
    text: str
    of_program: bool = False  # it tells of a mistake, not a fault, so the simulator shows it too


@dataclass(frozen=True)
class Finish:
    outcome: Outcome


Instruction = (
    Survey | WantRoom | Launch | Send | Kill | Wake | Reply | Log | Finish | StoreRequest | Export
    | Remember
)  # fmt: skip
