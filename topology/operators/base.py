"""What the stateful operators share: their clock, late tuples, and the layout of their state."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import lru_cache, reduce
from typing import Any

from ..components.stateful import StatefulBolt
from ..core import times
from ..core.errors import RECORD_ERRORS, EmitError, as_exception, cannot_resume
from ..core.graph import DEFAULT
from ..core.times import NO_TIME, to_datetime, watermark_micros
from ..core.tuples import Tuple
from . import layouts
from .adders import Feed
from .folds import Accumulators, Applied, Converter, Fold, check_unique, key_values
from .keys import key_reader
from .layouts import Layout

LATE = "late"
BOUNDS = ("window_start", "window_end")

utc_datetime = lru_cache(maxsize=256)(to_datetime)  # many keys share a window's bounds
utc_micros = lru_cache(maxsize=256)(times.micros)


def untimed(tup: Tuple) -> ValueError:
    return ValueError(
        "the tuple has no event time. Give the spout event_time=, use with_time() before this "
        "step, or pass time= to the emit that made it."
    )


class Operator(StatefulBolt):
    """The base of the stateful operators.

    `timed` says that the operator goes by event time, and not by the clock. `layout` describes its
    state, so that a run can convert or refuse state that other code has saved.
    """

    saves_changes = keeps_to_keys = True
    tolerates = 0  # how late a tuple may be and still count, in microseconds
    passes_tuples = False  # it emits about a tuple for each, so an aggregate may begin in its tasks
    follows_tolerance = False  # the planner raises `tolerates` to that of the steps after it

    def __init__(self, timed: bool, layout: Layout) -> None:
        self.timed = timed
        self.layout = layout

    def adapt(self, saved: Layout) -> None:
        """Converts state that was saved with another layout, or raises `Changed`."""

    def open(self) -> None:
        shape = self.shared.pop("shape", None)
        saved = layouts.of_format_1(shape) if shape else self.shared.get("layout", self.layout)
        layouts.check_query(saved, self.layout)
        if {**saved, "query": None} != {**self.layout, "query": None}:
            try:
                layouts.check_fixed(saved, self.layout)
                self.adapt(saved)
            except layouts.Changed as change:
                raise cannot_resume(self.task.component, str(change)) from None
        self.shared["layout"] = self.layout
        self.watermark = watermark_micros(self.current_watermark())
        self._late_is_read = self.task.has_subscribers(LATE)
        self._warned_of_late = False

    def make_query_reader(self) -> Callable[[Any], Any]:
        raise TypeError("of the fluent steps, only a table or an aggregate with no window can be")

    def flush_by(self, flush: Callable[[], None]) -> None:
        """Gives the operator a `flush`. One that has none is not saved again while it is idle."""
        self.flush = flush  # type: ignore[method-assign]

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
        self.set_timer(
            key, utc_datetime(micros), name=name, clock="event" if self.timed else "wall"
        )

    def run_down(self, due: Iterable[tuple[int, Any]], step: Callable[[Any, int], Any]) -> None:
        """Calls `step` with each key and its time, in order, and again at any time it returns."""
        schedule = self.make_schedule()
        for time, key in due:
            schedule.add(time, key)
        while (first := schedule.first()) is not None:
            for time, _, key in schedule.due(first + 1):
                if (later := step(key, time)) is not None:
                    schedule.add(later, key)

    def emit_or_reject(self, values: Any, time: datetime | Tuple | None = None) -> None:
        """Emits a result. One that cannot be sent becomes a dead letter, even in a timer."""
        try:
            self.emit(values, time=time)
        except EmitError as error:
            self.reject_result(values, error)

    def reject_result(self, values: Any, error: EmitError) -> None:
        outputs: Any = self.outputs
        fields = outputs[DEFAULT] if isinstance(outputs, dict) else outputs
        self.reject(dict(zip(fields, values, strict=True)), error)

    def turn_away(self, values: Any) -> None:
        """Counts a late tuple, and sends it to the "late" stream if that has a subscriber."""
        self.count_late_tuple()
        if self._late_is_read:
            self.emit(values, stream=LATE)
        elif not self._warned_of_late:
            self._warned_of_late = True
            self.log.warning(
                "Late tuples are being dropped; counts[%r].late says how many. %s the lag, take "
                "the event time nearer the spout, or subscribe to the step's 'late' stream.",
                self.task.component,
                "Give it allowed_lateness=, raise" if self._takes_allowed_lateness() else "Raise",
            )

    def _takes_allowed_lateness(self) -> bool:
        return bool(self.layout.get("window")) or self.layout["kind"] == "an as-of join"


class Grouped(Operator):
    """The base of the operators that fold each key's tuples, with or without a window."""

    # Set on the second half of a split aggregate: makes the handler of partial results.
    make_merger: Callable[[], Callable[[Tuple], object]] | None = None
    _window: tuple[Any, Any, Any] = None, None, None  # the last that was emitted, and as datetimes

    def __init__(
        self, fields: Sequence[str], keys: Sequence[str], fold: Fold, timed: bool, window: Any
    ) -> None:
        kind = layouts.kind_of(window, isinstance(fold, Applied))
        layout = {"kind": kind, "window": window, "keys": tuple(keys), "key_count": len(keys)}
        super().__init__(timed, layout | fold.layout | ({"timed": timed} if window else {}))
        self.fields, self.keys, self.fold = fields, keys, fold
        self.key_of = key_reader(fields, keys)
        outputs = check_unique([*keys, *(BOUNDS if window else ()), *fold.outputs])
        self.outputs = {DEFAULT: outputs, LATE: fields} if window else outputs

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        return self.make_merger() if self.make_merger else self.make_row_handler()

    def make_row_handler(self) -> Callable[[Tuple], object]:
        """Returns the handler of tuples that are no partial results."""
        return self.process

    def merged_panes(self) -> tuple[int, int, bool] | None:
        """Returns the last three fields of a `Combination`, or None if there is no `merge`."""
        return None

    def merge(self, key: Any, pane: Any, partial: Sequence[Any]) -> None:
        """Takes the accumulators of some tuples of one key and pane, none of which is late."""
        raise NotImplementedError

    def convert(self, kept: Any, converter: Converter) -> Any:
        """Returns a value of the state with `converter` applied to each of its accumulators."""
        raise NotImplementedError

    def adapt(self, saved: Layout) -> None:
        if converter := self.fold.converter(saved, self.log.warning):
            for key, kept in self.state.items():
                self.state[key] = self.convert(kept, converter)

    def split_large_value(self, value: Any) -> Any:
        return self.convert(value, self.fold.paged) if self.fold.keeps_lists else value

    def merged(self, parts: Sequence[Any]) -> Any:
        """Returns one accumulator for several, which stay unchanged."""
        return parts[0] if len(parts) == 1 else reduce(self.fold.merge, parts, self.fold.start())

    def as_datetime(self, micros: int) -> datetime:
        """Returns a window's bound as a result has it."""
        return utc_datetime(micros)

    def fast_path(self, grid: Any, state: Any) -> Feed | None:
        """Returns the compiled path for tuples, which falls back on `process`, if there is one."""
        if isinstance(self.fold, Accumulators) and (self.timed or not grid):
            return self.fold.feed(state, self.keys, grid, self.process)
        return None

    def emit_window(self, key: Any, acc: Any, start: int, end: int, time: int) -> None:
        if self._window[0] != (start, end, time):  # many keys close one window in a row
            stamp = utc_datetime(time) if self.timed else None
            bounds = self.as_datetime(start), self.as_datetime(end)
            self._window = (start, end, time), bounds, stamp
        _, bounds, stamp = self._window
        try:
            rows = self.fold.rows(acc, key, *bounds)
        except RECORD_ERRORS as error:
            return self.reject_window(key, bounds, error)
        head = key_values(key, len(self.keys))
        for row in rows:
            self.emit_or_reject([*head, *bounds, *row], stamp)
        return None

    def reject_window(self, key: Any, bounds: Sequence[datetime], error: BaseException) -> None:
        head = [*key_values(key, len(self.keys)), *bounds]
        self.reject(dict(zip([*self.keys, *BOUNDS], head, strict=False)), as_exception(error))
