"""`top`: each group's first rows, of a plain stream or of a table."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from rainband.topology.components.batch import Block
from rainband.topology.components.tables import TableFields
from rainband.topology.core.binary.rows import unpacked
from rainband.topology.core.tuples import Tuple

from ..folds import check_unique, key_values
from ..keys import key_reader
from ..layouts import Changed, Layout, match_fields
from .leaders import Leaders
from .merging import Merging
from .ordering import RowOrder
from .standings import Standings

RANK = "rank"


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

    def _order(self) -> RowOrder:
        signs = [1 if rises else -1 for rises in self._ascending]
        return RowOrder(self._by, signs, self._ties, self._row_key is not None)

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
        return Leaders(self, key_reader(self._fields, self._keys), self._n, self._order())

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

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        if key in self.state:
            self.changed.setdefault(key, 0)
        super().on_timer(key, at, name)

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
    """Ranks a table. The state maps a group to all its rows, since any may rise when another goes.

    `changed` has the rows that were last emitted.
    """

    def _standings(self) -> Standings:
        return Standings(self, key_reader(self._fields, self._keys), self._n, self._order())

    def open(self) -> None:
        super().open()
        self._best = self._standings().best

    def adapt(self, saved: Layout) -> None:
        rearranged = match_fields("its input", saved["fields"], self._fields)
        standings = self._standings()
        for key, old in self.state.items():
            runs: list[Any] = []
            for row in chain.from_iterable(old):
                standings.insert(runs, rearranged(row))
            self.state[key], self.changed[key] = runs, [None] * min(sum(map(len, old)), saved["n"])

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        return self._standings().process

    def rows_of(self, group: list[Any]) -> Sequence[Sequence[Any]]:
        return self._best(group)

    def publish(self, key: Any, note: Any) -> None:
        best = self._best(self.state[key])
        for index, row in enumerate(best):
            if index >= len(note) or note[index] is not row:
                self.emit_or_reject([*row, index + 1])
        self._withdraw_ranks(key, range(len(best) + 1, len(note) + 1))
        if not best:
            del self.state[key]
