"""What a shell tells the coordinator, and what the coordinator asks of it.

A life is one process of one task. Each gets a new number, so that late news of an old one is
ignored.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..protocol.messages import Command, Drain, Notice, SetActive, TaskSpec
from ..protocol.reports import Report
from ..status.result import Outcome
from ..store.store import Stored, StoreFailed, StoreRequest
from ..wire.assignment import Slot
from .scheduler import Node

TICK_INTERVAL = 0.5


@dataclass(frozen=True)
class Tick:
    """Time has passed. The first one starts the run."""


@dataclass(frozen=True)
class Nodes:
    """The answer to `Survey`."""

    nodes: Sequence[Node]


@dataclass(frozen=True)
class Heard:
    life: int
    report: Report
    notices: Sequence[Notice]


@dataclass(frozen=True)
class Died:
    life: int
    cause: str
    unfit: bool = False  # no task can run on its node


@dataclass(frozen=True)
class Abort:
    """Stop now, without a drain."""


@dataclass(frozen=True)
class Lookup:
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
    function: str
    args: bytes
    timeout: float


Question = Lookup | Savepoint | Rebalance | Invoke


@dataclass(frozen=True)
class Ask:
    """Gets one `Reply` with the same number."""

    number: int
    question: Question


Event = Tick | Nodes | Heard | Died | Stored | StoreFailed | SetActive | Drain | Abort | Ask


@dataclass(frozen=True)
class Survey:
    pass


@dataclass(frozen=True)
class Launch:
    life: int
    slot: Slot
    spec: TaskSpec


@dataclass(frozen=True)
class Send:
    """Commands to one life must arrive in order."""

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
    """A line for operators, among those that the task has printed."""

    component: str
    task: int
    text: str


@dataclass(frozen=True)
class Finish:
    outcome: Outcome


Instruction = Survey | Launch | Send | Kill | Wake | Reply | Log | Finish | StoreRequest
