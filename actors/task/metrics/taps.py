"""Copies of some of a stream's tuples, for someone who watches it."""

import itertools
import math
import pickle
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time
from typing import Any

from rainband.actors.wire.transport import Clock
from rainband.topology.components import batch
from rainband.topology.components.batch import Cargo
from rainband.topology.core import pickling

from .. import failures

TIME_SHARE = 0.01  # of the task's time, at most, after a burst of SAVED seconds
SAVED = 0.05
MAX_BYTES = 4 << 20  # between two takes
MAX_TEXT = 1000  # in a preview


class Tap:
    """A bounded sample of a stream. The task offers tuples while it is `open`, and another
    thread takes them, which opens it again.

    With `previews`, values become plain data of a bounded size, which needs none of their classes.
    """

    def __init__(self, clock: Clock, rate: float, *, previews: bool) -> None:
        self._clock, self._rate, self._previews = clock, rate, previews
        self._rows: deque[tuple[bytes, bool]] = deque()
        self._tuples, self._seconds, self._bytes = max(rate, 1), SAVED, 0
        self._filled = clock.now()
        self.fields: tuple[str, ...] | None = None  # set once it is in place
        self.key: tuple[str, ...] | None = None  # likewise, if the stream is a table
        self.open = True

    def offer(self, values: Sequence[Any], deleted: bool) -> None:
        began, first = self._clock.now(), values[0]
        rows = _rows(first, math.ceil(self._tuples)) if type(first) is Cargo else [list(values)]
        for row in rows:
            data = self._capture(row)
            self._rows.append((data, deleted))
            self._tuples -= 1
            self._bytes += len(data)
            if self._bytes >= MAX_BYTES:
                break
        self._seconds -= self._clock.now() - began
        self._judge()

    def take(self) -> list[tuple[bytes, bool]]:
        """Returns each row's pickled values, and whether it is a delete."""
        rows = [self._rows.popleft() for _ in range(len(self._rows))]
        passed, self._filled = self._clock.now() - self._filled, self._clock.now()
        self._tuples = min(self._tuples + passed * self._rate, max(self._rate, 1))
        self._seconds, self._bytes = min(self._seconds + passed * TIME_SHARE, SAVED), 0
        self._judge()
        return rows

    def _judge(self) -> None:
        self.open = self._tuples >= 1 and self._seconds > 0 and self._bytes < MAX_BYTES

    def _capture(self, row: list[Any]) -> bytes:
        try:
            data = pickling.dumps([preview(value) for value in row] if self._previews else row)
            if len(data) <= MAX_BYTES:
                return data
        except Exception:  # `emit` will report a bad value; watching must change nothing
            pass
        return pickle.dumps([failures.show(value) for value in row])


def preview(value: Any, depth: int = 3) -> Any:
    """Returns a value as data that JSON can hold, cut to a bounded size."""
    if isinstance(value, str):
        text = str.__str__(value[:MAX_TEXT]).encode(errors="backslashreplace").decode()
        return text + "…" * (len(value) > MAX_TEXT)
    if value is None or type(value) is bool or (type(value) is int and abs(value) < 2**53):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, (date, time)):
        return value.isoformat()
    if depth and isinstance(value, (list, tuple)) and len(value) <= 20:
        return [preview(part, depth - 1) for part in value]
    if depth and isinstance(value, Mapping) and len(value) <= 20:
        return {preview(str(key)): preview(part, depth - 1) for key, part in value.items()}
    return preview(failures.show(value))


def _rows(block: Cargo, limit: int) -> list[list[Any]]:
    columns = (batch.items(column[:limit]) for column in block.columns)
    return list(map(list, itertools.islice(zip(*columns, strict=True), limit)))


@dataclass(frozen=True)
class SetTaps:
    """Lists all the taps that a task now has, by step and stream. Its own host sends this."""

    taps: Sequence[tuple[str, str, Tap]]
