"""Makes a dead letter fit a sink, whatever its record holds.

The record has already failed once, and may be anything. So the sink is offered versions of the
letter that lose more and more, and writes the first that it accepts.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from rainband.topology.core.graph import ERROR_FIELDS
from rainband.topology.core.tuples import Tuple, derive

from .plain_data import Reducer, as_text

T = TypeVar("T")

FREE_FIELDS = frozenset(ERROR_FIELDS) - {"attempts"}  # the fields that may be changed to fit

_SHORTEST_INSIDE = 1_000  # a record keeps its structure unless its texts must be shorter than this


def is_dead_letter(tup: Tuple) -> bool:
    """Whether a tuple has the fields of an `errors` stream. A step may have added others."""
    fields = tup._fields
    return "error_type" in fields and all(name in fields for name in ERROR_FIELDS)


def encoded(tup: Tuple, encode: Callable[[Tuple], T]) -> T:
    """Returns `encode(tup)`. For a dead letter, it encodes the fullest version that it can."""
    if not is_dead_letter(tup):
        return encode(tup)
    given = tup._asdict()
    names = [name for name in given if name in FREE_FIELDS]

    def encode_with(values: Sequence[Any]) -> T:
        changed = given | dict(zip(names, values, strict=True))
        return encode(derive(type(tup), list(changed.values()), tup))

    return fitted([given[name] for name in names], encode_with)


def fitted(values: Sequence[Any], encode: Callable[[Sequence[Any]], T]) -> T:
    """Encodes the fullest version of the values for which `encode` does not raise.

    If it raises for all, the fault is not in the values, and its first error is raised.
    """
    first_error = None
    for version, shortest in _versions(values):
        try:
            return encode(version) if shortest is None else _clipped(version, shortest, encode)
        except Exception as error:
            first_error = first_error or error
    assert first_error
    raise first_error


def _versions(values: Sequence[Any]) -> Iterator[tuple[Sequence[Any], int | None]]:
    """Yields each version, with the length that its texts may be clipped to, if they may be."""
    reducer = Reducer()
    reduced = [reducer.reduce(value) for value in values]
    if not reducer.endless:  # or encoding the values could use up all memory before it failed
        yield values, None
    yield reduced, None
    escaped = _change_texts(_escaped, reduced)
    yield escaped, None
    texts = [_escaped(as_text(value)) for value in reduced]
    yield texts, None
    yield escaped, _SHORTEST_INSIDE
    yield texts, 1


def _clipped(values: Sequence[Any], shortest: int, encode: Callable[[Sequence[Any]], T]) -> T:
    """Clips the texts in the values to about the greatest length that `encode` accepts."""
    best = encode(_change_texts(partial(_clip, shortest), values))
    fits, too_long = shortest, max(len(as_text(value)) for value in values)
    while too_long - fits > 1 + fits // 50:
        length = min((fits + too_long) // 2, 8 * fits)
        try:
            best, fits = encode(_change_texts(partial(_clip, length), values)), length
        except Exception:
            too_long = length
    return best


def _change_texts(change: Callable[[Any], Any], value: Any) -> Any:
    """Applies `change` to each `str` and `bytes` in a reduced value."""
    if isinstance(value, list):
        return [_change_texts(change, item) for item in value]
    if isinstance(value, dict):
        return {change(key): _change_texts(change, item) for key, item in value.items()}
    return change(value) if isinstance(value, str | bytes) else value


def _escaped(text: str | bytes) -> str | bytes:
    """Spells out lone surrogates, which UTF-8 lacks, and NUL, which PostgreSQL's text lacks."""
    if isinstance(text, bytes):
        return text
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\u0000")


def _clip(length: int, text: str | bytes) -> str | bytes:
    """Keeps `length` characters, from both ends, since a traceback's cause is at its end."""
    unit = "characters" if isinstance(text, str) else "bytes"
    note = f"[clipped: {len(text) - length:,} {unit}]"
    if len(text) <= length + len(note):
        return text
    head, tail = text[: length - length // 2], text[len(text) - length // 2 :]
    return _escaped(as_text(head) + note + as_text(tail))
