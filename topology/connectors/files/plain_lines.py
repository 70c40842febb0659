"""Finds the values in lines of JSON, and reads the short numbers, with no Python object for either.

The lines of a file repeat their keys, so it learns the bytes that lead up to each value, and then
only compares those.
"""

import re
import struct
from collections.abc import Sequence

import msgspec

from rainband.topology.connectors.common.values import cells
from rainband.topology.core import raw

ROWS = 256  # that are scanned at once, so that their cells stay in the CPU's cache
# The kinds of cell. TIME, INT and FLOAT have a number, and are as `Packed.kind` has them. TEXT,
# which has no escape, and OTHER have their start in the high half and their size in the low.
MISSING, NULL_CELL, TIME, INT, FLOAT, TEXT, OTHER = range(7)
MAX_LEADS, MAX_FOLLOWERS = 4096, 32
QUOTE, COMMA, MINUS, POINT, ZERO, NINE, BACKSLASH = 34, 44, 45, 46, 48, 57, 92
# A lead's record has its first bytes, a mask of those that count, its size, its column, and the
# place of the lead that came next the last time.
_RECORD = struct.Struct("<24s24sqqq")
COMPARED, MASK, SIZE, COLUMN, USUAL = 24, 24, 48, 56, 64
LINE_END, UNWANTED = -1, -1  # in place of a column, and of a reader's code

_KEY = rb'[ \t]*"([^"\\\x00-\x1f]{0,256})"[ \t]*:[ \t]*'
_FIRST = re.compile(rb"[ \t]*\{" + _KEY)
_LATER = re.compile(rb"[ \t]*(?:," + _KEY + rb"|\}[ \t]*\r?\n)")
_decode = msgspec.json.Decoder().decode


class Lead:
    """The bytes between two values, such as `, "price": `, and the leads that have come next.

    `place` is where its record is in the table of leads.
    """

    def __init__(self, text: bytes, place: int, followers: list["Lead"]) -> None:
        self.text, self.place, self.followers = text, place, followers


