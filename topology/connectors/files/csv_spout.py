"""The spout for CSV files."""

import csv
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from rainband.topology.components.base import Outputs
from rainband.topology.core.errors import TopologyError

from ..common.urls import shown
from ..common.values.fields import ABSENT, NULLS, FieldConverter, Fields, FieldSpec
from ..common.values.numbers import decimal_mark
from .batches import Batches
from .cursor import MAX_LINE, LineCursor
from .decoding import Garbled
from .opened import UnreadableFile
from .paths import Path
from .remote import Options
from .spout import FileSpout
from .tables import layout as csv_layout
from .tables.layout import CsvTable
from .tables.plain_rows import PlainRows
from .tables.quoting import Quoting
from .tables.totals import LABEL, Totals, is_note

_AFTER_TOTAL = 20  # blank lines and notes


@dataclass
class _Layout:
    table: CsvTable
    places: list[Any]  # each field's column, or None if the file lacks it and it has a default
    columns: list[FieldConverter]
    plain: PlainRows
    totals: Totals | None = None  # made when the first row with such a label is met


class CsvSpout(FileSpout):
    """Emits a tuple for each row of CSV files, in the forms that people and spreadsheets save.

    Each file's delimiter, header line, decimal mark and date order are inferred from its first
    rows. What those leave ambiguous is refused, not guessed.

    Guarantee: exactly once under checkpoints, as long as the files are kept for it to rewind.

    Args:
        paths: a path, a glob, an fsspec URL, or a list of them. Files compressed with gzip, bzip2,
            xz or zstd are decompressed.
        fields: the columns to read, as names, or as `{name: type}` or a record class to convert
            them. Case and spaces in names are ignored. By default every column is emitted, as text.
        nulls: the texts that mean None in a field with a type. An empty cell always does.
        delimiter: the character between cells. By default a tab, ";", "|" or "," is detected.
        quote: the character that quotes a cell, or None if quotes are ordinary text.
        escape: the character that comes before a quote in a quoted cell, such as the backslash
            that Spark writes. By default such a quote is doubled.
        header: True to find the header, its line number, or False if there is none. With False,
            `fields` names all the columns in order.
        decimal: the decimal mark, "." or ",". By default it is inferred from each file's first
            rows.
        day_first: whether 03/04/2025 is 3 April. By default it is inferred in the same way.
        strip: whether to remove the spaces around each cell.
        totals: what to do with a row of totals, labelled "Total" or "Sum": "refuse" it as a bad
            record, "skip" it, or "keep" it.
        follow: whether to wait for new lines and new files, and follow logs through rotation.
        encoding: the encoding of files that have no byte-order mark. The default is UTF-8, with
            Windows-1252 as a fallback.
        shared: whether every node sees the local paths. If not, tasks run on the driver's node.
        storage_options: what fsspec needs to open the URLs.
    """

    _splits = False

    def __init__(
        self,
        paths: Path | Iterable[Path],
        *,
        fields: FieldSpec | None = None,
        nulls: Iterable[str] = NULLS,
        delimiter: str | None = None,
        quote: str | None = '"',
        escape: str | None = None,
        header: bool | int = True,
        decimal: Literal[".", ","] | None = None,
        day_first: bool | None = None,
        strip: bool = True,
        totals: Literal["refuse", "skip", "keep"] = "refuse",
        follow: bool = False,
        encoding: str | None = None,
        shared: bool = False,
        storage_options: Options = None,
    ) -> None:
        super().__init__(
            paths, follow=follow, encoding=encoding, shared=shared, storage_options=storage_options
        )
        one = isinstance(delimiter, str) and len(delimiter) == 1 and delimiter not in '"\r\n'
        if delimiter is not None and not one:
            raise TopologyError(f"delimiter must be one character, like ';', not {delimiter!r}.")
        if quote is not None and not (isinstance(quote, str) and len(quote) == 1):
            raise TopologyError(f"quote must be one character or None, not {quote!r}.")
        one = (
            isinstance(escape, str) and len(escape) == 1 and escape not in f"\r\n{delimiter or ''}"
        )
        if escape is not None and not (one and quote):
            raise TopologyError(
                f"escape must be one character, like '\\\\', and needs a quote; not {escape!r}."
            )
        if not isinstance(header, int) or (header is not False and header < 1):
            raise TopologyError(f"header must be True, False or a line from 1, not {header!r}.")
        if totals not in ("refuse", "skip", "keep"):
            raise TopologyError(f"totals must be 'refuse', 'skip' or 'keep', not {totals!r}.")
        if header is False and fields is None:
            raise TopologyError("With header=False, give the columns' names, in order, in fields=.")
        self._delimiter, self._header, self._strip, self._totals = delimiter, header, strip, totals
        self._quoting = Quoting(quote, None if escape == quote else escape)
        self._decimal = decimal
        self._first_record_line = 1 if header is False else 2
        declared = [] if fields is None else Fields(fields).declared
        self._keys = tuple(field.key for field in declared)
        self._required = tuple(f.key for f in declared if header is False or not f.default)
        _allow_long_cells()
        table = self._first_layout(self._find_table)
        if fields is None and table is None:
            raise TopologyError("There is no header yet to take the fields from. Give fields=.")
        self._fields = Fields(table.names if fields is None else fields, nulls, decimal, day_first)
        if fields is None:
            self._keys = self._required = self._fields.keys
        self._all_columns = fields is None
        self.outputs: Outputs = list(self._fields.names)

    def output_types(self) -> Mapping[str, object]:
        """Returns the types that `fields` gives. A field with none is text."""
        kinds = zip(self._fields.names, self._fields.kinds, strict=True)
        return {name: str for name, kind in kinds if kind is None} | self._fields.types()

    def open(self) -> None:
        _allow_long_cells()
        super().open()
        given = self.output_types()
        kinds = zip(self._fields.names, self._fields.kinds, strict=True)
        types = {name: kind or (str if given.get(name) is str else None) for name, kind in kinds}
        self._batches = Batches(types, self._emit_batch, self._emit_all, self.now)

    def _find_table(self, cursor: LineCursor) -> CsvTable | None:
        lines, complete = cursor.head()
        try:
            table = csv_layout.find_table(
                lines, self._required, self._delimiter, self._header, self._quoting
            )
            if table and (twice := csv_layout.repeated(self._keys or table.names, table.names)):
                raise ValueError(f"two columns are called {twice[0]!r}. Rename one.")
            if table and set(csv_layout.positions(self._keys, table.names)) == {None}:
                raise ValueError(
                    f"it has none of the columns {list(self._keys)}, but {table.names[:30]}. "
                    "Correct fields=, or give delimiter= or header=False."
                )
        except (ValueError, csv.Error) as error:
            if not complete and not cursor.quiet and len(lines) < 5:
                return None  # the header may not have been written yet
            why = next((line.why for line in lines[:5] if isinstance(line, Garbled)), error)
            raise UnreadableFile(f"{shown(cursor.path)}: {why}") from None
        if table is None and lines and complete and type(self._header) is int:
            raise UnreadableFile(
                f"{shown(cursor.path)} has no line {self._header}. Correct header=."
            )
        return table

    def _lay_out(self, cursor: LineCursor) -> _Layout | None:
        if (table := self._find_table(cursor)) is None:
            return None
        places: list[Any] = csv_layout.positions(self._keys, table.names)
        if self._all_columns and len(table.names) > len(places):
            extra = [name for at, name in enumerate(table.names) if at not in places]
            raise UnreadableFile(
                f"{shown(cursor.path)} has columns that the first file lacks, {extra}. Name the "
                "ones to read in fields=."
            )
        last = max(at for at in places if at is not None)
        sample = [row.cells for row in table.sample if len(row.cells) > last]
        rows = [[None if at is None else row[at] for at in places] for row in sample]
        columns = self._fields.columns(rows, prefer_point=table.delimiter != ";")
        marks = table.delimiter, self._quoting.quote, self._quoting.escape
        readers, defaults = [c.quick for c in columns], [c.default for c in columns]
        plain = PlainRows(table.names, places, readers, defaults, marks, self._strip, LABEL.match)
        layout = _Layout(replace(table, sample=[]), places, columns, plain)
        # Do not cache the layout of a short file that is still growing: more rows may change it.
        cursor.layout = layout if cursor.final or cursor.taken > csv_layout.MAX_ROWS else None
        return layout

    def _read_block(self, partition: Any, cursor: LineCursor) -> bool:
        layout: _Layout | None = cursor.layout
        if layout is None or cursor.taken < layout.table.start:
            return False
        if not (self.wants_batches() and self._batches.takes_types and layout.plain.is_usable):
            return False
        if lines := cursor.buffered(self._batch_size):
            used = self._emit_lines(lines, cursor, partition, last=False)
            cursor.take(used)
            return used > 0  # or else a record goes on past these lines
        return self._batches.emit_next(cursor, partition, layout.plain.read_columns, lambda _: None)

    def _emit_lines(
        self, lines: list[str], cursor: LineCursor, partition: Any, *, last: bool
    ) -> int:
        layout: _Layout | None = cursor.layout or self._lay_out(cursor)
        if layout is None:
            return len(lines) if cursor.final else 0
        if cursor.taken < layout.table.start:
            return min(len(lines), layout.table.start - cursor.taken)
        if plain := layout.plain.read(lines):
            self._emit_all(plain, partition)
            return len(lines)
        rows, origins, used = self._parse(lines, cursor, layout, last=last)
        if rows:
            by_column = list(zip(*rows, strict=False))
            cells: list[Any] = []
            for at in layout.places:
                if at is None:
                    cells.append([ABSENT] * len(rows))
                else:
                    cells.append(
                        list(map(str.strip, by_column[at])) if self._strip else by_column[at]
                    )
            self._emit_rows(layout.columns, cells, origins, cursor, partition)
        return used

    def _parse(
        self, lines: list[str], cursor: LineCursor, layout: _Layout, *, last: bool
    ) -> tuple[list[list[str]], list[tuple[int, str]], int]:
        """Returns the valid rows, each one's line index and text, and how many lines were used."""
        table = layout.table
        reader = self._quoting.reader(lines, table.delimiter, strip=self._strip, strict=True)
        rows, origins, used, width = [], [], 0, len(table.names)
        # Bad rows are refused last, since `_is_total` may fail to read, and the batch come again.
        bad: list[tuple[int, str, str]] = []
        try:
            for row in reader:
                first, used = used, reader.line_num
                text = lines[first] if used == first + 1 else _joined(lines[first:used])
                if type(text) is not str:
                    bad.append((first, text, ""))
                elif not (row and row[0].strip()) and not "".join(row).strip():
                    pass
                elif LABEL.match(text) and self._is_total(row, cursor, layout, used):
                    if self._totals == "refuse":
                        why = "it looks like a row of totals. Give totals='skip' or totals='keep'."
                        bad.append((first, text, why))
                elif len(row) != width and (len(row) < width or "".join(row[width:]).strip()):
                    bad.append((first, text, _misfit(len(row), table)))
                elif row[-1] == table.names[-1] and self._repeats_header(row, table):
                    pass
                else:
                    rows.append(row)
                    origins.append((first, text))
        except csv.Error as error:
            # Refuse only the row's first line, so that a stray quote does not swallow later rows.
            if last or "unexpected end" not in str(error):
                cure = r"Give escape='\\'" if '\\"' in lines[used] else "Double it"
                why = f"a quote is not closed where its cell ends. {cure}, or give quote=None."
                bad.append((used, lines[used], why))
                used += 1
        for refusal in bad:
            self._refuse(cursor, *refusal)
        return rows, origins, used

    def _repeats_header(self, row: list[str], table: CsvTable) -> bool:
        """Whether the row is the header again, as happens when files are concatenated."""
        cells = [cell.strip(' \ufeff"') for cell in row]
        return self._header is not False and len(row) > 1 and cells == table.names

    def _is_total(self, row: list[str], cursor: LineCursor, layout: _Layout, end: int) -> bool:
        """Whether to refuse or skip a row that has the label of totals, and ends at `end`."""
        if self._totals == "keep" or self._repeats_header(row, layout.table):
            return False
        if layout.totals is None:
            sample = (self._find_table(cursor) or layout.table).sample
            decimal = self._decimal or decimal_mark(c for row in sample for c in row.cells)
            usual = "," if layout.table.delimiter == ";" else "."
            layout.totals = Totals(sample, decimal or usual)
        last = cursor.final and self._is_last(cursor, layout.table, end)
        return layout.totals.include(row, cursor.taken + end, last=last)

    def _is_last(self, cursor: LineCursor, table: CsvTable, end: int) -> bool:
        """Whether only blank rows and notes follow the row that ends at `end`."""
        lines = cursor.peek(end + _AFTER_TOTAL)
        if not cursor.ends_after(len(lines)):
            return False
        rows = self._quoting.reader(lines[end:], table.delimiter, strip=True, strict=False)
        return all(is_note(row) if len(table.names) > 1 else not any(row) for row in rows)


def _joined(lines: list[str]) -> str:
    return next((line for line in lines if isinstance(line, Garbled)), None) or "\n".join(lines)


def _misfit(cells: int, table: CsvTable) -> str:
    cure = f"Put quotes around a cell that holds {table.delimiter!r}."
    cure = cure if cells > len(table.names) else "Complete the row, or remove it."
    return f"it has {cells} cell(s), and the table has {len(table.names)} columns. {cure}"


def _allow_long_cells() -> None:
    # The csv module's limit applies to the whole process, so only ever raise it. The cursor
    # enforces our own limit.
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE))
