"""The order in which a `top` has its rows."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

from rainband.topology.core import keyhash, nans, raw, times, tuples
from rainband.topology.core.binary import transposing
from rainband.topology.core.binary.buffer import Reader

_ORDERED = (Real | Decimal, str, bytes, date, timedelta)


class RowOrder:
    """Compares rows, which are tuples or `PackedRow`s. None comes last in either direction.

    `by` has the index of each field to order by, and `signs` is 1 for one that ascends and -1 for
    one that descends. `ties` are the other fields, which go the way of the first. With `is_key`
    those identify a row, so their hash decides between values that have no order.
    """

    def __init__(self, by: list[int], signs: list[int], ties: list[int], is_key: bool) -> None:
        self._by, self._signs, self._ties, self._is_key = by, signs, ties, is_key
        self._reader = Reader(b"")

    def place_in(self, rows: list[Any], row: Any) -> int:
        """Returns the index of the first of some ordered rows that a row precedes."""
        low, high, score = 0, len(rows), self._value(row, self._by[0])
        while low < high:
            middle = (low + high) >> 1
            if self._precedes(row, score, rows[middle]):
                high = middle
            else:
                low = middle + 1
        return low

    def precedes(self, row: Any, other: Any) -> bool:
        return self._precedes(row, self._value(row, self._by[0]), other)

    def _precedes(self, row: Any, score: Any, other: Any) -> bool:
        """`score` is the row's value in the first field of `by`."""
        for place in range(len(self._by)):
            index = self._by[place]
            one, two = self._value(row, index) if place else score, self._value(other, index)
            if one is None or two is None:
                if one is not two:
                    return two is None
            elif order := _compared(one, two):
                return bool(order != self._signs[place])
        for index in self._ties:
            one, two = _tie_key(self._value(row, index)), _tie_key(self._value(other, index))
            if one != two:
                return bool((one < two) == (self._signs[0] > 0))
        one, two = (self._hash(row), self._hash(other)) if self._is_key else (0, 0)
        return bool(one != two and (one < two) == (self._signs[0] > 0))

    def _hash(self, row: Any) -> int:
        key = tuple([row[index] for index in self._ties])
        return keyhash.key_hash(key[0] if len(key) == 1 else key)

    def _value(self, row: Any, index: int) -> Any:
        if type(row) is tuple:
            return raw.item(row, index)
        return transposing.field(row, index, self._reader)


def _compared(one: Any, other: Any) -> int:
    is_plain = type(one) is type(other) and tuples.is_immutable(one)
    if not is_plain or (type(one) is float and (one != one or other != other)):
        one, other = nans.sort_key(one), nans.sort_key(other)
    return -1 if one < other else 1 if other < one else 0


def _tie_key(value: Any) -> tuple[Any, ...]:
    """Returns a key that can be compared with any other. Values with no order all tie."""
    if type(value) is int or type(value) is str:
        return (0 if type(value) is int else 1), value
    if raw.time_kind(value):
        return len(_ORDERED), raw.time_micros(value)
    if not nans.is_nan(value):
        if isinstance(value, datetime):
            return len(_ORDERED), times.micros(value)
        for place, kind in enumerate(_ORDERED):
            if isinstance(value, kind):
                return place, value
    return (len(_ORDERED) + 1,)
