"""Converts between the body of a broker's message and the fields of a tuple."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import msgspec

from rainband.topology.core import checks, records
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.rows import in_order
from rainband.topology.core.tuples import Tuple

from .dead_letters import is_dead_letter
from .json_values import to_json
from .values.annotated import Typed
from .values.declared import Declared, declared
from .values.objects import JsonObjects, Member

BodyFormat = Literal["json", "text", "bytes"] | Callable[[Any], Any]
BodyFields = Sequence[str] | Mapping[str, Any] | type

_DECODERS: dict[str, Callable[[bytes], Any]] = {
    "json": msgspec.json.decode,
    "text": bytes.decode,
    "bytes": bytes,
}


def check_format(setting: str, format: object) -> None:
    if callable(format):
        checks.function(setting, format, yields=False)
    elif format not in tuple(_DECODERS):
        raise TopologyError(
            f"{setting} must be 'json', 'text', 'bytes' or a function, not {format!r}."
        )


def decoder_of(format: BodyFormat) -> Callable[[bytes], Any]:
    return format if callable(format) else _DECODERS[format]


class MessageDecoder:
    """Turns a message's body into a tuple's values, as `format=` and `fields=` of a spout do.

    Args:
        format: "json", "text", "bytes", or a function that decodes the bytes.
        fields: the members of a JSON object, as names, `{name: type}` or a record class; or the
            names of what a function returns. By default there is one field, `value`.

    Attributes:
        fields: the names of the values, for the spout's `outputs`.
        types: the type of each field for which it is known, for the spout's `output_types`.
    """

    def __init__(self, format: BodyFormat = "json", fields: BodyFields | None = None) -> None:
        check_format("format", format)
        types = dict(fields) if isinstance(fields, Mapping) else {}
        self._format, self._is_whole = format, fields is None
        self.fields: tuple[str, ...] = ("value",)
        self.types: dict[str, object] = {}
        self._members: list[Member] = []
        self._objects: JsonObjects | None = None
        if fields is None:
            self.types = {"value": str if format == "text" else bytes} if _is_raw(format) else {}
            return
        self.fields = checks.fields("fields", list(types) or fields)
        if _is_raw(format):
            raise TopologyError(f"{format!r} gives the one field 'value'; leave fields out.")
        if types and format != "json":
            raise TopologyError("Only JSON is converted to types. Give fields as a list.")
        if format == "json":
            self._members = members_of(fields)
            known = (member.field for member in self._members)
            self.types = {f.name: f.annotation for f in known if f.annotation is not Any}
            try:
                self._objects = JsonObjects(self._members)
            except TypeError as error:
                raise TopologyError(f"fields has a type that JSON cannot give: {error}") from None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_objects": None}  # msgspec's decoders cannot be pickled

    def decode(self, body: bytes) -> Sequence[Any]:
        """Returns a value for each of `fields`. It raises if the body is bad, so `reject` that.

        Args:
            body: the message's bytes.
        """
        if objects := self._objects or self._json_objects():
            return objects.row(body)
        value = decoder_of(self._format)(body)
        return (value,) if self._is_whole else in_order(value, self.fields, "the spout's format")

    def _json_objects(self) -> JsonObjects | None:
        if self._members and not self._objects:
            self._objects = JsonObjects(self._members)
        return self._objects


def _is_raw(format: BodyFormat) -> bool:
    return format in ("text", "bytes")


def members_of(fields: BodyFields) -> list[Member]:
    """Returns the members of an object that a checked `fields=` names."""
    if not (isinstance(fields, type) and records.is_record_class(fields)):
        types = dict(fields) if isinstance(fields, Mapping) else {}
        names = checks.fields("fields", list(types) or fields) if fields else ()
        return [Member(Declared(name, name, types.get(name) or Any)) for name in names]
    members = []
    for field in declared(fields):
        typed = Typed(field.annotation, fields, field.name)
        members.append(Member(field, None if typed.is_native else typed))
    checks.fields("The keys of fields", [member.field.key for member in members])
    return members


class MessageEncoder:
    """Turns a tuple into a message's body, as `format=` and `value=` of a sink do.

    Args:
        format: "json", "text", "bytes", or a function that returns bytes or text.
        value: the field to write. By default, JSON and a function take the whole tuple, while
            "text" and "bytes" take its only field.
        apart: fields that the sink sends in another way, which therefore are not that only field.
    """

    def __init__(
        self, format: BodyFormat = "json", value: str | None = None, apart: Sequence[str] = ()
    ) -> None:
        check_format("format", format)
        if value is not None and not (isinstance(value, str) and value):
            raise TopologyError(f"value must be the name of a field, not {value!r}.")
        self._format, self._value, self._apart = format, value, tuple(apart)

    def encode(self, tup: Tuple) -> bytes:
        """Returns the body. It raises if the tuple cannot be written. None gives an empty body.

        Args:
            tup: the sink's input.
        """
        format = self._format
        if self._value is not None:
            value = field_of(tup, self._value, "value=")
        elif _is_raw(format):
            rest = [field for field in tup._fields if field not in self._apart]
            if len(rest) != 1:
                raise LookupError(f"Say which of {list(tup._fields)} to write, with value=.")
            value = tup[rest[0]]
        else:
            value = tup._asdict() if format == "json" else tup
        return as_body(value, format, tup) or b""


def as_body(value: Any, format: BodyFormat, tup: Tuple) -> bytes | None:
    """Encodes one of a tuple's values, or the whole of it. None stays None."""
    if value is not None and callable(format):
        value = format(value)
    if value is None:
        return None
    if format == "json":
        return to_json(value)
    if isinstance(value, str) and (format != "bytes" or is_dead_letter(tup)):
        return value.encode()
    if isinstance(value, bytes | bytearray | memoryview) and format != "text":
        return bytes(value)
    wanted = "bytes or text from the function" if callable(format) else format
    raise TypeError(f"expected {wanted}, not a {type(value).__name__}. Check format=.")


def field_of(tup: Tuple, field: str, setting: str) -> Any:
    if field not in tup._fields:
        hint = checks.choices(field, tup._fields)
        raise LookupError(f"{setting} names {field!r}, which the tuple lacks. {hint}")
    return tup[field]


def unreadable(where: str, cause: Exception) -> ValueError:
    """Builds the error with which a spout rejects a message."""
    error = ValueError(f"{where} cannot be read: {type(cause).__name__}: {cause}")
    error.__cause__ = cause
    return error
