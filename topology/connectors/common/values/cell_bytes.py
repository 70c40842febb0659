"""Puts the plainest cells straight from a file's bytes into a column, with no Python object.

Each must get the value that its `CellReader` would give it.
"""

from rainband.topology.core import raw
from rainband.topology.core.binary import packed
from rainband.topology.core.binary.packer import Packer

from . import cells
from .cells import CellReader

SECONDS_END = 19  # the length of 2025-03-14T09:30:00
_LONGEST_MONTHS = bytes([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def pack(reader: CellReader, data: bytes, start: int, end: int, packer: Packer) -> bool:
    """Adds the cell `data[start:end]`, and returns True, unless it needs the reader.

    The cell must be valid UTF-8, and ASCII if the field is text that has nulls.
    """
    if start == end or reader.may_be_null(end - start, raw.get_u8(data, start)):
        return False
    if reader._code == cells.STR or reader._code == cells.ANY:
        if not (32 < raw.get_u8(data, start) < 128 and 32 < raw.get_u8(data, end - 1) < 128):
            return False
        packer.add_text(data, start, end - start)
        return True
    if reader._code == cells.INT or reader._code == cells.FLOAT:
        return _pack_number(reader, data, start, end, packer)
    return reader._code == cells.DATETIME and _pack_time(data, start, end, packer)


def _pack_number(reader: CellReader, data: bytes, start: int, end: int, packer: Packer) -> bool:
    is_negative = raw.get_u8(data, start) == cells.MINUS
    start += is_negative
    point = _digits_end(data, start, end)
    if point == start or end - start > (18 if reader._code == cells.INT else 15):
        return False
    whole = _whole(data, start, point)
    if reader._code == cells.INT:
        if point == end:
            packer.add_number(packed.INT, -whole if is_negative else whole)
        return point == end
    scale = 1
    if point < end:
        if raw.get_u8(data, point) != reader._mark or _digits_end(data, point + 1, end) < end:
            return False
        for _ in range(point + 1, end):
            scale *= 10
        whole = whole * scale + _whole(data, point + 1, end)
    size = float(whole) / float(scale)  # both are exact, so the quotient is the nearest float
    packer.add_float(-size if is_negative else size)
    return True


def _pack_time(data: bytes, start: int, end: int, packer: Packer) -> bool:
    """Takes a time such as 2025-03-14 09:30:00.5, which is naive or ends in Z or +00:00."""
    at = start + SECONDS_END
    if end < at or not _has_marks(data, start):
        return False
    century, year = _pair(data, start), _pair(data, start + 2)
    month, day = _pair(data, start + 5), _pair(data, start + 8)
    hour, minute, second = _pair(data, at - 8), _pair(data, at - 5), _pair(data, at - 2)
    if not (0 < century < 100 and year < 100 and hour < 24 and minute < 60 and second < 60):
        return False
    if not (0 < month <= 12 and 0 < day <= raw.get_u8(_LONGEST_MONTHS, month)):
        return False
    if month == 2 and day == 29 and (year or century) % 4:
        return False
    micros = 0
    if at < end and raw.get_u8(data, at) == cells.POINT:
        stop = _digits_end(data, at + 1, end)
        if not 1 < stop - at <= 7:
            return False
        micros = _whole(data, at + 1, stop)
        for _ in range(stop - at, 7):
            micros *= 10
        at = stop
    has_z = at + 1 == end and raw.get_u8(data, at) == 90
    if at < end and not has_z and not (at + 6 == end and raw.has_at(data, at, b"+00:00")):
        return False
    days = raw.days_of(100 * century + year, month, day)
    micros += (((days * 24 + hour) * 60 + minute) * 60 + second) * 1_000_000
    packer.add_number(packed.IN_UTC if at < end else packed.NAIVE, micros)
    return True


def _has_marks(data: bytes, start: int) -> bool:
    return (
        raw.get_u8(data, start + 4) == raw.get_u8(data, start + 7) == cells.MINUS
        and raw.get_u8(data, start + 10) in (32, 84)  # a space or a T
        and raw.get_u8(data, start + 13) == raw.get_u8(data, start + 16) == cells.COLON
    )


def _pair(data: bytes, at: int) -> int:
    """Returns the number that two digits make, or 100 if they are not digits."""
    tens, ones = raw.get_u8(data, at) - 48, raw.get_u8(data, at + 1) - 48
    return 10 * tens + ones if 0 <= tens <= 9 and 0 <= ones <= 9 else 100


def _digits_end(data: bytes, at: int, end: int) -> int:
    while at < end and 48 <= raw.get_u8(data, at) <= 57:
        at += 1
    return at


def _whole(data: bytes, start: int, end: int) -> int:
    whole = 0
    for at in range(start, end):
        whole = 10 * whole + (raw.get_u8(data, at) - 48)
    return whole
