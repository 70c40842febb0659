"""Adds the steps that have two sides."""

from typing import Any, get_args

from ..core.errors import TopologyError
from ..core.sizing import Tasks
from ..core.times import Duration, span
from ..operators.base import Operator
from ..operators.joins import SIDES, How, Join, On, Sides, Within
from ..operators.joins.asof import AsOfJoin
from ..operators.joins.endless import EndlessJoin
from ..operators.joins.lookup import Lookup
from ..operators.tables.join import Matches, Settled, result_key
from .adding import add, add_grouped, need_time, refuse_table, retractions, several_steps, shape_of
from .facts import carried, facts_of, renamed


def sides_of(left: Any, right: Any, on: On, suffix: str) -> Sides:
    spouts = left._topology._spouts_behind(left), right._topology._spouts_behind(right)
    return Sides(left.fields, right.fields, on, suffix, spouts)


def join(
    left: Any,
    right: Any,
    sides: Sides,
    within: Within | None,
    how: How,
    name: str | None,
    tasks: Tasks | None,
) -> Any:
    _check_how(how, get_args(How))
    if shape_of(left) and shape_of(right):
        if within is not None:
            raise TopologyError("A join of two tables goes by no time, so leave within= out.")
        return _join_tables(left, right, sides, how, name, tasks)
    if shape_of(left) or shape_of(right):
        raise TopologyError(
            f"Only the {SIDES[bool(shape_of(right))]} side of the join is a table. To enrich a "
            "stream from a table, use stream.lookup(table) or stream.join_asof(table). To follow "
            "both sides, use to_table() on the stream."
        )
    timed = [side._topology._is_timed(side) for side in (left, right)]
    if within is None:
        if how != "inner":
            raise TopologyError(
                f"A {how} join of two streams needs within=, to know when a tuple has no match. Or "
                "join tables, made with to_table(), whose result changes when a match comes."
            )
        return _add("join", EndlessJoin(sides), left, right, sides, name, tasks, all(timed))
    if timed[0] != timed[1]:
        raise TopologyError(
            f"Only the {SIDES[timed[1]]} side of the join has event time. Give the other "
            "some, with its spout's event_time= or with_time()."
        )
    return _add("join", Join(sides, within, how, timed[0]), left, right, sides, name, tasks)


def join_asof(
    left: Any,
    right: Any,
    sides: Sides,
    how: str,
    allowed_lateness: Duration | None,
    name: str | None,
    tasks: Tasks | None,
) -> Any:
    _check_enriching("join_asof", left, right, sides, how)
    for side, stream in zip(SIDES, (left, right), strict=True):
        need_time("join_asof(), unlike lookup(),", stream, f"its {side} side")
    lateness = None
    if allowed_lateness is not None:
        lateness = span("allowed_lateness", allowed_lateness, zero=True)
    return _add("join_asof", AsOfJoin(sides, how, lateness), left, right, sides, name, tasks)


def lookup(
    left: Any, right: Any, sides: Sides, how: str, name: str | None, tasks: Tasks | None
) -> Any:
    _check_enriching("lookup", left, right, sides, how)
    return _add("lookup", Lookup(sides, how), left, right, sides, name, tasks)


def _check_how(how: str, known: tuple[str, ...]) -> None:
    if how not in known:
        raise TopologyError(f"how must be one of {known}, not {how!r}.")


def _check_enriching(method: str, left: Any, right: Any, sides: Sides, how: str) -> None:
    refuse_table(method, left, "To follow two tables, use join(). ")
    _check_how(how, ("left", "inner"))
    if (shape := shape_of(right)) and set(shape.key) != set(sides.on.values()):
        raise TopologyError(
            f"{method}() finds a table's row by its key, {list(shape.key)}, and on= names "
            f"{list(sides.on.values())}. Join on the key, or give to_table() these fields."
        )


def _add(
    kind: str,
    bolt: Operator,
    left: Any,
    right: Any,
    sides: Sides,
    name: str | None,
    tasks: Tasks | None,
    keeps_time: bool = True,
) -> Any:
    inputs = {"left": left.by(*sides.on), "right": right.by(*sides.on.values())}
    added = add(left, kind, name, lambda _: bolt, inputs, tasks, keeps_time=keeps_time)
    return _with_types(added, left, right, sides, keeps_time=kind != "join")


def _with_types(added: Any, left: Any, right: Any, sides: Sides, *, keeps_time: bool) -> Any:
    """With `keeps_time`, each result has the event time of its left tuple."""
    names = {sides.name_of_right(field): field for field in sides.right_fields}
    return carried(
        added, left, keeps_time=keeps_time, types=lambda: renamed(facts_of(right).types, names)
    )


def _join_tables(
    left: Any, right: Any, sides: Sides, how: str, name: str | None, tasks: Tasks | None
) -> Any:
    matches = Matches(sides, (left.key, right.key), how)
    key = result_key(sides, left.key, right.key, how)
    with several_steps(left, "join", name) as chosen:
        left = retractions(left, f"{chosen}/left", matches)
        right = retractions(right, f"{chosen}/right", matches)
        pairs = _add("join", matches, left, right, sides, f"{chosen}/matches", tasks, False)
        added = add_grouped(
            "join", Settled(sides.outputs, key), pairs, key, chosen, (key and tasks) or None
        )
    return _with_types(added, left, right, sides, keeps_time=False)
