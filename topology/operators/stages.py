"""The stateless operators. Each hands its results to an outlet, so that they can be fused."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..components.outlets import Outlet, StageInput
from ..core import raw, tuples
from ..core.errors import RECORD_ERRORS, EmitError, blame
from ..core.nans import findable
from ..core.rows import in_order
from ..core.tuples import Tuple


class Forward(StageInput):
    """Passes every tuple on. The other stages override `_apply`."""

    def __init__(self, name: str, function: Any, bare: bool, outlet: Outlet) -> None:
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


class Select(Forward):
    """Its `function` lists the index in the input of each output."""

    def _apply(self, tup: Tuple) -> None:
        values = []
        for index in self._function:
            values.append(raw.get_slot(tup, index))
        if tup._deleted:
            self._outlet.delete(values, tup)
        else:
            self._outlet.send(values, tup)


class Assign(Forward):
    """Its `function` pairs the index of each new or replaced field with what computes it."""

    def _apply(self, tup: Tuple) -> None:
        values = tuples.values_of(tup)
        for index, function in self._function:
            value = None if tup._deleted else function(tup)
            if index < len(values):
                values[index] = value
            else:
                values.append(value)
        if tup._deleted:
            self._outlet.delete(values, tup)
        else:
            self._outlet.send(values, tup)


class FilterRows(Forward):
    def _apply(self, tup: Tuple) -> None:
        if tup._deleted or not self._function(tup):
            self._outlet.delete(tuples.values_of(tup), tup)
        else:
            self._outlet.forward(tup)


class MapRows(Forward):
    """Its `function` is the user's, the outputs, and each key field's index before and after."""

    def _apply(self, tup: Tuple) -> None:
        function, outputs, key = self._function
        if tup._deleted:
            values: list[Any] = [None] * len(outputs)
            for before, after in key:
                values[after] = tup[before]
            self._outlet.delete(values, tup)
        else:
            made = function(tup)
            values = in_order((made,) if self._bare else made, outputs, "outputs")
            for before, after in key:
                _check_key(outputs[after], tup[before], values[after])
            self._outlet.send(values, tup)


class Changes(Forward):
    def _apply(self, tup: Tuple) -> None:
        self._outlet.send(["delete" if tup._deleted else "upsert", *tuples.values_of(tup)], tup)


def _check_key(field: str, before: Any, after: Any) -> None:
    if before is not after and findable(before) != findable(after):
        raise EmitError(
            f"map() has changed the key {field} from {before!r} to {after!r}, so a delete would "
            "miss its row. Map the stream before to_table(), or put the value in another field."
        )


def _check_many(made: Any) -> None:
    if isinstance(made, (str, bytes, Mapping)) or not isinstance(made, Iterable):
        raise EmitError(
            f"flat_map's function must return a list or yield, and it gave a "
            f"{type(made).__name__}. For one result from each tuple, use map."
        )
