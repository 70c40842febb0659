"""Implements a connector's `fields=`: checks it, and converts each cell to its field's type."""

import contextlib
import functools
import inspect
import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, Literal, get_origin, get_type_hints

from rainband.topology.core import checks, records
from rainband.topology.core.errors import TopologyError

from . import dates, numbers
from .annotated import Typed
from .cells import CellReader
from .declared import Declared, declared

Kind = Callable[[Any], Any] | None
FieldSpec = Sequence[str] | Mapping[str, Kind] | type

NULLS = ("NA", "N/A", "null")
ABSENT = object()  # the cell of a field that the record lacks, and that has a default
_NUMERIC = (int, float, Decimal)
_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1"], True)
_TRUTH |= dict.fromkeys(["false", "f", "no", "n", "0"], False)

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


@dataclass(frozen=True)
class Conventions:
    """How a source writes its values. A setting that is None is inferred from each value."""

    nulls: frozenset[str]
    decimal: str | None
    day_first: bool | None
    prefer_point: bool = True
    decimal_given: bool = False


class Fields:
    """The checked names and types of `fields=`. A field with no type keeps the value as read.

    `names` are those of the tuples' fields, and `keys` those in the source. An alias parts them.
    """

    def __init__(
        self,
        spec: FieldSpec,
        nulls: Iterable[str] = NULLS,
        decimal: Literal[".", ","] | None = None,
        day_first: bool | None = None,
    ) -> None:
        self.names = checks.fields("fields=", list(spec) if isinstance(spec, Mapping) else spec)
        self.kinds: list[Kind]
        if isinstance(spec, type) and records.is_record_class(spec):
            self.declared = declared(spec)
            self.kinds = [_kind(field, spec) for field in self.declared]
        else:
            self.kinds = [spec[name] if isinstance(spec, Mapping) else None for name in self.names]
            self.declared = [Declared(n, n, k) for n, k in zip(self.names, self.kinds, strict=True)]
        self.keys = checks.fields("The keys of fields=", [field.key for field in self.declared])
        # Whether a field's numbers must not pass through a float, which would lose digits.
        self.exact = [k is Decimal or (isinstance(k, Typed) and k.is_exact) for k in self.kinds]
        for name, kind in zip(self.names, self.kinds, strict=True):
            if kind is not None and not callable(kind):
                raise TopologyError(
                    f"The type of field {name!r} must be str, int, float, bool, Decimal, date, "
                    f"datetime or a function, not {kind!r}."
                )
        markers = frozenset([nulls] if isinstance(nulls, str) else nulls)
        if not all(isinstance(marker, str) for marker in markers):
            raise TopologyError(f"nulls must be a list of texts, like ['NA', '-1'], not {nulls!r}.")
        if decimal not in (".", ",", None):
            raise TopologyError(f"decimal must be '.' or ',', not {decimal!r}.")
        if day_first not in (True, False, None):
            raise TopologyError(f"day_first must be True or False, not {day_first!r}.")
        self._conventions = Conventions(
            markers | {""}, decimal, day_first, True, decimal is not None
        )

    def types(self) -> dict[str, object]:
        """Returns the type of each field that has one. A function's is that of its result."""
        found = {field.name: _type_of(field.annotation) for field in self.declared}
        return {name: kind for name, kind in found.items() if kind not in (None, Any)}

    def columns(
        self, sample: Sequence[Sequence[Any]] = (), *, text: bool = True, prefer_point: bool = True
    ) -> list["FieldConverter"]:
        """Returns a converter for each field, with conventions inferred from the rows in `sample`.

        `text` is True for a source in which every value is text, such as CSV, and False for one
        that has types of its own, such as JSON.
        """

        def cells(*kinds: type) -> list[str]:
            pairs = (pair for row in sample for pair in zip(row, self.kinds, strict=True))
            return [cell.strip() for cell, kind in pairs if kind in kinds and type(cell) is str]

        given = self._conventions
        decimal = given.decimal or numbers.decimal_mark(cells(*_NUMERIC))
        order = given.day_first
        order = dates.day_comes_first(cells(date, datetime)) if order is None else order
        conventions = replace(given, decimal=decimal, day_first=order, prefer_point=prefer_point)
        return [
            FieldConverter(*field, conventions, text)
            for field in zip(self.declared, self.kinds, strict=True)
        ]


