"""Sinks for text, CSV and JSON Lines files."""

import codecs
import csv
import re
from collections.abc import Sequence
from datetime import date, time
from typing import Any

from rainband.topology.connectors.common.json_values import to_json
from rainband.topology.connectors.common.non_finite import unified, unified_throughout
from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import Duration
from rainband.topology.core.tuples import Tuple

from ..paths import Path
from ..remote import Options
from .base import FileSink, IfExists

# A spreadsheet also accepts the full-width signs, and ignores leading white space.
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")


class TextSink(FileSink):
    """Writes each tuple as a line of UTF-8 text, with tabs between its values.

    Guarantee: exactly once under checkpoints, and otherwise at least once. Readers see only what
    has been committed.

    Args:
        path: a local file to append to. Or, with `{part}` in its name, a path or fsspec URL for a
            new file at each commit. A field in braces, as in `out/{shop}.txt`, gives each of its
            values a file or a folder. A name that ends in `.gz` is compressed.
        if_exists: what to do with existing output that this run did not write: "refuse" to start,
            "replace" it, or "append" to it.
        shared: whether every node sees the local path. If not, tasks run on the driver's node.
        storage_options: what fsspec needs to open the URL.
        connect_timeout: how long to wait for a store that has not yet answered in this run.
    """

    def _line(self, tup: Tuple) -> bytes:
        return ("\t".join(map(_text, tup)) + "\n").encode()


class JsonLinesSink(FileSink):
    """Writes each tuple as a JSON object on a line of its own.

    Guarantee: exactly once under checkpoints, and otherwise at least once. Readers see only what
    has been committed.

    Args:
        path: a local file to append to. Or, with `{part}` in its name, a path or fsspec URL for a
            new file at each commit. A field in braces, as in `out/{shop}.txt`, gives each of its
            values a file or a folder. A name that ends in `.gz` is compressed.
        if_exists: what to do with existing output that this run did not write: "refuse" to start,
            "replace" it, or "append" to it.
        shared: whether every node sees the local path. If not, tasks run on the driver's node.
        storage_options: what fsspec needs to open the URL.
        connect_timeout: how long to wait for a store that has not yet answered in this run.
    """

    def _line(self, tup: Tuple) -> bytes:
        return to_json(tup._asdict()) + b"\n"


class CsvSink(FileSink):
    """Writes a CSV header, and then each tuple as a row.

    Guarantee: exactly once under checkpoints, and otherwise at least once. Readers see only what
    has been committed.

    Args:
        path: a local file to append to. Or, with `{part}` in its name, a path or fsspec URL for a
            new file at each commit. A field in braces, as in `out/{shop}.txt`, gives each of its
            values a file or a folder. A name that ends in `.gz` is compressed.
        fields: the fields to write, in order. By default, all those of the first tuple.
        delimiter: the character between cells.
        guard_formulas: whether to put `'` before text that a spreadsheet would run as a formula.
        bom: whether to begin with a byte-order mark, which makes Excel read the file as UTF-8.
        if_exists: what to do with existing output that this run did not write: "refuse" to start,
            "replace" it, or "append" to it.
        shared: whether every node sees the local path. If not, tasks run on the driver's node.
        storage_options: what fsspec needs to open the URL.
        connect_timeout: how long to wait for a store that has not yet answered in this run.
    """

    def __init__(
        self,
        path: Path,
        *,
        fields: Sequence[str] | None = None,
        delimiter: str = ",",
        guard_formulas: bool = True,
        bom: bool = False,
        if_exists: IfExists = "refuse",
        shared: bool = False,
        storage_options: Options = None,
        connect_timeout: Duration = 10,
    ) -> None:
        super().__init__(
            path,
            if_exists=if_exists,
            shared=shared,
            storage_options=storage_options,
            connect_timeout=connect_timeout,
        )
        if not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\n':
            raise TopologyError(f"delimiter must be one character, like ';', not {delimiter!r}.")
        self._picks = fields is not None
        self._fields = None if fields is None else checks.fields("fields=", fields)
        self._delimiter, self._guard, self._bom = delimiter, guard_formulas, bom

    def open(self) -> None:
        super().open()
        # With CRLF as its terminator, the writer quotes any cell that holds CR or LF.
        self._writer = csv.writer(_Echo(), delimiter=self._delimiter, lineterminator="\r\n")

    def _line(self, tup: Tuple) -> bytes:
        fields = self._fields = self._fields or tup._fields
        if not self._header:
            self._header = codecs.BOM_UTF8 * self._bom + self._row(fields)
        if tup._fields == fields:
            return self._row(tup)
        if not self._picks and set(tup._fields) != set(fields):
            raise ValueError(f"the file has the columns {list(fields)}. Choose some with fields=.")
        return self._row([tup[name] for name in fields])

    def _row(self, values: Any) -> bytes:
        cells = [value if type(value) in (int, float) else self._cell(value) for value in values]
        row: str = self._writer.writerow(cells)
        return row[:-2].encode() + b"\n"

    def _cell(self, value: Any) -> str | float:
        if type(value) is not str and type(value := unified(value)) is float:
            return value
        text = value if type(value) is str else _text(value)
        risky = self._guard and _FORMULA.match(text) and not _NUMBER.fullmatch(text)
        return "'" + text if risky else text


class _Echo:
    """A stand-in for a file, which makes `writerow` return the formatted row."""

    def write(self, row: str) -> str:
        return row


def _text(value: Any) -> str:
    if type(value) is str:
        return value
    value = unified(value)
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, (list, tuple, dict)) or getattr(value, "shape", None):
        return to_json(value).decode()
    if isinstance(value, (set, frozenset)):
        return str(unified_throughout(value))
    return "" if value is None else value.decode() if isinstance(value, bytes) else str(value)
