"""Tuples on the driver's terminal."""

from datetime import date

from ..components.base import Bolt
from ..core.tuples import Tuple


class PrintSink(Bolt):
    """Prints each tuple as it comes, after `label` if there is one.

    Guarantee: at least once. It does not wait for a checkpoint, so a replay prints again.
    """

    def __init__(self, label: str = "") -> None:
        self._label = f"{label} " if label else ""

    def process(self, tup: Tuple) -> None:
        print(self._label + " ".join(map(_shown, tup._fields, tup)))


def _shown(name: str, value: object) -> str:
    """By repr, so that text cannot drive the terminal."""
    return f"{name}={value.isoformat() if isinstance(value, date) else repr(value)}"
