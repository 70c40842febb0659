"""Reads JSON Lines straight into packed columns, as long as nothing about the lines needs care.

The lines of a file repeat their keys, so it learns the bytes that lead up to each value, and then
only compares those. It reads plain text and short numbers itself. Any other value goes to msgspec
and to the field's converter, as it would in a tuple.
"""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from rainband.topology.connectors.common.values import cells
from rainband.topology.connectors.common.values.cells import CellReader
from rainband.topology.core import raw
from rainband.topology.core.binary import packed
from rainband.topology.core.binary.packed import Packed, Packer

UNWANTED, LINE_END = -1, -2  # in place of a column
MAX_LEADS, MAX_FOLLOWERS = 4096, 32
QUOTE, COMMA, MINUS, POINT, ZERO, NINE, BACKSLASH = 34, 44, 45, 46, 48, 57, 92

_KEY = rb'[ \t]*"([^"\\\x00-\x1f]{0,256})"[ \t]*:[ \t]*'
_FIRST = re.compile(rb"[ \t]*\{" + _KEY)
_LATER = re.compile(rb"[ \t]*(?:," + _KEY + rb"|\}[ \t]*\r?\n)")
_decode = msgspec.json.Decoder().decode


def is_worthwhile() -> bool:
    """Whether this module is compiled. Otherwise a loop over bytes is far slower than msgspec."""
    return raw.compiled()


class Lead:
    """The bytes between two values, such as `, "price": `, and the leads that have come next."""

    def __init__(self, text: bytes, column: int, followers: list["Lead"]) -> None:
        self.text, self.column, self.followers = text, column, followers
        self.usual: Lead | None = None  # the one that came next the last time


class PlainColumns:
    """`optional` says of each key whether a line that lacks it simply has None.

    With `all_keys`, a line that has any other key needs care.
    """

    def __init__(self, keys: Sequence[str], optional: Sequence[bool], all_keys: bool) -> None:
        self._columns = {key: index for index, key in enumerate(keys)}
        self._optional, self._all_keys = list(optional), all_keys
        self._packers = [Packer() for _ in keys]
        self._readers: list[CellReader] = []
        self._start = Lead(b"", UNWANTED, [])
        self._followers: dict[str, list[Lead]] = {}  # of each key
        self._leads = 0

    def read(self, readers: list[CellReader], block: bytes) -> list[Packed] | None:
        """Returns a column for each key, with a row for each line, or None if any needs care."""
        if not block.endswith(b"\n"):  # every loop below stops at the end of a line
            return None
        self._readers, at, row = readers, 0, 0
        try:
            if not block.isascii():
                block.decode()
            while 0 <= at < len(block):
                at, row = self._line(block, at, row), row + 1
        except (msgspec.DecodeError, ValueError, RecursionError):
            at = -1
        columns = [packer.take() for packer in self._packers]
        return None if at < 0 else columns

    # Each method that takes an offset returns the one after what it has read, or else -1.

    def _line(self, data: bytes, at: int, row: int) -> int:
        lead, found, has_others = self._start, 0, False
        while at >= 0:
            after = lead.usual
            if after is None or not raw.has_at(data, at, after.text):
                after = self._lead_after(lead, data, at)
                if after is None:
                    return -1
                lead.usual = after
            lead, at = after, at + len(after.text)
            if lead.column == LINE_END:
                if found == len(self._packers):
                    return at
                # Another key may be a field's name in another spelling.
                return at if found and not has_others and self._fill(row) else -1
            if lead.column == UNWANTED:
                at, has_others = self._value(data, at, None, None), True
            else:
                packer = self._packers[lead.column]
                if packer.size != row:  # the line has the key twice
                    return -1
                at, found = self._value(data, at, self._readers[lead.column], packer), found + 1
        return -1

    def _lead_after(self, last: Lead, data: bytes, at: int) -> Lead | None:
        for lead in last.followers:
            if raw.has_at(data, at, lead.text):
                return lead
        return self._learn(last, data, at)

    def _learn(self, last: Lead, data: bytes, at: int) -> Lead | None:
        match = (_FIRST if last is self._start else _LATER).match(data, at)
        if not match or len(last.followers) == MAX_FOLLOWERS or self._leads == MAX_LEADS:
            return None
        if match[1] is None:
            lead = Lead(match[0], LINE_END, [])
        else:
            key = match[1].decode()
            if self._all_keys and key not in self._columns:
                return None
            followers = self._followers.setdefault(key, [])
            lead = Lead(match[0], self._columns.get(key, UNWANTED), followers)
        last.followers.append(lead)
        self._leads += 1
        return lead

    def _fill(self, row: int) -> bool:
        """Gives None to the fields that a line lacks. Returns whether all of them may have that."""
        for index in range(len(self._packers)):
            packer = self._packers[index]
            if packer.size == row:
                if not self._optional[index]:
                    return False
                packer.add(None)
        return True

    def _value(self, data: bytes, at: int, reader: Any, packer: Any) -> int:
        first = raw.get_u8(data, at)
        if first == QUOTE:
            end = raw.find_special(data, at + 1)
            if raw.get_u8(data, end) == QUOTE:
                if packer is None:
                    return end + 1
                if reader.keeps_text:
                    packer.add_text(data, at + 1, end - at - 1)
                else:
                    packer.add(reader.read(raw.get_bytes(data, at + 1, end - at - 1).decode()))
                return end + 1
        elif first == MINUS or ZERO <= first <= NINE:
            end = _number(data, at, reader, packer)
            if end >= 0:
                return end
        elif raw.has_at(data, at, b"null"):
            if packer is not None:
                packer.add(reader.read(None))
            return at + 4
        end = _value_end(data, at)
        if end >= 0:
            value = _decode(raw.get_bytes(data, at, end - at))
            if packer is not None:
                packer.add(reader.read(value))
        return end


