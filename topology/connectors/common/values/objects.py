"""Decodes the members of a JSON object that `fields=` names."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw
from msgspec.structs import astuple

from .annotated import Typed, loads
from .declared import Declared
from .nesting import Leaf, Route, reach, shape_of

_decode_members = msgspec.json.Decoder(dict[str, Raw]).decode


class Member(NamedTuple):
    field: Declared
    convert: Typed | None = None  # for a type that msgspec is not to decode


class JsonObjects:
    """Turns objects into rows. Make it in the task, since msgspec's decoders cannot be pickled.

    The fast path is a Struct. Where keys have dots, it has the shape of the last object that took
    the careful path and had them all.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        self._members = members
        self._converted = [(at, member) for at, member in enumerate(members) if member.convert]
        self._decoders = [msgspec.json.Decoder(_type(m), strict=False).decode for m in members]
        self._is_flat = not any("." in member.field.key for member in members)
        self._take_shape = functools.lru_cache(16)(self._fast_path)
        self._decode, self._row = self._take_shape(tuple((m.field.key,) for m in members))

    def row(self, data: bytes) -> Sequence[Any]:
        try:
            values: Sequence[Any] = self._row(self._decode(data))
        except msgspec.ValidationError:
            if self._is_flat and not any(member.field.fills_null for member in self._members):
                raise
            values = self._careful(data)
        return self._convert(values) if self._converted else values

    def rows(self, many: Iterable[bytes]) -> list[Any]:
        """Decodes many objects with no Python call for each, and raises if any needs care."""
        rows = map(self._row, map(self._decode, many))
        return list(map(self._convert, rows) if self._converted else rows)

    def _fast_path(self, routes: tuple[Route, ...]) -> tuple[Callable[[Any], Any], Any]:
        shape = shape_of(routes, list(map(_leaf, self._members)))
        if shape is None:
            self._is_flat = False
            return _refuse, astuple
        is_flat = all(len(route) == 1 for route in routes)
        decode = msgspec.json.Decoder(shape.record, strict=False).decode
        return decode, astuple if is_flat else shape.row

    def _careful(self, data: bytes) -> list[Any]:
        record, values, routes = _decode_members(data), [], []
        for (field, convert), decode in zip(self._members, self._decoders, strict=True):
            found = reach(record, field.key, _unpack)
            try:
                value = found and (found[1] if convert else decode(found[1]))
            except msgspec.ValidationError as error:
                raise ValueError(f"field {field.key!r}: {error}") from None
            if value is None and field.default and (found is None or field.fills_null):
                value = field.default()
            values.append(value)
            if found or "." not in field.key:
                routes.append(found[0] if found else (field.key,))
        if len(routes) == len(values):
            self._decode, self._row = self._take_shape(tuple(routes))
        return values

    def _convert(self, row: Sequence[Any]) -> list[Any]:
        values = list(row)
        for at, (field, convert) in self._converted:
            if convert and type(values[at]) is Raw:
                try:
                    value = loads(bytes(values[at]), exact=convert.is_exact)
                    values[at] = None if value is None else convert(value)
                except ValueError as error:
                    raise ValueError(f"field {field.key!r}: {error}") from None
                if value is None and field.default and field.fills_null:
                    values[at] = field.default()
        return values


def _type(member: Member) -> Any:
    return Raw if member.convert else member.field.annotation | None


def _leaf(member: Member) -> Leaf:
    """Returns a member's type and default in the fast path, which refuses what needs care."""
    field = member.field
    kind = field.annotation if field.fills_null and not member.convert else _type(member)
    if "." in field.key:  # if it is missing here, it may be at another level
        return (kind,)
    return kind, msgspec.field(default_factory=field.default) if field.default else None


def _unpack(level: Raw) -> Any:
    try:
        return _decode_members(level)
    except msgspec.ValidationError:
        return msgspec.json.decode(level)


def _refuse(data: bytes) -> Any:
    raise msgspec.ValidationError("no Struct has this shape")
