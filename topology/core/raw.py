"""Memory primitives for the per-tuple modules, as the interpreter runs them.

Compiled modules get the inline C of raw.pxd in their place. Callers check bounds.
"""

import struct
import threading
from datetime import UTC, datetime, timedelta
from typing import Any

_U32 = struct.Struct("<I")
_U64 = struct.Struct("<Q")
_I64 = struct.Struct("<q")
_F64 = struct.Struct("<d")
_EPOCH = datetime(1970, 1, 1)


def compiled() -> bool:
    return False


def thread_id() -> int:
    return threading.get_ident()


def wrap(value: int) -> int:
    """Arithmetic modulo 2**64."""
    return value & 0xFFFF_FFFF_FFFF_FFFF


def nearest(value: float) -> int:
    return round(value)


def time_kind(value: Any) -> int:
    """1 for a naive datetime and 2 for one in UTC, if microseconds say all about it. Else 0."""
    if type(value) is not datetime or value.fold:
        return 0
    return 1 if value.tzinfo is None else 2 if value.tzinfo is UTC else 0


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


def put_i64(data: bytearray, at: int, value: int) -> None:
    _I64.pack_into(data, at, value)


def put_f64(data: bytearray, at: int, value: float) -> None:
    _F64.pack_into(data, at, value)


def put_bytes(data: bytearray, at: int, value: bytes) -> None:
    data[at : at + len(value)] = value


def put_ascii(data: bytearray, at: int, value: str) -> None:
    data[at : at + len(value)] = value.encode("ascii")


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


def get_f64(data: bytes, at: int) -> float:
    return float(_F64.unpack_from(data, at)[0])


def get_bytes(data: bytes, at: int, size: int) -> bytes:
    return data[at : at + size]


def get_ascii(data: bytes, at: int, size: int) -> str:
    return data[at : at + size].decode("ascii")


def get_recent_ascii(data: bytes, at: int, size: int, keys: bytearray, recent: list[str]) -> str:
    """May reuse a text in `recent`, of a length that is a power of 2, with 16 bytes of `keys`."""
    return get_ascii(data, at, size)


def slot_size() -> int:
    """Of a table that counts texts. Interpreted, a dict is quicker, so it seats none."""
    return 0


def seat(text: str, table: bytearray, slots: int, probes: int) -> int:
    """The text's slot, which it takes if one of those it may have is free. Else -1."""
    return -1


def count_in(table: bytearray, slot: int, more: int) -> int:
    """Adds to a slot's count, and returns that."""
    raise IndexError("no text has a slot")


def is_ascii(text: str) -> bool:
    return text.isascii()


def code_point(text: str, index: int) -> int:
    return ord(text[index])


def item(values: Any, index: int) -> Any:
    """An item of a list or a tuple."""
    return values[index]


def length(values: Any) -> int:
    """The length of a list or a tuple."""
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
