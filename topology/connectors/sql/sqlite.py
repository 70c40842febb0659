"""SQLite, which has one writer at a time and takes nearly any value."""

import math
import re
import string
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

from ..common.outages import Unreachable
from .database import FIX_THE_TABLE, Busy, Database, Refused, SqlColumn
from .values import INT64, Misfit, Plain, as_float, as_text, check_numeral

if TYPE_CHECKING:
    from sqlalchemy import Connection

LOCK_WAIT = 1.0  # seconds; short, since a stop cannot interrupt a wait inside SQLite

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
# Integers get BIGINT, because an INTEGER key would become the rowid. A column with no type stores
# any value unchanged.
_TYPES = {type(None): "", bool: "BOOLEAN", float: "REAL", timedelta: "REAL", bytes: "BLOB"}
_AFFINITIES = {
    "INT": "numeric",
    "CHAR": "text",
    "CLOB": "text",
    "TEXT": "text",
    "BLOB": "any",
    "REAL": "real",
    "FLOA": "real",
    "DOUB": "real",
}
# Text that a column of numeric or real affinity stores as a number.
_NUMERAL = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)
_WHOLE = re.compile(r"\s*-?\d+\s*")
# What a STRICT table's columns hold, by affinity.
_HOLDS = {"numeric": "64-bit integers", "real": "numbers", "text": "text", "any": "bytes"}


class Sqlite(Database):
    placeholder = "?"

    def __init__(self, path: str, table: str) -> None:
        import sqlalchemy

        url = sqlalchemy.URL.create("sqlite", database=path)
        options = {"timeout": LOCK_WAIT, "isolation_level": None}
        super().__init__(sqlalchemy.create_engine(url, connect_args=options), path, table, None)

    def fold(self, name: str) -> str:
        return name.translate(_LOWER)

    def columns(self, connection: "Connection") -> dict[str, SqlColumn]:
        found = self._describe(connection)
        keys = [declared.upper() for _, declared, _, _, in_key, _ in found if in_key]
        # A version that is too old for STRICT tables ignores this pragma.
        listed = connection.exec_driver_sql(f"PRAGMA table_list({self.quote(self._table)})")
        tables = listed.all() if listed.returns_rows else []
        strict = any(table.strict for table in tables)
        has_rowid_alias = keys == ["INTEGER"] and not any(table.wr for table in tables)
        columns = {}
        for name, declared, not_null, default, in_key, hidden in found:
            counts = bool(in_key and keys == ["INTEGER"])
            nullable = not not_null or counts
            required = not nullable and default is None and not hidden
            if strict and declared.upper() == "ANY":
                convert = partial(_convert, "any")
            else:
                exact = strict or (in_key and has_rowid_alias)
                convert = partial(_convert_strictly if exact else _convert, _affinity(declared))
            columns[self.fold(name)] = SqlColumn(
                declared, convert, nullable, required, bool(hidden), replaces_null=counts
            )
        return columns

    def unique_keys(self, connection: "Connection") -> list[set[str]]:
        keys = {"": {self.fold(row.name) for row in self._describe(connection) if row.pk}}
        for index, name in connection.exec_driver_sql(
            "SELECT list.name, info.name FROM pragma_index_list(?) AS list, "
            'pragma_index_info(list.name) AS info WHERE list."unique" AND NOT list.partial',
            (self._table,),
        ):
            keys.setdefault(index, set()).add(self.fold(name or ""))
        return list(keys.values())

    def type_for(self, value: Any) -> str:
        return (
            "BIGINT" if type(value) is int and value in INT64 else _TYPES.get(type(value), "TEXT")
        )

    def widen(self, connection: "Connection", name: str, value: Any) -> dict[str, SqlColumn]:
        return self.columns(connection)  # none is provisional

    def check_deferred(self, connection: "Connection") -> None:
        """Does nothing, since only foreign keys can be deferred, and they are not enforced."""

    def _describe(self, connection: "Connection") -> list[Any]:
        query = 'SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(?)'
        return list(connection.exec_driver_sql(query, (self._table,)))

    def _exists(self, connection: "Connection", table: str) -> bool:
        query = "SELECT 1 FROM pragma_table_info(?)"
        return connection.exec_driver_sql(query, (table,)).first() is not None

    def _begin(self, connection: "Connection") -> None:
        # Take the write lock now. Upgrading a read lock later would fail at once instead of
        # waiting.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _lock_definitions(self, connection: "Connection") -> None:
        """Does nothing, since every transaction already locks the whole file."""

    def _created(self, connection: "Connection", row: Mapping[str, Any]) -> None:
        """Does nothing. No type is provisional, since an integer column also takes fractions."""

    def _refusal(self, connection: "Connection", error: Any) -> Refused | None:
        if not _is(error, "CONSTRAINT", "MISMATCH", "TOOBIG"):
            return None
        driver: Any = connection.connection.driver_connection
        return Refused(str(error), undone=not driver.in_transaction)

    def _explain(self, error: Any, connected: bool) -> Exception:
        if _is(error, "BUSY", "LOCKED"):
            return Busy(str(error))
        if _is(error, "FULL"):
            return Unreachable(str(error))
        if _is(error, "CANTOPEN", "NOTADB", "READONLY", "PERM"):
            return OSError(
                f"{self.name} cannot be written: {error}. Check that it is a SQLite file, and that "
                "its folder exists and may be written to."
            )
        return RuntimeError(f"{self.name} refused a statement: {error}. {FIX_THE_TABLE}")


