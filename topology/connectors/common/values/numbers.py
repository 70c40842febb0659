"""Parses numbers in any of the common notations, and refuses ambiguous ones."""

import re
from collections.abc import Iterable
from decimal import Decimal

_SHAPE = re.compile(r"([+-]?)([\d.,' ]*\d[.,]?)([eE][+-]?\d{1,4})?")
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
# The last group has three digits; those before it have three or, in India, two.
_GROUPED = r"(\d*|[1-9]\d{{0,2}}(?P<gap>[{0}' ])(\d{{2,3}}(?P=gap))*\d{{3}})([{1}]\d*)?"
_WRITTEN_WITH = {
    ".": re.compile(_GROUPED.format(",", ".")),
    ",": re.compile(_GROUPED.format(".", ",")),
}
_PLAIN = str.maketrans("\u2212\u2013\u2019\xa0\u2009\u202f", "--'   ")
_PLAIN |= {code + 0xFEE0: code for code in range(33, 127)}  # the full-width forms
MAX_LENGTH = 1000


def read_number(text: str, decimal: str | None, *, prefer_point: bool) -> Decimal:
    """Parses a number that uses `decimal` as its decimal mark.

    If `decimal` is None, "1,234" is refused as ambiguous. So is "1.234", unless `prefer_point`.
    """
    if _NOT_FINITE.fullmatch(text):
        return Decimal(text)
    readings = _readings(text)
    if decimal is None and prefer_point and "." in readings and "," not in text:
        decimal = "."
    if not readings:
        raise ValueError(
            "is not a number. Correct it, add it to nulls=, or read it with a function"
        )
    if decimal is None and len(set(readings.values())) > 1:
        raise ValueError(
            f"may be {readings['.']} or {readings[',']}. Say which with decimal='.' or decimal=','"
        )
    if decimal is not None and decimal not in readings:
        raise ValueError(f"does not fit the decimal mark {decimal!r}. Correct it, or set decimal=")
    return readings[decimal] if decimal else next(iter(readings.values()))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """Infers the decimal mark from these numbers. None if they are unclear or disagree."""
    shown = {next(iter(found)) for text in texts if len(found := _readings(text)) == 1}
    return shown.pop() if len(shown) == 1 else None


def _readings(text: str) -> dict[str, Decimal]:
    """Returns the text's value under each decimal mark that it could be using."""
    if len(text) > MAX_LENGTH:
        return {}
    text = text.translate(_PLAIN)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if not (shape := _SHAPE.fullmatch(text)):
        return {}
    sign, digits, exponent = shape.groups("")
    return {
        mark: Decimal(sign + re.sub(rf"[^\d{mark}]", "", digits).replace(mark, ".") + exponent)
        for mark, pattern in _WRITTEN_WITH.items()
        if pattern.fullmatch(digits)
    }
