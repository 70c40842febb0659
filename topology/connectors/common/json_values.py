"""Encodes Python values as JSON, for the sinks."""

from typing import Any

import msgspec

from rainband.topology.core.tuples import Tuple


def _plain(value: Any) -> Any:
    if isinstance(value, Tuple):
        return value._asdict()
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        is_time = getattr(getattr(value, "dtype", None), "kind", "") == "M"
        return (value.astype("datetime64[us]") if is_time else value).tolist()
    for base in (str, float, int):
        if isinstance(value, base):
            return base(value)
    if hasattr(value, "isoformat"):  # such as pandas' Timestamp
        return value.isoformat()
    raise TypeError(
        f"a {type(value).__name__} cannot be written as JSON. Convert it in a step before the sink."
    )


_ENCODER = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")


def to_json(value: Any) -> bytes:
    """Encodes times as ISO 8601, bytes as base64, and NaN and the infinities as null."""
    return _ENCODER.encode(value)
