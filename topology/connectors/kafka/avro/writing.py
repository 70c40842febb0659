"""Encodes a sink's values or keys, and finds, makes or extends their schema."""

import re
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

from .fast_rows import MakeRecord, record_maker
from .format import Avro
from .registry import Registry, RegistryRefusal, SchemaRefused
from .schemas import Version, fields_of, new_field, type_for, written_out
from .values import AvroMisfit, conformed, conformed_field, extended

_MAX_RACES = 20  # how often another writer may extend the schema first


class AvroWriter:
    """Writes a topic's values, or its keys. Each call waits while the registry is down.

    A key's schema never changes, since its id is part of the key's bytes.
    """

    def __init__(
        self, avro: Avro, registry: Registry, topic: str, part: str, types: Mapping[str, object]
    ) -> None:
        from fastavro import schemaless_writer

        self._write: Any = schemaless_writer
        self._registry, self._types, self._is_key = registry, types, part == "key"
        self._subject = avro._subject or f"{topic}-{part}"
        self._name = "rainband." + re.sub(r"^(?=\d)|[^A-Za-z0-9]", "_", self._subject)
        self._is_given = avro._schema is not None
        self._may_register = avro._registers and not self._is_given
        self._version: Version | None = None
        self._makers: dict[tuple[str, ...], MakeRecord] = {}  # for fields that have fitted
        self._use(registry.outage.persist(lambda: self._first_version(avro)))

    def record(self, fields: tuple[str, ...], values: Sequence[Any]) -> bytes:
        """Encodes values as a record with these fields."""
        if (make := self._makers.get(fields)) is not None:
            stream = BytesIO()
            try:
                self._write(stream, self._schema, make(*values))
                return self._head + stream.getvalue()
            except (ValueError, TypeError, OverflowError):
                pass  # the careful path extends the schema, or says what is wrong
        data = self._careful(dict(zip(fields, values, strict=True)), None)
        if fields not in self._makers and fields_of(self._schema):
            self._makers[fields] = record_maker(self._schema, self._names, fields)
        return data

    def field(self, name: str, value: Any) -> bytes:
        """Encodes one field's value by itself, unless the schema is a record of just that field."""
        types = self._version and fields_of(self._schema)
        if types and list(types) == [name] and not isinstance(value, Mapping):
            return self.record((name,), (value,))
        return self._careful(value, name)

    def has_field(self, name: str) -> bool:
        """Whether a record would take a field, as it does if its schema may be extended."""
        return self._may_register or name in (fields_of(self._schema) or ())

    def _careful(self, datum: Any, field: str | None) -> bytes:
        """Encodes the value of `field`, or with None a dict of fields."""
        try:
            if self._version is None:
                raise AvroMisfit("there is no schema yet")
            datum = conformed(self._schema, datum, self._names)
        except AvroMisfit as misfit:
            try:
                if not self._may_register or (self._is_key and self._version):
                    raise misfit
                self._use(self._registry.outage.persist(lambda: self._version_for(datum, field)))
                datum = conformed(self._schema, datum, self._names)
            except AvroMisfit as error:
                raise ValueError(
                    f"it does not fit the schema of {self._subject!r}: {error}. Convert or leave "
                    "out the value in a step before the sink, or change the schema."
                ) from None
        if self._schema == "bytes":  # Confluent's serializers leave out the length
            return self._head + bytes(datum)
        stream = BytesIO()
        self._write(stream, self._schema, datum)
        return self._head + stream.getvalue()

    def _use(self, version: Version | None) -> None:
        if version is not None:
            self._version, self._schema, self._names = version, version.schema, version.names
            self._head = b"\0" + version.id.to_bytes(4)
            self._makers.clear()

    def _first_version(self, avro: Avro) -> Version | None:
        registry, subject = self._registry, self._subject
        if not self._is_given:
            version = registry.latest(subject)
        elif (version := registry.find(subject, avro._schema)) is None and avro._registers:
            try:
                version = registry.register(subject, avro._schema)
            except SchemaRefused as error:
                raise RegistryRefusal(
                    f"{error}. Make it compatible with the last one of {subject!r}, as by giving "
                    "each new field a default."
                ) from None
        if version is None and not avro._registers:
            which = "this schema" if self._is_given else "any schema"
            raise RegistryRefusal(
                f"{registry.name} does not have {which} under {subject!r}. Register it, or leave "
                "register=False out."
            )
        return version

    def _version_for(self, datum: Any, field: str | None) -> Version:
        """Returns the latest schema if the datum fits it. Otherwise it registers one that does."""
        latest = self._registry.latest(self._subject)
        for _ in range(_MAX_RACES):
            if latest and (self._is_key or _fits(latest, datum)):
                return latest
            try:
                return self._registry.register(self._subject, self._extended(latest, datum, field))
            except SchemaRefused as error:
                tried, latest, refusal = latest, self._registry.latest(self._subject), error
                if (tried and tried.id) == (latest and latest.id):
                    break
        raise AvroMisfit(f"it needs a new version. {refusal}")

    def _extended(self, latest: Version | None, datum: Any, field: str | None) -> Any:
        values = datum if field is None else {field: datum}
        declared = {f: type_for(self._types.get(f), f"{self._name}_{f}") for f in values}
        for name, value in values.items():
            if _is_scalar(declared[name]):  # a value of the wrong type must not widen the field
                conformed_field(name, declared[name], value, {})
            if self._is_key and value is None and len(declared[name]) == 1:
                raise AvroMisfit(f"the first key has None in {name!r}, whose type is not known")
        names = latest.names if latest else {}
        empty = {"type": "record", "name": self._name, "fields": []}
        schema: Any = latest.schema if latest else empty if field is None else declared[field]
        if field is None:
            if (known := fields_of(schema)) is None:
                raise AvroMisfit("the schema is no record")
            new = [new_field(name, declared[name]) for name in values if name not in known]
            schema = schema | {"fields": [*schema["fields"], *new]}
        return written_out(extended(schema, datum, names), names)


def _is_scalar(union: list[Any]) -> bool:
    return len(union) == 2 and (isinstance(union[1], str) or "logicalType" in union[1])


def _fits(version: Version, datum: Any) -> bool:
    try:
        conformed(version.schema, datum, version.names)
    except AvroMisfit:
        return False
    return True
