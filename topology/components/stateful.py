"""The bolts that take part in checkpoints."""

from collections.abc import Callable, MutableMapping
from typing import Any

from ..core.times import Duration, Instant
from .base import NOT_RUNNING, Bolt
from .context import TimerClock, TimerService


class StatefulBolt(Bolt):
    """A bolt whose `state`, `shared` and timers count each tuple exactly once, through any fault.

    They are restored before `open`. Other attributes start afresh.
    """

    # With a stand-in on the class, the interpreter would take its slow way at every use.
    state: MutableMapping[Any, Any]
    """Anything that pickles. Key it by the bolt's `.by` key, and it can be rescaled and queried."""

    shared: MutableMapping[Any, Any] = NOT_RUNNING
    """For what `.all()` inputs write. Each task has a copy, and so does a task that is added."""

    state_ttl: Duration | None = None
    """How long a key of `state` lasts after it was last read or written, by the wall clock."""

    paces_sources: bool = False
    """Whether a source that is far ahead of this bolt's others in event time waits for them."""

    watermark_delay: Duration = 0
    """How far the next step's watermark stays behind, for a bolt that emits with earlier times."""

    _timer_service: TimerService = NOT_RUNNING

    def set_timer(
        self, key: Any, at: Instant, *, name: str = "", clock: TimerClock = "event"
    ) -> None:
        """Has `on_timer` run when the watermark, or with `clock="wall"` `now()`, reaches `at`.

        A key has one timer of each name: setting it again moves it.
        """
        self._timer_service.set(key, at, name, clock)

    def cancel_timer(self, key: Any, *, name: str = "") -> None:
        """Does nothing if there is no such timer."""
        self._timer_service.cancel(key, name)

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        """Gets what `set_timer` was given. At the end of input, the timers left run in order."""
        raise NotImplementedError(f"{type(self).__name__} set a timer, so it needs an on_timer().")

    def _query_reader(self) -> Callable[[Any], Any]:
        """From a value of `state` to what a query of its key gets. It may raise, to refuse."""
        return lambda value: value


class Sink(Bolt):
    """A bolt whose output becomes visible when a checkpoint commits, and so exactly once.

    Under tuple trees, `prepare` and `commit` run back to back, before the tuples are acked.
    """

    def prepare(self, checkpoint: int) -> Any:
        """Makes what came since the last call durable but not visible, and returns a token for it.

        The token is anything that pickles. `checkpoint` grows from call to call, with gaps.
        """
        raise NotImplementedError

    def commit(self, token: Any) -> None:
        """Makes a token's output visible. It may be called again for the same token."""
        raise NotImplementedError

    def recover(self, tokens: list[Any]) -> None:
        """Runs after `open`. It must commit `tokens`, and should abort all else that was prepared.

        Each task in turn gets the saved tokens of all the component's tasks.
        """
        for token in tokens:
            self.commit(token)

    def ask_for_checkpoint(self) -> None:
        """Has the next checkpoint begin as soon as it can, for a sink that is holding much."""
        self._output_collector.ask_for_checkpoint()
