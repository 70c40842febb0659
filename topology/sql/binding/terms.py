"""A typed expression, and the casts by which several get one type.

DataFusion types each operation. Its results are then widened, so that a query has one type of
integer, one of float and one of time, as Python does.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa

from rainband.topology.arrow.compute.chunks import TIMESTAMP
from rainband.topology.arrow.compute.evaluation import Function, quoted, type_of, value_of
from rainband.topology.arrow.types import family_of, widened

INTEGER, DOUBLE, BOOLEAN, TEXT, DURATION = (
    pa.int64(), pa.float64(), pa.bool_(), pa.string(), pa.duration("us"),
)  # fmt: skip
NUMBERS = (int, float, Decimal)
NESTED = (list, dict, tuple)

_SPELLINGS = {
    INTEGER: "Int64",
    pa.int32(): "Int32",
    pa.int16(): "Int16",
    pa.int8(): "Int8",
    DOUBLE: "Float64",
    BOOLEAN: "Boolean",
    TEXT: "Utf8",
    DURATION: "Duration(Microsecond)",
    pa.binary(): "Binary",
    pa.date32(): "Date32",
    pa.time64("us"): "Time64(Microsecond)",
}
_WORDS = {
    int: "an integer",
    float: "a float",
    Decimal: "a decimal",
    str: "text",
    bytes: "bytes",
    bool: "a boolean",
    datetime: "a timestamp",
    date: "a date",
    timedelta: "an interval",
    list: "a list",
    dict: "a map",
    tuple: "a struct",
}


class Mistyped(Exception):
    """An operation does not take its operands. The caller knows the place in the query."""


class Shift(NamedTuple):
    """Says that a term is a column, plus `counts` of its unit, plus some microseconds in a range.

    With a `unit`, the term has turned the column's number into a timestamp by that unit.
    """

    column: str
    low: int = 0
    high: int = 0
    counts: float = 0
    unit: str | None = None

    def plus(self, low: int, high: int) -> "Shift":
        return self._replace(low=self.low + low, high=self.high + high)


@dataclass(frozen=True, eq=False)
class Term:
    """An expression in DataFusion's SQL. `type` is None only for a column of an unknown type.

    `is_risky` says that it may fail for some rows, or gives another value each time, so it must
    see only the rows that the query gives it.
    """

    text: str
    type: Any
    reads: Mapping[str, Any] = field(default_factory=dict)
    functions: Mapping[str, Function] = field(default_factory=dict)
    is_risky: bool = False
    is_constant: bool = False
    column: str | None = None  # if it is just that
    literal: str | None = None  # as it is written, if it is a number or text
    shift: Shift | None = None
    difference: "tuple[Term, Term] | None" = None  # if it is one time less another
    comparison: "tuple[str, Term, Term] | None" = None

    @property
    def family(self) -> Any:
        """The Python type of its values, or None for NULL."""
        return timedelta if pa.types.is_interval(self.type) else family_of(self.type)

    @property
    def described(self) -> str:
        return _WORDS.get(self.family, f"of the type {self.type}")

    def value(self) -> Any:
        """Returns a constant's value."""
        return value_of(self.text).as_py()


def column(name: str, kind: Any) -> Term:
    return Term(quoted(name), kind, {name: kind}, column=name, shift=Shift(name))


def constant(text: str, kind: Any, literal: str | None = None) -> Term:
    return Term(text, kind, is_constant=True, literal=literal)


def integer(value: int) -> Term:
    return constant(f"({value})", INTEGER, str(value))


def string(value: str) -> Term:
    return constant("'" + value.replace("'", "''") + "'", TEXT, value)


NULL, TRUE, FALSE = (
    constant("NULL", pa.null()),
    constant("true", BOOLEAN),
    constant("false", BOOLEAN),
)


def composed(template: str, kind: Any, operands: Sequence[Term], *, risky: bool = False) -> Term:
    """Returns an operation whose type is known. The template has `{}` or `{0}` for an operand."""
    return Term(
        template.format(*(one.text for one in operands)),
        kind,
        {name: read for one in operands for name, read in one.reads.items()},
        {name: function for one in operands for name, function in one.functions.items()},
        is_risky=risky or any(one.is_risky for one in operands),
        is_constant=all(one.is_constant for one in operands),
    )


