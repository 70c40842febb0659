"""The stateless operators. Each hands its results to an outlet, so that they can be fused."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..core import raw, tuples
from ..core.errors import EmitError, blame
from ..core.tuples import Tuple, tuple_type


class StageInput:
    def take(self, tup: Tuple) -> None:
        raise NotImplementedError


class Outlet:
    """This one emits. `parent` is the tuple that the values came of, and has their time."""

    def __init__(self, emit: Any) -> None:
        self._emit = emit

    def forward(self, tup: Tuple) -> None:
        self._emit(tup)

    def send(self, values: Any, parent: Tuple) -> None:
        self._emit(values)

    def send_bare(self, values: Iterable[Any], parent: Tuple) -> None:
        """Each value is a tuple of one field."""
        for value in values:
            self.send((value,), parent)


class FusedOutlet(Outlet):
    """The outlet of a stage that is fused with the next."""

    def __init__(self, name: str, fields: tuple[str, ...], next: StageInput) -> None:
        self._type = tuple_type(fields, name)
        self._fields = fields
        self._next = next
        self._spare: Tuple | None = None
        self.passed = 0
        self.taps: list[Any] = []

    def tap(self, taps: Sequence[Any]) -> None:
        for tap in taps:
            tap.fields = self._fields
        self.taps = list(taps)

    def forward(self, tup: Tuple) -> None:
        self.passed += 1
        for tap in self.taps:
            if tap.open:
                tap.offer(tup)
        self._next.take(tup)

    def send(self, values: Any, parent: Tuple) -> None:
        tup = self._spare
        if tup is None or raw.has_other_owners(tup, 2):  # or it is filled again
            tup = self._spare = self._type()
        tuples.fill(tup, self._fields, values, parent)
        self.forward(tup)


class Forward(StageInput):
    """This one passes every tuple on."""

    def __init__(
        self, name: str, function: Callable[[Tuple], Any], bare: bool, outlet: Outlet
    ) -> None:
        self._name, self._function, self._bare, self._outlet = name, function, bare, outlet

    def take(self, tup: Tuple) -> None:
        try:
            self._apply(tup)
        except Exception as error:
            blame(error, self._name, tup)
            raise

    def _apply(self, tup: Tuple) -> None:
        self._outlet.forward(tup)


class Filter(Forward):
    def _apply(self, tup: Tuple) -> None:
        if self._function(tup):
            self._outlet.forward(tup)


class Map(Forward):
    def _apply(self, tup: Tuple) -> None:
        made = self._function(tup)
        self._outlet.send((made,) if self._bare else made, tup)


class FlatMap(Forward):
    def _apply(self, tup: Tuple) -> None:
        made = self._function(tup)
        if type(made) is not list:
            _check_many(made)
        if self._bare:
            self._outlet.send_bare(made, tup)
        else:
            for values in made:
                self._outlet.send(values, tup)


def _check_many(made: Any) -> None:
    if isinstance(made, (str, bytes, Mapping)) or not isinstance(made, Iterable):
        raise EmitError(
            f"flat_map's function must return a list or yield, and it gave a "
            f"{type(made).__name__}. For one result from each tuple, use map."
        )
