"""Encodes one key or one value of a segment. Its first byte says how.

Plain data holds none of the user's classes, so it goes through pickle's fastest path. Rows, which
are lists and tuples of the usual scalars, have an encoding that is several times faster still.
"""

import io
import pickle
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from rainband.topology.core import raw
from rainband.topology.core.binary import rows
from rainband.topology.core.binary.rows import PackedRow, RowWriter

from .pickles import Pickles

TEXT, BYTES, INT, WITH_CLASSES, PLAIN = 115, 98, 105, 99, 128  # "s", "b", "i", "c" and pickle's own
ROWS = 114  # "r"
MAX_DEPTH = 20

_dumps, _loads = pickle.dumps, pickle.loads
_OTHER_SCALARS = frozenset([date, timedelta, Decimal, complex])


def has_classes(data: bytes) -> bool:
    return raw.get_u8(data, 0) == WITH_CLASSES


class Codec:
    """`classes` gathers the classes of all that it has encoded."""

    def __init__(self, pickles: Pickles) -> None:
        self._pickles = pickles
        self._rows = RowWriter()
        self.classes: set[type] = set()

    def encode(self, value: Any, shelve: Any = None) -> bytes:
        data = self.encode_plain(value)
        if data is not None:
            return data
        file = io.BytesIO()
        file.write(b"c")
        self.classes |= self._pickles.dump(value, file, shelve)
        return file.getvalue()

    def encode_plain(self, value: Any) -> bytes | None:
        """Returns None for a value that is not plain data."""
        if type(value) is str:
            return b"s" + value.encode("utf-8", "surrogatepass")
        if type(value) is bytes:
            return b"b" + value
        if type(value) is int and raw.fits_i64(value):
            data = bytearray(9)
            raw.put_u8(data, 0, INT)
            raw.put_i64(data, 1, value)
            return raw.prefix(data, 9)
        if (encoded := self._rows.encode(ROWS, value)) is not None:
            return encoded
        return _dumps(value, 5) if _is_plain(value, MAX_DEPTH) else None

    def decode(self, data: bytes, unshelve: Any = None) -> Any:
        tag = raw.get_u8(data, 0)
        if tag == ROWS:
            return rows.read_rows(data)
        if tag == PLAIN:
            return _loads(data)
        if tag == INT and len(data) == 9:
            return raw.get_i64(data, 1)
        if tag == TEXT:
            return data[1:].decode("utf-8", "surrogatepass")
        if tag == BYTES:
            return data[1:]
        file = io.BytesIO(data)
        file.seek(1)
        return self._pickles.load(file, unshelve)


def _is_plain(value: Any, depth: int) -> bool:
    kind = type(value)
    if kind is int or kind is str or kind is float or kind is bytes or kind is bool:
        return True
    if kind is PackedRow:
        return True
    if kind is list or kind is tuple or kind is set or kind is frozenset:
        return _are_plain(value, depth)
    if kind is dict:
        return _are_plain(value, depth) and _are_plain(value.values(), depth)
    return value is None or raw.time_kind(value) != 0 or kind in _OTHER_SCALARS


def _are_plain(values: Any, depth: int) -> bool:
    if not depth:
        return False
    for value in values:  # noqa: SIM110 (Cython compiles no generator in a C function)
        if not _is_plain(value, depth - 1):
            return False
    return True
