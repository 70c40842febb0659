"""What every join knows of its two sides: their keys, and how their fields make up a result."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError

from ..keys import key_reader
from ..layouts import Changed, Layout, match_fields
from .pairs import Pairs

On = str | Sequence[str] | Mapping[str, str]

SIDES = ("left", "right")


class Sides:
    """As with SQL's USING, a key that has one name on both sides comes once in a result.

    `sources` names each side's spouts, by which a later run tells the sides apart.
    """

    def __init__(
        self,
        left: Sequence[str],
        right: Sequence[str],
        on: On,
        suffix: str,
        sources: tuple[list[str], list[str]],
    ) -> None:
        self.fields = tuple(left), tuple(right)
        self.on = _pairs(on, left, right)
        self.key_readers = key_reader(left, list(self.on)), key_reader(right, [*self.on.values()])
        self.layout = {"sides": self.fields, "sources": sources, "on": sorted(self.on.items())}
        self._suffix = suffix
        self._shared = {name for name, other in self.on.items() if name == other}
        self.from_right = [index for index, name in enumerate(right) if name not in self._shared]
        self._left_from_right = [right.index(n) if n in self._shared else None for n in left]
        self.right_fields = tuple(right[index] for index in self.from_right)
        self.outputs = [*left, *map(self.name_of_right, self.right_fields)]
        if len(set(self.outputs)) < len(self.outputs):
            raise TopologyError(
                f"The join would have the fields {self.outputs}. Give another suffix=."
            )

    def name_of_right(self, field: str) -> str:
        """Returns the name that a field of the right side has in a result."""
        name = field
        while name in self.fields[0] and field not in self._shared and self._suffix:
            name += self._suffix
        return name

    def pairs_for(self, bolt: Any, is_left: bool) -> Pairs:
        """Returns what emits the results of one side's blocks."""
        return Pairs(bolt, is_left, len(self.fields[is_left]), self.from_right)

    def is_null(self, key: Any) -> bool:
        """Whether a key has a None, and so matches nothing."""
        return self.key_readers[0].is_null(key)

    def right_part(self, right: Sequence[Any] | None) -> list[Any]:
        """Returns the values that a right row, or its absence, adds to a result."""
        return [None if right is None else right[index] for index in self.from_right]

    def joined(self, left: Sequence[Any] | None, right: Sequence[Any] | None) -> list[Any]:
        if left is None:
            assert right is not None
            left = [None if index is None else right[index] for index in self._left_from_right]
        return [*left, *self.right_part(right)]

    def converters(self, saved: Layout) -> list[Callable[[Any], tuple[Any, ...]]]:
        """Returns what gives each side's saved rows today's fields, or raises `Changed`."""
        sources = self.layout["sources"]
        if sources[0] != sources[1] and saved.get("sources") == sources[::-1]:
            raise Changed("its left and right sides have changed places")
        sides = zip(SIDES, saved["sides"], self.fields, strict=True)
        return [match_fields(f"its {name} side", old, new) for name, old, new in sides]


def _pairs(on: On, left: Sequence[str], right: Sequence[str]) -> dict[str, str]:
    """Maps each key field of the left side to that of the right, or raises `TopologyError`."""
    names = [on] if isinstance(on, str) else on
    if not names or not isinstance(names, (list, tuple, Mapping)):
        raise TopologyError(f"on must be a field, a list, or a dict of left to right, not {on!r}.")
    found = dict(names) if isinstance(names, Mapping) else {name: name for name in names}
    for side, wanted, fields in zip(SIDES, (found, found.values()), (left, right), strict=True):
        for name in wanted:
            if name not in fields:
                hint = checks.choices(name, fields)
                raise TopologyError(f"The {side} side of the join has no field {name!r}. {hint}")
    return found
