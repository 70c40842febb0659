"""Checks the names of streams and subjects, and matches subjects against wildcards."""

import re
from collections.abc import Iterable

from rainband.topology.core.errors import TopologyError

RESERVED = r"[\s.*>\x00-\x1f\x7f\ud800-\udfff]"  # within one token of a subject
_TOKEN = f"[^{RESERVED[1:]}+"
_LITERAL = re.compile(rf"{_TOKEN}(\.{_TOKEN})*")
_FILTER = re.compile(rf"(({_TOKEN}|\*)\.)*({_TOKEN}|\*|>)")
_WILDCARDS = {"*": "[^.]+", ">": ".+"}


def stream_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(_TOKEN, name) or re.search(r"[/\\]", name):
        raise TopologyError(
            f"{name!r} is no name of a JetStream stream, which has no space and none of . * > / \\."
            " Name the stream, such as 'ORDERS', and not one of its subjects."
        )
    return str.__str__(name)


def subject_filter(subject: object) -> str:
    if not isinstance(subject, str) or not _FILTER.fullmatch(subject):
        raise TopologyError(f"A subject is like 'orders.eu' or 'orders.>', not {subject!r}.")
    return str.__str__(subject)


def is_literal(subject: str) -> bool:
    return _LITERAL.fullmatch(subject) is not None


def matcher(filters: Iterable[str]) -> re.Pattern[str]:
    """Returns a pattern whose `fullmatch` accepts the subjects of any of the filters."""
    tokens = ([_WILDCARDS.get(t) or re.escape(t) for t in one.split(".")] for one in filters)
    return re.compile("|".join(map(r"\.".join, tokens)) or "(?!)")


def overlap(one: str, other: str) -> bool:
    """Whether some subject matches both filters."""
    ones, others = one.split("."), other.split(".")
    for a, b in zip(ones, others, strict=False):
        if ">" in (a, b):
            return True
        if a != b and "*" not in (a, b):
            return False
    return len(ones) == len(others)
