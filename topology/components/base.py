"""Spouts and bolts: the classes that users extend."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..core.graph import Graph
from ..core.metrics import Metrics
from ..core.times import Instant
from ..core.tuples import Tuple
from .context import Anchors, BoltServices, PartitionState, Services, SpoutServices, Task, Values

Outputs = Sequence[str] | Mapping[str, Sequence[str]]

_BASE_MODULES = (__name__, f"{__package__}.stateful", f"{__package__}.asynchronous")


class _NotRunning:
    """Stands in for what only a task has."""

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self
        raise AttributeError(
            f"this {owner.__name__} is not running in a task. Use self.task, self.log and emit "
            "from open() onwards, and test a component with simulate()."
        )


NOT_RUNNING: Any = _NotRunning()


class Component:
    """What spouts and bolts share.

    A component is built in the driver and pickled; each task gets a copy of its own. All its
    callbacks run on one thread.
    """

    outputs: Outputs = ()
    """The fields of the default stream, or `{"stream": [fields]}`."""

    on_driver_node: bool = False
    """Whether its tasks must run on the driver's node, as for files that only it has."""

    task: Task = NOT_RUNNING
    log: logging.Logger = NOT_RUNNING
    metrics: Metrics = NOT_RUNNING
    _output_collector: Services = NOT_RUNNING

    def open(self) -> Any:  # not None, so that an AsyncBolt's may be async
        """Runs first, in the task. Make connections and load models here.

        After a rollback or a rebalance, this copy is closed and a fresh one is opened.
        """

    def close(self) -> Any:
        """Runs last, unless the process is killed or `open` raised."""

    def now(self) -> float:
        """Seconds since the epoch; in a simulation, by the virtual clock."""
        return self._output_collector.now()

    def sleep(self, seconds: float) -> None:
        """Waits. Unlike `time.sleep`, it is cut short by a stop or a rollback."""
        self._output_collector.sleep(seconds)

    def set_problem(self, problem: str | None) -> None:
        """Has the status show what hinders this task, such as a server that is down, until None."""
        self._output_collector.set_problem(problem)


class Spout(Component):
    """A source of tuples.

    One that can rewind overrides `positions` and `seek`, and then loses nothing in a crash.
    """

    _output_collector: SpoutServices

    def next_tuple(self) -> None:
        """Emits a tuple or a few, and returns.

        A call that emits nothing means that nothing is ready, and the next comes after a short
        nap. So skip unwanted records within one call.
        """
        raise NotImplementedError

    def emit(
        self, values: Values, *, id: Any = None, stream: str | None = None, partition: Any = None
    ) -> None:
        """Sends a tuple, waiting if the topology is behind. `id` comes back in `ack` or `fail`.

        Each `partition` has a watermark of its own.
        """
        self._output_collector.emit(values, id, stream, partition)

    def emit_direct(
        self,
        task_id: int,
        values: Values,
        *,
        id: Any = None,
        stream: str | None = None,
        partition: Any = None,
    ) -> None:
        """Sends a tuple to one task of a bolt that subscribes with `.direct()`."""
        self._output_collector.emit_direct(task_id, values, id, stream, partition)

    def reject(self, record: Any, error: Exception) -> None:
        """Sends an unreadable record to `errors`, or fails the run if nothing subscribes."""
        self._output_collector.reject(record, error)

    def mark_partition(self, partition: Any, state: PartitionState) -> None:
        """Says how a partition stands, which decides whether it holds back the watermark.

        One that is "behind" (unread, blocked or disconnected) always does, one that is "caught_up"
        does for `idle_after`, and one that has "ended" never does. A partition that was never
        marked is caught up from when `next_tuple` emits nothing.
        """
        self._output_collector.mark_partition(partition, state)

    def end(self) -> None:
        """Says that this task's input is over, so that `next_tuple` need not be called again."""
        self._output_collector.end()

    def ack(self, id: Any) -> None:
        """The tuple emitted with this id is done with, and so is all that came of it."""

    def fail(self, id: Any) -> None:
        """The tuple emitted with this id failed. Override this to replay it yourself.

        Emit it here, or queue it: if this emits nothing, `next_tuple` runs again even after `end`.
        """

    def activate(self) -> None:
        """`next_tuple` is about to be called, for the first time or after a pause."""

    def deactivate(self) -> None:
        """The topology is paused or draining."""

    def positions(self) -> dict[Any, Any]:
        """Where to resume each partition that this task owns, just after what it has emitted."""
        return {}

    def backlog(self) -> float | None:
        """How much of this task's input is yet to be read, in records or bytes, for the status."""
        return None

    def seek(self, positions: dict[Any, Any]) -> None:
        """Runs after `open`, with the saved positions of all the component's tasks.

        A partition that is absent has no saved position: start it from its beginning.
        """

    def committed(self, positions: dict[Any, Any]) -> None:
        """No fault in this run can now rewind the task to before these, its earlier `positions()`.

        It runs between calls of `next_tuple`, and may skip some.
        """

    def _arrange_graph(
        self, name: str, graph: Graph, code: dict[str, Any]
    ) -> tuple[Graph, Component]:
        """Lets a spout add streams of its own to the graph. Returns the component to run, too."""
        return graph, self

    def _take_request(self, request: int, args: Any) -> None:
        """For one that serves a function. It may run inside `emit`, so it only takes note."""


