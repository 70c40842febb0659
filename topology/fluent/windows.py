"""Chooses and adds the bolt that computes a window."""

import inspect
from dataclasses import replace
from datetime import datetime
from typing import Any

from ..core.errors import TopologyError
from ..core.records import record_types
from ..core.sizing import Tasks
from ..core.times import Duration, span
from ..operators.base import BOUNDS, Grouped
from ..operators.folds import Applied, Fold
from ..operators.windows.counted import CountedWindows
from ..operators.windows.grid import GridWindows
from ..operators.windows.grids import grid_of
from ..operators.windows.kinds import Calendar, Counted, Session, Sliding, Tumbling
from ..operators.windows.revised import RevisedWindows
from ..operators.windows.revised_sessions import RevisedSessions
from ..operators.windows.sessions import Sessions
from .adding import Closing, add_grouped, keys_of, need_time, refuse_table
from .facts import Timed, carried, result_types

WindowKind = Tumbling | Sliding | Session | Counted | Calendar


def lateness_of(source: Any, window: WindowKind, allowed_lateness: Duration | None) -> int | None:
    """Checks the arguments of `window`, and returns the lateness in microseconds."""
    if not isinstance(window, WindowKind):
        raise TopologyError(
            f"window() takes Tumbling(size), Sliding(size, every), Session(gap), Calendar(unit) or "
            f"Counted(size), not {window!r}."
        )
    stream, _ = keys_of(source)
    refuse_table("window", stream, "To aggregate its rows by day, assign() the day and use by(). ")
    if allowed_lateness is None:
        return None
    if isinstance(window, Counted):
        raise TopologyError("No tuple is late for a Counted window. Leave allowed_lateness= out.")
    need_time("allowed_lateness=", stream)
    return span("allowed_lateness", allowed_lateness, zero=True)


def applied(stream: Any, fn: Any, outputs: Any, lateness: int | None) -> Applied:
    fold = Applied(stream.fields, fn, outputs)
    fold.gives_one_row = bool(lateness)
    if lateness and inspect.isgeneratorfunction(fn):
        raise TopologyError(
            "With allowed_lateness= above 0 the result is a table, which has one row for each "
            "window. Have apply's function return one row, or give allowed_lateness=0."
        )
    return fold


def add_window(
    source: Any,
    window: WindowKind,
    lateness: int | None,
    fold: Fold,
    every: Duration | None,
    name: str | None,
    tasks: Tasks | None,
) -> Any:
    stream, keys = keys_of(source)
    if fold.unmergeable and isinstance(window, Sliding | Session):
        raise TopologyError(
            f"{type(window).__name__} windows need {fold.unmergeable[0]}= to have a merge()."
        )
    timed, period = (
        stream._topology._is_timed(stream),
        None if every is None else span("every", every),
    )
    common, closing = (stream.fields, keys, fold, timed), None
    size = None
    bolt: Grouped
    if isinstance(window, Counted):
        if period:
            raise TopologyError("A Counted window has no early results, so leave every= out.")
        bolt = CountedWindows(*common, window)
    elif isinstance(window, Session) and (lateness is not None or period):
        bolt = RevisedSessions(*common, span("gap", window.gap), lateness, period)
    elif isinstance(window, Session):
        bolt = Sessions(*common, window)
    else:
        grid = grid_of(window, forgives=lateness is not None)
        if lateness or period or (grid.forgives and grid.size > grid.every):
            bolt = RevisedWindows(*common, grid, lateness, period)
        else:
            bolt = GridWindows(*common, grid)
        closing = Closing(frozenset(BOUNDS), lateness or 0) if timed else None
        size = None if isinstance(window, Calendar) else grid.size
    added = add_grouped("window", bolt, stream, keys, name, tasks, keeps_time=timed)
    is_final = timed and not lateness and not period and not isinstance(window, Counted)
    return carried(
        replace(added, _closing=closing),
        stream,
        {key: key for key in keys},
        keeps_time=False,
        types=lambda: dict.fromkeys(BOUNDS, datetime) | _result_types(stream, fold),
        times=bound_times(size) if is_final else {},
    )


def bound_times(size: int | None) -> dict[str, Timed]:
    """Returns the facts of the bounds of a window's result, whose time is just before its end."""
    end = {BOUNDS[1]: Timed(1, 1, final=True)}
    return end if size is None else end | {BOUNDS[0]: Timed(1 - size, 1 - size, final=True)}


def _result_types(stream: Any, fold: Fold) -> dict[str, Any]:
    if isinstance(fold, Applied):
        return record_types(fold.declared)
    return result_types(stream, fold.aggregates)
