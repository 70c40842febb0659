"""The types that Delta and Iceberg have in common."""

from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa

from rainband.topology.arrow.types import family_of, widened


def in_table(kind: Any) -> Any:
    """Returns the type that a table keeps for one that holds no other."""
    family = family_of(kind)
    if family is datetime:
        return pa.timestamp("us", widened(kind).tz and "UTC")
    if family is timedelta:
        return pa.string()
    if kind == pa.uint64():
        return pa.decimal128(20, 0)
    is_common = kind in (pa.int32(), pa.float32()) or isinstance(kind, pa.Decimal128Type)
    return kind if is_common else widened(kind)
