"""Checks each tuple against the table's columns, so that a bad one never enters a checkpoint."""

import dataclasses
import reprlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from rainband.topology.core import checks
from rainband.topology.core.tuples import Tuple

from ..common import dead_letters
from ..common.non_finite import unified
from ..common.table_keys import canonical, canonical_number
from .batches import Fields, Row
from .database import Database, SqlColumn
from .values import NAT, Json, Misfit, Plain, simplify

if TYPE_CHECKING:
    from sqlalchemy import Connection

Transact = Callable[[Callable[["Connection"], Any]], Any]


class TargetTable:
    """Turns tuples into rows that fit the sink's table, which it creates or widens as needed.

    `transact` calls a function in a transaction, and retries until that commits. `mirrors` says
    that the sink reads a `Table`, whose key may be empty or hold None.
    """

    def __init__(
        self, database: Database, name: str, key: Fields, transact: Transact, *, mirrors: bool
    ) -> None:
        self._database = database
        self._key = key
        self._transact = transact
        self._mirrors = mirrors
        self.may_have_changed = False  # since its columns were read
        self._columns: dict[str, SqlColumn] = {}
        self._key_columns: list[tuple[str, SqlColumn]] = []  # none of them is provisional
        self._layouts: dict[Fields, list[SqlColumn]] = {}  # the columns for each input's fields
        self.name = f"The table {name!r} of {database.name}"

    def inspect(self) -> None:
        """Reads the table's columns and checks its key, if the table exists yet."""
        self._load_columns(self._database.columns)

    def row(self, tup: Tuple) -> Row:
        if dead_letters.is_dead_letter(tup):
            return self._letter_row(tup)
        fields = tup._fields
        values = list(map(_simplified, fields, tup))
        columns = self._layouts.get(fields) or self._layout(fields, values)
        return tuple(map(self._fit, fields, columns, values))

    def key_to_delete(self, tup: Tuple) -> Row | None:
        """Returns a delete's key, or None if the table can have no such row.

        A delete neither creates the table nor changes a column's type.
        """
        key = self._existing_key(tup)
        if key is None and self.may_have_changed:  # another client may have made or altered it
            self.inspect()
            key = self._existing_key(tup)
        return key

    def _existing_key(self, tup: Tuple) -> Row | None:
        if not self._columns:
            return None
        fit = self._fit_letter if dead_letters.is_dead_letter(tup) else self._fit_value
        try:
            return tuple([fit(name, column, tup[name]) for name, column in self._key_columns])
        except ValueError:  # an upsert of this key would not have fitted either
            return None

    def _fit_value(self, name: str, column: SqlColumn, value: Any) -> Plain:
        return self._fit(name, column, _simplified(name, value))

    def _letter_row(self, tup: Tuple) -> Row:
        """Fits each of a dead letter's values by itself, since each column has its own limits."""
        fields = tup._fields
        columns = self._layouts.get(fields) or self._layout(fields, list(map(_sample, fields, tup)))
        return tuple(map(self._fit_letter, fields, columns, tup))

    def _fit_letter(self, name: str, column: SqlColumn, value: Any) -> Plain:
        def fit(version: Sequence[Any]) -> Plain:
            plain = self._fit_value(name, column, version[0])
            limit = self._database.max_key if name in self._key else None
            if limit and len(str(plain).encode()) > limit // len(self._key):
                raise ValueError(f"The field {name!r} is too long for the index of the key.")
            return plain

        free = name in dead_letters.FREE_FIELDS
        return dead_letters.fitted([value], fit) if free else fit([value])

    def _load_columns(self, describe: Callable[["Connection"], dict[str, SqlColumn]]) -> None:
        database = self._database
        columns, keys = self._transact(lambda c: (describe(c), database.unique_keys(c)))
        if columns and self._key and set(map(database.fold, self._key)) not in keys:
            raise ValueError(
                f"{self.name} has no unique index on exactly the key, and an upsert needs one. "
                f"Correct the key, or run: {database.index_statement(self._key)}"
            )
        if columns and self._mirrors and not self._key:
            self._check_one_row()
        self._columns, self._layouts, self.may_have_changed = columns, {}, False
        self._key_columns = [
            (name, dataclasses.replace(columns[database.fold(name)], provisional=False))
            for name in (self._key if columns else ())
        ]

    def _check_one_row(self) -> None:
        if self._transact(self._database.has_several_rows):
            raise ValueError(
                f"{self.name} has several rows, but the sink reads a table with no key, whose one "
                "row would overwrite them all. Name another table, or empty this one."
            )

    def _layout(self, fields: Fields, values: list[Any]) -> list[SqlColumn]:
        database = self._database
        row = {name: None if v is NAT else v for name, v in zip(fields, values, strict=True)}
        for name in self._key:
            if name not in row:
                hint = checks.choices(name, fields)
                raise ValueError(f"The key names {name!r}, which the tuple lacks. {hint}")
        folded = [database.fold(name) for name in fields]
        if len(set(folded)) < len(folded):
            raise ValueError(f"{database.name} sees two of {fields} as the same name. Rename one.")
        for name in fields:
            if problem := database.name_problem(name):
                raise ValueError(f"The field {name!r} {problem}. Rename it.")
            if name in database.system_columns and name not in self._columns:  # a view may have it
                raise ValueError(
                    f"The field {name!r} has the name of a system column, which no table of "
                    f"{database.name} can have as its own. Rename the field with map()."
                )
        if not self._columns:
            self._load_columns(
                lambda c: database.create(c, row, self._key, null_keys=self._mirrors)
            )
        for name, column in zip(fields, map(self._columns.get, folded), strict=True):
            if column is None or column.generated:
                usable = [known for known, other in self._columns.items() if not other.generated]
                raise ValueError(
                    f"{self.name} has no column {name!r} that can be written. "
                    f"{checks.choices(name, usable)} Add the column, or drop the field with map()."
                )
        for name, column in self._columns.items():
            if column.required and name not in folded:
                raise ValueError(
                    f"{self.name} needs a value for {name!r}, and the tuple has only {fields}. "
                    "Add the field, or give the column a default."
                )
        self._layouts[fields] = [self._columns[name] for name in folded]
        return self._layouts[fields]

    def _fit(self, name: str, column: SqlColumn, value: Any) -> Plain:
        in_key = name in self._key
        try:
            spelled = self._as_key(value) if in_key else value
            plain = None if value is None else column.convert(unified(spelled))
        except Misfit as misfit:
            if column.provisional:
                self._load_columns(lambda connection: self._database.widen(connection, name, value))
                wider = self._columns.get(name)
                if wider and (wider.type, wider.provisional) != (column.type, True):
                    return self._fit(name, wider, value)
            shown = reprlib.repr(getattr(value, "value", value))
            raise ValueError(
                f"{self.name} cannot take {shown} in its {column.type} column {name!r}: {misfit}. "
                "Convert the value in a step before the sink, or change the column's type."
            ) from None
        # Only None may be a null key. A NaN that is stored as null would take over None's row.
        keeps_null = self._mirrors and value is None and not column.replaces_null
        if plain is None and ((in_key and not keeps_null) or not column.nullable):
            why = "is in the key" if in_key and not keeps_null else "is NOT NULL"
            raise ValueError(
                f"{self.name} cannot take {value} in {name!r}, which {why}. Filter such tuples "
                "out, or give them a value."
            )
        return plain

    def _as_key(self, value: Any) -> Any:
        if type(value) is Json:
            return Json(canonical(value.value) if self._mirrors else value.value, key=True)
        return canonical_number(value) if self._mirrors else value


def _simplified(name: str, value: Any) -> Any:
    try:
        return simplify(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"The field {name!r} cannot be written: {error}") from None


def _sample(name: str, value: Any) -> Any:
    """Returns a value whose column will also take this field of any later dead letter."""
    if name not in dead_letters.FREE_FIELDS:
        return _simplified(name, value)
    return Json([]) if isinstance(value, dict | list | tuple) else ""
