"""Orders and batches rows for insertion."""

import itertools
from collections.abc import Iterator, Sequence

from .values import Plain

Fields = tuple[str, ...]
Row = tuple[Plain, ...]
Record = tuple[Fields, Row]

BATCH = 2_000


def in_key_order(records: Sequence[Record], key: Sequence[str]) -> list[Record]:
    """Sorts rows by key, so that tasks lock them in the same order and cannot deadlock.

    The rows of one key keep their order.
    """
    return sorted(records, key=lambda record: key_rank(record, key))


def key_rank(record: Record, key: Sequence[str]) -> tuple[str, ...]:
    fields, row = record
    return tuple(_rank(row[fields.index(name)]) for name in key if name in fields)


def _rank(value: Plain) -> str:
    """Returns a sort key that is equal for values the database may equate, such as 1 and 1.0."""
    try:
        return repr(float(value or 0) + 0.0)
    except ValueError:
        return str(value).casefold().rstrip()


def last_of_each(records: Sequence[Record], key: Sequence[str]) -> list[Record]:
    """Drops the upserts that a later one would overwrite."""
    last: dict[object, Record] = {}
    for number, (fields, row) in enumerate(records):
        found = [row[fields.index(name)] for name in key if name in fields]
        # A resumed run may have a new key, whose fields the saved rows lack.
        identity = (fields, *found) if len(found) == len(key) else number
        last.pop(identity, None)
        last[identity] = fields, row
    return list(last.values())


def batches(records: Sequence[Record]) -> Iterator[tuple[Fields, list[Row]]]:
    for fields, alike in itertools.groupby(records, lambda record: record[0]):
        rows = [row for _, row in alike]
        for start in range(0, len(rows), BATCH):
            yield fields, rows[start : start + BATCH]
