"""Reads a tuple's key in the form that a dict can find."""

from collections.abc import Sequence
from typing import Any

from ..core import nans, raw
from ..core.binary.packed import Packed
from ..core.tuples import Tuple


class KeyReader:
    """Gives the bare value of one field, or a tuple of several, with a stand-in for each NaN."""

    def __init__(self, indexes: Sequence[int]) -> None:
        self._indexes = list(indexes)
        self._only = self._indexes[0] if len(self._indexes) == 1 else -1

    def __call__(self, tup: Tuple) -> Any:
        return self.read(tup)

    def read(self, tup: Tuple) -> Any:
        if self._only >= 0:
            return _findable(raw.get_slot(tup, self._only))
        parts = raw.new_row(len(self._indexes))
        for place in range(len(self._indexes)):
            raw.set_item(parts, place, _findable(raw.get_slot(tup, self._indexes[place])))
        return raw.untracked(tuple(parts))

    def read_at(self, columns: list[Packed], row: int) -> Any:
        """Does as `read`, for a row of a block."""
        if self._only >= 0:
            column = columns[self._only]
            return _findable(column.value(row))
        parts = raw.new_row(len(self._indexes))
        for place in range(len(self._indexes)):
            column = columns[self._indexes[place]]
            raw.set_item(parts, place, _findable(column.value(row)))
        return raw.untracked(tuple(parts))

    def columns_of(self, columns: list[Packed]) -> list[Packed]:
        return [columns[index] for index in self._indexes]

    def is_null(self, key: Any) -> bool:
        """Whether a key has a None, and so matches nothing in a join."""
        if self._only >= 0:
            return key is None
        for part in key:  # noqa: SIM110 (a generator would not be compiled to a loop)
            if part is None:
                return True
        return False

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyReader, (self._indexes,)


def key_reader(fields: Sequence[str], keys: Sequence[str]) -> KeyReader:
    return KeyReader([fields.index(name) for name in keys])


def _findable(value: Any) -> Any:
    return value if raw.is_never_nan(value) else nans.findable(value)
