"""`aggregate(every="checkpoint")`: a table of the totals of a plain stream."""

from collections.abc import Callable, Sequence
from typing import Any

from rainband.topology.components.tables import TableFields
from rainband.topology.core.tuples import Tuple

from ..folds import Accumulators
from ..layouts import Changed, Layout
from ..results import Results
from ..totals import Totals


class RunningTotals(Totals):
    """Notes each key that changes, and emits those in `flush`. No row is ever deleted."""

    changed: dict[Any, None]

    def __init__(
        self, fields: Sequence[str], keys: Sequence[str], fold: Accumulators, has_time: bool
    ) -> None:
        super().__init__(fields, keys, fold, None, has_time)
        self.layout = {**self.layout, "kind": "an aggregate at each checkpoint"}
        self.outputs = TableFields([*keys, *fold.outputs], keys, deletes=False)

    def open(self) -> None:
        self.changed, self._results = {}, Results(self, has_window=False)
        super().open()
        if not self.keys and not self.state:  # as in SQL, an empty input still gives one row
            self.state[()], self.changed[()] = self.fold.start(), None

    def adapt(self, saved: Layout) -> None:
        known = {name for name, *_ in saved["aggregates"]}
        for name in self.fold.outputs if self.state else ():
            if name not in known:
                raise Changed(f"{name}= is new, and would lack the rows that the table has")
        super().adapt(saved)
        self.changed = dict.fromkeys(self.state)

    def make_row_handler(self) -> Callable[[Tuple], object]:
        handler, changed, key_of = super().make_row_handler(), self.changed, self.key_of

        def process(tup: Tuple) -> None:
            handler(tup)
            changed[key_of(tup)] = None

        return process

    def merge(self, key: Any, pane: Any, partial: Sequence[Any]) -> None:
        super().merge(key, pane, partial)
        self.changed[key] = None

    def flush(self) -> None:
        if self.fold.merges_quickly:
            self._results.add_totals(self.changed, self.state)
            self._results.send()
        else:  # a result may be too large to keep many of
            for key in self.changed:
                self._emit_total(key, self.state[key])
        self.changed.clear()

    def finish(self) -> None:
        """Has nothing left to emit, since `flush` comes first."""
