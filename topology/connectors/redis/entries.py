"""Converts between the values of a tuple and the fields of a stream entry."""

import json
from functools import partial
from typing import Any

from rainband.topology.core.tuples import Tuple

from ..common.json_values import to_json
from ..common.non_finite import unified
from ..common.values.fields import FieldConverter, Fields


class Decoder:
    def __init__(self, fields: Fields) -> None:
        columns = fields.columns(text=False)  # so that a `str` is never read as a null
        self.names = fields.names
        self._converters: list[tuple[bytes, Any]] = [
            (name.encode(), bytes if kind is bytes else partial(_read_text, column))
            for name, kind, column in zip(self.names, fields.kinds, columns, strict=True)
        ]

    def decode(self, entry: dict[bytes, bytes]) -> list[Any]:
        """Returns the entry's values in the order of the fields, with None for a missing one."""
        values, found = [], False
        for name, convert in self._converters:
            raw = entry.get(name)
            found = found or raw is not None
            try:
                values.append(None if raw is None else convert(raw))
            except UnicodeError:
                raise ValueError(f"field {name.decode()!r} is not UTF-8. Make it bytes") from None
        if not found:
            raise ValueError(f"it has none of the fields {list(self.names)}")
        return values


def _read_text(column: FieldConverter, raw: bytes) -> Any:
    return column.read(raw.decode())


def encode(tup: Tuple) -> list[bytes]:
    """Returns names and values, alternating. None is left out, since Redis has no null."""
    entry = []
    for name, value in zip(tup._fields, tup, strict=True):
        if value is not None:
            try:
                entry += [name.encode(), _encoded(value)]
            except (TypeError, ValueError) as error:
                raise ValueError(f"The field {name!r} cannot be written: {error}") from None
    return entry


def _encoded(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value := unified(value), float):
        return float.__repr__(value).encode()  # JSON has no NaN
    text = to_json(value)
    return str.encode(json.loads(text)) if text.startswith(b'"') else text
