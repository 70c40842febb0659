"""The join of two tables, in two steps: `Matches` by the join's key, then `Settled` by the row's.

A row whose join key changes is deleted by one task of `Matches` and added by another, and the two
changes may arrive in either order. `Settled` tells them apart by where they came from.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rainband.topology.components.tables import TableFields
from rainband.topology.core.tuples import Tuple, values_of

from ..joins.sides import SIDES, Sides
from ..keys import key_reader
from ..layouts import Changed, Layout
from .merging import Merging

ORIGIN = "_origin"  # the join's key, and which sides have a row
_ALONE = object()  # stands for the missing side of a row that matches nothing


def result_key(sides: Sides, left: Sequence[str], right: Sequence[str], how: str) -> list[str]:
    """Returns the key of a join, from those of its sides. A side that can match once adds none."""
    renamed = [sides.name_of_right(name) for name in right]
    if how in ("inner", "left") and set(right) <= set(sides.on.values()):
        return list(left)
    if how in ("inner", "right") and set(left) <= set(sides.on):
        return renamed
    return list(dict.fromkeys([*left, *renamed]))


class Matches(Merging):
    """Reads both sides' retractions. Its state maps a join key to each side's {key: row}.

    For a join key that has changed, `changed` has each side's {key: its row at the last flush}.
    """

    unbounded_state = "every row of both tables"

    def __init__(self, sides: Sides, keys: tuple[Sequence[str], Sequence[str]], how: str) -> None:
        super().__init__({"kind": "a join of tables", "how": how} | sides.layout)
        self._sides, self._keys = sides, keys
        self._keeps = how in ("left", "outer"), how in ("right", "outer")
        self._origin = ORIGIN + max(sides.outputs, key=len)  # a name that no field has
        key = [*result_key(sides, *keys, how), self._origin]
        self.outputs = TableFields([*sides.outputs, self._origin], key, retracts=True)

    def adapt(self, saved: Layout) -> None:
        if saved["sides"] != self.layout["sides"]:
            raise Changed(
                "the fields of its tables have changed, and its results have the old ones"
            )

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        sides, state, changed = self._sides, self.state, self.changed
        readers = {
            name: (side, sides.key_readers[side], key_reader(sides.fields[side], self._keys[side]))
            for side, name in enumerate(SIDES)
        }

        def process(tup: Tuple) -> None:
            side, key_of, id_of = readers[tup._input]
            key, id = key_of(tup), id_of(tup)
            if not self._keeps[side] and sides.is_null(key):
                return
            rows = (state.get(key) or state.setdefault(key, ({}, {})))[side]
            before = (changed.get(key) or changed.setdefault(key, ({}, {})))[side]
            before.setdefault(id, rows.get(id))
            if tup._deleted:
                rows.pop(id, None)
            else:
                rows[id] = tuple(values_of(tup))

        return process

    def publish(self, key: Any, note: Any) -> None:
        now, is_null = self.state[key], self._sides.is_null(key)
        changes = [{id: (old, now[s].get(id)) for id, old in note[s].items()} for s in (0, 1)]
        steady: list[list[Any]] = [[], []]
        for side in (0, 1):  # a side that has no row stands in for one, if the other's are kept
            added = sum((old is None) - (new is None) for old, new in changes[side].values())
            was, is_ = (is_null or not count for count in (len(now[side]) - added, len(now[side])))
            if self._keeps[1 - side] and was != is_:
                changes[side][_ALONE] = _ALONE if was else None, _ALONE if is_ else None
            elif self._keeps[1 - side] and is_:
                steady[side].append((_ALONE, _ALONE))
        for side in (0, 1):
            if changes[1 - side] and not is_null:
                steady[side] += [(r, r) for id, r in now[side].items() if id not in changes[side]]
        left, right = (list(some.values()) for some in changes)
        if is_null:
            self._send(key, left, steady[1])
        else:
            self._send(key, left, right + steady[1])
        self._send(key, steady[0], right)
        if not now[0] and not now[1]:
            del self.state[key]

    def _send(self, key: Any, lefts: Iterable[Any], rights: Sequence[Any]) -> None:
        """Emits the change to each pair of rows. Each row is given as (before, now)."""
        for old_left, left in lefts if rights else ():
            for old_right, right in rights:
                if old := self._joined(key, old_left, old_right):
                    self.withdraw(old)
                if new := self._joined(key, left, right):
                    self.emit_or_reject(new)

    def _joined(self, key: Any, left: Any, right: Any) -> list[Any] | None:
        if left is None or right is None or left is right is _ALONE:
            return None
        left, right = (None if row is _ALONE else row for row in (left, right))
        return [*self._sides.joined(left, right), (key, left is not None, right is not None)]


class Settled(Merging):
    """Its state maps a key to {origin: row}, which has one item whenever a checkpoint is taken."""

    unbounded_state = "every row of the join"

    def __init__(self, fields: Sequence[str], key: Sequence[str]) -> None:
        super().__init__({"kind": "a join of tables", "keys": tuple(key)})
        self._fields, self._key = fields, key
        self.outputs = TableFields(fields, key)

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        state, changed, key_of = self.state, self.changed, key_reader(self._fields, self._key)

        def process(tup: Tuple) -> None:
            key, row = key_of(tup), values_of(tup)
            origin, rows = row.pop(), state.get(key)
            if key not in changed:
                changed[key] = next(reversed(rows.values())) if rows else None
            if rows is None:
                rows = state[key] = {}
            if tup._deleted:
                rows.pop(origin, None)
            else:
                rows[origin] = tuple(row)

        return process

    def publish(self, key: Any, note: Any) -> None:
        rows = self.state[key]
        if len(rows) > 1 and {(True, False), (False, True)} <= {origin[1:] for origin in rows}:
            error = ValueError(
                f"the outer join has two rows with the key {key!r}, since a None in a key looks "
                "like a missing side. Filter such rows out first, or give them another key."
            )
            self.reject(dict(zip(self._fields, next(iter(rows.values())), strict=True)), error)
        if rows:
            return self.emit_or_reject(list(next(reversed(rows.values()))))
        del self.state[key]
        return None if note is None else self.withdraw(list(note))

    def make_query_reader(self) -> Callable[[Any], Any]:
        return lambda rows: [dict(zip(self._fields, row, strict=True)) for row in rows.values()]
