"""Finding a table's delimiter and its header, under whatever stands above it."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..values.fields import plain_name

DELIMITERS = ",;\t|"
MAX_ROWS = 200  # that are looked at
_DECLARED = re.compile(r'"?sep=(.)"?', re.IGNORECASE)  # Excel's first line
_NUMBER = re.compile(r"[\d\s.,:/+-]*")


@dataclass(frozen=True)
class Row:
    end: int  # lines up to and with it
    cells: list[str]

    @property
    def width(self) -> int:
        """Without the empty cells at its end."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell), default=0)

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class Table:
    delimiter: str
    start: int  # lines before the data
    names: list[str]  # of its columns
    sample: list[list[str]]


def find_table(
    lines: Sequence[str], wanted: Sequence[str] | None, delimiter: str | None, header: bool | int
) -> Table | None:
    """None if there are no rows. `header` is whether there is one, or the line that it is on."""
    declared = _DECLARED.fullmatch(lines[0].strip(" ")) if lines else None
    skip = header - 1 if type(header) is int else 1 if declared else 0
    delimiters = delimiter or (declared[1] if declared else DELIMITERS)
    tables = {mark: rows for mark in delimiters if (rows := _rows(lines, skip, mark))}
    if not tables:
        return None
    ranked = sorted(tables, key=lambda mark: _regularity(tables[mark]), reverse=True)
    if header is False:
        assert wanted
        return Table(ranked[0], skip, list(wanted), [row.cells for row in tables[ranked[0]]])
    for mark in ranked if wanted else ():
        for row in tables[mark][: 1 if type(header) is int else None]:
            if wanted and None not in positions(wanted, row.cells):
                return _below(row, tables[mark], mark)
    rows = tables[ranked[0]]
    row = rows[0] if type(header) is int else _header(rows)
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
    """Where each field is. Case and spaces count only between columns that differ by no more."""
    plain = [plain_name(name) for name in names]
    found: list[int | None] = []
    for name in wanted:
        exact = [at for at, other in enumerate(names) if other == name]
        close = exact or [at for at, other in enumerate(plain) if other == plain_name(name)]
        found.append(close[0] if close else None)
    return found


def repeated(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    plain = Counter(map(plain_name, names))
    return [n for n in wanted if (names.count(n) or plain[plain_name(n)]) > 1]


def _rows(lines: Sequence[str], skip: int, delimiter: str) -> list[Row]:
    reader = csv.reader(
        (line + "\n" for line in lines[skip:]), delimiter=delimiter, skipinitialspace=True
    )
    rows = []
    for cells in reader:
        if any(cell.strip() for cell in cells):
            rows.append(Row(skip + reader.line_num, [cell.strip() for cell in cells]))
        if len(rows) == MAX_ROWS:
            break
    return rows


def _regularity(rows: Sequence[Row]) -> tuple[int, int]:
    """How many rows have the commonest count of cells above one, and that count."""
    counts = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(((times, cells) for cells, times in counts.items()), default=(0, 1))


def _header(rows: Sequence[Row]) -> Row:
    """The first row that is not a title, a note or a row of group names."""
    times, _ = _regularity(rows)
    if 2 * times < min(len(rows), 20) or len(rows) == 1:
        return rows[0]  # one column, with a delimiter here and there
    widths = Counter(row.width for row in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    for row, below in zip(rows, [*rows[1:], None], strict=True):
        apart = below is not None and below.end > row.end + 1
        note = row.width < width and (row.filled == 1 or (row.filled == 2 and (apart or width > 3)))
        names_below = below and not any(_NUMBER.fullmatch(c) for c in below.cells[: below.width])
        if not note and not (names_below and 3 * row.filled <= 2 * width and width > 3):
            return row
    return rows[0]


def _below(header: Row, rows: Sequence[Row], delimiter: str) -> Table:
    names = [cell or f"column_{at}" for at, cell in enumerate(header.cells[: header.width], 1)]
    return Table(delimiter, header.end, names, [row.cells for row in rows if row.end > header.end])
