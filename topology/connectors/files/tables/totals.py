"""Tells a row of totals from a row of data whose name begins with "Total"."""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from rainband.topology.connectors.common.values.numbers import read_number

from .layout import SampleRow

_WORD = r"(?:(?:grand|sub)[ -]?)?(?:totals?|sum)"
LABEL = re.compile(rf"\W*+{_WORD}\b", re.IGNORECASE)  # at the start of a row's text
_EXACT = re.compile(rf"{_WORD}:?", re.IGNORECASE)
_ROUNDING = Decimal("0.001")

Figures = dict[int, Decimal]  # by column


class Totals:
    """Judges the rows that have a label, by what a file's first rows show.

    Such a row holds totals if it adds up the rows above it, or else if it has two of these signs:

    - its label is nothing but the word;
    - it is the last row;
    - it has only numbers, and lacks text in a column where all other rows have some;
    - it has only numbers, and one is at least the sum of its column in the first rows, among
      which its label is not a name.
    """

    def __init__(self, sample: Sequence[SampleRow], decimal: str) -> None:
        self._decimal = decimal
        self._end = sample[-1].end if sample else 0
        self._adding_up: set[int] = set()  # the lines on which such rows end
        self._names: set[str] = set()  # the labels of rows that do not add up
        data: list[SampleRow] = []
        figures: list[Figures] = []
        group = 0  # where the rows after the last subtotal begin
        for row in sample:
            own = self._figures(row.cells)
            labelled = LABEL.match(",".join(row.cells))
            if labelled and (_adds_up(own, figures) or _adds_up(own, figures[group:])):
                self._adding_up.add(row.end)
                group = len(figures)
            elif labelled:
                self._names.add(next(filter(None, row.cells)))
            elif own or not is_note(row.cells):
                data.append(row)
                figures.append(own)
        self._first = data[0].end if data else self._end
        self._sums = _sums(figures)
        filled = Counter(at for row in data for at, cell in enumerate(row.cells) if cell)
        self._texts = {at for at in filled if filled[at] == len(data) and at not in self._sums}

    def include(self, cells: Sequence[str], end: int, *, last: bool) -> bool:
        """Whether a row that has a label, and ends on line `end`, is a row of totals."""
        if end in self._adding_up or end <= self._first:
            return end in self._adding_up
        filled = {at: cell.strip() for at, cell in enumerate(cells) if cell.strip()}
        label, own = filled[min(filled)], self._figures(cells)
        bare = len(own) == len(filled) - 1 > 0
        large = any(0 < abs(self._sums[at]) <= abs(own[at]) for at in own.keys() & self._sums)
        signs = [
            bool(_EXACT.fullmatch(label)),
            last,
            bare and not self._texts <= filled.keys() - own.keys(),
            bare and large and end > self._end and label not in self._names,
        ]
        return sum(signs) >= 2

    def _figures(self, cells: Sequence[str]) -> Figures:
        found: Figures = {}
        for at, cell in enumerate(cells):
            with contextlib.suppress(ValueError):
                number = read_number(cell.strip(" $€£¥%"), self._decimal, prefer_point=True)
                found |= {at: number} if number.is_finite() else {}
        return found


def is_note(cells: Sequence[str]) -> bool:
    """Whether a row may be a note below a table of several columns."""
    return sum(bool(cell.strip()) for cell in cells) <= 1


def _sums(rows: Sequence[Figures]) -> Figures:
    sums: Figures = {}
    for row in rows:
        sums |= {at: sums.get(at, 0) + number for at, number in row.items()}
    return sums


def _adds_up(row: Figures, above: Sequence[Figures]) -> bool:
    sums = _sums(above)
    right = [
        bool(sums.get(at)) and abs(sums[at] - number) <= _ROUNDING * abs(number)
        for at, number in row.items()
    ]
    # Other columns may hold means. But one cell that equals the one above it shows little.
    return any(right) and (len(above) > 1 or all(right))
