"""Converts between the values of a tuple and the fields of a stream entry."""

import json
from functools import partial
from typing import Any

import msgspec

from rainband.topology.core.tuples import Tuple

from ..common.json_values import to_json
from ..common.non_finite import unified
from ..common.values.annotated import loads
from ..common.values.declared import Declared
from ..common.values.fields import FieldConverter, Fields
from ..common.values.nesting import candidates, reach


class Decoder:
    def __init__(self, fields: Fields) -> None:
        columns = fields.columns(text=False)  # so that a `str` is never read as a null
        self.names, self._keys = fields.names, fields.keys
        untyped = (field.name for field in fields.declared if field.annotation in (None, Any))
        self.types = dict.fromkeys(untyped, str) | fields.types()
        self._converters: list[tuple[bytes, Any, _Missing]] = [
            (
                field.key.encode(),
                bytes if field.annotation is bytes else partial(_read_text, column),
                _Missing(field, column, exact),
            )
            for field, column, exact in zip(fields.declared, columns, fields.exact, strict=True)
        ]

    def decode(self, entry: dict[bytes, bytes]) -> list[Any]:
        """Returns the entry's values in the order of the fields, with None for a missing one."""
        values, found = [], False
        for name, convert, missing in self._converters:
            raw = entry.get(name)
            found = found or raw is not None or not entry.keys().isdisjoint(missing.levels)
            try:
                values.append(missing.read(entry) if raw is None else convert(raw))
            except UnicodeError:
                raise ValueError(f"field {name.decode()!r} is not UTF-8. Make it bytes") from None
        if not found:
            raise ValueError(f"it has none of the fields {list(self._keys)}")
        return values


class _Missing:
    """Reads a field that an entry lacks: from the JSON in another field, or from its default."""

    def __init__(self, field: Declared, column: FieldConverter, exact: bool) -> None:
        self._field, self._column, self._exact = field, column, exact
        self.levels = [key.encode() for key in candidates(field.key)][1:]

    def read(self, entry: dict[bytes, bytes]) -> Any:
        field = self._field
        record = {key.decode(): entry[key] for key in self.levels if key in entry}
        if not record or (found := reach(record, field.key, self._unpack)) is None:
            return field.default() if field.default else None
        if field.annotation is not bytes or found[1] is None:
            return self._column.read(found[1])
        try:
            return msgspec.convert(found[1], bytes)  # from base64, as the sinks write it
        except ValueError as error:
            raise ValueError(f"field {field.key!r}: {error}") from None

    def _unpack(self, level: Any) -> Any:
        try:
            return loads(level, exact=self._exact) if type(level) is bytes else level
        except ValueError:
            return level.decode(errors="replace")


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
