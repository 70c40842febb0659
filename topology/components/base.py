"""Spouts and bolts: the classes that users extend."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from ..core.errors import EmitError
from ..core.metrics import Metrics
from ..core.rows import with_ids
from ..core.times import Instant
from ..core.tuples import Tuple
from .context import Anchors, BoltServices, PartitionState, Services, SpoutServices, Task, Values
from .tables import CHANGES, TRUNCATES

Outputs = Sequence[str] | type | Mapping[str, Sequence[str] | type]
C = TypeVar("C", bound=type)

_BASE_CLASSES: set[type] = set()


def base_class(cls: C) -> C:
    """Marks a class whose callbacks are only defaults, which `overrides` must not count."""
    _BASE_CLASSES.add(cls)
    return cls


class _NotRunning:
    """Stands in for an attribute that a component has only while it runs in a task."""

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self
        raise AttributeError(
            f"this {owner.__name__} is not running in a task. Use self.task, self.log and emit "
            "from open() onwards, and test a component with simulate()."
        )


NOT_RUNNING: Any = _NotRunning()


@base_class
class Component:
    """The base of spouts and bolts.

    A component is built in the driver and pickled, and each task gets a copy of its own. All its
    callbacks run on one thread.
    """

    outputs: Outputs = ()
    """The fields of the default stream, or `{"stream": fields}`.

    Fields are a list of names, a record class, or a `TableFields`.
    """

    on_driver_node: bool = False
    """Whether the tasks must run on the driver's node, for example to reach its files."""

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

    def output_types(self) -> Mapping[str, object]:
        """Returns the types of the default stream's fields, as far as they are known.

        A query and a sink with a schema go by them. A type is an annotation, such as `int` or
        `list[str]`, or a `pyarrow.DataType`. A record class in `outputs` gives its own.
        """
        return {}

    def now(self) -> float:
        """Returns the seconds since the epoch. In a simulation, it reads the virtual clock."""
        return self._output_collector.now()

    def sleep(self, seconds: float) -> None:
        """Waits. Unlike `time.sleep`, a stop or a rollback cuts the wait short.

        Args:
            seconds: how long to wait.
        """
        self._output_collector.sleep(seconds)

    def set_problem(self, problem: str | None) -> None:
        """Shows in the status what hinders this task, such as a server that is down.

        Args:
            problem: the text to show, or None once the problem is over.
        """
        self._output_collector.set_problem(problem)


