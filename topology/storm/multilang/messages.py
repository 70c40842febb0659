"""Encodes and parses multilang messages: JSON, each followed by a line that says `end`."""

import json
import math
import reprlib
from collections.abc import Mapping
from typing import Any

import msgspec

END = b"\nend\n"

_SCALARS = frozenset({str, int, bool, type(None)})
_REPORTS = ("log", "error", "metrics")


class Fault(Exception):
    """The child must be replaced. The message completes the sentence "the child ..."."""


class Message(msgspec.Struct, gc=False):
    """Any message from a child. Client libraries differ in which keys they omit or set to null."""

    command: str | None = None
    id: Any = None
    tuple: list[Any] | None = None
    anchors: list[str | int] | str | int | None = None
    stream: str | None = None
    task: int | None = None
    need_task_ids: bool | None = None
    msg: Any = None
    level: int | None = None
    name: str | None = None
    params: Any = None
    pid: int | None = None


encode_strictly = msgspec.json.Encoder().encode  # it refuses half a surrogate pair
_decode_strictly = msgspec.json.Decoder(Message).decode


def encode(value: Any) -> bytes:
    try:
        return encode_strictly(value)
    except UnicodeEncodeError:
        return json.dumps(value).encode()


def _decode(text: bytearray) -> Message:
    """Decodes a message, even one that strict JSON forbids but common libraries write.

    JavaScript writes half a surrogate pair when a string was cut inside an emoji, and Python writes
    NaN. Bytes that are not UTF-8 are replaced, but only in a report, where that changes no data.
    """
    try:
        return _decode_strictly(text)
    except (ValueError, msgspec.DecodeError):
        message = msgspec.convert(json.loads(text.decode(errors="replace")), Message)
        if message.command not in _REPORTS:
            text.decode()
        return message


class Parser:
    def __init__(self, max_message: int) -> None:
        self._max_message = max_message
        self._rest = bytearray()
        self.fault: Fault | None = None  # to be raised after the messages that `feed` returned

    def feed(self, data: bytes) -> list[Message]:
        seam = max(len(self._rest) - len(END), 0)
        self._rest += data
        messages: list[Message] = []
        if self._rest.find(END, seam) >= 0:
            *whole, self._rest = self._rest.split(END)
            for text in whole:
                if len(text) > self._max_message:
                    self.fault = self._too_long()
                    return messages
                try:
                    messages.append(_decode(text))
                except (ValueError, msgspec.DecodeError, RecursionError) as error:
                    self.fault = _garbage(text, str(error))
                    return messages
        if bytes(self._rest[:256]).lstrip()[:1] not in (b"", b"{"):
            self.fault = _garbage(self._rest, "it is not a JSON object")
        elif len(self._rest) >= self._max_message + len(END):
            self.fault = self._too_long()
        return messages

    def unfinished(self) -> str:
        return _excerpt(self._rest)

    def _too_long(self) -> Fault:
        return Fault(f"wrote a message of over {self._max_message:,} bytes, which is max_message")


def plain(value: Any) -> Any:
    """Converts a value to JSON's types. Raises ValueError if encoding would change it."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, list | tuple):
        return [part if type(part) in _SCALARS else plain(part) for part in value]
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, str):
        return str.__str__(value)
    if not isinstance(value, Mapping):
        raise ValueError(f"JSON cannot carry the {type(value).__name__} {reprlib.repr(value)}")
    for key in value:
        if not isinstance(key, str):
            raise ValueError(f"JSON's keys are text, and {reprlib.repr(key)} is not")
    return {plain(key): plain(part) for key, part in value.items()}


def _garbage(text: bytearray, why: str) -> Fault:
    return Fault(
        f"wrote {_excerpt(text)!r}, which is no multilang message ({why}). Its stdout is for the "
        "protocol alone, so print to stderr"
    )


def _excerpt(text: bytearray) -> str:
    return text[:200].decode(errors="replace").strip()
