"""The bolts that take part in checkpoints."""

from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

from ..core.errors import TopologyError
from ..core.times import Duration, Instant
from .base import NOT_RUNNING, Bolt, base_class
from .batch import Block
from .containers.schedule import Schedule
from .context import StateService, TimerClock, TimerService


@base_class
class StatefulBolt(Bolt):
    """A bolt whose `state`, `shared` and timers count each tuple exactly once, through any fault.

    They are restored before `open`. Other attributes start afresh.
    """

    # `state` has no NOT_RUNNING stand-in, since a descriptor on the class would slow every use.
    state: MutableMapping[Any, Any]
    """Holds anything that pickles. Key it by the `.by` key, so it can be rescaled and queried."""

    shared: MutableMapping[Any, Any] = NOT_RUNNING
    """Holds what `.all()` inputs write. Each task has a copy, and so does a task that is added."""

    state_ttl: Duration | None = None
    """How long a key of `state` lasts after it was last read or written, by the wall clock."""

    state_version: int = 0
    """Is saved with the state. Raise it when the values change form, and define `migrate`."""

    saves_changes: bool = False
    """Whether large state is saved by its changes, as under `state_memory`, and by its rules."""

    paces_sources: bool = False
    """Whether a source that is far ahead of this bolt's others in event time waits for them."""

    watermark_delay: Duration = 0
    """How far the next step's watermark stays behind, for a bolt that emits with earlier times."""

    loads_input_first: str | int | None = None
    """The key of an input to read first, as a table that is looked up; see `on_input_loaded`."""

    awaited_input: str | int | None = None
    """The key of an input whose own watermark the bolt waits for; see `on_input_watermark`."""

    unbounded_state: str | None = None
    """What the state keeps without bound, such as "a row for each key", for `describe()`."""

    keeps_to_keys: bool = False
    """Promises that `state` has only the keys of its `.by` inputs, so that none need be checked."""

    takes_blocks: bool = False
    """Whether a query may send it many rows as one `Block`; see `make_block_handler`."""

    _timer_service: TimerService = NOT_RUNNING
    _state_service: StateService = NOT_RUNNING

    def set_timer(
        self, key: Any, at: Instant, *, name: str = "", clock: TimerClock = "event"
    ) -> None:
        """Has `on_timer` run at a later time. Setting the same timer again moves it.

        Args:
            key: the key of `state` that the timer belongs to.
            at: when it is due, as a datetime or in epoch seconds.
            name: tells a key's timers apart. A key has one timer of each name.
            clock: "event" waits for the watermark to reach `at`, and "wall" for `now()`.
        """
        self._timer_service.set(key, at, name, clock)

    def get_timer(self, key: Any, *, name: str = "") -> Instant | None:
        """Returns when a timer is due, just as that was given to `set_timer`, or None.

        Args:
            key: the key that was given to `set_timer`.
            name: the name that was given to `set_timer`.
        """
        return self._timer_service.get(key, name)

    def cancel_timer(self, key: Any, *, name: str = "") -> None:
        """Removes a timer, if there is one.

        Args:
            key: the key that was given to `set_timer`.
            name: the name that was given to `set_timer`.
        """
        self._timer_service.cancel(key, name)

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        """Runs when a timer is due. At the end of input, the timers that are left run in order.

        Args:
            key: the key that was given to `set_timer`.
            at: the time, just as it was given to `set_timer`.
            name: the name that was given to `set_timer`.
        """
        raise NotImplementedError(f"{type(self).__name__} set a timer, so it needs an on_timer().")

    def on_input_loaded(self) -> None:
        """Runs once after `open`, when the input `loads_input_first` has ended or caught up.

        Until then the spouts of the other inputs wait, unless they too feed an input that is
        loaded first. So keep any tuple of another input that comes sooner. The watermark ignores
        the loaded input.
        """

    def on_input_watermark(self, time: float) -> None:
        """Runs when the watermark of the input `awaited_input` has changed, before `on_watermark`.

        Args:
            time: that watermark in epoch seconds, or `math.inf` while the input is idle or over.
        """

    def awaits_watermark(self) -> bool:
        """Returns whether the bolt keeps tuples that it will emit when a watermark moves.

        While it does, the next steps do not take it for idle, and the status shows a problem if
        the watermark of `awaited_input` stands still.
        """
        return False

    def migrate(self, key: Any, value: Any, version: int) -> Any:
        """Returns a saved value in today's form. It runs once for each key, before `open`.

        Args:
            key: the key of `state`.
            value: its value, as an earlier `state_version` saved it.
            version: that earlier version.
        """
        raise TopologyError(
            f"its state was saved with state_version {version}, and {type(self).__name__} now has "
            f"{self.state_version}. Give it a migrate(key, value, version) method."
        )

    def make_block_handler(self, input: str | int | None) -> Callable[[Block, int], int] | None:
        """Returns the function that gets an input's blocks, or None for their rows to be tuples.

        The function takes a block and the index of its next row. It handles some rows, and returns
        the index after them. If it handles none, the rest of the block comes as tuples. An
        exception is no dead letter, so it should stop before a row that would fail.

        This runs once for each input, after `open`, if the bolt follows a query, `takes_blocks`,
        `keeps_to_keys` and has no `state_memory`.

        Args:
            input: the input's key, if the bolt's `inputs` is a dict.
        """
        return None

    def emit_block(self, block: Block) -> None:
        """Sends each row of a block on the default stream. One that cannot be sent is rejected.

        Args:
            block: the rows, with a column for each field.
        """
        self._output_collector.emit_block(block)

    def make_schedule(self) -> Schedule:
        """Returns an empty queue of keys in order of time, which keeps within `state_memory`."""
        return self._state_service.make_schedule()

    def make_cache(self) -> dict[Any, Any]:
        """Returns a dict that may refer to values of `state` from one callback to the next.

        It is emptied whenever those values are written out, so keep only what can be made again.
        """
        return self._state_service.make_cache()

    def split_large_value(self, value: Any) -> Any:
        """Returns a value of `state` in which the lists that may grow long are `LongList`s.

        It runs before a value of over 32 KiB is written out, if the state is saved by its changes.
        It must not use `state`.

        Args:
            value: the value, which it may change in place.
        """
        return value

    def make_query_reader(self) -> Callable[[Any], Any]:
        """Returns the function that turns a value of `state` into the result of a query.

        By default a query gets the value itself. Raise here to refuse every query.
        """
        return lambda value: value


