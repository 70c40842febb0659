"""Writes times as text by a format that has no seconds, once for each minute that they fall in.

DataFusion's `to_char` reads its format again for each row, which costs more than reading the row.
"""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .chunks import TIMESTAMP
from .evaluation import Function

_BY_MINUTE = re.compile(
    r"(?:%[YmdHM]|[-\w/:.= ])+", re.ASCII
)  # Arrow and DataFusion agree on these


def formatter(form: str) -> Function | None:
    """Returns what stands for `to_char(time, form)` with a time in UTC, if the format allows."""
    if not _BY_MINUTE.fullmatch(form):
        return None
    return Function(f"to_char {form}", _Formatter(form), (TIMESTAMP,), (True,), pa.string(), True)


class _Formatter:
    def __init__(self, form: str) -> None:
        self._form = form

    def __call__(self, times: Any) -> Any:
        minutes = pc.dictionary_encode(
            pc.floor_temporal(times.view(pa.timestamp("us")), 1, "minute")
        )
        return pc.strftime(minutes.dictionary, self._form).take(minutes.indices)