@base_class
class Spout(Component):
    """A source of tuples.

    A spout that overrides `positions` and `seek` can rewind, and so loses nothing in a crash.
    """

    backlog_in_bytes: bool = False
    """Whether `backlog` counts bytes. Otherwise `Auto` takes it to count tuples."""

    _output_collector: SpoutServices

    def next_tuple(self) -> None:
        """Emits a tuple or a few, and returns.

        A call that emits nothing means that nothing is ready, and the next call comes after a
        short pause. So skip unwanted records within one call.
        """
        raise NotImplementedError

    def emit(
        self, values: Values, *, id: Any = None, stream: str | None = None, partition: Any = None
    ) -> None:
        """Sends a tuple. It waits if the topology is behind.

        Args:
            values: a value for each field, in order or by name.
            id: anything that identifies the tuple. It comes back in `ack` or `fail`.
            stream: one of the streams in `outputs`. By default, the default stream.
            partition: the part of the source that the tuple came from, such as a file. Each
                partition has a watermark of its own.
        """
        self._output_collector.emit(values, id, stream, partition)

    def emit_many(
        self,
        rows: Iterable[Values],
        *,
        ids: Iterable[Any] | None = None,
        stream: str | None = None,
        partition: Any = None,
    ) -> None:
        """Sends several tuples, as `emit` in a loop does, but with no Python call for each.

        Args:
            rows: the values of each tuple.
            ids: an id for each tuple, as in `emit`.
            stream: as in `emit`.
            partition: as in `emit`.
        """
        options: dict[str, Any] = _given(stream=stream, partition=partition)
        if ids is None:
            for values in rows:
                self.emit(values, **options)
        else:
            for values, id in with_ids(rows, ids):
                self.emit(values, id=id, **options)

    def wants_batches(self) -> bool:
        """Returns whether only queries read the spout, so that `offer_batch` may succeed."""
        if overrides(self, "emit") and "emit" not in vars(self):
            return False  # each row must pass through the spout's own `emit`
        return self._output_collector.wants_batches()

    def offer_batch(self, batch: Any, *, partition: Any = None) -> bool:
        """Hands an Arrow batch whole to the queries that read the spout, if nothing else does.

        Returns whether it did. If not, nothing has been sent, so emit the batch's rows instead.

        Args:
            batch: a `pyarrow.RecordBatch` with the fields of the default stream.
            partition: as in `emit`.
        """
        return self.wants_batches() and self._output_collector.offer_batch(batch, partition)

    def emit_direct(
        self,
        task_id: int,
        values: Values,
        *,
        id: Any = None,
        stream: str | None = None,
        partition: Any = None,
    ) -> None:
        """Sends a tuple to one task of a bolt that subscribes with `.direct()`.

        Args:
            task_id: the receiving task, one of `self.task.tasks_of(bolt)`.
            values: as in `emit`.
            id: as in `emit`.
            stream: as in `emit`.
            partition: as in `emit`.
        """
        self._output_collector.emit_direct(task_id, values, id, stream, partition)

    def emit_change(
        self,
        op: Literal["upsert", "delete", "truncate"],
        values: Sequence[Any],
        *,
        unchanged: Sequence[str] = (),
        old_key: Sequence[Any] | None = None,
        version: Any = None,
        partition: Any = None,
    ) -> None:
        """Sends a change to the table of a spout whose `outputs` is a `TableFields`.

        Args:
            op: "upsert" replaces the row of its key, "delete" removes it, and "truncate" removes
                every row.
            values: a value for each field, in order. A delete needs only its key and its event
                time, and a truncate only its time. The rest may be None.
            unchanged: the fields of an upsert that keep the values which the row has.
            old_key: the key's values, if `unchanged` refers to the row of another key. The step
                that keeps the table must then have one task.
            version: plain data that orders the change against truncates. A truncate with a version
                spares the rows whose last change has that or a greater one, and drops any change
                with a smaller one that arrives after it.
            partition: as in `emit`.
        """
        if op not in ("upsert", "delete", "truncate"):
            raise EmitError(f"op must be 'upsert', 'delete' or 'truncate', not {op!r}.")
        stream = TRUNCATES if op == "truncate" else CHANGES
        change = op, version, unchanged, old_key
        self.emit([*values, change], stream=stream, partition=partition)

    def reject(self, record: Any, error: Exception, *, id: Any = None) -> None:
        """Sends an unreadable record to the `errors` stream, or raises if nothing subscribes.

        Args:
            record: what was read, for the dead letter.
            error: why the record cannot be used.
            id: as in `emit`. It comes back in `ack` when the dead letter has been processed.
        """
        self._output_collector.reject(record, error, id)

    def ask_for_checkpoint(self) -> None:
        """Has the next checkpoint begin as soon as it can, for a source that waits for acks."""
        self._output_collector.ask_for_checkpoint()

    def mark_partition(self, partition: Any, state: PartitionState) -> None:
        """Says how far a partition has been read, which decides if it holds the watermark back.

        A partition that is never marked counts as caught up whenever `next_tuple` emits nothing.

        Args:
            partition: the partition, as it is given to `emit`.
            state: "behind" (unread, blocked or disconnected) always holds the watermark back,
                "caught_up" holds it until `idle_after` has passed, and "ended" never does.
        """
        self._output_collector.mark_partition(partition, state)

    def partition_time(self, partition: Any) -> float | None:
        """Returns the greatest event time so far in a partition, in epoch seconds.

        A spout that reads its earliest partition next keeps the watermark moving, and so keeps
        windows and joins small. The result is `-math.inf` until a time is known, and None if the
        topology takes no event time from this spout. If a later step takes the time, such as
        `with_time`, the result lags by some milliseconds.

        Args:
            partition: the partition, as it is given to `emit`.
        """
        return self._output_collector.partition_time(partition)

    def agree(self, proposals: Mapping[int, int]) -> dict[int, int]:
        """Returns, for each key, the value that any task of this spout proposed first in this run.

        Tasks that find new partitions at different moments use it to agree on which of them reads
        each. It waits for the coordinator, so propose many keys at once, and keep the answers. The
        coordinator remembers the last 250,000 keys. A later run starts with none, so save the
        values in `positions()`, and propose those.

        Args:
            proposals: a value for each key. Both are ints, such as hashes.
        """
        return self._output_collector.agree(proposals)

    def end(self) -> None:
        """Says that this task's input is over, so `next_tuple` need not be called again."""
        self._output_collector.end()

    def ack(self, id: Any) -> None:
        """Runs when a tuple, and every tuple that was made from it, has been processed.

        Args:
            id: the id that was given to `emit`.
        """

    def fail(self, id: Any) -> None:
        """Runs when a tuple has failed. Override it to replay the tuple yourself.

        Emit the tuple here, or queue it. If this emits nothing, `next_tuple` runs again even
        after `end`.

        Args:
            id: the id that was given to `emit`.
        """

    def activate(self) -> None:
        """Runs before the first call of `next_tuple`, and again after each pause."""

    def deactivate(self) -> None:
        """Runs when the topology is paused or starts to drain."""

    def positions(self) -> dict[Any, Any]:
        """Returns where to resume each partition of this task: just after what it has emitted."""
        return {}

    def backlog(self) -> float | None:
        """Returns how much of this task's input is unread, in records or bytes, for the status."""
        return None

    def seek(self, positions: dict[Any, Any]) -> None:
        """Goes back to saved positions. It runs after `open`.

        Args:
            positions: the saved `positions()` of all the component's tasks, merged. Start a
                partition that is absent from its beginning.
        """

    def committed(self, positions: dict[Any, Any]) -> None:
        """Runs when no fault in this run can rewind the task to before some earlier positions.

        It runs between calls of `next_tuple`, and not for every result of `positions()`.

        Args:
            positions: what this task's `positions()` returned then.
        """


