"""Decodes Kafka records into the values of tuples."""

from collections.abc import Callable, Mapping, Sequence
from operator import methodcaller
from typing import Any, Literal, NamedTuple

from rainband.topology.components.tables import TableFields
from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.records import without_none
from rainband.topology.core.rows import in_order

from ..common.messages import decoder_of, members_of
from ..common.spout_arguments import Include, included
from ..common.values.objects import JsonObjects
from .avro.format import Avro
from .avro.reading import AvroReader
from .avro.registry import Registry
from .avro.schemas import annotation_of, fields_of, parsed
from .debezium.envelopes import AvroEnvelopes, JsonEnvelopes
from .debezium.events import EventReader
from .debezium.format import Debezium
from .members import MemberPicker

Format = Literal["json", "text", "bytes"] | Avro | Callable[[Any], Any]
Fields = Sequence[str] | Mapping[str, Any] | type
Decode = Callable[[bytes], Any]
Read = Callable[[Any, bytes | None], Sequence[Any]]
Connect = Callable[[Avro], Registry]

_EXTRAS: dict[str, Any] = {
    "key": Any,
    "topic": str,
    "partition": int,
    "offset": int,
    "timestamp": float,
    "headers": list[tuple[str, bytes | None]],
    "tombstone": bool,
}


class Readers(NamedTuple):
    """`read` turns a message and its value into a row, or for a table into a list of changes.

    `read_all` gives the rows of many messages, and raises if any is bad. Only objects with `fields`
    and no `include` have it.
    """

    read: Read
    read_all: Callable[[list[Any]], list[Any]] | None = None
    is_table: bool = False


def check_format(setting: str, format: object) -> None:
    if isinstance(format, Debezium):
        raise TopologyError(
            f"Debezium is only for the format of a KafkaSpout, and not for this {setting}. Use "
            "'json' or Avro(...); a KafkaSink writes a table as keys and tombstones."
        )
    if isinstance(format, type) and issubclass(format, Avro | Debezium):
        raise TopologyError(f"{setting} needs an instance: write {format.__name__}(...).")
    if callable(format):
        checks.function(setting, format, yields=False)
    elif not isinstance(format, Avro) and format not in ("json", "text", "bytes"):
        raise TopologyError(
            f"{setting} must be 'json', 'text', 'bytes', an Avro or a function, not {format!r}."
        )