def _number(data: bytes, at: int, reader: Any, packer: Any) -> int:
    """Reads a number that has few digits and no exponent, if the field takes it as it is."""
    is_negative = raw.get_u8(data, at) == MINUS
    at += is_negative
    start, point, whole = at, -1, 0
    while True:
        letter = raw.get_u8(data, at)
        while ZERO <= letter <= NINE:
            whole = raw.wrap(10 * whole + (letter - ZERO))
            at += 1
            letter = raw.get_u8(data, at)
        if letter != POINT or point >= 0:
            break
        point, at = at, at + 1
    digits = (at if point < 0 else point) - start
    if at - start > 18 or letter | 32 == 101 or not digits or point == at - 1:  # 101 is e
        return -1
    if (digits > 1 and raw.get_u8(data, start) == ZERO) or (is_negative and not whole):
        return -1
    if packer is None:
        return at
    number = whole
    number = -number if is_negative else number
    if reader._code == cells.FLOAT and at - start <= 15:
        scale = 1.0
        for _ in range(0 if point < 0 else at - point - 1):
            scale *= 10
        packer.add_float(number / scale)  # both numbers are exact, so the quotient is the nearest
    elif reader._code == cells.INT and point < 0:
        packer.add_number(packed.INT, number)
    elif reader._code == cells.DATETIME and point < 0 and cells.is_millis(number):
        packer.add_number(packed.IN_UTC, 1000 * number)
    else:
        return -1
    return at


def _value_end(data: bytes, at: int) -> int:
    """Finds where a value ends on its line, by its quotes and brackets alone."""
    depth = 0
    while True:
        letter = raw.get_u8(data, at)
        if letter == QUOTE:
            at = raw.find_special(data, at + 1)
            while raw.get_u8(data, at) == BACKSLASH and raw.get_u8(data, at + 1) >= 32:
                at = raw.find_special(data, at + 2)
            if raw.get_u8(data, at) != QUOTE:
                return -1
        elif letter < 32 and letter != 9:
            return -1
        elif not depth and (letter == COMMA or letter | 32 == 125):
            return at
        elif letter | 32 == 123:  # [ or {
            depth += 1
        elif letter | 32 == 125:  # ] or }
            depth -= 1
        at += 1
