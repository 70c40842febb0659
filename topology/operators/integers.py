"""A set of 64-bit integers in one table of bytes, for counting distinct values.

It takes a quarter of the memory of a `set` and its integers, and is saved as one run of bytes.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ..core import keyhash, raw

FEW = 32  # a set of fewer values stays a plain one, which is quicker to save


def several(more: Any) -> Any:
    """Returns the values of a partial result of distinct values, or None if it is one bare value.

    A `bytearray` has 64-bit integers. Neither it nor a list can be a value of a set.
    """
    if type(more) is bytearray:
        return memoryview(more).cast("q")
    return more if type(more) is list or type(more) is set or type(more) is IntegerSet else None


def with_more(values: Any, more: Any) -> Any:
    """Adds a value or `several` to a set. Returns that set, or an `IntegerSet` in its place."""
    if type(values) is IntegerSet:
        integers = values
        if type(more) is bytearray and integers._plain is None:
            integers._load(more)
        elif (some := several(more)) is not None:
            integers.update(some)
        else:
            integers.add(more)
        return integers
    some = several(more)
    values.add(more) if some is None else values.update(some)
    if len(values) < FEW or type(more if some is None else next(iter(some), None)) is not int:
        return values
    integers = IntegerSet()
    integers.update(values)
    return integers


class IntegerSet:
    """Once it is given any other value, it keeps all in a plain set. Checkpoints name this class.

    `packed` has its first integers. In the table, which is probed in order, 0 marks a free slot.
    """

    def __init__(self, packed: bytes = b"") -> None:
        self._slots, self._table, self._count, self._has_zero = 8, bytearray(64), 0, False
        self._plain: set[Any] | None = None
        self._reserve(len(packed) >> 3)
        self._load(bytearray(packed))

    def _load(self, packed: bytearray) -> None:
        for at in range(0, len(packed), 8):
            self._add_integer(raw.peek_i64(packed, at))

    def __len__(self) -> int:
        return self._count + self._has_zero if self._plain is None else len(self._plain)

    def __iter__(self) -> Iterator[Any]:
        return iter(memoryview(self._packed()).cast("q") if self._plain is None else self._plain)

    def __sizeof__(self) -> int:
        return 160 + len(self._table) + (0 if self._plain is None else sys.getsizeof(self._plain))

    def __repr__(self) -> str:
        return repr(set(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return (IntegerSet, (self._packed(),)) if self._plain is None else (set, (self._plain,))

    def add(self, value: Any) -> None:
        if self._plain is None and type(value) is int and raw.fits_i64(value):
            self._add_integer(value)
            return
        if self._plain is None:  # the value may equal an integer, as 1.0 does
            self._plain, self._table = set(self), bytearray()
        self._plain.add(value)

    def update(self, values: Iterable[Any]) -> None:
        if type(values) is IntegerSet and self._plain is None:
            # They come in order of slot, and would crowd one end of a table that had yet to grow.
            self._reserve(self._count + len(values))
        for value in values:
            self.add(value)

    def _add_integer(self, number: int) -> None:
        if not number:
            self._has_zero = True
        elif _insert(self._table, self._slots, number):
            self._count += 1
            if 3 * self._count >= 2 * self._slots:
                self._reserve(self._count)

    def _reserve(self, count: int) -> None:
        old, slots = self._table, self._slots
        while 3 * count >= 2 * self._slots:
            self._slots *= 2
        if self._slots > slots:
            self._table = bytearray(8 * self._slots)
            for slot in range(slots):
                number = raw.peek_i64(old, 8 * slot)
                if number:
                    _insert(self._table, self._slots, number)

    def _packed(self) -> bytes:
        found, used = bytearray(8 * self._count + 16), 8 * self._has_zero
        for slot in range(self._slots):
            number = raw.peek_i64(self._table, 8 * slot)
            raw.put_i64(found, used, number)
            used += 8 * (number != 0)
        return raw.prefix(found, used)


def _insert(table: bytearray, slots: int, number: int) -> bool:
    """Returns whether the number is new."""
    slot = keyhash.mix(raw.wrap(number)) & (slots - 1)
    while True:
        found = raw.peek_i64(table, 8 * slot)
        if not found or found == number:
            raw.put_i64(table, 8 * slot, number)
            return not found
        slot = (slot + 1) & (slots - 1)
