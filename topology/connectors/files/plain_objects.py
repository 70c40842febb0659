"""Decodes JSON Lines with no Python call per line, as long as nothing about them needs care."""

import functools
from operator import attrgetter, countOf
from typing import Any

import msgspec
from msgspec.structs import astuple

from ..common.values.cells import rows_of
from ..common.values.fields import FieldConverter, Fields
from ..common.values.nesting import Route, shape_of
from .splitting import count_objects

_REFUSED = (msgspec.DecodeError, ValueError, RecursionError)


class PlainObjects:
    """Each method returns None unless every object has every field, spelt as in `fields`."""

    def __init__(self, fields: Fields, all_keys: bool) -> None:
        # The struct's attributes are numbered, since a key need not be an identifier.
        names = {f"f{index}": name for index, name in enumerate(fields.keys)}
        self._decoder: msgspec.json.Decoder[Any] | None = None
        self._take: Any = astuple
        self._is_exact = any(fields.exact)  # a float would lose digits
        self._nested = functools.lru_cache(16)(_nested)
        try:
            record = msgspec.defstruct(
                "Record", names, rename=names, forbid_unknown_fields=all_keys, gc=False
            )
        except ValueError:  # a key has a quote or a backslash
            return
        self._attributes = list(names)
        if not self._is_exact:
            self._decoder = msgspec.json.Decoder(record)

    def expect(self, routes: tuple[Route, ...]) -> None:
        """Goes on with the objects that have each field at the end of its route."""
        if not self._is_exact:
            self._decoder, self._take = self._nested(routes)

    def records(self, lines: list[str]) -> list[Any] | None:
        if self._decoder is None or countOf(map(type, lines), str) < len(lines):
            return None
        try:
            return list(map(self._decoder.decode, lines))
        except _REFUSED:
            return None

    def cells(self, records: list[Any]) -> list[list[Any]]:
        """Returns the records' cells, by column."""
        if self._take is not astuple:
            return list(map(list, zip(*map(self._take, records), strict=True)))
        return [list(map(attrgetter(name), records)) for name in self._attributes]

    def rows(self, columns: list[FieldConverter], block: bytes) -> list[Any] | None:
        """Returns a typed row for each line of a block, which need not be split or decoded."""
        readers = [column.quick for column in columns]
        if self._decoder is None or not all(reader.is_pure for reader in readers):
            return None
        count = count_objects(block)
        if not count or (b"\r" in block and block.count(b"\r") != block.count(b"\r\n")):
            return None
        try:
            if not block.isascii():
                block.decode()  # msgspec does not check the text that it skips
            records = self._decoder.decode_lines(block)
            return rows_of(records, readers, self._take) if len(records) == count else None
        except _REFUSED:
            return None


def _nested(routes: tuple[Route, ...]) -> tuple[msgspec.json.Decoder[Any] | None, Any]:
    shape = shape_of(routes, [(Any,)] * len(routes))
    return (msgspec.json.Decoder(shape.record), shape.row) if shape else (None, astuple)
