"""Compares the layout of an operator's saved state with what the operator now asks for.

A layout is a dict of plain values, which is saved in the operator's `shared`. A change either has a
conversion, or raises `Changed` with a sentence in the user's terms. A setting that a checkpoint of
format 1 does not record is left out of its layout, and so counts as unchanged.
"""

import ast
import textwrap
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from ..core.errors import TopologyError
from . import agg
from .agg import Aggregate, Lag, Top

Layout = Mapping[str, Any]
SavedAggregate = tuple[str, str, tuple[str, ...], int | None]  # name, class, fields, a top's n

WHERE = ".where(...)"  # ends the class of an aggregate that has a condition

_BUILT_IN = {name.title().replace("_", ""): f"agg.{name}" for name in agg.__all__}


class Changed(Exception):
    """The operator cannot go on from its saved state. The message says what has changed."""


class QueryMeaning(NamedTuple):
    """Stands for the query that an operator is part of. It is saved as a plain tuple.

    Two queries are the same if their words and inputs are, or else if their plans are. `written`
    and `planned` are digests of those.
    """

    name: str
    text: str
    written: str
    planned: str


def check_query(saved: Layout, now: Layout) -> None:
    """Refuses the state of another query, since it would be the answer to neither."""
    old, new = (QueryMeaning(*one["query"]) if "query" in one else None for one in (saved, now))
    if old and new and (old.written == new.written or old.planned == new.planned):
        return
    if either := old or new:
        was = (
            f"the query {textwrap.shorten(old.text, 1000)!r}" if old else "a step that is no query"
        )
        same = ", over other inputs" * bool(old and new and old.text == new.text)
        raise TopologyError(
            f"it cannot go on from its saved state, which is that of {was}{same}. Change it back, "
            f"or give it a new name= and pass drop_state=[{either.name!r}] to start it empty."
        )


def of_aggregate(name: str, aggregate: Aggregate) -> SavedAggregate:
    size = aggregate.n if isinstance(aggregate, Top | Lag) else None
    kind = type(aggregate).__name__ + WHERE * bool(aggregate._condition)
    return name, kind, tuple(aggregate.fields), size


def of_format_1(shape: tuple[Any, ...]) -> Layout:
    """Converts the `shape` that format 1 saved instead."""
    if shape[0] == "join":
        return {"kind": "a join", "sides": shape[1:3], "on": shape[3]}
    window, key_count, fold = ast.literal_eval(shape[0]), shape[1], shape[2]
    found = {"kind": kind_of(window, fold == "apply"), "window": window, "key_count": key_count}
    return found if fold == "apply" else found | {"aggregates": [(*one, None) for one in fold]}


def kind_of(window: Any, applies: bool) -> str:
    if window is None:
        return "an aggregate with no window"
    return "a window with apply()" if applies else "a window with aggregate()"


def check_fixed(saved: Layout, now: Layout) -> None:
    """Refuses a change to any setting that has no conversion."""
    saved, now = {"revised": None, **saved}, {"revised": None, **now}
    for setting, (subject, describe) in _FIXED.items():
        if setting in saved and setting in now and saved[setting] != now[setting]:
            raise Changed(
                f"{subject} was {describe(saved[setting])}, and is now {describe(now[setting])}"
            )


def match_aggregates(
    saved: Sequence[SavedAggregate], now: Sequence[SavedAggregate], warn: Callable[[str], None]
) -> list[int | None]:
    """Returns each aggregate's place among the saved ones, by name, or None for a new one."""
    places = {one[0]: place for place, one in enumerate(saved)}
    for new in now:
        if new[0] not in places:
            warn(f"The aggregate {new[0]}= is new, so it leaves out the tuples before this run.")
            continue
        old = saved[places[new[0]]]
        resized = old[3] and new[3] and (new[3] > old[3] if new[1] != "Lag" else new[3] != old[3])
        if old[1:3] != new[1:3] or resized:
            raise Changed(
                f"{new[0]}= was {_aggregate(old)}, and is now {_aggregate(new)}. Under another "
                "name, the aggregate would start empty"
            )
    return [places.get(new[0]) for new in now]


def match_bags(
    saved: Layout, now: Layout, warn: Callable[[str], None] = lambda text: None
) -> list[int | None]:
    """Does as `match_aggregates`, for aggregates from which rows are taken back."""
    for name, methods in now["bags"].items():
        if saved["bags"].get(name, methods) != methods:
            raise Changed(f"{name}= has gained or lost its remove() or its merge()")
    return match_aggregates(saved["aggregates"], now["aggregates"], warn)


@lru_cache(maxsize=64)
def match_fields(
    what: str, saved: tuple[str, ...], now: tuple[str, ...]
) -> Callable[[Any], tuple[Any, ...]]:
    """Returns a function that gives a saved row today's fields, with None in those that are new."""
    gone, added = [f for f in saved if f not in now], [f for f in now if f not in saved]
    if gone and added:
        raise Changed(
            f"{what} has lost {_names(gone)} and gained {_names(added)}. If that is a new name, "
            "the rows that are held would lose their values. If not, make one change at a time"
        )
    places = [saved.index(field) if field in saved else None for field in now]
    return lambda row: tuple([None if place is None else row[place] for place in places])


def _aggregate(saved: SavedAggregate) -> str:
    _, kind, fields, size = saved
    kind = kind.removesuffix(WHERE)
    fields = fields[::-1] if kind == "Top" else fields  # a top reads its by= first
    arguments = [*map(repr, fields), *([f"n={size}"] if size else [])]
    return f"{_BUILT_IN.get(kind, kind)}({', '.join(arguments)}){saved[1].removeprefix(kind)}"


def _names(fields: Sequence[str]) -> str:
    return " and ".join(fields)


def _length(micros: int) -> str:
    return f"{timedelta(microseconds=micros).total_seconds():.15g}"


def _window(window: tuple[Any, ...]) -> str:
    kind, *sizes = window
    if kind == "counted":
        return f"Counted({sizes[0]}, {sizes[1]})"
    if kind == "session":
        return f"Session({_length(sizes[0])})"
    if kind == "calendar":
        return f"Calendar({sizes[0]!r}, tz={sizes[1]!r})"
    size, every, *offset = map(_length, sizes)
    rest = "".join(f", offset={one}" for one in offset)
    return f"Tumbling({size}{rest})" if size == every else f"Sliding({size}, {every}{rest})"


def _revised(settings: tuple[int | None, bool] | None) -> str:
    lateness, early = settings or (None, False)
    given = "no allowed_lateness=" if lateness is None else f"allowed_lateness={_length(lateness)}"
    return f"one with {given} and {'an' if early else 'no'} every="


def _frame(frame: tuple[int | None, int | None]) -> str:
    return f"rows={frame[0]}, within={frame[1] and _length(frame[1])}"


_FIXED: dict[str, tuple[str, Callable[[Any], str]]] = {
    "kind": ("it", str),
    "window": ("its window", _window),
    "revised": ("its window", _revised),
    "frame": ("its frame", _frame),
    "order": ("it", lambda order: f"by {_names(order[0])}, with ascending={order[1]}"),
    "rows_from": ("the step that keeps its input's rows", str),
    "keys": ("it", lambda keys: f"grouped by {_names(keys)}" if keys else "not grouped"),
    "key_count": ("it", lambda count: f"grouped by {count} field(s)"),
    "timed": ("its input", lambda timed: "in event time" if timed else "without event time"),
    "on": ("its on=", lambda pairs: repr(dict(pairs))),
    "within": ("its within=", lambda bounds: f"({', '.join(map(_length, bounds))})"),
    "how": ("its how=", repr),
}
