"""The joints of a `Pipeline`: how one stateless step hands a tuple to the next.

A step is a `StageInput`, and sends its results to an `Outlet`. The plain outlet emits them. A
`FusedOutlet` calls the next step in the same task instead, with no encoding and no Python call.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..core import raw, tuples
from ..core.tuples import Tuple, tuple_type
from .tables import TableFields


class StageInput:
    def take(self, tup: Tuple) -> None:
        raise NotImplementedError

    def take_values(self, values: list[Any]) -> bool:
        """Takes many tuples of one field at once, if it can. Returns whether it did."""
        return False


class FunctionInput(StageInput):
    """Passes each tuple to a Python function."""

    def __init__(self, function: Callable[[Tuple], object]) -> None:
        self._function = function

    def take(self, tup: Tuple) -> None:
        self._function(tup)


class Outlet:
    """Emits a step's results. `parent` is the input that they came from, and has their time."""

    def __init__(self, emit: Any, emit_delete: Any) -> None:
        self._emit, self._emit_delete = emit, emit_delete

    def forward(self, tup: Tuple) -> None:
        self._emit(tup)

    def send(self, values: Any, parent: Tuple) -> None:
        self._emit(values)

    def delete(self, values: Any, parent: Tuple) -> None:
        self._emit_delete(values)

    def send_bare(self, values: Iterable[Any], parent: Tuple) -> None:
        """Sends each value as a tuple of one field."""
        for value in values:
            self.send((value,), parent)


class FusedOutlet(Outlet):
    """Passes a step's results to the next step in the same task, and counts them."""

    def __init__(self, name: str, fields: tuple[str, ...], next: StageInput) -> None:
        self._type = tuple_type(tuple(fields), name)
        self._fields = tuple(fields)
        self._key = fields.shape.key if isinstance(fields, TableFields) else None
        self._next = next
        self._spare: Tuple | None = None
        self.passed = 0
        self.taps: list[Any] = []

    def tap(self, taps: Sequence[Any]) -> None:
        for tap in taps:
            tap.fields, tap.key = self._fields, self._key
        self.taps = list(taps)

    def forward(self, tup: Tuple) -> None:
        self.passed += 1
        for tap in self.taps:
            if tap.open:
                tap.offer(tup, tup._deleted)
        self._next.take(tup)

    def send(self, values: Any, parent: Tuple) -> None:
        tup = self._spare
        if tup is None or raw.has_other_owners(tup, 2):  # reuse the last tuple, unless it was kept
            tup = self._spare = self._type()
        tuples.fill(tup, self._fields, values, parent)
        self.forward(tup)

    def delete(self, values: Any, parent: Tuple) -> None:
        self.forward(tuples.as_deleted(tuples.derive(self._type, values, parent)))

    def send_bare(self, values: Iterable[Any], parent: Tuple) -> None:
        if type(values) is list and self._next.take_values(values):
            self.passed += len(values)
            for tap in self.taps:
                for value in values:
                    if not tap.open:
                        break
                    tap.offer((value,), False)
        else:
            Outlet.send_bare(self, values, parent)
