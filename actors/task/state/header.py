"""Describes saved state, and refuses state that the step's code would now get wrong."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from rainband.topology.core.errors import cannot_resume
from rainband.topology.core.graph import Rule, Step


class StateHeader(NamedTuple):
    """What a state part says of itself. It is saved as a dict; format 1 has only the watermark.

    `groupings` lists the key fields of the step's inputs, with `()` for an input that has no key.

    If the state is in segments, `counts` has the number of keys in each map. `classes` then has a
    pickle of each class that they use, and `page` is the greatest number that a page has had.
    """

    watermark: int
    version: int = 0
    groupings: list[tuple[str, ...]] | None = None
    counts: dict[str, int] | None = None
    classes: list[bytes] | None = None
    page: int = 0

    @classmethod
    def read(cls, saved: int | dict[str, Any]) -> "StateHeader":
        return cls(saved) if isinstance(saved, int) else cls(**saved)


def groupings(step: Step) -> list[tuple[str, ...]]:
    inputs = [source for source in step.inputs if source.rule is not Rule.ALL]
    return sorted({source.fields if source.rule is Rule.FIELDS else () for source in inputs})


def check_resumable(saved: StateHeader, step: Step, version: int, several_tasks: bool) -> None:
    """Raises if the state is from a later version, or was divided by another key.

    Adding or removing an input changes no key. A raised `state_version` vouches for a new key.
    """
    if saved.version > version:
        change = f"its state_version was {saved.version}, and is now only {version}"
        raise cannot_resume(step.name, change)
    if saved.groupings is None or saved.version < version:
        return
    old, new = set(saved.groupings), set(groupings(step))
    if not several_tasks:  # one task gets every tuple, with or without a grouping
        old, new = old - {()}, new - {()}
    if old - new and new - old:
        change = f"it was grouped {_by(old - new)}, and is now {_by(new - old)}"
        raise cannot_resume(step.name, change)


def _by(keys: Iterable[tuple[str, ...]]) -> str:
    return " or ".join(f"by {' and '.join(key) or 'no key'}" for key in sorted(keys))
