"""Encodes a tuple's values as bytes, and decodes them.

Each value is a one-byte tag and a body. The common scalars have their own encodings, as do small
lists and dicts of those. Everything else is pickled. A large buffer, such as an array's, is copied
once and kept apart as a *part*.

Values are encoded inside `emit`. So changing a value after the emit has no effect, and a value that
cannot be encoded raises in the code that emitted it.
"""

import pickle
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Any

from rainband.topology.core import raw
from rainband.topology.core.binary import packed
from rainband.topology.core.binary.buffer import Buffer, Reader
from rainband.topology.core.binary.packed import Packed
from rainband.topology.core.errors import EmitError

from .pickling import Definitions, ValuePickler, define

MAX_TUPLE = 128 << 20
MIN_PART = 32 << 10
MAX_ITEMS = 64  # in all of a list or a dict that is not pickled

FIRST_TAG = 2  # lower tags start the other records of a batch; see payload.py
NONE = FIRST_TAG
FALSE = 3
TRUE = 4
BYTE = 5
INT = 6
FLOAT = 7
ASCII = 8
TEXT = 9
BYTES = 10
PICKLE = 11
TIME = 12  # plus 1 for a naive datetime, or 2 for one in UTC
BYTES_PART = 15
LIST = 16  # and DICT: one byte for the length, and then the items, or each key and its value
DICT = 17
DECIMAL = 18  # and then its text
DATE = 19
SHORT_ASCII = 128  # plus the length

# A cache of recently decoded short strings, since words, names and states repeat. Reusing a string
# saves allocating it, and hashing it again when the bolt uses it as a key. A larger table loses
# more to CPU cache misses than it gains.
_recent = [""] * 1024
_recent_keys = bytearray(16 * len(_recent))


def max_tuple() -> int:
    """Returns the largest size of one encoded tuple, in bytes."""
    return MAX_TUPLE


