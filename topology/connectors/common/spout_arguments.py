"""Checks the arguments that the Kafka and Redis spouts have in common."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError

Start = Literal["earliest", "latest"]
Include = Sequence[str] | Mapping[str, str]


def sources(setting: str, given: object, check: Callable[[object], str]) -> list[str]:
    """Checks one name or several. They are sorted, so that all tasks agree on who reads which."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return [check(given)]
    names = sorted(set(map(check, given)))
    if not names:
        raise TopologyError(f"The list of {setting} is empty. Name at least one.")
    return names


def starts_at_latest(start: Start, follow: bool) -> bool:
    if start not in ("earliest", "latest"):
        raise TopologyError(f"start must be 'earliest' or 'latest', not {start!r}.")
    if start == "latest" and not follow:
        raise TopologyError("start='latest' with follow=False would read nothing. Drop one.")
    return start == "latest"


def included(
    include: Include, known: Sequence[str], fields: Sequence[str]
) -> tuple[tuple[str, ...], list[str]]:
    """Returns the spout's output fields, and the item of `known` that each included one holds."""
    if not isinstance(include, Mapping):
        include = {name: name for name in (checks.fields("include", include) if include else ())}
    for name, which in include.items():
        if which not in known:
            raise TopologyError(f"include has no {which!r}. {checks.choices(which, known)}")
        if name in fields:
            raise TopologyError(
                f"{name!r} is both a field and included. Rename the second, like "
                f"include={{'source_{name}': {which!r}}}."
            )
    return checks.fields("fields and include", [*fields, *include]), list(include.values())
