"""Reads CSV lines straight into typed rows, as long as nothing about them needs care.

It makes no text of a cell that no field wants, and none of a number. The rows must equal those that
the csv module and the spout's checks would give.
"""

from collections.abc import Callable
from typing import Any

from rainband.topology.connectors.common.values import cells
from rainband.topology.connectors.common.values.cells import CellReader
from rainband.topology.core import raw

NOTHING = 0x110000  # no character has this code


class PlainRows:
    """Reads the rows of one file.

    `places` has each reader's column, or None if the file lacks it, and then the field has its
    entry in `defaults`. `is_label` matches a line that may hold totals.
    """

    def __init__(
        self,
        names: list[str],
        places: list[int | None],
        readers: list[CellReader],
        defaults: list[Any],
        marks: tuple[str, str | None, str | None],  # the delimiter, the quote and the escape
        strip: bool,
        is_label: Callable[[str], Any],
    ) -> None:
        self._width, self._last_name, self._wanted = len(names), names[-1], len(places)
        self._readers: list[CellReader | None] = [None] * len(names)
        self._fields = [0] * len(names)  # for each column that is read, its place in a row
        self._absent = []
        for field, (place, reader) in enumerate(zip(places, readers, strict=True)):
            if place is None:
                self._absent.append((field, defaults[field]))
            else:
                self._readers[place], self._fields[place] = reader, field
        self._delimiter, self._quote, self._escape = [ord(m) if m else NOTHING for m in marks]
        self._strip, self._is_label = strip, is_label
        # Interpreted, a loop over characters is far slower than the csv module.
        self._is_usable = (
            raw.compiled()
            and marks[0] in ",;|\t"
            and marks[1] in (None, '"', "'")
            and (marks[1] is None or marks[1] not in names[-1])
            and len(set(places) - {None}) + len(self._absent) == len(places)
            and all(reader.is_pure for reader in readers)
        )

    def read(self, lines: list[str]) -> list[Any] | None:
        """Returns a row for each line, or None unless all of them are plain."""
        if not self._is_usable:
            return None
        rows = []
        try:
            for line in lines:
                row = self._row(line) if type(line) is str and self._is_data(line) else None
                if row is None:
                    return None
                rows.append(row)
        except ValueError:
            return None
        return rows

    def _is_data(self, line: str) -> bool:
        """Whether a line is surely neither blank nor labelled as totals."""
        for at in range(len(line)):
            letter = raw.code_point(line, at)
            if letter > 127:
                return self._is_label(line) is None and any(map(str.isalnum, line))
            if 48 <= letter <= 57:
                return True
            letter |= 32  # lower case
            if 97 <= letter <= 122:
                return letter not in (103, 115, 116) or self._is_label(line) is None  # g, s and t
        return False

    def _row(self, line: str) -> Any:
        row, size = raw.new_row(self._wanted), len(line)
        at = start = end = 0
        for column in range(self._width):
            if at > size:
                return None
            start = at
            quoted = at < size and raw.code_point(line, at) == self._quote
            end = self._closing_quote(line, at + 1) if quoted else self._cell_end(line, at)
            at = end + quoted
            if end < 0 or (at < size and raw.code_point(line, at) != self._delimiter):
                return None
            start, at = start + quoted, at + 1
            reader = self._readers[column]
            if reader is not None:
                raw.set_item(
                    row, self._fields[column], self._cell(reader, line, start, end, quoted)
                )
        if line.endswith(self._last_name, start, end) and self._is_name(line[start:end]):
            return None  # it may be the header again
        for field, default in self._absent:
            raw.set_item(row, field, default())
        return row if at > size else None

    def _is_name(self, cell: str) -> bool:
        return cell.lstrip() == self._last_name

    def _cell(self, reader: CellReader, line: str, start: int, end: int, quoted: bool) -> Any:
        padded = self._strip and cells.is_padded(line, start, end)
        if not quoted and not padded:
            return reader.read_text(line, start, end)
        text = line[start:end]
        if quoted:
            text = text.replace(2 * line[end], line[end])
        return reader.read(text.strip() if padded else text)

    def _cell_end(self, line: str, start: int) -> int:
        """Returns where a cell with no quotes ends, or -1 if it has one."""
        for at in range(start, len(line)):
            letter = raw.code_point(line, at)
            if letter == self._delimiter:
                return at
            if letter == self._quote:
                return -1
        return len(line)

    def _closing_quote(self, line: str, at: int) -> int:
        """Returns where a quoted cell ends, or -1 if it has an escape or spans lines."""
        size = len(line)
        while at < size and raw.code_point(line, at) != self._escape:
            if raw.code_point(line, at) == self._quote:
                if at + 1 == size or raw.code_point(line, at + 1) != self._quote:
                    return at
                at += 1
            at += 1
        return -1
