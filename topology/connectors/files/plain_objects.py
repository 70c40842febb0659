"""Decodes JSON Lines with no Python call per line, as long as nothing about them needs care."""

from decimal import Decimal
from operator import attrgetter, countOf
from typing import Any

import msgspec

from ..common.values.cells import rows_of
from ..common.values.fields import FieldConverter, Fields
from .splitting import count_objects

_REFUSED = (msgspec.DecodeError, ValueError, RecursionError)


class PlainObjects:
    """Each method returns None unless every object has every field, spelt as in `fields`."""

    def __init__(self, fields: Fields, all_keys: bool) -> None:
        # The struct's attributes are numbered, since a key need not be an identifier.
        names = {f"f{index}": name for index, name in enumerate(fields.names)}
        self._decoder: msgspec.json.Decoder[Any] | None = None
        try:
            record = msgspec.defstruct(
                "Record", names, rename=names, forbid_unknown_fields=all_keys, gc=False
            )
        except ValueError:  # a key has a quote or a backslash
            return
        self._attributes = list(names)
        if Decimal not in fields.kinds:  # a float would lose its digits
            self._decoder = msgspec.json.Decoder(record)

    def records(self, lines: list[str]) -> list[Any] | None:
        if self._decoder is None or countOf(map(type, lines), str) < len(lines):
            return None
        try:
            return list(map(self._decoder.decode, lines))
        except _REFUSED:
            return None

    def cells(self, records: list[Any]) -> list[list[Any]]:
        """Returns the records' cells, by column."""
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
            return rows_of(records, readers) if len(records) == count else None
        except _REFUSED:
            return None
