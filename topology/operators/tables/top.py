"""`top`: each group's first rows, of a plain stream or of a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import islice
from numbers import Real
from typing import Any

from sortedcontainers import SortedList

from rainband.topology.components.batch import Block
from rainband.topology.components.tables import TableFields
from rainband.topology.core import keyhash, nans, times
from rainband.topology.core.binary.rows import unpacked
from rainband.topology.core.tuples import Tuple, values_of

from ..folds import check_unique, key_values
from ..keys import key_reader
from ..layouts import Changed, Layout, match_fields
from .leaders import Leaders
from .merging import Merging

RANK = "rank"
_ORDERED = (Real | Decimal, str, bytes, date, timedelta)


class Ranking(Merging):
    """What both kinds share. `ascending` has a flag for each field of `by`."""

    def __init__(
        self,
        fields: Sequence[str],
        row_key: Sequence[str] | None,
        keys: Sequence[str],
        n: int,
        by: Sequence[str],
        ascending: Sequence[bool],
        closes_after: int | None,
    ) -> None:
        self._fields, self._row_key, self._keys = tuple(fields), row_key, keys
        self._n, self._ascending = n, tuple(ascending)
        self._by = [fields.index(name) for name in by]
        others = sorted(set(fields) - {*by, *keys}) if row_key is None else list(row_key)
        self._ties = [fields.index(name) for name in others]
        kind = "the top of a stream" if row_key is None else "the top of a table"
        layout = {"kind": kind, "keys": tuple(keys), "fields": self._fields, "n": n}
        ways = ascending[0] if len(set(ascending)) == 1 else list(ascending)
        super().__init__(layout | {"order": (tuple(by), ways)}, closes_after)
        outputs = check_unique([*fields, RANK])
        self.outputs = TableFields(outputs, [*keys, RANK], deletes=row_key is not None)
        if closes_after is None and (keys or row_key is not None):
            kept = f"{n} row(s) for each group" if row_key is None else "every row of the table"
            self.unbounded_state = kept

    def rows_of(self, group: list[Any]) -> Sequence[Sequence[Any]]:
        """Returns the first rows in a value of the state."""
        raise NotImplementedError

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        if key in self.state:
            self.changed.setdefault(key, 0)
        super().on_timer(key, at, name)

    def make_query_reader(self) -> Callable[[Any], Any]:
        return lambda group: [
            dict(zip(self._fields, row, strict=True), rank=rank)
            for rank, row in enumerate(self.rows_of(group), 1)
        ]

    def _withdraw_ranks(self, key: Any, ranks: range) -> None:
        head = dict(zip(self._keys, key_values(key, len(self._keys)), strict=True))
        for rank in ranks:
            self.withdraw([*map(head.get, self._fields), rank])


class StreamRanking(Ranking):
    """Ranks a stream. The state maps a group to its first rows.

    `changed` has the first place that has changed.
    """

    takes_blocks = True

    def open(self) -> None:
        self._had: dict[Any, int] = {}  # how many rows each group had under a greater n
        super().open()

    def _leaders(self) -> Leaders:
        signs = [1 if rises else -1 for rises in self._ascending]
        key = key_reader(self._fields, self._keys)
        return Leaders(self, key, self._n, self._by, signs, self._ties, _tie_key)

    def adapt(self, saved: Layout) -> None:
        if self._n > saved["n"]:
            raise Changed(f"it has kept only {saved['n']} row(s) of each group, and n is {self._n}")
        rearranged = match_fields("its input", saved["fields"], self._fields)
        leaders = self._leaders()
        for key, old in self.state.items():
            rows: list[Any] = []
            for row in old:
                leaders.insert(rows, rearranged(row))
            self.state[key] = rows
            if self.closes_after is None:
                self.changed[key], self._had[key] = 0, len(old)

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        return self._leaders().process

    def make_block_handler(self, input: str | int | None) -> Callable[[Block, int], int] | None:
        return self._leaders().take if self.closes_after is None else None

    def rows_of(self, group: list[Any]) -> Sequence[Sequence[Any]]:
        return list(map(unpacked, group))

    def publish(self, key: Any, note: Any) -> None:
        for rank, row in enumerate(self.state[key][note:], note + 1):
            self.emit_or_reject((*unpacked(row), rank))

    def flush(self) -> None:
        self._leaders().publish(self.changed.items(), len(self._fields))
        for key, count in self._had.items():
            self._withdraw_ranks(key, range(self._n + 1, count + 1))
        self.changed.clear()
        self._had.clear()


class TableRanking(Ranking):
    """Ranks a table. The state maps a group to [all its items in order, those last emitted].

    An item is (the values of `by`, what breaks a tie, a number that no other has, the row). It
    keeps every row, since any may rise when another goes.
    """

    def adapt(self, saved: Layout) -> None:
        rearranged = match_fields("its input", saved["fields"], self._fields)
        for key, group in self.state.items():
            group[0] = SortedList(self._item(rearranged(old[3]), old[2]) for old in group[0])
            group[1], self.changed[key] = [None] * len(group[1]), 0

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        key_of = key_reader(self._fields, self._keys)
        id_of = key_reader(self._fields, self._row_key or ())

        def process(tup: Tuple) -> None:
            key = key_of(tup)
            group = self.state.get(key)
            if group is None:
                group = self.state[key] = [SortedList(), []]
                self.forget_with_window(key, tup)
            items, item = group[0], self._item(tuple(values_of(tup)), keyhash.key_hash(id_of(tup)))
            if tup._deleted:
                del items[items.bisect_left(item[:3]) : items.bisect_left(_after(item))]
            else:
                items.add(item)
            self.changed[key] = 0

        return process

    def rows_of(self, group: list[Any]) -> Sequence[Sequence[Any]]:
        return [item[3] for item in self._best(group[0])]

    def publish(self, key: Any, note: Any) -> None:
        group = self.state[key]
        best, sent = self._best(group[0]), group[1]
        for index, item in enumerate(best):
            if index >= len(sent) or sent[index] is not item:
                self.emit_or_reject([*item[3], index + 1])
        self._withdraw_ranks(key, range(len(best) + 1, len(sent) + 1))
        group[1] = best
        if not best:
            del self.state[key]

    def _best(self, items: Any) -> list[Any]:
        return list(islice(items if self._ascending[0] else reversed(items), self._n))

    def _item(self, row: Sequence[Any], number: int) -> tuple[Any, ...]:
        first = self._ascending[0]
        last = (2,) if first else (-1,)  # None comes last in either direction
        order = [
            last if row[index] is None else _turned(nans.sort_key(row[index]), rises != first)
            for index, rises in zip(self._by, self._ascending, strict=True)
        ]
        return order, [_tie_key(row[index]) for index in self._ties], number, row


@dataclass(frozen=True)
class Reversed:
    """Sorts the other way than its value does. Checkpoints name this class."""

    value: Any

    def __lt__(self, other: "Reversed") -> bool:
        return bool(other.value < self.value)


def _turned(key: Any, is_reversed: bool) -> Any:
    return (0, Reversed(key)) if is_reversed else key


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
