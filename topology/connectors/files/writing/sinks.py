"""Sinks for text, CSV and JSON Lines files."""

import codecs
import csv
import re
from collections.abc import Sequence
from datetime import date, time
from typing import Any

from rainband.topology.connectors.common.json_values import to_json
from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.tuples import Tuple

from ..paths import Path
from ..remote import Options
from .base import FileSink, IfExists

# A spreadsheet also takes the full-width signs, and looks past white space.
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")


class TextSink(FileSink):
    """Writes each tuple as a line of UTF-8: its values, with tabs between them.

    `path` is a file that is appended to or, with `{part}` in its name, a file for each commit,
    which may be at an fsspec URL. A name that ends in `.gz` is packed. `if_exists` says what to do
    about output that the run did not write. The tasks run on the driver's node, unless a local
    path is `shared` by all nodes.

    Guarantee: exactly once under checkpoints, and else at least once. Only committed lines show.
    """

    def _line(self, tup: Tuple) -> bytes:
        return ("\t".join(map(_text, tup)) + "\n").encode()


class JsonLinesSink(FileSink):
    """Writes each tuple as a JSON object on a line. It has `TextSink`'s arguments.

    Guarantee: exactly once under checkpoints, and else at least once. Only committed lines show.
    """

    def _line(self, tup: Tuple) -> bytes:
        return to_json(tup._asdict()) + b"\n"


class CsvSink(FileSink):
    """Writes a header, then each tuple's `fields` (by default all) as a row.

    Text that a spreadsheet would run as a formula gets a `'` before it, unless `guard_formulas`
    is False. `bom` makes Excel read the file as UTF-8. The other arguments are `TextSink`'s.

    Guarantee: exactly once under checkpoints, and else at least once. Only committed rows show.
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
    ) -> None:
        super().__init__(path, if_exists=if_exists, shared=shared, storage_options=storage_options)
        if not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\n':
            raise TopologyError(f"delimiter must be one character, like ';', not {delimiter!r}.")
        self._picks = fields is not None
        self._fields = None if fields is None else checks.fields("fields=", fields)
        self._delimiter, self._guard, self._bom = delimiter, guard_formulas, bom

    def open(self) -> None:
        super().open()
        # With both in its ending, the writer quotes a cell that holds either CR or LF.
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

    def _cell(self, value: Any) -> str:
        text = value if type(value) is str else _text(value)
        risky = self._guard and _FORMULA.match(text) and not _NUMBER.fullmatch(text)
        return "'" + text if risky else text


class _Echo:
    """Has `writerow` return its row."""

    def write(self, row: str) -> str:
        return row


def _text(value: Any) -> str:
    if type(value) is str:
        return value
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, (list, tuple, dict)) or getattr(value, "shape", None):
        return to_json(value).decode()
    return "" if value is None else value.decode() if isinstance(value, bytes) else str(value)
