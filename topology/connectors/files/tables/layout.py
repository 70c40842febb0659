"""Finds a CSV file's delimiter and its header row, which may lie below titles and notes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rainband.topology.connectors.common.values.fields import plain_name

from .quoting import Quoting

DELIMITERS = "\t;|,"  # a tie goes to the earlier, since a comma is the likeliest to be text
MAX_ROWS = 200  # how many rows are examined
_DECLARED = re.compile(r'"?sep=(.)"?', re.IGNORECASE)  # the first line that Excel may write
_BLANKS = ("", "-", "?", "na", "n/a", "nan", "null", "none", "unknown", "missing")
_NUMBER = re.compile(r"[\d\s.,:/+-]*(?:T[\d:.+-]+Z?)?")


@dataclass(frozen=True)
class SampleRow:
    end: int  # the number of the row's last line, counting from 1
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells, not counting empty ones at the end."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class CsvTable:
    delimiter: str
    start: int  # how many lines come before the data
    names: list[str]  # the column names
    sample: list[SampleRow]


def find_table(
    lines: Sequence[str],
    wanted: Sequence[str] | None,
    delimiter: str | None,
    header: bool | int,
    quoting: Quoting,
) -> CsvTable | None:
    """Finds the table in a file's first lines, or returns None if they hold no rows.

    `wanted` is the fields to look for. `header` says whether there is a header, or gives its line.
    """
    declared = _DECLARED.fullmatch(lines[0].strip(" ")) if lines else None
    skip = header - 1 if type(header) is int else 1 if declared else 0
    delimiters = delimiter or (declared[1] if declared else DELIMITERS)
    tables = {mark: rows for mark in delimiters if (rows := _rows(lines, skip, mark, quoting))}
    if not tables:
        return None
    ranked = sorted(tables, key=lambda mark: _rank(tables[mark], mark))
    if header is False:
        assert wanted
        ranked.sort(key=lambda mark: len(tables[mark][0].cells) != len(wanted))
        return CsvTable(ranked[0], skip, list(wanted), tables[ranked[0]])
    for mark in ranked if wanted else ():
        for row in tables[mark][: 1 if type(header) is int else None]:
            if wanted and None not in positions(wanted, row.cells):
                return _below(row, tables[mark], mark)
    rows = tables[ranked[0]]
    row = rows[0] if type(header) is int else _header(rows, sure=not wanted)
    table = _below(row, rows, ranked[0])
    if wanted:
        found = positions(wanted, table.names)
        missing = [name for name, at in zip(wanted, found, strict=True) if at is None]
        if missing:
            raise ValueError(
                f"no column is called {', '.join(map(repr, missing))}; line {row.end} has "
                f"{table.names[:30]}. Correct fields=, or give delimiter= or header=False."
            )
    elif header is True and all(_NUMBER.fullmatch(cell) for cell in row.cells):
        raise ValueError(
            f"line {row.end} has numbers, not names. Give header= the line of the names, or "
            "give header=False and fields=."
        )
    return table


def positions(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Returns each field's column index, or None if it has no column.

    An exact match wins. Otherwise case, spaces, hyphens and underscores are ignored, among the
    columns that no other field names exactly.
    """
    plain = [None if name in wanted else plain_name(name) for name in names]
    found: list[int | None] = []
    for name in wanted:
        exact = [at for at, other in enumerate(names) if other == name]
        close = exact or [at for at, other in enumerate(plain) if other == plain_name(name)]
        found.append(close[0] if close else None)
    return found


def repeated(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    plain = Counter(plain_name(name) for name in names if name not in wanted)
    return [n for n in wanted if (names.count(n) or plain[plain_name(n)]) > 1]


def _rows(lines: Sequence[str], skip: int, delimiter: str, quoting: Quoting) -> list[SampleRow]:
    parsed = quoting.reader(lines[skip:], delimiter, strip=True, strict=False)
    rows = []
    for cells in parsed:
        if any(cell.strip() for cell in cells):
            rows.append(SampleRow(skip + parsed.line_num, [cell.strip() for cell in cells]))
        if len(rows) == MAX_ROWS:
            break
    return rows


def _regularity(rows: Sequence[SampleRow]) -> int:
    """Counts the rows that have the most common number of cells, ignoring one-cell rows."""
    return max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values(), default=0)


def _rank(rows: Sequence[SampleRow], delimiter: str) -> tuple[int, bool]:
    regular = _regularity(rows)
    return -regular, not regular and delimiter != ","


def _header(rows: Sequence[SampleRow], *, sure: bool) -> SampleRow:
    """Returns the first row that is not a title, a note or a row of group names.

    With `sure`, raises ValueError if another row is just as likely to be the header.
    """
    if 2 * _regularity(rows) < min(len(rows), 20) or len(rows) == 1:
        return rows[0]  # a single column, in whose text the delimiter sometimes occurs
    widths = Counter(row.width for row in rows)
    width = max(widths, key=lambda width: (widths[width], width))

    def is_note(row: SampleRow) -> bool:
        sparse = width > 3 and 3 * row.filled <= 2 * width
        return sparse or (row.width < width and row.filled <= 2)

    def is_apart(at: int) -> bool:
        return rows[at].end > rows[at - 1].end + 1

    first = next((at for at, row in enumerate(rows) if not is_note(row)), 0)
    rival = 0 if first and not is_apart(first) and not _is_above_numbers(rows, first) else None
    for at in range(first + 1, min(first + 10, len(rows))):
        fresh = rows[at].cells != rows[first].cells and not is_note(rows[at])
        if fresh and (at == first + 1 or is_apart(at)) and _is_above_numbers(rows, at):
            rival = at
    if sure and rival is not None:
        one, other = sorted([rows[first].end, rows[rival].end])
        raise ValueError(
            f"its header may be line {one} or line {other}. Say which with header={one} or "
            f"header={other}; or give delimiter='\\t' if it has a single column."
        )
    return rows[first]


def _is_above_numbers(rows: Sequence[SampleRow], at: int) -> bool:
    """Whether there are columns of numbers below row `at`, and that row has a word above each."""
    words = []
    for index, cell in enumerate(rows[at].cells):
        below = [c for row in rows[at + 1 : at + 20] for c in row.cells[index : index + 1]]
        filled = [c for c in below if c.casefold() not in _BLANKS]
        if filled and 5 * sum(bool(_NUMBER.fullmatch(c)) for c in filled) >= 4 * len(filled):
            words.append(cell.casefold() not in _BLANKS and not _NUMBER.fullmatch(cell))
    return bool(words) and all(words)


def _below(header: SampleRow, rows: Sequence[SampleRow], delimiter: str) -> CsvTable:
    names = [cell or f"column_{at}" for at, cell in enumerate(header.cells[: header.width], 1)]
    return CsvTable(delimiter, header.end, names, [row for row in rows if row.end > header.end])
