"""What the windows with `allowed_lateness=` or `every=` share."""

from collections.abc import Callable, Sequence
from typing import Any

from rainband.topology.components.tables import TableFields
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.times import NO_TIME
from rainband.topology.core.tuples import Tuple

from ..base import BOUNDS, LATE, Grouped, utc_datetime
from ..folds import Accumulators, Fold

EARLY = "early"


class Revising(Grouped):
    """A window is kept for `lateness` after it closes. With that or `every`, it emits a table.

    A `lateness` of None turns every late tuple away.
    """

    def __init__(
        self,
        fields: Sequence[str],
        keys: Sequence[str],
        fold: Fold,
        timed: bool,
        window: Any,
        lateness: int | None,
        every: int | None,
        deletes: bool,
    ) -> None:
        super().__init__(fields, keys, fold, timed, window)
        self.lateness, self.kept_for, self.every = lateness, lateness or 0, every
        self.layout = {**self.layout, "revised": (lateness, every is not None)}
        self.is_table = bool(lateness or every)
        if self.is_table:
            results = [*keys, *BOUNDS, *fold.outputs]
            table = TableFields(results, [*keys, BOUNDS[0]], deletes)
            self.outputs = {DEFAULT: table, LATE: fields}

    def rows_of(self, kept: Any) -> list[tuple[int, int, Any]]:
        """Returns the start, the end and a copy of the accumulators of each window of a key."""
        raise NotImplementedError

    def is_late(self, tup: Tuple) -> bool:
        return self.timed and tup._lateness != 0

    def horizon(self, tup: Tuple, time: int) -> int:
        """Returns the time after which a window must end, for a tuple to count in it."""
        return max(time + tup._lateness, self.watermark) - self.kept_for if self.timed else NO_TIME

    def arm_early(self, key: Any) -> None:
        if self.every and not self.get_timer(key, name=EARLY):
            due = (round(self.now() * 1e6) // self.every + 1) * self.every
            self.set_timer(key, utc_datetime(due), name=EARLY, clock="wall")

    def make_query_reader(self) -> Callable[[Any], Any]:
        if not self.is_table or not isinstance(self.fold, Accumulators):
            return super().make_query_reader()
        fields = [*BOUNDS, *self.fold.outputs]
        return lambda kept: [
            dict(zip(fields, [self.as_datetime(start), self.as_datetime(end), *row], strict=True))
            for start, end, acc in self.rows_of(kept)
            for row in self.fold.rows(acc, None, None, None)
        ]
