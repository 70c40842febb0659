"""The compiled loops between lists of Python values and Arrow's buffers."""

import math
from array import array
from datetime import UTC, datetime
from typing import Any

from ..core import raw, times
from ..core.binary.packed import Packed

NAIVE, IN_UTC = 1, 2  # as `raw.time_kind` has them
RECENT = 1 << 14  # how many integers `integers_by_group` remembers, to leave out their repeats
FIRST = times.micros(datetime.min)
LAST = times.micros(datetime.max)


def all_are(values: list[Any], kind: type | None) -> bool:
    """Whether each value is None, or is of just that type."""
    for value in values:  # noqa: SIM110 (a generator would not be compiled to a loop)
        if type(value) is not kind and value is not None:
            return False
    return True


def divided(values: list[Any], offsets: bytes) -> list[Any]:
    """Cuts a list at some offsets. A part with no value is None, and one with one is that value."""
    found: list[Any] = []
    for at in range(8, len(offsets), 8):
        start, end = raw.get_i64(offsets, at - 8), raw.get_i64(offsets, at)
        found.append(
            None if end == start else values[start] if end == start + 1 else values[start:end]
        )
    return found


def integers_by_group(column: Packed, order: bytes, offsets: bytes) -> list[Any]:
    """Returns each group's integers, with no None and few repeats, as `with_more` takes them.

    `order` has the indexes of the rows by group, and `offsets` where each group's begin in that.
    """
    found: list[Any] = []
    seen, kept, numbers = bytearray(16 * RECENT), bytearray(len(order)), column.fixed
    for group in range(1, len(offsets) >> 3):
        used = 0
        for at in range(raw.get_i64(offsets, 8 * group - 8), raw.get_i64(offsets, 8 * group)):
            row = raw.get_i64(order, 8 * at)
            if column.is_null(row):
                continue
            number = raw.get_i64(numbers, 8 * row)
            slot = 16 * ((number ^ (number >> 16)) & (RECENT - 1))
            if raw.peek_i64(seen, slot) != group or raw.peek_i64(seen, slot + 8) != number:
                raw.put_i64(seen, slot, group)
                raw.put_i64(seen, slot + 8, number)
                raw.put_i64(kept, used, number)
                used += 8
        found.append(None if not used else raw.peek_i64(kept, 0) if used == 8 else kept[:used])
    return found


def in_utc(values: list[Any]) -> list[Any] | None:
    """Returns datetimes in UTC, where a naive one already counts as that. It keeps each None.

    It returns None if any value is of another type.
    """
    found = []
    for value in values:
        kind = IN_UTC if value is None else raw.time_kind(value)
        if kind == NAIVE:
            value = raw.new_time(raw.time_micros(value), IN_UTC)
        elif kind != IN_UTC:
            if type(value) is not datetime:
                return None
            value = value.astimezone(UTC) if value.utcoffset() is not None else _as_utc(value)
        found.append(value)
    return found


def _as_utc(value: datetime) -> datetime:
    return value.replace(tzinfo=UTC, fold=0)


def packed_times(values: list[Any]) -> bytearray | None:
    """Returns the microseconds of datetimes, or None unless each is naive or in UTC."""
    packed = bytearray(8 * len(values))
    for row in range(len(values)):
        value = values[row]
        if not raw.time_kind(value):
            return None
        raw.put_i64(packed, 8 * row, raw.time_micros(value))
    return packed


def check_times(least: int, greatest: int) -> None:
    if least < FIRST or greatest > LAST:
        raise ValueError("a time is outside the years 1 to 9999")


def unpacked_times(packed: bytes, is_naive: bool) -> list[Any]:
    """Returns a datetime for each count of microseconds. Equal neighbours share one object."""
    found, last, moment = [], 0, None
    for at in range(0, len(packed), 8):
        micros = raw.get_i64(packed, at)
        if moment is None or micros != last:
            check_times(micros, micros)
            last, moment = micros, raw.new_time(micros, NAIVE if is_naive else IN_UTC)
        found.append(moment)
    return found


def contenders(groups: bytes, scores: bytes, count: int, n: int) -> bytes:
    """Returns the indexes of the rows that fewer than `n` rows of their group score above.

    A row has a 64-bit integer in `groups`, which is below `count`, and a float in `scores`.
    """
    top = array("d", [-math.inf]) * (count * n)  # each group's, from the lowest up
    for at in range(0, len(groups), 8):
        place, score = raw.get_i64(groups, at) * n, raw.get_f64(scores, at)
        if score > top[place]:
            last = place + n - 1
            while place < last and top[place + 1] < score:
                top[place] = top[place + 1]
                place += 1
            top[place] = score
    found, size = bytearray(len(groups)), 0
    for at in range(0, len(groups), 8):
        if not raw.get_f64(scores, at) < top[raw.get_i64(groups, at) * n]:
            raw.put_i64(found, size, at >> 3)
            size += 8
    return raw.prefix(found, size)
