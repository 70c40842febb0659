"""Finds a table's row from the reply to a query, in the process that asks."""

from dataclasses import dataclass, replace
from typing import Any

from rainband.topology.components.outlets import Outlet
from rainband.topology.components.pipeline import Stage
from rainband.topology.core.nans import findable
from rainband.topology.core.rows import in_order
from rainband.topology.core.tuples import Tuple, make_tuple, tuple_type


@dataclass(frozen=True)
class View:
    """A table as the step that keeps its rows, and the stateless stages since then.

    That step's state is keyed by the first `grouped` fields of `key`. Its reader gives a dict of a
    row's other fields, or a list of those.
    """

    step: str
    fields: tuple[str, ...]
    key: tuple[str, ...]
    grouped: int
    stages: tuple[Stage, ...] = ()

    def then(self, stage: Stage) -> "View":
        return replace(self, stages=(*self.stages, stage))

    def locate(self, key: Any) -> tuple[str, Any]:
        """Returns the step to ask, and the key of its state."""
        group = self._values(key)[: self.grouped]
        return self.step, group[0] if len(group) == 1 else group

    def row(self, found: Any, key: Any) -> Tuple | None:
        wanted = dict(zip(self.key, self._values(key), strict=True))
        for values in [] if found is None else found if isinstance(found, list) else [found]:
            if not isinstance(values, dict):
                raise TypeError(
                    f"To be queried as a table, {self.step!r} needs a make_query_reader() that "
                    "gives a dict of a row's fields. For its state, query it by its name."
                )
            if all(findable(values[f]) == findable(wanted[f]) for f in self.key[self.grouped :]):
                values = wanted | values
                cls = tuple_type(self.fields, self.step)
                return self._staged(make_tuple(cls, [values[name] for name in self.fields]))
        return None

    def _values(self, key: Any) -> tuple[Any, ...]:
        values = (key,) if len(self.key) == 1 else () if key is None else key
        if not isinstance(values, tuple | list) or len(values) != len(self.key):
            raise TypeError(
                f"The table's key is ({', '.join(self.key)}), so give a tuple of "
                f"{len(self.key)} values, not {key!r}."
            )
        return tuple(values)

    def _staged(self, row: Tuple) -> Tuple | None:
        for stage in self.stages:
            made: list[Any] = []
            stage.bind(Outlet(made.append, lambda values: None)).take(row)
            if not made:
                return None
            fields = tuple(stage.outputs)
            row = make_tuple(tuple_type(fields, stage.name), in_order(made[0], fields, "outputs"))
        return row