def _is(error: Any, *kinds: str) -> bool:
    """Tests an error's primary result code. Python has no name for some of the extended ones."""
    import sqlite3

    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return any(code == getattr(sqlite3, f"SQLITE_{kind}") for kind in kinds)


def _affinity(declared: str) -> str:
    """Returns the type affinity of a declared type, by SQLite's rules."""
    found = (kind for part, kind in _AFFINITIES.items() if part in declared.upper())
    return next(found, "numeric" if declared else "any")


def _convert_strictly(affinity: str, value: Any) -> Plain:
    """Converts for a STRICT table, which refuses what it cannot convert to the column's type."""
    plain = _convert(affinity, value)
    if plain is None or affinity in ("text", "any"):
        fits = plain is None or isinstance(plain, bytes) == (affinity == "any")
    elif isinstance(plain, bytes) or (isinstance(plain, str) and not _NUMERAL.fullmatch(plain)):
        fits = False
    else:
        number = Decimal(plain)
        fits = affinity == "real" or (-(2**63) <= number < 2**63 and number == int(number))
    if not fits:
        raise Misfit(f"it holds {_HOLDS[affinity]}")
    return plain


def _convert(affinity: str, value: Any) -> Plain:
    kind = type(value)
    if kind is str and affinity in ("numeric", "real") and _NUMERAL.fullmatch(value):
        check_numeral(value)
        try:
            number = Decimal(value)
        except ArithmeticError:
            raise Misfit("the exponent is too large for it") from None
        _convert(affinity, int(number) if _WHOLE.fullmatch(value) else number)  # may raise Misfit
    if kind is str or kind is bytes:
        return value  # type: ignore[no-any-return]
    if kind is float and math.isnan(value):
        return None  # SQLite stores NaN as null
    if affinity == "text" or kind not in (int, float, bool, Decimal, timedelta):
        return as_text(value)
    if kind is timedelta:
        return float(value.total_seconds())
    if kind is float or affinity == "real":
        return as_float(value)
    if kind is bool or (kind is int and value in INT64):
        return int(value)
    # A numeric column would round the number to a float, even if it were bound as text.
    if affinity == "numeric" and Decimal(repr(float(Decimal(value)))) != value:
        raise Misfit("it would round the number, which a TEXT column would not")
    return as_text(value)
