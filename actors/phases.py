"""A state machine that is driven by a table of transitions.

Each user defines an enum of phases, an enum of triggers, and one table:

    TABLE = transitions(
        ([Door.OPEN], Trigger.PUSHED, Door.SHUT),
        ([Door.SHUT], Trigger.PULLED, Door.OPEN),
    )
    door = Machine(TABLE, Door.SHUT, now)
    door.move(Trigger.PULLED, now)
"""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Generic, TypeVar

P = TypeVar("P", bound=Enum)
T = TypeVar("T", bound=Enum)


def transitions(*rows: tuple[Iterable[P], T, P]) -> dict[tuple[P, T], P]:
    """Builds a table from rows of (the phases before, the trigger, the phase after)."""
    return {(before, trigger): after for phases, trigger, after in rows for before in phases}


class Machine(Generic[P, T]):
    """Holds the current phase, the one before it, and the time of the change."""

    def __init__(self, table: Mapping[tuple[P, T], P], phase: P, now: float) -> None:
        self._table = table
        self.phase = self.previous = phase
        self.since = now

    def move(self, trigger: T, now: float) -> None:
        """Makes a transition that must be in the table. Use it for the owner's own actions."""
        if not self.offer(trigger, now):
            raise AssertionError(f"{trigger} is not allowed in {self.phase}")

    def offer(self, trigger: T, now: float) -> bool:
        """Makes a transition if the table has it, and returns whether it did.

        Use it for messages from elsewhere, which may be out of date when they arrive.
        """
        after = self._table.get((self.phase, trigger))
        if after is not None and after is not self.phase:
            self.previous, self.phase, self.since = self.phase, after, now
        return after is not None
