"""What a component needs from the engine that runs it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from .times import Instant
from .tuples import Tuple

Values = Sequence[Any] | Mapping[str, Any] | Tuple
Anchors = Sequence[Tuple] | Tuple | None


@dataclass(frozen=True)
class Task:
    """Which task a component is running as: number `index` of the `count` in `component`."""

    id: int
    index: int
    count: int
    component: str
    _tasks: Mapping[str, range] = field(repr=False, compare=False)

    def tasks_of(self, name: str) -> list[int]:
        """The ids of a component's tasks, in order."""
        if name not in self._tasks:
            raise KeyError(f"no component {name!r}; there are {list(self._tasks)}")
        return list(self._tasks[name])


class Collector(Protocol):
    """Storm's output collector. Call it only from the component's own callbacks."""

    def now(self) -> float: ...


class SpoutCollector(Collector, Protocol):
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

    def end(self) -> None: ...


class BoltCollector(Collector, Protocol):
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
