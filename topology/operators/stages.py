"""The stateless operators. Each hands its results to an outlet, so that they can be fused."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..components.outlets import Outlet, StageInput
from ..core.errors import RECORD_ERRORS, EmitError, blame
from ..core.tuples import Tuple


class Forward(StageInput):
    """Passes every tuple on. The other stages override `_apply`."""

    def __init__(
        self, name: str, function: Callable[[Tuple], Any], bare: bool, outlet: Outlet
    ) -> None:
        self._name, self._function, self._bare, self._outlet = name, function, bare, outlet

    def take(self, tup: Tuple) -> None:
        try:
            self._apply(tup)
        except RECORD_ERRORS as error:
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
