"""Reaches into nested JSON objects for a key with dots, such as "address.city".

At each level the longest key that the object has wins, so a key with a dot in it is found too.
`reach` is the careful path. `shape_of` gives msgspec the same rule, for objects of one shape.
"""

import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

Route = tuple[str, ...]  # the key at each level
Leaf = tuple[Any, ...]  # the type of a Struct's field, and its default if it has one


def candidates(key: str) -> Iterator[str]:
    """Yields the keys under which a level may have a dotted key, the winning one first."""
    yield key
    while "." in key:
        key = key.rpartition(".")[0]
        yield key


def reach(
    record: Mapping[str, Any], key: str, unpack: Callable[[Any], Any] | None = None
) -> tuple[Route, Any] | None:
    """Returns the route to a key and its value, or None if a level is missing or null.

    `unpack` decodes a level. A level that is no object raises `ValueError`.
    """
    route: Route = ()
    rest = key
    while (found := next((one for one in candidates(rest) if one in record), None)) is not None:
        route, value = (*route, found), record[found]
        if found == rest:
            return route, value
        value = unpack(value) if unpack else value
        if value is None:
            break
        if type(value) is not dict:
            raise ValueError(
                f"field {key!r}: {'.'.join(route)!r} is {reprlib.repr(value)}, and not an object."
            )
        record, rest = value, rest[len(found) + 1 :]
    return None


class Shape(NamedTuple):
    record: type[msgspec.Struct]
    row: Callable[[Any], tuple[Any, ...]]  # takes the values out of such a record


class _Rival:
    """The type of a key that must be absent. Nothing can be decoded as it."""


def shape_of(routes: Sequence[Route], leaves: Sequence[Leaf]) -> Shape | None:
    """Returns a Struct that accepts an object only if `reach` would take these routes in it.

    Returns None if there is no such Struct, as when a level is also wanted whole.
    """
    paths = [""] * len(routes)

    def level(members: list[int], depth: int, prefix: str) -> type[msgspec.Struct]:
        groups: dict[str, list[int]] = {}
        rivals: set[str] = set()
        for member in members:
            key, *rest = routes[member][depth:]
            groups.setdefault(key, []).append(member)
            rivals.update(one for one in candidates(".".join([key, *rest])) if len(one) > len(key))
        # The attributes are numbered, since a key need not be an identifier.
        names = {f"f{index}": key for index, key in enumerate([*groups, *rivals])}
        fields: list[Any] = []
        for name, key in names.items():
            ending = [member for member in groups.get(key, ()) if len(routes[member]) == depth + 1]
            if key in rivals and key not in groups:
                fields.append((name, _Rival, None))
            elif key in rivals or (ending and len(groups[key]) > 1):
                raise ValueError(f"{key!r} has two uses")
            elif ending:
                paths[ending[0]] = prefix + name
                fields.append((name, *leaves[ending[0]]))
            else:
                fields.append((name, level(groups[key], depth + 1, f"{prefix}{name}.")))
        return msgspec.defstruct("Record", fields, rename=names, kw_only=True, gc=False)

    try:
        record = level(list(range(len(routes))), 0, "")
    except ValueError:  # also if a key has a quote or a backslash
        return None
    take = attrgetter(*paths)
    return Shape(record, take if len(paths) > 1 else lambda found: (take(found),))