class Row(Buffer):
    """The encoded values of one tuple, and the class definitions needed to decode them.

    `capture` copies a large buffer, to make a part. `apart` is the size of all the `parts`.
    """

    def __init__(self, capture: Callable[[memoryview], Any] = bytes) -> None:
        Buffer.__init__(self)
        self.definitions: Definitions | None = None
        self.parts: list[Any] | None = None
        self.apart = 0
        self._capture = capture
        self._pickler = ValuePickler(self, self._keeps_inside)

    def encode(self, values: Any, fields: tuple[str, ...]) -> None:
        """Replaces the contents with `values`, a list or tuple with one item for each field."""
        self._begin()
        for index in range(len(fields)):
            value = raw.item(values, index)
            if type(value) is str:
                self._text(value)
            else:
                self._value(value, fields[index])

    def encode_packed(self, columns: list[Packed], row: int, fields: tuple[str, ...]) -> None:
        """Replaces the contents with one row of some columns."""
        self._begin()
        for index in range(len(columns)):
            column = columns[index]
            if column.kind == packed.OBJECTS:
                value = column.objects[row]
                if type(value) is str:
                    self._text(value)
                else:
                    self._value(value, fields[index])
            elif column.valid is not None and column.is_null(row):
                self._tag(NONE, 0)
            elif column.kind == packed.INT:
                self._integer(raw.get_i64(column.fixed, 8 * row))
            elif column.kind == packed.TEXT:
                self._packed_text(column, row)
            else:
                at = self._tag(FLOAT if column.kind == packed.FLOAT else TIME + column.kind, 8)
                raw.put_i64(self.data, at, raw.get_i64(column.fixed, 8 * row))

    def _begin(self) -> None:
        if self.size > 256 or self.definitions is not None or self.apart:  # else nothing to free
            self.clear()
            self.definitions, self.parts, self.apart = None, None, 0
        self.size = 0

    def _packed_text(self, column: Packed, row: int) -> None:
        start = raw.get_u32(column.fixed, 4 * row)
        size, is_ascii = raw.get_u32(column.fixed, 4 * row + 4) - start, column.is_ascii()
        if size < 128 and is_ascii:
            at = self._tag(SHORT_ASCII + size, size)
        else:
            at = self._sized(ASCII if is_ascii else TEXT, size)
        raw.put_slice(self.data, at, column.text, start, size)

    def restore(
        self, contents: bytes, definitions: Definitions | None, parts: list[Any] | None
    ) -> None:
        """Replaces the contents with those of an earlier encoding."""
        self.clear()
        at = self.claim(len(contents))
        raw.put_bytes(self.data, at, contents)
        self.definitions, self.parts = definitions, parts
        self.apart = 0 if parts is None else sum(map(len, parts))

    def _tag(self, tag: int, body: int) -> int:
        at = self.claim(1 + body)
        raw.put_u8(self.data, at, tag)
        return at + 1

    def _check_room(self, size: int) -> None:
        size += self.size + self.apart
        if size > MAX_TUPLE:
            raise EmitError(
                f"the tuple takes at least {size:,} bytes, and the limit is "
                f"{MAX_TUPLE >> 20} MiB. Split it, or store the data and emit its address."
            )

    def _sized(self, tag: int, size: int) -> int:
        self._check_room(size)
        at = self._tag(tag, 4 + size)
        raw.put_u32(self.data, at, size)
        return at + 4

    def _text(self, text: str) -> None:
        size = len(text)
        if size < 128 and raw.is_ascii(text):
            at = self.claim(1 + size)
            raw.put_u8(self.data, at, SHORT_ASCII + size)
            raw.put_ascii(self.data, at + 1, text)
        else:
            self._other_text(text)

    def _other_text(self, text: str) -> None:
        if raw.is_ascii(text):
            at = self._sized(ASCII, len(text))
            raw.put_ascii(self.data, at, text)
        else:
            self._blob(TEXT, text.encode("utf-8", "surrogatepass"))

    def _value(self, value: Any, field: str) -> None:
        if type(value) is int and raw.fits_i64(value):
            self._integer(value)
        elif type(value) is float:
            at = self._tag(FLOAT, 8)
            raw.put_f64(self.data, at, value)
        elif value is None:
            self._tag(NONE, 0)
        elif value is True or value is False:
            self._tag(TRUE if value else FALSE, 0)
        elif type(value) is bytes:
            if len(value) < MIN_PART:
                self._blob(BYTES, value)
            else:
                self._add_part(memoryview(value))
                self._tag(BYTES_PART, 0)
        elif raw.time_kind(value):
            at = self._tag(TIME + raw.time_kind(value), 8)
            raw.put_i64(self.data, at, raw.time_micros(value))
        elif (type(value) is list or type(value) is dict) and _room_after(value, MAX_ITEMS) >= 0:
            self._container(value)
        elif type(value) is Decimal:
            self._tag(DECIMAL, 0)
            self._text(str(value))
        elif type(value) is date:
            at = self._tag(DATE, 4)
            raw.put_u32(self.data, at, value.toordinal())
        else:
            self._pickle(value, field)

    def _container(self, value: Any) -> None:
        at = self._tag(LIST if type(value) is list else DICT, 1)
        raw.put_u8(self.data, at, len(value))
        if type(value) is list:
            for item in value:
                self._item(item)
        else:
            for key, item in value.items():
                self._text(key)
                self._item(item)

    def _item(self, value: Any) -> None:
        if type(value) is str:
            self._text(value)
        elif type(value) is list or type(value) is dict:
            self._container(value)
        else:
            self._value(value, "")

    def _integer(self, value: int) -> None:
        if 0 <= value < 256:
            at = self._tag(BYTE, 1)
            raw.put_u8(self.data, at, value)
        else:
            at = self._tag(INT, 8)
            raw.put_i64(self.data, at, value)

    def _blob(self, tag: int, blob: bytes) -> None:
        at = self._sized(tag, len(blob))
        raw.put_bytes(self.data, at, blob)

    def _pickle(self, value: object, field: str) -> None:
        used, start = self.definitions or {}, self._sized(PICKLE, 0)
        try:
            self._pickler.pickle(value, used)
        except EmitError:
            raise
        except Exception as error:
            raise EmitError(
                f"field {field!r} holds a {type(value).__name__} that cannot be pickled: {error}. "
                "Emit plain data instead."
            ) from error
        if self.size < start:
            raise EmitError(f"field {field!r} holds a value that emits while it is pickled.")
        raw.put_u32(self.data, start - 4, self.size - start)
        if used:
            if self.size + self.apart + sum(map(len, used.values())) > MAX_TUPLE:
                raise EmitError(f"with its classes, field {field!r} is over the limit of a tuple.")
            self.definitions = used

    def _keeps_inside(self, buffer: pickle.PickleBuffer) -> bool:
        """Makes a part of a large buffer that the pickler offers, and leaves it a small one."""
        with buffer.raw() as view:
            if len(view) >= MIN_PART:
                self._add_part(view)
            return len(view) < MIN_PART

    def _add_part(self, view: memoryview) -> None:
        self._check_room(len(view))
        if self.parts is None:
            self.parts = []
        self.apart += len(view)
        self.parts.append(self._capture(view))

    def write(self, part: Any) -> None:
        """Appends the pickler's output, as its file."""
        if type(part) is not bytes:
            part = pickle.PickleBuffer(part).raw()
        size = len(part)
        self._check_room(size)
        at = self.claim(size)
        if type(part) is bytes:
            raw.put_bytes(self.data, at, part)
        else:
            with memoryview(self.data) as view:
                view[at : at + size] = part


