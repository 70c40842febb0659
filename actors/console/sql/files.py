"""Reads a file, a glob or a folder as a table: it chooses the spout, and gives that its fields."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

import pyarrow as pa

from rainband.topology import Spout, TopologyError
from rainband.topology.connectors import CsvSpout, JsonLinesSpout, ParquetSpout
from rainband.topology.connectors.common.urls import is_http, is_url, shown
from rainband.topology.connectors.common.values import dates
from rainband.topology.connectors.common.values.fields import NULLS
from rainband.topology.connectors.files import json_spout
from rainband.topology.connectors.files.cursor import LineCursor
from rainband.topology.connectors.files.locations import Locations
from rainband.topology.connectors.files.opened import COMPRESSED
from rainband.topology.connectors.files.paths import resolve
from rainband.topology.connectors.files.tables.layout import MAX_ROWS, positions
from rainband.topology.connectors.files.tables.totals import LABEL

from . import inference

FIRST_FILE_LINES, OTHER_FILE_LINES, SAMPLED_FILES = 10_000, 500, 10

FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".psv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
}


def extension_of(path: str) -> str:
    """Returns a path's extension, apart from that of its compression."""
    stem, extension = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if extension in COMPRESSED else extension


class FileTable:
    """The files that one name in FROM stands for.

    `settings` are arguments for the spout, which takes those that it knows. `types` overrules the
    inferred types, by column. `notes` has what the user should know of the types. With
    `is_starred`, the query reads every column, so one that comes later must not be passed over.
    """

    spout_class: Any

    def __init__(
        self, name: str, follow: bool, settings: Mapping[str, Any], types: Mapping[str, Any]
    ) -> None:
        known = inspect.signature(self.spout_class).parameters
        self.name, self._types = name, types
        self._settings = {key: value for key, value in settings.items() if key in known}
        self._settings["follow"] = follow
        self.notes: list[str] = []
        self.is_starred = False
        self.kinds: dict[str, Any] = {}  # those that `settle` has found
        self.columns = self._look()

    def column(self, name: str) -> str | None:
        """Finds a column as a query would: by its exact name, or else in any case."""
        close = (one for one in self.columns if one.lower() == name.lower())
        return name if name in self.columns else next(close, None)

    def settle(self, wanted: Sequence[str]) -> None:
        """Finds the types of the columns that the query reads."""
        given = {self.column(name): kind for name, kind in self._types.items()}
        self.kinds = {name: given.get(name) or self._infer(name) for name in wanted}

    def use_as_time(self, column: str) -> None:
        if self.kinds.get(column) in (str, bool, inference.json_text):
            raise TopologyError(
                f"The query goes by {column!r} as a time, but it was not read as a timestamp or a "
                "number. Sessions, OVER and ASOF JOIN need one of those. If the column has times, "
                "give it --type COLUMN=timestamp."
            )
        if self.kinds.get(column) is date:
            self.kinds[column] = datetime

    def spout(self, *, whole: bool = False) -> Spout:
        """Returns a spout of the settled columns, and with `whole` of all the others too."""
        raise NotImplementedError

    def nested(self) -> dict[str, Any]:
        """Returns the types that the spout itself does not declare."""
        return {}

    def _look(self) -> list[str]:
        """Reads the start of the files, and returns the names of their columns."""
        raise NotImplementedError

    def _infer(self, column: str) -> Any:
        raise NotImplementedError


class ParquetTable(FileTable):
    spout_class = ParquetSpout

    def spout(self, *, whole: bool = False) -> Spout:
        fields = dict.fromkeys(self.columns if whole else ()) | self.kinds
        # With no fields, the spout refuses a later file that has more columns.
        takes_all = self.is_starred and not any(fields.values())
        chosen = None if takes_all else fields or self.columns[:1]
        return ParquetSpout(self.name, chosen, **self._settings)

    def use_as_time(self, column: str) -> None:
        super().use_as_time(column)
        if self._stored.get(column) == pa.date32():
            self.kinds[column] = datetime

    def _look(self) -> list[str]:
        spout: Any = ParquetSpout(self.name, **self._settings)
        self._stored = spout.output_types()
        return list(spout.outputs)

    def _infer(self, column: str) -> Any:
        return None


class LineTable(FileTable):
    """Files of text, whose types are inferred from `_records`, their first rows."""

    _records: list[dict[str, Any]]

    def settle(self, wanted: Sequence[str]) -> None:
        super().settle(wanted)
        # The spout would infer this from fewer rows.
        times = (name for name, kind in self.kinds.items() if kind in (date, datetime))
        texts = (text for name in times for text in self._values(name) if type(text) is str)
        self._settings.setdefault("day_first", dates.day_comes_first(texts))

    def _sample(self, spout: Any, read: Callable[[LineCursor, list[str]], list[Any]]) -> None:
        """Fills `_records` with what `read` makes of the first lines of the first files."""
        self._records, paths = [], []

        def take(cursor: LineCursor) -> bool | None:
            lines = cursor.peek(OTHER_FILE_LINES if self._records else FIRST_FILE_LINES)
            self._records += read(cursor, [line for line in lines if type(line) is str])
            paths.append(cursor.path)
            return len(paths) == SAMPLED_FILES or None

        spout._first_layout(take)

    def _values(self, column: str, rows: int | None = None) -> list[Any]:
        cells = (record.get(column) for record in self._records[:rows])
        return inference.filled(cells, self._settings.get("nulls", NULLS))

    def _accept(self, column: str, guess: inference.Guess) -> Any:
        if not self.is_starred and not self._values(column):
            self.notes.append(
                f"The column {column!r} has no value in the first rows, so it is read as text. "
                "For another type, give --type."
            )
        elif guess.stray is not None:
            self.notes.append(
                f"The column {column!r} is read as text, since it has {guess.stray[:40]!r} among "
                "its numbers. If that means no value, add it to --option nulls=."
            )
        return guess.kind


