"""Decodes Kafka records into the values of tuples."""

from collections.abc import Callable, Mapping, Sequence
from operator import methodcaller
from typing import Any, Literal

import msgspec
from msgspec.structs import astuple

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.rows import in_order

from ..common.spout_arguments import Include, included

Format = Literal["json", "text", "bytes"] | Callable[[Any], Any]
Fields = Sequence[str] | Mapping[str, Any]
Decode = Callable[[bytes], Any]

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
        self._types = dict(fields) if isinstance(fields, Mapping) else {}
        self._fields: tuple[str, ...] = ()
        if fields is not None:
            self._fields = checks.fields("fields", list(self._types) or fields)
            if format in ("text", "bytes"):
                raise TopologyError(f"{format!r} gives the one field 'value'; leave fields out.")
            if self._types and format != "json":
                raise TopologyError("Only JSON is converted to types. Give fields as a list.")
        self.outputs, self._extras = included(include, _EXTRAS, self._fields or ("value",))
        try:
            self._values()
        except TypeError as error:
            raise TopologyError(f"fields has a type that JSON cannot give: {error}") from None

    def reader(self) -> Callable[[Any, bytes | None], Sequence[Any]]:
        """Returns a function from a message and its value to a row.

        Call this in the task, since msgspec's decoders cannot be pickled.
        """
        values, blank = self._values(), (None,) * (len(self._fields) or 1)
        getters = [self._getter(extra) for extra in self._extras]

        def plain(_: Any, data: bytes | None) -> Sequence[Any]:
            return blank if data is None else values(data)

        def extended(message: Any, data: bytes | None) -> Sequence[Any]:
            row = list(blank if data is None else values(data))
            for get in getters:
                row.append(get(message))
            return row

        return extended if getters else plain

    def bulk_reader(self) -> Callable[[list[Any]], list[Any]] | None:
        """Returns a function that decodes many messages at once, and raises if any is bad.

        Only JSON with `fields` and no `include` has one, as no user code runs. Otherwise returns
        None.
        """
        if self._format != "json" or not self._fields or self._extras:
            return None
        parse = self._record_parser()
        return lambda messages: list(
            map(astuple, map(parse, map(type(messages[0]).value, messages)))
        )

    def _values(self) -> Callable[[bytes], Sequence[Any]]:
        fields, decode = self._fields, _decoder(self._format)
        if not fields:
            return lambda data: (decode(data),)
        if self._format != "json":
            return lambda data: in_order(decode(data), fields, "the spout's format")
        parse = self._record_parser()
        return lambda data: astuple(parse(data))

    def _record_parser(self) -> Decode:
        # The struct's attributes are numbered, since a field's name need not be an identifier.
        names = {f"f{index}": field for index, field in enumerate(self._fields)}
        columns = [(name, (self._types.get(f) or Any) | None, None) for name, f in names.items()]
        record = msgspec.defstruct("Record", columns, rename=names, gc=False)
        return msgspec.json.Decoder(record, strict=False).decode

    def _getter(self, extra: str) -> Callable[[Any], Any]:
        decode = _decoder(self._key_format)
        special: dict[str, Callable[[Any], Any]] = {
            "key": lambda message: None if (key := message.key()) is None else decode(key),
            "timestamp": lambda message: None if (at := message.timestamp()[1]) < 0 else at / 1000,
            "headers": lambda message: message.headers() or [],
            "tombstone": lambda message: message.value() is None,
        }
        return special.get(extra) or methodcaller(extra)


def _decoder(format: Format) -> Decode:
    if callable(format):
        return format
    named: dict[str, Decode] = {"json": msgspec.json.decode, "text": bytes.decode, "bytes": bytes}
    return named[format]
