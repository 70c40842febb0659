"""Converts the text of a row's values, which is the same in the snapshot and in the log."""

from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from psycopg import adapters
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader, Transformer
from psycopg.pq import Format

# Any other type is read as its text.
_TYPES: dict[str, Any] = {
    **dict.fromkeys(["int2", "int4", "int8", "oid"], int),
    **dict.fromkeys(["float4", "float8"], float),
    **dict.fromkeys(["time", "timetz"], time),
    **dict.fromkeys(["timestamp", "timestamptz"], datetime),
    **dict.fromkeys(["json", "jsonb"], Any),
    "bool": bool,
    "numeric": Decimal,
    "bytea": bytes,
    "date": date,
    "interval": timedelta,
    "uuid": UUID,
    "text": str,
}
_ENDS: dict[str, tuple[date, date]] = {
    "date": (date.min, date.max),
    "timestamp": (datetime.min, datetime.max),
    "timestamptz": (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
}
_TYPE = """
SELECT typbasetype, CASE WHEN typcategory = 'A' AND typdelim = ',' AND typstorage <> 'p'
THEN typelem ELSE 0 END FROM pg_type WHERE oid = %s"""


class ColumnReader(NamedTuple):
    annotation: Any
    load: Callable[[Any], Any]


class _EndlessLoader(Loader):
    """Reads the infinities, which psycopg refuses, as the first and the last that Python has."""

    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual = adapters.get_loader(oid, Format.TEXT)
        assert usual
        self._load = usual(oid, context).load
        ends = _ENDS[adapters.types[oid].name]
        self._ends = dict(zip((b"-infinity", b"infinity"), ends, strict=True))

    def load(self, data: Buffer) -> Any:
        return self._ends.get(bytes(data)) or self._load(data)


def column_readers(connection: Any, types: Sequence[int]) -> list[ColumnReader]:
    for name in _ENDS:
        connection.adapters.register_loader(name, _EndlessLoader)
    transformer, readers = Transformer(connection), []
    generic: Any = list
    for oid in types:
        name, is_array = _known(connection, oid)
        info = adapters.types[name]
        load = transformer.get_loader(info.array_oid if is_array else info.oid, Format.TEXT).load
        readers.append(ColumnReader(generic[_TYPES[name]] if is_array else _TYPES[name], load))
    return readers


def _known(connection: Any, oid: int) -> tuple[str, bool]:
    """Returns the name of the type to read one as, and whether it is an array of that."""
    if (info := adapters.types.get(oid)) and info.oid == oid and info.name in _TYPES:
        return info.name, False
    base, element = connection.execute(_TYPE, [oid]).fetchone()
    if base:
        return _known(connection, base)
    if not element:
        return "text", False
    name, is_nested = _known(connection, element)
    return "text" if is_nested else name, True
