"""Writes times as text by a format that has no seconds, once for each minute that they fall in.

DataFusion's `to_char` reads its format again for each row, which costs more than reading the row.
"""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .. import rows
from .chunks import TIMESTAMP
from .evaluation import Function

_PLACES = {"%Y": (0, 4), "%m": (5, 7), "%d": (8, 10), "%H": (11, 13), "%M": (14, 16)}
_BY_MINUTE = re.compile(r"(?:%[YmdHM]|[-\w/:.= ])+", re.ASCII)


def formatter(form: str) -> Function | None:
    """Returns what stands for `to_char(time, form)` with a time in UTC, if the format allows."""
    if not _BY_MINUTE.fullmatch(form):
        return None
    return Function(f"to_char {form}", _Formatter(form), (TIMESTAMP,), (True,), pa.string(), True)


class _Formatter:
    """Cuts the parts out of ISO 8601's text. Arrow's `strftime` needs the system's time zones."""

    def __init__(self, form: str) -> None:
        self._parts = [part for part in re.split("(%.)", form) if part]

    def __call__(self, times: Any) -> Any:
        floored = pc.floor_temporal(times.view(pa.timestamp("us")), 1, "minute")
        minutes = pc.dictionary_encode(floored)
        rows.check_times(minutes.dictionary)  # so that each year has four digits
        texts = minutes.dictionary.cast(pa.string())
        parts = [
            pc.utf8_slice_codeunits(texts, *_PLACES[part]) if part in _PLACES else part
            for part in self._parts
        ]
        empty = pc.utf8_slice_codeunits(texts, 0, 0)  # so that the result is an array
        return pc.binary_join_element_wise(empty, *parts, "").take(minutes.indices)
