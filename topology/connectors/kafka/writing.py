"""Encodes tuples as Kafka records, and refuses any that the topic would not accept."""

import copy
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import micros
from rainband.topology.core.tuples import Tuple, values_of

from ..common.json_values import to_json, to_stable_json
from ..common.messages import as_body
from ..common.non_finite import unified
from ..common.table_keys import canonical
from .avro.format import Avro
from .avro.writing import AvroWriter
from .reading import Connect, Format, check_format

Headers = list[tuple[str, bytes | None]]
Record = tuple[bytes | None, bytes | None, int, Headers | None]  # value, key, milliseconds or 0

_FRAMING = 128  # the most bytes that a batch of one record adds to the record
_HEADER_FRAMING = 10
_LIKE_NULL = re.compile(rb'("*)null\1')


@dataclass(frozen=True)
class TopicLimits:
    """A topic's limits. Each record is checked on arrival, since a commit would be too late."""

    size: int
    needs_key: bool
    before: float  # how many milliseconds a timestamp may be behind the brokers' clock
    after: float  # and ahead of it

    @classmethod
    def of(cls, topic: Mapping[str, str], client: Mapping[str, Any]) -> "TopicLimits":
        """Reads the limits from the topic's settings, which are empty if they may not be seen."""
        sizes = [topic.get("max.message.bytes"), client.get("message.max.bytes")]
        stamped = topic.get("message.timestamp.type") == "LogAppendTime"
        times = {} if stamped else topic
        either = times.get("message.timestamp.difference.max.ms", "inf")
        return cls(
            min((int(size) for size in sizes if size), default=1_000_000),
            "compact" in topic.get("cleanup.policy", ""),
            float(times.get("message.timestamp.before.max.ms", either)),
            float(times.get("message.timestamp.after.max.ms", either)),
        )


