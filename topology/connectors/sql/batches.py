"""Orders, merges and batches the changes of one commit."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .values import Plain

Fields = tuple[str, ...]
Row = tuple[Plain, ...]

BATCH = 2_000


class Change(NamedTuple):
    """A row to write, or the key of a row to delete. A token holds it as a plain tuple."""

    fields: Fields
    row: Row
    deletes: bool = False


def in_key_order(changes: Sequence[Change], key: Fields) -> list[Change]:
    """Sorts changes by key, so that tasks lock rows in the same order and cannot deadlock.

    The changes of one key keep their order.
    """
    return sorted(changes, key=lambda change: key_rank(change, key))


def key_rank(change: Change, key: Fields) -> tuple[str, ...]:
    fields, row, _ = change
    return tuple(_rank(row[fields.index(name)]) for name in key if name in fields)


def _rank(value: Plain) -> str:
    """Returns a sort key that is equal for values the database may equate, such as 1 and 1.0."""
    try:
        return repr(float(value or 0) + 0.0)
    except ValueError:
        return str(value).casefold().rstrip()


def deletes_by(changes: Sequence[Change], key: Fields) -> bool:
    """Whether each delete is by `key`. Those that a resumed run finds may be by its old key."""
    return all(change.fields == key for change in changes if change.deletes)


def merged(changes: Sequence[Change], key: Fields) -> list[Change]:
    """Keeps each key's last change, and puts the deletes first.

    Inputs may have different fields, so a key keeps its last upsert of each set of fields.
    """
    deletes: dict[Row, Change] = {}
    upserts: dict[tuple[Fields | int, Row], Change] = {}
    for number, change in enumerate(reversed(changes)):
        fields, row = change.fields, change.row
        found = tuple([row[fields.index(name)] for name in key if name in fields])
        if change.deletes:
            deletes.setdefault(found, change)
        elif len(found) < len(key):  # a resumed run has a new key, which this saved row lacks
            upserts[number, found] = change
        elif found not in deletes:
            upserts.setdefault((fields, found), change)
    for _, found in upserts:
        deletes.pop(found, None)  # the row is back, so it is only updated
    return [*reversed(deletes.values()), *reversed(upserts.values())]


def batches(changes: Sequence[Change]) -> Iterator[list[Change]]:
    """Cuts the changes into runs that one statement can make."""
    for _, group in itertools.groupby(changes, lambda change: (change.fields, change.deletes)):
        alike = list(group)
        for start in range(0, len(alike), BATCH):
            yield alike[start : start + BATCH]


def by_nulls(fields: Fields, key: Fields, rows: Sequence[Row]) -> dict[Fields, list[Row]]:
    """Groups rows by the fields of their key that are null, since each group needs its own SQL."""
    places = [(name, fields.index(name)) for name in key if name in fields]
    groups: dict[Fields, list[Row]] = {}
    for row in rows:
        nulls = tuple([name for name, at in places if row[at] is None]) if None in row else ()
        groups.setdefault(nulls, []).append(row)
    return groups