class DelimitedTable(LineTable):
    spout_class = CsvSpout

    def settle(self, wanted: Sequence[str]) -> None:
        if "decimal" not in self._settings:
            table = (self._values(c, None if c in wanted else MAX_ROWS) for c in self.columns)
            self._settings["decimal"] = inference.decimal_mark(table)
        super().settle(wanted)

    def spout(self, *, whole: bool = False) -> Spout:
        whole |= self._settings.get("header") is False  # the fields then name all the columns
        fields = dict.fromkeys(self.columns if whole else ()) | self.kinds
        spout = CsvSpout(self.name, fields=fields or self.columns[:1], **self._settings)
        spout._all_columns = self.is_starred
        return spout

    def _look(self) -> list[str]:
        names = list(self._types) if self._settings.get("header") is False else None
        if names == []:
            raise TopologyError("With no header, name every column, in order, by --type NAME=TYPE.")
        spout: Any = CsvSpout(self.name, fields=names, **self._settings)

        def read(cursor: LineCursor, lines: list[str]) -> list[Any]:
            if (table := spout._find_table(cursor)) is None:
                return []
            rows = spout._quoting.reader(
                lines[table.start :], table.delimiter, strip=True, strict=False
            )
            places = positions(list(spout.outputs), table.names)
            keeps_totals = self._settings.get("totals") == "keep"
            return [
                {n: row[at] for n, at in zip(spout.outputs, places, strict=True) if at is not None}
                for row in rows
                if len(row) >= len(table.names)
                and not spout._repeats_header(row, table)
                and (keeps_totals or not LABEL.fullmatch(next(filter(None, row), "").rstrip(": ")))
            ]

        self._sample(spout, read)
        return list(spout.outputs)

    def _infer(self, column: str) -> Any:
        texts, decimal = self._values(column), self._settings["decimal"]
        return self._accept(column, inference.of_texts(column, texts, decimal))


class JsonTable(LineTable):
    spout_class = JsonLinesSpout

    def spout(self, *, whole: bool = False) -> Spout:
        fields = dict.fromkeys(self.columns if whole else ()) | self.kinds
        fields |= dict.fromkeys(self.nested())
        spout = JsonLinesSpout(self.name, fields=fields or self.columns[:1], **self._settings)
        spout._all_keys, spout._needs_a_field = self.is_starred, False
        return spout

    def nested(self) -> dict[str, Any]:
        return {name: kind for name, kind in self.kinds.items() if isinstance(kind, pa.DataType)}

    def _look(self) -> list[str]:
        spout = JsonLinesSpout(self.name, **self._settings)
        self._sample(spout, lambda _, lines: json_spout._sample(lines))
        self.columns = list({key: None for record in self._records for key in record if key})
        return self.columns + [name for name in self._types if not self.column(name)]

    def _infer(self, column: str) -> Any:
        return self._accept(column, inference.of_json(self._values(column)))


_TABLES = {"csv": DelimitedTable, "json": JsonTable, "parquet": ParquetTable}


def open_table(
    name: str, follow: bool, settings: Mapping[str, Any], types: Mapping[str, Any]
) -> FileTable:
    return _TABLES[_format_of(name)](name, follow, settings, types)


def _format_of(name: str) -> str:
    """Tells the format by the first file's extension, or else by its first bytes."""
    path = resolve(name)
    is_bare_url = is_url(path) and not is_http(path) and not set(".*") & set(os.path.basename(path))
    if is_bare_url:
        return "parquet"
    if os.path.isdir(path):
        found = (file for _, _, files in os.walk(path) for file in files)
        if any(file.endswith(".parquet") for file in found):
            return "parquet"
        example = os.path.join(name, "*.csv")
        raise TopologyError(f"{name!r} has no Parquet file. Name its files, like {example!r}.")
    locations = Locations(name, None)
    if not (files := locations.checked_matches(locations.patterns[0])):
        raise TopologyError(
            f"No file matches {shown(name)!r}. A table is a path or a glob in quotes, as in FROM "
            "'flights/*.csv', and its columns come from a file that is there already."
        )
    if known := FORMATS.get(extension_of(shown(files[0].path))):
        return known
    with locations.open(files[0].path) as file:
        start = file.read(0, 1024)
    is_json = start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")
    return "parquet" if start.startswith(b"PAR1") else "json" if is_json else "csv"