@base_class
class Sink(Bolt):
    """A bolt whose output becomes visible when a checkpoint commits, and so exactly once.

    Under tuple trees, `prepare` and `commit` run back to back, before the tuples are acked.
    """

    def prepare(self, checkpoint: int) -> Any:
        """Makes the output since the last call durable but not visible. Returns a token for it.

        The token is anything that pickles.

        Args:
            checkpoint: a number that grows from call to call, with gaps.
        """
        raise NotImplementedError

    def commit(self, token: Any) -> None:
        """Makes prepared output visible. It may be called again for the same token.

        Args:
            token: what `prepare` returned.
        """
        raise NotImplementedError

    def recover(self, tokens: list[Any]) -> None:
        """Commits the saved tokens. It runs after `open`.

        An override should also abort all other output that was prepared. The component's tasks
        recover one after another.

        Args:
            tokens: the saved tokens of all the component's tasks.
        """
        for token in tokens:
            self.commit(token)

    def holds_output(self) -> bool:
        """Returns whether the sink keeps committed output back, as to make larger files.

        While it does, a topology without checkpoints calls `prepare` and `commit` about once a
        second, even if no tuple comes.
        """
        return False

    def wrap_up(self) -> None:
        """Runs before the last `prepare` of a run that ends or drains. No tuple comes after it."""

    def ask_for_checkpoint(self) -> None:
        """Has the next checkpoint begin as soon as it can, for a sink that is holding much."""
        self._output_collector.ask_for_checkpoint()

    def exclusive_destination(self) -> str | None:
        """Returns the name of what the sink writes to, if no other step may write there.

        A topology refuses two sinks that return the same name.
        """
        return None

    def for_table(self, key: tuple[str, ...]) -> "Sink | None":
        """Returns a copy of the sink that upserts and deletes by a table's key, if it can.

        It runs when the sink is added to read a table. The copy gets each key's changes in order,
        and a tuple with `_deleted` set removes its row. The default, None, says that the sink only
        appends, and so a table that can delete is refused.

        Args:
            key: the fields of the table's key. With none, the table has one row.
        """
        return None

    def take_types(self, types: Mapping[str, object]) -> None:
        """Tells a copy of the sink the types of its input, when the sink is added to a topology.

        Args:
            types: the type of each field that has a known one, as in `Stream.types`.
        """

    def upsert_key(self) -> tuple[str, ...]:
        """Returns the fields by which a tuple replaces an earlier one, if the sink upserts.

        A stream with no grouping is then routed by those fields, so that each key's updates stay
        in order, and building the topology warns of an earlier step that loses their order.
        """
        return ()
