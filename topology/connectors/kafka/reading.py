"""Decodes Kafka records into the values of tuples."""

from collections.abc import Callable, Mapping, Sequence
from operator import methodcaller
from typing import Any, Literal

import msgspec

from rainband.topology.core import checks, records
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.rows import in_order

from ..common.spout_arguments import Include, included
from ..common.values.annotated import Typed
from ..common.values.declared import Declared, declared
from ..common.values.objects import JsonObjects, Member

Format = Literal["json", "text", "bytes"] | Callable[[Any], Any]
Fields = Sequence[str] | Mapping[str, Any] | type
Decode = Callable[[bytes], Any]
Read = Callable[[Any, bytes | None], Sequence[Any]]
ReadAll = Callable[[list[Any]], list[Any]]

_EXTRAS = ("key", "topic", "partition", "offset", "timestamp", "headers", "tombstone")


def check_format(setting: str, format: object) -> None:
    if callable(format):
        checks.function(setting, format, yields=False)
    elif format not in ("json", "text", "bytes"):
        raise TopologyError(
            f"{setting} must be 'json', 'text', 'bytes' or a function, not {format!r}."
        )


class RecordDecoder:
    def __init__(
        self, format: Format, fields: Fields | None, include: Include, key_format: Format
    ) -> None:
        check_format("format", format)
        check_format("key_format", key_format)
        self._format, self._key_format = format, key_format
        types = dict(fields) if isinstance(fields, Mapping) else {}
        self._fields: tuple[str, ...] = ()
        if fields is not None:
            self._fields = checks.fields("fields", list(types) or fields)
            if format in ("text", "bytes"):
                raise TopologyError(f"{format!r} gives the one field 'value'; leave fields out.")
            if types and format != "json":
                raise TopologyError("Only JSON is converted to types. Give fields as a list.")
        self.outputs, self._extras = included(include, _EXTRAS, self._fields or ("value",))
        self._members = [Member(Declared(f, f, types.get(f) or Any)) for f in self._fields]
        if format == "json" and isinstance(fields, type) and records.is_record_class(fields):
            self._members = [_member(field, fields) for field in declared(fields)]
            checks.fields("The keys of fields", [member.field.key for member in self._members])
        try:
            self._objects()
        except TypeError as error:
            raise TopologyError(f"fields has a type that JSON cannot give: {error}") from None

    def readers(self) -> tuple[Read, ReadAll | None]:
        """Returns a function from a message and its value to a row, and one for many messages.

        The second raises if any message is bad. Only JSON with `fields` and no `include` has it.
        Call this in the task, since msgspec's decoders cannot be pickled.
        """
        objects = self._objects()
        read = self._reader(objects.row if objects else self._values())
        if objects is None or self._extras:
            return read, None
        return read, lambda messages: objects.rows(map(type(messages[0]).value, messages))

    def _objects(self) -> JsonObjects | None:
        return JsonObjects(self._members) if self._format == "json" and self._fields else None

    def _reader(self, values: Callable[[bytes], Sequence[Any]]) -> Read:
        blank = (None,) * (len(self._fields) or 1)
        getters = [self._getter(extra) for extra in self._extras]

        def plain(_: Any, data: bytes | None) -> Sequence[Any]:
            return blank if data is None else values(data)

        def extended(message: Any, data: bytes | None) -> Sequence[Any]:
            row = list(blank if data is None else values(data))
            for get in getters:
                row.append(get(message))
            return row

        return extended if getters else plain

    def _values(self) -> Callable[[bytes], Sequence[Any]]:
        fields, decode = self._fields, _decoder(self._format)
        if not fields:
            return lambda data: (decode(data),)
        return lambda data: in_order(decode(data), fields, "the spout's format")

    def _getter(self, extra: str) -> Callable[[Any], Any]:
        decode = _decoder(self._key_format)
        special: dict[str, Callable[[Any], Any]] = {
            "key": lambda message: None if (key := message.key()) is None else decode(key),
            "timestamp": lambda message: None if (at := message.timestamp()[1]) < 0 else at / 1000,
            "headers": lambda message: message.headers() or [],
            "tombstone": lambda message: message.value() is None,
        }
        return special.get(extra) or methodcaller(extra)


def _member(field: Declared, owner: type) -> Member:
    typed = Typed(field.annotation, owner, field.name)
    return Member(field, None if typed.is_native else typed)


def _decoder(format: Format) -> Decode:
    if callable(format):
        return format
    named: dict[str, Decode] = {"json": msgspec.json.decode, "text": bytes.decode, "bytes": bytes}
    return named[format]
