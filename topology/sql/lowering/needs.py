"""Works out which columns each relation must give, and from that what a query's state means."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from ..binding.terms import Term
from ..relations import Filtered, Projected, Relation, Renamed, Repeated, Scan

Needs = dict[Relation, set[str]]

_STATELESS = (Filtered, Projected, Renamed, Repeated)
_NO_MEANING = ("inputs", "text", "refusal", "stream", "field_types", "field_times")


def needed_columns(root: Relation, wanted: Iterable[str]) -> Needs:
    """Returns the columns that are read from each relation. A key always is."""
    needs: Needs = {}

    def require(relation: Relation, names: set[str]) -> None:
        names = (names | set(relation.key or ())) & relation.types.keys()
        if relation not in needs or not names <= needs[relation]:
            names = needs[relation] = needs.get(relation, set()) | names
            for one in relation.inputs:
                require(one, names.union(relation.reads(names)))

    require(root, set(wanted))
    return needs


def meaning_of(root: Relation, needs: Needs) -> list[Any]:
    """Describes all that a query's state depends on, as plain values.

    Its layout, its aliases and DataFusion's version play no part. Nor does what comes after the
    last step with state, unless the result is a table, whose earlier rows would then be wrong.
    """
    while isinstance(root, _STATELESS) and root.key is None:
        root = root.inputs[0]
    places: dict[Relation, int] = {}
    found: list[Any] = []

    def place(relation: Relation) -> int:
        if relation not in places:
            inputs = list(map(place, relation.inputs))
            found.append([type(relation).__name__, inputs, _settings(relation, needs[relation])])
            places[relation] = len(found)
        return places[relation]

    place(root)
    return found


def _settings(relation: Relation, needed: set[str]) -> list[Any]:
    found: list[Any] = [[(n, str(kind)) for n, kind in relation.types.items() if n in needed]]
    if isinstance(relation, Scan):
        found.append(relation.stream._topology._spouts_behind(relation.stream))
    for one in fields(relation):
        value = getattr(relation, one.name)
        if one.name in ("fields", "names", "terms", "calls"):
            value = [(name, _plain(part)) for name, part in value.items() if name in needed]
        if one.name not in _NO_MEANING:
            found.append(_plain(value))
    return found


def _plain(value: Any) -> str:
    return value.text if isinstance(value, Term) else repr(value)
