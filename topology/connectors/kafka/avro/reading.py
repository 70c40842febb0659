"""Decodes each record by the schema that it was written with."""

from io import BytesIO
from typing import Any

from .format import Avro
from .registry import Registry
from .schemas import Version, parsed

_MAX_SCHEMAS = 1000


class AvroReader:
    def __init__(self, avro: Avro, registry: Registry) -> None:
        from fastavro import schemaless_reader

        self._read: Any = schemaless_reader
        self._registry = registry
        self._wanted = None if avro._schema is None else parsed(avro._schema)[0]
        # For each record's first five bytes: its schema, and the one to resolve that to, if any.
        self._known: dict[bytes, tuple[Version, Any]] = {}

    def decode(self, data: bytes) -> Any:
        version, wanted = self._known.get(data[:5]) or self._learn(data[:5])
        if version.schema == "bytes":  # Confluent's serializers leave out the length
            return data[5:]
        stream = BytesIO(data)
        stream.seek(5)
        value = self._read(stream, version.schema, wanted)
        if stream.tell() != len(data):
            raise ValueError(f"it has bytes left over, so schema {version.id} is not its own")
        return value

    def version(self, data: bytes) -> Version:
        """Returns the schema that a record was written with."""
        return (self._known.get(data[:5]) or self._learn(data[:5]))[0]

    def _learn(self, head: bytes) -> tuple[Version, Any]:
        if len(head) < 5 or head[0]:
            raise ValueError("it does not begin with a zero byte and a schema's id")
        version = self._registry.by_id(int.from_bytes(head[1:]))
        if len(self._known) >= _MAX_SCHEMAS:
            self._known.clear()
        self._known[head] = version, None if version.schema == self._wanted else self._wanted
        return self._known[head]
