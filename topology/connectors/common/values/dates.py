"""Parses the dates and times found in tables and logs, and refuses ambiguous ones."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from dateutil import parser

_NUMBER = re.compile(r"-?\d+(\.\d*)?")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_YEAR_FIRST = re.compile(r"\d{4}([/.-])\d\d?\1\d")
_COMPACT = re.compile(r"(19|20)\d\d(0\d|1[0-2])([0-2]\d|3[01])(([01]\d|2[0-3])([0-5]\d){0,2})?")
_TIME_WITHOUT_COLON = re.compile(
    r"^\d{4}-\d\d-\d\d[+-]|\d[T ]\d\d?[.-]\d\d(?:[.-]\d\d)?(?: ?[AP]M|Z)?$"
)
_NAMED_MONTH = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_WEB_LOG = re.compile(r"(/\d{4}):(?=\d\d:)")
_NAMED_OFFSET = re.compile(r"\b(?:GMT|UTC) ?(?=[+-]\d)")  # dateutil would reverse its sign
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A date is parsed with each of these as the default. If the results differ, a part was missing.
_TWO_DEFAULTS = datetime(2004, 1, 1), datetime(2008, 3, 3)
_CURE = "Write it like 2025-03-14 09:30, add it to nulls=, or read it with a function"
MAX_LENGTH = 100


class _Years(parser.parserinfo):
    """Expands a two-digit year as strptime does. dateutil's own rule depends on today's date."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified or year > 99 else year + (1900 if year >= 69 else 2000)


_YEARS = _Years()


def read_datetime(text: str, day_first: bool | None) -> datetime:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"is not a date. {_CURE}")
    compact = _COMPACT.fullmatch(text)
    if compact and len(text) == 10:
        raise ValueError(f"may be epoch seconds, or a date and an hour. {_CURE}")
    if _NUMBER.fullmatch(text) and not compact:
        return from_epoch(float(text))
    if _TIME_WITHOUT_COLON.search(text):
        raise ValueError(f"has no colon in its time. {_CURE}")
    try:
        return datetime.fromisoformat(text[:8] + "T" + text[8:] if text[8:].isdigit() else text)
    except ValueError:
        pass
    if numeric := _YEAR_LAST.match(text):
        text = _year_first(numeric, day_first) + text[numeric.end() :]
    elif not _YEAR_FIRST.match(text) and not _NAMED_MONTH.search(text):
        raise ValueError(f"is not a date. {_CURE}")
    text = _NAMED_OFFSET.sub("", _WEB_LOG.sub(r"\1 ", text))
    try:
        found, again = (
            parser.parse(text, _YEARS, default=day, tzinfos=_zone) for day in _TWO_DEFAULTS
        )
    except (parser.ParserError, OverflowError):
        raise ValueError(f"is not a date. {_CURE}") from None
    if found != again:
        raise ValueError(f"lacks a year, a month or a day. {_CURE}")
    return found


def from_epoch(number: float) -> datetime:
    """Converts epoch seconds or milliseconds, which it tells apart by their size."""
    if not 1e8 <= number < 1e14:
        raise ValueError(
            "is a number, but not a recent time in epoch seconds or milliseconds. If it is a "
            "spreadsheet's serial date, format the column as dates; or read it with a function"
        )
    return _EPOCH + (timedelta(seconds=number) if number < 1e11 else timedelta(milliseconds=number))


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """Infers from these dates whether the day comes first. None if they are unclear or disagree."""
    shown = {_evident_order(found) for text in texts if (found := _YEAR_LAST.match(text))} - {None}
    return shown.pop() if len(shown) == 1 else None


def _evident_order(date: re.Match[str]) -> bool | None:
    first, _, second, year = date.groups()
    if len(year) == 2:
        return None  # the year might be first
    return False if int(second) > 12 else True if int(first) > 12 else None


def _year_first(date: re.Match[str], day_first: bool | None) -> str:
    first, gap, second, year = date.groups()
    order = _evident_order(date) if day_first is None else day_first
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
