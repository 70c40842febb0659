"""Gives each key of a table one spelling, so that a sink finds a row again by any equal key."""

import dataclasses
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.tuples import Tuple

from .json_values import to_stable_json
from .non_finite import unified

_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_LONG = 10**40  # a larger whole number keeps its exponent
_NON_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def check_key(sink: str, own: Sequence[str] | None, key: Sequence[str]) -> None:
    """Refuses a sink whose own key, if it has one, is not that of the table that it reads."""
    if own is not None and set(own) != set(key):
        raise TopologyError(
            f"{sink} has the key {list(own)}, but the table's key is {list(key)}, and a delete "
            "names its row only by that. Leave key= out, and give each table a sink of its own. "
            "To write by another key, give the sink table.changes()."
        )


def canonical_number(value: Any) -> Any:
    """Returns a whole float or `Decimal` as an `int`, and drops a `Decimal`'s trailing zeros."""
    if type(value) not in (float, Decimal) or not Decimal(value).is_finite():
        return value
    if -_LONG < value < _LONG and value == int(value):
        return int(value)
    return value.normalize(_EXACT) if type(value) is Decimal else value


def canonical(value: Any) -> Any:
    """Returns a value that has the same JSON for all equal keys.

    A datetime with a zone is in UTC. NaN and the infinities are text, since JSON would make each
    of them null.
    """
    if value is None or type(value) in (str, int):
        return value
    value = unified(value)
    if type(value).__module__ == "numpy" and value.shape == () and value.dtype.kind == "f":
        value = float(value)
    if type(value) is float and not math.isfinite(value):
        return _NON_FINITE[repr(value)]
    if isinstance(value, datetime):
        return _instant(value)
    if isinstance(value, tuple | Tuple):
        return [canonical(part) for part in value]
    if isinstance(value, frozenset):
        return sorted(map(canonical, value), key=to_stable_json)
    if dataclasses.is_dataclass(value):
        compared = [field.name for field in dataclasses.fields(value) if field.compare]
        return {name: canonical(getattr(value, name)) for name in compared}
    return canonical_number(value)


def _instant(value: datetime) -> datetime:
    value = value if value.utcoffset() is None else value.astimezone(UTC)
    # JSON spells a pandas Timestamp differently from the datetime that it equals.
    plain = datetime.combine(value.date(), value.timetz())
    return plain if plain == value else value