class FieldConverter:
    """Converts the cells of one field to the field's type."""

    def __init__(self, field: Declared, kind: Kind, conventions: Conventions, text: bool) -> None:
        self._name, self._kind, self._conventions = field.key, kind, conventions
        self.default = field.default
        self._for_null = field.default if field.fills_null else None
        self._reader = _READERS.get(kind) if isinstance(kind, type) else None
        takes_text = kind is str or self._reader is None
        self._nulls = conventions.nulls if text or not takes_text else frozenset()
        if isinstance(kind, Typed):
            self._nulls = frozenset(null for null in self._nulls if not kind.is_choice(null))
        # In a field that cannot hold text, "n/a" can only be a null, so its case is ignored.
        self._folded = set() if takes_text else {null.casefold() for null in conventions.nulls}

    @functools.cached_property
    def quick(self) -> CellReader:
        """Reads what `read` does, and plain cells faster. It cannot be pickled."""
        conventions = self._conventions
        mark = conventions.decimal or ("." if conventions.prefer_point else None)
        # A null such as "2000-01-01t00:00" is plain in upper case.
        nulls = self._nulls.union(map(str.upper, self._folded))
        return CellReader(self._kind, nulls, mark, self.read, self._for_null is not None)

    def read(self, cell: Any) -> Any:
        """Converts one cell, or raises a ValueError that names the field, the value and a fix."""
        kind, reader = self._kind, self._reader
        if kind is None or cell is None:
            return self._for_null() if self._for_null and cell is None else cell
        if type(cell) is str:
            bare = cell.strip()
            if bare in self._nulls or (self._folded and bare.casefold() in self._folded):
                return self._for_null() if self._for_null else None
        try:
            return reader(cell, self._conventions) if reader else kind(cell)
        except Exception as error:
            why = error if reader else f"was refused with {type(error).__name__}: {error}"
            why = f"does not fit its type: {error}" if isinstance(kind, Typed) else why
            raise ValueError(f"field {self._name!r}: {_brief.repr(cell)} {why}.") from error

    def read_all(self, cells: Sequence[Any], failures: dict[int, ValueError]) -> Sequence[Any]:
        """Converts many cells. A bad one becomes None, with its error in `failures` by index."""
        if self._kind is None and self.default is None:
            return cells
        values, read = [], self._read_or_default if self.default else self.quick.read
        for index, cell in enumerate(cells):
            try:
                values.append(read(cell))
            except ValueError as error:
                failures.setdefault(index, error)
                values.append(None)
        return values

    def _read_or_default(self, cell: Any) -> Any:
        return self.default() if self.default and cell is ABSENT else self.quick.read(cell)


def _kind(field: Declared, owner: type) -> Kind:
    if field.annotation is Any:
        return None
    is_cell = isinstance(field.annotation, type) and field.annotation in _READERS
    return field.annotation if is_cell else Typed(field.annotation, owner, field.name)


def _type_of(annotation: Any) -> Any:
    if not inspect.isfunction(annotation):
        return annotation if isinstance(annotation, type) or get_origin(annotation) else None
    with contextlib.suppress(NameError):
        return get_type_hints(annotation).get("return")
    return None


def plain_name(name: str) -> str:
    """Normalises a column's name by ignoring case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _decimal(cell: Any, conventions: Conventions) -> Decimal:
    if type(cell) is str:
        return numbers.read_number(
            cell.strip(), conventions.decimal, prefer_point=conventions.prefer_point
        )
    if type(cell) not in _NUMERIC:
        raise ValueError("is not a number")
    return Decimal(str(cell))


def _int(cell: Any, conventions: Conventions) -> int:
    if (
        type(cell) is str
        and "," not in cell
        and conventions.decimal != ","
        and not conventions.decimal_given
    ):
        # "12.000" seldom means 12.
        conventions = replace(conventions, decimal=None, prefer_point=False)
    number = _decimal(cell, conventions)
    if not number.is_finite() or number != number.to_integral_value():
        raise ValueError("is not a whole number. Correct it, or make the field a float")
    return int(number)


def _float(cell: Any, conventions: Conventions) -> float:
    return cell if type(cell) is float else float(_decimal(cell, conventions))


def _bool(cell: Any, conventions: Conventions) -> bool:
    if (truth := _TRUTH.get(str(cell).strip().casefold())) is None:
        raise ValueError("is not true, false, yes, no, 1 or 0. Read it with a function")
    return truth


def _datetime(cell: Any, conventions: Conventions) -> datetime:
    if type(cell) not in (str, *_NUMERIC):
        raise ValueError("is not a date")
    return dates.read_datetime(str(cell).strip(), conventions.day_first)


def _date(cell: Any, conventions: Conventions) -> date:
    moment = _datetime(cell, conventions)
    if moment.time() != time():
        raise ValueError("has a time of day. Make the field a datetime")
    return moment.date()


def _str(cell: Any, conventions: Conventions) -> str:
    if type(cell) not in (str, *_NUMERIC):
        raise ValueError("is not text. Give the field the type None, to take it as it is")
    return str(cell)


_READERS: dict[Any, Callable[[Any, Conventions], Any]] = {
    str: _str,
    int: _int,
    float: _float,
    bool: _bool,
    Decimal: _decimal,
    date: _date,
    datetime: _datetime,
}