class Bolt(Component):
    """A step that takes tuples, and may emit others."""

    auto_ack: bool = True
    """Whether the input is acked when `process` returns. If not, call `ack` or `fail`."""

    _output_collector: BoltServices

    def process(self, tup: Tuple) -> Any:
        """Handles one tuple. What it emits is anchored to `tup` and inherits its time."""
        raise NotImplementedError

    def emit(
        self,
        values: Values,
        *,
        stream: str | None = None,
        anchors: Anchors = None,
        time: Instant | None = None,
    ) -> None:
        """Sends a tuple, waiting if the next step is behind. If it fails, so do its anchors."""
        self._output_collector.emit(values, stream, anchors, time)

    def emit_direct(
        self,
        task_id: int,
        values: Values,
        *,
        stream: str | None = None,
        anchors: Anchors = None,
        time: Instant | None = None,
    ) -> None:
        """Sends a tuple to one task of a bolt that subscribes with `.direct()`."""
        self._output_collector.emit_direct(task_id, values, stream, anchors, time)

    def ack(self, tup: Tuple) -> None:
        """Says that the bolt is done with `tup`."""
        self._output_collector.ack(tup)

    def fail(self, tup: Tuple) -> None:
        """Has the spout replay what `tup` came from. Under checkpoints, makes `tup` an error."""
        self._output_collector.fail(tup)

    def reject(self, record: Any, error: Exception) -> None:
        """Sends a record to `errors` and carries on, or raises `error` if nothing subscribes."""
        self._output_collector.reject(record, error)

    def reset_timeout(self, tup: Tuple) -> None:
        """Gives a held tuple a whole `message_timeout` again."""
        self._output_collector.reset_timeout(tup)

    def current_watermark(self) -> float:
        """In epoch seconds. A tuple with an earlier time than this is late."""
        return self._output_collector.current_watermark()

    def on_tick(self) -> None:
        """Runs every `tick` seconds, between tuples."""

    def on_watermark(self, time: float) -> None:
        """Runs when the watermark has moved to `time`, which is `math.inf` at the end of input."""

    def flush(self) -> None:
        """Asks the bolt to deal with the tuples that it holds, since a spout or a barrier waits."""

    def finish(self) -> None:
        """Runs once, when all inputs have ended. It may emit."""

    def _tuple_taker(self) -> Callable[[Tuple], object]:
        """What gets each tuple."""
        return self.process

    def _fused_flows(self) -> list[int]:
        """For the counts of fused steps: how many tuples each has passed to the next."""
        return []

    def _tap_flows(self, taps: Mapping[int, Sequence[Any]]) -> None:
        """Has fused steps, by their number, show what they pass on to those who watch them."""

    def _sole_target(self) -> str | None:
        """What it writes to, if no other step may write there."""
        return None

    def _late_tuples(self) -> int:
        return 0


def overrides(component: Component, method: str) -> bool:
    """Whether the component has a `method` other than that of Rainband's base classes."""
    bases = [cls for cls in type(component).__mro__ if cls.__module__ in _BASE_MODULES]
    function = getattr(getattr(component, method), "__func__", None)
    return function is None or all(function is not vars(cls).get(method) for cls in bases)


def task_log(component: str, index: int) -> logging.Logger:
    return logging.getLogger(f"rainband.{component}.{index}")


def attach(component: Component, task: Task, collector: Services, metrics: Metrics) -> None:
    """Joins a component to the task that runs it."""
    attributes = {"task": task, "_output_collector": collector}
    attributes["log"] = task_log(task.component, task.index)
    if not hasattr(component, "metrics"):  # or the name is in use for something of the user's
        attributes["metrics"] = metrics
    for method in ("emit", "emit_direct"):
        attached = "_output_collector" in vars(component) and method in vars(component)
        if attached or not overrides(component, method):
            attributes[method] = getattr(collector, method)  # saves a Python call per tuple
    for name, value in attributes.items():
        object.__setattr__(component, name, value)  # also works on a frozen dataclass
    # The dict that unpickling leaves shares its keys with the class, and the interpreter has no
    # fast way to read `self.x` from such a one. A copy does not, which is a tenth of a word count.
    object.__setattr__(component, "__dict__", dict(vars(component)))