def _room_after(value: Any, room: int) -> int:
    """Returns `room` less the items of a list or a dict, or below 0 if it must be pickled."""
    room -= len(value)
    if room < 0:
        return room
    if type(value) is dict:
        for key in value:
            if type(key) is not str:
                return -1
    for item in value.values() if type(value) is dict else value:
        kind = type(item)
        if kind is list or kind is dict:  # only pickle keeps one that is there twice as one
            room = -1 if raw.has_other_owners(item, 2) else _room_after(item, room)
        elif kind is int:
            room = room if raw.fits_i64(item) else -1
        elif not (kind is str or kind is float or kind is bool or item is None):
            room = room if raw.time_kind(item) else -1
        if room < 0:
            break
    return room


def read_value(reader: Reader) -> Any:
    data = reader.data
    tag = raw.get_u8(data, reader.skip(1))
    if tag >= SHORT_ASCII:
        size = tag - SHORT_ASCII
        return raw.get_recent_ascii(data, reader.skip(size), size, _recent_keys, _recent)
    if tag == BYTE:
        return raw.get_u8(data, reader.skip(1))
    if tag == INT:
        return raw.get_i64(data, reader.skip(8))
    if tag == FLOAT:
        return raw.get_f64(data, reader.skip(8))
    if tag == ASCII:
        size = raw.get_u32(data, reader.skip(4))
        return raw.get_ascii(data, reader.skip(size), size)
    if NONE <= tag <= TRUE:
        return None if tag == NONE else tag == TRUE
    if tag == TEXT:
        return reader.blob().decode("utf-8", "surrogatepass")
    if tag == BYTES:
        return reader.blob()
    if TIME < tag <= TIME + 2:
        return _read_time(reader, tag - TIME)
    if tag == PICKLE:
        return _unpickle(reader)
    if tag == BYTES_PART:
        return bytes(reader.next_part())
    if tag in (LIST, DICT):
        return _read_container(reader, tag, MAX_ITEMS)
    if tag == DECIMAL:
        return Decimal(_read_item(reader, -1))
    if tag == DATE:
        return date.fromordinal(raw.get_u32(data, reader.skip(4)))
    raise ValueError(f"no value has the tag {tag}")


def _read_time(reader: Reader, kind: int) -> Any:
    """Reuses the last datetime if it is equal, as the times of neighbouring tuples often are."""
    micros = raw.get_i64(reader.data, reader.skip(8))
    if micros != reader.micros or kind != reader.time_kind:
        reader.time, reader.micros, reader.time_kind = raw.new_time(micros, kind), micros, kind
    return reader.time


def _read_container(reader: Reader, tag: int, depth: int) -> Any:
    if depth < 0:
        raise ValueError("a list or a dict is nested too deeply")
    count = raw.get_u8(reader.data, reader.skip(1))
    if tag == LIST:
        items = []
        for _ in range(count):
            items.append(_read_item(reader, depth))
        return items
    pairs = {}
    for _ in range(count):
        key = _read_item(reader, -1)
        pairs[key] = _read_item(reader, depth)
    return pairs


def _read_item(reader: Reader, depth: int) -> Any:
    tag = raw.get_u8(reader.data, reader.skip(1))
    if tag in (LIST, DICT):
        return _read_container(reader, tag, depth - 1)
    reader.at -= 1
    return read_value(reader)


def _unpickle(reader: Reader) -> Any:
    pickled = reader.view()
    try:
        return pickle.loads(pickled, buffers=None if reader.parts is None else reader)
    except Exception as error:
        raise pickle.UnpicklingError(
            f"a value that an earlier step emitted pickles, but does not unpickle: {error!r}. "
            "Give its class a __reduce__, or emit plain data."
        ) from error


def decode(
    contents: bytes, definitions: Definitions | None, parts: list[Any] | None = None
) -> list[Any]:
    """Decodes all the values in the contents of a `Row`."""
    for key, definition in (definitions or {}).items():
        define(key, definition)
    reader = Reader(contents, parts)
    reader.copies = True
    values = []
    while reader.at < reader.end:
        values.append(read_value(reader))
    return values
