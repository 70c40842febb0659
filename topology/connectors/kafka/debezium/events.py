"""Turns each of Debezium's events into changes to a table."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple
from uuid import UUID

from ...common.values.objects import Member
from ..avro.registry import RegistryDown
from ..members import MemberPicker
from .envelopes import Converters, Unwrap

_FLATTENED = (
    "it is no change event of Debezium's. If the connector flattens its events, as with "
    "ExtractNewRecordState, leave Debezium out, and use to_table()"
)


class EventChange(NamedTuple):
    op: Literal["upsert", "delete", "truncate"]
    values: Sequence[Any]
    unchanged: Sequence[str] = ()
    version: Any = None


class EventReader:
    def __init__(
        self,
        unwrap: Unwrap,
        members: Sequence[Member],
        key: Sequence[str],
        placeholder: str,
        *,
        one_topic: bool,
    ) -> None:
        self._unwrap, self._one_topic = unwrap, one_topic
        self._fields = [member.field.name for member in members]
        # The column of a dotted key is its first level, unless a column has the whole name.
        self._columns = [(m.field.name, m.field.key, m.field.key.split(".")[0]) for m in members]
        self._key_columns = [column for column in self._columns if column[0] in key]
        self._key_places = [at for at, field in enumerate(self._fields) if field in key]
        self._row = MemberPicker(members).row
        self._placeholders = _placeholders(placeholder)
        self._deleted: dict[tuple[str, int], bytes | None] = {}  # each partition's last delete

    def changes(self, message: Any, data: bytes | None) -> list[EventChange]:
        if data is None:
            return self._tombstone(message)
        event, converters = self._unwrap(data)
        if event is None:  # an old converter's tombstone
            return self._tombstone(message)
        if type(event) is not dict or (op := event.get("op")) not in ("c", "r", "u", "d", "t", "m"):
            raise ValueError(_FLATTENED)
        version = event.get("ts_ms") or 0, _position(event.get("source") or {}), message.offset()
        before, after = event.get("before"), event.get("after")
        self._deleted[message.topic(), message.partition()] = message.key() if op == "d" else None
        if op == "m":  # a logical decoding message, which changes no row
            return []
        if op == "t":
            if not self._one_topic:
                raise ValueError("it is a truncate, which would remove the other topics' rows too")
            return [EventChange("truncate", [None] * len(self._fields), (), version)]
        old_key = self._key_of(before, converters)
        if op == "d":
            old_key = old_key or self._record_key(message)
            if old_key is None:
                raise ValueError(
                    "the delete does not have the key's values. Make key= the table's primary "
                    "key, or have the database log whole rows (REPLICA IDENTITY FULL)"
                )
            return [EventChange("delete", old_key, (), version)]
        if type(after) is not dict:
            raise ValueError(_FLATTENED)
        changes = [self._upsert(before or {}, after, converters, version)]
        if old_key and any(old_key[at] != changes[0].values[at] for at in self._key_places):
            changes.insert(0, EventChange("delete", old_key, (), version))
        return changes

    def _upsert(self, before: Any, after: Any, converters: Converters, version: Any) -> EventChange:
        if lacking := [key for _, key, top in self._key_columns if not {key, top} & after.keys()]:
            raise ValueError(f"the row has no {lacking[0]!r} for the key. It has {list(after)}")
        row, unchanged = {}, []
        for field, key, top in self._columns:
            if (column := key if key in after else top) not in after:
                continue
            if self._is_placeholder(value := after[column]):
                value = before.get(column)  # which is null or empty, unless whole rows are logged
                if not value or self._is_placeholder(value):
                    unchanged.append(field)
                    value = None
            row[column] = _converted(column, value, converters)
        return EventChange("upsert", self._row(row), unchanged, version)

    def _is_placeholder(self, value: Any) -> bool:
        return value in self._placeholders.get(type(value), ())

    def _key_of(self, image: Any, converters: Converters) -> list[Any] | None:
        """Returns a row that has only the key's values, if the image has all of those."""
        if type(image) is not dict:
            return None
        columns = [key if key in image else top for _, key, top in self._key_columns]
        if any(image.get(column) is None for column in columns):
            return None
        row = self._row({c: _converted(c, image[c], converters) for c in columns})
        return [value if at in self._key_places else None for at, value in enumerate(row)]

    def _record_key(self, message: Any) -> list[Any] | None:
        try:
            return self._key_of(*self._unwrap(message.key())) if message.key() else None
        except RegistryDown:
            raise
        except Exception:  # the key has a converter of its own
            return None

    def _tombstone(self, message: Any) -> list[EventChange]:
        """A tombstone counts only if its delete was not just read, as after compaction."""
        partition = message.topic(), message.partition()
        if self._deleted.get(partition) == message.key():
            return []
        key = self._record_key(message)
        return [EventChange("delete", key)] if key else []


def _converted(column: str, value: Any, converters: Converters) -> Any:
    if value is None or (convert := converters.get(column)) is None:
        return value
    try:
        return convert(value)
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise ValueError(f"field {column!r}: {error}") from None


def _position(source: Any) -> int:
    """Returns an event's place in the database's log, to order the events of one millisecond."""
    if isinstance(place := source.get("lsn") or source.get("scn"), int | str):
        return int(place) if str(place).isdigit() else 0
    number = str(source.get("file")).rpartition(".")[2]  # MySQL's binlog.000123
    return (int(number) << 64) + (source.get("pos") or 0) if number.isdigit() else 0


def _placeholders(text: str) -> dict[type, list[Any]]:
    """Returns the placeholder's forms for each kind of column, by the class of their values."""
    data = bytes.fromhex(text[4:]) if text.startswith("hex:") else text.encode()
    text, encoded = data.decode(errors="replace"), b64encode(data).decode()
    digest = hashlib.md5(data, usedforsecurity=False).digest()
    uuid = UUID(bytes=digest, version=3)
    numbers = [byte - 256 * (byte > 127) for byte in data]
    return {
        str: [text, encoded, json.dumps({text: text}, separators=(",", ":"))],
        bytes: [data],
        list: [[text], [data], [encoded], [str(uuid)], [uuid], numbers],
        dict: [{text: text}],
    }