@base_class
class Bolt(Component):
    """A step that takes tuples, and may emit others."""

    auto_ack: bool = True
    """Whether the input is acked when `process` returns. If not, call `ack` or `fail`."""

    _output_collector: BoltServices

    def process(self, tup: Tuple) -> Any:
        """Handles one tuple. What it emits is anchored to that tuple, and has its event time.

        Args:
            tup: the input.
        """
        raise NotImplementedError

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        """Returns the function that is called for each tuple, which by default is `process`.

        It runs once, after `open`. Override it to choose a function by the bolt's settings, or to
        save a call for each tuple with a closure or compiled code. A `BatchBolt` or an
        `AsyncBolt` does not use it.
        """
        return self.process

    def emit(
        self,
        values: Values,
        *,
        stream: str | None = None,
        anchors: Anchors = None,
        time: Instant | Tuple | None = None,
    ) -> None:
        """Sends a tuple. It waits if the next step is behind.

        Args:
            values: a value for each field, in order or by name.
            stream: one of the streams in `outputs`. By default, the default stream.
            anchors: the inputs that fail if this tuple fails. By default, the current input.
            time: the tuple's event time, or an earlier input whose time and lateness it takes.
                By default, those of its latest anchor.
        """
        self._output_collector.emit(values, stream, anchors, time)

    def emit_delete(
        self, values: Values, *, stream: str | None = None, time: Instant | Tuple | None = None
    ) -> None:
        """Sends a tuple that removes a row from a table, which `TableFields` has declared.

        Args:
            values: a value for each field. Only those of the key count, so the rest may be None.
            stream: as in `emit`.
            time: as in `emit`.
        """
        self._output_collector.emit_delete(values, stream, time)

    def emit_many(
        self,
        rows: Iterable[Values],
        *,
        stream: str | None = None,
        anchors: Anchors = None,
        time: Instant | None = None,
    ) -> None:
        """Sends several tuples, as `emit` in a loop does, but with no Python call for each.

        Args:
            rows: the values of each tuple.
            stream: as in `emit`.
            anchors: as in `emit`.
            time: as in `emit`.
        """
        options = _given(stream=stream, anchors=anchors, time=time)
        for values in rows:
            self.emit(values, **options)

    def emit_direct(
        self,
        task_id: int,
        values: Values,
        *,
        stream: str | None = None,
        anchors: Anchors = None,
        time: Instant | None = None,
    ) -> None:
        """Sends a tuple to one task of a bolt that subscribes with `.direct()`.

        Args:
            task_id: the receiving task, one of `self.task.tasks_of(bolt)`.
            values: as in `emit`.
            stream: as in `emit`.
            anchors: as in `emit`.
            time: as in `emit`.
        """
        self._output_collector.emit_direct(task_id, values, stream, anchors, time)

    def ack(self, tup: Tuple) -> None:
        """Says that the bolt is done with a tuple.

        Args:
            tup: a tuple that `process` was given.
        """
        self._output_collector.ack(tup)

    def fail(self, tup: Tuple) -> None:
        """Has the spout replay a tuple's source. Under checkpoints, makes the tuple an error.

        Args:
            tup: a tuple that `process` was given.
        """
        self._output_collector.fail(tup)

    def reject(self, record: Any, error: Exception) -> None:
        """Sends a record to the `errors` stream and carries on, or raises if nothing subscribes.

        Args:
            record: what could not be handled, for the dead letter.
            error: why it could not. This is what is raised.
        """
        self._output_collector.reject(record, error)

    def reset_timeout(self, tup: Tuple) -> None:
        """Gives a tuple a whole `message_timeout` again.

        Args:
            tup: a tuple that the bolt holds and has not acked.
        """
        self._output_collector.reset_timeout(tup)

    def current_watermark(self) -> float:
        """Returns the watermark in epoch seconds. A tuple with an earlier time is late."""
        return self._output_collector.current_watermark()

    def count_late_tuple(self) -> None:
        """Adds one to the step's `late` count in the status, for a tuple that came too late."""
        self._output_collector.count_late_tuple()

    def on_tick(self) -> None:
        """Runs every `tick` seconds, between tuples."""

    def on_watermark(self, time: float) -> None:
        """Runs when the watermark has moved.

        Args:
            time: the new watermark in epoch seconds, which is `math.inf` at the end of input.
        """

    def flush(self) -> None:
        """Runs when a spout or a checkpoint waits for the tuples that the bolt holds."""

    def finish(self) -> None:
        """Runs once, when all inputs have ended. It may emit."""