class PlainLines:
    """Fills `kinds` and `values`, which have `ROWS` cells of 8 bytes for each key, in order.

    The caller sets each kind back to `MISSING`. `all_keys` refuses a line with any other key.
    """

    def __init__(self, keys: Sequence[str], all_keys: bool) -> None:
        self._columns = {key: index for index, key in enumerate(keys)}
        self._width, self._all_keys = len(keys), all_keys
        self._leads: list[Lead] = []
        self._table = bytearray()
        self._start = self._add_lead(b"", LINE_END, [])
        self._followers: dict[str, list[Lead]] = {}  # of each key
        self.begin([])

    def begin(self, codes: list[int]) -> None:
        """Comes before each block. `codes` are those of the keys' `CellReader`s."""
        self._codes = struct.pack(f"<{len(codes) + 1}q", *codes, UNWANTED)
        size = 8 * ROWS * (self._width + 1)  # the last column takes the values that are not wanted
        self.kinds, self.values = bytearray(size), bytearray(size)
        self.count, self._is_ascii = 0, True

    # Each function that takes an offset returns the one after what it has read, or else -1.

    def scan(self, data: bytes, at: int) -> int:
        """Reads up to `ROWS` lines, and sets `count`. The data must end with a line feed."""
        table, codes, kinds, values = self._table, self._codes, self.kinds, self.values
        row, lead, found, has_others, width = 0, 0, 0, False, self._width
        while at >= 0:
            after = raw.peek_i64(table, lead + USUAL)
            if not _is_at(data, at, table, after):
                after = self._lead_after(lead, data, at)
                if after < 0:
                    return -1
            lead, at = after, at + raw.peek_i64(table, after + SIZE)
            column = raw.peek_i64(table, lead + COLUMN)
            if column == LINE_END:
                if found < width and (has_others or not found):
                    return -1  # another key may be a field's name in another spelling
                row, lead, found, has_others = row + 1, 0, 0, False
                if row == ROWS or at == len(data):
                    self.count = row
                    return at
                continue
            cell = 8 * (column * ROWS + row)
            if column == width:
                has_others = True
            elif raw.peek_i64(kinds, cell) != MISSING:  # the line has the key twice
                return -1
            else:
                found += 1
            first, end = raw.get_u8(data, at), -1
            if first == QUOTE:
                end = raw.find_special(data, at + 1, self._is_ascii)
                is_plain = raw.get_u8(data, end) == QUOTE
                end = _text(kinds, values, cell, at + 1, end) if is_plain else -1
            elif first == MINUS or ZERO <= first <= NINE:
                end = _number(data, at, raw.get_i64(codes, 8 * column), kinds, values, cell)
            at = end if end >= 0 else self._other(data, at, cell, column < width)
        return -1

    def _other(self, data: bytes, at: int, cell: int, is_wanted: bool) -> int:
        if raw.has_at(data, at, b"null"):
            raw.put_i64(self.kinds, cell, NULL_CELL)
            return at + 4
        if self._is_ascii and raw.get_u8(data, at) == QUOTE:
            end = raw.find_special(data, at + 1, True)
            if raw.get_u8(data, end) > 127:
                data.decode()  # it raises unless all the data are UTF-8
                self._is_ascii = False
        end = _value_end(data, at)
        if end >= 0 and is_wanted:
            raw.put_i64(self.kinds, cell, OTHER)
            raw.put_i64(self.values, cell, at << 32 | (end - at))
        elif end >= 0:
            _decode(raw.get_bytes(data, at, end - at))
        return end

    def _lead_after(self, place: int, data: bytes, at: int) -> int:
        """Returns the place of the lead at an offset, given that of the last one, or else -1."""
        last = self._leads[place // (USUAL + 8)]
        for lead in last.followers:
            if raw.has_at(data, at, lead.text):
                raw.put_i64(self._table, place + USUAL, lead.place)
                return lead.place
        match = (_FIRST if last is self._start else _LATER).match(data, at)
        if not match or len(last.followers) == MAX_FOLLOWERS or len(self._leads) > MAX_LEADS:
            return -1
        if match[1] is None:
            lead = self._add_lead(match[0], LINE_END, [])
        else:
            key = match[1].decode()
            if self._all_keys and key not in self._columns:
                return -1
            followers = self._followers.setdefault(key, [])
            lead = self._add_lead(match[0], self._columns.get(key, self._width), followers)
        last.followers.append(lead)
        return lead.place

    def _add_lead(self, text: bytes, column: int, followers: list[Lead]) -> Lead:
        self._leads.append(Lead(text, len(self._table), followers))
        mask = b"\xff" * len(text) if len(text) <= COMPARED else b""  # an empty one matches nothing
        self._table += _RECORD.pack(text or b"?", mask, len(text), column, 0)
        return self._leads[-1]


def _is_at(data: bytes, at: int, table: bytearray, place: int) -> bool:
    """Whether a lead is at an offset. It says no if the lead is long, or the data's end near."""
    if at + COMPARED > raw.length(data):
        return False
    different = 0
    for word in range(3):
        found = raw.get_i64(data, at + 8 * word) & raw.peek_i64(table, place + MASK + 8 * word)
        different |= found ^ raw.peek_i64(table, place + 8 * word)
    return not different


def _text(kinds: bytearray, values: bytearray, cell: int, start: int, end: int) -> int:
    raw.put_i64(kinds, cell, TEXT)
    raw.put_i64(values, cell, start << 32 | (end - start))
    return end + 1


def _number(data: bytes, at: int, code: int, kinds: bytearray, values: bytearray, cell: int) -> int:
    """Reads a number that has few digits and no exponent, if the field takes it as it is."""
    is_negative = raw.get_u8(data, at) == MINUS
    at += is_negative
    start, point, whole = at, -1, 0
    while True:
        count = raw.count_digits(data, at)
        if count:
            whole, at = raw.with_digits(whole, data, at, count), at + count
        letter = raw.get_u8(data, at)
        if letter == POINT and point < 0:
            point, at = at, at + 1
        elif not ZERO <= letter <= NINE:
            break
        elif not count:  # the end of the data is near
            whole, at = raw.wrap(10 * whole + (letter - ZERO)), at + 1
    digits = (at if point < 0 else point) - start
    if at - start > 18 or letter | 32 == 101 or not digits or point == at - 1:  # 101 is e
        return -1
    if (digits > 1 and raw.get_u8(data, start) == ZERO) or (is_negative and not whole):
        return -1
    number = whole
    number = -number if is_negative else number
    if code == cells.INT and point < 0:
        raw.put_i64(kinds, cell, INT)
        raw.put_i64(values, cell, number)
    elif code == cells.DATETIME and point < 0 and cells.is_millis(number):
        raw.put_i64(kinds, cell, TIME)
        raw.put_i64(values, cell, 1000 * number)
    elif code == cells.FLOAT and at - start <= 15:
        scale = 1.0
        for _ in range(0 if point < 0 else at - point - 1):
            scale *= 10
        raw.put_i64(kinds, cell, FLOAT)
        raw.put_f64(values, cell, number / scale)  # both are exact, so the quotient is the nearest
    elif code != UNWANTED:
        return -1
    return at


def _value_end(data: bytes, at: int) -> int:
    """Finds where a value ends on its line, by its quotes and brackets alone."""
    depth = 0
    while True:
        letter = raw.get_u8(data, at)
        if letter == QUOTE:
            at = raw.find_special(data, at + 1, False)
            while raw.get_u8(data, at) == BACKSLASH and raw.get_u8(data, at + 1) >= 32:
                at = raw.find_special(data, at + 2, False)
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
