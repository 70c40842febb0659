"""Between the values of a tuple and the fields of an entry."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from ...core import checks
from ...core.errors import TopologyError
from ...core.tuples import Tuple
from ..json_values import to_json

Fields = Sequence[str] | Mapping[str, Callable[[str], Any]]


def _converter(name: str, kind: Any) -> Callable[[bytes], Any]:
    """Typed conversion: the one place where a field's type becomes a function."""
    if not callable(kind):
        raise TopologyError(
            f"The field {name!r} needs a type or a function, such as float, not {kind!r}."
        )
    return bytes if kind is bytes else lambda raw: kind(raw.decode())


class Decoder:
    def __init__(self, fields: Fields) -> None:
        kinds = fields if isinstance(fields, Mapping) else {}
        self.names = checks.fields("fields", list(kinds) if kinds else fields)
        self._converters = [
            (name.encode(), _converter(name, kinds.get(name, str))) for name in self.names
        ]

    def decode(self, entry: dict[bytes, bytes]) -> list[Any]:
        """A field that the entry lacks is None."""
        values, found = [], False
        for name, convert in self._converters:
            raw = entry.get(name)
            found = found or raw is not None
            try:
                values.append(None if raw is None else convert(raw))
            except Exception as error:
                raise ValueError(f"its field {name.decode()!r} cannot be read: {error}") from error
        if not found:
            raise ValueError(f"it has none of the fields {list(self.names)}")
        return values


def encode(tup: Tuple) -> list[bytes]:
    """Names and values in turn. None is left out, since Redis has no such value."""
    entry = []
    for name, value in zip(tup._fields, tup, strict=True):
        if value is not None:
            try:
                entry += [name.encode(), _encoded(value)]
            except (TypeError, ValueError) as error:
                raise ValueError(f"The field {name!r} cannot be written: {error}") from None
    return entry


def _encoded(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, float):
        return float.__repr__(value).encode()  # JSON has no NaN
    text = to_json(value)
    return msgspec.json.decode(text, type=str).encode() if text.startswith(b'"') else text
