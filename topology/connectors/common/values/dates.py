"""Parses the dates and times found in tables and logs, and refuses ambiguous ones."""

import contextlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from dateutil import parser

_NUMBER = re.compile(r"-?\d+(\.\d*)?")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_YEAR_FIRST = re.compile(r"\d{4}([/.-])\d\d?\1\d")
_COMPACT = re.compile(r"(19|20)\d\d(0\d|1[0-2])([0-2]\d|3[01])(([01]\d|2[0-3])([0-5]\d){0,2})?")
_PART = re.compile(r"\d{6}[.,]\d+|\d+[:h]\d+(?:[:m]\d+(?:[.,:]\d+)?)?|\d+")  # a time counts as one
# A hyphen after a month or after an hour alone, as in Mar-2025 and 09-05, is not a sign.
_OFFSET = re.compile(
    r"-\d\d:?\d\d$|(?:\+|(?<![A-Za-z]{3})(?<![^\d:.,]\d\d)(?<![^\d:.,]\d)-)\d[\d:]*(?=$| )"
)
# What Java, JavaScript and Go write after an offset: the zone's name, and a monotonic clock.
_AFTER_OFFSET = re.compile(
    r"(:\d\d(?:[.,]\d+)?(?: ?[APap][Mm])? ?(?:Z|[+-]\d\d:?\d\d(?::\d\d)?))"
    r"(?:(?:\[[^]]+\])+| \([^)]+\)| (?:[A-Z]{3,5}|[+-]\d{2,4})(?: m=[+-][\d.]+)?)$"
)
_DATE_AND_OFFSET = re.compile(r"^\d{4}-\d\d-\d\d-| -\d|\+")
_NAMED_MONTH = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
# Between a date and its time, logs may have a colon, and Kibana has an @.
_BETWEEN = re.compile(r"(?:(?<=/\d{4})|(?<=^\d{8})|(?<=^\d{4}-\d\d-\d\d)):(?=\d)|\s+@\s+|\s+")
_LETTER = re.compile(r"[^\W\d]")
_NAMED_OFFSET = re.compile(r"\b(?:GMT|UTC) ?(?=[+-]\d)")  # dateutil would reverse its sign
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A date is parsed with each of these as the default. If the results differ, a part was missing.
_TWO_DEFAULTS = datetime(2004, 1, 1), datetime(2008, 3, 3)
_CURE = "Write it like 2025-03-14 09:30, add it to nulls=, or read it with a function"
MAX_LENGTH = 120


class _Years(parser.parserinfo):
    """Expands a two-digit year as strptime does. dateutil's own rule depends on today's date."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified or year > 99 else year + (1900 if year >= 69 else 2000)


_YEARS = _Years()


def read_datetime(text: str, day_first: bool | None) -> datetime:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"is not a date. {_CURE}")
    if _NUMBER.fullmatch(text):
        return _from_number(text)
    text = _AFTER_OFFSET.sub(r"\1", _NAMED_OFFSET.sub("", _BETWEEN.sub(" ", text)))
    found = _parse(text, day_first)
    _check_parts(text, found)
    return found


def _parse(text: str, day_first: bool | None) -> datetime:
    if not _LETTER.search(text[11:-1]):  # `fromisoformat` would skip a PM before an offset
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(text)
    if numeric := _YEAR_LAST.match(text):
        text = _year_first(numeric, day_first) + text[numeric.end() :]
    elif not _YEAR_FIRST.match(text) and not _NAMED_MONTH.search(text):
        raise ValueError(f"is not a date. {_CURE}")
    try:
        found, again = (
            parser.parse(text, _YEARS, default=day, tzinfos=_zone) for day in _TWO_DEFAULTS
        )
    except (parser.ParserError, OverflowError):
        raise ValueError(f"is not a date. {_CURE}") from None
    if found != again:
        raise ValueError(f"lacks a year, a month or a day. {_CURE}")
    return found


def _check_parts(text: str, found: datetime) -> None:
    """Raises unless the text's numbers are one date, one time and one offset at most.

    `fromisoformat` and dateutil both find some place for a number that is left over.
    """
    if found.tzinfo is None and _DATE_AND_OFFSET.search(text):
        raise ValueError(f"may have an offset or a time after its date. {_CURE}")
    parts = _PART.findall(_OFFSET.sub("", text) if found.tzinfo else text)
    in_date = 1 if text[:8].isdigit() else 2 if _NAMED_MONTH.search(text) else 3
    if len(parts) > in_date + 1:
        raise ValueError(f"has no colon in its time, or no sign before its offset. {_CURE}")


def _from_number(text: str) -> datetime:
    """Reads a date in digits alone, or a time since the epoch, whose unit it tells by its size."""
    if _COMPACT.fullmatch(text[:14]) and len(text) in (10, 16):
        raise ValueError(f"may be epoch seconds or microseconds, or a date and a time. {_CURE}")
    if _COMPACT.fullmatch(text):
        try:
            return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
        except ValueError:
            raise ValueError(f"is not a date. {_CURE}") from None
    if 1e8 <= (number := float(text)) < 1e11:
        return _EPOCH + timedelta(seconds=number)
    if 1e11 <= number < 1e14:
        return _EPOCH + timedelta(milliseconds=number)
    # From 2001 to 2096 only, since the ticks of .NET and Windows are numbers of nearly this size.
    for per_microsecond in 1, 1000:
        if 1e15 <= number / per_microsecond < 4e15:
            return _EPOCH + timedelta(microseconds=int(text.partition(".")[0]) // per_microsecond)
    raise ValueError(
        "is a number, but not a recent time since the epoch. If it is a spreadsheet's serial "
        "date, format the column as dates; or read it with a function"
    )


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """Infers from these dates whether the day comes first. None if they are unclear or disagree."""
    shown = {_evident_order(found) for text in texts if (found := _YEAR_LAST.match(text))} - {None}
    return shown.pop() if len(shown) == 1 else None


def _evident_order(numeric: re.Match[str]) -> bool | None:
    first, _, second, year = numeric.groups()
    if len(year) == 2:
        return None  # the year might be first
    return False if int(second) > 12 else True if int(first) > 12 else None


def _year_first(numeric: re.Match[str], day_first: bool | None) -> str:
    first, gap, second, year = numeric.groups()
    order = _evident_order(numeric) if day_first is None else day_first
    if order is None and gap == "." and len(year) == 4:
        order = True  # nearly everyone who writes dots puts the day first
    if order is None and (int(first) != int(second) or len(year) == 2):
        raise ValueError(
            "may have its day or its month first. Say which with day_first=True or day_first=False"
        )
    day, month = (first, second) if order else (second, first)
    if int(month) > 12:
        raise ValueError(f"has no month {month} with day_first={order}. Correct one or the other")
    return f"{_YEARS.convertyear(int(year), len(year) == 4):04}-{month:0>2}-{day:0>2}"


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise ValueError(f"has the time zone {name}, which may mean several. Write its offset")
    return None if offset is None else UTC if offset == 0 else timezone(timedelta(seconds=offset))
