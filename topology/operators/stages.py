"""The stateless operators. Each hands its results to an outlet, so that they can be fused."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from ..core.errors import EmitError, blame
from ..core.tuples import Tuple

Take = Callable[[Tuple], None]


class Outlet(Protocol):
    """`parent` is the tuple that the values came of, and has their time."""

    def forward(self, tup: Tuple) -> None: ...

    def send(self, values: Any, parent: Tuple) -> None: ...

    def send_bare(self, values: Iterable[Any], parent: Tuple) -> None:
        """Each value is a tuple of one field."""


@dataclass(frozen=True)
class Stage:
    """This one passes every tuple on."""

    name: str
    outputs: tuple[str, ...]
    function: Any = None
    bare: bool = False

    def bind(self, outlet: Outlet) -> Take:
        forward = outlet.forward

        def take(tup: Tuple) -> None:
            try:
                forward(tup)
            except Exception as error:
                blame(error, self.name, tup)
                raise

        return take


class Filter(Stage):
    def bind(self, outlet: Outlet) -> Take:
        function, forward = self.function, outlet.forward

        def take(tup: Tuple) -> None:
            try:
                if function(tup):
                    forward(tup)
            except Exception as error:
                blame(error, self.name, tup)
                raise

        return take


class Map(Stage):
    def bind(self, outlet: Outlet) -> Take:
        function, send, bare = self.function, outlet.send, self.bare

        def take(tup: Tuple) -> None:
            try:
                send((function(tup),) if bare else function(tup), tup)
            except Exception as error:
                blame(error, self.name, tup)
                raise

        return take


class FlatMap(Stage):
    def bind(self, outlet: Outlet) -> Take:
        function, send, send_bare, bare = self.function, outlet.send, outlet.send_bare, self.bare

        def take(tup: Tuple) -> None:
            try:
                made = function(tup)
                if type(made) is not list:
                    _check_many(made)
                if bare:
                    send_bare(made, tup)
                else:
                    for values in made:
                        send(values, tup)
            except Exception as error:
                blame(error, self.name, tup)
                raise

        return take


def _check_many(made: Any) -> None:
    if isinstance(made, (str, bytes, Mapping)) or not isinstance(made, Iterable):
        raise EmitError(
            f"flat_map's function must return a list or yield, and it gave a "
            f"{type(made).__name__}. For one result from each tuple, use map."
        )
