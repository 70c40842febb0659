"""Checks the values that users give for a tuple, and puts them in the order of its fields."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .errors import EmitError
from .records import names_of


def in_order(values: Any, fields: Sequence[str], what: str) -> list[Any]:
    """Returns the values as a list. `what` names the owner of the fields, for error messages."""
    names = list(fields)
    if isinstance(values, (list, tuple)) or hasattr(type(values), "_slots"):
        if len(values) != len(names):
            raise EmitError(
                f"{what} has {len(names)} field(s), {names}, but {len(values)} value(s) were given."
            )
        own = getattr(values, "_fields", ())
        if set(own) == set(names):  # a named row with the same names goes by name
            return [values[own.index(name)] for name in names]
        return list(values)
    if not isinstance(values, Mapping):
        cls: Any = type(values)
        if (own := names_of(cls)) is None:
            raise EmitError(
                f"values must be a list, a tuple, a mapping or a record, not a {cls.__name__}. For "
                f"the fields {names}, give [{', '.join(names)}]."
            )
        if own != fields and set(own) != set(names):
            raise EmitError(f"{what} has the fields {names}, but {cls.__name__} has {list(own)}.")
        return [getattr(values, name) for name in names]
    if values.keys() != set(names):
        raise EmitError(f"{what} has the fields {names}, but the mapping has {list(values)}.")
    return [values[name] for name in names]


def with_ids(rows: Iterable[Any], ids: Iterable[Any]) -> Iterable[tuple[Any, Any]]:
    """Pairs each row with its id. It raises before any pair, if one of them would be left over."""
    rows, ids = list(rows), list(ids)
    if len(rows) != len(ids):
        raise EmitError(f"emit_many was given {len(rows)} rows, but {len(ids)} ids.")
    return zip(rows, ids, strict=True)
