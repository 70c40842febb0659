"""Infers a column's type from its first values, with the parsers that the file spouts use."""

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from rainband.topology.arrow import columns
from rainband.topology.arrow.casting import VALUE_ERRORS
from rainband.topology.connectors.common.json_values import to_json
from rainband.topology.connectors.common.values import dates, numbers

MOST_DATES = 200  # how many of a column's values are parsed as dates, which is slow

_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
# Digits that are no amount: 007, a telephone number, or more than an integer holds.
_CODE = re.compile(r"[+-]?0\d.*|\+[\d ]{8,}|-?\d{19,}")
_POSTAL = re.compile(r"(?<![a-z])(zip|plz|post(al)?[\W_]*code|postal)([\W_]*code|5)?$", re.I)
_TIME_OF_DAY = re.compile(r":|\dT\d")


def json_text(value: Any) -> str:
    """Reads any JSON value as text. A string stays as it is."""
    return value if type(value) is str else to_json(value).decode()


TYPES: dict[str, Any] = {
    **dict.fromkeys(["text", "varchar", "string", "str"], str),
    **dict.fromkeys(["integer", "int", "bigint"], int),
    **dict.fromkeys(["float", "double"], float),
    "decimal": Decimal,
    **dict.fromkeys(["boolean", "bool"], bool),
    "date": date,
    **dict.fromkeys(["timestamp", "datetime"], datetime),
    "json": json_text,
}


class Guess(NamedTuple):
    """A column's type, as `fields=` takes it, or an Arrow type for nested values.

    `stray` is a value that has kept a column of numbers from being read as such.
    """

    kind: Any
    stray: str | None = None


def filled(cells: Iterable[Any], nulls: Iterable[str]) -> list[Any]:
    """Returns the values that are not null. Each text comes once, and stripped."""
    given = [cell for cell in cells if cell is not None]
    markers = {"", *map(str.casefold, nulls)}
    texts = dict.fromkeys(cell.strip() for cell in given if type(cell) is str)
    others = [cell for cell in given if type(cell) is not str]
    return [text for text in texts if text.casefold() not in markers] + others


def decimal_mark(table: Iterable[Sequence[str]]) -> str | None:
    """Infers the decimal mark from those of a table's columns that hold only numbers."""
    numeric = (texts for texts in table if all(map(_is_number, texts)))
    # Numbers of one shape show the same, and there are few shapes.
    shapes = {re.sub(r"[2-9]", "1", text) for texts in numeric for text in texts}
    return numbers.decimal_mark(shapes)


def of_texts(name: str, texts: Sequence[str], decimal: str | None) -> Guess:
    """Infers the type of a CSV column from its `filled` cells."""
    if not texts or _POSTAL.search(name):
        return Guess(str)
    if {text.casefold() for text in texts} <= {"true", "false"}:
        return Guess(bool)
    strays = [text for text in texts if not _is_number(text)]
    if any(_CODE.fullmatch(text) for text in texts) and not strays:
        return Guess(str)
    if not strays:
        fraction = re.compile(rf"[{decimal or '.,'}a-zA-Z]")
        return Guess(float if any(map(fraction.search, texts)) else int)
    if len(strays) < len(texts):
        return Guess(str, strays[0] if 2 * len(strays) < len(texts) else None)
    return Guess(_time_type(texts) or str)


def of_json(values: Sequence[Any]) -> Guess:
    """Infers the type of a JSON key from its `filled` values. A number in quotes stays text."""
    kinds = set(map(type, values))
    if kinds == {str}:
        return Guess(str if any(map(_is_number, values)) else _time_type(values) or str)
    if kinds == {int}:
        return Guess(int if all(-(2**63) <= value < 2**63 for value in values) else str)
    if kinds in ({float}, {int, float}, {bool}):
        return Guess(bool if bool in kinds else float)
    if kinds in ({list}, {dict}):
        with contextlib.suppress(*VALUE_ERRORS):
            kind = columns.inferred(list(values), pa.null())
            columns.to_column(list(values), kind)
            if _is_known(kind):
                return Guess(kind)
    texts = [value for value in values if type(value) is str]
    is_stray = kinds <= {int, float, str} and 0 < 2 * len(texts) < len(values)
    return Guess(json_text, texts[0] if is_stray else None)


def _is_known(kind: Any) -> bool:
    """Whether the values have shown the type of every part of a list or a struct."""
    if pa.types.is_struct(kind):
        return bool(kind.num_fields) and all(_is_known(field.type) for field in kind)
    return _is_known(kind.value_type) if pa.types.is_list(kind) else not pa.types.is_null(kind)


def _is_number(text: str) -> bool:
    def read(mark: str) -> Decimal:
        return numbers.read_number(text, mark, prefer_point=True)

    return bool(_PLAIN_NUMBER.fullmatch(text)) or _first(read, ".,") is not None


def _time_type(texts: Sequence[str]) -> type | None:
    """Returns `date` or `datetime` if the texts are such, whether the day comes first or not."""
    has_time = any(map(_TIME_OF_DAY.search, texts))
    for text in texts[:: -(-len(texts) // MOST_DATES)]:
        found = _first(partial(dates.read_datetime, text), (True, False))
        if found is None or re.search(r"\d-?W\d", text):  # a week is no date
            return None
        has_time |= found.time() != time()
    return datetime if has_time else date


def _first(read: Callable[[Any], Any], settings: Iterable[Any]) -> Any:
    """Returns what `read` gives for the first setting that it accepts, or None."""
    for setting in settings:
        with contextlib.suppress(ValueError):
            return read(setting)
    return None
