"""Decodes an event or a key, and finds the converters for its columns in its schema."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw

from ..avro.reading import AvroReader
from ..avro.schemas import branches, fields_of, resolved
from .logical_types import (
    Convert,
    avro_converter,
    guessed_converter,
    is_decimal,
    json_converter,
    named_converter,
)

Converters = Mapping[str, Convert]
Unwrap = Callable[[bytes], tuple[Any, Converters]]

_MAX_SCHEMAS = 100
_IMAGES = ("after", "before")

_decode = msgspec.json.decode
_decode_members = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_exactly = msgspec.json.Decoder(float_hook=Decimal).decode


class JsonEnvelopes:
    """`wanted` has the declared type of each column that is read."""

    def __init__(self, wanted: Mapping[str, Any], logical_types: Mapping[str, str]) -> None:
        self._wanted = wanted
        named = {c: named_converter(name, wanted.get(c)) for c, name in logical_types.items()}
        guessed = {column: guessed_converter(kind) for column, kind in wanted.items()}
        self._without_schema = _with_decimals(guessed | named)
        self._by_schema = lru_cache(_MAX_SCHEMAS)(self._read_schema)

    def unwrap(self, data: bytes) -> tuple[Any, Converters]:
        members = _decode_members(data)
        converters, decimals = self._without_schema
        if members.keys() == {"schema", "payload"}:
            data, schema = bytes(members["payload"]), bytes(members["schema"])
            if schema != b"null":
                converters, decimals = self._by_schema(schema)
        payload = _decode(data)
        if decimals and type(payload) is dict:
            _restore_digits(payload, data, decimals)
        return payload, converters

    def _read_schema(self, text: bytes) -> tuple[Converters, list[str]]:
        columns = _json_fields(_decode(text))
        if "op" in columns and "after" in columns:
            columns = _json_fields(columns["after"])
        wanted = self._wanted
        found = {c: json_converter(columns[c], wanted[c]) for c in wanted if c in columns}
        return _with_decimals(found)


class AvroEnvelopes:
    def __init__(self, wanted: Mapping[str, Any], reader: AvroReader) -> None:
        self._wanted, self._reader = wanted, reader
        self._by_head = lru_cache(_MAX_SCHEMAS)(self._read_schema)

    def unwrap(self, data: bytes) -> tuple[Any, Converters]:
        return self._reader.decode(data), self._by_head(data[:5])

    def _read_schema(self, head: bytes) -> Converters:
        _, schema, names = self._reader.version(head)
        columns = fields_of(schema) or {}
        if "op" in columns and "after" in columns:
            rows = [resolved(branch, names) for branch in branches(columns["after"])]
            columns = next(filter(None, map(fields_of, rows)), {})
        wanted = self._wanted
        found = {c: avro_converter(columns[c], wanted[c]) for c in wanted if c in columns}
        return {column: convert for column, convert in found.items() if convert}


def _json_fields(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {field["field"]: field for field in schema.get("fields") or ()}


def _with_decimals(found: Mapping[str, Convert | None]) -> tuple[Converters, list[str]]:
    converters = {column: convert for column, convert in found.items() if convert}
    return converters, [column for column, convert in converters.items() if is_decimal(convert)]


def _restore_digits(payload: dict[str, Any], data: bytes, decimals: list[str]) -> None:
    """Decodes again those decimals that came as JSON numbers, since a float loses digits."""
    exact = None
    for image in _IMAGES if "op" in payload else (None,):
        row = payload.get(image) if image else payload
        for column in decimals if type(row) is dict else ():
            if row and type(row.get(column)) is float:
                exact = exact or _decode_exactly(data)
                row[column] = (exact[image] if image else exact)[column]
