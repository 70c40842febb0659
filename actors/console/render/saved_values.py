"""Writes a saved key and its value as a line of JSON, whatever they hold."""

import json
import reprlib
from collections.abc import Mapping, Sequence, Set
from decimal import Decimal
from typing import Any

from rainband.actors.store.stand_ins import StandIn
from rainband.topology.connectors.common.json_values import to_json
from rainband.topology.core.tuples import Tuple

MAX_DEPTH = 50
_REPR = reprlib.Repr()
_REPR.maxother = 1 << 20
_SCALARS = {str, int, bool, type(None)}


def as_json_line(key: Any, value: Any) -> str:
    """Escapes all but ASCII, so that users' text cannot control a terminal."""
    line = json.dumps({"key": _plain(key, ()), "value": _plain(value, ())})
    return line.replace("\x7f", "\\u007f") + "\n"


def _plain(value: Any, parents: tuple[int, ...]) -> Any:
    if type(value) in _SCALARS:
        return value
    if id(value) in parents or len(parents) > MAX_DEPTH:
        return "..."
    parents += (id(value),)
    if isinstance(value, StandIn | Tuple):
        return _plain(value.contents() if isinstance(value, StandIn) else value._asdict(), parents)
    if isinstance(value, Mapping):
        names = (_plain(name, parents) for name in value)
        texts = (name if type(name) is str else json.dumps(name) for name in names)
        return dict(zip(texts, [_plain(item, parents) for item in value.values()], strict=True))
    if isinstance(value, Sequence | Set) and not isinstance(value, str | bytes | bytearray):
        return [_plain(item, parents) for item in value]
    if isinstance(value, Decimal):
        return str(value)  # which keeps every digit
    try:
        return json.loads(to_json(value))
    except (TypeError, ValueError):
        return _REPR.repr(value)  # which also shows an object whose own repr fails