class RecordEncoder:
    def __init__(
        self,
        format: Format,
        value: str | None,
        key: str | None,
        headers: str | None,
        timestamp: str | None,
        key_format: Avro | None = None,
    ) -> None:
        check_format("format", format)
        if not isinstance(key_format, Avro | None):
            raise TopologyError(f"A sink's key_format must be an Avro, not {key_format!r}.")
        self._key_format = key_format
        self._avro: AvroWriter | None = None
        self._key_avro: AvroWriter | None = None
        self._named = {"value": value, "key": key, "headers": headers, "timestamp": timestamp}
        for setting, field in self._named.items():
            if field is not None and not (isinstance(field, str) and field):
                raise TopologyError(f"{setting} must be the name of a field, not {field!r}.")
        self._format, self._value = format, value
        self.key: tuple[str, ...] | None = None if key is None else (key,)
        self._reads_table = False
        self._headers, self._timestamp = headers, timestamp
        self._checked: type | None = None

    def for_table(self, key: tuple[str, ...]) -> Self:
        encoder = copy.copy(self)
        encoder.key, encoder._reads_table = tuple(key), True
        return encoder

    def open(self, connect: Connect, topic: str, types: Mapping[str, object]) -> None:
        """Finds the schemas, for the formats that have one."""
        if isinstance(self._format, Avro):
            self._avro = AvroWriter(self._format, connect(self._format), topic, "value", types)
        if self._key_format is not None:
            if self.key is None:
                raise ValueError("key_format has no key to write. Give key=, or a table.")
            registry = connect(self._key_format)
            self._key_avro = AvroWriter(self._key_format, registry, topic, "key", types)

    def record(self, tup: Tuple, limits: TopicLimits) -> tuple[Record, int]:
        """Returns the record for a tuple, and its size in bytes."""
        if type(tup) is not self._checked:
            self._check_fields(tup)
        value = None if tup._deleted else self._encode(tup)
        key = None if self.key is None else self._encode_key(tup, self.key)
        size = len(value or b"") + len(key or b"")
        headers = None if self._headers is None else _headers(self._optional(tup, self._headers))
        if headers:
            size += sum(len(n.encode()) + len(v or b"") + _HEADER_FRAMING for n, v in headers)
        if size + _FRAMING > limits.size:
            raise ValueError(
                f"a record of {size:,} bytes is over the limit of {limits.size - _FRAMING:,}. Make "
                "it smaller, or raise the topic's max.message.bytes."
            )
        if key is None and limits.needs_key:
            raise ValueError("the topic is compacted, so each record needs a key. Give key=.")
        at = _milliseconds(self._optional(tup, self._timestamp), limits) if self._timestamp else 0
        return (value, key, at, headers), size

    def _optional(self, tup: Tuple, field: str) -> Any:
        """Returns a field's value. A delete has only its key's values."""
        return None if tup._deleted and field not in (self.key or ()) else tup[field]

    def _encode_key(self, tup: Tuple, key: tuple[str, ...]) -> bytes | None:
        if self._key_avro is not None:
            return self._avro_key(self._key_avro, tup, tuple(sorted(key)))
        if len(key) != 1:
            # By name, so that the order in which a step lists the fields moves no row.
            return to_stable_json({name: canonical(tup[name]) for name in sorted(key)})
        return (_row_key if self._reads_table else _bytes)(tup[key[0]])

    def _avro_key(self, avro: AvroWriter, tup: Tuple, key: tuple[str, ...]) -> bytes | None:
        values = [tup[name] for name in key]
        if len(key) != 1:
            return avro.record(key, values)
        return (
            None if values[0] is None and not self._reads_table else avro.field(key[0], values[0])
        )

    def _check_fields(self, tup: Tuple) -> None:
        for setting, field in self._named.items():
            if field is not None and field not in tup._fields:
                hint = checks.choices(field, tup._fields)
                raise LookupError(f"{setting}= names {field!r}, which the tuple lacks. {hint}")
        used = {*self._named.values(), *(self.key or ())}
        self._rest = [field for field in tup._fields if field not in used]
        if self._format in ("text", "bytes") and self._value is None and len(self._rest) != 1:
            raise LookupError(f"Say which of {list(tup._fields)} to write, with value=.")
        if (avro := self._avro) is not None:
            # A field that goes elsewhere in the record is left out, unless the schema has it.
            kept = [f for f in tup._fields if f in self._rest or avro.has_field(f)]
            self._written = tuple(field for field in kept if field != self._headers)
            self._writes_all = self._written == tup._fields
        self._checked = type(tup)

    def _encode(self, tup: Tuple) -> bytes | None:
        format, field = self._format, self._value
        if self._avro is not None:
            if field is not None:
                return None if tup[field] is None else self._avro.field(field, tup[field])
            values = values_of(tup) if self._writes_all else [tup[f] for f in self._written]
            return self._avro.record(self._written, values)
        if field is None and format == "json":
            members = tup._asdict()
            if self._headers is not None:
                del members[self._headers]
            return to_json(members)
        value = tup if field is None and callable(format) else tup[field or self._rest[0]]
        assert not isinstance(format, Avro)
        return as_body(value, format, tup)


def _bytes(value: Any) -> bytes | None:
    """Encodes a key, or the value of a header."""
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    return None if value is None else to_stable_json(value)


def _row_key(value: Any) -> bytes:
    """Encodes a table's key of one field.

    None is `null`, since a record with no key goes to any partition and no tombstone removes it.
    So text that could be taken for that gets a pair of quotes.
    """
    if not isinstance(value, str | bytes | bytearray):
        return to_stable_json(canonical(value))
    data = value.encode() if isinstance(value, str) else bytes(value)
    return b'"' + data + b'"' if _LIKE_NULL.fullmatch(data) else data


def _headers(given: Any) -> Headers | None:
    pairs = list(given.items()) if isinstance(given, Mapping) else [] if given is None else given
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
        for pair in pairs
    ):
        raise TypeError("headers must be a dict by name, or a list of (name, value) pairs.")
    return [(str.__str__(name), _bytes(value)) for name, value in pairs] or None


def _milliseconds(instant: Any, limits: TopicLimits) -> int:
    if instant is None:
        return 0
    at = micros(unified(instant)) // 1000
    if at <= 0:
        raise ValueError(f"a record's timestamp must be after the start of 1970, not {instant!r}.")
    ahead = at - time.time() * 1000
    if not -limits.before <= ahead <= limits.after:
        setting = f"message.timestamp.{'after' if ahead > 0 else 'before'}.max.ms"
        raise ValueError(
            f"the timestamp {instant!r} is too far from now for the topic's {setting}."
        )
    return at