def applied(template: str, *operands: Term, risky: bool = False) -> Term:
    """Returns an operation, with the type that DataFusion gives it."""
    varying = [one for one in operands if not one.is_constant]
    probes = [one.text if one.is_constant else f"c{varying.index(one)}" for one in operands]
    try:
        kind = type_of(template.format(*probes), tuple(one.type for one in varying))
    except ValueError as error:
        raise Mistyped(f"{str(error).rstrip('.')}.") from None
    made = composed(template, kind, operands, risky=risky and bool(varying))
    if pa.types.is_timestamp(kind):
        return cast(made, pa.timestamp("us", kind.tz or "UTC"))
    if made.family is Decimal or pa.types.is_interval(kind):
        return made
    wide = INTEGER if made.family is int else widened(kind)
    return replace(made, type=wide) if made.family in NESTED else cast(made, wide)


def cast(term: Term, kind: Any, *, function: str = "arrow_cast", risky: bool = False) -> Term:
    if term.type == kind:
        return term
    if family_of(kind) in NESTED and term.family is None:
        return replace(term, type=kind)  # DataFusion coerces a NULL
    made = composed(f"{function}({{}}, '{_spelled(kind)}')", kind, [term], risky=risky)
    return replace(made, shift=term.shift) if term.family is family_of(kind) is datetime else made


def checked_cast(term: Term, kind: Any, function: str = "arrow_cast") -> Term:
    """Returns a cast that may fail. One that cannot be done at all raises `Mistyped`."""
    if pa.types.is_timestamp(kind) and term.family is str and term.literal is not None:
        with contextlib.suppress(ValueError):  # Arrow reads no time that lacks its seconds
            term = string(datetime.fromisoformat(term.literal).isoformat())
    applied(f"{function}({{}}, '{_spelled(kind)}')", term)
    return cast(term, kind, function=function, risky=not term.is_constant)


def storable(term: Term) -> Term:
    """Returns a term in a type that a column can have."""
    if term.type is None or not pa.types.is_interval(term.type):
        return term
    return checked_cast(term, DURATION)


def unified(terms: Sequence[Term], doing: str) -> list[Term]:
    """Casts terms to one type. Unlike DataFusion, it turns no column of text into numbers."""
    terms = exact_beside_decimals(terms)
    others = [t for t in terms if t.family and not (t.family is str and t.literal is not None)]
    known = others or [term for term in terms if term.family]
    if not known:
        return list(terms)
    kind = _common_type(known, doing)
    return [
        checked_cast(term, kind) if term.family in (str, timedelta) else cast(term, kind)
        for term in terms
    ]


def exact_beside_decimals(terms: Sequence[Term]) -> list[Term]:
    """Makes each number that is written with a point a decimal, if any other term is one."""
    if not any(term.family is Decimal for term in terms):
        return list(terms)
    return [_exact(t) if t.family is float and t.literal is not None else t for t in terms]


def _exact(term: Term) -> Term:
    whole, _, part = format(Decimal(term.literal or 0), "f").partition(".")
    if (digits := len(whole.lstrip("-")) + len(part)) > 38:
        return term
    return cast(string(f"{whole}.{part or 0}"), pa.decimal128(digits, len(part)))


def _common_type(terms: Sequence[Term], doing: str) -> Any:
    first, families = terms[0], {term.family for term in terms}
    if families == {timedelta}:
        return DURATION
    if all(term.type == first.type for term in terms):
        return first.type
    if families <= set(NUMBERS):
        scales = [term.type.scale for term in terms if term.family is Decimal]
        return DOUBLE if float in families else pa.decimal128(38, max(scales))
    if families <= {date, datetime}:
        return TIMESTAMP
    other = next(term for term in terms if term.family is not first.family or len(families) == 1)
    raise Mistyped(f"{doing} {first.described} and {other.described}. Use CAST on one of them.")


def _spelled(kind: Any) -> str:
    if pa.types.is_timestamp(kind):
        return f'Timestamp(Microsecond, Some("{kind.tz}"))'
    if pa.types.is_decimal128(kind):
        return f"Decimal128({kind.precision}, {kind.scale})"
    if kind not in _SPELLINGS:
        raise Mistyped(f"A value cannot be turned into the type {kind}.")
    return _SPELLINGS[kind]
