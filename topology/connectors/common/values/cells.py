"""Converts the cells that are written plainly, with no Python call, and hands on all others.

A plain cell is in Python's own syntax, or ISO 8601's. It must get the value that the careful
conversion in fields.py would give it.
"""

from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from rainband.topology.core import raw

ANY, STR, INT, FLOAT, DECIMAL, DATE, DATETIME, BOOL, OTHER = 0, 1, 2, 3, 4, 5, 6, 7, 8
_CODES: dict[Any, int] = {
    None: ANY,
    str: STR,
    int: INT,
    float: FLOAT,
    Decimal: DECIMAL,
    date: DATE,
    datetime: DATETIME,
    bool: BOOL,
}
ZERO, NINE, MINUS, PLUS, COLON, POINT = 48, 57, 45, 43, 58, 46
FIRST_MILLIS = 10**12  # the epoch's milliseconds have had 13 digits since 2001
_date, _datetime = date.fromisoformat, datetime.fromisoformat


class CellReader:
    """Reads one field. `careful` takes any cell, and `mark` is the decimal mark, if known.

    With `fills`, the field has a default for a null, which `careful` gives.
    """

    def __init__(
        self,
        kind: Any,
        nulls: frozenset[str],
        mark: str | None,
        careful: Callable[[Any], Any],
        fills: bool,
    ) -> None:
        self._code = _CODES.get(kind, OTHER) if kind is None or type(kind) is type else OTHER
        # Whether reading a cell twice does no harm.
        self.is_pure = self._code != OTHER or getattr(kind, "is_pure", False) is True
        self._careful, self._fills = careful, fills
        self._mark = ord(mark) if mark else 0x110000
        # A cell of up to this length may be a null, although it is plain.
        alike = [null for null in nulls if self._code == STR or any(map(str.isdigit, null))]
        self._longest_null = max(map(len, alike), default=-1)
        self._nulls = nulls
        # A bit for the first character of each such null. Characters 64 apart share one.
        starts = {ord(null[0]) & 63 for null in alike if null}
        self._null_starts = sum([1 << start for start in starts])
        self.keeps_text = self._code == STR and not nulls  # any text is its own value

    def read(self, cell: Any) -> Any:
        if self._code == ANY or (cell is None and not self._fills):
            return cell
        if type(cell) is str:
            return self.read_text(cell, 0, len(cell))
        if self._code == INT and type(cell) is int:
            return cell
        if self._code == DATETIME and type(cell) is int and raw.fits_i64(cell):
            millis = cell
            if is_millis(millis):
                return raw.new_time(1000 * millis, 2)
        if self._code == FLOAT and type(cell) is float:
            return cell
        if self._code == FLOAT and type(cell) is int and raw.fits_i64(cell):
            return float(cell)
        return cell if self._code == BOOL and type(cell) is bool else self._careful(cell)

    def read_text(self, text: str, start: int, end: int) -> Any:
        """Reads the cell `text[start:end]`."""
        code, value = self._code, None
        if code == ANY:
            return text[start:end]
        if end - start <= self._longest_null and text[start:end] in self._nulls:
            return self._careful(None) if self._fills else None
        if code == STR:
            if not self._nulls or not is_padded(text, start, end):
                return text[start:end]
        elif code in (INT, FLOAT, DECIMAL):
            value = self._number(text, start, end)
        elif code in (DATE, DATETIME) and _is_iso(text, start, end, code == DATE):
            value = _parsed(_date if code == DATE else _datetime, text[start:end])
        if value is not None:
            return value
        cell = text[start:end]
        return None if cell in self._nulls and not self._fills else self._careful(cell)

    def may_be_null(self, size: int, first: int) -> bool:
        """Whether a plain cell of that length, with that first character, may be a null."""
        return size <= self._longest_null and self._null_starts >> (first & 63) & 1 == 1

    def _number(self, text: str, start: int, end: int) -> Any:
        """Returns None unless the cell is up to 18 digits, with perhaps a minus and a mark."""
        negative = start < end and raw.code_point(text, start) == MINUS
        whole, digits, scale, marked = 0, 0, 1.0, False
        for at in range(start + negative, end):
            sign = raw.code_point(text, at)
            if ZERO <= sign <= NINE and digits < 18:
                whole, digits = 10 * whole + (sign - ZERO), digits + 1
                scale *= 10 if marked else 1
            elif sign == self._mark and not marked and self._code != INT:
                marked = True
            else:
                return None
        if not digits:
            return None
        if self._code == INT:
            return -whole if negative else whole
        if self._code == FLOAT and digits <= 15:  # both numbers are exact, so the quotient is too
            return -(whole / scale) if negative else whole / scale
        written = text[start:end].replace(",", ".")
        return float(written) if self._code == FLOAT else Decimal(written)


def is_millis(number: int) -> bool:
    """Whether a number is surely a time in milliseconds. No date in digits alone has 13 of them."""
    return FIRST_MILLIS <= number < 10 * FIRST_MILLIS


def is_padded(text: str, start: int, end: int) -> bool:
    """Whether a cell may begin or end with some kind of space."""
    if start == end:
        return False
    first, last = raw.code_point(text, start), raw.code_point(text, end - 1)
    return not (32 < first < 128 and 32 < last < 128)


def _parsed(parse: Callable[[str], Any], text: str) -> Any:
    try:
        return parse(text)
    except ValueError:
        return None


def _is_iso(text: str, start: int, end: int, only_date: bool) -> bool:
    """Whether a cell is like 2025-03-14, 2025-03-14 09:30 or 2025-03-14T09:30:00.5+01:00."""
    at = _pair(text, _pair(text, start, end), end)
    at = _marked_pair(text, _marked_pair(text, at, end, MINUS), end, MINUS)
    if at >= end or only_date:
        return at == end
    if raw.code_point(text, at) not in (32, 84):  # a space or a T
        return False
    at = _marked_pair(text, _pair(text, at + 1, end), end, COLON)
    if at < end and raw.code_point(text, at) == COLON:
        at = _pair(text, at + 1, end)
        if at + 1 < end and raw.code_point(text, at) == POINT and _is_digit(text, at + 1):
            at += 2
            while at < end and at < start + 30 and _is_digit(text, at):
                at += 1
    if at >= end:
        return at == end
    sign = raw.code_point(text, at)
    if sign != PLUS and sign != MINUS:
        return sign == 90 and at + 1 == end  # a Z
    at = _pair(text, at + 1, end)
    return end in (at, _pair(text, at, end), _marked_pair(text, at, end, COLON))


def _pair(text: str, at: int, end: int) -> int:
    """Returns the offset after two digits, or one past `end` if they are not there."""
    found = at + 2 <= end and _is_digit(text, at) and _is_digit(text, at + 1)
    return at + 2 if found else end + 1


def _marked_pair(text: str, at: int, end: int, mark: int) -> int:
    return _pair(text, at + 1, end) if at < end and raw.code_point(text, at) == mark else end + 1


def _is_digit(text: str, at: int) -> bool:
    return ZERO <= raw.code_point(text, at) <= NINE


def rows_of(records: list[Any], readers: list[CellReader], take: Any) -> list[Any]:
    """Turns msgspec Structs into rows, in place, or raises `ValueError`.

    `take` returns a new tuple of a Struct's cells.
    """
    for at in range(len(records)):
        row = take(records[at])
        if not raw.compiled():
            row = list(row)
        for index in range(len(readers)):
            reader = readers[index]
            if reader._code != ANY:
                raw.set_item(row, index, reader.read(raw.item(row, index)))
        records[at] = row
    return records
