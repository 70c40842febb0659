"""Inserts the rows that a database takes, and finds those that it refuses."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from .batches import BATCH, Fields, Record, Row, key_rank
from .database import Refused

Insert = Callable[[Fields, list[Row]], None]


class Undone(Exception):
    """A refusal rolled the whole transaction back. Sift again in a new one."""


class Sieve:
    """Sifts one commit's records, in the order in which they arrived.

    It outlives a transaction, because SQLite's ON CONFLICT ROLLBACK and RAISE(ROLLBACK) end one.
    """

    def __init__(self, records: Sequence[Record], key: Fields) -> None:
        self._records = records
        self._key = key
        self._suspects: set[int] = set()  # the rows of batches that ended a transaction
        self._culprits: dict[int, Refused] = {}  # the rows that did so alone

    def sift(self, insert: Insert) -> Iterator[tuple[Record, Refused]]:
        """Inserts every record that the database takes, and yields the others.

        A record that lacks another, as a child lacks its parent, is tried again after the rest,
        for as long as fewer are left each time.
        """
        pending = list(range(len(self._records)))
        waited = len(pending)
        while pending:
            waiting, lost = {}, set()
            for number, refused in self._refusals(insert, pending):
                if refused.may_pass:
                    waiting[number] = refused
                else:
                    lost.add(number)
                    yield self._records[number], refused
            again = self._to_repeat([n for n in pending if n not in lost], waiting)
            if len(again) == len(pending) and len(waiting) >= waited:
                yield from ((self._records[n], waiting[n]) for n in sorted(waiting))
                return
            pending, waited = again, len(waiting)

    def _to_repeat(self, tried: list[int], waiting: dict[int, Refused]) -> list[int]:
        """Returns the waiting rows, each with the later upserts of its key, which must still win.

        The keys are reversed, so that a chain that arrived backwards takes one more round.
        """
        histories: dict[object, list[int]] = {}
        for number in tried if waiting else ():
            identity = key_rank(self._records[number], self._key) if self._key else number
            if number in waiting or identity in histories:
                histories.setdefault(identity, []).append(number)
        return [number for history in reversed(histories.values()) for number in history]

    def _refusals(self, insert: Insert, numbers: list[int]) -> Iterator[tuple[int, Refused]]:
        def kind(number: int) -> tuple[Fields, int | None]:
            return self._records[number][0], number if number in self._suspects else None

        for (fields, _), group in itertools.groupby(numbers, kind):
            alike = list(group)
            for start in range(0, len(alike), BATCH):
                yield from self._bisect(insert, fields, alike[start : start + BATCH])

    def _bisect(
        self, insert: Insert, fields: Fields, numbers: list[int]
    ) -> Iterator[tuple[int, Refused]]:
        refused = self._culprits.get(numbers[0])
        try:
            if refused is None:
                return insert(fields, [self._records[number][1] for number in numbers])
        except Refused as error:
            refused = error
            if error.undone:
                self._suspects.update(numbers)
                self._culprits |= {numbers[0]: error} if len(numbers) == 1 else {}
                raise Undone from None
        if len(numbers) == 1:
            yield numbers[0], refused
        else:
            yield from self._bisect(insert, fields, numbers[: len(numbers) // 2])
            yield from self._bisect(insert, fields, numbers[len(numbers) // 2 :])