class RecordDecoder:
    def __init__(
        self,
        format: Format | Debezium,
        fields: Fields | None,
        include: Include,
        key_format: Format,
        key: str | Sequence[str] | None = None,
    ) -> None:
        if not isinstance(format, Debezium):
            check_format("format", format)
        check_format("key_format", key_format)
        self._format, self._key_format = format, key_format
        self._schema_types = _schema_types(format)
        if fields is None and self._schema_types:
            fields = list(self._schema_types)
        has_members = format == "json" or isinstance(format, Avro | Debezium)
        types = dict(fields) if isinstance(fields, Mapping) else {}
        self._fields: tuple[str, ...] = ()
        if fields is not None:
            self._fields = checks.fields("fields", list(types) or fields)
            if format in ("text", "bytes"):
                raise TopologyError(f"{format!r} gives the one field 'value'; leave fields out.")
            if types and not has_members:
                raise TopologyError(
                    "Only JSON and Avro are converted to types. Give fields as a list."
                )
        self.outputs, self._extras = included(include, list(_EXTRAS), self._fields or ("value",))
        self._members = members_of(fields if has_members and fields else self._fields)
        try:
            if has_members and self._fields:
                JsonObjects(self._members)
        except TypeError as error:
            raise TopologyError(f"fields has a type that JSON cannot give: {error}") from None
        self._check_names()
        if isinstance(format, Debezium) or key is not None:
            self.outputs = self._table(key)

    def types(self) -> dict[str, Any]:
        """Returns the type of each output field whose type is known."""
        found = {member.field.name: member.field.annotation for member in self._members}
        for field, _ in self._members:
            if field.annotation is Any:
                found[field.name] = self._schema_types.get(field.key, Any)
        found = found or {"value": _type_of(self._format)}
        extras = _EXTRAS | {"key": _type_of(self._key_format)}
        found |= zip(self.outputs[len(found) :], map(extras.get, self._extras), strict=True)
        plain = {name: without_none(kind)[0] for name, kind in found.items()}
        return {name: kind for name, kind in plain.items() if kind is not Any}

    def readers(self, connect: Connect, *, one_topic: bool = True) -> Readers:
        """Call this in the task, since msgspec's decoders cannot be pickled."""
        format, fields = self._format, self._fields
        getters = [self._getter(extra, connect) for extra in self._extras]
        if isinstance(format, Debezium):
            return Readers(self._changes(format, getters, connect, one_topic), is_table=True)
        decode = _decoder(format, connect)
        if not fields:
            return Readers(self._reader(lambda data: (decode(data),), getters))
        if callable(format):
            where = "the spout's format"
            return Readers(
                self._reader(lambda data: in_order(decode(data), fields, where), getters)
            )
        row: Callable[[bytes], Sequence[Any]]
        rows: Callable[[Any], list[Any]]
        if format == "json":
            objects = JsonObjects(self._members)
            row, rows = objects.row, objects.rows
        else:
            pick = MemberPicker(self._members).row
            row = lambda data: pick(decode(data))  # noqa: E731
            rows = lambda many: list(map(pick, map(decode, many)))  # noqa: E731
        read = self._reader(row, getters)
        if getters:
            return Readers(read)
        return Readers(read, lambda messages: rows(map(type(messages[0]).value, messages)))

    def _check_names(self) -> None:
        keys = [member.field.key for member in self._members]
        for key in keys if self._schema_types else ():
            if key.split(".")[0] not in self._schema_types:
                hint = checks.choices(key, self._schema_types)
                raise TopologyError(f"The schema has no field {key!r}. {hint}")
        if isinstance(self._format, Debezium):
            for column in self._format._logical_types.keys() - keys:
                hint = checks.choices(column, keys)
                raise TopologyError(f"logical_types names {column!r}, but fields does not. {hint}")

    def _table(self, key: str | Sequence[str] | None) -> TableFields:
        if not isinstance(self._format, Debezium):
            raise TopologyError(
                "key= is for format=Debezium(). To make a table of other records, use to_table()."
            )
        if not key or not self._fields:
            raise TopologyError(
                "Debezium needs the table's columns and its primary key, as in "
                "fields=['id', 'name'], key='id'."
            )
        return TableFields(self.outputs, TableFields(self._fields, key).shape.key)

    def _reader(self, values: Callable[[bytes], Sequence[Any]], getters: list[Decode]) -> Read:
        blank = (None,) * (len(self._fields) or 1)

        def plain(_: Any, data: bytes | None) -> Sequence[Any]:
            return blank if data is None else values(data)

        def extended(message: Any, data: bytes | None) -> Sequence[Any]:
            row = list(blank if data is None else values(data))
            for get in getters:
                row.append(get(message))
            return row

        return extended if getters else plain

    def _changes(
        self, format: Debezium, getters: list[Decode], connect: Connect, one_topic: bool
    ) -> Read:
        assert isinstance(self.outputs, TableFields)
        wanted = {field.key.split(".")[0]: Any for field, _ in self._members}
        wanted |= {field.key: without_none(field.annotation)[0] for field, _ in self._members}
        if isinstance(inner := format._inner, Avro):
            unwrap = AvroEnvelopes(wanted, AvroReader(inner, connect(inner))).unwrap
        else:
            unwrap = JsonEnvelopes(wanted, format._logical_types).unwrap
        key, placeholder = self.outputs.shape.key, format._placeholder
        changes = EventReader(unwrap, self._members, key, placeholder, one_topic=one_topic).changes

        def extended(message: Any, data: bytes | None) -> Sequence[Any]:
            more = [get(message) for get in getters]
            return [one._replace(values=[*one.values, *more]) for one in changes(message, data)]

        return extended if getters else changes

    def _getter(self, extra: str, connect: Connect) -> Callable[[Any], Any]:
        if extra == "key":
            decode = _decoder(self._key_format, connect)
            return lambda message: None if (key := message.key()) is None else decode(key)
        special: dict[str, Callable[[Any], Any]] = {
            "timestamp": lambda message: None if (at := message.timestamp()[1]) < 0 else at / 1000,
            "headers": lambda message: message.headers() or [],
            "tombstone": lambda message: message.value() is None,
        }
        return special.get(extra) or methodcaller(extra)


def _decoder(format: Format, connect: Connect) -> Decode:
    if isinstance(format, Avro):
        return AvroReader(format, connect(format)).decode
    return decoder_of(format)


def _schema_types(format: object) -> dict[str, Any]:
    """Returns the types of the fields of an `Avro`'s own schema, if that is a record."""
    if not isinstance(format, Avro) or format._schema is None:
        return {}
    schema, names = parsed(format._schema)
    return {name: annotation_of(kind, names) for name, kind in (fields_of(schema) or {}).items()}


def _type_of(format: object) -> Any:
    if isinstance(format, Avro) and format._schema is not None:
        return annotation_of(*parsed(format._schema))
    return str if format == "text" else bytes if format == "bytes" else Any
