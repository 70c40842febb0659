"""Writes the SQL that inserts, upserts and deletes a batch of rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .batches import Fields, Row, by_nulls

Statement = tuple[str, list[Row]]  # it is run once for each row of parameters


@dataclass(frozen=True)
class Statements:
    """The statements for one table. `stored` gives the SQL for a parameter as a column holds it."""

    target: str
    placeholder: str
    quote: Callable[[str], str]
    stored: Callable[[str], str]

    def insert(self, fields: Fields, rows: list[Row]) -> Iterator[Statement]:
        yield self._insert(fields), rows

    def upsert(self, fields: Fields, key: Fields, rows: list[Row]) -> Iterator[Statement]:
        """Uses ON CONFLICT, except for a key that is empty or holds a null, which no index sees."""
        others = [name for name in fields if name not in key]
        for nulls, alike in by_nulls(fields, key, rows).items():
            if not key or (nulls and set(key) <= set(fields)):
                yield from self._update_or_insert(fields, others, key, nulls, alike)
                continue
            changes = ", ".join(f"{name} = excluded.{name}" for name in map(self.quote, others))
            action = f"UPDATE SET {changes}" if others else "NOTHING"
            yield f"{self._insert(fields)} ON CONFLICT ({self._list(key)}) DO {action}", alike

    def delete(self, key: Fields, rows: list[Row]) -> Iterator[Statement]:
        for nulls, alike in by_nulls(key, key, rows).items():
            known = _picker(key, [name for name in key if name not in nulls])
            yield f"DELETE FROM {self.target}{self._where(key, nulls)}", list(map(known, alike))

    def _update_or_insert(
        self, fields: Fields, others: list[str], key: Fields, nulls: Fields, rows: list[Row]
    ) -> Iterator[Statement]:
        known = _picker(fields, [name for name in key if name not in nulls])
        last = {known(row): row for row in rows}.items()
        where = self._where(key, nulls)
        if others:
            changes = ", ".join(f"{self.quote(name)} = {self.placeholder}" for name in others)
            values = _picker(fields, others)
            update = f"UPDATE {self.target} SET {changes}{where}"
            yield update, [values(row) + found for found, row in last]
        insert = (
            f"INSERT INTO {self.target} ({self._list(fields)}) SELECT {self._places(fields)} "
            f"WHERE NOT EXISTS (SELECT 1 FROM {self.target}{where})"
        )
        yield insert, [row + found for found, row in last]

    def _insert(self, fields: Fields) -> str:
        # The alias avoids a clash if the table itself is called "excluded".
        into = f"INSERT INTO {self.target} AS target ({self._list(fields)})"
        return f"{into} VALUES ({self._places(fields)})"

    def _where(self, key: Fields, nulls: Fields) -> str:
        """Matches a key. PostgreSQL would use no index for IS NOT DISTINCT FROM."""
        # The names are qualified, or SQLite would read that of a missing column as text.
        tests = [
            f"{self.target}.{self.quote(name)} "
            + ("IS NULL" if name in nulls else f"= {self.stored(name)}")
            for name in key
        ]
        return f" WHERE {' AND '.join(tests)}" if tests else ""

    def _list(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.quote, names))

    def _places(self, names: Sequence[str]) -> str:
        return ", ".join([self.placeholder] * len(names))


def _picker(fields: Fields, names: Sequence[str]) -> Callable[[Row], Row]:
    places = [fields.index(name) for name in names]
    return lambda row: tuple([row[at] for at in places])
