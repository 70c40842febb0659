"""`top`: each group's first rows."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any

from sortedcontainers import SortedList

from rainband.topology.components.tables import TableFields
from rainband.topology.core import keyhash, nans, times
from rainband.topology.core.tuples import Tuple, values_of

from ..folds import check_unique, key_values
from ..keys import key_reader
from ..layouts import Changed, Layout, match_fields
from .merging import Merging

RANK = "rank"
_ORDERED = (Real | Decimal, str, bytes, date, timedelta)


class Ranking(Merging):
    """Its state maps a group to [its items in order, those last emitted, the next serial number].

    An item is (the values of `by`, what breaks a tie, a number that no other has, the row). Of a
    table it keeps every row, since any may rise when another goes. Of a stream it keeps `n`.
    """

    def __init__(
        self,
        fields: Sequence[str],
        row_key: Sequence[str] | None,
        keys: Sequence[str],
        n: int,
        by: Sequence[str],
        ascending: bool,
        closes_after: int | None,
    ) -> None:
        self._fields, self._row_key, self._keys = tuple(fields), row_key, keys
        self._n, self._ascending = n, ascending
        self._by = [fields.index(name) for name in by]
        self._others = sorted(set(fields) - {*by, *keys}) if row_key is None else list(row_key)
        self._ties = [fields.index(name) for name in self._others]
        kind = "the top of a stream" if row_key is None else "the top of a table"
        layout = {"kind": kind, "keys": tuple(keys), "fields": self._fields, "n": n}
        super().__init__(layout | {"order": (tuple(by), ascending)}, closes_after)
        outputs = check_unique([*fields, RANK])
        self.outputs = TableFields(outputs, [*keys, RANK], deletes=row_key is not None)
        if closes_after is None and (keys or row_key is not None):
            kept = f"{n} row(s) for each group" if row_key is None else "every row of the table"
            self.unbounded_state = kept

    def adapt(self, saved: Layout) -> None:
        if self._row_key is None and self._n > saved["n"]:
            raise Changed(f"it has kept only {saved['n']} row(s) of each group, and n is {self._n}")
        rearranged = match_fields("its input", saved["fields"], self._fields)
        for key, group in self.state.items():
            group[0] = SortedList(self._item(rearranged(old[3]), old[2]) for old in group[0])
            group[1], self.changed[key] = [None] * len(group[1]), None

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        key_of = key_reader(self._fields, self._keys)
        id_of = None if self._row_key is None else key_reader(self._fields, self._row_key)
        worst = -1 if self._ascending else 0
        waits = id_of is None and self.closes_after is not None  # then only the end counts

        def process(tup: Tuple) -> None:
            key, row = key_of(tup), tuple(values_of(tup))
            group = self.state.get(key)
            if group is None:
                group = self.state[key] = [SortedList(), [], 0]
                self.forget_with_window(key, tup)
            items = group[0]
            if id_of is not None:
                item = self._item(row, keyhash.key_hash(id_of(tup)))
                if tup._deleted:
                    del items[items.bisect_left(item[:3]) : items.bisect_left(_after(item))]
                else:
                    items.add(item)
            elif len(items) < self._n or not self._loses(row, items[worst]):
                group[2] += 1
                items.add(self._item(row, group[2] if self._ascending else -group[2]))
                while len(items) > self._n:
                    items.pop(worst)
            else:
                return
            if not waits:
                self.changed[key] = None

        return process

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        if key in self.state:
            self.changed[key] = None
        super().on_timer(key, at, name)

    def publish(self, key: Any, note: Any) -> None:
        group = self.state[key]
        best, sent = self._best(group[0]), group[1]
        for index, item in enumerate(best):
            if index >= len(sent) or sent[index] is not item:
                self.emit_or_reject([*item[3], index + 1])
        head = dict(zip(self._keys, key_values(key, len(self._keys)), strict=True))
        for index in range(len(best), len(sent)):
            self.withdraw([*map(head.get, self._fields), index + 1])
        group[1] = best
        if not best:
            del self.state[key]

    def make_query_reader(self) -> Callable[[Any], Any]:
        return lambda group: [
            dict(zip(self._fields, item[3], strict=True), rank=rank)
            for rank, item in enumerate(self._best(group[0]), 1)
        ]

    def _best(self, items: Any) -> list[Any]:
        return list(islice(items if self._ascending else reversed(items), self._n))

    def _loses(self, row: Sequence[Any], worst: Any) -> bool:
        order = self._order(row)
        return bool(order > worst[0] if self._ascending else order < worst[0])

    def _order(self, row: Sequence[Any]) -> list[Any]:
        last = (2,) if self._ascending else (-1,)  # None comes last in either direction
        return [last if row[index] is None else nans.sort_key(row[index]) for index in self._by]

    def _item(self, row: Sequence[Any], number: int) -> tuple[Any, ...]:
        return self._order(row), [_tie_key(row[index]) for index in self._ties], number, row


def _after(item: tuple[Any, ...]) -> tuple[Any, ...]:
    return item[0], item[1], item[2] + 1


def _tie_key(value: Any) -> tuple[Any, ...]:
    """Returns a key that can be compared with any other. Values with no order all tie."""
    if type(value) is int or type(value) is str:
        return (0 if type(value) is int else 1), value
    if not nans.is_nan(value):
        if isinstance(value, datetime):
            return len(_ORDERED), times.micros(value)
        for place, kind in enumerate(_ORDERED):
            if isinstance(value, kind):
                return place, value
    return (len(_ORDERED) + 1,)
