"""Low-level memory operations for the modules that run for every tuple, in plain Python.

Compiled modules use the inline C versions in raw.pxd instead. Callers must check bounds.
"""

import re
import struct
import threading
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

T = TypeVar("T")

_U32 = struct.Struct("<I")
_U64 = struct.Struct("<Q")
_I64 = struct.Struct("<q")
_F64 = struct.Struct("<d")
_EPOCH = datetime(1970, 1, 1)
_SPECIAL = re.compile(rb'["\\\x00-\x1f]')
_SPECIAL_IN_ASCII = re.compile(rb'["\\\x00-\x1f\x80-\xff]')


def compiled() -> bool:
    return False


def thread_id() -> int:
    return threading.get_ident()


def wrap(value: int) -> int:
    """Reduces a value modulo 2**64, as unsigned arithmetic in C does."""
    return value & 0xFFFF_FFFF_FFFF_FFFF


def nearest(value: float) -> int:
    return round(value)


def is_whole(value: float) -> bool:
    return value.is_integer()


def time_kind(value: Any) -> int:
    """Returns 1 for a naive datetime, 2 for one in UTC, and 0 for anything else.

    A subclass, or a datetime with `fold` set, gives 0, since microseconds alone cannot restore it.
    """
    if type(value) is not datetime or value.fold:
        return 0
    return 1 if value.tzinfo is None else 2 if value.tzinfo is UTC else 0


def is_never_nan(value: Any) -> bool:
    """Whether a value is of a usual type that has no NaN, so that a dict finds it as it is."""
    return type(value) is str or type(value) is int or value is None or time_kind(value) != 0


def days_of(year: int, month: int, day: int) -> int:
    """Returns the days from the epoch to a date, which must exist."""
    return (datetime(year, month, day) - _EPOCH).days


def time_micros(value: datetime) -> int:
    return (value.replace(tzinfo=None) - _EPOCH) // timedelta(0, 0, 1)


def new_time(micros: int, kind: int) -> datetime:
    return (_EPOCH + timedelta(0, 0, micros)).replace(tzinfo=UTC if kind == 2 else None)


def fits_i64(value: int) -> bool:
    return -(2**63) <= value < 2**63


def put_u8(data: bytearray, at: int, value: int) -> None:
    data[at] = value


def put_u32(data: bytearray, at: int, value: int) -> None:
    _U32.pack_into(data, at, value)


def put_u64(data: bytearray, at: int, value: int) -> None:
    _U64.pack_into(data, at, value)


def or_u64(data: bytearray, at: int, bits: int) -> None:
    _U64.pack_into(data, at, _U64.unpack_from(data, at)[0] | bits)


def put_i64(data: bytearray, at: int, value: int) -> None:
    _I64.pack_into(data, at, value)


def put_f64(data: bytearray, at: int, value: float) -> None:
    _F64.pack_into(data, at, value)


def put_bytes(data: bytearray, at: int, value: bytes) -> None:
    data[at : at + len(value)] = value


def put_ascii(data: bytearray, at: int, value: str) -> None:
    data[at : at + len(value)] = value.encode("ascii")


def put_slice(data: bytearray, at: int, source: bytes, start: int, size: int) -> None:
    data[at : at + size] = source[start : start + size]


def put_prefix(data: bytearray, at: int, source: bytearray, size: int) -> None:
    data[at : at + size] = source[:size]


def prefix(data: bytearray, size: int) -> bytes:
    return bytes(memoryview(data)[:size])


def resize(data: bytearray, size: int) -> None:
    data[size:] = bytes(max(0, size - len(data)))


def get_u8(data: bytes, at: int) -> int:
    return data[at]


def get_u32(data: bytes, at: int) -> int:
    return int(_U32.unpack_from(data, at)[0])


def get_u64(data: bytes, at: int) -> int:
    return int(_U64.unpack_from(data, at)[0])


def get_i64(data: bytes, at: int) -> int:
    return int(_I64.unpack_from(data, at)[0])


