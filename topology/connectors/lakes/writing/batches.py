"""Turns a sink's rows into Arrow's tables, in the types of the table that they are for."""

import contextlib
import reprlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from rainband.topology.arrow import casting, rows, schemas
from rainband.topology.arrow.columns import inferred, to_column
from rainband.topology.arrow.types import arrow_type, family_of
from rainband.topology.connectors.files import hive
from rainband.topology.core import checks

from .destination import Destination
from .spool import DELETED

Failures = dict[int, Exception]
_NULL = pa.null()
_REQUIRED = ValueError("it may not be null")


class Batcher:
    """Gives each column its type: the table's, or else the declared one, or else its values'.

    A new column is added to the table before any of its rows is staged. So all tasks agree on its
    type, and a row that does not fit is found while it can still become a dead letter.
    """

    def __init__(
        self, destination: Destination, declared: Mapping[str, object], key: Sequence[str] | None
    ) -> None:
        self._destination, self._declared, self._key = destination, declared, key

    def check(self, fields: Sequence[str], named: Sequence[str]) -> None:
        """Raises if tuples with these fields can never be written. `named` must be among them."""
        table = self._destination
        for name in (*named, *table.partition_by):
            if name not in fields:
                raise ValueError(
                    f"The tuples for {table.name} have no field {name!r}. "
                    f"{checks.choices(name, fields)}"
                )
        for field in table.columns:
            if field.name not in fields and not field.nullable:
                raise ValueError(
                    f"The column {field.name!r} of {table.name} may not be null, and the tuples "
                    "have no such field. Add it in a step before the sink."
                )
            declared = arrow_type(self._declared.get(field.name), field.type)
            if declared is not None and not _may_fit(self._storable(declared), field.type):
                raise ValueError(
                    f"The field {field.name!r} is {declared}, but its column in {table.name} is "
                    f"{field.type}. Convert it in a step before the sink, or write elsewhere."
                )

    def settle_declared(self) -> None:
        """Gives a table that has had no row the columns whose types are declared."""
        table = self._destination
        if not table.columns.num_fields and set(table.partition_by) <= set(self._declared):
            self._types({name: [] for name in self._declared})

    def table(
        self, columns: Mapping[str, list[Any]], deleted: list[bool] | None, failed: Failures
    ) -> Any:
        """Returns the rows that fit. The errors of the others are put in `failed`."""
        arrays = dict.fromkeys(columns)
        for field in self._destination.columns:
            if field.name in columns:
                with contextlib.suppress(*casting.VALUE_ERRORS):
                    arrays[field.name] = self._column(field.name, field.type, columns[field.name])
        # The others are new, have gained a field, or have a bad value.
        others = {name: columns[name] for name, array in arrays.items() if array is None}
        kinds = self._types(others) if others else {}
        for name, values in others.items():
            arrays[name] = self._column_or_nulls(name, kinds[name], values, failed)
        for field in self._destination.columns:
            if not field.nullable and (array := arrays.get(field.name)) and array.null_count:
                for row, is_null in enumerate(array.is_null().to_pylist()):
                    if is_null and not (deleted and deleted[row]):
                        failed.setdefault(row, self._refusal(field.name, _REQUIRED))
        table = pa.table(arrays | ({} if deleted is None else {DELETED: pa.array(deleted)}))
        return table.filter([n not in failed for n in range(len(table))]) if failed else table

    def _types(self, columns: Mapping[str, list[Any]]) -> dict[str, Any]:
        table = self._destination
        while True:
            before = table.columns
            known = {field.name: field.type for field in before}
            kinds = {name: self._type(name, known.get(name), columns[name]) for name in columns}
            wanted = schemas.known_part(pa.struct(kinds))
            if wanted is not None:  # a table cannot be begun without these
                needed = [
                    name for name in table.partition_by if pa.types.is_null(kinds.get(name, _NULL))
                ]
                kinds |= dict.fromkeys(needed, pa.string())
                wanted = schemas.known_part(pa.struct(kinds))
            table.settle(pa.struct([]) if wanted is None else wanted)
            if table.columns == before:
                return kinds

    def _type(self, name: str, known: Any, values: list[Any]) -> Any:
        if known is not None:
            grown = inferred(values, known)
            return known if grown == known else schemas.union(known, self._storable(grown))
        if isinstance(given := self._declared.get(name), pa.DataType):
            return self._storable(given)
        seen = inferred(values, _NULL)
        declared = arrow_type(given, schemas.known_part(seen))
        return self._storable(seen if declared is None else declared)

    def _storable(self, kind: Any) -> Any:
        return schemas.with_leaves(kind, self._destination.storable)

    def _column_or_nulls(self, name: str, kind: Any, values: list[Any], failed: Failures) -> Any:
        convert = partial(self._column, name, kind)
        try:
            return convert(values)
        except casting.VALUE_ERRORS:
            own = casting.failures(values, convert)
        for row, error in own.items():
            failed.setdefault(row, self._refusal(name, error))
        return convert([None if row in own else value for row, value in enumerate(values)])

    def _column(self, name: str, kind: Any, values: list[Any]) -> Any:
        column = to_column(values, kind)
        is_partition = name in self._destination.partition_by
        is_nested = family_of(kind) in (list, dict, tuple)
        if column.null_count < len(column):
            if is_nested and (is_partition or name in (self._key or ())):
                raise TypeError("a partition or a key cannot be a list, a dict or a record")
            if is_partition:
                self._check_partitions(name, rows.to_values(column.unique()))
        return column

    def _check_partitions(self, name: str, values: list[Any]) -> None:
        for value in values:
            if isinstance(value, bytes):
                raise TypeError("a partition cannot be bytes")
            if len(f"{hive.escaped(name)}={hive.spelled(value)}".encode()) > hive.MAX_NAME:
                raise ValueError(f"{reprlib.repr(value)} is too long for a folder's name")
            self._destination.check_partition(value)

    def _refusal(self, name: str, error: Exception) -> Exception:
        is_huge = isinstance(error, OverflowError)
        why = "it is too large for its column" if is_huge else str(error).rstrip(".")
        is_of_type = is_huge or isinstance(error, TypeError | pa.ArrowInvalid)
        cure = ". Convert it, or give a new column another type with schema=" * is_of_type
        return ValueError(f"field {name!r} does not fit {self._destination.name}: {why}{cure}.")


def _may_fit(declared: Any, column: Any) -> bool:
    """Whether some values of a declared type can be written to a column."""
    pair = family_of(declared), family_of(column)
    numbers = all(
        pa.types.is_decimal(k) or family_of(k) in (int, float) for k in (declared, column)
    )
    alike = pair[0] is pair[1] or None in pair or set(pair) == {dict, tuple}
    return alike or numbers or (pa.types.is_date(declared) and pa.types.is_timestamp(column))
