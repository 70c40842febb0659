"""What a component needs from the engine that runs it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from ..core.graph import Graph
from ..core.times import Instant
from ..core.tuples import Tuple

Values = Sequence[Any] | Mapping[str, Any] | Tuple
Anchors = Sequence[Tuple] | Tuple | None
PartitionState = Literal["behind", "caught_up", "ended"]
TimerClock = Literal["event", "wall"]


@dataclass(frozen=True)
class Task:
    """Which task a component is running as: number `index` of the `count` in `component`.

    `incarnation` grows each time the task is opened, from run to run too. A sink can give it to
    the system that it writes to, to fence off its predecessors. `reopened` says that the run was
    already under way, so a server that does not answer is down rather than misnamed. `resumed`
    says that the run began from a checkpoint or a savepoint.
    """

    id: int
    index: int
    count: int
    component: str
    incarnation: int
    topology: str
    reopened: bool
    resumed: bool
    _graph: Graph = field(repr=False, compare=False)

    def tasks_of(self, name: str) -> list[int]:
        """The ids of a component's tasks, in order."""
        steps = self._graph.steps
        if name not in steps:
            raise KeyError(f"no component {name!r}; there are {list(steps)}")
        return list(steps[name].tasks)


class Services(Protocol):
    """Storm's output collector. Call it only from the component's own callbacks."""

    def now(self) -> float: ...

    def sleep(self, seconds: float) -> None: ...

    def set_problem(self, problem: str | None) -> None: ...

    def ask_for_checkpoint(self) -> None: ...

    def respond(
        self, request: int, results: list[Any], error: str | None, many: bool = False
    ) -> None: ...

    def last_targets(self, stream: str | None) -> list[int]: ...

    def wait_for(self, descriptor: int, seconds: float) -> None: ...

    def report_crash(self, cause: str) -> None: ...


class SpoutServices(Services, Protocol):
    def emit(
        self, values: Values, id: Any = None, stream: str | None = None, partition: Any = None
    ) -> None: ...

    def emit_direct(
        self,
        task_id: int,
        values: Values,
        id: Any = None,
        stream: str | None = None,
        partition: Any = None,
    ) -> None: ...

    def reject(self, record: Any, error: Exception) -> None: ...

    def mark_partition(self, partition: Any, state: PartitionState) -> None: ...

    def end(self) -> None: ...


class BoltServices(Services, Protocol):
    def emit(
        self,
        values: Values,
        stream: str | None = None,
        anchors: Anchors = None,
        time: Instant | None = None,
    ) -> None: ...

    def emit_direct(
        self,
        task_id: int,
        values: Values,
        stream: str | None = None,
        anchors: Anchors = None,
        time: Instant | None = None,
    ) -> None: ...

    def ack(self, tup: Tuple) -> None: ...

    def fail(self, tup: Tuple) -> None: ...

    def reset_timeout(self, tup: Tuple) -> None: ...

    def reject(self, record: Any, error: Exception) -> None: ...

    def current_watermark(self) -> float: ...

    def has_error_subscriber(self) -> bool: ...


class TimerService(Protocol):
    def set(self, key: Any, at: Instant, name: str, clock: TimerClock) -> None: ...

    def cancel(self, key: Any, name: str) -> None: ...