def peek_i64(data: bytearray, at: int) -> int:
    return int(_I64.unpack_from(data, at)[0])


def get_f64(data: bytes, at: int) -> float:
    return float(_F64.unpack_from(data, at)[0])


def find(data: bytes, byte: int, start: int) -> int:
    return data.find(byte, start)


def has_at(data: bytes, at: int, part: bytes) -> bool:
    return data.startswith(part, at)


def are_equal(data: bytes, at: int, other: bytes, other_at: int, size: int) -> bool:
    return data[at : at + size] == other[other_at : other_at + size]


def find_special(data: bytes, start: int, is_ascii: bool) -> int:
    """Finds the next quote, backslash or control character. There must be one.

    With `is_ascii`, it also stops at a byte that is not.
    """
    found: Any = (_SPECIAL_IN_ASCII if is_ascii else _SPECIAL).search(data, start)
    return int(found.start())


def count_digits(data: bytes, at: int) -> int:
    """Returns how many digits the next 8 bytes begin with, or 0 if there are fewer bytes."""
    some = data[at : at + 8]
    return 8 - len(some.lstrip(b"0123456789")) if len(some) == 8 else 0


def with_digits(number: int, data: bytes, at: int, count: int) -> int:
    """Appends the digits that `count_digits` has found to a number, modulo 2**64."""
    return wrap(number * int(10**count) + int(data[at : at + count]))


def get_bytes(data: bytes, at: int, size: int) -> bytes:
    return data[at : at + size]


def get_ascii(data: bytes, at: int, size: int) -> str:
    return data[at : at + size].decode("ascii")


def get_recent_ascii(data: bytes, at: int, size: int, keys: bytearray, recent: list[str]) -> str:
    """Decodes ASCII. The compiled version reuses an equal string from the cache `recent`.

    The length of `recent` must be a power of 2, and `keys` must have 16 bytes for each entry.
    """
    return get_ascii(data, at, size)


def slot_size() -> int:
    """Returns the bytes per slot of a hash table that counts short strings.

    The interpreted version returns 0 and uses no table, since a dict is faster there.
    """
    return 0


def seat(text: str, table: bytearray, slots: int, probes: int) -> int:
    """Returns the slot of `text` in the table, claiming a free one if the text is new.

    Returns -1 if the text cannot be kept there, or if the `probes` slots that it tries are taken.
    """
    return -1


def count_in(table: bytearray, slot: int, more: int) -> int:
    """Adds `more` to a slot's count, and returns the new count."""
    raise IndexError("no text has a slot")


def is_ascii(text: str) -> bool:
    return text.isascii()


def code_point(text: str, index: int) -> int:
    return ord(text[index])


def item(values: Any, index: int) -> Any:
    """An item of a list or a tuple."""
    return values[index]


def get(mapping: Any, key: Any) -> Any:
    """A mapping's value or None. Compiled, it takes a short cut for a dict."""
    return mapping.get(key)


def new_row(size: int) -> Any:
    """Returns a list or a tuple, for `set_item` to fill before anything else reads it."""
    return [None] * size


def set_item(row: Any, index: int, value: object) -> None:
    """Compiled, this sets an item of a tuple, which nothing else may have seen."""
    row[index] = value


def untracked(items: T) -> T:
    """Compiled, this hides a list or a tuple from the garbage collector, to spare it large state.

    No cycle through it is ever freed, so nothing that it holds may refer back to it.
    """
    return items


def length(values: Any) -> int:
    """The length of a list, a tuple or bytes."""
    return len(values)


def set_slot(instance: Any, index: int, value: object) -> None:
    """Sets a field of a Tuple."""
    type(instance)._slots[index].__set__(instance, value)


def get_slot(instance: Any, index: int) -> Any:
    return type(instance)._slots[index].__get__(instance)


def has_other_owners(instance: object, owners: int) -> bool:
    """Whether more than `owners` references exist. True is always a safe answer."""
    return True


def numeric_hash(value: object) -> int:
    """Python's documented hash of a number: equal numbers of any type agree on it."""
    return wrap(hash(value))