def _given(**options: Any) -> dict[str, Any]:
    """Leaves out the defaults, since a subclass's own `emit` may take fewer arguments."""
    return {name: value for name, value in options.items() if value is not None}


def overrides(component: Component, method: str) -> bool:
    """Whether the component has its own `method`, and not the default of a base class."""
    bases = _BASE_CLASSES.intersection(type(component).__mro__)
    function = getattr(getattr(component, method), "__func__", None)
    return function is None or all(function is not vars(cls).get(method) for cls in bases)


def task_log(component: str, index: int) -> logging.Logger:
    return logging.getLogger(f"rainband.{component}.{index}")


def attach(component: Component, task: Task, collector: Services, metrics: Metrics) -> None:
    """Joins a component to the task that runs it."""
    attributes = {"task": task, "_output_collector": collector}
    attributes["log"] = task_log(task.component, task.index)
    if not hasattr(component, "metrics"):  # the user may have taken the name for something else
        attributes["metrics"] = metrics
    for method in ("emit", "emit_many", "emit_direct", "emit_delete"):
        attached = "_output_collector" in vars(component) and method in vars(component)
        if method == "emit_many" and "emit" not in attributes:
            continue  # each row must pass through the component's own `emit`
        if hasattr(collector, method) and (attached or not overrides(component, method)):
            attributes[method] = getattr(collector, method)  # saves a Python call per tuple
    for name, value in attributes.items():
        object.__setattr__(component, name, value)  # also works on a frozen dataclass
    # Unpickling leaves a dict that shares its keys with the class, and the interpreter reads
    # `self.x` from such a dict slowly. Copying the dict makes a word count a tenth faster.
    object.__setattr__(component, "__dict__", dict(vars(component)))
