"""Makes the changes that a database takes, and finds those that it refuses."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from .batches import BATCH, Change, Fields, key_rank
from .database import Refused

Write = Callable[[list[Change]], None]


class Undone(Exception):
    """A refusal rolled the whole transaction back. Sift again in a new one."""


class Sieve:
    """Sifts one commit's changes, in the order in which they arrived.

    It outlives a transaction, because SQLite's ON CONFLICT ROLLBACK and RAISE(ROLLBACK) end one.
    """

    def __init__(self, changes: Sequence[Change], key: Fields | None) -> None:
        self._changes = changes
        self._key = key
        self._suspects: set[int] = set()  # the rows of batches that ended a transaction
        self._culprits: dict[int, Refused] = {}  # the rows that did so alone

    def sift(self, write: Write) -> Iterator[tuple[Change, Refused]]:
        """Makes every change that the database takes, and yields the others.

        A change that lacks another, as a child lacks its parent, is tried again after the rest,
        for as long as fewer are left each time.
        """
        pending = list(range(len(self._changes)))
        waited = len(pending)
        while pending:
            waiting, lost = {}, set()
            for number, refused in self._refusals(write, pending):
                if refused.may_pass:
                    waiting[number] = refused
                else:
                    lost.add(number)
                    yield self._changes[number], refused
            again = self._to_repeat([n for n in pending if n not in lost], waiting)
            if len(again) == len(pending) and len(waiting) >= waited:
                yield from ((self._changes[n], waiting[n]) for n in sorted(waiting))
                return
            pending, waited = again, len(waiting)

    def _to_repeat(self, tried: list[int], waiting: dict[int, Refused]) -> list[int]:
        """Returns the waiting changes, each with the later ones of its key, which must still win.

        The keys are reversed, so that a chain that arrived backwards takes one more round.
        """
        histories: dict[object, list[int]] = {}
        for number in tried if waiting else ():
            identity = number if self._key is None else key_rank(self._changes[number], self._key)
            if number in waiting or identity in histories:
                histories.setdefault(identity, []).append(number)
        return [number for history in reversed(histories.values()) for number in history]

    def _refusals(self, write: Write, numbers: list[int]) -> Iterator[tuple[int, Refused]]:
        def kind(number: int) -> tuple[Fields, bool, int | None]:
            fields, _, deletes = self._changes[number]
            return fields, deletes, number if number in self._suspects else None

        for _, group in itertools.groupby(numbers, kind):
            alike = list(group)
            for start in range(0, len(alike), BATCH):
                yield from self._bisect(write, alike[start : start + BATCH])

    def _bisect(self, write: Write, numbers: list[int]) -> Iterator[tuple[int, Refused]]:
        refused = self._culprits.get(numbers[0])
        try:
            if refused is None:
                return write([self._changes[number] for number in numbers])
        except Refused as error:
            refused = error
            if error.undone:
                self._suspects.update(numbers)
                self._culprits |= {numbers[0]: error} if len(numbers) == 1 else {}
                raise Undone from None
        if len(numbers) == 1:
            yield numbers[0], refused
        else:
            yield from self._bisect(write, numbers[: len(numbers) // 2])
            yield from self._bisect(write, numbers[len(numbers) // 2 :])
