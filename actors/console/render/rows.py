"""Formats a query's rows: as CSV, as JSON Lines, or in columns for a terminal."""

import csv
import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from rich.cells import cell_len

from rainband.topology.connectors.common.json_values import to_json
from rainband.topology.connectors.files.writing.sinks import as_text

from .tables import harmless

Rows = Sequence[Sequence[Any]]

WIDEST = 60  # a longer cell overflows, and does not widen its column
_AS_IS = (str, int, float, type(None))
_C1 = re.compile("[\x7f-\x9f]")  # the control characters that JSON does not escape


class RowFormat:
    """Formats one batch of rows after another. The first comes with the header, if there is one."""

    def __init__(self, names: Sequence[str], *, for_terminal: bool) -> None:
        self._names, self._for_terminal = names, for_terminal
        self._has_begun = False

    def __call__(self, rows: Rows) -> str:
        is_first, self._has_begun = not self._has_begun, True
        return self._format(rows, is_first)

    def _format(self, rows: Rows, is_first: bool) -> str:
        raise NotImplementedError


class CsvRows(RowFormat):
    def _format(self, rows: Rows, is_first: bool) -> str:
        lines = _Lines()
        # With CRLF as its terminator, the writer quotes any cell that holds CR or LF.
        writer = csv.writer(lines, lineterminator="\r\n")
        writer.writerows([self._names] * is_first)
        writer.writerows([v if type(v) in _AS_IS else _text(v) for v in row] for row in rows)
        text = "".join([line[:-2] + "\n" for line in lines])
        return harmless(text) if self._for_terminal else text


class _Lines(list[str]):
    write = list.append


class JsonRows(RowFormat):
    def _format(self, rows: Rows, is_first: bool) -> str:
        lines = (to_json(dict(zip(self._names, row, strict=True))) + b"\n" for row in rows)
        text = b"".join(lines).decode()
        return _C1.sub(lambda sign: f"\\u{ord(sign[0]):04x}", text) if self._for_terminal else text


class AlignedRows(RowFormat):
    """Aligns the rows in columns, which widen if a later batch needs that."""

    def _format(self, rows: Rows, is_first: bool) -> str:
        names, cells = list(map(_cell, self._names)), [list(map(_cell, row)) for row in rows]
        if is_first:
            self._widths, self._is_number = list(map(cell_len, names)), [False] * len(names)
        for at in range(len(names)) if rows else ():
            widest = min(max(cell_len(row[at]) for row in cells), WIDEST)
            self._widths[at] = max(self._widths[at], widest)
            self._is_number[at] |= any(type(row[at]) in (int, float, Decimal) for row in rows)
        header = [names, ["-" * width for width in self._widths]] if is_first else []
        return "".join(map(self._line, [*header, *cells]))

    def _line(self, cells: Sequence[str]) -> str:
        padded = []
        for cell, width, is_number in zip(cells, self._widths, self._is_number, strict=True):
            gap = " " * (width - cell_len(cell))
            padded.append(gap + cell if is_number else cell + gap)
        return "  ".join(padded).rstrip() + "\n"


FORMATS: dict[str, type[RowFormat]] = {"table": AlignedRows, "csv": CsvRows, "json": JsonRows}


def _text(value: Any) -> str:
    return value.decode(errors="backslashreplace") if type(value) is bytes else as_text(value)


def _cell(value: Any) -> str:
    if value is None:
        return "NULL"
    if type(value) is float:
        value = float(f"{value:.15g}")  # the last digits of a sum are only rounding
    text = value.isoformat(" ") if isinstance(value, datetime) else _text(value)
    return harmless(text).replace("\n", "\\n").replace("\t", "\\t")
