"""Prints tuples on the driver's terminal."""

from datetime import date

from ..components.base import Bolt
from ..core.tuples import Tuple
from .common import dead_letters
from .common.non_finite import unified_throughout


class PrintSink(Bolt):
    """Prints each tuple as it arrives.

    Guarantee: at least once. The sink does not wait for a checkpoint, so a replay prints again.

    A table's delete is printed as `delete`, with the fields of its key.

    Args:
        label: text to print at the start of each line.
    """

    def __init__(self, label: str = "") -> None:
        self._label = f"{label} " if label else ""

    def process(self, tup: Tuple) -> None:
        if tup._deleted:
            key = self.task.table_key(tup) or ()
            print(self._label + " ".join(["delete", *(_shown(name, tup[name]) for name in key)]))
        else:
            dead_letters.encoded(tup, self._print)

    def _print(self, tup: Tuple) -> None:
        print(self._label + " ".join(map(_shown, tup._fields, tup)))


def _shown(name: str, value: object) -> str:
    """Formats a value with `repr`, so that escape codes in it cannot control the terminal."""
    value = unified_throughout(value)
    return f"{name}={value.isoformat() if isinstance(value, date) else repr(value)}"
