"""Reads CSV lines straight into typed rows or packed columns, as long as none of them needs care.

It makes no text of a cell that no field wants, and none of a number. The rows must equal those that
the csv module and the spout's checks would give.
"""

from collections.abc import Callable
from typing import Any

from rainband.topology.connectors.common.values import cell_bytes, cells
from rainband.topology.connectors.common.values.cells import CellReader
from rainband.topology.core import raw
from rainband.topology.core.binary.packed import Packed
from rainband.topology.core.binary.packer import Packer

NOTHING = 0x110000  # no character has this code
# A cell's span is three numbers of 8 bytes: its start, its end, and whether it has a doubled quote.
END, DOUBLED, SPAN = 8, 16, 24
CELLS = 1024  # so many are split before they are packed, so that their spans stay in the cache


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
        self._span_of = [-1 if place is None else SPAN * place for place in places]
        self._readers, self._defaults = readers, defaults
        self._delimiter, self._quote, self._escape = [ord(m) if m else NOTHING for m in marks]
        self._strip, self._is_label = strip, is_label
        # Interpreted, a loop over characters is far slower than the csv module.
        self.is_usable = (
            raw.compiled()
            and marks[0] in ",;|\t"
            and marks[1] in (None, '"', "'")
            and (marks[1] is None or marks[1] not in names[-1])
            and all(reader.is_pure for reader in readers)
        )

    def read(self, lines: list[str]) -> list[Any] | None:
        """Returns a row for each line, or None unless all of them are plain."""
        if not self.is_usable:
            return None
        rows, spans = [], bytearray(SPAN * self._width)
        try:
            for line in lines:
                if type(line) is not str or not self._split(line, 0, len(line), spans, 0):
                    return None
                row = raw.new_row(self._wanted)
                for field in range(self._wanted):
                    raw.set_item(row, field, self._value(line, field, spans, 0))
                rows.append(row)
        except ValueError:
            return None
        return rows

    def read_columns(self, block: bytes) -> list[Packed] | None:
        """Returns a column for each field, or None unless every line is plain.

        Call it only if `is_usable`. The lines must be UTF-8, and each must end with LF or CR LF.
        """
        block = block.replace(b"\r\n", b"\n") if b"\r" in block else block
        if not block.endswith(b"\n") or b"\r" in block:
            return None
        try:
            return self._columns(block.decode(), block)
        except ValueError:
            return None

    def _columns(self, text: str, block: bytes) -> list[Packed] | None:
        packers = [Packer() for _ in range(self._wanted)]
        spans, at, filled = bytearray(SPAN * (CELLS + self._width)), 0, 0
        while at < len(text):
            stop = raw.find(block, 10, at) if raw.is_ascii(text) else text.find("\n", at)
            if not self._split(text, at, stop, spans, filled):
                return None
            at, filled = stop + 1, filled + SPAN * self._width
            if filled >= SPAN * CELLS or at == len(text):
                for field in range(self._wanted):
                    self._pack(text, block, field, spans, filled, packers[field])
                filled = 0
        return [packer.take() for packer in packers]

    def _pack(
        self, text: str, block: bytes, field: int, spans: bytearray, filled: int, packer: Packer
    ) -> None:
        """Moves one field of the lines that have been split into its column."""
        reader, span, line = self._readers[field], self._span_of[field], 0
        is_direct = span >= 0 and raw.is_ascii(text)  # then the spans hold for the bytes too
        while line < filled:
            is_packed = False
            if is_direct and not raw.peek_i64(spans, line + span + DOUBLED):
                start, end = (
                    raw.peek_i64(spans, line + span),
                    raw.peek_i64(spans, line + span + END),
                )
                is_packed = cell_bytes.pack(reader, block, start, end, packer)
            if not is_packed:
                packer.add(self._value(text, field, spans, line))
            line += SPAN * self._width

    def _value(self, text: str, field: int, spans: bytearray, line: int) -> Any:
        """Reads a field of a line that has been split. `line` is where its spans begin."""
        span, reader = self._span_of[field], self._readers[field]
        if span < 0:
            return self._defaults[field]()
        span += line
        start, end = raw.peek_i64(spans, span), raw.peek_i64(spans, span + END)
        is_doubled = raw.peek_i64(spans, span + DOUBLED) != 0
        padded = self._strip and cells.is_padded(text, start, end)
        if not is_doubled and not padded:
            return reader.read_text(text, start, end)
        cell = text[start:end]
        if is_doubled:
            cell = cell.replace(2 * text[end], text[end])
        return reader.read(cell.strip() if padded else cell)

    def _split(self, text: str, at: int, stop: int, spans: bytearray, span: int) -> bool:
        """Writes a line's spans from the offset `span` on, and returns whether it is plain."""
        if not self._is_data(text, at, stop):
            return False
        start = end = 0
        for _ in range(self._width):
            if at > stop:
                return False
            quoted = at < stop and raw.code_point(text, at) == self._quote
            start = at + quoted
            raw.put_i64(spans, span + DOUBLED, 0)
            end = (
                self._quote_end(text, start, stop, spans, span)
                if quoted
                else self._end(text, at, stop)
            )
            at = end + quoted
            if end < 0 or (at < stop and raw.code_point(text, at) != self._delimiter):
                return False
            raw.put_i64(spans, span, start)
            raw.put_i64(spans, span + END, end)
            at, span = at + 1, span + SPAN
        if text.endswith(self._last_name, start, end) and self._is_name(text[start:end]):
            return False  # it may be the header again
        return at > stop

    def _is_data(self, text: str, start: int, stop: int) -> bool:
        """Whether a line is surely neither blank nor labelled as totals."""
        for at in range(start, stop):
            letter = raw.code_point(text, at)
            if letter > 127:
                line = text[start:stop]
                return self._is_label(line) is None and any(map(str.isalnum, line))
            if 48 <= letter <= 57:
                return True
            letter |= 32  # lower case
            if 97 <= letter <= 122:
                may_be_label = letter in (103, 115, 116)  # g, s and t
                return not may_be_label or self._is_label(text[start:stop]) is None
        return False

    def _is_name(self, cell: str) -> bool:
        return cell.lstrip() == self._last_name

    def _end(self, text: str, start: int, stop: int) -> int:
        """Returns where a cell with no quotes ends, or -1 if it has one."""
        for at in range(start, stop):
            letter = raw.code_point(text, at)
            if letter == self._delimiter:
                return at
            if letter == self._quote:
                return -1
        return stop

    def _quote_end(self, text: str, at: int, stop: int, spans: bytearray, span: int) -> int:
        """Returns where a quoted cell ends, or -1 if it has an escape or spans lines."""
        while at < stop and raw.code_point(text, at) != self._escape:
            if raw.code_point(text, at) == self._quote:
                if at + 1 == stop or raw.code_point(text, at + 1) != self._quote:
                    return at
                raw.put_i64(spans, span + DOUBLED, 1)
                at += 1
            at += 1
        return -1
