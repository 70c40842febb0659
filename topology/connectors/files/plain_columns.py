"""Reads JSON Lines straight into packed columns, as long as nothing about the lines needs care.

It takes plain text, short numbers and ISO times as they are. Any other value goes to msgspec and to
the field's converter, as it would in a tuple.
"""

from collections.abc import Sequence

import msgspec

from rainband.topology.connectors.common.values import cell_bytes
from rainband.topology.connectors.common.values.cells import CellReader
from rainband.topology.core import raw
from rainband.topology.core.binary.packed import Packed
from rainband.topology.core.binary.packer import Packer

from . import plain_lines
from .plain_lines import PlainLines

_decode = msgspec.json.Decoder().decode


class PlainColumns:
    """`optional` says of each key whether a line that lacks it simply has None.

    With `all_keys`, a line that has any other key needs care.
    """

    def __init__(self, keys: Sequence[str], optional: Sequence[bool], all_keys: bool) -> None:
        self._lines, self._optional = PlainLines(keys, all_keys), list(optional)
        self._packers = [Packer() for _ in keys]
        self.is_usable = raw.compiled()  # interpreted, a loop over bytes is far slower than msgspec

    def read(self, readers: list[CellReader], block: bytes) -> list[Packed] | None:
        """Returns a column for each key, with a row for each line, or None if any needs care."""
        if not block.endswith(b"\n"):
            return None
        codes, at = [], 0
        for reader in readers:
            codes.append(reader._code)
        self._lines.begin(codes)
        try:
            while 0 <= at < len(block):
                at = self._lines.scan(block, at)
                for index in range(len(readers) if at >= 0 else 0):
                    self._pack(block, index, readers[index], self._packers[index])
        except (msgspec.DecodeError, ValueError, RecursionError):
            at = -1
        columns = [packer.take() for packer in self._packers]
        return None if at < 0 else columns

    def _pack(self, data: bytes, index: int, reader: CellReader, packer: Packer) -> None:
        """Moves one key's scanned cells into its column."""
        kinds, values = self._lines.kinds, self._lines.values
        cell = 8 * plain_lines.ROWS * index
        stop = cell + 8 * self._lines.count
        while cell < stop:
            kind, first = raw.peek_i64(kinds, cell), cell
            while cell < stop and raw.peek_i64(kinds, cell) == kind:
                raw.put_i64(kinds, cell, plain_lines.MISSING)
                cell += 8
            if plain_lines.TIME <= kind <= plain_lines.FLOAT:
                packer.add_numbers(kind, values, first, (cell - first) >> 3)
                continue
            if kind == plain_lines.MISSING and not self._optional[index]:
                raise ValueError("a line lacks a key whose field has a default")
            for place in range(first, cell, 8):
                span = raw.peek_i64(values, place)
                start, size = span >> 32, span & 0x7FFF_FFFF
                if kind == plain_lines.TEXT and reader.keeps_text:
                    packer.add_text(data, start, size)
                elif kind == plain_lines.TEXT:
                    if not cell_bytes.pack(reader, data, start, start + size, packer):
                        packer.add(reader.read(raw.get_bytes(data, start, size).decode()))
                elif kind == plain_lines.OTHER:
                    packer.add(reader.read(_decode(raw.get_bytes(data, start, size))))
                else:
                    packer.add(None if kind == plain_lines.MISSING else reader.read(None))
