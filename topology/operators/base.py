"""What the stateful operators share: their clock, late tuples, and the shape of their state."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache, reduce
from typing import Any

from ..components.stateful import StatefulBolt
from ..core import times
from ..core.errors import TopologyError
from ..core.graph import DEFAULT
from ..core.times import NO_TIME, to_datetime, watermark_micros
from ..core.tuples import Tuple
from .adders import Feed
from .folds import Accumulators, Fold, key_reader, key_values

LATE = "late"
BOUNDS = ("window_start", "window_end")

_datetime = lru_cache(maxsize=256)(to_datetime)  # many keys share a window's bounds


def untimed(tup: Tuple) -> ValueError:
    return ValueError(
        "the tuple has no event time. Give the spout event_time=, use with_time() before this "
        "step, or pass time= to the emit that made it."
    )


class Operator(StatefulBolt):
    """The base of the stateful operators.

    `timed` says that the operator goes by event time, and not by the clock. `shape` describes how
    its state is laid out, so that a run can refuse state that was saved for another layout.
    """

    def __init__(self, timed: bool, shape: Any) -> None:
        self.timed = timed
        self.shape = shape

    def open(self) -> None:
        saved = self.shared.setdefault("shape", self.shape)
        if saved != self.shape:
            raise ValueError(
                f"its state was saved for {saved}, and it is now {self.shape}. Change it back, or "
                f"give the step a new name and pass drop_state=[{self.task.component!r}]."
            )
        self.watermark = watermark_micros(self.current_watermark())
        self._late_is_read = self.task.has_subscribers(LATE)
        self._warned_of_late = False

    def make_query_reader(self) -> Callable[[Any], Any]:
        raise TypeError("of the fluent steps, only an aggregate with no window can be")

    def on_watermark(self, time: float) -> None:
        self.watermark = watermark_micros(time)

    def time_of(self, tup: Tuple) -> int:
        if not self.timed:
            return round(self.now() * 1e6)
        if tup._micros == NO_TIME:
            raise untimed(tup)
        return tup._micros

    def reached(self, at: datetime) -> int:
        """Returns the time now, for `on_timer`. At the end of input, timers run ahead of it."""
        now = watermark_micros(self.current_watermark() if self.timed else self.now())
        return max(now, times.micros(at))

    def wake(self, key: Any, micros: int, name: str = "") -> None:
        self.set_timer(key, _datetime(micros), name=name, clock="event" if self.timed else "wall")

    def turn_away(self, values: Any) -> None:
        """Counts a late tuple, and sends it to the "late" stream if that has a subscriber."""
        self.count_late_tuple()
        if self._late_is_read:
            self.emit(values, stream=LATE)
        elif not self._warned_of_late:
            self._warned_of_late = True
            self.log.warning(
                "Late tuples are being dropped; counts[%r].late says how many. Raise the lag, or "
                "subscribe to the step's 'late' stream.",
                self.task.component,
            )


class Grouped(Operator):
    """The base of the operators that fold each key's tuples, with or without a window."""

    # Set on the second half of a split aggregate: makes the handler of partial results.
    make_merger: Callable[[], Callable[[Tuple], None]] | None = None

    def __init__(
        self, fields: Sequence[str], keys: Sequence[str], fold: Fold, timed: bool, window: Any
    ) -> None:
        super().__init__(timed, (repr(window), len(keys), fold.shape))
        self.fields, self.keys, self.fold = fields, keys, fold
        self.key_of = key_reader(fields, keys)
        outputs = [*keys, *(BOUNDS if window else ()), *fold.outputs]
        if twice := next((name for name in outputs if outputs.count(name) > 1), None):
            raise TopologyError(f"The result would have two fields {twice!r}; rename one.")
        self.outputs = {DEFAULT: outputs, LATE: fields} if window else outputs

    def fast_path(self, width: int) -> Feed | None:
        """Returns the compiled path for tuples, which falls back on `process`, if there is one."""
        if isinstance(self.fold, Accumulators) and (self.timed or not width):
            return self.fold.feed(self.state, self.keys, width, self.process)
        return None

    def emit_window(self, key: Any, parts: list[Any], start: int, end: int, time: int) -> None:
        """Emits a window's rows from its panes' accumulators, `parts`, which stay unchanged."""
        bounds = _datetime(start), _datetime(end)
        head = [*key_values(key, len(self.keys)), *bounds]
        try:
            acc = parts[0] if len(parts) == 1 else reduce(self.fold.merge, parts, self.fold.start())
            rows = self.fold.rows(acc, key, *bounds)
        except Exception as error:
            return self.reject(dict(zip([*self.keys, *BOUNDS], head, strict=True)), error)
        stamp = _datetime(time) if self.timed else None
        for row in rows:
            self.emit([*head, *row], time=stamp)
        return None
