"""What a component knows of its task, and the services that the engine gives it."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from ..core.graph import DEFAULT, Graph
from ..core.times import Instant
from ..core.tuples import Tuple
from .containers.schedule import Schedule

Values = Any  # a sequence, a mapping, a `Tuple`, or an instance of a record class
Anchors = Sequence[Tuple] | Tuple | None
PartitionState = Literal["behind", "caught_up", "ended"]
TimerClock = Literal["event", "wall"]


@dataclass(frozen=True)
class Task:
    """Describes the task that a component is running in.

    Attributes:
        id: the task's number within the topology.
        index: its number among the `count` tasks of the step called `component`.
        incarnation: grows each time the task is opened, from run to run too. A sink can give it
            to the system that it writes to, to fence off its predecessors.
        topology: the topology's name.
        reopened: whether the run was already under way. If so, a server that does not answer is
            down, and not misnamed.
        resumed: whether the run began from a checkpoint or a savepoint.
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

    @property
    def _consulted(self) -> set[str]:
        """The steps whose tasks the component has asked for. Resizing one of them reopens it."""
        found: set[str] = vars(self).setdefault("_consulted", set())
        return found

    def tasks_of(self, name: str) -> list[int]:
        """Returns the ids of a step's tasks, in order.

        Args:
            name: the step's name.
        """
        steps = self._graph.steps
        if name not in steps:
            raise KeyError(f"no component {name!r}; there are {list(steps)}")
        self._consulted.add(name)
        return list(steps[name].tasks)

    def has_subscribers(self, stream: str = DEFAULT) -> bool:
        """Returns whether any step, or `collect=`, reads one of this component's streams.

        Args:
            stream: the stream's name.
        """
        readers = self._graph.subscribers(self.component)
        return any(bolt.inputs[index].stream == stream for bolt, index in readers)

    def input_fields(self) -> tuple[str, ...]:
        """Returns the fields that all of a bolt's inputs have, in the order of the first."""
        steps = self._graph.steps
        each = [steps[i.component].streams[i.stream] for i in steps[self.component].inputs]
        return tuple(name for name in next(iter(each), ()) if all(name in one for one in each))

    def order_matters(self) -> bool:
        """Returns whether a later step keeps the last of each key's tuples, as a table does.

        A spout should then read each part of its source in order, in one task.
        """
        step = self._graph.steps[self.component]
        return step.feeds_upserts is not None or step.name in self._graph.loading

    def table_key(self, tup: Tuple) -> tuple[str, ...] | None:
        """Returns the fields of a table's key, or None if the tuple is from a plain stream.

        Args:
            tup: a tuple that the bolt was given.
        """
        origin, inputs = (tup._component, tup._stream), self._graph.steps[self.component].inputs
        step, stream = next(((i.component, i.stream) for i in inputs if i.origin == origin), origin)
        shape = self._graph.steps[step].tables.get(stream)
        return shape.key if shape else None


def _read_count(task: Task) -> Any:
    task._consulted.add(task.component)
    return vars(task)["count"]


# `count` stays a field of the dataclass, so it becomes a property only after the class is made.
Task.count = property(_read_count, lambda task, count: vars(task).update(count=count))  # type: ignore[assignment]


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
    requests: deque[tuple[int, Any]]  # for a `DrpcSpout`: each waiting call's id and arguments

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

    def wants_batches(self) -> bool: ...

    def offer_batch(self, batch: Any, partition: Any) -> bool: ...

    def reject(self, record: Any, error: Exception, id: Any) -> None: ...

    def mark_partition(self, partition: Any, state: PartitionState) -> None: ...

    def partition_time(self, partition: Any) -> float | None: ...

    def agree(self, proposals: Mapping[int, int]) -> dict[int, int]: ...

    def end(self) -> None: ...


class BoltServices(Services, Protocol):
    def emit(
        self,
        values: Values,
        stream: str | None = None,
        anchors: Anchors = None,
        time: Instant | Tuple | None = None,
    ) -> None: ...

    def emit_delete(
        self, values: Values, stream: str | None = None, time: Instant | Tuple | None = None
    ) -> None: ...

    def emit_direct(
        self,
        task_id: int,
        values: Values,
        stream: str | None = None,
        anchors: Anchors = None,
        time: Instant | None = None,
    ) -> None: ...

    def emit_block(self, block: Any) -> None: ...

    def ack(self, tup: Tuple) -> None: ...

    def fail(self, tup: Tuple) -> None: ...

    def reset_timeout(self, tup: Tuple) -> None: ...

    def reject(self, record: Any, error: Exception) -> None: ...

    def current_watermark(self) -> float: ...

    def count_late_tuple(self) -> None: ...

    def has_error_subscriber(self) -> bool: ...


class StateService(Protocol):
    def make_schedule(self) -> Schedule: ...

    def make_cache(self) -> dict[Any, Any]: ...


class TimerService(Protocol):
    def set(self, key: Any, at: Instant, name: str, clock: TimerClock) -> None: ...

    def get(self, key: Any, name: str) -> Instant | None: ...

    def cancel(self, key: Any, name: str) -> None: ...
