"""Picks the members that `fields=` names from an object that is already decoded."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import msgspec

from ..common.values.nesting import reach
from ..common.values.objects import Member

_MAX_SIGNATURES = 1000


class MemberPicker:
    """Turns dicts into rows. The fast path is for values that need neither type nor default."""

    def __init__(self, members: Sequence[Member]) -> None:
        self._members = members
        self._converters = [_converter(member) for member in members]
        keys = [member.field.key for member in members]
        self._get: Callable[[Any], Any] = itemgetter(*keys) if keys[1:] else lambda r: (r[keys[0]],)
        self._is_untyped = all(m.field.annotation is Any and not m.field.default for m in members)
        # For the classes of a row's values: the places of those that need work.
        self._work: dict[tuple[type, ...], list[int]] = {}

    def row(self, record: Any) -> Sequence[Any]:
        try:
            values: Sequence[Any] = self._get(record)
        except (KeyError, TypeError):
            return self._careful(record)
        if self._is_untyped:
            return values
        signature = tuple(map(type, values))
        if (work := self._work.get(signature)) is None:
            work = [at for at, kind in enumerate(signature) if self._needs_work(at, kind)]
            if len(self._work) < _MAX_SIGNATURES:
                self._work[signature] = work
        if work:
            values = list(values)
            for at in work:
                values[at] = self._finished(at, values[at], missing=False)
        return values

    def _needs_work(self, at: int, kind: type) -> bool:
        field = self._members[at].field
        return field.fills_null if kind is type(None) else field.annotation not in (Any, kind)

    def _careful(self, record: Any) -> list[Any]:
        if not isinstance(record, Mapping):
            raise ValueError(f"it is a {type(record).__name__}, and so has no fields")
        found = [reach(record, member.field.key) for member in self._members]
        return [self._finished(at, one and one[1], missing=not one) for at, one in enumerate(found)]

    def _finished(self, at: int, value: Any, *, missing: bool) -> Any:
        field = self._members[at].field
        if value is None:
            return field.default() if field.default and (missing or field.fills_null) else None
        try:
            return value if type(value) is field.annotation else self._converters[at](value)
        except (ValueError, msgspec.ValidationError) as error:
            raise ValueError(f"field {field.key!r}: {error}") from None


def _converter(member: Member) -> Callable[[Any], Any]:
    kind = member.field.annotation
    return member.convert or partial(msgspec.convert, type=kind, strict=False, str_keys=True)
