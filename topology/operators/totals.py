"""`aggregate` without a window."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from ..core.errors import RECORD_ERRORS
from ..core.tuples import Tuple
from .base import Grouped
from .folds import Accumulators, Converter, key_values
from .layouts import Layout


class Totals(Grouped):
    """Aggregates each key. Its state maps a key to its accumulators.

    With `every`, a key that has changed since it was last emitted has a timer.
    """

    fold: Accumulators
    changed: dict[Any, None] | None = None  # the keys that have, if a subclass asks for that

    def __init__(
        self,
        fields: Sequence[str],
        keys: Sequence[str],
        fold: Accumulators,
        every: int | None,
        has_time: bool,
    ) -> None:
        super().__init__(fields, keys, fold, False, None)
        self.every = every
        self.layout = {**self.layout, "every": every}
        self.unbounded_state = "the aggregates of each key" if keys else fold.grows
        if fold.reads_time:
            self.layout["timed"] = has_time

    def open(self) -> None:
        self._armed = self.make_cache()  # some of the keys that have a timer
        super().open()

    def convert(self, kept: Any, converter: Converter) -> Any:
        return converter(kept)

    def adapt(self, saved: Layout) -> None:
        super().adapt(saved)
        every_before = saved.get("every", self.every)
        for key in self.state if every_before != self.every else ():
            if not self.every:
                self.cancel_timer(key)
            elif not every_before or self.get_timer(key):  # the key's total is yet to be emitted
                self.cancel_timer(key)
                self._arm(key, self.every)

    def merged_panes(self) -> tuple[int, int, bool]:
        return 0, 0, False

    def make_row_handler(self) -> Callable[[Tuple], object]:
        feed = None if self.every else self.fast_path(None, self.state)
        return feed.process if feed else self.process

    def process(self, tup: Tuple) -> None:
        key = self.key_of(tup)
        self.state[key] = self.fold.add(self.state.get(key) or self.fold.start(), tup)
        if self.every and key not in self._armed:
            self._arm(key, self.every)

    def merge(self, key: Any, pane: Any, partial: Sequence[Any]) -> None:
        acc = self.state.get(key)
        self.state[key] = (
            self.fold.adopted(partial) if acc is None else self.fold.merge(acc, partial)
        )
        if self.every and key not in self._armed:
            self._arm(key, self.every)

    def _arm(self, key: Any, every: int) -> None:
        if not self.get_timer(key):
            self.wake(key, (round(self.now() * 1e6) // every + 1) * every)
        self._armed[key] = None

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        self._armed.pop(key, None)
        if self.every:  # format 1 does not record whether every= has been removed
            self._emit_total(key, self.state[key])

    def finish(self) -> None:
        if not self.keys and not self.state:  # as in SQL, an empty input still gives one row
            self._emit_total((), self.fold.start())
        elif not self.every:
            for key, acc in self.state.items():
                self._emit_total(key, acc)

    def make_query_reader(self) -> Callable[[Any], Any]:
        def read(acc: list[Any]) -> dict[str, Any]:
            (row,) = self.fold.rows(copy.deepcopy(acc), None, None, None)
            return dict(zip(self.fold.outputs, row, strict=True))

        return read

    def _emit_total(self, key: Any, acc: list[Any]) -> None:
        head = key_values(key, len(self.keys))
        try:
            (row,) = self.fold.rows(acc, key, None, None)
        except RECORD_ERRORS as error:
            return self.reject_window(key, (), error)
        return self.emit_or_reject([*head, *row])
