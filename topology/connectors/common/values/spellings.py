"""Matches the keys of JSON objects to fields whose names are spelt another way."""

from collections.abc import Sequence
from typing import Any

from .fields import plain_name

_MAX_KEYS = 10_000  # how many keys are cached


class Spellings:
    """Decides which keys of a file stand for a field, by what its first objects show.

    A key that differs from a field's name only in case, spaces, hyphens and underscores stands for
    it, unless the file shows that they are two keys. It does so by having both in one object, or
    by having the name with no leading underscore, where the key has one.
    """

    def __init__(self, names: Sequence[str], sample: Sequence[dict[str, Any]]) -> None:
        self.settled = set(names)  # keys that stand for no other field
        self.doubtful: dict[str, str] = {}  # fields for which a key such as "_id" is read
        self._fields: dict[str, tuple[str, str | None]] = {}  # the name, and its key in the file
        shapes = {frozenset(record) for record in sample}
        seen: dict[str, set[str]] = {}
        for key in frozenset().union(*shapes):
            seen.setdefault(plain_name(key), set()).add(key)
        for name in names:
            plain = plain_name(name)
            keys = seen.get(plain, set())
            others = sorted(keys - set(names), key=lambda key: (_differ(key, name), key))
            usual = name if name in keys else others[0] if others else None
            self._fields[plain] = name, usual
            for shape in shapes:
                self.settled |= (shape & keys) - {usual} if usual in shape else set()
            if usual and _differ(usual, name):
                self.doubtful[name] = usual

    def respelled(self, record: dict[str, Any]) -> dict[str, Any]:
        for key in sorted(record.keys() - self.settled):
            name, usual = self._fields.get(plain_name(key), (None, None))
            if name is None or (usual and _differ(key, usual) and _differ(key, name)):
                if len(self.settled) < _MAX_KEYS:
                    self.settled.add(key)
            elif name not in record:
                record[name] = record.pop(key)
        return record


def _differ(key: str, other: str) -> bool:
    return key.startswith("_") != other.startswith("_")
