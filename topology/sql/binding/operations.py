"""The operators of the dialect, over typed terms."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from rainband.topology.arrow.compute.chunks import TIMESTAMP
from rainband.topology.arrow.compute.operations import NOW

from . import terms
from .terms import BOOLEAN, INTEGER, NUMBERS, Mistyped, Term, applied, cast, composed

MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
DAY = 86_400_000_000
NOW_TERM = replace(terms.column(NOW, TIMESTAMP), is_risky=True, column=None, shift=None)

# DataFusion's integers wrap round, and its decimals do not.
_CHECKED = "CAST(CAST({{}} AS DECIMAL(19, 0)) {} CAST({{}} AS DECIMAL(19, 0)) AS BIGINT)"
_IN_TIME = (date, datetime, timedelta)


def arithmetic(operator: str, left: Term, right: Term) -> Term:
    families = {left.family, right.family} - {None}
    if families.intersection(_IN_TIME) and str not in families:
        return _on_times(operator, left, right)
    if not families <= set(NUMBERS):
        odd = next(one for one in (left, right) if one.family not in (*NUMBERS, None))
        cure = "To join texts, use ||." if operator == "+" else ""
        raise Mistyped(
            f"{operator} needs numbers, and has {odd.described}. Use CAST. {cure}".strip()
        )
    pair = terms.exact_beside_decimals([left, right])
    if Decimal not in families or any(one.family in (float, None) for one in pair):
        pair = terms.unified(pair, "")
    if pair[0].family is None:
        return terms.NULL
    is_checked = pair[0].type == pair[1].type == INTEGER and operator in "+-*"
    template = _CHECKED.format(operator) if is_checked else f"({{}} {operator} {{}})"
    divides = operator in "/%" and not (right.literal and float(right.literal) > 0)
    made = applied(
        template, *pair, risky=pair[0].family is not float and (divides or operator == "*")
    )
    if operator in "+-" and left.shift and right.literal is not None:
        counts = left.shift.counts + float(right.literal) * (1 if operator == "+" else -1)
        return replace(made, shift=left.shift._replace(counts=counts))
    return replace(made, difference=(left, right)) if operator == "-" else made


def _on_times(operator: str, left: Term, right: Term) -> Term:
    if left.family is timedelta and right.family in (date, datetime) and operator == "+":
        left, right = right, left
    if left.family is date and right.family is timedelta:
        left = cast(left, TIMESTAMP)  # DataFusion would drop the hours
    elif {left.family, right.family} <= {date, datetime}:
        left, right = terms.unified([left, right], "")
    made = applied(f"({{}} {operator} {{}})", left, right)
    if left.family is right.family is datetime:
        return replace(made, difference=(left, right))
    # In another zone a day is not always 24 hours.
    if left.type == TIMESTAMP and left.shift and (length := micros_of(right)) is not None:
        length *= 1 if operator == "+" else -1
        return replace(made, shift=left.shift.plus(length, length))
    return made


def micros_of(term: Term) -> int | None:
    """Returns the length of a constant interval, unless it has months."""
    if not term.is_constant or term.family is not timedelta or (value := term.value()) is None:
        return None
    if isinstance(value, timedelta):
        return value // timedelta(microseconds=1)
    whole, rest = divmod(value.nanoseconds, 1000)
    return None if value.months or rest else int(value.days * DAY + whole)


def negated(term: Term) -> Term:
    if term.family in (int, float) and term.literal is not None:
        written = term.literal[1:] if term.literal[0] == "-" else f"-{term.literal}"
        return terms.constant(f"({written})", term.type, written)
    if term.family in (float, Decimal, timedelta):
        return applied("(- {})", term)
    return arithmetic("-", terms.integer(0), term)


def compared(operator: str, left: Term, right: Term) -> Term:
    one, other = terms.unified([left, right], f"{operator} cannot compare")
    made = applied(f"({{}} {operator} {{}})", comparable(one), comparable(other))
    if operator not in MIRRORED:
        return made
    if left.is_constant:
        operator, left, right, one, other = MIRRORED[operator], right, left, other, one
    if left.difference and right.is_constant and left.family is right.family is not float:
        later, earlier = left.difference  # so that a join can see its bounds
        if later.type == earlier.type and later.shift and earlier.shift and operator != "=":
            one, other = later, arithmetic("+", earlier, right)
    return replace(made, comparison=(operator, one, other))


def among(term: Term, *items: Term) -> Term:
    """Returns what IN gives. DataFusion's own gets only the constants, since it misreads a CASE."""
    tests = [compared("=", term, one) for one in items if not one.is_constant]
    if listed := [comparable(one) for one in items if one.is_constant]:
        template = f"({{}} IN ({', '.join(['{}'] * len(listed))}))"
        tests.append(applied(template, comparable(term), *listed))
    either = f"({' OR '.join(['{}'] * len(tests))})"
    return tests[0] if len(tests) == 1 else composed(either, BOOLEAN, tests)


def comparable(term: Term) -> Term:
    """Takes the sign off a float's zero and NaN, as DataFusion may order floats by their bits."""
    if term.family is not float or (term.literal is not None and abs(float(term.literal)) > 0):
        return term
    return composed("nanvl({} + 0.0, CAST('NaN' AS DOUBLE))", term.type, [term])


def condition(term: Term, where: str) -> Term:
    if term.family not in (bool, None):
        raise Mistyped(f"{where} needs true or false, and has {term.described}. Compare it first.")
    return cast(term, BOOLEAN)


def all_of(conditions: Sequence[Term]) -> Term:
    """Returns whether all hold. A risky one sees only the rows for which those before it do."""
    found = conditions[0]
    for one in conditions[1:]:
        template = "(CASE WHEN {} THEN {} ELSE false END)" if one.is_risky else "({} AND {})"
        found = composed(template, BOOLEAN, [found, one])
    return found


def only_if(test: Term, term: Term) -> Term:
    """Returns the term where a condition holds, and NULL elsewhere."""
    return composed("(CASE WHEN {} THEN {} END)", term.type, [test, term])


def case(tests: Sequence[Term], results: Sequence[Term]) -> Term:
    """`results` has one more term than `tests`, for the rows that pass none."""
    results = terms.unified(results, "CASE cannot give both")
    operands = [one for pair in zip(tests, results, strict=False) for one in pair]
    branches = " ".join(["WHEN {} THEN {}"] * len(tests))
    return composed(f"(CASE {branches} ELSE {{}} END)", results[0].type, [*operands, results[-1]])


def converted(term: Term, kind: Any, *, tries: bool) -> Term:
    """Returns what CAST or TRY_CAST gives."""
    if pa.types.is_timestamp(kind) and term.family in NUMBERS:
        raise Mistyped(
            "CAST cannot know a number's unit of time. Use to_timestamp() for seconds, or "
            "to_timestamp_millis()."
        )
    if term.family is datetime and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        raise Mistyped("CAST cannot know which unit of time is meant. Use to_unixtime().")
    if term.family is datetime and pa.types.is_timestamp(kind):
        return term
    made = terms.checked_cast(term, kind, "arrow_try_cast" if tries else "arrow_cast")
    return cast(made, INTEGER) if made.family is int else made
