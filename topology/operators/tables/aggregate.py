"""`aggregate` over a table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rainband.topology.components.tables import TableFields
from rainband.topology.core.errors import RECORD_ERRORS, as_exception
from rainband.topology.core.tuples import Tuple

from .. import layouts
from ..agg import Aggregate
from ..folds import check_aggregates, check_unique, key_values
from ..keys import key_reader
from ..layouts import Layout
from ..removal.choice import bags_for, keeps_values, kinds_of
from .merging import Merging
from .updates import GroupUpdates


class TableTotals(Merging):
    """Reads retractions. Its state maps a group to [its rows' count, accumulators, refused keys].

    A row that an aggregate refuses is a dead letter, and its retraction must then be left out too.
    """

    def __init__(
        self,
        fields: Sequence[str],
        row_key: Sequence[str],
        keys: Sequence[str],
        aggregates: Mapping[str, Aggregate],
        closes_after: int | None,
    ) -> None:
        check_aggregates(fields, aggregates)
        layout = {
            "kind": "an aggregate of a table",
            "keys": tuple(keys),
            "aggregates": [layouts.of_aggregate(*pair) for pair in aggregates.items()],
            "bags": kinds_of(aggregates),
        }
        super().__init__(layout, closes_after)
        self._fields, self._row_key, self._keys = fields, row_key, keys
        self._aggregates = aggregates
        self.outputs = TableFields(check_unique([*keys, *aggregates]), keys, deletes=bool(keys))
        keeping = [name for name, one in aggregates.items() if keeps_values(one)]
        if closes_after is None and keeping:
            self.unbounded_state = f"each row's value for {keeping[0]}="
        elif closes_after is None and keys:
            self.unbounded_state = "the aggregates of each group"

    def open(self) -> None:
        self._bags = bags_for(self._fields, self._aggregates)
        super().open()
        if not self._keys and not self.state:  # as in SQL, an empty table still gives one row
            self.state[()], self.changed[()] = [0, self._bags.start(), None], True

    def adapt(self, saved: Layout) -> None:
        places = layouts.match_bags(saved, self.layout)
        for (name, *_), place in zip(self.layout["aggregates"], places, strict=True):
            if place is None and self.state:
                raise layouts.Changed(f"{name}= is new, and would lack the rows that the table has")
        for key, group in self.state.items():
            group[1] = [group[1][place] for place in places]
            self.changed[key] = True

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        key, id = key_reader(self._fields, self._keys), key_reader(self._fields, self._row_key)
        return GroupUpdates(self, key, id, self._bags).process

    def publish(self, key: Any, note: Any) -> None:
        count, accs, refused = self.state[key]
        head = key_values(key, len(self._keys))
        if count or not self._keys:
            try:
                results = self._bags.results(accs)
            except RECORD_ERRORS as error:
                return self.reject(dict(zip(self._keys, head, strict=True)), as_exception(error))
            return self.emit_or_reject([*head, *results])
        if note:
            self.withdraw([*head, *[None] * len(accs)])
        if not refused:
            del self.state[key]
        return None

    def make_query_reader(self) -> Callable[[Any], Any]:
        def read(group: list[Any]) -> dict[str, Any] | None:
            results = zip(self._aggregates, self._bags.results(group[1]), strict=True)
            return dict(results) if group[0] or not self._keys else None

        return read
