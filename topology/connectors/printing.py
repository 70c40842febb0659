"""Tuples on the driver's terminal."""

from ..core.components import Bolt
from ..core.tuples import Tuple


class PrintSink(Bolt):
    """Prints each tuple as it comes, after `label` if there is one.

    Guarantee: at least once. It does not wait for a checkpoint, so a replay prints again.
    """

    def __init__(self, label: str = "") -> None:
        self._label = f"{label} " if label else ""

    def process(self, tup: Tuple) -> None:
        # By repr, so that text cannot drive the terminal.
        print(self._label + " ".join(f"{name}={value!r}" for name, value in tup._asdict().items()))
